-- The best constant and the interval, as aggregates.

CREATE MACRO _solve_group(verb, loss, y, w, o, k) AS _solve(
  verb, _is_given(o) AND _link(loss) <> 'identity', loss,
  _double_list(y, y, w), _weight_list(y, w), _double_list(o, y, w), k);

-- Numbers go to a native aggregate where there is one.
CREATE MACRO _route(loss, y, w, k) AS CASE
  WHEN _is_time(y) THEN 'lists'
  WHEN _solver(loss) IN ('mean', 'range') THEN _solver(loss)
  WHEN _solver(loss) = 'quantile' AND NOT _is_weighted(w)
    AND _is_constant(k) THEN 'quantile'
  ELSE 'lists'
END;

CREATE MACRO _native_cuts(y, w, k) AS
  quantile_disc(_if_weighed(_nan_unless_finite(y), w),
    _cut_shares(k['q']));

CREATE MACRO _minimisers_case(route STRUCT(mean TEXT), loss, y, w, k) AS
    invoke(lambda _mean: [_mean, _mean], _target_mean(y::DOUBLE, w)),
  (route STRUCT(range TEXT), loss, y, w, k) AS _fit_ends(_range_fit(
    min(_if_weighed(_nan_unless_finite(y), w)),
    max(_if_weighed(_nan_unless_finite(y), w)), NULL::DOUBLE)),
  (route STRUCT(quantile TEXT), loss, y, w, k) AS invoke(
    lambda _cuts: [_cuts[1] + 0 * _cuts[3], _cuts[2] + 0 * _cuts[3]],
    _native_cuts(y, w, k)),
  (route STRUCT(lists TEXT), loss, y, w, k) AS
    _solve_group('interval', loss, y, w, _omitted(), k);

-- [lower, upper], measured from _const_origin.
CREATE MACRO _minimisers(loss, y, w, k) AS
  _minimisers_case(_word_type(_route(loss, y, w, k)), loss, y, w, k);

CREATE MACRO _group_interval(loss, y, w, k) AS invoke(
  lambda _start, _ends: CASE WHEN _ends[1] IS NOT NULL
    THEN {lower: _plus(_start, _ends[1]), upper: _plus(_start, _ends[2])} END,
  _origin(y, w), _minimisers(loss, y, w, k));

CREATE MACRO _group_best_case(how STRUCT(mode TEXT), loss, y, w, k) AS
    _mode(_tally(y, w)),
  (how STRUCT(shares TEXT), loss, y, w, k) AS _sorted_map(_tally(y, w)),
  (how STRUCT(cost TEXT), loss, y, w, k) AS
    _cheapest(_expected_costs(_tally(y, w), k['costs'])),
  (how STRUCT(mean TEXT), loss, y, w, k) AS _target_mean(y::DOUBLE, w),
  (how STRUCT(quantile TEXT), loss, y, w, k) AS
    _midpoints(_native_cuts(y, w, k), k['q']),
  (how STRUCT(levels TEXT), loss, y, w, k) AS invoke(
    lambda _start, _bests: list_transform(_bests, lambda _best: _plus(_start, _best)),
    _origin(y, w), _solve_group('best', loss, y, w, _omitted(), k)),
  (how STRUCT(middle TEXT), loss, y, w, k) AS invoke(
    lambda _start, _best: _plus(_start, _best),
    _origin(y, w), _middle(_minimisers(loss, y, w, k)));

CREATE MACRO _group_best(loss, y, w, k) AS
  _group_best_case(_word_type(invoke(lambda _route: CASE
    WHEN _is_label_loss(loss) THEN _solver(loss)
    WHEN _route IN ('mean', 'quantile') THEN _route
    WHEN _is_list(k['q']) THEN 'levels'
    ELSE 'middle'
  END, _route(loss, y, w, k))), loss, y, w, k);
