"""Weighted quantiles by selection."""

import math
from dataclasses import dataclass

import numpy as np

from polars_const.groups.columns import Array, Column, Lazy, scratch
from polars_const.groups.grouped import Grouped
from polars_const.groups.runs import Groups
from polars_const.jit import compensated_add, frozen, inner, kernel
from polars_const.rules import TIE
from polars_const.solvers.solver import Solver

FEW = 32  # rows. The kernel takes it as an argument: as a constant, it is unrolled, not vectorised


@dataclass(frozen=True)
class Quantile(Solver):
    q: float = 0.5

    def interval(self, groups: Grouped) -> tuple[Array, Array]:
        return interval(groups.in_runs(), self.q)


@dataclass(frozen=True)
class RelativeMedian(Solver):
    """The median under weights of w / |y|."""

    def interval(self, groups: Grouped) -> tuple[Array, Array]:
        return Quantile().interval(self._weighted(groups))

    def beyond(self, groups: Grouped, offset: Column) -> Array:
        return Quantile().beyond(self._weighted(groups), offset)

    def _weighted(self, groups: Grouped) -> Grouped:
        size = Lazy(np.abs, groups.y)
        least = groups.spread(groups.extent(size)[0])
        return groups.times(Lazy(np.divide, least, size)).rescaled()


def interval(groups: Groups, q: float) -> tuple[Array, Array]:
    """The least and greatest q-quantile of each group."""
    if groups.large:
        lower, upper = _by_selection(_shortlist(groups, q), q)
        if np.isfinite([lower, upper]).all():
            return lower, upper
    return _by_selection(groups, q)


def _by_selection(groups: Groups, q: float) -> tuple[Array, Array]:
    lower, upper = np.empty((2, len(groups)))
    spare_y = scratch(max(groups.sizes.max(), FEW))
    spare_w = scratch(0 if groups.w is None else len(spare_y))
    rows = frozen(groups.offsets), frozen(groups.y), frozen(groups.w)
    _select(*rows, frozen(groups.total), q, FEW, spare_y, spare_w, lower, upper)
    return lower, upper


def _shortlist(group: Groups, q: float) -> Groups:
    """The rows that a sample puts near the quantile, with the others merged into four rows.

    Those beyond the bracket go to ±inf, and those on its ends, which may be most, stay there.
    """
    count = int(len(group.y) ** (2 / 3))
    picks = np.random.default_rng(0).integers(len(group.y), size=count)
    weights = None if group.w is None else group.w[picks]
    sample = Groups(np.array([0, count]), group.y[picks], weights)
    margin = 2.5 / np.sqrt(count)  # five standard errors or more, for equal weights
    low = _by_selection(sample, q - margin)[0][0] if q > margin else -np.inf
    high = _by_selection(sample, q + margin)[1][0] if q + margin < 1 else np.inf

    def split(_: Array, y: Array, w: Array | None) -> tuple[Array, Array, Array]:
        inside, ends = np.flatnonzero((y > low) & (y < high)), np.empty(4)
        _weigh_ends(frozen(y), frozen(w), low, high, ends)
        return y[inside], np.ones(len(inside)) if w is None else w[inside], ends

    ys, ws, ends = zip(*group.in_pieces(split, group.y, group.w), strict=True)
    y = np.concatenate((*ys, [-np.inf, low, high, np.inf]))
    w = np.concatenate((*ws, [math.fsum(end) for end in zip(*ends, strict=True)]))
    return Groups(np.array([0, np.count_nonzero(w)]), y[w > 0], w[w > 0])


@kernel
def _weigh_ends(y: Array, w: Array, low: float, high: float, ends: Array) -> None:
    """The weight under `low`, at it, at `high` if that is another value, and over `high`."""
    start, end = np.uint64(0), np.uint64(len(y))
    ends[0], ends[1] = weigh(y, w, start, end, low, 1.0)
    ends[3], ends[2] = weigh(y, w, start, end, high, -1.0)
    ends[2] *= low < high


@kernel
def _select(
    offsets: Array, y: Array, w: Array, total: Array, q: float, few: int,
    ys: Array, ws: Array, lower: Array, upper: Array,
) -> None:  # fmt: skip
    """Quickselect on copies in `ys` and `ws`. An empty `w` means equal weights."""
    weighted = len(w) > 0
    state = np.uint64(len(y))
    for g in range(len(total)):
        first, last = (q - TIE) * total[g], (q + TIE) * total[g]
        start, size = np.uint64(offsets[g]), np.uint64(offsets[g + 1] - offsets[g])
        if size <= few and not weighted:
            lower[g], upper[g] = _by_rank(y, start, size, first, last, ys, few)
            continue
        # The first search ends on any minimiser. Where a tie leaves an end open, another follows.
        low_aim, high_aim = first, last
        need_lower = need_upper = reload = True
        n, before = size, 0.0
        while need_lower or need_upper:
            if reload:
                n, before, reload = size, 0.0, False
                for i in range(size):
                    ys[i] = y[start + i]
                for i in range(size if weighted else np.uint64(0)):
                    ws[i] = w[start + i]

            # Random pivots keep the time linear whatever the order of the rows.
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            a = ys[(state >> np.uint64(32)) * n >> np.uint64(32)]
            b = ys[(state << np.uint64(16) >> np.uint64(32)) * n >> np.uint64(32)]
            c = ys[(state << np.uint64(32) >> np.uint64(32)) * n >> np.uint64(32)]
            pivot = max(min(a, b), min(max(a, b), c))

            under, at = weigh(ys, ws, np.uint64(0), n, pivot, 1.0)
            under += before
            side = -1.0 if under > high_aim else 1.0 if under + at < low_aim else 0.0
            if side:
                n = _keep(ys, ws, n, pivot, side, weighted)
                before = under + at if side > 0 else before
                if n:
                    continue
            if low_aim == first:
                lower[g], need_lower = pivot, high_aim == last and under >= first and not side
            if high_aim == last:
                upper[g], need_upper = pivot, low_aim == first and under + at <= last and not side
            reload = low_aim == high_aim
            low_aim = high_aim = first if need_lower else last


@inner
def _by_rank(
    y: Array, start: np.uint64, size: np.uint64, first: float, last: float, ys: Array, few: int
) -> tuple[float, float]:
    """Compare all pairs, which for a few rows beats the branches of a search."""
    for j in range(np.uint64(few)):
        ys[j] = y[start + j] if j < size else np.inf
    lower = upper = -np.inf
    for i in range(size):
        value, under = ys[i], 0
        for j in range(np.uint64(few)):
            under += ys[j] < value
        lower = max(lower, value if under < first or not under else -np.inf)
        upper = max(upper, value if under <= last else -np.inf)
    return lower, upper


@inner
def weigh(
    y: Array, w: Array, start: np.uint64, end: np.uint64, pivot: float, sign: float
) -> tuple[float, float]:
    """The weight under the pivot (over it, if `sign` is -1) and at it.

    The sums are vectorised in short runs, and compensated across them.
    """
    if not len(w):
        less = same = 0
        for i in range(start, end):
            less += sign * y[i] < sign * pivot
            same += y[i] == pivot
        return float(less), float(same)
    under = at = under_lost = at_lost = 0.0
    for run in range(start, end, np.uint64(256)):
        run_under = run_at = 0.0
        for i in range(run, min(run + np.uint64(256), end)):
            weight = w[i]
            run_under += weight if sign * y[i] < sign * pivot else 0.0
            run_at += weight if y[i] == pivot else 0.0
        under, under_lost = compensated_add(under, under_lost, run_under)
        at, at_lost = compensated_add(at, at_lost, run_at)
    return under, at


@inner
def _keep(y: Array, w: Array, n: np.uint64, pivot: float, side: float, weighted: bool) -> np.uint64:
    """Move the rows on one side of the pivot to the front, without branches, and count them."""
    kept = np.uint64(0)
    for i in range(n):
        value = y[i]
        y[kept] = value
        if weighted:
            w[kept] = w[i]
        kept += np.uint64(side * value > side * pivot)
    return kept
