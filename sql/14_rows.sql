-- Two ways to read a group: as streaming sums, or as lists for a solver.

CREATE MACRO _const_used(y, w) AS y IS NOT NULL AND w::DOUBLE > 0;

-- x is computed only on the rows that count, which are the only ones checked.
CREATE MACRO _const_if_used(x, y, w) AS CASE WHEN _const_used(y, w) THEN x END;

-- The same for an x that is NULL where y is. Without weights, it costs nothing.
CREATE MACRO _const_if_weighed(x, w) AS CASE WHEN w::DOUBLE > 0 THEN x END;

-- Streaming sums.

-- A sum can leave the range of a double although the mean does not. So it is taken at several
-- scales, and the largest that stays finite is used. Powers of two round nothing.
CREATE MACRO _const_plain_mean(x) AS invoke(
  lambda _plain, _lowered: CASE WHEN isfinite(_plain) THEN _plain ELSE _lowered * 2 ^ 64 END,
  favg(x), favg(x * 2 ^ -64));

CREATE MACRO _const_weighted_mean(x, w) AS invoke(
  lambda _total, _raised, _plain, _lowered, _lowered_total: CASE
    WHEN _total < 1 AND isfinite(_raised) THEN _raised / (_total * 2 ^ 1000)
    WHEN NOT isfinite(_total) THEN _lowered / _lowered_total
    WHEN isfinite(_plain) THEN _plain / _total
    ELSE _lowered / _total * 2 ^ 1000
  END,
  fsum(w), fsum(x * (w * 2 ^ 1000)), fsum(x * w), fsum(x * (w * 2 ^ -1000)), fsum(w * 2 ^ -1000));

CREATE MACRO _const_mean_by(weighted STRUCT(no TEXT), x, y, w) AS
    _const_plain_mean(_const_if_used(x, y, w)),
  (weighted, x, y, w) AS
    _const_weighted_mean(_const_if_used(x, y, w), _const_if_used(w::DOUBLE, y, w));

-- The mean of x over the rows that count.
CREATE MACRO _const_mean(x, y, w) AS _const_mean_by(_const_on_whether(_const_weighted(w)), x, y, w);

-- Squares need scales of their own.
CREATE MACRO _const_root_mean_square(r, y, w) AS invoke(
  lambda _square, _small, _large: CASE
    WHEN NOT isfinite(_square) THEN sqrt(_large) * 2 ^ 600
    WHEN _square < 1e-280 AND isfinite(_small) THEN sqrt(_small) * 2 ^ -600
    ELSE sqrt(_square)
  END,
  _const_mean(r * r, y, w),
  _const_mean((r * 2 ^ 600) * (r * 2 ^ 600), y, w),
  _const_mean((r * 2 ^ -600) * (r * 2 ^ -600), y, w));

-- Lists. Those of separate aggregates stay in step, and are faster than one list of structs.

CREATE MACRO _const_list(x, y, w) AS list(x) FILTER (_const_used(y, w));

CREATE MACRO _const_weights(y, w) AS
  CASE WHEN _const_weighted(first(w)) THEN _const_list(w::DOUBLE, y, w) END;

CREATE MACRO _const_origin_by(times STRUCT(no TEXT), y, w) AS 0e0,
  (times, y, w) AS min(y) FILTER (_const_used(y, w));

-- What a list of y is measured from.
CREATE MACRO _const_origin(y, w) AS _const_origin_by(_const_on_whether(_const_is_time(y)), y, w);

CREATE MACRO _const_column_by(kind STRUCT(omitted TEXT), x, y, w) AS NULL::DOUBLE[],
  (kind STRUCT(numbers TEXT), x, y, w) AS _const_list(x::DOUBLE, y, w),
  (kind STRUCT(times TEXT), x, y, w) AS invoke(
    lambda _times, _earliest:
      list_transform(_times, lambda _time: _const_elapsed(_time, _earliest)),
    _const_list(x, y, w), _const_origin(y, w));

-- y, a prediction or an offset, as a list of doubles.
CREATE MACRO _const_column(x, y, w) AS _const_column_by(_const_on(CASE
  WHEN NOT _const_given(x) THEN 'omitted' WHEN _const_is_time(x) THEN 'times' ELSE 'numbers'
END), x, y, w);

-- Arithmetic on lists.

CREATE MACRO _const_fsum(xs) AS list_aggregate(xs, 'fsum');

-- The dot product is the quick test, but can overflow. NaN sorts above infinity.
CREATE MACRO _const_finite(xs) AS CASE WHEN isfinite(list_dot_product(xs, xs)) THEN true
  ELSE isfinite(list_min(xs)) AND isfinite(list_max(xs)) END;

CREATE MACRO _const_divide(xs, divisor) AS invoke(
  lambda _dividends, _divisor: list_transform(_dividends, lambda _dividend: _dividend / _divisor),
  xs, divisor);

-- The same weights, small enough to add up.
CREATE MACRO _const_summable(ws) AS invoke(
  lambda _any: CASE WHEN list_max(_any) > 1e280 THEN _const_divide(_any, 2 ^ 100) ELSE _any END,
  ws);

CREATE MACRO _const_normalize(ws) AS
  invoke(lambda _raw: _const_divide(_raw, _const_fsum(_raw)), ws);

CREATE MACRO _const_shares(ws) AS _const_normalize(_const_summable(ws));

CREATE MACRO _const_average(xs, ws) AS invoke(lambda _terms: CASE
  WHEN ws IS NULL THEN list_aggregate(_terms, 'favg') ELSE list_dot_product(_terms, ws)
END, xs);

-- The average of losses, which are divided first if their sum overflows.
CREATE MACRO _const_average_loss(losses, ws) AS invoke(lambda _losses: invoke(
  lambda _plain: CASE WHEN isinf(_plain) THEN _const_fsum(_const_divide(_losses, len(_losses)))
    ELSE _plain END,
  _const_average(_losses, ws)), losses);

CREATE MACRO _const_subtract(ys, cs) AS CASE WHEN cs IS NULL THEN ys
  ELSE list_transform(ys, lambda _minuend, _place: _minuend - cs[_place]) END;

CREATE MACRO _const_clamp(x, low, high) AS
  CASE WHEN x < low THEN low WHEN x > high THEN high ELSE x END;

CREATE MACRO _const_midpoint(a, b) AS CASE WHEN a = b THEN a ELSE a / 2 + b / 2 END;

-- Solvers answer with a "fit": the minimisers run from origin + lower to origin + upper. The two
-- parts stay apart so that a score is that of the true minimiser, not of a rounded one.
CREATE MACRO _const_point(origin, shift) AS
  invoke(lambda _origin, _shift: {origin: _origin, lower: _shift, upper: _shift}, origin, shift);

CREATE MACRO _const_ends(fit) AS
  invoke(lambda _fit: [_fit['origin'] + _fit['lower'], _fit['origin'] + _fit['upper']], fit);

CREATE MACRO _const_middle(ends) AS
  invoke(lambda _ends: _const_midpoint(_ends[1], _ends[2]), ends);
