"""What text means: a number, a time, a label or a key."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import assert_never

import polars as pl

from polars_const.cli.reading import doubts
from polars_const.cli.reading.dialect import Dialect, Role

# Besides ISO, the ways of writing a date that cannot be taken for another date.
_DATES = ("%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%Y-%m")
_FORMATS = [day + clock for day in _DATES for clock in ("", " %H:%M", " %H:%M:%S")]


def tidy(text: pl.Series) -> pl.Series:
    """Text without its outer spaces, in one Unicode form."""
    return text.cast(pl.String).str.strip_chars().str.normalize("NFC")


def truths(text: pl.Series) -> pl.Series:
    """True and false in any letter case as Booleans, and any other text as null."""
    return text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)


def numbers(text: pl.Series, dialect: Dialect) -> tuple[pl.Series, int | None]:
    """The cells as Float64, and the place of the first that is neither a number nor null."""
    if not dialect.null and not dialect.decimal_comma:
        plain = text.cast(pl.Float64, strict=False)
        if plain.null_count() == text.null_count():
            return plain, None
    text = _present(text, dialect)
    # Swapping the two marks also makes "1.234" fail, where a point can only group thousands.
    digits = text.str.replace_many([",", "."], [".", ","]) if dialect.decimal_comma else text
    values = digits.cast(pl.Float64, strict=False)
    if values.null_count() > text.null_count():
        values = values.fill_null(truths(text).cast(pl.Float64))
    return values, next(iter((values.is_null() & text.is_not_null()).arg_true()), None)


def not_a_number(finding: str, cell: str) -> ValueError:
    """The error for a cell that `numbers` refused."""
    advice = "Labels need a loss such as cross_entropy or accuracy; for a missing value, see --null"
    if any(map(str.isdigit, cell)):
        advice = "Remove units and thousands separators, or see --decimal-comma; times need Parquet"
    return ValueError(f"{finding}, which is not a number. {advice}")


def meanings(name: str, role: Role, text: pl.Series, dialect: Dialect) -> pl.Series:
    """The value of each of a column's distinct spellings."""
    match role:
        case Role.NUMBER:
            values, wrong = numbers(text, dialect)
            if wrong is not None:
                raise not_a_number(f"column {name!r} holds {text[wrong]!r}", text[wrong])
            return values
        case Role.TIME:
            ordered = None if dialect.time_format else _quantities(text, dialect)
            return times(name, text, dialect) if ordered is None else ordered
        case Role.FEATURE:
            if (ordered := _quantities(text, dialect)) is not None:
                return ordered
            if (_present(text, dialect).str.len_chars() > len("2024-01")).all():
                with suppress(ValueError):
                    return times(name, text, dialect)
            return _keys(name, text, dialect)
        case Role.LABEL | Role.KEY:
            return _keys(name, text, dialect)
        case Role.COPY:
            return text if (ordered := _quantities(text, dialect)) is None else ordered
        case Role.TEXT:
            return text
        case _:
            assert_never(role)


def _keys(name: str, text: pl.Series, dialect: Dialect) -> pl.Series:
    """Numbers if no value's spelling would change, and otherwise text: 007 stays apart from 7."""
    text = _without(tidy(text), dialect.null)
    for kind in (pl.Int64, pl.Float64):
        if (values := text.cast(kind, strict=False)).cast(pl.String).equals(text):
            return values
    doubts.about_spellings(name, text, dialect)
    return text


def _quantities(text: pl.Series, dialect: Dialect) -> pl.Series | None:
    """Numbers, unless one is not, or is a code: 007, 01.2024, true or a long id."""
    text = _present(text, dialect)
    values, wrong = numbers(text, dialect)
    if wrong is not None or text.str.contains(r"^0\d.|^[tTfF]").any():
        return None
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() == text.null_count():
        return whole
    return None if text.str.contains(r"^\d{16,}$").any() else values


def times(name: str, text: pl.Series, dialect: Dialect) -> pl.Series:
    """The cells as dates, or as times if any is not a midnight."""

    def parse(cell: str) -> datetime:
        with suppress(ValueError):
            if dialect.time_format:
                return datetime.strptime(cell, dialect.time_format)
        with suppress(ValueError):
            return datetime.fromisoformat(cell)
        for format in [] if dialect.time_format else _FORMATS:
            with suppress(ValueError):
                return datetime.strptime(cell, format)
        raise ValueError(
            f"column {name!r} holds {cell!r}, which is not a time like "
            f"{dialect.time_format or '2024-01-31'}. Give its format: --time-format %d/%m/%Y, say"
        )

    parsed = [None if cell is None else parse(cell) for cell in _present(text, dialect)]
    zoned = {time.tzinfo is not None for time in parsed if time}
    if len(zoned) > 1:
        raise ValueError(f"column {name!r} mixes times with and without a time zone")
    if any(zoned):
        return pl.Series([time and time.astimezone(UTC) for time in parsed])
    values = pl.Series(parsed, dtype=pl.Datetime("us"))
    return values.dt.date() if values.dt.truncate("1d").equals(values) else values


def _present(text: pl.Series, dialect: Dialect) -> pl.Series:
    """The cells of a column of numbers or times, with null for those that are missing."""
    return _without(text.str.strip_chars(), dialect.null or ["NA"])


def _without(text: pl.Series, nulls: Sequence[str]) -> pl.Series:
    return text.set(text.is_in(["", *nulls]).fill_null(False), None)


def read_as(kind: pl.DataType, name: str, text: pl.Series, dialect: Dialect) -> pl.Series:
    """Text that must match a column of Booleans, numbers or times."""
    text = tidy(text)
    if kind in (pl.Date, pl.Datetime):
        return times(name, text, dialect)
    values = truths(text) if kind == pl.Boolean else text.cast(kind, strict=False)
    if len(wrong := text.filter(values.is_null()).drop_nulls()):
        raise ValueError(f"{wrong[0]!r} cannot be a value of {name!r}, which is {kind}")
    return values
