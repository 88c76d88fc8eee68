-- The way from a public verb to its work: refuse a bad call, skip rows, check the rest.

CREATE OR REPLACE MACRO const_430_verb(verb STRUCT(best TEXT), loss, y, w, pred, baseline, o, k) AS
    const_404_group_best(loss, y, w, k),
  (verb STRUCT("interval" TEXT), loss, y, w, pred, baseline, o, k) AS
    const_403_group_interval(loss, y, w, k),
  (verb STRUCT(intercept TEXT), loss, y, w, pred, baseline, o, k) AS
    const_413_group_intercept(loss, y, w, o, k),
  (verb STRUCT(score TEXT), loss, y, w, pred, baseline, o, k) AS
    const_425_group_score(loss, y, w, pred, o, k),
  (verb STRUCT(skill TEXT), loss, y, w, pred, baseline, o, k) AS
    const_420_skill_ratio(const_424_group_loss(loss, y, w, pred, o, k),
      const_424_group_loss(loss, y, w, baseline, o, k));

CREATE OR REPLACE MACRO const_430_check_y(loss, y, w, k) AS const_100_checked(
  const_123_check_parameters(loss, k),
  const_120_check_steady(loss, const_100_is_volatile(y) OR const_100_is_volatile(w)),
  const_121_check_row(loss, y, w, const_124_check_value(loss, 'y', y, y, k)));

CREATE OR REPLACE MACRO const_430_check_others(loss, y, w, pred, baseline, o, k) AS
  const_100_checked(
    const_120_check_steady(loss, const_100_is_volatile(pred) OR const_100_is_volatile(baseline)
      OR const_100_is_volatile(o)),
    CASE WHEN const_140_is_used(y, w) THEN const_100_checked(
      const_125_check_guess(const_101_type_word(pred), loss, 'pred', pred, y, k),
      const_125_check_guess(const_101_type_word(baseline), loss, 'baseline', baseline, y, k),
      const_121_check_time(loss, o)) END);

CREATE OR REPLACE MACRO const_431_checked_verb(verb, loss, y, w, pred, baseline, o, k) AS
  const_100_checked_aggregate(
    const_100_checked(const_430_check_y(loss, y, w, k),
      const_430_check_others(loss, y, w, pred, baseline, o, k)),
    const_430_verb(const_100_word_type(verb), loss, y, w, pred, baseline, o, k));

-- Class probabilities count only if they are all there.
CREATE OR REPLACE MACRO const_430_complete(type STRUCT("MAP" TEXT), c) AS
    list_count(map_values(c)) = cardinality(c),
  (type, c) AS c IS NOT NULL;

-- A row is skipped by making its weight NULL.
CREATE OR REPLACE MACRO const_432_skipping(
  how STRUCT(y_alone TEXT), verb, loss, y, w, pred, baseline, o, k
) AS const_100_checked_aggregate(const_430_check_y(loss, y, w, k),
      const_430_verb(const_100_word_type(verb), loss, y, w, pred, baseline, o, k)),
  -- A mean is so cheap that one more aggregate would show, so the checks ride on one of its own.
  (how STRUCT(mean TEXT), verb, loss, y, w, pred, baseline, o, k) AS
    const_201_target_mean(y::DOUBLE, w, checks := const_430_check_y(loss, y, w, k)),
  (how STRUCT(columns TEXT), verb, loss, y, w, pred, baseline, o, k) AS const_431_checked_verb(
    verb, loss, y, CASE WHEN pred IS NOT NULL AND baseline IS NOT NULL AND o IS NOT NULL THEN w END,
    pred, baseline, o, k),
  (how STRUCT(maps TEXT), verb, loss, y, w, pred, baseline, o, k) AS const_431_checked_verb(
    verb, loss, y, CASE WHEN const_430_complete(const_101_type_word(pred), pred)
      AND const_430_complete(const_101_type_word(baseline), baseline) THEN w END,
    pred, baseline, o, k);

CREATE OR REPLACE MACRO const_430_raise_for_call(verb, loss, y, w, pred, baseline, o, k) AS
  coalesce(
    error(const_120_loss_problem(loss)),
    const_120_raise(loss, const_122_call_problem(verb, loss, y, w, pred, baseline, o, k)));

-- A misspelt column selects the typed overload too, which then gives DuckDB's own message.
CREATE OR REPLACE MACRO const_433_call_case(
  valid STRUCT(no TEXT), verb, loss, y, w, pred, baseline, o, k
) AS nullif(count(const_430_raise_for_call(verb, loss, y, w, pred, baseline, o, k)), 0),
  (valid, verb, loss, y, w, pred, baseline, o, k) AS const_432_skipping(const_100_word_type(CASE
    WHEN verb = 'best' AND const_112_solver(loss) = 'mean' AND NOT const_100_is_time(y) THEN 'mean'
    WHEN NOT (const_100_is_given(pred) OR const_100_is_given(o)) THEN 'y_alone'
    WHEN const_112_domain(loss) = 'shares' THEN 'maps'
    ELSE 'columns'
  END), verb, loss, y, w, pred, baseline, o, k);

CREATE OR REPLACE MACRO const_430_is_valid(
  constant STRUCT(no TEXT), verb, loss, y, w, pred, baseline, o, k
) AS false,
  (constant, verb, loss, y, w, pred, baseline, o, k) AS
    const_122_call_problem(verb, loss, y, w, pred, baseline, o, k) IS NULL;

CREATE OR REPLACE MACRO const_434_call(verb, loss, y, w, k,
  pred := const_100_omitted(), baseline := const_100_omitted(), o := const_100_omitted()
) AS const_433_call_case(const_101_yes_or_no(const_430_is_valid(
    const_101_yes_or_no(const_100_is_constant(loss)), verb, loss, y, w, pred, baseline, o, k)),
  verb, loss, y, w, pred, baseline, o, k);
