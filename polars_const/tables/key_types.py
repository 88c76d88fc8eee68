"""Bring two tables to common types: they seldom agree on widths, categories or time units.

`fitted` is the column that constants are fitted on, and `new` is the same column of other rows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import polars as pl

from polars_const.groups import temporal
from polars_const.groups.codes import encode
from polars_const.groups.columns import ByRow, chained, looked_up
from polars_const.groups.keys import Coded
from polars_const.solvers.rules import TEXT
from polars_const.tables.rows import Outcomes

Cast = Callable[[pl.Series], pl.Series]

_SIGNIFICANT_BITS: dict[object, int] = {pl.Float16: 11, pl.Float32: 24, pl.Float64: 53}


def first_inexact(dtype: pl.DataType) -> int:
    """The number from which on one float of this type stands for several whole numbers."""
    return 1 << _SIGNIFICANT_BITS[dtype.base_type()]


def tells_nan_from_null(fitted: pl.Series) -> bool:
    """Whether NaN and null are two keys. pandas has only NaN, so they are one unless both occur."""
    return fitted.dtype.is_float() and fitted.has_nulls() and fitted.is_nan().any()


def common_cast(name: str, fitted: pl.Series, new: pl.Series) -> Cast:
    """A cast for both columns, after which their values are equal if they mean the same.

    Where a match would be a guess, it is an error that names the column `name`.
    """
    if tells_nan_from_null(fitted):
        return _cast_of_types(name, fitted, new)
    cast = _cast_of_types(name, nan_as_null(fitted), nan_as_null(new))
    return lambda values: cast(nan_as_null(values))


def nan_as_null(values: pl.Series) -> pl.Series:
    """A column of any type, with null in place of any NaN."""
    return values.fill_nan(None) if values.dtype.is_float() else values


def _cast_of_types(name: str, fitted: pl.Series, new: pl.Series) -> Cast:
    if fitted.dtype == new.dtype or new.null_count() == len(new):
        return partial(_unless_null, fitted.dtype)
    if fitted.null_count() == len(fitted):
        return partial(_unless_null, new.dtype)
    if isinstance(fitted.dtype, TEXT) and isinstance(new.dtype, TEXT):
        return _text_cast(fitted, new)
    kind_of_time = temporal.kind(fitted.dtype)
    if kind_of_time is not None and kind_of_time == temporal.kind(new.dtype):
        return _time_cast(name, fitted, new)
    if not (fitted.dtype.is_numeric() and new.dtype.is_numeric()):
        raise ValueError(
            f"{name!r}: a value of type {new.dtype} cannot match the fitted one of type "
            f"{fitted.dtype}"
        )
    if fitted.dtype.is_float() or new.dtype.is_float():
        return _float_cast(name, fitted, new)
    return _exact_cast(fitted, new)


def _unless_null(dtype: pl.DataType, values: pl.Series) -> pl.Series:
    """Values that have this type already, or else are all null, in this type."""
    if values.dtype == dtype:
        return values
    return pl.Series(values.name, dtype=dtype).clear(len(values))


def _text_cast(fitted: pl.Series, new: pl.Series) -> Cast:
    """The cast to text. A fitted Enum keeps its declared order, which settles ties."""
    if not isinstance(fitted.dtype, pl.Enum):
        return lambda values: values.cast(pl.String)
    others = new.cast(pl.String).unique().drop_nulls().sort()
    categories = pl.concat([fitted.dtype.categories, others])
    ordered = pl.Enum(categories.unique(maintain_order=True))
    return lambda values: values.cast(pl.String).cast(ordered)


def _exact_cast(fitted: pl.Series, new: pl.Series) -> Cast:
    """The cast of integers and decimals to a type that holds both."""
    dtypes = (fitted.dtype, new.dtype)
    scales = [dtype.scale for dtype in dtypes if isinstance(dtype, pl.Decimal)]
    exact = pl.Decimal(38, max(scales)) if scales else pl.Int128()
    return lambda values: values.cast(exact)


def _time_cast(name: str, fitted: pl.Series, new: pl.Series) -> Cast:
    """The cast to a unit that holds every time of both columns exactly."""
    for column in (fitted, new):
        cast = partial(pl.Series.cast, dtype=temporal.constant_type(column.dtype), strict=False)
        if _keeps_times(cast, fitted) and _keeps_times(cast, new):
            return cast
    cause = f"neither {fitted.dtype} nor {new.dtype} can hold the times of both tables"
    raise ValueError(f"{name!r}: {cause}; give them one type")


def _keeps_times(cast: Cast, times: pl.Series) -> bool:
    return temporal.nanoseconds(cast(times)).equals(temporal.nanoseconds(times))


def _float_cast(name: str, fitted: pl.Series, new: pl.Series) -> Cast:
    """The cast to the narrower float, which has lost the digits that would tell more."""
    floats = [column.dtype for column in (fitted, new) if column.dtype.is_float()]
    narrow = min(floats, key=first_inexact)

    def cast(values: pl.Series) -> pl.Series:
        if values.dtype.is_decimal():  # by way of its text, a Decimal is rounded only once
            values = values.cast(pl.String)
        return values.cast(narrow)

    wider = new if fitted.dtype == narrow else fitted
    large = wider.filter(wider.cast(pl.Float64).abs() >= first_inexact(narrow))
    if wider.dtype.is_float():  # 1e12 still means 1e12 as a Float32, since it prints so
        printed = cast(large).cast(pl.String).cast(pl.Float64)
        large = large.filter((cast(large) != large) & (printed != large))
    cannot_tell = f"{name!r}: a key of type {narrow} cannot tell"
    if len(large):
        way_on = f"give both tables the type {wider.dtype}"
        raise ValueError(f"{cannot_tell} {large[0]} from its neighbours; {way_on}")
    distinct = fitted.unique()
    if cast(distinct).n_unique() < len(distinct):
        raise ValueError(f"{cannot_tell} the fitted {fitted.dtype} keys apart")
    return cast


def common_codes(name: str, fitted: pl.Series, new: pl.Series) -> tuple[ByRow, ByRow, pl.Series]:
    """Codes for the values of each column in one shared order, and the value of each code."""
    cast = common_cast(name, fitted, new)
    codes, values = encode(pl.concat([cast(fitted), cast(new)]))
    return codes[: len(fitted)], codes[len(fitted) :], values


def stacked(name: str, fitted: Coded, new: Coded) -> Coded:
    """One coded column of the fitted rows and then the new ones."""
    fitted_codes, new_codes, values = common_codes(name, fitted.values, new.values)
    codes = chained(looked_up(fitted_codes, fitted.codes), looked_up(new_codes, new.codes))
    return Coded(codes=codes, values=values)


def stacked_outcomes(name: str, fitted: Outcomes, new: Outcomes) -> Outcomes:
    """The outcomes of the fitted rows and then of the new ones."""
    has_times = fitted.numbers is not None and (fitted.timed or new.timed)
    if has_times and fitted.dtype != new.dtype:
        cast = common_cast(name, _times(fitted), _times(new))
        fitted = _with_times(fitted, cast(_times(fitted)))
        new = _with_times(new, cast(_times(new)))
    labels = None
    if fitted.labels is not None and new.labels is not None:
        labels = stacked(name, fitted.labels, new.labels)
    return Outcomes(
        dtype=fitted.dtype,
        numbers=_end_to_end(fitted.numbers, new.numbers),
        labels=labels,
        w=_end_to_end(fitted.w, new.w),
        offset=_end_to_end(fitted.offset, new.offset),
    )


def _times(outcomes: Outcomes) -> pl.Series:
    return pl.Series(outcomes.numbers).cast(temporal.constant_type(outcomes.dtype))


def _with_times(outcomes: Outcomes, times: pl.Series) -> Outcomes:
    return replace(outcomes, dtype=times.dtype, numbers=temporal.ticks(times))


def _end_to_end(fitted: ByRow | None, new: ByRow | None) -> ByRow | None:
    return None if fitted is None or new is None else chained(fitted, new)
