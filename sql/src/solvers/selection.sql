-- Weighted selection: the first value whose cumulative share of the weight reaches a goal.
--
-- It is a quickselect on the rows as pairs of (y, share). The state of the search holds:
--   pairs    the rows that are still in question
--   passed   the share of the rows that were dropped below them
--   found    the least "cut" that is known to reach the goal, or NULL
-- A cut is {y, reached}: a value, and the share of the weight at or below it.

-- This many pairs are quicker to sort and add up than to select from.
CREATE MACRO _few_pairs() AS 64;

CREATE MACRO _first_search(targets, shares) AS
  {pairs: list_zip(targets, shares), passed: 0e0, found: NULL::STRUCT(y DOUBLE, reached DOUBLE)};

-- The median y of about `size` evenly spaced pairs.
CREATE MACRO _pivot(pairs, size) AS list_aggregate(
  list_transform(range(1, len(pairs) + 1, 1 + len(pairs) // size), lambda _row: pairs[_row][1]),
  'quantile_disc', 0.5);

CREATE MACRO _cut_at(search, pivot_y) AS invoke(
  lambda _y: {
    y: _y,
    reached: search['passed'] + _exact_sum(
      list_transform(search['pairs'], lambda _pair: (_pair[1] <= _y)::DOUBLE * _pair[2]))
  },
  pivot_y);

-- Keeps the pairs on the side of the cut that holds the answer.
CREATE MACRO _narrow(search, cut, goal) AS invoke(
  lambda _cut: {
    pairs: list_filter(search['pairs'],
      lambda _pair: (_pair[1] < _cut['y']) = (_cut['reached'] >= goal) AND _pair[1] <> _cut['y']),
    passed: CASE WHEN _cut['reached'] < goal THEN _cut['reached'] ELSE search['passed'] END,
    found: CASE WHEN _cut['reached'] >= goal THEN _cut ELSE search['found'] END
  },
  cut);

-- Narrows the search to few pairs, in linear time. The pivot's sample doubles each round until it
-- is the whole list, which then halves each round, so no order of the rows needs more rounds.
CREATE MACRO _quickselect(targets, shares, goal) AS list_reduce(
  range((2 * log2(len(targets)))::INT - 9),
  lambda _search, _round: _narrow(
    _search, _cut_at(_search, _pivot(_search['pairs'], _few_pairs() << least(_round, 40))), goal),
  _first_search(targets, shares));

-- Adds up the pairs that are left, in order, and stops at the goal.
CREATE MACRO _add_up_to(search, goal) AS list_reduce(
  list_sort(search['pairs'], 'ASC', 'NULLS LAST'),
  lambda _cut, _pair: CASE
    WHEN _cut['reached'] < goal THEN {y: _pair[1], reached: _cut['reached'] + _pair[2]}
    ELSE _cut
  END,
  {y: 0e0, reached: search['passed']});

-- The first cut that reaches the goal. If rounding leaves all of them short, it is the greatest y.
CREATE MACRO _select_cut(targets, shares, goal) AS invoke(
  lambda _search: invoke(
    lambda _cut: CASE
      WHEN _cut['reached'] >= goal THEN _cut
      ELSE coalesce(_search['found'], {y: list_max(targets), reached: 1e0})
    END,
    _add_up_to(_search, goal)),
  CASE
    WHEN len(targets) > _few_pairs() THEN _quickselect(targets, shares, goal)
    ELSE _first_search(targets, shares)
  END);

-- The values that first reach two goals, as a list. The first search often answers both. A loop
-- over the goals plans the search once, where two calls would plan it twice.
CREATE MACRO _select_two(targets, shares, low_goal, high_goal) AS list_reduce(
  [low_goal, high_goal],
  lambda _so_far, _goal: invoke(
    lambda _cut: {answers: list_append(_so_far['answers'], _cut['y']), last_cut: _cut},
    CASE
      WHEN _so_far['last_cut']['reached'] >= _goal THEN _so_far['last_cut']
      ELSE _select_cut(targets, shares, _goal)
    END),
  {answers: []::DOUBLE[], last_cut: NULL::STRUCT(y DOUBLE, reached DOUBLE)})['answers'];
