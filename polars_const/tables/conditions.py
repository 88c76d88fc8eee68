"""Conditions that select the same rows in DuckDB and through `pl.sql_expr`.

The `sql` of a tree's leaf and the `sql` of a segment are both written here.
"""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from polars_const.tables import sql_text

EVERY_ROW = "TRUE"
NO_ROW = "FALSE"
SINGLE_DIGITS = 7  # the most digits of a plain number that DuckDB rounds exactly to a Float32


def all_of(conditions: Iterable[str]) -> str:
    """The condition that every one of these holds."""
    return " AND ".join(conditions) or EVERY_ROW


def any_of(conditions: Iterable[str]) -> str:
    """The condition that one of these holds. It can be joined to others by AND."""
    parts = list(conditions)
    if len(parts) > 1:
        return f"({' OR '.join(parts)})"
    return parts[0] if parts else NO_ROW


@dataclass(frozen=True, kw_only=True)
class SqlColumn:
    """Writes conditions on one column. The values that its methods take come from `literals`.

    A value is missing if it is null or NaN. No comparison is true of a missing value.

    Attributes:
        has_nans: Whether the column holds NaN. Both engines put NaN above every number, so a
            condition with no upper bound must rule it out.
    """

    name: str
    dtype: pl.DataType
    has_nans: bool = False

    def literals(self, values: pl.Series) -> list[str]:
        """Values to compare the column with, as SQL."""
        if values.dtype.is_float():
            return [self.number(value) for value in values]
        literals = sql_text.literals(values)
        if self.dtype == pl.Datetime("ns"):  # or Polars would cut the column to microseconds
            return [literal.replace("TIMESTAMP '", "TIMESTAMP(9) '") for literal in literals]
        return literals

    def number(self, value: float) -> str:
        """A number to compare the column with, as plainly as it can be written exactly."""
        if isinstance(value, int):
            return str(value)
        if self.dtype == pl.Float32:
            single = pl.Series([value], dtype=pl.Float32)
            plain = single.cast(pl.String).item()
            return _plain(plain, SINGLE_DIGITS) or sql_text.literals(single)[0]
        return _plain(repr(value), sys.float_info.dig) or sql_text.double(value)

    def between(self, low: str | None, high: str | None, *, holds_low: bool = False) -> str:
        """A range that holds its upper bound, or with `holds_low` its lower. None is no bound."""
        operand = self._operand
        if self.dtype == pl.Boolean:
            operand = f"CAST({operand} AS INTEGER)"
        above, below = (">=", "<") if holds_low else (">", "<=")
        parts = []
        if low is not None:
            parts.append(f"{operand} {above} {low}")
        if high is not None:
            parts.append(f"{operand} {below} {high}")
        if not parts:
            return self.is_present()
        return all_of(parts) if high is not None else self._unless_nan(all_of(parts))

    def among(self, values: list[str]) -> str:
        """The column is one of these values."""
        if len(values) == 1:
            return f"{self._operand} = {values[0]}"
        return f"{self._operand} IN ({', '.join(values)})" if values else NO_ROW

    def not_among(self, values: list[str]) -> str:
        """The column has a value, and it is none of these."""
        if not values:
            return self.is_present()
        if len(values) == 1:
            return self._unless_nan(f"{self._operand} <> {values[0]}")
        return self._unless_nan(f"{self._operand} NOT IN ({', '.join(values)})")

    def is_missing(self) -> str:
        """The column is null or NaN."""
        is_null = f"{sql_text.identifier(self.name)} IS NULL"
        if not self.has_nans:
            return is_null
        return any_of([is_null, self.among([self.number(math.nan)])])

    def is_present(self) -> str:
        """The column is neither null nor NaN."""
        return self._unless_nan(f"{sql_text.identifier(self.name)} IS NOT NULL")

    def _unless_nan(self, condition: str) -> str:
        if not self.has_nans:
            return condition
        return all_of([condition, f"{self._operand} <> {self.number(math.nan)}"])

    @property
    def _operand(self) -> str:
        name = sql_text.identifier(self.name)
        if isinstance(self.dtype, pl.Datetime) and self.dtype.time_zone not in (None, "UTC"):
            return f"CAST({name} AS TIMESTAMPTZ)"  # Polars compares times of one zone only
        if self.dtype == pl.Time:
            return f"CAST({name} AS TIME)"  # DuckDB reads a Polars Time as TIME_NS
        return name


def _plain(digits: str, most: int) -> str | None:
    """A float's text, if it is a plain decimal number of at most this many digits."""
    digits = digits.removesuffix(".0")
    bare = digits.removeprefix("-").removeprefix("0").replace(".", "")
    is_plain = digits in ("0", "-0") or bare.isdigit()
    return digits if is_plain and len(bare) <= most else None
