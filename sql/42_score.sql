-- Scores and skill, as aggregates. Here lower is better, so accuracy is still zero_one.

-- The score of the best constant, or of the best intercept on top of the offsets o.
CREATE OR REPLACE MACRO const_420_best_score_case(how STRUCT(mode TEXT), loss, y, w, o, k) AS
    const_251_minority(const_253_tally(y, w)),
  (how STRUCT(shares TEXT), loss, y, w, o, k) AS const_251_sum_shares(const_253_tally(y, w),
    lambda _c, _rest:
      const_250_impurity(const_100_word_type(const_111_loss_name(loss)), _c, _rest)),
  (how STRUCT(cost TEXT), loss, y, w, o, k) AS
    list_min(const_250_pair_values(const_252_expected_costs(const_253_tally(y, w), k['costs']))),
  (how STRUCT(residuals TEXT), loss, y, w, o, k) AS
    const_400_solve_group('score', loss, const_410_residual(y, w, o), w, const_100_omitted(), k)[1],
  (how STRUCT(lists TEXT), loss, y, w, o, k) AS const_400_solve_group('score', loss, y, w, o, k)[1];

CREATE OR REPLACE MACRO const_421_best_score(loss, y, w, o, k) AS
  const_420_best_score_case(const_100_word_type(CASE
    WHEN const_113_is_label_loss(loss) THEN const_112_solver(loss)
    WHEN const_100_is_given(o) AND const_410_subtracts(loss) THEN 'residuals'
    ELSE 'lists'
  END), loss, y, w, o, k);

-- The loss of a row's prediction c. Times have only losses of y - c, so they predict 0 for that.
CREATE OR REPLACE MACRO const_420_pred_loss_case(times STRUCT(no TEXT), loss, y, c, k) AS
    const_153_row_loss(loss, y::DOUBLE, c::DOUBLE, 0, k),
  (times, loss, y, c, k) AS
    invoke(lambda _r: const_153_row_loss(loss, _r, 0, 0, k), const_131_elapsed(y, c));

CREATE OR REPLACE MACRO const_421_pred_loss(loss, y, c, k) AS
  const_420_pred_loss_case(const_101_yes_or_no(const_100_is_time(y)), loss, y, c, k);

-- Whether a row that counts makes its group NaN. A time is always finite.
CREATE OR REPLACE MACRO const_420_has_nan(y, w, c, o) AS bool_or(const_140_is_used(y, w) AND (
  NOT isfinite(TRY_CAST(y AS DOUBLE)) OR NOT isfinite(TRY_CAST(o AS DOUBLE))
  OR isnan(TRY_CAST(c AS DOUBLE))));

CREATE OR REPLACE MACRO const_422_number_score(how STRUCT(mean TEXT), loss, y, w, c, k) AS
    const_143_row_mean(const_421_pred_loss(loss, y, c, k), y, w),
  (how STRUCT(root TEXT), loss, y, w, c, k) AS
    const_144_root_mean_square(const_133_minus(y, c), y, w),
  (how STRUCT(max TEXT), loss, y, w, c, k) AS max(abs(const_410_residual(y, w, c))),
  (how STRUCT(norm TEXT), loss, y, w, c, k) AS invoke(
    lambda _rs, _ws:
      const_150_norm(list_transform(_rs, lambda _r: const_150_tilt(_r, k['q'])), _ws, k['p']),
    const_141_used_list(const_410_residual(y, w, c), y, w),
    const_142_weight_shares(const_142_weight_list(y, w))),
  (how STRUCT(trimmed TEXT), loss, y, w, c, k) AS invoke(
    lambda _ys, _ws, _cs: CASE WHEN _ys IS NOT NULL THEN const_232_with_trimmed(
      loss, _ys, _ws, _cs, k['trim'],
      lambda _rest, _kept:
        const_140_list_mean(list_transform(_rest, lambda _r: _r * _r), _kept)) END,
    const_144_double_list(y, y, w), const_142_weight_shares(const_142_weight_list(y, w)),
    const_144_double_list(c, y, w));

-- The score of the predictions c, or without them of the best constant.
CREATE OR REPLACE MACRO const_423_group_loss_case(how STRUCT(best TEXT), loss, y, w, c, o, k) AS
    const_421_best_score(loss, y, w, o, k),
  (how STRUCT(miss TEXT), loss, y, w, c, o, k) AS const_143_row_mean((y <> c)::DOUBLE, y, w),
  (how STRUCT(cost TEXT), loss, y, w, c, o, k) AS
    const_143_row_mean(const_251_cost_of(k['costs'], y, const_100_collated(c, y)), y, w),
  -- Sums of infinite losses are NaN too, so a NaN loss is looked for apart from them.
  (how STRUCT(shares TEXT), loss, y, w, c, o, k) AS invoke(
    lambda _worst, _mean: CASE WHEN isfinite(_worst) THEN _mean ELSE _worst END,
    max(const_141_if_used(
      const_252_shares_loss(const_100_word_type(const_111_loss_name(loss)), y, c), y, w)),
    const_143_row_mean(const_252_shares_loss(const_100_word_type(const_111_loss_name(loss)), y, c),
      y, w)),
  -- Once NaN in the input is ruled out, a NaN can only be what an infinite c makes of a formula.
  (how STRUCT(numbers TEXT), loss, y, w, c, o, k) AS CASE
    WHEN const_420_has_nan(y, w, c, o) THEN 'nan'::DOUBLE
    ELSE invoke(lambda _score: CASE WHEN isnan(_score) THEN 'inf'::DOUBLE ELSE _score END,
      const_422_number_score(const_100_word_type(const_112_scoring(loss)), loss, y, w, c,
        const_110_double_parameters(k)))
  END;

CREATE OR REPLACE MACRO const_424_group_loss(loss, y, w, c, o, k) AS
  const_423_group_loss_case(const_100_word_type(CASE
    WHEN NOT const_100_is_given(c) THEN 'best'
    WHEN const_113_is_label_loss(loss) THEN const_112_scoring(loss)
    ELSE 'numbers'
  END), loss, y, w, c, o, k);

CREATE OR REPLACE MACRO const_425_group_score(loss, y, w, c, o, k) AS invoke(
  lambda _loss: CASE WHEN lower(loss) = 'accuracy' THEN 1 - _loss ELSE _loss END,
  const_424_group_loss(loss, y, w, c, o, k));

CREATE OR REPLACE MACRO const_420_skill_ratio(score, baseline_score) AS invoke(
  lambda _model, _baseline: CASE
    WHEN isnan(_model) OR isnan(_baseline) THEN 'nan'::DOUBLE
    WHEN _baseline > 0 AND isfinite(_baseline) THEN 1 - _model / _baseline
  END, score, baseline_score);
