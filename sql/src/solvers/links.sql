-- Intercepts under a link: the best term to add to the rows' offsets, and the loss that is left.

-- ln(mean of exp(log)). Taking out the largest log keeps exp in range.
CREATE MACRO _log_of_mean(logs, shares) AS invoke(
  lambda _logs: invoke(
    lambda _largest: CASE
      WHEN isinf(_largest) THEN _largest
      ELSE _largest
        + ln(_list_mean(list_transform(_logs, lambda _log: exp(_log - _largest)), shares))
    END,
    list_max(_logs)),
  logs);

-- ln(mean of part(y) * exp(rate * offset)), where `part` is a lambda.
CREATE MACRO _log_mean_exp(targets, shares, offsets, part, rate) AS _log_of_mean(
  list_transform(targets, lambda _y, _row: _ln(invoke(part, _y)) + rate * offsets[_row]), shares);

-- The deviances have a closed form. For Poisson it is ln(total count / total exposure).
CREATE MACRO _log_intercept(targets, shares, offsets, power) AS
  _log_mean_exp(targets, shares, offsets, lambda _y: _y, 1 - power)
  - _log_mean_exp(targets, shares, offsets, lambda _y: 1, 2 - power);

-- The log odds of a positive. A rate of 1 weighs the rows as the exponential loss does, and a rate
-- of 0 ignores their offsets.
CREATE MACRO _log_odds(targets, shares, offsets, rate) AS
  _log_mean_exp(targets, shares, offsets, lambda _y: _y, -rate)
  - _log_mean_exp(targets, shares, offsets, lambda _y: 1 - _y, rate);

-- y - sigmoid(raw), without cancelling where the sigmoid is near 1.
CREATE MACRO _logit_residual(y, raw) AS invoke(
  lambda _raw, _tail: CASE WHEN _raw > 0 THEN y - 1 + _tail ELSE y - _tail END,
  raw, 1 / (1 + exp(abs(raw))));

-- The sigmoid's slope is at most 1/4, so 4 times the mean residual is roughly a step to the root.
CREATE MACRO _logit_pull(problem, targets, shares, offsets, x) AS 4 * _list_mean(
  list_transform(targets,
    lambda _y, _row: _logit_residual(_y, offsets[_row] + problem['origin'] + x)),
  shares);

-- A problem for root.sql. The root is within the offsets' range of the plain log odds.
CREATE MACRO _logit_problem(targets, shares, offsets) AS invoke(
  lambda _plain_odds, _mean_offset: {
    origin: _plain_odds - _mean_offset,
    low: _mean_offset - list_max(offsets),
    high: _mean_offset - list_min(offsets),
    scale: 1e0
  },
  _log_odds(targets, shares, offsets, 0), _list_mean(offsets, shares));

-- The logit has no closed form. A group of one class has an infinite intercept.
CREATE MACRO _logit_intercept(targets, shares, offsets) AS invoke(
  lambda _problem: CASE
    WHEN isinf(_problem['origin']) THEN _problem['origin']
    ELSE _problem['origin'] + _find_root(_problem,
      lambda _same_problem, _x: _logit_pull(_same_problem, targets, shares, offsets, _x))
  END,
  _logit_problem(targets, shares, offsets));

CREATE MACRO _linked_intercept_case
  (link STRUCT(log TEXT), loss, targets, shares, offsets, params) AS
    _log_intercept(targets, shares, offsets, _deviance_power(loss, params)),
  (link STRUCT(logit TEXT), loss, targets, shares, offsets, params) AS
    _logit_intercept(targets, shares, offsets),
  (link STRUCT(half_logit TEXT), loss, targets, shares, offsets, params) AS
    _log_odds(targets, shares, offsets, 1) / 2;

CREATE MACRO _linked_intercept(loss, targets, shares, offsets, params) AS
  _linked_intercept_case(_word_type(_link(loss)), loss, targets, shares, offsets, params);

CREATE MACRO _sigmoid(raw) AS {pred: 1 / (1 + exp(-raw)), complement: 1 / (1 + exp(raw))};

-- The prediction for a value on the link scale, and 1 less that prediction.
CREATE MACRO _inverse_link_case
  (link STRUCT(log TEXT), raw) AS {pred: exp(raw), complement: 1 - exp(raw)},
  (link STRUCT(logit TEXT), raw) AS _sigmoid(raw),
  (link STRUCT(half_logit TEXT), raw) AS _sigmoid(2 * raw);

-- The loss of a row's prediction on the link scale.
CREATE MACRO _raw_loss(loss, y, raw, params) AS invoke(
  lambda _inverse: _formula_case(_word_type(_loss_name(loss)),
    y, _inverse['pred'], y - _inverse['pred'], _inverse['complement'], params),
  _inverse_link_case(_word_type(_link(loss)), raw));

-- The score of the offsets plus the best intercept.
CREATE MACRO _linked_least_score(loss, targets, shares, offsets, params) AS invoke(
  lambda _intercept: _list_mean(
    list_transform(targets,
      lambda _y, _row: _raw_loss(loss, _y, offsets[_row] + _intercept, params)),
    shares),
  _linked_intercept(loss, targets, shares, offsets, params));
