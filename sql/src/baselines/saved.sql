-- Reading a fitted baseline: a table from const_fit, or a file that Baseline.save wrote in format
-- 1.

-- A name with a folder or with Parquet's suffix is a file. Any other is a table.
CREATE MACRO _is_file(baseline) AS regexp_matches(baseline || '', '(?i)[/\\]|\.parquet$');

-- DuckDB reads a path as a glob, in which b[1].parquet would mean b1.parquet. A web address is
-- none.
CREATE MACRO _literal_path(path) AS
  if(regexp_matches(path || '', '^https?://'), path, regexp_replace(path, '[\[*?]', '[\0]', 'g'));

-- The baseline's rows, with its keys first and then the _baseline_columns.
CREATE MACRO _baseline_rows_case
  (is_file STRUCT(yes TEXT), baseline) AS TABLE (
    FROM read_parquet(_literal_path(baseline), hive_partitioning := false)),
  (is_file, baseline) AS TABLE (FROM query_table(baseline));

CREATE MACRO _key_count_case
  (listed STRUCT(no TEXT), keys) AS _is_passed(keys)::INT,
  (listed, keys) AS len(list_distinct(keys));

-- How many keys a call names.
CREATE MACRO _key_count(keys) AS _key_count_case(_yes_or_no(typeof(keys) = 'VARCHAR[]'), keys);

-- The text '#1, #2, ...'.
CREATE MACRO _first_positions(count) AS
  list_aggregate(['#' || _place FOR _place IN range(1, count + 1)], 'string_agg', ', ');

-- The `key` (a tuple), `level` and `constant` of each of a baseline's rows.
--
-- The columns are read by position. A file renames a key that is called like one of its own
-- columns, and DuckDB renames one that differs from another only in case. Columns of NULL pad the
-- table, so that a call with too many keys still binds, and reaches the check that explains it.
CREATE MACRO _saved_groups(baseline_rows, key_count) AS TABLE
  WITH _const_unpadded AS (FROM query_table(baseline_rows))
  FROM query(format(
    'SELECT row({}) AS key, TRY_CAST(#{} AS INT) AS level, #{} AS constant
    FROM (SELECT *{} FROM _const_unpadded)',
    if(key_count = 0, 'NULL', _first_positions(key_count)),
    key_count + list_position(_baseline_columns(), 'level'),
    key_count + list_position(_baseline_columns(), 'constant'),
    repeat(', NULL', key_count + len(_baseline_columns()))));

-- A file's checksum is the SHA-256 of its bytes, with zeros in the checksum's own place. The bytes
-- go through hex, since replace takes only text.
CREATE MACRO _checksum_field(checksum) AS hex('"sha256": "' || checksum || '"');

CREATE MACRO _checksum_of(content, stated) AS
  sha256(unhex(replace(hex(content), _checksum_field(stated), _checksum_field(repeat('0', 64)))));

CREATE MACRO _keys_problem(saved_names, names) AS CASE
  WHEN list_transform(saved_names, lambda _name: lower(_name)) <> names
    THEN format('has the keys {}; give those, in that order', saved_names)
END;

-- Why const_predict cannot serve the kind of baseline that a file's metadata describes, or NULL.
-- Parquet holds a duration as an integer, and DuckDB does not learn its unit.
CREATE MACRO _kind_problem(metadata, holds_integers) AS CASE
  WHEN (metadata ->> 'format') IS DISTINCT FROM '1'
    THEN concat('is of format ', metadata ->> 'format', ', such as one of crossed keys')
  WHEN _is_label_loss(metadata ->> 'loss') THEN 'holds labels'
  WHEN (metadata ->> 'offset') IS NOT NULL THEN 'was fitted with an offset'
  WHEN 'OBJECT' IN json_type(metadata, '$.by[*]') THEN 'has binned keys'
  WHEN holds_integers THEN 'holds durations'
END || ', and const_predict serves only numbers per nested keys. Any baseline can be run as a '
  || 'query, which Baseline.to_sql and `polars-const show --sql` write';

-- One row: the baseline's `key_names`, and any `problem` that keeps it from being served.
CREATE MACRO _description_case
  -- A file of release 0.2.0 states no checksum, so none is compared.
  (is_file STRUCT(yes TEXT), baseline, baseline_rows) AS TABLE (
    WITH described AS (
      SELECT CASE WHEN count(*) = 1 THEN decode(first(value)) END AS metadata
      FROM parquet_kv_metadata(_literal_path(baseline)) WHERE key = 'polars_const'),
    constants AS (
      SELECT bool_or(type = 'INT64' AND logical_type IS NULL) AS are_integers
      FROM parquet_schema(_literal_path(baseline)) WHERE name = 'constant')
    SELECT metadata ->> '$.by[*]' AS key_names,
      CASE
        WHEN metadata IS NULL THEN 'is not one saved baseline'
        WHEN _checksum_of(content, metadata ->> 'sha256') <> (metadata ->> 'sha256')
          THEN 'is a damaged baseline: it has changed since it was saved'
        ELSE _kind_problem(metadata, are_integers)
      END AS problem
    FROM described, constants, read_blob(_literal_path(baseline))),
  -- A copy of a saved file has no `prior`, and has lost the metadata that says what it holds.
  (is_file, baseline, baseline_rows) AS TABLE (
    WITH described AS (
      SELECT names, list_position(names, 'level') AS level_place
      FROM (SELECT (SELECT _field_names(struct_pack(*COLUMNS(*))) FROM query_table(baseline_rows)
        LIMIT 1) AS names))
    SELECT names[:level_place - 1] AS key_names,
      CASE
        WHEN names IS NULL THEN 'was fitted on no rows'
        WHEN names[level_place:][:len(_baseline_columns())] IS DISTINCT FROM _baseline_columns()
          THEN format('is not a table of const_fit, whose keys are followed by {}',
            _baseline_columns())
      END AS problem
    FROM described);
