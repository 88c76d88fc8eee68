-- Everything that rests on how DuckDB binds a macro. The other files only use these tricks, and the
-- check at the end of this one stops an install on a DuckDB where they no longer work.

-- Overloads as a switch.
--
-- DuckDB binds every branch of a CASE, but only the chosen overload of a macro. So a word is turned
-- into a type, and a call plans just its own solver and has that solver's result type:
--
--   CREATE MACRO f(how STRUCT(mean TEXT), y) AS avg(y), (how STRUCT(mode TEXT), y) AS mode(y);
--   SELECT f(_word_type('mode'), label) FROM t;
--
-- A switch on a loss, solver or link has no untyped overload, so a forgotten case is an error.
-- A word that does not bind has no type, and DuckDB then takes the only typed overload. That is so
-- for a misspelt column, and for any column in the arguments of a table macro.

-- The constant 'mean' as a value of type STRUCT(mean TEXT): regexp_extract names its fields after
-- a list of words. The word must be known, and in CREATE MACRO it is not yet. But that leaves a
-- body unbound once it meets `argument || ''` or typeof(argument), so every word comes through one.
CREATE MACRO _word_type(word) AS regexp_extract('', '()', [word || '']);

-- The switch for a constant condition: a value of type STRUCT(yes TEXT) or STRUCT(no TEXT).
CREATE MACRO _yes_or_no(test) AS
  _word_type(CASE test || '' WHEN 'true' THEN 'yes' ELSE 'no' END);

-- What is known while a query is planned.

-- typeof(x) is no constant for a column of the NULL type, but typeof([x]) is.
CREATE MACRO _type_name(x) AS left(typeof([x]), -2);

-- The switch for the type of x: STRUCT(DATE TEXT) for a date, STRUCT(MAP TEXT) for any map.
CREATE MACRO _type_word(x) AS
  _word_type(regexp_extract(typeof([x]), '\w+'));

CREATE MACRO _is_list(x) AS typeof([x]) LIKE '%][]';

-- Whether x is a date, a timestamp or a duration.
CREATE MACRO _is_time(x) AS
  typeof([x]) SIMILAR TO '(DATE|INTERVAL|TIMESTAMP[\w ]*)..';

-- date_part gives an integer only if it knows, while it is bound, which part is asked for.
CREATE MACRO _is_constant(x) AS
  typeof(date_part(CASE WHEN x IS NULL THEN 'year' ELSE 'year' END, DATE '2000-01-01')) = 'BIGINT';

-- An aggregate's default for pred, baseline and offset. It cannot be NULL, which skips the row. No
-- data has the type BIT, and this value casts to 0.
CREATE MACRO _omitted() AS '0'::BIT;

CREATE MACRO _is_given(argument) AS typeof([argument]) <> 'BIT[]';

-- The default weight is TRUE. Any Boolean weight only selects rows, so it is as fast as none.
CREATE MACRO _is_weighted(weight) AS typeof([weight]) <> 'BOOLEAN[]';

-- A table macro's defaults are a bare NULL. An empty list of names counts as one.
CREATE MACRO _is_null_type(x) AS typeof([x]) LIKE '"NULL"%';

-- The opposite, for an argument of a table macro, which may be a column and so not bind.
CREATE MACRO _is_passed_case
  (null_type STRUCT(no TEXT)) AS true,
  (null_type) AS false;

CREATE MACRO _is_passed(x) AS
  _is_passed_case(_yes_or_no(_is_null_type(x)));

CREATE MACRO _or_null_case
  (binds STRUCT(no TEXT), expression) AS NULL,
  (binds, expression) AS expression;

-- An expression, or a bare NULL if the table lacks one of its columns.
CREATE MACRO _or_null(expression) AS
  _or_null_case(_yes_or_no(typeof([expression]) <> ''), expression);

-- A predicted label, which is not NULL, under the collation of y.
CREATE MACRO _collated(label, y) AS coalesce(label, y);

-- Raising errors. A "check" raises its error, or is NULL.

-- Runs checks in order, and gives the last argument. coalesce would do, but copies every row.
CREATE MACRO _checked
  (only_check, result) AS CASE WHEN only_check IS NULL THEN result END,
  (first_check, second_check, result) AS
    CASE WHEN first_check IS NULL THEN CASE WHEN second_check IS NULL THEN result END END;

-- Checks in an aggregate of their own run on each row before any solver does.
CREATE MACRO _checked_aggregate(checks, result) AS
  CASE WHEN count(checks) = 0 THEN result END;

-- Fails after aggregation, where error() would keep HAVING from using the alias of any call.
-- DuckDB wraps the message in one about a cast, so whatever a row can show is checked on the row.
CREATE MACRO _abort(message) AS message::TEXT::DOUBLE;

-- A table's name, unless there is a problem. That then fails while the query is planned, before
-- anything else is bound, and on an empty table too.
CREATE MACRO _unless(problem, source) AS
  _checked(error(problem || ''), source);

-- A macro evaluates an argument wherever it names it, so random numbers would be drawn afresh.
CREATE MACRO _is_volatile(x) AS x IS DISTINCT FROM x;

-- The same rows, which DuckDB now takes for few. It thinks that a recursive query gives a thousand
-- times too many, and a join to one would then build its hash table on the user's rows.
CREATE MACRO _as_few_rows(source) AS TABLE
  SELECT unnest(whole_row)
  FROM (SELECT unnest(list(source_row)) AS whole_row FROM query_table(source) source_row);

-- A user's keys, however many, as one column.

-- One name or a list of names, as a list.
CREATE MACRO _name_list
  (is_list STRUCT(no TEXT), names) AS [names],
  (is_list, names) AS names;

-- The keys, and then the source's columns under a prefix, so that no name comes twice.
CREATE MACRO _keys_case
  (named STRUCT(no TEXT), source, keys) AS TABLE (
    SELECT keys, COLUMNS('(?s).*') AS 'polars_const: \0' FROM query_table(source)),
  (named, source, keys) AS TABLE (
    SELECT COLUMNS(_name_list(_yes_or_no(_is_list(keys)), keys)),
      COLUMNS('(?s).*') AS 'polars_const: \0'
    FROM query_table(source));

-- A struct of the keys, which #1 names, and then the source's columns. `keys` is an expression of
-- those columns, or text that names one or a list of them.
CREATE MACRO _with_keys(source, keys) AS TABLE
  SELECT struct_pack(*COLUMNS(lambda _name: NOT starts_with(_name, 'polars_const: ')))
      AS "polars_const keys",
    COLUMNS('(?s)^polars_const: (.*)') AS '\1'
  FROM _keys_case(_yes_or_no(typeof(keys) LIKE 'VARCHAR%'), source, keys);

-- COLUMNS would put a list of names in the order of the table. So the names are written into a
-- query instead, quoted, and each name once.
CREATE MACRO _nested_keys_case
  (listed STRUCT(no TEXT), source, keys) AS TABLE (
    FROM _with_keys(source, keys)),
  (listed, source, keys) AS TABLE (
    WITH _const_source AS (FROM query_table(source))
    FROM query(format('SELECT struct_pack("{}") AS "polars_const keys", * FROM _const_source',
      list_aggregate(
        [replace(_key, '"', '""') FOR _key, _place IN keys IF list_position(keys, _key) = _place],
        'string_agg', '", "'))));

-- As _with_keys, for keys that nest, whose order matters.
CREATE MACRO _with_nested_keys(source, keys) AS TABLE
  FROM _nested_keys_case(_yes_or_no(typeof(keys) = 'VARCHAR[]'), source, keys);

-- The check that the tricks still work.

CREATE MACRO _probe_case(word STRUCT(no TEXT), x) AS 'typed', (word, x) AS x;

SET VARIABLE _const_check = (
  WITH probe AS (SELECT unnest([1, 2]) AS g, NULL AS nothing)
  SELECT error('polars_const does not work on DuckDB ' || version()
    || ', which binds macros in another way. Use DuckDB 2.0.1, or a later polars_const.')
  FROM _with_keys('probe', g)
  HAVING bool_and(#1 = {g: g} AND _is_null_type(nothing)
    AND _probe_case(_yes_or_no(false), unbound) = 'typed'
    AND _probe_case(_yes_or_no(true), g) = g
    AND _is_null_type(_or_null(unbound)) AND _or_null(g) = g
    AND _is_constant(lower('A')) AND NOT _is_constant(g)
    AND _is_volatile(random()) AND NOT _is_volatile(g)
    AND NOT _is_given(_omitted())) IS NOT true);
RESET VARIABLE _const_check;
