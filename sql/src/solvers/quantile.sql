-- Quantiles. The minimisers of the pinball loss run from the first value whose cumulative share of
-- the weight reaches q, to the first whose share passes q. So each q makes two "goals": a share
-- just below q, and one just above.

-- Without q, the median. The goal is clamped, or quantile_disc would refuse a bad q while it binds,
-- before our own check can explain it.
CREATE MACRO _goal(q, nudge) AS greatest(1e-300, least(1, coalesce(q + nudge, 0.5 + nudge)));
CREATE MACRO _just_below(q) AS _goal(q, -_tie());
CREATE MACRO _just_above(q) AS _goal(q, _tie());

-- Quantiles of lists.

-- Equal weights need no search, but the native quantile takes only constant goals.
CREATE MACRO _unweighted_values_case
  (constant STRUCT(yes TEXT), targets, goals) AS list_aggregate(targets, 'quantile_disc', goals),
  (constant, targets, goals) AS list_select(
    list_sort(targets, 'ASC', 'NULLS LAST'),
    list_transform(goals, lambda _share: ceil(_share * len(targets))::BIGINT));

CREATE MACRO _unweighted_values(targets, goals) AS
  _unweighted_values_case(_yes_or_no(_is_constant(goals)), targets, goals);

-- The first value that reaches a goal.
CREATE MACRO _value_at(targets, shares, goal) AS CASE
  WHEN shares IS NULL THEN _unweighted_values(targets, [goal])[1]
  ELSE _select_cut(targets, shares, goal)['y']
END;

-- The same for two goals, as a list.
CREATE MACRO _values_at(targets, shares, low_goal, high_goal) AS CASE
  WHEN shares IS NULL THEN _unweighted_values(targets, [low_goal, high_goal])
  ELSE _select_two(targets, shares, low_goal, high_goal)
END;

CREATE MACRO _quantile_optimum(targets, shares, q) AS invoke(
  lambda _ends: {origin: 0e0, lower: _ends[1], upper: _ends[2]},
  _values_at(targets, shares, _just_below(q), _just_above(q)));

-- The loss of mape, |y - pred| / |y|, is the absolute error with each weight divided by |y|.
CREATE MACRO _relative_optimum(targets, shares, offsets) AS invoke(
  lambda _targets, _shares: _quantile_optimum(_targets, _shares, 0.5),
  _less_offsets(targets, offsets),
  _normalize(list_transform(targets, lambda _y, _row: coalesce(shares[_row], 1) / abs(_y))));

-- Quantiles of unweighted rows, by one native aggregate.
--
-- quantile_disc is asked for the two goals of each q, and then for the greatest value. Whatever is
-- not finite becomes NaN, which sorts last, so that the greatest value shows it.

CREATE MACRO _nan_unless_finite(y) AS y::DOUBLE + 0 * y::DOUBLE;

CREATE MACRO _native_goals(q) AS list_append(
  flatten(list_transform(_q_list(q), lambda _q: [_just_below(_q), _just_above(_q)])), 1);

-- The midpoint of two numbers or times. Adding 0 * greatest_y passes on a NaN.
CREATE MACRO _halfway_case
  (times STRUCT(no TEXT), low, high, greatest_y) AS _midpoint(low, high) + 0 * greatest_y,
  (times, low, high, greatest_y) AS _plus(low, _elapsed(high, low) / 2);

CREATE MACRO _halfway(low, high, greatest_y) AS
  _halfway_case(_yes_or_no(_is_time(low)), low, high, greatest_y);

-- The best constant for the q at this place, from the values at all the _native_goals.
CREATE MACRO _native_quantile(at_goals, place) AS
  _halfway(at_goals[2 * place - 1], at_goals[2 * place], at_goals[-1]);

CREATE MACRO _native_quantiles_case
  (is_list STRUCT(yes TEXT), at_goals) AS list_transform(
    range(1, len(at_goals) // 2 + 1), lambda _place: _native_quantile(at_goals, _place)),
  (is_list, at_goals) AS _native_quantile(at_goals, 1);

-- The best constant for q; or if q is a list, a list of them.
CREATE MACRO _native_quantiles(at_goals, q) AS
  invoke(lambda _at_goals: _native_quantiles_case(_yes_or_no(_is_list(q)), _at_goals), at_goals);
