-- The loss of one row, in forms that keep their digits when r = y - c is tiny or huge.

-- DuckDB has no log1p or expm1. These identities are exact, and cancel nothing.
CREATE MACRO _log1p(x) AS asinh((x + x / (1 + x)) / 2);
CREATE MACRO _expm1(x) AS tanh(x / 2) * (exp(x) + 1);

-- With ieee_floating_point_ops off, ln(0) and x / 0 are errors.
CREATE MACRO _ln(x) AS CASE WHEN x = 0 THEN '-inf'::DOUBLE ELSE ln(x) END;

-- |r|, or with q the pinball tilt.
CREATE MACRO _tilt(r, q) AS
  CASE WHEN q IS NULL THEN abs(r) WHEN r >= 0 THEN q * r ELSE (q - 1) * r END;

-- x (x^j - 1) / j - (x^k - 1) / k. The nudge gives the limit where j or k is 0.
CREATE MACRO _tweedie_shape(x, power) AS invoke(
  lambda _log, _j, _k: x * _expm1(_j * _log) / _j - _expm1(_k * _log) / _k,
  ln(x), 1 - power + 1e-200, 2 - power + 1e-200);

-- shape(y / c) is half the deviance at c = 1. Near y = c it cancels, and a series takes over.
CREATE MACRO _deviance(y, c, r, power, shape) AS CASE
  WHEN c = 0 OR isinf(c) THEN CASE WHEN y = c THEN 0 ELSE 'inf'::DOUBLE END
  ELSE invoke(lambda _c, _u, _ratio, _power: 2 * pow(_c, 2 - _power) * CASE
    WHEN abs(_power * _u) < 1e-4 THEN _u * _u * (0.5 - _power * _u * (4 - (_power + 1) * _u) / 24)
    WHEN _ratio = 0 THEN 1 / (2 - _power)
    ELSE invoke(shape, _ratio)
  END, c, r / c, y / c, power)
END;

-- -share * ln(c), where rest = 1 - c is known more precisely than c if c is near 1.
CREATE MACRO _surprise(share, c, rest) AS CASE
  WHEN share = 0 THEN 0
  WHEN rest < 1e-4 THEN share * rest * (1 + rest * (0.5 + rest / 3))
  ELSE -share * _ln(c)
END;

CREATE MACRO _root_odds(share, c, rest) AS
  CASE WHEN share = 0 THEN 0 ELSE share * sqrt(rest) * pow(c, -0.5) END;

-- r = y - c and rest = 1 - c come from the caller, who may know them more precisely than c.
CREATE MACRO _formula(name STRUCT(mse TEXT), y, c, r, rest, k) AS r * r,
  (name STRUCT(mae TEXT), y, c, r, rest, k) AS abs(r),
  (name STRUCT(pinball TEXT), y, c, r, rest, k) AS _tilt(r, k['q']),
  (name STRUCT(expectile TEXT), y, c, r, rest, k) AS _tilt(r, k['q']) * abs(r),
  (name STRUCT(huber TEXT), y, c, r, rest, k) AS
    invoke(lambda _size, _delta: CASE
      WHEN _size <= _delta THEN _size * (_size / 2) ELSE _delta * (_size - _delta / 2)
    END, abs(r), k['delta']),
  (name STRUCT(pseudo_huber TEXT), y, c, r, rest, k) AS
    invoke(lambda _size, _z: CASE
      WHEN _z < 1e100 THEN _size * (_size / (1 + sqrt(1 + _z * _z))) ELSE k['delta'] * _size
    END, abs(r), abs(r) / k['delta']),
  (name STRUCT(fair TEXT), y, c, r, rest, k) AS
    invoke(lambda _size, _z: CASE
      WHEN _z < 1e-4 THEN _size * _size * (0.5 - _z / 3 + _z * _z / 4)
      ELSE k['delta'] * (_size - k['delta'] * _log1p(least(_z, 1e300)))
    END, abs(r), abs(r) / k['delta']),
  (name STRUCT(log_cosh TEXT), y, c, r, rest, k) AS
    invoke(lambda _size: CASE
      WHEN _size < 1e-3 THEN _size * _size * (0.5 - _size * _size / 12)
      WHEN _size < 0.1 THEN 2 * atanh(pow(tanh(_size / 2), 2))
      ELSE _size + ln((1 + exp(-2 * _size)) / 2)
    END, abs(r)),
  (name STRUCT(mape TEXT), y, c, r, rest, k) AS abs(r / y),
  (name STRUCT(msle TEXT), y, c, r, rest, k) AS
    invoke(lambda _growth: pow(_log1p(_growth), 2), abs(r) / (1 + least(y, c))),
  (name STRUCT(poisson TEXT), y, c, r, rest, k) AS
    _deviance(y, c, r, 1e0, lambda _x: _x * ln(_x) - (_x - 1)),
  (name STRUCT(gamma TEXT), y, c, r, rest, k) AS
    _deviance(y, c, r, 2e0, lambda _x: _x - 1 - ln(_x)),
  (name STRUCT(tweedie TEXT), y, c, r, rest, k) AS
    _deviance(y, c, r, k['power'], lambda _x: _tweedie_shape(_x, k['power'])),
  (name STRUCT(log_loss TEXT), y, c, r, rest, k) AS
    _surprise(y, c, rest) + _surprise(1 - y, rest, c),
  (name STRUCT(exponential TEXT), y, c, r, rest, k) AS
    _root_odds(y, c, rest) + _root_odds(1 - y, rest, c),
  (name STRUCT(brier TEXT), y, c, r, rest, k) AS r * r;

-- The loss of predicting origin + shift.
CREATE MACRO _row_loss(loss, y, origin, shift, k) AS _formula(
  _word_type(_loss_name(loss)), y, origin + shift, y - origin - shift,
  1 - origin - shift, k);

-- (mean of t^p)^(1/p). Dividing by the largest t keeps the powers in range.
CREATE MACRO _norm(ts, ws, p) AS invoke(lambda _ts: invoke(lambda _top: CASE
  WHEN _top = 0 OR isinf(_top) OR isinf(p) THEN _top
  ELSE _top * pow(_list_mean(list_transform(_ts, lambda _t: pow(_t / _top, p)), ws), 1 / p)
END, list_max(_ts)), ts);
