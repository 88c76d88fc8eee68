-- Bad input. A "problem" is the text of a broken rule, or NULL. Problems of types and parameters
-- are constants, so a valid call pays nothing for them at run time.

CREATE OR REPLACE MACRO _const_fail(loss, rule, value) AS
  error(concat(_const_name(loss), ': ', rule, ', got ', value::TEXT));

-- Fails after aggregation, by a cast: error() there would keep HAVING from using a call's alias.
CREATE OR REPLACE MACRO _const_abort(message) AS message::TEXT::DOUBLE;

CREATE OR REPLACE MACRO _const_message(loss, problem) AS CASE
  WHEN _const_solver(loss) IS NOT NULL THEN _const_name(loss) || ': ' || problem
  ELSE concat('unknown loss ''', loss, '''; choose from ',
    trim(regexp_replace(_const_catalogue(), '\n\[(\w+).*', '\1, ', 'g'), ', '))
END;

-- A valid call never binds the message. An invalid one fails in an aggregate, and so on the first
-- row, before any solver runs.
CREATE OR REPLACE MACRO _const_passes(call STRUCT(valid TEXT), loss, message) AS true,
  (call, loss, message) AS count(error(invoke(message, loss))) = 0;

CREATE OR REPLACE MACRO _const_unless(loss, problem, result) AS CASE WHEN _const_passes(
  _const_on(CASE WHEN _const_solver(loss) IS NOT NULL AND problem IS NULL THEN 'valid' END),
  loss, lambda _loss: _const_message(_loss, problem)) THEN result END;

-- typeof(x) is no constant for a column of the NULL type, but typeof([x]) is.
CREATE OR REPLACE MACRO _const_type(x) AS left(typeof([x]), -2);

-- An omitted pred, baseline or offset is '0'::BIT: no data has that type, and it casts to 0.
-- The default cannot be NULL, which skips the row.
CREATE OR REPLACE MACRO _const_given(c) AS typeof([c]) <> 'BIT[]';

CREATE OR REPLACE MACRO _const_kind(x) AS CASE
  WHEN typeof([x]) SIMILAR TO '(\w*INT|U?INTEGER|BOOLEAN|FLOAT|DOUBLE|DECIMAL.*\)|BIGNUM|"NULL")..'
    THEN 'number'
  WHEN typeof([x]) SIMILAR TO '(DATE|TIMESTAMP[\w ]*)..' THEN 'time'
  WHEN typeof([x]) = 'INTERVAL[]' THEN 'duration'
  ELSE 'other'
END;

-- Macros that tell times from numbers have just one typed overload, so that a misspelt column,
-- which has no type, reaches DuckDB's own message.
CREATE OR REPLACE MACRO _const_on_kind(x) AS _const_on(CASE
  WHEN typeof([x]) SIMILAR TO '(DATE|INTERVAL|TIMESTAMP[\w ]*)..' THEN 'time' ELSE 'number'
END);

CREATE OR REPLACE MACRO _const_on_type(x) AS _const_on(regexp_extract(typeof([x]), '\w+'));

-- Text is refused by its type, with a better message than a failed cast would give.
CREATE OR REPLACE MACRO _const_number(x) AS TRY_CAST(x AS DOUBLE);

CREATE OR REPLACE MACRO _const_hint(domain) AS
  CASE WHEN domain = 'unit' THEN ' (for other labels, use cross_entropy)' ELSE '' END;

CREATE OR REPLACE MACRO _const_target_problem(domain, y, w) AS invoke(lambda _domain, _kind: CASE
  WHEN _const_kind(w) <> 'number' THEN 'weights must be numeric, got ' || _const_type(w)
  WHEN NOT (_kind = 'number' OR _domain = 'label' OR _domain = 'real' AND _kind <> 'other')
    THEN 'y must be numeric' || _const_hint(_domain) || ', got ' || _const_type(y)
END, domain, _const_kind(y));

CREATE OR REPLACE MACRO _const_pred_problem(loss, role, y, c) AS invoke(lambda _solver, _kind: CASE
  WHEN _const_type(c) IN ('BIT', '"NULL"') OR _solver IN ('mode', 'cost') THEN NULL
  WHEN _solver = 'shares' THEN CASE WHEN _const_type(c) NOT LIKE 'MAP%' THEN
    role || ' must be a map from label to probability' END
  WHEN _const_kind(c) <> _kind THEN
    role || ' must be ' || CASE WHEN _kind = 'number' THEN 'numeric' ELSE 'a ' || _kind END
END, _const_solver(loss), _const_kind(y)) || ', got ' || _const_type(c);

CREATE OR REPLACE MACRO _const_on_matrix(costs) AS
  _const_on(regexp_extract(typeof([costs]), '^(MAP).*MAP\(', 1));

CREATE OR REPLACE MACRO _const_costs_problem(type STRUCT("MAP" TEXT), costs) AS list_min(
  list_transform(map_entries(costs), lambda _row: CASE
    WHEN cardinality(_row['value']) = cardinality(costs)
      AND list_has_all(map_keys(_row['value']), map_keys(costs))
    THEN 'costs must be finite and >= 0, got ' || list_min(list_transform(
      map_values(_row['value']), lambda _cost:
        CASE WHEN _cost >= 0 AND isfinite(_cost) THEN NULL ELSE coalesce(_cost::TEXT, 'NULL') END))
    ELSE concat('costs must be a complete matrix, costs[actual][predicted], got ', _row)
  END)),
  (type, costs) AS
    CASE WHEN costs IS NOT NULL THEN 'costs must be a MAP of MAPs, got ' || _const_type(costs) END;

-- Entries are (name, value, whether it is valid, the rule). NaN sorts above infinity.
CREATE OR REPLACE MACRO _const_parameter_problem(loss, q, p, delta, trim, power, costs) AS coalesce(
  invoke(lambda _takes: list_any_value(list_transform([
      ('q', q::DOUBLE, q::DOUBLE > 0 AND q::DOUBLE < 1, 'in (0, 1)'),
      ('p', p::DOUBLE, p::DOUBLE BETWEEN 1 AND 'inf', '>= 1'),
      ('delta', delta::DOUBLE, delta::DOUBLE > 0 AND delta::DOUBLE < 'inf', 'finite and > 0'),
      ('trim', trim::DOUBLE, trim::DOUBLE >= 0 AND trim::DOUBLE < 0.5, 'in [0, 0.5)'),
      ('power', power::DOUBLE, power::DOUBLE >= 1 AND power::DOUBLE < 'inf', 'finite and >= 1'),
      ('costs', CASE WHEN costs IS NOT NULL THEN 0 END, true, 'as costs[actual][predicted]')
    ], lambda _entry: CASE
      WHEN _entry[2] IS NULL THEN CASE WHEN _entry[1] IN _takes
        THEN concat('needs the parameter ', _entry[1], ', ', _entry[4]) END
      WHEN NOT list_has_any(_takes, [_entry[1], _entry[1] || '?'])
        THEN concat('has no parameter ', _entry[1], '; it takes ',
          coalesce(nullif(rtrim(trim(_takes::TEXT, '[]'), '?'), ''), 'none'))
      WHEN NOT _entry[3] THEN concat(_entry[1], ' must be ', _entry[4], ', got ', _entry[2])
    END)), regexp_extract_all(_const_parameters(loss), '[^,]+')),
  _const_costs_problem(_const_on_matrix(costs), costs));

CREATE OR REPLACE MACRO _const_call_problem(loss, y, w, q, p, delta, trim, power, costs) AS
  coalesce(_const_parameter_problem(loss, q, p, delta, trim, power, costs),
    _const_target_problem(_const_domain(loss), y, w));

CREATE OR REPLACE MACRO _const_power(loss, param) AS
  CASE lower(loss) WHEN 'poisson' THEN 1 WHEN 'gamma' THEN 2 ELSE param END;

-- x, if it is in the domain. A y that is not finite passes, and makes its group NaN instead.
CREATE OR REPLACE MACRO _const_reject(loss, role, x, outside, rule) AS CASE
  WHEN outside AND (isfinite(x) OR role <> 'y' AND isinf(x))
  THEN _const_fail(loss, role || ' must be ' || rule, x) ELSE x END;

CREATE OR REPLACE MACRO _const_within(domain STRUCT(nonzero TEXT), loss, role, x, param) AS
    _const_reject(loss, role, x, role = 'y' AND x = 0, 'nonzero'),
  (domain STRUCT(log1p TEXT), loss, role, x, param) AS
    _const_reject(loss, role, x, x <= -1, '> -1'),
  (domain STRUCT(unit TEXT), loss, role, x, param) AS
    _const_reject(loss, role, x, x < 0 OR x > 1,
      'in [0, 1]' || CASE WHEN role = 'y' THEN _const_hint('unit') ELSE '' END),
  (domain STRUCT(deviance TEXT), loss, role, x, param) AS
    _const_reject(loss, role, x, x < 0 OR x = 0 AND role = 'y' AND _const_power(loss, param) >= 2,
      CASE WHEN role = 'y' AND _const_power(loss, param) >= 2 THEN '> 0' ELSE '>= 0' END),
  (domain, loss, role, x, param) AS x;

CREATE OR REPLACE MACRO _const_in_domain(loss, role, x, param) AS
  _const_within(_const_on(_const_domain(loss)), loss, role, _const_number(x), param);

CREATE OR REPLACE MACRO _const_label(loss, role, x) AS CASE
  WHEN typeof(x) IN ('FLOAT', 'DOUBLE') AND isnan(_const_number(x))
  THEN _const_fail(loss, role || ' must be a label, and NaN is none', x) ELSE x END;

-- `value` on a row that counts, NULL on one of zero weight. Only then is `value` computed, so a
-- skipped row is never checked. `value` must be NULL where y is.
CREATE OR REPLACE MACRO _const_weighed(loss, y, w, value) AS CASE
  WHEN _const_number(w) > 0 AND _const_number(w) < 'inf' THEN value
  WHEN _const_number(w) <> 0 AND y IS NOT NULL
    THEN _const_fail(loss, 'weights must be finite and >= 0', _const_number(w))
END;

CREATE OR REPLACE MACRO _const_checked(loss, y, w, param) AS
  _const_weighed(loss, y, w, _const_in_domain(loss, 'y', y, param));

CREATE OR REPLACE MACRO _const_used(y, w) AS y IS NOT NULL AND _const_number(w) > 0;

-- The default weight is TRUE. Any Boolean weight only selects rows, so it is as fast as none.
CREATE OR REPLACE MACRO _const_weighted(w) AS typeof(first(w)) <> 'BOOLEAN';
