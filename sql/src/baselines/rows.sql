-- const_report, step 1: a user's table becomes one of checked rows, with our own names.

-- A key or fold made of the target would hand each row its own answer.
CREATE MACRO _check_held_out(source, target, keys, folds) AS TABLE
  SELECT error(CASE
    WHEN lower(alias(target)) IN _key_names(#1) THEN 'keys'
    WHEN lower(alias(target)) = lower(alias(folds)) THEN 'folds'
  END || ' must not hold the target, ' || alias(target) || ': no row would be held out')
  FROM (FROM _with_keys(source, keys) LIMIT 1);

-- Reads each argument once. `place` is the row's position, from 0.
CREATE MACRO _read_rows(
  source, target, model, keys, weight, rival, folds, segments, clusters
) AS TABLE
  WITH _const_keyed AS (FROM _with_nested_keys(source, keys)),
  _const_segmented AS (FROM _with_keys('_const_keyed', segments))
  FROM (
    SELECT #1, #2, #3, _unquoted('folds', folds), row_number() OVER () - 1,
      _unquoted('y', target), weight, _unquoted('pred', model),
      _unquoted('baseline', rival)
    FROM _with_keys('_const_segmented', clusters)
    WHERE (FROM _check_held_out(source, target, keys, folds)) IS NULL
  ) AS given(cluster, segment, key, fold, place, y, w, pred, baseline);

CREATE MACRO _check_report_row(loss, y, w, pred, baseline, k) AS
  _checked(
    _raise(loss, coalesce(
      _target_problem('', y, w),
      _call_problem('skill', loss, y, w, pred, baseline, _omitted(), k))),
    _check_parameters(loss, k),
    _check_row(loss, y, w, _checked(
      _check_value(loss, 'y', y, y, k),
      _check_value(loss, 'pred', pred, y, k),
      _check_value(loss, 'baseline', baseline, y, k))));

-- A row that does not count has no weight. `given_w` is the weight as it came.
CREATE MACRO _report_rows(source, target, loss, keys, weight, k,
  folds := NULL, model := NULL, rival := NULL, segments := NULL, clusters := NULL
) AS TABLE
  SELECT * REPLACE (TRY_CAST(r.y AS DOUBLE) AS y,
    _checked(_check_report_row(loss, r.y, r.w, r.pred, r.baseline, k),
      _if_used(r.w, r.y, r.w)) AS w),
    r.w AS given_w
  FROM _read_rows(source, target, model, keys, weight, rival, folds, segments, clusters) r;
