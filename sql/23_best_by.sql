-- const_best_by: const_best as a whole query. Its sorts and hash tables spill to disk, where an
-- aggregate's lists cannot.

CREATE OR REPLACE MACRO _const_key_names(type STRUCT("VARCHAR" TEXT), keys) AS [keys],
  (type, keys) AS keys;

-- The keys, _const_y and _const_w. Text in `keys` names columns. An expression of columns has no
-- type outside its query, and that selects the typed overload.
CREATE OR REPLACE MACRO _const_read(how STRUCT(expression TEXT), source, y, keys, w) AS TABLE (
    SELECT keys, y AS _const_y, w AS _const_w FROM query_table(source)),
  (how, source, y, keys, w) AS TABLE (
    SELECT COLUMNS(_const_key_names(_const_on(typeof(keys)), keys)), y AS _const_y, w AS _const_w
    FROM query_table(source));

-- Labels: a hash table sums each label's weight, which leaves few rows for the aggregate.
CREATE OR REPLACE MACRO _const_label_totals(source, loss) AS TABLE
  SELECT * EXCLUDE (_const_w), fsum(_const_weighed(loss, _const_y, _const_w, _const_number(_const_w))) AS _const_w
  FROM query_table(source) GROUP BY ALL;

-- Quantiles: _const_w becomes whether the row's stretch of the cumulative weight touches q, or
-- its y is not finite. The midrange of those rows is the answer.
CREATE OR REPLACE MACRO _const_quantile_rows(source, loss, q) AS TABLE
  WITH _const_clean AS (
    SELECT * REPLACE (_const_weighed(loss, _const_y, _const_w,
      CASE WHEN _const_y IS NOT NULL THEN _const_number(_const_w) END) AS _const_w)
    FROM query_table(source)
  ), _const_summed AS (
    SELECT *,
      sum(_const_w) OVER (PARTITION BY row(*COLUMNS(* EXCLUDE (_const_y, _const_w))) ORDER BY _const_y ASC
        ROWS UNBOUNDED PRECEDING) AS _const_reached,
      sum(_const_w) OVER (PARTITION BY row(*COLUMNS(* EXCLUDE (_const_y, _const_w))) ORDER BY _const_y ASC
        ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS _const_sum
    FROM _const_clean
  )
  SELECT * EXCLUDE (_const_reached, _const_sum) REPLACE (
    _const_w > 0 AND (
      _const_reached / _const_sum >= q - 1e-14 AND (_const_reached - _const_w) / _const_sum < q + 1e-14
      OR coalesce(NOT isfinite(_const_number(_const_y)), false)) AS _const_w)
  FROM _const_summed;

CREATE OR REPLACE MACRO _const_group_best(source, loss, q, param, costs) AS TABLE
  SELECT * EXCLUDE (_const_y, _const_w),
    _const_best(_const_on(_const_family(loss, _const_y)), loss, _const_y, _const_w, q, param, costs) AS best
  FROM query_table(source) GROUP BY ALL;

CREATE OR REPLACE MACRO _const_best_by(how STRUCT(quantile TEXT), source, loss, q, param, costs) AS TABLE (
    WITH _const_reduced AS (FROM _const_quantile_rows(source, loss, coalesce(q, 0.5)))
    FROM _const_group_best(_const_reduced, 'max_error', NULL, NULL, NULL)),
  (how STRUCT(label TEXT), source, loss, q, param, costs) AS TABLE (
    WITH _const_reduced AS (FROM _const_label_totals(source, loss))
    FROM _const_group_best(_const_reduced, loss, q, param, costs)),
  (how, source, loss, q, param, costs) AS TABLE (FROM _const_group_best(source, loss, q, param, costs));

CREATE OR REPLACE MACRO const_best_by(source, y, loss, keys, weight := true,
  q := NULL, p := NULL, delta := NULL, trim := NULL, power := NULL, costs := NULL
) AS TABLE
  WITH _const_rows AS (
    FROM _const_read(_const_on(CASE WHEN typeof(keys) LIKE 'VARCHAR%' THEN 'names' ELSE 'expression' END),
      source, y, keys, weight)
    WHERE error(_const_message(loss,
      _const_call_problem(loss, _const_y, _const_w, q, p, delta, trim, power, costs))) IS NULL)
  FROM _const_best_by(
    _const_on(CASE WHEN _const_domain(loss) = 'label' THEN 'label' ELSE _const_solver(loss) END),
    _const_rows, loss, q::DOUBLE, _const_param(p, delta, trim, power), costs);

COMMENT ON MACRO TABLE const_best_by IS
  'The keys and `best` for each group of a table. Quantiles and label losses spill to disk.';
