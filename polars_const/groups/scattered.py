"""Groups whose rows lie anywhere, each row marked with its group's code.

Sums and extremes need no more than that. Other solvers first have the rows moved into runs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from polars_const.groups.codes import without_gaps
from polars_const.groups.columns import (
    Array,
    ByGroup,
    ByRow,
    Column,
    Lazy,
    RowFunction,
    kept,
    looked_up,
    offsets_of,
    pieces,
    pieces_by_thread,
    stored,
)
from polars_const.groups.grouped import Grouped
from polars_const.groups.moments import Moments
from polars_const.groups.runs import Runs, one_run
from polars_const.groups.sorting import CountingSort
from polars_const.groups.sorting import sizes_of as sizes_of
from polars_const.support.jit import compensated_add, frozen, kernel
from polars_const.support.threads import cached_property, in_threads

# The fields of a running sum: the sum so far, and what rounding has taken from it.
SUM = 0
LOST = 1


def grouped(
    codes: Column, count: int, y: Column, w: Column | None = None, c: Column | None = None
) -> Grouped:
    """`count` groups, where row i is in group `codes[i]`. One group is a run already."""
    if count == 1 and len(y):
        return one_run(stored(y)).having(w=w, c=c)
    return Scattered(codes=codes, count=count, y=y, w=w, c=c)


@dataclass(frozen=True)
class Scattered(Grouped):
    """`count` groups, where row i is in group `codes[i]`, a UInt32.

    A group may be empty. Its means and its solvers' results are then NaN.
    """

    codes: Column
    count: int
    y: Column
    w: Column | None = None
    c: Column | None = None

    def __len__(self) -> int:
        return self.count

    @cached_property
    def moments(self) -> Moments:
        """Each group's size, weight, sum and extremes, from one pass over the rows."""
        return Moments.of(self.codes, self.count, self.y, self.w)

    @cached_property
    def sort(self) -> CountingSort:
        """The sort that moves any column of these rows into runs."""
        return CountingSort(self.codes, self.count)

    @cached_property
    def sizes(self) -> ByGroup:
        # Both the moments and the sort count the rows. The sort is the cheaper to make.
        if "moments" in vars(self):
            return self.moments.sizes
        return np.diff(self.sort.offsets)

    @cached_property
    def total(self) -> ByGroup:
        return self.moments.total

    @cached_property
    def span(self) -> tuple[ByGroup, ByGroup]:
        low, high = self.moments.span
        if not np.isnan(self.moments.sum).any():
            return low, high
        # The moments' extremes pass over a NaN, and a sum is also NaN where inf meets -inf.
        has_nan = self.sum(np.isnan, self.y) > 0
        return np.where(has_nan, np.nan, low), np.where(has_nan, np.nan, high)

    @cached_property
    def centre(self) -> ByGroup:
        sums = self.moments.sum
        if np.isfinite(sums).all():
            return self.moments.centre
        return self.within_span(self._mean_from_sums(sums, self.y))

    def sum(self, function: RowFunction, *columns: Column) -> ByGroup:
        return sums_of(self.codes, self.count, Lazy(function, *columns))

    def weighted_sum(self, function: RowFunction, *columns: Column) -> ByGroup:
        return sums_of(self.codes, self.count, Lazy(function, *columns), w=self.w)

    def extent(self, column: Column) -> tuple[ByGroup, ByGroup]:
        return Scattered(codes=self.codes, count=self.count, y=column).span

    def spread(self, values: ByGroup) -> Lazy:
        return looked_up(values, self.codes)

    def having(self, **columns: Any) -> Self:
        copy = replace(self, **columns)
        self._hand_on_cache(copy, changed=columns)
        return copy

    @cached_property
    def is_sorted(self) -> bool:
        """Whether the codes never fall, so that the rows are in runs already."""
        for rows in pieces(1, len(self.codes)):
            codes = self.codes[rows.start - 1 : rows.stop]  # with the row before the piece
            if (codes[:-1] > codes[1:]).any():
                return False
        return True

    def in_runs(self) -> Runs:
        return self._in_runs

    @cached_property
    def _in_runs(self) -> Runs:
        given = {"y": self.y, "w": self.w, "c": self.c}
        columns = {name: column for name, column in given.items() if column is not None}
        if not self.is_sorted:
            arranged = self.sort.arranged(list(columns.values()))
            columns = dict(zip(columns, arranged, strict=True))
        offsets = offsets_of(self.sizes[self.sizes > 0])
        y = stored(columns.pop("y"))
        return Runs(offsets=offsets, y=y).having(**columns)

    def only(self, wanted: ByGroup) -> Self:
        codes, y, w, c = kept(self.spread(wanted), self.codes, self.y, self.w, self.c)
        new_codes = looked_up(without_gaps(wanted), codes)
        return replace(self, codes=new_codes, count=int(wanted.sum()), y=y, w=w, c=c)

    def solve(self, solver: Callable[[Self], Sequence[ByGroup]]) -> list[ByGroup]:
        with np.errstate(all="ignore"):
            return list(solver(self.rescaled()))

    def solve_some(
        self, wanted: ByGroup, solver: Callable[[Self], Sequence[ByGroup]], width: int
    ) -> Sequence[ByGroup]:
        # Solvers of scattered rows only add up, so no group's rows can disturb another group.
        results = solver(self)
        if wanted.all():
            return results
        return [np.where(wanted, result, np.nan) for result in results]


def sums_of(codes: Column, count: int, values: Column, *, w: Column | None = None) -> ByGroup:
    """For each code under `count`, the accurate sum of its rows' values, times any weights `w`."""

    def sum_share(share: list[slice]) -> ByGroup:
        running_sums = np.zeros((count, 2))
        for rows in share:
            terms = values[rows].astype(np.float64, copy=False)
            weights = None if w is None else w[rows]
            _add_rows(frozen(codes[rows]), frozen(terms), frozen(weights), running_sums)
        return running_sums[:, SUM]

    by_thread = in_threads(sum_share, pieces_by_thread(len(codes), table=count))
    with np.errstate(all="ignore"):
        return reduce(np.add, by_thread)


@kernel
def _add_rows(codes: ByRow, values: ByRow, w: ByRow, running_sums: Array) -> None:
    """Add each row to `running_sums[code]`. An empty `w` means that there are no weights."""
    weighted = len(w) > 0
    for row in range(len(codes)):
        running = running_sums[codes[row]]
        term = w[row] * values[row] if weighted else values[row]
        total, lost = compensated_add(running[SUM], running[LOST], term)
        running[SUM] = total
        # Once a sum is infinite, what it lost is NaN, which must not spread to the sum.
        running[LOST] = lost if abs(total) < np.inf else 0.0
