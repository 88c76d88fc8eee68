-- const_best_by: const_best as a whole query. Its sorts and hash tables spill to disk, where an
-- aggregate's lists cannot. Below, `source` names a table of key, y and w.

-- The rows after their checks. Those that do not count have no weight.
CREATE MACRO _checked_rows(source, loss, params) AS TABLE
  SELECT key, y, _checked(
    _raise(loss, _call_problem('best', loss, y, w, _omitted(), _omitted(), _omitted(), params)),
    _check_target(loss, y, w, params),
    _if_counted(w::DOUBLE, y, w)) AS w
  FROM query_table(source);

-- Labels.

-- A row for each group and label, which stands for `size` rows.
CREATE MACRO _label_totals(source, loss, params) AS TABLE
  SELECT key, y, _total_weight(loss, checked.w) AS w, count(checked.w) AS size
  FROM _checked_rows(source, loss, params) checked
  GROUP BY key, y;

-- The least label whose total ties with the greatest. A join finds it faster than lists do.
CREATE MACRO _modes_by(source, loss, params) AS TABLE
  WITH totals AS MATERIALIZED (FROM _label_totals(source, loss, params)),
  ties AS (SELECT key, max(w) - sum(_tie() * w) AS least_tied FROM totals GROUP BY key)
  SELECT key, min(y) FILTER (w > 0) AS best
  FROM totals JOIN ties USING (key)
  WHERE w >= least_tied
  GROUP BY key;

-- Quantiles.

CREATE MACRO _sortable_case
  (times STRUCT(no TEXT), y) AS _nan_unless_finite(y),
  (times, y) AS y;

CREATE MACRO _sortable_rows(source, loss, params) AS TABLE
  SELECT key, w, CASE WHEN w > 0 THEN _sortable_case(_yes_or_no(_is_time(y)), y) END AS y
  FROM _checked_rows(source, loss, params);

-- The median has no q.
CREATE MACRO _q_of(params) AS coalesce(_as_doubles(params)['q'], 0.5);

-- Any loss, by the aggregates. A row of the source stands for `size` rows.
CREATE MACRO _aggregated_case
  (details STRUCT(no TEXT), source, loss, params) AS TABLE (
    SELECT key, _call('best', loss, y, w, params) AS best FROM query_table(source) GROUP BY key),
  (details, source, loss, params) AS TABLE (
    SELECT key,
      coalesce(sum(_if_counted(size, y, w)), 0)::BIGINT AS "rows",
      coalesce(fsum(_if_counted(TRY_CAST(w AS DOUBLE), y, w)), 0) AS weight,
      _call('best', loss, y, w, params) AS best,
      _call('score', loss, y, w, params) AS score
    FROM query_table(source) GROUP BY key);

CREATE MACRO _best_by_case
  (how STRUCT(aggregate TEXT), source, loss, params, details) AS TABLE (
    WITH single_rows AS (SELECT *, 1 AS size FROM query_table(source))
    FROM _aggregated_case(_yes_or_no(details), 'single_rows', loss, params)),
  (how STRUCT(tally TEXT), source, loss, params, details) AS TABLE (
    WITH totals AS (FROM _label_totals(source, loss, params))
    FROM _aggregated_case(_yes_or_no(details), 'totals', loss, params)),
  (how STRUCT(mode TEXT), source, loss, params, details) AS TABLE (
    FROM _modes_by(source, loss, params)),
  (how STRUCT(quantile TEXT), source, loss, params, details) AS TABLE (
    WITH sortable AS MATERIALIZED (FROM _sortable_rows(source, loss, params))
    SELECT key, best FROM _quantiles_by('sortable', loss, _q_of(params))),
  (how STRUCT(scored_quantile TEXT), source, loss, params, details) AS TABLE (
    WITH sortable AS MATERIALIZED (FROM _sortable_rows(source, loss, params)),
    quantiles AS MATERIALIZED (FROM _quantiles_by('sortable', loss, _q_of(params))),
    scores AS (
      SELECT key, _group_score(loss, y, w, best, _omitted(), params) AS score
      FROM sortable JOIN quantiles USING (key) GROUP BY key)
    FROM quantiles JOIN scores USING (key));

-- Costs that are no matrix go to the aggregates, which refuse them.
CREATE MACRO _best_by_route(loss, params, details) AS CASE
  WHEN _is_list(params['q']) THEN 'aggregate'
  WHEN _solver(loss) = 'quantile' THEN if(details, 'scored_quantile', 'quantile')
  WHEN _solver(loss) = 'mode' AND NOT details THEN 'mode'
  WHEN _is_label_loss(loss) AND _verb_problem('best', loss, _omitted(), params) IS NULL THEN 'tally'
  ELSE 'aggregate'
END;

-- Here `source` is the user's table, and `target` and `weight` are expressions of its columns.
CREATE MACRO _best_by_steps(source, target, loss, keys, weight, params, details) AS TABLE
  WITH _const_rows (key, y, w) AS (
    SELECT #1, _unquoted('y', target), weight FROM _with_keys(source, keys))
  SELECT unnest(key), * EXCLUDE key
  FROM _best_by_case(
    _word_type(_best_by_route(loss::TEXT, params, details)), '_const_rows', loss, params, details)
  WHERE _check_names(key, if(details, ['rows', 'weight', 'best', 'score'], ['best'])) IS NULL;

CREATE MACRO const_best_by(source, y, loss, keys, weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL,
  details := false
) AS TABLE FROM _best_by_steps(_unless(_loss_problem(loss), source), y, loss, keys, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs}, details);

COMMENT ON MACRO TABLE const_best_by IS
  'The keys and `best` per group of a table; with details := true, rows, weight and score too.';
