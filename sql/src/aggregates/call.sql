-- The way from a public verb to its work. Read it from the bottom up: _call refuses a bad call,
-- _checked_call_case skips rows and checks the rest, and _verb_case does what the verb asks.

CREATE MACRO _verb_case
  (verb STRUCT(best TEXT), loss, y, weight, pred, baseline, row_offset, params) AS
    _group_best(loss, y, weight, params),
  (verb STRUCT("interval" TEXT), loss, y, weight, pred, baseline, row_offset, params) AS
    _group_interval(loss, y, weight, params),
  (verb STRUCT(intercept TEXT), loss, y, weight, pred, baseline, row_offset, params) AS
    _group_intercept(loss, y, weight, row_offset, params),
  (verb STRUCT(score TEXT), loss, y, weight, pred, baseline, row_offset, params) AS
    _group_score(loss, y, weight, pred, row_offset, params),
  (verb STRUCT(skill TEXT), loss, y, weight, pred, baseline, row_offset, params) AS _skill_of(
    _group_loss(loss, y, weight, pred, row_offset, params),
    _group_loss(loss, y, weight, baseline, row_offset, params));

-- Checks the parameters, and one row's y and weight.
CREATE MACRO _check_target(loss, y, weight, params) AS _checked(
  _check_parameters(loss, params),
  _check_steady(loss, _is_volatile(y) OR _is_volatile(weight)),
  _check_row(loss, y, weight, _check_value(loss, 'y', y, y, params)));

-- Checks one row's pred, baseline and offset.
CREATE MACRO _check_others(loss, y, weight, pred, baseline, row_offset, params) AS _checked(
  _check_steady(loss, _is_volatile(pred) OR _is_volatile(baseline) OR _is_volatile(row_offset)),
  CASE WHEN _counts(y, weight) THEN _checked(
    _check_prediction(loss, 'pred', pred, y, params),
    _check_prediction(loss, 'baseline', baseline, y, params),
    _check_time(loss, row_offset))
  END);

CREATE MACRO _checked_verb(verb, loss, y, weight, pred, baseline, row_offset, params) AS
  _checked_aggregate(
    _checked(
      _check_target(loss, y, weight, params),
      _check_others(loss, y, weight, pred, baseline, row_offset, params)),
    _verb_case(_word_type(verb), loss, y, weight, pred, baseline, row_offset, params));

-- Class probabilities count only if they are all there.
CREATE MACRO _is_complete_case
  (type STRUCT("MAP" TEXT), pred) AS list_count(map_values(pred)) = cardinality(pred),
  (type, pred) AS pred IS NOT NULL;

CREATE MACRO _is_complete(pred) AS _is_complete_case(_type_word(pred), pred);

-- A row with a NULL pred, baseline or offset is skipped, by making its weight NULL.
CREATE MACRO _checked_call_case
  (how STRUCT(y_alone TEXT), verb, loss, y, weight, pred, baseline, row_offset, params) AS
    _checked_aggregate(
      _check_target(loss, y, weight, params),
      _verb_case(_word_type(verb), loss, y, weight, pred, baseline, row_offset, params)),
  -- A mean is so cheap that one more aggregate would show, so the checks ride on one of its own.
  (how STRUCT(mean TEXT), verb, loss, y, weight, pred, baseline, row_offset, params) AS
    _target_mean(y::DOUBLE, weight, checks := _check_target(loss, y, weight, params)),
  (how STRUCT(columns TEXT), verb, loss, y, weight, pred, baseline, row_offset, params) AS
    _checked_verb(verb, loss, y,
      CASE
        WHEN pred IS NOT NULL AND baseline IS NOT NULL AND row_offset IS NOT NULL THEN weight
      END,
      pred, baseline, row_offset, params),
  (how STRUCT(maps TEXT), verb, loss, y, weight, pred, baseline, row_offset, params) AS
    _checked_verb(verb, loss, y,
      CASE WHEN _is_complete(pred) AND _is_complete(baseline) THEN weight END,
      pred, baseline, row_offset, params);

CREATE MACRO _raise_for_call(verb, loss, y, weight, pred, baseline, row_offset, params) AS coalesce(
  error(_loss_problem(loss)),
  _raise(loss::TEXT,
    _call_problem(verb, loss::TEXT, y, weight, pred, baseline, row_offset, params)));

-- A call that is not valid plans only its error, inside an aggregate. A misspelt column selects
-- that overload too, which then gives DuckDB's own message.
CREATE MACRO _call_case
  (valid STRUCT(no TEXT), verb, loss, y, weight, pred, baseline, row_offset, params) AS
    nullif(count(_raise_for_call(verb, loss, y, weight, pred, baseline, row_offset, params)), 0),
  (valid, verb, loss, y, weight, pred, baseline, row_offset, params) AS _checked_call_case(
    _word_type(CASE
      WHEN verb = 'best' AND _solver(loss) = 'mean' AND NOT _is_time(y) THEN 'mean'
      WHEN NOT (_is_given(pred) OR _is_given(row_offset)) THEN 'y_alone'
      WHEN _domain(loss) = 'shares' THEN 'maps'
      ELSE 'columns'
    END),
    verb, loss, y, weight, pred, baseline, row_offset, params);

-- A loss that is not one constant cannot even be looked up while the query is planned.
CREATE MACRO _is_valid_case
  (one_loss STRUCT(no TEXT), verb, loss, y, weight, pred, baseline, row_offset, params) AS false,
  (one_loss, verb, loss, y, weight, pred, baseline, row_offset, params) AS
    _call_problem(verb, loss, y, weight, pred, baseline, row_offset, params) IS NULL;

-- A verb's result for a group.
CREATE MACRO _call(verb, loss, y, weight, params,
  pred := _omitted(), baseline := _omitted(), row_offset := _omitted()
) AS _call_case(
  _yes_or_no(_is_valid_case(
    _yes_or_no(_is_constant(loss) AND NOT _is_list(loss)),
    verb, loss, y, weight, pred, baseline, row_offset, params)),
  verb, loss, y, weight, pred, baseline, row_offset, params);
