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
    pieces_by_thread,
    scratch,
)
from polars_const.support.jit import frozen, kernel
from polars_const.support.threads import in_threads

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
        return renumber(codes, inverse(order)), values.gather(order)
    return codes, values


def _by_hashes(column: pl.Series) -> tuple[Array, pl.Series]:
    """`encode` for a column of any type.

    Rows with the same hash get the same code. Two values might share a hash, so every row is then
    compared with the value of its code.
    """

    def in_order(rows: Array, _: Array) -> Array:
        return column.gather(rows).arg_sort(nulls_last=True).to_numpy()

    if column.dtype == pl.Object:
        raise ValueError("keys and labels must be numbers, text or times, got Python objects")
    for seed in range(4):  # two values share a 64-bit hash so rarely that one retry would do
        codes, rows, _ = _hashed(column.hash(seed).to_numpy(), in_order)
        values = column.gather(rows)
        proposed = pl.lit(values).gather("code")
        both = pl.LazyFrame({"value": column, "code": codes})
        if both.select(proposed.eq_missing(pl.col("value")).all()).collect().item():
            return codes, values
    raise ValueError(f"cannot tell the values of type {column.dtype} apart")


def rank(numbers: Column, bounds: tuple[int, int] | None = None) -> tuple[Array, Array]:
    """`encode` for integers: a code for each row, and the integer of each code.

    `bounds`, a least and a greatest value that no integer passes, save a pass over the rows.
    """
    rows, dtype = len(numbers), numbers[:0].dtype
    if not rows:
        return np.empty(0, np.uint32), numbers[:0]
    if bounds is None:
        ends = np.array(in_threads(lambda x: (numbers[x].min(), numbers[x].max()), pieces(0, rows)))
        bounds = int(ends.min()), int(ends.max())
    low, width = bounds[0], bounds[1] - bounds[0] + 1
    if width > max(DENSE, min(2 * rows, 1 << 26)):
        codes, _, distinct = _hashed(numbers, lambda _, found: np.argsort(found.astype(dtype)))
        return codes, distinct.astype(dtype)
    codes = scratch(rows, np.uint32)

    def mark(parts: list[slice]) -> Array:
        """Write each integer less `low` as its code, and give a mask of the codes that occur."""
        seen, shift = np.zeros(width, bool), np.uint32(low % 2**32)
        for part in parts:
            # Both sides wrap to 32 bits alike, and their difference fits.
            np.subtract(numbers[part], shift, codes[part], dtype=np.uint32, casting="unsafe")
            if width > DENSE or not seen.all():
                _mark(frozen(codes[part]), seen)
        return seen

    seen = np.logical_or.reduce(in_threads(mark, pieces_by_thread(rows, width // 8)))
    if not seen.all():  # close the gaps
        renumber(codes, np.cumsum(seen, dtype=np.uint32) - 1)
    return codes, np.flatnonzero(seen).astype(dtype) + dtype.type(low)


def pairs(first: Column, count: int, second: Column, width: int) -> tuple[Array, Array, Array]:
    """Encode two columns of codes, which are under `count` and `width`, as one.

    Gives a code for each row's pair, and for each such code, its first and its second code. Only
    pairs that occur get a code, in order of the first and then of the second.
    """
    size = np.uint32(width) if count * width < 2**32 else np.int64(width)
    codes, both = rank(Lazy(lambda a, b: a * size + b, first, second), (0, count * width - 1))
    left = both // max(width, 1)
    return codes, left.astype(np.uint32), (both - left * width).astype(np.uint32)


def inverse(order: Array) -> Array:
    """The inverse of a permutation: for each item, its place in `order`."""
    places = np.empty(len(order), np.uint32)
    places[order] = np.arange(len(order), dtype=np.uint32)
    return places


def renumber(codes: Array, new: Array) -> Array:
    """Overwrite each code with `new[code]`, and give the same array."""
    in_threads(lambda x: np.copyto(codes[x], looked_up(new, codes)[x]), pieces(0, len(codes)))
    return codes


@kernel
def _mark(codes: Array, seen: Array) -> None:
    for i in range(len(codes)):
        seen[codes[i]] = True


def _hashed(numbers: Column, in_order: Callable[[Array, Array], Array]) -> tuple[Array, ...]:
    """Encode 64-bit integers by a hash table: a code for each row, and each code's row and integer.

    `in_order` takes one row of each distinct integer, and those integers. It gives the permutation
    that sorts them, and the codes follow that order.
    """
    # Each thread numbers its own rows. Numbering all that they found then joins their numberings.
    codes, shares = scratch(len(numbers), np.uint32), pieces_by_thread(len(numbers), 0)
    found = in_threads(lambda parts: _first_seen(numbers, parts, codes), shares)
    distinct, rows = (np.concatenate(each) for each in zip(*found, strict=True))
    merged = np.empty(len(distinct), np.uint32)
    distinct, firsts = _first_seen(distinct, pieces(0, len(distinct)), merged)
    order = in_order(rows[firsts], distinct)
    new, starts = inverse(order)[merged], offsets_of(np.array([len(x) for x, _ in found]))
    for parts, start in zip(shares, starts, strict=False):
        renumber(codes[parts[0].start : parts[-1].stop], new[start:])
    return codes, rows[firsts][order], distinct[order]


def _first_seen(numbers: Column, parts: list[slice], codes: Array) -> tuple[Array, Array]:
    """Number the integers in `parts` as they appear, into `codes`.

    Gives the integer and the first row of each code. The hash table grows whenever it is full.
    """
    known, slots, count = np.empty((2, 0), np.int64), np.zeros(0, np.uint32), 0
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
    """Write the code of each number, adding new numbers to the hash table until it is full.

    Gives how many numbers were done, and the new `count` of codes. `known[:, code]` is a code's
    number and first row. `slots` is an open-addressing table of codes plus one, with 0 for free.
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
