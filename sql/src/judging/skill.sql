-- const_report, step 6: the scores, the skill and its interval.

-- A row's loss over the score, raised to the power at which it adds up.
CREATE MACRO _relative_loss_case(how STRUCT(mean TEXT), loss, y, c, score, k) AS
    _pred_loss(loss, y, c, k) / score,
  (how STRUCT(root TEXT), loss, y, c, score, k) AS pow((y - c) / score, 2),
  (how STRUCT(norm TEXT), loss, y, c, score, k) AS
    pow(_tilt(y - c, k['q']) / score, k['p']),
  (how STRUCT(max TEXT), loss, y, c, score, k) AS NULL::DOUBLE,
  (how STRUCT(trimmed TEXT), loss, y, c, score, k) AS NULL::DOUBLE;

CREATE MACRO _relative_loss(loss, y, c, score, k) AS
  _relative_loss_case(_word_type(_scoring(loss)),
    loss, y, c, if(score > 0, score, 1), _double_parameters(k));

-- Each line's counts and scores. `hindsight` is the one best constant of the scored rows.
CREATE MACRO _scores(lines, hindsight, out_of_fold, loss, k) AS TABLE
  SELECT line, count(w) AS "rows", _total(loss, w) AS weight,
    _group_score(loss, y, w, model, _omitted(), k) AS score,
    _group_score(loss, y, w, rival, _omitted(), k) AS baseline_score,
    _group_score(loss, y, w, overall, _omitted(), k) AS global_score,
    CASE WHEN out_of_fold THEN _group_score(loss, y, w, best, _omitted(), k)
    END AS hindsight_score,
    min(_if_weighed(y, w)) = max(_if_weighed(y, w)) AS same_target,
    NOT _is_keyless(first(cluster)) AS clustered, first(has_pred) AS has_pred,
    count(w) FILTER (fallback) AS fallback_rows, count(w) FILTER (missing) AS missing_rows,
    count(w) FILTER (stand_in) AS stand_in_rows
  FROM query_table(lines), query_table(hindsight) GROUP BY line;

-- Each line's `moves`, as file 65 takes them: of its rows or clusters, and of its periods.
CREATE MACRO _moves(lines, scores, loss, k, forward) AS TABLE
  WITH shares AS NOT MATERIALIZED (
    SELECT line, cluster, period,
      w::DOUBLE / weight * _relative_loss(loss, y, model, score, k) AS a,
      w::DOUBLE / weight * _relative_loss(loss, y, rival, baseline_score, k) AS b
    FROM query_table(lines) JOIN query_table(scores) USING (line)
    WHERE w IS NOT NULL),
  units AS (
    SELECT line, false AS of_periods, a, b, 0 AS before FROM shares
    WHERE _is_keyless(cluster)
    UNION ALL
    SELECT line, false, fsum(a), fsum(b), 0 FROM shares WHERE NOT _is_keyless(cluster)
    GROUP BY line, cluster
    UNION ALL
    SELECT line, true, fsum(a), fsum(b),
      lag(_move(fsum(a), fsum(b))) OVER (PARTITION BY line ORDER BY period ASC)
    FROM shares WHERE forward GROUP BY line, period),
  sums AS (
    SELECT line, of_periods, {
      units: count(*), gaps: sum((a - b) * (a - b)), squares: sum(u * u), cubes: sum(u * u * u),
      fourths: sum(u * u * u * u), lagged: sum(u * before)
    } AS moves
    FROM (SELECT *, _move(a, b) AS u FROM units) GROUP BY line, of_periods)
  SELECT line, any_value(moves) FILTER (NOT of_periods) AS clusters,
    any_value(moves) FILTER (of_periods) AS periods
  FROM sums GROUP BY line;

-- With periods enough, they are the units, and named clusters can only widen their interval.
CREATE MACRO _figures(lines, loss, k, forward, out_of_fold) AS TABLE
  WITH hindsight AS (
    SELECT CASE WHEN out_of_fold THEN _group_best(loss, y, w, k) END AS best
    FROM query_table(lines) WHERE out_of_fold AND line['shown'] AND line['segment'] IS NULL),
  scores AS MATERIALIZED (FROM _scores(lines, 'hindsight', out_of_fold, loss, k)),
  skills AS (
    SELECT *, _skill_ratio(score, baseline_score) AS skill,
      _score_power(loss, k) AS power, TRY_CAST(k['q'] AS DOUBLE) AS q,
      isfinite(power) AND _scoring(loss) <> 'trimmed' AS is_mean
    FROM scores LEFT JOIN _moves(lines, 'scores', loss, k, forward) USING (line)),
  noises AS (
    SELECT *, periods['units'] >= 6 AND skill <> 1 AS by_period,
      if(by_period, periods, clusters) AS moves, _noise(clusters) AS cluster_noise,
      CASE WHEN by_period THEN _period_noise(periods) END AS period_noise, CASE
        WHEN period_noise IS NULL THEN cluster_noise
        WHEN clustered THEN _widened(period_noise, cluster_noise)
        ELSE period_noise
      END AS noise
    FROM skills)
  SELECT *, CASE
      WHEN NOT coalesce(isfinite(skill), false) THEN 'the skill is not finite'
      WHEN clusters['units'] < 20 THEN 'a claim takes 20 rows or clusters'
      WHEN "rows" * least(q, 1 - q) < 3.7
        THEN 'too few rows are expected beyond the quantile'
      WHEN same_target THEN 'every scored target is the same'
      WHEN NOT is_mean THEN 'the score is no mean of rows'
      WHEN isnan(noise['error']) THEN 'one row, cluster or period holds all the loss'
    END AS no_interval,
    CASE WHEN no_interval IS NULL THEN _skill_bounds(skill, noise, power) END AS bounds,
    CASE WHEN isfinite(skill) AND is_mean AND moves['units'] > 1
      THEN (1 - skill) * sqrt(moves['gaps'] * moves['units'] / (moves['units'] - 1)) / power
    END AS skill_se
  FROM noises;
