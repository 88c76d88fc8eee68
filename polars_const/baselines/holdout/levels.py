"""Find the cells that a plan gives each cell, and count, copy or add up what they hold.

Tier 0 is the cells. A node of each later tier stands for `FAN` nodes of the one before, so that any
range of cells is a few nodes, and hundreds of parts cost little more than five. Nothing is ever
subtracted, so the rows that are held out leave no trace, not even in rounding.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from polars_const.groups import moments
from polars_const.groups.columns import Array, offsets_of
from polars_const.groups.scattered import sizes_of
from polars_const.jit import frozen, kernel, strict

FAN = 4
FEW_PARTS = 16  # up to here, tiers would save less than they cost

Layout: TypeAlias = tuple[Array, Array, Array, Array, Array]
Columns: TypeAlias = tuple[Array, Array, Array]


@dataclass(frozen=True)
class Grid:
    """The group and the part of each cell, in that order, and how many of each there are."""

    group: Array
    part: Array
    groups: int
    parts: int

    @staticmethod
    def full(groups: int, parts: int) -> "Grid":
        """With a cell for every pair, whether it has rows or not."""
        group, part = np.arange(groups, dtype=np.uint32), np.arange(parts, dtype=np.uint32)
        return Grid(group.repeat(parts), np.tile(part, groups), groups, parts)

    @cached_property
    def firsts(self) -> Array:
        """Where each group's cells start."""
        if len(self.group) == self.groups * self.parts:
            return np.arange(self.groups + 1) * self.parts
        return offsets_of(sizes_of(self.group, self.groups))

    @property
    def tiers(self) -> int:
        return 1 if self.parts <= FEW_PARTS else math.ceil(math.log(self.parts, FAN))

    def layout(self, plan: Array, starts: Array) -> Layout:
        """What the kernels take. Tier t starts at node `starts[t]`."""
        layout: Any = tuple(map(frozen, (self.firsts, self.group, self.part, plan, starts)))
        return layout  # type: ignore[no-any-return]


def room() -> Array:
    """For the ranges of nodes of one cell: two a tier, for each of a plan's ranges."""
    return np.empty((64, 2), np.int64)


@strict
def _find(layout: Layout, cell: int, found: Array) -> int:
    """Write the ranges of nodes that a cell is fitted on, and give their number."""
    firsts, group, part, plan, starts = layout
    first, end, own, n = firsts[group[cell]], firsts[np.uint64(group[cell] + 1)], part[cell], 0
    for r in range(plan.shape[1]):
        a = _reaching(part, first, end, plan[own, r, 0], len(plan))
        b = _reaching(part, first, end, plan[own, r, 1], len(plan))
        tier = 0
        while tier + 1 < len(starts) and (a + FAN - 1) // FAN < b // FAN:
            base, up_a, up_b = starts[tier], (a + FAN - 1) // FAN, b // FAN
            found[n, 0], found[n, 1] = base + a, base + up_a * FAN
            found[n + 1, 0], found[n + 1, 1] = base + up_b * FAN, base + b
            a, b, tier, n = up_a, up_b, tier + 1, n + 2
        found[n, 0], found[n, 1] = starts[tier] + a, starts[tier] + max(a, b)
        n += 1
    return n


@strict
def _reaching(part: Array, first: int, end: int, wanted: int, parts: int) -> int:
    """The first of a group's cells whose part is at least the wanted one."""
    low, high = max(first, end - (parts - wanted)), min(end, first + wanted)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if part[np.uint64(middle)] < wanted else (low, middle)
    return low


def expanding(plan: Array) -> Array:
    """Whether each part is fitted on just the parts before it."""
    starts, stops, part = plan[..., 0], plan[..., 1], np.arange(len(plan))
    before = ((stops <= part[:, None]) | (stops <= starts)).all(axis=1)
    return np.asarray(before & (np.maximum(stops - starts, 0).sum(axis=1) == part))


@kernel
def add_up(
    layout: Layout, expands: Array, first: int, table: Array, found: Array, result: Array
) -> None:
    """The moments that each cell from `first` on is fitted on."""
    group, part = layout[1], layout[2]
    for j in range(len(result)):
        row, cell = result[j], first + j
        moments.clear(row)
        if j and expands[part[cell]] and expands[part[cell - 1]] and group[cell] == group[cell - 1]:
            for column in range(moments.WIDTH):  # a running total, with what its rounding lost
                row[column] = result[j - 1, column]
            moments.include(row, table[cell - 1])
            continue
        for k in range(_find(layout, cell, found)):
            for node in range(np.uint64(found[k, 0]), np.uint64(found[k, 1])):
                moments.include(row, table[node])


@kernel
def count(layout: Layout, first: int, offsets: Array, found: Array, sizes: Array) -> None:
    """How many rows each cell from `first` on is fitted on."""
    for j in range(len(sizes)):
        sizes[j] = 0
        for k in range(_find(layout, first + j, found)):
            sizes[j] += offsets[found[k, 1]] - offsets[found[k, 0]]


@kernel
def copy(
    layout: Layout, cells: Array, offsets: Array, found: Array, source: Columns, result: Columns
) -> None:
    """The rows that the cells are fitted on, one cell after another."""
    done = np.uint64(0)
    for cell in cells:
        for k in range(_find(layout, cell, found)):
            start = np.uint64(offsets[found[k, 0]])
            size = np.uint64(offsets[found[k, 1]]) - start
            _copy(source[0], start, size, result[0], done)
            _copy(source[1], start, size, result[1], done)
            _copy(source[2], start, size, result[2], done)
            done += size


@strict
def _copy(column: Array, start: np.uint64, size: np.uint64, result: Array, to: np.uint64) -> None:
    for i in range(size if len(column) else np.uint64(0)):
        result[to + i] = column[start + i]
