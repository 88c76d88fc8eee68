-- The best constant and the interval, as aggregates.

CREATE OR REPLACE MACRO const_400_solve_group(verb, loss, y, w, o, k) AS const_311_solve(
  verb, const_100_is_given(o) AND const_112_link(loss) <> 'identity', loss,
  const_144_double_list(y, y, w), const_142_weight_list(y, w), const_144_double_list(o, y, w), k);

-- Numbers go to a native aggregate where there is one.
CREATE OR REPLACE MACRO const_400_route(loss, y, w, k) AS CASE
  WHEN const_100_is_time(y) THEN 'lists'
  WHEN const_112_solver(loss) IN ('mean', 'range') THEN const_112_solver(loss)
  WHEN const_112_solver(loss) = 'quantile' AND NOT const_100_is_weighted(w)
    AND const_100_is_constant(k) THEN 'quantile'
  ELSE 'lists'
END;

CREATE OR REPLACE MACRO const_400_native_cuts(y, w, k) AS
  quantile_disc(const_140_if_weighed(const_210_nan_unless_finite(y), w),
    const_212_cut_shares(k['q']));

CREATE OR REPLACE MACRO const_401_minimisers_case(route STRUCT(mean TEXT), loss, y, w, k) AS
    invoke(lambda _mean: [_mean, _mean], const_201_target_mean(y::DOUBLE, w)),
  (route STRUCT(range TEXT), loss, y, w, k) AS const_140_fit_ends(const_200_range_fit(
    min(const_140_if_weighed(const_210_nan_unless_finite(y), w)),
    max(const_140_if_weighed(const_210_nan_unless_finite(y), w)), NULL::DOUBLE)),
  (route STRUCT(quantile TEXT), loss, y, w, k) AS invoke(
    lambda _cuts: [_cuts[1] + 0 * _cuts[3], _cuts[2] + 0 * _cuts[3]],
    const_400_native_cuts(y, w, k)),
  (route STRUCT(lists TEXT), loss, y, w, k) AS
    const_400_solve_group('interval', loss, y, w, const_100_omitted(), k);

-- [lower, upper], measured from _const_origin.
CREATE OR REPLACE MACRO const_402_minimisers(loss, y, w, k) AS
  const_401_minimisers_case(const_100_word_type(const_400_route(loss, y, w, k)), loss, y, w, k);

CREATE OR REPLACE MACRO const_403_group_interval(loss, y, w, k) AS invoke(
  lambda _start, _ends: CASE WHEN _ends[1] IS NOT NULL
    THEN {lower: const_132_plus(_start, _ends[1]), upper: const_132_plus(_start, _ends[2])} END,
  const_142_origin(y, w), const_402_minimisers(loss, y, w, k));

CREATE OR REPLACE MACRO const_403_group_best_case(how STRUCT(mode TEXT), loss, y, w, k) AS
    const_251_mode(const_253_tally(y, w)),
  (how STRUCT(shares TEXT), loss, y, w, k) AS const_250_sorted_map(const_253_tally(y, w)),
  (how STRUCT(cost TEXT), loss, y, w, k) AS
    const_251_cheapest(const_252_expected_costs(const_253_tally(y, w), k['costs'])),
  (how STRUCT(mean TEXT), loss, y, w, k) AS const_201_target_mean(y::DOUBLE, w),
  (how STRUCT(quantile TEXT), loss, y, w, k) AS
    const_213_midpoints(const_400_native_cuts(y, w, k), k['q']),
  (how STRUCT(levels TEXT), loss, y, w, k) AS invoke(
    lambda _start, _bests: list_transform(_bests, lambda _best: const_132_plus(_start, _best)),
    const_142_origin(y, w), const_400_solve_group('best', loss, y, w, const_100_omitted(), k)),
  (how STRUCT(middle TEXT), loss, y, w, k) AS invoke(
    lambda _start, _best: const_132_plus(_start, _best),
    const_142_origin(y, w), const_141_middle(const_402_minimisers(loss, y, w, k)));

CREATE OR REPLACE MACRO const_404_group_best(loss, y, w, k) AS
  const_403_group_best_case(const_100_word_type(invoke(lambda _route: CASE
    WHEN const_113_is_label_loss(loss) THEN const_112_solver(loss)
    WHEN _route IN ('mean', 'quantile') THEN _route
    WHEN const_100_is_list(k['q']) THEN 'levels'
    ELSE 'middle'
  END, const_400_route(loss, y, w, k))), loss, y, w, k);
