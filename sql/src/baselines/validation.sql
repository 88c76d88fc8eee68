-- Held-out losses, by which priors and windows are chosen. No loss that makes a choice for a fold
-- has seen that fold's targets.

-- Whether an unblended constant can call something impossible, such as any claim at a rate of 0.
-- Any prior cures that.
CREATE MACRO _has_edge(loss, params) AS
  _domain(loss) = 'fraction'
  OR _domain(loss) = 'deviance' AND _deviance_power(loss, _as_doubles(params)) < 2;

-- Whether a constant lies on that edge.
CREATE MACRO _is_on_edge(loss, constant, params) AS
  _has_edge(loss, params) AND (constant = 0 OR constant = 1 AND _domain(loss) = 'fraction');

-- The `weight`, `score` and range of y of each `fold`, `inner_fold`, `fit` and `prior` of `wanted`.
-- A row that even the `overall` constant rules out has an infinite loss under every prior, and must
-- not drown the others, so it is left out.
CREATE MACRO _validation_scores(wanted, examples, estimates, loss, params) AS TABLE
  WITH tried_constants AS (
    FROM (SELECT DISTINCT fold, inner_fold, fit, prior, overall FROM query_table(wanted))
    JOIN _blended(estimates, wanted) USING (fit, prior))
  SELECT fold, inner_fold, fit, prior,
    _total_weight(loss, w) AS weight,
    _number_score(loss, y, w, constant, params) AS score,
    min(y) AS least_y,
    max(y) AS greatest_y
  FROM query_table(examples) JOIN tried_constants USING (fold, inner_fold, group_id)
  WHERE NOT (_is_on_edge(loss, overall, params) AND y <> overall)
  GROUP BY fold, inner_fold, fit, prior;

-- The score of the rows of several folds together, as an aggregate of their own scores.
CREATE MACRO _pooled_score(loss, score, weight, params) AS
  _norm(list(score), _weight_shares(list(weight)), _score_power(loss, params));

-- Whether a loss ties with the least, to rounding.
CREATE MACRO _ties_with(held_out_loss, least_loss) AS held_out_loss <= least_loss * (1 + 1e-12);
