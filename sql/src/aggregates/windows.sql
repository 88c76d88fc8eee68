-- const_median and const_quantile: the two aggregates that also take OVER.
--
-- DuckDB allows OVER on a macro only if its own body has exactly one aggregate. So these check each
-- row inside that aggregate, and the weighted forms are overloads with a body of their own.

CREATE MACRO _rankable_case
  (times STRUCT(no TEXT), loss, y) AS CASE
    WHEN _type_kind(y) = 'numeric' THEN invoke(lambda _y: _nan_unless_finite(_y), y)
    ELSE _raise_for_value(loss, 'y must be numeric', typeof(y))
  END,
  (times, loss, y) AS invoke(lambda _y: _checked(_check_time(loss, _y), _y), y);

CREATE MACRO _is_valid_q(q) AS
  list_bool_and(list_transform(_q_list(q), lambda _q: coalesce(_q BETWEEN 0 AND 1, false)));

-- y as a double or a time, once it and q have been checked. y is read once, so it may be random.
CREATE MACRO _rankable(loss, y, q) AS CASE
  WHEN _is_valid_q(q) THEN _rankable_case(_yes_or_no(_is_time(y)), loss, y)
  ELSE _raise_for_value(loss, 'q must be in [0, 1]', q)
END;

-- A checked row as {y, weight}, or NULL if it does not count.
CREATE MACRO _weighted_row(loss, y, q, weight) AS invoke(
  lambda _y, _weight: _checked(
    _raise(loss, _target_problem('real', _y, _weight)),
    _check_row(loss, _y, _weight, NULL),
    _if_counted({y: _rankable(loss, _y, q), weight: _weight::DOUBLE}, _y, _weight)),
  y, weight);

CREATE MACRO _earliest_case
  (times STRUCT(no TEXT), targets) AS 0e0,
  (times, targets) AS list_min(targets);

-- The best constant for each q of a list. Times are solved as seconds since the earliest.
CREATE MACRO _listed_quantiles(targets, weights, q_list) AS invoke(
  lambda _origin: list_transform(
    _solve('best', false, 'pinball',
      list_transform(targets, lambda _y: _minus(_y, _origin)), weights, NULL::DOUBLE[],
      {q: q_list, p: NULL, delta: NULL, "trim": NULL, power: NULL, costs: NULL}),
    lambda _best: _plus(_origin, _best)),
  _earliest_case(_yes_or_no(_is_time(targets[1])), targets));

CREATE MACRO _one_or_all_case
  (is_list STRUCT(yes TEXT), answers) AS answers,
  (is_list, answers) AS answers[1];

CREATE MACRO _rows_that_count(weighted_rows) AS invoke(
  lambda _rows: CASE WHEN len(_rows) > 0 THEN _rows END,
  list_filter(weighted_rows, lambda _row: _row IS NOT NULL));

-- The best constant for q, or for each of a list, from a list of _weighted_row.
CREATE MACRO _weighted_quantiles(weighted_rows, q) AS _one_or_all_case(
  _yes_or_no(_is_list(q)),
  invoke(
    lambda _rows: invoke(
      lambda _targets, _weights: _listed_quantiles(_targets, _weights, _q_list(q)),
      list_transform(_rows, lambda _row: _row['y']),
      list_transform(_rows, lambda _row: _row['weight'])),
    _rows_that_count(weighted_rows)));

CREATE MACRO const_quantile
  (y, q) AS _native_quantiles(quantile_disc(_rankable('pinball', y, q), _native_goals(q)), q),
  (y, q, weight) AS _weighted_quantiles(list(_weighted_row('pinball', y, q, weight)), q);

COMMENT ON MACRO const_quantile IS
  'The best constant for the pinball loss at level q, or at each of a list. Takes weight and OVER.';

CREATE MACRO const_median
  (y) AS _native_quantiles(quantile_disc(_rankable('mae', y, 0.5), _native_goals(0.5)), 0.5),
  (y, weight) AS _weighted_quantiles(list(_weighted_row('mae', y, 0.5, weight)), 0.5);

COMMENT ON MACRO const_median IS
  'The best constant for the absolute error, which is the median. Takes weight and OVER.';
