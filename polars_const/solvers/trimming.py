"""The trimmed and winsorized means: the mean once each tail is dropped, or capped."""

from dataclasses import dataclass

import numpy as np

from polars_const.groups.columns import Array, Lazy, looked_up, scratch, stored
from polars_const.groups.grouped import Grouped
from polars_const.groups.runs import Runs
from polars_const.solvers import quantile
from polars_const.solvers.rules import TIE
from polars_const.solvers.selection import weigh
from polars_const.solvers.solver import Solver
from polars_const.support.jit import frozen, kernel


@dataclass(frozen=True)
class _MeanOfMiddle(Solver):
    trim: float
    trims = True

    def interval(self, groups: Grouped) -> tuple[Array, Array]:
        return groups.centre, groups.centre


class Winsorized(_MeanOfMiddle):
    def seen(self, groups: Grouped) -> Grouped:
        """The groups with y capped at the least and greatest values that survive trimming."""
        low, high = map(groups.spread, _edges(groups.in_runs(), self.trim))
        return groups.having(y=Lazy(np.clip, groups.y, low, high))


class Trimmed(_MeanOfMiddle):
    def seen(self, groups: Grouped) -> Grouped:
        """The groups without the share `trim` of their weight at each end.

        Where the cut falls within one value of y, its rows keep the rest of their weight.
        """
        runs, size = groups.in_runs(), len(groups.y)
        offsets, rows = np.zeros(len(runs) + 1, np.int64), scratch(size, np.int64)
        y, w = scratch(size), scratch(size)
        given = frozen(runs.offsets), frozen(runs.y), frozen(runs.w), frozen(runs.total)
        n = _trim(*given, self.trim, *_edges(runs, self.trim), offsets, rows, y, w)
        c = None if runs.c is None else looked_up(stored(runs.c), rows[:n])
        return Runs(offsets, y[:n], w[:n]).having(c=c)


def _edges(groups: Runs, trim: float) -> tuple[Array, Array]:
    """Each group's least and greatest y that survive trimming."""
    (_, high), (low, _) = quantile.intervals(groups, [trim, 1 - trim])
    return np.minimum(low, high), np.maximum(low, high)  # they cross if trim is 1/2 to rounding


@kernel
def _trim(
    offsets: Array, y: Array, w: Array, total: Array, trim: float, lows: Array, highs: Array,
    new_offsets: Array, rows: Array, new_y: Array, new_w: Array,
) -> int:  # fmt: skip
    """Write the offsets, source `rows`, y and w of the rows that survive, and count them."""
    n = np.uint64(0)
    for g in range(len(total)):
        start, end = np.uint64(offsets[g]), np.uint64(offsets[g + 1])
        low, high, cut = lows[g], highs[g], trim * total[g]
        under, at_low = weigh(y, w, start, end, low, 1.0)
        inner, at_high = weigh(y, w, start, end, high, 1.0)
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
