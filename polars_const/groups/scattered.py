"""Groups whose rows lie anywhere, each marked with its group's code.

Sums and extremes need no more than that. Other solvers first have the rows moved into runs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from typing import Any, Self

import numpy as np

from polars_const.groups.columns import (
    Array,
    Column,
    Lazy,
    Term,
    kept,
    looked_up,
    offsets_of,
    pieces,
    pieces_by_thread,
    same,
    scratch,
    stored,
)
from polars_const.groups.grouped import Grouped
from polars_const.groups.moments import Moments
from polars_const.groups.runs import Runs
from polars_const.support.jit import compensated_add, frozen, kernel
from polars_const.support.threads import cached_property, in_threads


def grouped(
    codes: Column, count: int, y: Column, w: Column | None = None, c: Column | None = None
) -> Grouped:
    """`count` groups, where row i is in group `codes[i]`. One group is a run already."""
    if count == 1 and len(y):
        return Runs(np.array([0, len(y)]), stored(y)).having(w=w, c=c)
    return Scattered(codes, count, y, w, c)


@dataclass(frozen=True)
class Scattered(Grouped):
    """Row i is in group codes[i], a UInt32. A group may be empty, and its results are then NaN."""

    codes: Column
    count: int
    y: Column
    w: Column | None = None
    c: Column | None = None

    def __len__(self) -> int:
        return self.count

    @cached_property
    def moments(self) -> Moments:
        return Moments.of(self.codes, self.count, self.y, self.w)

    @cached_property
    def sizes(self) -> Array:
        return self.moments.sizes

    @cached_property
    def total(self) -> Array:
        return self.moments.total

    @cached_property
    def span(self) -> tuple[Array, Array]:
        low, high = self.moments.span
        if np.isnan(self.moments.sum).any():
            low, high = np.where(self.sum(np.isnan, self.y) > 0, np.nan, (low, high))
        return low, high

    @cached_property
    def centre(self) -> Array:
        if np.isfinite(sums := self.moments.sum).all():
            return self.moments.centre
        return self.within_span(self._from_sums(sums, same, self.y))

    def sum(self, term: Term, *columns: Column) -> Array:
        def add(parts: list[slice]) -> Array:
            table = np.zeros((self.count, 2))  # each sum, and what rounding took from it
            for rows in parts:
                values = Lazy(term, *columns)[rows].astype(np.float64, copy=False)
                _add(frozen(self.codes[rows]), frozen(values), table)
            return table[:, 0]

        return reduce(np.add, in_threads(add, pieces_by_thread(len(self.codes), self.count)))

    def extent(self, x: Column) -> tuple[Array, Array]:
        return Scattered(self.codes, self.count, x).span

    def spread(self, values: Array) -> Lazy:
        return looked_up(values, self.codes)

    def having(self, **columns: Any) -> Self:
        return self._knowing(replace(self, **columns), columns)

    @cached_property
    def sort(self) -> "CountingSort":
        """The sort that moves any column of these rows into runs."""
        return CountingSort(self.codes, self.count)

    def in_runs(self) -> Runs:
        return self._in_runs

    @cached_property
    def is_sorted(self) -> bool:
        """Whether the codes never fall, so that the rows are in runs already."""
        overlapping = (self.codes[x.start - 1 : x.stop] for x in pieces(1, len(self.codes)))
        return all((piece[:-1] <= piece[1:]).all() for piece in overlapping)

    @cached_property
    def _in_runs(self) -> Runs:
        sizes = np.diff(self.sort.offsets)
        arranged = (lambda column: column) if self.is_sorted else self.sort.arranged
        w, c = (None if x is None else arranged(x) for x in (self.w, self.c))
        return Runs(offsets_of(sizes[sizes > 0]), stored(arranged(self.y))).having(w=w, c=c)

    def only(self, wanted: Array) -> Self:
        codes, y, w, c = kept(self.spread(wanted), self.codes, self.y, self.w, self.c)
        numbers = looked_up(np.cumsum(wanted, dtype=np.uint32) - 1, codes)
        return replace(self, codes=numbers, count=int(wanted.sum()), y=y, w=w, c=c)

    def solve(self, solver: Callable[[Self], Sequence[Array]]) -> list[Array]:
        with np.errstate(all="ignore"):
            return [*solver(self.rescaled())]

    def solve_some(
        self, wanted: Array, solver: Callable[[Self], Sequence[Array]], width: int
    ) -> Sequence[Array]:
        return solver(self) if wanted.all() else [np.where(wanted, x, np.nan) for x in solver(self)]


class CountingSort:
    """A stable counting sort by code: the rows of code g go to offsets[g]:offsets[g + 1]."""

    def __init__(self, codes: Column, count: int) -> None:
        self._codes, sizes = codes, _sizes_by_thread(codes, count)
        self.offsets = offsets_of(reduce(np.add, sizes))
        # Each thread's pieces, and where its rows of each code go.
        starts = accumulate(sizes[:-1], initial=self.offsets[:-1])
        self._shares = [*zip(pieces_by_thread(len(codes), count), starts, strict=True)]

    def arranged(self, column: Column) -> Array:
        """A column's rows in sorted order."""
        result = scratch(len(self._codes), column[:0].dtype)

        def move(share: tuple[list[slice], Array]) -> None:
            places = share[1].copy()
            for rows in share[0]:
                _move(frozen(self._codes[rows]), frozen(column[rows]), places, result)

        in_threads(move, self._shares)
        return result


def sizes_of(codes: Column, count: int) -> Array:
    """For each code under `count`, the number of rows that have it."""
    return reduce(np.add, _sizes_by_thread(codes, count))


def _sizes_by_thread(codes: Column, count: int) -> list[Array]:
    def tally(parts: list[slice]) -> Array:
        sizes = np.zeros(count, np.int64)
        for rows in parts:
            _count(frozen(codes[rows]), sizes)
        return sizes

    return in_threads(tally, pieces_by_thread(len(codes), count))


@kernel
def _count(codes: Array, sizes: Array) -> None:
    for i in range(len(codes)):
        sizes[codes[i]] += 1


@kernel
def _move(codes: Array, values: Array, places: Array, result: Array) -> None:
    for i in range(len(codes)):
        place = places[codes[i]]
        result[np.uint64(place)], places[codes[i]] = values[i], place + 1


@kernel
def _add(codes: Array, terms: Array, table: Array) -> None:
    for i in range(len(codes)):
        row = table[codes[i]]
        row[0], lost = compensated_add(row[0], row[1], terms[i])
        # Once a sum is infinite, what it lost is NaN, which must not spread to the sum.
        row[1] = lost if abs(row[0]) < np.inf else 0.0
