-- const_report, step 3: a model against the held-out constants.

-- A row's loss over the score, raised to the power at which it adds up.
CREATE MACRO _const_relative_loss(how STRUCT(mean TEXT), loss, y, c, score, k) AS
    _const_pred_loss(loss, y, c, k) / score,
  (how STRUCT(root TEXT), loss, y, c, score, k) AS pow((y - c) / score, 2),
  (how STRUCT(norm TEXT), loss, y, c, score, k) AS pow(_const_tilt(y - c, k['q']) / score, k['p']),
  (how STRUCT(max TEXT), loss, y, c, score, k) AS NULL::DOUBLE,
  (how STRUCT(trimmed TEXT), loss, y, c, score, k) AS NULL::DOUBLE;

CREATE MACRO _const_relative(loss, y, c, score, k) AS _const_relative_loss(
  _const_on(_const_scoring(loss)), loss, y, c, if(score > 0, score, 1), _const_doubles(k));

CREATE MACRO const__noise(clustered STRUCT(yes TEXT), moves) AS TABLE (
    SELECT line, count(*) AS units, fsum(move * move) AS squares
    FROM (SELECT line, fsum(move) AS move FROM query_table(moves) GROUP BY line, cluster)
    GROUP BY line),
  (clustered, moves) AS TABLE (
    SELECT line, count(*) AS units, fsum(move * move) AS squares
    FROM query_table(moves) GROUP BY line);

-- The figures for each `line` of the judged rows. By the delta method, a row moves the log of the
-- ratio of two scores by its share of the weight times the gap between its relative losses.
CREATE MACRO const__figures(judged, loss, k, cluster_) AS TABLE
  WITH _const_scores AS MATERIALIZED (
    SELECT line, count(w) AS "rows", _const_total(loss, w::DOUBLE) AS weight,
      _const_score(loss, y, w, model, _const_omitted(), k) AS score,
      _const_score(loss, y, w, rival, _const_omitted(), k) AS baseline_score,
      count(*) FILTER (fell_back) AS fallback_rows, count(*) FILTER (missing) AS missing_rows
    FROM query_table(judged) GROUP BY line),
  _const_moves AS (
    SELECT j.line, cluster, w::DOUBLE / weight * (_const_relative(loss, y, model, score, k)
      - _const_relative(loss, y, rival, baseline_score, k)) AS move
    FROM query_table(judged) j JOIN _const_scores s ON j.line IS NOT DISTINCT FROM s.line
    WHERE w IS NOT NULL)
  SELECT s.line, "rows", weight, score, baseline_score,
    _const_skill(score, baseline_score) AS skill,
    CASE WHEN isfinite(skill) AND units > 1 AND isfinite(_const_exponent(loss, k))
      THEN (1 - skill) * sqrt(squares * units / (units - 1)) / _const_exponent(loss, k)
    END AS skill_se,
    fallback_rows, missing_rows
  FROM _const_scores s
  LEFT JOIN const__noise(_const_on_whether(_const_present(cluster_)), '_const_moves') n
    ON s.line IS NOT DISTINCT FROM n.line;

CREATE MACRO const__pooled(judged, loss, k, cluster_) AS TABLE
  WITH _const_whole AS NOT MATERIALIZED (SELECT *, true AS line FROM query_table(judged))
  SELECT * RENAME (line AS pooled) FROM const__figures('_const_whole', loss, k, cluster_);

CREATE MACRO const__lines(absent STRUCT(no TEXT), judged, prior_, loss, k, cluster_) AS TABLE (
    WITH _const_split AS NOT MATERIALIZED (SELECT *, segment AS line FROM query_table(judged)),
    _const_lines AS (
      SELECT *, false AS pooled FROM const__figures('_const_split', loss, k, cluster_)
      UNION ALL BY NAME
      FROM const__pooled(judged, loss, k, cluster_))
    SELECT unnest(line), pooled, "rows", weight, score, baseline_score, skill, skill_se,
      (FROM query_table(prior_)) AS prior, fallback_rows, missing_rows
    FROM _const_lines
    WHERE _const_check_names(line, ['pooled', 'rows', 'weight', 'score', 'baseline_score', 'skill',
      'skill_se', 'prior', 'fallback_rows', 'missing_rows']) IS NULL
    ORDER BY line IS NULL DESC, line ASC NULLS LAST),
  (absent, judged, prior_, loss, k, cluster_) AS TABLE (
    SELECT * EXCLUDE (fallback_rows, missing_rows), (FROM query_table(prior_)) AS prior,
      fallback_rows, missing_rows
    FROM const__pooled(judged, loss, k, cluster_));

-- Which parts are scored. Going forward, those with no past or before the first prediction are not.
CREATE MACRO const__scored_parts(parts, fits, cells, forward, loss) AS TABLE
  WITH _const_ready AS (
    SELECT part, fit FROM query_table(fits)
    WHERE skip IS NULL
      AND list_has_any(teachers, (SELECT list(DISTINCT part) FROM query_table(cells) WHERE w > 0)))
  SELECT part, turn, fit FROM query_table(parts) LEFT JOIN _const_ready USING (part)
  WHERE tested AND CASE
    WHEN NOT EXISTS (FROM _const_ready) THEN _const_check(loss, 'no rows to fit a constant on')
    WHEN forward THEN fit IS NOT NULL
      AND turn >= (SELECT coalesce(min(turn), 0) FROM query_table(parts) WHERE predicted > 0)
    WHEN fit IS NULL THEN _const_check(loss,
      'no rows to fit a constant on outside a fold; the rows must span two folds or more')
    ELSE true
  END;

-- Keys that differ in spelling between the tables would leave only the global constant to beat.
CREATE MACRO const__check_strangers(constants, cells) AS TABLE
  SELECT error(concat('no scored row finds its first key in train: ',
    (SELECT key FROM query_table(cells) WHERE tested LIMIT 1), ' against ',
    (SELECT key FROM query_table(cells) WHERE NOT tested LIMIT 1))) AS failure
  FROM query_table(constants) WHERE counted > 0
  HAVING max(seen) = 0 AND max(depth) > 0 AND EXISTS (FROM query_table(cells) WHERE NOT tested);

-- pred_ and baseline_ say whether those were given.
CREATE MACRO const__report(rows_, loss, k, pred_, baseline_, forward, prior_, choosing, segments,
  cluster_) AS TABLE
  WITH _const_sums AS MATERIALIZED (FROM const__cells(rows_, loss)),
  _const_parts AS MATERIALIZED (FROM const__parts('_const_sums', forward, choosing)),
  _const_leaves AS MATERIALIZED (
    SELECT key, (row_number() OVER ())::INT AS leaf, len(_const_fields(key)) AS levels
    FROM (SELECT DISTINCT key FROM _const_sums)),
  _const_cells AS MATERIALIZED (
    SELECT c.*, leaf, (p.part + if(split, c.fifth, 0))::INT AS part
    FROM _const_sums c JOIN _const_leaves USING (key) JOIN (FROM _const_parts WHERE fifth = 0) p
      ON c.tested = p.tested AND c.fold IS NOT DISTINCT FROM p.fold),
  _const_examples AS (
    FROM const__examples(_const_on_whether(_const_solver(loss) = 'mean'), rows_, '_const_cells')),
  _const_tasks AS (FROM const__tasks('_const_parts', choosing)),
  _const_fits AS MATERIALIZED (FROM const__fits('_const_tasks', '_const_parts')),
  _const_estimates AS MATERIALIZED (FROM const__estimates(
    '_const_examples', '_const_leaves', '_const_cells', '_const_fits', loss, k)),
  _const_scored AS MATERIALIZED (
    FROM const__scored_parts('_const_parts', '_const_fits', '_const_cells', forward, loss)
    JOIN const__priors(_const_on_whether(choosing), '_const_examples', '_const_cells',
      '_const_parts', '_const_fits', '_const_estimates', forward, prior_, loss, k) USING (turn)),
  _const_priors AS (SELECT DISTINCT fit, prior FROM _const_scored),
  _const_constants AS MATERIALIZED (
    SELECT key, fold, fifth, counted, turn, prior, c, overall, seen, depth
    FROM _const_cells JOIN _const_scored USING (part)
    JOIN const__blend('_const_estimates', '_const_priors') USING (fit, prior, leaf)),
  _const_median AS (
    SELECT median(prior) FROM (SELECT DISTINCT turn, prior FROM _const_constants WHERE counted > 0)
    WHERE (FROM const__check_strangers('_const_constants', '_const_cells')) IS NULL),
  -- Without a model, the constants are the model, and the global constant is their rival.
  _const_judged AS MATERIALIZED (
    SELECT segment, cluster, y, w,
      if(baseline_, coalesce(baseline, c), if(pred_, c, overall)) AS rival,
      if(pred_, coalesce(pred, rival), c) AS model,
      w IS NOT NULL AND seen < depth AND (NOT (baseline_ AND pred_) OR baseline IS NULL)
        AS fell_back,
      w IS NOT NULL AND pred IS NULL AND pred_ AS missing
    FROM query_table(rows_) r JOIN _const_constants h
      ON r.key = h.key AND r.fifth = h.fifth AND r.fold IS NOT DISTINCT FROM h.fold
    WHERE tested)
  FROM const__lines(_const_on_whether(_const_absent(segments)),
    '_const_judged', '_const_median', loss, k, cluster_);

CREATE MACRO _const_report_problem(loss, k, forward, prior) AS coalesce(
  _const_loss_problem(loss),
  _const_name(loss) || ': ' || CASE
    WHEN _const_on_labels(loss) THEN 'const_report takes only losses of numbers'
    WHEN _const_is_list(k['q']) THEN 'const_report takes one q'
  END,
  CASE
    WHEN forward IS NULL THEN 'forward must be true or false, got NULL'
    WHEN prior::TEXT IS DISTINCT FROM 'auto'
      AND NOT coalesce(TRY_CAST(prior AS DOUBLE) BETWEEN 0 AND 'inf', false)
      THEN concat('prior must be ''auto'' or a number >= 0, got ', prior)
  END);

CREATE MACRO _const_choosing(prior, keys) AS prior::TEXT = 'auto' AND _const_present(keys);

CREATE MACRO const__report_of(sound STRUCT(no TEXT), source, y, loss, pred, keys, w, k, train,
    baseline, folds, forward, prior, segments, cluster) AS TABLE (
    FROM query_table(error(_const_report_problem(loss || '', k, forward, prior))::TEXT)),
  (sound, source, y, loss, pred, keys, w, k, train,
    baseline, folds, forward, prior, segments, cluster) AS TABLE (
    WITH _const_test AS NOT MATERIALIZED (
      FROM const__report_rows(
        source, y, loss, pred, keys, w, k, baseline, folds, segments, cluster)),
    _const_held AS NOT MATERIALIZED (
      FROM const__folded(
        _const_on_whether(forward OR train IS NULL), '_const_test', folds, forward, cluster)),
    _const_rows AS MATERIALIZED (
      SELECT * EXCLUDE (place), if(_const_choosing(prior, keys), _const_deal(place, 5), 0) AS fifth
      FROM const__with_train(
        _const_on_whether(train IS NULL), '_const_held', train, y, loss, keys, w, k))
    FROM const__report('_const_rows', loss, k,
      _const_present(pred), _const_present(baseline), forward, prior,
      _const_choosing(prior, keys), segments, cluster));

CREATE MACRO const_report(source, y, loss, pred := NULL, keys := NULL, weight := true,
  q := NULL, p := NULL, delta := NULL, "trim" := NULL, power := NULL, costs := NULL,
  train := NULL, baseline := NULL, folds := 5, forward := false, prior := 'auto',
  segments := NULL, cluster := NULL
) AS TABLE FROM const__report_of(
  _const_on_whether(_const_report_problem(loss, {q: q}, forward, prior) IS NULL),
  source, y, loss, pred, keys, weight,
  {q: q, p: p, delta: delta, "trim": "trim", power: power, costs: costs},
  train, baseline, folds, forward, prior, segments, cluster);

COMMENT ON MACRO TABLE const_report IS
  'Does pred beat the best constant per keys, fitted on other rows? A pooled row, then segments.';
