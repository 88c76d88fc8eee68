-- Checks of the values in one row. `role` is what the user calls a value: y, pred or baseline.

CREATE MACRO _raise_for_value(loss, rule, value) AS
  error(concat(lower(loss), ': ', rule, ', got ', value::TEXT));

-- Refuses a number that is `outside` the domain. A NaN passes, and so does an infinite y: they
-- make their group NaN instead.
CREATE MACRO _check_number(loss, role, number, outside, rule) AS CASE
  WHEN outside AND (isfinite(number) OR role <> 'y' AND isinf(number))
    THEN _raise_for_value(loss, role || ' must be ' || rule, number)
END;

CREATE MACRO _check_time(loss, value) AS CASE
  WHEN _is_time(value) AND isinf(TRY_CAST(value AS TIMESTAMP))
    THEN _raise_for_value(loss, 'a time must be finite', value)
END;

-- Whether a number is one that a Boolean or integer y could never equal.
CREATE MACRO _is_foreign_label(number, y) AS
  _type_name(y) = 'BOOLEAN' AND number NOT IN (0, 1)
  OR _type_name(y) SIMILAR TO '\w*INT(EGER)?' AND number % 1 <> 0;

-- A probability passed as a label would count as a miss on every row.
CREATE MACRO _check_label(loss, role, label, y) AS CASE
  WHEN _type_kind(label) <> 'numeric' THEN NULL
  WHEN isnan(TRY_CAST(label AS DOUBLE))
    THEN _raise_for_value(loss, role || ' must be a label, and NaN is none', label)
  WHEN role = 'y' THEN NULL
  WHEN _is_foreign_label(TRY_CAST(label AS DOUBLE), y) THEN _raise_for_value(loss,
    concat(role, ' must be a label of y''s type, ', _type_name(y),
      ': threshold it, or use log_loss'),
    label)
END;

-- The sum may be a little over 1, because probabilities are often rounded before they are stored.
CREATE MACRO _check_probabilities(loss, role, probabilities) AS CASE
  WHEN list_min(probabilities) < 0
    THEN _raise_for_value(loss, role || ' must be in [0, 1]', list_min(probabilities))
  WHEN list_max(probabilities) > 1
    THEN _raise_for_value(loss, role || ' must be in [0, 1]', list_max(probabilities))
  WHEN list_sum(probabilities) > 1.05 THEN _raise_for_value(loss,
    role || ' must hold probabilities that sum to at most 1.05', list_sum(probabilities))
END;

-- Under a loss of class shares, y is a label, and a prediction is a map of probabilities.
CREATE MACRO _check_shares_case
  (which STRUCT(y TEXT), loss, role, value) AS _check_label(loss, role, value, value),
  (which, loss, role, value) AS invoke(
    lambda _probabilities: _check_probabilities(loss, role, _probabilities),
    list_filter(map_values(value)::DOUBLE[], lambda _probability: NOT isnan(_probability)));

CREATE MACRO _check_value_case
  (domain STRUCT(real TEXT), loss, role, value, y, params) AS _check_time(loss, value),
  (domain STRUCT(nonzero TEXT), loss, role, value, y, params) AS
    _check_number(loss, role, value::DOUBLE, role = 'y' AND value::DOUBLE = 0, 'nonzero'),
  (domain STRUCT(log1p TEXT), loss, role, value, y, params) AS
    _check_number(loss, role, value::DOUBLE, value::DOUBLE <= -1, '> -1'),
  (domain STRUCT(fraction TEXT), loss, role, value, y, params) AS
    _check_number(loss, role, value::DOUBLE, value::DOUBLE NOT BETWEEN 0 AND 1,
      'in [0, 1]' || CASE WHEN role = 'y' THEN _label_hint('fraction') ELSE '' END),
  (domain STRUCT(deviance TEXT), loss, role, value, y, params) AS CASE
    WHEN role = 'y' AND _deviance_power(loss, _as_doubles(params)) >= 2
      THEN _check_number(loss, role, value::DOUBLE, value::DOUBLE <= 0, '> 0')
    ELSE _check_number(loss, role, value::DOUBLE, value::DOUBLE < 0, '>= 0')
  END,
  (domain STRUCT(label TEXT), loss, role, value, y, params) AS _check_label(loss, role, value, y),
  (domain STRUCT(shares TEXT), loss, role, value, y, params) AS
    _check_shares_case(_word_type(role), loss, role, value),
  (domain STRUCT(costs TEXT), loss, role, value, y, params) AS _checked(
    _raise(loss, _costs_problem(params['costs'])),
    _check_label(loss, role, value, y),
    CASE WHEN NOT list_contains(map_keys(params['costs']), _collated(value, y))
      THEN _raise_for_value(loss, role || ' must be a label of costs', value)
    END);

-- Refuses a y, a pred or a baseline that is outside the domain of the loss.
CREATE MACRO _check_value(loss, role, value, y, params) AS
  _check_value_case(_word_type(_domain(loss)), loss, role, value, y, params);

CREATE MACRO _check_prediction_case
  (type STRUCT("BIT" TEXT), loss, role, pred, y, params) AS NULL,
  (type, loss, role, pred, y, params) AS _check_value(loss, role, pred, y, params);

-- The same for a pred or a baseline that may have been omitted, and then has the type BIT.
CREATE MACRO _check_prediction(loss, role, pred, y, params) AS
  _check_prediction_case(_type_word(pred), loss, role, pred, y, params);

-- Checks the weight, and then runs `value_checks`. A row that is skipped is not checked.
CREATE MACRO _check_row(loss, y, weight, value_checks) AS CASE
  WHEN y IS NULL OR weight IS NULL OR weight::DOUBLE = 0 THEN NULL
  WHEN weight::DOUBLE > 0 AND weight::DOUBLE < 'inf' THEN value_checks
  ELSE _raise_for_value(loss, 'weights must be finite and >= 0', weight::DOUBLE)
END;

-- An aggregate reads its arguments more than once, so it refuses one that `changes` between reads.
CREATE MACRO _check_steady(loss, changes) AS CASE
  WHEN changes THEN error(lower(loss) || ': an argument changes each time it is read, as random() '
    || 'does; compute it in a subquery')
END;
