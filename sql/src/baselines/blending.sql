-- Credibility: each group's constant is Z * its own + (1 - Z) * its parent's blended constant, with
-- Z = weight / (weight + prior).

-- The blend for odds = Z / (1 - Z). A step from the nearer end is exact at that end, even where the
-- other end is NaN.
CREATE MACRO _between(own, inherited, odds) AS CASE
  WHEN isinf(odds) THEN own
  WHEN odds = 0 THEN inherited
  WHEN odds > 1 THEN own + (inherited - own) / (1 + odds)
  ELSE inherited + (own - inherited) * odds / (1 + odds)
END;

-- A group with no rows takes its parent's constant.
CREATE MACRO _blend(own, inherited, weight, prior) AS CASE
  WHEN weight > 0 THEN _between(own, inherited, if(prior = 0, 'inf', weight / prior))
  ELSE inherited
END;

-- The blended `constant` of the groups of every level, for each `fit` and `prior` of `wanted`. It
-- goes level by level, from the global constant down.
CREATE MACRO _blended(estimates, wanted) AS TABLE
  WITH RECURSIVE blended AS (
    SELECT fit, prior, ancestor AS group_id, own AS constant
    FROM query_table(estimates)
    JOIN (SELECT DISTINCT fit, prior FROM query_table(wanted)) USING (fit)
    WHERE level = 0
    UNION ALL
    SELECT above.fit, prior, ancestor, _blend(own, constant, weight, prior)
    FROM blended above
    JOIN query_table(estimates) below ON above.fit = below.fit AND above.group_id = below.parent)
  FROM blended;
