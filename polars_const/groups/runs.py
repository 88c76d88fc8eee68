"""Groups as runs: the rows of each group lie side by side, one group after another.

Each thread takes a block of whole groups that fits the cache. A large group is a block by itself,
and the threads share its rows in pieces.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np

from polars_const.groups.columns import (
    Array,
    ByGroup,
    ByRow,
    Column,
    Lazy,
    Offsets,
    RowFunction,
    kept,
    offsets_of,
    pieces,
    stored,
)
from polars_const.groups.grouped import Grouped
from polars_const.support.threads import cached_property, in_threads

Result = TypeVar("Result")

BLOCK = 1 << 18  # rows that a thread takes at once
LARGE = 2 * BLOCK  # rows; a larger group is shared between the threads


def in_blocks(offsets: Offsets, work: Callable[[int, int], Result], rows: int = 0) -> list[Result]:
    """The result of `work(first, end)` for each block: the runs from `first` up to `end`.

    Run g is `offsets[g]:offsets[g + 1]`. A block has about BLOCK rows, or `rows` if that is more.
    """
    large_runs = set(np.flatnonzero(np.diff(offsets) > LARGE).tolist())
    regular_rows = np.arange(0, offsets[-1], max(BLOCK, rows))
    cuts = {0, len(offsets) - 1}
    cuts.update(np.searchsorted(offsets, regular_rows).tolist())
    for run in large_runs:
        cuts.update((run, run + 1))
    end_of = dict(pairwise(sorted(cuts)))  # for the first run of each block

    def work_on(first: int) -> Result:
        return work(first, end_of[first])

    small = [first for first in end_of if first not in large_runs]
    results = dict(zip(small, in_threads(work_on, small), strict=True))
    # A large run is begun on this thread, so that `work` is free to share it between all of them.
    with np.errstate(all="ignore"):
        for first in sorted(large_runs):
            results[first] = work_on(first)
    return [results[first] for first in end_of]


def joined(results: Sequence[Sequence[Array]]) -> list[Array]:
    """From some arrays for each block, the same arrays for all the blocks, end to end."""
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


@dataclass(frozen=True)
class Runs(Grouped):
    """Group g is the rows `offsets[g]:offsets[g + 1]`. No group is empty."""

    offsets: Offsets
    y: ByRow
    w: ByRow | None = None
    c: Column | None = None  # lazy only in a large group

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def sizes(self) -> ByGroup:
        return np.diff(self.offsets)

    @property
    def finite(self) -> ByGroup:
        # One look at a whole block is faster than finding the span of each short run.
        if not self.large and np.isfinite(self.y).all():
            return np.ones(len(self), bool)
        return super().finite

    @property
    def large(self) -> bool:
        """Whether this is one group, so long that the threads share it."""
        return len(self) == 1 and len(self.y) > LARGE

    def solve(self, solver: Callable[[Self], Sequence[Array]], rows: int = 0) -> list[Array]:
        """Run `solver` on blocks of whole groups, of at least `rows` rows, and join its results."""
        if not len(self):
            return []

        def solve_block(first: int, end: int) -> list[Array]:
            block = self.block(first, end)
            return [block.total, *solver(block.rescaled())]

        total, *results = joined(in_blocks(self.offsets, solve_block, rows))
        vars(self)["total"] = total  # the blocks needed it anyway, so cache it for the whole
        return results

    def solve_some(
        self, wanted: ByGroup, solver: Callable[[Self], Sequence[ByGroup]], width: int
    ) -> Sequence[ByGroup]:
        if wanted.all():
            return solver(self)
        results = np.full((width, len(self)), np.nan)
        if wanted.any():
            results[:, wanted] = solver(self.only(wanted))
        return list(results)

    def in_pieces(self, function: Callable[..., Result], *columns: Column | None) -> list[Result]:
        """The results of `function(offsets, *columns)`: one, or one per piece of a large group."""
        if not self.large:
            with np.errstate(all="ignore"):
                return [function(self.offsets, *_sliced(columns, slice(None)))]

        def on_piece(rows: slice) -> Result:
            offsets = np.array([0, rows.stop - rows.start])
            return function(offsets, *_sliced(columns, rows))

        return in_threads(on_piece, pieces(0, len(self.y), BLOCK))

    def sum(self, function: RowFunction, *columns: Column) -> ByGroup:
        # NumPy sums pairwise, both within a piece and across the pieces.
        def sum_runs(offsets: Offsets, values: ByRow) -> ByGroup:
            return np.add.reduceat(values, offsets[:-1])

        by_piece = self.in_pieces(sum_runs, Lazy(function, *columns))
        if len(by_piece) == 1:
            return by_piece[0]
        with np.errstate(all="ignore"):
            return np.asarray(np.hstack(by_piece).sum(keepdims=True))

    def weighted_sum(self, function: RowFunction, *columns: Column) -> ByGroup:
        if self.w is None:
            return self.sum(function, *columns)
        return self.sum(np.multiply, self.w, Lazy(function, *columns))

    def extent(self, column: Column) -> tuple[ByGroup, ByGroup]:
        def extent_of_runs(offsets: Offsets, values: ByRow) -> tuple[ByGroup, ByGroup]:
            starts = offsets[:-1]
            return np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)

        lows, highs = zip(*self.in_pieces(extent_of_runs, column), strict=True)
        return reduce(np.minimum, lows), reduce(np.maximum, highs)

    def spread(self, values: ByGroup) -> ByRow:
        if len(self) == 1:
            return np.broadcast_to(values, len(self.y))
        return values.repeat(self.sizes)

    def having(self, **columns: Column | None) -> Self:
        changes: dict[str, Any] = {}
        for name, column in columns.items():
            may_stay_lazy = name == "c" and self.large
            changes[name] = column if column is None or may_stay_lazy else stored(column)
        copy = replace(self, **changes)
        self._hand_on_cache(copy, changed=columns)
        return copy

    def in_runs(self) -> Self:
        return self

    def only(self, wanted: ByGroup) -> Self:
        y, w, c = kept(self.spread(wanted), self.y, self.w, self.c)
        offsets = offsets_of(self.sizes[wanted])
        return replace(self, offsets=offsets, y=y, w=w, c=c)

    def block(self, first: int, end: int) -> Self:
        """The groups from `first` up to `end`, with a view of their rows."""
        if end - first == len(self):
            return self
        offsets = self.offsets[first : end + 1]
        rows = slice(offsets[0], offsets[-1])
        y, w, c = _sliced((self.y, self.w, self.c), rows)
        return replace(self, offsets=offsets - rows.start, y=y, w=w, c=c)


def one_run(y: ByRow, w: ByRow | None = None) -> Runs:
    """Some rows, at least one, as a single group."""
    return Runs(offsets=np.array([0, len(y)]), y=y, w=w)


def _sliced(columns: Sequence[Column | None], rows: slice) -> list[Any]:
    """The same rows of each column. A None gives None."""
    return [None if column is None else column[rows] for column in columns]
