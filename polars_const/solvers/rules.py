"""The rules that every loss shares: domains, ties, the rows that count, and skill."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any

import numpy as np
import polars as pl

from polars_const.groups.columns import Array, ByRow, pieces
from polars_const.support.threads import in_threads

# Shares of a group's weight that differ by no more than this are equal.
TIE = 1e-14

# Labels and keys of these types are compared by their text.
TEXT = pl.String, pl.Enum, pl.Categorical


@dataclass(frozen=True)
class Domain:
    """An interval of valid values. As text, it completes a sentence such as "y must be ...".

    Attributes:
        ends: The interval's two brackets. A square one means that its end is valid, as in "[)".
        without_zero: Whether 0 is left out.
    """

    low: float = -math.inf
    high: float = math.inf
    ends: str = "[]"
    without_zero: bool = False

    @property
    def _includes_low(self) -> bool:
        return self.ends.startswith("[")

    @property
    def _includes_high(self) -> bool:
        return self.ends.endswith("]")

    def excludes(self, value: Any) -> Any:
        """Whether a number, or each number of an array, is outside. NaN is not outside."""
        below = value < self.low if self._includes_low else value <= self.low
        above = value > self.high if self._includes_high else value >= self.high
        if self.without_zero:
            return below | above | (value == 0)
        return below | above

    @property
    def has_edge(self) -> bool:
        """Whether the domain has a least value, such as a rate of 0."""
        return self._includes_low and self.low > -math.inf

    def __str__(self) -> str:
        if self.without_zero:
            return "nonzero"
        if self.high < math.inf:
            opening, closing = list(self.ends)
            return f"in {opening}{self.low:g}, {self.high:g}{closing}"
        comparison = ">=" if self._includes_low else ">"
        bound = f"{comparison} {self.low:g}"
        return bound if self._includes_high else f"finite and {bound}"


ANY = Domain()
UNIT = Domain(low=0, high=1)
NONNEGATIVE = Domain(low=0)
POSITIVE = Domain(low=0, ends="(]")
AMOUNT = Domain(low=0, ends="[)")  # such as a weight or a cost


def broken(loss: str, rule: str, value: object) -> ValueError:
    """The error for a value that breaks a rule of a loss."""
    return ValueError(f"{loss}: {rule}, got {value}")


def present(column: pl.Series) -> pl.Series:
    """Whether each row has a value. A row of class probabilities must have all of them."""
    if isinstance(column.dtype, pl.Struct):
        fields = [field.alias("field").is_not_null() for field in column.struct.unnest()]
        return reduce(and_, fields, column.is_not_null())
    if isinstance(column.dtype, pl.Map):
        null_counts = column.map.values().list.count_matches(None)
        return (null_counts == 0).fill_null(False)
    return column.is_not_null()


def floats(column: pl.Series) -> ByRow:
    """Numbers as an array of doubles, with NaN for null, several times faster than `to_numpy`."""
    column = column.cast(pl.Float64)
    if column.has_nulls():
        column = column.fill_null(math.nan)
    return column.to_numpy()


def floats_ignoring_nulls(column: pl.Series) -> ByRow:
    """As `floats`, but a null may become any number, so the caller must skip such rows.

    A column of doubles is not copied.
    """
    column = column.cast(pl.Float64)
    if column.null_count() in (0, len(column)):
        return floats(column)
    arrow = column.to_arrow()
    _validity, values = arrow.buffers()
    end = arrow.offset + len(arrow)
    numbers = np.frombuffer(values, np.float64, count=end)[arrow.offset :]
    numbers.flags.writeable = False
    return numbers


def as_mask(column: pl.Series) -> ByRow:
    """Booleans with no null as an array, ten times faster than `to_numpy`."""
    if not len(column):
        return np.empty(0, bool)
    arrow = column.to_arrow()
    _validity, values = arrow.buffers()
    end = arrow.offset + len(arrow)
    bits = np.unpackbits(np.frombuffer(values, np.uint8), count=end, bitorder="little")
    return bits[arrow.offset :].view(bool)


def counted(loss: str, columns: Iterable[pl.Series], weight: pl.Series | None) -> pl.Series | None:
    """The mask of the rows that count, or None if all do. A bad weight in such a row is refused.

    A row counts if it has a value in each of the columns, and a weight that is not 0 or null.
    """
    may_lack = [column for column in columns if column.has_nulls() or column.dtype.is_nested()]
    masks = [mask for mask in map(present, may_lack) if not mask.all()]
    if weight is None or _all_positive_and_finite(weight):
        return reduce(and_, masks) if masks else None

    has_weight = (weight != 0).fill_null(False)
    used = reduce(and_, masks, has_weight)
    used_weights = weight.filter(used)
    if not _all_positive_and_finite(used_weights):
        is_bad = (used_weights < 0) | ~used_weights.is_finite()
        raise broken(loss, f"weights must be {AMOUNT}", used_weights.filter(is_bad)[0])
    return used


def _all_positive_and_finite(weight: pl.Series) -> bool:
    if weight.has_nulls():
        return False

    def is_valid(piece: ByRow) -> bool:
        return bool(piece.min() > 0 and piece.max() < np.inf)  # both are false for a NaN

    chunks = [chunk.to_numpy() for chunk in weight.get_chunks()]
    all_pieces = [chunk[rows] for chunk in chunks for rows in pieces(0, len(chunk))]
    return all(in_threads(is_valid, all_pieces))


def skill(model: Array, baseline: Array) -> pl.Series:
    """1 - model / baseline, of two arrays of scores.

    It is null where the baseline's score is 0 or infinite, unless the model's is NaN.
    """
    says_nothing = (baseline == 0) | np.isinf(baseline)
    undefined = np.flatnonzero(says_nothing & ~np.isnan(model))
    with np.errstate(all="ignore"):
        skills = pl.Series(1 - model / baseline)
    return skills.scatter(undefined, None)
