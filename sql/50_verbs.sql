-- The public aggregates. Each packs the loss's parameters into one struct.

CREATE OR REPLACE MACRO const_best(y, loss, weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL
) AS const_434_call('best', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs});

COMMENT ON MACRO const_best IS
  'The constant with the lowest loss: const_best(delay, ''pinball'', q := 0.9, weight := seats).';

CREATE OR REPLACE MACRO const_interval(y, loss, weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL
) AS const_434_call('interval', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs});

COMMENT ON MACRO const_interval IS 'All the constants with the lowest loss, as {lower, upper}.';

CREATE OR REPLACE MACRO const_intercept(y, loss, "offset" := const_100_omitted(), weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL
) AS const_434_call('intercept', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs}, o := "offset");

COMMENT ON MACRO const_intercept IS
  'The best additive term on the link scale, given each row''s raw "offset".';

CREATE OR REPLACE MACRO const_score(y, loss, pred := const_100_omitted(), weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL,
  "offset" := const_100_omitted()
) AS const_434_call('score', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs},
  pred := pred, o := "offset");

COMMENT ON MACRO const_score IS
  'The loss of pred; without pred, of the best constant, or the best intercept on an "offset".';

CREATE OR REPLACE MACRO const_skill(y, loss, pred, baseline := const_100_omitted(), weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL,
  "offset" := const_100_omitted()
) AS const_434_call('skill', loss, y, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs},
  pred := pred, baseline := baseline, o := "offset");

COMMENT ON MACRO const_skill IS
  '1 - score(pred) / score(baseline). The default baseline is the best constant.';

CREATE OR REPLACE MACRO const_minimize(y, row_loss, weight := true) AS const_100_checked_aggregate(
  const_100_checked(
    error('convex: ' || const_121_target_problem('', y, weight)),
    const_120_check_steady('convex', const_100_is_volatile(y) OR const_100_is_volatile(weight)),
    const_121_check_row('convex', y, weight, NULL)),
  const_264_convex_fit(const_141_used_list(y::DOUBLE, y, weight), const_142_weight_list(y, weight),
    row_loss));

COMMENT ON MACRO const_minimize IS
  'The minimiser of your own convex loss: const_minimize(y, lambda y, c: abs(y - c) ^ 3).';

-- OVER needs a body with exactly one aggregate, so these check y inside it, and read it once.
CREATE OR REPLACE MACRO const_500_rankable(times STRUCT(no TEXT), loss, y) AS CASE
    WHEN const_120_type_kind(y) = 'numeric'
      THEN invoke(lambda _y: const_210_nan_unless_finite(_y), y)
    ELSE const_120_raise_for_value(loss, 'y must be numeric', typeof(y))
  END,
  (times, loss, y) AS invoke(lambda _y: const_100_checked(const_121_check_time(loss, _y), _y), y);

CREATE OR REPLACE MACRO const_501_checked_rank(loss, y, q) AS CASE
  WHEN list_bool_and(list_transform(const_110_q_list(q), lambda _q:
    coalesce(_q BETWEEN 0 AND 1, false)))
  THEN const_500_rankable(const_101_yes_or_no(const_100_is_time(y)), loss, y)
  ELSE const_120_raise_for_value(loss, 'q must be in [0, 1]', q)
END;

CREATE OR REPLACE MACRO const_quantile(y, q) AS
  const_213_midpoints(
    quantile_disc(const_501_checked_rank('pinball', y, q), const_212_cut_shares(q)), q);

COMMENT ON MACRO const_quantile IS
  'The best constant for the pinball loss at level q, or at each of a list. Takes OVER.';

CREATE OR REPLACE MACRO const_median(y) AS
  const_213_midpoints(
    quantile_disc(const_501_checked_rank('mae', y, 0.5), const_212_cut_shares(0.5)), 0.5);

COMMENT ON MACRO const_median IS
  'The best constant for the absolute error: the midpoint of the minimisers. Takes OVER.';
