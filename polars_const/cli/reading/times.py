"""Text as dates or times, where it can mean only one."""

from contextlib import suppress
from datetime import UTC, datetime

import polars as pl

from polars_const.cli.reading.dialect import Dialect
from polars_const.cli.reading.numbers import present

# Besides ISO, the ways of writing a date that cannot be taken for another date.
_DATES = ("%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%Y-%m")
_CLOCKS = ("", " %H:%M", " %H:%M:%S")
_FORMATS = [day + clock for day in _DATES for clock in _CLOCKS]


def read(name: str, text: pl.Series, dialect: Dialect) -> pl.Series:
    """The cells of the column `name` as dates, or as times if any is not a midnight."""
    cells = present(text, dialect)
    times = {cell: _parse(name, cell, dialect) for cell in cells.drop_nulls()}
    have_zones = {time.tzinfo is not None for time in times.values()}
    if len(have_zones) > 1:
        raise ValueError(f"column {name!r} mixes times with and without a time zone")
    if any(have_zones):
        in_utc = {cell: time.astimezone(UTC) for cell, time in times.items()}
        return pl.Series(list(map(in_utc.get, cells)))
    values = pl.Series(list(map(times.get, cells)), dtype=pl.Datetime("us"))
    are_midnights = values.dt.truncate("1d").equals(values)
    return values.dt.date() if are_midnights else values


def _parse(name: str, cell: str, dialect: Dialect) -> datetime:
    if dialect.time_format:
        with suppress(ValueError):
            return datetime.strptime(cell, dialect.time_format)
    with suppress(ValueError):
        return datetime.fromisoformat(cell)
    if not dialect.time_format:
        for format in _FORMATS:
            with suppress(ValueError):
                return datetime.strptime(cell, format)
    expected = dialect.time_format or "2024-01-31"
    raise ValueError(
        f"column {name!r} holds {cell!r}, which is not a time like {expected}. "
        "Give its format, as in --time-format %d/%m/%Y"
    )
