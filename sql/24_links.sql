-- Intercepts under a link: the best term to add to the offsets cs, and the loss that is left.

-- ln(mean of part(y) * exp(rate * offset)). Taking out the largest term keeps exp in range.
CREATE MACRO _const_log_mean(ys, ws, cs, part, rate) AS invoke(lambda _logs: invoke(
  lambda _top: CASE WHEN isinf(_top) THEN _top
    ELSE _top + ln(_const_average(list_transform(_logs, lambda _log: exp(_log - _top)), ws)) END,
  list_max(_logs)),
  list_transform(ys, lambda _y, _i: _const_ln(invoke(part, _y)) + rate * cs[_i]));

CREATE MACRO _const_log_odds(ys, ws, cs, rate) AS
  _const_log_mean(ys, ws, cs, lambda _share: _share, -rate)
  - _const_log_mean(ys, ws, cs, lambda _share: 1 - _share, rate);

-- y - sigmoid(z), without cancelling where the sigmoid is near 1.
CREATE MACRO _const_logit_pull(y, z) AS invoke(
  lambda _z, _small: CASE WHEN _z > 0 THEN y - 1 + _small ELSE y - _small END,
  z, 1 / (1 + exp(abs(z))));

-- The logit has no closed form. The root is within the offsets' range of the plain log odds.
CREATE MACRO _const_logit_step(ys, ws, cs) AS invoke(
  lambda _problem: CASE WHEN isinf(_problem['origin']) THEN _problem['origin']
    ELSE _problem['origin'] + _const_root(_problem, lambda _p, _c: 4 * _const_average(
      list_transform(ys, lambda _y, _i: _const_logit_pull(_y, cs[_i] + _p['origin'] + _c)), ws))
  END,
  invoke(lambda _odds, _centre: {
    origin: _odds - _centre, low: _centre - list_max(cs), high: _centre - list_min(cs), unit: 1e0
  }, _const_log_odds(ys, ws, cs, 0), _const_average(cs, ws)));

CREATE MACRO _const_step(link STRUCT(log TEXT), loss, ys, ws, cs, k) AS
    _const_log_mean(ys, ws, cs, lambda _count: _count, 1 - _const_power(loss, k))
    - _const_log_mean(ys, ws, cs, lambda _count: 1, 2 - _const_power(loss, k)),
  (link STRUCT(logit TEXT), loss, ys, ws, cs, k) AS _const_logit_step(ys, ws, cs),
  (link STRUCT(half_logit TEXT), loss, ys, ws, cs, k) AS _const_log_odds(ys, ws, cs, 1) / 2;

-- (c, 1 - c) for a raw prediction z.
CREATE MACRO _const_sigmoids(z) AS (1 / (1 + exp(-z)), 1 / (1 + exp(z)));

CREATE MACRO _const_inverse(link STRUCT(log TEXT), z) AS (exp(z), 1 - exp(z)),
  (link STRUCT(logit TEXT), z) AS _const_sigmoids(z),
  (link STRUCT(half_logit TEXT), z) AS _const_sigmoids(2 * z);

CREATE MACRO _const_loss_after_step(loss, ys, ws, cs, k) AS invoke(
  lambda _step: _const_average(list_transform(ys, lambda _y, _i: invoke(
    lambda _c: _const_formula(_const_on(_const_name(loss)), _y, _c[1], _y - _c[1], _c[2], k),
    _const_inverse(_const_on(_const_link(loss)), cs[_i] + _step))), ws),
  _const_step(_const_on(_const_link(loss)), loss, ys, ws, cs, k));
