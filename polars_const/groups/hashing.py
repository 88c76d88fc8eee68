"""Number the distinct values of a column of 64-bit integers, with a hash table."""

from dataclasses import dataclass

import numpy as np

from polars_const.groups.columns import (
    Array,
    ByCode,
    ByRow,
    Column,
    copy_into,
    looked_up,
    pieces,
    pieces_by_thread,
    scratch,
)
from polars_const.support.jit import frozen, kernel
from polars_const.support.threads import in_threads

FIRST_CAPACITY = 1 << 12  # distinct integers; most keys have fewer, and never need a larger table
GROWTH = 4  # a full table is rebuilt this many times as large, so that rebuilding is rare
SLOTS_PER_INTEGER = 2  # half of the slots stay free, which keeps searches short
FREE = 0  # a slot that holds no integer. Any other slot holds an integer's code plus 1
MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, as in Fibonacci hashing


@dataclass(frozen=True, kw_only=True)
class _Share:
    """The rows that one thread numbered, and how its own codes map to those of all the rows."""

    rows: slice
    common_codes: ByCode


class Distinct:
    """The distinct integers of a column, in the order in which they first appear.

    Attributes:
        integers: Each distinct integer, as an Int64.
        first_rows: The first row that holds each of those integers.
    """

    def __init__(self, column: Column) -> None:
        # Each thread numbers its own rows, with its own table.
        self._codes = scratch(len(column), np.uint32)
        by_thread = pieces_by_thread(len(column), table=0)
        tables = in_threads(lambda share: _numbered(column, share, self._codes), by_thread)

        # Numbering the integers that the threads found then joins their numberings.
        found = np.concatenate([table.integers for table in tables])
        found_rows = np.concatenate([table.first_rows for table in tables])
        common_codes = np.empty(len(found), np.uint32)
        common = _numbered(found, pieces(0, len(found)), common_codes)
        self.integers: ByCode = common.integers
        self.first_rows: ByCode = found_rows[common.first_rows]

        self._shares = []
        start = 0
        for share, table in zip(by_thread, tables, strict=True):
            rows = slice(share[0].start, share[-1].stop)
            stop = start + table.count
            self._shares.append(_Share(rows=rows, common_codes=common_codes[start:stop]))
            start = stop

    def row_codes(self, code_of_integer: ByCode) -> ByRow:
        """The code of each row, given the code to use for each of `integers`.

        The codes are written over the threads' own, so this can be called only once.
        """
        for share in self._shares:
            codes = self._codes[share.rows]
            copy_into(codes, looked_up(code_of_integer[share.common_codes], codes))
        return self._codes


class _HashTable:
    """Gives integers the codes 0, 1, 2 and so on as they appear. It grows whenever it is full."""

    def __init__(self) -> None:
        self.count = 0  # the distinct integers so far
        self._allocate(FIRST_CAPACITY)

    @property
    def integers(self) -> ByCode:
        """The integer of each code."""
        return self._integers[: self.count]

    @property
    def first_rows(self) -> ByCode:
        """The row at which each code was first given."""
        return self._first_rows[: self.count]

    def number(self, integers: ByRow, first_row: int, codes: ByRow) -> None:
        """Write the code of each integer into `codes`. The first integer is that of `first_row`."""
        done = 0
        while done < len(integers):
            if self.count == len(self._integers):
                self._grow()
            table = self._slots, self._integers, self._first_rows
            rest = frozen(integers[done:])
            newly_done, self.count = _look_up(
                rest, first_row + done, table, self.count, codes[done:]
            )
            done += newly_done

    def _allocate(self, capacity: int) -> None:
        self._integers = np.empty(capacity, np.int64)
        self._first_rows = np.empty(capacity, np.int64)
        self._slots = np.full(SLOTS_PER_INTEGER * capacity, FREE, np.uint32)

    def _grow(self) -> None:
        """Move to a larger table. Numbered again in the same order, integers keep their codes."""
        integers = self.integers
        first_rows = self.first_rows
        self._allocate(GROWTH * self.count)
        self.count = 0
        self.number(integers, 0, codes=np.empty(len(integers), np.uint32))
        self.first_rows[:] = first_rows


def _numbered(column: Column, share: list[slice], codes: ByRow) -> _HashTable:
    """Write the codes of some pieces of a column into `codes`, and give the table that has them."""
    table = _HashTable()
    for rows in share:
        integers = column[rows].astype(np.int64, copy=False)
        table.number(integers, rows.start, codes[rows])
    return table


@kernel
def _look_up(
    integers: ByRow, first_row: int, table: tuple[Array, ByCode, ByCode], count: int, codes: ByRow
) -> tuple[int, int]:
    """Write the code of each integer, adding new integers to the table until it is full.

    The table has `count` integers so far, and finds them by linear probing. Gives how many rows
    were done, and the new count.
    """
    slots, known, first_rows = table
    last_slot = np.uint64(len(slots) - 1)  # also a bit mask, as the length is a power of two
    for row in range(len(integers)):
        integer = integers[row]
        mixed = np.uint64(integer ^ (integer >> 32)) * MIXER
        slot = (mixed ^ (mixed >> np.uint64(32))) & last_slot
        while slots[slot] != FREE and known[np.uint64(slots[slot] - 1)] != integer:
            slot = (slot + np.uint64(1)) & last_slot
        if slots[slot] == FREE:
            if count == len(known):
                return row, count
            known[count] = integer
            first_rows[count] = first_row + row
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - 1
    return len(integers), count
