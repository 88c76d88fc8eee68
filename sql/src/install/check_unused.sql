-- Removal stops while a view or macro of the user's calls one of ours.
SET VARIABLE _const_check = (
  SELECT error('polars_const is still used by ' || string_agg(DISTINCT name, ', ' ORDER BY name ASC)
    || '; nothing was removed')
  FROM (
    SELECT database_name, view_name AS name, sql FROM duckdb_views() WHERE NOT internal
    UNION ALL
    SELECT database_name, function_name, macro_definition FROM duckdb_functions()
    WHERE NOT internal AND function_name NOT SIMILAR TO '0?_const_.*|const_\d*_.*'
  )
  WHERE database_name = current_database()
    AND regexp_matches(sql, '\bconst_(best|best_by|fit|intercept|interval|losses|median|minimize'
      || '|predict|quantile|report|score|skill|version)"?\(', 'i'));
RESET VARIABLE _const_check;
