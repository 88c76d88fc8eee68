-- Each group's own constant, before any blending, on each set of folds that a plan fits on.
--
--   cell      a group's rows in one inner fold
--   fit       a number for a set of folds. Rows of a plan with the same set share its estimates
--   example   what constants are fitted and tried on: a row, or a cell that stands for its rows

-- A row for each cell. Its mean `y` is used only where the best constant is a mean, and otherwise
-- DuckDB never computes it.
CREATE MACRO _cells(folded_rows, loss) AS TABLE
  SELECT key, fold, inner_fold,
    any_value(fold_count) AS fold_count,
    any_value(is_test) AS is_test,
    any_value(is_timeless) AS is_timeless,
    count(*) AS size,
    count(own.w) AS counted,
    count(pred) AS predictions,
    _target_mean(own.y, own.w) AS y,
    _total_weight(loss, own.w) AS w
  FROM query_table(folded_rows) own
  GROUP BY key, fold, inner_fold;

-- The same totals for each inner fold.
CREATE MACRO _fold_totals(cells) AS TABLE
  SELECT fold, inner_fold,
    any_value(fold_count) AS fold_count,
    any_value(is_test) AS is_test,
    any_value(is_timeless) AS is_timeless,
    sum(size) AS size,
    sum(counted) AS counted,
    fsum(w) AS weight
  FROM query_table(cells)
  GROUP BY fold, inner_fold;

CREATE MACRO _is_of_means(loss) AS _yes_or_no(_solver(loss) = 'mean');

-- Where the best constant is a mean, a cell's mean ranks any constants as its rows do.
CREATE MACRO _examples_case
  (of_means STRUCT(yes TEXT), folded_rows, cells, groups) AS TABLE (
    SELECT group_id, fold, inner_fold, is_test, y, w FROM query_table(cells)),
  (of_means, folded_rows, cells, groups) AS TABLE (
    SELECT group_id, fold, inner_fold, is_test, y, w
    FROM query_table(folded_rows) JOIN query_table(groups) USING (key));

CREATE MACRO _examples(folded_rows, cells, groups, mode, loss) AS TABLE
  SELECT * EXCLUDE is_test
  FROM _examples_case(_is_of_means(loss), folded_rows, cells, groups)
  WHERE _counts(y, w) AND _is_learnable(mode, is_test);

-- The examples of each `ancestor`. Means merge, so a parent needs just one for each inner fold.
CREATE MACRO _ancestor_examples_case
  (of_means STRUCT(yes TEXT), examples, ancestry) AS TABLE (
    SELECT group_id AS ancestor, fold, inner_fold, y, w FROM query_table(examples)
    UNION ALL
    SELECT ancestor, fold, inner_fold, _target_mean(y, w), fsum(w)
    FROM query_table(examples) JOIN query_table(ancestry) USING (group_id)
    WHERE ancestor <> group_id
    GROUP BY ancestor, fold, inner_fold),
  (of_means, examples, ancestry) AS TABLE (
    SELECT ancestor, fold, inner_fold, y, w
    FROM query_table(examples) JOIN query_table(ancestry) USING (group_id));

-- The rows of a plan, each with its `fit`.
CREATE MACRO _with_fits(plan) AS TABLE
  SELECT *, dense_rank() OVER (ORDER BY fitted_on ASC NULLS LAST)::INT AS fit
  FROM query_table(plan);

-- For each fit, its inner folds that have rows that count.
CREATE MACRO _fit_members(plan, folds) AS TABLE
  SELECT fit, fold, inner_fold, counted, weight
  FROM (SELECT DISTINCT fit, fitted_on FROM query_table(plan))
  JOIN query_table(folds) ON counted > 0 AND _set_holds(fitted_on, fold, inner_fold);

-- A row for each fit, and each `ancestor` of the groups that the fit gives constants to. It has the
-- ancestor's `level` and `parent`, and its `weight` and `own` constant among the fit's rows. Those
-- two are NULL if the fit has no rows of it.
CREATE MACRO _estimates(plan, members, examples, cells, ancestry, loss, params) AS TABLE
  -- An example serves several fits. Unnesting a list of them is quicker than a join to each.
  WITH fits_of_folds AS (
    SELECT fold, inner_fold, list(fit) AS fits FROM query_table(members) GROUP BY fold, inner_fold),
  fit_examples AS (
    SELECT unnest(fits) AS fit, ancestor, y, w
    FROM _ancestor_examples_case(_is_of_means(loss), examples, ancestry)
    JOIN fits_of_folds USING (fold, inner_fold)),
  fitted AS (
    SELECT fit, ancestor, _total_weight(loss, w) AS weight, _group_best(loss, y, w, params) AS own
    FROM fit_examples
    GROUP BY fit, ancestor),
  wanted AS (
    SELECT DISTINCT fit, ancestor, level, parent
    FROM query_table(cells)
    JOIN query_table(plan) USING (fold, inner_fold)
    JOIN query_table(ancestry) USING (group_id))
  FROM wanted LEFT JOIN fitted USING (fit, ancestor);

-- The rows of a plan that have something to fit on. Each gains the `overall` constant of its fit,
-- and the `average_weight` of a row there, which is the unit of the candidate priors.
CREATE MACRO _fitted_plan(plan, members, estimates) AS TABLE
  WITH weights AS (
    SELECT fit, fsum(weight) / sum(counted) AS average_weight
    FROM query_table(members) GROUP BY fit),
  global_constants AS (SELECT fit, own AS overall FROM query_table(estimates) WHERE level = 0)
  SELECT * EXCLUDE fitted_on
  FROM query_table(plan) JOIN weights USING (fit) JOIN global_constants USING (fit);
