-- Quantiles. The minimisers of the pinball loss run from the first value whose cumulative share of
-- the weight reaches q to the first whose share passes it. Shares within 1e-14 are equal.

CREATE OR REPLACE MACRO _const_below(q) AS greatest(1e-300, least(1, q - 1e-14));
CREATE OR REPLACE MACRO _const_above(q) AS greatest(0, least(1, q + 1e-14));

-- The median of about `size` evenly spaced (y, w) pairs.
CREATE OR REPLACE MACRO _const_keys(pairs) AS list_transform(pairs, lambda _keyed: _keyed[1]);

CREATE OR REPLACE MACRO _const_pivot(pairs, size) AS
  list_aggregate(_const_keys(list_slice(pairs, 1, -1, 1 + len(pairs) // size)), 'quantile_disc', 0.5);

-- Keeps the side of the pivot that holds the answer. `share` is the weight up to the pivot.
CREATE OR REPLACE MACRO _const_narrow(search, split, share, level) AS {
  pairs: list_filter(search['pairs'], lambda _pair: (_pair[1] < split) = (share >= level) AND _pair[1] <> split),
  passed: CASE WHEN share < level THEN share ELSE search['passed'] END,
  found: CASE WHEN share >= level THEN (split, share) ELSE search['found'] END
};

-- Narrows to at most 64 pairs, in linear time. The pivot's sample doubles each round until it is
-- the whole list, which then halves each round, so no order of the rows needs more rounds.
CREATE OR REPLACE MACRO _const_select(ys, ws, level) AS list_reduce(
  range(CASE WHEN len(ys) > 64 THEN 2 * log2(len(ys)) - 9 ELSE 0 END::INT),
  lambda _search, _round: invoke(
    lambda _cut: _const_narrow(_search, _cut[1], _cut[2], level),
    invoke(
      lambda _pivot: (_pivot, _search['passed'] + _const_fsum(list_transform(_search['pairs'],
        lambda _pair: (_pair[1] <= _pivot)::DOUBLE * _pair[2]))),
      _const_pivot(_search['pairs'], 64 << least(_round, 40)))),
  {pairs: list_zip(ys, ws), passed: 0e0, found: NULL::TUPLE(DOUBLE, DOUBLE)});

-- (The first value whose cumulative share reaches `level`, that share). The last few pairs are
-- quicker to sort and add up than to select from.
CREATE OR REPLACE MACRO _const_reach(ys, ws, level) AS invoke(
  lambda _rest: invoke(
    lambda _sum: CASE WHEN _sum[2] >= level THEN _sum ELSE coalesce(_rest['found'], (list_max(ys), 1)) END,
    list_reduce(
      list_select(_rest['pairs'], list_grade_up(_const_keys(_rest['pairs']), 'ASC')),
      lambda _sum, _pair: CASE WHEN _sum[2] < level THEN (_pair[1], _sum[2] + _pair[2]) ELSE _sum END,
      (0e0, _rest['passed']))),
  _const_select(ys, ws, level));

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
  _const_cuts(ys, ws, _const_below(coalesce(q, 0.5)), _const_above(coalesce(q, 0.5))));

-- |y - c| / |y| is the absolute error with weights w / |y|.
CREATE OR REPLACE MACRO _const_relative_fit(ys, ws, cs) AS invoke(
  lambda _targets, _relative: _const_quantile_fit(_targets, _relative, 0.5),
  _const_subtract(ys, cs),
  _const_normalize(list_transform(ys, lambda _y, _i: coalesce(ws[_i], 1) / abs(_y))));

-- OVER needs a body with exactly one aggregate, so the checks go inside it. Whatever is not finite
-- becomes NaN, which sorts last and so shows in a third level.
CREATE OR REPLACE MACRO _const_ranked_by(kind STRUCT(number TEXT), loss, y) AS
    _const_number(y) + 0 * _const_number(y),
  (kind STRUCT(other TEXT), loss, y) AS _const_fail(loss, 'y must be numeric', typeof(y))::DOUBLE,
  (kind, loss, y) AS y;

CREATE OR REPLACE MACRO _const_ranked(loss, y, q) AS CASE
  WHEN q::DOUBLE > 0 AND q::DOUBLE < 1 THEN _const_ranked_by(_const_on(_const_kind(y)), loss, y)
  ELSE _const_fail(loss, 'q must be in (0, 1)', q)
END;

CREATE OR REPLACE MACRO _const_levels(q) AS [_const_below(q), _const_above(q), 1];

CREATE OR REPLACE MACRO _const_middle_by(kind STRUCT(number TEXT), a, b, top) AS
    _const_midpoint(a, b) + 0 * top,
  (kind, a, b, top) AS CASE WHEN a IS NOT NULL THEN _const_later(a, _const_elapsed(b, a) / 2) END;

CREATE OR REPLACE MACRO _const_middle(cuts) AS invoke(lambda _cuts:
  _const_middle_by(_const_on(_const_kind(_cuts[1])), _cuts[1], _cuts[2], _cuts[3]), cuts);

CREATE OR REPLACE MACRO const_quantile(y, q) AS
  _const_middle(quantile_disc(_const_ranked('pinball', y, q), _const_levels(q)));

COMMENT ON MACRO const_quantile IS
  'The best constant for the pinball loss at level q: the midpoint of the minimisers. Takes OVER.';

CREATE OR REPLACE MACRO const_median(y) AS
  _const_middle(quantile_disc(_const_ranked('mae', y, 0.5), _const_levels(0.5)));

COMMENT ON MACRO const_median IS
  'The best constant for the absolute error: the midpoint of the minimisers. Takes OVER.';
