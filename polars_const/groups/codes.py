"""Keys and labels of any type as codes: UInt32 numbers from 0, in the order of the values."""

from collections.abc import Callable

import numpy as np
import polars as pl

from polars_const.groups.columns import (
    Array,
    Column,
    Lazy,
    looked_up,
    offsets_of,
    pieces,
    scratch,
    stored,
    stretches,
)
from polars_const.groups.threads import in_threads
from polars_const.jit import frozen, kernel

DENSE = 1 << 16  # integers in a range this short, or as short as the column, need no hashing
_WIDE = pl.Int128, pl.UInt128  # NumPy has neither


def encode(column: pl.Series) -> tuple[Array, pl.Series]:
    """A code for each row, and the value of each code. Null, if there is one, comes last.

    >>> codes, values = encode(pl.Series(["b", None, "a", "b"]))
    >>> codes.tolist(), values.to_list()
    ([1, 2, 0, 1], ['a', 'b', None])
    """
    column = column.alias("value")  # Series methods read a name such as ^a$ as a pattern
    if column.null_count() == len(column):
        return np.zeros(len(column), np.uint32), column.head(1)
    physical = column.cast(pl.UInt8) if column.dtype == pl.Boolean else column.to_physical()
    if not physical.dtype.is_integer() or physical.dtype in _WIDE:
        return _by_hashes(column)

    # Null stands in as a value that is there anyway, until the others have their codes.
    filled = physical.fill_null(strategy="min") if column.has_nulls() else physical
    codes, distinct = rank(filled.to_numpy())
    values = pl.Series("value", distinct)
    named = isinstance(column.dtype, pl.Enum | pl.Categorical)
    values = values.cat.to(column.dtype) if named else values.cast(column.dtype)
    if column.has_nulls():
        codes[column.is_null().arg_true().to_numpy()] = len(values)
        values = values.extend_constant(None, 1)
    if isinstance(column.dtype, pl.Categorical):  # its own codes are in order of appearance
        order = values.cast(pl.String).arg_sort(nulls_last=True).to_numpy()
        return renumbered(codes, inverse(order)), values.gather(order)
    return codes, values


def _by_hashes(column: pl.Series) -> tuple[Array, pl.Series]:
    """A hash only proposes a code. Every row is then compared with the value of its code."""

    def in_order(rows: Array, _: Array) -> Array:
        return column.gather(rows).arg_sort(nulls_last=True).to_numpy()

    if column.dtype == pl.Object:
        raise ValueError("keys and labels must be numbers, text or times, got Python objects")
    for seed in range(4):  # two values share a 64-bit hash so rarely that one retry would do
        codes, rows = _hashed(column.hash(seed).to_numpy(), in_order)
        values = column.gather(rows)
        proposed = pl.lit(values).gather("code")
        both = pl.LazyFrame({"value": column, "code": codes})
        if both.select(proposed.eq_missing(pl.col("value")).all()).collect().item():
            return codes, values
    raise ValueError(f"cannot tell the values of type {column.dtype} apart")


def rank(numbers: Column, bounds: tuple[int, int] | None = None) -> tuple[Array, Array]:
    """The code of each integer, and the distinct integers in order; `bounds` hold them all."""
    rows, dtype = len(numbers), numbers[:0].dtype
    if not rows:
        return np.empty(0, np.uint32), numbers[:0]
    if bounds is None:
        ends = in_threads(lambda part: _ends(frozen(numbers[part])), pieces(0, rows))
        bounds = min(low for low, _ in ends), max(high for _, high in ends)
    low, width = bounds[0], bounds[1] - bounds[0] + 1
    if not _dense(width, rows):
        known: list[Array] = []

        def in_order(_: Array, distinct: Array) -> Array:
            order = np.argsort(distinct := distinct.astype(dtype))
            known.append(distinct[order])
            return order

        return _hashed(numbers, in_order)[0], known[0]

    def shift(part: slice, codes: Array) -> None:
        # Both sides wrap to 32 bits alike, and their difference fits.
        np.subtract(numbers[part], np.uint32(low % 2**32), codes, dtype=np.uint32, casting="unsafe")

    codes, seen = _compacted(rows, width, shift)
    return codes, seen.astype(dtype) + dtype.type(low)


def pairs(first: Column, count: int, second: Column, width: int) -> tuple[Array, Array, Array]:
    """Codes for the pairs of codes that occur, in order, and the two halves of each pair."""

    def join(part: slice, codes: Array) -> None:
        np.add(np.multiply(first[part], np.uint32(width), codes), second[part], codes)

    if _dense(count * width, len(first)):
        codes, distinct = _compacted(len(first), count * width, join)
        distinct = distinct.astype(np.uint32)
    else:
        both = Lazy(lambda a, b: a.astype(np.int64) * width + b, first, second)
        codes, distinct = rank(both, (0, count * width - 1))
    left = distinct // max(width, 1)
    right = distinct - left * width
    return codes, left.astype(np.uint32, copy=False), right.astype(np.uint32, copy=False)


def inverse(order: Array) -> Array:
    """The place of each item in an order."""
    places = np.empty(len(order), np.uint32)
    places[order] = np.arange(len(order), dtype=np.uint32)
    return places


def renumbered(codes: Array, new: Array) -> Array:
    """Each code's new number."""
    return codes if np.array_equal(new, np.arange(len(new))) else stored(looked_up(new, codes))


def _dense(width: int, rows: int) -> bool:
    return width <= max(DENSE, min(2 * rows, 1 << 26))


def _compacted(rows: int, width: int, write: Callable[[slice, Array], None]) -> tuple[Array, Array]:
    """From numbers under `width`, which `write` gives: their codes, and those that occur."""
    codes = scratch(rows, np.uint32)

    def mark(parts: list[slice]) -> Array:
        seen, full = np.zeros(width, bool), False
        for part in parts:
            write(part, codes[part])
            if not full:
                _mark(frozen(codes[part]), seen)
                full = width <= DENSE and bool(seen.all())
        return seen

    seen = np.logical_or.reduce(in_threads(mark, stretches(rows, width // 8)))
    distinct = np.flatnonzero(seen)
    if len(distinct) < width:
        new = np.empty(width, np.uint32)
        new[distinct] = np.arange(len(distinct), dtype=np.uint32)
        _renumber(codes, new, pieces(0, rows))
    return codes, distinct


def _renumber(codes: Array, new: Array, parts: list[slice]) -> None:
    in_threads(lambda part: np.copyto(codes[part], looked_up(new, codes)[part]), parts)


@kernel
def _ends(numbers: Array) -> tuple[int, int]:
    low = high = numbers[0]
    for i in range(len(numbers)):
        low, high = min(low, numbers[i]), max(high, numbers[i])
    return low, high


@kernel
def _mark(codes: Array, seen: Array) -> None:
    for i in range(len(codes)):
        seen[codes[i]] = True


def _hashed(numbers: Column, in_order: Callable[[Array, Array], Array]) -> tuple[Array, Array]:
    """A code for each 64-bit integer, and a row of each code.

    `in_order` takes a row of each distinct integer, and those integers, and gives their order.
    """
    codes, threads = scratch(len(numbers), np.uint32), stretches(len(numbers), 0)
    found = in_threads(lambda parts: _first_seen(numbers, parts, codes), threads)
    distinct, rows = (np.concatenate(each) for each in zip(*found, strict=True))
    merged = np.empty(len(distinct), np.uint32)
    distinct, firsts = _first_seen(distinct, pieces(0, len(distinct)), merged)
    order = in_order(rows[firsts], distinct)
    new, starts = inverse(order)[merged], offsets_of(np.array([len(x) for x, _ in found]))
    in_threads(lambda i: _renumber(codes, new[starts[i] :], threads[i]), range(len(threads)))
    return codes, rows[firsts][order]


def _first_seen(numbers: Column, parts: list[slice], codes: Array) -> tuple[Array, Array]:
    """Write codes in order of appearance, and give the integer and the first row of each."""
    known, count = np.empty((2, 0), np.int64), 0
    slots = np.zeros(0, np.uint32)
    for part in parts:
        piece, done = frozen(numbers[part].astype(np.int64, copy=False)), 0
        while done < len(piece):
            if count == known.shape[1]:
                old, known = known, np.empty((2, max(1 << 12, 4 * count)), np.int64)
                slots = np.zeros(2 * known.shape[1], np.uint32)
                _look_up(frozen(old[0]), 0, slots, known, 0, np.empty(count, np.uint32))
                known[1, :count] = old[1]
            rest = piece[done:], part.start + done, slots, known, count, codes[part][done:]
            more, count = _look_up(*rest)
            done += more
    return known[0, :count], known[1, :count]


@kernel
def _look_up(
    numbers: Array, first_row: int, slots: Array, known: Array, count: int, codes: Array
) -> tuple[int, int]:
    """Open addressing, until `known` is full. Gives the rows done, and the codes so far.

    A slot holds a code plus one, and only an equal number is a match.
    """
    last, distinct = np.uint64(len(slots) - 1), known[0]
    for i in range(len(numbers)):
        number = numbers[i]
        mixed = np.uint64(number ^ (number >> 32)) * np.uint64(0x9E3779B97F4A7C15)
        slot = (mixed ^ (mixed >> np.uint64(32))) & last
        while slots[slot] and distinct[np.uint64(slots[slot] - 1)] != number:
            slot = (slot + np.uint64(1)) & last
        if not slots[slot]:
            if count == len(distinct):
                return i, count
            distinct[count], known[1, count] = number, first_row + i
            count += 1
            slots[slot] = count
        codes[i] = slots[slot] - 1
    return len(numbers), count
