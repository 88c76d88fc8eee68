-- The public aggregates. Each packs the loss's parameters into one struct.

CREATE MACRO const_best(y, loss, weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL
) AS _call('best', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs});

COMMENT ON MACRO const_best IS
  'The constant with the lowest loss: const_best(delay, ''pinball'', q := 0.9, weight := seats).';

CREATE MACRO const_interval(y, loss, weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL
) AS _call('interval', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs});

COMMENT ON MACRO const_interval IS 'All the constants with the lowest loss, as {lower, upper}.';

CREATE MACRO const_intercept(y, loss, "offset" := _omitted(), weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL
) AS _call('intercept', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs}, o := "offset");

COMMENT ON MACRO const_intercept IS
  'The best additive term on the link scale, given each row''s raw "offset".';

CREATE MACRO const_score(y, loss, pred := _omitted(), weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL,
  "offset" := _omitted()
) AS _call('score', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs},
  pred := pred, o := "offset");

COMMENT ON MACRO const_score IS
  'The loss of pred; without pred, of the best constant, or the best intercept on an "offset".';

CREATE MACRO const_skill(y, loss, pred, baseline := _omitted(), weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL,
  "offset" := _omitted()
) AS _call('skill', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs},
  pred := pred, baseline := baseline, o := "offset");

COMMENT ON MACRO const_skill IS
  '1 - score(pred) / score(baseline). The default baseline is the best constant.';

CREATE MACRO const_minimize(y, row_loss, weight := true) AS _checked_aggregate(
  _checked(
    error('convex: ' || _target_problem('', y, weight)),
    _check_steady('convex', _is_volatile(y) OR _is_volatile(weight)),
    _check_row('convex', y, weight, NULL)),
  _convex_fit(_used_list(y::DOUBLE, y, weight), _weight_list(y, weight),
    row_loss));

COMMENT ON MACRO const_minimize IS
  'The minimiser of your own convex loss: const_minimize(y, lambda y, c: abs(y - c) ^ 3).';

-- OVER needs a body with exactly one aggregate, so these check y inside it, and read it once.
CREATE MACRO _rankable(times STRUCT(no TEXT), loss, y) AS CASE
    WHEN _type_kind(y) = 'numeric'
      THEN invoke(lambda _y: _nan_unless_finite(_y), y)
    ELSE _raise_for_value(loss, 'y must be numeric', typeof(y))
  END,
  (times, loss, y) AS invoke(lambda _y: _checked(_check_time(loss, _y), _y), y);

CREATE MACRO _checked_rank(loss, y, q) AS CASE
  WHEN list_bool_and(list_transform(_q_list(q), lambda _q:
    coalesce(_q BETWEEN 0 AND 1, false)))
  THEN _rankable(_yes_or_no(_is_time(y)), loss, y)
  ELSE _raise_for_value(loss, 'q must be in [0, 1]', q)
END;

CREATE MACRO const_quantile(y, q) AS
  _midpoints(
    quantile_disc(_checked_rank('pinball', y, q), _cut_shares(q)), q);

COMMENT ON MACRO const_quantile IS
  'The best constant for the pinball loss at level q, or at each of a list. Takes OVER.';

CREATE MACRO const_median(y) AS
  _midpoints(
    quantile_disc(_checked_rank('mae', y, 0.5), _cut_shares(0.5)), 0.5);

COMMENT ON MACRO const_median IS
  'The best constant for the absolute error: the midpoint of the minimisers. Takes OVER.';
