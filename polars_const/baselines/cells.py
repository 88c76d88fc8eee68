"""A cell is the rows of one group in one part. Its constant comes from the group's other cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple

import numpy as np

from polars_const.baselines.fitters import Estimates, Fitter, Values
from polars_const.groups.columns import (
    Array,
    Lazy,
    expanded,
    looked_up,
    offsets_of,
    pieces,
    scratch,
)
from polars_const.groups.grouped import Grouped
from polars_const.groups.runs import Groups, in_blocks, joined
from polars_const.groups.scattered import Scattered, sizes_of
from polars_const.groups.threads import in_threads
from polars_const.jit import frozen, inner, kernel

FAN = 4  # nodes that one node of the next tier stands for
FEW_PARTS = 16  # up to here, tiers would save less than they cost


class Tiers(NamedTuple):
    """The rows of nodes, as runs that may be empty. Tier t starts at node `starts[t]`.

    Tier 0 is the cells. Each later tier summarises the one before, so that any range of cells is
    a few nodes, and hundreds of parts cost little more than five.
    """

    starts: Array
    offsets: Array
    y: Array
    w: Array | None
    c: Array | None


@dataclass(frozen=True)
class Cells(Generic[Values]):
    """The cells of one level, in order of group and then part, with their rows or summaries."""

    fitter: Fitter[Values]
    group: Array
    part: Array
    groups: int
    parts: int
    rows: Scattered

    def whole(self) -> Estimates[Values]:
        """For each group, from all its rows."""
        if self.fitter.by_sums:
            rows = self.rows
            merged = Scattered(looked_up(self.group, rows.codes), self.groups, rows.y, rows.w)
            solved = (
                [x[filled] for x in self.fitter.solve(merged)]
                if (filled := merged.total > 0).any()
                else []
            )
            return Estimates(merged.total, self.fitter.values(solved, filled))
        _, offsets, y, w, c = self._tiers
        sizes = np.diff(offsets[self._firsts])
        runs = Groups(offsets_of(sizes[sizes > 0]), y, w, c)
        return self._estimates(runs.offsets, sizes > 0, runs.block)

    def held_out(self, plan: Array) -> Estimates[Values]:
        """For each cell, from its group's rows in the parts that the plan gives it."""
        tiers, nothing = self._tiers, np.empty(0)
        layout: Any = (
            *map(frozen, (self._firsts, self.group, self.part, plan, *tiers[:2])),
            self.parts,
        )
        source = frozen(tiers.y.astype(float, copy=False)), frozen(tiers.w), frozen(tiers.c)
        sizes, no_codes = np.empty(len(self.group), np.int64), np.empty(0, np.uint32)

        def count(cells: slice) -> None:
            wanted = np.arange(cells.start, cells.stop)
            _gather(layout, wanted, source, (nothing, nothing, nothing), no_codes, sizes[cells])

        in_threads(count, pieces(0, len(sizes)))
        filled = sizes > 0
        wanted = np.flatnonzero(filled)
        offsets = offsets_of(sizes[wanted])

        def gathered(first: int, end: int) -> Grouped:
            size = offsets[end] - offsets[first]
            y, w, c = (scratch(size if len(column) else 0) for column in source)
            codes = np.empty(size, np.uint32) if self.fitter.by_sums else no_codes
            _gather(layout, wanted[first:end], source, (y, w, c), codes, sizes[:0])
            columns = y, w if len(w) else None, c if len(c) else None
            if self.fitter.by_sums:
                return Scattered(codes, end - first, *columns)
            return Groups(offsets[first : end + 1] - offsets[first], *columns)

        return self._estimates(offsets, filled, gathered)

    def _estimates(
        self, offsets: Array, filled: Array, block: Callable[[int, int], Grouped]
    ) -> Estimates[Values]:
        def solve(first: int, end: int) -> Sequence[Array]:
            groups = block(first, end)
            return [groups.total, *self.fitter.solve(groups)]

        weight, *solved = joined(in_blocks(offsets, solve)) or [np.empty(0)]
        return Estimates(expanded(weight, filled, 0), self.fitter.values(solved, filled))

    @cached_property
    def _firsts(self) -> Array:
        """Where each group's cells start."""
        return offsets_of(sizes_of(self.group, self.groups))

    @cached_property
    def _tiers(self) -> Tiers:
        rows = self.rows
        if not self.fitter.summarises:
            columns = rows.runs.arranged(rows.y, rows.w, rows.c)
            return Tiers(np.zeros(1, np.int64), rows.runs.offsets, *columns)
        tiers = [rows]
        while self.parts > FEW_PARTS and FAN ** len(tiers) < self.parts:
            below = tiers[-1]
            nodes = Lazy(lambda codes: codes // FAN, below.codes)
            tiers.append(
                self.fitter.summary(Scattered(nodes, len(below) // FAN + 1, below.y, below.w))
            )
        sizes = np.concatenate([sizes_of(tier.codes, len(tier)) for tier in tiers])
        y, w = joined([(tier.y[:], tier.w[:]) for tier in tiers if tier.w is not None])
        return Tiers(offsets_of(np.array([*map(len, tiers)]))[:-1], offsets_of(sizes), y, w, None)


Columns = tuple[Array, Array, Array]


@kernel
def _gather(
    layout: tuple[Array, Array, Array, Array, Array, Array, int],
    cells: Array, source: Columns, result: Columns, codes: Array, sizes: Array,
) -> None:  # fmt: skip
    """Copy the rows that each cell is fitted on, or only count them if `sizes` is not empty."""
    firsts, group, part, plan, starts, offsets, parts = layout
    n = 0
    for j, cell in enumerate(cells):
        first, end, before = firsts[group[cell]], firsts[group[cell] + 1], n
        for r in range(plan.shape[1]):
            a = _reaching(part, first, end, plan[part[cell], r, 0], parts)
            b = _reaching(part, first, end, plan[part[cell], r, 1], parts)
            tier = 0
            while tier + 1 < len(starts) and (a + FAN - 1) // FAN < b // FAN:
                base, up_a, up_b = starts[tier], (a + FAN - 1) // FAN, b // FAN
                n = _copy(offsets[base + a], offsets[base + up_a * FAN], n, source, result)
                n = _copy(offsets[base + up_b * FAN], offsets[base + b], n, source, result)
                a, b, tier = up_a, up_b, tier + 1
            n = _copy(offsets[starts[tier] + a], offsets[starts[tier] + b], n, source, result)
        if len(sizes):
            sizes[j] = n - before
        for i in range(before, n if len(codes) else 0):
            codes[i] = j


@inner
def _reaching(part: Array, first: int, end: int, wanted: int, parts: int) -> int:
    """The first of a group's cells whose part is at least the wanted one."""
    low, high = max(first, end - (parts - wanted)), min(end, first + wanted)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if part[np.uint64(middle)] < wanted else (low, middle)
    return low


@inner
def _copy(start: int, stop: int, n: int, source: Columns, result: Columns) -> int:
    at, to, size = np.uint64(start), np.uint64(n), np.uint64(max(stop - start, 0))
    for k in range(3):
        column, copy = source[k], result[k]
        for i in range(size if len(copy) else np.uint64(0)):
            copy[to + i] = column[at + i]
    return n + int(size)
