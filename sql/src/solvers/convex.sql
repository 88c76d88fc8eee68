-- A user's own convex loss. Only its values are known, so the search is by golden sections.
-- A point is (c, loss). A bracket is (low, best, high); an end is at infinity until a point on that
-- side has a clearly higher loss, so a minimum outside the range of y is found too.

-- After the least y comes the greatest. An open side is probed from very near, since the loss may
-- mean nothing far outside the data, and then ever faster.
CREATE MACRO _next_c(low, c, high, round, greatest_y) AS CASE
  WHEN round = 0 AND c < greatest_y THEN greatest_y
  WHEN isinf(high - low) THEN _clamp(c
    + CASE WHEN isinf(high) AND (isfinite(low) OR round % 2 = 0) THEN 1 ELSE -1 END
    * coalesce(nullif(abs(c), 0), nullif(abs(greatest_y), 0), 1) * 2 ^ (round * round / 2 - 20),
    -1e300, 1e300)
  WHEN high - c > c - low THEN c + 0.381966 * (high - c)
  ELSE c - 0.381966 * (c - low)
END;

CREATE MACRO _nearly_equal(a, b, tolerance) AS
  a = b OR isfinite(b) AND abs(a - b) <= tolerance * abs(b);

-- A tie on an open side may be mere rounding, so it says nothing until the floats run out.
CREATE MACRO _section(low, best, high, tried) AS CASE
  WHEN isinf(high[1] - low[1]) AND _nearly_equal(tried[2], best[2], 1e-13) THEN CASE
    WHEN tried[1] = 1e300 THEN (low, best, best)
    WHEN tried[1] = -1e300 THEN (best, best, high)
    ELSE (low, best, high) END
  WHEN tried[1] = best[1] THEN (best, best, best)
  WHEN tried[2] < best[2] AND tried[1] < best[1] THEN (low, tried, best)
  WHEN tried[2] < best[2] THEN (best, tried, high)
  WHEN tried[1] < best[1] THEN (tried, best, high)
  ELSE (low, best, tried)
END;

-- By convexity, nothing in the bracket is much lower once its ends are level with its best point.
CREATE MACRO _golden(least_y, greatest_y, measure) AS list_reduce(range(250),
  lambda _at, _round: CASE
    WHEN _at[1][1] = _at[3][1]
      OR isfinite(_at[2][2])
        AND _nearly_equal(greatest(_at[1][2], _at[3][2]), _at[2][2], 1e-14) THEN _at
    ELSE invoke(lambda _tried: _section(_at[1], _at[2], _at[3], _tried),
      invoke(measure, _next_c(_at[1][1], _at[2][1], _at[3][1], _round, greatest_y)))
  END,
  (('-inf'::DOUBLE, 'nan'::DOUBLE), invoke(measure, least_y), ('inf'::DOUBLE, 'nan'::DOUBLE)))[2];

-- How far the loss stays level from `best` toward `edge`. The first try shows most minima are
-- sharp.
CREATE MACRO _flat_until(best, edge, measure) AS list_reduce(range(32),
  lambda _span, _round: CASE WHEN abs(_span[2] - _span[1]) <= 1e-9 * abs(edge - best[1]) THEN _span
    ELSE invoke(
      lambda _tried: CASE WHEN _tried[2] <= best[2] + 1e-13 * abs(best[2])
        THEN (_tried[1], _span[2]) ELSE (_span[1], _tried[1]) END,
      invoke(measure, _span[1] + (_span[2] - _span[1]) * CASE WHEN _round = 0 THEN 1e-6
        ELSE 0.5 END))
  END, (best[1], edge))[1];

CREATE MACRO _convex_minimum(ys, measure) AS invoke(
  lambda _best: CASE WHEN abs(_best[1]) < 1e300 AND isfinite(_best[2])
    THEN list_avg(list_transform([list_min(ys), list_max(ys)],
      lambda _edge: _flat_until(_best, _edge, measure)))
    ELSE _abort('convex: the loss must have a finite minimum, got ' || _best[2])
  END,
  invoke(lambda _least, _greatest: _golden(_least, _greatest, measure),
    list_min(ys), list_max(ys)));

CREATE MACRO _convex_fit(ys, ws, row_loss) AS invoke(lambda _ys, _ws: CASE
  WHEN NOT _all_finite(_ys) THEN 'nan'::DOUBLE
  WHEN _ys IS NOT NULL THEN _convex_minimum(_ys, lambda _c: (_c, _list_mean(
    list_transform(_ys, lambda _y: coalesce(invoke(row_loss, _y, _c)::DOUBLE, 'nan')), _ws)))
END, ys, _weight_shares(ws));
