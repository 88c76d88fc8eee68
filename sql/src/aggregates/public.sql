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
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs}, row_offset := "offset");

COMMENT ON MACRO const_intercept IS
  'The best additive term on the link scale, given each row''s raw "offset".';

CREATE MACRO const_score(y, loss, pred := _omitted(), weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL,
  "offset" := _omitted()
) AS _call('score', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs},
  pred := pred, row_offset := "offset");

COMMENT ON MACRO const_score IS
  'The loss of pred; without pred, of the best constant, or the best intercept on an "offset".';

CREATE MACRO const_skill(y, loss, pred, baseline := _omitted(), weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL,
  "offset" := _omitted()
) AS _call('skill', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs},
  pred := pred, baseline := baseline, row_offset := "offset");

COMMENT ON MACRO const_skill IS
  '1 - score(pred) / score(baseline). The default baseline is the best constant.';

CREATE MACRO const_minimize(y, row_loss, weight := true) AS _checked_aggregate(
  _checked(
    error('convex: ' || _target_problem('', y, weight)),
    _check_steady('convex', _is_volatile(y) OR _is_volatile(weight)),
    _check_row('convex', y, weight, NULL)),
  _convex_best(_counted_list(y::DOUBLE, y, weight), _weight_list(y, weight), row_loss));

COMMENT ON MACRO const_minimize IS
  'The minimiser of your own convex loss: const_minimize(y, lambda y, c: abs(y - c) ^ 3).';
