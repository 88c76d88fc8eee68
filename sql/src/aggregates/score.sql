-- Scores and skill, as aggregates. Here lower is better, so accuracy is still zero_one.

-- The score of the best constant, or of the best intercept on top of the offsets o.
CREATE MACRO _best_score_case(how STRUCT(mode TEXT), loss, y, w, o, k) AS
    _minority(_tally(y, w)),
  (how STRUCT(shares TEXT), loss, y, w, o, k) AS _sum_shares(_tally(y, w),
    lambda _c, _rest:
      _impurity(_word_type(_loss_name(loss)), _c, _rest)),
  (how STRUCT(cost TEXT), loss, y, w, o, k) AS
    list_min(_pair_values(_expected_costs(_tally(y, w), k['costs']))),
  (how STRUCT(residuals TEXT), loss, y, w, o, k) AS
    _solve_group('score', loss, _residual(y, w, o), w, _omitted(), k)[1],
  (how STRUCT(lists TEXT), loss, y, w, o, k) AS _solve_group('score', loss, y, w, o, k)[1];

CREATE MACRO _best_score(loss, y, w, o, k) AS
  _best_score_case(_word_type(CASE
    WHEN _is_label_loss(loss) THEN _solver(loss)
    WHEN _is_given(o) AND _subtracts(loss) THEN 'residuals'
    ELSE 'lists'
  END), loss, y, w, o, k);

-- The loss of a row's prediction c. Times have only losses of y - c, so they predict 0 for that.
CREATE MACRO _pred_loss_case(times STRUCT(no TEXT), loss, y, c, k) AS
    _row_loss(loss, y::DOUBLE, c::DOUBLE, 0, k),
  (times, loss, y, c, k) AS
    invoke(lambda _r: _row_loss(loss, _r, 0, 0, k), _elapsed(y, c));

CREATE MACRO _pred_loss(loss, y, c, k) AS
  _pred_loss_case(_yes_or_no(_is_time(y)), loss, y, c, k);

-- Whether a row that counts makes its group NaN. A time is always finite.
CREATE MACRO _has_nan(y, w, c, o) AS bool_or(_is_used(y, w) AND (
  NOT isfinite(TRY_CAST(y AS DOUBLE)) OR NOT isfinite(TRY_CAST(o AS DOUBLE))
  OR isnan(TRY_CAST(c AS DOUBLE))));

CREATE MACRO _number_score(how STRUCT(mean TEXT), loss, y, w, c, k) AS
    _row_mean(_pred_loss(loss, y, c, k), y, w),
  (how STRUCT(root TEXT), loss, y, w, c, k) AS
    _root_mean_square(_minus(y, c), y, w),
  (how STRUCT(max TEXT), loss, y, w, c, k) AS max(abs(_residual(y, w, c))),
  (how STRUCT(norm TEXT), loss, y, w, c, k) AS invoke(
    lambda _rs, _ws:
      _norm(list_transform(_rs, lambda _r: _tilt(_r, k['q'])), _ws, k['p']),
    _used_list(_residual(y, w, c), y, w),
    _weight_shares(_weight_list(y, w))),
  (how STRUCT(trimmed TEXT), loss, y, w, c, k) AS invoke(
    lambda _ys, _ws, _cs: CASE WHEN _ys IS NOT NULL THEN _with_trimmed(
      loss, _ys, _ws, _cs, k['trim'],
      lambda _rest, _kept:
        _list_mean(list_transform(_rest, lambda _r: _r * _r), _kept)) END,
    _double_list(y, y, w), _weight_shares(_weight_list(y, w)),
    _double_list(c, y, w));

-- The score of the predictions c, or without them of the best constant.
CREATE MACRO _group_loss_case(how STRUCT(best TEXT), loss, y, w, c, o, k) AS
    _best_score(loss, y, w, o, k),
  (how STRUCT(miss TEXT), loss, y, w, c, o, k) AS _row_mean((y <> c)::DOUBLE, y, w),
  (how STRUCT(cost TEXT), loss, y, w, c, o, k) AS
    _row_mean(_cost_of(k['costs'], y, _collated(c, y)), y, w),
  -- Sums of infinite losses are NaN too, so a NaN loss is looked for apart from them.
  (how STRUCT(shares TEXT), loss, y, w, c, o, k) AS invoke(
    lambda _worst, _mean: CASE WHEN isfinite(_worst) THEN _mean ELSE _worst END,
    max(_if_used(
      _shares_loss(_word_type(_loss_name(loss)), y, c), y, w)),
    _row_mean(_shares_loss(_word_type(_loss_name(loss)), y, c),
      y, w)),
  -- Once NaN in the input is ruled out, a NaN can only be what an infinite c makes of a formula.
  (how STRUCT(numbers TEXT), loss, y, w, c, o, k) AS CASE
    WHEN _has_nan(y, w, c, o) THEN 'nan'::DOUBLE
    ELSE invoke(lambda _score: CASE WHEN isnan(_score) THEN 'inf'::DOUBLE ELSE _score END,
      _number_score(_word_type(_scoring(loss)), loss, y, w, c,
        _double_parameters(k)))
  END;

CREATE MACRO _group_loss(loss, y, w, c, o, k) AS
  _group_loss_case(_word_type(CASE
    WHEN NOT _is_given(c) THEN 'best'
    WHEN _is_label_loss(loss) THEN _scoring(loss)
    ELSE 'numbers'
  END), loss, y, w, c, o, k);

CREATE MACRO _group_score(loss, y, w, c, o, k) AS invoke(
  lambda _loss: CASE WHEN lower(loss) = 'accuracy' THEN 1 - _loss ELSE _loss END,
  _group_loss(loss, y, w, c, o, k));

CREATE MACRO _skill_ratio(score, baseline_score) AS invoke(
  lambda _model, _baseline: CASE
    WHEN isnan(_model) OR isnan(_baseline) THEN 'nan'::DOUBLE
    WHEN _baseline > 0 AND isfinite(_baseline) THEN 1 - _model / _baseline
  END, score, baseline_score);
