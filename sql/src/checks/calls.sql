-- What can be wrong with a call, as far as names and types show it while the query is planned.
--
-- A "problem" is the text of a broken rule, or NULL. Once a call has no problem, and its parameters
-- and rows have passed the other checks of this folder, the solvers may trust their arguments.

-- Raises a problem under the name of the loss. With no problem, it is NULL.
CREATE MACRO _raise(loss, problem) AS error(_loss_name(loss) || ': ' || problem);

-- The kind of a type, in the words of the error messages.
CREATE MACRO _type_kind(x) AS CASE
  WHEN typeof([x]) SIMILAR TO '(\w*INT|U?INTEGER|BOOLEAN|FLOAT|DOUBLE|DECIMAL.*\)|BIGNUM|"NULL")..'
    THEN 'numeric'
  WHEN typeof([x]) SIMILAR TO '(DATE|TIMESTAMP[\w ]*)..' THEN 'a time'
  WHEN typeof([x]) = 'INTERVAL[]' THEN 'a duration'
  ELSE 'other'
END;

CREATE MACRO _has_time_zone(x) AS typeof([x]) SIMILAR TO 'TIMESTAMP(TZ| WITH TIME ZONE).*';

CREATE MACRO _label_hint(domain) AS
  CASE WHEN domain = 'fraction' THEN ' (for other labels, use cross_entropy)' ELSE '' END;

-- A list of losses is cast to text, or it would fail to bind before it could be explained.
CREATE MACRO _loss_problem(loss) AS CASE
  WHEN NOT _is_constant(loss) THEN 'the loss must be a constant, such as ''mae'''
  WHEN _is_list(loss) THEN 'a call takes one loss, got the list ' || loss::TEXT
  WHEN _solver(loss::TEXT) IS NULL THEN concat('unknown loss ''', loss::TEXT, '''; choose from ',
    array_to_string(regexp_extract_all(_catalogue(), '\n\[(\w+)', 1), ', '))
END;

-- Whether the loss can do what the verb asks.
CREATE MACRO _verb_problem(verb, loss, row_offset, params) AS invoke(
  lambda _loss_domain, _loss_link: CASE
    WHEN _loss_domain IS NULL THEN 'unknown loss'
    WHEN verb = 'interval' AND _loss_domain IN ('label', 'shares', 'costs')
      THEN 'a label loss has no interval; use const_best'
    WHEN verb = 'intercept' AND _loss_link = '' THEN 'has no link, so no intercept; use const_best'
    WHEN _is_given(row_offset) AND _loss_link = '' THEN 'has no link, so it takes no offset'
    WHEN _is_given(row_offset) AND _loss_link = 'centred_log' THEN 'takes no offset'
    WHEN verb <> 'best' AND _is_list(params['q'])
      THEN 'q may be a list only for the best constant'
    WHEN _loss_domain = 'costs' AND _type_name(params['costs']) = '"NULL"'
      THEN 'needs the parameter costs, as costs[actual][predicted]'
    WHEN _loss_domain = 'costs' AND _type_name(params['costs']) NOT LIKE 'MAP%MAP(%'
      THEN 'costs must be a MAP of MAPs, got ' || _type_name(params['costs'])
  END,
  _domain(loss), _link(loss));

-- Whether y and the weight have types that a loss of this domain takes.
CREATE MACRO _target_problem(domain, y, weight) AS invoke(
  lambda _loss_domain, _y_kind: CASE
    WHEN _type_kind(weight) <> 'numeric' THEN 'weights must be numeric, got ' || _type_name(weight)
    WHEN _y_kind = 'numeric' OR _loss_domain IN ('label', 'shares', 'costs') THEN NULL
    WHEN _y_kind = 'other' OR _loss_domain <> 'real'
      THEN 'y must be numeric' || _label_hint(_loss_domain) || ', got ' || _type_name(y)
  END,
  domain, _type_kind(y));

-- Whether another argument has a type that goes with y. `role` is its name: pred, baseline or
-- offset. One that was omitted has the type BIT.
CREATE MACRO _argument_problem_case
  (type STRUCT("BIT" TEXT), loss, role, y, argument) AS NULL::TEXT,
  (type, loss, role, y, argument) AS invoke(
    lambda _loss_domain, _y_kind, _own_kind: CASE
      WHEN _type_name(argument) = '"NULL"' THEN NULL
      WHEN _loss_domain = 'shares' THEN CASE
        WHEN _type_name(argument) NOT LIKE 'MAP%'
          THEN role || ' must be a map from label to probability'
      END
      WHEN _y_kind = 'a time' AND _own_kind = 'a time'
        AND _has_time_zone(y) <> _has_time_zone(argument)
        THEN role || ' and y must both have a time zone, or neither'
      WHEN _loss_domain NOT IN ('label', 'costs') AND _own_kind <> _y_kind
        THEN role || ' must be ' || _y_kind
    END,
    _domain(loss), _type_kind(y), _type_kind(argument)) || ', got ' || _type_name(argument);

-- The first problem of a call with a constant loss.
CREATE MACRO _call_problem(verb, loss, y, weight, pred, baseline, row_offset, params) AS coalesce(
  _verb_problem(verb, loss, row_offset, params),
  _target_problem(_domain(loss), y, weight),
  _argument_problem_case(_type_word(pred), loss, 'pred', y, pred),
  _argument_problem_case(_type_word(baseline), loss, 'baseline', y, baseline),
  _argument_problem_case(_type_word(row_offset), loss, 'offset', y, row_offset));
