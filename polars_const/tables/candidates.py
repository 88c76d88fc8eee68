"""Candidate keys, among which a query looks for what a constant or a model has missed.

A candidate is tried in one or two forms: cut into bins, and as it is.
"""

import numpy as np
import polars as pl

from polars_const.catalogue import Loss
from polars_const.groups.columns import ByRow, pieces
from polars_const.per_group import numeric
from polars_const.tables.bins import Bins, can_bin
from polars_const.tables.rows import Key, Rows

MAX_VALUES = 20  # a number or a time with more values than this is cut into bins
BINS = 10
FIRST_ROWS = 1000  # these mostly show how many values a column has, and whether they are whole


def forms_to_read(key: Key, dtype: pl.DataType) -> list[Key]:
    """The forms in which a candidate is read. Floats that are read for bins serve as both."""
    if not (isinstance(key, str) and can_bin(dtype)):
        return [key]
    if dtype.is_float():
        return [Bins(key, BINS)]
    return [Bins(key, BINS), key]


def forms_to_try(key: Key, dtype: pl.DataType, rows: Rows) -> list[Key]:
    """The forms in which a candidate is tried.

    Whole numbers may be ids, and each date may have an effect of its own, so both are also tried
    as they are.
    """
    if not (isinstance(key, str) and can_bin(dtype)):
        return [key]
    binned = Bins(key, BINS)
    _, numbers = rows.numbers(binned)
    parts = [numbers[:FIRST_ROWS], *(numbers[rows] for rows in pieces(FIRST_ROWS, len(numbers)))]
    if not _has_many_values(parts):
        return [key]
    if any(map(_has_fractions, parts)):
        return [binned]
    return [binned, key]


def _has_many_values(parts: list[ByRow]) -> bool:
    seen = np.empty(0)
    for part in parts:
        seen = np.union1d(seen, part[~np.isnan(part)])
        if len(seen) > MAX_VALUES:
            return True
    return False


def _has_fractions(numbers: ByRow) -> bool:
    fractions, _ = np.modf(numbers)
    return bool((np.abs(fractions) > 0).any())


def as_offsets(loss: Loss, pred: pl.Series) -> pl.Series:
    """A model's predictions on the link scale.

    No correction can move a prediction on the edge of the domain, such as a probability of 0. Its
    row has the same loss either way, 0 or infinite, so it becomes null and is skipped.
    """
    values = pred.to_numpy()
    numeric.check(loss, "pred", values)
    raw = pl.Series(numeric.link_of(loss).apply(values))
    on_edge = raw.is_infinite() & pred.is_finite()
    return raw.set(pred.is_null() | on_edge, None)
