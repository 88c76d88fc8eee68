"""Which row of a text file or a sheet is the header, and which of its columns a name means."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from polars_const.cli.reading.dialect import Dialect

MAX_TITLE_LINES = 50


@dataclass(frozen=True, kw_only=True)
class Header:
    """A row that may be the header.

    Attributes:
        names: Its cells, as they are written.
        title_lines: How many lines stand above it.
        separator: The character between its cells, in a delimited file.
        sheet: Its sheet, in a workbook.
    """

    names: Sequence[str]
    title_lines: int = 0
    separator: str = ","
    sheet: str | None = None

    def matches(self, asked: Collection[str]) -> int:
        """How many of the `asked` columns this row names."""
        names = set(respelt(self.names, asked))
        return len(names.intersection(asked))


def candidate_lines(dialect: Dialect) -> range:
    """The lines on which the header may stand, counted from 0."""
    if dialect.skip is None:
        return range(MAX_TITLE_LINES + 1)
    return range(dialect.skip, dialect.skip + 1)


def choose(rows: Iterable[Header], asked: Collection[str]) -> Header:
    """The first row that names an `asked` column, or else a best guess for the error to list."""

    def preference(row: Header) -> tuple[int, ...]:
        """What speaks for a row, from the weightiest reason down."""
        matches = row.matches(asked)
        filled = [name.strip() for name in row.names if name.strip()]
        is_table = len(filled) > 1  # a title may be a column's name alone
        is_exact = any(name in filled for name in asked)  # unlike "Shop,all" for `shop`
        is_sure = matches > 1 or is_exact
        return matches > 0, is_table, is_sure, -row.title_lines, matches, len(row.names)

    return max(rows, key=preference)


def respelt(names: Sequence[str], asked: Collection[str]) -> list[str]:
    """A file's column names, in the user's spelling where the file has only another one.

    >>> respelt(["SHOP", "Sales", " sales"], ["shop", "sales"])
    ['shop', 'Sales', 'sales']
    """
    trimmed = [name if name in asked else name.strip() for name in names]
    absent = {_folded(name): name for name in asked if name not in trimmed}
    return [name if name in asked else absent.get(_folded(name), name) for name in trimmed]


def _folded(name: str) -> str:
    """A name without its letter case, outer spaces, Unicode form, or the apostrophe of our CSV."""
    normal = unicodedata.normalize("NFC", name)
    return normal.removeprefix("'").strip().casefold()
