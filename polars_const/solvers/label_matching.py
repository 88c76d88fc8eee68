"""Compare labels whose types differ, and refuse values that cannot be labels."""

import numpy as np
import polars as pl

from polars_const.groups.columns import Array
from polars_const.solvers.rules import TEXT, broken

FOR_PROBABILITIES = "threshold it, or use log_loss or cross_entropy for probabilities"


def equal(left: pl.Series, right: pl.Series) -> pl.Series:
    """Whether each pair of labels match. Text, such as a field's name, matches what it spells."""
    if left.dtype == right.dtype:
        return left == right
    left, right = _comparable(left, right)
    return (left == right).fill_null(False)


def find(values: pl.Series, labels: pl.Series) -> Array:
    """The place of each value among distinct labels; `len(labels)` for one that is not there."""
    absent = len(labels)
    if not len(labels) or not len(values):
        return np.full(len(values), absent, np.uint32)
    values, labels = _comparable(values, labels)
    sought = values.alias("label").to_frame()
    known = labels.alias("label").to_frame()
    if sought.dtypes != known.dtypes:
        in_one_type = pl.concat([sought, known], how="vertical_relaxed")
        sought = in_one_type.head(len(values))
        known = in_one_type.tail(len(labels))
    places = known.with_row_index("place").unique("label", keep="first")
    found = sought.join(places, on="label", how="left", maintain_order="left")
    return found["place"].fill_null(absent).to_numpy()


def _comparable(left: pl.Series, right: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Both columns, cast so that they can be compared if either is text."""
    if isinstance(left.dtype, TEXT):
        return _text_beside(left, right)
    if isinstance(right.dtype, TEXT):
        right, left = _text_beside(right, left)
    return left, right


def _text_beside(text: pl.Series, other: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A column of text and another column, in one type."""
    text = text.cast(pl.String)
    if other.dtype.is_float():  # one float has many spellings, such as 1 and 1.0
        return text.cast(other.dtype, strict=False), other
    if other.dtype == pl.Boolean:
        text = text.str.to_lowercase()
    return text, other.cast(pl.String)


def refuse_nan(loss: str, labels: pl.Series) -> None:
    """Refuse NaN as a label, since it is more likely a missing value than a class."""
    if labels.dtype.is_float() and labels.is_nan().any():
        raise broken(loss, "a label must not be NaN", "NaN; to skip such rows, make them null")


def refuse_probabilities(loss: str, role: str, y: pl.DataType, pred: pl.Series) -> None:
    """Refuse predictions such as 0.7 for integer or Boolean labels, which would never match."""
    if not pred.dtype.is_numeric():
        return
    if y == pl.Boolean:
        numbers = pred.cast(pl.Float64)
        is_no_label = (numbers != 0) & (numbers != 1)
    elif y.is_integer() and not pred.dtype.is_integer():
        numbers = pred.cast(pl.Float64)
        is_no_label = (numbers != numbers.floor()) | numbers.is_infinite()
    else:
        return
    if is_no_label.any():
        example = numbers.filter(is_no_label)[0]
        raise broken(loss, f"{role} must be a label like y, {y}", f"{example}; {FOR_PROBABILITIES}")
