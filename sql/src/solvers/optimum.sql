-- What every solver of numbers gives back: an "optimum", the struct {origin, lower, upper}.
--
-- The minimisers run from origin + lower to origin + upper. The origin stays apart so that a score
-- is that of the true minimiser, and not of one that was rounded to a double.

-- An optimum with a single minimiser.
CREATE MACRO _point_optimum(origin, shift) AS
  invoke(lambda _origin, _shift: {origin: _origin, lower: _shift, upper: _shift}, origin, shift);

-- [the least minimiser, the greatest].
CREATE MACRO _optimum_ends(optimum) AS invoke(
  lambda _optimum: [_optimum['origin'] + _optimum['lower'], _optimum['origin'] + _optimum['upper']],
  optimum);

-- The best constant is the midpoint of those ends.
CREATE MACRO _middle(ends) AS invoke(lambda _ends: _midpoint(_ends[1], _ends[2]), ends);

-- Calls a lambda of (origin, shift) at the best constant.
CREATE MACRO _at_best(optimum, measure) AS invoke(
  lambda _optimum:
    invoke(measure, _optimum['origin'], _midpoint(_optimum['lower'], _optimum['upper'])),
  optimum);

-- Shares of weight that differ by no more than this are equal. It is above the rounding of a sum,
-- so that q = 0.28 of 25 rows is a tie.
CREATE MACRO _tie() AS 1e-14;
