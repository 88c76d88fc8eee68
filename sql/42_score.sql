-- Scores and skill, as aggregates. Here lower is better, so accuracy is still zero_one.

-- The score of the best constant, or of the best intercept on top of the offsets o.
CREATE MACRO _const_best_score_by(how STRUCT(mode TEXT), loss, y, w, o, k) AS
    _const_minority(_const_tally(y, w)),
  (how STRUCT(shares TEXT), loss, y, w, o, k) AS _const_sum_shares(_const_tally(y, w),
    lambda _c, _rest: _const_impurity(_const_on(_const_name(loss)), _c, _rest)),
  (how STRUCT(cost TEXT), loss, y, w, o, k) AS
    list_min(_const_values(_const_expected_costs(_const_tally(y, w), k['costs']))),
  (how STRUCT(residuals TEXT), loss, y, w, o, k) AS
    _const_solve_group('score', loss, _const_residual(y, w, o), w, _const_omitted(), k)[1],
  (how STRUCT(lists TEXT), loss, y, w, o, k) AS _const_solve_group('score', loss, y, w, o, k)[1];

CREATE MACRO _const_best_score(loss, y, w, o, k) AS _const_best_score_by(_const_on(CASE
  WHEN _const_on_labels(loss) THEN _const_solver(loss)
  WHEN _const_given(o) AND _const_subtracts(loss) THEN 'residuals'
  ELSE 'lists'
END), loss, y, w, o, k);

-- The loss of a row's prediction c. Times have only losses of y - c, so they predict 0 for that.
CREATE MACRO _const_pred_loss_by(times STRUCT(no TEXT), loss, y, c, k) AS
    _const_row_loss(loss, y::DOUBLE, c::DOUBLE, 0, k),
  (times, loss, y, c, k) AS
    invoke(lambda _r: _const_row_loss(loss, _r, 0, 0, k), _const_elapsed(y, c));

CREATE MACRO _const_pred_loss(loss, y, c, k) AS
  _const_pred_loss_by(_const_on_whether(_const_is_time(y)), loss, y, c, k);

-- Whether a row that counts makes its group NaN. A time is always finite.
CREATE MACRO _const_spoilt(y, w, c, o) AS bool_or(_const_used(y, w) AND (
  NOT isfinite(TRY_CAST(y AS DOUBLE)) OR NOT isfinite(TRY_CAST(o AS DOUBLE))
  OR isnan(TRY_CAST(c AS DOUBLE))));

CREATE MACRO _const_number_score(how STRUCT(mean TEXT), loss, y, w, c, k) AS
    _const_mean(_const_pred_loss(loss, y, c, k), y, w),
  (how STRUCT(root TEXT), loss, y, w, c, k) AS _const_root_mean_square(_const_minus(y, c), y, w),
  (how STRUCT(max TEXT), loss, y, w, c, k) AS max(abs(_const_residual(y, w, c))),
  (how STRUCT(norm TEXT), loss, y, w, c, k) AS invoke(
    lambda _rs, _ws:
      _const_norm(list_transform(_rs, lambda _r: _const_tilt(_r, k['q'])), _ws, k['p']),
    _const_list(_const_residual(y, w, c), y, w), _const_shares(_const_weights(y, w))),
  (how STRUCT(trimmed TEXT), loss, y, w, c, k) AS invoke(
    lambda _ys, _ws, _cs: CASE WHEN _ys IS NOT NULL THEN _const_with_trimmed(
      loss, _ys, _ws, _cs, k['trim'],
      lambda _rest, _kept: _const_average(list_transform(_rest, lambda _r: _r * _r), _kept)) END,
    _const_column(y, y, w), _const_shares(_const_weights(y, w)), _const_column(c, y, w));

-- The score of the predictions c, or without them of the best constant.
CREATE MACRO _const_loss_by(how STRUCT(best TEXT), loss, y, w, c, o, k) AS
    _const_best_score(loss, y, w, o, k),
  (how STRUCT(miss TEXT), loss, y, w, c, o, k) AS _const_mean((y <> c)::DOUBLE, y, w),
  (how STRUCT(cost TEXT), loss, y, w, c, o, k) AS
    _const_mean(_const_cost(k['costs'], y, _const_collated(c, y)), y, w),
  -- Sums of infinite losses are NaN too, so a NaN loss is looked for apart from them.
  (how STRUCT(shares TEXT), loss, y, w, c, o, k) AS invoke(
    lambda _worst, _mean: CASE WHEN isfinite(_worst) THEN _mean ELSE _worst END,
    max(_const_if_used(_const_shares_loss(_const_on(_const_name(loss)), y, c), y, w)),
    _const_mean(_const_shares_loss(_const_on(_const_name(loss)), y, c), y, w)),
  -- Once NaN in the input is ruled out, a NaN can only be what an infinite c makes of a formula.
  (how STRUCT(numbers TEXT), loss, y, w, c, o, k) AS CASE
    WHEN _const_spoilt(y, w, c, o) THEN 'nan'::DOUBLE
    ELSE invoke(lambda _score: CASE WHEN isnan(_score) THEN 'inf'::DOUBLE ELSE _score END,
      _const_number_score(_const_on(_const_scoring(loss)), loss, y, w, c, _const_doubles(k)))
  END;

CREATE MACRO _const_loss(loss, y, w, c, o, k) AS _const_loss_by(_const_on(CASE
  WHEN NOT _const_given(c) THEN 'best'
  WHEN _const_on_labels(loss) THEN _const_scoring(loss)
  ELSE 'numbers'
END), loss, y, w, c, o, k);

CREATE MACRO _const_score(loss, y, w, c, o, k) AS invoke(
  lambda _loss: CASE WHEN lower(loss) = 'accuracy' THEN 1 - _loss ELSE _loss END,
  _const_loss(loss, y, w, c, o, k));

CREATE MACRO _const_skill(score, baseline_score) AS invoke(lambda _model, _baseline: CASE
  WHEN isnan(_model) OR isnan(_baseline) THEN 'nan'::DOUBLE
  WHEN _baseline > 0 AND isfinite(_baseline) THEN 1 - _model / _baseline
END, score, baseline_score);
