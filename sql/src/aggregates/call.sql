-- The way from a public verb to its work: refuse a bad call, skip rows, check the rest.

CREATE MACRO _verb(verb STRUCT(best TEXT), loss, y, w, pred, baseline, o, k) AS
    _group_best(loss, y, w, k),
  (verb STRUCT("interval" TEXT), loss, y, w, pred, baseline, o, k) AS
    _group_interval(loss, y, w, k),
  (verb STRUCT(intercept TEXT), loss, y, w, pred, baseline, o, k) AS
    _group_intercept(loss, y, w, o, k),
  (verb STRUCT(score TEXT), loss, y, w, pred, baseline, o, k) AS
    _group_score(loss, y, w, pred, o, k),
  (verb STRUCT(skill TEXT), loss, y, w, pred, baseline, o, k) AS
    _skill_ratio(_group_loss(loss, y, w, pred, o, k),
      _group_loss(loss, y, w, baseline, o, k));

CREATE MACRO _check_y(loss, y, w, k) AS _checked(
  _check_parameters(loss, k),
  _check_steady(loss, _is_volatile(y) OR _is_volatile(w)),
  _check_row(loss, y, w, _check_value(loss, 'y', y, y, k)));

CREATE MACRO _check_others(loss, y, w, pred, baseline, o, k) AS
  _checked(
    _check_steady(loss, _is_volatile(pred) OR _is_volatile(baseline)
      OR _is_volatile(o)),
    CASE WHEN _is_used(y, w) THEN _checked(
      _check_guess(_type_word(pred), loss, 'pred', pred, y, k),
      _check_guess(_type_word(baseline), loss, 'baseline', baseline, y, k),
      _check_time(loss, o)) END);

CREATE MACRO _checked_verb(verb, loss, y, w, pred, baseline, o, k) AS
  _checked_aggregate(
    _checked(_check_y(loss, y, w, k),
      _check_others(loss, y, w, pred, baseline, o, k)),
    _verb(_word_type(verb), loss, y, w, pred, baseline, o, k));

-- Class probabilities count only if they are all there.
CREATE MACRO _complete(type STRUCT("MAP" TEXT), c) AS
    list_count(map_values(c)) = cardinality(c),
  (type, c) AS c IS NOT NULL;

-- A row is skipped by making its weight NULL.
CREATE MACRO _skipping(
  how STRUCT(y_alone TEXT), verb, loss, y, w, pred, baseline, o, k
) AS _checked_aggregate(_check_y(loss, y, w, k),
      _verb(_word_type(verb), loss, y, w, pred, baseline, o, k)),
  -- A mean is so cheap that one more aggregate would show, so the checks ride on one of its own.
  (how STRUCT(mean TEXT), verb, loss, y, w, pred, baseline, o, k) AS
    _target_mean(y::DOUBLE, w, checks := _check_y(loss, y, w, k)),
  (how STRUCT(columns TEXT), verb, loss, y, w, pred, baseline, o, k) AS _checked_verb(
    verb, loss, y, CASE WHEN pred IS NOT NULL AND baseline IS NOT NULL AND o IS NOT NULL THEN w END,
    pred, baseline, o, k),
  (how STRUCT(maps TEXT), verb, loss, y, w, pred, baseline, o, k) AS _checked_verb(
    verb, loss, y, CASE WHEN _complete(_type_word(pred), pred)
      AND _complete(_type_word(baseline), baseline) THEN w END,
    pred, baseline, o, k);

CREATE MACRO _raise_for_call(verb, loss, y, w, pred, baseline, o, k) AS
  coalesce(
    error(_loss_problem(loss)),
    _raise(loss, _call_problem(verb, loss, y, w, pred, baseline, o, k)));

-- A misspelt column selects the typed overload too, which then gives DuckDB's own message.
CREATE MACRO _call_case(
  valid STRUCT(no TEXT), verb, loss, y, w, pred, baseline, o, k
) AS nullif(count(_raise_for_call(verb, loss, y, w, pred, baseline, o, k)), 0),
  (valid, verb, loss, y, w, pred, baseline, o, k) AS _skipping(_word_type(CASE
    WHEN verb = 'best' AND _solver(loss) = 'mean' AND NOT _is_time(y) THEN 'mean'
    WHEN NOT (_is_given(pred) OR _is_given(o)) THEN 'y_alone'
    WHEN _domain(loss) = 'shares' THEN 'maps'
    ELSE 'columns'
  END), verb, loss, y, w, pred, baseline, o, k);

CREATE MACRO _is_valid(
  constant STRUCT(no TEXT), verb, loss, y, w, pred, baseline, o, k
) AS false,
  (constant, verb, loss, y, w, pred, baseline, o, k) AS
    _call_problem(verb, loss, y, w, pred, baseline, o, k) IS NULL;

CREATE MACRO _call(verb, loss, y, w, k,
  pred := _omitted(), baseline := _omitted(), o := _omitted()
) AS _call_case(_yes_or_no(_is_valid(
    _yes_or_no(_is_constant(loss)), verb, loss, y, w, pred, baseline, o, k)),
  verb, loss, y, w, pred, baseline, o, k);
