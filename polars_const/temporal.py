"""Duration, Datetime and Date targets as seconds, and constants back in their own type."""

import polars as pl

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "day": 86_400 * 10**9}


def kind(dtype: pl.DataType) -> str | None:
    """What a type can be subtracted from, in words; None if it is not temporal."""
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return "a Datetime with a time zone"
    if dtype in (pl.Date, pl.Datetime):
        return "a Date or a Datetime without a time zone"
    return "a Duration" if dtype == pl.Duration else None


def nanoseconds(x: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """In integers: a float holds today's date only to about 200 ns."""
    return x.to_physical().cast(pl.Int128) * _NANOSECONDS[getattr(dtype, "time_unit", "day")]


def seconds(nanoseconds: pl.Expr) -> pl.Expr:
    return nanoseconds.cast(pl.Float64) / 1e9


def restore(c: pl.Expr, origin: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """`c` seconds after `origin` nanoseconds, to the nearest tick; a Date becomes a Datetime."""
    tick = _NANOSECONDS[getattr(dtype, "time_unit", "us")]
    ticks = (c * (1e9 / tick)).round().cast(pl.Int128) + origin // tick
    return ticks.cast(pl.Int64).cast(pl.Datetime("us") if dtype == pl.Date else dtype)
