-- The default gate of const.verdict: the first reason why a model does not pass, or NULL.

CREATE MACRO _percent(share) AS printf('%.3g%%', 100 * share::DOUBLE);

-- Why a line's skill is not surely above a goal.
CREATE MACRO _shortfall(line, goal, against) AS CASE
  WHEN isnan(line['skill']) THEN 'a target or a prediction is NaN or infinite'
  WHEN line['skill'] IS NULL THEN concat('the loss of ', against, ' is 0 or infinite')
  WHEN line['skill'] < goal - 1e-9 THEN format('the skill against {} is {}, short of {}',
    against, _percent(line['skill']), _percent(goal))
  WHEN line['bounds'] IS NULL THEN concat('the skill has no lower bound: ', line['no_interval'])
  WHEN line['bounds'][1] <= goal + 1e-9
    THEN format('the skill against {} may be as low as {}, which is not above {}',
      against, _percent(line['bounds'][1]), _percent(goal))
END;

-- Whatever its rival, a model must beat the constants. Out of fold each of those leans away from
-- its own fold, so the model must also gain more than one fixed constant does.
CREATE MACRO _doubt(plain, has_rival, goal) AS CASE
  WHEN NOT plain['has_pred'] AND _skill_ratio(0, plain['score']) IS NULL
    THEN 'the loss of the constants is 0 or infinite'
  WHEN _skill_ratio(0, plain['global_score']) IS NULL
    THEN 'the loss of the global constant is 0 or infinite'
  WHEN _skill_ratio(plain['score'], plain['global_score']) < goal - 1e-9
    THEN 'the model is worse than the global constant'
  WHEN has_rival AND NOT plain['has_pred'] THEN NULL
  ELSE coalesce(_shortfall(plain, goal, 'the constants'), CASE WHEN plain['bounds'][1]
      <= goal + _skill_ratio(plain['hindsight_score'], plain['baseline_score']) + 1e-9
    THEN 'the model may gain no more than one fixed constant does on these folds: give train' END)
END;

-- `shown` is the pooled line, and `plain` is the same, but never against a rival.
CREATE MACRO _failure(shown, plain, min_skill) AS CASE
  WHEN coalesce(shown['rows'], 0) = 0 THEN 'no row is left to score'
  WHEN 2 * shown['missing_rows'] > shown['rows'] THEN 'over half of the rows have no prediction'
  WHEN 2 * shown['stand_in_rows'] > shown['rows'] THEN 'baseline is null on over half of the rows'
  WHEN 2 * shown['fallback_rows'] > shown['rows']
    THEN 'over half of the rows took a parent''s constant: check the keys, or use broader ones'
  ELSE coalesce(_shortfall(shown, min_skill, 'the baseline'),
    _doubt(plain, NOT plain['line']['shown'], least(0, min_skill)))
END;
