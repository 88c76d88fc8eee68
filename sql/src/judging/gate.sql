-- The default gate of const.verdict. Each macro gives a reason why the model fails, or NULL.
-- A `line` is a row of _line_skills as a struct, and `totals` is the pooled row of _totals.

-- A skill this close to its goal differs from it only by rounding.
CREATE MACRO _skill_rounding() AS 1e-9;

CREATE MACRO _percent(share) AS printf('%.3g%%', 100 * share::DOUBLE);

CREATE MACRO _is_zero_or_infinite(score) AS score = 0 OR isinf(score);

-- The model must be judged on its own predictions, and against the baseline that was meant.
CREATE MACRO _rows_failure(line, totals) AS CASE
  WHEN coalesce(line['rows'], 0) = 0 THEN 'no row is left to score'
  WHEN 2 * line['missing_rows'] > line['rows'] THEN 'over half of the rows have no prediction'
  WHEN totals['has_rival'] AND 2 * totals['rows_without_rival'] > line['rows']
    THEN 'baseline is null on over half of the rows'
  WHEN 2 * line['fallback_rows'] > line['rows']
    THEN 'over half of the rows took a parent''s constant: check the keys, or use broader ones'
END;

-- A line's skill must be above a goal, with confidence. `against` names its rival.
CREATE MACRO _shortfall(line, goal, against) AS CASE
  WHEN isnan(line['skill']) THEN 'a target or a prediction is NaN or infinite'
  WHEN line['skill'] IS NULL THEN concat('the loss of ', against, ' is 0 or infinite')
  WHEN isinf(line['skill'])
    THEN 'the model''s loss is infinite: it may have given what happened a probability or rate of 0'
  WHEN line['skill'] < goal - _skill_rounding() THEN format(
    'the skill against {} is {}, short of {}', against, _percent(line['skill']), _percent(goal))
  WHEN line['bounds'] IS NULL THEN concat('the skill has no lower bound: ', line['no_interval'])
  WHEN line['bounds']['lower'] <= goal + _skill_rounding() THEN format(
    'the skill against {} may be as low as {}, which is not above {}',
    against, _percent(line['bounds']['lower']), _percent(goal))
END;

-- The model must beat the hurdle. Out of fold, it must also gain more over the hurdle than the best
-- fixed number does.
CREATE MACRO _hurdle_failure(line, totals, goal) AS CASE
  WHEN _is_zero_or_infinite(totals['constants_score'])
    THEN 'the loss of the constants is 0 or infinite'
  WHEN _is_zero_or_infinite(totals['global_score'])
    THEN 'the loss of the global constant is 0 or infinite'
  ELSE coalesce(
    _shortfall(line, goal, if(totals['hurdle_is_global'], 'the global constant', 'the constants')),
    CASE
      WHEN line['bounds']['lower']
        <= goal + _skill_of(totals['hindsight_score'], line['baseline_score']) + _skill_rounding()
        THEN 'the model may gain no more than one fixed constant does on these folds: give train'
    END)
END;

-- The first reason why the model does not pass. A min_skill below 0 lowers the hurdle too.
CREATE MACRO _failure(pooled, against_hurdle, totals, min_skill) AS coalesce(
  _rows_failure(pooled, totals),
  _shortfall(pooled, min_skill, 'the baseline'),
  _hurdle_failure(against_hurdle, totals, least(0, min_skill)),
  CASE WHEN totals['is_fixed'] THEN 'the model predicts one fixed value for every row' END);

-- One row, whose `failure` is NULL if the model passes.
CREATE MACRO _gate(skills, pooled_totals, min_skill) AS TABLE
  WITH lines AS (
    SELECT
      any_value(whole_line) FILTER (kind = 'pooled') AS pooled,
      any_value(whole_line) FILTER (kind = 'hurdle') AS own_line
    FROM query_table(skills) whole_line)
  SELECT _failure(pooled, against_hurdle, totals, min_skill::DOUBLE) AS failure
  FROM (SELECT pooled, coalesce(own_line, pooled) AS against_hurdle FROM lines),
    query_table(pooled_totals) totals;
