-- A "line" is one comparison of a model with a rival: its _totals and its _unit_moves. Its `kind`
-- is
--
--   pooled    all the scored rows
--   segment   the rows of one segment
--   hurdle    all the scored rows against the hurdle, for the gate alone

CREATE MACRO _with_model_and_rival(scored_rows) AS TABLE
  SELECT *,
    _model(pred, baseline, constant) AS model,
    _rival(pred, baseline, constant, overall) AS rival
  FROM query_table(scored_rows);

CREATE MACRO _pooled_line(scored_rows, pooled_totals, mode, loss, params) AS TABLE
  WITH compared AS NOT MATERIALIZED (
    FROM _with_model_and_rival(scored_rows), query_table(pooled_totals))
  SELECT * EXCLUDE part, 'pooled' AS kind
  FROM query_table(pooled_totals)
  LEFT JOIN _unit_moves('compared', NULL, mode, loss, params) ON true;

CREATE MACRO _segment_lines_case
  (split STRUCT(yes TEXT), scored_rows, mode, loss, params) AS TABLE (
    WITH totals AS MATERIALIZED (FROM _totals(scored_rows, segment, loss, params)),
    compared AS NOT MATERIALIZED (
      FROM _with_model_and_rival(scored_rows) JOIN totals ON segment = part)
    SELECT * RENAME (part AS segment), 'segment' AS kind
    FROM totals LEFT JOIN _unit_moves('compared', segment, mode, loss, params) USING (part)),
  (split, scored_rows, mode, loss, params) AS TABLE (SELECT NULL AS segment WHERE false);

-- There is no such line where the pooled one is already the model against the hurdle.
CREATE MACRO _hurdle_line(scored_rows, pooled_totals, mode, loss, params) AS TABLE
  WITH totals AS (
    SELECT "rows", weight, same_target, hurdle_is_global,
      score_without_rival AS score,
      if(hurdle_is_global, global_score, constants_score) AS baseline_score
    FROM query_table(pooled_totals)
    WHERE has_rival OR has_model AND hurdle_is_global),
  compared AS NOT MATERIALIZED (
    SELECT *, _model(pred, NULL, constant) AS model,
      if(hurdle_is_global, overall, constant) AS rival
    FROM query_table(scored_rows), totals)
  SELECT * EXCLUDE part, 'hurdle' AS kind
  FROM totals LEFT JOIN _unit_moves('compared', NULL, mode, loss, params) ON true;

CREATE MACRO _lines(scored_rows, pooled_totals, has_segments, mode, loss, params) AS TABLE
  FROM _pooled_line(scored_rows, pooled_totals, mode, loss, params)
  UNION ALL BY NAME
  FROM _segment_lines_case(_yes_or_no(has_segments), scored_rows, mode, loss, params)
  UNION ALL BY NAME
  FROM _hurdle_line(scored_rows, pooled_totals, mode, loss, params);
