-- The best constant and the interval, as aggregates.

CREATE MACRO _const_solve_group(verb, loss, y, w, o, k) AS _const_solve(
  verb, _const_given(o) AND _const_link(loss) <> 'identity', loss,
  _const_column(y, y, w), _const_weights(y, w), _const_column(o, y, w), k);

-- Numbers go to a native aggregate where there is one.
CREATE MACRO _const_route(loss, y, w, k) AS CASE
  WHEN _const_is_time(y) THEN 'lists'
  WHEN _const_solver(loss) IN ('mean', 'range') THEN _const_solver(loss)
  WHEN _const_solver(loss) = 'quantile' AND NOT _const_weighted(w) AND _const_is_constant(k)
    THEN 'quantile'
  ELSE 'lists'
END;

CREATE MACRO _const_native_cuts(y, w, k) AS
  quantile_disc(_const_if_weighed(_const_ranked(y), w), _const_cut_levels(k['q']));

CREATE MACRO _const_minimisers_by(route STRUCT(mean TEXT), loss, y, w, k) AS
    invoke(lambda _mean: [_mean, _mean], _const_stream_mean(y::DOUBLE, w)),
  (route STRUCT(range TEXT), loss, y, w, k) AS _const_ends(_const_range_fit(
    min(_const_if_weighed(_const_ranked(y), w)), max(_const_if_weighed(_const_ranked(y), w)),
    NULL::DOUBLE)),
  (route STRUCT(quantile TEXT), loss, y, w, k) AS invoke(
    lambda _cuts: [_cuts[1] + 0 * _cuts[3], _cuts[2] + 0 * _cuts[3]], _const_native_cuts(y, w, k)),
  (route STRUCT(lists TEXT), loss, y, w, k) AS
    _const_solve_group('interval', loss, y, w, _const_omitted(), k);

-- [lower, upper], measured from _const_origin.
CREATE MACRO _const_minimisers(loss, y, w, k) AS
  _const_minimisers_by(_const_on(_const_route(loss, y, w, k)), loss, y, w, k);

CREATE MACRO _const_interval(loss, y, w, k) AS invoke(
  lambda _start, _ends: CASE WHEN _ends[1] IS NOT NULL
    THEN {lower: _const_plus(_start, _ends[1]), upper: _const_plus(_start, _ends[2])} END,
  _const_origin(y, w), _const_minimisers(loss, y, w, k));

CREATE MACRO _const_best_by(how STRUCT(mode TEXT), loss, y, w, k) AS
    _const_mode(_const_tally(y, w)),
  (how STRUCT(shares TEXT), loss, y, w, k) AS _const_map(_const_tally(y, w)),
  (how STRUCT(cost TEXT), loss, y, w, k) AS
    _const_cheapest(_const_expected_costs(_const_tally(y, w), k['costs'])),
  (how STRUCT(mean TEXT), loss, y, w, k) AS _const_stream_mean(y::DOUBLE, w),
  (how STRUCT(quantile TEXT), loss, y, w, k) AS
    _const_quantiles(_const_native_cuts(y, w, k), k['q']),
  (how STRUCT(levels TEXT), loss, y, w, k) AS invoke(
    lambda _start, _bests: list_transform(_bests, lambda _best: _const_plus(_start, _best)),
    _const_origin(y, w), _const_solve_group('best', loss, y, w, _const_omitted(), k)),
  (how STRUCT(middle TEXT), loss, y, w, k) AS invoke(
    lambda _start, _best: _const_plus(_start, _best),
    _const_origin(y, w), _const_middle(_const_minimisers(loss, y, w, k)));

CREATE MACRO _const_best(loss, y, w, k) AS _const_best_by(_const_on(invoke(lambda _route: CASE
  WHEN _const_on_labels(loss) THEN _const_solver(loss)
  WHEN _route IN ('mean', 'quantile') THEN _route
  WHEN _const_is_list(k['q']) THEN 'levels'
  ELSE 'middle'
END, _const_route(loss, y, w, k))), loss, y, w, k);
