"""The moments of groups: their sizes, sums and extremes, from one pass over scattered rows.

The moments of several groups merge into those of their union, with no second look at the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polars_const.groups.columns import PIECE, Array, Column, pieces, pieces_by_thread
from polars_const.support.jit import compensated_add, frozen, kernel, strict
from polars_const.support.threads import cached_property, in_threads

# The columns of a table of moments. The column after WEIGHT, and the one after SUM, holds what
# rounding took from that sum. A row is WIDTH long, so that it fills one cache line.
ROWS, WEIGHT, SUM, LOW, HIGH, WIDTH = 0, 1, 3, 5, 6, 8
BLANK = (0.0, 0.0, 0.0, 0.0, 0.0, np.inf, -np.inf, 0.0)  # the row of an empty group
CACHED = 1 << 17  # groups; a longer table does not stay in cache


@dataclass(frozen=True)
class Moments:
    """The moments of each group, as a row of `table`. Each property is indexed by group.

    An empty group has no weight, and its span runs from inf to -inf. A NaN in y makes the group's
    sum NaN, and leaves its span alone.
    """

    table: Array
    weighted: bool  # if not, the column WEIGHT is unused, and ROWS stands for it

    @staticmethod
    def of(codes: Column, count: int, y: Column, w: Column | None) -> "Moments":
        """The moments of `count` groups, where row i is in group `codes[i]`."""

        def add(table: Array, rows: slice) -> None:
            values, weights = y[rows].astype(np.float64, copy=False), None if w is None else w[rows]
            _add(frozen(codes[rows]), frozen(values), frozen(weights), table)

        return Moments(_filled_table(add, len(codes), count), w is not None)

    def merged(self, codes: Array, count: int) -> "Moments":
        """The moments of `count` larger groups, where group g is part of group `codes[g]`."""

        def add(table: Array, groups: slice) -> None:
            _merge(frozen(codes[groups]), self.table[groups], table)

        return Moments(_filled_table(add, len(codes), count), self.weighted)

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def _columns(self) -> Array:
        """Size, weight, sum, low, high and mean, as [result, group], from one read of the table."""
        columns, weight = np.empty((6, len(self))), WEIGHT if self.weighted else ROWS
        parts = pieces(0, len(self), PIECE // 2)
        in_threads(lambda x: _read(self.table, x.start, x.stop, weight, columns), parts)
        return columns

    @cached_property
    def sizes(self) -> Array:
        return np.asarray(self._columns[0], np.int64)

    @property
    def total(self) -> Array:
        return np.asarray(self._columns[1])

    @property
    def sum(self) -> Array:
        """The sum of weight times y."""
        return np.asarray(self._columns[2])

    @property
    def span(self) -> tuple[Array, Array]:
        return self._columns[3], self._columns[4]

    @property
    def centre(self) -> Array:
        """The weighted mean, unless its sum overflows."""
        return np.asarray(self._columns[5])


def _filled_table(add: Callable[[Array, slice], None], rows: int, count: int) -> Array:
    """A table of `count` groups, after `add(table, piece)` for each piece of the rows.

    Each thread fills a table of its own, and these are merged.
    """

    def run(parts: list[slice]) -> Array:
        table = empty(count)
        table[:] = BLANK
        for part in parts:
            add(table, part)
        return table

    first, *others = in_threads(run, pieces_by_thread(rows, count))
    for other in others:
        _merge(frozen(np.arange(count, dtype=np.uint32)), other, first)
    return first


def empty(count: int) -> Array:
    """A table for `count` groups, not yet cleared, that starts on a cache line."""
    room = np.empty((count + 1) * WIDTH)
    start = -room.ctypes.data % (8 * WIDTH) // 8
    return room[start : start + count * WIDTH].reshape(count, WIDTH)


@strict
def clear(row: Array) -> None:
    """Give a row of a table the moments of an empty group."""
    for column in range(WIDTH):
        row[column] = BLANK[column]


@strict
def _include(
    row: Array, rows: float, weight: float, term: float, low: float, high: float, weighted: bool
) -> None:
    size, total, lost, least, most = row[ROWS], row[SUM], row[SUM + 1], row[LOW], row[HIGH]
    if weighted:
        row[WEIGHT], row[WEIGHT + 1] = compensated_add(row[WEIGHT], row[WEIGHT + 1], weight)
    row[SUM], row[SUM + 1] = compensated_add(total, lost, term)
    row[ROWS], row[LOW] = size + rows, low if low < least else least
    row[HIGH] = high if high > most else most


@strict
def include(row: Array, other: Array) -> None:
    """Add the moments in one row of a table, `other`, to those in `row`."""
    _include(row, other[ROWS], other[WEIGHT], other[SUM], other[LOW], other[HIGH], True)


@kernel
def _add(codes: Array, y: Array, w: Array, table: Array) -> float:
    """Add rows to the table. The result only stops the compiler from dropping the reads ahead."""
    ahead = 0.0
    for start in range(0, len(codes), 256):
        first, end = np.uint64(start), np.uint64(min(start + 256, len(codes)))
        for i in range(first, end if len(table) > CACHED else first):  # cache misses now overlap
            ahead += table[codes[i], ROWS]
        for i in range(first, end):
            weight = w[i] if len(w) else 1.0
            _include(table[codes[i]], 1.0, weight, weight * y[i], y[i], y[i], len(w) > 0)
    return ahead


@kernel
def _merge(codes: Array, other: Array, table: Array) -> None:
    for i in range(len(codes)):
        include(table[codes[i]], other[i])


@kernel
def _read(table: Array, start: int, stop: int, weight: int, columns: Array) -> None:
    for code in range(np.uint64(start), np.uint64(stop)):
        row = table[code]
        total, low, high, mean = row[weight], row[LOW], row[HIGH], row[SUM] / row[weight]
        columns[0, code], columns[2, code] = row[ROWS], row[SUM]
        columns[1, code] = total if total < np.inf else np.inf  # past an overflow, it is NaN
        columns[3, code], columns[4, code] = low, high
        columns[5, code] = low if mean < low else high if mean > high else mean
