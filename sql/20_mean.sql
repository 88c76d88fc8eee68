-- Means and the midrange.

-- A sum can miss a constant y by an ulp. A mean that close to one of the values is that value.
CREATE MACRO _const_snap(mean, value, tolerance) AS invoke(lambda _mean, _value: CASE
  WHEN abs(_mean - _value) < tolerance * abs(_value) THEN _value
  WHEN isinf(_mean) THEN 'nan'::DOUBLE
  ELSE _mean
END, mean, value);

-- One scale does for y itself: it leaves room to add up the largest doubles.
CREATE MACRO _const_mean_of_y(weighted STRUCT(no TEXT), y, w) AS
    favg(_const_if_weighed(y * 2 ^ -24, w)) * 2 ^ 24,
  (weighted, y, w) AS _const_mean(y * 2 ^ -24, y, w) * 2 ^ 24;

CREATE MACRO _const_stream_mean(y, w, checks := NULL) AS _const_snap(
  _const_mean_of_y(_const_on_whether(_const_weighted(w)), y, w),
  any_value(_const_then(checks, _const_if_weighed(y, w))),
  5e-16);

-- The second pass finds what the first one lost to rounding.
CREATE MACRO _const_mean_fit(ys, ws) AS invoke(
  lambda _rough: _const_point(_rough,
    _const_average(list_transform(ys, lambda _y: _y - _rough), ws)),
  _const_snap(_const_average(ys, ws), ys[1], 1e-6));

CREATE MACRO _const_variance(xs, ws) AS invoke(
  lambda _mean: _const_average(
    list_transform(xs, lambda _x: pow(_x - _mean['origin'] - _mean['lower'], 2)), ws),
  _const_mean_fit(xs, ws));

-- ln(1 + y), taken relative to the least y so that a large offset costs no digits.
CREATE MACRO _const_logs_above(ys, least_y) AS
  list_transform(ys, lambda _y: _const_log1p((_y - least_y) / (1 + least_y)));

CREATE MACRO _const_log_mean_fit(ys, ws) AS invoke(
  lambda _least: _const_point(_least, (1 + _least) * invoke(lambda _log: _const_expm1(_log),
    _const_average(_const_logs_above(ys, _least), ws))),
  list_min(ys));

-- q * high + (1 - q) * low. Without q it is the midrange.
CREATE MACRO _const_range_fit(low, high, q) AS invoke(lambda _low, _high: CASE
  WHEN q > 0.5 THEN _const_point(_high, (1 - q) * _low - (1 - q) * _high)
  WHEN isinf(_high - _low)
    THEN _const_point(_low + coalesce(q, 0.5) * _high, -coalesce(q, 0.5) * _low)
  ELSE _const_point(_low, coalesce(q, 0.5) * (_high - _low))
END, low, high);

CREATE MACRO _const_extremes_fit(ys, q) AS _const_range_fit(list_min(ys), list_max(ys), q);
