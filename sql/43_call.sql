-- The way from a public verb to its work: refuse a bad call, skip rows, check the rest.

CREATE MACRO _const_verb(verb STRUCT(best TEXT), loss, y, w, pred, baseline, o, k) AS
    _const_best(loss, y, w, k),
  (verb STRUCT("interval" TEXT), loss, y, w, pred, baseline, o, k) AS
    _const_interval(loss, y, w, k),
  (verb STRUCT(intercept TEXT), loss, y, w, pred, baseline, o, k) AS
    _const_intercept(loss, y, w, o, k),
  (verb STRUCT(score TEXT), loss, y, w, pred, baseline, o, k) AS
    _const_score(loss, y, w, pred, o, k),
  (verb STRUCT(skill TEXT), loss, y, w, pred, baseline, o, k) AS
    _const_skill(_const_loss(loss, y, w, pred, o, k), _const_loss(loss, y, w, baseline, o, k));

CREATE MACRO _const_check_y(loss, y, w, k) AS _const_then(
  _const_check_parameters(loss, k),
  _const_check_steady(loss, _const_changes(y) OR _const_changes(w)),
  _const_check_row(loss, y, w, _const_check_value(loss, 'y', y, y, k)));

CREATE MACRO _const_check_others(loss, y, w, pred, baseline, o, k) AS _const_then(
  _const_check_steady(loss, _const_changes(pred) OR _const_changes(baseline) OR _const_changes(o)),
  CASE WHEN _const_used(y, w) THEN _const_then(
    _const_check_guess(_const_on_type(pred), loss, 'pred', pred, y, k),
    _const_check_guess(_const_on_type(baseline), loss, 'baseline', baseline, y, k),
    _const_check_time(loss, o)) END);

-- The checks run in an aggregate, and so on each row before any solver does.
CREATE MACRO _const_after(checks, result) AS CASE WHEN count(checks) = 0 THEN result END;

CREATE MACRO _const_checked_verb(verb, loss, y, w, pred, baseline, o, k) AS _const_after(
  _const_then(_const_check_y(loss, y, w, k), _const_check_others(loss, y, w, pred, baseline, o, k)),
  _const_verb(_const_on(verb), loss, y, w, pred, baseline, o, k));

-- Class probabilities count only if they are all there.
CREATE MACRO _const_complete(type STRUCT("MAP" TEXT), c) AS
    list_count(map_values(c)) = cardinality(c),
  (type, c) AS c IS NOT NULL;

-- A row is skipped by making its weight NULL.
CREATE MACRO _const_skipping(how STRUCT(y_alone TEXT), verb, loss, y, w, pred, baseline, o, k) AS
    _const_after(_const_check_y(loss, y, w, k),
      _const_verb(_const_on(verb), loss, y, w, pred, baseline, o, k)),
  -- A mean is so cheap that one more aggregate would show, so the checks ride on one of its own.
  (how STRUCT(mean TEXT), verb, loss, y, w, pred, baseline, o, k) AS
    _const_stream_mean(y::DOUBLE, w, checks := _const_check_y(loss, y, w, k)),
  (how STRUCT(columns TEXT), verb, loss, y, w, pred, baseline, o, k) AS _const_checked_verb(
    verb, loss, y, CASE WHEN pred IS NOT NULL AND baseline IS NOT NULL AND o IS NOT NULL THEN w END,
    pred, baseline, o, k),
  (how STRUCT(maps TEXT), verb, loss, y, w, pred, baseline, o, k) AS _const_checked_verb(
    verb, loss, y, CASE WHEN _const_complete(_const_on_type(pred), pred)
      AND _const_complete(_const_on_type(baseline), baseline) THEN w END,
    pred, baseline, o, k);

CREATE MACRO _const_refusal(verb, loss, y, w, pred, baseline, o, k) AS coalesce(
  error(_const_loss_problem(loss)),
  _const_check(loss, _const_call_problem(verb, loss, y, w, pred, baseline, o, k)));

-- An argument that does not bind, such as a misspelt column, has no type. DuckDB then takes the
-- only typed overload, so the refusal is that one, and it gives DuckDB's own message.
CREATE MACRO _const_call_by(sound STRUCT(no TEXT), verb, loss, y, w, pred, baseline, o, k) AS
    nullif(count(_const_refusal(verb, loss, y, w, pred, baseline, o, k)), 0),
  (sound, verb, loss, y, w, pred, baseline, o, k) AS _const_skipping(_const_on(CASE
    WHEN verb = 'best' AND _const_solver(loss) = 'mean' AND NOT _const_is_time(y) THEN 'mean'
    WHEN NOT (_const_given(pred) OR _const_given(o)) THEN 'y_alone'
    WHEN _const_domain(loss) = 'shares' THEN 'maps'
    ELSE 'columns'
  END), verb, loss, y, w, pred, baseline, o, k);

CREATE MACRO _const_sound(constant STRUCT(no TEXT), verb, loss, y, w, pred, baseline, o, k) AS
    false,
  (constant, verb, loss, y, w, pred, baseline, o, k) AS
    _const_call_problem(verb, loss, y, w, pred, baseline, o, k) IS NULL;

CREATE MACRO _const_call(verb, loss, y, w, k,
  pred := _const_omitted(), baseline := _const_omitted(), o := _const_omitted()
) AS _const_call_by(_const_on_whether(_const_sound(
    _const_on_whether(_const_is_constant(loss)), verb, loss, y, w, pred, baseline, o, k)),
  verb, loss, y, w, pred, baseline, o, k);
