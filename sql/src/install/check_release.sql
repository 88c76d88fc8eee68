-- Every install starts here: the macros rest on features of DuckDB 2.0.1.

-- A check goes into a variable, because a bare SELECT would print an empty table.
SET VARIABLE _const_check = (
  SELECT error('polars_const needs DuckDB 2.0.1 or a later 2.x, and this is ' || version())
  WHERE regexp_extract_all(version(), '\d+')::BIGINT[] NOT BETWEEN [2, 0, 1] AND [3]);
RESET VARIABLE _const_check;
