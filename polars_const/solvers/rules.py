"""The rules that every loss shares: domains, ties, the rows that count, and skill."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any

import numpy as np
import polars as pl

from polars_const.groups.columns import Array, pieces
from polars_const.support.threads import in_threads

# Shares of a group's weight that differ by no more than this are equal.
TIE = 1e-14

# Labels and keys of these types are compared by their text.
TEXT = pl.String, pl.Enum, pl.Categorical


@dataclass(frozen=True)
class Domain:
    """An interval of valid values; `ends` says which ends belong to it, as in "[)"."""

    low: float = -math.inf
    high: float = math.inf
    ends: str = "[]"
    without_zero: bool = False

    def excludes(self, x: Any) -> Any:
        """Whether a number, or each number of an array, is outside. NaN is not."""
        below = x < self.low if self.ends[0] == "[" else x <= self.low
        above = x > self.high if self.ends[1] == "]" else x >= self.high
        return below | above | ((x == 0) & self.without_zero)

    @property
    def has_edge(self) -> bool:
        """Whether it has a least value, such as a rate of 0."""
        return self.ends[0] == "[" and self.low > -math.inf

    def __str__(self) -> str:
        if self.without_zero:
            return "nonzero"
        if self.high < math.inf:
            return f"in {self.ends[0]}{self.low:g}, {self.high:g}{self.ends[1]}"
        bound = f"{'>=' if self.ends[0] == '[' else '>'} {self.low:g}"
        return bound if self.ends[1] == "]" else f"finite and {bound}"


ANY, UNIT = Domain(), Domain(0, 1)
NONNEGATIVE, POSITIVE = Domain(0), Domain(0, ends="(]")
AMOUNT = Domain(0, ends="[)")


def broken(loss: str, rule: str, value: object) -> ValueError:
    """The error for a value that breaks a rule of a loss."""
    return ValueError(f"{loss}: {rule}, got {value}")


def present(column: pl.Series) -> pl.Series:
    """Where a column is not null. Class probabilities count only if they are all there."""
    if isinstance(column.dtype, pl.Struct):
        fields = (field.alias("field").is_not_null() for field in column.struct.unnest())
        return reduce(and_, fields, column.is_not_null())
    if isinstance(column.dtype, pl.Map):
        return (column.map.values().list.count_matches(None) == 0).fill_null(False)
    return column.is_not_null()


def floats(column: pl.Series) -> Array:
    """Numbers as an array of doubles, with NaN for null, several times faster than `to_numpy`."""
    return column.cast(pl.Float64).fill_null(math.nan).to_numpy()


def counted(loss: str, columns: Iterable[pl.Series], weight: pl.Series | None) -> pl.Series | None:
    """The rows with no null and a weight above zero, or None for all. A bad weight is refused."""
    masks = [present(x) for x in columns if x.has_nulls() or x.dtype.is_nested()]
    masks = [mask for mask in masks if not mask.all()]
    if weight is None or _all_positive(weight):
        return reduce(and_, masks) if masks else None
    used = reduce(and_, masks, (weight != 0).fill_null(False))
    if not _all_positive(kept := weight.filter(used)):
        bad = kept.filter((kept < 0) | ~kept.is_finite())
        raise broken(loss, f"weights must be {AMOUNT}", bad[0])
    return used


def _all_positive(weight: pl.Series) -> bool:
    if weight.has_nulls():
        return False
    chunks = [chunk.to_numpy() for chunk in weight.get_chunks()]
    parts = [chunk[rows] for chunk in chunks for rows in pieces(0, len(chunk))]
    return all(in_threads(lambda w: w.min() > 0 and w.max() < np.inf, parts))


def skill(model: Array, baseline: Array) -> pl.Series:
    """1 - model / baseline, of two scores; null where that ratio says nothing."""
    undefined = ((baseline == 0) | np.isinf(baseline)) & ~np.isnan(model)
    with np.errstate(all="ignore"):
        return pl.Series(1 - model / baseline).scatter(np.flatnonzero(undefined), None)
