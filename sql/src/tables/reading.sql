-- A user's table becomes one of checked rows, with our own names, for const_report and const_fit.
--
-- `target`, `weight`, `model`, `rival` and `folds` are the user's expressions. They are read here,
-- once, and go no further.

-- A key or a fold that is made of the target would hand each row its own answer.
CREATE MACRO _check_held_out(source, target, keys, folds) AS TABLE
  SELECT error(CASE
    WHEN lower(alias(target)) IN _field_names(#1) THEN 'keys'
    WHEN lower(alias(target)) = lower(alias(folds)) THEN 'folds'
  END || ' must not hold the target, ' || alias(target) || ': no row would be held out')
  FROM (FROM _with_keys(source, keys) LIMIT 1);

-- The arguments as they came. `place` is the row's position, from 0. Each _with_keys puts its
-- struct in front, so #1 is the cluster, #2 the segment and #3 the key.
CREATE MACRO _given_rows(source, target, model, keys, weight, rival, folds, segments, clusters
) AS TABLE
  WITH _const_keyed AS (FROM _with_nested_keys(source, keys)),
  _const_segmented AS (FROM _with_keys('_const_keyed', segments))
  FROM (
    SELECT #1, #2, #3, _unquoted('folds', folds), row_number() OVER () - 1,
      _unquoted('y', target), weight, _unquoted('pred', model), _unquoted('baseline', rival)
    FROM _with_keys('_const_segmented', clusters)
    WHERE (FROM _check_held_out(source, target, keys, folds)) IS NULL
  ) AS given (cluster, segment, key, fold_value, place, y, w, pred, baseline);

CREATE MACRO _check_given_row(loss, y, w, pred, baseline, params) AS _checked(
  _raise(loss, coalesce(
    _target_problem('', y, w),
    _call_problem('skill', loss, y, w, pred, baseline, _omitted(), params))),
  _check_parameters(loss, params),
  _check_row(loss, y, w, _checked(
    _check_value(loss, 'y', y, y, params),
    _check_value(loss, 'pred', pred, y, params),
    _check_value(loss, 'baseline', baseline, y, params))));

-- The checked rows. One that does not count has no `w`.
CREATE MACRO _read_rows(source, target, loss, keys, weight, params,
  folds := NULL, model := NULL, rival := NULL, segments := NULL, clusters := NULL
) AS TABLE
  SELECT
    * REPLACE (
      TRY_CAST(given.y AS DOUBLE) AS y,
      _checked(
        _check_given_row(loss, given.y, given.w, given.pred, given.baseline, params),
        _if_counted(given.w, given.y, given.w)) AS w)
  FROM _given_rows(source, target, model, keys, weight, rival, folds, segments, clusters) given;

CREATE MACRO _check_train_columns(y, w, fold_value, needs_folds) AS error(CASE
  WHEN _is_null_type(y) OR _is_null_type(w) OR needs_folds AND _is_null_type(fold_value)
    THEN 'train must hold rows like the source''s, but it lacks a column of y, weight or folds. '
      || 'To judge against a fitted baseline, add its constants with const_predict, and give '
      || 'baseline := constant'
END);

-- The rows of a report's `train`, whose keys must match those of its `test` rows; none, if it has
-- no `train`. A table may lack the column of `folds` unless it `needs_folds`, and each `fold_value`
-- is then a bare NULL.
CREATE MACRO _read_train_case
  (given STRUCT(no TEXT), train, test, target, loss, keys, weight, params, folds, needs_folds
  ) AS TABLE (
    SELECT NULL AS key, NULL AS fold_value, NULL AS place, NULL AS y, NULL AS w WHERE false),
  (given, train, test, target, loss, keys, weight, params, folds, needs_folds) AS TABLE (
    WITH _const_probe (y, w, fold_value) AS (
      SELECT _or_null(target), _or_null(weight), _or_null(folds) FROM query_table(train) LIMIT 1)
    SELECT key, fold_value, place, y, w
    FROM _read_rows(train, _or_null(target), loss, keys, _or_null(weight), params, _or_null(folds))
    WHERE (SELECT _check_train_columns(y, w, fold_value, needs_folds) FROM _const_probe) IS NULL
      AND _check_key_types((SELECT key FROM query_table(test)), key, 'train') IS NULL);
