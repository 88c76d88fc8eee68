-- const_report: does a model beat the constants, on rows that the constants were not fitted on?
-- Start at _report_steps.

-- The middle prior and window of the folds that have scored rows. Of two middle windows, the longer
-- is taken, so that the result is a window that was used.
CREATE MACRO _typical_choices(scored_folds) AS TABLE
  SELECT median(prior) AS prior, -quantile_disc(-window_size, 0.5) AS window_size
  FROM query_table(scored_folds) WHERE counted > 0;

-- The report's rows, with the segment as one struct. The pooled row is there even with no rows to
-- score. A NaN skill becomes NULL, because DuckDB holds NaN to be above any threshold.
CREATE MACRO _report_rows(skills, gate, scored_folds) AS TABLE
  SELECT segment,
    kind = 'pooled' AS pooled,
    "rows",
    weight,
    score,
    baseline_score,
    nullif(skill, 'nan') AS skill,
    skill_se,
    prior,
    fallback_rows,
    missing_rows,
    bounds['lower'] AS skill_lower,
    bounds['upper'] AS skill_upper,
    CASE WHEN pooled THEN failure IS NULL END AS passed,
    CASE WHEN pooled THEN failure END AS reason,
    actual,
    predicted,
    window_size AS "window"
  FROM query_table(skills), query_table(gate), _typical_choices(scored_folds)
  WHERE kind <> 'hurdle';

-- The same, with a column for each key of the segments, and the pooled row first.
CREATE MACRO _report_table_case
  (unsplit STRUCT(no TEXT), report_rows) AS TABLE (
    SELECT unnest(segment), * EXCLUDE segment
    FROM query_table(report_rows) whole_row
    WHERE _check_names(segment, struct_keys(whole_row)[2:]) IS NULL
    ORDER BY pooled DESC, whole_row.segment ASC NULLS LAST),
  (unsplit, report_rows) AS TABLE (SELECT * EXCLUDE segment FROM query_table(report_rows));

CREATE MACRO _report_steps(source, target, loss, model, keys, weight, params, train, rival, folds,
  mode, given_window, given_prior, chooses_prior, segments, clusters, min_skill
) AS TABLE
  -- 1. Read and check the rows.
  WITH _const_test AS NOT MATERIALIZED (
    FROM _read_rows(source, target, loss, keys, weight, params, folds,
      model, rival, segments, clusters)),
  _const_train AS NOT MATERIALIZED (FROM _read_train_case(
    _yes_or_no(train IS NOT NULL), train, '_const_test', target, loss, keys, weight, params, folds,
    chooses_prior AND mode <> 'forward')),

  -- 2. Give each row its fold.
  _const_rows AS MATERIALIZED (FROM _folded_rows_case(
    _word_type(mode), '_const_test', '_const_train', folds, clusters, chooses_prior)),

  -- 3. Fit each fold's constants on other rows.
  _const_constants AS MATERIALIZED (FROM _held_out_constants(
    '_const_rows', mode, train IS NOT NULL, loss, params, given_prior, chooses_prior, given_window,
    all_levels := false)),
  _const_folds AS MATERIALIZED (FROM _scored_folds('_const_constants', mode, loss)),
  _const_scored AS MATERIALIZED (
    FROM _scored_rows('_const_rows', '_const_constants', '_const_folds')),

  -- 4. Compare the model with its rival, in all and by segment, and with the hurdle.
  _const_pooled AS MATERIALIZED (FROM _pooled_totals('_const_scored', mode, loss, params)),
  _const_lines AS (
    FROM _lines('_const_scored', '_const_pooled', _is_passed(segments), mode, loss, params)),
  _const_skills AS MATERIALIZED (FROM _line_skills('_const_lines', loss, params)),

  -- 5. Decide whether it passes.
  _const_gate AS (FROM _gate('_const_skills', '_const_pooled', min_skill)),
  _const_report AS (FROM _report_rows('_const_skills', '_const_gate', '_const_folds'))
  FROM _report_table_case(_yes_or_no(_is_null_type(segments)), '_const_report');

CREATE MACRO _report_problem(loss, q, forward, given_window, given_prior, min_skill) AS coalesce(
  _baseline_problem('const_report', loss, q, given_prior),
  CASE WHEN forward IS NULL THEN 'forward must be true or false, got NULL' END,
  _window_problem(given_window, forward),
  CASE WHEN NOT coalesce(TRY_CAST(min_skill AS DOUBLE) <= 1, false)
    THEN concat('min_skill must be at most 1, such as 0.05 for 5%, got ', min_skill)
  END);

CREATE MACRO _holdout_mode(train, forward) AS CASE
  WHEN forward THEN 'forward'
  WHEN train IS NULL THEN 'out_of_fold'
  ELSE 'train_and_test'
END;

CREATE MACRO const_report(source, y, loss, pred := NULL, keys := NULL, weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL,
  train := NULL, baseline := NULL, folds := 5, forward := false, prior := 'auto',
  segments := NULL, cluster := NULL, min_skill := 0, "window" := 'auto'
) AS TABLE FROM _report_steps(
  source := _unless(_report_problem(loss, q, forward, "window", prior, min_skill), source),
  target := y,
  loss := loss,
  model := pred,
  keys := keys,
  weight := weight,
  params := {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs},
  train := train,
  rival := baseline,
  folds := folds,
  mode := _holdout_mode(train, forward),
  given_window := "window",
  given_prior := prior,
  chooses_prior := _chooses_prior(prior, keys),
  segments := segments,
  clusters := cluster,
  min_skill := min_skill);

COMMENT ON MACRO TABLE const_report IS
  'Does pred beat the best constant per keys, fitted on other rows? See `passed` where `pooled`.';
