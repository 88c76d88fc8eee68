-- The verbs const_score and const_skill.

CREATE OR REPLACE MACRO _const_fit_loss(loss, ys, ws, fit, q, param) AS invoke(
  lambda _best: _const_average(
    list_transform(ys, lambda _y: _const_row_loss(loss, _y, _best[1], _best[2], q, param)), ws),
  invoke(lambda _fit: (_fit['origin'], _const_midpoint(_fit['lower'], _fit['upper'])), fit));

CREATE OR REPLACE MACRO _const_variance(xs, ws) AS invoke(
  lambda _fit: _const_average(
    list_transform(xs, lambda _x: _const_square(_x - _fit['origin'] - _fit['lower'])), ws),
  _const_mean_fit(xs, ws));

CREATE OR REPLACE MACRO _const_fit_norm(ys, ws, fit, q, p) AS _const_norm(invoke(
  lambda _fit: list_transform(ys, lambda _y: _const_tilt(_y - _fit['origin'] - _fit['lower'], q)),
  fit), ws, p);

CREATE OR REPLACE MACRO _const_least_by(solver STRUCT(lp TEXT), loss, ys, ws, q, param) AS
    _const_fit_norm(ys, ws, _const_fit(loss, ys, ws, NULL, q, param), q, param),
  (solver STRUCT(quantile TEXT), loss, ys, ws, q, param) AS invoke(
    lambda _best: _const_average(list_transform(ys, lambda _y: _const_tilt(_y - _best, q)), ws),
    CASE WHEN ws IS NULL THEN list_aggregate(ys, 'quantile_disc', _const_level(q))
      ELSE _const_reach(ys, ws, _const_level(q))[1] END),
  (solver STRUCT(range TEXT), loss, ys, ws, q, param) AS list_max(ys) / 2 - list_min(ys) / 2,
  (solver STRUCT(trimmed TEXT), loss, ys, ws, q, param) AS
    _const_with_trimmed(loss, ys, ws, NULL::DOUBLE[], param,
      lambda _rest, _kept: _const_variance(_rest, _kept)),
  (solver STRUCT(log_mean TEXT), loss, ys, ws, q, param) AS invoke(
    lambda _logs: _const_variance(_logs, ws),
    invoke(lambda _least: _const_logs_above(ys, _least), list_min(ys))),
  (solver, loss, ys, ws, q, param) AS
    _const_fit_loss(loss, ys, ws, _const_fit(loss, ys, ws, NULL::DOUBLE[], q, param), q, param);

-- An unweighted quantile needs no filter or check: a y that is not finite shows in the mean.
CREATE OR REPLACE MACRO _const_least_value
  (how STRUCT(quantile_number_boolean TEXT), loss, y, w, q, param) AS invoke(
    lambda _mean: _mean + 0 * _mean,
    invoke(lambda _ys: _const_least_by({quantile: ''}, loss, _ys, NULL::DOUBLE[], q, param),
      list(_const_checked(loss, y, w, param)))),
  (how, loss, y, w, q, param) AS
    _const_with_lists(loss, y, w, '0'::BIT, param, 'nan'::DOUBLE, lambda _ys, _ws, _cs:
      _const_least_by(_const_on(_const_solver(loss)), loss, _ys, _ws, q, param));

-- The loss of the best constant.
CREATE OR REPLACE MACRO _const_least(solver STRUCT(mode TEXT), loss, y, w, q, param, costs) AS
    _const_minority(_const_tally(loss, y, w)),
  (solver STRUCT(shares TEXT), loss, y, w, q, param, costs) AS
    _const_sum_shares(_const_tally(loss, y, w), lambda _c, _rest:
      CASE WHEN lower(loss) = 'gini' THEN _c * _rest ELSE _const_surprise(_c, _c, _rest) END),
  (solver STRUCT(cost TEXT), loss, y, w, q, param, costs) AS
    list_min(_const_values(_const_expected_costs(y, w, costs))),
  (solver, loss, y, w, q, param, costs) AS _const_least_value(
    _const_on(concat_ws('_', _const_solver(loss), _const_kind(y), _const_type(w))),
    loss, y, w, q, param);

-- The loss of a row's prediction c. Times have only losses of y - c, so they predict 0 for that.
CREATE OR REPLACE MACRO _const_pred_row(kind STRUCT(number TEXT), loss, y, w, c, q, param) AS
    _const_row_loss(loss, _const_number(y), _const_number(c), 0, q, param),
  (kind, loss, y, w, c, q, param) AS
    invoke(lambda _r: _const_row_loss(loss, _r, 0, 0, q, param), _const_minus(y, w, c));

CREATE OR REPLACE MACRO _const_if_used(y, w, x) AS CASE WHEN _const_used(y, w) THEN x END;

CREATE OR REPLACE MACRO _const_pred_mean(loss, y, w, x) AS
  _const_mean(loss, _const_if_used(y, w, x), y, w);

CREATE OR REPLACE MACRO _const_label_mean(loss, y, w, x) AS CASE
  WHEN count(_const_weighed(loss, y, w, _const_label(loss, 'y', y))) > 0
  THEN _const_pred_mean(loss, y, w, x) END;

CREATE OR REPLACE MACRO _const_shares_mean(loss, role, y, w, c) AS
  0 * sum(_const_if_used(y, w, coalesce(_const_chances(_const_on_type(c), loss, role, c), 0)))
  + _const_label_mean(loss, y, w,
    _const_shares_loss(_const_on(CASE WHEN _const_type(c) LIKE 'MAP%' THEN lower(loss) END), y, c));

CREATE OR REPLACE MACRO _const_pred_by(solver STRUCT(range TEXT), loss, y, w, c, q, param) AS
    max(_const_if_used(y, w, abs(_const_minus(y, w, c)))),
  (solver STRUCT(lp TEXT), loss, y, w, c, q, param) AS invoke(
    lambda _rs, _ws: _const_norm(list_transform(_rs, lambda _r: _const_tilt(_r, q)), _ws, param),
    _const_list(_const_minus(y, w, c), y, w), _const_shares_of_weight(loss, y, w)),
  (solver STRUCT(trimmed TEXT), loss, y, w, c, q, param) AS
    _const_with_lists(loss, y, w, c, param, 'nan'::DOUBLE, lambda _ys, _ws, _cs:
      _const_with_trimmed(loss, _ys, _ws, _cs, param, lambda _rest, _kept:
        _const_average(list_transform(_rest, lambda _r: _r * _r), _kept))),
  (solver, loss, y, w, c, q, param) AS
    _const_pred_mean(loss, y, w,
      _const_pred_row(_const_on_kind(y), loss, y, w, c, q, param));

-- The loss of the predictions c; w is NULL wherever c is. Once NaN in the input is ruled out, a NaN
-- can only be what an infinite c makes of a formula.
CREATE OR REPLACE MACRO _const_pred
  (solver STRUCT(mode TEXT), loss, role, y, w, c, q, param, costs) AS
    _const_label_mean(loss, y, w, (y <> _const_label(loss, role, c))::DOUBLE),
  (solver STRUCT(cost TEXT), loss, role, y, w, c, q, param, costs) AS
    _const_label_mean(loss, y, w,
      _const_cost(_const_on_matrix(costs), costs,
        _const_listed('y', y, costs), _const_listed(role, c, costs))),
  (solver STRUCT(shares TEXT), loss, role, y, w, c, q, param, costs) AS
    _const_shares_mean(loss, role, y, _const_complete_weight(c, w), c),
  (solver, loss, role, y, w, c, q, param, costs) AS CASE
    WHEN isnan(sum(_const_checked(loss, y, w, param) * 0))
      OR isnan(max(_const_if_used(y, w, _const_in_domain(loss, role, c, param)))) THEN 'nan'::DOUBLE
    ELSE invoke(lambda _score: CASE WHEN isnan(_score) THEN 'inf'::DOUBLE ELSE _score END,
      _const_pred_by(_const_on(_const_solver(loss)), loss, y, w, c, q, param))
  END;

CREATE OR REPLACE MACRO _const_loss_by
  (type STRUCT("BIT" TEXT), loss, role, y, w, c, q, param, costs) AS
    _const_least(_const_on(_const_solver(loss)), loss, y, w, q, param, costs),
  (type, loss, role, y, w, c, q, param, costs) AS
    _const_pred(_const_on(_const_solver(loss)), loss, role, y, w, c, q, param, costs);

-- The score of c, or of the best constant if c is omitted; accuracy is still zero_one here.
CREATE OR REPLACE MACRO _const_loss(loss, role, y, w, c, q, param, costs) AS invoke(
  lambda _loss: CASE WHEN lower(loss) = 'rmse' THEN sqrt(_loss) ELSE _loss END,
  _const_loss_by(_const_on_type(c), loss, role, y, w, c, q, param, costs));

CREATE OR REPLACE MACRO const_score(y, loss, pred := '0'::BIT, weight := true,
  q := NULL, p := NULL, delta := NULL, trim := NULL, power := NULL, costs := NULL
) AS _const_unless(loss, coalesce(
    _const_call_problem(loss, y, weight, q, p, delta, trim, power, costs),
    _const_pred_problem(loss, 'pred', y, pred)),
  invoke(lambda _loss: CASE WHEN lower(loss) = 'accuracy' THEN 1 - _loss ELSE _loss END,
    _const_loss(loss, 'pred', y, CASE WHEN pred IS NOT NULL THEN weight END, pred,
      q::DOUBLE, _const_param(p, delta, trim, power), costs)));

COMMENT ON MACRO const_score IS 'The loss of pred; without pred, the loss of the best constant.';

-- Each side's weight is NULL where the other side has no prediction.
CREATE OR REPLACE MACRO _const_compare
  (loss, y, pred_w, baseline_w, pred, baseline, q, param, costs) AS invoke(
  lambda _model, _baseline: CASE
    WHEN isnan(_model) OR isnan(_baseline) THEN 'nan'::DOUBLE
    WHEN _baseline > 0 AND isfinite(_baseline) THEN 1 - _model / _baseline
  END,
  _const_loss(loss, 'pred', y, pred_w, pred, q, param, costs),
  _const_loss(loss, 'baseline', y, baseline_w, baseline, q, param, costs));

CREATE OR REPLACE MACRO _const_skill
  (solver STRUCT(shares TEXT), loss, y, w, pred, baseline, q, param, costs) AS
    _const_compare(loss, y, _const_complete_weight(baseline, w), _const_complete_weight(pred, w),
      pred, baseline, q, param, costs),
  (solver, loss, y, w, pred, baseline, q, param, costs) AS
    _const_compare(loss, y, w, w, pred, baseline, q, param, costs);

CREATE OR REPLACE MACRO const_skill(y, loss, pred, baseline := '0'::BIT, weight := true,
  q := NULL, p := NULL, delta := NULL, trim := NULL, power := NULL, costs := NULL
) AS _const_unless(loss, coalesce(
    _const_call_problem(loss, y, weight, q, p, delta, trim, power, costs),
    _const_pred_problem(loss, 'pred', y, pred), _const_pred_problem(loss, 'baseline', y, baseline)),
  _const_skill(_const_on(_const_solver(loss)),
    loss, y, CASE WHEN pred IS NOT NULL AND baseline IS NOT NULL THEN weight END,
    pred, baseline, q::DOUBLE, _const_param(p, delta, trim, power), costs));

COMMENT ON MACRO const_skill IS
  '1 - score(pred) / score(baseline). The default baseline is the best constant.';
