-- How the macros choose what to run. Every trick is in this file, and the others only use them.
--
-- Names
--   const_x    is public. _const_x is private, and const__x is a private table macro.
--   y, w, c    a row's target, weight and prediction; o is its offset
--   ys, ws     a group's targets and shares of weight, as lists; ws is NULL for equal weights
--   k          the loss's parameters, as one struct: k['q'], k['delta']
--
-- Habits
--   A macro pastes its arguments as text, so `invoke(lambda _x: ..., x)` computes a costly x once.
--   Lambda names differ between macros that nest, since an inner one would capture an outer one.
--   Fields are read as s['a'], since s.a could mean a user's table s.
--
-- Overloads as a switch
--   DuckDB binds every branch of a CASE, but only the chosen overload of a macro. So a word is
--   turned into a type, and a call plans just its own solver and has that solver's result type:
--
--     CREATE MACRO f(how STRUCT(mean TEXT), y) AS avg(y), (how STRUCT(mode TEXT), y) AS mode(y);
--     SELECT f(_const_on('mode'), label) FROM t;
--
--   A switch on a loss, solver or link has no untyped overload, so a forgotten case is an error.

-- The constant 'mean' as a value of type STRUCT(mean TEXT): regexp_extract names its fields after
-- a list of words. The word must be known, and in CREATE MACRO it is not yet. But that leaves a
-- body unbound once it meets `argument || ''` or typeof(argument), so every word comes through one.
CREATE MACRO _const_on(word) AS regexp_extract('', '()', [word || '']);

CREATE MACRO _const_on_whether(test) AS
  _const_on(CASE test || '' WHEN 'true' THEN 'yes' ELSE 'no' END);

-- typeof(x) is no constant for a column of the NULL type, but typeof([x]) is.
CREATE MACRO _const_type(x) AS left(typeof([x]), -2);

CREATE MACRO _const_on_type(x) AS _const_on(regexp_extract(typeof([x]), '\w+'));

CREATE MACRO _const_is_list(x) AS typeof([x]) LIKE '%][]';

CREATE MACRO _const_is_time(x) AS typeof([x]) SIMILAR TO '(DATE|INTERVAL|TIMESTAMP[\w ]*)..';

-- Whether x is known while the query is planned. date_part gives an integer only if it then knows
-- which part is asked for.
CREATE MACRO _const_is_constant(x) AS
  typeof(date_part(CASE WHEN x IS NULL THEN 'year' ELSE 'year' END, DATE '2000-01-01')) = 'BIGINT';

-- The default of pred, baseline and offset. It cannot be NULL, which skips the row. No data has
-- the type BIT, and this value casts to 0.
CREATE MACRO _const_omitted() AS '0'::BIT;

CREATE MACRO _const_given(c) AS typeof([c]) <> 'BIT[]';

-- The default weight is TRUE. Any Boolean weight only selects rows, so it is as fast as none.
CREATE MACRO _const_weighted(w) AS typeof([w]) <> 'BOOLEAN[]';

-- Fails after aggregation, where error() would keep HAVING from using the alias of any call.
-- DuckDB wraps the message in one about a cast, so whatever a row can show is checked on the row.
CREATE MACRO _const_abort(message) AS message::TEXT::DOUBLE;
