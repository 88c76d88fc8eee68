-- const_report, step 3: held-out constants.
--
--   cell     a group's rows in one inner fold
--   fit      a set of inner folds to fit constants on
--   trial    a fit that predicts an inner fold only so that a prior can be chosen
--   band     up to five runs of neighbouring folds, which share a prior. A block is its own band

-- A cell's mean is used only where the best constant is the mean, and is otherwise never computed.
CREATE MACRO _cells(rows_, loss) AS TABLE
  SELECT key, inner_fold, any_value(fold_count) AS fold_count, count(*) AS size,
    count(r.w) AS counted, count(pred) AS predicted, _target_mean(r.y, r.w) AS y,
    _total(loss, r.w) AS w
  FROM query_table(rows_) r GROUP BY key, inner_fold;

CREATE MACRO _inner_folds(cells, forward) AS TABLE
  SELECT inner_fold, inner_fold // 100 AS fold, least(fold_count, 5) AS bands,
    if(forward, fold, (fold - 1) * bands // fold_count) AS band,
    fold = 0 OR NOT forward AND fold_count = 2 AS split, sum(sum(size)) OVER () AS all_rows,
    sum(counted) AS counted, sum(predicted) AS predicted, fsum(w) AS w
  FROM query_table(cells) GROUP BY inner_fold, fold_count;

-- For each inner fold, the fit that gives its constants, and those of its trials. A trial is fitted
-- `within` a fold that is split, or else leaves out its own band and the band that it `serves`.
-- With a million rows, one trial of each fold is enough. Equal sets of `sources` share a number.
CREATE MACRO _fits(inner_folds, forward, choosing) AS TABLE
  WITH wanted AS (
    SELECT *, false AS within, NULL::INT AS serves FROM query_table(inner_folds) WHERE fold > 0
    UNION ALL
    SELECT *, true, NULL FROM query_table(inner_folds) WHERE choosing AND split
    UNION ALL
    SELECT f.*, false, (band + step) % bands
    FROM query_table(inner_folds) f, range(1, 5) steps(step)
    WHERE choosing AND NOT split AND NOT forward AND step < bands AND step <= ceil(1e6 / all_rows))
  SELECT t.inner_fold, t.fold, t.band, within, serves, within OR serves IS NOT NULL AS trial,
    list(s.inner_fold ORDER BY s.inner_fold ASC) AS sources,
    dense_rank() OVER (ORDER BY sources ASC)::INT AS fit,
    fsum(s.w) / sum(s.counted) AS average_weight
  FROM wanted t JOIN query_table(inner_folds) s ON s.counted > 0 AND CASE
    WHEN within THEN s.fold = t.fold AND s.inner_fold <> t.inner_fold
    WHEN serves IS NOT NULL THEN s.band NOT IN (t.band, serves)
    WHEN forward THEN s.fold < t.fold
    ELSE s.fold <> t.fold
  END
  GROUP BY t.inner_fold, t.fold, t.band, within, serves;

-- What constants are fitted and tried on. Where the best one is the mean, a cell's mean ranks them
-- as its rows do.
CREATE MACRO _examples(of_means STRUCT(yes TEXT), rows_, cells, leaves
) AS TABLE (
    SELECT leaf, inner_fold, y, w FROM query_table(cells) WHERE w > 0),
  (of_means, rows_, cells, leaves) AS TABLE (
    SELECT leaf, inner_fold, y, w FROM query_table(rows_) JOIN query_table(leaves) USING (key)
    WHERE w IS NOT NULL);

-- For each fit and each node that it has to predict: the node's parent, and its `total` weight and
-- `own` constant, which are NULL if the fit has no rows of it.
CREATE MACRO _estimates(examples, leaves, cells, fits, loss, k) AS TABLE
  WITH nodes AS MATERIALIZED (FROM _nodes(leaves)),
  fitted_on AS (
    SELECT fit, unnest(sources) AS inner_fold
    FROM (SELECT DISTINCT fit, sources FROM query_table(fits))),
  fitted AS (
    SELECT fit, node, _total(loss, w) AS total,
      _group_best(loss, y, w, k) AS own
    FROM query_table(examples) JOIN fitted_on USING (inner_fold) JOIN nodes USING (leaf)
    GROUP BY fit, node),
  needed AS (
    SELECT DISTINCT fit, n.node, n.level, p.node AS parent
    FROM query_table(cells) JOIN query_table(fits) USING (inner_fold) JOIN nodes n USING (leaf)
    LEFT JOIN nodes p ON n.leaf = p.leaf AND n.level - 1 = p.level)
  FROM needed LEFT JOIN fitted USING (fit, node);

-- Z own + (1 - Z) above, for odds = Z / (1 - Z). A step from the nearer end is exact at that end.
CREATE MACRO _mix(own, above, odds) AS CASE
  WHEN isinf(odds) THEN own
  WHEN odds = 0 THEN above
  WHEN odds > 1 THEN own + (above - own) / (1 + odds)
  ELSE above + (own - above) * odds / (1 + odds)
END;

-- The constant c of each node, for each fit and prior of `priors`: level by level, from the
-- `overall` constant down. `seen` is the last level that had rows.
CREATE MACRO _blend(estimates, priors) AS TABLE
  WITH RECURSIVE blended AS (
    SELECT fit, prior, node, level, 0 AS seen, own AS overall, own AS c
    FROM query_table(estimates)
    JOIN (SELECT DISTINCT fit, prior FROM query_table(priors)) USING (fit)
    WHERE level = 0
    UNION ALL
    SELECT b.fit, prior, e.node, e.level, if(total > 0, e.level, seen), overall,
      if(total > 0, _mix(own, c, if(prior = 0, 'inf', total / prior)), c)
    FROM blended b JOIN query_table(estimates) e ON b.fit = e.fit AND b.node = e.parent)
  SELECT * RENAME (node AS leaf) FROM blended;
