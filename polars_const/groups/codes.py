"""Keys and labels of any type as codes: UInt32 numbers from 0, in the order of the values."""

import numpy as np
import polars as pl

from polars_const.groups.columns import (
    Array,
    ByCode,
    ByRow,
    Column,
    Lazy,
    copy_into,
    dtype_of,
    looked_up,
    pieces,
    pieces_by_thread,
    scratch,
)
from polars_const.groups.hashing import Distinct
from polars_const.support.jit import frozen, kernel
from polars_const.support.threads import in_threads

# Integers in a short range need no hashing: a table can have a place for each one in the range.
SHORT_RANGE = 1 << 16  # such a table costs next to nothing, however few the rows
LONGEST_RANGE = 1 << 26  # above this, such a table takes too much memory, however many the rows
HASH_SEEDS = 4  # to try; two values share a 64-bit hash so rarely that a second seed would do
_WIDER_THAN_NUMPY = pl.Int128, pl.UInt128


def encode(column: pl.Series) -> tuple[ByRow, pl.Series]:
    """A code for each row, and the value of each code. Null, if there is one, comes last.

    >>> codes, values = encode(pl.Series(["b", None, "a", "b"]))
    >>> codes.tolist(), values.to_list()
    ([1, 2, 0, 1], ['a', 'b', None])
    """
    column = column.alias("value")  # Series methods read a name such as ^a$ as a pattern
    if column.null_count() == len(column):
        return np.zeros(len(column), np.uint32), column.head(1)
    physical = column.cast(pl.UInt8) if column.dtype == pl.Boolean else column.to_physical()
    if not physical.dtype.is_integer() or physical.dtype in _WIDER_THAN_NUMPY:
        return _encode_by_hashes(column)

    codes, values = _encode_by_integers(column, physical)
    if isinstance(column.dtype, pl.Categorical):
        # Its integers are in order of appearance, and its codes must be in the order of the text.
        order = values.cast(pl.String).arg_sort(nulls_last=True).to_numpy()
        return renumber(codes, inverse(order)), values.gather(order)
    return codes, values


def _encode_by_integers(column: pl.Series, physical: pl.Series) -> tuple[ByRow, pl.Series]:
    """`encode` for a column that Polars stores as the integers `physical`, in their order."""
    if column.has_nulls():
        # Null stands in as a value that is there anyway, until the others have their codes.
        physical = physical.fill_null(strategy="min")
    codes, integers = rank(physical.to_numpy())
    values = pl.Series("value", integers)
    if isinstance(column.dtype, pl.Enum | pl.Categorical):
        values = values.cat.to(column.dtype)
    else:
        values = values.cast(column.dtype)
    if column.has_nulls():
        null_rows = column.is_null().arg_true().to_numpy()
        codes[null_rows] = len(values)
        values = values.extend_constant(None, 1)
    return codes, values


def _encode_by_hashes(column: pl.Series) -> tuple[ByRow, pl.Series]:
    """`encode` for a column of any type.

    Rows with the same hash get the same code. Two values might share a hash, so every row is then
    compared with the value of its code.
    """
    if column.dtype == pl.Object:
        raise ValueError("keys and labels must be numbers, text or times, got Python objects")
    for seed in range(HASH_SEEDS):
        hashes = Distinct(column.hash(seed).to_numpy())
        unsorted = column.gather(hashes.first_rows)
        order = unsorted.arg_sort(nulls_last=True).to_numpy()
        codes = hashes.row_codes(inverse(order))
        values = column.gather(hashes.first_rows[order])
        if _decodes_to(column, codes, values):
            return codes, values
    problem = f"cannot tell the keys or labels of type {column.dtype} apart"
    raise ValueError(f"{problem}; cast the column to text")


def _decodes_to(column: pl.Series, codes: ByRow, values: pl.Series) -> bool:
    """Whether every row of the column holds the value of its code."""
    rows = pl.LazyFrame({"value": column, "code": codes})
    decoded = pl.lit(values).gather("code")
    all_equal = decoded.eq_missing(pl.col("value")).all()
    return bool(rows.select(all_equal).collect().item())


def rank(numbers: Column, bounds: tuple[int, int] | None = None) -> tuple[ByRow, ByCode]:
    """`encode` for integers: a code for each row, and the integer of each code.

    `bounds` are a least and a greatest value that no integer passes. They save a pass over the
    rows.
    """
    if not len(numbers):
        return np.empty(0, np.uint32), numbers[:0]
    least, greatest = _least_and_greatest(numbers) if bounds is None else bounds
    width = greatest - least + 1
    # A table of up to two places for each row is still quicker than hashing.
    if width <= max(SHORT_RANGE, min(2 * len(numbers), LONGEST_RANGE)):
        return _rank_in_range(numbers, least, width)
    distinct = Distinct(numbers)
    integers = distinct.integers.astype(dtype_of(numbers))
    order = np.argsort(integers)
    return distinct.row_codes(inverse(order)), integers[order]


def _least_and_greatest(numbers: Column) -> tuple[int, int]:
    def of_piece(rows: slice) -> tuple[int, int]:
        piece = numbers[rows]
        return int(piece.min()), int(piece.max())

    lows, highs = zip(*in_threads(of_piece, pieces(0, len(numbers))), strict=True)
    return min(lows), max(highs)


def _rank_in_range(numbers: Column, least: int, width: int) -> tuple[ByRow, ByCode]:
    """`rank` for integers that all lie among the `width` consecutive ones from `least`."""
    codes = scratch(len(numbers), np.uint32)
    # An integer and `least` wrap around to 32 bits alike, and their difference fits.
    shift = np.uint32(least % 2**32)

    def shift_and_mark(share: list[slice]) -> Array:
        """Write each integer less `least` as its code, and give a mask of the codes that occur."""
        occurs = np.zeros(width, bool)
        for rows in share:
            np.subtract(numbers[rows], shift, out=codes[rows], dtype=np.uint32, casting="unsafe")
            if width > SHORT_RANGE or not occurs.all():
                _mark(frozen(codes[rows]), occurs)
        return occurs

    # A thread's mask has one byte for each code, and so costs an eighth of a table of numbers.
    by_thread = pieces_by_thread(len(numbers), table=width // 8)
    occurs = np.logical_or.reduce(in_threads(shift_and_mark, by_thread))
    if not occurs.all():
        renumber(codes, without_gaps(occurs))
    dtype = dtype_of(numbers)
    return codes, np.flatnonzero(occurs).astype(dtype) + dtype.type(least)


@kernel
def _mark(codes: ByRow, occurs: ByCode) -> None:
    for row in range(len(codes)):
        occurs[codes[row]] = True


def pairs(first: Column, count: int, second: Column, width: int) -> tuple[ByRow, ByCode, ByCode]:
    """Encode two columns of codes as one. `first` is under `count`, and `second` under `width`.

    Gives a code for each row's pair; then, for each such code, the pair's first code; and then its
    second code. Only pairs that occur get a code, in order of the first and then of the second.
    """
    possible = count * width
    stride = np.uint32(width) if possible < 2**32 else np.int64(width)
    combined = Lazy(lambda first, second: first * stride + second, first, second)
    codes, occurring = rank(combined, bounds=(0, possible - 1))
    firsts = occurring // max(width, 1)
    seconds = occurring - firsts * width
    return codes, firsts.astype(np.uint32), seconds.astype(np.uint32)


def inverse(order: Array) -> Array:
    """The inverse of a permutation: for each item, its place in `order`."""
    places = np.empty(len(order), np.uint32)
    places[order] = np.arange(len(order), dtype=np.uint32)
    return places


def without_gaps(stays: ByCode) -> ByCode:
    """For each code that the mask `stays` selects, its new code once the others are dropped."""
    return np.cumsum(stays, dtype=np.uint32) - 1


def renumber(codes: ByRow, new: ByCode) -> ByRow:
    """Overwrite each code with `new[code]`, and give the same array."""
    copy_into(codes, looked_up(new, codes))
    return codes
