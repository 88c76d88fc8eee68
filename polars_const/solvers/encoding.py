"""Labels of any type as integer codes, and comparisons between labels of different types."""

import polars as pl

from polars_const.catalogue import TEXT
from polars_const.solvers.groups import Array

DENSE = 1 << 16  # integers nearer than this to 0 are their own codes
WIDE = pl.Int128, pl.UInt128  # NumPy has neither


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


def equal(a: pl.Series, b: pl.Series) -> pl.Series:
    """Whether labels match. Text, such as a struct's field name, matches what it spells."""
    if a.dtype == b.dtype or (a.dtype not in TEXT and b.dtype not in TEXT):
        return a == b
    text, other = (a.cast(pl.String), b) if a.dtype in TEXT else (b.cast(pl.String), a)
    if other.dtype.is_float():
        return (text.cast(other.dtype, strict=False) == other).fill_null(False)
    return (text.str.to_lowercase() if other.dtype == pl.Boolean else text) == other.cast(pl.String)
