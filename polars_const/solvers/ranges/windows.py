"""Windows: the sets of rows that a rolling constant, a block of time or a fold is fitted on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np

from polars_const.groups.columns import Array, ByRow, Offsets, offsets_of, scratch
from polars_const.groups.runs import Runs, in_blocks
from polars_const.support.jit import frozen, kernel
from polars_const.support.threads import cached_property

ByWindow: TypeAlias = Array
Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True, eq=False)
class Windows:
    """Window k holds the rows from `starts[part, k]` up to `stops[part, k]`, for each of its parts.

    A rolling window has one part. The rows outside a fold have two: those before the fold and those
    after it. A window's parts do not overlap, and any of them may be empty. Both arrays are UInt32.
    """

    starts: Array
    stops: Array

    def __len__(self) -> int:
        return int(self.starts.shape[1])

    @cached_property
    def sizes(self) -> ByWindow:
        """Each window's number of rows."""
        return np.asarray((self.stops - self.starts).sum(axis=0, dtype=np.int64))

    def taken(self, numbers: Array) -> "Windows":
        """The windows with these numbers, in that order."""
        starts = self.starts.take(numbers, axis=1)
        stops = self.stops.take(numbers, axis=1)
        return Windows(starts=starts, stops=stops)

    def only(self, wanted: ByWindow) -> "Windows":
        """The windows where a mask is true."""
        return self if wanted.all() else self.taken(np.flatnonzero(wanted))

    def sliced(self, first: int, end: int) -> "Windows":
        """The windows from `first` up to `end`."""
        return Windows(starts=self.starts[:, first:end], stops=self.stops[:, first:end])

    def expanded(self, offsets: Offsets) -> "Windows":
        """The same windows over other rows, where our row i stands for offsets[i]:offsets[i + 1].

        Those may be many rows, as in a cell, or none, as for a row that is skipped.
        """
        offsets = offsets.astype(np.uint32, copy=False)
        return Windows(starts=offsets.take(self.starts), stops=offsets.take(self.stops))

    def holding(self, marked: ByRow) -> ByWindow:
        """Whether each window holds any of the rows that a mask marks."""
        if not marked.any():
            return np.zeros(len(self), bool)
        return self.expanded(offsets_of(marked)).sizes > 0

    def solve_copies(
        self, solve: Callable[[Runs], Result], y: ByRow, w: ByRow | None, c: ByRow | None = None
    ) -> list[Result]:
        """What `solve` gives for each block of windows, as groups that hold a copy of their rows.

        Empty windows are left out. Each thread holds the copy of just one block at a time.
        """
        filled = self.only(self.sizes > 0)

        def solve_block(first: int, end: int) -> Result:
            return solve(filled.sliced(first, end).copied(y, w, c))

        return in_blocks(offsets_of(filled.sizes), solve_block)

    def copied(self, y: ByRow, w: ByRow | None, c: ByRow | None = None) -> Runs:
        """A group for each window, with a copy of its rows. No window may be empty."""
        offsets = offsets_of(self.sizes)
        starts = frozen(self.starts)
        stops = frozen(self.stops)

        def copy_of(column: ByRow) -> ByRow:
            copy = scratch(offsets[-1], column.dtype)
            _copy(starts, stops, frozen(column), copy)
            return copy

        return Runs(
            offsets=offsets,
            y=copy_of(y),
            w=None if w is None else copy_of(w),
            c=None if c is None else copy_of(c),
        )


@kernel
def _copy(starts: Array, stops: Array, column: ByRow, copy: ByRow) -> None:
    """Write the rows of one window after another."""
    done = np.uint64(0)
    for window in range(starts.shape[1]):
        for part in range(len(starts)):
            start = np.uint64(starts[part, window])
            size = np.uint64(stops[part, window]) - start
            for step in range(size):
                copy[done + step] = column[start + step]
            done += size
