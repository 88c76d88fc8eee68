-- The smooth losses: where each one starts the search of root.sql, and how a row pulls on it.

-- Equal weights are spelled out, as a power of two, because a dot product is the fastest sum of a
-- list. The root does not depend on their scale.
CREATE MACRO _spelled_out(shares, size) AS
  coalesce(shares, list_resize([]::DOUBLE[], size, 0.5 ^ floor(log2(size))));

-- A problem for the search, in distances from `origin`. Its scale is the mean distance to the
-- origin, or `cap` if that is less. Where the loss is known to be flat for the distance `flat` on
-- either side, there is nothing to search.
CREATE MACRO _problem_around(origin, targets, shares, cap, flat) AS {
  origin: origin,
  flat: flat,
  shares: _spelled_out(shares, len(targets)),
  low: CASE WHEN flat > 0 THEN 0 ELSE list_min(targets) - origin END,
  high: CASE WHEN flat > 0 THEN 0 ELSE list_max(targets) - origin END,
  scale: invoke(
    lambda _distance: greatest(least(cap, _distance), 1e-250 * _distance, 1e-300),
    _list_mean(list_transform(targets, lambda _y: abs(_y - origin)), shares))
};

CREATE MACRO _problem_around_mean(targets, shares) AS invoke(
  lambda _mean: _problem_around(_mean, targets, shares, NULL, 0), _list_mean(targets, shares));

-- Huber alone can be flat: between medians more than 2 delta apart, every row pulls with its full
-- force, and the two sides cancel.
CREATE MACRO _flat_distance(loss, medians, delta) AS CASE
  WHEN lower(loss) = 'huber' THEN greatest(0, (medians[2] - medians[1]) / 2 - delta)
  ELSE 0
END;

-- Losses with a bounded pull start from the median.
CREATE MACRO _problem_around_median(loss, targets, shares, delta) AS invoke(
  lambda _start: _problem_around(_start['median'], targets, shares, delta, _start['flat']),
  invoke(
    lambda _medians:
      {median: _midpoint(_medians[1], _medians[2]), flat: _flat_distance(loss, _medians, delta)},
    _values_at(targets, shares, _just_below(0.5), _just_above(0.5))));

-- The optimum of a problem, for the lambda pull_at(problem, x).
CREATE MACRO _searched_optimum(problem, pull_at) AS invoke(
  lambda _problem: invoke(
    lambda _origin, _root, _flat: {origin: _origin, lower: _root - _flat, upper: _root + _flat},
    _problem['origin'], _find_root(_problem, pull_at), _problem['flat']),
  problem);

-- A row's pull, at its residual.
CREATE MACRO _pull_case
  (name STRUCT(huber TEXT), residual, params) AS
    _clamp(residual, -params['delta'], params['delta']),
  (name STRUCT(pseudo_huber TEXT), residual, params) AS CASE
    WHEN abs(residual) < 1e9 * params['delta']
      THEN residual / sqrt(1 + (residual / params['delta']) * (residual / params['delta']))
    ELSE sign(residual) * params['delta']
  END,
  (name STRUCT(fair TEXT), residual, params) AS
    residual * (params['delta'] / (params['delta'] + abs(residual))),
  (name STRUCT(log_cosh TEXT), residual, params) AS tanh(residual),
  (name STRUCT(expectile TEXT), residual, params) AS
    params['q'] * (residual + abs(residual)) + (1 - params['q']) * (residual - abs(residual));

-- The pull of all rows at the distance x from the origin. `row_pull` is a lambda of a residual.
CREATE MACRO _mean_pull(problem, targets, x, row_pull) AS list_dot_product(
  list_transform(targets, lambda _y: invoke(row_pull, _y - problem['origin'] - x)),
  problem['shares']);

CREATE MACRO _smooth_optimum(loss, problem, targets, params) AS _searched_optimum(
  problem,
  lambda _problem, _x: _mean_pull(_problem, targets, _x,
    lambda _residual: _pull_case(_word_type(_loss_name(loss)), _residual, params)));

CREATE MACRO _tilt_slope(residual, q) AS
  CASE WHEN q IS NULL THEN sign(residual)::DOUBLE ELSE q - (residual < 0)::DOUBLE END;

-- Dividing by the largest tilted residual keeps the powers in range.
CREATE MACRO _lp_pull(problem, targets, x, q, p) AS invoke(
  lambda _largest: _largest * _mean_pull(problem, targets, x,
    lambda _residual: _tilt_slope(_residual, q) * pow(_tilt(_residual, q) / _largest, p - 1)),
  greatest(_tilt(problem['high'] - x, q), _tilt(problem['low'] - x, q)));

CREATE MACRO _lp_optimum(targets, shares, q, p) AS _searched_optimum(
  _problem_around_mean(targets, shares),
  lambda _problem, _x: _lp_pull(_problem, targets, _x, q, p));
