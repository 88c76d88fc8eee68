-- Each block's window, by its loss on the blocks before it. This is the twin of
-- polars_const/baselines/nested/windows.py.
--
-- A block keeps all history until some window has clearly done better, which shows that the series
-- drift. It then takes the window with the least loss so far.

-- A whole search for the prior of every window would be slow. So each window is tried with next to
-- no blending and with a fair amount, as multiples of a row's average weight. A prior that the user
-- gave is tried once.
CREATE MACRO _rough_multiples(chooses_prior) AS if(chooses_prior, [2 ^ -16, 16e0], [1e0]);

-- The share by which a window must beat all history. The loss of n rows is off by chance by about 1
-- / sqrt(n). But on a steady series, a short window has a handicap of about 1 / window_size, which
-- luck would first have to make up for.
CREATE MACRO _window_margin(judged_rows, window_size) AS
  greatest(2 / sqrt(greatest(judged_rows, 1)) - 0.25 / window_size, 0);

-- The rows of a plan, each with two facts about its block: the global constant of `all_history`,
-- and whether it `is_telling`. The first blocks tell nothing, as every window gives them one fit.
CREATE MACRO _beside_all_history(plan) AS TABLE
  SELECT *,
    arg_max(overall, window_size) OVER block AS all_history,
    min(fit) OVER block <> max(fit) OVER block AS is_telling
  FROM query_table(plan)
  WINDOW block AS (PARTITION BY fold, inner_fold);

-- For each `fold` and `window_size`, that window's `held_out_loss` on the earlier telling blocks,
-- and the `margin` that it must win by. All windows are scored on the same rows: those that all
-- history holds to be possible.
CREATE MACRO _window_losses(
  plan, folds, examples, estimates, chooses_prior, given_prior, loss, params
) AS TABLE
  WITH candidates AS MATERIALIZED (
    SELECT fold, inner_fold, fit, window_size, all_history AS overall, multiple,
      if(chooses_prior, average_weight * multiple, _fixed_prior(given_prior)) AS prior
    FROM _beside_all_history(plan), unnest(_rough_multiples(chooses_prior)) multiples (multiple)
    WHERE is_telling),
  scores AS (
    FROM candidates JOIN _validation_scores('candidates', examples, estimates, loss, params)
      USING (fold, inner_fold, fit, prior)),
  choosers AS (SELECT DISTINCT fold AS chooser FROM query_table(plan)),
  by_multiple AS (
    SELECT chooser, window_size, _pooled_score(loss, score, weight, params) AS pooled
    FROM choosers JOIN scores ON fold < chooser
    GROUP BY chooser, window_size, multiple),
  evidence AS (
    SELECT chooser, sum(counted) AS judged_rows
    FROM choosers JOIN query_table(folds) ON fold < chooser
    WHERE fold IN (SELECT fold FROM candidates)
    GROUP BY chooser)
  SELECT chooser AS fold, window_size,
    nullif(min(pooled), 'nan') AS held_out_loss,
    _window_margin(judged_rows, window_size) AS margin
  FROM by_multiple JOIN evidence USING (chooser)
  GROUP BY chooser, window_size, judged_rows;

-- The `best_window` of each fold whose series drift. A tie goes to the longer window. A window is
-- out if it calls impossible what all history has seen, such as any claim.
CREATE MACRO _best_windows(plan, window_losses, loss, params) AS TABLE
  WITH allowed AS (
    SELECT fold, window_size, held_out_loss, margin,
      min(held_out_loss) OVER (PARTITION BY fold) AS least_loss,
      min(held_out_loss) FILTER (isinf(window_size)) OVER (PARTITION BY fold) AS all_history_loss
    FROM _beside_all_history(plan) JOIN query_table(window_losses) USING (fold, window_size)
    WHERE _is_on_edge(loss, all_history, params) OR NOT _is_on_edge(loss, overall, params))
  SELECT fold, max(window_size) FILTER (_ties_with(held_out_loss, least_loss)) AS best_window
  FROM allowed
  GROUP BY fold
  HAVING bool_or(held_out_loss + held_out_loss * margin < all_history_loss);

-- The rows of a plan that have their fold's window. If none is to be chosen, that is all of them.
CREATE MACRO _with_windows_case
  (chooses STRUCT(yes TEXT), plan, folds, examples, estimates, chooses_prior, given_prior, loss,
    params
  ) AS TABLE (
    WITH all_window_losses AS (
      FROM _window_losses(
        plan, folds, examples, estimates, chooses_prior, given_prior, loss, params))
    SELECT * EXCLUDE best_window
    FROM query_table(plan)
    LEFT JOIN _best_windows(plan, 'all_window_losses', loss, params) USING (fold)
    WHERE window_size = coalesce(best_window, _all_history())),
  (chooses, plan, folds, examples, estimates, chooses_prior, given_prior, loss, params) AS TABLE (
    FROM query_table(plan));

CREATE MACRO _window_problem(given_window, forward) AS CASE
  WHEN _is_auto(given_window) OR given_window IS NULL THEN NULL
  WHEN given_window::TEXT NOT SIMILAR TO '[1-9]\d*'
    THEN concat('"window" must be a count from 1, NULL or ''auto'', got ', given_window)
  WHEN NOT forward THEN '"window" counts blocks of time, so it needs forward := true'
END;
