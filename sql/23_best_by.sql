-- const_best_by: const_best as a whole query. Its sorts and hash tables spill to disk, where an
-- aggregate's lists cannot. Each step reads a table of the keys, _const_y and _const_w.

CREATE OR REPLACE MACRO _const_key_names(type STRUCT("VARCHAR" TEXT), keys) AS [keys],
  (type, keys) AS keys;

-- Text in `keys` names columns. An expression of columns has no type outside its query, and that
-- selects the typed overload.
CREATE OR REPLACE MACRO _const_read(how STRUCT(expression TEXT), source, y, keys, w) AS TABLE (
    SELECT keys, y AS _const_y, w AS _const_w FROM query_table(source)),
  (how, source, y, keys, w) AS TABLE (
    SELECT COLUMNS(_const_key_names(_const_on(typeof(keys)), keys)), y AS _const_y, w AS _const_w
    FROM query_table(source));

CREATE OR REPLACE MACRO _const_group_best(source, loss, q, param, costs) AS TABLE
  SELECT * EXCLUDE (_const_y, _const_w), _const_best(_const_on(_const_solver(loss)),
    loss, _const_y, _const_w, q, param, costs) AS best
  FROM query_table(source) GROUP BY ALL;

-- The weight of a row that counts, or NULL.
CREATE OR REPLACE MACRO _const_weight(loss, y, w, checked_y) AS
  _const_weighed(loss, y, w, CASE WHEN checked_y IS NOT NULL THEN _const_number(w) END);

CREATE OR REPLACE MACRO _const_label_totals(source, loss) AS TABLE
  SELECT * EXCLUDE (_const_w), coalesce(_const_finite_total(loss, fsum(
    _const_weight(loss, _const_y, _const_w, _const_label(loss, 'y', _const_y)))), 0) AS _const_w
  FROM query_table(source) GROUP BY ALL;

-- The least label whose total ties with the greatest. A join finds it faster than lists do.
CREATE OR REPLACE MACRO _const_modes(source, loss) AS TABLE
  WITH _const_totals AS MATERIALIZED (FROM _const_label_totals(source, loss)),
  _const_bars AS (
    SELECT row(*COLUMNS(* EXCLUDE (_const_top))) AS _const_key, _const_top FROM (
      SELECT * EXCLUDE (_const_y, _const_w), max(_const_w) - sum(1e-14 * _const_w) AS _const_top
      FROM _const_totals GROUP BY ALL))
  SELECT * EXCLUDE (_const_y, _const_w, _const_key, _const_top),
    min(CASE WHEN _const_w > 0 THEN _const_y END) AS best
  FROM (SELECT *, row(*COLUMNS(* EXCLUDE (_const_y, _const_w))) AS _const_key FROM _const_totals)
  JOIN _const_bars USING (_const_key)
  WHERE _const_w >= _const_top
  GROUP BY ALL;

-- _const_w becomes whether the row's stretch of the cumulative weight touches q, or its y is not
-- finite. The midrange of those rows is the quantile.
CREATE OR REPLACE MACRO _const_quantile_rows(source, loss, q) AS TABLE
  WITH _const_clean AS (
    SELECT * REPLACE (_const_weight(loss, _const_y, _const_w, _const_y) AS _const_w)
    FROM query_table(source)),
  _const_summed AS (
    SELECT *,
      fsum(_const_w) OVER (_const_group ORDER BY _const_y ASC ROWS UNBOUNDED PRECEDING)
        AS _const_upto,
      _const_finite_total(loss, fsum(_const_w) OVER _const_group) AS _const_all
    FROM _const_clean
    WINDOW _const_group AS (PARTITION BY row(*COLUMNS(* EXCLUDE (_const_y, _const_w)))))
  SELECT * EXCLUDE (_const_upto, _const_all) REPLACE (_const_w > 0 AND (
    _const_upto / _const_all >= q - 1e-14 AND (_const_upto - _const_w) / _const_all < q + 1e-14
    OR NOT isfinite(_const_number(_const_y))) AS _const_w)
  FROM _const_summed;

CREATE OR REPLACE MACRO _const_best_by
  (how STRUCT(quantile TEXT), source, loss, q, param, costs) AS TABLE (
    WITH _const_reduced AS (FROM _const_quantile_rows(source, loss, coalesce(q, 0.5)))
    FROM _const_group_best('_const_reduced', 'max_error', NULL, NULL, NULL)),
  (how STRUCT(mode TEXT), source, loss, q, param, costs) AS TABLE (FROM _const_modes(source, loss)),
  (how STRUCT(tally TEXT), source, loss, q, param, costs) AS TABLE (
    WITH _const_reduced AS (FROM _const_label_totals(source, loss))
    FROM _const_group_best('_const_reduced', loss, q, param, costs)),
  (how, source, loss, q, param, costs) AS TABLE (
    FROM _const_group_best(source, loss, q, param, costs));

CREATE OR REPLACE MACRO const_best_by(source, y, loss, keys, weight := true,
  q := NULL, p := NULL, delta := NULL, trim := NULL, power := NULL, costs := NULL
) AS TABLE
  WITH _const_rows AS (
    FROM _const_read(
      _const_on(CASE WHEN typeof(keys) LIKE 'VARCHAR%' THEN 'names' ELSE 'expression' END),
      source, y, keys, weight)
    WHERE error(_const_message(loss,
      _const_call_problem(loss, _const_y, _const_w, q, p, delta, trim, power, costs))) IS NULL)
  FROM _const_best_by(
    _const_on(regexp_replace(_const_method(loss, p::DOUBLE), 'shares|cost', 'tally')),
    '_const_rows', loss, q::DOUBLE, _const_param(p, delta, trim, power), costs);

COMMENT ON MACRO TABLE const_best_by IS
  'The keys and `best` for each group of a table. Quantiles and label losses spill to disk.';
