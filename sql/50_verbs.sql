-- The public aggregates. Each packs the loss's parameters into one struct.

CREATE MACRO const_best(y, loss, weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL
) AS _const_call('best', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs});

COMMENT ON MACRO const_best IS
  'The constant with the lowest loss: const_best(delay, ''pinball'', q := 0.9, weight := seats).';

CREATE MACRO const_interval(y, loss, weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL
) AS _const_call('interval', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs});

COMMENT ON MACRO const_interval IS 'All the constants with the lowest loss, as {lower, upper}.';

CREATE MACRO const_intercept(y, loss, "offset" := _const_omitted(), weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL
) AS _const_call('intercept', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs}, o := "offset");

COMMENT ON MACRO const_intercept IS
  'The best additive term on the link scale, given each row''s raw "offset".';

CREATE MACRO const_score(y, loss, pred := _const_omitted(), weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL,
  "offset" := _const_omitted()
) AS _const_call('score', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs},
  pred := pred, o := "offset");

COMMENT ON MACRO const_score IS
  'The loss of pred; without pred, of the best constant, or the best intercept on an "offset".';

CREATE MACRO const_skill(y, loss, pred, baseline := _const_omitted(), weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL,
  "offset" := _const_omitted()
) AS _const_call('skill', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs},
  pred := pred, baseline := baseline, o := "offset");

COMMENT ON MACRO const_skill IS
  '1 - score(pred) / score(baseline). The default baseline is the best constant.';

CREATE MACRO const_minimize(y, row_loss, weight := true) AS _const_after(
  _const_then(
    error('convex: ' || _const_target_problem('', y, weight)),
    _const_check_steady('convex', _const_changes(y) OR _const_changes(weight)),
    _const_check_row('convex', y, weight, NULL)),
  _const_minimize(_const_list(y::DOUBLE, y, weight), _const_weights(y, weight), row_loss));

COMMENT ON MACRO const_minimize IS
  'The minimiser of your own convex loss: const_minimize(y, lambda y, c: abs(y - c) ^ 3).';

-- OVER needs a body with exactly one aggregate, so these check y inside it, and read it once.
CREATE MACRO _const_rankable(times STRUCT(no TEXT), loss, y) AS CASE
    WHEN _const_kind(y) = 'numeric' THEN invoke(lambda _y: _const_ranked(_y), y)
    ELSE _const_fail(loss, 'y must be numeric', typeof(y))
  END,
  (times, loss, y) AS invoke(lambda _y: _const_then(_const_check_time(loss, _y), _y), y);

CREATE MACRO _const_checked_rank(loss, y, q) AS CASE
  WHEN list_bool_and(list_transform(_const_levels(q), lambda _q:
    coalesce(_q BETWEEN 0 AND 1, false)))
  THEN _const_rankable(_const_on_whether(_const_is_time(y)), loss, y)
  ELSE _const_fail(loss, 'q must be in [0, 1]', q)
END;

CREATE MACRO const_quantile(y, q) AS
  _const_quantiles(quantile_disc(_const_checked_rank('pinball', y, q), _const_cut_levels(q)), q);

COMMENT ON MACRO const_quantile IS
  'The best constant for the pinball loss at level q, or at each of a list. Takes OVER.';

CREATE MACRO const_median(y) AS
  _const_quantiles(quantile_disc(_const_checked_rank('mae', y, 0.5), _const_cut_levels(0.5)), 0.5);

COMMENT ON MACRO const_median IS
  'The best constant for the absolute error: the midpoint of the minimisers. Takes OVER.';
