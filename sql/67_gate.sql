-- The default gate of const.verdict: the first reason why a model does not pass, or NULL.

CREATE OR REPLACE MACRO const_670_percent(share) AS printf('%.3g%%', 100 * share::DOUBLE);

-- Whatever its rival, a model must do no worse than the constants.
CREATE OR REPLACE MACRO const_671_worse_than(name, skill, min_skill) AS CASE
  WHEN skill IS NULL OR isnan(skill)
    THEN concat('the model cannot be compared with ', name, ', whose loss is 0 or infinite')
  WHEN skill < least(0, min_skill) - 1e-9
    THEN concat('the model is worse than ', name, ', at ', const_670_percent(skill))
END;

-- `line` is the pooled row's figures.
CREATE OR REPLACE MACRO const_672_failure(line, min_skill) AS CASE
  WHEN coalesce(line['rows'], 0) = 0 THEN 'no row is left to score'
  WHEN isnan(line['skill']) THEN 'a target or a prediction is NaN or infinite'
  WHEN line['skill'] IS NULL THEN 'the baseline''s loss is 0 or infinite'
  WHEN line['missing_rows'] > line['rows'] / 2 THEN 'over half of the rows have no prediction'
  WHEN line['fallback_rows'] > line['rows'] / 2
    THEN 'over half of the rows took a parent''s constant: check the keys, or use broader ones'
  WHEN line['skill'] < min_skill THEN concat(
    'the skill is ', const_670_percent(line['skill']), ', short of ', const_670_percent(min_skill))
  WHEN line['bounds'] IS NULL THEN concat('the skill has no lower bound: ', line['no_interval'])
  WHEN line['bounds'][1] <= min_skill + 1e-9 THEN concat('the skill may be as low as ',
    const_670_percent(line['bounds'][1]), ', which is not above ', const_670_percent(min_skill))
  ELSE coalesce(
    const_671_worse_than('the global constant', line['global_skill'], min_skill),
    const_671_worse_than('the constants', line['constant_skill'], min_skill))
END;
