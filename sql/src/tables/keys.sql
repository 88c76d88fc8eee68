-- What the table macros share: a user's keys and columns, total weights, and groups and parents.

CREATE MACRO _key_names(key) AS
  list_transform(struct_keys(key), lambda _name: lower(_name));

-- Whether these are the keys of a call that named none.
CREATE MACRO _is_keyless(key) AS _is_null_type(struct_values(key)[1]);

-- DuckDB would give the name to the user's column, and a query for the result's would read that.
CREATE MACRO _check_names(columns_, taken) AS error(
  'the result has its own column ' || list_intersect(_key_names(columns_), taken)[1]
  || '; rename yours in a subquery');

-- Quoted, a column's name would be one value for every row.
CREATE MACRO _unquoted(role, x) AS _checked(
  error(CASE WHEN _is_constant(x) AND _type_name(x) LIKE 'VARCHAR%'
    THEN concat(role, ' is the text ''', x::TEXT, '''; name a column without single quotes') END),
  x);

CREATE MACRO _finite_total(loss, total) AS CASE
  WHEN isfinite(total) THEN total
  WHEN total IS NOT NULL
    THEN _raise_for_value(loss, 'the total weight must be finite', 'inf')
END;

-- A Boolean weight is true or NULL by now, and counting is quicker than a compensated sum.
CREATE MACRO _total(loss, w) AS CASE
  WHEN _is_weighted(first(w))
    THEN coalesce(_finite_total(loss, fsum(w::DOUBLE)), 0)
  ELSE count(w)
END;

-- Keys of one family compare by what they mean. Others would be cast to match by a guess.
CREATE MACRO _key_family(key) AS typeof(struct_values(key))
  .regexp_replace('ENUM\((''([^'']|'''')*'',? ?)*\)', 'VARCHAR', 'g')
  .regexp_replace('\b(\w*INT\b|U?INTEGER|DOUBLE|DECIMAL\([\d,]*\))', 'number', 'g')
  .regexp_replace('\b(DATE|TIMESTAMP(_\w+)?)([,)])', 'time\3', 'g');

CREATE MACRO _check_families(key, other_key, other_table) AS error(CASE
  WHEN _key_family(key) <> _key_family(other_key)
  THEN format('keys of type {} cannot match those of {}, {}; cast one side',
    typeof(key), other_table, typeof(other_key)) END);

-- For each of some distinct keys, its `leaf`: the number of its group. No keys make only group 0.
CREATE MACRO _leaves(source) AS TABLE
  SELECT key, if(_is_keyless(key), 0, row_number() OVER ())::INT AS leaf
  FROM (SELECT DISTINCT key FROM query_table(source));

-- For each leaf and level, the number of the group, or `node`, that shares its first `level` keys.
-- Level 0 is all rows. Ranks stand in for the keys, whatever their types.
CREATE MACRO _nodes(leaves) AS TABLE
  WITH ranks AS (
    SELECT leaf, dense_rank() OVER (ORDER BY COLUMNS('^element') ASC NULLS LAST)
    FROM (SELECT leaf, unnest(struct_values(key)) FROM query_table(leaves))),
  paths AS (
    SELECT leaf, [*COLUMNS(* EXCLUDE leaf)] AS path, unnest(range(1, len(path))) AS level
    FROM ranks)
  SELECT leaf, 0 AS level, 0 AS node FROM query_table(leaves)
  UNION ALL
  SELECT leaf, level::INT, -dense_rank() OVER (ORDER BY path[:level] ASC)::INT FROM paths
  UNION ALL
  SELECT leaf, len(struct_keys(key))::INT, leaf FROM query_table(leaves) WHERE leaf > 0;
