-- A user's own convex loss. Only its values are known, so the search is by golden sections.
--
-- A "point" is {at, loss}, and `measure` is a lambda that gives the point at a prediction. A
-- "bracket" is three points: {low, best, high}. An end stays at infinity until a point on that side
-- has a clearly higher loss, so a minimum outside the range of y is found too.

-- The search goes no farther from 0 than this.
CREATE MACRO _farthest() AS 1e300;

-- The smaller part of a length that is cut in the golden ratio.
CREATE MACRO _golden_part(length) AS 0.381966 * length;

CREATE MACRO _bracket(low, best, high) AS {low: low, best: best, high: high};

CREATE MACRO _nearly_equal(one, other, tolerance) AS
  one = other OR isfinite(other) AND abs(one - other) <= tolerance * abs(other);

-- An open side is probed from very near, since the loss may mean nothing far outside the data, and
-- then ever faster. While both sides are open, they take turns.
CREATE MACRO _probe(low, best, high, round, greatest_y) AS _clamp(
  best
    + CASE WHEN isinf(high) AND (isfinite(low) OR round % 2 = 0) THEN 1 ELSE -1 END
    * coalesce(nullif(abs(best), 0), nullif(abs(greatest_y), 0), 1)
    * 2 ^ (round * round / 2 - 20),
  -_farthest(), _farthest());

-- The prediction to try next. The search starts at the least y, and then tries the greatest.
CREATE MACRO _next_try(low, best, high, round, greatest_y) AS CASE
  WHEN round = 0 AND best < greatest_y THEN greatest_y
  WHEN isinf(high - low) THEN _probe(low, best, high, round, greatest_y)
  WHEN high - best > best - low THEN best + _golden_part(high - best)
  ELSE best - _golden_part(best - low)
END;

-- The bracket once a point has been tried. A tie on an open side may be mere rounding, so it says
-- nothing until the search has gone as far as it can.
CREATE MACRO _section(low, best, high, tried) AS CASE
  WHEN isinf(high['at'] - low['at']) AND _nearly_equal(tried['loss'], best['loss'], 1e-13) THEN CASE
    WHEN tried['at'] = _farthest() THEN _bracket(low, best, best)
    WHEN tried['at'] = -_farthest() THEN _bracket(best, best, high)
    ELSE _bracket(low, best, high)
  END
  WHEN tried['at'] = best['at'] THEN _bracket(best, best, best)
  WHEN tried['loss'] < best['loss'] AND tried['at'] < best['at'] THEN _bracket(low, tried, best)
  WHEN tried['loss'] < best['loss'] THEN _bracket(best, tried, high)
  WHEN tried['at'] < best['at'] THEN _bracket(tried, best, high)
  ELSE _bracket(low, best, tried)
END;

-- By convexity, nothing in a bracket is much lower once its ends are as low as its best point.
CREATE MACRO _is_closed(low, best, high) AS low['at'] = high['at']
  OR isfinite(best['loss'])
    AND _nearly_equal(greatest(low['loss'], high['loss']), best['loss'], 1e-14);

-- The point with the least loss. The rounds after the bracket has closed cost next to nothing.
CREATE MACRO _golden_search(least_y, greatest_y, measure) AS list_reduce(
  range(250),
  lambda _now, _round: CASE
    WHEN _is_closed(_now['low'], _now['best'], _now['high']) THEN _now
    ELSE invoke(
      lambda _tried: _section(_now['low'], _now['best'], _now['high'], _tried),
      invoke(measure,
        _next_try(_now['low']['at'], _now['best']['at'], _now['high']['at'], _round, greatest_y)))
  END,
  _bracket(
    {"at": '-inf'::DOUBLE, loss: 'nan'::DOUBLE},
    invoke(measure, least_y),
    {"at": 'inf'::DOUBLE, loss: 'nan'::DOUBLE}))['best'];

-- How far the loss stays flat from the point `best` toward `edge`, by bisection between a
-- prediction where it is `flat` and one `beyond`. Most minima are sharp, which a first try very
-- near the best point shows.
CREATE MACRO _flat_until(best, edge, measure) AS list_reduce(
  range(32),
  lambda _span, _round: CASE
    WHEN abs(_span['beyond'] - _span['flat']) <= 1e-9 * abs(edge - best['at']) THEN _span
    ELSE invoke(
      lambda _tried: CASE
        WHEN _tried['loss'] <= best['loss'] + 1e-13 * abs(best['loss'])
          THEN {flat: _tried['at'], beyond: _span['beyond']}
        ELSE {flat: _span['flat'], beyond: _tried['at']}
      END,
      invoke(measure, _span['flat']
        + (_span['beyond'] - _span['flat']) * CASE WHEN _round = 0 THEN 1e-6 ELSE 0.5 END))
  END,
  {flat: best['at'], beyond: edge})['flat'];

-- The midpoint of the minimisers.
CREATE MACRO _convex_minimum(targets, measure) AS invoke(
  lambda _best: CASE
    WHEN abs(_best['at']) < _farthest() AND isfinite(_best['loss'])
      THEN list_avg(list_transform([list_min(targets), list_max(targets)],
        lambda _edge: _flat_until(_best, _edge, measure)))
    ELSE _abort('convex: the loss must have a finite minimum, got ' || _best['loss'])
  END,
  invoke(lambda _least, _greatest: _golden_search(_least, _greatest, measure),
    list_min(targets), list_max(targets)));

CREATE MACRO _point_at(pred, targets, shares, row_loss) AS {
  "at": pred,
  loss: _list_mean(
    list_transform(targets, lambda _y: coalesce(invoke(row_loss, _y, pred)::DOUBLE, 'nan')), shares)
};

-- The best constant of a group's lists, for the user's lambda row_loss(y, pred).
CREATE MACRO _convex_best(targets, weights, row_loss) AS invoke(
  lambda _targets, _shares: CASE
    WHEN NOT _all_finite(_targets) THEN 'nan'::DOUBLE
    WHEN _targets IS NOT NULL
      THEN _convex_minimum(_targets, lambda _pred: _point_at(_pred, _targets, _shares, row_loss))
  END,
  targets, _weight_shares(weights));
