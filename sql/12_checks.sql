-- Bad input. A "problem" is the text of a broken rule, or NULL. Once a call has no problem and has
-- passed its checks, the solvers may trust their arguments.

-- Problems of the call: known from names and types, while the query is planned.

CREATE OR REPLACE MACRO const_120_type_kind(x) AS CASE
  WHEN typeof([x]) SIMILAR TO '(\w*INT|U?INTEGER|BOOLEAN|FLOAT|DOUBLE|DECIMAL.*\)|BIGNUM|"NULL")..'
    THEN 'numeric'
  WHEN typeof([x]) SIMILAR TO '(DATE|TIMESTAMP[\w ]*)..' THEN 'a time'
  WHEN typeof([x]) = 'INTERVAL[]' THEN 'a duration'
  ELSE 'other'
END;

CREATE OR REPLACE MACRO const_120_is_zoned(x) AS
  typeof([x]) SIMILAR TO 'TIMESTAMP(TZ| WITH TIME ZONE).*';

CREATE OR REPLACE MACRO const_120_label_hint(domain) AS
  CASE WHEN domain = 'fraction' THEN ' (for other labels, use cross_entropy)' ELSE '' END;

CREATE OR REPLACE MACRO const_121_target_problem(domain, y, w) AS invoke(lambda _domain, _kind: CASE
  WHEN const_120_type_kind(w) <> 'numeric'
    THEN 'weights must be numeric, got ' || const_100_type_name(w)
  WHEN _kind = 'numeric' OR _domain IN ('label', 'shares', 'costs') THEN NULL
  WHEN _kind = 'other' OR _domain <> 'real'
    THEN 'y must be numeric' || const_120_label_hint(_domain) || ', got ' || const_100_type_name(y)
END, domain, const_120_type_kind(y));

-- `role` is what the user calls c: pred, baseline or offset.
CREATE OR REPLACE MACRO const_121_column_problem(omitted STRUCT("BIT" TEXT), loss, role, y, c) AS
  NULL::TEXT,
  (omitted, loss, role, y, c) AS invoke(lambda _domain, _kind, _own: CASE
    WHEN const_100_type_name(c) = '"NULL"' THEN NULL
    WHEN _domain = 'shares' THEN CASE WHEN const_100_type_name(c) NOT LIKE 'MAP%'
      THEN role || ' must be a map from label to probability' END
    WHEN _kind = 'a time' AND _own = 'a time' AND const_120_is_zoned(y) <> const_120_is_zoned(c)
      THEN role || ' and y must both have a time zone, or neither'
    WHEN _domain NOT IN ('label', 'costs') AND _own <> _kind THEN role || ' must be ' || _kind
  END, const_112_domain(loss), const_120_type_kind(y), const_120_type_kind(c))
    || ', got ' || const_100_type_name(c);

CREATE OR REPLACE MACRO const_120_verb_problem(verb, loss, o, k) AS
  invoke(lambda _domain, _link: CASE
    WHEN _domain IS NULL THEN 'unknown loss'
    WHEN verb = 'interval' AND _domain IN ('label', 'shares', 'costs')
      THEN 'a label loss has no interval; use const_best'
    WHEN verb = 'intercept' AND _link = '' THEN 'has no link, so no intercept; use const_best'
    WHEN const_100_is_given(o) AND _link = '' THEN 'has no link, so it takes no offset'
    WHEN const_100_is_given(o) AND _link = 'centred_log' THEN 'takes no offset'
    WHEN verb <> 'best' AND const_100_is_list(k['q'])
      THEN 'q may be a list only for the best constant'
    WHEN _domain = 'costs' AND const_100_type_name(k['costs']) = '"NULL"'
      THEN 'needs the parameter costs, as costs[actual][predicted]'
    WHEN _domain = 'costs' AND const_100_type_name(k['costs']) NOT LIKE 'MAP%MAP(%'
      THEN 'costs must be a MAP of MAPs, got ' || const_100_type_name(k['costs'])
  END, const_112_domain(loss), const_112_link(loss));

CREATE OR REPLACE MACRO const_122_call_problem(verb, loss, y, w, pred, baseline, o, k) AS coalesce(
  const_120_verb_problem(verb, loss, o, k),
  const_121_target_problem(const_112_domain(loss), y, w),
  const_121_column_problem(const_101_type_word(pred), loss, 'pred', y, pred),
  const_121_column_problem(const_101_type_word(baseline), loss, 'baseline', y, baseline),
  const_121_column_problem(const_101_type_word(o), loss, 'offset', y, o));

CREATE OR REPLACE MACRO const_120_loss_problem(loss) AS CASE
  WHEN NOT const_100_is_constant(loss) THEN 'the loss must be a constant, such as ''mae'''
  WHEN const_112_solver(loss) IS NULL THEN concat('unknown loss ''', loss, '''; choose from ',
    array_to_string(regexp_extract_all(const_110_catalogue(), '\n\[(\w+)', 1), ', '))
END;

-- Problems of the parameters. These may be grouping columns, so the rows are asked.

CREATE OR REPLACE MACRO const_120_broken_rule(takes, rules) AS invoke(
  lambda _takes, _rules: list_any_value(list_transform(_rules, lambda _rule: CASE
    WHEN _rule[2] IS NULL THEN CASE WHEN _rule[1] IN _takes
      THEN concat('needs the parameter ', _rule[1], ', ', _rule[4]) END
    WHEN NOT list_has_any(_takes, [_rule[1], _rule[1] || '?'])
      THEN concat('has no parameter ', _rule[1], '; it takes ',
        coalesce(nullif(rtrim(trim(_takes::TEXT, '[]'), '?'), ''), 'none'))
    WHEN _rule[3] IS NULL THEN concat(_rule[1], ' must be a number, got ', _rule[2])
    WHEN NOT _rule[3] THEN concat(_rule[1], ' must be ', _rule[4], ', got ', _rule[2])
  END)),
  regexp_extract_all(takes, '[^,]+'), rules);

CREATE OR REPLACE MACRO const_121_rules_problem(loss, k) AS
  const_120_broken_rule(const_112_takes(loss),
    invoke(lambda _k, _x: const_110_parameter_rules(_k, _x), k, const_110_double_parameters(k)));

CREATE OR REPLACE MACRO const_120_raise(loss, problem) AS
  error(const_111_loss_name(loss) || ': ' || problem);

CREATE OR REPLACE MACRO const_122_check_parameters_case(how STRUCT(none TEXT), loss, k) AS NULL,
  (how STRUCT(numbers TEXT), loss, k) AS const_120_raise(loss, const_121_rules_problem(loss, k)),
  (how STRUCT(levels TEXT), loss, k) AS const_120_raise(loss, CASE
    WHEN len(k['q']) = 0 OR list_count(k['q']) < len(k['q'])
      THEN 'q must be a list of numbers, got ' || k['q']::TEXT
    ELSE list_any_value(list_transform(k['q'], lambda _q:
      const_121_rules_problem(loss, struct_update(k, q := _q))))
  END);

CREATE OR REPLACE MACRO const_123_check_parameters(loss, k) AS
  const_122_check_parameters_case(const_100_word_type(CASE
    WHEN const_100_is_list(k['q']) THEN 'levels'
    WHEN const_112_takes(loss) = '' AND typeof(k) SIMILAR TO '(\S+ "NULL". ?)+' THEN 'none'
    ELSE 'numbers'
  END), loss, k);

-- Checks of a row's values.

CREATE OR REPLACE MACRO const_120_raise_for_value(loss, rule, value) AS
  error(concat(lower(loss), ': ', rule, ', got ', value::TEXT));

-- A y that is not finite passes, and makes its group NaN instead.
CREATE OR REPLACE MACRO const_121_check_number(loss, role, x, outside, rule) AS CASE
  WHEN outside AND (isfinite(x) OR role <> 'y' AND isinf(x))
  THEN const_120_raise_for_value(loss, role || ' must be ' || rule, x) END;

CREATE OR REPLACE MACRO const_121_check_time(loss, x) AS CASE
  WHEN const_100_is_time(x) AND isinf(TRY_CAST(x AS TIMESTAMP))
  THEN const_120_raise_for_value(loss, 'a time must be finite', x) END;

-- A probability passed as a label would count as a miss on every row.
CREATE OR REPLACE MACRO const_121_check_label(loss, role, x, y) AS CASE
  WHEN const_120_type_kind(x) <> 'numeric' THEN NULL
  WHEN isnan(TRY_CAST(x AS DOUBLE))
    THEN const_120_raise_for_value(loss, role || ' must be a label, and NaN is none', x)
  WHEN role = 'y' THEN NULL
  WHEN const_100_type_name(y) = 'BOOLEAN' AND TRY_CAST(x AS DOUBLE) NOT IN (0, 1)
    OR const_100_type_name(y) SIMILAR TO '\w*INT(EGER)?' AND TRY_CAST(x AS DOUBLE) % 1 <> 0
    THEN const_120_raise_for_value(loss, concat(role, ' must be a label of y''s type, ',
      const_100_type_name(y), ': threshold it, or use log_loss'), x)
END;

CREATE OR REPLACE MACRO const_122_check_shares(which STRUCT(y TEXT), loss, role, x) AS
    const_121_check_label(loss, role, x, x),
  (which, loss, role, x) AS invoke(lambda _chances: CASE
    WHEN list_min(_chances) < 0 THEN const_120_raise_for_value(loss, role || ' must be in [0, 1]',
      list_min(_chances))
    WHEN list_max(_chances) > 1 THEN const_120_raise_for_value(loss, role || ' must be in [0, 1]',
      list_max(_chances))
    WHEN list_sum(_chances) > 1.05 THEN const_120_raise_for_value(loss,
      role || ' must hold probabilities that sum to at most 1.05', list_sum(_chances))
  END, list_filter(map_values(x)::DOUBLE[], lambda _chance: NOT isnan(_chance)));

CREATE OR REPLACE MACRO const_120_costs_problem(costs) AS list_min(
  list_transform(map_entries(costs), lambda _row: CASE
    WHEN cardinality(_row['value']) = cardinality(costs)
      AND list_has_all(map_keys(_row['value']), map_keys(costs))
    THEN 'costs must be finite and >= 0, got ' || list_min(list_transform(
      map_values(_row['value']), lambda _cost:
        CASE WHEN _cost >= 0 AND isfinite(_cost) THEN NULL ELSE coalesce(_cost::TEXT, 'NULL') END))
    ELSE concat('costs must be a complete matrix, costs[actual][predicted], got ', _row)
  END));

-- x is y, pred or baseline.
CREATE OR REPLACE MACRO const_123_check_in(domain STRUCT(real TEXT), loss, role, x, y, k) AS
    const_121_check_time(loss, x),
  (domain STRUCT(nonzero TEXT), loss, role, x, y, k) AS
    const_121_check_number(loss, role, x::DOUBLE, role = 'y' AND x::DOUBLE = 0, 'nonzero'),
  (domain STRUCT(log1p TEXT), loss, role, x, y, k) AS
    const_121_check_number(loss, role, x::DOUBLE, x::DOUBLE <= -1, '> -1'),
  (domain STRUCT(fraction TEXT), loss, role, x, y, k) AS
    const_121_check_number(loss, role, x::DOUBLE, x::DOUBLE NOT BETWEEN 0 AND 1,
      'in [0, 1]' || CASE WHEN role = 'y' THEN const_120_label_hint('fraction') ELSE '' END),
  (domain STRUCT(deviance TEXT), loss, role, x, y, k) AS CASE
    WHEN role = 'y' AND const_110_deviance_power(loss, const_110_double_parameters(k)) >= 2
      THEN const_121_check_number(loss, role, x::DOUBLE, x::DOUBLE <= 0, '> 0')
    ELSE const_121_check_number(loss, role, x::DOUBLE, x::DOUBLE < 0, '>= 0')
  END,
  (domain STRUCT(label TEXT), loss, role, x, y, k) AS const_121_check_label(loss, role, x, y),
  (domain STRUCT(shares TEXT), loss, role, x, y, k) AS
    const_122_check_shares(const_100_word_type(role), loss, role, x),
  (domain STRUCT(costs TEXT), loss, role, x, y, k) AS const_100_checked(
    const_120_raise(loss, const_120_costs_problem(k['costs'])),
    const_121_check_label(loss, role, x, y),
    CASE WHEN NOT list_contains(map_keys(k['costs']), const_100_collated(x, y))
      THEN const_120_raise_for_value(loss, role || ' must be a label of costs', x) END);

CREATE OR REPLACE MACRO const_124_check_value(loss, role, x, y, k) AS
  const_123_check_in(const_100_word_type(const_112_domain(loss)), loss, role, x, y, k);

CREATE OR REPLACE MACRO const_125_check_guess(omitted STRUCT("BIT" TEXT), loss, role, c, y, k) AS
  NULL,
  (omitted, loss, role, c, y, k) AS const_124_check_value(loss, role, c, y, k);

-- Checks the weight, and then `values`, unless the row is skipped.
CREATE OR REPLACE MACRO const_121_check_row(loss, y, w, "values") AS CASE
  WHEN y IS NULL OR w IS NULL OR w::DOUBLE = 0 THEN NULL
  WHEN w::DOUBLE > 0 AND w::DOUBLE < 'inf' THEN "values"
  ELSE const_120_raise_for_value(loss, 'weights must be finite and >= 0', w::DOUBLE)
END;

CREATE OR REPLACE MACRO const_120_check_steady(loss, changes) AS CASE WHEN changes THEN error(
  lower(loss) || ': an argument changes each time it is read, as random() does; '
  || 'compute it in a subquery') END;
