"""The moments of groups: their sizes, sums and extremes, from one pass over scattered rows.

The moments of several groups merge into those of their union, with no second look at the rows.
Kernels keep moments in a table, which has one record of eight floats for each group.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from polars_const.groups.columns import (
    Array,
    ByGroup,
    ByRow,
    Column,
    pieces,
    pieces_by_thread,
)
from polars_const.support.jit import compensated_add, frozen, kernel, strict
from polars_const.support.threads import cached_property, in_threads

Table: TypeAlias = Array  # [group, field]
Record: TypeAlias = Array  # [field]: the moments of one group

# The fields of a record.
ROWS = 0
WEIGHT = 1
WEIGHT_LOST = 2  # what rounding has taken from WEIGHT
SUM = 3  # of weight times y
SUM_LOST = 4  # what rounding has taken from SUM
LOW = 5  # the least y
HIGH = 6  # the greatest y
WIDTH = 8  # the last field is unused, so that a record fills exactly one cache line

BLANK = (0.0, 0.0, 0.0, 0.0, 0.0, np.inf, -np.inf, 0.0)  # the record of an empty group
CACHE_LINE = 64  # bytes
CACHED = 1 << 17  # groups; a longer table does not stay in cache
READ_AHEAD = 256  # rows whose records are fetched together from a table that is not in cache
GROUPS_PER_TASK = 1 << 16  # when threads share the reading of a table


class _Figures(NamedTuple):
    """What a table says of each group, with an array for each figure."""

    sizes: ByGroup
    total: ByGroup
    sum: ByGroup
    low: ByGroup
    high: ByGroup
    centre: ByGroup


@dataclass(frozen=True)
class Moments:
    """The moments of each group.

    An empty group has no weight, and its span runs from inf to -inf. A NaN in y makes the group's
    sum NaN, and leaves its span alone.

    Attributes:
        table: A record for each group.
        weighted: Whether the rows had weights. If not, the field ROWS stands for WEIGHT.
    """

    table: Table
    weighted: bool

    @staticmethod
    def of(codes: Column, count: int, y: Column, w: Column | None) -> "Moments":
        """The moments of `count` groups, where row i is in group `codes[i]`."""

        def add_rows(table: Table, rows: slice) -> None:
            targets = y[rows].astype(np.float64, copy=False)
            weights = None if w is None else w[rows]
            _add_rows(frozen(codes[rows]), frozen(targets), frozen(weights), table)

        table = _filled_table(add_rows, len(codes), count)
        return Moments(table=table, weighted=w is not None)

    def merged(self, codes: ByGroup, count: int) -> "Moments":
        """The moments of `count` larger groups, where group g is part of group `codes[g]`."""

        def add_groups(table: Table, groups: slice) -> None:
            _add_records(frozen(codes[groups]), self.table[groups], table)

        table = _filled_table(add_groups, len(codes), count)
        return Moments(table=table, weighted=self.weighted)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def sizes(self) -> ByGroup:
        """Each group's number of rows."""
        return self._figures.sizes

    @property
    def total(self) -> ByGroup:
        """Each group's total weight."""
        return self._figures.total

    @property
    def sum(self) -> ByGroup:
        """Each group's sum of weight times y."""
        return self._figures.sum

    @property
    def span(self) -> tuple[ByGroup, ByGroup]:
        """Each group's least and greatest y."""
        return self._figures.low, self._figures.high

    @property
    def centre(self) -> ByGroup:
        """Each group's weighted mean of y, unless its sum overflows."""
        return self._figures.centre

    @cached_property
    def _figures(self) -> _Figures:
        """All the figures, from one read of the table."""
        count = len(self)
        # One allocation, as a large one gets larger pages of memory, which are quicker to clear.
        sizes, total, sums, low, high, centre = np.empty((len(_Figures._fields), count))
        figures = _Figures(
            sizes=sizes.view(np.int64), total=total, sum=sums, low=low, high=high, centre=centre
        )
        weight_field = WEIGHT if self.weighted else ROWS

        def read(groups: slice) -> None:
            _read(self.table, groups.start, groups.stop, weight_field, tuple(figures))

        in_threads(read, pieces(0, count, GROUPS_PER_TASK))
        return figures


def _filled_table(add: Callable[[Table, slice], None], rows: int, count: int) -> Table:
    """A table of `count` groups, after `add(table, piece)` for each piece of the rows.

    Each thread fills a table of its own, and these tables are merged.
    """

    def fill(share: list[slice]) -> Table:
        table = _blank_table(count)
        for piece in share:
            add(table, piece)
        return table

    first, *others = in_threads(fill, pieces_by_thread(rows, table=count))
    for other in others:
        every_group = np.arange(count, dtype=np.uint32)
        _add_records(frozen(every_group), other, first)
    return first


def _blank_table(count: int) -> Table:
    """A table of `count` empty groups, which starts on a cache line."""
    room = np.empty((count + 1) * WIDTH)
    bytes_to_next_line = -room.ctypes.data % CACHE_LINE
    start = bytes_to_next_line // room.itemsize
    table = room[start : start + count * WIDTH].reshape(count, WIDTH)
    _clear(table)
    return table


@kernel
def _clear(table: Table) -> None:
    """`table[:] = BLANK`, which NumPy does five times as slowly."""
    for group in range(len(table)):
        for field in range(WIDTH):
            table[group, field] = BLANK[field]


@strict
def _add_weight(record: Record, weight: float) -> None:
    total, lost = compensated_add(record[WEIGHT], record[WEIGHT_LOST], weight)
    record[WEIGHT] = total
    record[WEIGHT_LOST] = lost


@strict
def _add_targets(record: Record, rows: float, weighted_sum: float, low: float, high: float) -> None:
    """Add some rows to a record, given their count, their weighted sum of y and their extremes."""
    total, lost = compensated_add(record[SUM], record[SUM_LOST], weighted_sum)
    old_low = record[LOW]
    old_high = record[HIGH]
    record[ROWS] += rows
    record[SUM] = total
    record[SUM_LOST] = lost
    record[LOW] = low if low < old_low else old_low
    record[HIGH] = high if high > old_high else old_high


@kernel
def _add_rows(codes: ByRow, y: ByRow, w: ByRow, table: Table) -> float:
    """Add rows to the records of their groups. An empty `w` means that there are no weights.

    The result means nothing. It only stops the compiler from dropping the reads ahead.
    """
    weighted = len(w) > 0
    fetched = 0.0
    for batch in range(0, len(codes), READ_AHEAD):
        start = np.uint64(batch)
        stop = np.uint64(min(batch + READ_AHEAD, len(codes)))
        if len(table) > CACHED:
            for row in range(start, stop):  # in a loop of their own, the cache misses overlap
                fetched += table[codes[row], ROWS]
        for row in range(start, stop):
            record = table[codes[row]]
            target = y[row]
            weight = w[row] if weighted else 1.0
            if weighted:
                _add_weight(record, weight)
            _add_targets(record, 1.0, weight * target, target, target)
    return fetched


@kernel
def _add_records(codes: ByGroup, others: Table, table: Table) -> None:
    """Add each record of `others` to the record of `table` that its code names."""
    for group in range(len(codes)):
        record = table[codes[group]]
        other = others[group]
        _add_weight(record, other[WEIGHT])
        _add_targets(record, other[ROWS], other[SUM], other[LOW], other[HIGH])


@kernel
def _read(
    table: Table, start: int, stop: int, weight_field: int, figures: tuple[ByGroup, ...]
) -> None:
    """Write the `_Figures` of the groups from `start` up to `stop`."""
    sizes, totals, sums, lows, highs, centres = figures
    for group in range(np.uint64(start), np.uint64(stop)):
        record = table[group]
        total = record[weight_field]
        low = record[LOW]
        high = record[HIGH]
        mean = record[SUM] / total
        if mean < low:  # by rounding
            mean = low
        elif mean > high:
            mean = high
        sizes[group] = record[ROWS]
        # A compensated sum that has overflowed is NaN.
        totals[group] = total if total < np.inf else np.inf
        sums[group] = record[SUM]
        lows[group] = low
        highs[group] = high
        centres[group] = mean
