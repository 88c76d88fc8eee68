"""Rows with their column names kept apart, as a file may have names that Polars cannot."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True, kw_only=True)
class Table:
    """The rows of a file or a result.

    Attributes:
        names: The name of each column. A name may be empty, come twice, or look like a pattern.
        rows: The columns, in that order. Their own names mean nothing.
    """

    names: Sequence[str]
    rows: pl.LazyFrame

    @staticmethod
    def of(frame: pl.DataFrame) -> "Table":
        """The table of a frame that the library gave."""
        return Table(names=frame.columns, rows=numbered(frame.lazy()))

    def with_column(self, name: str, column: pl.LazyFrame) -> "Table":
        """This table with one more column, from a frame of just that column."""
        added = column.select(pl.first().alias(str(len(self.names))))
        rows = pl.concat([numbered(self.rows), added], how="horizontal")
        return Table(names=[*self.names, name], rows=rows)

    def named(self) -> pl.LazyFrame:
        """The rows under the table's names, which must be distinct."""
        columns = [pl.nth(place).alias(name) for place, name in enumerate(self.names)]
        return self.rows.select(columns)


def numbered(rows: pl.LazyFrame) -> pl.LazyFrame:
    """The rows with each column named by its place: "0", "1" and so on."""
    places = range(len(rows.collect_schema()))
    return rows.select(pl.nth(place).alias(str(place)) for place in places)
