-- const_predict: a table's rows, each with the constant of its group in a fitted baseline.

-- For each `key` of the source, the `constant` of its group, or else of its nearest parent that the
-- baseline has one for. In that case it is a `fallback`.
CREATE MACRO _nearest_constants(source, saved, key_count, baseline) AS TABLE
  WITH all_keys AS (
    SELECT key, false AS is_fitted FROM query_table(source)
    UNION ALL
    SELECT key, level = key_count FROM query_table(saved)),
  all_groups AS MATERIALIZED (FROM _groups('all_keys')),
  all_ancestry AS MATERIALIZED (FROM _ancestry('all_groups')),
  constants AS (
    SELECT ancestor,
      if(count(*) = 1, first(constant), error(baseline || ' holds a group twice')) AS constant
    FROM query_table(saved) saved_row JOIN all_groups USING (key)
    LEFT JOIN all_ancestry USING (group_id, level)  -- An inner join might run first, on `level`.
    WHERE saved_row.constant IS NOT NULL
    GROUP BY ancestor),
  nearest AS (
    SELECT group_id, arg_max(constant, level) AS constant, max(level) < key_count AS fallback
    FROM all_ancestry JOIN constants USING (ancestor)
    GROUP BY group_id)
  SELECT key, constant, fallback FROM all_groups LEFT JOIN nearest USING (group_id);

-- Refuses a baseline that cannot serve these rows, whose first column is their key.
CREATE MACRO _check_serving(keyed_rows, baseline, baseline_rows, saved, details) AS TABLE
  WITH first_row AS (
    SELECT #1 AS key, struct_pack(*COLUMNS(*)) AS whole_row FROM query_table(keyed_rows) LIMIT 1)
  SELECT coalesce(
    error(baseline || ' ' || coalesce(
      problem,
      _keys_problem(key_names, CASE
        WHEN key IS NOT NULL THEN if(_is_keyless(key), [], _field_names(key))
      END),
      CASE WHEN NOT EXISTS (FROM query_table(saved) WHERE level = 0 AND constant IS NOT NULL)
        THEN 'was fitted on no rows'
      END)),
    _check_key_types(key, (SELECT key FROM query_table(saved) LIMIT 1), baseline),
    _check_names(whole_row, if(details, ['constant', 'fallback'], ['constant'])))
  FROM _description_case(_yes_or_no(_is_file(baseline)), baseline, baseline_rows)
  LEFT JOIN first_row ON true;

CREATE MACRO _added_columns_case
  (details STRUCT(yes TEXT), constants) AS TABLE (FROM query_table(constants)),
  (details, constants) AS TABLE (SELECT * EXCLUDE fallback FROM query_table(constants));

CREATE MACRO const_predict(source, baseline, keys := NULL, details := false) AS TABLE
  WITH _const_rows AS MATERIALIZED (FROM _with_nested_keys(source, keys)),
  _const_baseline AS MATERIALIZED (
    FROM _baseline_rows_case(_yes_or_no(_is_file(baseline)), baseline)),
  _const_saved AS MATERIALIZED (FROM _saved_groups('_const_baseline', _key_count(keys))),
  _const_checks AS MATERIALIZED (
    FROM _check_serving('_const_rows', baseline, '_const_baseline', '_const_saved', details)),
  _const_checked AS (FROM _const_saved WHERE (FROM _const_checks) IS NULL),
  _const_keys AS (
    SELECT struct_values(#1) AS key FROM _const_rows WHERE (FROM _const_checks) IS NULL),
  _const_constants AS (
    FROM _nearest_constants('_const_keys', '_const_checked', _key_count(keys), baseline))
  SELECT own.* EXCLUDE "polars_const keys", added.* EXCLUDE key
  FROM _const_rows own
  LEFT JOIN _added_columns_case(_yes_or_no(details), '_const_constants') added
    ON struct_values(own."polars_const keys") = added.key
  WHERE (FROM _const_checks) IS NULL;

COMMENT ON MACRO TABLE const_predict IS
  'A table''s rows with `constant`, from const_fit or a file; details := true adds `fallback`.';
