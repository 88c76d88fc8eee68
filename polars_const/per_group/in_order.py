"""The best constant of each window of some rows in time order, under a loss of numbers.

Rolling windows, forward blocks and the cutoffs of a backtest are all solved here. Means, extremes
and quantiles share their work between windows. Other losses solve a copy of each window.
"""

from dataclasses import dataclass

import numpy as np

from polars_const.catalogue import Loss
from polars_const.groups.columns import Array, ByRow, Lazy, expanded, stored
from polars_const.groups.runs import Runs
from polars_const.per_group import numeric
from polars_const.solvers.quantile import Quantile, RelativeMedian
from polars_const.solvers.ranges import quantiles
from polars_const.solvers.ranges.sums import SumTree
from polars_const.solvers.ranges.windows import ByWindow, Windows
from polars_const.solvers.solver import OfMoments, between
from polars_const.support import threads

# Shared work is not rescaled for each window. Within these factors of 1, no sum of w, of w * y or
# of w / |y| overflows or vanishes. A window with a row beyond them is solved by itself.
MODERATE_Y = 1e180
MODERATE_WEIGHT = 1e100

# What sharing a quickselect costs for each row and for each window, measured in rows that could be
# copied and solved in the same time. So five folds, or windows of 20 rows, are quicker copied.
SHARING_COST_PER_ROW = 5
SHARING_COST_PER_WINDOW = 15


@dataclass(frozen=True, kw_only=True)
class _Moderate:
    """The rows, with a y and a weight of 1 in place of each that is `extreme` or not finite."""

    y: ByRow
    w: ByRow | None
    extreme: ByRow


class NumbersInOrder:
    """Rows that all count, with what can be prepared once for any windows of them."""

    def __init__(self, loss: Loss, y: ByRow, w: ByRow | None) -> None:
        self._loss = loss
        self._solver = numeric.defined(loss).solver
        self._y = y
        self._w = w

    def best(self, windows: Windows) -> ByWindow:
        """Each window's best constant; NaN if it is empty, or holds a y that is not finite."""
        constants = self._shared(windows)
        if constants is None:
            return self._one_by_one(windows)
        extreme = windows.holding(self._moderate.extreme)
        if extreme.any():
            undefined = windows.holding(~np.isfinite(self._y))
            constants[undefined] = np.nan
            redone = extreme & ~undefined
            constants[redone] = self._one_by_one(windows.only(redone))
        return constants

    def _shared(self, windows: Windows) -> ByWindow | None:
        """The constants of the moderate rows, or None if the windows have no work to share."""
        if isinstance(self._solver, OfMoments):
            with np.errstate(all="ignore"):
                return self._solver.of(self._sum_tree.sums(windows))
        sharing_cost = SHARING_COST_PER_ROW * len(self._y) + SHARING_COST_PER_WINDOW * len(windows)
        if windows.sizes.sum() <= sharing_cost:
            return None
        if isinstance(self._solver, Quantile):
            return self._quantiles(windows, self._moderate.w, self._solver.q)
        if isinstance(self._solver, RelativeMedian):
            return self._quantiles(windows, self._relative_weights, 0.5)
        return None

    def _quantiles(self, windows: Windows, w: ByRow | None, q: float) -> ByWindow:
        """The midpoint of each window's quantiles, for the moderate rows under these weights."""
        least, greatest = quantiles.intervals(windows, self._moderate.y, w, q)
        return stored(Lazy(between, least, greatest))

    def _one_by_one(self, windows: Windows) -> ByWindow:
        """The constants, from a fresh solve of each window."""

        def solve(groups: Runs) -> Array:
            return numeric.best(self._loss, groups)

        with threads.alone(self._solver.calls_polars):
            by_block = windows.solve_copies(solve, self._y, self._w)
        solved = np.concatenate([np.empty(0), *by_block])
        return expanded(solved, windows.sizes > 0)

    @threads.cached_property
    def _moderate(self) -> _Moderate:
        y = self._y
        w = self._w
        extreme = stored(Lazy(lambda y: _is_beyond(np.abs(y), MODERATE_Y), y))
        if w is not None:
            extreme |= stored(Lazy(lambda w: _is_beyond(w, MODERATE_WEIGHT), w))
        if extreme.any():
            y = stored(Lazy(_or_one, y, extreme))
            w = None if w is None else stored(Lazy(_or_one, w, extreme))
        return _Moderate(y=y, w=w, extreme=extreme)

    @threads.cached_property
    def _relative_weights(self) -> ByRow:
        rows = self._moderate
        size = Lazy(np.abs, rows.y)
        if rows.w is None:
            return stored(Lazy(np.reciprocal, size))
        return stored(Lazy(np.divide, rows.w, size))

    @threads.cached_property
    def _sum_tree(self) -> SumTree:
        y = self._moderate.y
        w = self._moderate.w
        if w is None:
            return SumTree(np.ones(len(y)), y, (y, y))
        return SumTree(w, w * y, (y, y))


def _is_beyond(size: Array, factor: float) -> Array:
    """Whether each size is NaN, or is neither 0 nor within this factor of 1."""
    within = (size > 1 / factor) & (size < factor)
    return np.asarray(~within & (size != 0))


def _or_one(values: Array, extreme: Array) -> Array:
    return np.where(extreme, 1.0, values)
