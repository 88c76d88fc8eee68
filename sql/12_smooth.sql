-- One bracketed search serves every smooth loss. It finds the root of the "pull": the negative
-- slope of the loss, scaled to be roughly a step toward the minimum.

-- Halves the bracket, or its order of magnitude where that is far above `unit`: an outlier at
-- 1e150 then costs a few rounds and not hundreds.
CREATE OR REPLACE MACRO _const_bisect(low, high, unit) AS
  unit * sinh((asinh(low / unit) + asinh(high / unit)) / 2);

-- Takes the step if it stays inside the bracket and is under half the step before last, and bisects
-- otherwise. It keeps `tolerance` away from the ends, so that the bracket closes from both sides.
CREATE OR REPLACE MACRO _const_advance(search, pull, low, high, step, tolerance, unit) AS {
  x: CASE
    WHEN high - low <= 2 * tolerance THEN _const_clamp(search['x'] + step, low, high)
    WHEN search['x'] + step BETWEEN low AND high AND 2 * (abs(step) + tolerance) < search['stride']
      THEN _const_clamp(search['x'] + step, low + tolerance, high - tolerance)
    ELSE _const_bisect(low, high, unit)
  END,
  low: low, high: high, last_x: search['x'], last_pull: pull,
  stride: coalesce(abs(search['x'] - search['last_x']), 'inf'),
  done: high - low <= 2 * tolerance
};

-- The first step is the pull itself; later ones follow the secant.
CREATE OR REPLACE MACRO _const_secant(search, pull, unit) AS invoke(
  lambda _left, _right, _step, _tolerance:
    _const_advance(search, pull, _left, _right, _step, _tolerance, unit),
  CASE WHEN pull >= 0 THEN search['x'] ELSE search['low'] END,
  CASE WHEN pull <= 0 THEN search['x'] ELSE search['high'] END,
  coalesce((search['x'] - search['last_x']) * (pull / nullif(search['last_pull'] - pull, 0)), pull),
  1e-12 * (abs(search['x']) + unit));

-- The root of pull(x) in [low, high], which holds 0.
CREATE OR REPLACE MACRO _const_root(loss, low, high, unit, pull) AS invoke(
  lambda _end: CASE WHEN _end['done'] THEN _end['x']
    ELSE _const_fail(loss, 'the search must converge', _end['x']) END,
  list_reduce(range(160), lambda _search, _round: CASE WHEN _search['done'] THEN _search
    ELSE invoke(lambda _pull: _const_secant(_search, _pull, unit), invoke(pull, _search['x']))
  END, {
    x: 0e0, low: low, high: high, last_x: NULL::DOUBLE, last_pull: NULL::DOUBLE,
    stride: 'inf'::DOUBLE, done: low >= high
  }));

CREATE OR REPLACE MACRO _const_pull(name STRUCT(huber TEXT), r, q, param) AS
    greatest(-param, least(param, r)),
  (name STRUCT(pseudo_huber TEXT), r, q, param) AS
    invoke(lambda _near: _near / sqrt(1 + (_near / param) * (_near / param)),
      greatest(-1e9 * param, least(1e9 * param, r))),
  (name STRUCT(fair TEXT), r, q, param) AS r * (param / (param + abs(r))),
  (name STRUCT(log_cosh TEXT), r, q, param) AS tanh(r),
  (name, r, q, param) AS r * CASE WHEN r >= 0 THEN q ELSE 1 - q END;

-- The pull of lp at x. Dividing by the largest tilted residual keeps the powers in range.
CREATE OR REPLACE MACRO _const_lp_pull(rs, ws, x, low, high, q, p) AS invoke(
  lambda _up, _down, _top: _top * _const_average(list_transform(rs, lambda _r: CASE
    WHEN _r > x THEN _up * pow((_r - x) * _up / _top, p - 1)
    WHEN _r < x THEN -_down * pow((x - _r) * _down / _top, p - 1)
    ELSE 0
  END), ws),
  coalesce(q, 1), coalesce(1 - q, 1), greatest(_const_tilt(high - x, q), _const_tilt(low - x, q)));

-- f(rs, low, high, unit): the residuals from `origin`, their range, and a length that is small
-- beside whatever moves the loss: their mean size, or `cap` if that is less.
CREATE OR REPLACE MACRO _const_around(origin, ys, ws, cap, f) AS invoke(f,
  list_transform(ys, lambda _y: _y - origin), list_min(ys) - origin, list_max(ys) - origin,
  greatest(1e-300, 1e-300 * (list_max(ys) - list_min(ys)),
    least(cap, _const_average(list_transform(ys, lambda _y: abs(_y - origin)), ws))));

CREATE OR REPLACE MACRO _const_descend(loss, origin, ys, ws, cap, q, param) AS
  _const_around(origin, ys, ws, cap, lambda _rs, _min, _max, _unit:
    _const_root(loss, _min, _max, _unit, lambda _x: _const_average(
      list_transform(_rs, lambda _r: _const_pull(_const_on(_const_name(loss)), _r - _x, q, param)), ws)));

CREATE OR REPLACE MACRO _const_expectile_fit(loss, ys, ws, q) AS invoke(
  lambda _start: _const_point(_start, _const_descend(loss, _start, ys, ws, NULL, q, NULL)),
  _const_rough_mean(ys, ws));

CREATE OR REPLACE MACRO _const_lp_fit(loss, ys, ws, q, p) AS invoke(
  lambda _start: _const_point(_start, _const_around(_start, ys, ws, NULL, lambda _rs, _min, _max, _unit:
    _const_root(loss, _min, _max, _unit, lambda _x: _const_lp_pull(_rs, ws, _x, _min, _max, q, p)))),
  _const_rough_mean(ys, ws));

-- Losses with a bounded pull start from the median. Huber alone can be flat: between medians more
-- than 2 delta apart, every row pulls with its full force and the two sides cancel.
CREATE OR REPLACE MACRO _const_robust_fit(loss, ys, ws, delta) AS invoke(
  lambda _medians: CASE
    WHEN lower(loss) = 'huber' AND _medians[2] - _medians[1] > 2 * delta
      THEN {origin: _medians[1], lower: delta, upper: _medians[2] - _medians[1] - delta}
    ELSE _const_point(_medians[3], _const_descend(loss, _medians[3], ys, ws, delta, NULL, delta))
  END,
  invoke(lambda _pair: [_pair[1], _pair[2], _const_midpoint(_pair[1], _pair[2])],
    _const_cuts(ys, ws, _const_below(0.5), _const_above(0.5))));
