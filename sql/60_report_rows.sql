-- const_report, step 1: a user's table becomes one of checked rows, with our own names.

-- A key or fold made of the target would hand each row its own answer.
CREATE OR REPLACE MACRO const_600_check_held_out(source, target, keys, folds) AS TABLE
  SELECT error(CASE
    WHEN lower(alias(target)) IN const_510_key_names(#1) THEN 'keys'
    WHEN lower(alias(target)) = lower(alias(folds)) THEN 'folds'
  END || ' must not hold the target, ' || alias(target) || ': no row would be held out')
  FROM (FROM const_103_with_keys(source, keys) LIMIT 1);

-- Reads each argument once. `place` is the row's position, from 0.
CREATE OR REPLACE MACRO const_601_read_rows(
  source, target, model, keys, weight, rival, folds, segments, clusters
) AS TABLE
  WITH _const_keyed AS (FROM const_105_with_nested_keys(source, keys)),
  _const_segmented AS (FROM const_103_with_keys('_const_keyed', segments))
  FROM (
    SELECT #1, #2, #3, const_510_unquoted('folds', folds), row_number() OVER () - 1,
      const_510_unquoted('y', target), weight, const_510_unquoted('pred', model),
      const_510_unquoted('baseline', rival)
    FROM const_103_with_keys('_const_segmented', clusters)
    WHERE (FROM const_600_check_held_out(source, target, keys, folds)) IS NULL
  ) AS given(cluster, segment, key, fold, place, y, w, pred, baseline);

CREATE OR REPLACE MACRO const_600_check_report_row(loss, y, w, pred, baseline, k) AS
  const_100_checked(
    const_120_raise(loss, coalesce(
      const_121_target_problem('', y, w),
      const_122_call_problem('skill', loss, y, w, pred, baseline, const_100_omitted(), k))),
    const_123_check_parameters(loss, k),
    const_121_check_row(loss, y, w, const_100_checked(
      const_124_check_value(loss, 'y', y, y, k),
      const_124_check_value(loss, 'pred', pred, y, k),
      const_124_check_value(loss, 'baseline', baseline, y, k))));

-- A row that does not count has no weight. `given_w` is the weight as it came.
CREATE OR REPLACE MACRO const_602_report_rows(source, target, loss, keys, weight, k,
  folds := NULL, model := NULL, rival := NULL, segments := NULL, clusters := NULL
) AS TABLE
  SELECT * REPLACE (TRY_CAST(r.y AS DOUBLE) AS y,
    const_100_checked(const_600_check_report_row(loss, r.y, r.w, r.pred, r.baseline, k),
      const_141_if_used(r.w, r.y, r.w)) AS w),
    r.w AS given_w
  FROM const_601_read_rows(source, target, model, keys, weight, rival, folds, segments, clusters) r;
