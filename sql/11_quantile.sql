-- Quantiles. The minimisers of the pinball loss run from the first value whose cumulative share of
-- the weight reaches q to the first whose share passes it. Shares within 1e-14 are equal.

-- quantile_disc refuses a bad level while it binds, before our own check can explain it.
CREATE OR REPLACE MACRO _const_level(q, nudge := 0) AS
  greatest(1e-300, least(1, coalesce(q + nudge, 0.5 + nudge)));
CREATE OR REPLACE MACRO _const_below(q) AS _const_level(q, -1e-14);
CREATE OR REPLACE MACRO _const_above(q) AS _const_level(q, 1e-14);

-- The state of a search: the (y, w) pairs still in question, the share of those passed over below
-- them, and the least (y, cumulative share) that is known to reach the level.
CREATE OR REPLACE MACRO _const_unsearched(ys, ws) AS
  {pairs: list_zip(ys, ws), passed: 0e0, found: NULL::TUPLE(DOUBLE, DOUBLE)};

-- The median of about `size` evenly spaced (y, w) pairs.
CREATE OR REPLACE MACRO _const_pivot(pairs, size) AS list_aggregate(
  list_transform(range(1, len(pairs) + 1, 1 + len(pairs) // size), lambda _at: pairs[_at][1]),
  'quantile_disc', 0.5);

-- Keeps the side of the pivot that holds the answer. `share` is the weight up to the pivot.
CREATE OR REPLACE MACRO _const_narrow(search, split, share, level) AS {
  pairs: list_filter(search['pairs'], lambda _pair: (_pair[1] < split) = (share >= level)
    AND _pair[1] <> split),
  passed: CASE WHEN share < level THEN share ELSE search['passed'] END,
  found: CASE WHEN share >= level THEN (split, share) ELSE search['found'] END
};

-- Narrows to at most 64 pairs, in linear time. The pivot's sample doubles each round until it is
-- the whole list, which then halves each round, so no order of the rows needs more rounds.
CREATE OR REPLACE MACRO _const_select(ys, ws, level) AS list_reduce(
  range((2 * log2(len(ys)))::INT - 9),
  lambda _search, _round: invoke(
    lambda _cut: _const_narrow(_search, _cut[1], _cut[2], level),
    invoke(
      lambda _pivot: (_pivot, _search['passed'] + _const_fsum(list_transform(_search['pairs'],
        lambda _pair: (_pair[1] <= _pivot)::DOUBLE * _pair[2]))),
      _const_pivot(_search['pairs'], 64 << least(_round, 40)))),
  _const_unsearched(ys, ws));

-- (The first value whose cumulative share reaches `level`, that share). The last few pairs are
-- quicker to sort and add up than to select from.
CREATE OR REPLACE MACRO _const_reach(ys, ws, level) AS invoke(
  lambda _rest: invoke(
    lambda _sum: CASE WHEN _sum[2] >= level THEN _sum
      ELSE coalesce(_rest['found'], (list_max(ys), 1)) END,
    list_reduce(
      list_sort(_rest['pairs'], 'ASC', 'NULLS LAST'),
      lambda _sum, _pair: CASE WHEN _sum[2] < level THEN (_pair[1], _sum[2] + _pair[2])
        ELSE _sum END,
      (0e0, _rest['passed']))),
  CASE WHEN len(ys) > 64 THEN _const_select(ys, ws, level) ELSE _const_unsearched(ys, ws) END);

-- The first values to reach two cumulative shares, which must be constants. One search often
-- answers both.
CREATE OR REPLACE MACRO _const_cuts(ys, ws, low, high) AS CASE
  WHEN ws IS NULL THEN list_aggregate(ys, 'quantile_disc', [low, high])
  ELSE list_reduce([low, high], lambda _cuts, _level: invoke(
    lambda _found: [coalesce(_cuts[1], _found[1]), _found[1], _found[2]],
    CASE WHEN _cuts[3] >= _level THEN (_cuts[2], _cuts[3]) ELSE _const_reach(ys, ws, _level) END
  ), []::DOUBLE[])
END;

CREATE OR REPLACE MACRO _const_between(cuts) AS
  invoke(lambda _cuts: {origin: 0e0, lower: _cuts[1], upper: _cuts[2]}, cuts);

CREATE OR REPLACE MACRO _const_quantile_fit(ys, ws, q) AS _const_between(
  _const_cuts(ys, ws, _const_below(q), _const_above(q)));

-- |y - c| / |y| is the absolute error with weights w / |y|.
CREATE OR REPLACE MACRO _const_relative_fit(ys, ws, cs) AS invoke(
  lambda _targets, _relative: _const_quantile_fit(_targets, _relative, 0.5),
  _const_subtract(ys, cs),
  _const_normalize(list_transform(ys, lambda _y, _i: coalesce(ws[_i], 1) / abs(_y))));

-- OVER needs a body with exactly one aggregate, so the checks go inside it. Whatever is not finite
-- becomes NaN, which sorts last and so shows in a third level.
CREATE OR REPLACE MACRO _const_ranked_by(kind STRUCT(number TEXT), loss, y) AS
    CASE WHEN _const_kind(y) = 'number' THEN _const_number(y) + 0 * _const_number(y)
    ELSE _const_fail(loss, 'y must be numeric', typeof(y)) END,
  (kind, loss, y) AS y;

CREATE OR REPLACE MACRO _const_ranked(loss, y, q) AS CASE
  WHEN q::DOUBLE > 0 AND q::DOUBLE < 1 THEN _const_ranked_by(_const_on_kind(y), loss, y)
  ELSE _const_fail(loss, 'q must be in (0, 1)', q)
END;

CREATE OR REPLACE MACRO _const_levels(q) AS [_const_below(q), _const_above(q), 1];

CREATE OR REPLACE MACRO _const_middle_by(kind STRUCT(number TEXT), a, b, top) AS
    _const_midpoint(a, b) + 0 * top,
  (kind, a, b, top) AS CASE WHEN a IS NOT NULL THEN _const_later(a, _const_elapsed(b, a) / 2) END;

CREATE OR REPLACE MACRO _const_middle(cuts) AS invoke(lambda _cuts:
  _const_middle_by(_const_on_kind(_cuts[1]), _cuts[1], _cuts[2], _cuts[3]), cuts);

CREATE OR REPLACE MACRO const_quantile(y, q) AS
  _const_middle(quantile_disc(_const_ranked('pinball', y, q), _const_levels(q)));

COMMENT ON MACRO const_quantile IS
  'The best constant for the pinball loss at level q: the midpoint of the minimisers. Takes OVER.';

CREATE OR REPLACE MACRO const_median(y) AS
  _const_middle(quantile_disc(_const_ranked('mae', y, 0.5), _const_levels(0.5)));

COMMENT ON MACRO const_median IS
  'The best constant for the absolute error: the midpoint of the minimisers. Takes OVER.';
