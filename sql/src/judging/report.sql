-- const_report: the steps together.

-- The pooled row is there even with no rows. A NaN skill is NULL, as NaN would pass `skill > 0.1`.
CREATE MACRO _report_table(figures, constants, min_skill) AS TABLE
  SELECT line['segment'] AS segment, segment IS NULL AS pooled, coalesce("rows", 0) AS "rows",
    coalesce(weight, 0) AS weight, score, baseline_score, nullif(skill, 'nan') AS skill, skill_se,
    (SELECT any_value(prior) FROM query_table(constants)) AS prior,
    coalesce(fallback_rows, 0) AS fallback_rows, coalesce(missing_rows, 0) AS missing_rows,
    bounds[1] AS skill_lower, bounds[2] AS skill_upper,
    CASE WHEN pooled THEN failure IS NULL END AS passed, CASE WHEN pooled THEN failure END AS reason
  FROM (
    SELECT _failure(shown, plain, min_skill::DOUBLE) AS failure FROM (
      SELECT arg_max(f, line['shown']) AS shown, arg_min(f, line['shown']) AS plain
      FROM query_table(figures) f WHERE line['segment'] IS NULL))
  LEFT JOIN query_table(figures) ON line['shown'];

CREATE MACRO _shown_case(unsplit STRUCT(no TEXT), lines) AS TABLE (
    SELECT unnest(segment), * EXCLUDE segment FROM query_table(lines) line
    WHERE _check_names(segment, struct_keys(line)[2:]) IS NULL
    ORDER BY pooled DESC, line.segment ASC NULLS LAST),
  (unsplit, lines) AS TABLE (SELECT * EXCLUDE segment FROM query_table(lines));

CREATE MACRO _report_problem(loss, q, forward, prior, min_skill) AS coalesce(
  _loss_problem(loss),
  _loss_name(loss) || ': ' || CASE
    WHEN _is_label_loss(loss) THEN 'const_report takes only losses of numbers'
    WHEN _is_list(q) THEN 'const_report takes one q'
  END,
  CASE
    WHEN forward IS NULL THEN 'forward must be true or false, got NULL'
    WHEN prior::TEXT IS DISTINCT FROM 'auto'
      AND NOT coalesce(TRY_CAST(prior AS DOUBLE) BETWEEN 0 AND 'inf', false)
      THEN concat('prior must be ''auto'' or a number >= 0, got ', prior)
    WHEN NOT coalesce(TRY_CAST(min_skill AS DOUBLE) <= 1, false)
      THEN concat('min_skill must be at most 1, such as 0.05 for 5%, got ', min_skill)
  END);

CREATE MACRO _report_steps(source, y, loss, pred, keys, w, k,
  train, baseline, folds, forward, prior, choosing, segments, cluster, min_skill
) AS TABLE
  WITH _const_given AS NOT MATERIALIZED (FROM _report_rows(
    source, y, loss, keys, w, k, folds, pred, baseline, segments, cluster)),
  _const_train AS NOT MATERIALIZED (FROM _train_case(_word_type(CASE
    WHEN train IS NULL THEN 'none' WHEN choosing AND NOT forward THEN 'folded' ELSE 'whole'
  END), train, y, loss, keys, w, k, folds)),
  _const_test AS NOT MATERIALIZED (FROM _folded_case(
    _yes_or_no(forward OR train IS NULL), '_const_given', folds, forward, cluster)),
  _const_rows AS MATERIALIZED (FROM _held_out_rows(
    '_const_test', '_const_train', train IS NOT NULL, forward, choosing)),
  _const_constants AS MATERIALIZED (FROM _held_out_constants(
    '_const_rows', loss, k, train IS NOT NULL, forward, prior, choosing)),
  -- DuckDB takes an inner join here for one row, and then builds hash tables on all of them.
  _const_beside AS MATERIALIZED (
    FROM _const_rows LEFT JOIN _const_constants USING (key, inner_fold)
    WHERE inner_fold IN (SELECT inner_fold FROM _const_constants)),
  _const_judged AS NOT MATERIALIZED (FROM _lines('_const_beside')),
  _const_skills AS MATERIALIZED (
    FROM _figures('_const_judged', loss, k, forward, train IS NULL AND NOT forward)),
  _const_report AS (FROM _report_table('_const_skills', '_const_constants', min_skill))
  FROM _shown_case(_yes_or_no(_is_null_type(segments)), '_const_report');

CREATE MACRO const_report(source, y, loss, pred := NULL, keys := NULL, weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL,
  train := NULL, baseline := NULL, folds := 5, forward := false, prior := 'auto',
  segments := NULL, cluster := NULL, min_skill := 0
) AS TABLE FROM _report_steps(
  _unless(_report_problem(loss, q, forward, prior, min_skill), source),
  y, loss, pred, keys, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs},
  train, baseline, folds, forward, prior, prior::TEXT = 'auto' AND _is_passed(keys),
  segments, cluster, min_skill);

COMMENT ON MACRO TABLE const_report IS
  'Does pred beat the best constant per keys, fitted on other rows? See `passed` where `pooled`.';
