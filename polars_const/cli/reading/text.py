"""CSV, JSON or a sheet, parsed once into a scan of the columns that a command needs.

A key's type is known only after its last row. So the cells go to temporary Arrow files, which are
far quicker to read again than the text. Numbers are converted and checked on the way.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import polars as pl

from polars_const.cli import json_cells
from polars_const.cli.messages import say
from polars_const.cli.reading import numbers, totals
from polars_const.cli.reading.dialect import Dialect, InputFormat, Role
from polars_const.cli.reading.files import File
from polars_const.cli.reading.header import Header
from polars_const.cli.scratch import Spool

# Gives some consecutive rows of a file. Calling it may do the parsing, and any thread may call it.
Batch = Callable[[], pl.DataFrame]


def used_column(place: int) -> str:
    """Our name for the column at a place in a file, as a command uses it."""
    return f"used {place}"


def carried_column(place: int) -> str:
    """Our name for the column at a place in a file, as `predict` hands it on."""
    return f"carried {place}"


class TextFile(Protocol):
    """The reader of one format.

    Attributes:
        header: The names of the columns, and where they stand.
        has_filler_rows: Whether a row of empty cells is mere layout, and not a row of nulls.
    """

    header: Header
    has_filler_rows: bool

    def batches(self, used: Sequence[int], carried: Sequence[int]) -> Iterator[Batch]:
        """Every row, in order, in at least one batch.

        A batch has each row's number in `totals.ROW`, a `used_column` of text for each `used`
        place, and a `carried_column` of the values as they came for each `carried` place.
        """

    def locate(self, row: int) -> str:
        """Where a row is, for a message, such as "a.csv, line 7"."""

    def finish(self) -> None:
        """Make the checks that need all the batches to have been called."""


def opened(file: File, format: InputFormat, asked: Collection[str], dialect: Dialect) -> TextFile:
    """The reader for a format. Each is imported only here, as its library is slow to load."""
    if format == "json":
        from polars_const.cli.reading.records import Records

        return Records(file, dialect)
    if format == "xlsx":
        from polars_const.cli.reading.workbook import Sheet

        return Sheet(file, asked, dialect)
    from polars_const.cli.reading.delimited import Delimited

    return Delimited(file, asked, dialect)


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What one batch showed, besides its rows. `signs` has those of each column of numbers."""

    empty_rows: int
    signs: Mapping[int, numbers.Signs]


@dataclass(kw_only=True)
class Copier:
    """Checks the rows of one file, and copies the columns that are needed to disk.

    Attributes:
        roles: The role of each used column, by its place in the file.
        carried: The places of the columns that are handed on as they came.
        coded_type: The Categorical type for the used columns that stay text.
        signs: The currency signs of each column of numbers, by place. `scan` fills this in.
    """

    file: TextFile
    roles: Mapping[int, Role]
    carried: Sequence[int]
    dialect: Dialect
    coded_type: pl.DataType
    signs: dict[int, numbers.Signs] = field(default_factory=dict)
    spool: Spool = field(default_factory=Spool)

    def scan(self) -> pl.LazyFrame:
        """The carried columns, and the used ones: numbers as Float64, and text as Categorical."""
        from polars_const.support.threads import in_threads  # --help does not need its NumPy

        batches = self.file.batches(self._parsed_places, self.carried)
        findings = in_threads(self._copy, enumerate(batches))
        self.file.finish()
        for found in findings:
            for place, signs in found.signs.items():
                self.signs[place] = signs | self.signs.get(place, {})
        empty_rows = sum(found.empty_rows for found in findings)
        if empty_rows and self.carried:
            say(f"Empty rows left out: {empty_rows:,}.")
        rows = self.spool.scan()
        for place in self._numeric_places:
            totals.check(rows, used_column(place), self.file.locate, self.dialect)
        return rows.with_columns(pl.col(self._coded_columns).cat.to(self.coded_type))

    @property
    def _coded_columns(self) -> list[str]:
        """The used columns that stay text. On disk they are codes, which are quick to match."""
        places = [place for place, role in self.roles.items() if role != Role.NUMBER]
        return list(map(used_column, places))

    @property
    def _numeric_places(self) -> list[int]:
        return [place for place, role in self.roles.items() if role == Role.NUMBER]

    @property
    def _parsed_places(self) -> list[int]:
        """The places of the used columns, and of those that show which rows are not data."""
        places = {0, *self.roles}  # a row of totals says so in the first column
        if not self._numeric_places:  # it takes two columns to tell a second header from a label
            places.add(len(self.file.header.names) - 1)
        return sorted(places)

    def _copy(self, numbered_batch: tuple[int, Batch]) -> Findings:
        number, batch = numbered_batch
        rows = batch()
        height = len(rows)
        if self.file.has_filler_rows:
            rows = self._without_empty_rows(rows)
        if not self._numeric_places:  # among numbers, a header is refused as "not a number"
            self._check_second_header(rows)
        signs = {}
        converted = []
        for place in self._numeric_places:
            read = self._numbers(rows, place)
            signs[place] = read.signs
            converted.append(read.values)
        for name in self._coded_columns:
            converted.append(rows[name].cast(self.coded_type))
        rows = rows.with_columns(converted)

        parsed = list(map(used_column, self._parsed_places))
        marks = totals.marks(rows, parsed) if self._numeric_places else []
        used = pl.col(list(map(used_column, self.roles))).to_physical()
        carried = map(carried_column, self.carried)
        self.spool.add(number, rows.select(totals.ROW, used, *carried, *marks))
        return Findings(empty_rows=height - len(rows), signs=signs)

    def _without_empty_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not rows[used_column(0)].has_nulls():
            return rows
        is_filled = pl.repeat(False, len(rows), eager=True)
        for column in rows.drop(totals.ROW):
            if json_cells.is_json(column.dtype):
                column = json_cells.plain_text(column)
            is_filled |= column.is_not_null()
        return rows.filter(is_filled)

    def _check_second_header(self, rows: pl.DataFrame) -> None:
        names = self.file.header.names
        repeats_name = [pl.col(used_column(place)) == names[place] for place in self._parsed_places]
        repeats = rows.filter(repeats_name)[totals.ROW]
        if len(repeats):
            finding = f"{self.file.locate(repeats[0])}: the header comes again"
            self.dialect.doubt(finding, "Remove that line")

    def _numbers(self, rows: pl.DataFrame, place: int) -> numbers.Numbers:
        text = rows[used_column(place)]
        name = self.file.header.names[place].strip()

        def cell_at(index: int) -> numbers.Cell:
            location = self.file.locate(rows[totals.ROW][index])
            return numbers.Cell(column=name, text=text[index], location=location)

        read = numbers.read(text, self.dialect, cell_at)
        numbers.check_points(text, self.file.header.separator, self.dialect, cell_at)
        return read
