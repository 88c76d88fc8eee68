"""The rows as the trimmed and winsorized losses see them."""

from dataclasses import replace

import numpy as np

from polars_const.catalogue import TIE
from polars_const.solvers import quantile
from polars_const.solvers.groups import Array, Groups
from polars_const.solvers.jit import frozen, kernel


def winsorized(groups: Groups, trim: float) -> Groups:
    """With y capped at the least and greatest values that survive trimming."""
    low, high = map(groups.spread, _edges(groups, trim))
    return replace(groups, y=np.clip(groups.y, low, high))


def trimmed(groups: Groups, trim: float) -> Groups:
    """Without the share `trim` of the weight at each end. An edge value keeps its remainder."""
    offsets, rows = np.zeros(len(groups) + 1, np.int64), np.empty(len(groups.y), np.int64)
    y, w = np.empty((2, len(groups.y)))
    given = frozen(groups.offsets), frozen(groups.y), frozen(groups.w)
    n = _trim(*given, groups.total, trim, *_edges(groups, trim), offsets, rows, y, w)
    return Groups(offsets, y[:n], w[:n], None if groups.c is None else groups.c[rows[:n]])


def _edges(groups: Groups, trim: float) -> tuple[Array, Array]:
    low, high = quantile.interval(groups, trim)[1], quantile.interval(groups, 1 - trim)[0]
    return np.minimum(low, high), np.maximum(low, high)  # they cross if trim is 1/2 to rounding


@kernel
def _trim(
    offsets: Array, y: Array, w: Array, total: Array, trim: float, lows: Array, highs: Array,
    new_offsets: Array, rows: Array, new_y: Array, new_w: Array,
) -> int:  # fmt: skip
    n = np.uint64(0)
    for g in range(len(total)):
        start, end = np.uint64(offsets[g]), np.uint64(offsets[g + 1])
        low, high, cut = lows[g], highs[g], trim * total[g]
        under, at_low = quantile.weigh(y, w, start, end, low)
        inner, at_high = quantile.weigh(y, w, start, end, high)
        low_share = high_share = 1.0
        if low < high and cut - under > TIE * total[g]:
            low_share = max(under + at_low - cut, TIE * total[g]) / at_low
        if low < high and inner + at_high - (total[g] - cut) > TIE * total[g]:
            high_share = max(total[g] - cut - inner, TIE * total[g]) / at_high
        for i in range(start, end):
            value = y[i]
            share = low_share if value == low else high_share if value == high else 1.0
            rows[n], new_y[n], new_w[n] = i, value, share * (w[i] if len(w) else 1.0)
            n += np.uint64((low <= value) & (value <= high))
        new_offsets[g + 1] = n
    return int(n)
