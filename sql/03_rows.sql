-- Two ways to read a group: as streaming sums, or as lists for a solver.

-- The weighted mean of x over the rows that count. w * x can leave the range of a double although
-- the mean does not, so it is summed at three scales, and the largest that stays finite is used.
CREATE OR REPLACE MACRO _const_weighted_mean(x, w, total) AS invoke(
  lambda _total, _raised, _plain, _lowered: CASE
    WHEN _total < 1 AND isfinite(_raised) THEN _raised / (_total * 2 ^ 1000)
    WHEN isfinite(_plain) THEN _plain / _total
    ELSE _lowered / _total * 2 ^ 1000
  END,
  total, fsum(x * (w * 2 ^ 1000)), fsum(x * w), fsum(x * (w * 2 ^ -1000)));

CREATE OR REPLACE MACRO _const_finite_total(loss, total) AS invoke(lambda _total: CASE
  WHEN isinf(_total) THEN _const_abort(loss || ': the total weight must be finite, got inf')
  ELSE _total
END, total);

CREATE OR REPLACE MACRO _const_total(loss, y, w) AS
  _const_finite_total(loss, fsum(CASE WHEN _const_used(y, w) THEN _const_number(w) END));

CREATE OR REPLACE MACRO _const_mean_by(how STRUCT("BOOLEAN" TEXT), loss, x, y, w) AS favg(x),
  (how, loss, x, y, w) AS _const_weighted_mean(x, _const_number(w), _const_total(loss, y, w));

CREATE OR REPLACE MACRO _const_mean(loss, x, y, w) AS
  _const_mean_by(_const_on_type(w), loss, x, y, w);

CREATE OR REPLACE MACRO _const_divide(xs, divisor) AS invoke(
  lambda _dividends, _divisor: list_transform(_dividends, lambda _dividend: _dividend / _divisor),
  xs, divisor);

CREATE OR REPLACE MACRO _const_fsum(xs) AS list_aggregate(xs, 'fsum');

CREATE OR REPLACE MACRO _const_normalize(ws) AS
  invoke(lambda _raw: _const_divide(_raw, _const_fsum(_raw)), ws);

CREATE OR REPLACE MACRO _const_average(xs, ws) AS invoke(lambda _terms: CASE
  WHEN ws IS NULL THEN list_aggregate(_terms, 'favg') ELSE list_dot_product(_terms, ws)
END, xs);

CREATE OR REPLACE MACRO _const_clamp(x, low, high) AS
  CASE WHEN x < low THEN low WHEN x > high THEN high ELSE x END;

-- Lists from separate aggregates stay in step, and are faster than one list of structs.
CREATE OR REPLACE MACRO _const_list(x, y, w) AS list(x) FILTER (_const_used(y, w));

CREATE OR REPLACE MACRO _const_shares_of_weight(loss, y, w) AS CASE WHEN _const_weighted(w)
  THEN _const_divide(_const_list(_const_number(w), y, w), _const_total(loss, y, w)) END;

-- A time or duration in whole nanoseconds; 0 for an omitted offset.
CREATE OR REPLACE MACRO _const_nanoseconds(x) AS CASE
  WHEN typeof(x) = 'TIMESTAMP_NS' THEN epoch_ns(x::TIMESTAMP_NS)
  WHEN typeof(x) = 'TIMESTAMPTZ_NS' THEN epoch_ns(x::TIMESTAMPTZ_NS)
  WHEN typeof(x) = 'TIMESTAMP WITH TIME ZONE' THEN epoch_us(x::TIMESTAMPTZ)::HUGEINT * 1000
  WHEN typeof(x) = 'INTERVAL' THEN epoch_us(x::INTERVAL)::HUGEINT * 1000
  WHEN typeof(x) = 'BIT' THEN 0
  ELSE epoch_us(x::TIMESTAMP)::HUGEINT * 1000
END;

-- a - b, in seconds for times. Subtracting in integers first keeps every tick.
CREATE OR REPLACE MACRO _const_elapsed(a, b) AS coalesce(
  (_const_nanoseconds(a) - _const_nanoseconds(b))::DOUBLE / 1e9,
  _const_abort('a time must be finite, got infinity'));

CREATE OR REPLACE MACRO _const_minus_by(kind STRUCT(number TEXT), y, w, c) AS
    _const_number(y) - _const_number(c),
  (kind, y, w, c) AS CASE WHEN _const_used(y, w) THEN _const_elapsed(y, c) END;

CREATE OR REPLACE MACRO _const_minus(y, w, c) AS
  _const_minus_by(_const_on_kind(y), y, w, c);

-- A time plus seconds, to the nearest tick of its type. A date becomes a timestamp.
CREATE OR REPLACE MACRO _const_later_ns(t, seconds) AS
  make_timestamp_ns((epoch_ns(t) + round(seconds * 1e9)::HUGEINT)::BIGINT);

CREATE OR REPLACE MACRO _const_later_by(type STRUCT("TIMESTAMP_NS" TEXT), t, seconds) AS
    _const_later_ns(t, seconds),
  (type STRUCT("TIMESTAMPTZ_NS" TEXT), t, seconds) AS
    (_const_later_ns(t, seconds) || '+00')::TIMESTAMPTZ_NS,
  (type STRUCT("DATE" TEXT), t, seconds) AS t + to_microseconds(round(seconds * 1e6)::BIGINT),
  (type, t, seconds) AS cast_to_type(t + to_microseconds(round(seconds * 1e6)::BIGINT), t);

CREATE OR REPLACE MACRO _const_later(t, seconds) AS _const_later_by(_const_on_type(t), t, seconds);

CREATE OR REPLACE MACRO _const_earliest(y, w) AS min(y) FILTER (_const_used(y, w));

-- A column as a list of doubles. Times become seconds since the group's earliest y.
CREATE OR REPLACE MACRO _const_column_by(kind STRUCT(number TEXT), x, y, w) AS
    _const_list(_const_number(x), y, w),
  (kind, x, y, w) AS invoke(
    lambda _times, _earliest:
      list_transform(_times, lambda _time: _const_elapsed(_time, _earliest)),
    _const_list(x, y, w), _const_earliest(y, w));

CREATE OR REPLACE MACRO _const_column(x, y, w) AS
  _const_column_by(_const_on_kind(x), x, y, w);

-- f(ys, ws, cs) for a group whose rows pass the checks; `otherwise` if a y is not finite.
CREATE OR REPLACE MACRO _const_with_lists(loss, y, w, c, param, otherwise, f) AS CASE
  WHEN isnan(sum(_const_checked(loss, y, w, param) * 0)) THEN otherwise
  WHEN _const_column(y, y, w) IS NOT NULL THEN invoke(f,
    _const_column(y, y, w),
    _const_shares_of_weight(loss, y, w),
    CASE WHEN _const_given(first(c)) THEN _const_column(c, y, w) END)
END;

CREATE OR REPLACE MACRO _const_subtract(ys, cs) AS CASE WHEN cs IS NULL THEN ys
  ELSE list_transform(ys, lambda _minuend, _place: _minuend - cs[_place]) END;

CREATE OR REPLACE MACRO _const_midpoint(a, b) AS CASE WHEN a = b THEN a ELSE a / 2 + b / 2 END;

-- Solvers answer with a "fit": the minimisers run from origin + lower to origin + upper. The two
-- parts stay apart so that a score is that of the true minimiser, not of a rounded one.
CREATE OR REPLACE MACRO _const_point(origin, shift) AS
  invoke(lambda _origin, _shift: {origin: _origin, lower: _shift, upper: _shift}, origin, shift);

CREATE OR REPLACE MACRO _const_no_fit() AS _const_point(0e0, 'nan'::DOUBLE);
