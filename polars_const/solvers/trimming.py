"""The trimmed and winsorized means: the mean once each tail is dropped, or capped."""

from dataclasses import dataclass

import numpy as np

from polars_const.groups.columns import (
    ByGroup,
    ByRow,
    Lazy,
    Offsets,
    chained,
    looked_up,
    scratch,
)
from polars_const.groups.grouped import Grouped
from polars_const.groups.runs import Runs
from polars_const.solvers import quantile
from polars_const.solvers.rules import TIE
from polars_const.solvers.selection import BELOW, GroupArrays, group_arrays, weigh
from polars_const.solvers.solver import Solver
from polars_const.support.jit import kernel


@dataclass(frozen=True)
class _MeanOfMiddle(Solver):
    """The mean of the rows that are `seen` once the share `trim` at each end is dealt with."""

    trim: float
    trims = True

    def interval(self, groups: Grouped) -> tuple[ByGroup, ByGroup]:
        return groups.centre, groups.centre


class Winsorized(_MeanOfMiddle):
    """The mean, with each tail capped."""

    def seen(self, groups: Grouped) -> Grouped:
        """The groups with y capped at the least and greatest values that survive trimming."""
        low, high = _edges(groups.in_runs(), self.trim)
        capped = Lazy(np.clip, groups.y, groups.spread(low), groups.spread(high))
        return groups.having(y=capped)


class Trimmed(_MeanOfMiddle):
    """The mean, with each tail dropped."""

    def seen(self, groups: Grouped) -> Grouped:
        """The groups without the share `trim` of their weight at each end.

        Where the cut falls within one value of y, its rows keep the rest of their weight.
        """
        runs = groups.in_runs()
        offsets = np.zeros(len(runs) + 1, np.int64)
        source_rows = scratch(len(runs.y), np.int64)
        y = scratch(len(runs.y))
        w = scratch(len(runs.y))
        edges = _edges(runs, self.trim)
        count = _trim(group_arrays(runs), self.trim, edges, (offsets, source_rows, y, w))
        survivors = Runs(offsets=offsets, y=y[:count], w=w[:count])
        if runs.c is None:
            return survivors
        # Even a column that repeats one value is written out, so that a long one goes to disk.
        written_out = chained(runs.c)
        return survivors.having(c=looked_up(written_out, source_rows[:count]))


def _edges(groups: Runs, trim: float) -> tuple[ByGroup, ByGroup]:
    """Each group's least and greatest y that survive trimming."""
    lower_quantiles, upper_quantiles = quantile.intervals(groups, [trim, 1 - trim])
    low, _ = upper_quantiles  # the first value past the lower cut
    _, high = lower_quantiles  # the first value that reaches the upper cut
    return np.minimum(low, high), np.maximum(low, high)  # they cross if trim is 1/2 to rounding


@kernel
def _trim(
    groups: GroupArrays,
    trim: float,
    edges: tuple[ByGroup, ByGroup],
    survivors: tuple[Offsets, ByRow, ByRow, ByRow],
) -> int:
    """Write the rows that lie within their group's edges into `survivors`, and count them."""
    offsets, y, w, totals = groups
    lows, highs = edges
    new_offsets, source_rows, new_y, new_w = survivors
    count = np.uint64(0)
    for group in range(len(totals)):
        start = np.uint64(offsets[group])
        end = np.uint64(offsets[group + 1])
        low = lows[group]
        high = highs[group]
        total = totals[group]
        cut = trim * total  # the weight to drop at each end
        negligible = TIE * total

        # The rows at an edge keep the share of their weight that lies inside the cut.
        under_low, at_low = weigh(y, w, start, end, low, BELOW)
        under_high, at_high = weigh(y, w, start, end, high, BELOW)
        low_share = high_share = 1.0
        if low < high and cut - under_low > negligible:
            low_share = max(under_low + at_low - cut, negligible) / at_low
        if low < high and under_high + at_high - (total - cut) > negligible:
            high_share = max(total - cut - under_high, negligible) / at_high

        for row in range(start, end):
            value = y[row]
            share = high_share if value == high else 1.0
            share = low_share if value == low else share
            weight = w[row] if len(w) else 1.0
            # The row is overwritten unless it survives, which avoids a branch.
            source_rows[count] = row
            new_y[count] = value
            new_w[count] = share * weight
            count += np.uint64((low <= value) & (value <= high))
        new_offsets[group + 1] = count
    return int(count)
