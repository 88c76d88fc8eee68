"""Columns of any length: worked on in pieces that fit the cache, and kept on disk if long.

A column is a NumPy array with a value for each row, or a `Lazy` that computes any slice of one. A
piece is a slice of consecutive rows. A mask is a column of Booleans that selects rows.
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

# Takes the same piece of one or more columns, and gives a value for each row of that piece.
RowFunction: TypeAlias = Callable[..., Any]

PIECE = 1 << 17  # rows; enough to hide Python's overhead, and few enough to stay in cache
HELD = 12_000_000  # rows; the longest column of a scan that stays in memory
_SHARED_FROM_PIECES = 4  # a shorter column is computed sooner than threads can share it
_PIECES_PER_WRITE = 8  # when a file is filled with zeros; several megabytes

_spilling = ContextVar("spilling", default=False)


class Lazy:
    """The column `function(*columns)`, never stored: each slice is computed when asked for."""

    def __init__(self, function: RowFunction, *columns: "Column") -> None:
        self._function = function
        self._columns = columns

    def __len__(self) -> int:
        return len(self._columns[0])

    def __getitem__(self, rows: slice) -> ByRow:
        arguments = [column[rows] for column in self._columns]
        return np.asarray(self._function(*arguments))


Column: TypeAlias = ByRow | Lazy


def same(values: ByRow) -> ByRow:
    """The row function that leaves a column as it is."""
    return values


def dtype_of(column: Column) -> np.dtype[Any]:
    """The type of a column's values, found without computing any."""
    return column[:0].dtype


def looked_up(values: ByCode, codes: Column) -> Lazy:
    """The column `values[codes]`."""
    return Lazy(partial(_taken, frozen(values)), codes)


def _taken(values: ByCode, codes: ByRow) -> ByRow:
    """The array `values[codes]`."""
    if codes.dtype != np.uint32:
        return values.take(codes)
    # NumPy would first make a copy of the codes in 64 bits.
    result = np.empty(len(codes), values.dtype)
    _take(as_bits(values), frozen(codes), as_bits(result))
    return result


@kernel
def _take(values: ByCode, codes: ByRow, result: ByRow) -> None:
    for row in range(len(codes)):
        result[row] = values[codes[row]]


def as_bits(values: Array) -> Array:
    """A view as unsigned integers, so that a kernel that only copies is compiled once per width."""
    return values.view(f"u{values.itemsize}")


def pieces(start: int, stop: int, size: int = 0) -> list[slice]:
    """The rows from `start` up to `stop`, cut into slices of `size` rows, or else of PIECE rows."""
    starts = range(start, stop, size or PIECE)
    return [slice(first, end) for first, end in pairwise([*starts, stop])]


def pieces_by_thread(rows: int, table: int) -> list[list[slice]]:
    """All the rows, as one list of consecutive pieces for each thread.

    `table` is the length of a table that each thread will fill for itself. To pay for clearing and
    merging that table, a thread gets at least twice that many rows.
    """
    least_rows = max(PIECE, 2 * table)
    thread_count = max(1, min(threads.COUNT, rows // least_rows))
    cuts = [rows * thread // thread_count for thread in range(thread_count + 1)]
    return [pieces(start, stop) for start, stop in pairwise(cuts)]


def stored(column: Column) -> ByRow:
    """The whole column as an array."""
    if not isinstance(column, Lazy):
        return column
    if len(column) > _SHARED_FROM_PIECES * PIECE:
        return chained(column)
    with np.errstate(all="ignore"):
        return column[:]


def chained(*columns: Column) -> ByRow:
    """The columns end to end, as one array of the first column's type."""
    result = scratch(sum(map(len, columns)), dtype_of(columns[0]))
    start = 0
    for column in columns:
        copy_into(result[start:], column)
        start += len(column)
    return result


def copy_into(result: ByRow, column: Column) -> None:
    """Write a column at the start of the array `result`, piece by piece."""

    def copy_piece(rows: slice) -> None:
        np.copyto(result[rows], column[rows])

    in_threads(copy_piece, pieces(0, len(column)))


def kept(mask: Column, *columns: Column | None) -> list[Any]:
    """For each column, an array of the rows where the mask is true. A None gives None."""
    mask = stored(mask)
    sources = pieces(0, len(mask))
    counts = [np.count_nonzero(mask[rows]) for rows in sources]
    offsets = offsets_of(np.array(counts))
    targets = [slice(start, stop) for start, stop in pairwise(offsets)]

    def kept_of(column: Column) -> ByRow:
        result = scratch(offsets[-1], dtype_of(column))

        def copy_piece(piece: int) -> None:
            rows = sources[piece]
            values = as_bits(frozen(column[rows]))
            _keep(frozen(mask[rows]), values, as_bits(result[targets[piece]]))

        in_threads(copy_piece, range(len(sources)))
        return result

    return [None if column is None else kept_of(column) for column in columns]


@kernel
def _keep(mask: ByRow, values: ByRow, result: Array) -> None:
    """Fill `result` with the values where the mask is true."""
    row = np.uint64(0)
    count = np.uint64(0)
    while count < np.uint64(len(result)):
        result[count] = values[row]  # overwritten unless it is kept, which avoids a branch
        count += np.uint64(mask[row])
        row += np.uint64(1)


def offsets_of(sizes: ByGroup) -> Offsets:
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
    spill = Spill()
    zeros = np.zeros(min(rows, _PIECES_PER_WRITE * PIECE), dtype)
    for piece in pieces(0, rows, len(zeros)):
        spill.append(zeros[: piece.stop - piece.start])
    return spill.mapped()


class Spill:
    """A column that grows in a nameless file, which vanishes even if the process is killed."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, values: Array) -> None:
        """Add values at the end of the column. All must be of one type."""
        self._dtype = values.dtype
        unwritten = np.ascontiguousarray(values).data.cast("B")
        try:
            while unwritten:
                byte_count = self._file.write(unwritten)
                unwritten = unwritten[byte_count:]
        except OSError as error:
            problem = f"cannot keep the rows of a long scan in {tempfile.gettempdir()}"
            advice = "set TMPDIR to a folder with room"
            raise OSError(error.errno, f"{problem}: {error.strerror}; {advice}") from error

    def mapped(self) -> Array:
        """All the values that were appended, as an array that the file backs."""
        whole_file = mmap.mmap(self._file.fileno(), length=0)
        return np.frombuffer(whole_file, self._dtype)
