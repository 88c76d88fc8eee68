"""Weighted quantiles, and the solvers whose best constant is one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from polars_const.groups.columns import Array, ByGroup, ByRow, Column, Lazy, Offsets, scratch
from polars_const.groups.grouped import Grouped
from polars_const.groups.runs import Runs
from polars_const.solvers import multiselect, selection, shortlists
from polars_const.solvers.selection import FEW, LOWER, UPPER, Buffers
from polars_const.solvers.solver import Solver
from polars_const.support.jit import frozen, kernel
from polars_const.support.threads import in_threads

MANY_LEVELS = 3  # from this many, the levels gain by sharing the splits of a group's rows
BATCH = 2048  # rows that stay in the nearest cache while they are read for each level


@dataclass(frozen=True)
class Quantile(Solver):
    """The weighted quantile at level q, for a loss that is linear on each side of its constant."""

    q: float = 0.5

    def interval(self, groups: Grouped) -> tuple[ByGroup, ByGroup]:
        [lower], [upper] = intervals(groups.in_runs(), [self.q])
        return lower, upper


@dataclass(frozen=True)
class RelativeMedian(Solver):
    """The median under weights of w / |y|, which minimises the relative error."""

    def interval(self, groups: Grouped) -> tuple[ByGroup, ByGroup]:
        return Quantile().interval(self._reweighted(groups))

    def beyond(self, groups: Grouped, offset: Column) -> ByGroup:
        return Quantile().beyond(self._reweighted(groups), offset)

    def _reweighted(self, groups: Grouped) -> Grouped:
        size = Lazy(np.abs, groups.y)
        least_size, _ = groups.extent(size)
        # This factor is at most 1, where 1 / |y| might overflow.
        factor = Lazy(np.divide, groups.spread(least_size), size)
        w = factor if groups.w is None else Lazy(np.multiply, groups.w, factor)
        return groups.having(w=w).rescaled()


def intervals(groups: Runs, levels: Sequence[float]) -> Array:
    """Each group's lower and upper quantile at each level, as [LOWER or UPPER, level, group]."""
    if groups.large:
        ends = _by_shortlists(groups, levels)
        if np.isfinite(ends).all():  # or else the sample misled us
            return ends
    return _by_selection(groups, levels)


def _by_selection(groups: Runs, levels: Sequence[float]) -> Array:
    """`intervals`, by the kernels that search all the rows."""
    rising, place_of_level = np.unique(levels, return_inverse=True)
    # The levels share the comparison of a short group's pairs, which then pays for more rows.
    few = FEW * min(len(rising), MANY_LEVELS)

    def buffers() -> Buffers:
        for_pairs = 2 * few
        size = max(groups.sizes.max(), for_pairs)
        return scratch(size), scratch(for_pairs if groups.w is None else size)

    arrays = selection.group_arrays(groups)
    ends = np.empty((2, len(rising), len(groups)))
    groups_are_long = len(groups.y) > few * len(groups)
    if len(rising) >= MANY_LEVELS and groups_are_long:
        stack = multiselect.empty_stack(len(rising))
        multiselect.select_many(arrays, rising, FEW, buffers(), buffers(), stack, ends)
    else:
        selection.select(arrays, rising, few, buffers(), ends)
    if np.array_equal(rising, levels):
        return ends
    return ends[:, place_of_level]


def _by_shortlists(group: Runs, levels: Sequence[float]) -> Array:
    """`intervals` of one large group, from a shortlist for each level. A miss is infinite."""
    sample = shortlists.sample_of(group)
    q = np.array(levels)
    margin = shortlists.margins(q, len(sample.y))
    outer_levels = np.clip(np.concatenate([q - margin, q + margin]), 0, 1)
    of_sample = _by_selection(sample, outer_levels.tolist()).squeeze(axis=2)
    lows, _ = np.split(of_sample[LOWER], 2)
    _, highs = np.split(of_sample[UPPER], 2)
    # Near an end, the group may have values beyond all those of the sample.
    lows = np.where(q > margin, lows, -np.inf)
    highs = np.where(q + margin < 1, highs, np.inf)
    by_level = shortlists.shortlists(group, lows, highs)

    def select(level: int) -> Array:
        return _by_selection(by_level[level], [levels[level]])

    return np.concatenate(in_threads(select, range(len(levels))), axis=1)


def one_sided(groups: Runs, constants: Array) -> tuple[Array, Array]:
    """The weighted sums of the positive residuals, and of the negative ones, as [level, group].

    The residuals are taken from `constants[level, group]`. These two sums give the score under any
    loss that is linear on each side of its constant.
    """

    def sum_piece(offsets: Offsets, y: ByRow, w: ByRow | None) -> Array:
        over = np.zeros(constants.shape)
        under = np.zeros(constants.shape)
        _sum_sides(frozen(offsets), frozen(y), frozen(w), frozen(constants), (over, under))
        return np.array([over, under])

    over, under = reduce(np.add, groups.in_pieces(sum_piece, groups.y, groups.w))
    return over, under


@kernel
def _sum_sides(
    offsets: Offsets, y: ByRow, w: ByRow, constants: Array, sums: tuple[Array, Array]
) -> None:
    """Add to the two arrays of `one_sided`. An empty `w` means that there are no weights."""
    sums_over, sums_under = sums
    for group in range(len(offsets) - 1):
        start = np.uint64(offsets[group])
        end = np.uint64(offsets[group + 1])
        for batch in range(start, end, np.uint64(BATCH)):
            batch_end = min(batch + np.uint64(BATCH), end)
            for level in range(len(constants)):
                constant = constants[level, group]
                over = under = 0.0
                for row in range(batch, batch_end):
                    weight = w[row] if len(w) else 1.0
                    residual = (y[row] - constant) * weight
                    over += residual if residual > 0 else 0.0
                    under += residual if residual < 0 else 0.0
                sums_over[level, group] += over
                sums_under[level, group] += under
