-- const_report's 95% interval, as polars_const/baselines/interval.py explains it.
--
-- Each unit (a row, a cluster or a period) has a share a of the model's loss and b of the rival's,
-- and moves the log of the ratio of their scores. `moves` holds the count of units and the sums of
-- (a - b)^2, of the powers of the moves, and of each move times the one before.

-- It is NaN for a unit that holds all the loss.
CREATE MACRO _move(a, b) AS
  CASE WHEN 1 - (a + b) / 2 > 1e-9 THEN (a - b) / (1 - (a + b) / 2) ELSE 'nan'::DOUBLE END;

-- The standard error of that log, its degrees of freedom and its skew, for independent units.
CREATE MACRO _noise(moves) AS invoke(lambda _moves, _squares: {
  error: sqrt(_moves['squares']),
  degrees: least(_moves['units'] - 1,
    2 / greatest(_moves['fourths'] / _squares ^ 2 - 1e0 / _moves['units'], 1e-300)),
  skew: _moves['cubes'] / _squares ^ 1.5
}, moves, coalesce(nullif(moves['squares'], 0), 1));

-- The same for periods, each of which may carry on a part r of the move of the one before.
CREATE MACRO _period_noise(moves) AS invoke(
  lambda _plain, _r: struct_update(_plain,
    error := _plain['error'] * sqrt((1 + _r) / (1 - _r)),
    degrees := least(_plain['degrees'], greatest(moves['units'] * (1 - _r) / (1 + _r) - 1, 1.5))),
  _noise(moves),
  invoke(lambda _lagged: _clamp(_lagged + (1 + 3 * _lagged) / moves['units'], 0, 0.9),
    coalesce(moves['lagged'] / nullif(moves['squares'], 0), 0)));

-- The point of Student's t that has the same tail as the normal's point z, by Hill's series (1970).
CREATE MACRO _student(z, degrees) AS invoke(
  lambda _exponent: sqrt(degrees * _expm1(_exponent)),
  (z - (z ^ 3 + 3 * z) / (48 * (degrees - 0.5) ^ 2
    + (4 * z ^ 6 + 63 * z ^ 4 + 360 * z ^ 2 + 945) / (10 * (z ^ 2 + 3)))) ^ 2 / (degrees - 0.5));

-- How many standard errors the interval reaches toward a worse model (side 1), or a better (-1).
CREATE MACRO _errors_to_end(noise, side) AS invoke(lambda _z:
  _student(_z, noise['degrees'])
    + (2 * _z ^ 2 + 1) / 6 * greatest(side * noise['skew'], 0),
  1.9599639845400536e0);

-- The noise with the least standard error at which its interval holds the other's too.
CREATE MACRO _widened(noise, other) AS struct_update(noise, error := greatest(
  noise['error'], other['error'] * list_max(list_transform([1, -1], lambda _side:
    _errors_to_end(other, _side) / _errors_to_end(noise, _side)))));

-- [lower, upper], for a score that is this power's norm of the row losses. Past a factor of e the
-- ratio grows in a line. A perfect model has no ratio, and gets a sign test.
CREATE MACRO _skill_bounds(skill, noise, power) AS invoke(
  lambda _factors: [
    if(skill = 1, 2 - 0.025 ^ (-2 / noise['degrees']), 1 - (1 - skill) * _factors[1]),
    1 - (1 - skill) / _factors[2]],
  [exp(least(_log, 1)) * greatest(_log, 1) FOR _log IN
    [_errors_to_end(noise, _side) * noise['error'] / power FOR _side IN [1, -1]]]);
