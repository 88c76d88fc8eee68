"""The columns of X, as far as a rule must know them to select just the rows that the model does."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_const.support.threads import cached_property
from polars_const.trees.aliases import Matrix
from polars_const.trees.model import Reading

Number: TypeAlias = int | float  # an int where a float would lose digits
HUGE = 3.4e38  # the libraries split missing values from all others at this or beyond


class FeatureValues:
    """The values of one column of X, and the thresholds to print for its splits."""

    def __init__(self, X: Matrix, place: int, name: str, reading: Reading) -> None:
        self.X, self.place, self.name, self.reading = X, place, name, reading
        self.cut = cache(self.find_cut)

    def whole(self) -> NDArray[Any]:
        """Each row's value."""
        X = self.X
        if isinstance(X, pl.DataFrame):
            return X.to_series(self.place).alias("").to_numpy()
        if hasattr(X, "iloc"):
            return np.asarray(X.iloc[:, self.place].to_numpy())
        if not hasattr(X, "tocsr"):
            return np.asarray(X[:, self.place])
        column = X[:, [self.place]].tocoo()
        kind = np.result_type(X.dtype, self.reading.absent)
        values = np.full(X.shape[0], self.reading.absent, kind)
        values[column.row] = column.data
        return values

    @cached_property
    def has_gaps(self) -> bool:
        """Whether some value is null or NaN."""
        X = self.X
        if isinstance(X, pl.DataFrame):
            column = X.to_series(self.place).alias("")  # or its name may be read as a pattern
            return column.has_nulls() or (column.dtype.is_float() and column.is_nan().any())
        if hasattr(X, "iloc"):
            return bool(X.iloc[:, self.place].hasnans)
        values = self.whole()
        return bool((values != values).any() or (values.dtype == object and None in values))

    @cached_property
    def distinct(self) -> NDArray[Any]:
        """The numbers or times that there are, in order."""
        values = self.whole()
        if values.dtype.kind not in "iufMm":
            values = pl.Series(values.tolist(), dtype=pl.Float64, strict=False).to_numpy()
        values = np.unique(values)
        return np.asarray(values[values == values])  # NaN and NaT are missing

    @cached_property
    def numbers(self) -> NDArray[Any]:
        """`distinct`, with times as counts of their unit."""
        return self.distinct.view(np.int64) if self.distinct.dtype.kind in "Mm" else self.distinct

    @cached_property
    def markers(self) -> list[Number]:
        """The numbers in the column that go the way of a missing value."""
        if np.isnan(self.reading.markers).all():
            return []
        markers = self.rounded(np.array(self.reading.markers))
        return [*self.numbers[np.isin(self.rounded(self.numbers), markers)].tolist()]

    @cached_property
    def values(self) -> NDArray[Any]:
        """The distinct numbers that are compared with thresholds, in order."""
        return np.setdiff1d(self.numbers, self.markers) if self.markers else self.numbers

    @cached_property
    def compared(self) -> NDArray[np.float64]:
        """`values` as the library compares them."""
        return self.rounded(self.values)

    @np.errstate(over="ignore")
    def rounded(self, numbers: NDArray[Any]) -> NDArray[np.float64]:
        """Numbers at the library's precision."""
        return np.asarray(numbers.astype(self.reading.precision), np.float64)

    def find_cut(self, threshold: float) -> Number:
        """A short number near a threshold, which parts the values as the library parts them."""
        strict, values = self.reading.strict, self.values
        place = self.compared.searchsorted(threshold, "left" if strict else "right")
        if abs(threshold) > HUGE and place == (len(values) if threshold > 0 else 0):
            return math.copysign(math.inf, threshold)
        low = values[place - 1].item() if place else -math.inf
        high = values[place].item() if place < len(values) else math.inf
        # The reader of a rule may compare exactly, or cast the number to the column's type.
        cast = values.dtype.type if values.dtype.kind == "f" else float

        def parts(number: Number) -> bool:
            trials = (low, number, high), (cast(low), cast(number), cast(high))
            return all(a < x <= b if strict else a <= x < b for a, x, b in trials)

        # LightGBM writes a threshold of zero as 1e-35.
        near = min(max(0.0 if 0 <= threshold < 2e-35 else threshold, low), high)
        if abs(near) < HUGE:
            whole, timed = len(str(int(abs(near)))), self.distinct.dtype.kind in "Mm"
            for digits in range(max(7, min(whole, 16)), 18):
                for rounding in (ROUND_HALF_EVEN, ROUND_FLOOR, ROUND_CEILING):
                    rounded = Context(digits, rounding).create_decimal_from_float(near)
                    number = int(rounded) if timed or 2**53 < abs(near) < 2**64 else float(rounded)
                    if parts(number):
                        return number
        return high if strict else low

    def count(self, low: Number, high: Number) -> int:
        """How many of the values lie between two cuts."""
        ends = self.values.searchsorted([low, high], "left" if self.reading.strict else "right")
        return int(ends[1] - ends[0])

    def text(self, number: Number) -> str:
        """A number in full, or a time in quotes."""
        if self.distinct.dtype.kind == "M":
            return f"'{np.array(int(number)).view(self.distinct.dtype)}'"
        return str(number).removesuffix(".0")
