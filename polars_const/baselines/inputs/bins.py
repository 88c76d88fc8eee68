"""Numbers and times as keys, cut into ranges whose edges are fitted once."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, time, timedelta
from itertools import pairwise
from numbers import Integral
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_const import temporal
from polars_const.groups.codes import rank
from polars_const.groups.columns import Array, Lazy, kept, same
from polars_const.groups.keys import Coded
from polars_const.groups.runs import Groups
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
        edges: A number of bins of about equal weight, or the edges themselves, in rising order.
            Ties can leave fewer bins. The edges are fitted once, and kept in the `Baseline`.

    >>> import polars_const as const
    >>> data = pl.DataFrame({"hour": [6, 9, 17, 20], "delay": [1, 3, 20, 30]})
    >>> const.fit(data, "delay", "mse", by=bins("hour", 2)).table.select("hour", "constant").rows()
    [('(-inf, 9]', 2.0), ('(9, inf)', 25.0)]
    """
    if not isinstance(column, str):
        raise ValueError(f"bins takes the name of a column, got {column!r}")
    if isinstance(edges, Integral) and 2 <= int(edges) <= MAX_BINS:
        return Bins(column, int(edges))
    if isinstance(edges, Iterable) and not isinstance(edges, str):
        given = tuple(edges)
        values = pl.Series(given, strict=False)
        if _kind(values.dtype) and 0 < len(given) < MAX_BINS:
            numbers = as_numbers(column, values)
            if np.isfinite(numbers).all() and (np.diff(numbers) > 0).all():
                return Bins(column, given)
    raise ValueError(
        f"the bins of {column!r} must be a count from 2 to {MAX_BINS}, or finite edges in rising "
        f"order, got {edges!r}"
    )


def _kind(dtype: pl.DataType) -> str | None:
    if dtype.is_numeric():
        return NUMBER
    return "a Time" if dtype == pl.Time else temporal.kind(dtype)


def can_bin(dtype: pl.DataType) -> bool:
    return _kind(dtype) is not None


def as_numbers(name: str, column: pl.Series) -> Array:
    """Times are microseconds, and null is NaN. A Float32 stays one, to be compared as one."""
    if column.null_count() == len(column):
        return np.full(len(column), np.nan, np.float32 if column.dtype == pl.Float32 else float)
    if not can_bin(column.dtype):
        raise ValueError(f"bins take numbers or times, but {name!r} holds {column.dtype}")
    if column.dtype.is_numeric():
        return (column if column.dtype == pl.Float32 else column.cast(pl.Float64)).to_numpy()
    ticks = column.to_physical() if column.dtype == pl.Time else temporal.nanoseconds(column)
    return (ticks // pl.Series([1000], dtype=ticks.dtype)).cast(pl.Float64).to_numpy()


@dataclass(frozen=True)
class Ranges:
    """Fitted bins: the edges `as_numbers`, what they measure, and a label for each range."""

    column: str
    kind: str
    edges: tuple[float, ...]
    labels: tuple[str, ...]

    def __str__(self) -> str:
        return self.column

    @staticmethod
    def fit(bins: Bins, dtype: pl.DataType, x: Array, weight: Array | None) -> "Ranges":
        """From a column `as_numbers`. No target plays a part, not even by being null."""
        if isinstance(bins.edges, tuple):
            given = pl.Series(bins.edges, strict=False)
            edges, dtype = as_numbers(bins.column, given), given.dtype
        else:
            edges = _quantiles(x, weight, bins.edges)
        names = ["-inf", *_printed(edges, dtype)]
        labels = [*(f"({low}, {high}]" for low, high in pairwise(names)), f"({names[-1]}, inf)"]
        return Ranges(bins.column, _kind(dtype) or NUMBER, tuple(edges.tolist()), tuple(labels))

    def coded(self, dtype: pl.DataType, x: Array) -> Coded:
        """The range of each row of a column `as_numbers`, as an Enum."""
        if _kind(dtype) not in (self.kind, None):
            raise ValueError(f"the bins of {self.column!r} need {self.kind}, got {dtype}")
        edges = np.array([*self.edges, np.inf], x.dtype)  # NaN sorts after them all
        codes, found = rank(Lazy(edges.searchsorted, x), (0, len(edges)))
        labels = pl.Series("value", [*self.labels, None], pl.Enum(self.labels))
        return Coded(codes, labels.gather(found))


def _quantiles(x: Array, weight: Array | None, count: int) -> Array:
    usable = Lazy(np.isfinite, x)
    if weight is not None:
        usable = Lazy(lambda finite, w: finite & (w > 0) & (w < np.inf), usable, weight)
    y, w = kept(usable, Lazy(lambda x: x.astype(float), x), weight)
    if not len(y):
        return np.empty(0)
    with np.errstate(all="ignore"):
        rows = Groups(np.array([0, len(y)]), y, w).rescaled()
        edges = quantile.intervals(rows, [k / count for k in range(1, count)])[0].ravel()
    # An edge at the greatest value would cut nothing off, so it moves to the value before.
    top = rows.span[1][0]
    before = rows.reduce(np.maximum, same, Lazy(lambda y: np.where(y < top, y, -np.inf), y))
    edges = np.unique(np.minimum(edges, before))
    return np.array([float(str(edge)) for edge in edges[np.isfinite(edges)].astype(x.dtype)])


def _printed(edges: Array, dtype: pl.DataType) -> list[str]:
    """Each edge in its own type. A fraction has six digits, or as many as tell edges apart."""
    if dtype.is_temporal():
        micros = pl.Series(edges).cast(pl.Int64)
        if dtype == pl.Time:
            return [*map(str, (micros * 1000).cast(pl.Time))]
        if dtype == pl.Duration:
            return [*map(str, micros.cast(pl.Duration("us")))]
        moments = micros.cast(
            pl.Datetime("us", dtype.time_zone if isinstance(dtype, pl.Datetime) else None)
        )
        return [*map(str, moments.cast(pl.Date) if dtype == pl.Date else moments)]
    for digits in range(6, 18):
        whole = (edge.is_integer() and abs(edge) < 1e19 for edge in edges.tolist())
        names = [f"{x:.0f}" if w else f"{x:.{digits}g}" for x, w in zip(edges, whole, strict=True)]
        if len(set(names)) == len(names):
            break
    return names
