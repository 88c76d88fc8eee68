-- const_fit: the blended constants of every level, as const.fit gives them.
--
-- It takes the steps of a report with a `train`. The source is that `train`, and the test rows are
-- its distinct keys, which stand for the rows that are yet to come.

-- The columns of a fitted baseline, after its keys. A saved file has all but the last.
CREATE MACRO _baseline_columns() AS ['level', 'rows', 'weight', 'constant', 'score', 'prior'];

-- A row for each group of each level, with a `key` of one of its rows, and the `results`. Only the
-- last level has scores, and a group with no row that counts has no constant.
CREATE MACRO _level_rows(train, constants, loss, params) AS TABLE
  WITH own_groups AS (
    SELECT key, count(w) AS "rows", _total_weight(loss, w) AS weight,
      _group_score(loss, y, w, constant, _omitted(), params) AS score
    FROM query_table(train) JOIN query_table(constants) USING (key)
    WHERE ancestor = group_id
    GROUP BY key)
  SELECT any_value(key) AS key, {
    level: level,
    "rows": sum("rows")::BIGINT,
    weight: fsum(weight),
    constant: any_value(constant) FILTER ("rows" > 0),
    score: any_value(score) FILTER (ancestor = group_id),
    prior: any_value(prior)
  } AS results
  FROM query_table(constants) JOIN own_groups USING (key)
  GROUP BY level, ancestor;

-- A column for each key, which is NULL in the levels above that key, and then the results.
CREATE MACRO _baseline_table_case
  (keyless STRUCT(no TEXT), level_rows) AS TABLE (
    WITH spread AS (
      SELECT unnest(key),
        struct_keys(key)[:results['level']] AS "polars_const: own keys",
        results AS "polars_const: results"
      FROM query_table(level_rows)
      WHERE _check_names(key, _baseline_columns()) IS NULL)
    SELECT
      _if_named(COLUMNS(lambda _name: NOT starts_with(_name, 'polars_const: ')),
        "polars_const: own keys"),
      unnest("polars_const: results")
    FROM spread
    ORDER BY "polars_const: results"['level'] ASC,
      COLUMNS(lambda _name: NOT starts_with(_name, 'polars_const: ')) ASC NULLS LAST),
  (keyless, level_rows) AS TABLE (SELECT unnest(results) FROM query_table(level_rows));

-- A column's value if its name is among these, and otherwise NULL.
CREATE MACRO _if_named(key_column, names) AS
  CASE WHEN list_contains(names, alias(key_column)) THEN key_column END;

CREATE MACRO _fit_steps(
  source, target, loss, keys, weight, params, folds, given_prior, chooses_prior
) AS TABLE
  WITH _const_train AS MATERIALIZED (
    FROM _read_rows(source, target, loss, keys, weight, params, folds)),
  _const_to_come AS (SELECT DISTINCT key, NULL AS pred FROM _const_train),
  _const_rows AS MATERIALIZED (
    FROM _train_and_test_rows('_const_to_come', '_const_train', folds, chooses_prior)),
  _const_constants AS MATERIALIZED (FROM _held_out_constants(
    '_const_rows', 'train_and_test', true, loss, params, given_prior, chooses_prior,
    given_window := NULL, all_levels := true)),
  _const_levels AS (FROM _level_rows('_const_train', '_const_constants', loss, params))
  FROM _baseline_table_case(_yes_or_no(_is_null_type(keys)), '_const_levels');

CREATE MACRO const_fit(source, y, loss, keys := NULL, weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL,
  prior := 'auto', folds := 5
) AS TABLE FROM _fit_steps(
  _unless(_baseline_problem('const_fit', loss, q, prior), source), y, loss, keys, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs},
  folds, prior, _chooses_prior(prior, keys));

COMMENT ON MACRO TABLE const_fit IS
  'The constant of each group and of its parents, blended by credibility. const_predict serves it.';
