-- One bracketed search serves every smooth loss. It finds the root of the "pull": the negative
-- slope of the loss, scaled to be roughly a step toward the minimum.
--
-- A "problem" is a struct with the bracket `low` and `high` around 0, and a `scale`: a length that
-- is small beside whatever moves the loss. The state of the search holds:
--   x, pull     the last point that was tried, and the pull there
--   step        the secant's step from x to the root
--   low, high   the bracket so far
--   stride      how far the search moved to reach x
--   slack       the accuracy that is wanted at x
--   next        the point to try next

CREATE MACRO _unstarted_search(problem) AS {
  next: 0e0,
  x: NULL::DOUBLE,
  pull: 0e0,
  step: 0e0,
  low: problem['low'],
  high: problem['high'],
  stride: 'inf'::DOUBLE,
  slack: 0e0
};

-- The search once the pull at x is known. The first step is the pull; later ones follow the secant.
CREATE MACRO _after_trying(search, x, pull, round, scale) AS {
  next: x,
  x: x,
  pull: pull,
  step: coalesce((x - search['x']) * (pull / nullif(search['pull'] - pull, 0)), pull),
  low: CASE WHEN pull >= 0 THEN x ELSE search['low'] END,
  high: CASE WHEN pull <= 0 THEN x ELSE search['high'] END,
  stride: CASE WHEN round > 2 THEN abs(x - search['x']) ELSE 'inf' END,
  slack: 1e-12 * (abs(x) + scale)
};

-- Takes the step if it stays inside the bracket and is under half the stride before last, keeping
-- clear of the ends so that the bracket closes from both sides. Otherwise halves the bracket, or
-- its order of magnitude where that is far above `scale`, so an outlier at 1e150 costs few rounds.
CREATE MACRO _next_x(x, step, low, high, slack, stride, scale) AS CASE
  WHEN x + step BETWEEN low AND high AND 2 * (abs(step) + slack) < stride
    THEN least(high - slack, greatest(low + slack, x + step))
  ELSE scale * sinh((asinh(low / scale) + asinh(high / scale)) / 2)
END;

-- One round: try the next point, and choose the one after it.
CREATE MACRO _search_once(search, problem, pull_at, round) AS invoke(
  lambda _now: struct_update(_now, next := _next_x(
    _now['x'], _now['step'], _now['low'], _now['high'], _now['slack'],
    search['stride'], problem['scale'])),
  invoke(
    lambda _x, _pull: _after_trying(search, _x, _pull, round, problem['scale']),
    search['next'], invoke(pull_at, problem, search['next'])));

CREATE MACRO _converged(search) AS search['high'] - search['low'] <= 2 * search['slack'];

-- The root of the lambda pull_at(problem, x). SQL has no loop that can stop, but the rounds after
-- convergence cost next to nothing. 160 is enough to halve any bracket of doubles to the slack.
CREATE MACRO _find_root(problem, pull_at) AS invoke(
  lambda _end: CASE
    WHEN _converged(_end) THEN least(_end['high'], greatest(_end['low'], _end['x'] + _end['step']))
    ELSE _abort('the search for the minimum did not converge')
  END,
  list_reduce(
    range(160),
    lambda _search, _round: CASE
      WHEN _converged(_search) THEN _search
      ELSE _search_once(_search, problem, pull_at, _round)
    END,
    _unstarted_search(problem)));
