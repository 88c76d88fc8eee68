-- Intercepts under a link: the best term to add to the offsets cs, and the loss that is left.

-- ln(mean of part(y) * exp(rate * offset)). Taking out the largest term keeps exp in range.
CREATE MACRO _log_mean_exp(ys, ws, cs, part, rate) AS invoke(
  lambda _logs: invoke(
    lambda _top: CASE WHEN isinf(_top) THEN _top ELSE _top
      + ln(_list_mean(list_transform(_logs, lambda _log: exp(_log - _top)), ws)) END,
    list_max(_logs)),
  list_transform(ys, lambda _y, _i: _ln(invoke(part, _y)) + rate * cs[_i]));

CREATE MACRO _log_odds(ys, ws, cs, rate) AS
  _log_mean_exp(ys, ws, cs, lambda _share: _share, -rate)
  - _log_mean_exp(ys, ws, cs, lambda _share: 1 - _share, rate);

-- y - sigmoid(z), without cancelling where the sigmoid is near 1.
CREATE MACRO _logit_pull(y, z) AS invoke(
  lambda _z, _small: CASE WHEN _z > 0 THEN y - 1 + _small ELSE y - _small END,
  z, 1 / (1 + exp(abs(z))));

-- The logit has no closed form. The root is within the offsets' range of the plain log odds.
CREATE MACRO _logit_step(ys, ws, cs) AS invoke(
  lambda _problem: CASE WHEN isinf(_problem['origin']) THEN _problem['origin']
    ELSE _problem['origin'] + _find_root(_problem, lambda _p, _c: 4 * _list_mean(
      list_transform(ys, lambda _y, _i: _logit_pull(_y, cs[_i] + _p['origin'] + _c)), ws))
  END,
  invoke(lambda _odds, _centre: {
    origin: _odds - _centre, low: _centre - list_max(cs), high: _centre - list_min(cs), scale: 1e0
  }, _log_odds(ys, ws, cs, 0), _list_mean(cs, ws)));

CREATE MACRO _linked_intercept(link STRUCT(log TEXT), loss, ys, ws, cs, k) AS
    _log_mean_exp(ys, ws, cs, lambda _count: _count, 1 - _deviance_power(loss, k))
    - _log_mean_exp(ys, ws, cs, lambda _count: 1, 2 - _deviance_power(loss, k)),
  (link STRUCT(logit TEXT), loss, ys, ws, cs, k) AS _logit_step(ys, ws, cs),
  (link STRUCT(half_logit TEXT), loss, ys, ws, cs, k) AS _log_odds(ys, ws, cs, 1) / 2;

-- (c, 1 - c) for a raw prediction z.
CREATE MACRO _sigmoids(z) AS (1 / (1 + exp(-z)), 1 / (1 + exp(z)));

CREATE MACRO _inverse(link STRUCT(log TEXT), z) AS (exp(z), 1 - exp(z)),
  (link STRUCT(logit TEXT), z) AS _sigmoids(z),
  (link STRUCT(half_logit TEXT), z) AS _sigmoids(2 * z);

CREATE MACRO _loss_after_step(loss, ys, ws, cs, k) AS invoke(
  lambda _step: _list_mean(list_transform(ys, lambda _y, _i: invoke(
    lambda _c: _formula(_word_type(_loss_name(loss)), _y, _c[1],
      _y - _c[1], _c[2], k),
    _inverse(_word_type(_link(loss)), cs[_i] + _step))), ws),
  _linked_intercept(_word_type(_link(loss)), loss, ys, ws, cs, k));
