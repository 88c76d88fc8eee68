-- Each line's skill, and its interval.

-- With fewer rows or clusters, the noise is itself too noisy to support a claim.
CREATE MACRO _min_units() AS 20;

-- With fewer rows expected beyond a quantile, over 2.5% of samples have none.
CREATE MACRO _min_beyond() AS 3.7;

-- Whether the score is a mean of row losses, or a root of one. Only then is its noise known.
CREATE MACRO _is_mean_of_rows(loss, params) AS
  isfinite(_score_power(loss, params)) AND _scoring(loss) <> 'trimmed';

-- A step up in skill, as after retraining, looks like a swing that could as well go down. But a
-- model that won each of many periods is hardly worse, on the whole, than in the worst of them. So
-- the lower bound is raised to that period's skill, but not above the bound by rows or clusters.
CREATE MACRO _raised_to_worst_period(bounds, periods, worst_skill, lower_by_cluster) AS CASE
  WHEN periods >= _min_units() AND worst_skill > 0 THEN struct_update(bounds,
    lower := greatest(bounds['lower'], least(worst_skill, lower_by_cluster)))
  ELSE bounds
END;

-- The rows of _lines, with `skill`, `skill_se`, and either `bounds` or why there is `no_interval`.
-- From two periods on, they are the units, and the rows or clusters can only widen their interval.
-- A perfect model has no moves to follow in time.
CREATE MACRO _line_skills(lines, loss, params) AS TABLE
  WITH skills AS (
    SELECT *,
      _skill_of(score, baseline_score) AS skill,
      _score_power(loss, params) AS power,
      TRY_CAST(params['q'] AS DOUBLE) AS q,
      _noise(by_cluster) AS cluster_noise,
      CASE WHEN by_period['units'] >= 2 THEN _period_noise(by_period) END AS period_noise
    FROM query_table(lines)),
  noises AS (
    SELECT *,
      period_noise IS NOT NULL AND skill <> 1 AS in_periods,
      if(in_periods, by_period, by_cluster) AS moves,
      if(in_periods, _widened(period_noise, cluster_noise), cluster_noise) AS noise
    FROM skills),
  explained AS (
    SELECT *, CASE
      WHEN NOT coalesce(isfinite(skill), false) THEN 'the skill is not finite'
      WHEN "rows" < _min_units() THEN format('a claim takes {} rows or clusters', _min_units())
      WHEN "rows" * least(q, 1 - q) < _min_beyond()
        THEN 'too few rows are expected beyond the quantile'
      WHEN same_target THEN 'every scored target is the same'
      WHEN NOT _is_mean_of_rows(loss, params) THEN 'the score is no mean of rows'
      WHEN by_cluster['units'] < _min_units()
        THEN format('a claim takes {} rows or clusters', _min_units())
      WHEN isnan(noise['error']) THEN 'one row, cluster or period holds all the loss'
    END AS no_interval
    FROM noises)
  SELECT kind, segment, "rows", weight, score, baseline_score, fallback_rows, missing_rows,
    actual, predicted, skill, no_interval,
    CASE WHEN no_interval IS NULL THEN _raised_to_worst_period(
      _skill_bounds(skill, noise, power),
      periods := by_period['units'],
      worst_skill := 1 - (1 - skill) * by_period['worst'] ^ (1 / power),
      lower_by_cluster := _skill_bounds(skill, cluster_noise, power)['lower'])
    END AS bounds,
    CASE WHEN isfinite(skill) AND _is_mean_of_rows(loss, params) AND moves['units'] > 1
      THEN (1 - skill) * sqrt(moves['gaps'] * moves['units'] / (moves['units'] - 1)) / power
    END AS skill_se
  FROM explained;
