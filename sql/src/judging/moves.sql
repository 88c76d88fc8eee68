-- The second pass over the scored rows: how far each unit moves the skill. See interval.sql.

CREATE MACRO _relative_loss_case
  (scoring STRUCT(mean TEXT), loss, y, pred, score, params) AS
    _pred_loss(loss, y, pred, params) / score,
  (scoring STRUCT(root TEXT), loss, y, pred, score, params) AS pow((y - pred) / score, 2),
  (scoring STRUCT(norm TEXT), loss, y, pred, score, params) AS
    pow(_tilt(y - pred, params['q']) / score, params['p']),
  (scoring STRUCT(max TEXT), loss, y, pred, score, params) AS NULL::DOUBLE,
  (scoring STRUCT(trimmed TEXT), loss, y, pred, score, params) AS NULL::DOUBLE;

-- A row's loss over the score, raised to the power at which it adds up.
CREATE MACRO _relative_loss(loss, y, pred, score, params) AS _relative_loss_case(
  _word_type(_scoring(loss)), loss, y, pred, if(score > 0, score, 1), _as_doubles(params));

-- The struct `moves`, as an aggregate of units.
CREATE MACRO _moves(model_share, rival_share, move, move_before) AS {
  units: count(*),
  gaps: sum((model_share - rival_share) * (model_share - rival_share)),
  squares: sum(move * move),
  cubes: sum(move * move * move),
  fourths: sum(move * move * move * move),
  lagged: sum(move * move_before),
  worst: max(CASE WHEN model_share > 0 THEN model_share / rival_share END)
};

-- For each value of `split_by`, as in _totals: the moves `by_cluster`, where a row with no cluster
-- is its own, and going forward, `by_period`. Each row has a `model` and a `rival`, and the
-- `weight`, `score` and `baseline_score` of its part.
CREATE MACRO _unit_moves(compared_rows, split_by, mode, loss, params) AS TABLE
  WITH shares AS NOT MATERIALIZED (
    SELECT segment, cluster, period,
      w::DOUBLE / weight * _relative_loss(loss, y, model, score, params) AS model_share,
      w::DOUBLE / weight * _relative_loss(loss, y, rival, baseline_score, params) AS rival_share
    FROM query_table(compared_rows)
    WHERE w IS NOT NULL),
  clusters AS (
    SELECT split_by AS segment, model_share, rival_share FROM shares WHERE _is_keyless(cluster)
    UNION ALL
    SELECT split_by, fsum(model_share), fsum(rival_share)
    FROM shares WHERE NOT _is_keyless(cluster) GROUP BY split_by, cluster),
  of_clusters AS (
    SELECT split_by AS part, _moves(model_share, rival_share, move, NULL::DOUBLE) AS by_cluster
    FROM (SELECT *, _move(model_share, rival_share) AS move FROM clusters)
    GROUP BY ALL),
  periods AS (
    SELECT split_by AS segment, period,
      fsum(model_share) AS model_share, fsum(rival_share) AS rival_share
    FROM shares WHERE mode = 'forward' GROUP BY ALL),
  of_periods AS (
    SELECT split_by AS part, _moves(model_share, rival_share, move, move_before) AS by_period
    FROM (
      SELECT *, _move(model_share, rival_share) AS move,
        lag(move) OVER (PARTITION BY segment ORDER BY period ASC) AS move_before
      FROM periods)
    GROUP BY ALL)
  SELECT of_clusters.*, by_period
  FROM of_clusters LEFT JOIN of_periods ON of_clusters.part IS NOT DISTINCT FROM of_periods.part;
