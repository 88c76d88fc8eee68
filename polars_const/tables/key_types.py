"""Bring two tables to common types: they seldom agree on widths, categories or time units.

`fitted` is the column that constants are fitted on, and `new` is the same column of other rows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import polars as pl

from polars_const.groups import temporal
from polars_const.groups.codes import encode
from polars_const.groups.columns import Array, chained, looked_up
from polars_const.groups.keys import Coded
from polars_const.solvers.rules import TEXT
from polars_const.tables.rows import Outcomes

Cast = Callable[[pl.Series], pl.Series]

# From 2 to this power on, one float of the type stands for several whole numbers.
_PRECISION: dict[object, int] = {pl.Float16: 11, pl.Float32: 24, pl.Float64: 53}


def common_cast(name: str, fitted: pl.Series, new: pl.Series) -> Cast:
    """A cast for both columns, after which their values are equal if they mean the same.

    pandas has only NaN for a missing number, so NaN matches null unless `fitted` holds both.
    """
    distinct = fitted.dtype.is_float() and fitted.has_nulls() and fitted.is_nan().any()

    def missing_as_null(values: pl.Series) -> pl.Series:
        return values.fill_nan(None) if values.dtype.is_float() and not distinct else values

    cast = _common_cast(name, missing_as_null(fitted), missing_as_null(new))
    return lambda values: cast(missing_as_null(values))


def _common_cast(name: str, fitted: pl.Series, new: pl.Series) -> Cast:
    a, b = fitted.dtype, new.dtype
    if a == b or new.null_count() == len(new):
        return partial(_unless_null, a)
    if fitted.null_count() == len(fitted):
        return partial(_unless_null, b)
    if isinstance(a, pl.Enum) and isinstance(b, TEXT):  # its declared order settles ties
        others = new.cast(pl.String).unique().drop_nulls().sort()
        ordered = pl.Enum(pl.concat([a.categories, others]).unique(maintain_order=True))
        return lambda values: values.cast(pl.String).cast(ordered)
    if isinstance(a, TEXT) and isinstance(b, TEXT):
        return lambda values: values.cast(pl.String)
    if temporal.kind(a) and temporal.kind(a) == temporal.kind(b):
        return _time_cast(name, fitted, new)
    if not (a.is_numeric() and b.is_numeric()):
        raise ValueError(f"{name!r}: a value of type {b} cannot match the fitted one of type {a}")
    if a.is_float() or b.is_float():
        return _float_cast(name, fitted, new)
    scale = max(dtype.scale if isinstance(dtype, pl.Decimal) else 0 for dtype in (a, b))
    exact = pl.Int128 if a.is_integer() and b.is_integer() else pl.Decimal(38, scale)
    return lambda values: values.cast(exact)


def _unless_null(dtype: pl.DataType, values: pl.Series) -> pl.Series:
    """Values that have this type already, or else are all null, in this type."""
    if values.dtype == dtype:
        return values
    return pl.Series(values.name, dtype=dtype).clear(len(values))


def _time_cast(name: str, fitted: pl.Series, new: pl.Series) -> Cast:
    """The cast to a unit that holds every time of both columns exactly."""
    for dtype in (temporal.constant_type(column.dtype) for column in (fitted, new)):
        cast = partial(pl.Series.cast, dtype=dtype, strict=False)
        instants = temporal.nanoseconds
        if all(instants(cast(column)).equals(instants(column)) for column in (fitted, new)):
            return cast
    cause = f"neither {fitted.dtype} nor {new.dtype} can hold the times of both tables"
    raise ValueError(f"{name!r}: {cause}; give them one type")


def _float_cast(name: str, fitted: pl.Series, new: pl.Series) -> Cast:
    """The cast to the narrower float, which has lost the digits that would tell more."""
    floats = (column.dtype for column in (fitted, new) if column.dtype.is_float())
    dtype = min(floats, key=lambda dtype: _PRECISION[dtype.base_type()])

    def cast(values: pl.Series) -> pl.Series:  # a Decimal goes by its text, which rounds once
        return (values.cast(pl.String) if values.dtype.is_decimal() else values).cast(dtype)

    wider = new if fitted.dtype == dtype else fitted
    large = wider.filter(wider.cast(pl.Float64).abs() >= 2 ** _PRECISION[dtype.base_type()])
    if wider.dtype.is_float():  # 1e12 still means 1e12 as a Float32, since it prints so
        printed = cast(large).cast(pl.String).cast(pl.Float64)
        large = large.filter((cast(large) != large) & (printed != large))
    cannot_tell = f"{name!r}: a key of type {dtype} cannot tell"
    if len(large):
        way_on = f"give both tables the type {wider.dtype}"
        raise ValueError(f"{cannot_tell} {large[0]} from its neighbours; {way_on}")
    if (distinct := fitted.unique()).len() > cast(distinct).n_unique():
        raise ValueError(f"{cannot_tell} the fitted {fitted.dtype} keys apart")
    return cast


def common_codes(name: str, fitted: pl.Series, new: pl.Series) -> tuple[Array, Array, pl.Series]:
    """Codes for the values of each column in one shared order, and the value of each code."""
    cast = common_cast(name, fitted, new)
    codes, values = encode(pl.concat([cast(fitted), cast(new)]))
    return codes[: len(fitted)], codes[len(fitted) :], values


def stacked(name: str, fitted: Coded, new: Coded) -> Coded:
    """One coded column of the fitted rows and then the new ones."""
    first, second, values = common_codes(name, fitted.values, new.values)
    return Coded(chained(looked_up(first, fitted.codes), looked_up(second, new.codes)), values)


def stacked_outcomes(name: str, fitted: Outcomes, new: Outcomes) -> Outcomes:
    """The outcomes of the fitted rows and then of the new ones."""
    if fitted.numbers is not None and (fitted.timed or new.timed) and fitted.dtype != new.dtype:
        times = [pl.Series(x.numbers).cast(temporal.constant_type(x.dtype)) for x in (fitted, new)]
        cast = common_cast(name, *times)
        fitted, new = (
            replace(side, dtype=column.dtype, numbers=temporal.ticks(column))
            for side, column in zip((fitted, new), map(cast, times), strict=True)
        )
    both = ((x.numbers, x.w, x.offset) for x in (fitted, new))
    numbers, w, offset = (a if a is None else chained(a, b) for a, b in zip(*both, strict=True))
    labels = fitted.labels and new.labels and stacked(name, fitted.labels, new.labels)
    return Outcomes(fitted.dtype, numbers, labels, w, offset)
