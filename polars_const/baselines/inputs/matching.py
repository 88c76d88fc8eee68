"""Match keys by what they mean: two tables seldom agree on widths, categories or time units."""

from collections.abc import Callable
from functools import partial

import polars as pl

from polars_const import temporal
from polars_const.groups.codes import encode
from polars_const.groups.columns import chained, looked_up
from polars_const.groups.keys import Coded
from polars_const.rules import TEXT

Cast = Callable[[pl.Series], pl.Series]


def common_type(name: str, fitted: pl.Series, new: pl.Series) -> Cast:
    """A cast after which equal keys of the two columns are those that mean the same."""
    a, b = fitted.dtype, new.dtype
    if a == b or new.null_count() == len(new):
        return lambda keys: _cast(keys, a)
    if fitted.null_count() == len(fitted):
        return lambda keys: _cast(keys, b)
    if isinstance(a, TEXT) and isinstance(b, TEXT):
        return lambda keys: keys.cast(pl.String)
    if temporal.kind(a) and temporal.kind(a) == temporal.kind(b):
        return temporal.nanoseconds
    if not (a.is_numeric() and b.is_numeric()):
        raise ValueError(f"{name!r}: a key of type {b} cannot match the fitted one of type {a}")
    if not (a.is_float() or b.is_float()):
        whole = a.is_integer() and b.is_integer()
        scale = max(dtype.scale if isinstance(dtype, pl.Decimal) else 0 for dtype in (a, b))
        return lambda keys: keys.cast(pl.Int128 if whole else pl.Decimal(38, scale))

    for exact, rounded in ((fitted, new), (new, fitted)):
        if len(lost := _lost_in(rounded.dtype, exact)):
            raise ValueError(
                f"{name!r}: a key of type {rounded.dtype} cannot tell {lost[0]} from "
                f"its neighbours; give both tables the type {exact.dtype}"
            )
    # A Float32 has lost the digits that would tell more, so keys are compared at its precision.
    cast = partial(_as_float, pl.Float32() if pl.Float32 in (a, b) else pl.Float64())
    if (distinct := fitted.unique()).len() > cast(distinct).n_unique():
        raise ValueError(f"{name!r}: a key of type {b} cannot tell the fitted {a} keys apart")
    return cast


def _lost_in(dtype: pl.DataType, keys: pl.Series) -> pl.Series:
    """The keys so large that a float of this type stands for several whole numbers."""
    if not dtype.is_float() or keys.dtype == pl.Float32:
        return keys.clear()
    large = keys.filter(keys.cast(pl.Float64).abs() >= (2**24 if dtype == pl.Float32 else 2**53))
    if not keys.dtype.is_float():
        return large
    rounded = large.cast(dtype)
    return large.filter((rounded != large) & (rounded.cast(pl.String).cast(pl.Float64) != large))


def _cast(keys: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Of keys that have this type already, or are all null."""
    return keys if keys.dtype == dtype else pl.Series(keys.name, dtype=dtype).clear(len(keys))


def _as_float(dtype: pl.DataType, keys: pl.Series) -> pl.Series:
    """A Decimal goes by its text, which rounds once."""
    return (keys.cast(pl.String) if keys.dtype.is_decimal() else keys).cast(dtype)


def stacked(name: str, fitted: Coded, new: Coded) -> Coded:
    """One column of the training rows and then the new ones."""
    cast = common_type(name, fitted.values, new.values)
    numbers, values = encode(pl.concat([cast(fitted.values), cast(new.values)]))
    first, second = numbers[: len(fitted.values)], numbers[len(fitted.values) :]
    return Coded(chained(looked_up(first, fitted.codes), looked_up(second, new.codes)), values)
