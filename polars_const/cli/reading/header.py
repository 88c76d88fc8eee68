"""Which row of a text file or a sheet is the header, and which of its columns a name means."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from polars_const.cli.reading.dialect import Dialect


class Header(NamedTuple):
    """A row that may be the header."""

    titles: int  # how many lines stand above it
    columns: list[str]
    separator: str = ","
    sheet: str | None = None

    def matches(self, asked: Collection[str]) -> int:
        """How many of the `asked` columns it names."""
        return len({*respelt(self.columns, asked)} & {*asked})


def candidate_lines(dialect: Dialect) -> range:
    """The lines on which the header may stand, counted from 0."""
    return range(51) if dialect.skip is None else range(dialect.skip, dialect.skip + 1)


def choose(rows: Iterable[Header], asked: Collection[str]) -> Header:
    """The first row that names an `asked` column, or else a best guess for the error to list."""

    def fitness(row: Header) -> tuple[int, ...]:
        matches = row.matches(asked)
        is_table = sum(map(bool, row.columns)) > 1  # a title may be a column's name alone
        is_sure = matches > 1 or any(name in row.columns for name in asked)  # and not "Shop,all"
        return matches > 0, is_table, is_sure, -row.titles, matches, len(row.columns)

    return max(rows, key=fitness)


def respelt(columns: Sequence[str], asked: Collection[str]) -> list[str]:
    """A file's column names, in the user's spelling where the file has only another one.

    >>> respelt(["SHOP", "Sales", "sales"], ["shop", "sales"])
    ['shop', 'Sales', 'sales']
    """
    absent = {_folded(name): name for name in asked if name not in columns}
    return [name if name in asked else absent.get(_folded(name), name) for name in columns]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()
