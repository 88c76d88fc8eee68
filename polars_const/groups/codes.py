"""Keys and labels of any type as codes: UInt32 numbers from 0, in the order of the values."""

import numpy as np
import polars as pl

from polars_const.groups.columns import (
    Array,
    Column,
    Lazy,
    looked_up,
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
    codes, values = _in_any_order(column)
    text = isinstance(values.dtype, pl.Categorical)
    order = (values.cast(pl.String) if text else values).arg_sort(nulls_last=True).to_numpy()
    values = values.gather(order).cast(column.dtype)
    return renumbered(codes, inverse(order)), values


def _in_any_order(column: pl.Series) -> tuple[Array, pl.Series]:
    if column.dtype == pl.String:
        fresh = pl.col("value").cast(pl.Categorical(pl.Categories.random()))
        column = column.to_frame().lazy().select(fresh).collect().to_series()
    physical = column.cast(pl.UInt8) if column.dtype == pl.Boolean else column.to_physical()
    plain = physical.dtype.is_integer() and physical.dtype not in _WIDE
    if column.null_count() == len(column):
        return np.zeros(len(column), np.uint32), column.head(1)
    if not (plain or physical.dtype.is_float()):
        known = column.unique().to_frame().with_row_index()
        found = column.to_frame().join(
            known, "value", "left", nulls_equal=True, maintain_order="left"
        )
        return found["index"].to_numpy(), known["value"]

    if not plain:
        physical = physical.cast(pl.Float64)
    # Null stands in as a value that is there anyway, until the others have their codes.
    numbers = (physical.fill_null(strategy="min") if column.has_nulls() else physical).to_numpy()
    codes, distinct = (rank if plain else _float_codes)(numbers)
    values = pl.Series("value", distinct).cast(physical.dtype)
    named = isinstance(column.dtype, pl.Enum | pl.Categorical)
    values = values.cat.to(column.dtype) if named else values.cast(column.dtype)
    if column.has_nulls():
        codes[column.is_null().arg_true().to_numpy()] = len(values)
        values = values.extend_constant(None, 1)
    return codes, values


def _float_codes(x: Array) -> tuple[Array, Array]:
    """By their bits, once both zeros are one value, and all NaNs another."""
    codes, bits = _hashed(Lazy(lambda x: np.where(np.isnan(x), np.nan, x + 0.0).view(np.int64), x))
    return codes, bits.view(np.float64)


def rank(numbers: Column, bounds: tuple[int, int] | None = None) -> tuple[Array, Array]:
    """The code of each integer, and the distinct integers in order; `bounds` hold them all."""
    rows, dtype = len(numbers), numbers[:0].dtype
    if not rows:
        return np.empty(0, np.uint32), numbers[:0]
    if bounds is None:
        ends = in_threads(lambda x: (numbers[x].min(), numbers[x].max()), pieces(0, rows))
        bounds = int(min(low for low, _ in ends)), int(max(high for _, high in ends))
    low, width = bounds[0], bounds[1] - bounds[0] + 1
    if width > max(DENSE, min(2 * rows, 1 << 26)):
        codes, distinct = _hashed(Lazy(lambda x: x.astype(np.int64, copy=False), numbers))
        order = np.argsort(distinct := distinct.astype(dtype))
        return renumbered(codes, inverse(order)), distinct[order]

    codes, seen = scratch(rows, np.uint32), np.zeros(width, bool)

    def mark(parts: list[slice]) -> None:
        for part in parts:
            # Both sides wrap to 32 bits alike, and their difference fits.
            np.subtract(
                numbers[part],
                np.uint32(low % 2**32),
                codes[part],
                dtype=np.uint32,
                casting="unsafe",
            )
            _mark(frozen(codes[part]), seen)

    in_threads(mark, stretches(rows, 0))
    distinct = np.flatnonzero(seen).astype(dtype) + dtype.type(low)
    if len(distinct) < width:
        codes = renumbered(codes, np.cumsum(seen, dtype=np.uint32) - np.uint32(1))
    return codes, distinct


def pairs(first: Column, count: int, second: Column, width: int) -> tuple[Array, Array, Array]:
    """Codes for the pairs of codes that occur, in order, and the two halves of each pair."""
    dtype = np.uint32 if count * width < 2**32 else np.int64
    both = Lazy(lambda a, b: a.astype(dtype, copy=False) * dtype(width) + b, first, second)
    codes, distinct = rank(both, (0, max(count * width - 1, 0)))
    left = distinct // dtype(max(width, 1))
    right = distinct - left * dtype(width)
    return codes, left.astype(np.uint32, copy=False), right.astype(np.uint32, copy=False)


def inverse(order: Array) -> Array:
    """The place of each item in an order."""
    places = np.empty(len(order), np.uint32)
    places[order] = np.arange(len(order), dtype=np.uint32)
    return places


def renumbered(codes: Array, new: Array) -> Array:
    """Each code's new number."""
    return codes if np.array_equal(new, np.arange(len(new))) else stored(looked_up(new, codes))


@kernel
def _mark(codes: Array, seen: Array) -> None:
    for i in range(len(codes)):
        if not seen[codes[i]]:  # threads share `seen`, and writing to it would slow the others
            seen[codes[i]] = True


def _hashed(numbers: Column) -> tuple[Array, Array]:
    """Codes for 64-bit integers in their order of appearance, and the integer of each code."""
    codes, distinct, count = scratch(len(numbers), np.uint32), np.empty(0, np.int64), 0
    slots = np.zeros(0, np.uint32)
    for part in pieces(0, len(numbers)):
        piece = frozen(numbers[part])
        if count + len(piece) > len(distinct):
            room = 1 << (count + len(piece)).bit_length()
            known, distinct = distinct[:count], np.empty(room, np.int64)
            slots = np.zeros(2 * room, np.uint32)
            _look_up(frozen(known), slots, distinct, 0, np.empty(count, np.uint32))
        count = _look_up(piece, slots, distinct, count, codes[part])
    return codes, distinct[:count]


@kernel
def _look_up(numbers: Array, slots: Array, distinct: Array, count: int, codes: Array) -> int:
    """Open addressing. A slot holds a code plus one, and only an equal number is a match."""
    last = np.uint64(len(slots) - 1)
    for i in range(len(numbers)):
        number = numbers[i]
        mixed = np.uint64(number ^ (number >> 32)) * np.uint64(0x9E3779B97F4A7C15)
        slot = (mixed ^ (mixed >> np.uint64(32))) & last
        while slots[slot] and distinct[np.uint64(slots[slot] - 1)] != number:
            slot = (slot + np.uint64(1)) & last
        if not slots[slot]:
            distinct[count] = number
            count += 1
            slots[slot] = count
        codes[i] = slots[slot] - 1
    return count
