-- The verbs on one group's lists, for the losses of numbers.
--
-- `offsets` is NULL unless subtracting them from y would not do: under a link, and for the solvers
-- that rank or weigh the rows by y.

-- The optimum, by the loss's solver. At q = 0 or 1, only the least or the greatest y matters.
CREATE MACRO _optimum_case
  (solver STRUCT(mean TEXT), loss, targets, shares, offsets, params) AS
    _mean_optimum(targets, shares),
  (solver STRUCT(log_mean TEXT), loss, targets, shares, offsets, params) AS
    _log_mean_optimum(targets, shares),
  (solver STRUCT(range TEXT), loss, targets, shares, offsets, params) AS
    _extremes_optimum(targets, NULL::DOUBLE),
  (solver STRUCT(quantile TEXT), loss, targets, shares, offsets, params) AS CASE
    WHEN params['q'] IN (0, 1) THEN _extremes_optimum(targets, params['q'])
    ELSE _quantile_optimum(targets, shares, params['q'])
  END,
  (solver STRUCT(relative TEXT), loss, targets, shares, offsets, params) AS
    _relative_optimum(targets, shares, offsets),
  (solver STRUCT(lp TEXT), loss, targets, shares, offsets, params) AS CASE
    WHEN params['q'] IN (0, 1) OR isinf(params['p']) THEN _extremes_optimum(targets, params['q'])
    WHEN params['p'] = 1 THEN _quantile_optimum(targets, shares, params['q'])
    ELSE _lp_optimum(targets, shares, params['q'], params['p'])
  END,
  (solver STRUCT(expectile TEXT), loss, targets, shares, offsets, params) AS CASE
    WHEN params['q'] IN (0, 1) THEN _extremes_optimum(targets, params['q'])
    ELSE _smooth_optimum(loss, _problem_around_mean(targets, shares), targets, params)
  END,
  -- log_cosh has no delta, and bends at about 1.
  (solver STRUCT(smooth TEXT), loss, targets, shares, offsets, params) AS _smooth_optimum(
    loss, _problem_around_median(loss, targets, shares, coalesce(params['delta'], 1)),
    targets, params),
  (solver STRUCT(trimmed TEXT), loss, targets, shares, offsets, params) AS
    _with_trimmed(loss, targets, shares, offsets, params['trim'],
      lambda _residuals, _kept_shares: _mean_optimum(_residuals, _kept_shares));

CREATE MACRO _optimum(loss, targets, shares, offsets, params) AS
  _optimum_case(_word_type(_solver(loss)), loss, targets, shares, offsets, params);

CREATE MACRO _best_of_lists(loss, targets, shares, offsets, params) AS
  _middle(_optimum_ends(_optimum(loss, targets, shares, offsets, _as_doubles(params))));

-- The least score.

CREATE MACRO _least_mean_loss(loss, targets, shares, params) AS _at_best(
  _optimum(loss, targets, shares, NULL::DOUBLE[], params),
  lambda _origin, _shift: _list_mean_loss(
    list_transform(targets, lambda _y: _row_loss(loss, _y, _origin, _shift, params)), shares));

CREATE MACRO _least_norm(loss, targets, shares, params, p) AS _norm(
  _at_best(
    _optimum(loss, targets, shares, NULL::DOUBLE[], params),
    lambda _origin, _shift:
      list_transform(targets, lambda _y: _tilt(_y - _origin - _shift, params['q']))),
  shares, p);

-- Any minimiser gives the least loss, so one is enough. Halves of the values cannot overflow.
CREATE MACRO _least_pinball_loss(targets, shares, q) AS invoke(
  lambda _half_best: 2 * _list_mean_loss(
    list_transform(targets, lambda _y: _tilt(0.5e0 * _y - _half_best, q)), shares),
  0.5e0 * CASE
    WHEN q = 0 THEN list_min(targets)
    WHEN q = 1 THEN list_max(targets)
    ELSE _value_at(targets, shares, _goal(q, 0))
  END);

CREATE MACRO _least_score_case
  (how STRUCT(mean TEXT), loss, targets, shares, offsets, params) AS
    _least_mean_loss(loss, targets, shares, params),
  (how STRUCT(quantile TEXT), loss, targets, shares, offsets, params) AS
    _least_pinball_loss(targets, shares, params['q']),
  (how STRUCT(root TEXT), loss, targets, shares, offsets, params) AS
    _least_norm(loss, targets, shares, params, 2e0),
  (how STRUCT(norm TEXT), loss, targets, shares, offsets, params) AS
    _least_norm(loss, targets, shares, params, params['p']),
  (how STRUCT(max TEXT), loss, targets, shares, offsets, params) AS
    list_max(targets) / 2 - list_min(targets) / 2,
  (how STRUCT(trimmed TEXT), loss, targets, shares, offsets, params) AS
    _with_trimmed(loss, targets, shares, offsets, params['trim'],
      lambda _residuals, _kept_shares: _variance(_residuals, _kept_shares)),
  -- The score of msle is the variance of the logs. Its constant would lose its digits near -1.
  (how STRUCT(log_mean TEXT), loss, targets, shares, offsets, params) AS invoke(
    lambda _logs: _variance(_logs, shares),
    invoke(lambda _least: _logs_above(targets, _least), list_min(targets))),
  (how STRUCT(relative TEXT), loss, targets, shares, offsets, params) AS invoke(
    lambda _intercept: _list_mean(
      list_transform(targets,
        lambda _y, _row: _row_loss(loss, _y, coalesce(offsets[_row], 0), _intercept, params)),
      shares),
    _relative_optimum(targets, shares, offsets)['lower']);

CREATE MACRO _least_score(loss, targets, shares, offsets, params) AS _least_score_case(
  _word_type(CASE
    WHEN _solver(loss) IN ('quantile', 'log_mean', 'relative') THEN _solver(loss)
    ELSE _scoring(loss)
  END),
  loss, targets, shares, offsets, params);

-- The verbs. Each answer is a list of doubles, so that one function can stand in for all of them.

CREATE MACRO _answer_case
  (verb STRUCT("interval" TEXT), loss, targets, shares, offsets, params) AS
    _optimum_ends(_optimum(loss, targets, shares, offsets, _as_doubles(params))),
  -- The best constant for each of a list of q. That of one q is the middle of its interval.
  (verb STRUCT(best TEXT), loss, targets, shares, offsets, params) AS list_transform(params['q'],
    lambda _q: _best_of_lists(loss, targets, shares, offsets, struct_update(params, q := _q))),
  (verb STRUCT(intercept TEXT), loss, targets, shares, offsets, params) AS
    [_best_of_lists(loss, targets, shares, offsets, params)],
  (verb STRUCT(score TEXT), loss, targets, shares, offsets, params) AS
    [_least_score(loss, targets, shares, offsets, _as_doubles(params))],
  (verb STRUCT(linked_intercept TEXT), loss, targets, shares, offsets, params) AS
    [_linked_intercept(loss, targets, shares, offsets, _as_doubles(params))],
  -- Equal offsets change nothing, and a perfect fit would not survive the link and its inverse.
  (verb STRUCT(linked_score TEXT), loss, targets, shares, offsets, params) AS [CASE
    WHEN list_min(offsets) = list_max(offsets)
      THEN _least_mean_loss(loss, targets, shares, _as_doubles(params))
    ELSE _linked_least_score(loss, targets, shares, offsets, _as_doubles(params))
  END];

-- A list of NaN that is long enough to stand for any answer.
CREATE MACRO _nan_answer(verb, params) AS list_resize(
  []::DOUBLE[], CASE WHEN verb = 'best' THEN len(_q_list(params['q'])) ELSE 2 END, 'nan'::DOUBLE);

-- A verb's answer for one group. `linked` says whether the offsets are under a link.
CREATE MACRO _solve_in_sql(verb, linked, loss, targets, weights, offsets, params) AS invoke(
  lambda _targets, _shares, _offsets: CASE
    WHEN NOT (_all_finite(_targets) AND _all_finite(_offsets)) THEN _nan_answer(verb, params)
    WHEN _targets IS NOT NULL THEN _answer_case(
      _word_type(CASE WHEN linked THEN 'linked_' || verb ELSE verb END),
      loss, _targets, _shares, _offsets, params)
  END,
  targets, _weight_shares(weights), offsets);

-- The seam where a group's lists meet the solvers. const.register replaces this one macro with that
-- of install/kernel_seam.sql, which sends the lists to the compiled solvers of the Python package.
CREATE MACRO _solve(verb, linked, loss, targets, weights, offsets, params) AS
  _solve_in_sql(verb, linked, loss, targets, weights, offsets, params);
