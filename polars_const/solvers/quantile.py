"""Weighted quantiles by selection."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from polars_const.groups.columns import Array, Column, Lazy, scratch
from polars_const.groups.grouped import Grouped
from polars_const.groups.runs import Runs
from polars_const.solvers import selection
from polars_const.solvers.selection import FEW
from polars_const.solvers.solver import Solver
from polars_const.support.jit import frozen
from polars_const.support.threads import in_threads


@dataclass(frozen=True)
class Quantile(Solver):
    """The weighted quantile at level q, for a loss that is linear on each side of its constant."""

    q: float = 0.5

    def interval(self, groups: Grouped) -> tuple[Array, Array]:
        lower, upper = intervals(groups.in_runs(), [self.q])[:, 0]
        return lower, upper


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
        factor = Lazy(np.divide, least, size)  # at most 1, where 1 / |y| might overflow
        w = factor if groups.w is None else Lazy(np.multiply, groups.w, factor)
        return groups.having(w=w).rescaled()


def intervals(groups: Runs, levels: Sequence[float]) -> Array:
    """The least and the greatest quantile, as [end, level, group]."""
    if not groups.large:
        return _by_selection(groups, levels)
    shortlists = zip(_shortlists(groups, levels), levels, strict=True)
    # An infinite end means that the sample misled us, and the quantile is outside its shortlist.
    ends = np.hstack(in_threads(lambda each: _by_selection(each[0], [each[1]]), [*shortlists]))
    return ends if np.isfinite(ends).all() else _by_selection(groups, levels)


def one_sided(groups: Runs, c: Array) -> Array:
    """The weighted sums of residuals over and under `c[level, group]`, as [side, level, group].

    A loss that is linear on each side of its constant needs no more than these.
    """

    def add_up(offsets: Array, y: Array, w: Array | None) -> Array:
        sums = np.zeros((2, *c.shape))
        selection.one_sided(frozen(offsets), frozen(y), frozen(w), frozen(c), sums)
        return sums

    return reduce(np.add, groups.in_pieces(add_up, groups.y, groups.w))


def _by_selection(groups: Runs, levels: Sequence[float]) -> Array:
    """`intervals`, by the kernels that read every row."""
    rising, order = np.unique(levels, return_inverse=True)
    ends, longest = np.empty((2, len(rising), len(groups))), groups.sizes.max()
    few = FEW * min(len(rising), 3)  # the levels share the pairs, so these pay for more rows

    def spare() -> tuple[Array, Array]:
        size = max(longest, 2 * few)
        return scratch(size), scratch(2 * few if groups.w is None else size)

    rows = frozen(groups.offsets), frozen(groups.y), frozen(groups.w), frozen(groups.total)
    if len(rising) > 2 and len(groups.y) > few * len(groups):
        stack = np.empty((len(rising) + 2, 6))
        selection.select_many(*rows, rising, FEW, spare(), spare(), stack, ends)
    else:
        selection.select(*rows, rising, few, spare(), ends)
    return ends if np.array_equal(rising, levels) else ends[:, order]


def _shortlists(group: Runs, levels: Sequence[float]) -> list[Runs]:
    """For each level, a short group that most likely has the quantile of one large group.

    A sample gives two values that bracket the quantile, and the rows between them are kept. All
    other rows are merged into four: at -inf, at each end of the bracket, and at +inf.
    """
    count = int(len(group.y) ** (2 / 3))
    picks = np.random.default_rng(0).integers(len(group.y), size=count)
    weights = None if group.w is None else group.w[picks]
    sample = Runs(np.array([0, count]), group.y[picks], weights)
    q = np.array(levels)
    margin = 5 * np.sqrt((q * (1 - q) + 5 / count) / count)  # standard errors, for equal weights
    found = _by_selection(sample, np.clip([*q - margin, *q + margin], 0, 1).tolist())
    lows = np.where(q > margin, found[0, : len(q), 0], -np.inf)
    highs = np.where(q + margin < 1, found[1, len(q) :, 0], np.inf)

    def split(_: Array, y: Array, w: Array | None) -> list[tuple[Array, Array, Array]]:
        """For each level, the y and w of a piece's rows in the bracket, and the four weights."""
        parts, inside = [], np.empty(len(y), bool)
        for low, high in zip(lows, highs, strict=True):
            ends = np.zeros((len(y) // 2048 + 1, 4))
            selection.weigh_ends(frozen(y), frozen(w), low, high, ends, inside)
            rows = np.flatnonzero(inside)
            parts.append((y[rows], np.ones(len(rows)) if w is None else w[rows], ends))
        return parts

    shortlists = []
    by_piece = group.in_pieces(split, group.y, group.w)
    for low, high, *parts in zip(lows, highs, *by_piece, strict=True):
        ys, ws, ends = zip(*parts, strict=True)
        weight = np.ascontiguousarray(np.concatenate(ends).T).sum(axis=1)  # pairwise
        y = np.concatenate((*ys, np.array([-np.inf, low, high, np.inf])[weight > 0]))
        w = np.concatenate((*ws, weight[weight > 0]))
        shortlists.append(Runs(np.array([0, len(y)]), y, w))
    return shortlists
