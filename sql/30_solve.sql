-- The verbs on one group's lists, for the losses of numbers. cs are offsets, or NULL. They come
-- only where y - offset would not do: under a link, and for solvers that rank or weigh by y.

CREATE OR REPLACE MACRO const_300_fit_case(solver STRUCT(mean TEXT), loss, ys, ws, cs, k) AS
    const_201_mean_fit(ys, ws),
  (solver STRUCT(log_mean TEXT), loss, ys, ws, cs, k) AS const_201_log_mean_fit(ys, ws),
  (solver STRUCT(range TEXT), loss, ys, ws, cs, k) AS const_201_extremes_fit(ys, NULL::DOUBLE),
  (solver STRUCT(quantile TEXT), loss, ys, ws, cs, k) AS CASE
    WHEN k['q'] IN (0, 1) THEN const_201_extremes_fit(ys, k['q'])
    ELSE const_215_quantile_fit(ys, ws, k['q'])
  END,
  (solver STRUCT(relative TEXT), loss, ys, ws, cs, k) AS const_216_relative_fit(ys, ws, cs),
  (solver STRUCT(lp TEXT), loss, ys, ws, cs, k) AS CASE
    WHEN k['q'] IN (0, 1) OR isinf(k['p']) THEN const_201_extremes_fit(ys, k['q'])
    WHEN k['p'] = 1 THEN const_215_quantile_fit(ys, ws, k['q'])
    ELSE const_223_lp_fit(ys, ws, k['q'], k['p'])
  END,
  (solver STRUCT(expectile TEXT), loss, ys, ws, cs, k) AS CASE
    WHEN k['q'] IN (0, 1) THEN const_201_extremes_fit(ys, k['q'])
    ELSE const_223_smooth_fit(loss, const_221_around_mean(ys, ws), ys, k)
  END,
  (solver STRUCT(smooth TEXT), loss, ys, ws, cs, k) AS const_223_smooth_fit(
    loss, const_221_around_median(loss, ys, ws, coalesce(k['delta'], 1)), ys, k),
  (solver STRUCT(trimmed TEXT), loss, ys, ws, cs, k) AS const_232_with_trimmed(
    loss, ys, ws, cs, k['trim'], lambda _rest, _kept: const_201_mean_fit(_rest, _kept));

CREATE OR REPLACE MACRO const_301_fit(loss, ys, ws, cs, k) AS
  const_300_fit_case(const_100_word_type(const_112_solver(loss)), loss, ys, ws, cs, k);

-- The least score.

-- f(origin, shift) for the middle of the fit.
CREATE OR REPLACE MACRO const_300_at_best(fit, f) AS invoke(
  lambda _best: invoke(f, _best['origin'], const_140_midpoint(_best['lower'], _best['upper'])),
  fit);

CREATE OR REPLACE MACRO const_302_least_mean_loss(loss, ys, ws, k) AS const_300_at_best(
  const_301_fit(loss, ys, ws, NULL::DOUBLE[], k),
  lambda _origin, _shift: const_141_list_mean_loss(
    list_transform(ys, lambda _y: const_153_row_loss(loss, _y, _origin, _shift, k)), ws));

CREATE OR REPLACE MACRO const_302_norm_of_residuals(loss, ys, ws, k, p) AS
  const_150_norm(const_300_at_best(
    const_301_fit(loss, ys, ws, NULL::DOUBLE[], k),
    lambda _origin, _shift:
      list_transform(ys, lambda _y: const_150_tilt(_y - _origin - _shift, k['q']))), ws, p);

CREATE OR REPLACE MACRO const_303_least_score_case(how STRUCT(mean TEXT), loss, ys, ws, cs, k) AS
    const_302_least_mean_loss(loss, ys, ws, k),
  -- Any minimiser gives the least loss, so one cut is enough. Halves cannot overflow.
  (how STRUCT(quantile TEXT), loss, ys, ws, cs, k) AS invoke(
    lambda _half: 2 * const_141_list_mean_loss(
      list_transform(ys, lambda _y: const_150_tilt(0.5e0 * _y - _half, k['q'])), ws),
    0.5e0 * CASE WHEN k['q'] = 0 THEN list_min(ys) WHEN k['q'] = 1 THEN list_max(ys)
      ELSE const_213_cut(ys, ws, const_210_nudged_q(k['q'], 0)) END),
  (how STRUCT(root TEXT), loss, ys, ws, cs, k) AS const_302_norm_of_residuals(loss, ys, ws, k, 2e0),
  (how STRUCT(norm TEXT), loss, ys, ws, cs, k) AS
    const_302_norm_of_residuals(loss, ys, ws, k, k['p']),
  (how STRUCT(max TEXT), loss, ys, ws, cs, k) AS list_max(ys) / 2 - list_min(ys) / 2,
  (how STRUCT(trimmed TEXT), loss, ys, ws, cs, k) AS const_232_with_trimmed(
    loss, ys, ws, cs, k['trim'], lambda _rest, _kept: const_202_variance(_rest, _kept)),
  -- The constant itself would lose its digits near -1.
  (how STRUCT(log_mean TEXT), loss, ys, ws, cs, k) AS invoke(
    lambda _logs: const_202_variance(_logs, ws),
    invoke(lambda _least: const_200_logs_above(ys, _least), list_min(ys))),
  (how STRUCT(relative TEXT), loss, ys, ws, cs, k) AS invoke(
    lambda _step: const_140_list_mean(list_transform(ys, lambda _y, _i:
      const_153_row_loss(loss, _y, coalesce(cs[_i], 0), _step, k)), ws),
    const_216_relative_fit(ys, ws, cs)['lower']);

CREATE OR REPLACE MACRO const_304_least_score(loss, ys, ws, cs, k) AS
  const_303_least_score_case(const_100_word_type(CASE
    WHEN const_112_solver(loss) IN ('quantile', 'log_mean', 'relative') THEN const_112_solver(loss)
    ELSE const_112_scoring(loss)
  END), loss, ys, ws, cs, k);

CREATE OR REPLACE MACRO const_302_best_of_lists(loss, ys, ws, cs, k) AS const_141_middle(
  const_140_fit_ends(const_301_fit(loss, ys, ws, cs, const_110_double_parameters(k))));

-- Each verb's answer is a list of doubles, so that one function can stand in for all of them.
CREATE OR REPLACE MACRO const_305_answer(verb STRUCT("interval" TEXT), loss, ys, ws, cs, k) AS
    const_140_fit_ends(const_301_fit(loss, ys, ws, cs, const_110_double_parameters(k))),
  -- The best constant for each of a list of q.
  (verb STRUCT(best TEXT), loss, ys, ws, cs, k) AS list_transform(k['q'],
    lambda _q: const_302_best_of_lists(loss, ys, ws, cs, struct_update(k, q := _q))),
  (verb STRUCT(intercept TEXT), loss, ys, ws, cs, k) AS
    [const_302_best_of_lists(loss, ys, ws, cs, k)],
  (verb STRUCT(score TEXT), loss, ys, ws, cs, k) AS
    [const_304_least_score(loss, ys, ws, cs, const_110_double_parameters(k))],
  (verb STRUCT(linked_intercept TEXT), loss, ys, ws, cs, k) AS
    [const_243_linked_intercept(const_100_word_type(const_112_link(loss)), loss, ys, ws, cs,
      const_110_double_parameters(k))],
  -- Equal offsets change nothing, and a perfect fit would not survive the link and its inverse.
  (verb STRUCT(linked_score TEXT), loss, ys, ws, cs, k) AS [CASE
    WHEN list_min(cs) = list_max(cs)
      THEN const_302_least_mean_loss(loss, ys, ws, const_110_double_parameters(k))
    ELSE const_244_loss_after_step(loss, ys, ws, cs, const_110_double_parameters(k))
  END];

CREATE OR REPLACE MACRO const_300_no_answer(verb, k) AS list_resize([]::DOUBLE[],
  CASE WHEN verb = 'best' THEN len(const_110_q_list(k['q'])) ELSE 2 END, 'nan'::DOUBLE);

-- ws are the weights as given. `linked` says whether the offsets are under a link.
CREATE OR REPLACE MACRO const_306_solve_in_sql(verb, linked, loss, ys, ws, cs, k) AS invoke(
  lambda _ys, _ws, _cs: CASE
    WHEN NOT (const_140_all_finite(_ys) AND const_140_all_finite(_cs))
      THEN const_300_no_answer(verb, k)
    WHEN _ys IS NOT NULL THEN const_305_answer(
      const_100_word_type(CASE WHEN linked THEN 'linked_' || verb ELSE verb END),
      loss, _ys, _ws, _cs, k)
  END,
  ys, const_142_weight_shares(ws), cs);
