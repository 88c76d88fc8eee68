-- Tables of training rows on which no fair baseline can be fitted.

-- Refuses to choose a prior where the groups have one row each, as in a table of totals. A prior
-- that suits the broadest groups also suits finer ones of a single observation. But a row with a
-- weight may be the total of very many, and then only its own level can tell. If no test row finds
-- such a group, no prior would change a constant.
CREATE MACRO _check_repeated_groups(folded_rows, cells, ancestry, mode, chooses_prior) AS TABLE
  WITH sizes AS (
    SELECT sum(counted) FILTER (_is_learnable(mode, is_test)) AS fitted_rows,
      bool_or(is_test) AS is_asked
    FROM query_table(cells) JOIN query_table(ancestry) USING (group_id)
    WHERE chooses_prior AND CASE
      WHEN (SELECT _is_weighted(w) FROM query_table(folded_rows) LIMIT 1) THEN ancestor = group_id
      ELSE level = 1
    END
    GROUP BY ancestor)
  SELECT error('prior := ''auto'' is chosen on held-out rows, but no group has a second row. Give '
    || 'prior := 0 to keep each group''s own constant, or a number: the weight at which a group '
    || 'and its parent count equally')
  FROM sizes
  HAVING max(fitted_rows) = 1 AND sum(fitted_rows) > 1 AND bool_or(is_asked AND fitted_rows > 0);

-- Keys that differ in spelling from those of `train` would leave only the global constant to beat.
CREATE MACRO _check_known_key(cells, ancestry, mode) AS TABLE
  WITH first_keys AS (
    SELECT any_value(key) FILTER (is_test) AS test_key,
      any_value(key) FILTER (NOT is_test) AS train_key,
      mode = 'forward' AND min(fold) < max(fold) AS recurs
    FROM query_table(cells) JOIN query_table(ancestry) USING (group_id)
    WHERE level = 1 AND counted > 0
    GROUP BY ancestor)
  SELECT error('no scored row finds its first key in train: '
    || any_value(test_key)::TEXT || ' against ' || any_value(train_key)::TEXT)
  FROM first_keys
  HAVING NOT bool_or(test_key IS NOT NULL AND (train_key IS NOT NULL OR recurs));

-- Runs those checks on a `train`. Out of fold, a key that never repeats is just worth nothing.
CREATE MACRO _check_train_case
  (has_train STRUCT(yes TEXT), folded_rows, cells, ancestry, mode, chooses_prior) AS TABLE (
    SELECT coalesce(
      (FROM _check_repeated_groups(folded_rows, cells, ancestry, mode, chooses_prior)),
      (FROM _check_known_key(cells, ancestry, mode)))),
  (has_train, folded_rows, cells, ancestry, mode, chooses_prior) AS TABLE (SELECT NULL);
