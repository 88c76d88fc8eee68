-- A user's own convex loss. Only its values are known, so the search is by golden sections.

-- `best` is the lowest point seen, as (c, loss), between `low` and `high`. Tries one more.
CREATE OR REPLACE MACRO _const_section(low, best, high, tried) AS CASE
  WHEN tried[1] = best[1] THEN (best, best, best)
  WHEN tried[2] < best[2] THEN CASE WHEN tried[1] < best[1] THEN (low, tried, best) ELSE (best, tried, high) END
  WHEN tried[1] < best[1] THEN (tried, best, high)
  ELSE (low, best, tried)
END;

-- By convexity, nothing in the bracket is much lower once its ends are level with its best point.
CREATE OR REPLACE MACRO _const_level(bracket) AS bracket[1][1] = bracket[3][1] OR isfinite(bracket[2][2])
  AND greatest(bracket[1][2], bracket[3][2]) - bracket[2][2] <= 1e-14 * abs(bracket[2][2]);

CREATE OR REPLACE MACRO _const_golden(low, high, measure) AS list_reduce(range(300),
  lambda _bracket, _round: CASE WHEN _const_level(_bracket) THEN _bracket ELSE invoke(
    lambda _tried: _const_section(_bracket[1], _bracket[2], _bracket[3], _tried),
    invoke(measure, _bracket[2][1] + 0.381966 * (CASE
      WHEN _bracket[3][1] - _bracket[2][1] > _bracket[2][1] - _bracket[1][1] THEN _bracket[3][1]
      ELSE _bracket[1][1] END - _bracket[2][1])))
  END,
  (invoke(measure, low), invoke(measure, _const_midpoint(low, high)), invoke(measure, high)));

-- Points beyond an end, at distances from far below the data's scale to far above it. If the loss
-- falls outside, one of them shows it.
CREATE OR REPLACE MACRO _const_beyond(edge, side, scale) AS flatten(list_transform(range(-13, 5),
  lambda _power: [edge + side * scale * 16 ^ _power, edge + side * 16 ^ _power]));

CREATE OR REPLACE MACRO _const_inside(best, low, high, measure) AS CASE
  WHEN list_min(list_transform(list_concat(
      CASE WHEN invoke(measure, low)[2] <= best[2] + 1e-12 * abs(best[2])
        THEN _const_beyond(low, -1, abs(low) + high - low) END,
      CASE WHEN invoke(measure, high)[2] <= best[2] + 1e-12 * abs(best[2])
        THEN _const_beyond(high, 1, abs(high) + high - low) END),
    lambda _probe: invoke(measure, _probe)[2])) < best[2] - 1e-12 * abs(best[2])
    THEN _const_fail('convex', 'the minimum must lie between the least and greatest y',
      concat('a lower loss outside [', low, ', ', high, ']'))
  WHEN NOT isfinite(best[2]) THEN _const_fail('convex', 'the least loss must be finite', best[2])
  ELSE best[1]
END;

CREATE OR REPLACE MACRO _const_minimum(ys, measure) AS invoke(
  lambda _best: _const_inside(_best, list_min(ys), list_max(ys), measure),
  invoke(lambda _final: CASE
      WHEN _final[1][2] < _final[2][2] AND _final[1][2] <= _final[3][2] THEN _final[1]
      WHEN _final[3][2] < _final[2][2] THEN _final[3]
      ELSE _final[2] END,
    _const_golden(list_min(ys), list_max(ys), measure)));

CREATE OR REPLACE MACRO const_minimize(y, row_loss, weight := true) AS CASE
  WHEN count(error('convex: ' || _const_target_problem('', y, weight))) = 0
  THEN _const_with_lists('convex', y, weight, '0'::BIT, NULL, 'nan'::DOUBLE, lambda _ys, _ws, _cs:
    _const_minimum(_ys, lambda _c: (_c, _const_average(
      list_transform(_ys, lambda _y: coalesce(invoke(row_loss, _y, _c)::DOUBLE, 'nan')), _ws))))
END;

COMMENT ON MACRO const_minimize IS
  'The constant that minimises your own convex loss, such as const_minimize(y, lambda y, c: abs(y - c) ^ 1.5).';
