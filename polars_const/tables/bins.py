"""Numbers and times as keys, cut into ranges whose edges are fitted once."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import ROUND_CEILING, Context, Decimal
from itertools import pairwise
from numbers import Integral
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_const.groups import temporal
from polars_const.groups.codes import rank
from polars_const.groups.columns import Array, Lazy, kept
from polars_const.groups.keys import Coded
from polars_const.groups.runs import Runs
from polars_const.groups.scattered import Scattered
from polars_const.solvers import quantile

MAX_BINS = 1000
NUMBER = "a number"

Edge: TypeAlias = float | date | time | timedelta


@dataclass(frozen=True)
class Bins:
    """A key that cuts a column into ranges. `const.bins` makes one."""

    column: str
    edges: int | tuple[Edge, ...]

    def __str__(self) -> str:
        return self.column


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
        values = pl.Series(given, strict=False)
        if _kind(values.dtype) and 0 < len(given) < MAX_BINS:
            numbers = as_numbers(column, values)
            if np.isfinite(numbers).all() and (np.diff(numbers) > 0).all():
                return Bins(column, given)
    kinds = f"a count from 2 to {MAX_BINS}, or edges in rising order"
    raise ValueError(f"the bins of {column!r} must be {kinds}, got {edges!r}")


def _kind(dtype: pl.DataType) -> str | None:
    """What a type measures, in words; None if it cannot be binned."""
    if dtype.is_numeric():
        return NUMBER
    return "a Time" if dtype == pl.Time else temporal.kind(dtype)


def can_bin(dtype: pl.DataType) -> bool:
    return _kind(dtype) is not None


def as_numbers(name: str, column: pl.Series) -> Array:
    """A column as floats to bin: times are microseconds, and null is NaN.

    A narrow float becomes a Float32, so that its 0.1 is compared with an edge of 0.1 as equal.
    """
    if column.null_count() == len(column):
        return np.full(len(column), np.nan, np.float32 if column.dtype == pl.Float32 else float)
    if not can_bin(column.dtype):
        raise ValueError(f"bins take numbers or times, but {name!r} holds {column.dtype}")
    if column.dtype == pl.Float16:
        column = column.cast(pl.String).cast(pl.Float32)
    if column.dtype.is_numeric():
        return (column if column.dtype == pl.Float32 else column.cast(pl.Float64)).to_numpy()
    ticks = column.to_physical() if column.dtype == pl.Time else temporal.nanoseconds(column)
    return (ticks // pl.Series([1000], dtype=ticks.dtype)).cast(pl.Float64).to_numpy()


@dataclass(frozen=True)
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
    def fit(bins: Bins, dtype: pl.DataType, x: Array) -> "FittedBins":
        """Fit edges on a column `as_numbers`. Targets and weights play no part, so none leaks."""
        if isinstance(bins.edges, tuple):
            given = pl.Series(bins.edges, strict=False)
            edges, dtype = as_numbers(bins.column, given).tolist(), given.dtype
        else:
            edges = _quantile_edges(x, bins.edges, dtype.is_numeric())
        names = ["-inf", *_printed(edges, dtype)]
        labels = [*(f"({low}, {high}]" for low, high in pairwise(names)), f"({names[-1]}, inf)"]
        return FittedBins(bins.column, _kind(dtype) or NUMBER, tuple(edges), tuple(labels))

    def coded(self, dtype: pl.DataType, x: Array) -> Coded:
        """The bin of each row of a column `as_numbers`. The values are an Enum of the labels."""
        if _kind(dtype) not in (self.kind, None):
            raise ValueError(f"the bins of {self.column!r} need {self.kind}, got {dtype}")
        edges = np.array([*self.edges, np.inf], x.dtype)  # NaN sorts after them all
        codes, found = rank(Lazy(edges.searchsorted, x), (0, len(edges)))
        labels = pl.Series("value", [*self.labels, None], pl.Enum(self.labels))
        return Coded(codes, labels.gather(found))


def _quantile_edges(x: Array, count: int, shorten: bool) -> list[float]:
    """The upper edges of about `count` bins of equal rows, but for the last bin, which is open."""
    [y] = kept(Lazy(np.isfinite, x), Lazy(lambda x: x.astype(float), x))
    if not len(y):
        return []
    levels = [k / count for k in range(1, count + 1)]
    tops = np.unique(quantile.intervals(Runs(np.array([0, len(y)]), y), levels)[0])
    # Of each bin between those quantiles: its rows at its top, and the span of its other rows.
    halves = np.column_stack([np.nextafter(tops, -np.inf), tops]).ravel()
    rows = Scattered(Lazy(lambda y: halves.searchsorted(y).astype(np.uint32), y), len(halves), y)
    least, greatest = (ends[rows.sizes > 0] for ends in rows.span)
    ends_bin = np.arange(len(halves)) % 2 == 1
    ends_bin[::2] = rows.sizes[1::2] * count >= len(y)  # the top fills a bin by itself
    gaps = np.column_stack([greatest[:-1], least[1:]])[ends_bin[rows.sizes > 0][:-1]]
    return [_shortest(*gap) if shorten else float(gap[0]) for gap in gaps.astype(x.dtype)]


def _shortest(low: np.floating, high: np.floating) -> float:
    """A number from `low` up to just under `high`, with six digits or as few more as that takes."""
    exact = Decimal(str(low))
    rounded = (float(Context(digits, ROUND_CEILING).plus(exact)) for digits in range(6, 18))
    return float(exact) if low % 1 == 0 else next(x for x in rounded if type(low)(x) < high)


def _printed(edges: list[float], dtype: pl.DataType) -> list[str]:
    """Each edge in its own type, with all its digits."""
    if not dtype.is_temporal():
        return [str(edge).removesuffix(".0") for edge in edges]
    micros = pl.Series(edges).cast(pl.Int64)
    if dtype == pl.Time:
        return [*map(str, (micros * 1000).cast(pl.Time))]
    if dtype == pl.Duration:
        return [*map(str, micros.cast(pl.Duration("us")))]
    zone = dtype.time_zone if isinstance(dtype, pl.Datetime) else None
    moments = micros.cast(pl.Datetime("us", zone))
    return [*map(str, moments.cast(pl.Date) if dtype == pl.Date else moments)]
