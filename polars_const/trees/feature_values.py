"""The columns of X, as far as a rule must know them to select just the rows that the model does."""

import math
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context
from functools import cache
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_const.support.threads import cached_property
from polars_const.tables import frames
from polars_const.trees.aliases import Matrix
from polars_const.trees.records import Reading

Number: TypeAlias = int | float  # an int where a float would lose digits

HUGE = 3.4e38  # the libraries split missing values from all others at this or beyond
NEAR_ZERO = 2e-35  # LightGBM writes a threshold of zero as 1e-35
SINGLE_DIGITS = 7  # a threshold keeps at least the digits of a float32
DOUBLE_DIGITS = 17  # these tell any two doubles apart


class FeatureValues:
    """The values of one column of X, and the thresholds to print for its splits."""

    def __init__(self, X: Matrix, place: int, reading: Reading) -> None:
        self._X = X
        self._place = place
        self.reading = reading
        self.cut = cache(self._find_cut)

    def whole(self) -> NDArray[Any]:
        """Each row's value."""
        X = self._X
        if isinstance(X, pl.DataFrame):
            return self.series().to_numpy()
        if hasattr(X, "iloc"):
            return np.asarray(X.iloc[:, self._place].to_numpy())
        if not hasattr(X, "tocsr"):
            return np.asarray(X[:, self._place])
        entries = X[:, [self._place]].tocoo()
        dtype = np.result_type(X.dtype, self.reading.absent)
        values = np.full(X.shape[0], self.reading.absent, dtype)
        values[entries.row] = entries.data
        return values

    def series(self) -> pl.Series:
        """The column as Polars would hold it. A column of mixed objects is a ValueError."""
        X = self._X
        if isinstance(X, pl.DataFrame):
            return X.to_series(self._place).alias("")  # or its name may be read as a pattern
        if hasattr(X, "iloc"):
            return frames.series(X.iloc[:, self._place]).alias("")
        values = self.whole()
        return frames.of_one_type("", values) if values.dtype == object else pl.Series(values)

    @cached_property
    def has_gaps(self) -> bool:
        """Whether some value is null or NaN."""
        if isinstance(self._X, pl.DataFrame):
            column = self.series()
            return column.has_nulls() or (column.dtype.is_float() and column.is_nan().any())
        if hasattr(self._X, "iloc"):
            return bool(self._X.iloc[:, self._place].hasnans)
        values = self.whole()
        has_none = values.dtype == object and None in values
        return has_none or bool((values != values).any())

    @cached_property
    def distinct(self) -> NDArray[Any]:
        """The numbers or times that there are, in order."""
        values = self.whole()
        if values.dtype.kind not in "iufMm":
            values = pl.Series(values.tolist(), dtype=pl.Float64, strict=False).to_numpy()
        values = np.unique(values)
        return np.asarray(values[values == values])  # NaN and NaT are missing

    @property
    def holds_times(self) -> bool:
        """Whether the values are dates, datetimes or durations."""
        return self.distinct.dtype.kind in "Mm"

    @cached_property
    def numbers(self) -> NDArray[Any]:
        """`distinct`, with times as counts of their unit."""
        return self.distinct.view(np.int64) if self.holds_times else self.distinct

    def as_time(self, number: Number) -> NDArray[Any]:
        """The time that one of `numbers` stands for, in an array of one."""
        return np.array([int(number)]).view(self.distinct.dtype)

    @cached_property
    def markers(self) -> list[Number]:
        """The numbers in the column that go the way of a missing value."""
        if np.isnan(self.reading.markers).all():
            return []
        markers = self._rounded(np.array(self.reading.markers))
        is_marker = np.isin(self._rounded(self.numbers), markers)
        return list(self.numbers[is_marker].tolist())

    @cached_property
    def values(self) -> NDArray[Any]:
        """The distinct numbers that are compared with thresholds, in order."""
        return np.setdiff1d(self.numbers, self.markers) if self.markers else self.numbers

    @cached_property
    def _compared(self) -> NDArray[np.float64]:
        """`values` as the library compares them."""
        return self._rounded(self.values)

    @np.errstate(over="ignore")
    def _rounded(self, numbers: NDArray[Any]) -> NDArray[np.float64]:
        """Numbers at the library's precision."""
        return np.asarray(numbers.astype(self.reading.precision), np.float64)

    @property
    def _side(self) -> Literal["left", "right"]:
        """The side on which a search among the values counts those that go left of a threshold."""
        return "left" if self.reading.strict else "right"

    def count(self, low: Number, high: Number) -> int:
        """How many of the values lie between two cuts."""
        first, end = self.values.searchsorted([low, high], self._side)
        return int(end - first)

    def _find_cut(self, threshold: float) -> Number:
        """A short number near a threshold, which parts the values as the library parts them."""
        going_left = self._compared.searchsorted(threshold, self._side)
        all_go_left = going_left == len(self.values)
        if threshold > HUGE and all_go_left:
            return math.inf
        if threshold < -HUGE and not going_left:
            return -math.inf
        low = self.values[going_left - 1].item() if going_left else -math.inf
        high = math.inf if all_go_left else self.values[going_left].item()
        meant = 0.0 if 0 <= threshold < NEAR_ZERO else threshold
        near = min(max(meant, low), high)
        for number in self._roundings(near):
            if self._parts(number, low, high):
                return number
        return high if self.reading.strict else low

    def _roundings(self, near: float) -> Iterator[Number]:
        """A number rounded in each direction, to few digits and then to more."""
        if abs(near) >= HUGE:
            return
        whole_digits = min(len(str(int(abs(near)))), DOUBLE_DIGITS - 1)
        as_number = int if self.holds_times or 2**53 < abs(near) < 2**64 else float
        for digits in range(max(SINGLE_DIGITS, whole_digits), DOUBLE_DIGITS + 1):
            for direction in (ROUND_HALF_EVEN, ROUND_FLOOR, ROUND_CEILING):
                rounded = Context(digits, direction).create_decimal_from_float(near)
                yield as_number(rounded)

    def _parts(self, cut: Number, low: Number, high: Number) -> bool:
        """Whether a cut lies between two values, both exactly and in the column's own type."""
        cast = self.values.dtype.type if self.values.dtype.kind == "f" else float
        if self.reading.strict:
            return bool(low < cut <= high and cast(low) < cast(cut) <= cast(high))
        return bool(low <= cut < high and cast(low) <= cast(cut) < cast(high))
