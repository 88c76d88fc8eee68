"""Compare labels whose types differ."""

import numpy as np
import polars as pl

from polars_const.groups.columns import Array
from polars_const.solvers.rules import TEXT, broken


def equal(a: pl.Series, b: pl.Series) -> pl.Series:
    """Whether each pair of labels match. Text, such as a field's name, matches what it spells."""
    if a.dtype == b.dtype:
        return a == b
    left, right = _alike(a, b)
    return (left == right).fill_null(False)


def find(values: pl.Series, labels: pl.Series) -> Array:
    """The place of each value among distinct labels, or their count where it is not there."""
    if not len(labels) or not len(values):
        return np.full(len(values), len(labels), np.uint32)
    left, right = (side.alias("label").to_frame() for side in _alike(values, labels))
    if left.dtypes != right.dtypes:
        both = pl.concat([left, right], how="vertical_relaxed")
        left, right = both[: len(left)], both[len(left) :]
    known = right.with_row_index().unique("label", keep="first")
    places = left.join(known, "label", "left", maintain_order="left")["index"]
    return places.fill_null(len(labels)).to_numpy()


def _alike(a: pl.Series, b: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Both columns, cast so that they can be compared if either is text."""
    if not isinstance(a.dtype, TEXT):
        return (a, b) if not isinstance(b.dtype, TEXT) else _alike(b, a)[::-1]
    text = a.cast(pl.String)
    if b.dtype.is_float():
        return text.cast(b.dtype, strict=False), b
    return text.str.to_lowercase() if b.dtype == pl.Boolean else text, b.cast(pl.String)


def refuse_nan(loss: str, labels: pl.Series) -> None:
    """Refuse NaN as a label, since it is more likely a missing value than a class."""
    if labels.dtype.is_float() and labels.is_nan().any():
        raise broken(loss, "a label must not be NaN", "NaN")


def refuse_probabilities(loss: str, role: str, y: pl.DataType, pred: pl.Series) -> None:
    """Refuse predictions such as 0.7 for integer or Boolean labels, which would never match."""
    if not pred.dtype.is_numeric() or not (y == pl.Boolean or y.is_integer()):
        return
    if y.is_integer() and pred.dtype.is_integer():
        return
    x = pred.cast(pl.Float64)
    bad = x.filter((x != 0) & (x != 1) if y == pl.Boolean else (x != x.floor()) | x.is_infinite())
    if len(bad):
        hint = "threshold it, or use log_loss or cross_entropy for probabilities"
        raise broken(loss, f"{role} must be a label like y, {y}", f"{bad[0]}; {hint}")
