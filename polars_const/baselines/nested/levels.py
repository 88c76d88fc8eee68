"""Estimate each cell of one level from its group's other folds: by sums, or on copies of rows.

Nothing is ever subtracted from a total, so held-out rows leave no trace in its rounding. (A
target of times is the exception: it is first measured from the earliest of all rows.)
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Protocol

import numpy as np

from polars_const.baselines.nested.fitters import Fitter, NumberFitter, Values
from polars_const.groups import moments
from polars_const.groups.columns import Array, expanded, looked_up, offsets_of, pieces, scratch
from polars_const.groups.moments import Moments
from polars_const.groups.runs import Runs, in_blocks, joined
from polars_const.groups.scattered import Scattered
from polars_const.splits.cells import Cells, Sources, source_cells, source_ranges
from polars_const.splits.fold_sets import FoldSets
from polars_const.support.jit import frozen, kernel
from polars_const.support.threads import cached_property, in_threads

CELLS_AT_ONCE = 1 << 15  # few enough for their moments to stay in cache


class Estimates(NamedTuple, Generic[Values]):
    """For each cell, the weight of the rows that it is fitted on, and their unblended constant."""

    weight: Array
    values: Values


class Level(Protocol[Values]):
    """The cells that the first few keys make, and what is known of their rows.

    Attributes:
        rows: The rows by cell, or a few stand-ins per cell that rank any constants as they do.
    """

    cells: Cells
    rows: Scattered

    def merged(self, parent: Array, cells: Cells) -> "Level[Values]":
        """The level above, given its cells and which of them holds each cell of this level."""

    def estimates(self, fitted_on: FoldSets) -> Estimates[Values]:
        """Each cell's estimate, from its group's rows in the folds that its fold is fitted on."""

    def in_sample(self) -> Values:
        """Each group's unblended value from its rows in all folds."""


def level_of(fitter: Fitter[Values], cells: Cells, rows: Scattered) -> Level[Values]:
    """The level of these cells, from the rows by cell."""
    if isinstance(fitter, NumberFitter) and fitter.by_moments:
        return _Summed(fitter, cells, rows.moments)  # type: ignore[return-value]
    return _Copied(fitter, cells, fitter.stand_ins(rows))


@dataclass
class _Summed:
    """For means and extremes, whose moments add up with no second look at a row."""

    fitter: NumberFitter
    cells: Cells
    moments: Moments

    @cached_property
    def rows(self) -> Scattered:
        return self.fitter.stand_ins(self.moments)

    def merged(self, parent: Array, cells: Cells) -> "_Summed":
        return _Summed(self.fitter, cells, self.moments.merged(parent, len(cells)))

    def estimates(self, fitted_on: FoldSets) -> Estimates[Array]:
        sources, (weight, values) = self.cells.sources(fitted_on), np.empty((2, len(self.cells)))

        def solve(cells: slice) -> None:
            found = Moments(moments.empty(cells.stop - cells.start), self.moments.weighted)
            _add_up(sources, cells.start, self.moments.table, moments.empty(1)[0], found.table)
            weight[cells], values[cells] = found.total, self.fitter.of_moments(found)

        in_threads(solve, pieces(0, len(weight), CELLS_AT_ONCE))
        return Estimates(weight, values)

    def in_sample(self) -> Array:
        return self.fitter.of_moments(self.moments.merged(self.cells.group, self.cells.groups))


@kernel
def _add_up(sources: Sources, first: int, table: Array, running: Array, result: Array) -> None:
    """Write the moments that each cell from `first` on is fitted on, given each cell's own.

    A cell's first range of cells mostly extends that of the cell before, as when time goes
    forward. So `running` keeps the moments of that range, which is `start` to `stop`.
    """
    start = stop = -1
    for j in range(len(result)):
        row, (first_range, end_range) = result[j], source_ranges(sources, first + j)
        moments.clear(row)
        for index in range(first_range, end_range):
            low, high = source_cells(sources, first + j, index)
            if index > first_range:
                for cell in range(np.uint64(low), np.uint64(high)):
                    moments.include(row, table[cell])
                continue
            if low != start or high < stop:
                moments.clear(running)
                start = stop = low
            for cell in range(np.uint64(stop), np.uint64(high)):
                moments.include(running, table[cell])
            stop = high
            for column in range(len(row)):
                row[column] = running[column]


@dataclass
class _Copied(Generic[Values]):
    """For the other solvers, which are handed a copy of the rows that each cell is fitted on."""

    fitter: Fitter[Values]
    cells: Cells
    rows: Scattered

    def merged(self, parent: Array, cells: Cells) -> Level[Values]:
        rows = replace(self.rows, codes=looked_up(parent, self.rows.codes), count=len(cells))
        return level_of(self.fitter, cells, rows)

    def estimates(self, fitted_on: FoldSets) -> Estimates[Values]:
        sources, first_row = self.cells.sources(fitted_on), frozen(self.rows.sort.offsets)
        runs, sizes = self.rows.in_runs(), np.empty(len(self.cells), np.int64)
        columns = [None if x is None else frozen(x[:]) for x in (runs.y, runs.w, runs.c)]
        in_threads(lambda x: _count(sources, x.start, first_row, sizes[x]), pieces(0, len(sizes)))
        filled = np.flatnonzero(sizes)
        offsets = offsets_of(sizes[filled])

        def solve(first: int, end: int) -> Sequence[Array]:
            def copied(column: Array) -> Array:
                copy = scratch(offsets[end] - offsets[first], column.dtype)
                _copy(sources, filled[first:end], first_row, column, copy)
                return copy

            y, w, c = (x if x is None else copied(x) for x in columns)
            assert y is not None
            groups = Runs(offsets[first : end + 1] - offsets[first], y, w, c)
            return [groups.total, *self.fitter.solve(groups)]

        weight, *solved = joined(in_blocks(offsets, solve)) or [np.empty(0)]
        return Estimates(expanded(weight, sizes > 0, 0), self.fitter.values(solved, sizes > 0))

    def in_sample(self) -> Values:
        sizes = np.bincount(self.cells.group, np.diff(self.rows.sort.offsets), self.cells.groups)
        groups = replace(self.rows.in_runs(), offsets=offsets_of(sizes[sizes > 0]))
        return self.fitter.values(groups.solve(self.fitter.solve), sizes > 0)


@kernel
def _count(sources: Sources, first: int, first_row: Array, sizes: Array) -> None:
    """Write how many rows each cell from `first` on is fitted on."""
    for j in range(len(sizes)):
        sizes[j] = 0
        for index in range(*source_ranges(sources, first + j)):
            low, high = source_cells(sources, first + j, index)
            sizes[j] += first_row[high] - first_row[low]


@kernel
def _copy(sources: Sources, cells: Array, first_row: Array, column: Array, copy: Array) -> None:
    """Copy the rows of a column that these cells are fitted on, one cell after another."""
    done = np.uint64(0)
    for cell in cells:
        for index in range(*source_ranges(sources, cell)):
            low, high = source_cells(sources, cell, index)
            start, size = np.uint64(first_row[low]), np.uint64(first_row[high] - first_row[low])
            for i in range(size):
                copy[done + i] = column[start + i]
            done += size
