-- Quantiles. The minimisers of the pinball loss run from the first value whose cumulative share of
-- the weight reaches q to the first whose share passes it. Shares within 1e-14 are equal.

-- Without q, the median. Levels are clamped, or quantile_disc would refuse a bad one while it
-- binds, before our own check can explain it.
CREATE MACRO _nudged_q(q, nudge) AS
  greatest(1e-300, least(1, coalesce(q + nudge, 0.5 + nudge)));
CREATE MACRO _just_below(q) AS _nudged_q(q, -1e-14);
CREATE MACRO _just_above(q) AS _nudged_q(q, 1e-14);

-- The state of a search: the (y, w) pairs still in question, the share of those passed over below
-- them, and the least (y, cumulative share) that is known to reach the level.
CREATE MACRO _unsearched(ys, ws) AS
  {pairs: list_zip(ys, ws), passed: 0e0, found: NULL::TUPLE(DOUBLE, DOUBLE)};

-- The median of about `size` evenly spaced (y, w) pairs.
CREATE MACRO _pivot(pairs, size) AS list_aggregate(
  list_transform(range(1, len(pairs) + 1, 1 + len(pairs) // size), lambda _at: pairs[_at][1]),
  'quantile_disc', 0.5);

-- Keeps the side of the pivot that holds the answer. `share` is the weight up to the pivot.
CREATE MACRO _narrow(search, split, share, level) AS {
  pairs: list_filter(search['pairs'], lambda _pair: (_pair[1] < split) = (share >= level)
    AND _pair[1] <> split),
  passed: CASE WHEN share < level THEN share ELSE search['passed'] END,
  found: CASE WHEN share >= level THEN (split, share) ELSE search['found'] END
};

-- Narrows to at most 64 pairs, in linear time. The pivot's sample doubles each round until it is
-- the whole list, which then halves each round, so no order of the rows needs more rounds.
CREATE MACRO _quickselect(ys, ws, level) AS list_reduce(
  range((2 * log2(len(ys)))::INT - 9),
  lambda _search, _round: invoke(
    lambda _cut: _narrow(_search, _cut[1], _cut[2], level),
    invoke(
      lambda _pivot: (_pivot, _search['passed'] + _fsum(list_transform(_search['pairs'],
        lambda _pair: (_pair[1] <= _pivot)::DOUBLE * _pair[2]))),
      _pivot(_search['pairs'], 64 << least(_round, 40)))),
  _unsearched(ys, ws));

-- (The first value whose cumulative share reaches `level`, that share). The last few pairs are
-- quicker to sort and add up than to select from.
CREATE MACRO _reach(ys, ws, level) AS invoke(
  lambda _rest: invoke(
    lambda _sum: CASE WHEN _sum[2] >= level THEN _sum
      ELSE coalesce(_rest['found'], (list_max(ys), 1)) END,
    list_reduce(
      list_sort(_rest['pairs'], 'ASC', 'NULLS LAST'),
      lambda _sum, _pair: CASE WHEN _sum[2] < level THEN (_pair[1], _sum[2] + _pair[2])
        ELSE _sum END,
      (0e0, _rest['passed']))),
  CASE WHEN len(ys) > 64 THEN _quickselect(ys, ws, level)
    ELSE _unsearched(ys, ws) END);

-- One search often answers both levels. The state is [first cut, last cut, its cumulative share].
CREATE MACRO _search_cuts(ys, ws, low, high) AS list_reduce([low, high],
  lambda _cuts, _level: invoke(
    lambda _found: [coalesce(_cuts[1], _found[1]), _found[1], _found[2]],
    CASE WHEN _cuts[3] >= _level THEN (_cuts[2], _cuts[3])
      ELSE _reach(ys, ws, _level) END),
  []::DOUBLE[]);

-- Equal weights need no search, but the native quantile takes only constant levels.
CREATE MACRO _plain_cuts_case(constant STRUCT(yes TEXT), ys, levels) AS
    list_aggregate(ys, 'quantile_disc', levels),
  (constant, ys, levels) AS list_select(list_sort(ys, 'ASC', 'NULLS LAST'),
    list_transform(levels, lambda _share: ceil(_share * len(ys))::BIGINT));

CREATE MACRO _plain_cuts(ys, levels) AS
  _plain_cuts_case(_yes_or_no(_is_constant(levels)), ys, levels);

-- The first value to reach a cumulative share; and those for two shares.
CREATE MACRO _cut(ys, ws, level) AS CASE
  WHEN ws IS NULL THEN _plain_cuts(ys, [level])[1]
  ELSE _reach(ys, ws, level)[1]
END;

CREATE MACRO _cuts(ys, ws, low, high) AS CASE
  WHEN ws IS NULL THEN _plain_cuts(ys, [low, high])
  ELSE _search_cuts(ys, ws, low, high)
END;

CREATE MACRO _fit_of_cuts(cuts) AS
  invoke(lambda _cuts: {origin: 0e0, lower: _cuts[1], upper: _cuts[2]}, cuts);

CREATE MACRO _quantile_fit(ys, ws, q) AS _fit_of_cuts(
  _cuts(ys, ws, _just_below(q), _just_above(q)));

-- |y - c| / |y| is the absolute error with weights w / |y|.
CREATE MACRO _relative_fit(ys, ws, cs) AS invoke(
  lambda _targets, _relative: _quantile_fit(_targets, _relative, 0.5),
  _subtract(ys, cs),
  _normalize(list_transform(ys, lambda _y, _i: coalesce(ws[_i], 1) / abs(_y))));

-- Unweighted rows go to one native aggregate, which gives each level's two cuts and then the
-- greatest value. Whatever is not finite becomes NaN, which sorts last and so shows there.
CREATE MACRO _nan_unless_finite(y) AS y::DOUBLE + 0 * y::DOUBLE;

CREATE MACRO _cut_shares(q) AS list_append(
  flatten(list_transform(_q_list(q),
    lambda _q: [_just_below(_q), _just_above(_q)])), 1);

CREATE MACRO _between_cuts(times STRUCT(no TEXT), a, b, top) AS
    _midpoint(a, b) + 0 * top,
  (times, a, b, top) AS _plus(a, _elapsed(b, a) / 2);

-- The midpoint for the level at this place in the list.
CREATE MACRO _quantile_at(cuts, place) AS _between_cuts(
  _yes_or_no(_is_time(cuts[1])), cuts[2 * place - 1], cuts[2 * place], cuts[-1]);

CREATE MACRO _midpoints_case(list STRUCT(yes TEXT), cuts) AS
    list_transform(range(1, len(cuts) // 2 + 1),
      lambda _place: _quantile_at(cuts, _place)),
  (list, cuts) AS _quantile_at(cuts, 1);

CREATE MACRO _midpoints(cuts, q) AS invoke(
  lambda _all: _midpoints_case(_yes_or_no(_is_list(q)), _all), cuts);
