"""A result as a table for people to read: aligned columns, and rounded figures."""

import polars as pl

from polars_const.cli.table import Table
from polars_const.cli.writing.cells import as_text
from polars_const.support.printable import inert

# Six significant digits would give an exponent from 1e6 on. Up to 1e15, a float has all its digits.
_WHOLE_FROM = 1e5
_WHOLE_BELOW = 1e15


def lay_out(table: Table, exact_columns: int) -> str:
    """The lines of a table. Floats are rounded, except in the first `exact_columns` columns."""
    from rich.cells import cell_len  # a Chinese character takes two places

    columns = []
    for place, column in enumerate(table.rows.collect()):
        values = [table.names[place], *_values(column)]
        cells = [_shown(value, rounded=place >= exact_columns) for value in values]
        width = max(map(cell_len, cells))
        padded = []
        for cell in cells:
            padding = " " * (width - cell_len(cell))
            padded.append(padding + cell if column.dtype.is_numeric() else cell + padding)
        columns.append(padded)
    header, *rows = map("  ".join, zip(*columns, strict=True))
    rule = "─" * cell_len(header)
    return "".join(f"{line.rstrip()}\n" for line in (header, rule, *rows))


def _values(column: pl.Series) -> list[object]:
    """A column as Python values, or as text where those would lose nanoseconds or read badly."""
    if column.dtype == pl.Duration:
        column = column.dt.to_string("polars")
    elif column.dtype in (pl.Datetime, pl.Time):
        column = as_text(column).str.replace("T", " ")
    elif column.dtype == pl.Binary or isinstance(column.dtype, pl.BaseExtension):
        column = as_text(column)
    return column.to_list()


def _shown(value: object, *, rounded: bool) -> str:
    """One cell. Text is quoted if it could be misread, or holds what a terminal would obey."""
    if value is None:
        return "null"
    if isinstance(value, float) and rounded:
        is_large = _WHOLE_FROM <= abs(value) < _WHOLE_BELOW
        return format(value, ".0f" if is_large else ".6g")
    if isinstance(value, dict):
        labels = [_shown(label, rounded=False) for label in value]
        shares = [_shown(share, rounded=rounded) for share in value.values()]
        return ", ".join(map("{}: {}".format, labels, shares))
    if isinstance(value, list):
        return ", ".join(_shown(item, rounded=rounded) for item in value)
    if isinstance(value, str):
        is_clear = value.isprintable() and value == value.strip() and value not in ("", "null")
        return value if is_clear else repr(value)
    return inert(str(value))
