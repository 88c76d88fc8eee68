-- const_report, step 5: each scored row beside its held-out constant.

-- The inner folds that are scored. Blocks with no past, or before the first prediction, are not.
CREATE MACRO _scored_folds(inner_folds, priors, forward, loss) AS TABLE
  SELECT inner_fold, fit, prior, counted
  FROM query_table(inner_folds) LEFT JOIN query_table(priors) USING (inner_fold)
  QUALIFY CASE
    WHEN forward AND count(fit) OVER () = 0
      THEN _raise(loss, 'no block has earlier rows to fit a constant on')
    WHEN forward
      THEN fit IS NOT NULL AND fold >= coalesce(min(fold) FILTER (predicted > 0) OVER (), 0)
    WHEN fold > 0 AND fit IS NULL AND counted > 0 THEN _raise(loss,
      'no rows to fit a constant on' || if(bands = 1, ' in train',
        ' outside a fold; the rows must span two folds or more'))
    ELSE fold > 0
  END;

-- Keys that differ in spelling from those of `train` would leave only the global constant to beat.
CREATE MACRO _check_known_key(constants, cells) AS TABLE
  SELECT error(concat('no scored row finds its first key in train: ', any_value(key), ' against ',
    (SELECT any_value(key) FROM query_table(cells) WHERE inner_fold < 100)))
  FROM query_table(constants) WHERE counted > 0 HAVING max(seen) = 0 AND max(level) > 0;

-- For each cell that is scored: its constant c, the `overall` one, whether it is a fallback, the
-- median prior, and its period. More than 60 blocks are merged into longer periods.
CREATE MACRO _held_out_constants(
  rows_, loss, k, trained, forward, given, choosing
) AS TABLE
  WITH keyed_cells AS MATERIALIZED (FROM _cells(rows_, loss)),
  all_leaves AS MATERIALIZED (FROM _leaves('keyed_cells')),
  all_cells AS MATERIALIZED (FROM keyed_cells JOIN all_leaves USING (key)),
  all_folds AS MATERIALIZED (FROM _inner_folds('keyed_cells', forward)),
  all_fits AS MATERIALIZED (FROM _fits('all_folds', forward, choosing)),
  all_examples AS (FROM _examples(
    _yes_or_no(_solver(loss) = 'mean'), rows_, 'all_cells', 'all_leaves')),
  all_estimates AS MATERIALIZED (
    FROM _estimates('all_examples', 'all_leaves', 'all_cells', 'all_fits', loss, k)),
  all_priors AS (FROM _priors(_yes_or_no(choosing),
    'all_examples', 'all_fits', 'all_estimates', forward, given, loss, k)),
  scored AS MATERIALIZED (
    SELECT *, (count_if(counted > 0) OVER (ORDER BY inner_fold ASC) - 1)::INT
      // ceil(greatest(count_if(counted > 0) OVER (), 1) / 60e0)::INT AS period
    FROM _scored_folds('all_folds', 'all_priors', forward, loss)),
  blends AS (FROM _blend('all_estimates', 'scored')),
  constants AS MATERIALIZED (
    SELECT key, inner_fold, all_cells.counted, period, c, overall, seen, level
    FROM all_cells JOIN scored USING (inner_fold)
    LEFT JOIN _as_few_rows('blends') USING (fit, prior, leaf))
  SELECT key, inner_fold, period, c, overall, seen < level AS fallback,
    (SELECT median(prior) FROM scored WHERE counted > 0) AS prior
  FROM constants
  WHERE NOT trained OR (FROM _check_known_key('constants', 'keyed_cells')) IS NULL;

-- The rows with the `rival` to beat: `forecast` where it has a value, and otherwise the constants.
-- Without a model, the constants are the model, and by default the global constant is their rival.
CREATE MACRO _against(source, forecast) AS TABLE
  SELECT segment, cluster, period, y, w, overall, fallback,
    NOT _is_null_type(pred) AS has_pred, NOT _is_null_type(forecast) AS has_rival,
    coalesce(TRY_CAST(forecast AS DOUBLE), if(has_pred OR has_rival, c, overall)) AS rival,
    coalesce(TRY_CAST(pred AS DOUBLE), if(has_pred, rival, c)) AS model,
    has_pred AND pred IS NULL AS missing, has_rival AND forecast IS NULL AS stand_in
  FROM query_table(source);

-- The rows of each `line` of figures: all rows, whose segment is NULL; each segment; and, for the
-- gate alone, all rows against the constants where the report is against a rival.
CREATE MACRO _lines(source) AS TABLE
  WITH judged AS NOT MATERIALIZED (FROM _against(source, baseline))
  SELECT *, {segment: NULL, shown: true} AS line FROM judged
  UNION ALL
  SELECT *, {segment: segment, shown: true} FROM judged WHERE NOT _is_keyless(segment)
  UNION ALL
  SELECT *, {segment: NULL, shown: false} FROM _against(source, NULL)
  WHERE NOT _is_null_type((SELECT baseline FROM query_table(source)));
