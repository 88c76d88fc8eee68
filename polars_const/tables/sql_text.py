"""Users' names and values as SQL text, which stays text whatever characters they hold.

DuckDB reads everything that is written here. `pl.sql_expr` reads it too, except for lists, structs,
dates outside the years 1 to 9999, and nanoseconds in a time of day or a time with a zone.
"""

import math
import re
from itertools import groupby

import numpy as np
import polars as pl

from polars_const.groups import temporal

NULL = "NULL"

# Jinja, and so dbt, would run what follows one of these pairs: {{, {% or {#.
_INSIDE_A_TEMPLATE_MARK = re.compile(r"(?<=\{)(?=[{%#])")
_INTERVAL_UNITS = {"hours": 3_600_000_000, "seconds": 1_000_000, "microseconds": 1}


def identifier(name: str) -> str:
    """The name of a column or a table, in double quotes.

    >>> print(identifier('the "best" shop'))
    "the ""best"" shop"
    """
    escaped = name.replace('"', '""')
    return f'"{escaped}"'


def text(value: str) -> str:
    r"""Text as a literal on one line, which neither a terminal nor a dbt template acts on.

    >>> print(text("it's"), text("a\tb"), text("{{ x }}"))
    'it''s' ('a' || chr(9) || 'b') ('{' || '{ x }}')
    """
    parts = []
    for printable, characters in groupby(value, str.isprintable):
        if printable:
            escaped = "".join(characters).replace("'", "''")
            parts += [f"'{piece}'" for piece in _INSIDE_A_TEMPLATE_MARK.split(escaped)]
        else:
            parts += [f"chr({ord(character)})" for character in characters]
    if not parts:
        return "''"
    if len(parts) == 1:
        return parts[0]
    return f"({' || '.join(parts)})"


def double(value: float) -> str:
    """A float as a literal of type DOUBLE. Without an exponent, DuckDB would read a DECIMAL.

    >>> print(double(0.1), double(1e-7), double(float("inf")))
    0.1e0 1e-07 CAST('inf' AS DOUBLE)
    """
    digits = repr(float(value))
    if not math.isfinite(value):
        return f"CAST('{digits}' AS DOUBLE)"
    return digits if "e" in digits else f"{digits}e0"


def literals(values: pl.Series) -> list[str]:
    """For each value, a literal that equals it exactly, or NULL.

    An Enum or a Categorical is written as text, and a time with a zone is written in UTC.

    >>> from datetime import date
    >>> literals(pl.Series([date(2024, 2, 29), None]))
    ["DATE '2024-02-29'", 'NULL']
    """
    values = values.alias("value")  # Series methods read a name such as ^a$ as a pattern
    present = values.drop_nulls()
    if present.is_empty():
        return [NULL] * len(values)
    written = iter(_literals_of_present(present))
    return [NULL if is_null else next(written) for is_null in values.is_null()]


def _literals_of_present(values: pl.Series) -> list[str]:
    """`literals`, for values of which none is null."""
    dtype = values.dtype
    if isinstance(dtype, pl.String | pl.Enum | pl.Categorical):
        return [text(value) for value in values]
    if dtype == pl.Boolean:
        return ["TRUE" if value else "FALSE" for value in values]
    if dtype.is_integer() or dtype.is_decimal():
        return values.cast(pl.String).to_list()
    if dtype == pl.Float64:
        return [double(value) for value in values]
    if dtype.is_float():
        return [f"CAST('{np.float32(value)!s}' AS REAL)" for value in values]
    if dtype == pl.Binary:
        return [f"x'{value.hex()}'" for value in values]
    if dtype.is_temporal():
        return _temporal_literals(values)
    if isinstance(dtype, pl.List | pl.Array):
        return [f"[{', '.join(literals(elements))}]" for elements in values]
    if isinstance(dtype, pl.Struct):
        return _struct_literals(values)
    raise ValueError(f"cannot write a value of type {dtype} in SQL")


def _struct_literals(values: pl.Series) -> list[str]:
    fields = []
    for field in values.struct.unnest():
        name = identifier(field.name)
        fields.append([f"{name} := {literal}" for literal in literals(field)])
    return [f"struct_pack({', '.join(row)})" for row in zip(*fields, strict=True)]


def _temporal_literals(values: pl.Series) -> list[str]:
    dtype = values.dtype
    if dtype == pl.Date:
        return [f"DATE '{day}'" for day in _formatted(values, "%Y-%m-%d")]
    if dtype == pl.Duration:
        return [_interval(nanoseconds) for nanoseconds in temporal.nanoseconds(values)]
    if dtype == pl.Time:
        clocks = _formatted(values, "%H:%M:%S%.f")
        return [_typed(clock, usual="TIME", finer="TIME_NS") for clock in clocks]
    assert isinstance(dtype, pl.Datetime)
    if dtype.time_zone is None:
        moments = _formatted(values, "%Y-%m-%d %H:%M:%S%.f")
        return [_typed(moment, usual="TIMESTAMP", finer="TIMESTAMP(9)") for moment in moments]
    moments = _formatted(values.dt.convert_time_zone("UTC"), "%Y-%m-%d %H:%M:%S%.f+00:00")
    return [_typed(moment, usual="TIMESTAMPTZ", finer="TIMESTAMPTZ_NS") for moment in moments]


def _formatted(values: pl.Series, pattern: str) -> list[str]:
    """Dates or times as text. DuckDB does not take the plus that Polars puts before year 10000."""
    return values.dt.to_string(pattern).str.strip_prefix("+").to_list()


def _typed(time_text: str, *, usual: str, finer: str) -> str:
    """A time as a literal of the `usual` type, or of the `finer` one if it has nanoseconds."""
    has_nanoseconds = re.search(r"\.\d{9}", time_text)
    return f"{finer if has_nanoseconds else usual} '{time_text}'"


def _interval(nanoseconds: int) -> str:
    """A duration, in the largest unit that holds it exactly. A day in SQL need not be 24 hours."""
    microseconds, rest = divmod(abs(nanoseconds), 1000)
    if rest:
        raise ValueError(
            f"cannot write a duration of {nanoseconds} nanoseconds in SQL, where an INTERVAL "
            "holds whole microseconds; round the column first"
        )
    unit = next(unit for unit, size in _INTERVAL_UNITS.items() if microseconds % size == 0)
    interval = f"INTERVAL '{microseconds // _INTERVAL_UNITS[unit]} {unit}'"
    if nanoseconds < 0:
        return f"({interval} * -1)"  # Polars takes no minus sign in an interval, or before one
    return interval
