-- const_best_by: const_best as a whole query. Its sorts and hash tables spill to disk, where an
-- aggregate's lists cannot. `source` names a table of key, y and w.

-- The rows after their checks. Those that do not count have no weight.
CREATE MACRO _checked_rows(source, loss, k) AS TABLE
  SELECT key, y, _checked(
    _raise(loss, _call_problem('best', loss, y, w,
      _omitted(), _omitted(), _omitted(), k)),
    _check_y(loss, y, w, k),
    _if_used(w::DOUBLE, y, w)) AS w
  FROM query_table(source);

-- Labels.

-- A row for each group and label, which stands for `size` rows.
CREATE MACRO _label_totals(source, loss, k) AS TABLE
  SELECT key, y, _total(loss, r.w) AS w, count(r.w) AS size
  FROM _checked_rows(source, loss, k) r GROUP BY key, y;

-- The least label whose total ties with the greatest. A join finds it faster than lists do.
CREATE MACRO _group_modes(source, loss, k) AS TABLE
  WITH totals AS MATERIALIZED (FROM _label_totals(source, loss, k))
  SELECT key, min(y) FILTER (w > 0) AS best
  FROM totals JOIN (SELECT key, max(w) - sum(1e-14 * w) AS top FROM totals GROUP BY key) USING (key)
  WHERE w >= top GROUP BY key;

-- Quantiles.

-- Whether each row's stretch of its group's cumulative weight comes within `slack` of q, and
-- whether it ends below q.
CREATE MACRO _touching(source, loss, q, slack) AS TABLE
  SELECT key, y, w, upto / total < q AS below,
    upto / total >= q - slack AND (upto - w) / total < q + slack AS touches
  FROM (
    SELECT *, fsum(w) OVER (PARTITION BY key ORDER BY y ASC ROWS UNBOUNDED PRECEDING) AS upto,
      _finite_total(loss, fsum(w) OVER (PARTITION BY key)) AS total
    FROM query_table(source));

-- Four buckets to each doubling of the distance from a value of the group. That keeps the order of
-- any doubles, whatever their scale or offset. Distances far below `near` share a bucket.
CREATE MACRO _bucket(distance, near) AS
  sign(distance) * floor(4 * log2(abs(distance) + near) + 5000);

-- Fewer rows with the same quantile: the buckets on either side of q become one row. `centres`
-- has a value of each group, and a distance that is small within it.
CREATE MACRO _bucketed(source, centres, loss, q) AS TABLE
  WITH buckets AS (
    SELECT r.key, min(y) AS y, fsum(w) AS w
    FROM query_table(source) r JOIN query_table(centres) c ON r.key IS NOT DISTINCT FROM c.key
    GROUP BY r.key, _bucket(_minus(y, centre), near)),
  marked AS MATERIALIZED (FROM _touching('buckets', loss, q, 1e-13)),
  spans AS (
    SELECT key, min(y) FILTER (touches) AS low, min(y) FILTER (NOT touches AND NOT below) AS beyond
    FROM marked GROUP BY key)
  SELECT key, if(below, min(y), max(y)) AS y, fsum(w) AS w
  FROM marked WHERE NOT touches GROUP BY key, below
  UNION ALL
  SELECT r.key, y, fsum(w)
  FROM query_table(source) r JOIN spans s ON r.key IS NOT DISTINCT FROM s.key
  WHERE CASE WHEN y >= low THEN y < beyond OR beyond IS NULL END  -- A range join is slower.
  GROUP BY r.key, y;

-- One key is much faster to sort by bare than in a struct.
CREATE MACRO _bare_key_case(several STRUCT(no TEXT), key) AS
  struct_values(key)[1],
  (several, key) AS key;

CREATE MACRO _bare_key(key) AS
  _bare_key_case(_yes_or_no(typeof(struct_values(key)) LIKE '%,%'), key);

CREATE MACRO _sortable(times STRUCT(no TEXT), y) AS
  _nan_unless_finite(y),
  (times, y) AS y;

CREATE MACRO _sortable_rows(source, loss, k) AS TABLE
  SELECT key, w,
    CASE WHEN w > 0 THEN _sortable(_yes_or_no(_is_time(y)), y) END AS y
  FROM _checked_rows(source, loss, k);

-- The median has no q.
CREATE MACRO _q_of(k) AS coalesce(_double_parameters(k)['q'], 0.5);

-- The key, rows, weight and best of each group. Buckets pay only where groups are large.
CREATE MACRO _group_quantiles(source, loss, q) AS TABLE
  WITH sizes AS MATERIALIZED (
    SELECT key, count(w) AS "rows", coalesce(fsum(w), 0) AS weight, any_value(y) AS centre,
      last(y) AS other
    FROM query_table(source) GROUP BY key),
  route AS MATERIALIZED (SELECT avg("rows") >= 200 AS large FROM sizes),
  centres AS (
    SELECT _bare_key(key) AS key, centre,
      coalesce(abs(_minus(other, centre)) / 8, 0) + 5e-324 AS near
    FROM sizes),
  counted AS NOT MATERIALIZED (
    SELECT _bare_key(key) AS key, y, w, large FROM query_table(source), route WHERE w > 0),
  in_large AS NOT MATERIALIZED (FROM counted WHERE large),
  few AS (
    FROM _bucketed('in_large', 'centres', loss, q)
    UNION ALL
    SELECT key, y, w FROM counted WHERE NOT large),
  cuts AS (
    SELECT key, min(y) AS low, max(y) AS high FROM _touching('few', loss, q, 1e-14)
    WHERE touches OR isnan(TRY_CAST(y AS DOUBLE)) GROUP BY key)
  SELECT sizes.key, "rows", weight, _between_cuts(
    _yes_or_no(_is_time(low)),
    if(q = 1, high, low), if(q = 0, low, high), high) AS best
  FROM sizes LEFT JOIN cuts ON _bare_key(sizes.key) IS NOT DISTINCT FROM cuts.key;

-- Any loss, by the aggregates. A row stands for `size` rows.
CREATE MACRO _aggregated(details STRUCT(no TEXT), source, loss, k) AS TABLE (
    SELECT key, _call('best', loss, y, w, k) AS best
    FROM query_table(source) GROUP BY key),
  (details, source, loss, k) AS TABLE (
    SELECT key, coalesce(sum(_if_used(size, y, w)), 0)::BIGINT AS "rows",
      coalesce(fsum(_if_used(TRY_CAST(w AS DOUBLE), y, w)), 0) AS weight,
      _call('best', loss, y, w, k) AS best, _call('score', loss, y, w, k) AS score
    FROM query_table(source) GROUP BY key);

CREATE MACRO _table_case(how STRUCT(aggregate TEXT), source, loss, k, details
) AS TABLE (
    WITH each_row AS (SELECT *, 1 AS size FROM query_table(source))
    FROM _aggregated(_yes_or_no(details), 'each_row', loss, k)),
  (how STRUCT(tally TEXT), source, loss, k, details) AS TABLE (
    WITH totals AS (FROM _label_totals(source, loss, k))
    FROM _aggregated(_yes_or_no(details), 'totals', loss, k)),
  (how STRUCT(mode TEXT), source, loss, k, details) AS TABLE (
    FROM _group_modes(source, loss, k)),
  (how STRUCT(quantile TEXT), source, loss, k, details) AS TABLE (
    WITH sortable AS MATERIALIZED (FROM _sortable_rows(source, loss, k))
    SELECT key, best FROM _group_quantiles('sortable', loss, _q_of(k))),
  (how STRUCT(scored_quantile TEXT), source, loss, k, details) AS TABLE (
    WITH sortable AS MATERIALIZED (FROM _sortable_rows(source, loss, k)),
    found AS MATERIALIZED (FROM _group_quantiles('sortable', loss, _q_of(k)))
    FROM found JOIN (
      SELECT key, _group_score(loss, y, w, best, _omitted(), k) AS score
      FROM sortable JOIN found USING (key) GROUP BY key) USING (key));

-- The aggregates also refuse an unknown loss, and costs that are no matrix.
CREATE MACRO _table_route(loss, k, details) AS CASE
  WHEN _is_list(k['q']) THEN 'aggregate'
  WHEN _solver(loss) = 'quantile' THEN if(details, 'scored_quantile', 'quantile')
  WHEN _solver(loss) = 'mode' AND NOT details THEN 'mode'
  WHEN _is_label_loss(loss)
    AND _verb_problem('best', loss, _omitted(), k) IS NULL THEN 'tally'
  ELSE 'aggregate'
END;

CREATE MACRO _best_table(source, target, loss, keys, weight, k, details
) AS TABLE
  WITH _const_rows (key, y, w) AS (
    SELECT #1, _unquoted('y', target), weight FROM _with_keys(source, keys))
  SELECT unnest(key), * EXCLUDE key
  FROM _table_case(
    _word_type(_table_route(loss, k, details)), '_const_rows', loss, k, details)
  WHERE _check_names(key,
    if(details, ['rows', 'weight', 'best', 'score'], ['best'])) IS NULL;

CREATE MACRO const_best_by(source, y, loss, keys, weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL,
  details := false
) AS TABLE FROM _best_table(source, y, loss, keys, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs}, details);

COMMENT ON MACRO TABLE const_best_by IS
  'The keys and `best` per group of a table; with details := true, rows, weight and score too.';
