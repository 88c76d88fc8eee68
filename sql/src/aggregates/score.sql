-- Scores and skill, as aggregates. A group's "loss" is its score, except that lower is always
-- better: the loss of accuracy is that of zero_one.

-- The loss of the best constant.

CREATE MACRO _least_loss_case
  (how STRUCT(mode TEXT), loss, y, weight, row_offset, params) AS _minority(_tally(y, weight)),
  (how STRUCT(shares TEXT), loss, y, weight, row_offset, params) AS
    _impurity(loss, _tally(y, weight)),
  (how STRUCT(cost TEXT), loss, y, weight, row_offset, params) AS
    list_min(_entry_values(_expected_costs(_tally(y, weight), params['costs']))),
  (how STRUCT(residuals TEXT), loss, y, weight, row_offset, params) AS
    _solve_group('score', loss, _residual(y, weight, row_offset), weight, _omitted(), params)[1],
  (how STRUCT(lists TEXT), loss, y, weight, row_offset, params) AS
    _solve_group('score', loss, y, weight, row_offset, params)[1];

-- With offsets, it is the loss of the best intercept on top of them.
CREATE MACRO _least_loss(loss, y, weight, row_offset, params) AS _least_loss_case(
  _word_type(CASE
    WHEN _is_label_loss(loss) THEN _solver(loss)
    WHEN _is_given(row_offset) AND _subtracts_offsets(loss) THEN 'residuals'
    ELSE 'lists'
  END),
  loss, y, weight, row_offset, params);

-- The loss of predicted numbers or times.

-- Times have only losses of the residual, which is scored against a prediction of 0.
CREATE MACRO _pred_loss_case
  (times STRUCT(no TEXT), loss, y, pred, params) AS
    _row_loss(loss, y::DOUBLE, pred::DOUBLE, 0, params),
  (times, loss, y, pred, params) AS
    invoke(lambda _seconds: _row_loss(loss, _seconds, 0, 0, params), _elapsed(y, pred));

-- The loss of one row's prediction.
CREATE MACRO _pred_loss(loss, y, pred, params) AS
  _pred_loss_case(_yes_or_no(_is_time(y)), loss, y, pred, params);

CREATE MACRO _number_score_case
  (scoring STRUCT(mean TEXT), loss, y, weight, pred, params) AS
    _row_mean(_pred_loss(loss, y, pred, params), y, weight),
  (scoring STRUCT(root TEXT), loss, y, weight, pred, params) AS
    _root_mean_square(_minus(y, pred), y, weight),
  (scoring STRUCT(max TEXT), loss, y, weight, pred, params) AS
    max(abs(_residual(y, weight, pred))),
  (scoring STRUCT(norm TEXT), loss, y, weight, pred, params) AS invoke(
    lambda _residuals, _shares: _norm(
      list_transform(_residuals, lambda _one: _tilt(_one, params['q'])), _shares, params['p']),
    _counted_list(_residual(y, weight, pred), y, weight),
    _weight_shares(_weight_list(y, weight))),
  (scoring STRUCT(trimmed TEXT), loss, y, weight, pred, params) AS invoke(
    lambda _targets, _shares, _preds: CASE
      WHEN _targets IS NOT NULL THEN _with_trimmed(loss, _targets, _shares, _preds, params['trim'],
        lambda _residuals, _kept_shares:
          _list_mean(list_transform(_residuals, lambda _one: _one * _one), _kept_shares))
    END,
    _double_list(y, y, weight),
    _weight_shares(_weight_list(y, weight)),
    _double_list(pred, y, weight));

-- The score of the rows' predictions, with no regard for NaN.
CREATE MACRO _number_score(loss, y, weight, pred, params) AS
  _number_score_case(_word_type(_scoring(loss)), loss, y, weight, pred, _as_doubles(params));

-- Whether a row that counts makes its group NaN. A time is always finite.
CREATE MACRO _has_nan(y, weight, pred, row_offset) AS bool_or(_counts(y, weight) AND (
  NOT isfinite(TRY_CAST(y AS DOUBLE))
  OR NOT isfinite(TRY_CAST(row_offset AS DOUBLE))
  OR isnan(TRY_CAST(pred AS DOUBLE))));

-- The loss of any predictions.

CREATE MACRO _group_loss_case
  (how STRUCT(best TEXT), loss, y, weight, pred, row_offset, params) AS
    _least_loss(loss, y, weight, row_offset, params),
  (how STRUCT(miss TEXT), loss, y, weight, pred, row_offset, params) AS
    _row_mean((y <> pred)::DOUBLE, y, weight),
  (how STRUCT(cost TEXT), loss, y, weight, pred, row_offset, params) AS
    _row_mean(_cost_of(params['costs'], y, _collated(pred, y)), y, weight),
  -- A compensated sum of infinite losses is NaN too, so the worst loss tells the two apart.
  (how STRUCT(shares TEXT), loss, y, weight, pred, row_offset, params) AS invoke(
    lambda _worst, _mean: CASE WHEN isfinite(_worst) THEN _mean ELSE _worst END,
    max(_if_counted(_shares_loss(loss, y, pred), y, weight)),
    _row_mean(_shares_loss(loss, y, pred), y, weight)),
  -- Once NaN in the input is ruled out, a NaN can only come from an infinite prediction or loss.
  (how STRUCT(numbers TEXT), loss, y, weight, pred, row_offset, params) AS CASE
    WHEN _has_nan(y, weight, pred, row_offset) THEN 'nan'::DOUBLE
    ELSE invoke(
      lambda _score: CASE WHEN isnan(_score) THEN 'inf'::DOUBLE ELSE _score END,
      _number_score(loss, y, weight, pred, params))
  END;

-- The loss of pred, or if that is omitted, of the best constant.
CREATE MACRO _group_loss(loss, y, weight, pred, row_offset, params) AS _group_loss_case(
  _word_type(CASE
    WHEN NOT _is_given(pred) THEN 'best'
    WHEN _is_label_loss(loss) THEN _scoring(loss)
    ELSE 'numbers'
  END),
  loss, y, weight, pred, row_offset, params);

CREATE MACRO _group_score(loss, y, weight, pred, row_offset, params) AS invoke(
  lambda _loss: CASE WHEN lower(loss) = 'accuracy' THEN 1 - _loss ELSE _loss END,
  _group_loss(loss, y, weight, pred, row_offset, params));

-- The skill of one loss against another. It is NULL if the baseline's loss is 0 or infinite.
CREATE MACRO _skill_of(model_loss, baseline_loss) AS invoke(
  lambda _model, _baseline: CASE
    WHEN isnan(_model) OR isnan(_baseline) THEN 'nan'::DOUBLE
    WHEN _baseline > 0 AND isfinite(_baseline) THEN 1 - _model / _baseline
  END,
  model_loss, baseline_loss);
