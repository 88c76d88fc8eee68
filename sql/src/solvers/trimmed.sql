-- Trimmed and winsorized losses are the squared error of adjusted rows.

-- The part of an edge value's weight that is left once the rows beyond it have gone.
CREATE MACRO _kept_part(ys, ws, edge, side, share) AS invoke(
  lambda _beyond, _on: least(1, greatest(1e-14, _beyond + _on - share) / _on),
  _list_mean(list_transform(ys, lambda _y: (side * (_y - edge) > 0)::DOUBLE), ws),
  _list_mean(list_transform(ys, lambda _y: (_y = edge)::DOUBLE), ws));

CREATE MACRO _trimmed_weights(ys, ws, low, high, share) AS
  _normalize(invoke(
    lambda _low_kept, _high_kept: list_transform(ys, lambda _y, _i: coalesce(ws[_i], 1) * CASE
      WHEN _y = low THEN _low_kept WHEN _y = high THEN _high_kept
      ELSE (_y > low AND _y < high)::DOUBLE
    END),
    _kept_part(ys, ws, low, -1, share), _kept_part(ys, ws, high, 1, share)));

-- f(residuals, weights) after trimming or capping by y. Trimmed rows are capped too, and lose their
-- cs, so that no outlier overflows on its way to a weight of 0.
CREATE MACRO _with_trimmed(loss, ys, ws, cs, share, f) AS invoke(
  lambda _edges: invoke(f,
    list_transform(ys, lambda _y, _i: least(_edges[2], greatest(_edges[1], _y)) - CASE
      WHEN cs IS NULL THEN 0
      WHEN lower(loss) = 'winsorized' OR _y BETWEEN _edges[1] AND _edges[2] THEN cs[_i]
      ELSE 0
    END),
    CASE WHEN lower(loss) = 'winsorized' THEN ws
      ELSE _trimmed_weights(ys, ws, _edges[1], _edges[2], share) END),
  -- The levels would cross if the share trimmed is 1/2 to rounding; the medians then stay.
  _cuts(ys, ws,
    least(_just_above(share), 0.5 - 5e-15),
    greatest(_just_below(1 - share), 0.5 + 5e-15)));
