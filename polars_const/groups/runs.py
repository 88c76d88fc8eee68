"""Groups as runs of flat arrays, reduced in blocks that fit the cache, on all threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np

from polars_const.groups.columns import (
    Array,
    Column,
    Lazy,
    Term,
    kept,
    offsets_of,
    pieces,
    same,
    stored,
)
from polars_const.groups.grouped import Grouped
from polars_const.groups.threads import in_threads
from polars_const.jit import compensated_add, frozen, kernel

T = TypeVar("T")

BLOCK = 1 << 18  # rows that a thread takes at once
LARGE = 2 * BLOCK  # a group above this size is shared between the threads


def in_blocks(offsets: Array, work: Callable[[int, int], T], rows: int = 0) -> list[T]:
    """`work(first, end)` on ranges of runs of at least `rows` rows; a large run is on its own."""
    large = np.flatnonzero(np.diff(offsets) > LARGE)
    marks = np.searchsorted(offsets, np.arange(0, offsets[-1], max(BLOCK, rows)))
    cuts = sorted({0, *marks.tolist(), *large.tolist(), *(large + 1).tolist(), len(offsets) - 1})
    blocks, shared = [*pairwise(cuts)], set(large.tolist())
    small = iter(in_threads(lambda ends: work(*ends), [b for b in blocks if b[0] not in shared]))
    with np.errstate(all="ignore"):
        return [work(first, end) if first in shared else next(small) for first, end in blocks]


def joined(results: Sequence[Sequence[Array]]) -> list[Array]:
    """The results of blocks, end to end."""
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


@dataclass(frozen=True)
class Groups(Grouped):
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

    @cached_property
    def total(self) -> Array:
        return self.sizes.astype(float) if self.w is None else self.sum(same, self.w)

    @cached_property
    def span(self) -> tuple[Array, Array]:
        return self.extent(self.y)

    @cached_property
    def centre(self) -> Array:
        origin, near = self.centred()
        return self.within_span(origin + near.average(near.y))

    @property
    def large(self) -> bool:
        return len(self) == 1 and len(self.y) > LARGE

    def solve(self, solver: Callable[[Self], Sequence[Array]], rows: int = 0) -> list[Array]:
        """Run `solver` on blocks of whole groups, of at least `rows` rows, and join its results."""
        return joined(
            in_blocks(self.offsets, lambda *ends: solver(self.block(*ends).rescaled()), rows)
        )

    def solve_some(
        self, wanted: Array, solver: Callable[[Self], Sequence[Array]], width: int
    ) -> Sequence[Array]:
        if wanted.all():
            return solver(self)
        results = np.full((width, len(self)), np.nan)
        if wanted.any():
            results[:, wanted] = solver(self.only(wanted))
        return list(results)

    def in_pieces(self, function: Callable[..., T], *columns: Column | None) -> list[T]:
        """`function(offsets, *columns)` for all the rows, or for each piece of a large group."""
        if not self.large:
            with np.errstate(all="ignore"):
                return [function(self.offsets, *_rows(columns, slice(None)))]

        def run(rows: slice) -> T:
            return function(np.array([0, rows.stop - rows.start]), *_rows(columns, rows))

        return in_threads(run, pieces(0, len(self.y), BLOCK))

    def reduce(self, ufunc: np.ufunc, term: Term, *columns: Column) -> Array:
        """Reduce `term(*columns)` over each group."""
        parts = self.in_pieces(lambda at, *rows: ufunc.reduceat(term(*rows), at[:-1]), *columns)
        with np.errstate(all="ignore"):
            return parts[0] if len(parts) == 1 else ufunc.reduce(np.hstack(parts), keepdims=True)

    def sum(self, term: Term, *columns: Column) -> Array:
        if not self._short:
            return self.reduce(np.add, term, *columns)  # NumPy sums pairwise
        sums, terms = np.empty(len(self)), stored(Lazy(term, *columns)).astype(float, copy=False)
        _add_runs(frozen(self.offsets), frozen(terms), sums)
        return sums

    @cached_property
    def _short(self) -> bool:
        """Whether the runs are so many and so short that NumPy's cost for each would dominate."""
        return len(self) > 2000 and len(self.y) < 64 * len(self)

    def extent(self, x: Column) -> tuple[Array, Array]:
        if self._short and (values := stored(x)).dtype == np.float64 and not np.isnan(values.min()):
            low, high = np.empty((2, len(self)))
            _ends_of_runs(frozen(self.offsets), frozen(values), low, high)
            return low, high
        parts = self.in_pieces(
            lambda at, x: (np.minimum.reduceat(x, at[:-1]), np.maximum.reduceat(x, at[:-1])), x
        )
        lows, highs = zip(*parts, strict=True)
        return parts[0] if len(parts) == 1 else (np.min(lows, axis=0), np.max(highs, axis=0))

    def spread(self, values: Array) -> Array:
        if len(self) == 1:
            return np.broadcast_to(values, len(self.y))
        return np.repeat(values, self.sizes)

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


@kernel
def _add_runs(offsets: Array, terms: Array, sums: Array) -> None:
    """Plain sums of a few terms, compensated from each few to the next."""
    for g in range(len(sums)):
        total = lost = 0.0
        end = np.uint64(offsets[g + 1])
        for start in range(np.uint64(offsets[g]), end, np.uint64(32)):
            few = 0.0
            for i in range(start, min(start + np.uint64(32), end)):
                few += terms[i]
            total, lost = compensated_add(total, lost if abs(total) < np.inf else 0.0, few)
        sums[g] = total


@kernel
def _ends_of_runs(offsets: Array, x: Array, lows: Array, highs: Array) -> None:
    for g in range(len(lows)):
        low, high = np.inf, -np.inf
        for i in range(np.uint64(offsets[g]), np.uint64(offsets[g + 1])):
            low, high = x[i] if x[i] < low else low, x[i] if x[i] > high else high
        lows[g], highs[g] = low, high
