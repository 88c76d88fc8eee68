-- What a stored install needs, and a temporary one does not.

-- An older format would take the macros, and the releases that it is for could then not open it.
SET VARIABLE _const_check = (
  SELECT error(concat(
    'polars_const: stored macros need storage version v2.0.0, and ', database_name, ' has ',
    tags['storage_version'], '. Load them for one session with `polars-const sql --temp` or ',
    'const.register(con), or COPY FROM DATABASE to a new file.'))
  FROM duckdb_databases()
  WHERE database_name = current_database()
    AND regexp_extract_all(tags['storage_version'], '\d+')::BIGINT[] < [2]);

-- IMPORT DATABASE looks for a macro's helpers in main alone, and restores no table if that fails.
SET VARIABLE _const_check = (
  SELECT error('polars_const must be stored in the schema main, which every other schema searches; '
    || 'the current one is ' || current_schema())
  WHERE current_schema() <> 'main');

-- A bare name would reach those macros: to drop them, or to call them from the new ones.
SET VARIABLE _const_check = (
  SELECT error(concat('polars_const is already in ', database_name, '.', schema_name,
    ', which this session also searches. Use a new session, or remove it there first.'))
  FROM duckdb_functions()
  WHERE function_name = 'const_best' AND in_search_path(database_name, schema_name)
    AND (database_name, schema_name) <> (current_database(), current_schema()));

-- DuckDB will not replace a macro that another is recorded to depend on.
SET VARIABLE _const_check = (
  SELECT error('polars_const could never be upgraded; SET enable_macro_dependencies = false first')
  WHERE current_setting('enable_macro_dependencies'));
RESET VARIABLE _const_check;
