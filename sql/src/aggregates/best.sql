-- The best constant and the interval of a group, as aggregates of rows that have been checked.

-- Collects the group's lists, and asks the solvers for a verb's answer.
CREATE MACRO _solve_group(verb, loss, y, weight, row_offset, params) AS _solve(
  verb,
  _is_given(row_offset) AND _link(loss) <> 'identity',
  loss,
  _double_list(y, y, weight),
  _weight_list(y, weight),
  _double_list(row_offset, y, weight),
  params);

-- Numbers go to a native aggregate where there is one. All else is solved on lists.
CREATE MACRO _route(loss, y, weight, params) AS CASE
  WHEN _is_time(y) THEN 'lists'
  WHEN _solver(loss) IN ('mean', 'range') THEN _solver(loss)
  WHEN _solver(loss) = 'quantile' AND NOT _is_weighted(weight) AND _is_constant(params)
    THEN 'quantile'
  ELSE 'lists'
END;

-- y for an aggregate that ranks it. NaN sorts last, so the greatest value shows one.
CREATE MACRO _to_rank(y, weight) AS _if_weighed(_nan_unless_finite(y), weight);

CREATE MACRO _values_at_native_goals(y, weight, params) AS
  quantile_disc(_to_rank(y, weight), _native_goals(params['q']));

CREATE MACRO _minimisers_case
  (route STRUCT(mean TEXT), loss, y, weight, params) AS
    invoke(lambda _mean: [_mean, _mean], _target_mean(y::DOUBLE, weight)),
  (route STRUCT(range TEXT), loss, y, weight, params) AS
    _optimum_ends(_range_optimum(min(_to_rank(y, weight)), max(_to_rank(y, weight)), NULL::DOUBLE)),
  -- Adding 0 times the greatest value passes on a NaN.
  (route STRUCT(quantile TEXT), loss, y, weight, params) AS invoke(
    lambda _at_goals: [_at_goals[1] + 0 * _at_goals[-1], _at_goals[2] + 0 * _at_goals[-1]],
    _values_at_native_goals(y, weight, params)),
  (route STRUCT(lists TEXT), loss, y, weight, params) AS
    _solve_group('interval', loss, y, weight, _omitted(), params);

-- [the least minimiser, the greatest], measured from _list_origin.
CREATE MACRO _minimisers(loss, y, weight, params) AS
  _minimisers_case(_word_type(_route(loss, y, weight, params)), loss, y, weight, params);

CREATE MACRO _group_interval(loss, y, weight, params) AS invoke(
  lambda _origin, _ends: CASE
    WHEN _ends[1] IS NOT NULL
      THEN {lower: _plus(_origin, _ends[1]), upper: _plus(_origin, _ends[2])}
  END,
  _list_origin(y, weight), _minimisers(loss, y, weight, params));

CREATE MACRO _group_best_case
  (how STRUCT(mode TEXT), loss, y, weight, params) AS _mode(_tally(y, weight)),
  (how STRUCT(shares TEXT), loss, y, weight, params) AS _sorted_map(_tally(y, weight)),
  (how STRUCT(cost TEXT), loss, y, weight, params) AS
    _cheapest(_expected_costs(_tally(y, weight), params['costs'])),
  (how STRUCT(mean TEXT), loss, y, weight, params) AS _target_mean(y::DOUBLE, weight),
  (how STRUCT(quantile TEXT), loss, y, weight, params) AS
    _native_quantiles(_values_at_native_goals(y, weight, params), params['q']),
  (how STRUCT(list_of_q TEXT), loss, y, weight, params) AS invoke(
    lambda _origin, _bests: list_transform(_bests, lambda _best: _plus(_origin, _best)),
    _list_origin(y, weight), _solve_group('best', loss, y, weight, _omitted(), params)),
  (how STRUCT(middle TEXT), loss, y, weight, params) AS invoke(
    lambda _origin, _best: _plus(_origin, _best),
    _list_origin(y, weight), _middle(_minimisers(loss, y, weight, params)));

-- The best constant, in the type that the loss gives it: a number, a time, a label, a map of class
-- shares, or a list with an entry for each q.
CREATE MACRO _group_best(loss, y, weight, params) AS _group_best_case(
  _word_type(invoke(
    lambda _way: CASE
      WHEN _is_label_loss(loss) THEN _solver(loss)
      WHEN _way IN ('mean', 'quantile') THEN _way
      WHEN _is_list(params['q']) THEN 'list_of_q'
      ELSE 'middle'
    END,
    _route(loss, y, weight, params))),
  loss, y, weight, params);
