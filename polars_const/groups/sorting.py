"""Count the rows of each code, and sort columns by code, in a few passes that threads share."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate

import numpy as np

from polars_const.groups.columns import (
    Array,
    ByCode,
    ByRow,
    Column,
    Offsets,
    as_bits,
    dtype_of,
    offsets_of,
    pieces_by_thread,
    scratch,
)
from polars_const.support.jit import frozen, kernel
from polars_const.support.threads import in_threads


class CountingSort:
    """A stable counting sort of rows by their codes.

    Attributes:
        offsets: In sorted order, the rows of code g are `offsets[g]:offsets[g + 1]`.
    """

    def __init__(self, codes: Column, count: int) -> None:
        self._codes = codes
        self._pieces_by_thread = pieces_by_thread(len(codes), table=count)
        sizes_by_thread = _sizes_by_thread(codes, count)
        self.offsets: Offsets = offsets_of(reduce(np.add, sizes_by_thread))
        # Within each code, a thread's rows go after those of the threads before it.
        starts = accumulate(sizes_by_thread[:-1], initial=self.offsets[:-1])
        self._starts_by_thread: list[ByCode] = list(starts)

    def arranged(self, columns: Sequence[Column]) -> list[ByRow]:
        """The rows of each column, in sorted order."""
        results = [scratch(len(self._codes), dtype_of(column)) for column in columns]

        def move_share(thread: int) -> None:
            next_places = self._starts_by_thread[thread].copy()
            for rows in self._pieces_by_thread[thread]:
                codes = frozen(self._codes[rows])
                places = np.empty(len(codes), np.uint64)
                _assign_places(codes, next_places, places)
                for column, result in zip(columns, results, strict=True):
                    _put(as_bits(frozen(column[rows])), places, as_bits(result))

        in_threads(move_share, range(len(self._pieces_by_thread)))
        return results


def sizes_of(codes: Column, count: int) -> ByCode:
    """For each code under `count`, the number of rows that have it."""
    if count == 1:
        return np.array([len(codes)], np.int64)
    return reduce(np.add, _sizes_by_thread(codes, count))


def _sizes_by_thread(codes: Column, count: int) -> list[ByCode]:
    """`sizes_of` for the rows that `pieces_by_thread` gives to each thread."""

    def count_share(share: list[slice]) -> ByCode:
        sizes = np.zeros(count, np.int64)
        for rows in share:
            _count(frozen(codes[rows]), sizes)
        return sizes

    return in_threads(count_share, pieces_by_thread(len(codes), table=count))


@kernel
def _count(codes: ByRow, sizes: ByCode) -> None:
    for row in range(len(codes)):
        sizes[codes[row]] += 1


@kernel
def _assign_places(codes: ByRow, next_places: ByCode, places: ByRow) -> None:
    """Give each row the next free place of its code."""
    for row in range(len(codes)):
        code = codes[row]
        place = next_places[code]
        places[row] = place
        next_places[code] = place + 1


@kernel
def _put(values: ByRow, places: ByRow, result: Array) -> None:
    for row in range(len(places)):
        result[places[row]] = values[row]
