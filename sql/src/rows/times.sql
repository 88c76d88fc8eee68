-- Times and durations. The solvers see them as seconds since the group's earliest y.

-- A time or a duration in whole nanoseconds; 0 for an omitted offset.
CREATE MACRO _nanoseconds(moment) AS CASE
  WHEN typeof(moment) = 'TIMESTAMP_NS' THEN epoch_ns(moment::TIMESTAMP_NS)
  WHEN typeof(moment) = 'TIMESTAMPTZ_NS' THEN epoch_ns(moment::TIMESTAMPTZ_NS)
  WHEN typeof(moment) = 'TIMESTAMP WITH TIME ZONE'
    THEN epoch_us(moment::TIMESTAMPTZ)::HUGEINT * 1000
  WHEN typeof(moment) = 'INTERVAL' THEN epoch_us(moment::INTERVAL)::HUGEINT * 1000
  WHEN NOT _is_given(moment) THEN 0
  ELSE epoch_us(moment::TIMESTAMP)::HUGEINT * 1000
END;

-- The seconds from `earlier` to `later`. Subtracting in integers first keeps every tick.
CREATE MACRO _elapsed(later, earlier) AS
  (_nanoseconds(later) - _nanoseconds(earlier))::DOUBLE / 1e9;

CREATE MACRO _minus_case
  (times STRUCT(no TEXT), y, other) AS y::DOUBLE - other::DOUBLE,
  (times, y, other) AS _elapsed(y, other);

-- y - other as a double, for numbers or times.
CREATE MACRO _minus(y, other) AS _minus_case(_yes_or_no(_is_time(y)), y, other);

-- An INTERVAL holds only microseconds, so a time in nanoseconds moves as an integer.
CREATE MACRO _plus_in_nanoseconds(origin, seconds) AS
  make_timestamp_ns((epoch_ns(origin) + round(seconds * 1e9)::HUGEINT)::BIGINT);

CREATE MACRO _as_interval(seconds) AS to_microseconds(round(seconds * 1e6)::BIGINT);

CREATE MACRO _plus_case
  (type STRUCT("DOUBLE" TEXT), origin, seconds) AS origin + seconds,
  (type STRUCT("TIMESTAMP_NS" TEXT), origin, seconds) AS _plus_in_nanoseconds(origin, seconds),
  (type STRUCT("TIMESTAMPTZ_NS" TEXT), origin, seconds) AS
    (_plus_in_nanoseconds(origin, seconds) || '+00')::TIMESTAMPTZ_NS,
  (type STRUCT("DATE" TEXT), origin, seconds) AS origin + _as_interval(seconds),
  (type, origin, seconds) AS cast_to_type(origin + _as_interval(seconds), origin);

-- A number or a time plus seconds, to the nearest tick of its type. A date becomes a timestamp.
CREATE MACRO _plus(origin, seconds) AS _plus_case(_type_word(origin), origin, seconds);
