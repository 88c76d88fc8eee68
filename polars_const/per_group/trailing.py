"""Each row's trailing window in `rolling_best`: a number of rows, or a stretch of time."""

import re
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from polars_const.groups.columns import ByRow, Offsets
from polars_const.solvers.ranges.windows import Windows
from polars_const.support.jit import frozen, kernel, strict

Closed: TypeAlias = Literal["right", "left", "both", "none"]
WindowSize: TypeAlias = int | str | timedelta

LONGEST_COUNT = np.iinfo(np.int64).max
# Polars counts a duration in 64 bits of nanoseconds, and silently wraps around past 292 years.
LONGEST_YEARS = 250

# The units of a duration in Polars' notation, and roughly how many seconds each has.
_DAY = 86_400
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3_600, "d": _DAY}
_SECONDS |= {"w": 7 * _DAY, "mo": 30 * _DAY, "q": 91 * _DAY, "y": 365 * _DAY}
_TERM = re.compile(r"([0-9]+)(ns|us|ms|mo|[smhdwqy])")
_DURATION = re.compile(f"(?:{_TERM.pattern})+")
_COUNT = re.compile(r"[0-9]+i")


@dataclass(frozen=True, kw_only=True)
class Trailing:
    """The window that ends at each row, as the user asked for it.

    Attributes:
        size: A number of rows or of steps of an integer `by`; or else a duration, such as "1d12h".
        holds_start: Whether a row that lies exactly `size` back is in the window.
        holds_end: Whether the row itself is, and with `by` every row of its time.
        min_samples: A window gives null unless it has this many rows that count; at least 1.
    """

    size: int | str
    holds_start: bool
    holds_end: bool
    min_samples: int

    def check_time_type(self, dtype: pl.DataType) -> None:
        """Refuse a `by` column of a type that the window's size does not suit."""
        if dtype in (pl.Date, pl.Datetime):
            if isinstance(self.size, int):
                raise _error(f'with a {dtype} `by`, window_size must be like "7d"', self.size)
        elif dtype.is_integer():
            if isinstance(self.size, str):
                raise _error('with an integer `by`, window_size must be like 7 or "7i"', self.size)
        else:
            raise _error("`by` must be a Date, a Datetime or an integer", dtype)

    def of_rows(self, offsets: Offsets) -> Windows:
        """The window of each row, where group g is the rows offsets[g]:offsets[g + 1]."""
        assert isinstance(self.size, int)
        rows = int(offsets[-1])
        row = np.arange(rows, dtype=np.uint32)
        group_start = offsets[:-1].astype(np.uint32).repeat(np.diff(offsets))
        rows_back = min(self.size if self.holds_start else self.size - 1, rows)
        starts = row - np.minimum(row - group_start, rows_back)
        stops = row + self.holds_end
        return Windows(starts=starts[None], stops=stops[None])

    def of_times(self, offsets: Offsets, times: pl.Series) -> Windows:
        """The same, for rows whose times rise within each group and are never null."""
        if isinstance(self.size, int):
            ends = times.cast(pl.Int64).to_numpy()
            beginnings = ends - self.size
        else:
            if times.dtype == pl.Date:  # so that the window may be a number of hours
                times = times.cast(pl.Datetime("us"))
            ends = times.to_physical().to_numpy()
            beginnings = times.dt.offset_by(f"-{self.size}").to_physical().to_numpy()
        # A beginning that lies before the earliest time that 64 bits can hold has wrapped around.
        beginnings = np.where(beginnings > ends, -LONGEST_COUNT, beginnings)
        starts, stops = np.empty((2, 1, len(times)), np.uint32)
        rows = frozen(offsets), frozen(ends)
        _place(*rows, frozen(beginnings), not self.holds_start, starts[0])
        _place(*rows, frozen(ends), self.holds_end, stops[0])
        return Windows(starts=np.minimum(starts, stops), stops=stops)


def trailing(window_size: WindowSize, *, timed: bool, closed: Closed, min_samples: int) -> Trailing:
    """Check the arguments of `rolling_best`. It is `timed` if it was given a `by`."""
    if closed not in get_args(Closed):
        raise _error('closed must be "right", "left", "both" or "none"', closed)
    if not _is_count(min_samples) or min_samples < 0:
        raise _error("min_samples must be a whole number >= 0", min_samples)
    if not timed and not _is_count(window_size):
        rule = "window_size must be a number of rows, unless `by` names a column of times"
        raise _error(rule, window_size)
    window = Trailing(
        size=_size(window_size),
        holds_start=closed in ("left", "both"),
        holds_end=closed in ("right", "both"),
        min_samples=max(int(min_samples), 1),
    )
    if not timed:
        rows = int(window.size) - 1 + window.holds_start + window.holds_end
        if window.min_samples > rows:
            raise _error(f"min_samples must be at most the window's {rows} rows", min_samples)
    return window


def _size(window_size: WindowSize) -> int | str:
    """A positive window size, as a count or as a duration in Polars' notation."""
    size: object = window_size
    if isinstance(window_size, timedelta):
        size = f"{window_size.days}d{window_size.seconds}s{window_size.microseconds}us"
    elif isinstance(window_size, str) and _COUNT.fullmatch(window_size):
        size = int(window_size.removesuffix("i"))
    if isinstance(size, str) and _DURATION.fullmatch(size):
        seconds = sum(float(count) * _SECONDS[unit] for count, unit in _TERM.findall(size))
        if seconds > LONGEST_YEARS * _SECONDS["y"]:
            raise _error(f"window_size must be at most {LONGEST_YEARS} years", window_size)
        if seconds > 0:
            return size
    if isinstance(size, Integral) and _is_count(size) and int(size) > 0:
        return min(int(size), LONGEST_COUNT)
    rule = 'window_size must be a positive whole number, or a positive duration such as "90d"'
    raise _error(rule, window_size)


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _error(rule: str, value: object) -> ValueError:
    return ValueError(f"rolling_best: {rule}, got {value!r}")


@kernel
def _place(offsets: Offsets, times: ByRow, limits: ByRow, after_equal: bool, places: ByRow) -> None:
    """For each row, write where its limit falls among the rising times of its group.

    That is before the times that equal the limit, or if `after_equal`, after them. Each search
    walks on from the last. It may walk back a little: a month before 31 March at 01:00 is earlier
    than a month before 30 March at 23:00.
    """
    for group in range(len(offsets) - 1):
        first = offsets[group]
        end = offsets[group + 1]
        place = first
        for row in range(first, end):
            limit = limits[row]
            while place > first and not _comes_before(times[place - 1], limit, after_equal):
                place -= 1
            while place < end and _comes_before(times[place], limit, after_equal):
                place += 1
            places[row] = place


@strict
def _comes_before(time: int, limit: int, after_equal: bool) -> bool:
    return time <= limit if after_equal else time < limit
