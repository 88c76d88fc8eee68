-- The steps from rows with folds to held-out constants, which const_report and const_fit share.

-- The cells of test rows, each with whether its group `is_known`: whether its fold could be fitted
-- on any row of the group. So a group that only the window hides is known.
CREATE MACRO _test_cells(cells, mode) AS TABLE
  WITH spans AS (
    SELECT group_id, min(fold) AS first_fold, max(fold) AS last_fold
    FROM query_table(cells) WHERE counted > 0 GROUP BY group_id)
  SELECT key, group_id, fold, inner_fold, counted, predictions,
    coalesce(first_fold < fold OR mode = 'out_of_fold' AND last_fold > fold, false) AS is_known
  FROM query_table(cells) LEFT JOIN spans USING (group_id)
  WHERE is_test;

-- Each cell with the `ancestor` whose constant is asked for: its own group, or that of each
-- `level`.
CREATE MACRO _at_levels_case
  (all_levels STRUCT(yes TEXT), cells, ancestry) AS TABLE (
    SELECT * EXCLUDE parent FROM query_table(cells) JOIN query_table(ancestry) USING (group_id)),
  (all_levels, cells, ancestry) AS TABLE (SELECT *, group_id AS ancestor FROM query_table(cells));

-- The held-out constants of some _folded_rows_case. There is a row for each row of _test_cells, or
-- with `all_levels`, for each of its ancestors. It has the columns of _test_cells, and:
--
--   ancestor               the group that the constant is of
--   constant               that group's blended constant; NULL if the fold has nothing to fit on
--   overall                the global constant
--   prior, window_size     those of the fold
CREATE MACRO _held_out_constants(
  folded_rows, mode, has_train, loss, params, given_prior, chooses_prior, given_window, all_levels
) AS TABLE
  -- 1. Sum the rows into cells, and number their groups.
  WITH keyed_cells AS MATERIALIZED (FROM _cells(folded_rows, loss)),
  cell_keys AS (SELECT key, _is_learnable(mode, is_test) AS is_fitted FROM keyed_cells),
  all_groups AS MATERIALIZED (FROM _groups('cell_keys')),
  all_ancestry AS MATERIALIZED (FROM _ancestry('all_groups')),
  all_cells AS MATERIALIZED (
    SELECT * EXCLUDE (first_new_level, depth) FROM keyed_cells JOIN all_groups USING (key)),
  all_examples AS (FROM _examples(folded_rows, 'all_cells', 'all_groups', mode, loss)),

  -- 2. Plan which folds each fold is fitted on.
  all_folds AS MATERIALIZED (FROM _fold_totals('keyed_cells')),
  bare_plan AS (FROM _plan_case(_word_type(mode), 'all_folds', chooses_prior, given_window)),
  numbered_plan AS MATERIALIZED (FROM _with_fits('bare_plan')),
  all_members AS MATERIALIZED (FROM _fit_members('numbered_plan', 'all_folds')),

  -- 3. Estimate each group on each of those sets of folds.
  all_estimates AS MATERIALIZED (FROM _estimates(
    'numbered_plan', 'all_members', 'all_examples', 'all_cells', 'all_ancestry', loss, params)),
  fitted_plan AS MATERIALIZED (FROM _fitted_plan('numbered_plan', 'all_members', 'all_estimates')),

  -- 4. Choose each fold's window, and then its prior.
  windowed_plan AS MATERIALIZED (FROM _with_windows_case(
    _yes_or_no(mode = 'forward' AND _is_auto(given_window)), 'fitted_plan', 'all_folds',
    'all_examples', 'all_estimates', chooses_prior, given_prior, loss, params)),
  final_plan AS MATERIALIZED (
    SELECT DISTINCT ON (fold) fold, fit, prior, overall, window_size
    FROM _with_priors_case(_yes_or_no(chooses_prior), 'windowed_plan',
      'all_examples', 'all_estimates', mode = 'forward', given_prior, loss, params)),

  -- 5. Blend each group with its parents.
  final_blends AS (
    SELECT * RENAME (group_id AS ancestor) FROM _blended('all_estimates', 'final_plan')),
  asked_cells AS (FROM _test_cells('all_cells', mode)),
  asked AS (FROM _at_levels_case(_yes_or_no(all_levels), 'asked_cells', 'all_ancestry'))
  SELECT * EXCLUDE fit
  FROM asked
  LEFT JOIN final_plan USING (fold)
  LEFT JOIN _as_few_rows('final_blends') USING (fit, prior, ancestor)
  WHERE (FROM _check_train_case(
    _yes_or_no(has_train), folded_rows, 'all_cells', 'all_ancestry', mode, chooses_prior)) IS NULL;

-- What is wrong with the arguments that const_report and const_fit share.
CREATE MACRO _baseline_problem(macro_name, loss, q, given_prior) AS coalesce(
  _loss_problem(loss),
  _loss_name(loss::TEXT) || ': ' || macro_name || CASE
    WHEN _is_label_loss(loss::TEXT) THEN ' takes only losses of numbers'
    WHEN _is_list(q) THEN ' takes one q'
  END,
  _prior_problem(given_prior));
