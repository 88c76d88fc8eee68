"""The two ways to write a condition on a feature: in words, and in SQL."""

import math
from collections.abc import Iterable
from functools import cache
from typing import Protocol

import numpy as np
import polars as pl

from polars_const.solvers.rules import TEXT
from polars_const.tables import conditions
from polars_const.tables.conditions import SqlColumn
from polars_const.trees.aliases import Label
from polars_const.trees.feature_values import FeatureValues, Number


class Phrases(Protocol):
    """Writes conditions on one feature. No comparison is true of a missing value."""

    def between(self, low: Number, high: Number) -> str:
        """The feature is between two cuts, of which one may be infinite."""

    def among(self, labels: frozenset[Label]) -> str:
        """The feature is one of these labels."""

    def not_among(self, labels: frozenset[Label]) -> str:
        """The feature is none of these labels."""

    def equals(self, number: Number) -> str:
        """The feature is this number."""

    def differs(self, number: Number) -> str:
        """The feature is another number."""

    def is_missing(self, *, brief: bool = False) -> str:
        """The feature is null or NaN. `brief` may leave out its name, which has just been given."""

    def is_present(self) -> str:
        """The feature is neither null nor NaN."""

    def any_of(self, parts: list[str]) -> str:
        """One of these conditions holds."""

    def all_of(self, parts: list[str]) -> str:
        """All of these conditions hold."""


def in_order(labels: Iterable[Label]) -> list[Label]:
    """Labels sorted, with any numbers before the text."""
    return sorted(labels, key=lambda label: (isinstance(label, str), label))


def listing(labels: Iterable[Label]) -> str:
    """Labels in order, written as a set."""
    return "{" + ", ".join(map(repr, in_order(labels))) + "}"


def comparison(name: str, low: str | None, high: str | None, *, strict: bool) -> str:
    """A feature between two bounds, of which one may be absent. A `strict` range holds its low."""
    if low is None:
        return f"{name} < {high}" if strict else f"{name} <= {high}"
    if high is None:
        return f"{name} >= {low}" if strict else f"{name} > {low}"
    return f"{low} <= {name} < {high}" if strict else f"{low} < {name} <= {high}"


class Words:
    """`Phrases` that read as Python does."""

    def __init__(self, name: str, values: FeatureValues) -> None:
        self._name = name
        self._values = values

    def _number(self, number: Number) -> str:
        """A number in full, or a date or datetime in quotes."""
        if self._values.distinct.dtype.kind == "M":
            return f"'{self._values.as_time(number)[0]}'"
        return str(number).removesuffix(".0")

    def between(self, low: Number, high: Number) -> str:
        low_text = None if math.isinf(low) else self._number(low)
        high_text = None if math.isinf(high) else self._number(high)
        return comparison(self._name, low_text, high_text, strict=self._values.reading.strict)

    def among(self, labels: frozenset[Label]) -> str:
        return f"{self._name} in {listing(labels)}"

    def not_among(self, labels: frozenset[Label]) -> str:
        return f"{self._name} not in {listing(labels)}"

    def equals(self, number: Number) -> str:
        return f"{self._name} == {self._number(number)}"

    def differs(self, number: Number) -> str:
        return f"{self._name} != {self._number(number)}"

    def is_missing(self, *, brief: bool = False) -> str:
        return "missing" if brief else f"{self._name} is missing"

    def is_present(self) -> str:
        return f"{self._name} is not missing"

    def any_of(self, parts: list[str]) -> str:
        return parts[0] if len(parts) == 1 else f"({' or '.join(parts)})"

    def all_of(self, parts: list[str]) -> str:
        return " and ".join(parts)


class Sql:
    """`Phrases` that run in DuckDB and through `pl.sql_expr`."""

    def __init__(self, column: SqlColumn, values: FeatureValues) -> None:
        self._column = column
        self._values = values
        self._number = cache(self._write_number)
        self._label = cache(self._write_label)

    @staticmethod
    def of(name: str, values: FeatureValues) -> "Sql | None":
        """The phrases for a column of X, or None if the engines cannot compare its type exactly."""
        try:
            series = values.series()
        except ValueError:
            return None
        dtype = series.dtype
        if dtype in (pl.Float16, pl.Time, pl.Duration("ns")):
            return None
        has_nans = dtype.is_float() and series.is_nan().any()
        return Sql(SqlColumn(name=name, dtype=dtype, has_nans=has_nans), values)

    @property
    def holds_text(self) -> bool:
        """Whether the column is text, which SQL does not compare with a threshold."""
        return isinstance(self._column.dtype, TEXT)

    def _write_number(self, number: Number) -> str:
        if not self._values.holds_times:
            return self._column.number(number)
        ticks = self._values.as_time(number)
        unit, _ = np.datetime_data(ticks.dtype)
        time = pl.Series(ticks.tolist() if unit == "s" else ticks)  # Polars has no unit of seconds
        if isinstance(self._column.dtype, pl.Datetime) and self._column.dtype.time_zone:
            time = time.dt.replace_time_zone("UTC")
        return self._column.literals(time)[0]

    def _write_label(self, label: Label) -> str | None:
        """A label in the column's type, or None if the column cannot hold it."""
        dtype = pl.String() if self.holds_text else self._column.dtype
        value = pl.Series([label]).cast(dtype, strict=False)
        return None if value.has_nulls() else self._column.literals(value)[0]

    def _labels(self, labels: frozenset[Label]) -> list[str]:
        literals = map(self._label, in_order(labels))
        return [literal for literal in literals if literal is not None]

    def between(self, low: Number, high: Number) -> str:
        low_text = None if math.isinf(low) else self._number(low)
        high_text = None if math.isinf(high) else self._number(high)
        return self._column.between(low_text, high_text, holds_low=self._values.reading.strict)

    def among(self, labels: frozenset[Label]) -> str:
        return self._column.among(self._labels(labels))

    def not_among(self, labels: frozenset[Label]) -> str:
        return self._column.not_among(self._labels(labels))

    def equals(self, number: Number) -> str:
        return self._column.among([self._marker(number)])

    def differs(self, number: Number) -> str:
        return self._column.not_among([self._marker(number)])

    def _marker(self, number: Number) -> str:
        if self._column.dtype == pl.Boolean:
            return "TRUE" if number else "FALSE"
        return self._number(number)

    def is_missing(self, *, brief: bool = False) -> str:
        return self._column.is_missing()

    def is_present(self) -> str:
        return self._column.is_present()

    def any_of(self, parts: list[str]) -> str:
        return conditions.any_of(parts)

    def all_of(self, parts: list[str]) -> str:
        return conditions.all_of(parts)
