-- Each row's fold, for the three modes of holding rows out:
--
--   out_of_fold      each fold is predicted from the other folds
--   train_and_test   `train` is fold 0, and predicts the test rows, which are fold 1
--   forward          each block of time is a fold, and is predicted from earlier ones
--
-- The rows gain these columns:
--
--   fold, fold_count   folds are numbered from 0
--   inner_fold         its fold within a fold that is split to choose a prior on; otherwise 0
--   is_test            false for a row of `train`, which is only fitted on
--   is_timeless        whether it is of a `train` with no times, which no window leaves out

-- Whether constants may be fitted on a row. In the other modes, test rows train one another.
CREATE MACRO _is_learnable(mode, is_test) AS mode <> 'train_and_test' OR NOT is_test;

-- Under most losses, each fold or block costs one more fit of a good part of the rows.
CREATE MACRO _max_folds() AS 100;
CREATE MACRO _max_blocks() AS 400;

-- Whether the argument `folds` is a count. A column does not bind here, and so picks `no` too.
CREATE MACRO _is_counted(folds) AS
  _yes_or_no(_is_constant(folds) AND _type_name(folds) LIKE '%INT%');

CREATE MACRO _checked_count(count) AS CASE
  WHEN count BETWEEN 2 AND _max_folds() THEN count::INT
  ELSE error(format('folds must be a column or a count from 2 to {}, got {}', _max_folds(), count))
END;

CREATE MACRO _check_fold_values(count) AS error(CASE
  WHEN count NOT BETWEEN 2 AND _max_folds()
    THEN format('folds must have 2 to {} values, got {}', _max_folds(), count)
END);

-- The rows with the user's own folds, which are numbered in the order of their values.
CREATE MACRO _named_folds(source) AS TABLE
  WITH numbers AS (
    SELECT fold_value AS value,
      row_number() OVER (ORDER BY fold_value ASC NULLS LAST)::INT - 1 AS fold,
      count(*) OVER ()::INT AS fold_count
    FROM query_table(source) GROUP BY fold_value
    QUALIFY _check_fold_values(fold_count) IS NULL)
  SELECT unnumbered.*, fold, fold_count
  FROM query_table(source) unnumbered JOIN numbers ON fold_value IS NOT DISTINCT FROM value;

-- Out of fold. With only two folds, no third is left to choose a prior on, so each is split.

CREATE MACRO _out_of_fold_rows_case
  (counted STRUCT(no TEXT), source, folds, clusters, chooses_prior) AS TABLE (
    WITH unfolded AS MATERIALIZED (FROM query_table(source)),
    folded AS NOT MATERIALIZED (FROM _named_folds('unfolded'))
    -- Two branches spare the sort where no fold is split.
    SELECT *, 0 AS inner_fold FROM folded WHERE NOT (chooses_prior AND fold_count = 2)
    UNION ALL
    SELECT *, _fold_by_value(fold, key, y, w, _inner_fold_count())
    FROM folded WHERE chooses_prior AND fold_count = 2),
  (counted, source, folds, clusters, chooses_prior) AS TABLE (
    SELECT *,
      if(chooses_prior AND fold_count = 2, _random_fold(place, _inner_fold_count(), seed := 1), 0)
        AS inner_fold
    FROM _counted_folds_case(_yes_or_no(_is_passed(clusters)), source, _checked_count(folds)));

-- Train and test. The argument `folds` splits `train`, and only serves to choose the prior.

-- A stranded group says nothing about the prior. But the folds are the user's own, so they stay as
-- they are unless they strand more than this share of the rows.
CREATE MACRO _tolerated_stranded() AS 0.25;

CREATE MACRO _split_train_case
  (counted STRUCT(no TEXT), train, folds) AS TABLE (
    WITH unfolded AS MATERIALIZED (FROM query_table(train)),
    folded AS MATERIALIZED (
      SELECT key, y, w, fold, fold_count, fold AS cluster FROM _named_folds('unfolded')),
    stranded AS MATERIALIZED (
      FROM _stranded_groups('folded')
      QUALIFY sum(size) OVER () > _tolerated_stranded() * (SELECT count(*) FROM folded))
    -- Two branches spare the sort where no row is dealt again.
    SELECT key, y, w, fold AS inner_fold FROM folded WHERE NOT EXISTS (FROM stranded)
    UNION ALL
    SELECT key, y, w, if(stranded.size > 0, _fold_by_value(fold, key, y, w, fold_count), fold)
    FROM folded LEFT JOIN stranded USING (key) WHERE EXISTS (FROM stranded)),
  (counted, train, folds) AS TABLE (
    SELECT key, y, w, _random_fold(place, _checked_count(folds)) AS inner_fold
    FROM query_table(train));

CREATE MACRO _train_rows_case
  (chooses_prior STRUCT(yes TEXT), train, folds) AS TABLE (
    FROM _split_train_case(_is_counted(folds), train, folds)),
  (chooses_prior, train, folds) AS TABLE (
    SELECT key, y, w, 0 AS inner_fold FROM query_table(train));

CREATE MACRO _train_and_test_rows(test, train, folds, chooses_prior) AS TABLE
  SELECT *, 2 AS fold_count, fold = 1 AS is_test, false AS is_timeless
  FROM (
    SELECT *, 1 AS fold, 0 AS inner_fold FROM query_table(test)
    UNION ALL BY NAME
    SELECT *, 0 AS fold FROM _train_rows_case(_yes_or_no(chooses_prior), train, folds));

-- Forward in time.

CREATE MACRO _check_block_time(block_time) AS error(CASE
  WHEN _type_kind(block_time) = 'other' AND _type_name(block_time) NOT SIMILAR TO '(ENUM|TIME).*'
    THEN 'forward needs folds to be numbers, dates, times or an ENUM, got ' || typeof(block_time)
  WHEN block_time IS NULL OR block_time::TEXT = 'nan'
    THEN 'forward needs a time for every row, but folds has a null or NaN'
END);

-- Refuses too many blocks, and a `train` that the data's constants would see the future in.
CREATE MACRO _check_blocks(test_blocks, first_test_time, last_train_time) AS error(CASE
  WHEN test_blocks > _max_blocks()
    THEN format('forward takes up to {} values of folds, got {}', _max_blocks(), test_blocks)
  WHEN last_train_time >= first_test_time THEN concat(
    'train must end before the source starts, but its time reaches ', last_train_time,
    ' and the source''s starts at ', first_test_time, '. Leave those rows out of train, or for a ',
    'backtest use const.report with a cutoff')
END);

-- The `fold` of each distinct time. A `train` with no times comes before them all.
CREATE MACRO _time_blocks(source) AS TABLE
  WITH times AS (
    SELECT fold_value AS block_time, is_test, is_timeless FROM query_table(source) GROUP BY ALL)
  SELECT block_time,
    row_number() OVER (ORDER BY block_time ASC NULLS FIRST)::INT - 1 AS fold,
    count(*) OVER ()::INT AS fold_count
  FROM times
  QUALIFY _checked(
    CASE WHEN NOT is_timeless THEN _check_block_time(block_time) END,
    _check_blocks(
      count_if(is_test) OVER (),
      min(block_time) FILTER (is_test) OVER (),
      max(block_time) FILTER (NOT is_test) OVER ())) IS NULL;

-- If `train` has times, they must be of the same kind as those of the test rows.
CREATE MACRO _check_time_types(test, train) AS TABLE
  SELECT CASE
    WHEN NOT _is_null_type(train_time)
      THEN _check_key_types({folds: test_time}, {folds: train_time}, 'train')
  END
  FROM (
    SELECT
      (SELECT fold_value FROM query_table(test) LIMIT 0) AS test_time,
      (SELECT fold_value FROM query_table(train) LIMIT 0) AS train_time);

-- The first block has no past, so a prior can only be tried on it by splitting it.
CREATE MACRO _forward_rows(test, train, chooses_prior) AS TABLE
  WITH checks AS MATERIALIZED (FROM _check_time_types(test, train)),
  all_times AS MATERIALIZED (
    SELECT *, true AS is_test, false AS is_timeless
    FROM query_table(test) WHERE (FROM checks) IS NULL
    UNION ALL BY NAME
    SELECT *, false AS is_test, _is_null_type(fold_value) AS is_timeless
    FROM query_table(train) WHERE (FROM checks) IS NULL),
  in_blocks AS NOT MATERIALIZED (
    SELECT all_times.*, fold, fold_count
    FROM all_times JOIN _time_blocks('all_times') ON fold_value IS NOT DISTINCT FROM block_time)
  SELECT *, 0 AS inner_fold FROM in_blocks WHERE NOT (chooses_prior AND fold = 0)
  UNION ALL
  SELECT *, _fold_by_value(fold, key, y, w, _inner_fold_count())
  FROM in_blocks WHERE chooses_prior AND fold = 0;

CREATE MACRO _forward_problem_case
  (counted STRUCT(no TEXT), folds) AS NULL::TEXT,
  (counted, folds) AS 'forward needs a column of times as folds, got ' || folds::TEXT;

-- The test rows and those of `train`, with their folds, in any mode.
CREATE MACRO _folded_rows_case
  (mode STRUCT(out_of_fold TEXT), test, train, folds, clusters, chooses_prior) AS TABLE (
    SELECT *, true AS is_test, false AS is_timeless
    FROM _out_of_fold_rows_case(_is_counted(folds), test, folds, clusters, chooses_prior)),
  (mode STRUCT(train_and_test TEXT), test, train, folds, clusters, chooses_prior) AS TABLE (
    FROM _train_and_test_rows(test, train, folds, chooses_prior)),
  (mode STRUCT(forward TEXT), test, train, folds, clusters, chooses_prior) AS TABLE (
    WITH timed AS NOT MATERIALIZED (
      FROM query_table(_unless(_forward_problem_case(_is_counted(folds), folds), test)))
    FROM _forward_rows('timed', train, chooses_prior));
