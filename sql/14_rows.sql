-- Two ways to read a group: as streaming sums, or as lists for a solver.

CREATE OR REPLACE MACRO const_140_is_used(y, w) AS y IS NOT NULL AND w::DOUBLE > 0;

-- x is computed only on the rows that count, which are the only ones checked.
CREATE OR REPLACE MACRO const_141_if_used(x, y, w) AS CASE WHEN const_140_is_used(y, w) THEN x END;

-- The same for an x that is NULL where y is. Without weights, it costs nothing.
CREATE OR REPLACE MACRO const_140_if_weighed(x, w) AS CASE WHEN w::DOUBLE > 0 THEN x END;

-- Streaming sums.

-- A sum can leave the range of a double although the mean does not. So it is taken at several
-- scales, and the largest that stays finite is used. Powers of two round nothing.
CREATE OR REPLACE MACRO const_140_plain_mean(x) AS invoke(
  lambda _plain, _lowered: CASE WHEN isfinite(_plain) THEN _plain ELSE _lowered * 2 ^ 64 END,
  favg(x), favg(x * 2 ^ -64));

CREATE OR REPLACE MACRO const_140_weighted_mean(x, w) AS invoke(
  lambda _total, _raised, _plain, _lowered, _lowered_total: CASE
    WHEN _total < 1 AND isfinite(_raised) THEN _raised / (_total * 2 ^ 1000)
    WHEN NOT isfinite(_total) THEN _lowered / _lowered_total
    WHEN isfinite(_plain) THEN _plain / _total
    ELSE _lowered / _total * 2 ^ 1000
  END,
  fsum(w), fsum(x * (w * 2 ^ 1000)), fsum(x * w), fsum(x * (w * 2 ^ -1000)), fsum(w * 2 ^ -1000));

CREATE OR REPLACE MACRO const_142_row_mean_case(weighted STRUCT(no TEXT), x, y, w) AS
    const_140_plain_mean(const_141_if_used(x, y, w)),
  (weighted, x, y, w) AS
    const_140_weighted_mean(const_141_if_used(x, y, w), const_141_if_used(w::DOUBLE, y, w));

-- The mean of x over the rows that count.
CREATE OR REPLACE MACRO const_143_row_mean(x, y, w) AS
  const_142_row_mean_case(const_101_yes_or_no(const_100_is_weighted(w)), x, y, w);

-- Squares need scales of their own.
CREATE OR REPLACE MACRO const_144_root_mean_square(r, y, w) AS invoke(
  lambda _square, _small, _large: CASE
    WHEN NOT isfinite(_square) THEN sqrt(_large) * 2 ^ 600
    WHEN _square < 1e-280 AND isfinite(_small) THEN sqrt(_small) * 2 ^ -600
    ELSE sqrt(_square)
  END,
  const_143_row_mean(r * r, y, w),
  const_143_row_mean((r * 2 ^ 600) * (r * 2 ^ 600), y, w),
  const_143_row_mean((r * 2 ^ -600) * (r * 2 ^ -600), y, w));

-- Lists. Those of separate aggregates stay in step, and are faster than one list of structs.

CREATE OR REPLACE MACRO const_141_used_list(x, y, w) AS list(x) FILTER (const_140_is_used(y, w));

CREATE OR REPLACE MACRO const_142_weight_list(y, w) AS
  CASE WHEN const_100_is_weighted(first(w)) THEN const_141_used_list(w::DOUBLE, y, w) END;

CREATE OR REPLACE MACRO const_141_origin_case(times STRUCT(no TEXT), y, w) AS 0e0,
  (times, y, w) AS min(y) FILTER (const_140_is_used(y, w));

-- What a list of y is measured from.
CREATE OR REPLACE MACRO const_142_origin(y, w) AS
  const_141_origin_case(const_101_yes_or_no(const_100_is_time(y)), y, w);

CREATE OR REPLACE MACRO const_143_double_list_case(kind STRUCT(omitted TEXT), x, y, w) AS
  NULL::DOUBLE[],
  (kind STRUCT(numbers TEXT), x, y, w) AS const_141_used_list(x::DOUBLE, y, w),
  (kind STRUCT(times TEXT), x, y, w) AS invoke(
    lambda _times, _earliest:
      list_transform(_times, lambda _time: const_131_elapsed(_time, _earliest)),
    const_141_used_list(x, y, w), const_142_origin(y, w));

-- y, a prediction or an offset, as a list of doubles.
CREATE OR REPLACE MACRO const_144_double_list(x, y, w) AS
  const_143_double_list_case(const_100_word_type(CASE
    WHEN NOT const_100_is_given(x) THEN 'omitted'
    WHEN const_100_is_time(x) THEN 'times'
    ELSE 'numbers'
  END), x, y, w);

-- Arithmetic on lists.

CREATE OR REPLACE MACRO const_140_fsum(xs) AS list_aggregate(xs, 'fsum');

-- The dot product is the quick test, but can overflow. NaN sorts above infinity.
CREATE OR REPLACE MACRO const_140_all_finite(xs) AS CASE
  WHEN isfinite(list_dot_product(xs, xs)) THEN true
  ELSE isfinite(list_min(xs)) AND isfinite(list_max(xs))
END;

CREATE OR REPLACE MACRO const_140_divide(xs, divisor) AS invoke(
  lambda _dividends, _divisor: list_transform(_dividends, lambda _dividend: _dividend / _divisor),
  xs, divisor);

-- The same weights, small enough to add up.
CREATE OR REPLACE MACRO const_141_summable(ws) AS invoke(
  lambda _any: CASE WHEN list_max(_any) > 1e280 THEN const_140_divide(_any, 2 ^ 100) ELSE _any END,
  ws);

CREATE OR REPLACE MACRO const_141_normalize(ws) AS
  invoke(lambda _raw: const_140_divide(_raw, const_140_fsum(_raw)), ws);

CREATE OR REPLACE MACRO const_142_weight_shares(ws) AS const_141_normalize(const_141_summable(ws));

CREATE OR REPLACE MACRO const_140_list_mean(xs, ws) AS invoke(lambda _terms: CASE
  WHEN ws IS NULL THEN list_aggregate(_terms, 'favg') ELSE list_dot_product(_terms, ws)
END, xs);

-- The average of losses, which are divided first if their sum overflows.
CREATE OR REPLACE MACRO const_141_list_mean_loss(losses, ws) AS invoke(lambda _losses: invoke(
  lambda _plain: CASE WHEN isinf(_plain)
    THEN const_140_fsum(const_140_divide(_losses, len(_losses))) ELSE _plain END,
  const_140_list_mean(_losses, ws)), losses);

CREATE OR REPLACE MACRO const_140_subtract(ys, cs) AS CASE WHEN cs IS NULL THEN ys
  ELSE list_transform(ys, lambda _minuend, _place: _minuend - cs[_place]) END;

CREATE OR REPLACE MACRO const_140_clamp(x, low, high) AS
  CASE WHEN x < low THEN low WHEN x > high THEN high ELSE x END;

CREATE OR REPLACE MACRO const_140_midpoint(a, b) AS CASE WHEN a = b THEN a ELSE a / 2 + b / 2 END;

-- Solvers answer with a "fit": the minimisers run from origin + lower to origin + upper. The two
-- parts stay apart so that a score is that of the true minimiser, not of a rounded one.
CREATE OR REPLACE MACRO const_140_point_fit(origin, shift) AS
  invoke(lambda _origin, _shift: {origin: _origin, lower: _shift, upper: _shift}, origin, shift);

CREATE OR REPLACE MACRO const_140_fit_ends(fit) AS
  invoke(lambda _fit: [_fit['origin'] + _fit['lower'], _fit['origin'] + _fit['upper']], fit);

CREATE OR REPLACE MACRO const_141_middle(ends) AS
  invoke(lambda _ends: const_140_midpoint(_ends[1], _ends[2]), ends);
