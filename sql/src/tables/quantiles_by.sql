-- Weighted quantiles per group, by sorts and sums that spill to disk, for const_best_by.
--
-- Sorting every row is slow. So the rows of large groups are first summed in buckets, and only the
-- bucket that holds the quantile is sorted.

-- Each row of the source, with whether its stretch of its group's cumulative weight `touches` q,
-- to within `slack`, and whether it ends `below` q.
CREATE MACRO _beside_q(source, loss, q, slack) AS TABLE
  SELECT key, y, w,
    reached / total < q AS below,
    reached / total >= q - slack AND (reached - w) / total < q + slack AS touches
  FROM (
    SELECT *,
      fsum(w) OVER (PARTITION BY key ORDER BY y ASC ROWS UNBOUNDED PRECEDING) AS reached,
      _finite_total(loss, fsum(w) OVER (PARTITION BY key)) AS total
    FROM query_table(source));

-- Four buckets to each doubling of the distance from a value of the group. That keeps the order of
-- any doubles, whatever their scale or offset. Distances far below `near` share a bucket. Adding
-- 5000 makes the log of the least double positive, so that the sign alone tells the side.
CREATE MACRO _bucket(distance, near) AS
  sign(distance) * floor(4 * log2(abs(distance) + near) + 5000);

-- Fewer rows with the same quantile: all the buckets on one side of q become one row. For each
-- group, `centres` has one of its values, and a distance that is small within it.
CREATE MACRO _bucketed(source, centres, loss, q) AS TABLE
  WITH buckets AS (
    SELECT own.key, min(y) AS y, fsum(w) AS w
    FROM query_table(source) own
    JOIN query_table(centres) of_group ON own.key IS NOT DISTINCT FROM of_group.key
    GROUP BY own.key, _bucket(_minus(y, centre), near)),
  placed_buckets AS MATERIALIZED (FROM _beside_q('buckets', loss, q, 10 * _tie())),
  spans AS (
    SELECT key,
      min(y) FILTER (touches) AS low,
      min(y) FILTER (NOT touches AND NOT below) AS beyond
    FROM placed_buckets GROUP BY key)
  SELECT key, if(below, min(y), max(y)) AS y, fsum(w) AS w
  FROM placed_buckets WHERE NOT touches GROUP BY key, below
  UNION ALL
  SELECT own.key, y, fsum(w)
  FROM query_table(source) own JOIN spans ON own.key IS NOT DISTINCT FROM spans.key
  WHERE CASE WHEN y >= low THEN y < beyond OR beyond IS NULL END  -- A range join is slower.
  GROUP BY own.key, y;

CREATE MACRO _bare_key_case
  (several STRUCT(no TEXT), key) AS struct_values(key)[1],
  (several, key) AS key;

-- A single key is much faster to sort by on its own than in a struct.
CREATE MACRO _bare_key(key) AS
  _bare_key_case(_yes_or_no(typeof(struct_values(key)) LIKE '%,%'), key);

-- Buckets pay only where the average group has at least this many rows.
CREATE MACRO _rows_worth_bucketing() AS 200;

-- The `key`, `rows`, `weight` and `best` of each group of checked rows.
CREATE MACRO _quantiles_by(source, loss, q) AS TABLE
  WITH sizes AS MATERIALIZED (
    SELECT key, count(w) AS "rows", coalesce(fsum(w), 0) AS weight,
      any_value(y) AS one_y, last(y) AS other_y
    FROM query_table(source) GROUP BY key),
  route AS MATERIALIZED (SELECT avg("rows") >= _rows_worth_bucketing() AS by_buckets FROM sizes),
  group_centres AS (
    SELECT _bare_key(key) AS key, one_y AS centre,
      coalesce(abs(_minus(other_y, one_y)) / 8, 0) + 5e-324 AS near
    FROM sizes),
  counted_rows AS NOT MATERIALIZED (
    SELECT _bare_key(key) AS key, y, w, by_buckets FROM query_table(source), route WHERE w > 0),
  rows_to_bucket AS NOT MATERIALIZED (FROM counted_rows WHERE by_buckets),
  rows_to_sort AS (
    FROM _bucketed('rows_to_bucket', 'group_centres', loss, q)
    UNION ALL
    SELECT key, y, w FROM counted_rows WHERE NOT by_buckets),
  minimisers AS (
    SELECT key, min(y) AS low, max(y) AS high
    FROM _beside_q('rows_to_sort', loss, q, _tie())
    WHERE touches OR isnan(TRY_CAST(y AS DOUBLE))
    GROUP BY key)
  SELECT sizes.key, "rows", weight,
    _halfway(if(q = 1, high, low), if(q = 0, low, high), high) AS best
  FROM sizes LEFT JOIN minimisers ON _bare_key(sizes.key) IS NOT DISTINCT FROM minimisers.key;
