-- const_report, step 2: each row's fold, as Python deals it.
--
-- Folds, or blocks of time, count from 1 to `fold_count`. Fold 0 is only fitted on: it is `train`,
-- or else the first block. A fold with no other to choose a prior on is split into inner folds.
-- One number holds both: inner_fold is 100 * fold, plus the place within a fold that is split.

CREATE MACRO _low_64_bits(x) AS (x & 18446744073709551615::UHUGEINT)::UBIGINT;

CREATE MACRO _stir(z, shift, factor) AS invoke(
  lambda _z: _low_64_bits(xor(_z, _z >> shift)::UHUGEINT * factor::UHUGEINT), z);

-- The high 32 bits of SplitMix64's output for a seed and a run.
CREATE MACRO _random_bits(seed, run) AS (_stir(_stir(
  _low_64_bits(seed::UHUGEINT * 15074714826142052245::UHUGEINT
    + run::UHUGEINT * 11400714819323198485::UHUGEINT),
  30, 13787848793156543929), 27, 10723151780598845931) >> 32)::BIGINT;

-- The fold, from 0, of the row at a place. Each run of `count` rows goes once round the folds, from
-- a random start.
CREATE MACRO _random_fold(place, count, seed := 0) AS invoke(
  lambda _place:
    (_place + (_random_bits(seed, _place // count + 1) * count >> 32)) % count,
  place)::INT;

-- One of five inner folds, dealt in the order of the rows' values and not in that of the table.
CREATE MACRO _fold_by_value(fold, key, y, w) AS _random_fold(
  row_number() OVER (ORDER BY fold ASC, key ASC NULLS LAST, y ASC NULLS LAST, w ASC NULLS LAST) - 1,
  5);

-- Deals one by one the rows of each group that clusters have put nearly all in one fold, unless
-- those rows are at most a share `tolerated` of all.
CREATE MACRO _spread_out(source, tolerated) AS TABLE
  WITH groups AS (
    SELECT key, sum(size) AS total, sum(total) OVER () AS all_rows, 2 * spans <= total
      AND 3 * fold_count * (total - max(size)) < total * (fold_count - 1) AS stranded
    FROM (SELECT key, fold, fold_count, count(*) AS size FROM query_table(source) GROUP BY ALL)
    JOIN (SELECT key, count(DISTINCT cluster) AS spans FROM query_table(source) GROUP BY key)
      USING (key)
    GROUP BY key, spans, fold_count),
  spread AS (FROM groups WHERE stranded QUALIFY sum(total) OVER () > tolerated * all_rows)
  SELECT r.* REPLACE (if(stranded, _random_fold(place, fold_count), fold) AS fold)
  FROM query_table(source) r LEFT JOIN spread USING (key);

-- Counted folds keep a cluster together, but never at the baseline's cost. So rows are dealt one by
-- one where most of a cluster is groups that it holds whole.
CREATE MACRO _dealt_case(clustered STRUCT(yes TEXT), source, count) AS TABLE (
    WITH undealt AS MATERIALIZED (FROM query_table(source)),
    kept AS (
      SELECT cluster, row_number() OVER (ORDER BY cluster ASC NULLS LAST) - 1 AS place
      FROM (
        SELECT cluster, count(*) AS size, count(*) OVER (PARTITION BY key) AS spans
        FROM undealt GROUP BY key, cluster)
      GROUP BY cluster HAVING 2 * sum(size * (spans = 1)::INT) <= sum(size)),
    dealt AS MATERIALIZED (
      SELECT r.* REPLACE (_random_fold(coalesce(kept.place, r.place), count) AS fold),
        count AS fold_count
      FROM undealt r LEFT JOIN kept USING (cluster))
    FROM _spread_out('dealt', 0)),
  (clustered, source, count) AS TABLE (
    SELECT * REPLACE (_random_fold(place, count) AS fold), count AS fold_count
    FROM query_table(source));

CREATE MACRO _check_fold(value, count, forward) AS error(CASE
  WHEN forward AND _type_kind(value) = 'other'
    AND _type_name(value) NOT SIMILAR TO '(ENUM|TIME).*'
    THEN 'forward needs folds to be numbers, dates, times or an ENUM, got ' || typeof(value)
  WHEN forward AND (value IS NULL OR value::TEXT = 'nan')
    THEN 'forward needs a time for every row, but folds has a null or NaN'
  WHEN forward AND count > 400 THEN 'forward takes up to 400 values of folds, got ' || count
  WHEN NOT forward AND count NOT BETWEEN 2 AND 100
    THEN 'folds must have 2 to 100 values, got ' || count
END);

CREATE MACRO _checked_count(folds, forward) AS CASE
  WHEN forward THEN error('forward needs a column of times as folds, got ' || folds)
  WHEN folds NOT BETWEEN 2 AND 100
    THEN error('folds must be a column or a count from 2 to 100, got ' || folds)
  ELSE folds::INT
END;

-- The rows with `fold` as a number from 0, `fold_count`, and their `inner_fold` from 0 within the
-- first block, or within either of two folds. A column's values are numbered in their order.
CREATE MACRO _numbered_case(
  counted STRUCT(no TEXT), source, folds, forward, clusters
) AS TABLE (
    WITH unnumbered AS MATERIALIZED (FROM query_table(source)),
    numbers AS (
      SELECT fold AS value, count(*) OVER ()::INT AS fold_count,
        row_number() OVER (ORDER BY fold ASC NULLS LAST)::INT - 1 AS number
      FROM unnumbered GROUP BY fold
      QUALIFY _check_fold(fold, fold_count, forward) IS NULL),
    numbered AS NOT MATERIALIZED (
      SELECT r.* REPLACE (number AS fold), fold_count
      FROM unnumbered r JOIN numbers ON r.fold IS NOT DISTINCT FROM value)
    SELECT *, 0 AS inner_fold FROM numbered WHERE if(forward, fold > 0, fold_count > 2)
    UNION ALL
    SELECT *, _fold_by_value(fold, key, y, given_w) FROM numbered
    WHERE if(forward, fold = 0, fold_count = 2)),
  (counted, source, folds, forward, clusters) AS TABLE (
    SELECT *, if(fold_count = 2, _random_fold(place, 5, 1), 0) AS inner_fold
    FROM _dealt_case(_yes_or_no(_is_passed(clusters)), source,
      _checked_count(folds, forward)));

-- After `train`, the rows are held out already, unless they go forward in time as well.
CREATE MACRO _folded_case(
  needed STRUCT(yes TEXT), source, folds, forward, clusters
) AS TABLE (
    FROM _numbered_case(
      _yes_or_no(_is_constant(folds) AND _type_name(folds) LIKE '%INT%'),
      source, folds, forward, clusters)),
  (needed, source, folds, forward, clusters) AS TABLE (
    SELECT * REPLACE (0 AS fold), 1 AS fold_count, 0 AS inner_fold FROM query_table(source));

-- The rows of `train`. Their folds only choose the prior, which a group that lies in one fold
-- cannot help to do. But the folds are the user's own, so a quarter of the rows may be stranded.
CREATE MACRO _train_case(
  how STRUCT(folded TEXT), train, target, loss, keys, weight, k, folds
) AS TABLE (
    WITH _const_given AS (FROM _report_rows(train, target, loss, keys, weight, k, folds)),
    _const_folded AS MATERIALIZED (
      SELECT * REPLACE (fold AS cluster)
      FROM _folded_case(_word_type('yes'), '_const_given', folds, false, NULL))
    SELECT key, y, w, fold AS inner_fold FROM _spread_out('_const_folded', 0.25)),
  (how STRUCT(whole TEXT), train, target, loss, keys, weight, k, folds) AS TABLE (
    SELECT key, y, w, _fold_by_value(fold, key, y, given_w) AS inner_fold
    FROM _report_rows(train, target, loss, keys, weight, k)),
  (how STRUCT(none TEXT), train, target, loss, keys, weight, k, folds) AS TABLE (
    SELECT NULL AS key, 0 AS inner_fold WHERE false);

-- All rows, with their inner_fold. No fold is split unless a prior is to be chosen.
CREATE MACRO _held_out_rows(test, train, trained, forward, choosing) AS TABLE
  SELECT * EXCLUDE (fold, place, given_w) REPLACE (100 * (fold + (trained OR NOT forward)::INT)
    + if(choosing AND NOT trained, inner_fold, 0) AS inner_fold)
  FROM query_table(test)
  UNION ALL BY NAME
  SELECT * REPLACE (if(choosing, inner_fold, 0) AS inner_fold) FROM query_table(train)
  WHERE NOT trained
    OR _check_families((SELECT key FROM query_table(test)), key, 'train') IS NULL;
