-- const_best_by: const_best as a whole query. Its sorts and hash tables spill to disk, where an
-- aggregate's lists cannot. `source` is the name of a table of the keys, _const_y and _const_w.

CREATE MACRO _const_key_names(list STRUCT(no TEXT), keys) AS [keys],
  (list, keys) AS keys;

CREATE MACRO _const_fields(packed) AS list_transform(
  list_filter(struct_keys(packed), lambda _field: _field <> '_const_none'),
  lambda _field: lower(_field));

-- DuckDB would give the name to the key, and a query for the result's column would read that.
CREATE MACRO _const_check_names(keys, taken) AS error('the result has its own column '
  || list_intersect(_const_fields(keys), taken)[1] || '; rename that key in a subquery');

-- Quoted, a column's name would be one value for every row.
CREATE MACRO _const_unquoted(role, x) AS _const_then(
  error(CASE WHEN _const_is_constant(x) AND _const_type(x) LIKE 'VARCHAR%'
    THEN concat(role, ' is the text ''', x::TEXT, '''; name a column without single quotes') END),
  x);

-- Text in `keys` names columns. An expression of columns has no type outside its query, and that
-- selects the typed overload.
CREATE MACRO const__read(named STRUCT(no TEXT), source, y, keys, w) AS TABLE (
    SELECT keys, _const_unquoted('y', y) AS _const_y, w AS _const_w FROM query_table(source)),
  (named, source, y, keys, w) AS TABLE (
    SELECT COLUMNS(_const_key_names(_const_on_whether(_const_is_list(keys)), keys)),
      _const_unquoted('y', y) AS _const_y, w AS _const_w
    FROM query_table(source));

-- The rows after their checks. Those that do not count have no weight.
CREATE MACRO const__checked(source, loss, k) AS TABLE
  SELECT * REPLACE (_const_then(
    _const_check(loss, _const_call_problem('best', loss, _const_y, _const_w,
      _const_omitted(), _const_omitted(), _const_omitted(), k)),
    _const_check_y(loss, _const_y, _const_w, k),
    _const_if_used(_const_w::DOUBLE, _const_y, _const_w)) AS _const_w)
  FROM query_table(source);

CREATE MACRO _const_finite_total(loss, total) AS CASE
  WHEN isfinite(total) THEN total
  WHEN total IS NOT NULL THEN _const_fail(loss, 'the total weight must be finite', 'inf')
END;

CREATE MACRO _const_total(loss, w) AS coalesce(_const_finite_total(loss, fsum(w)), 0);

-- The keys as one value, to join and sort by. One key is much faster bare than in a tuple.
CREATE MACRO _const_key_by(several STRUCT(no TEXT), keys) AS keys[1], (several, keys) AS keys;
CREATE MACRO _const_key(keys) AS _const_key_by(_const_on_whether(typeof(keys) LIKE '%,%'), keys);

CREATE MACRO const__keyed(source) AS TABLE
  SELECT * REPLACE (_const_key(_const_key) AS _const_key) FROM (
    SELECT *, row(*COLUMNS(* EXCLUDE (_const_y, _const_w))) AS _const_key FROM query_table(source));

-- Labels.

CREATE MACRO const__label_totals(source, loss) AS TABLE
  SELECT * EXCLUDE (_const_w), _const_total(loss, _const_w) AS _const_w, count(_const_w) AS _const_n
  FROM query_table(source) GROUP BY ALL;

-- The least label whose total ties with the greatest. A join finds it faster than lists do.
CREATE MACRO const__modes(source, loss) AS TABLE
  WITH _const_totals AS (SELECT * EXCLUDE (_const_n) FROM const__label_totals(source, loss)),
  _const_keyed AS MATERIALIZED (FROM const__keyed('_const_totals')),
  _const_bars AS (
    SELECT _const_key AS _const_group, max(_const_w) - sum(1e-14 * _const_w) AS _const_top
    FROM _const_keyed GROUP BY ALL)
  SELECT * EXCLUDE (_const_y, _const_w, _const_key, _const_group, _const_top),
    min(CASE WHEN _const_w > 0 THEN _const_y END) AS best
  FROM _const_keyed JOIN _const_bars ON _const_key IS NOT DISTINCT FROM _const_group
  WHERE _const_w >= _const_top
  GROUP BY ALL;

-- Quantiles. Inside, a table has the columns key, y and w.

-- Whether each row's stretch of its group's cumulative weight comes within `slack` of q, and
-- whether it ends below q.
CREATE MACRO const__touching(source, loss, q, slack) AS TABLE
  SELECT * EXCLUDE (upto, total), upto / total < q AS below,
    upto / total >= q - slack AND (upto - w) / total < q + slack AS touches
  FROM (
    SELECT *, fsum(w) OVER (PARTITION BY key ORDER BY y ASC ROWS UNBOUNDED PRECEDING) AS upto,
      _const_finite_total(loss, fsum(w) OVER (PARTITION BY key)) AS total
    FROM query_table(source));

-- Four buckets to each doubling of the distance from a value of the group. That keeps the order of
-- any doubles, whatever their scale or offset. Distances far below `near` share a bucket.
CREATE MACRO _const_bucket(distance, near) AS
  sign(distance) * floor(4 * log2(abs(distance) + near) + 5000);

-- Fewer rows with the same quantile: the buckets on either side of q become one row. `centres`
-- has a value of each group, and a distance that is small within it.
CREATE MACRO const__narrowed(source, centres, loss, q) AS TABLE
  WITH _const_buckets AS (
    SELECT r.key, min(y) AS y, fsum(w) AS w
    FROM query_table(source) r JOIN query_table(centres) c ON r.key IS NOT DISTINCT FROM c.key
    GROUP BY r.key, _const_bucket(_const_minus(y, centre), near)),
  _const_marked AS MATERIALIZED (FROM const__touching('_const_buckets', loss, q, 1e-13)),
  _const_spans AS (
    SELECT key, min(y) FILTER (touches) AS low, min(y) FILTER (NOT touches AND NOT below) AS beyond
    FROM _const_marked GROUP BY key)
  SELECT key, if(below, min(y), max(y)) AS y, fsum(w) AS w
  FROM _const_marked WHERE NOT touches GROUP BY key, below
  UNION ALL
  SELECT r.key, y, fsum(w)
  FROM query_table(source) r JOIN _const_spans s ON r.key IS NOT DISTINCT FROM s.key
  WHERE CASE WHEN y >= low THEN y < beyond OR beyond IS NULL END  -- A range join is slower.
  GROUP BY r.key, y;

-- The keys, _const_key, rows, weight and best. Buckets pay only where groups are large.
CREATE MACRO const__quantiles(source, loss, q) AS TABLE
  WITH _const_groups AS MATERIALIZED (
    SELECT first(COLUMNS(* EXCLUDE (_const_y, _const_w, _const_key))), _const_key,
      count(_const_w) AS _const_n,
      coalesce(fsum(_const_w), 0) AS _const_all,
      any_value(_const_y) AS _const_centre, last(_const_y) AS _const_other
    FROM query_table(source) GROUP BY _const_key),
  _const_plan AS MATERIALIZED (SELECT avg(_const_n) >= 200 AS large FROM _const_groups),
  _const_centres AS (
    SELECT _const_key AS key, _const_centre AS centre,
      coalesce(abs(_const_minus(_const_other, _const_centre)) / 8, 0) + 5e-324 AS near
    FROM _const_groups),
  _const_counted AS NOT MATERIALIZED (
    SELECT _const_key AS key, _const_y AS y, _const_w AS w
    FROM query_table(source) WHERE _const_w > 0),
  _const_large AS NOT MATERIALIZED (SELECT key, y, w FROM _const_counted, _const_plan WHERE large),
  _const_few AS (
    FROM const__narrowed('_const_large', '_const_centres', loss, q)
    UNION ALL
    SELECT key, y, w FROM _const_counted, _const_plan WHERE NOT large),
  _const_cuts AS (
    SELECT key AS _const_group, _const_between_cuts(_const_on_whether(_const_is_time(low)),
      if(q = 1, high, low), if(q = 0, low, high), high) AS _const_best
    FROM (
      SELECT key, min(y) AS low, max(y) AS high FROM const__touching('_const_few', loss, q, 1e-14)
      WHERE touches OR isnan(TRY_CAST(y AS DOUBLE)) GROUP BY key))
  SELECT * EXCLUDE (_const_centre, _const_other, _const_group)
  FROM _const_groups LEFT JOIN _const_cuts ON _const_key IS NOT DISTINCT FROM _const_group;

CREATE MACRO _const_sortable(times STRUCT(no TEXT), y) AS _const_ranked(y), (times, y) AS y;

CREATE MACRO const__ranked(source, loss, k) AS TABLE
  WITH _const_clean AS (FROM const__checked(source, loss, k))
  SELECT * REPLACE (CASE WHEN _const_w > 0 THEN
    _const_sortable(_const_on_whether(_const_is_time(_const_y)), _const_y) END AS _const_y)
  FROM const__keyed('_const_clean');

-- Any loss, by the aggregates. _const_n is the number of rows that a row stands for.

CREATE MACRO const__bests(details STRUCT(no TEXT), source, loss, k) AS TABLE (
    SELECT * EXCLUDE (_const_y, _const_w, _const_n),
      _const_call('best', loss, _const_y, _const_w, k) AS best
    FROM query_table(source) GROUP BY ALL),
  (details, source, loss, k) AS TABLE (
    SELECT * EXCLUDE (_const_y, _const_w, _const_n),
      coalesce(sum(_const_if_used(_const_n, _const_y, _const_w)), 0)::BIGINT AS "rows",
      coalesce(fsum(_const_if_used(TRY_CAST(_const_w AS DOUBLE), _const_y, _const_w)), 0) AS weight,
      _const_call('best', loss, _const_y, _const_w, k) AS best,
      _const_call('score', loss, _const_y, _const_w, k) AS score
    FROM query_table(source) GROUP BY ALL);

CREATE MACRO const__best_by(how STRUCT(aggregate TEXT), source, loss, k, details) AS TABLE (
    WITH _const_each AS (SELECT *, 1 AS _const_n FROM query_table(source))
    FROM const__bests(_const_on_whether(details), '_const_each', loss, k)),
  (how STRUCT(tally TEXT), source, loss, k, details) AS TABLE (
    WITH _const_clean AS (FROM const__checked(source, loss, k)),
    _const_totals AS (FROM const__label_totals('_const_clean', loss))
    FROM const__bests(_const_on_whether(details), '_const_totals', loss, k)),
  (how STRUCT(mode TEXT), source, loss, k, details) AS TABLE (
    WITH _const_clean AS (FROM const__checked(source, loss, k))
    FROM const__modes('_const_clean', loss)),
  (how STRUCT(quantile TEXT), source, loss, k, details) AS TABLE (
    WITH _const_ranks AS MATERIALIZED (FROM const__ranked(source, loss, k))
    SELECT * EXCLUDE (_const_key, _const_n, _const_all) RENAME (_const_best AS best)
    FROM const__quantiles('_const_ranks', loss, coalesce(_const_doubles(k)['q'], 0.5))),
  (how STRUCT(scored_quantile TEXT), source, loss, k, details) AS TABLE (
    WITH _const_ranks AS MATERIALIZED (FROM const__ranked(source, loss, k)),
    _const_found AS MATERIALIZED (
      FROM const__quantiles('_const_ranks', loss, coalesce(_const_doubles(k)['q'], 0.5))),
    _const_scores AS (
      SELECT r._const_key AS _const_group,
        _const_score(loss, _const_y, _const_w, _const_best, _const_omitted(), k) AS _const_score
      FROM _const_ranks r JOIN _const_found f ON r._const_key IS NOT DISTINCT FROM f._const_key
      GROUP BY ALL)
    SELECT * EXCLUDE (_const_key, _const_group)
      RENAME (_const_n AS "rows", _const_all AS weight, _const_best AS best, _const_score AS score)
    FROM _const_found JOIN _const_scores ON _const_key IS NOT DISTINCT FROM _const_group);

-- The aggregates also refuse an unknown loss, and costs that are no matrix.
CREATE MACRO _const_table_route(loss, k, details) AS CASE
  WHEN _const_is_list(k['q']) THEN 'aggregate'
  WHEN _const_solver(loss) = 'quantile' THEN if(details, 'scored_quantile', 'quantile')
  WHEN _const_solver(loss) = 'mode' AND NOT details THEN 'mode'
  WHEN _const_on_labels(loss) AND _const_verb_problem('best', loss, _const_omitted(), k) IS NULL
    THEN 'tally'
  ELSE 'aggregate'
END;

CREATE MACRO const__best_of(source, y, loss, keys, w, k, details) AS TABLE
  WITH _const_rows AS (
    FROM const__read(_const_on_whether(typeof(keys) LIKE 'VARCHAR%'), source, y, keys, w) _const_row
    WHERE CASE WHEN details
      THEN _const_check_names(_const_row, ['rows', 'weight', 'best', 'score']) END IS NULL)
  FROM const__best_by(
    _const_on(_const_table_route(loss, k, details)), '_const_rows', loss, k, details);

CREATE MACRO const_best_by(source, y, loss, keys, weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL,
  details := false
) AS TABLE FROM const__best_of(source, y, loss, keys, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs}, details);

COMMENT ON MACRO TABLE const_best_by IS
  'The keys and `best` per group of a table; with details := true, rows, weight and score too.';
