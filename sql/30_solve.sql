-- The verbs on one group's lists, for the losses of numbers. cs are offsets, or NULL. They come
-- only where y - offset would not do: under a link, and for solvers that rank or weigh by y.

CREATE MACRO _const_fit_by(solver STRUCT(mean TEXT), loss, ys, ws, cs, k) AS
    _const_mean_fit(ys, ws),
  (solver STRUCT(log_mean TEXT), loss, ys, ws, cs, k) AS _const_log_mean_fit(ys, ws),
  (solver STRUCT(range TEXT), loss, ys, ws, cs, k) AS _const_extremes_fit(ys, NULL::DOUBLE),
  (solver STRUCT(quantile TEXT), loss, ys, ws, cs, k) AS CASE
    WHEN k['q'] IN (0, 1) THEN _const_extremes_fit(ys, k['q'])
    ELSE _const_quantile_fit(ys, ws, k['q'])
  END,
  (solver STRUCT(relative TEXT), loss, ys, ws, cs, k) AS _const_relative_fit(ys, ws, cs),
  (solver STRUCT(lp TEXT), loss, ys, ws, cs, k) AS CASE
    WHEN k['q'] IN (0, 1) OR isinf(k['p']) THEN _const_extremes_fit(ys, k['q'])
    WHEN k['p'] = 1 THEN _const_quantile_fit(ys, ws, k['q'])
    ELSE _const_lp_fit(ys, ws, k['q'], k['p'])
  END,
  (solver STRUCT(expectile TEXT), loss, ys, ws, cs, k) AS CASE
    WHEN k['q'] IN (0, 1) THEN _const_extremes_fit(ys, k['q'])
    ELSE _const_smooth_fit(loss, _const_around_mean(ys, ws), ys, k)
  END,
  (solver STRUCT(smooth TEXT), loss, ys, ws, cs, k) AS
    _const_smooth_fit(loss, _const_around_median(loss, ys, ws, coalesce(k['delta'], 1)), ys, k),
  (solver STRUCT(trimmed TEXT), loss, ys, ws, cs, k) AS _const_with_trimmed(
    loss, ys, ws, cs, k['trim'], lambda _rest, _kept: _const_mean_fit(_rest, _kept));

CREATE MACRO _const_fit(loss, ys, ws, cs, k) AS
  _const_fit_by(_const_on(_const_solver(loss)), loss, ys, ws, cs, k);

-- The least score.

-- f(origin, shift) for the middle of the fit.
CREATE MACRO _const_at_best(fit, f) AS invoke(
  lambda _best: invoke(f, _best['origin'], _const_midpoint(_best['lower'], _best['upper'])), fit);

CREATE MACRO _const_mean_loss(loss, ys, ws, k) AS _const_at_best(
  _const_fit(loss, ys, ws, NULL::DOUBLE[], k),
  lambda _origin, _shift: _const_average_loss(
    list_transform(ys, lambda _y: _const_row_loss(loss, _y, _origin, _shift, k)), ws));

CREATE MACRO _const_norm_of_residuals(loss, ys, ws, k, p) AS _const_norm(_const_at_best(
  _const_fit(loss, ys, ws, NULL::DOUBLE[], k),
  lambda _origin, _shift:
    list_transform(ys, lambda _y: _const_tilt(_y - _origin - _shift, k['q']))), ws, p);

CREATE MACRO _const_least_by(how STRUCT(mean TEXT), loss, ys, ws, cs, k) AS
    _const_mean_loss(loss, ys, ws, k),
  -- Any minimiser gives the least loss, so one cut is enough. Halves cannot overflow.
  (how STRUCT(quantile TEXT), loss, ys, ws, cs, k) AS invoke(
    lambda _half: 2 * _const_average_loss(
      list_transform(ys, lambda _y: _const_tilt(0.5e0 * _y - _half, k['q'])), ws),
    0.5e0 * CASE WHEN k['q'] = 0 THEN list_min(ys) WHEN k['q'] = 1 THEN list_max(ys)
      ELSE _const_cut(ys, ws, _const_level(k['q'], 0)) END),
  (how STRUCT(root TEXT), loss, ys, ws, cs, k) AS _const_norm_of_residuals(loss, ys, ws, k, 2e0),
  (how STRUCT(norm TEXT), loss, ys, ws, cs, k) AS _const_norm_of_residuals(loss, ys, ws, k, k['p']),
  (how STRUCT(max TEXT), loss, ys, ws, cs, k) AS list_max(ys) / 2 - list_min(ys) / 2,
  (how STRUCT(trimmed TEXT), loss, ys, ws, cs, k) AS _const_with_trimmed(
    loss, ys, ws, cs, k['trim'], lambda _rest, _kept: _const_variance(_rest, _kept)),
  -- The constant itself would lose its digits near -1.
  (how STRUCT(log_mean TEXT), loss, ys, ws, cs, k) AS invoke(
    lambda _logs: _const_variance(_logs, ws),
    invoke(lambda _least: _const_logs_above(ys, _least), list_min(ys))),
  (how STRUCT(relative TEXT), loss, ys, ws, cs, k) AS invoke(
    lambda _step: _const_average(list_transform(ys, lambda _y, _i:
      _const_row_loss(loss, _y, coalesce(cs[_i], 0), _step, k)), ws),
    _const_relative_fit(ys, ws, cs)['lower']);

CREATE MACRO _const_least(loss, ys, ws, cs, k) AS _const_least_by(_const_on(CASE
  WHEN _const_solver(loss) IN ('quantile', 'log_mean', 'relative') THEN _const_solver(loss)
  ELSE _const_scoring(loss)
END), loss, ys, ws, cs, k);

-- Each verb's answer is a list of doubles, so that one function can stand in for all of them.
CREATE MACRO _const_answer(verb STRUCT("interval" TEXT), loss, ys, ws, cs, k) AS
    _const_ends(_const_fit(loss, ys, ws, cs, _const_doubles(k))),
  -- The best constant for each of a list of q.
  (verb STRUCT(best TEXT), loss, ys, ws, cs, k) AS list_transform(k['q'], lambda _q: _const_middle(
    _const_ends(_const_fit(loss, ys, ws, cs, _const_doubles(struct_update(k, q := _q)))))),
  (verb STRUCT(intercept TEXT), loss, ys, ws, cs, k) AS
    [_const_middle(_const_ends(_const_fit(loss, ys, ws, cs, _const_doubles(k))))],
  (verb STRUCT(score TEXT), loss, ys, ws, cs, k) AS
    [_const_least(loss, ys, ws, cs, _const_doubles(k))],
  (verb STRUCT(linked_intercept TEXT), loss, ys, ws, cs, k) AS
    [_const_step(_const_on(_const_link(loss)), loss, ys, ws, cs, _const_doubles(k))],
  -- Equal offsets change nothing, and a perfect fit would not survive the link and its inverse.
  (verb STRUCT(linked_score TEXT), loss, ys, ws, cs, k) AS [CASE
    WHEN list_min(cs) = list_max(cs) THEN _const_mean_loss(loss, ys, ws, _const_doubles(k))
    ELSE _const_loss_after_step(loss, ys, ws, cs, _const_doubles(k))
  END];

CREATE MACRO _const_no_answer(verb, k) AS list_resize([]::DOUBLE[],
  CASE WHEN verb = 'best' THEN len(_const_levels(k['q'])) ELSE 2 END, 'nan'::DOUBLE);

-- ws are the weights as given. `linked` says whether the offsets are under a link.
CREATE MACRO _const_solve_in_sql(verb, linked, loss, ys, ws, cs, k) AS invoke(
  lambda _ys, _ws, _cs: CASE
    WHEN NOT (_const_finite(_ys) AND _const_finite(_cs)) THEN _const_no_answer(verb, k)
    WHEN _ys IS NOT NULL THEN _const_answer(
      _const_on(CASE WHEN linked THEN 'linked_' || verb ELSE verb END), loss, _ys, _ws, _cs, k)
  END,
  ys, _const_shares(ws), cs);
