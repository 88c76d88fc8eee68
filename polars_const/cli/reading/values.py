"""What the distinct spellings of one column mean: numbers, times, labels or keys."""

from contextlib import suppress

import polars as pl

from polars_const.cli import formulas
from polars_const.cli.reading import numbers, times
from polars_const.cli.reading.dialect import Dialect, Role

_CODE = r"^0\d.|^[tTfF]"  # such as 007, 01.2024 or true; but 07 is an hour or a month
_LONG_ID = r"^\d{16,}$"  # more digits than a float keeps
_ZERO_DECIMALS = r"^([+-]?\d+)\.0*$"  # as pandas writes whole numbers beside missing ones
_YEAR_AND_MONTH = len("2024-01")  # text no longer than this may be a code that looks like a date


def tidy(text: pl.Series) -> pl.Series:
    """Text without its outer spaces or the apostrophe of our own CSV, in one Unicode form."""
    trimmed = text.cast(pl.String).str.strip_chars()
    plain = formulas.unescaped(trimmed).str.strip_chars()
    return plain.str.normalize("NFC")


def meanings(name: str, role: Role, text: pl.Series, dialect: Dialect) -> pl.Series:
    """The value of each of the distinct spellings in the column `name`."""
    if role == Role.NUMBER:
        return _numbers(name, text, dialect)
    if role == Role.TIME:
        quantities = None if dialect.time_format else _quantities(name, text, dialect)
        return times.read(name, text, dialect) if quantities is None else quantities
    if role == Role.FEATURE:
        return _feature(name, text, dialect)
    if role in (Role.LABEL, Role.EVENT):
        _check_na(name, text, dialect)
    return _keys(name, text, dialect)


def _numbers(name: str, text: pl.Series, dialect: Dialect) -> pl.Series:
    def cell_at(index: int) -> numbers.Cell:
        return numbers.Cell(column=name, text=text[index])

    read = numbers.read(text, dialect, cell_at)
    numbers.check_signs(read.signs)
    return read.values


def _feature(name: str, text: pl.Series, dialect: Dialect) -> pl.Series:
    """Numbers or times, which can be binned, if all the cells are such; and otherwise keys."""
    quantities = _quantities(name, text, dialect)
    if quantities is not None:
        return quantities
    lengths = numbers.present(text, dialect).str.len_chars()
    if (lengths > _YEAR_AND_MONTH).all():
        with suppress(ValueError):
            return times.read(name, text, dialect)
    return _keys(name, text, dialect)


def _quantities(name: str, text: pl.Series, dialect: Dialect) -> pl.Series | None:
    """The cells as numbers; or None if one is not a number, or is a code such as 007."""
    cells = numbers.present(text, dialect)
    if cells.str.contains(_CODE).any():
        return None
    try:
        values = _numbers(name, cells, dialect)
    except numbers.NotANumber:
        return None
    whole = cells.cast(pl.Int64, strict=False)
    if whole.null_count() == cells.null_count():
        return whole
    return None if cells.str.contains(_LONG_ID).any() else values


def _keys(name: str, text: pl.Series, dialect: Dialect) -> pl.Series:
    """Numbers if no value's spelling would change, and otherwise text: 007 stays apart from 7."""
    keys = tidy(text)
    is_missing = keys.is_in(["", *dialect.null]).fill_null(False)
    keys = keys.set(is_missing, None)
    for dtype in (pl.Int64, pl.Float64):
        values = keys.cast(dtype, strict=False)
        if values.cast(pl.String).equals(keys):
            return values
    check_spellings(name, keys, dialect)
    return keys


def read_as(dtype: pl.DataType, name: str, text: pl.Series, dialect: Dialect) -> pl.Series:
    """Text that must match a column of another type. A cell that cannot is an error."""
    values = read_or_null(dtype, name, text, dialect)
    unread = text.filter(values.is_null()).drop_nulls()
    if len(unread):
        raise ValueError(f"{unread[0]!r} cannot be a value of {name!r}, which is {dtype}")
    return values


def read_or_null(dtype: pl.DataType, name: str, text: pl.Series, dialect: Dialect) -> pl.Series:
    """Text in the type of the column `name`, with null for a cell that is no such value.

    A time that cannot be read is an error, since --time-format is what it lacks.
    """
    text = tidy(text)
    if dtype in (pl.Date, pl.Datetime):
        return times.read(name, text, dialect)
    if dtype == pl.Boolean:
        return numbers.truths(text)
    if dtype.is_numeric():
        digits = numbers.in_plain_digits(text, dialect)
        text = digits.str.replace(_ZERO_DECIMALS, "${1}")
    return text.cast(dtype, strict=False)


def check_spellings(name: str, text: pl.Series, dialect: Dialect) -> None:
    """Stop at distinct values that a person would take for the same one."""
    text = text.drop_nulls().unique()
    folded = text.str.normalize("NFKC").str.to_lowercase()
    folded = folded.str.replace_all(r"\s+", " ")
    folded = folded.str.replace_all(r"\p{C}|^ |[ .]+$", "")  # invisible marks, and a final point
    folded = folded.str.replace(_ZERO_DECIMALS, "${1}")
    repeated = folded.filter(folded.is_duplicated())
    if len(repeated):
        one, other, *_ = text.filter(folded == repeated.min()).sort()
        finding = f"{one!a} and {other!a} in {name!r} would count as different values"
        dialect.doubt(finding, "Spell them alike")


def _check_na(name: str, labels: pl.Series, dialect: Dialect) -> None:
    """Stop at NA among labels: it is R's missing value, and also Namibia."""
    if not dialect.null and "NA" in tidy(labels):
        remedy = "Pass --null NA if it is missing, --null '' if it is a label"
        dialect.doubt(f"'NA' in column {name!r} may be a label or a missing value", remedy)
