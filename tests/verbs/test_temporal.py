"""Durations, datetimes and dates as targets."""

from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from engine_support import CATALOGUE, REFERENCE, close, each, named

import polars_const as const

SECONDS = [90, 10, 400, 30, 31]
DURATIONS = [timedelta(seconds=s) for s in SECONDS]
START = datetime(2024, 2, 29, 12)


@each([loss for loss in CATALOGUE if loss.definition.target == "real"])
def test_a_duration_is_its_seconds(solver, loss):
    best = solver("best", loss, DURATIONS)
    assert best.total_seconds() == pytest.approx(REFERENCE("best", loss, SECONDS), abs=1e-6)
    assert solver("score", loss, DURATIONS) == close(REFERENCE("score", loss, SECONDS), rel=1e-9)


@pytest.mark.parametrize("start", [timedelta(0), START, START.replace(tzinfo=UTC)], ids=str)
def test_every_verb_on_times(implementation, start):
    y = [start + timedelta(seconds=s) for s in (0, 10, 30, 100)]
    pred = [value + timedelta(seconds=3) for value in y]
    assert implementation("best", "mae", y) == start + timedelta(seconds=20)
    assert implementation("interval", "mae", y) == {"lower": y[1], "upper": y[2]}
    assert implementation("score", "mae", y, pred=pred) == 3
    assert implementation("skill", "mae", y, pred=pred) == close(0.9)
    assert implementation("intercept", "mae", y, offset=pred) == -3


def test_a_date_becomes_a_datetime(implementation):
    y = [date(1969, 12, 30), date(1969, 12, 31)]
    assert implementation("best", "mae", y) == datetime(1969, 12, 30, 12)
    assert implementation("score", "mae", y) == 43_200
    assert implementation("score", "mae", y, pred=[datetime(1969, 12, 31)] * 2) == 43_200
    assert implementation("best", "zero_one", y) == y[0]


def test_results_round_to_the_nearest_tick(implementation):
    tick = timedelta(microseconds=1)
    assert implementation("best", "mse", [0 * tick, tick, tick]) == tick
    assert implementation("best", "mse", [0 * tick, -tick, -tick]) == -tick
    assert implementation("best", "mse", [0 * tick, 0 * tick, tick]) == 0 * tick


@each(named("mse", "mae", "huber"))
def test_times_beyond_float_precision_stay_exact(solver, loss):
    far, tick = datetime(9000, 1, 1, microsecond=1), timedelta(microseconds=1)
    assert solver("best", loss, [far] * 3, weight=[0.1, 0.2, 0.4]) == far
    assert solver("best", loss, [far, far + 2 * tick]) == far + tick
    expected = REFERENCE("score", loss, [0, 2e-6])
    assert solver("score", loss, [far, far + 2 * tick]) == close(expected, rel=1e-9)


def test_nulls_and_zero_weights_among_times(solver):
    assert solver("best", "mse", [None, START, datetime(1, 1, 1)], weight=[1, 2, 0]) == START
    assert solver("best", "mae", [START], weight=[0]) is None


@pytest.mark.parametrize(
    "dtype",
    [pl.Duration("ms"), pl.Duration("ns"), pl.Datetime("ms"), pl.Datetime("ns", "Asia/Kathmandu")],
    ids=str,
)
@each(named("mse", "mae", "max_error", "huber"))
def test_polars_keeps_the_unit_and_the_time_zone(dtype, loss):
    ticks = 1_700_000_000_123_456_789 // (10**6 if dtype.time_unit == "ms" else 1)
    frame = pl.DataFrame({"y": pl.Series([ticks - 1, ticks + 1]).cast(dtype)})
    result = frame.select(const.best("y", loss), ends=const.interval("y", loss))
    assert result.schema == {"y": dtype, "ends": pl.Struct({"lower": dtype, "upper": dtype})}
    assert result["y"].to_physical().item() == ticks
