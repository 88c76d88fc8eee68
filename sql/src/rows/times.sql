-- Times and durations. The solvers see them as seconds since the group's earliest y.

-- A time or duration in whole nanoseconds; 0 for an omitted offset.
CREATE MACRO _nanoseconds(x) AS CASE
  WHEN typeof(x) = 'TIMESTAMP_NS' THEN epoch_ns(x::TIMESTAMP_NS)
  WHEN typeof(x) = 'TIMESTAMPTZ_NS' THEN epoch_ns(x::TIMESTAMPTZ_NS)
  WHEN typeof(x) = 'TIMESTAMP WITH TIME ZONE' THEN epoch_us(x::TIMESTAMPTZ)::HUGEINT * 1000
  WHEN typeof(x) = 'INTERVAL' THEN epoch_us(x::INTERVAL)::HUGEINT * 1000
  WHEN NOT _is_given(x) THEN 0
  ELSE epoch_us(x::TIMESTAMP)::HUGEINT * 1000
END;

-- a - b in seconds. Subtracting in integers first keeps every tick.
CREATE MACRO _elapsed(a, b) AS
  (_nanoseconds(a) - _nanoseconds(b))::DOUBLE / 1e9;

CREATE MACRO _minus_case(times STRUCT(no TEXT), y, c) AS y::DOUBLE - c::DOUBLE,
  (times, y, c) AS _elapsed(y, c);

-- y - c, for numbers or times.
CREATE MACRO _minus(y, c) AS
  _minus_case(_yes_or_no(_is_time(y)), y, c);

CREATE MACRO _plus_ns(t, seconds) AS
  make_timestamp_ns((epoch_ns(t) + round(seconds * 1e9)::HUGEINT)::BIGINT);

CREATE MACRO _plus_case(type STRUCT("DOUBLE" TEXT), t, seconds) AS t + seconds,
  (type STRUCT("TIMESTAMP_NS" TEXT), t, seconds) AS _plus_ns(t, seconds),
  (type STRUCT("TIMESTAMPTZ_NS" TEXT), t, seconds) AS
    (_plus_ns(t, seconds) || '+00')::TIMESTAMPTZ_NS,
  (type STRUCT("DATE" TEXT), t, seconds) AS t + to_microseconds(round(seconds * 1e6)::BIGINT),
  (type, t, seconds) AS cast_to_type(t + to_microseconds(round(seconds * 1e6)::BIGINT), t);

-- A time plus seconds, to the nearest tick of its type. A date becomes a timestamp.
CREATE MACRO _plus(t, seconds) AS
  _plus_case(_type_word(t), t, seconds);
