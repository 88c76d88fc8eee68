-- The default gate of const.verdict: the first reason why a model does not pass, or NULL.

CREATE OR REPLACE MACRO const_670_percent(share) AS printf('%.3g%%', 100 * share::DOUBLE);

-- Why a line's skill is not surely above a goal.
CREATE OR REPLACE MACRO const_671_shortfall(line, goal, against) AS CASE
  WHEN isnan(line['skill']) THEN 'a target or a prediction is NaN or infinite'
  WHEN line['skill'] IS NULL THEN concat('the loss of ', against, ' is 0 or infinite')
  WHEN line['skill'] < goal - 1e-9 THEN format('the skill against {} is {}, short of {}',
    against, const_670_percent(line['skill']), const_670_percent(goal))
  WHEN line['bounds'] IS NULL THEN concat('the skill has no lower bound: ', line['no_interval'])
  WHEN line['bounds'][1] <= goal + 1e-9
    THEN format('the skill against {} may be as low as {}, which is not above {}',
      against, const_670_percent(line['bounds'][1]), const_670_percent(goal))
END;

-- Whatever its rival, a model must beat the constants. Out of fold each of those leans away from
-- its own fold, so the model must also gain more than one fixed constant does.
CREATE OR REPLACE MACRO const_672_doubt(plain, has_rival, goal) AS CASE
  WHEN NOT plain['has_pred'] AND const_420_skill_ratio(0, plain['score']) IS NULL
    THEN 'the loss of the constants is 0 or infinite'
  WHEN const_420_skill_ratio(0, plain['global_score']) IS NULL
    THEN 'the loss of the global constant is 0 or infinite'
  WHEN const_420_skill_ratio(plain['score'], plain['global_score']) < goal - 1e-9
    THEN 'the model is worse than the global constant'
  WHEN has_rival AND NOT plain['has_pred'] THEN NULL
  ELSE coalesce(const_671_shortfall(plain, goal, 'the constants'), CASE WHEN plain['bounds'][1]
      <= goal + const_420_skill_ratio(plain['hindsight_score'], plain['baseline_score']) + 1e-9
    THEN 'the model may gain no more than one fixed constant does on these folds: give train' END)
END;

-- `shown` is the pooled line, and `plain` is the same, but never against a rival.
CREATE OR REPLACE MACRO const_673_failure(shown, plain, min_skill) AS CASE
  WHEN coalesce(shown['rows'], 0) = 0 THEN 'no row is left to score'
  WHEN 2 * shown['missing_rows'] > shown['rows'] THEN 'over half of the rows have no prediction'
  WHEN 2 * shown['stand_in_rows'] > shown['rows'] THEN 'baseline is null on over half of the rows'
  WHEN 2 * shown['fallback_rows'] > shown['rows']
    THEN 'over half of the rows took a parent''s constant: check the keys, or use broader ones'
  ELSE coalesce(const_671_shortfall(shown, min_skill, 'the baseline'),
    const_672_doubt(plain, NOT plain['line']['shown'], least(0, min_skill)))
END;
