-- What the table macros share: the names and types of a user's keys, and total weights.
--
-- Inside a table macro, all of a row's keys are one struct, in the column `key`. Its target and its
-- weight are `y` and `w`, and `w` is NULL in a row that does not count.

-- The names of a struct's fields, in lower case.
CREATE MACRO _field_names(fields) AS
  list_transform(struct_keys(fields), lambda _name: lower(_name));

-- Whether this is the key of a call that named none.
CREATE MACRO _is_keyless(key) AS _is_null_type(struct_values(key)[1]);

-- Refuses a user's column that is named like one of the result's. DuckDB would leave the name with
-- the user's column, and a query for the result's column would silently read that one.
CREATE MACRO _check_names(own_columns, result_names) AS error(
  'the result has its own column ' || list_intersect(_field_names(own_columns), result_names)[1]
  || '; rename yours in a subquery');

-- An argument, unless it is a column's name in quotes, which would be one value for every row.
CREATE MACRO _unquoted(role, argument) AS _checked(
  error(CASE
    WHEN _is_constant(argument) AND _type_name(argument) LIKE 'VARCHAR%' THEN
      concat(role, ' is the text ''', argument::TEXT, '''; name a column without single quotes')
  END),
  argument);

-- The types of some keys, with one word for all those that compare by what they mean.
CREATE MACRO _type_families(key) AS typeof(struct_values(key))
  .replace('"NULL"[]', '"NULL"')
  .regexp_replace('ENUM\((''([^'']|'''')*'',? ?)*\)', 'VARCHAR', 'g')
  .regexp_replace('\b(\w*INT\b|U?INTEGER|DOUBLE|DECIMAL\([\d,]*\))', 'number', 'g')
  .regexp_replace('\b(DATE|TIMESTAMP(_\w+)?)([,)])', 'time\3', 'g');

-- Refuses keys of two tables that DuckDB would cast to match by a guess.
CREATE MACRO _check_key_types(key, other_key, other_table) AS error(CASE
  WHEN _type_families(key) <> _type_families(other_key)
    THEN format('keys of type {} cannot match those of {}, {}; cast one side',
      typeof(key), other_table, typeof(other_key))
END);

CREATE MACRO _finite_total(loss, total) AS CASE
  WHEN isfinite(total) THEN total
  WHEN total IS NOT NULL THEN _raise_for_value(loss, 'the total weight must be finite', 'inf')
END;

-- The total weight, as an aggregate. A Boolean weight is true or NULL by now, and counting is
-- quicker than a compensated sum.
CREATE MACRO _total_weight(loss, w) AS CASE
  WHEN _is_weighted(first(w)) THEN coalesce(_finite_total(loss, fsum(w::DOUBLE)), 0)
  ELSE count(w)
END;
