-- const_report, step 2: held-out constants.
--
--   cell    the rows with one key, fold and fifth. Fifths are dealt only to choose a prior
--   part    the cells of one fold, or of one fifth of it where that fold is `split`
--   task    a part to predict. With no `skip`, that is for the report; otherwise it is a trial
--   fit     a set of parts to learn from. Tasks that learn from the same parts share one
--   leaf    the number of a key
--   node    the number of a leaf or of one of its parents, down to 0 for all rows

-- A cell's mean is used only where the best constant is the mean, and is otherwise never computed.
CREATE MACRO const__cells(rows_, loss) AS TABLE
  SELECT key, tested, fold, fifth, count(*) AS size, count(pred) AS predicted, count(w) AS counted,
    _const_stream_mean(y, w) AS y, _const_total(loss, w::DOUBLE) AS w
  FROM query_table(rows_) GROUP BY key, tested, fold, fifth;

-- `turn` counts the folds from 1, and is 0 for the training rows. Neighbouring folds form up to
-- five bands. A `split` fold has no other to try priors on, so its fifths try them on each other.
CREATE MACRO const__parts(cells, forward, choosing) AS TABLE
  WITH _const_folds AS (
    SELECT tested, fold, sum(size) AS size, sum(predicted) AS predicted,
      (sum(tested::INT) OVER (ORDER BY tested ASC, fold ASC NULLS LAST))::INT AS turn,
      (sum(tested::INT) OVER ())::INT AS turns,
      bool_or(NOT tested) OVER () AS trained
    FROM query_table(cells) GROUP BY tested, fold)
  SELECT *, (turn * 5 + fifth)::INT AS part,
    (turn - 1) * least(turns, 5) // greatest(turns, 1) AS band,
    forward OR trained AS ordered,
    if(ordered, turn = (NOT trained)::INT, turns = 2) AS split
  FROM _const_folds, range(5) AS numbers(fifth)
  WHERE (fifth = 0 OR choosing AND split) AND CASE
    WHEN NOT tested THEN true
    WHEN forward AND _const_kind(fold) = 'other'
      AND _const_type(fold) NOT SIMILAR TO '(ENUM|TIME).*'
      THEN error('forward needs folds to be numbers, dates, times or an ENUM, got ' || typeof(fold))
    WHEN forward AND (fold IS NULL OR fold::TEXT = 'nan')
      THEN error('forward needs a time for every row, but folds has a null or NaN')
    WHEN turns > if(forward, 400, 100) OR turns < 2 AND NOT trained
      THEN error(concat('folds must have 2 to ', if(forward, 400, 100), ' values, got ', turns))
    ELSE true
  END;

-- A trial skips its own fifth (-1), or its own band and the band whose prior it is to choose. With
-- a million rows, one band's trial is enough.
CREATE MACRO const__tasks(parts, choosing) AS TABLE
  SELECT *, NULL::INT AS skip FROM query_table(parts) WHERE tested
  UNION ALL
  SELECT *, -1 FROM query_table(parts) WHERE choosing AND split
  UNION ALL
  SELECT p.*, (band + step) % least(turns, 5)
  FROM query_table(parts) p, range(1, 5) AS steps(step)
  WHERE choosing AND NOT split AND NOT ordered AND step < turns
    AND step <= (SELECT ceil(1e6 / sum(size)) FROM query_table(parts) WHERE fifth = 0);

CREATE MACRO const__fits(tasks, parts) AS TABLE
  SELECT *, dense_rank() OVER (ORDER BY teachers ASC) AS fit FROM (
    SELECT t.part, t.turn, t.skip, list(p.part ORDER BY p.part ASC) AS teachers
    FROM query_table(tasks) t JOIN query_table(parts) p ON CASE
      WHEN t.skip = -1 THEN p.turn = t.turn AND p.part <> t.part
      WHEN t.ordered THEN p.turn < t.turn
      WHEN t.skip IS NULL THEN p.turn <> t.turn
      ELSE p.band NOT IN (t.band, t.skip)
    END
    GROUP BY t.part, t.turn, t.skip);

-- Each leaf's node at every depth. Ranks stand in for the keys' fields, whatever their types.
CREATE MACRO const__nodes(leaves) AS TABLE
  WITH _const_fields AS (SELECT leaf AS _const_leaf, unnest(key) FROM query_table(leaves)),
  _const_ranks AS (
    SELECT _const_leaf,
      dense_rank() OVER (ORDER BY COLUMNS(lambda _name: _name <> '_const_leaf') ASC NULLS LAST)
    FROM _const_fields),
  _const_paths AS (
    SELECT _const_leaf AS leaf, [*COLUMNS(* EXCLUDE (_const_leaf))] AS path,
      unnest(range(1, len(path))) AS depth
    FROM _const_ranks)
  SELECT leaf, 0 AS depth, 0 AS node FROM query_table(leaves)
  UNION ALL
  SELECT leaf, depth::INT, -dense_rank() OVER (ORDER BY path[:depth] ASC)::INT FROM _const_paths
  UNION ALL
  SELECT leaf, levels, leaf FROM query_table(leaves) WHERE levels > 0;

-- What constants are fitted and tried on. Where the best one is the mean, a cell's mean ranks them
-- as its rows do.
CREATE MACRO const__examples(of_means STRUCT(yes TEXT), rows_, cells) AS TABLE (
    SELECT leaf, part, y, w FROM query_table(cells) WHERE w > 0),
  (of_means, rows_, cells) AS TABLE (
    SELECT leaf, part, r.y, r.w FROM query_table(rows_) r JOIN query_table(cells) c
      ON r.key = c.key AND r.tested = c.tested AND r.fifth = c.fifth
      AND r.fold IS NOT DISTINCT FROM c.fold
    WHERE r.w IS NOT NULL);

-- For each fit and each leaf that it has to predict, the weight and constant at every depth.
CREATE MACRO const__estimates(examples, leaves, cells, fits, loss, k) AS TABLE
  WITH _const_nodes AS MATERIALIZED (FROM const__nodes(leaves)),
  _const_teachers AS (
    SELECT fit, unnest(teachers) AS part
    FROM (SELECT DISTINCT fit, teachers FROM query_table(fits))),
  _const_fitted AS (
    SELECT fit, node, _const_total(loss, w::DOUBLE) AS total, _const_best(loss, y, w, k) AS own
    FROM query_table(examples) JOIN _const_teachers USING (part) JOIN _const_nodes USING (leaf)
    GROUP BY fit, node)
  SELECT fit, leaf, depth, total, own
  FROM (SELECT DISTINCT fit, leaf FROM query_table(cells) JOIN query_table(fits) USING (part))
  JOIN _const_nodes USING (leaf) LEFT JOIN _const_fitted USING (fit, node);

-- Z own + (1 - Z) above, for odds = Z / (1 - Z). A step from the nearer end is exact at that end.
CREATE MACRO _const_mix(own, above, odds) AS CASE
  WHEN isinf(odds) THEN own
  WHEN odds = 0 THEN above
  WHEN odds > 1 THEN own + (above - own) / (1 + odds)
  ELSE above + (own - above) * odds / (1 + odds)
END;

-- The constant c of each leaf, for each fit and prior of `priors`: level by level, from the global
-- constant down. `seen` is the last depth that had rows.
CREATE MACRO const__blend(estimates, priors) AS TABLE
  WITH RECURSIVE _const_blended AS (
    SELECT fit, prior, leaf, depth, 0 AS seen, own AS overall, own AS c
    FROM query_table(estimates) JOIN query_table(priors) USING (fit) WHERE depth = 0
    UNION ALL
    SELECT b.fit, prior, b.leaf, e.depth, if(total > 0, e.depth, seen), overall,
      if(total > 0, _const_mix(own, c, if(prior = 0, 'inf', total / prior)), c)
    FROM _const_blended b JOIN query_table(estimates) e
      ON b.fit = e.fit AND b.leaf = e.leaf AND b.depth + 1 = e.depth)
  FROM _const_blended WHERE depth = (SELECT max(depth) FROM query_table(estimates));

-- The p for which the score of a whole is the p-norm of its parts' scores.
CREATE MACRO _const_exponent(loss, k) AS CASE _const_scoring(loss)
  WHEN 'root' THEN 2 WHEN 'max' THEN 'inf'::DOUBLE WHEN 'norm' THEN _const_doubles(k)['p'] ELSE 1
END;

-- Whether an unblended constant can call something impossible, which any prior cures.
CREATE MACRO _const_has_edge(loss, k) AS _const_domain(loss) = 'unit'
  OR _const_domain(loss) = 'deviance' AND _const_power(loss, _const_doubles(k)) < 2;

CREATE MACRO const__unit(cells) AS TABLE
  SELECT sum(w) / sum(counted) AS unit FROM query_table(cells);

-- The score of each trial under each candidate: 0, infinity, or the average weight times a power of
-- two. A row that even the global constant rules out must not drown the others.
CREATE MACRO const__trials(examples, cells, fits, estimates, forward, loss, k) AS TABLE
  WITH _const_candidates AS (
    SELECT DISTINCT fit,
      CASE exponent WHEN -9 THEN 0 WHEN 16 THEN 'inf' ELSE unit * 2 ^ exponent END AS prior
    FROM range(if(_const_has_edge(loss, k), -8, -9), 17) AS exponents(exponent),
      const__unit(cells), query_table(fits)
    WHERE skip IS NOT NULL OR forward),
  _const_guesses AS MATERIALIZED (FROM const__blend(estimates, '_const_candidates'))
  SELECT turn, part, skip, prior, fsum(w::DOUBLE) AS total,
    _const_score(loss, y, w, c, _const_omitted(), k) AS score
  FROM query_table(examples) JOIN query_table(fits) USING (part)
  JOIN _const_guesses USING (fit, leaf)
  WHERE overall IS NOT NULL AND (skip IS NOT NULL OR forward) AND NOT (_const_has_edge(loss, k)
    AND y <> overall AND (overall = 0 OR overall = 1 AND _const_domain(loss) = 'unit'))
  GROUP BY turn, part, skip, prior;

-- Each fold's prior, from the trials that never saw its targets: the greatest of those with the
-- least loss. A NaN target spoils the global constant; without blending it stays in its own group.
CREATE MACRO const__priors(choosing STRUCT(yes TEXT), examples, cells, parts, fits, estimates,
    forward, prior_, loss, k) AS TABLE (
    WITH _const_choosers AS (
      SELECT DISTINCT turn, band, ordered FROM query_table(parts) WHERE tested),
    _const_ballots AS (
      SELECT c.turn, prior,
        _const_norm(list(score), _const_shares(list(total)), _const_exponent(loss, k)) AS score
      FROM _const_choosers c
      JOIN const__trials(examples, cells, fits, estimates, forward, loss, k) t ON CASE
        WHEN ordered THEN t.turn < c.turn WHEN skip = -1 THEN t.turn <> c.turn ELSE skip = band END
      GROUP BY c.turn, prior),
    _const_chosen AS (
      SELECT turn, if(isfinite(min(score)) AND NOT isnan(max(score)),
        max(prior) FILTER (score <= lowest * (1 + 1e-12)), 0) AS prior
      FROM (SELECT *, min(score) OVER (PARTITION BY turn) AS lowest FROM _const_ballots)
      GROUP BY turn)
    SELECT turn, coalesce(prior, (FROM const__unit(cells))) AS prior
    FROM _const_choosers LEFT JOIN _const_chosen USING (turn)),
  (choosing, examples, cells, parts, fits, estimates, forward, prior_, loss, k) AS TABLE (
    SELECT DISTINCT turn, coalesce(TRY_CAST(prior_ AS DOUBLE), 0) AS prior FROM query_table(parts));
