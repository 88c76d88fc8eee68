"""Columns of any length: worked on in pieces that fit the cache, and kept on disk if long.

A column is a NumPy array with a value for each row, or a `Lazy` that computes any slice of one. A
piece is a slice of consecutive rows.
"""

import mmap
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from polars_const.support import threads
from polars_const.support.jit import frozen, kernel
from polars_const.support.threads import in_threads

Array = NDArray[Any]

# Each alias says what an array is indexed by. To a type checker they are all the same.
ByRow: TypeAlias = Array  # a value for each row
ByGroup: TypeAlias = Array  # a value for each group
ByCell: TypeAlias = Array  # a value for each cell: the rows of one group that lie in one fold
ByFold: TypeAlias = Array  # a value for each fold
ByCode: TypeAlias = Array  # a value for each distinct key or label, in the order of their codes
Offsets: TypeAlias = Array  # where each run of rows starts, and then where the last run ends

Term = Callable[..., Any]  # from pieces of columns to a value for each of their rows

PIECE = 1 << 17  # rows; enough to hide Python's overhead, and few enough to stay in cache
HELD = 12_000_000  # rows; the longest column of a scan that stays in memory

_spilling = ContextVar("spilling", default=False)


class Lazy:
    """The column `term(*columns)`, which is never stored: each slice is computed when asked for."""

    def __init__(self, term: Term, *columns: "Column") -> None:
        self._term, self._columns = term, columns

    def __len__(self) -> int:
        return len(self._columns[0])

    def __getitem__(self, rows: slice) -> Array:
        return np.asarray(self._term(*(column[rows] for column in self._columns)))


Column: TypeAlias = Array | Lazy


def same(x: Array) -> Array:
    """The term that leaves a column as it is."""
    return x


def looked_up(values: Array, codes: Column) -> Lazy:
    """The column `values[codes]`."""
    return Lazy(partial(_taken, frozen(values)), codes)


def _taken(values: Array, codes: Array) -> Array:
    if codes.dtype != np.uint32:
        return values.take(codes)
    # NumPy would widen the codes first.
    _take(_bits(values), frozen(codes), _bits(result := np.empty(len(codes), values.dtype)))
    return result


def _bits(values: Array) -> Array:
    """A view as unsigned integers, so that a kernel that only copies is compiled once per width."""
    return values.view(f"u{values.itemsize}")


@kernel
def _take(values: Array, codes: Array, result: Array) -> None:
    for i in range(len(codes)):
        result[i] = values[codes[i]]


def pieces(start: int, stop: int, size: int = 0) -> list[slice]:
    """The rows from `start` up to `stop`, cut into slices of `size` rows, or else of PIECE."""
    return [slice(*ends) for ends in pairwise([*range(start, stop, size or PIECE), stop])]


def pieces_by_thread(rows: int, table: int) -> list[list[slice]]:
    """All the rows, as one list of consecutive pieces for each thread.

    Each thread will fill a table of length `table`, so it gets at least twice that many rows.
    """
    count = max(1, min(threads.COUNT, rows // max(PIECE, 2 * table)))
    return [pieces(*ends) for ends in pairwise(rows * i // count for i in range(count + 1))]


def stored(column: Column) -> Array:
    """The whole column as an array."""
    if not isinstance(column, Lazy):
        return column
    with np.errstate(all="ignore"):
        return chained(column) if len(column) > 4 * PIECE else column[:]


def chained(*columns: Column) -> Array:
    """The columns end to end, as one array of the first one's type."""
    starts = offsets_of(np.array([*map(len, columns)]))
    result = scratch(starts[-1], columns[0][:0].dtype)
    for column, start in zip(columns, starts, strict=False):
        _fill(result[start:], column)
    return result


def _fill(result: Array, column: Column) -> None:
    in_threads(lambda rows: np.copyto(result[rows], column[rows]), pieces(0, len(column)))


def kept(mask: Column, *columns: Column | None) -> list[Any]:
    """For each column, an array of the rows where the mask is true; None for a None."""
    parts, mask = pieces(0, len(mask)), stored(mask)
    starts = offsets_of(np.array([np.count_nonzero(mask[rows]) for rows in parts]))
    results = [x if x is None else scratch(starts[-1], x[:0].dtype) for x in columns]

    def copy(index: int) -> None:
        rows, place = parts[index], slice(*starts[index : index + 2])
        for column, result in zip(columns, results, strict=True):
            if column is not None and result is not None:
                _keep(frozen(mask[rows]), _bits(frozen(column[rows])), _bits(result[place]))

    in_threads(copy, range(len(parts)))
    return results


@kernel
def _keep(mask: Array, values: Array, result: Array) -> None:
    i = n = np.uint64(0)
    while n < np.uint64(len(result)):
        result[n] = values[i]  # overwritten unless it is kept, which avoids a branch
        n, i = n + np.uint64(mask[i]), i + np.uint64(1)


def offsets_of(sizes: Array) -> Array:
    """For runs of these sizes laid end to end: where each starts, and then where the last ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=offsets[1:])
    return offsets


def expanded(values: Array, filled: Array, blank: float = np.nan) -> Array:
    """An array as long as the mask `filled`: `values` in turn where it is true, else `blank`."""
    if len(values) == len(filled):
        return values
    result = np.full(len(filled), blank, values.dtype)
    result[filled] = values
    return result


@contextmanager
def spilling(wanted: bool) -> Iterator[None]:
    """Within this block, if `wanted`, a `scratch` array of over HELD rows is a mapped file."""
    token = _spilling.set(wanted)
    try:
        yield
    finally:
        _spilling.reset(token)


def scratch(rows: int, dtype: DTypeLike = np.float64) -> Array:
    """An array whose values are not yet set: in memory, or on disk while `spilling`."""
    if rows <= HELD or not _spilling.get():
        return np.empty(rows, dtype)
    # The zeros are written now, when a full disk is an error. Through the map it would be a crash.
    spill, zeros = Spill(), np.zeros(min(rows, 8 * PIECE), dtype)
    for part in pieces(0, rows, len(zeros)):
        spill.append(zeros[: part.stop - part.start])
    return spill.mapped()


class Spill:
    """A column that grows in a nameless file, which vanishes even if the process is killed."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, values: Array) -> None:
        self._dtype, rest = values.dtype, np.ascontiguousarray(values).data.cast("B")
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            where = f"cannot keep a long scan in {tempfile.gettempdir()}: {error.strerror}"
            raise OSError(error.errno, f"{where}; set TMPDIR to a folder with room") from error

    def mapped(self) -> Array:
        """All the values that were appended, as an array that the file backs."""
        return np.frombuffer(mmap.mmap(self._file.fileno(), 0), self._dtype)
