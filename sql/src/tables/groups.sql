-- Numbers for the groups of nested keys, and for their parents.
--
-- A group of level d shares its first d keys, and its parent drops the last of them. Level 0 is all
-- rows. A row's own group has all the keys, and its "ancestors" are that group and those above it.

CREATE MACRO _is_nan_key(value) AS
  _type_name(value) IN ('DOUBLE', 'FLOAT') AND isnan(TRY_CAST(value AS DOUBLE));

CREATE MACRO _holds_nan_and_null(value, is_fitted) AS
  bool_or(is_fitted AND _is_nan_key(value)) OVER ()
  AND bool_or(is_fitted AND value IS NULL) OVER ();

-- One key's value, as it is matched. pandas has only NaN for a missing number, so NaN matches NULL,
-- unless the rows that are fitted on hold both.
CREATE MACRO _matchable(value, is_fitted) AS CASE
  WHEN _is_null_type(value) THEN NULL  -- No keys are written as NULL, or as an empty list.
  WHEN _is_nan_key(value) AND NOT _holds_nan_and_null(value, is_fitted) THEN NULL
  ELSE value
END;

-- For each distinct `key` of the source, its `group_id`, and the `depth`: the number of keys. The
-- source also has `is_fitted`, which says whether a row is fitted on.
--
-- The keys are sorted, so that the groups of every level are runs. `first_new_level` is the highest
-- level at which a key starts a new run, and is NULL if it matches the key before it.
CREATE MACRO _groups(source) AS TABLE
  WITH distinct_keys AS (
    SELECT key, bool_or(is_fitted) AS is_fitted FROM query_table(source) GROUP BY key),
  matchable_keys AS (
    SELECT key, _matchable(COLUMNS('^element.*'), is_fitted) AS '\0'
    FROM (SELECT *, unnest(struct_values(key)) FROM distinct_keys)),
  compared AS (
    SELECT key, row_number() OVER by_key AS place,
      COLUMNS('^element.*') IS DISTINCT FROM lag(COLUMNS('^element.*')) OVER by_key AS 'changes_\0'
    FROM (SELECT *, row(*COLUMNS('^element')) AS matchable_key FROM matchable_keys)
    WINDOW by_key AS (ORDER BY matchable_key ASC NULLS LAST)),
  runs AS (
    SELECT key, place,
      if(place = 1, 0, list_position([*COLUMNS('^changes')], true)) AS first_new_level,
      if(_is_keyless(key), 0, len([*COLUMNS('^changes')]))::INT AS depth
    FROM compared)
  SELECT key, first_new_level, depth,
    count(first_new_level) OVER (ORDER BY place ASC ROWS UNBOUNDED PRECEDING)::INT AS group_id
  FROM runs;

-- A row for each group of _groups and each `level`, with the number of its `ancestor` there and of
-- that ancestor's `parent`. The groups above the last level have negative numbers.
CREATE MACRO _ancestry(groups) AS TABLE
  WITH own_groups AS (
    SELECT group_id, first_new_level, depth
    FROM query_table(groups) WHERE first_new_level IS NOT NULL),
  ancestors AS MATERIALIZED (
    SELECT group_id, level,
      -count_if(level >= first_new_level)
        OVER (ORDER BY level ASC, group_id ASC ROWS UNBOUNDED PRECEDING)::INT AS ancestor
    FROM (SELECT *, unnest(range(depth))::INT AS level FROM own_groups)
    UNION ALL
    SELECT group_id, depth, group_id FROM own_groups)
  SELECT own.*, above.ancestor AS parent
  FROM ancestors own
  LEFT JOIN ancestors above ON own.group_id = above.group_id AND own.level = above.level + 1;
