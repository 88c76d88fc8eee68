-- Random folds, exactly as polars_const/splits/folds.py deals them with seed 0.

-- A fold that has no other to choose a prior on is split into this many inner folds.
CREATE MACRO _inner_fold_count() AS 5;

-- SplitMix64. Its products wrap around at 64 bits, where DuckDB's would raise an error.

CREATE MACRO _low_64_bits(number) AS (number & 18446744073709551615::UHUGEINT)::UBIGINT;

CREATE MACRO _stir(state, shift, factor) AS invoke(
  lambda _state: _low_64_bits(xor(_state, _state >> shift)::UHUGEINT * factor::UHUGEINT), state);

CREATE MACRO _first_state(seed, turn) AS _low_64_bits(
  seed::UHUGEINT * 15074714826142052245::UHUGEINT
  + turn::UHUGEINT * 11400714819323198485::UHUGEINT);

-- 32 random bits for a seed and a turn.
CREATE MACRO _random_bits(seed, turn) AS (
  _stir(_stir(_first_state(seed, turn), 30, 13787848793156543929), 27, 10723151780598845931) >> 32
)::BIGINT;

-- The fold, from 0, that is drawn at a turn.
CREATE MACRO _draw(seed, turn, count) AS (_random_bits(seed, turn + 1) * count) >> 32;

-- The fold of the row at a place. Each `count` rows in turn go once round the folds, from
-- a random start, so the folds have even sizes.
CREATE MACRO _random_fold(place, count, seed := 0) AS 
  invoke(lambda _place: (_place + _draw(seed, _place // count, count)) % count, place)::INT;

-- A random fold that the order of the table does not change. The rows draw in the order of
-- their values, and fold by fold, so that one fold's targets move no other fold's rows. A row
-- that does not count draws last, and so moves none either.
CREATE MACRO _fold_by_value(fold, key, y, w, count) AS invoke(
  lambda _turn: _draw(0, _turn, count),
  row_number() OVER (ORDER BY w IS NULL ASC, fold ASC, key ASC NULLS LAST, y ASC, w ASC) - 1)::INT;

-- The `key` and `size` of each group that is "stranded": clusters have put it nearly all in one
-- fold. Outside that fold, it has under a third of the rows that even folds would leave. A group
-- with a row or so to a cluster fares no worse than it would by rows, and is not stranded.
CREATE MACRO _stranded_groups(source) AS TABLE
  WITH by_fold AS (
    SELECT key, fold, fold_count, count(*) AS in_fold FROM query_table(source) GROUP BY ALL),
  by_group AS (
    SELECT key, count(*) AS size, count(DISTINCT cluster) AS clusters
    FROM query_table(source) GROUP BY key)
  SELECT key, size
  FROM by_fold JOIN by_group USING (key)
  GROUP BY key, size, clusters, fold_count
  HAVING 2 * clusters <= size
    AND 3 * fold_count * (size - max(in_fold)) < size * (fold_count - 1);

-- The clusters that stay together, each with its `place` among them. Holding out a cluster that is
-- mostly whole groups would leave those groups with no constant, and so weaken the baseline.
CREATE MACRO _kept_clusters(source) AS TABLE
  SELECT cluster, row_number() OVER (ORDER BY cluster ASC NULLS LAST) - 1 AS place
  FROM (
    SELECT cluster, count(*) AS size, count(*) OVER (PARTITION BY key) = 1 AS is_whole_group
    FROM query_table(source) GROUP BY key, cluster)
  GROUP BY cluster
  HAVING 2 * sum(if(is_whole_group, size, 0)) <= sum(size);

-- The rows with a random `fold` and the `fold_count`. A cluster is kept together, but never at the
-- baseline's cost: the rows of other clusters, and of stranded groups, are dealt one by one.
CREATE MACRO _counted_folds_case
  (clustered STRUCT(yes TEXT), source, count) AS TABLE (
    WITH undealt AS MATERIALIZED (FROM query_table(source)),
    dealt AS MATERIALIZED (
      SELECT undealt.*,
        _random_fold(coalesce(kept.place, undealt.place), count) AS fold,
        count AS fold_count
      FROM undealt LEFT JOIN _kept_clusters('undealt') kept USING (cluster))
    SELECT dealt.* REPLACE (if(stranded.size > 0, _random_fold(place, count), fold) AS fold)
    FROM dealt LEFT JOIN _stranded_groups('dealt') stranded USING (key)),
  (clustered, source, count) AS TABLE (
    SELECT *, _random_fold(place, count) AS fold, count AS fold_count FROM query_table(source));
