-- One bracketed search serves every smooth loss. It finds the root of the "pull": the negative
-- slope of the loss, scaled to be roughly a step toward the minimum.

-- The search once the pull at x is known. The first step is the pull; later ones follow the secant.
CREATE MACRO _record_pull(search, x, pull, round, scale) AS {
  next: x, x: x, pull: pull,
  step: coalesce((x - search['x']) * (pull / nullif(search['pull'] - pull, 0)), pull),
  low: CASE WHEN pull >= 0 THEN x ELSE search['low'] END,
  high: CASE WHEN pull <= 0 THEN x ELSE search['high'] END,
  stride: CASE WHEN round > 2 THEN abs(x - search['x']) ELSE 'inf' END,
  slack: 1e-12 * (abs(x) + scale)
};

-- Takes the step if it stays inside the bracket and is under half the stride before last, keeping
-- clear of the ends so that the bracket closes from both sides. Otherwise halves the bracket, or
-- its order of magnitude where that is far above `scale`, so an outlier at 1e150 costs few rounds.
CREATE MACRO _next_x(x, step, low, high, slack, stride, scale) AS CASE
  WHEN x + step BETWEEN low AND high AND 2 * (abs(step) + slack) < stride
    THEN least(high - slack, greatest(low + slack, x + step))
  ELSE scale * sinh((asinh(low / scale) + asinh(high / scale)) / 2)
END;

CREATE MACRO _converged(search) AS
  search['high'] - search['low'] <= 2 * search['slack'];

-- The root of pull(problem, x) in the problem's [low, high], starting from 0.
CREATE MACRO _find_root(problem, pull) AS invoke(
  lambda _end: CASE WHEN _converged(_end)
    THEN least(_end['high'], greatest(_end['low'], _end['x'] + _end['step']))
    ELSE _abort('the search for the minimum did not converge') END,
  list_reduce(range(160), lambda _last, _round: CASE WHEN _converged(_last) THEN _last
    ELSE invoke(
      lambda _now: struct_update(_now, next := _next_x(_now['x'], _now['step'],
        _now['low'], _now['high'], _now['slack'], _last['stride'], problem['scale'])),
      invoke(lambda _x, _pull: _record_pull(_last, _x, _pull, _round, problem['scale']),
        _last['next'], invoke(pull, problem, _last['next'])))
  END, {
    next: 0e0, x: NULL::DOUBLE, pull: 0e0, step: 0e0, low: problem['low'], high: problem['high'],
    stride: 'inf'::DOUBLE, slack: 0e0
  }));

-- A problem for the search, in offsets from `origin`. `scale` is a length that is small beside
-- whatever moves the loss: the mean distance to the origin, or `cap` if that is less. Where the
-- loss is known to be flat for `flat` either side, there is nothing to search. Equal weights are
-- spelled out, as a power of two, because a dot product is the fastest sum of a list.
CREATE MACRO _search_around(origin, ys, ws, cap, flat) AS {
  origin: origin, flat: flat,
  ws: coalesce(ws, list_resize([]::DOUBLE[], len(ys), 0.5 ^ floor(log2(len(ys))))),
  low: CASE WHEN flat > 0 THEN 0 ELSE list_min(ys) - origin END,
  high: CASE WHEN flat > 0 THEN 0 ELSE list_max(ys) - origin END,
  scale: invoke(lambda _size: greatest(least(cap, _size), 1e-250 * _size, 1e-300),
    _list_mean(list_transform(ys, lambda _y: abs(_y - origin)), ws))
};

CREATE MACRO _around_mean(ys, ws) AS invoke(
  lambda _mean: _search_around(_mean, ys, ws, NULL, 0), _list_mean(ys, ws));

-- Losses with a bounded pull start from the median. Huber alone can be flat: between medians more
-- than 2 delta apart, every row pulls with its full force and the two sides cancel.
CREATE MACRO _around_median(loss, ys, ws, delta) AS invoke(
  lambda _start: _search_around(_start[1], ys, ws, delta, _start[2]),
  invoke(lambda _medians: (
    _midpoint(_medians[1], _medians[2]),
    CASE WHEN lower(loss) = 'huber' THEN greatest(0, (_medians[2] - _medians[1]) / 2 - delta)
      ELSE 0 END
  ), _cuts(ys, ws, _just_below(0.5), _just_above(0.5))));

CREATE MACRO _descend(problem, pull) AS invoke(
  lambda _problem: invoke(
    lambda _origin, _root, _flat: {origin: _origin, lower: _root - _flat, upper: _root + _flat},
    _problem['origin'], _find_root(_problem, pull), _problem['flat']),
  problem);

-- A row's pull, at the residual r.
CREATE MACRO _pull(name STRUCT(huber TEXT), r, k) AS
    _clamp(r, -k['delta'], k['delta']),
  (name STRUCT(pseudo_huber TEXT), r, k) AS CASE WHEN abs(r) < 1e9 * k['delta']
    THEN r / sqrt(1 + (r / k['delta']) * (r / k['delta'])) ELSE sign(r) * k['delta'] END,
  (name STRUCT(fair TEXT), r, k) AS r * (k['delta'] / (k['delta'] + abs(r))),
  (name STRUCT(log_cosh TEXT), r, k) AS tanh(r),
  (name STRUCT(expectile TEXT), r, k) AS k['q'] * (r + abs(r)) + (1 - k['q']) * (r - abs(r));

CREATE MACRO _mean_pull(problem, ys, x, row_pull) AS list_dot_product(
  list_transform(ys, lambda _y: invoke(row_pull, _y - problem['origin'] - x)), problem['ws']);

CREATE MACRO _smooth_fit(loss, problem, ys, k) AS
  _descend(problem, lambda _p, _c: _mean_pull(_p, ys, _c,
    lambda _r: _pull(_word_type(_loss_name(loss)), _r, k)));

CREATE MACRO _tilt_slope(r, q) AS
  CASE WHEN q IS NULL THEN sign(r)::DOUBLE ELSE q - (r < 0)::DOUBLE END;

-- Dividing by the largest tilted residual keeps the powers in range.
CREATE MACRO _lp_fit(ys, ws, q, p) AS
  _descend(_around_mean(ys, ws), lambda _p, _c: invoke(
    lambda _top: _top * _mean_pull(_p, ys, _c,
      lambda _r: _tilt_slope(_r, q) * pow(_tilt(_r, q) / _top, p - 1)),
    greatest(_tilt(_p['high'] - _c, q), _tilt(_p['low'] - _c, q))));
