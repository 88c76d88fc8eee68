-- const_report, step 2: held-out constants.
--
--   part    the rows of one fold, or a fifth of them where that fold is `split`
--   task    a part to predict. With no `skip`, that is for the report; otherwise it is a trial
--   fit     a set of parts to learn from. Tasks that learn from the same parts share one
--   node    a group, or one of its parents
--   chain   (depth, weight, constant) for the nodes that a fit has seen, from all rows to a group

-- `turn` counts the folds from 1, and is 0 for the training rows. Neighbouring folds form up to five
-- bands. A `split` fold has no other to try its priors on, so its own fifths try them on each other.
CREATE MACRO const__parts(rows_, forward, choosing) AS TABLE
  WITH _const_folds AS (
    SELECT tested, fold, count(*) AS size, count(pred) AS predicted,
      (sum(tested::INT) OVER (ORDER BY tested ASC, fold ASC NULLS LAST))::INT AS turn,
      (sum(tested::INT) OVER ())::INT AS turns,
      bool_or(NOT tested) OVER () AS trained
    FROM query_table(rows_) GROUP BY tested, fold)
  SELECT *, (turn * 5 + fifth)::INT AS part, (turn - 1) * least(turns, 5) // turns AS band,
    forward OR trained AS ordered,
    if(ordered, turn = (NOT trained)::INT, turns = 2) AS split
  FROM _const_folds, range(5) AS numbers(fifth)
  WHERE (fifth = 0 OR choosing AND split) AND CASE
    WHEN NOT tested THEN true
    WHEN forward AND _const_kind(fold) = 'other' AND _const_type(fold) NOT SIMILAR TO '(ENUM|TIME).*'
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

-- Each key's node at every depth. Ranks stand in for the keys' fields, whatever their types.
CREATE MACRO const__nodes(cells) AS TABLE
  WITH _const_fields AS (
    SELECT _const_key, unnest(_const_key)
    FROM (SELECT DISTINCT key AS _const_key FROM query_table(cells))),
  _const_ranks AS (
    SELECT _const_key,
      dense_rank() OVER (ORDER BY COLUMNS(lambda _name: _name <> '_const_key') ASC NULLS LAST)
    FROM _const_fields),
  _const_paths AS (
    SELECT _const_key AS key, [*COLUMNS(* EXCLUDE (_const_key))] AS path,
      unnest(range(_const_depth(_const_key) + 1)) AS depth
    FROM _const_ranks)
  SELECT key, depth, dense_rank() OVER (ORDER BY path[:depth] ASC)::INT AS node FROM _const_paths;

-- The rows of one group in one part. A mean can be fitted on these in place of the rows.
CREATE MACRO const__cells(of_means STRUCT(yes TEXT), rows_, loss) AS TABLE (
    SELECT key, part, _const_stream_mean(y, w) AS y, _const_total(loss, w::DOUBLE) AS w
    FROM query_table(rows_) GROUP BY key, part),
  (of_means, rows_, loss) AS TABLE (
    SELECT key, part, _const_total(loss, w::DOUBLE) AS w FROM query_table(rows_) GROUP BY key, part);

-- The chain of each fit, for each key that it has to predict.
CREATE MACRO const__chains(examples, cells, fits, loss, k) AS TABLE
  WITH _const_nodes AS MATERIALIZED (FROM const__nodes(cells)),
  _const_teachers AS (
    SELECT fit, unnest(teachers) AS part FROM (SELECT DISTINCT fit, teachers FROM query_table(fits))),
  _const_estimates AS (
    SELECT fit, node, _const_total(loss, w::DOUBLE) AS total, _const_best(loss, y, w, k) AS c
    FROM query_table(examples) e
    JOIN _const_nodes n ON e.key = n.key
    JOIN _const_teachers USING (part)
    WHERE w::DOUBLE > 0
    GROUP BY fit, node),
  _const_wanted AS (
    SELECT DISTINCT fit, key FROM query_table(cells) JOIN query_table(fits) USING (part) WHERE w > 0)
  SELECT fit, key, list_sort(list((depth, total, c)), 'ASC', 'NULLS LAST') AS chain
  FROM _const_wanted JOIN _const_nodes USING (key) JOIN _const_estimates USING (fit, node)
  GROUP BY fit, key;

-- Z own + (1 - Z) above, for odds = Z / (1 - Z). A step from the nearer end is exact at that end.
CREATE MACRO _const_mix(own, above, odds) AS CASE
  WHEN isinf(odds) THEN own
  WHEN odds = 0 THEN above
  WHEN odds > 1 THEN own + (above - own) / (1 + odds)
  ELSE above + (own - above) * odds / (1 + odds)
END;

CREATE MACRO _const_blend(chain, prior) AS list_reduce(chain[2:], lambda _above, _link: _const_mix(
  _link[3], _above, CASE WHEN prior = 0 THEN 'inf' ELSE _link[2] / prior END), chain[1][3]);

-- The p for which the score of a whole is the p-norm of its parts' scores.
CREATE MACRO _const_exponent(loss, k) AS CASE _const_scoring(loss)
  WHEN 'root' THEN 2 WHEN 'max' THEN 'inf'::DOUBLE WHEN 'norm' THEN _const_doubles(k)['p'] ELSE 1
END;

-- Whether an unblended constant can call something impossible, which any prior cures.
CREATE MACRO _const_has_edge(loss, k) AS _const_domain(loss) = 'unit'
  OR _const_domain(loss) = 'deviance' AND _const_power(loss, _const_doubles(k)) < 2;

-- The score of each trial under each candidate: 0, infinity, or the average weight times a power of
-- two. A row that even the global constant rules out must not drown the others.
CREATE MACRO const__trials(examples, rows_, fits, chains, forward, loss, k) AS TABLE
  WITH _const_candidates AS (
    SELECT CASE exponent WHEN -9 THEN 0 WHEN 16 THEN 'inf' ELSE unit * 2 ^ exponent END AS prior
    FROM range(if(_const_has_edge(loss, k), -8, -9), 17) AS exponents(exponent),
      (SELECT avg(w::DOUBLE) AS unit FROM query_table(rows_))),
  _const_guesses AS MATERIALIZED (
    SELECT fit, key, chain[1][3] AS overall, prior, _const_blend(chain, prior) AS c
    FROM query_table(chains), _const_candidates
    WHERE fit IN (SELECT fit FROM query_table(fits) WHERE skip IS NOT NULL OR forward))
  SELECT turn, part, skip, prior, fsum(w::DOUBLE) AS total,
    _const_score(loss, y, w, c, _const_omitted(), k) AS score
  FROM query_table(examples) JOIN query_table(fits) USING (part)
  JOIN _const_guesses USING (fit, key)
  WHERE w::DOUBLE > 0 AND (skip IS NOT NULL OR forward) AND NOT (_const_has_edge(loss, k)
    AND y <> overall AND (overall = 0 OR overall = 1 AND _const_domain(loss) = 'unit'))
  GROUP BY turn, part, skip, prior;

-- Each fold's prior, from the trials that never saw its targets: the greatest of those with the
-- least loss. A NaN target spoils the global constant; without blending it stays in its own group.
CREATE MACRO const__priors(choosing STRUCT(yes TEXT), examples, rows_, parts, fits, chains,
    forward, prior_, loss, k) AS TABLE (
    WITH _const_choosers AS (
      SELECT DISTINCT turn, band, ordered FROM query_table(parts) WHERE tested),
    _const_ballots AS (
      SELECT c.turn, prior,
        _const_norm(list(score), _const_shares(list(total)), _const_exponent(loss, k)) AS score
      FROM _const_choosers c
      JOIN const__trials(examples, rows_, fits, chains, forward, loss, k) t ON CASE
        WHEN ordered THEN t.turn < c.turn WHEN skip = -1 THEN t.turn <> c.turn ELSE skip = band END
      GROUP BY c.turn, prior),
    _const_chosen AS (
      SELECT turn, if(isfinite(min(score)) AND NOT isnan(max(score)),
        max(prior) FILTER (score <= lowest * (1 + 1e-12)), 0) AS prior
      FROM (SELECT *, min(score) OVER (PARTITION BY turn) AS lowest FROM _const_ballots)
      GROUP BY turn)
    SELECT turn, coalesce(prior, (SELECT avg(w::DOUBLE) FROM query_table(rows_))) AS prior
    FROM _const_choosers LEFT JOIN _const_chosen USING (turn)),
  (choosing, examples, rows_, parts, fits, chains, forward, prior_, loss, k) AS TABLE (
    SELECT DISTINCT turn, coalesce(TRY_CAST(prior_ AS DOUBLE), 0) AS prior FROM query_table(parts));
