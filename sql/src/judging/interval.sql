-- How far a skill could be off by chance: the 95% interval of polars_const/judging/interval.py.
--
-- It works on the log of the ratio of two scores. Each "unit" (a row, a cluster or a period) has a
-- share of the model's loss and a share of the rival's, and so "moves" that log.
--
-- `moves` is a struct of sums over the units:
--   units                      their number
--   gaps                       of the squared difference of the two shares
--   squares, cubes, fourths    of the powers of the moves
--   lagged                     of each move times the one before, for periods
-- It also has `worst`, the greatest ratio of a unit's two shares.
--
-- `noise` is a struct of the log's standard `error`, its `degrees` of freedom, and its `skew`.

-- Dividing by what the other units hold allows for a unit with much of the loss. The move is NaN
-- for a unit that holds all of it.
CREATE MACRO _move(model_share, rival_share) AS CASE
  WHEN 1 - (model_share + rival_share) / 2 > 1e-9
    THEN (model_share - rival_share) / (1 - (model_share + rival_share) / 2)
  ELSE 'nan'::DOUBLE
END;

-- The noise of independent units. Heavy tails leave few degrees of freedom.
CREATE MACRO _noise(moves) AS invoke(
  lambda _moves, _squares: {
    error: sqrt(_moves['squares']),
    degrees: least(
      _moves['units'] - 1,
      2 / greatest(_moves['fourths'] / _squares ^ 2 - 1e0 / _moves['units'], 1e-300)),
    skew: _moves['cubes'] / _squares ^ 1.5
  },
  moves, coalesce(nullif(moves['squares'], 0), 1));

-- The part of a period's move that the next one carries on. A short series understates it.
CREATE MACRO _autocorrelation(moves) AS invoke(
  lambda _seen: _clamp(_seen + (1 + 3 * _seen) / moves['units'], 0, 0.9),
  coalesce(moves['lagged'] / nullif(moves['squares'], 0), 0));

-- The noise of periods. Their autocorrelation inflates the variance, and leaves fewer of them that
-- are in effect independent.
CREATE MACRO _period_noise(moves) AS invoke(
  lambda _independent, _inflation: struct_update(_independent,
    error := _independent['error'] * sqrt(_inflation),
    degrees := least(_independent['degrees'], greatest(moves['units'] / _inflation - 1, 1.5))),
  _noise(moves),
  invoke(lambda _carried: (1 + _carried) / (1 - _carried), _autocorrelation(moves)));

-- The point of Student's t that has the same tail as the normal's point z, by Hill's series (1970).
CREATE MACRO _student(z, degrees) AS invoke(
  lambda _exponent: sqrt(degrees * _expm1(_exponent)),
  (z - (z ^ 3 + 3 * z) / (48 * (degrees - 0.5) ^ 2
    + (4 * z ^ 6 + 63 * z ^ 4 + 360 * z ^ 2 + 945) / (10 * (z ^ 2 + 3)))) ^ 2 / (degrees - 0.5));

-- The chance that the truth lies beyond one end of the interval, and the normal's point for it.
CREATE MACRO _tail_chance() AS 0.025;
CREATE MACRO _normal_point() AS 1.9599639845400536e0;

-- How many standard errors the interval reaches: [toward a worse model, toward a better one]. It
-- reaches farther on the side with the long tail.
CREATE MACRO _reaches(noise) AS invoke(
  lambda _t, _long_tail: [_t + greatest(_long_tail, 0), _t + greatest(-_long_tail, 0)],
  _student(_normal_point(), noise['degrees']),
  (2 * _normal_point() ^ 2 + 1) / 6 * noise['skew']);

-- The noise with the least standard error at which its interval holds the other's too.
CREATE MACRO _widened(noise, other) AS invoke(
  lambda _own, _other: struct_update(noise, error :=
    greatest(noise['error'], other['error'] * greatest(_other[1] / _own[1], _other[2] / _own[2]))),
  _reaches(noise), _reaches(other));

-- The factor for a distance on the log scale. Past e it grows in a line, or one error in a thousand
-- rows would put an almost perfect model in doubt.
CREATE MACRO _factor(distance) AS exp(least(distance, 1)) * greatest(distance, 1);

-- The ends of the interval, for a score that is this power's norm of the row losses. A perfect
-- model has no ratio. It has won each of about degrees / 2 units, which makes a sign test.
CREATE MACRO _skill_bounds(skill, noise, power) AS invoke(
  lambda _factors: {
    lower:
      if(skill = 1, 2 - _tail_chance() ^ (-2 / noise['degrees']), 1 - (1 - skill) * _factors[1]),
    upper: 1 - (1 - skill) / _factors[2]
  },
  [_factor(_reach * noise['error'] / power) FOR _reach IN _reaches(noise)]);
