"""Numbers and times as keys, cut into ranges whose edges are fitted once."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import ROUND_CEILING, Context, Decimal
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_const.groups import temporal
from polars_const.groups.codes import rank
from polars_const.groups.columns import ByRow, Lazy, kept
from polars_const.groups.keys import Coded
from polars_const.groups.runs import Runs
from polars_const.groups.scattered import Scattered
from polars_const.solvers import quantile

MAX_BINS = 1000
LEAST_DIGITS = 6  # an edge is rounded to this many digits, if no row then changes its bin
MOST_DIGITS = 17  # enough for any double

# What bins can measure, besides the kinds of `temporal.kind`. Saved files hold these words.
NUMBER = "a number"
TIME_OF_DAY = "a Time"

Edge: TypeAlias = float | date | time | timedelta


@dataclass(frozen=True)
class Bins:
    """A key that cuts a column into ranges. `const.bins` makes one."""

    column: str
    edges: int | tuple[Edge, ...]

    def __str__(self) -> str:
        return self.column

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a call of `polars_const.bins`, which later releases will still have."""
        return bins, (self.column, self.edges)


def bins(column: str, edges: int | Iterable[Edge]) -> Bins:
    """A key, for `by` or `segments`, that cuts a column of numbers or times into ranges.

    A range holds its upper edge. The outer ones are open, and null and NaN have one of their own.

    Args:
        column: The column to cut.
        edges: A number of bins of about equal rows, or the edges themselves, in rising order. A
            value that fills a bin gets one to itself. The edges are fitted once, and kept in the
            `Baseline`.

    >>> import polars_const as const
    >>> data = pl.DataFrame({"hour": [6, 9, 17, 20], "delay": [1, 3, 20, 30]})
    >>> const.best_by(data, "delay", "mse", by=bins("hour", 2)).select("hour", "best").rows()
    [('(-inf, 9]', 2.0), ('(9, inf)', 25.0)]
    """
    if not isinstance(column, str):
        raise ValueError(f"bins takes the name of a column, got {column!r}")
    if isinstance(edges, Integral) and 2 <= int(edges) <= MAX_BINS:
        return Bins(column, int(edges))
    if isinstance(edges, Iterable) and not isinstance(edges, str):
        given = tuple(edge for edge in edges if edge not in (-np.inf, np.inf))  # open anyway
        if 0 < len(given) < MAX_BINS and _are_rising(column, given):
            return Bins(column, given)
    choices = f"a count from 2 to {MAX_BINS}, or edges in rising order"
    raise ValueError(f"the bins of {column!r} must be {choices}, got {edges!r}")


# A pickle names a function by its module. With this, it holds only the public name.
bins.__module__ = "polars_const"
__test__ = {"bins": bins}  # or doctest would take the function for another module's


def _are_rising(column: str, edges: tuple[Edge, ...]) -> bool:
    values = pl.Series(edges, strict=False)
    if not can_bin(values.dtype):
        return False
    numbers = as_numbers(column, values)
    return bool(np.isfinite(numbers).all() and (np.diff(numbers) > 0).all())


def kind(dtype: pl.DataType) -> str | None:
    """What a type measures, in words; None if it cannot be binned."""
    if dtype.is_numeric():
        return NUMBER
    return TIME_OF_DAY if dtype == pl.Time else temporal.kind(dtype)


def can_bin(dtype: pl.DataType) -> bool:
    """Whether a type holds numbers or times."""
    return kind(dtype) is not None


def as_numbers(name: str, column: pl.Series) -> ByRow:
    """A column as floats to bin: times are microseconds, and null is NaN.

    A narrow float becomes a Float32, so that its 0.1 is compared with an edge of 0.1 as equal.
    """
    dtype = column.dtype
    if column.null_count() == len(column):
        return np.full(len(column), np.nan, np.float32 if dtype == pl.Float32 else float)
    if not can_bin(dtype):
        raise ValueError(f"bins take numbers or times, but {name!r} holds {dtype}")
    if dtype == pl.Float16:
        return column.cast(pl.String).cast(pl.Float32).to_numpy()
    if dtype == pl.Float32:
        return column.to_numpy()
    if dtype.is_numeric():
        return column.cast(pl.Float64).to_numpy()
    nanoseconds = column.to_physical() if dtype == pl.Time else temporal.nanoseconds(column)
    microseconds = nanoseconds // pl.Series([1000], dtype=nanoseconds.dtype)
    return microseconds.cast(pl.Float64).to_numpy()


@dataclass(frozen=True, kw_only=True)
class FittedBins:
    """Bins whose edges are known.

    Attributes:
        kind: What the edges measure, in words.
        edges: The upper edge of each bin but the last, `as_numbers`.
        labels: The name of each bin, such as "(5, 17]".
    """

    column: str
    kind: str
    edges: tuple[float, ...]
    labels: tuple[str, ...]

    def __str__(self) -> str:
        return self.column

    @staticmethod
    def fit(bins: Bins, dtype: pl.DataType, numbers: ByRow) -> "FittedBins":
        """Fit edges on a column `as_numbers`. Targets and weights play no part, so none leaks."""
        if isinstance(bins.edges, tuple):
            given = pl.Series(bins.edges, strict=False)
            dtype = given.dtype
            edges = as_numbers(bins.column, given).tolist()
        else:
            edges = _quantile_edges(numbers, bins.edges, rounded=dtype.is_numeric())
        ends = ["-inf", *_printed(edges, dtype)]
        labels = [f"({low}, {high}]" for low, high in pairwise(ends)]
        labels.append(f"({ends[-1]}, inf)")
        measured = kind(dtype)
        return FittedBins(
            column=bins.column,
            kind=NUMBER if measured is None else measured,
            edges=tuple(edges),
            labels=tuple(labels),
        )

    def coded(self, dtype: pl.DataType, numbers: ByRow) -> Coded:
        """The bin of each row of a column `as_numbers`. The values are an Enum of the labels."""
        if kind(dtype) not in (self.kind, None):
            raise ValueError(f"the bins of {self.column!r} need {self.kind}, got {dtype}")
        edges = np.array([*self.edges, np.inf], numbers.dtype)  # NaN sorts after them all
        codes, found = rank(Lazy(edges.searchsorted, numbers), (0, len(edges)))
        labels = pl.Series("value", [*self.labels, None], pl.Enum(self.labels))
        return Coded(codes=codes, values=labels.gather(found))


def _quantile_edges(numbers: ByRow, count: int, *, rounded: bool) -> list[float]:
    """The upper edges of about `count` bins of equal rows, but for the last bin, which is open."""
    # An infinity counts as a row of an outer bin, and stands in as the largest float.
    largest = float(np.finfo(numbers.dtype).max)
    is_present = Lazy(lambda piece: ~np.isnan(piece), numbers)
    finite = Lazy(lambda piece: piece.astype(float).clip(-largest, largest), numbers)
    [values] = kept(is_present, finite)
    if not len(values):
        return []
    levels = [step / count for step in range(1, count + 1)]
    lower_quantiles, _ = quantile.intervals(Runs(np.array([0, len(values)]), values), levels)
    tops = np.unique(lower_quantiles)

    # The rows of each bin make two stretches: those below its top, and those equal to its top.
    with np.errstate(over="ignore"):
        stretch_ends = np.column_stack([np.nextafter(tops, -np.inf), tops]).ravel()
    stretch = Lazy(lambda piece: stretch_ends.searchsorted(piece).astype(np.uint32), values)
    stretches = Scattered(stretch, len(stretch_ends), values)
    top_fills_a_bin = stretches.sizes[1::2] * count >= len(values)
    ends_a_bin = np.column_stack([top_fills_a_bin, np.ones(len(tops), bool)]).ravel()

    has_rows = stretches.sizes > 0
    least, greatest = (ends[has_rows].astype(numbers.dtype) for ends in stretches.span)
    edges = []
    for place in np.flatnonzero(ends_a_bin[has_rows][:-1]):
        below = greatest[place]
        above = least[place + 1]
        edges.append(_round_edge(below, above) if rounded else float(below))
    return edges


def _round_edge(below: np.floating, above: np.floating) -> float:
    """A number from `below` up to just under `above`, with as few digits as that allows."""
    width = type(below)
    if below == np.finfo(width).min:  # the bin holds only -inf, which is no edge
        whole = np.ceil(above) - 1
        return float(whole if whole < above else np.nextafter(above, below))
    exact = Decimal(str(below))
    if below % 1 != 0:
        for digits in range(LEAST_DIGITS, MOST_DIGITS + 1):
            edge = float(Context(digits, ROUND_CEILING).plus(exact))
            if width(edge) < above:
                return edge
    return float(exact)


def _printed(edges: list[float], dtype: pl.DataType) -> list[str]:
    """Each edge in its own type, with all its digits."""
    if not dtype.is_temporal():
        return [str(edge).removesuffix(".0") for edge in edges]
    microseconds = pl.Series(edges).cast(pl.Int64)
    if dtype == pl.Time:
        times = (microseconds * 1000).cast(pl.Time)
    elif dtype == pl.Duration:
        times = microseconds.cast(pl.Duration("us"))
    elif isinstance(dtype, pl.Datetime):
        times = microseconds.cast(pl.Datetime("us", dtype.time_zone))
    else:
        times = microseconds.cast(pl.Datetime("us")).cast(pl.Date)
    return [str(moment) for moment in times]
