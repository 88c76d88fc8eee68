-- const_report, step 6: the scores, the skill and its interval. A NULL segment is all rows.

-- A row's loss over the score, raised to the power at which it adds up.
CREATE OR REPLACE MACRO const_660_relative_loss_case(how STRUCT(mean TEXT), loss, y, c, score, k) AS
    const_421_pred_loss(loss, y, c, k) / score,
  (how STRUCT(root TEXT), loss, y, c, score, k) AS pow((y - c) / score, 2),
  (how STRUCT(norm TEXT), loss, y, c, score, k) AS
    pow(const_150_tilt(y - c, k['q']) / score, k['p']),
  (how STRUCT(max TEXT), loss, y, c, score, k) AS NULL::DOUBLE,
  (how STRUCT(trimmed TEXT), loss, y, c, score, k) AS NULL::DOUBLE;

CREATE OR REPLACE MACRO const_661_relative_loss(loss, y, c, score, k) AS
  const_660_relative_loss_case(const_100_word_type(const_112_scoring(loss)),
    loss, y, c, if(score > 0, score, 1), const_110_double_parameters(k));

-- A segment's counts and scores. Unless a `baseline` is named, that of the constants is among them.
CREATE OR REPLACE MACRO const_660_scores(lines, loss, k) AS TABLE
  SELECT segment, count(w) AS "rows", const_511_total(loss, w) AS weight,
    const_425_group_score(loss, y, w, model, const_100_omitted(), k) AS score,
    const_425_group_score(loss, y, w, rival, const_100_omitted(), k) AS baseline_score,
    const_425_group_score(loss, y, w, overall, const_100_omitted(), k) AS global_score,
    CASE WHEN NOT const_100_is_null_type(first(baseline)) THEN const_420_skill_ratio(
      const_425_group_score(loss, y, w, alone, const_100_omitted(), k),
      const_425_group_score(loss, y, w, c, const_100_omitted(), k))
    ELSE const_420_skill_ratio(score, if(first(has_pred), baseline_score, score))
    END AS constant_skill,
    min(const_140_if_weighed(y, w)) = max(const_140_if_weighed(y, w)) AS same_target,
    NOT const_510_is_keyless(any_value(cluster)) AS clustered,
    count_if(fell_back)::BIGINT AS fallback_rows, count_if(missing)::BIGINT AS missing_rows
  FROM query_table(lines) GROUP BY segment;

-- Each segment's `moves`, as file 65 takes them: of its rows or clusters, and of its periods.
CREATE OR REPLACE MACRO const_662_moves(lines, scores, loss, k, forward) AS TABLE
  WITH shares AS NOT MATERIALIZED (
    SELECT l.segment, cluster, period,
      w::DOUBLE / weight * const_661_relative_loss(loss, y, model, score, k) AS a,
      w::DOUBLE / weight * const_661_relative_loss(loss, y, rival, baseline_score, k) AS b
    FROM query_table(lines) l JOIN query_table(scores) s ON l.segment IS NOT DISTINCT FROM s.segment
    WHERE w IS NOT NULL),
  units AS (
    SELECT segment, false AS of_periods, a, b, 0 AS before FROM shares
    WHERE const_510_is_keyless(cluster)
    UNION ALL
    SELECT segment, false, fsum(a), fsum(b), 0 FROM shares WHERE NOT const_510_is_keyless(cluster)
    GROUP BY segment, cluster
    UNION ALL
    SELECT segment, true, fsum(a), fsum(b),
      lag(const_650_move(fsum(a), fsum(b))) OVER (PARTITION BY segment ORDER BY period ASC)
    FROM shares WHERE forward GROUP BY segment, period),
  sums AS (
    SELECT segment, of_periods, {
      units: count(*), gaps: sum((a - b) * (a - b)), squares: sum(u * u), cubes: sum(u * u * u),
      fourths: sum(u * u * u * u), lagged: sum(u * before)
    } AS moves
    FROM (SELECT *, const_650_move(a, b) AS u FROM units) GROUP BY segment, of_periods)
  SELECT segment, any_value(moves) FILTER (NOT of_periods) AS clusters,
    any_value(moves) FILTER (of_periods) AS periods
  FROM sums GROUP BY segment;

-- With periods enough, they are the units, and named clusters can only widen their interval.
CREATE OR REPLACE MACRO const_663_figures(judged, loss, k, forward) AS TABLE
  WITH lines AS NOT MATERIALIZED (
    SELECT * REPLACE (NULL AS segment) FROM query_table(judged)
    UNION ALL
    FROM query_table(judged) WHERE NOT const_510_is_keyless(segment)),
  scores AS MATERIALIZED (FROM const_660_scores('lines', loss, k)),
  skills AS (
    SELECT s.*, clusters, periods, const_420_skill_ratio(score, baseline_score) AS skill,
      const_420_skill_ratio(score, global_score) AS global_skill,
      const_630_score_power(loss, k) AS power,
      isfinite(power) AND const_112_scoring(loss) <> 'trimmed' AS is_mean
    FROM scores s
    LEFT JOIN const_662_moves('lines', 'scores', loss, k, forward) m
      ON s.segment IS NOT DISTINCT FROM m.segment),
  noises AS (
    SELECT *, periods['units'] >= 6 AND skill <> 1 AS by_period,
      if(by_period, periods, clusters) AS moves, const_650_noise(clusters) AS cluster_noise,
      CASE WHEN by_period THEN const_651_period_noise(periods) END AS period_noise, CASE
        WHEN period_noise IS NULL THEN cluster_noise
        WHEN clustered THEN const_652_widened(period_noise, cluster_noise)
        ELSE period_noise
      END AS noise
    FROM skills)
  SELECT *, CASE
      WHEN NOT coalesce(isfinite(skill), false) THEN 'the skill is not finite'
      WHEN clusters['units'] < 20 THEN 'a claim takes 20 rows or clusters'
      WHEN same_target THEN 'every scored target is the same'
      WHEN NOT is_mean THEN 'the score is no mean of rows'
      WHEN isnan(noise['error']) THEN 'one row, cluster or period holds all the loss'
    END AS no_interval,
    CASE WHEN no_interval IS NULL THEN const_652_skill_bounds(skill, noise, power) END AS bounds,
    CASE WHEN isfinite(skill) AND is_mean AND moves['units'] > 1
      THEN (1 - skill) * sqrt(moves['gaps'] * moves['units'] / (moves['units'] - 1)) / power
    END AS skill_se
  FROM noises;
