"""A sheet of an Excel workbook as CSV, so that it meets the same rules as any text."""

import csv
import warnings
from datetime import datetime, time
from pathlib import Path
from zipfile import BadZipFile

try:
    import openpyxl
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'workbooks need openpyxl: run pip install ".[excel]" in the project folder', name=error.name
    ) from None


def save_as_csv(path: Path, name: str, sheet: str | None, copy: Path) -> None:
    """Copy the named sheet, or the only one that holds anything."""
    sheets = {}
    # Its warnings are of styles and extensions, which hold no values.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        except (BadZipFile, KeyError):
            raise ValueError(f"{name} is not an xlsx workbook") from None
        for page in book.worksheets:
            page.reset_dimensions()  # some writers understate them
            if any(cell is not None for row in page.values for cell in row):
                sheets[page.title] = page
        if not sheets:
            raise ValueError(f"{name} is empty")
        if sheet not in sheets and (sheet is not None or len(sheets) > 1):
            raise ValueError(f"give --sheet one of {name}'s sheets: {', '.join(map(repr, sheets))}")
        rows = [[*map(_plain, row)] for row in sheets[sheet or next(iter(sheets))].values]
    width = max(map(len, rows))
    with copy.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text).writerows(row + [None] * (width - len(row)) for row in rows)


def _plain(cell: object) -> object:
    """Excel holds a date as its midnight."""
    return cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell
