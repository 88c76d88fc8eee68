"""A sheet of an Excel workbook, through openpyxl, as the text that its cells show."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, time
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile

import polars as pl

from polars_const.cli.reading.dialect import Dialect
from polars_const.cli.reading.header import Header, candidate_lines, choose
from polars_const.support.extras import needing

with needing("excel"):
    from openpyxl import load_workbook
    from openpyxl.worksheet.worksheet import Worksheet


class Sheet:
    """The named sheet, or the one that has the most `asked` columns. It is a `TextFile`."""

    def __init__(self, path: Path, name: str, asked: Collection[str], dialect: Dialect) -> None:
        # Its warnings are of styles and extensions, which hold no values.
        with warnings.catch_warnings(action="ignore"):
            try:
                results = load_workbook(BytesIO(path.read_bytes()), data_only=True)
                formulas = load_workbook(BytesIO(path.read_bytes()))
            except (BadZipFile, KeyError):
                raise ValueError(f"{name} is not an xlsx workbook") from None
        pages = [page for page in results.worksheets if dialect.sheet in (None, page.title)]
        headers = [_header(page, asked, dialect) for page in pages]
        most = max((header.matches(asked) for header in headers), default=0)
        best = [header for header in headers if header.matches(asked) == most]
        if len(best) != 1:
            sheets = ", ".join(map(repr, results.sheetnames))
            raise ValueError(f"give --sheet, or --train-sheet, one of {name}'s sheets: {sheets}")
        self.header, title = best[0], best[0].sheet
        self.page, self.formulas = results[title], formulas[title]
        self.place, self.dialect = f"{name}, sheet {title!r}, row", dialect

    def batches(self, places: Sequence[int]) -> Iterator[pl.DataFrame]:
        top, columns = self.header.titles + 2, []
        for place in places:
            rows = range(top, self.page.max_row + 1)
            self._check_formulas(rows, place + 1)
            cells = {row: _text(self.page.cell(row, place + 1).value) for row in rows}
            for merged in self.page.merged_cells:  # only its first cell holds the value
                if merged.min_col == place + 1 and merged.min_row >= top:
                    covered = range(merged.min_row, merged.max_row + 1)
                    cells |= dict.fromkeys(covered, cells[merged.min_row])
            columns.append(pl.Series(str(place), [*cells.values()], pl.String))
        yield pl.DataFrame(columns)

    def _check_formulas(self, rows: range, column: int) -> None:
        """A script cannot compute a formula, so it stores no result, or 0 for each of them."""
        computed = (row for row in rows if self.formulas.cell(row, column).data_type == "f")
        results = [self.page.cell(row, column) for row in computed]
        are_zero = all(cell.value == 0 for cell in results)
        for cell in results:
            if are_zero or (cell.value is None and cell.data_type == "n"):
                finding = f"the formula in {cell.coordinate} seems to have no stored result"
                remedy = "Open the workbook in a spreadsheet and save it"
                self.dialect.doubt(f"{self.place} {cell.row}: {finding}", remedy)


def _header(page: Worksheet, asked: Collection[str], dialect: Dialect) -> Header:
    lines = candidate_lines(dialect)
    rows = page.iter_rows(lines.start + 1, lines.stop, values_only=True)
    names = ([(_text(cell) or "").strip() for cell in row] for row in rows)
    return choose(map(Header, lines, names), asked)._replace(sheet=page.title)


def _text(cell: object) -> str | None:
    if isinstance(cell, datetime) and cell.time() == time():  # Excel holds a date as its midnight
        return str(cell.date())
    return None if cell in (None, "") else str(cell)
