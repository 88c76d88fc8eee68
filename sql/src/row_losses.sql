-- The loss of one row, in forms that keep their digits when the residual is tiny or huge.
--
-- Where a formula would cancel, the first terms of its Taylor series take over. Each threshold is
-- where the next term falls below the accuracy that is promised.

-- DuckDB has no log1p or expm1. These identities are exact, and cancel nothing.
CREATE MACRO _log1p(x) AS asinh((x + x / (1 + x)) / 2);
CREATE MACRO _expm1(x) AS tanh(x / 2) * (exp(x) + 1);

-- With ieee_floating_point_ops off, ln(0) and x / 0 are errors.
CREATE MACRO _ln(x) AS CASE WHEN x = 0 THEN '-inf'::DOUBLE ELSE ln(x) END;

-- The pinball loss of a residual; without q, its absolute value.
CREATE MACRO _tilt(residual, q) AS CASE
  WHEN q IS NULL THEN abs(residual)
  WHEN residual >= 0 THEN q * residual
  ELSE (q - 1) * residual
END;

CREATE MACRO _huber(residual, delta) AS invoke(
  lambda _size, _delta:
    CASE WHEN _size <= _delta THEN _size * (_size / 2) ELSE _delta * (_size - _delta / 2) END,
  abs(residual), delta);

CREATE MACRO _pseudo_huber(residual, delta) AS invoke(
  lambda _size, _in_deltas: CASE
    WHEN _in_deltas < 1e100 THEN _size * (_size / (1 + sqrt(1 + _in_deltas * _in_deltas)))
    ELSE delta * _size
  END,
  abs(residual), abs(residual) / delta);

CREATE MACRO _fair(residual, delta) AS invoke(
  lambda _size, _in_deltas: CASE
    WHEN _in_deltas < 1e-4 THEN _size * _size * (0.5 - _in_deltas / 3 + _in_deltas * _in_deltas / 4)
    ELSE delta * (_size - delta * _log1p(least(_in_deltas, 1e300)))
  END,
  abs(residual), abs(residual) / delta);

CREATE MACRO _log_cosh(residual) AS invoke(
  lambda _size: CASE
    WHEN _size < 1e-3 THEN _size * _size * (0.5 - _size * _size / 12)
    WHEN _size < 0.1 THEN 2 * atanh(pow(tanh(_size / 2), 2))
    ELSE _size + ln((1 + exp(-2 * _size)) / 2)
  END,
  abs(residual));

-- The difference of two logs is taken as the log of the growth from the smaller to the larger.
CREATE MACRO _squared_log_error(y, pred, residual) AS
  invoke(lambda _growth: pow(_log1p(_growth), 2), abs(residual) / (1 + least(y, pred)));

-- Half the Tweedie deviance of y = `ratio` at a prediction of 1. With j = 1 - power and
-- k = 2 - power, it is ratio (ratio^j - 1) / j - (ratio^k - 1) / k. Adding 1e-200 gives the limit
-- where j or k is 0.
CREATE MACRO _tweedie_shape(ratio, power) AS invoke(
  lambda _log, _j, _k: ratio * _expm1(_j * _log) / _j - _expm1(_k * _log) / _k,
  ln(ratio), 1 - power + 1e-200, 2 - power + 1e-200);

-- The unit deviance. `shape` is a lambda of y / pred: half the deviance at a prediction of 1.
CREATE MACRO _deviance(y, pred, residual, power, shape) AS CASE
  WHEN pred = 0 OR isinf(pred) THEN CASE WHEN y = pred THEN 0 ELSE 'inf'::DOUBLE END
  ELSE invoke(
    lambda _pred, _error, _ratio, _power: 2 * pow(_pred, 2 - _power) * CASE
      WHEN abs(_power * _error) < 1e-4
        THEN _error * _error * (0.5 - _power * _error * (4 - (_power + 1) * _error) / 24)
      WHEN _ratio = 0 THEN 1 / (2 - _power)
      ELSE invoke(shape, _ratio)
    END,
    pred, residual / pred, y / pred, power)
END;

-- -share * ln(chance). Near 1, the `complement` of a chance has digits that the chance has lost.
CREATE MACRO _surprise(share, chance, complement) AS CASE
  WHEN share = 0 THEN 0
  WHEN complement < 1e-4 THEN share * complement * (1 + complement * (0.5 + complement / 3))
  ELSE -share * _ln(chance)
END;

-- share * the root of the odds against.
CREATE MACRO _root_odds(share, chance, complement) AS
  CASE WHEN share = 0 THEN 0 ELSE share * sqrt(complement) * pow(chance, -0.5) END;

-- The row loss of each loss whose score is a mean. The residual y - pred and the complement
-- 1 - pred come from the caller, who may know them more precisely than pred.
CREATE MACRO _formula_case
  (name STRUCT(mse TEXT), y, pred, residual, complement, params) AS residual * residual,
  (name STRUCT(brier TEXT), y, pred, residual, complement, params) AS residual * residual,
  (name STRUCT(mae TEXT), y, pred, residual, complement, params) AS abs(residual),
  (name STRUCT(mape TEXT), y, pred, residual, complement, params) AS abs(residual / y),
  (name STRUCT(pinball TEXT), y, pred, residual, complement, params) AS
    _tilt(residual, params['q']),
  (name STRUCT(expectile TEXT), y, pred, residual, complement, params) AS
    _tilt(residual, params['q']) * abs(residual),
  (name STRUCT(huber TEXT), y, pred, residual, complement, params) AS
    _huber(residual, params['delta']),
  (name STRUCT(pseudo_huber TEXT), y, pred, residual, complement, params) AS
    _pseudo_huber(residual, params['delta']),
  (name STRUCT(fair TEXT), y, pred, residual, complement, params) AS
    _fair(residual, params['delta']),
  (name STRUCT(log_cosh TEXT), y, pred, residual, complement, params) AS _log_cosh(residual),
  (name STRUCT(msle TEXT), y, pred, residual, complement, params) AS
    _squared_log_error(y, pred, residual),
  (name STRUCT(poisson TEXT), y, pred, residual, complement, params) AS
    _deviance(y, pred, residual, 1e0, lambda _ratio: _ratio * ln(_ratio) - (_ratio - 1)),
  (name STRUCT(gamma TEXT), y, pred, residual, complement, params) AS
    _deviance(y, pred, residual, 2e0, lambda _ratio: _ratio - 1 - ln(_ratio)),
  (name STRUCT(tweedie TEXT), y, pred, residual, complement, params) AS _deviance(
    y, pred, residual, params['power'], lambda _ratio: _tweedie_shape(_ratio, params['power'])),
  (name STRUCT(log_loss TEXT), y, pred, residual, complement, params) AS
    _surprise(y, pred, complement) + _surprise(1 - y, complement, pred),
  (name STRUCT(exponential TEXT), y, pred, residual, complement, params) AS
    _root_odds(y, pred, complement) + _root_odds(1 - y, complement, pred);

-- The loss of predicting origin + shift. The two are subtracted in turn, so a small shift from a
-- large origin is not rounded away.
CREATE MACRO _row_loss(loss, y, origin, shift, params) AS _formula_case(
  _word_type(_loss_name(loss)), y, origin + shift, y - origin - shift, 1 - origin - shift, params);

-- (mean of size^p)^(1/p). Dividing by the largest size keeps the powers in range.
CREATE MACRO _norm(sizes, shares, p) AS invoke(
  lambda _sizes: invoke(
    lambda _largest: CASE
      WHEN _largest = 0 OR isinf(_largest) OR isinf(p) THEN _largest
      ELSE _largest * pow(
        _list_mean(list_transform(_sizes, lambda _size: pow(_size / _largest, p)), shares), 1 / p)
    END,
    list_max(_sizes)),
  sizes);
