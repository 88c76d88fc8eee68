"""All that one pass over scattered rows can tell of each group: its size, sums and extremes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from polars_const.groups import threads
from polars_const.groups.columns import Array, Column, pieces, stretches
from polars_const.groups.threads import in_threads
from polars_const.jit import compensated_add, frozen, kernel, strict

# The columns of a table, whose rows each fill a cache line. After each sum comes what rounding
# took from it.
ROWS, WEIGHT, SUM, LOW, HIGH, WIDTH = 0, 1, 3, 5, 6, 8
SHARED = 1 << 17  # groups; threads share a longer table, each taking a range of its codes
AHEAD = 256  # rows whose places in such a table are fetched together


@dataclass(frozen=True)
class Moments:
    """A row for each group. An empty group has no weight, and its span runs from inf to -inf.

    A NaN shows in the sum alone.
    """

    table: Array
    weighted: bool

    @staticmethod
    def of(codes: Column, count: int, y: Column, w: Column | None) -> "Moments":
        def columns(rows: slice) -> tuple[Array, Array, Array]:
            values = y[rows].astype(np.float64, copy=False)
            return frozen(codes[rows]), frozen(values), frozen(None if w is None else w[rows])

        def add(table: Array, rows: slice) -> None:
            _add(*columns(rows), table)

        if count <= SHARED:
            return Moments(_by_threads(add, len(codes), count), w is not None)
        table = empty(count)

        def add_range(ends: tuple[int, int]) -> None:
            blank(table[slice(*ends)])
            for rows in pieces(0, len(codes)):
                _add_range(*columns(rows), table, *ends, np.empty(AHEAD, np.uint64))

        in_threads(
            add_range, [*pairwise(count * i // threads.COUNT for i in range(threads.COUNT + 1))]
        )
        return Moments(table, w is not None)

    def merged(self, codes: Array, count: int) -> "Moments":
        """Of the larger groups that `codes` puts these in."""

        def add(table: Array, rows: slice) -> None:
            _merge(frozen(codes[rows]), self.table[rows], table)

        return Moments(_by_threads(add, len(codes), count), self.weighted)

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def _columns(self) -> Array:
        """The table is read once, into a contiguous row for each result."""
        columns = np.empty((6, len(self)))

        def read(groups: slice) -> None:
            _read(self.table, groups.start, groups.stop, WEIGHT if self.weighted else ROWS, columns)

        in_threads(read, pieces(0, len(self), SHARED // 2))
        return columns

    @cached_property
    def sizes(self) -> Array:
        return np.asarray(self._columns[0], np.int64)

    @property
    def total(self) -> Array:
        return np.asarray(self._columns[1])

    @property
    def sum(self) -> Array:
        """Of weight times y."""
        return np.asarray(self._columns[2])

    @property
    def span(self) -> tuple[Array, Array]:
        return self._columns[3], self._columns[4]

    @property
    def centre(self) -> Array:
        """The weighted mean, unless its sum overflows."""
        return np.asarray(self._columns[5])


def _by_threads(add: Callable[[Array, slice], None], rows: int, count: int) -> Array:
    """Each thread adds its rows to a table of its own, and the tables are merged."""

    def run(parts: list[slice]) -> Array:
        blank(table := empty(count))
        for part in parts:
            add(table, part)
        return table

    first, *others = in_threads(run, stretches(rows, count))
    for other in others:
        _merge(frozen(np.arange(count, dtype=np.uint32)), other, first)
    return first


def empty(count: int) -> Array:
    room = np.empty((count + 1) * WIDTH)
    start = -room.ctypes.data % (8 * WIDTH) // 8
    return room[start : start + count * WIDTH].reshape(count, WIDTH)


@kernel
def blank(table: Array) -> None:
    for code in range(len(table)):
        clear(table[code])


@strict
def clear(row: Array) -> None:
    for column in range(WIDTH):
        row[column] = np.inf if column == LOW else -np.inf if column == HIGH else 0.0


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
    """Add another group's moments to a row."""
    _include(row, other[ROWS], other[WEIGHT], other[SUM], other[LOW], other[HIGH], True)


@strict
def _add_row(codes: Array, y: Array, w: Array, table: Array, i: np.uint64) -> None:
    if len(w):
        _include(table[codes[i]], 1.0, w[i], w[i] * y[i], y[i], y[i], True)
    else:
        _include(table[codes[i]], 1.0, 1.0, y[i], y[i], y[i], False)


@kernel
def _add(codes: Array, y: Array, w: Array, table: Array) -> None:
    for i in range(len(codes)):
        _add_row(codes, y, w, table, np.uint64(i))


@kernel
def _add_range(
    codes: Array, y: Array, w: Array, table: Array, low: int, high: int, chosen: Array
) -> float:
    """Add the rows whose codes are in a range."""
    fetched, width = 0.0, np.uint64(high - low)
    for start in range(0, len(codes), len(chosen)):
        n = np.uint64(0)
        for i in range(np.uint64(start), np.uint64(min(start + len(chosen), len(codes)))):
            chosen[n] = i
            n += np.uint64(np.uint64(np.int64(codes[i]) - low) < width)
        for j in range(n):  # reading alone lets many cache misses overlap
            fetched += table[codes[chosen[j]], ROWS]
        for j in range(n):
            _add_row(codes, y, w, table, chosen[j])
    return fetched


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
