-- The verb const_intercept: the best additive term on the link scale, given each row's offset.

-- ln(mean of part(y) * exp(rate * offset)). Taking out the largest term keeps exp in range.
CREATE OR REPLACE MACRO _const_log_mean(ys, ws, cs, part, rate) AS invoke(lambda _logs: invoke(
  lambda _top: CASE WHEN isinf(_top) THEN _top
    ELSE _top + ln(_const_average(list_transform(_logs, lambda _log: exp(_log - _top)), ws)) END,
  list_max(_logs)),
  list_transform(ys, lambda _y, _i: _const_ln(invoke(part, _y)) + rate * cs[_i]));

CREATE OR REPLACE MACRO _const_log_odds(ys, ws, cs, rate) AS
  _const_log_mean(ys, ws, cs, lambda _share: _share, -rate)
  - _const_log_mean(ys, ws, cs, lambda _share: 1 - _share, rate);

-- y - sigmoid(z), without cancelling where the sigmoid is near 1.
CREATE OR REPLACE MACRO _const_logit_pull(y, z) AS invoke(
  lambda _z, _small: CASE WHEN _z > 0 THEN y - 1 + _small ELSE y - _small END,
  z, 1 / (1 + exp(abs(z))));

-- The logit has no closed form. The root is within the offsets' range of the plain log odds.
CREATE OR REPLACE MACRO _const_logit_step(ys, ws, cs) AS invoke(
  lambda _problem: CASE WHEN isinf(_problem['origin']) THEN _problem['origin']
    ELSE _problem['origin'] + _const_root(_problem, lambda _p, _c: 4 * _const_average(
      list_transform(ys, lambda _y, _i: _const_logit_pull(_y, cs[_i] + _p['origin'] + _c)), ws))
  END,
  invoke(lambda _odds, _centre: {
    origin: _odds - _centre, low: _centre - list_max(cs), high: _centre - list_min(cs), unit: 1e0
  }, _const_log_odds(ys, ws, cs, 0), _const_average(cs, ws)));

CREATE OR REPLACE MACRO _const_step(link STRUCT(log TEXT), loss, ys, ws, cs, q, param) AS
    _const_log_mean(ys, ws, cs, lambda _count: _count, 1 - _const_power(loss, param))
    - _const_log_mean(ys, ws, cs, lambda _count: 1, 2 - _const_power(loss, param)),
  (link STRUCT(logit TEXT), loss, ys, ws, cs, q, param) AS _const_logit_step(ys, ws, cs),
  (link STRUCT(half_logit TEXT), loss, ys, ws, cs, q, param) AS _const_log_odds(ys, ws, cs, 1) / 2,
  (link, loss, ys, ws, cs, q, param) AS _const_centre(_const_fit(loss, ys, ws, cs, q, param));

CREATE OR REPLACE MACRO _const_centred_logs(tally) AS invoke(lambda _tally: invoke(
  lambda _mean: _const_map(list_transform(_tally, lambda _pair: (_pair[1], ln(_pair[2]) - _mean))),
  list_avg(list_transform(_tally, lambda _pair: ln(_pair[2])))), tally);

CREATE OR REPLACE MACRO _const_log_of(mean) AS invoke(lambda _mean: _const_ln(_mean), mean);

CREATE OR REPLACE MACRO _const_intercept(how STRUCT(identity TEXT), loss, y, w, c, q, param) AS
    _const_centre(_const_number_fit(loss, _const_minus(y, w, c), w, q, param)),
  (how STRUCT(centred_log TEXT), loss, y, w, c, q, param) AS
    _const_centred_logs(_const_tally(loss, y, w)),
  (how STRUCT(log TEXT), loss, y, w, c, q, param) AS
    _const_log_of(_const_stream_mean(loss, y, w, param)),
  (how STRUCT(logit TEXT), loss, y, w, c, q, param) AS
    (_const_log_of(_const_stream_mean(loss, y, w, param))
      - _const_log_of(_const_pred_mean(loss, y, w, 1 - _const_number(y))))
    / CASE WHEN lower(loss) = 'exponential' THEN 2 ELSE 1 END,
  (how, loss, y, w, c, q, param) AS
    _const_with_lists(loss, y, w, c, param, 'nan'::DOUBLE, lambda _ys, _ws, _cs: CASE
      WHEN isnan(_const_fsum(list_transform(_cs, lambda _c: 0 * _c))) THEN 'nan'::DOUBLE
      ELSE _const_step(_const_on(_const_link(loss)), loss, _ys, _ws, _cs, q, param) END);

-- Most intercepts are a best constant: of y - offset, or, without an offset, under the link.
CREATE OR REPLACE MACRO _const_intercept_method(link, solver, c) AS CASE
  WHEN link = 'centred_log' THEN 'centred_log'
  WHEN _const_given(c) AND (link <> 'identity' OR solver IN ('trimmed', 'relative')) THEN 'lists'
  ELSE replace(link, 'half_', '')
END;

CREATE OR REPLACE MACRO const_intercept(y, loss, "offset" := '0'::BIT, weight := true,
  q := NULL, p := NULL, delta := NULL, trim := NULL, power := NULL, costs := NULL
) AS _const_unless(loss, coalesce(
    invoke(lambda _link: CASE
      WHEN _link = '' THEN 'has no link, so no intercept; use const_best'
      WHEN _link = 'centred_log' AND _const_given("offset") THEN 'intercept takes no offset'
    END, _const_link(loss)),
    _const_call_problem(loss, y, weight, q, p, delta, trim, power, costs),
    _const_pred_problem(loss, 'offset', y, "offset")),
  _const_intercept(
    _const_on(_const_intercept_method(_const_link(loss), _const_solver(loss), "offset")),
    loss, y, CASE WHEN "offset" IS NOT NULL THEN weight END, "offset",
    q::DOUBLE, _const_param(p, delta, trim, power)));

COMMENT ON MACRO const_intercept IS
  'The best additive term on the link scale, given each row''s raw "offset".';
