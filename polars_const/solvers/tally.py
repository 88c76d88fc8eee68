"""Labels as integer codes, and the weight of each label in each group."""

import numpy as np
import polars as pl

from polars_const.solvers.groups import Array, Groups, offsets_of
from polars_const.solvers.jit import compensated_add, frozen, kernel

DENSE = 1 << 16  # integers up to this far apart are their own codes
WIDE = pl.Int128, pl.UInt128  # NumPy has none of these


def encode(y: pl.Series) -> tuple[Array, pl.Series]:
    """A code for each row, and the label of each code."""
    frame, label = y.to_frame("y").lazy(), pl.col("y")
    if y.dtype == pl.String:
        coded = frame.select(label.cast(pl.Categorical(pl.Categories.random()))).collect()
        codes, labels = encode(coded.to_series())
        return codes, labels.cast(pl.String)

    physical = y.cast(pl.UInt8) if y.dtype == pl.Boolean else y.to_physical()
    if physical.dtype.is_integer() and not y.dtype.is_decimal():
        low, high = physical.to_frame("y").select(label.min(), label.max().alias("high")).row(0)
        if low > -DENSE and high < DENSE:
            low = min(low, 0)
            values = physical.cast(pl.Int64) - low if low or physical.dtype in WIDE else physical
            labels = pl.int_range(low, high + 1, eager=True).cast(physical.dtype)
            named = isinstance(y.dtype, pl.Enum | pl.Categorical)
            labels = labels.cat.to(y.dtype) if named else labels.cast(y.dtype)
            return values.to_numpy(), labels

    known = frame.unique().collect()
    joined = frame.join(known.lazy().with_row_index(), "y", "left", maintain_order="left")
    return joined.select("index").collect().to_series().to_numpy(), known.to_series()


def tally(groups: Groups, count: int) -> Groups:
    """The same groups with one row per label; y holds codes under `count`."""

    def merge(offsets: Array, codes: Array, w: Array | None) -> Groups:
        sizes, found = np.empty(len(offsets) - 1, np.int64), np.empty(len(codes) + 1, np.int64)
        weights, table = np.empty(len(codes)), np.zeros((count, 2))
        rows = frozen(offsets), frozen(codes.astype(np.int64, copy=False)), frozen(w)
        n = _merge(*rows, table, sizes, found, weights)
        return Groups(offsets_of(sizes), found[:n].copy(), weights[:n].copy())

    # Each piece clears a table of all the labels, which pays only where they are few.
    if not groups.large or count > DENSE:
        return merge(groups.offsets, groups.y, groups.w)
    pieces = groups.in_pieces(merge, groups.y, groups.w)
    codes = np.concatenate([piece.y for piece in pieces])
    weights = np.concatenate([piece.w for piece in pieces if piece.w is not None])
    return merge(np.array([0, len(codes)]), codes, weights)


@kernel
def _merge(
    offsets: Array, codes: Array, w: Array, table: Array, sizes: Array, found: Array, weights: Array
) -> int:
    n = 0
    for g in range(len(sizes)):
        first = n
        for i in range(np.uint64(offsets[g]), np.uint64(offsets[g + 1])):
            code = np.uint64(codes[i])
            total = table[code, 0]
            found[n] = code  # kept only if the label is new, which avoids a branch
            if not len(w):
                table[code, 0] = total + 1
            else:
                table[code, 0], table[code, 1] = compensated_add(total, table[code, 1], w[i])
            n += (total == 0) & (table[code, 0] > 0)
        for j in range(first, n):
            code = np.uint64(found[j])
            weights[j] = table[code, 0]
            table[code, 0] = table[code, 1] = 0.0
        sizes[g] = n - first
    return n
