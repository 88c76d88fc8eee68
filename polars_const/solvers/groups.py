"""Groups as runs of flat arrays, reduced in blocks that fit the cache, on all threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]
T = TypeVar("T")

BLOCK = 1 << 18  # rows; enough to hide Python's overhead, and few enough to stay in cache
LARGE = 2 * BLOCK  # a group above this size is shared between the threads

# Tasks here never call Polars, whose threads may all be waiting for them, and never add tasks.
_HELPERS = pl.thread_pool_size() - 1
_POOL = ThreadPoolExecutor(max(_HELPERS, 1), "polars_const")


def _in_threads(function: Callable[[Any], T], tasks: Sequence[Any]) -> list[T]:
    """The calling thread and the helpers each take the next task until none is left."""
    results: dict[int, T] = {}
    queue = iter(range(len(tasks)))

    def work() -> None:
        with np.errstate(all="ignore"):
            for index in queue:
                results[index] = function(tasks[index])

    helpers = [_POOL.submit(work) for _ in range(min(_HELPERS, len(tasks) - 1))]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(len(tasks))]


def offsets_of(sizes: Array) -> Array:
    """Where each run starts, and then where the last one ends."""
    return np.concatenate(([0], np.cumsum(sizes, dtype=np.int64)))


def _same(x: Array) -> Array:
    return x


@dataclass(frozen=True)
class Groups:
    """Group g is the rows offsets[g]:offsets[g + 1]. None is empty, and weights are positive.

    `c` is each row's prediction or offset.
    """

    offsets: Array
    y: Array
    w: Array | None = None
    c: Array | None = None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def total(self) -> Array:
        """Each group's weight."""
        return self.sizes.astype(float) if self.w is None else self.reduce(np.add, _same, self.w)

    @cached_property
    def span(self) -> tuple[Array, Array]:
        """Each group's least and greatest y."""
        return self.extent(self.y)

    @property
    def finite(self) -> Array:
        """Whether each group's y is free of NaN and infinities."""
        return np.isfinite(self.span[0]) & np.isfinite(self.span[1])

    @cached_property
    def narrow(self) -> Array:
        """Whether y varies so little, for its size, that rounding a constant could be seen."""
        low, high = self.span
        narrow: Array = high - low < 1e-3 * np.abs(low)
        return narrow

    @property
    def large(self) -> bool:
        return len(self) == 1 and len(self.y) > LARGE

    def solve(self, solver: Callable[["Groups"], Sequence[Array]], rows: int = 0) -> list[Array]:
        """Run `solver` on blocks of whole groups, of at least `rows` rows, and join its results."""
        large = np.flatnonzero(self.sizes > LARGE)
        marks = np.searchsorted(self.offsets, np.arange(0, len(self.y), max(BLOCK, rows)))
        cuts = np.unique(np.concatenate((marks, large, large + 1, [len(self)])))
        blocks = [self._block(first, end) for first, end in pairwise(cuts)]

        def run(block: Groups) -> Sequence[Array]:
            return solver(block.rescaled())

        small = iter(_in_threads(run, [block for block in blocks if not block.large]))
        results = [run(block) if block.large else next(small) for block in blocks]
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]

    def in_pieces(self, function: Callable[..., T], *columns: Array | None) -> list[T]:
        """`function(offsets, *columns)` for all the rows, or for each piece of a large group."""
        if not self.large:
            return [function(self.offsets, *columns)]

        def run(start: int) -> T:
            size = min(BLOCK, len(self.y) - start)
            return function(np.array([0, size]), *_rows(columns, slice(start, start + size)))

        return _in_threads(run, range(0, len(self.y), BLOCK))

    def reduce(self, ufunc: np.ufunc, term: Callable[..., Array], *columns: Array) -> Array:
        """Reduce `term(*columns)` over each group. NumPy sums pairwise, so sums are accurate."""
        parts = self.in_pieces(lambda at, *rows: ufunc.reduceat(term(*rows), at[:-1]), *columns)
        return parts[0] if len(parts) == 1 else ufunc.reduce(np.concatenate(parts), keepdims=True)

    def extent(self, x: Array) -> tuple[Array, Array]:
        """Each group's least and greatest x; NaN where it holds one."""
        parts = self.in_pieces(
            lambda at, x: (np.minimum.reduceat(x, at[:-1]), np.maximum.reduceat(x, at[:-1])), x
        )
        low, high = zip(*parts, strict=True)
        return np.min(low, axis=0), np.max(high, axis=0)

    def mean(self, term: Callable[..., Array], *columns: Array) -> Array:
        """Each group's weighted mean of `term(*columns)`."""
        if self.w is None:
            mean: Array = self.reduce(np.add, term, *columns) / self.total
        else:
            mean = self.reduce(np.add, lambda w, *x: w * term(*x), self.w, *columns) / self.total
        if np.isfinite(mean).all():
            return mean
        # A sum can overflow where its mean does not.
        shares = (1 if self.w is None else self.w) / self.spread(self.total)
        careful = self.reduce(np.add, lambda s, *x: s * term(*x), shares, *columns)
        return np.where(np.isfinite(careful), careful, mean)

    def average(self, x: Array) -> Array:
        """Each group's weighted mean of a column."""
        return self.mean(_same, x)

    def spread(self, values: Array) -> Array:
        """Give each row its group's value."""
        if len(self) == 1:
            return np.broadcast_to(values, len(self.y))
        return np.repeat(values, self.sizes)

    def within_span(self, c: Array) -> Array:
        """Undo rounding that took a constant past its group's least or greatest y."""
        return np.asarray(np.clip(c, *self.span))

    def keep(self, rows: Array) -> "Groups":
        """The rows of a mask. Groups that it empties are dropped."""
        sizes = np.add.reduceat(rows, self.offsets[:-1], dtype=np.int64)
        columns = _rows((self.y, self.w, self.c), np.flatnonzero(rows))
        return Groups(offsets_of(sizes[sizes > 0]), *columns)

    def times(self, factor: Array) -> "Groups":
        """With each weight multiplied by a factor."""
        return replace(self, w=factor if self.w is None else self.w * factor)

    def rescaled(self) -> "Groups":
        """With extreme weights moved to about 1 by a power of two, which rounds nothing."""
        if self.w is None or (self.total.min() > 2.0**-10 and self.total.max() < 2.0**100):
            return self
        _, exponent = np.frexp(self.reduce(np.maximum, _same, self.w))
        return replace(self, w=np.ldexp(self.w, self.spread(-exponent)))

    def _block(self, first: int, end: int) -> "Groups":
        offsets = self.offsets[first : end + 1]
        rows = slice(offsets[0], offsets[-1])
        return Groups(offsets - offsets[0], *_rows((self.y, self.w, self.c), rows))


def _rows(columns: Sequence[Array | None], rows: slice | Array) -> list[Any]:
    return [None if column is None else column[rows] for column in columns]
