"""The source's columns in the query of `to_sql`: checked, and brought to the fitted types.

The source's types are not known when the query is written, so the query asks `typeof`. It matches
what `tables/key_types.py` matches, and fails where that refuses.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_const.groups import temporal
from polars_const.solvers.rules import TEXT
from polars_const.tables import bins, key_types
from polars_const.tables.bins import FittedBins
from polars_const.tables.sql_text import identifier, literals, text


@dataclass(frozen=True, kw_only=True)
class Family:
    """Types of DuckDB whose values can match one another.

    Attributes:
        words: What an error calls them.
        pattern: A regular expression for their names, as `typeof` gives them.
    """

    words: str
    pattern: str


_EXACT_NUMBERS = "U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL.*[)]"
_NUMBERS = Family(words="a number", pattern=f"{_EXACT_NUMBERS}|FLOAT|DOUBLE")
_OFFSETS = Family(words="a number", pattern=f"{_NUMBERS.pattern}|BOOLEAN")
_TEXT = Family(words="text", pattern="VARCHAR|UUID|JSON|(?s:ENUM.*[)])")
_BOOLEANS = Family(words="a BOOLEAN", pattern="BOOLEAN")
_BYTES = Family(words="a BLOB", pattern="BLOB")
_LOCAL_TIMES = Family(words="a DATE or a TIMESTAMP", pattern="DATE|TIMESTAMP(_S|_MS|_NS)?")
_ZONED_TIMES = Family(words="a TIMESTAMPTZ", pattern="TIMESTAMP WITH TIME ZONE|TIMESTAMPTZ_NS")
_TIMES_OF_DAY = Family(words="a TIME", pattern="TIME(_NS)?")
_DURATIONS = Family(words="an INTERVAL", pattern="INTERVAL")
_NESTED = Family(words="a list or a struct", pattern=r"(?s:.*\]|STRUCT.*)")

# For each kind of time: its family, and its type of whole microseconds.
_TIMES = {
    temporal.kind(pl.Datetime()): (_LOCAL_TIMES, "TIMESTAMP"),
    temporal.kind(pl.Datetime(time_zone="UTC")): (_ZONED_TIMES, "TIMESTAMPTZ"),
    temporal.kind(pl.Duration()): (_DURATIONS, "INTERVAL"),
    bins.TIME_OF_DAY: (_TIMES_OF_DAY, "TIME"),
}


@dataclass(frozen=True)
class SourceColumn:
    """A column of the source, by the user's name. Its methods give SQL expressions."""

    name: str

    def __str__(self) -> str:
        is_plain = text(self.name).startswith("'")
        if is_plain:
            return identifier(self.name)
        # In double quotes there is no way to hide a control character, or a mark of Jinja.
        return f"COLUMNS([{text(self.name)}])"

    def as_key(self, fitted: pl.Series) -> str:
        """The value to match with the `fitted` values of this key."""
        if key_types.tells_nan_from_null(fitted):
            is_missing = f"{self} IS NULL"
        else:
            is_missing = self._is_null_or_nan()
            fitted = key_types.nan_as_null(fitted)
        if fitted.null_count() == len(fitted):  # a value of any type is unseen
            return _case([(is_missing, "NULL")], otherwise="'unseen'")
        branches = [(is_missing, "NULL"), self._refusal(_family(fitted.dtype))]
        if fitted.dtype.is_numeric():
            branches += self._refusals_to_guess(fitted)
        return _case(branches, otherwise=self._converted(fitted.dtype))

    def as_number_to_bin(self, key: FittedBins) -> str:
        """The value to compare with the edges of some bins, as `bins.as_numbers` gives it."""
        if key.kind == bins.NUMBER:
            family = _NUMBERS
            number = self._float_or_double()
        else:
            family, coarse = _TIMES[key.kind]
            # A cast would round nanoseconds. By way of text they are cut off.
            cut_off = f"{self}::VARCHAR::{coarse}"
            time = f"if(suffix(typeof({self}), '_NS'), {cut_off}, {self}::{coarse})"
            number = f"epoch_us({time})::DOUBLE"
        return _case([(self._is_null_or_nan(), "NULL"), self._refusal(family)], otherwise=number)

    def as_offset(self) -> str:
        """The value as a DOUBLE, which must be there and be finite."""
        is_bad = f"{self} IS NULL OR NOT isfinite({self}::DOUBLE)"
        refusal = _error(f"every row to predict needs a finite offset, {self.name!r}")
        return _case([self._refusal(_OFFSETS), (is_bad, refusal)], otherwise=f"{self}::DOUBLE")

    def _is_null_or_nan(self) -> str:
        return f"{self} IS NULL OR ({self._is_float()} AND isnan({self}::DOUBLE))"

    def _is_float(self) -> str:
        return f"typeof({self}) IN ('FLOAT', 'DOUBLE')"

    def _refusal(self, family: Family) -> tuple[str, str]:
        """The branch of a CASE that fails unless the column is of this family."""
        is_foreign = f"NOT regexp_full_match(typeof({self}), '{family.pattern}')"
        message = text(f"the baseline needs {family.words} in {self.name!r}, got ")
        return is_foreign, f"error({message} || typeof({self}))"

    def _refusals_to_guess(self, fitted: pl.Series) -> list[tuple[str, str]]:
        """The branches that fail where a float has too few digits to tell numbers apart."""
        refusal = _error(f"{self.name!r}: a float cannot tell these keys apart; give them one type")
        branches = []
        for sql_type, dtype in (("FLOAT", pl.Float32), ("DOUBLE", pl.Float64)):
            try:
                key_types.common_cast(self.name, fitted, pl.Series([0], dtype=dtype))
            except ValueError:
                branches.append((f"typeof({self}) = '{sql_type}'", refusal))
        if fitted.dtype.is_float():
            is_large = f"abs({self}::DOUBLE) >= {key_types.first_inexact(fitted.dtype)}"
            narrowed = self._converted(fitted.dtype)
            readings = f"{narrowed}::DOUBLE, {narrowed}::VARCHAR::DOUBLE"
            is_unchanged = f"{self._is_float()} AND {self}::DOUBLE IN ({readings})"
            branches.append((f"{is_large} AND NOT ({is_unchanged})", refusal))
        return branches

    def _converted(self, fitted: pl.DataType) -> str:
        """The column in a type that DuckDB compares rightly with values of the fitted type."""
        if isinstance(fitted, TEXT):
            return f'{self}::VARCHAR COLLATE "binary"'
        if fitted == pl.Float64:
            return self._float_or_double()
        if fitted == pl.Float32:
            return f"{self}::FLOAT"
        if fitted == pl.Float16:
            return _rounded_to_half_precision(f"{self}::DOUBLE")
        if fitted == pl.Time:
            return f"{self}::TIME_NS"
        return str(self)

    def _float_or_double(self) -> str:
        """The column as a DOUBLE, unless it is a FLOAT. A DECIMAL's text is rounded only once."""
        is_decimal = f"prefix(typeof({self}), 'DECIMAL')"
        double = f"if({is_decimal}, {self}::VARCHAR::DOUBLE, {self}::DOUBLE)"
        # The branches of a CASE would have one type. The fields of a struct keep their own.
        both = f"struct_pack(narrow := TRY_CAST({self} AS FLOAT), wide := {double})"
        return f"struct_extract({both}, if(typeof({self}) = 'FLOAT', 'narrow', 'wide'))"


def bin_label(key: FittedBins, number: str) -> str:
    """The label of the bin that a number falls in, given as `as_number_to_bin` gives it."""
    branches = [(f"{number} IS NULL", "NULL")]
    for edge, label in zip(key.edges, key.labels, strict=False):
        # As text, an edge takes the number's own width: a FLOAT's 0.1 is not above an edge of 0.1.
        branches.append((f"{number} <= '{edge!r}'", text(label)))
    return _case(branches, otherwise=text(key.labels[-1]))


def key_literals(values: pl.Series, fitted: pl.Series) -> list[str]:
    """Some of the `fitted` values of a key, as the literals that `as_key` matches."""
    if not key_types.tells_nan_from_null(fitted):
        values = key_types.nan_as_null(values)
    return column_literals(values)


def column_literals(values: pl.Series) -> list[str]:
    """The literals of a column of VALUES, where DuckDB would not put a TIME beside a TIME_NS."""
    if values.dtype == pl.Time:
        return [f"{literal}::TIME_NS" for literal in literals(values)]
    return literals(values)


def is_same_key(new: str, fitted: str, fitted_type: pl.DataType) -> str:
    """The condition that two keys match. Two floats do so at the narrower width."""
    if fitted_type == pl.Float64:
        fitted = f"cast_to_type({fitted}, {new})"
    return f"{new} IS NOT DISTINCT FROM {fitted}"


def _family(dtype: pl.DataType) -> Family:
    if isinstance(dtype, TEXT):
        return _TEXT
    if dtype.is_numeric():
        return _NUMBERS
    if dtype.is_temporal():
        family, _ = _TIMES[bins.kind(dtype)]
        return family
    if dtype == pl.Boolean:
        return _BOOLEANS
    return _BYTES if dtype == pl.Binary else _NESTED


def _rounded_to_half_precision(number: str) -> str:
    """A DOUBLE as the nearest Float16, which has 10 bits after the point and exponents from -14."""
    step = f"pow(2, floor(log2(greatest(abs({number}), pow(2, -14)))) - 10)"
    return f"if(isfinite({number}), round_even({number} / {step}, 0) * {step}, {number})"


def _error(message: str) -> str:
    return f"error({text(message)})"


def _case(branches: Sequence[tuple[str, str]], *, otherwise: str) -> str:
    """A CASE of these conditions and results, with a line for each."""
    lines = [f"WHEN {condition}\n        THEN {result}" for condition, result in branches]
    return "\n      ".join(["CASE", *lines, f"ELSE {otherwise} END"])
