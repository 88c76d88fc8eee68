-- const_report, step 1: the user's tables become one table of checked rows.

CREATE MACRO _const_absent(x) AS _const_type(x) LIKE '"NULL"%';

CREATE MACRO _const_present_by(absent STRUCT(no TEXT)) AS true, (absent) AS false;

-- Also works outside the query of a column x, where it has no type and selects the typed overload.
CREATE MACRO _const_present(x) AS _const_present_by(_const_on_whether(_const_absent(x)));

CREATE MACRO _const_names(names) AS
  _const_key_names(_const_on_whether(_const_is_list(names)), names);

-- Adds _const_packed: the columns as one struct. As in const__read, a bare column has no type here,
-- and selects the typed overload.
CREATE MACRO const__pack_given(named STRUCT(no TEXT), source, names) AS TABLE (
    SELECT *, struct_pack(names) AS _const_packed FROM query_table(source)),
  (named, source, names) AS TABLE (
    SELECT *, struct_pack(*COLUMNS(_const_names(names))) AS _const_packed FROM query_table(source));

CREATE MACRO const__pack_by(absent STRUCT(no TEXT), source, names) AS TABLE (
    FROM const__pack_given(_const_on_whether(typeof(names) LIKE 'VARCHAR%'), source, names)),
  (absent, source, names) AS TABLE (
    SELECT *, {_const_none: true} AS _const_packed FROM query_table(source));

CREATE MACRO const__pack(source, names) AS TABLE
  FROM const__pack_by(_const_on_whether(_const_absent(names)), source, names);

-- Which of `count` folds the row at a position gets, as in const.report: each run of rows goes once
-- round the folds, from a start that SplitMix64 draws.
CREATE MACRO _const_times(a, b) AS (a::UHUGEINT * b & 18446744073709551615::UHUGEINT)::UBIGINT;

CREATE MACRO _const_stir(z, shift, factor) AS
  invoke(lambda _z: _const_times(xor(_z, _z >> shift), factor::UHUGEINT), z);

CREATE MACRO _const_deal(place, count) AS invoke(lambda _place: (_place + (
  (_const_stir(_const_stir(_const_times(_place // count + 1, 11400714819323198485::UHUGEINT),
    30, 13787848793156543929), 27, 10723151780598845931) >> 32)::BIGINT * count >> 32
)) % count, place);

CREATE MACRO _const_check_report_row(loss, y, w, pred, baseline, k) AS _const_then(
  _const_check(loss, coalesce(
    _const_target_problem('', y, w),
    _const_call_problem('skill', loss, y, w, pred, baseline, _const_omitted(), k))),
  _const_check_parameters(loss, k),
  _const_check_row(loss, y, w, _const_then(
    _const_check_value(loss, 'y', y, y, k),
    _const_check_value(loss, 'pred', pred, y, k),
    _const_check_value(loss, 'baseline', baseline, y, k))));

-- Each argument is read once. A row that does not count has no weight.
CREATE MACRO const__report_rows(
  source, y_, loss, pred_, keys, w_, k, baseline_, fold_, segments, cluster_
) AS TABLE
  WITH _const_with_key AS (
    SELECT * RENAME (_const_packed AS _const_key) FROM const__pack(source, keys))
  SELECT key, segment, cluster, fold, place, TRY_CAST(y AS DOUBLE) AS y,
    _const_then(_const_check_report_row(loss, y, w, pred, baseline, k), _const_if_used(w, y, w))
      AS w,
    TRY_CAST(pred AS DOUBLE) AS pred, TRY_CAST(baseline AS DOUBLE) AS baseline
  FROM (
    SELECT _const_key, _const_packed, _const_unquoted('cluster', cluster_),
      _const_unquoted('folds', fold_), row_number() OVER () - 1, _const_unquoted('y', y_), w_,
      _const_unquoted('pred', pred_), _const_unquoted('baseline', baseline_)
    FROM const__pack('_const_with_key', segments)
    WHERE error(CASE WHEN lower(alias(y_)) IN _const_fields(_const_key)
      THEN 'keys must not hold the target, ' || alias(y_) || ': no row would be held out'
    END) IS NULL
  ) AS given(key, segment, cluster, fold, place, y, w, pred, baseline);

-- Counted folds keep a cluster together, but never at the baseline's cost. So rows are dealt one
-- by one where most of a cluster is groups that it holds whole, and where clusters would put nearly
-- all of a group in one fold.
CREATE MACRO const__deal_clusters(source, count) AS TABLE
  WITH _const_pairs AS MATERIALIZED (
    SELECT key, cluster, count(*) AS size, count(*) OVER (PARTITION BY key) AS spans
    FROM query_table(source) GROUP BY key, cluster),
  _const_kept AS (
    SELECT cluster, row_number() OVER (ORDER BY cluster ASC NULLS LAST) - 1 AS place
    FROM _const_pairs GROUP BY cluster HAVING 2 * sum(size * (spans = 1)::INT) <= sum(size)),
  _const_dealt AS MATERIALIZED (
    SELECT r.* REPLACE (_const_deal(coalesce(c.place, r.place), count) AS fold)
    FROM query_table(source) r LEFT JOIN _const_kept c ON r.cluster IS NOT DISTINCT FROM c.cluster),
  _const_stranded AS (
    SELECT key, true AS stranded
    FROM (SELECT key, count(*) AS size FROM _const_dealt GROUP BY key, fold)
    JOIN (SELECT DISTINCT key, spans FROM _const_pairs) USING (key)
    GROUP BY key, spans
    HAVING 2 * spans <= sum(size) AND 3 * count * (sum(size) - max(size)) < sum(size) * (count - 1))
  SELECT r.* REPLACE (if(stranded, _const_deal(place, count), fold) AS fold)
  FROM _const_dealt r LEFT JOIN _const_stranded USING (key);

CREATE MACRO const__deal(clustered STRUCT(yes TEXT), source, count) AS TABLE (
    WITH _const_once AS MATERIALIZED (FROM query_table(source))
    FROM const__deal_clusters('_const_once', count)),
  (clustered, source, count) AS TABLE (
    SELECT * REPLACE (_const_deal(place, count) AS fold) FROM query_table(source));

CREATE MACRO _const_count(folds, forward) AS CASE
  WHEN forward THEN error('forward needs a column of times as folds, got ' || folds)
  WHEN folds NOT BETWEEN 2 AND 100
    THEN error('folds must be a column or a count from 2 to 100, got ' || folds)
  ELSE folds
END;

-- A column of folds has no type here, and selects the typed overload.
CREATE MACRO const__counted(counted STRUCT(no TEXT), source, folds, forward, cluster_) AS TABLE (
    FROM query_table(source)),
  (counted, source, folds, forward, cluster_) AS TABLE (
    FROM const__deal(
      _const_on_whether(_const_present(cluster_)), source, _const_count(folds, forward)));

-- After `train`, the rows are held out already, unless they go forward in time as well.
CREATE MACRO const__folded(needed STRUCT(yes TEXT), source, folds, forward, cluster_) AS TABLE (
    FROM const__counted(
      _const_on_whether(_const_is_constant(folds) AND _const_type(folds) LIKE '%INT%'),
      source, folds, forward, cluster_)),
  (needed, source, folds, forward, cluster_) AS TABLE (
    SELECT * REPLACE (0 AS fold) FROM query_table(source));

-- Keys of these families compare by what they mean. Others would be cast to match by a guess.
CREATE MACRO _const_family(key) AS regexp_replace(regexp_replace(regexp_replace(typeof(key),
  'ENUM\((''([^'']|'''')*'',? ?)*\)', 'VARCHAR', 'g'),
  ' (\w*INT|U?INTEGER|DOUBLE|DECIMAL\([\d,]*\))([,)])', ' number\2', 'g'),
  ' (DATE|TIMESTAMP(_\w+)?)([,)])', ' time\3', 'g');

CREATE MACRO const__with_train(absent STRUCT(no TEXT), test, train, y_, loss, keys, w_, k
) AS TABLE (
    WITH _const_train AS NOT MATERIALIZED (
      FROM const__report_rows(train, y_, loss, NULL, keys, w_, k, NULL, NULL, NULL, NULL))
    SELECT *, true AS tested FROM query_table(test)
    UNION ALL BY NAME
    SELECT key, place, y, w, false AS tested FROM _const_train
    UNION ALL BY NAME
    SELECT false AS tested
    FROM (SELECT (SELECT key FROM query_table(test) LIMIT 1) AS ours,
      (SELECT key FROM _const_train LIMIT 1) AS theirs)
    WHERE CASE
      WHEN theirs IS NULL THEN error('train has no rows to fit a constant on')
      WHEN _const_family(ours) <> _const_family(theirs) THEN error(concat('keys of type ',
        typeof(ours), ' cannot match those of train, ', typeof(theirs), '; cast one side'))
    END),
  (absent, test, train, y_, loss, keys, w_, k) AS TABLE (
    SELECT *, true AS tested FROM query_table(test));
