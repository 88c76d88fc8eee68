-- Means and the midrange.

-- A sum can miss a constant y by an ulp. A mean that close to one of the values is that value.
CREATE OR REPLACE MACRO const_200_snap(mean, value, tolerance) AS invoke(lambda _mean, _value: CASE
  WHEN abs(_mean - _value) < tolerance * abs(_value) THEN _value
  WHEN isinf(_mean) THEN 'nan'::DOUBLE
  ELSE _mean
END, mean, value);

-- One scale does for y itself: it leaves room to add up the largest doubles.
CREATE OR REPLACE MACRO const_200_target_mean_case(weighted STRUCT(no TEXT), y, w) AS
    favg(const_140_if_weighed(y * 2 ^ -24, w)) * 2 ^ 24,
  (weighted, y, w) AS const_143_row_mean(y * 2 ^ -24, y, w) * 2 ^ 24;

CREATE OR REPLACE MACRO const_201_target_mean(y, w, checks := NULL) AS const_200_snap(
  const_200_target_mean_case(const_101_yes_or_no(const_100_is_weighted(w)), y, w),
  any_value(const_100_checked(checks, const_140_if_weighed(y, w))),
  5e-16);

-- The second pass finds what the first one lost to rounding.
CREATE OR REPLACE MACRO const_201_mean_fit(ys, ws) AS invoke(
  lambda _rough: const_140_point_fit(_rough,
    const_140_list_mean(list_transform(ys, lambda _y: _y - _rough), ws)),
  const_200_snap(const_140_list_mean(ys, ws), ys[1], 1e-6));

CREATE OR REPLACE MACRO const_202_variance(xs, ws) AS invoke(
  lambda _mean: const_140_list_mean(
    list_transform(xs, lambda _x: pow(_x - _mean['origin'] - _mean['lower'], 2)), ws),
  const_201_mean_fit(xs, ws));

-- ln(1 + y), taken relative to the least y so that a large offset costs no digits.
CREATE OR REPLACE MACRO const_200_logs_above(ys, least_y) AS
  list_transform(ys, lambda _y: const_150_log1p((_y - least_y) / (1 + least_y)));

CREATE OR REPLACE MACRO const_201_log_mean_fit(ys, ws) AS invoke(
  lambda _least: const_140_point_fit(_least, (1 + _least) * invoke(
    lambda _log: const_150_expm1(_log), const_140_list_mean(const_200_logs_above(ys, _least), ws))),
  list_min(ys));

-- q * high + (1 - q) * low. Without q it is the midrange.
CREATE OR REPLACE MACRO const_200_range_fit(low, high, q) AS invoke(lambda _low, _high: CASE
  WHEN q > 0.5 THEN const_140_point_fit(_high, (1 - q) * _low - (1 - q) * _high)
  WHEN isinf(_high - _low)
    THEN const_140_point_fit(_low + coalesce(q, 0.5) * _high, -coalesce(q, 0.5) * _low)
  ELSE const_140_point_fit(_low, coalesce(q, 0.5) * (_high - _low))
END, low, high);

CREATE OR REPLACE MACRO const_201_extremes_fit(ys, q) AS
  const_200_range_fit(list_min(ys), list_max(ys), q);
