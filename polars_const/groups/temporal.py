"""Duration, Datetime and Date targets as seconds, and constants back in their own type.

A tick is the unit in which a type counts time, such as a microsecond, or a day for a Date.
"""

import numpy as np
import polars as pl

from polars_const.groups.columns import Array

_NANOSECONDS_PER_UNIT = {"ns": 1, "us": 10**3, "ms": 10**6}
_NANOSECONDS_PER_SECOND = 1e9
_NANOSECONDS_PER_DAY = 86_400 * 10**9


def kind(dtype: pl.DataType) -> str | None:
    """The kind of time that a type holds, in words for a message; None if it holds no time.

    Two times can be subtracted only if they are of the same kind.
    """
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return "a Datetime with a time zone"
    if dtype in (pl.Date, pl.Datetime):
        return "a Date or a Datetime without a time zone"
    if dtype == pl.Duration:
        return "a Duration"
    return None


def constant_type(dtype: pl.DataType) -> pl.DataType:
    """The type of a best constant: that of the target, or Datetime for a Date."""
    return pl.Datetime("us") if dtype == pl.Date else dtype


def nanoseconds(times: pl.Series) -> pl.Series:
    """Times as Int128 nanoseconds, since a float holds today's date only to about 200 ns."""
    tick = pl.Series([_nanoseconds_per_tick(times.dtype)], dtype=pl.Int128)
    return times.to_physical().cast(pl.Int128) * tick


def gap(later: pl.Series, earlier: pl.Series) -> Array:
    """The seconds from each time in `earlier` to that in `later`, whatever their units."""
    difference = nanoseconds(later) - nanoseconds(earlier)
    return (difference.cast(pl.Float64) / _NANOSECONDS_PER_SECOND).to_numpy()


def ticks(times: pl.Series) -> Array:
    """Times as integers, in the ticks of their `constant_type`. Null is 0."""
    integers = times.cast(constant_type(times.dtype)).to_physical()
    return integers.fill_null(0).to_numpy()


def seconds(ticks: Array, origin: Array | int, dtype: pl.DataType) -> Array:
    """The seconds from `origin` to `ticks`, which are both `ticks` of a column of type `dtype`."""
    # The upper and lower 32 bits are subtracted apart, so that the difference cannot overflow.
    upper = (ticks >> 32) - (origin >> 32)
    lower = (ticks & 0xFFFFFFFF) - (origin & 0xFFFFFFFF)
    difference = upper * 2.0**32 + lower
    return np.asarray(difference / _ticks_per_second(dtype))


def restore(elapsed: Array, origin: Array | int, dtype: pl.DataType) -> pl.Series:
    """The times that are `elapsed` seconds after the ticks `origin`, to the nearest tick.

    They have the `constant_type` of `dtype`, and are null where `elapsed` is NaN.
    """
    rounded = np.round(elapsed * _ticks_per_second(dtype))
    after = pl.Series(rounded, nan_to_null=True).cast(pl.Int128)
    start = pl.Series(np.atleast_1d(origin)).cast(pl.Int128)
    return (after + start).cast(pl.Int64).cast(constant_type(dtype))


def _nanoseconds_per_tick(dtype: pl.DataType) -> int:
    if isinstance(dtype, pl.Datetime | pl.Duration):
        return _NANOSECONDS_PER_UNIT[dtype.time_unit]
    return _NANOSECONDS_PER_DAY


def _ticks_per_second(dtype: pl.DataType) -> float:
    """How many ticks of the `constant_type` of `dtype` make a second."""
    return _NANOSECONDS_PER_SECOND / _nanoseconds_per_tick(constant_type(dtype))
