-- The verbs on one group's lists, for the losses of numbers. cs are offsets, or NULL. They come
-- only where y - offset would not do: under a link, and for solvers that rank or weigh by y.

CREATE MACRO _fit_case(solver STRUCT(mean TEXT), loss, ys, ws, cs, k) AS
    _mean_fit(ys, ws),
  (solver STRUCT(log_mean TEXT), loss, ys, ws, cs, k) AS _log_mean_fit(ys, ws),
  (solver STRUCT(range TEXT), loss, ys, ws, cs, k) AS _extremes_fit(ys, NULL::DOUBLE),
  (solver STRUCT(quantile TEXT), loss, ys, ws, cs, k) AS CASE
    WHEN k['q'] IN (0, 1) THEN _extremes_fit(ys, k['q'])
    ELSE _quantile_fit(ys, ws, k['q'])
  END,
  (solver STRUCT(relative TEXT), loss, ys, ws, cs, k) AS _relative_fit(ys, ws, cs),
  (solver STRUCT(lp TEXT), loss, ys, ws, cs, k) AS CASE
    WHEN k['q'] IN (0, 1) OR isinf(k['p']) THEN _extremes_fit(ys, k['q'])
    WHEN k['p'] = 1 THEN _quantile_fit(ys, ws, k['q'])
    ELSE _lp_fit(ys, ws, k['q'], k['p'])
  END,
  (solver STRUCT(expectile TEXT), loss, ys, ws, cs, k) AS CASE
    WHEN k['q'] IN (0, 1) THEN _extremes_fit(ys, k['q'])
    ELSE _smooth_fit(loss, _around_mean(ys, ws), ys, k)
  END,
  (solver STRUCT(smooth TEXT), loss, ys, ws, cs, k) AS _smooth_fit(
    loss, _around_median(loss, ys, ws, coalesce(k['delta'], 1)), ys, k),
  (solver STRUCT(trimmed TEXT), loss, ys, ws, cs, k) AS _with_trimmed(
    loss, ys, ws, cs, k['trim'], lambda _rest, _kept: _mean_fit(_rest, _kept));

CREATE MACRO _fit(loss, ys, ws, cs, k) AS
  _fit_case(_word_type(_solver(loss)), loss, ys, ws, cs, k);

-- The least score.

-- f(origin, shift) for the middle of the fit.
CREATE MACRO _at_best(fit, f) AS invoke(
  lambda _best: invoke(f, _best['origin'], _midpoint(_best['lower'], _best['upper'])),
  fit);

CREATE MACRO _least_mean_loss(loss, ys, ws, k) AS _at_best(
  _fit(loss, ys, ws, NULL::DOUBLE[], k),
  lambda _origin, _shift: _list_mean_loss(
    list_transform(ys, lambda _y: _row_loss(loss, _y, _origin, _shift, k)), ws));

CREATE MACRO _norm_of_residuals(loss, ys, ws, k, p) AS
  _norm(_at_best(
    _fit(loss, ys, ws, NULL::DOUBLE[], k),
    lambda _origin, _shift:
      list_transform(ys, lambda _y: _tilt(_y - _origin - _shift, k['q']))), ws, p);

CREATE MACRO _least_score_case(how STRUCT(mean TEXT), loss, ys, ws, cs, k) AS
    _least_mean_loss(loss, ys, ws, k),
  -- Any minimiser gives the least loss, so one cut is enough. Halves cannot overflow.
  (how STRUCT(quantile TEXT), loss, ys, ws, cs, k) AS invoke(
    lambda _half: 2 * _list_mean_loss(
      list_transform(ys, lambda _y: _tilt(0.5e0 * _y - _half, k['q'])), ws),
    0.5e0 * CASE WHEN k['q'] = 0 THEN list_min(ys) WHEN k['q'] = 1 THEN list_max(ys)
      ELSE _cut(ys, ws, _nudged_q(k['q'], 0)) END),
  (how STRUCT(root TEXT), loss, ys, ws, cs, k) AS _norm_of_residuals(loss, ys, ws, k, 2e0),
  (how STRUCT(norm TEXT), loss, ys, ws, cs, k) AS
    _norm_of_residuals(loss, ys, ws, k, k['p']),
  (how STRUCT(max TEXT), loss, ys, ws, cs, k) AS list_max(ys) / 2 - list_min(ys) / 2,
  (how STRUCT(trimmed TEXT), loss, ys, ws, cs, k) AS _with_trimmed(
    loss, ys, ws, cs, k['trim'], lambda _rest, _kept: _variance(_rest, _kept)),
  -- The constant itself would lose its digits near -1.
  (how STRUCT(log_mean TEXT), loss, ys, ws, cs, k) AS invoke(
    lambda _logs: _variance(_logs, ws),
    invoke(lambda _least: _logs_above(ys, _least), list_min(ys))),
  (how STRUCT(relative TEXT), loss, ys, ws, cs, k) AS invoke(
    lambda _step: _list_mean(list_transform(ys, lambda _y, _i:
      _row_loss(loss, _y, coalesce(cs[_i], 0), _step, k)), ws),
    _relative_fit(ys, ws, cs)['lower']);

CREATE MACRO _least_score(loss, ys, ws, cs, k) AS
  _least_score_case(_word_type(CASE
    WHEN _solver(loss) IN ('quantile', 'log_mean', 'relative') THEN _solver(loss)
    ELSE _scoring(loss)
  END), loss, ys, ws, cs, k);

CREATE MACRO _best_of_lists(loss, ys, ws, cs, k) AS _middle(
  _fit_ends(_fit(loss, ys, ws, cs, _double_parameters(k))));

-- Each verb's answer is a list of doubles, so that one function can stand in for all of them.
CREATE MACRO _answer(verb STRUCT("interval" TEXT), loss, ys, ws, cs, k) AS
    _fit_ends(_fit(loss, ys, ws, cs, _double_parameters(k))),
  -- The best constant for each of a list of q.
  (verb STRUCT(best TEXT), loss, ys, ws, cs, k) AS list_transform(k['q'],
    lambda _q: _best_of_lists(loss, ys, ws, cs, struct_update(k, q := _q))),
  (verb STRUCT(intercept TEXT), loss, ys, ws, cs, k) AS
    [_best_of_lists(loss, ys, ws, cs, k)],
  (verb STRUCT(score TEXT), loss, ys, ws, cs, k) AS
    [_least_score(loss, ys, ws, cs, _double_parameters(k))],
  (verb STRUCT(linked_intercept TEXT), loss, ys, ws, cs, k) AS
    [_linked_intercept(_word_type(_link(loss)), loss, ys, ws, cs,
      _double_parameters(k))],
  -- Equal offsets change nothing, and a perfect fit would not survive the link and its inverse.
  (verb STRUCT(linked_score TEXT), loss, ys, ws, cs, k) AS [CASE
    WHEN list_min(cs) = list_max(cs)
      THEN _least_mean_loss(loss, ys, ws, _double_parameters(k))
    ELSE _loss_after_step(loss, ys, ws, cs, _double_parameters(k))
  END];

CREATE MACRO _no_answer(verb, k) AS list_resize([]::DOUBLE[],
  CASE WHEN verb = 'best' THEN len(_q_list(k['q'])) ELSE 2 END, 'nan'::DOUBLE);

-- ws are the weights as given. `linked` says whether the offsets are under a link.
CREATE MACRO _solve_in_sql(verb, linked, loss, ys, ws, cs, k) AS invoke(
  lambda _ys, _ws, _cs: CASE
    WHEN NOT (_all_finite(_ys) AND _all_finite(_cs))
      THEN _no_answer(verb, k)
    WHEN _ys IS NOT NULL THEN _answer(
      _word_type(CASE WHEN linked THEN 'linked_' || verb ELSE verb END),
      loss, _ys, _ws, _cs, k)
  END,
  ys, _weight_shares(ws), cs);
