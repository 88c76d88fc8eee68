"""A sheet of an Excel workbook, through openpyxl."""

import json
import warnings
from collections.abc import Collection, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from functools import partial
from io import BytesIO
from zipfile import BadZipFile

import polars as pl

from polars_const.cli import json_cells
from polars_const.cli.reading.dialect import Dialect
from polars_const.cli.reading.files import File
from polars_const.cli.reading.header import Header, candidate_lines, choose
from polars_const.cli.reading.text import Batch, carried_column, used_column
from polars_const.cli.reading.totals import ROW
from polars_const.support.extras import needing

with needing("excel"):
    from openpyxl import Workbook, load_workbook
    from openpyxl.worksheet.worksheet import Worksheet


class Sheet:
    """The named sheet, or else the one that has the most `asked` columns. It is a `TextFile`."""

    has_filler_rows = True

    def __init__(self, file: File, asked: Collection[str], dialect: Dialect) -> None:
        results = _load(file, results_of_formulas=True)
        formulas = _load(file, results_of_formulas=False)
        sheets = [sheet for sheet in results.worksheets if dialect.sheet in (None, sheet.title)]
        headers = [_header(sheet, asked, dialect) for sheet in sheets]
        most = max((header.matches(asked) for header in headers), default=0)
        best = [header for header in headers if header.matches(asked) == most]
        if len(best) != 1:
            titles = ", ".join(map(repr, results.sheetnames))
            raise ValueError(
                f"give --sheet, or --train-sheet, one of {file.name}'s sheets: {titles}"
            )
        self.header = best[0]
        self._name = file.name
        self._results = results[self.header.sheet]
        self._formulas = formulas[self.header.sheet]
        self._dialect = dialect
        header_row = self.header.title_lines + 1  # a sheet counts its rows and columns from 1
        self._rows = range(header_row + 1, self._results.max_row + 1)

    def finish(self) -> None:
        """Nothing is left to check."""

    def locate(self, row: int) -> str:
        """The file, the sheet and the number of a row."""
        return f"{self._name}, sheet {self.header.sheet!r}, row {row}"

    def batches(self, used: Sequence[int], carried: Sequence[int]) -> Iterator[Batch]:
        """All rows below the header, as one batch."""
        columns = []
        for place in used:
            texts = list(map(_text, self._values(place)))
            columns.append(pl.Series(used_column(place), texts, pl.String))
        for place in carried:
            column = _typed(self._values(place))
            columns.append(column.alias(carried_column(place)))
        yield partial(pl.DataFrame(columns).with_row_index, ROW, self._rows.start)

    def _values(self, place: int) -> list[object]:
        """The values of one column. A merged cell gives its value to each of its rows."""
        column = place + 1
        self._check_formulas(column)
        values = {row: self._results.cell(row, column).value for row in self._rows}
        for merged in self._results.merged_cells:
            if merged.min_col == column and merged.min_row in self._rows:
                covered = range(merged.min_row, merged.max_row + 1)
                values |= dict.fromkeys(covered, values[merged.min_row])
        return list(values.values())

    def _check_formulas(self, column: int) -> None:
        """Stop at formulas that a script wrote: it stores no result for them, or 0 for each."""
        rows = [row for row in self._rows if self._formulas.cell(row, column).data_type == "f"]
        results = [self._results.cell(row, column) for row in rows]
        are_all_zero = all(cell.value == 0 for cell in results)
        for cell in results:
            is_missing = cell.value is None and cell.data_type == "n"  # and not empty text
            if are_all_zero or is_missing:
                finding = f"the formula in {cell.coordinate} seems to have no stored result"
                remedy = "Open the workbook in a spreadsheet and save it"
                self._dialect.doubt(f"{self.locate(cell.row)}: {finding}", remedy)


def _load(file: File, *, results_of_formulas: bool) -> Workbook:
    content = BytesIO(file.path.read_bytes())  # given a path, openpyxl would check its extension
    with warnings.catch_warnings(action="ignore"):  # they are about styles, which hold no values
        try:
            return load_workbook(content, data_only=results_of_formulas)
        except (BadZipFile, KeyError):
            raise ValueError(f"{file.name} is not an xlsx workbook, or it is damaged") from None


def _header(sheet: Worksheet, asked: Collection[str], dialect: Dialect) -> Header:
    lines = candidate_lines(dialect)
    last_row = max(min(lines.stop, sheet.max_row), lines.start + 1)  # openpyxl adds what it reads
    rows = sheet.iter_rows(lines.start + 1, last_row, max_col=_width(sheet), values_only=True)
    candidates = []
    for line, row in zip(lines, rows, strict=False):
        names = [_text(value) or "" for value in row]
        candidates.append(Header(names=names, title_lines=line, sheet=sheet.title))
    return choose(candidates, asked)


def _width(sheet: Worksheet) -> int:
    """The number of columns up to the last that holds a value. Later ones have only a style."""
    for column in range(sheet.max_column, 1, -1):
        [values] = sheet.iter_cols(column, column, values_only=True)
        if any(value is not None for value in values):
            return column
    return 1


def _text(value: object) -> str | None:
    """A cell as the text that it shows. Excel holds a date as its midnight."""
    if value is None or value == "":
        return None
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)


def _typed(values: list[object]) -> pl.Series:
    """A column whose cells keep their types: times if all are times, and otherwise JSON."""
    types = {type(value) for value in values if value is not None}
    if len(types) == 1 and types <= {date, datetime, time, timedelta}:
        times = pl.Series(values)
        are_dates = times.dtype == pl.Datetime and times.dt.truncate("1d").equals(times)
        return times.dt.date() if are_dates else times
    texts = [_json_text(value) for value in values]
    return pl.Series(texts, dtype=pl.String).ext.to(json_cells.JSON)


def _json_text(value: object) -> str:
    return json.dumps(value, default=_text, ensure_ascii=False)
