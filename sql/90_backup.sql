-- EXPORT DATABASE writes macros in name order, each after those that it is known to call. A user's
-- macro is not known to call ours, and IMPORT fails if it comes first. This name sorts before
-- theirs, and brings ours forward with it. Nothing calls it.
CREATE MACRO "0_const_first"(x STRUCT(best TEXT)) AS const_best(1, 'mse'),
  (x STRUCT("interval" TEXT)) AS const_interval(1, 'mse'),
  (x STRUCT(intercept TEXT)) AS const_intercept(1, 'mse'),
  (x STRUCT(score TEXT)) AS const_score(1, 'mse'),
  (x STRUCT(skill TEXT)) AS const_skill(1, 'mse', 1),
  (x STRUCT(median TEXT)) AS const_median(1),
  (x STRUCT(quantile TEXT)) AS const_quantile(1, 0.5),
  (x STRUCT(minimize TEXT)) AS const_minimize(1, lambda y, c: abs(y - c)),
  (x STRUCT(version TEXT)) AS const_version(),
  (x STRUCT(losses TEXT)) AS (SELECT count(*) FROM const_losses()),
  (x STRUCT(best_by TEXT)) AS (
    WITH t AS (SELECT 1 AS y, 1 AS g) SELECT count(*) FROM const_best_by('t', y, 'mae', g)),
  (x STRUCT(report TEXT)) AS (
    WITH t AS (SELECT 1 AS y, 1 AS g) SELECT count(*) FROM const_report('t', y, 'mae', y, g));
