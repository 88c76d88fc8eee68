-- Checks of a loss's parameters. A parameter may be a grouping column, so these run on the rows.

-- The parameters that a loss takes, as a message lists them.
CREATE MACRO _listed_parameters(taken) AS
  coalesce(nullif(rtrim(trim(taken::TEXT, '[]'), '?'), ''), 'none');

-- What is wrong with one entry of _parameter_rules, for a loss that takes the names in `taken`.
CREATE MACRO _parameter_problem(entry, taken) AS CASE
  WHEN entry['given'] IS NULL THEN CASE
    WHEN entry['name'] IN taken
      THEN concat('needs the parameter ', entry['name'], ', ', entry['rule'])
  END
  WHEN NOT list_has_any(taken, [entry['name'], entry['name'] || '?'])
    THEN concat('has no parameter ', entry['name'], '; it takes ', _listed_parameters(taken))
  WHEN entry['holds'] IS NULL THEN concat(entry['name'], ' must be a number, got ', entry['given'])
  WHEN NOT entry['holds']
    THEN concat(entry['name'], ' must be ', entry['rule'], ', got ', entry['given'])
END;

-- The first problem of any parameter.
CREATE MACRO _parameters_problem(loss, params) AS invoke(
  lambda _taken, _rules:
    list_any_value(list_transform(_rules, lambda _entry: _parameter_problem(_entry, _taken))),
  regexp_extract_all(_takes(loss), '[^,]+'),
  invoke(lambda _given, _doubles: _parameter_rules(_given, _doubles), params, _as_doubles(params)));

CREATE MACRO _check_parameters_case
  (how STRUCT(none TEXT), loss, params) AS NULL,
  (how STRUCT(numbers TEXT), loss, params) AS _raise(loss, _parameters_problem(loss, params)),
  (how STRUCT(list_of_q TEXT), loss, params) AS _raise(loss, CASE
    WHEN len(params['q']) = 0 OR list_count(params['q']) < len(params['q'])
      THEN 'q must be a list of numbers, got ' || params['q']::TEXT
    ELSE list_any_value(list_transform(params['q'],
      lambda _q: _parameters_problem(loss, struct_update(params, q := _q))))
  END);

-- Whether every field of the struct has the type of a bare NULL, which is each one's default.
CREATE MACRO _none_is_given(params) AS typeof(params) SIMILAR TO '(\S+ "NULL". ?)+';

-- Most calls take no parameter and give none, and they plan no check at all.
CREATE MACRO _check_parameters(loss, params) AS _check_parameters_case(
  _word_type(CASE
    WHEN _is_list(params['q']) THEN 'list_of_q'
    WHEN _takes(loss) = '' AND _none_is_given(params) THEN 'none'
    ELSE 'numbers'
  END),
  loss, params);

-- The text of a cost that is not allowed, or NULL.
CREATE MACRO _bad_cost(cost) AS
  CASE WHEN cost >= 0 AND isfinite(cost) THEN NULL ELSE coalesce(cost::TEXT, 'NULL') END;

-- Each row of a matrix of costs must have a finite cost for every label.
CREATE MACRO _costs_problem(costs) AS list_min(list_transform(map_entries(costs), lambda _row: CASE
  WHEN cardinality(_row['value']) = cardinality(costs)
    AND list_has_all(map_keys(_row['value']), map_keys(costs))
    THEN 'costs must be finite and >= 0, got '
      || list_min(list_transform(map_values(_row['value']), lambda _cost: _bad_cost(_cost)))
  ELSE concat('costs must be a complete matrix, costs[actual][predicted], got ', _row)
END));
