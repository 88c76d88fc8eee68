"""What text means: a number, a time, a label or a key."""

from datetime import UTC, datetime
from typing import assert_never

import polars as pl

from polars_const.cli.reading import doubts
from polars_const.cli.reading.dialect import Dialect, Role


def numbers(text: pl.Series, dialect: Dialect) -> tuple[pl.Series, int | None]:
    """The cells as Float64, and the place of the first that is neither a number nor null."""
    if not dialect.null and not dialect.decimal_comma:
        plain = text.cast(pl.Float64, strict=False)
        if plain.null_count() == text.null_count():
            return plain, None
    text = _without(text.str.strip_chars(), ["", *(dialect.null or ["NA"])])
    # Swapping the two marks also makes "1.234" fail, where a point can only group thousands.
    digits = text.str.replace_many([",", "."], [".", ","]) if dialect.decimal_comma else text
    values = digits.cast(pl.Float64, strict=False)
    if values.null_count() > text.null_count():
        truth = text.str.to_lowercase().replace_strict({"true": 1.0, "false": 0.0}, default=None)
        values = values.fill_null(truth)
    return values, next(iter((values.is_null() & text.is_not_null()).arg_true()), None)


def not_a_number(name: str, cell: str) -> str:
    return (
        f"column {name!r} holds {cell[:80]!r}, which is not a number. Write numbers without units "
        "or thousands separators; see also --decimal-comma and --null. Labels need a label loss, "
        "such as accuracy or cross_entropy, and times need a Parquet file"
    )


def meanings(name: str, role: Role, text: pl.Series, dialect: Dialect) -> pl.Series:
    """The value of each of a column's distinct spellings."""
    text = _without(text, [*dialect.null])
    match role:
        case Role.NUMBER:
            values, wrong = numbers(text, dialect)
            if wrong is not None:
                raise ValueError(not_a_number(name, text[wrong]))
            return values
        case Role.TIME:
            ordered = _quantities(text, dialect) if dialect.time_format is None else None
            return _times(name, text, dialect) if ordered is None else ordered
        case Role.FEATURE:
            if (ordered := _quantities(text, dialect)) is not None:
                return ordered
            if _present(text, dialect).str.contains(r"^\d{4}-\d\d-\d\d([T ]\d\d:|$)").all():
                return _times(name, text, Dialect(null=dialect.null))
            return _keys(name, text, dialect)
        case Role.LABEL | Role.KEY:
            return _keys(name, text, dialect)
        case _:
            assert_never(role)


def _keys(name: str, text: pl.Series, dialect: Dialect) -> pl.Series:
    """Numbers if no value's spelling would change, and otherwise text: 007 stays apart from 7."""
    for kind in (pl.Int64, pl.Float64):
        if (values := text.cast(kind, strict=False)).cast(pl.String).equals(text):
            return values
    doubts.about_spellings(f"column {name!r}", text, dialect)
    return text


def _quantities(text: pl.Series, dialect: Dialect) -> pl.Series | None:
    """Numbers, unless one is not, or is a code: 007, 01.2024 or more digits than a float holds."""
    text = _present(text, dialect)
    values, wrong = numbers(text, dialect)
    if wrong is not None or text.str.contains(r"^0\d.").any():
        return None
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() == text.null_count():
        return whole
    return None if text.str.contains(r"^\d{16,}$").any() else values


def _times(name: str, text: pl.Series, dialect: Dialect) -> pl.Series:
    def parse(cell: str) -> datetime:
        try:
            if dialect.time_format is not None:
                return datetime.strptime(cell, dialect.time_format)
            return datetime.fromisoformat(f"{cell}-01" if len(cell) == len("2024-01") else cell)
        except ValueError:
            expected = dialect.time_format or "an ISO date (2024-01-31) or a number"
            raise ValueError(
                f"column {name!r} holds {cell!r}, which does not read as {expected}. "
                "Give its format, such as --time-format %d/%m/%Y"
            ) from None

    times = [None if cell is None else parse(cell) for cell in _present(text, dialect)]
    zoned = {time.tzinfo is not None for time in times if time}
    if len(zoned) > 1:
        raise ValueError(f"column {name!r} mixes times with and without a time zone")
    if any(zoned):
        return pl.Series([time and time.astimezone(UTC) for time in times])
    values = pl.Series(times, dtype=pl.Datetime("us"))
    return values.dt.date() if values.dt.truncate("1d").equals(values) else values


def _present(text: pl.Series, dialect: Dialect) -> pl.Series:
    return _without(text.str.strip_chars(), ["", *(dialect.null or ["NA"])])


def _without(text: pl.Series, nulls: list[str]) -> pl.Series:
    return text.set(text.is_in(nulls).fill_null(False), None) if nulls else text
