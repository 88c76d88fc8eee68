"""Estimate each cell of one level from its group's rows in other folds.

A group's cells lie side by side in the order of their folds, and so do their rows. What a cell is
fitted on is therefore a window of cells or of rows, which `solvers/ranges/` solves.

Nothing is ever subtracted from a total, so held-out rows leave no trace in its rounding. (A
target of times is the exception: it is first measured from the earliest of all rows.)
"""

from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Protocol, cast

import numpy as np

from polars_const.baselines.nested.fitters import Fitter, NumberFitter, Values
from polars_const.groups.columns import Array, ByCell, expanded, looked_up, offsets_of, stored
from polars_const.groups.moments import Moments
from polars_const.groups.runs import Runs, joined
from polars_const.groups.scattered import Scattered
from polars_const.per_group.in_order import NumbersInOrder
from polars_const.solvers.ranges.sums import SumTree
from polars_const.solvers.ranges.windows import Windows
from polars_const.splits.cells import Cells
from polars_const.splits.fold_sets import FoldSets
from polars_const.support.threads import cached_property


class Estimates(NamedTuple, Generic[Values]):
    """For each cell, the weight of the rows that it is fitted on, and their unblended constant."""

    weight: ByCell
    values: Values


class Level(Protocol[Values]):
    """The cells that the first few keys make, and what is known of their rows.

    Attributes:
        rows: The rows by cell, or a few stand-ins per cell that rank any constants as they do.
    """

    cells: Cells
    rows: Scattered

    def merged(self, parent: ByCell, cells: Cells) -> "Level[Values]":
        """The level above, given its cells and which of them holds each cell of this level."""

    def estimates(self, fitted_on: FoldSets) -> Estimates[Values]:
        """Each cell's estimate, from its group's rows in the folds that its fold is fitted on."""

    def in_sample(self) -> Values:
        """Each group's unblended value from its rows in all folds."""


def level_of(fitter: Fitter[Values], cells: Cells, rows: Scattered) -> Level[Values]:
    """The level of these cells, from the rows by cell."""
    if isinstance(fitter, NumberFitter) and fitter.by_moments:
        level = _LevelOfSums(fitter=fitter, cells=cells, moments=rows.moments)
        return cast(Level[Values], level)
    return _LevelOfRows(fitter=fitter, cells=cells, rows=fitter.stand_ins(rows))


@dataclass(kw_only=True)
class _LevelOfSums:
    """For means and extremes, which need only each cell's moments, and no second look at a row."""

    fitter: NumberFitter
    cells: Cells
    moments: Moments

    @cached_property
    def rows(self) -> Scattered:
        return self.fitter.stand_ins(self.moments)

    def merged(self, parent: ByCell, cells: Cells) -> "_LevelOfSums":
        return replace(self, cells=cells, moments=self.moments.merged(parent, len(cells)))

    def estimates(self, fitted_on: FoldSets) -> Estimates[Array]:
        sources = self.cells.sources(fitted_on)
        sums = self._tree.sums(sources.windows)
        return Estimates(
            weight=expanded(sums.total, sources.is_fitted, 0),
            values=expanded(self.fitter.of_moments(sums), sources.is_fitted),
        )

    def in_sample(self) -> Array:
        by_group = self.moments.merged(self.cells.group, self.cells.groups)
        return self.fitter.of_moments(by_group)

    @cached_property
    def _tree(self) -> SumTree:
        return SumTree(self.moments.total, self.moments.sum, self.moments.span)


@dataclass(kw_only=True)
class _LevelOfRows(Generic[Values]):
    """For the other losses, which need the rows themselves, sorted by cell."""

    fitter: Fitter[Values]
    cells: Cells
    rows: Scattered

    def merged(self, parent: ByCell, cells: Cells) -> Level[Values]:
        parent_of_row = looked_up(parent, self.rows.codes)
        rows = replace(self.rows, codes=parent_of_row, count=len(cells))
        return level_of(self.fitter, cells, rows)

    def estimates(self, fitted_on: FoldSets) -> Estimates[Values]:
        sources = self.cells.sources(fitted_on)
        row_windows = sources.windows.expanded(self.rows.sort.offsets)
        if self.rows.w is None:
            weight = row_windows.sizes.astype(float)
        else:
            weight = self._weight_tree.sums(sources.windows).total
        return Estimates(
            weight=expanded(weight, sources.is_fitted, 0),
            values=self._values(row_windows, sources.is_fitted),
        )

    def in_sample(self) -> Values:
        sizes = np.bincount(self.cells.group, self._cell_sizes, self.cells.groups)
        has_rows = sizes > 0
        groups = replace(self._runs, offsets=offsets_of(sizes[has_rows]))
        return self.fitter.values(groups.solve(self.fitter.solve), has_rows)

    def _values(self, windows: Windows, is_fitted: ByCell) -> Values:
        """The value of each cell, given the window of rows of each that `is_fitted`."""
        if isinstance(self.fitter, NumberFitter):
            return cast(Values, expanded(self._numbers.best(windows), is_fitted))
        runs = self._runs
        offset = None if runs.c is None else stored(runs.c)
        by_block = windows.solve_copies(self.fitter.solve, runs.y, runs.w, offset)
        has_rows = expanded(windows.sizes > 0, is_fitted, False)
        return self.fitter.values(joined(by_block), has_rows)

    @property
    def _runs(self) -> Runs:
        """The cells that have rows."""
        return self.rows.in_runs()

    @property
    def _cell_sizes(self) -> ByCell:
        return np.diff(self.rows.sort.offsets)

    @cached_property
    def _numbers(self) -> NumbersInOrder:
        return NumbersInOrder(self.fitter.loss, self._runs.y, self._runs.w)

    @cached_property
    def _weight_tree(self) -> SumTree:
        has_rows = self._cell_sizes > 0
        cell_weight = np.zeros(len(self.cells))
        if has_rows.any():
            cell_weight[has_rows] = self._runs.total
        return SumTree.of_weights(cell_weight)
