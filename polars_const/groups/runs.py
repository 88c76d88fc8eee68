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

from polars_const.groups.columns import Array, Column, Term, kept, offsets_of, pieces, stored
from polars_const.groups.grouped import Grouped
from polars_const.support.threads import cached_property, in_threads

T = TypeVar("T")

BLOCK = 1 << 18  # rows that a thread takes at once
LARGE = 2 * BLOCK  # a group above this size is shared between the threads


def in_blocks(offsets: Array, work: Callable[[int, int], T], rows: int = 0) -> list[T]:
    """The result of `work(first, end)` for each block, the runs from `first` up to `end`.

    Run g is `offsets[g]:offsets[g + 1]`. A block has about BLOCK rows, or `rows` if that is more.
    """
    large = np.flatnonzero(np.diff(offsets) > LARGE)
    marks = np.searchsorted(offsets, np.arange(0, offsets[-1], max(BLOCK, rows)))
    cuts = sorted({0, *marks.tolist(), *large.tolist(), *(large + 1).tolist(), len(offsets) - 1})
    blocks, shared = [*pairwise(cuts)], set(large.tolist())
    small = iter(in_threads(lambda ends: work(*ends), [b for b in blocks if b[0] not in shared]))
    with np.errstate(all="ignore"):
        return [work(first, end) if first in shared else next(small) for first, end in blocks]


def joined(results: Sequence[Sequence[Array]]) -> list[Array]:
    """From some arrays for each block, the same arrays for all the blocks, end to end."""
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


@dataclass(frozen=True)
class Runs(Grouped):
    """Group g is the rows offsets[g]:offsets[g + 1]. None is empty."""

    offsets: Array
    y: Array
    w: Array | None = None
    c: Column | None = None  # lazy only in a large group

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    @property
    def finite(self) -> Array:
        # One look at a block is faster than the span of each short run.
        clean = not self.large and np.isfinite(self.y).all()
        return np.ones(len(self), bool) if clean else super().finite

    @property
    def large(self) -> bool:
        """Whether this is one group, so long that the threads share it."""
        return len(self) == 1 and len(self.y) > LARGE

    def solve(self, solver: Callable[[Self], Sequence[Array]], rows: int = 0) -> list[Array]:
        """Run `solver` on blocks of whole groups, of at least `rows` rows, and join its results."""
        solved = in_blocks(self.offsets, lambda *ends: solver(self.block(*ends).rescaled()), rows)
        return joined(solved)

    def solve_some(
        self, wanted: Array, solver: Callable[[Self], Sequence[Array]], width: int
    ) -> Sequence[Array]:
        if wanted.all():
            return solver(self)
        results = np.full((width, len(self)), np.nan)
        if wanted.any():
            results[:, wanted] = solver(self.only(wanted))
        return [*results]

    def in_pieces(self, function: Callable[..., T], *columns: Column | None) -> list[T]:
        """The results of `function(offsets, *columns)`: one, or one per piece of a large group."""
        if not self.large:
            with np.errstate(all="ignore"):
                return [function(self.offsets, *_rows(columns, slice(None)))]

        def run(rows: slice) -> T:
            return function(np.array([0, rows.stop - rows.start]), *_rows(columns, rows))

        return in_threads(run, pieces(0, len(self.y), BLOCK))

    def sum(self, term: Term, *columns: Column) -> Array:
        # NumPy sums pairwise, within a piece and across pieces.
        parts = self.in_pieces(lambda at, *rows: np.add.reduceat(term(*rows), at[:-1]), *columns)
        with np.errstate(all="ignore"):
            return parts[0] if len(parts) == 1 else np.hstack(parts).sum(keepdims=True)

    def extent(self, x: Column) -> tuple[Array, Array]:
        def ends(offsets: Array, x: Array) -> tuple[Array, Array]:
            return np.minimum.reduceat(x, offsets[:-1]), np.maximum.reduceat(x, offsets[:-1])

        lows, highs = zip(*self.in_pieces(ends, x), strict=True)
        return reduce(np.minimum, lows), reduce(np.maximum, highs)

    def spread(self, values: Array) -> Array:
        return np.broadcast_to(values, len(self.y)) if len(self) == 1 else values.repeat(self.sizes)

    def having(self, **columns: Column | None) -> Self:
        whole: dict[str, Any] = {
            name: column if column is None or (name == "c" and self.large) else stored(column)
            for name, column in columns.items()
        }
        return self._knowing(replace(self, **whole), columns)

    def in_runs(self) -> Self:
        return self

    def only(self, wanted: Array) -> Self:
        y, w, c = kept(self.spread(wanted), self.y, self.w, self.c)
        return replace(self, offsets=offsets_of(self.sizes[wanted]), y=y, w=w, c=c)

    def block(self, first: int, end: int) -> Self:
        """The groups from `first` up to `end`."""
        if end - first == len(self):
            return self
        offsets = self.offsets[first : end + 1]
        y, w, c = _rows((self.y, self.w, self.c), slice(offsets[0], offsets[-1]))
        return replace(self, offsets=offsets - offsets[0], y=y, w=w, c=c)


def _rows(columns: Sequence[Column | None], rows: slice) -> list[Any]:
    return [None if column is None else column[rows] for column in columns]
