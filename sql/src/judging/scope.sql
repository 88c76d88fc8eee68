-- Which rows a report scores, and what each is compared with.

-- More blocks than this are merged into longer periods, whose errors depend less on one another.
CREATE MACRO _max_periods() AS 60e0;

-- The folds that are scored, each with its `period`, `prior` and `window_size`. Going forward, a
-- block with no past, or before the first prediction, is history: fitted on, but not scored.
CREATE MACRO _scored_folds(constants, mode, loss) AS TABLE
  WITH test_folds AS (
    SELECT fold, sum(counted) AS counted, sum(predictions) > 0 AS has_predictions,
      any_value(prior) AS prior, any_value(window_size) AS window_size,
      count(prior) > 0 AS is_fitted
    FROM query_table(constants) GROUP BY fold),
  scored AS (
    FROM test_folds
    QUALIFY CASE
      WHEN mode = 'forward' AND NOT bool_or(is_fitted) OVER ()
        THEN _raise(loss, 'no block has earlier rows to fit a constant on')
      WHEN mode = 'forward'
        THEN is_fitted AND fold >= coalesce(min(fold) FILTER (has_predictions) OVER (), 0)
      WHEN is_fitted OR counted = 0 THEN true
      WHEN mode = 'train_and_test' THEN _raise(loss, 'no rows to fit a constant on in train')
      ELSE _raise(loss,
        'no rows to fit a constant on outside a fold; the rows must span two folds or more')
    END),
  numbered AS (
    SELECT *,
      count_if(counted > 0) OVER (ORDER BY fold ASC)::INT - 1 AS number,
      ceil(greatest(count_if(counted > 0) OVER (), 1) / _max_periods())::INT AS period_length
    FROM scored)
  SELECT fold, counted, prior, window_size, number // period_length AS period FROM numbered;

-- The test rows of those folds, each beside its `constant` and the `overall` one.
CREATE MACRO _scored_rows(folded_rows, constants, scored_folds) AS TABLE
  WITH of_cells AS (
    SELECT key, fold, inner_fold, period, constant, overall, is_known
    FROM query_table(constants) JOIN query_table(scored_folds) USING (fold))
  SELECT segment, cluster, period, y, w, pred, baseline, constant, overall, is_known
  -- With an inner join, or with its own guess of their sizes, DuckDB would hash all the rows.
  FROM query_table(folded_rows) LEFT JOIN _as_few_rows('of_cells') USING (key, fold, inner_fold)
  WHERE is_test AND fold IN (SELECT fold FROM query_table(scored_folds));

-- The prediction to beat: the user's baseline where that has a value, and otherwise the constant.
-- With neither pred nor baseline, it is the global constant.
CREATE MACRO _rival(pred, baseline, constant, overall) AS CASE
  WHEN NOT _is_null_type(baseline) THEN coalesce(TRY_CAST(baseline AS DOUBLE), constant)
  WHEN _is_null_type(pred) THEN overall
  ELSE constant
END;

-- The prediction that is judged: pred, and where that is NULL, the rival's, so that a model gains
-- nothing by leaving out hard rows. Without pred, the constants are the model.
CREATE MACRO _model(pred, baseline, constant) AS CASE
  WHEN _is_null_type(pred) THEN constant
  WHEN _is_null_type(baseline) THEN coalesce(TRY_CAST(pred AS DOUBLE), constant)
  ELSE coalesce(TRY_CAST(pred AS DOUBLE), TRY_CAST(baseline AS DOUBLE), constant)
END;
