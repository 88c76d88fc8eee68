-- The verbs const_best and const_interval.

-- At the ends of its range, lp is a quantile or a midrange.
CREATE OR REPLACE MACRO _const_method(loss, param) AS CASE
  WHEN lower(loss) = 'lp' AND param = 1 THEN 'quantile'
  WHEN lower(loss) = 'lp' AND isinf(param) THEN 'range'
  ELSE _const_solver(loss)
END;

-- The solvers on lists. Only those that rank or weigh by y need the offsets cs apart from it.
CREATE OR REPLACE MACRO _const_fit_by(solver STRUCT(quantile TEXT), loss, ys, ws, cs, q, param) AS
    _const_quantile_fit(ys, ws, q),
  (solver STRUCT(relative TEXT), loss, ys, ws, cs, q, param) AS _const_relative_fit(ys, ws, cs),
  (solver STRUCT(range TEXT), loss, ys, ws, cs, q, param) AS
    _const_range_fit(list_min(ys), list_max(ys), q),
  (solver STRUCT(lp TEXT), loss, ys, ws, cs, q, param) AS _const_lp_fit(ys, ws, q, param),
  (solver STRUCT(expectile TEXT), loss, ys, ws, cs, q, param) AS
    _const_smooth_fit(loss, _const_around_mean(ys, ws), ys, q, NULL),
  (solver STRUCT(robust TEXT), loss, ys, ws, cs, q, param) AS
    _const_smooth_fit(loss, _const_around_median(loss, ys, ws, coalesce(param, 1)), ys, NULL,
      param),
  (solver STRUCT(trimmed TEXT), loss, ys, ws, cs, q, param) AS
    _const_with_trimmed(loss, ys, ws, cs, param, lambda _rest, _kept:
      _const_mean_fit(_rest, _kept)),
  (solver STRUCT(log_mean TEXT), loss, ys, ws, cs, q, param) AS _const_log_mean_fit(ys, ws),
  (solver, loss, ys, ws, cs, q, param) AS _const_mean_fit(ys, ws);

CREATE OR REPLACE MACRO _const_fit(loss, ys, ws, cs, q, param) AS
  _const_fit_by(_const_on(_const_method(loss, param)), loss, ys, ws, cs, q, param);

CREATE OR REPLACE MACRO _const_list_fit(loss, y, w, c, q, param) AS
  _const_with_lists(loss, y, w, c, param, _const_no_fit(),
    lambda _ys, _ws, _cs: _const_fit(loss, _ys, _ws, _cs, q, param));

-- Numbers go to a native aggregate where there is one.
CREATE OR REPLACE MACRO _const_number_quantile(type STRUCT("BOOLEAN" TEXT), loss, y, w, q, param) AS
    CASE WHEN isnan(sum(_const_checked(loss, y, w, param) * 0)) THEN _const_no_fit()
    ELSE _const_between(
      quantile_disc(_const_checked(loss, y, w, param), [_const_below(q), _const_above(q)])) END,
  (type, loss, y, w, q, param) AS _const_list_fit(loss, y, w, '0'::BIT, q, param);

CREATE OR REPLACE MACRO _const_number_fit_by(how STRUCT(mean TEXT), loss, y, w, q, param) AS
    _const_point(0e0, _const_stream_mean(loss, y, w, param)),
  (how STRUCT(range TEXT), loss, y, w, q, param) AS invoke(
    lambda _min, _max: CASE WHEN isinf(_min) OR NOT isfinite(_max) THEN _const_no_fit()
      ELSE _const_range_fit(_min, _max, q) END,
    min(_const_checked(loss, y, w, param)), max(_const_checked(loss, y, w, param))),
  (how STRUCT(quantile TEXT), loss, y, w, q, param) AS
    _const_number_quantile(_const_on_type(w), loss, y, w, q, param),
  (how, loss, y, w, q, param) AS _const_list_fit(loss, y, w, '0'::BIT, q, param);

CREATE OR REPLACE MACRO _const_number_fit(loss, y, w, q, param) AS _const_number_fit_by(
  _const_on(_const_method(loss, param)), loss, y, w, q, param);

CREATE OR REPLACE MACRO _const_ends(fit) AS
  {lower: fit['origin'] + fit['lower'], upper: fit['origin'] + fit['upper']};

CREATE OR REPLACE MACRO _const_centre(fit) AS
  invoke(lambda _fit: _fit['origin'] + _const_midpoint(_fit['lower'], _fit['upper']), fit);

CREATE OR REPLACE MACRO _const_best_value(kind STRUCT(number TEXT), loss, y, w, q, param) AS
    _const_centre(_const_number_fit(loss, y, w, q, param)),
  (kind, loss, y, w, q, param) AS invoke(
    lambda _start, _seconds: _const_later(_start, _seconds),
    _const_earliest(y, w), _const_centre(_const_list_fit(loss, y, w, '0'::BIT, q, param)));

CREATE OR REPLACE MACRO _const_best(solver STRUCT(mode TEXT), loss, y, w, q, param, costs) AS
    _const_mode(_const_tally(loss, y, w)),
  (solver STRUCT(shares TEXT), loss, y, w, q, param, costs) AS _const_map(_const_tally(loss, y, w)),
  (solver STRUCT(cost TEXT), loss, y, w, q, param, costs) AS
    _const_cheapest(_const_expected_costs(y, w, costs)),
  (solver, loss, y, w, q, param, costs) AS
    _const_best_value(_const_on_kind(y), loss, y, w, q, param);

CREATE OR REPLACE MACRO _const_param(p, delta, trim, power) AS
  coalesce(p, delta, trim, power)::DOUBLE;

CREATE OR REPLACE MACRO const_best(y, loss, weight := true,
  q := NULL, p := NULL, delta := NULL, trim := NULL, power := NULL, costs := NULL
) AS _const_unless(loss, _const_call_problem(loss, y, weight, q, p, delta, trim, power, costs),
  _const_best(_const_on(_const_solver(loss)),
    loss, y, weight, q::DOUBLE, _const_param(p, delta, trim, power), costs));

COMMENT ON MACRO const_best IS
  'The constant with the lowest loss: const_best(delay, ''pinball'', q := 0.9, weight := seats).';

CREATE OR REPLACE MACRO _const_interval(kind STRUCT(number TEXT), loss, y, w, q, param) AS invoke(
    lambda _fit: CASE WHEN _fit['lower'] IS NOT NULL THEN _const_ends(_fit) END,
    _const_number_fit(loss, y, w, q, param)),
  (kind, loss, y, w, q, param) AS invoke(
    lambda _start, _fit: CASE WHEN _start IS NOT NULL THEN {
      lower: _const_later(_start, _const_ends(_fit)['lower']),
      upper: _const_later(_start, _const_ends(_fit)['upper'])
    } END,
    _const_earliest(y, w), _const_list_fit(loss, y, w, '0'::BIT, q, param));

CREATE OR REPLACE MACRO const_interval(y, loss, weight := true,
  q := NULL, p := NULL, delta := NULL, trim := NULL, power := NULL, costs := NULL
) AS _const_unless(loss, CASE
    WHEN _const_domain(loss) = 'label' THEN 'a label loss has no interval; use const_best'
    ELSE _const_call_problem(loss, y, weight, q, p, delta, trim, power, costs) END,
  _const_interval(_const_on_kind(y),
    loss, y, weight, q::DOUBLE, _const_param(p, delta, trim, power)));

COMMENT ON MACRO const_interval IS 'All the constants with the lowest loss, as {lower, upper}.';
