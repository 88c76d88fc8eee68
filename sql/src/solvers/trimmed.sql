-- Trimmed and winsorized losses are the squared error of adjusted rows. `end_share` is the
-- parameter trim: the share of the weight that goes from each end. An "edge" is the least or the
-- greatest y that survives.

-- [the low edge, the high edge]. The goals would cross if the share were 1/2 to rounding, and then
-- the medians stay.
CREATE MACRO _trimming_edges(targets, shares, end_share) AS _values_at(targets, shares,
  least(_just_above(end_share), 0.5 - _tie() / 2),
  greatest(_just_below(1 - end_share), 0.5 + _tie() / 2));

-- The part of an edge value's weight that is left once the rows beyond it have gone. `side` is -1
-- for the low edge, and 1 for the high one.
CREATE MACRO _kept_part(targets, shares, edge, side, end_share) AS invoke(
  lambda _beyond, _on_edge: least(1, greatest(_tie(), _beyond + _on_edge - end_share) / _on_edge),
  _list_mean(list_transform(targets, lambda _y: (side * (_y - edge) > 0)::DOUBLE), shares),
  _list_mean(list_transform(targets, lambda _y: (_y = edge)::DOUBLE), shares));

CREATE MACRO _trimmed_shares(targets, shares, low, high, end_share) AS _normalize(invoke(
  lambda _low_kept, _high_kept: list_transform(targets, lambda _y, _row:
    coalesce(shares[_row], 1) * CASE
      WHEN _y = low THEN _low_kept
      WHEN _y = high THEN _high_kept
      ELSE (_y > low AND _y < high)::DOUBLE
    END),
  _kept_part(targets, shares, low, -1, end_share),
  _kept_part(targets, shares, high, 1, end_share)));

-- Each y, capped at the edges, less its offset or prediction. Trimmed rows are capped too, and lose
-- their offsets, so that no outlier overflows on its way to a weight of 0.
CREATE MACRO _capped_residuals(loss, targets, offsets, low, high) AS
  list_transform(targets, lambda _y, _row: least(high, greatest(low, _y)) - CASE
    WHEN offsets IS NULL THEN 0
    WHEN lower(loss) = 'winsorized' OR _y BETWEEN low AND high THEN offsets[_row]
    ELSE 0
  END);

-- Calls a lambda of (residuals, shares) on the rows as trimming or capping leaves them.
CREATE MACRO _with_trimmed(loss, targets, shares, offsets, end_share, measure) AS invoke(
  lambda _edges: invoke(
    measure,
    _capped_residuals(loss, targets, offsets, _edges[1], _edges[2]),
    CASE
      WHEN lower(loss) = 'winsorized' THEN shares
      ELSE _trimmed_shares(targets, shares, _edges[1], _edges[2], end_share)
    END),
  _trimming_edges(targets, shares, end_share));
