"""A file whose values have no types, parsed once into a scan of the columns that are asked for."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Protocol

import polars as pl

from polars_const.cli.reading import doubts, values
from polars_const.cli.reading.dialect import Dialect, InputFormat, Role
from polars_const.cli.reading.files import scratch_folder
from polars_const.cli.reading.header import Header


class TextFile(Protocol):
    """CSV, JSON or a sheet."""

    header: Header
    place: str  # what comes before a row's number in a message, such as "a.csv, line"

    def batches(self, places: Sequence[int]) -> Iterator[pl.DataFrame]:
        """Every row of the columns at these places, in order, as text. An empty cell is null."""


def opened(
    path: Path, name: str, format: InputFormat, asked: Collection[str], dialect: Dialect
) -> TextFile:
    """The reader for a format. Each is imported only here, as its library is slow to load."""
    if format == "json":
        from polars_const.cli.reading.records import Records

        return Records(path, name)
    if format == "xlsx":
        from polars_const.cli.reading.workbook import Sheet

        return Sheet(path, name, asked, dialect)
    from polars_const.cli.reading.delimited import Delimited

    return Delimited(path, name, asked, dialect)


def scan(file: TextFile, roles: Mapping[int, Role], dialect: Dialect) -> pl.LazyFrame:
    """The columns at the places in `roles`, as `at0` and so on: numbers as Float64, others as text.

    A key's type is known only after its last row. So the columns go to temporary Arrow files,
    which are far quicker to read again than the text.
    """
    from polars_const.support.threads import in_threads  # loads NumPy, which --help does not need

    numeric = [place for place in roles if roles[place] == Role.NUMBER]
    # A row of totals says so in the first column, even if that is not otherwise used. Where no
    # number would show up a second header, it takes two columns to tell one from a label.
    places = (0, *roles) if numeric else (0, len(file.header.columns) - 1, *roles)
    names = {place: f"at{place}" for place in places}
    is_header = [pl.col(names[place]) == file.header.columns[place] for place in names]
    folder, empty = scratch_folder(), pl.DataFrame(schema=dict.fromkeys(names.values(), pl.String))

    def numbered(first: int) -> Iterator[tuple[int, pl.DataFrame]]:
        for index, cells in enumerate(chain([empty], file.batches([*names]))):
            cells.columns = empty.columns
            yield index, cells.with_row_index("line", first)
            first += len(cells)

    def keep(batch: tuple[int, pl.DataFrame]) -> None:
        index, rows = batch
        if rows["at0"].has_nulls():  # some rows may be empty
            rows = rows.filter(pl.any_horizontal(pl.col(pl.String).is_not_null()))
        rows = rows.with_columns(_numbers(file, rows, place, dialect) for place in numeric)
        if not numeric and len(again := rows.filter(is_header)):
            dialect.doubt(f"{file.place} {again['line'][0]}: the header comes again", "Remove it")
        kept = rows.select("line", *map(names.get, roles), *doubts.marks())
        kept.write_ipc(folder / f"{index:09}.arrow")

    in_threads(keep, numbered(file.header.titles + 2))  # one thread parses while another converts
    copy = pl.scan_ipc(sorted(folder.iterdir()), glob=False, hive_partitioning=False)
    for place in numeric:
        doubts.about_totals(copy, names[place], file.place, dialect)
    return copy


def _numbers(file: TextFile, rows: pl.DataFrame, place: int, dialect: Dialect) -> pl.Series:
    text, name = rows[f"at{place}"], file.header.columns[place]

    def cell(row: int) -> str:
        return f"{file.place} {rows['line'][row]}: column {name!r} holds {text[row][:80]!r}"

    numbers, wrong = values.numbers(text, dialect)
    if wrong is not None:
        raise values.not_a_number(cell(wrong), text[wrong])
    separator = file.header.separator
    if not dialect.decimal_comma and (row := doubts.find_thousands(text, separator)) is not None:
        dialect.doubt(f"{cell(row)}, a decimal as written", "Remove points that group thousands")
    return numbers
