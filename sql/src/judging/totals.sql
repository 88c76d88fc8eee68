-- The first pass over the scored rows: their counts, scores and means.

CREATE MACRO _score_of(loss, y, w, pred, params) AS
  _group_score(loss, y, w, pred, _omitted(), params);

-- A row for each value of `split_by`, which is a column, or NULL for one row of all. That one needs
-- no hash table, and is there even with no rows.
--
-- The gate asks more than the report shows. Whatever its rival, a model must beat the "hurdle": the
-- better of the constants per key and the global constant. Without a model, the constants must beat
-- the global constant. Scores that are written alike are computed once.
CREATE MACRO _totals(scored_rows, split_by, loss, params) AS TABLE
  SELECT split_by AS part,
    count(w) AS "rows",
    _total_weight(loss, w) AS weight,
    _score_of(loss, y, w, _model(pred, baseline, constant), params) AS score,
    _score_of(loss, y, w, _rival(pred, baseline, constant, overall), params) AS baseline_score,
    min(_if_weighed(y, w)) = max(_if_weighed(y, w)) AS same_target,
    count(_if_weighed(nullif(is_known, true), w)) AS fallback_rows,
    if(_is_null_type(first(pred)), 0, count(w) - count(_if_weighed(pred, w))) AS missing_rows,
    _row_mean(y, y, w) AS actual,
    _row_mean(_model(pred, baseline, constant), y, w) AS predicted,

    -- For the gate.
    _score_of(loss, y, w, _model(pred, NULL, constant), params) AS score_without_rival,
    _score_of(loss, y, w, constant, params) AS constants_score,
    _score_of(loss, y, w, overall, params) AS global_score,
    NOT _is_null_type(first(pred)) AS has_model,
    NOT _is_null_type(first(baseline)) AS has_rival,
    count(w) - count(_if_weighed(baseline, w)) AS rows_without_rival,
    min(_if_weighed(pred, w)) = max(_if_weighed(pred, w)) AS is_fixed
  FROM query_table(scored_rows)
  GROUP BY ALL;

-- Cross-validation is slightly unfair to constants: if a fold holds many high values, the other
-- folds hold fewer. One fixed number has no such bias. So out of fold, the gate also takes the
-- score of the best fixed number in hindsight.
CREATE MACRO _hindsight_case
  (out_of_fold STRUCT(yes TEXT), scored_rows, loss, params) AS TABLE (
    SELECT _score_of(loss, y, w, best, params) AS hindsight_score
    FROM query_table(scored_rows),
      (SELECT _group_best(loss, y, w, params) AS best FROM query_table(scored_rows))),
  (out_of_fold, scored_rows, loss, params) AS TABLE (SELECT NULL::DOUBLE AS hindsight_score);

-- The one row of _totals for all the scored rows, with the hurdle that it shows.
CREATE MACRO _pooled_totals(scored_rows, mode, loss, params) AS TABLE
  SELECT *, NOT has_model OR global_score < constants_score AS hurdle_is_global
  FROM _totals(scored_rows, NULL, loss, params),
    _hindsight_case(_yes_or_no(mode = 'out_of_fold'), scored_rows, loss, params);
