-- const_report, step 4: each band's prior, by Python's search among trials that never saw its
-- targets. A candidate is an exponent: the prior is the average weight times that power of two.
-- The exponent -24 stands for a prior of 0, and 16 for infinity.

CREATE MACRO _prior_of(exponent, average_weight) AS
  CASE exponent WHEN -24 THEN 0 WHEN 16 THEN 'inf' ELSE average_weight * 2 ^ exponent END;

-- The p for which the score of a whole is the p-norm of its parts' scores.
CREATE MACRO _score_power(loss, k) AS CASE _scoring(loss)
  WHEN 'root' THEN 2 WHEN 'max' THEN 'inf'::DOUBLE WHEN 'norm' THEN TRY_CAST(k['p'] AS DOUBLE)
  ELSE 1
END;

-- Whether an unblended constant can call something impossible, which any prior cures.
CREATE MACRO _has_edge(loss, k) AS _domain(loss) = 'fraction'
  OR _domain(loss) = 'deviance'
    AND _deviance_power(loss, _double_parameters(k)) < 2;

-- Of some (exponent, score) pairs, the exponents whose score is least, to rounding.
CREATE MACRO _lowest(pairs) AS invoke(
  lambda _pairs: [_pair[1] FOR _pair IN _pairs
    IF _pair[2] <= list_min(_pair_values(_pairs)) * (1 + 1e-12)],
  pairs);

-- The exponents to try next: a coarse grid, then a `step` either side of the best finite one so
-- far. Of several, that is the nearest to 0.
CREATE MACRO _candidates(tried, step, has_edge) AS CASE
  WHEN len(tried) = 0 THEN if(has_edge, [-16, -8], [-24]) || [0, 8, 16]
  ELSE invoke(lambda _centre: [_centre - step, _centre + step], list_min([(abs(_e), _e)
    FOR _e IN _lowest([_one FOR _one IN tried IF _one[1] NOT IN (-24, 16)])])[2])
END;

-- A tie goes to the larger prior. A NaN target spoils the global constant and every score; without
-- blending it stays in its own group.
CREATE MACRO _chosen_exponent(tried) AS CASE
  WHEN tried IS NULL THEN 0
  WHEN isnan(list_max(_pair_values(tried))) THEN -24
  WHEN isinf(list_min(_pair_values(tried))) THEN -24
  ELSE list_max(_lowest(tried))
END;

-- For each band, the trials that choose its prior. In a forecast, those are all earlier blocks.
CREATE MACRO _trials(fits, forward) AS TABLE
  SELECT b.band, t.inner_fold, t.fit,
    if(forward, t.average_weight, b.average_weight) AS average_weight
  FROM (
    SELECT band, min(fold) AS fold, arg_min(average_weight, fold) AS average_weight
    FROM query_table(fits) WHERE NOT trial GROUP BY band) b
  JOIN query_table(fits) t ON CASE
    WHEN forward THEN t.fold < b.fold WHEN within THEN t.fold <> b.fold ELSE serves = b.band END;

-- The weight and score of each inner_fold, fit and prior of `wanted`. A row that even the global
-- constant rules out must not drown the others.
CREATE MACRO _trial_scores(wanted, examples, estimates, loss, k) AS TABLE
  SELECT inner_fold, fit, prior, _total(loss, w) AS total, _number_score(
    _word_type(_scoring(loss)), loss, y, w, c,
    _double_parameters(k)) AS score
  FROM query_table(examples) JOIN (
    SELECT inner_fold, leaf, fit, prior, c, overall
    FROM (SELECT DISTINCT inner_fold, fit, prior FROM query_table(wanted))
    JOIN _blend(estimates, wanted) USING (fit, prior)) USING (inner_fold, leaf)
  WHERE NOT (_has_edge(loss, k) AND y <> overall
    AND (overall = 0 OR overall = 1 AND _domain(loss) = 'fraction'))
  GROUP BY inner_fold, fit, prior;

-- For each band, the (exponent, score) pairs that it has `tried`, in steps of 8, 4, 2 and 1.
CREATE MACRO _prior_search(trials, examples, estimates, loss, k) AS TABLE
  WITH RECURSIVE search AS (
    SELECT DISTINCT band, 8 AS step, []::TUPLE(INT, DOUBLE)[] AS tried FROM query_table(trials)
    UNION ALL (
      WITH candidates AS MATERIALIZED (
        SELECT *, _prior_of(exponent, average_weight) AS prior
        FROM query_table(trials) JOIN (
          SELECT band,
            unnest(_candidates(tried, step, _has_edge(loss, k))) AS exponent
          FROM search WHERE step > 0) USING (band)),
      scores AS (
        SELECT band, (exponent, _norm(list(score), _weight_shares(list(total)),
          _score_power(loss, k))) AS pair
        FROM candidates JOIN _trial_scores('candidates', examples, estimates, loss, k)
          USING (inner_fold, fit, prior)
        GROUP BY band, exponent)
      SELECT band, step // 2, tried || pairs
      FROM search JOIN (SELECT band, list(pair) AS pairs FROM scores GROUP BY band) USING (band)))
  SELECT band, tried FROM search WHERE step = 0;

-- The fit and prior that give each inner fold its constants.
CREATE MACRO _priors(
  choosing STRUCT(yes TEXT), examples, fits, estimates, forward, given, loss, k
) AS TABLE (
    WITH all_trials AS MATERIALIZED (FROM _trials(fits, forward))
    SELECT inner_fold, fit,
      _prior_of(_chosen_exponent(tried), average_weight) AS prior
    FROM query_table(fits)
    LEFT JOIN _prior_search('all_trials', examples, estimates, loss, k) USING (band)
    WHERE NOT trial),
  (choosing, examples, fits, estimates, forward, given, loss, k) AS TABLE (
    SELECT inner_fold, fit, coalesce(TRY_CAST(given AS DOUBLE), 0) AS prior FROM query_table(fits));
