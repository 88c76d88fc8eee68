-- Means and the midrange.

-- A sum can miss a constant y by an ulp. A mean that close to one of the values is that value. An
-- infinite mean comes from an infinite y, which makes the group NaN.
CREATE MACRO _snap(mean, value, tolerance) AS invoke(
  lambda _mean, _value: CASE
    WHEN abs(_mean - _value) < tolerance * abs(_value) THEN _value
    WHEN isinf(_mean) THEN 'nan'::DOUBLE
    ELSE _mean
  END,
  mean, value);

-- One scale does for y itself: it leaves room to add up the largest doubles.
CREATE MACRO _target_mean_case
  (weighted STRUCT(no TEXT), y, weight) AS favg(_if_weighed(y * 2 ^ -24, weight)) * 2 ^ 24,
  (weighted, y, weight) AS _row_mean(y * 2 ^ -24, y, weight) * 2 ^ 24;

-- The mean of y as a streaming aggregate. Any `checks` run on the rows as they pass.
CREATE MACRO _target_mean(y, weight, checks := NULL) AS _snap(
  _target_mean_case(_yes_or_no(_is_weighted(weight)), y, weight),
  any_value(_checked(checks, _if_weighed(y, weight))),
  5e-16);

-- The mean of a list. A second pass finds what the first one lost to rounding.
CREATE MACRO _mean_optimum(targets, shares) AS invoke(
  lambda _rough:
    _point_optimum(_rough, _list_mean(list_transform(targets, lambda _y: _y - _rough), shares)),
  _snap(_list_mean(targets, shares), targets[1], 1e-6));

CREATE MACRO _variance(numbers, shares) AS invoke(
  lambda _mean: _list_mean(
    list_transform(numbers, lambda _number: pow(_number - _mean['origin'] - _mean['lower'], 2)),
    shares),
  _mean_optimum(numbers, shares));

-- ln(1 + y), taken relative to the least y so that values far from 0 lose no digits.
CREATE MACRO _logs_above(targets, least_y) AS
  list_transform(targets, lambda _y: _log1p((_y - least_y) / (1 + least_y)));

-- The best constant of msle: exp(mean of ln(1 + y)) - 1.
CREATE MACRO _log_mean_optimum(targets, shares) AS invoke(
  lambda _least: _point_optimum(_least, (1 + _least)
    * invoke(lambda _log: _expm1(_log), _list_mean(_logs_above(targets, _least), shares))),
  list_min(targets));

-- q * high + (1 - q) * low, as a step from the nearer end. Without q it is the midrange.
CREATE MACRO _range_optimum(low, high, q) AS invoke(
  lambda _low, _high: CASE
    WHEN q > 0.5 THEN _point_optimum(_high, (1 - q) * _low - (1 - q) * _high)
    WHEN isinf(_high - _low)
      THEN _point_optimum(_low + coalesce(q, 0.5) * _high, -coalesce(q, 0.5) * _low)
    ELSE _point_optimum(_low, coalesce(q, 0.5) * (_high - _low))
  END,
  low, high);

CREATE MACRO _extremes_optimum(targets, q) AS
  _range_optimum(list_min(targets), list_max(targets), q);
