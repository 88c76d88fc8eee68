-- polars_const for DuckDB: the best constant per group, for any loss.
-- Run these files in name order, in one session: cat sql/*.sql | duckdb -bail my.duckdb
-- They are one transaction, so an install that fails changes nothing.
-- To read the macros, start with 10_binder.sql.

BEGIN;

-- A check goes into a variable, because a bare SELECT would print an empty table.
SET VARIABLE _const_check = (
  SELECT error('polars_const needs DuckDB 2.0.1 or a later 2.x, and this is ' || version())
  WHERE regexp_extract_all(version(), '\d+')::BIGINT[] NOT BETWEEN [2, 0, 1] AND [3]);
RESET VARIABLE _const_check;
