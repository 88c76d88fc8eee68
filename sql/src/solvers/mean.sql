-- Means and the midrange.

-- A sum can miss a constant y by an ulp. A mean that close to one of the values is that value.
CREATE MACRO _snap(mean, value, tolerance) AS invoke(lambda _mean, _value: CASE
  WHEN abs(_mean - _value) < tolerance * abs(_value) THEN _value
  WHEN isinf(_mean) THEN 'nan'::DOUBLE
  ELSE _mean
END, mean, value);

-- One scale does for y itself: it leaves room to add up the largest doubles.
CREATE MACRO _target_mean_case(weighted STRUCT(no TEXT), y, w) AS
    favg(_if_weighed(y * 2 ^ -24, w)) * 2 ^ 24,
  (weighted, y, w) AS _row_mean(y * 2 ^ -24, y, w) * 2 ^ 24;

CREATE MACRO _target_mean(y, w, checks := NULL) AS _snap(
  _target_mean_case(_yes_or_no(_is_weighted(w)), y, w),
  any_value(_checked(checks, _if_weighed(y, w))),
  5e-16);

-- The second pass finds what the first one lost to rounding.
CREATE MACRO _mean_fit(ys, ws) AS invoke(
  lambda _rough: _point_fit(_rough,
    _list_mean(list_transform(ys, lambda _y: _y - _rough), ws)),
  _snap(_list_mean(ys, ws), ys[1], 1e-6));

CREATE MACRO _variance(xs, ws) AS invoke(
  lambda _mean: _list_mean(
    list_transform(xs, lambda _x: pow(_x - _mean['origin'] - _mean['lower'], 2)), ws),
  _mean_fit(xs, ws));

-- ln(1 + y), taken relative to the least y so that a large offset costs no digits.
CREATE MACRO _logs_above(ys, least_y) AS
  list_transform(ys, lambda _y: _log1p((_y - least_y) / (1 + least_y)));

CREATE MACRO _log_mean_fit(ys, ws) AS invoke(
  lambda _least: _point_fit(_least, (1 + _least) * invoke(
    lambda _log: _expm1(_log), _list_mean(_logs_above(ys, _least), ws))),
  list_min(ys));

-- q * high + (1 - q) * low. Without q it is the midrange.
CREATE MACRO _range_fit(low, high, q) AS invoke(lambda _low, _high: CASE
  WHEN q > 0.5 THEN _point_fit(_high, (1 - q) * _low - (1 - q) * _high)
  WHEN isinf(_high - _low)
    THEN _point_fit(_low + coalesce(q, 0.5) * _high, -coalesce(q, 0.5) * _low)
  ELSE _point_fit(_low, coalesce(q, 0.5) * (_high - _low))
END, low, high);

CREATE MACRO _extremes_fit(ys, q) AS
  _range_fit(list_min(ys), list_max(ys), q);
