"""Candidate keys as codes, with a SQL condition for each code, and the cells that they make."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl

from polars_const.groups.columns import ByRow, stored
from polars_const.groups.keys import Coded, Keys
from polars_const.groups.scattered import sizes_of
from polars_const.tables.bins import Bins, FittedBins, as_numbers
from polars_const.tables.candidates import BINS
from polars_const.tables.conditions import SqlColumn, all_of
from polars_const.tables.rows import Key, Rows, only

MIN_ROWS = 30  # the fewest rows of a segment: with fewer, the test's approximations fail
SMALL_TABLE = (
    1 << 16
)  # a table of sums with this many cells is cheap, however few of them have rows


@dataclass(frozen=True, kw_only=True, eq=False)
class Factor:
    """A candidate key in one form.

    Attributes:
        column: The user's name of the key.
        codes: The code of each row that counts. Each is under `count`.
        condition: From a code to the SQL that selects the rows of that code.
    """

    column: str
    codes: ByRow
    count: int
    condition: Callable[[int], str]

    def can_make_segments(self) -> bool:
        """Whether it splits the rows at all, and has a value with enough of them."""
        largest = sizes_of(self.codes, self.count).max()
        return bool(MIN_ROWS <= largest < len(self.codes))


def factor_of(key: Key, dtype: pl.DataType, rows: Rows) -> Factor:
    """The factor of a key whose column has this type."""
    coded = rows.coded(key)
    column = SqlColumn(name=str(key), dtype=dtype, has_nans=_has_nans(key, dtype, rows))
    if isinstance(key, str):
        condition = partial(_is_value, column, coded.values)
    else:
        condition = partial(_is_in_bin, column, key, rows, coded.values)
    codes = stored(only(rows.used, coded.codes))
    return Factor(column=str(key), codes=codes, count=len(coded.values), condition=condition)


def _has_nans(key: Key, dtype: pl.DataType, rows: Rows) -> bool:
    """Whether a column of floats may hold NaN. Once it is read, a null looks the same."""
    if not dtype.is_float():
        return False
    _, numbers = rows.numbers(Bins(key, BINS) if isinstance(key, str) else key)
    return bool(np.isnan(numbers).any())


def _is_value(column: SqlColumn, values: pl.Series, code: int) -> str:
    value = values.slice(code, 1)
    if value.has_nulls():
        return column.is_missing()
    return column.among(column.literals(value))


def _is_in_bin(
    column: SqlColumn, key: Bins | FittedBins, rows: Rows, labels: pl.Series, code: int
) -> str:
    label = labels[code]
    if label is None:
        return column.is_missing()
    fitted = rows.fitted(key)
    assert isinstance(fitted, FittedBins)
    bounds = [None, *column.literals(_upper_edges(column, key, fitted, rows)), None]
    place = fitted.labels.index(label)
    return column.between(bounds[place], bounds[place + 1])


def _upper_edges(
    column: SqlColumn, key: Bins | FittedBins, fitted: FittedBins, rows: Rows
) -> pl.Series:
    """The upper edge of each bin but the last, in a type that the column can be compared with."""
    if isinstance(key, Bins) and isinstance(key.edges, tuple):
        given = pl.Series(key.edges, strict=False)
        return given.cast(pl.Float64) if column.dtype.is_float() else given
    if column.dtype.is_float():
        return pl.Series(fitted.edges, dtype=pl.Float64)
    # The edges are floats, which cannot hold every integer or time. So each bin ends at the
    # greatest value that it holds, in the column's own type.
    values = rows.coded(column.name).values.drop_nulls()
    ends = as_numbers(column.name, values).searchsorted(fitted.edges, side="right")
    return values.gather(ends - 1)


@dataclass(frozen=True)
class Cell:
    """The rows that have one code of each of some factors."""

    factors: tuple[Factor, ...]
    codes: tuple[int, ...]

    def rows(self) -> ByRow:
        """The numbers of its rows."""
        inside = np.ones(len(self.factors[0].codes), bool)
        for factor, code in zip(self.factors, self.codes, strict=True):
            inside &= factor.codes == code
        return np.flatnonzero(inside)

    def sql(self) -> str:
        """The condition that selects its rows."""
        pairs = zip(self.factors, self.codes, strict=True)
        return all_of(factor.condition(code) for factor, code in pairs)


@dataclass(frozen=True, kw_only=True)
class Numbering:
    """A number under `count` for each cell of a combination: the sum of digits times strides.

    Attributes:
        digits: Up to three columns of codes, by row.
    """

    digits: tuple[ByRow, ...]
    strides: tuple[int, ...]
    count: int

    def of_rows(self) -> ByRow:
        """The number of each row's cell."""
        numbers = np.zeros(len(self.digits[0]), np.uint32)
        for digit, stride in zip(self.digits, self.strides, strict=True):
            numbers += digit * np.uint32(stride)
        return numbers


@dataclass(frozen=True)
class Combination:
    """Up to three factors, each of a different column."""

    factors: tuple[Factor, ...]

    def numbering(self) -> Numbering:
        """Numbers for all possible cells or, if those outnumber the rows, for the seen ones."""
        height = len(self.factors[0].codes)
        counts = [factor.count for factor in self.factors]
        if math.prod(counts) <= max(SMALL_TABLE, height):
            digits = tuple(factor.codes for factor in self.factors)
            strides = tuple(math.prod(counts[:place]) for place in range(len(counts)))
            return Numbering(digits=digits, strides=strides, count=math.prod(counts))
        columns = [Coded(key.codes, pl.int_range(key.count, eager=True)) for key in self.factors]
        seen = Keys.of(columns, height)
        return Numbering(digits=(seen.codes,), strides=(1,), count=seen.count)

    def cell_of(self, row: int) -> Cell:
        """The cell that holds a row."""
        return Cell(self.factors, tuple(int(factor.codes[row]) for factor in self.factors))


def combinations_of(factors: Sequence[Factor], depth: int) -> list[Combination]:
    """Every combination of up to `depth` of the factors that can make segments, smallest first."""
    useful = [factor for factor in factors if factor.can_make_segments()]
    found = []
    for size in range(1, depth + 1):
        for chosen in combinations(useful, size):
            columns = {factor.column for factor in chosen}
            if len(columns) == size:
                found.append(Combination(chosen))
    return found
