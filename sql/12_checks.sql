-- Bad input. A "problem" is the text of a broken rule, or NULL. A "check" raises its error, or is
-- NULL. Once a call has passed both, the solvers may trust their arguments.

-- Runs checks in order, and gives the last argument. coalesce would do, but copies every row.
CREATE MACRO _const_then(a, b) AS CASE WHEN a IS NULL THEN b END,
  (a, b, c) AS CASE WHEN a IS NULL THEN CASE WHEN b IS NULL THEN c END END;

-- Problems of the call: known from names and types, while the query is planned.

CREATE MACRO _const_kind(x) AS CASE
  WHEN typeof([x]) SIMILAR TO '(\w*INT|U?INTEGER|BOOLEAN|FLOAT|DOUBLE|DECIMAL.*\)|BIGNUM|"NULL")..'
    THEN 'numeric'
  WHEN typeof([x]) SIMILAR TO '(DATE|TIMESTAMP[\w ]*)..' THEN 'a time'
  WHEN typeof([x]) = 'INTERVAL[]' THEN 'a duration'
  ELSE 'other'
END;

CREATE MACRO _const_zoned(x) AS typeof([x]) SIMILAR TO 'TIMESTAMP(TZ| WITH TIME ZONE).*';

CREATE MACRO _const_hint(domain) AS
  CASE WHEN domain = 'unit' THEN ' (for other labels, use cross_entropy)' ELSE '' END;

CREATE MACRO _const_target_problem(domain, y, w) AS invoke(lambda _domain, _kind: CASE
  WHEN _const_kind(w) <> 'numeric' THEN 'weights must be numeric, got ' || _const_type(w)
  WHEN _kind = 'numeric' OR _domain IN ('label', 'shares', 'costs') THEN NULL
  WHEN _kind = 'other' OR _domain <> 'real'
    THEN 'y must be numeric' || _const_hint(_domain) || ', got ' || _const_type(y)
END, domain, _const_kind(y));

-- `role` is what the user calls c: pred, baseline or offset.
CREATE MACRO _const_column_problem(omitted STRUCT("BIT" TEXT), loss, role, y, c) AS NULL::TEXT,
  (omitted, loss, role, y, c) AS invoke(lambda _domain, _kind, _own: CASE
    WHEN _const_type(c) = '"NULL"' THEN NULL
    WHEN _domain = 'shares' THEN CASE WHEN _const_type(c) NOT LIKE 'MAP%'
      THEN role || ' must be a map from label to probability' END
    WHEN _kind = 'a time' AND _own = 'a time' AND _const_zoned(y) <> _const_zoned(c)
      THEN role || ' and y must both have a time zone, or neither'
    WHEN _domain NOT IN ('label', 'costs') AND _own <> _kind THEN role || ' must be ' || _kind
  END, _const_domain(loss), _const_kind(y), _const_kind(c)) || ', got ' || _const_type(c);

CREATE MACRO _const_verb_problem(verb, loss, o, k) AS invoke(lambda _domain, _link: CASE
  WHEN _domain IS NULL THEN 'unknown loss'
  WHEN verb = 'interval' AND _domain IN ('label', 'shares', 'costs')
    THEN 'a label loss has no interval; use const_best'
  WHEN verb = 'intercept' AND _link = '' THEN 'has no link, so no intercept; use const_best'
  WHEN _const_given(o) AND _link = '' THEN 'has no link, so it takes no offset'
  WHEN _const_given(o) AND _link = 'centred_log' THEN 'takes no offset'
  WHEN verb <> 'best' AND _const_is_list(k['q']) THEN 'q may be a list only for the best constant'
  WHEN _domain = 'costs' AND _const_type(k['costs']) = '"NULL"'
    THEN 'needs the parameter costs, as costs[actual][predicted]'
  WHEN _domain = 'costs' AND _const_type(k['costs']) NOT LIKE 'MAP%MAP(%'
    THEN 'costs must be a MAP of MAPs, got ' || _const_type(k['costs'])
END, _const_domain(loss), _const_link(loss));

CREATE MACRO _const_call_problem(verb, loss, y, w, pred, baseline, o, k) AS coalesce(
  _const_verb_problem(verb, loss, o, k),
  _const_target_problem(_const_domain(loss), y, w),
  _const_column_problem(_const_on_type(pred), loss, 'pred', y, pred),
  _const_column_problem(_const_on_type(baseline), loss, 'baseline', y, baseline),
  _const_column_problem(_const_on_type(o), loss, 'offset', y, o));

CREATE MACRO _const_loss_problem(loss) AS CASE
  WHEN NOT _const_is_constant(loss) THEN 'the loss must be a constant, such as ''mae'''
  WHEN _const_solver(loss) IS NULL THEN concat('unknown loss ''', loss, '''; choose from ',
    array_to_string(regexp_extract_all(_const_catalogue(), '\n\[(\w+)', 1), ', '))
END;

-- Problems of the parameters. These may be grouping columns, so the rows are asked.

CREATE MACRO _const_broken_rule(takes, rules) AS invoke(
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

CREATE MACRO _const_rules_problem(loss, k) AS _const_broken_rule(_const_takes(loss),
  invoke(lambda _k, _x: _const_rules(_k, _x), k, _const_doubles(k)));

CREATE MACRO _const_check(loss, problem) AS error(_const_name(loss) || ': ' || problem);

CREATE MACRO _const_check_parameters_by(how STRUCT(none TEXT), loss, k) AS NULL,
  (how STRUCT(numbers TEXT), loss, k) AS _const_check(loss, _const_rules_problem(loss, k)),
  (how STRUCT(levels TEXT), loss, k) AS _const_check(loss, CASE
    WHEN len(k['q']) = 0 OR list_count(k['q']) < len(k['q'])
      THEN 'q must be a list of numbers, got ' || k['q']::TEXT
    ELSE list_any_value(list_transform(k['q'], lambda _q:
      _const_rules_problem(loss, struct_update(k, q := _q))))
  END);

CREATE MACRO _const_check_parameters(loss, k) AS _const_check_parameters_by(_const_on(CASE
  WHEN _const_is_list(k['q']) THEN 'levels'
  WHEN _const_takes(loss) = '' AND typeof(k) SIMILAR TO '(\S+ "NULL". ?)+' THEN 'none'
  ELSE 'numbers'
END), loss, k);

-- Checks of a row's values.

CREATE MACRO _const_fail(loss, rule, value) AS
  error(concat(lower(loss), ': ', rule, ', got ', value::TEXT));

-- A y that is not finite passes, and makes its group NaN instead.
CREATE MACRO _const_check_number(loss, role, x, outside, rule) AS CASE
  WHEN outside AND (isfinite(x) OR role <> 'y' AND isinf(x))
  THEN _const_fail(loss, role || ' must be ' || rule, x) END;

CREATE MACRO _const_check_time(loss, x) AS CASE
  WHEN _const_is_time(x) AND isinf(TRY_CAST(x AS TIMESTAMP))
  THEN _const_fail(loss, 'a time must be finite', x) END;

-- A probability passed as a label would count as a miss on every row.
CREATE MACRO _const_check_label(loss, role, x, y) AS CASE
  WHEN _const_kind(x) <> 'numeric' THEN NULL
  WHEN isnan(TRY_CAST(x AS DOUBLE))
    THEN _const_fail(loss, role || ' must be a label, and NaN is none', x)
  WHEN role = 'y' THEN NULL
  WHEN _const_type(y) = 'BOOLEAN' AND TRY_CAST(x AS DOUBLE) NOT IN (0, 1)
    OR _const_type(y) SIMILAR TO '\w*INT(EGER)?' AND TRY_CAST(x AS DOUBLE) % 1 <> 0
    THEN _const_fail(loss, concat(role, ' must be a label of y''s type, ', _const_type(y),
      ': threshold it, or use log_loss'), x)
END;

CREATE MACRO _const_check_shares(which STRUCT(y TEXT), loss, role, x) AS
    _const_check_label(loss, role, x, x),
  (which, loss, role, x) AS invoke(lambda _chances: CASE
    WHEN list_min(_chances) < 0 THEN _const_fail(loss, role || ' must be in [0, 1]',
      list_min(_chances))
    WHEN list_max(_chances) > 1 THEN _const_fail(loss, role || ' must be in [0, 1]',
      list_max(_chances))
    WHEN list_sum(_chances) > 1.05 THEN _const_fail(loss,
      role || ' must hold probabilities that sum to at most 1.05', list_sum(_chances))
  END, list_filter(map_values(x)::DOUBLE[], lambda _chance: NOT isnan(_chance)));

CREATE MACRO _const_costs_problem(costs) AS list_min(
  list_transform(map_entries(costs), lambda _row: CASE
    WHEN cardinality(_row['value']) = cardinality(costs)
      AND list_has_all(map_keys(_row['value']), map_keys(costs))
    THEN 'costs must be finite and >= 0, got ' || list_min(list_transform(
      map_values(_row['value']), lambda _cost:
        CASE WHEN _cost >= 0 AND isfinite(_cost) THEN NULL ELSE coalesce(_cost::TEXT, 'NULL') END))
    ELSE concat('costs must be a complete matrix, costs[actual][predicted], got ', _row)
  END));

-- A predicted label, which is not NULL, under the collation of y.
CREATE MACRO _const_collated(c, y) AS coalesce(c, y);

-- x is y, pred or baseline.
CREATE MACRO _const_check_in(domain STRUCT(real TEXT), loss, role, x, y, k) AS
    _const_check_time(loss, x),
  (domain STRUCT(nonzero TEXT), loss, role, x, y, k) AS
    _const_check_number(loss, role, x::DOUBLE, role = 'y' AND x::DOUBLE = 0, 'nonzero'),
  (domain STRUCT(log1p TEXT), loss, role, x, y, k) AS
    _const_check_number(loss, role, x::DOUBLE, x::DOUBLE <= -1, '> -1'),
  (domain STRUCT(unit TEXT), loss, role, x, y, k) AS
    _const_check_number(loss, role, x::DOUBLE, x::DOUBLE NOT BETWEEN 0 AND 1,
      'in [0, 1]' || CASE WHEN role = 'y' THEN _const_hint('unit') ELSE '' END),
  (domain STRUCT(deviance TEXT), loss, role, x, y, k) AS CASE
    WHEN role = 'y' AND _const_power(loss, _const_doubles(k)) >= 2
      THEN _const_check_number(loss, role, x::DOUBLE, x::DOUBLE <= 0, '> 0')
    ELSE _const_check_number(loss, role, x::DOUBLE, x::DOUBLE < 0, '>= 0')
  END,
  (domain STRUCT(label TEXT), loss, role, x, y, k) AS _const_check_label(loss, role, x, y),
  (domain STRUCT(shares TEXT), loss, role, x, y, k) AS
    _const_check_shares(_const_on(role), loss, role, x),
  (domain STRUCT(costs TEXT), loss, role, x, y, k) AS _const_then(
    _const_check(loss, _const_costs_problem(k['costs'])),
    _const_check_label(loss, role, x, y),
    CASE WHEN NOT list_contains(map_keys(k['costs']), _const_collated(x, y))
      THEN _const_fail(loss, role || ' must be a label of costs', x) END);

CREATE MACRO _const_check_value(loss, role, x, y, k) AS
  _const_check_in(_const_on(_const_domain(loss)), loss, role, x, y, k);

CREATE MACRO _const_check_guess(omitted STRUCT("BIT" TEXT), loss, role, c, y, k) AS NULL,
  (omitted, loss, role, c, y, k) AS _const_check_value(loss, role, c, y, k);

-- Checks the weight, and then `values`, unless the row is skipped.
CREATE MACRO _const_check_row(loss, y, w, "values") AS CASE
  WHEN y IS NULL OR w IS NULL OR w::DOUBLE = 0 THEN NULL
  WHEN w::DOUBLE > 0 AND w::DOUBLE < 'inf' THEN "values"
  ELSE _const_fail(loss, 'weights must be finite and >= 0', w::DOUBLE)
END;

-- A macro evaluates an argument wherever it names it, so random numbers would be drawn afresh.
CREATE MACRO _const_changes(x) AS x IS DISTINCT FROM x;

CREATE MACRO _const_check_steady(loss, changes) AS CASE WHEN changes THEN error(lower(loss)
  || ': an argument changes each time it is read, as random() does; compute it in a subquery') END;
