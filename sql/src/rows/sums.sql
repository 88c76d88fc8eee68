-- Reading a group as streaming sums, which hold none of its rows.

-- Whether a row counts: it has a target, and a weight above 0.
CREATE MACRO _counts(y, weight) AS y IS NOT NULL AND weight::DOUBLE > 0;

-- The value is computed only on the rows that count, which are the only ones checked.
CREATE MACRO _if_counted(value, y, weight) AS CASE WHEN _counts(y, weight) THEN value END;

-- The same for a value that is NULL wherever y is. Without weights, it costs nothing.
CREATE MACRO _if_weighed(value, weight) AS CASE WHEN weight::DOUBLE > 0 THEN value END;

-- A sum can leave the range of a double although the mean does not. So each sum below is also taken
-- on values that are scaled up or down, and the largest scale that stays finite is used. The scales
-- are powers of two, which round nothing.

CREATE MACRO _plain_mean(value) AS invoke(
  lambda _mean, _scaled_down: CASE WHEN isfinite(_mean) THEN _mean ELSE _scaled_down * 2 ^ 64 END,
  favg(value), favg(value * 2 ^ -64));

CREATE MACRO _weighted_mean(value, weight) AS invoke(
  lambda _total, _total_scaled_down, _sum, _sum_scaled_up, _sum_scaled_down: CASE
    WHEN _total < 1 AND isfinite(_sum_scaled_up) THEN _sum_scaled_up / (_total * 2 ^ 1000)
    WHEN NOT isfinite(_total) THEN _sum_scaled_down / _total_scaled_down
    WHEN isfinite(_sum) THEN _sum / _total
    ELSE _sum_scaled_down / _total * 2 ^ 1000
  END,
  fsum(weight),
  fsum(weight * 2 ^ -1000),
  fsum(value * weight),
  fsum(value * (weight * 2 ^ 1000)),
  fsum(value * (weight * 2 ^ -1000)));

CREATE MACRO _row_mean_case
  (weighted STRUCT(no TEXT), value, y, weight) AS _plain_mean(_if_counted(value, y, weight)),
  (weighted, value, y, weight) AS
    _weighted_mean(_if_counted(value, y, weight), _if_counted(weight::DOUBLE, y, weight));

-- The weighted mean of a value over the rows that count.
CREATE MACRO _row_mean(value, y, weight) AS
  _row_mean_case(_yes_or_no(_is_weighted(weight)), value, y, weight);

-- A square overflows or vanishes where its root would not, so squares need scales of their own.
CREATE MACRO _root_mean_square(residual, y, weight) AS invoke(
  lambda _square, _scaled_up, _scaled_down: CASE
    WHEN NOT isfinite(_square) THEN sqrt(_scaled_down) * 2 ^ 600
    WHEN _square < 1e-280 AND isfinite(_scaled_up) THEN sqrt(_scaled_up) * 2 ^ -600
    ELSE sqrt(_square)
  END,
  _row_mean(residual * residual, y, weight),
  _row_mean((residual * 2 ^ 600) * (residual * 2 ^ 600), y, weight),
  _row_mean((residual * 2 ^ -600) * (residual * 2 ^ -600), y, weight));
