-- Two ways to read a group: as streaming sums, or as lists for a solver.

CREATE MACRO _is_used(y, w) AS y IS NOT NULL AND w::DOUBLE > 0;

-- x is computed only on the rows that count, which are the only ones checked.
CREATE MACRO _if_used(x, y, w) AS CASE WHEN _is_used(y, w) THEN x END;

-- The same for an x that is NULL where y is. Without weights, it costs nothing.
CREATE MACRO _if_weighed(x, w) AS CASE WHEN w::DOUBLE > 0 THEN x END;

-- Streaming sums.

-- A sum can leave the range of a double although the mean does not. So it is taken at several
-- scales, and the largest that stays finite is used. Powers of two round nothing.
CREATE MACRO _plain_mean(x) AS invoke(
  lambda _plain, _lowered: CASE WHEN isfinite(_plain) THEN _plain ELSE _lowered * 2 ^ 64 END,
  favg(x), favg(x * 2 ^ -64));

CREATE MACRO _weighted_mean(x, w) AS invoke(
  lambda _total, _raised, _plain, _lowered, _lowered_total: CASE
    WHEN _total < 1 AND isfinite(_raised) THEN _raised / (_total * 2 ^ 1000)
    WHEN NOT isfinite(_total) THEN _lowered / _lowered_total
    WHEN isfinite(_plain) THEN _plain / _total
    ELSE _lowered / _total * 2 ^ 1000
  END,
  fsum(w), fsum(x * (w * 2 ^ 1000)), fsum(x * w), fsum(x * (w * 2 ^ -1000)), fsum(w * 2 ^ -1000));

CREATE MACRO _row_mean_case(weighted STRUCT(no TEXT), x, y, w) AS
    _plain_mean(_if_used(x, y, w)),
  (weighted, x, y, w) AS
    _weighted_mean(_if_used(x, y, w), _if_used(w::DOUBLE, y, w));

-- The mean of x over the rows that count.
CREATE MACRO _row_mean(x, y, w) AS
  _row_mean_case(_yes_or_no(_is_weighted(w)), x, y, w);

-- Squares need scales of their own.
CREATE MACRO _root_mean_square(r, y, w) AS invoke(
  lambda _square, _small, _large: CASE
    WHEN NOT isfinite(_square) THEN sqrt(_large) * 2 ^ 600
    WHEN _square < 1e-280 AND isfinite(_small) THEN sqrt(_small) * 2 ^ -600
    ELSE sqrt(_square)
  END,
  _row_mean(r * r, y, w),
  _row_mean((r * 2 ^ 600) * (r * 2 ^ 600), y, w),
  _row_mean((r * 2 ^ -600) * (r * 2 ^ -600), y, w));

-- Lists. Those of separate aggregates stay in step, and are faster than one list of structs.

CREATE MACRO _used_list(x, y, w) AS list(x) FILTER (_is_used(y, w));

CREATE MACRO _weight_list(y, w) AS
  CASE WHEN _is_weighted(first(w)) THEN _used_list(w::DOUBLE, y, w) END;

CREATE MACRO _origin_case(times STRUCT(no TEXT), y, w) AS 0e0,
  (times, y, w) AS min(y) FILTER (_is_used(y, w));

-- What a list of y is measured from.
CREATE MACRO _origin(y, w) AS
  _origin_case(_yes_or_no(_is_time(y)), y, w);

CREATE MACRO _double_list_case(kind STRUCT(omitted TEXT), x, y, w) AS
  NULL::DOUBLE[],
  (kind STRUCT(numbers TEXT), x, y, w) AS _used_list(x::DOUBLE, y, w),
  (kind STRUCT(times TEXT), x, y, w) AS invoke(
    lambda _times, _earliest:
      list_transform(_times, lambda _time: _elapsed(_time, _earliest)),
    _used_list(x, y, w), _origin(y, w));

-- y, a prediction or an offset, as a list of doubles.
CREATE MACRO _double_list(x, y, w) AS
  _double_list_case(_word_type(CASE
    WHEN NOT _is_given(x) THEN 'omitted'
    WHEN _is_time(x) THEN 'times'
    ELSE 'numbers'
  END), x, y, w);

-- Arithmetic on lists.

CREATE MACRO _fsum(xs) AS list_aggregate(xs, 'fsum');

-- The dot product is the quick test, but can overflow. NaN sorts above infinity.
CREATE MACRO _all_finite(xs) AS CASE
  WHEN isfinite(list_dot_product(xs, xs)) THEN true
  ELSE isfinite(list_min(xs)) AND isfinite(list_max(xs))
END;

CREATE MACRO _divide(xs, divisor) AS invoke(
  lambda _dividends, _divisor: list_transform(_dividends, lambda _dividend: _dividend / _divisor),
  xs, divisor);

-- The same weights, small enough to add up.
CREATE MACRO _summable(ws) AS invoke(
  lambda _any: CASE WHEN list_max(_any) > 1e280 THEN _divide(_any, 2 ^ 100) ELSE _any END,
  ws);

CREATE MACRO _normalize(ws) AS
  invoke(lambda _raw: _divide(_raw, _fsum(_raw)), ws);

CREATE MACRO _weight_shares(ws) AS _normalize(_summable(ws));

CREATE MACRO _list_mean(xs, ws) AS invoke(lambda _terms: CASE
  WHEN ws IS NULL THEN list_aggregate(_terms, 'favg') ELSE list_dot_product(_terms, ws)
END, xs);

-- The average of losses, which are divided first if their sum overflows.
CREATE MACRO _list_mean_loss(losses, ws) AS invoke(lambda _losses: invoke(
  lambda _plain: CASE WHEN isinf(_plain)
    THEN _fsum(_divide(_losses, len(_losses))) ELSE _plain END,
  _list_mean(_losses, ws)), losses);

CREATE MACRO _subtract(ys, cs) AS CASE WHEN cs IS NULL THEN ys
  ELSE list_transform(ys, lambda _minuend, _place: _minuend - cs[_place]) END;

CREATE MACRO _clamp(x, low, high) AS
  CASE WHEN x < low THEN low WHEN x > high THEN high ELSE x END;

CREATE MACRO _midpoint(a, b) AS CASE WHEN a = b THEN a ELSE a / 2 + b / 2 END;

-- Solvers answer with a "fit": the minimisers run from origin + lower to origin + upper. The two
-- parts stay apart so that a score is that of the true minimiser, not of a rounded one.
CREATE MACRO _point_fit(origin, shift) AS
  invoke(lambda _origin, _shift: {origin: _origin, lower: _shift, upper: _shift}, origin, shift);

CREATE MACRO _fit_ends(fit) AS
  invoke(lambda _fit: [_fit['origin'] + _fit['lower'], _fit['origin'] + _fit['upper']], fit);

CREATE MACRO _middle(ends) AS
  invoke(lambda _ends: _midpoint(_ends[1], _ends[2]), ends);
