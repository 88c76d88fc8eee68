"""Duration, Datetime and Date targets as seconds, and constants back in their own type."""

import numpy as np
import polars as pl

from polars_const.groups.columns import Array

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6}


def kind(dtype: pl.DataType) -> str | None:
    """What a type can be subtracted from, in words; None if it is not temporal."""
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return "a Datetime with a time zone"
    if dtype in (pl.Date, pl.Datetime):
        return "a Date or a Datetime without a time zone"
    return "a Duration" if dtype == pl.Duration else None


def constant_type(dtype: pl.DataType) -> pl.DataType:
    """The type of a best constant: that of the target, or Datetime for a Date."""
    return pl.Datetime("us") if dtype == pl.Date else dtype


def _tick(dtype: pl.DataType) -> int:
    if isinstance(dtype, pl.Datetime | pl.Duration):
        return _NANOSECONDS[dtype.time_unit]
    return 86_400 * 10**9


def nanoseconds(times: pl.Series) -> pl.Series:
    """Times as Int128 nanoseconds, since a float holds today's date only to about 200 ns."""
    return times.to_physical().cast(pl.Int128) * pl.Series([_tick(times.dtype)], dtype=pl.Int128)


def gap(later: pl.Series, earlier: pl.Series) -> Array:
    """The seconds between two columns, in any units."""
    return ((nanoseconds(later) - nanoseconds(earlier)).cast(pl.Float64) / 1e9).to_numpy()


def ticks(times: pl.Series) -> Array:
    """Times as integers, in the unit of their `constant_type`. Null is 0."""
    return times.cast(constant_type(times.dtype)).to_physical().fill_null(0).to_numpy()


def seconds(ticks: Array, origin: Array | int, dtype: pl.DataType) -> Array:
    """The seconds from `origin` to `ticks`. Taken in halves, the difference cannot overflow."""
    high, low = (ticks >> 32) - (origin >> 32), (ticks & 0xFFFFFFFF) - (origin & 0xFFFFFFFF)
    return np.asarray((high * 2.0**32 + low) / (1e9 / _tick(constant_type(dtype))))


def restore(c: Array, origin: Array | int, dtype: pl.DataType) -> pl.Series:
    """`c` seconds after `origin`, to the nearest tick; null where `c` is NaN."""
    dtype = constant_type(dtype)
    after = pl.Series(np.round(c * (1e9 / _tick(dtype))), nan_to_null=True).cast(pl.Int128)
    return (after + pl.Series(np.atleast_1d(origin)).cast(pl.Int128)).cast(pl.Int64).cast(dtype)
