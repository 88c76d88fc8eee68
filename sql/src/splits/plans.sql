-- A plan says which folds each fold's constants are fitted on, and which held-out losses choose its
-- prior and its window. It is the twin of polars_const/splits/plans.py and timeline.py.
--
-- Each row of a plan is one way to give constants to one inner fold:
--
--   fold, inner_fold   the rows that get the constants
--   fitted_on          the set of folds that the constants are fitted on
--   predicts           whether these are the constants that are asked for
--   validates          whether their loss is used to choose a prior or a window
--   batch              folds of one batch share a prior
--   serves             the batch whose prior this loss chooses; going forward, it is all later ones
--   window_size        going forward, how many blocks it is fitted on; infinity is all history

-- A set of folds: those from `start` up to but without `stop`, and fold 0 too if it `keeps_first`;
-- less any that are named to be left out.
CREATE MACRO _fold_set(start, stop,
  keeps_first := false, without_folds := [], without_inner_fold := NULL
) AS {
  start: start::INT,
  stop: stop::INT,
  keeps_first: keeps_first,
  without_folds: without_folds::INT[],
  without_inner_fold: without_inner_fold::INT
};

CREATE MACRO _set_holds(fold_set, fold, inner_fold) AS
  (fold >= fold_set['start'] AND fold < fold_set['stop'] OR fold_set['keeps_first'] AND fold = 0)
  AND NOT list_contains(fold_set['without_folds'], fold)
  AND inner_fold IS DISTINCT FROM fold_set['without_inner_fold'];

CREATE MACRO _other_inner_folds(fold, inner_fold) AS
  _fold_set(fold, fold + 1, without_inner_fold := inner_fold);

CREATE MACRO _all_history() AS 'inf'::DOUBLE;

-- Out of fold.

-- Consecutive folds form a batch, so that many folds cost no more validations than five do.
CREATE MACRO _batch_count(fold_count) AS least(fold_count, _inner_fold_count());
CREATE MACRO _batch_of(fold, fold_count) AS fold * _batch_count(fold_count) // fold_count;

-- From this many rows, one validation of each fold is enough to choose a prior on.
CREATE MACRO _enough_rows() AS 1e6;

-- A batch's prior is chosen on the other batches, each scored with constants that saw neither.
-- With two folds, it is chosen within the other fold.
CREATE MACRO _out_of_fold_plan(folds, chooses_prior) AS TABLE
  WITH batched AS (
    SELECT *, _batch_of(fold, fold_count) AS batch, sum(size) OVER () AS all_rows
    FROM query_table(folds))
  SELECT fold, inner_fold, batch, true AS predicts, NULL::INT AS serves,
    _fold_set(0, fold_count, without_folds := [fold]) AS fitted_on
  FROM batched
  UNION ALL
  SELECT fold, inner_fold, batch, false, 1 - batch, _other_inner_folds(fold, inner_fold)
  FROM batched WHERE chooses_prior AND fold_count = 2
  UNION ALL
  SELECT fold, inner_fold, batch, false, served, _fold_set(0, fold_count, without_folds :=
    [_fold FOR _fold IN range(fold_count) IF _batch_of(_fold, fold_count) IN (batch, served)])
  FROM (
    SELECT *, (batch + step) % _batch_count(fold_count) AS served
    FROM batched, range(1, _inner_fold_count()) steps (step)
    WHERE chooses_prior AND fold_count > 2
      AND step < _batch_count(fold_count) AND step <= ceil(_enough_rows() / all_rows));

-- Train and test. The prior is chosen by cross-validation within `train`.

CREATE MACRO _train_and_test_plan(folds, chooses_prior) AS TABLE
  SELECT fold, inner_fold, fold AS batch, is_test AS predicts, if(is_test, NULL, 1) AS serves,
    if(is_test, _fold_set(0, 1), _other_inner_folds(fold, inner_fold)) AS fitted_on
  FROM query_table(folds)
  WHERE is_test OR chooses_prior;

-- Forward in time.

CREATE MACRO _is_auto(argument) AS argument::TEXT IS NOT DISTINCT FROM 'auto';

-- The windows to choose among: for 'auto', 1, 2, 4 and so on, and then all history.
CREATE MACRO _candidate_windows(given_window, longest_past) AS CASE
  WHEN _is_auto(given_window)
    THEN [2 ^ _power FOR _power IN range(32) IF 2 ^ _power < longest_past] || [_all_history()]
  ELSE [coalesce(TRY_CAST(given_window AS DOUBLE), _all_history())]
END;

-- A window that meets the first block is written in one way only, so that equal sets share a fit.
CREATE MACRO _window_set(start, stop, keeps_train) AS
  if(start <= keeps_train::INT, _fold_set(0, stop), _fold_set(start, stop, keeps_train));

-- A row for each block and candidate window. Of a long `train`, only the latest blocks validate.
-- A window with no target in it reaches back to the latest block that has one.
CREATE MACRO _forward_plan(folds, chooses_prior, given_window) AS TABLE
  WITH blocks AS (
    SELECT *,
      is_test AND fold > 0 AS predicts,
      (chooses_prior OR _is_auto(given_window))
        AND fold >= min(fold) FILTER (is_test) OVER () - _max_blocks() AS validates,
      max(fold) FILTER (counted > 0)
        OVER (ORDER BY fold ASC RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS latest_filled,
      bool_or(is_timeless) OVER () AS keeps_train
    FROM query_table(folds))
  SELECT fold, inner_fold, fold AS batch, predicts, NULL::INT AS serves,
    CASE
      WHEN fold = 0 THEN _other_inner_folds(fold, inner_fold)
      ELSE _window_set(least(fold - window_size, latest_filled), fold, keeps_train)
    END AS fitted_on,
    validates, window_size
  FROM (
    SELECT *, unnest(_candidate_windows(given_window, fold_count - 1)) AS window_size
    FROM blocks)
  WHERE predicts OR validates;

-- The plan for a table of _fold_totals, in any mode.
CREATE MACRO _plan_case
  (mode STRUCT(out_of_fold TEXT), folds, chooses_prior, given_window) AS TABLE (
    SELECT *, NOT predicts AS validates, NULL::DOUBLE AS window_size
    FROM _out_of_fold_plan(folds, chooses_prior)),
  (mode STRUCT(train_and_test TEXT), folds, chooses_prior, given_window) AS TABLE (
    SELECT *, NOT predicts AS validates, NULL::DOUBLE AS window_size
    FROM _train_and_test_plan(folds, chooses_prior)),
  (mode STRUCT(forward TEXT), folds, chooses_prior, given_window) AS TABLE (
    FROM _forward_plan(folds, chooses_prior, given_window));
