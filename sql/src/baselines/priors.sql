-- Each batch's prior, by the search of polars_const/baselines/nested/priors.py.
--
-- A candidate is a `multiple` of a row's average weight: 0, a power of two, or infinity. The search
-- tries a coarse grid, and then 4, 2 and 1 doublings either side of the best so far. It keeps what
-- it has `tried` as a list of {multiple, loss}.

-- Where a prior of 0 could leave a constant on the edge, tiny priors stand in for it.
CREATE MACRO _coarse_grid(has_edge) AS
  if(has_edge, [2 ^ -16, 2 ^ -8], [0e0]) || [1e0, 2 ^ 8, 'inf'::DOUBLE];

CREATE MACRO _tried_losses(tried) AS [_candidate['loss'] FOR _candidate IN tried];

-- The multiples that tie for the least loss.
CREATE MACRO _best_multiples(tried) AS invoke(
  lambda _tried, _least:
    [_candidate['multiple'] FOR _candidate IN _tried IF _ties_with(_candidate['loss'], _least)],
  tried, list_min(_tried_losses(tried)));

CREATE MACRO _powers_of_two(tried) AS
  [_candidate FOR _candidate IN tried IF _candidate['multiple'] NOT IN (0, 'inf')];

CREATE MACRO _nearest_to_one(multiples) AS list_min(
  [{distance: abs(log2(_multiple)), multiple: _multiple} FOR _multiple IN multiples])['multiple'];

-- The multiples to try next. A loss can be flat toward both ends of the grid, so of several best
-- ones, the search looks beside the one nearest to 1.
CREATE MACRO _next_multiples(tried, doublings, has_edge) AS CASE
  WHEN len(tried) = 0 THEN _coarse_grid(has_edge)
  ELSE invoke(
    lambda _centre: [_centre / 2 ^ doublings, _centre * 2 ^ doublings],
    _nearest_to_one(_best_multiples(_powers_of_two(tried))))
END;

-- With no held-out rows, the prior is one row. A NaN or infinite target spoils the global constant
-- and every loss, and a prior of 0 keeps it in its own group. A tie goes to the larger prior.
CREATE MACRO _chosen_multiple(tried) AS CASE
  WHEN tried IS NULL THEN 1
  WHEN isnan(list_max(_tried_losses(tried))) THEN 0
  WHEN isinf(list_min(_tried_losses(tried))) THEN 0
  ELSE list_max(_best_multiples(tried))
END;

-- For each batch that is predicted, the validations that choose its prior. Their candidates are
-- multiples of the average weight that the batch is fitted on, so that no weight leaks. Going
-- forward, each earlier block is tried with its own.
CREATE MACRO _evidence(plan, forward) AS TABLE
  WITH batches AS (
    SELECT batch, arg_min(average_weight, fold) AS average_weight
    FROM query_table(plan) WHERE predicts GROUP BY batch)
  SELECT batches.batch, fold, inner_fold, fit, overall,
    if(forward, validation.average_weight, batches.average_weight) AS average_weight
  FROM batches JOIN query_table(plan) validation
    ON validates AND if(forward, validation.batch < batches.batch, serves = batches.batch);

-- Whether the held-out rows all have the same target, as an aggregate of _validation_scores. With
-- no event among them, the boldest claim that none can happen would win. So all priors tie instead.
CREATE MACRO _saw_one_outcome(loss, least_y, greatest_y, params) AS
  _has_edge(loss, params) AND min(least_y) = max(greatest_y) AND isfinite(min(least_y));

-- For each batch of the evidence, all that the search has `tried`. The first round tries the coarse
-- grid. The later ones look 4, 2 and 1 `doublings` either side of the best, so the count starts at 8.
CREATE MACRO _prior_search(evidence, examples, estimates, loss, params) AS TABLE
  WITH RECURSIVE search AS (
    SELECT DISTINCT batch, 8 AS doublings, []::STRUCT(multiple DOUBLE, loss DOUBLE)[] AS tried
    FROM query_table(evidence)
    UNION ALL (
      WITH next_multiples AS (
        SELECT batch, unnest(_next_multiples(tried, doublings, _has_edge(loss, params))) AS multiple
        FROM search WHERE doublings > 0),
      candidates AS MATERIALIZED (
        SELECT *, average_weight * multiple AS prior
        FROM query_table(evidence) JOIN next_multiples USING (batch)),
      losses AS (
        SELECT batch, multiple,
          if(_saw_one_outcome(loss, least_y, greatest_y, params),
            0, _pooled_score(loss, score, weight, params)) AS held_out_loss
        FROM candidates
        JOIN _validation_scores('candidates', examples, estimates, loss, params)
          USING (fold, inner_fold, fit, prior)
        GROUP BY batch, multiple),
      news AS (
        SELECT batch, list({multiple: multiple, loss: held_out_loss}) AS just_tried
        FROM losses GROUP BY batch)
      SELECT batch, doublings // 2, tried || just_tried FROM search JOIN news USING (batch)))
  SELECT batch, tried FROM search WHERE doublings = 0;

-- The prior where none is chosen. With no keys there is nothing to blend, and 'auto' is 0.
CREATE MACRO _fixed_prior(given_prior) AS coalesce(TRY_CAST(given_prior AS DOUBLE), 0);

-- The rows of a plan that predict, each with its `prior`: a chosen one, or the one that was given.
CREATE MACRO _with_priors_case
  (chooses STRUCT(yes TEXT), plan, examples, estimates, forward, given_prior, loss, params
  ) AS TABLE (
    WITH all_evidence AS MATERIALIZED (FROM _evidence(plan, forward))
    SELECT * EXCLUDE tried, average_weight * _chosen_multiple(tried) AS prior
    FROM query_table(plan)
    LEFT JOIN _prior_search('all_evidence', examples, estimates, loss, params) USING (batch)
    WHERE predicts),
  (chooses, plan, examples, estimates, forward, given_prior, loss, params) AS TABLE (
    SELECT *, _fixed_prior(given_prior) AS prior FROM query_table(plan) WHERE predicts);

-- Whether a call leaves its prior to be chosen.
CREATE MACRO _chooses_prior(given_prior, keys) AS _is_auto(given_prior) AND _is_passed(keys);

CREATE MACRO _prior_problem(given_prior) AS CASE
  WHEN _is_auto(given_prior) OR TRY_CAST(given_prior AS DOUBLE) BETWEEN 0 AND 'inf' THEN NULL
  ELSE concat('prior must be ''auto'' or a number >= 0, got ', given_prior)
END;
