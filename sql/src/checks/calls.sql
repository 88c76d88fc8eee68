-- Bad input. A "problem" is the text of a broken rule, or NULL. Once a call has no problem and has
-- passed its checks, the solvers may trust their arguments.

-- Problems of the call: known from names and types, while the query is planned.

CREATE MACRO _type_kind(x) AS CASE
  WHEN typeof([x]) SIMILAR TO '(\w*INT|U?INTEGER|BOOLEAN|FLOAT|DOUBLE|DECIMAL.*\)|BIGNUM|"NULL")..'
    THEN 'numeric'
  WHEN typeof([x]) SIMILAR TO '(DATE|TIMESTAMP[\w ]*)..' THEN 'a time'
  WHEN typeof([x]) = 'INTERVAL[]' THEN 'a duration'
  ELSE 'other'
END;

CREATE MACRO _is_zoned(x) AS
  typeof([x]) SIMILAR TO 'TIMESTAMP(TZ| WITH TIME ZONE).*';

CREATE MACRO _label_hint(domain) AS
  CASE WHEN domain = 'fraction' THEN ' (for other labels, use cross_entropy)' ELSE '' END;

CREATE MACRO _target_problem(domain, y, w) AS invoke(lambda _domain, _kind: CASE
  WHEN _type_kind(w) <> 'numeric'
    THEN 'weights must be numeric, got ' || _type_name(w)
  WHEN _kind = 'numeric' OR _domain IN ('label', 'shares', 'costs') THEN NULL
  WHEN _kind = 'other' OR _domain <> 'real'
    THEN 'y must be numeric' || _label_hint(_domain) || ', got ' || _type_name(y)
END, domain, _type_kind(y));

-- `role` is what the user calls c: pred, baseline or offset.
CREATE MACRO _column_problem(omitted STRUCT("BIT" TEXT), loss, role, y, c) AS
  NULL::TEXT,
  (omitted, loss, role, y, c) AS invoke(lambda _domain, _kind, _own: CASE
    WHEN _type_name(c) = '"NULL"' THEN NULL
    WHEN _domain = 'shares' THEN CASE WHEN _type_name(c) NOT LIKE 'MAP%'
      THEN role || ' must be a map from label to probability' END
    WHEN _kind = 'a time' AND _own = 'a time' AND _is_zoned(y) <> _is_zoned(c)
      THEN role || ' and y must both have a time zone, or neither'
    WHEN _domain NOT IN ('label', 'costs') AND _own <> _kind THEN role || ' must be ' || _kind
  END, _domain(loss), _type_kind(y), _type_kind(c))
    || ', got ' || _type_name(c);

CREATE MACRO _verb_problem(verb, loss, o, k) AS
  invoke(lambda _domain, _link: CASE
    WHEN _domain IS NULL THEN 'unknown loss'
    WHEN verb = 'interval' AND _domain IN ('label', 'shares', 'costs')
      THEN 'a label loss has no interval; use const_best'
    WHEN verb = 'intercept' AND _link = '' THEN 'has no link, so no intercept; use const_best'
    WHEN _is_given(o) AND _link = '' THEN 'has no link, so it takes no offset'
    WHEN _is_given(o) AND _link = 'centred_log' THEN 'takes no offset'
    WHEN verb <> 'best' AND _is_list(k['q'])
      THEN 'q may be a list only for the best constant'
    WHEN _domain = 'costs' AND _type_name(k['costs']) = '"NULL"'
      THEN 'needs the parameter costs, as costs[actual][predicted]'
    WHEN _domain = 'costs' AND _type_name(k['costs']) NOT LIKE 'MAP%MAP(%'
      THEN 'costs must be a MAP of MAPs, got ' || _type_name(k['costs'])
  END, _domain(loss), _link(loss));

CREATE MACRO _call_problem(verb, loss, y, w, pred, baseline, o, k) AS coalesce(
  _verb_problem(verb, loss, o, k),
  _target_problem(_domain(loss), y, w),
  _column_problem(_type_word(pred), loss, 'pred', y, pred),
  _column_problem(_type_word(baseline), loss, 'baseline', y, baseline),
  _column_problem(_type_word(o), loss, 'offset', y, o));

CREATE MACRO _loss_problem(loss) AS CASE
  WHEN NOT _is_constant(loss) THEN 'the loss must be a constant, such as ''mae'''
  WHEN _solver(loss) IS NULL THEN concat('unknown loss ''', loss, '''; choose from ',
    array_to_string(regexp_extract_all(_catalogue(), '\n\[(\w+)', 1), ', '))
END;

-- Problems of the parameters. These may be grouping columns, so the rows are asked.

CREATE MACRO _broken_rule(takes, rules) AS invoke(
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

CREATE MACRO _rules_problem(loss, k) AS
  _broken_rule(_takes(loss),
    invoke(lambda _k, _x: _parameter_rules(_k, _x), k, _double_parameters(k)));

CREATE MACRO _raise(loss, problem) AS
  error(_loss_name(loss) || ': ' || problem);

CREATE MACRO _check_parameters_case(how STRUCT(none TEXT), loss, k) AS NULL,
  (how STRUCT(numbers TEXT), loss, k) AS _raise(loss, _rules_problem(loss, k)),
  (how STRUCT(levels TEXT), loss, k) AS _raise(loss, CASE
    WHEN len(k['q']) = 0 OR list_count(k['q']) < len(k['q'])
      THEN 'q must be a list of numbers, got ' || k['q']::TEXT
    ELSE list_any_value(list_transform(k['q'], lambda _q:
      _rules_problem(loss, struct_update(k, q := _q))))
  END);

CREATE MACRO _check_parameters(loss, k) AS
  _check_parameters_case(_word_type(CASE
    WHEN _is_list(k['q']) THEN 'levels'
    WHEN _takes(loss) = '' AND typeof(k) SIMILAR TO '(\S+ "NULL". ?)+' THEN 'none'
    ELSE 'numbers'
  END), loss, k);

-- Checks of a row's values.

CREATE MACRO _raise_for_value(loss, rule, value) AS
  error(concat(lower(loss), ': ', rule, ', got ', value::TEXT));

-- A y that is not finite passes, and makes its group NaN instead.
CREATE MACRO _check_number(loss, role, x, outside, rule) AS CASE
  WHEN outside AND (isfinite(x) OR role <> 'y' AND isinf(x))
  THEN _raise_for_value(loss, role || ' must be ' || rule, x) END;

CREATE MACRO _check_time(loss, x) AS CASE
  WHEN _is_time(x) AND isinf(TRY_CAST(x AS TIMESTAMP))
  THEN _raise_for_value(loss, 'a time must be finite', x) END;

-- A probability passed as a label would count as a miss on every row.
CREATE MACRO _check_label(loss, role, x, y) AS CASE
  WHEN _type_kind(x) <> 'numeric' THEN NULL
  WHEN isnan(TRY_CAST(x AS DOUBLE))
    THEN _raise_for_value(loss, role || ' must be a label, and NaN is none', x)
  WHEN role = 'y' THEN NULL
  WHEN _type_name(y) = 'BOOLEAN' AND TRY_CAST(x AS DOUBLE) NOT IN (0, 1)
    OR _type_name(y) SIMILAR TO '\w*INT(EGER)?' AND TRY_CAST(x AS DOUBLE) % 1 <> 0
    THEN _raise_for_value(loss, concat(role, ' must be a label of y''s type, ',
      _type_name(y), ': threshold it, or use log_loss'), x)
END;

CREATE MACRO _check_shares(which STRUCT(y TEXT), loss, role, x) AS
    _check_label(loss, role, x, x),
  (which, loss, role, x) AS invoke(lambda _chances: CASE
    WHEN list_min(_chances) < 0 THEN _raise_for_value(loss, role || ' must be in [0, 1]',
      list_min(_chances))
    WHEN list_max(_chances) > 1 THEN _raise_for_value(loss, role || ' must be in [0, 1]',
      list_max(_chances))
    WHEN list_sum(_chances) > 1.05 THEN _raise_for_value(loss,
      role || ' must hold probabilities that sum to at most 1.05', list_sum(_chances))
  END, list_filter(map_values(x)::DOUBLE[], lambda _chance: NOT isnan(_chance)));

CREATE MACRO _costs_problem(costs) AS list_min(
  list_transform(map_entries(costs), lambda _row: CASE
    WHEN cardinality(_row['value']) = cardinality(costs)
      AND list_has_all(map_keys(_row['value']), map_keys(costs))
    THEN 'costs must be finite and >= 0, got ' || list_min(list_transform(
      map_values(_row['value']), lambda _cost:
        CASE WHEN _cost >= 0 AND isfinite(_cost) THEN NULL ELSE coalesce(_cost::TEXT, 'NULL') END))
    ELSE concat('costs must be a complete matrix, costs[actual][predicted], got ', _row)
  END));

-- x is y, pred or baseline.
CREATE MACRO _check_in(domain STRUCT(real TEXT), loss, role, x, y, k) AS
    _check_time(loss, x),
  (domain STRUCT(nonzero TEXT), loss, role, x, y, k) AS
    _check_number(loss, role, x::DOUBLE, role = 'y' AND x::DOUBLE = 0, 'nonzero'),
  (domain STRUCT(log1p TEXT), loss, role, x, y, k) AS
    _check_number(loss, role, x::DOUBLE, x::DOUBLE <= -1, '> -1'),
  (domain STRUCT(fraction TEXT), loss, role, x, y, k) AS
    _check_number(loss, role, x::DOUBLE, x::DOUBLE NOT BETWEEN 0 AND 1,
      'in [0, 1]' || CASE WHEN role = 'y' THEN _label_hint('fraction') ELSE '' END),
  (domain STRUCT(deviance TEXT), loss, role, x, y, k) AS CASE
    WHEN role = 'y' AND _deviance_power(loss, _double_parameters(k)) >= 2
      THEN _check_number(loss, role, x::DOUBLE, x::DOUBLE <= 0, '> 0')
    ELSE _check_number(loss, role, x::DOUBLE, x::DOUBLE < 0, '>= 0')
  END,
  (domain STRUCT(label TEXT), loss, role, x, y, k) AS _check_label(loss, role, x, y),
  (domain STRUCT(shares TEXT), loss, role, x, y, k) AS
    _check_shares(_word_type(role), loss, role, x),
  (domain STRUCT(costs TEXT), loss, role, x, y, k) AS _checked(
    _raise(loss, _costs_problem(k['costs'])),
    _check_label(loss, role, x, y),
    CASE WHEN NOT list_contains(map_keys(k['costs']), _collated(x, y))
      THEN _raise_for_value(loss, role || ' must be a label of costs', x) END);

CREATE MACRO _check_value(loss, role, x, y, k) AS
  _check_in(_word_type(_domain(loss)), loss, role, x, y, k);

CREATE MACRO _check_guess(omitted STRUCT("BIT" TEXT), loss, role, c, y, k) AS
  NULL,
  (omitted, loss, role, c, y, k) AS _check_value(loss, role, c, y, k);

-- Checks the weight, and then `values`, unless the row is skipped.
CREATE MACRO _check_row(loss, y, w, "values") AS CASE
  WHEN y IS NULL OR w IS NULL OR w::DOUBLE = 0 THEN NULL
  WHEN w::DOUBLE > 0 AND w::DOUBLE < 'inf' THEN "values"
  ELSE _raise_for_value(loss, 'weights must be finite and >= 0', w::DOUBLE)
END;

CREATE MACRO _check_steady(loss, changes) AS CASE WHEN changes THEN error(
  lower(loss) || ': an argument changes each time it is read, as random() does; '
  || 'compute it in a subquery') END;
