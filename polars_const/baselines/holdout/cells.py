"""A cell is the rows of one group in one part. Its constant comes from the group's other cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple

import numpy as np

from polars_const.baselines.holdout import levels as ranges
from polars_const.baselines.holdout.fitters import Estimates, Fitter, NumberFitter, Values
from polars_const.baselines.holdout.levels import Grid
from polars_const.groups import moments
from polars_const.groups.columns import (
    Array,
    Column,
    Lazy,
    expanded,
    looked_up,
    offsets_of,
    pieces,
    scratch,
)
from polars_const.groups.moments import Moments
from polars_const.groups.runs import Groups, in_blocks, joined
from polars_const.groups.scattered import Scattered, sizes_of
from polars_const.groups.threads import in_threads
from polars_const.jit import frozen

MERGED_AT_ONCE = 1 << 15  # cells, whose moments then stay in cache


@dataclass(frozen=True)
class Cells(ABC, Generic[Values]):
    """The cells of one level, in order of group and then part."""

    fitter: Fitter[Values]
    grid: Grid

    @cached_property
    @abstractmethod
    def rows(self) -> Scattered:
        """The rows, or the summaries that stand for them, by cell."""

    @abstractmethod
    def merged(self, parent: Array, grid: Grid) -> "Cells[Values]":
        """The level above, given the cell there of each cell here."""

    @abstractmethod
    def whole(self) -> Estimates[Values]:
        """For each group, from its rows in all parts."""

    @abstractmethod
    def held_out(self, plan: Array) -> Estimates[Values]:
        """For each cell, from its group's rows in the parts that the plan gives it."""


def cells_of(fitter: Fitter[Values], grid: Grid, rows: Scattered) -> Cells[Values]:
    if isinstance(fitter, NumberFitter) and fitter.by_moments:
        return SummedCells(fitter, grid, rows.moments)  # type: ignore[return-value]
    rows = fitter.summary(rows) if fitter.summarises else rows
    return RowCells(fitter, grid, rows, np.arange(len(rows), dtype=np.uint32))


@dataclass(frozen=True)
class SummedCells(Cells[Array]):
    """For means and extremes, whose sums merge with no second look at a row."""

    fitter: NumberFitter
    moments: Moments

    @cached_property
    def rows(self) -> Scattered:
        return self.fitter.stand_ins(self.moments)

    def merged(self, parent: Array, grid: Grid) -> "SummedCells":
        return SummedCells(self.fitter, grid, self.moments.merged(parent, len(grid.group)))

    def whole(self) -> Estimates[Array]:
        groups = self.moments
        if self.grid.parts > 1:
            groups = groups.merged(self.grid.group, self.grid.groups)
        return Estimates(groups.total, self.fitter.of_moments(groups))

    def held_out(self, plan: Array) -> Estimates[Array]:
        expands = ranges.expanding(plan)
        running = np.count_nonzero(~expands & plan.any(axis=(1, 2))) <= ranges.FEW_PARTS
        starts, table = (np.zeros(1, np.int64), self.moments.table) if running else self._tiers
        layout, (weight, values) = self.grid.layout(plan, starts), np.empty((2, len(self.moments)))

        def solve(cells: slice) -> None:
            found = Moments(moments.empty(cells.stop - cells.start), self.moments.weighted)
            ranges.add_up(layout, expands, cells.start, table, ranges.room(), found.table)
            weight[cells], values[cells] = found.total, self.fitter.of_moments(found)

        in_threads(solve, pieces(0, len(weight), MERGED_AT_ONCE))
        return Estimates(weight, values)

    @cached_property
    def _tiers(self) -> tuple[Array, Array]:
        tiers = [self.moments]
        for _ in range(self.grid.tiers - 1):
            nodes = np.arange(len(tiers[-1]), dtype=np.uint32) // ranges.FAN
            tiers.append(tiers[-1].merged(nodes, len(nodes) // ranges.FAN + 1))
        table = np.concatenate([x.table for x in tiers]) if len(tiers) > 1 else tiers[0].table
        return offsets_of(np.array([*map(len, tiers)]))[:-1], table


class _Store(NamedTuple):
    """The rows of nodes, as runs that may be empty. Tier t starts at node `starts[t]`."""

    starts: Array
    offsets: Array
    y: Array
    w: Array | None
    c: Array | None


@dataclass(frozen=True)
class RowCells(Cells[Values]):
    """For the other solvers, which are handed a copy of the rows that each cell is fitted on."""

    source: Scattered  # by the cells of a level below, or of this one
    cell: Array  # the cell here of each of those

    @cached_property
    def rows(self) -> Scattered:
        if (count := len(self.grid.group)) == len(self.source) and (np.diff(self.cell) == 1).all():
            return self.source
        codes: Column = looked_up(self.cell, self.source.codes)
        return replace(self.source, codes=codes, count=count)

    def merged(self, parent: Array, grid: Grid) -> Cells[Values]:
        above = RowCells(self.fitter, grid, self.source, parent[self.cell])
        return cells_of(self.fitter, grid, above.rows) if self.fitter.summarises else above

    def whole(self) -> Estimates[Values]:
        _, offsets, y, w, c = self._store
        sizes = np.diff(offsets[self.grid.firsts])
        runs = Groups(offsets_of(sizes[sizes > 0]), y, w, c)
        return self._estimates(runs.offsets, sizes > 0, runs.block)

    def held_out(self, plan: Array) -> Estimates[Values]:
        store = self._store
        layout, runs = self.grid.layout(plan, store.starts), frozen(store.offsets)
        source = frozen(store.y.astype(float, copy=False)), frozen(store.w), frozen(store.c)
        sizes = np.empty(len(self.grid.group), np.int64)

        def count(cells: slice) -> None:
            ranges.count(layout, cells.start, runs, ranges.room(), sizes[cells])

        in_threads(count, pieces(0, len(sizes)))
        wanted = np.flatnonzero(sizes)
        offsets = offsets_of(sizes[wanted])

        def gathered(first: int, end: int) -> Groups:
            y, w, c = (scratch(offsets[end] - offsets[first] if len(x) else 0) for x in source)
            ranges.copy(layout, wanted[first:end], runs, ranges.room(), source, (y, w, c))
            own = offsets[first : end + 1] - offsets[first]
            return Groups(own, y, w if len(w) else None, c if len(c) else None)

        return self._estimates(offsets, sizes > 0, gathered)

    def _estimates(
        self, offsets: Array, filled: Array, block: Callable[[int, int], Groups]
    ) -> Estimates[Values]:
        def solve(first: int, end: int) -> Sequence[Array]:
            groups = block(first, end)
            return [groups.total, *self.fitter.solve(groups)]

        weight, *solved = joined(in_blocks(offsets, solve)) or [np.empty(0)]
        return Estimates(expanded(weight, filled, 0), self.fitter.values(solved, filled))

    @cached_property
    def _store(self) -> _Store:
        rows = self.rows
        if not self.fitter.summarises:
            columns = rows.runs.arranged(rows.y, rows.w, rows.c)
            return _Store(np.zeros(1, np.int64), rows.runs.offsets, *columns)
        tiers = [rows]
        for _ in range(self.grid.tiers - 1):
            below = tiers[-1]
            nodes = Lazy(lambda codes: codes // ranges.FAN, below.codes)
            above = replace(below, codes=nodes, count=len(below) // ranges.FAN + 1)
            tiers.append(self.fitter.summary(above))
        sizes = np.concatenate([sizes_of(tier.codes, len(tier)) for tier in tiers])
        y, w = joined([(tier.y[:], tier.w[:]) for tier in tiers if tier.w is not None])
        return _Store(offsets_of(np.array([*map(len, tiers)]))[:-1], offsets_of(sizes), y, w, None)
