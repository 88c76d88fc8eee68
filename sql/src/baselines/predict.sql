-- const_predict: the constants of a Baseline that Python saved, in format 1 of docs/reference/baselines.md.

-- Why a file with this metadata cannot serve rows with these keys, or NULL.
CREATE MACRO _baseline_problem(described, key) AS CASE
  WHEN described IS NULL THEN 'is not one saved baseline'
  WHEN (described ->> 'format') IS DISTINCT FROM '1' THEN concat('is of format ',
    described ->> 'format', ', and SQL reads only format 1, whose keys are nested, not crossed')
  WHEN _is_label_loss(described ->> 'loss') THEN 'holds labels, not numbers'
  WHEN (described ->> 'offset') IS NOT NULL THEN 'was fitted with an offset'
  WHEN 'OBJECT' IN json_type(described, '$.by[*]') THEN 'has binned keys'
  WHEN list_transform(described ->> '$.by[*]', lambda _name: lower(_name))
      <> if(_is_keyless(key), [], _key_names(key))
    THEN format('has the keys {}; give those, in that order', described ->> '$.by[*]')
END;

-- The key, level and constant of each saved group that had rows. The file adds _key to the name
-- of a key that is called like one of its own columns.
CREATE MACRO _saved_groups(path, keys) AS TABLE
  WITH padded AS (
    FROM read_parquet(path || '', hive_partitioning := false)
    UNION ALL BY NAME
    SELECT NULL AS level, NULL AS "rows", NULL AS weight, NULL AS constant, NULL AS score),
  named AS (
    SELECT COLUMNS('(?s)^(?:(level|rows|weight|constant|score)_key|(.*))$') AS '\1\2'
    FROM (
      SELECT (level, constant) AS "polars_const group",
        * EXCLUDE (level, "rows", weight, constant, score)
      FROM padded WHERE "rows" > 0))
  SELECT #1 AS key, #2[1] AS level, #2[2] AS constant
  FROM _with_nested_keys('named', keys);

-- For each key of `source`, the constant of its group, or else of its nearest saved parent.
CREATE MACRO _nearest_constants(source, saved, path) AS TABLE
  WITH all_keys AS (
    SELECT key FROM query_table(source) UNION ALL SELECT key FROM query_table(saved)),
  leaves AS MATERIALIZED (FROM _leaves('all_keys')),
  nodes AS MATERIALIZED (FROM _nodes('leaves')),
  constants AS (
    SELECT node,
      if(count(*) = 1, first(constant), error(path || ' holds a group twice')) AS constant
    FROM query_table(saved) JOIN leaves USING (key)
    LEFT JOIN nodes USING (leaf, level)  -- An inner join might be run first, on `level` alone.
    GROUP BY node)
  SELECT key, constant FROM leaves LEFT JOIN (
    SELECT leaf, arg_max(constant, level) AS constant
    FROM nodes JOIN constants USING (node) GROUP BY leaf) USING (leaf);

CREATE MACRO const_predict(source, baseline, keys := NULL) AS TABLE
  WITH _const_rows AS MATERIALIZED (FROM _with_nested_keys(source, keys)),
  _const_saved AS MATERIALIZED (FROM _saved_groups(baseline, keys)),
  _const_keys AS (SELECT #1 AS key FROM _const_rows),
  _const_file AS (
    SELECT CASE WHEN count(*) = 1 THEN decode(first(value)) END AS described
    FROM parquet_kv_metadata(baseline || '') WHERE key = 'polars_const'),
  _const_checks AS (
    SELECT coalesce(
      error(baseline || ' ' || _baseline_problem(described, key)),
      _check_families(key, (SELECT key FROM _const_saved LIMIT 1), baseline),
      _check_names((SELECT struct_pack(*COLUMNS(*)) FROM _const_rows LIMIT 1),
        ['constant']),
      CASE WHEN NOT EXISTS (FROM _const_saved WHERE level = 0)
        THEN error(baseline || ' was fitted on no rows') END)
    FROM _const_file, (SELECT (FROM _const_keys LIMIT 1) AS key)),
  _const_groups AS (FROM _const_saved WHERE (FROM _const_checks) IS NULL)
  SELECT r.* EXCLUDE "polars_const keys", c.constant
  FROM _const_rows r
  LEFT JOIN _nearest_constants('_const_keys', '_const_groups', baseline) c
    ON r."polars_const keys" = c.key
  WHERE (FROM _const_checks) IS NULL;

COMMENT ON MACRO TABLE const_predict IS
  'A table''s rows with `constant`, from a saved Baseline. An unseen group takes its parent''s.';
