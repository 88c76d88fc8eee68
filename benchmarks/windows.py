"""Constants over time: rolling windows beside Polars' and pandas' own, and forward blocks."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

import polars_const as const
from benchmarks.baselines import with_folds
from benchmarks.harness import ALLOWANCE, GROUP_COUNTS, Case, Jobs, Settings, table

WINDOWS = (30, 365, 5_000)
y = pl.col("y")


def beside_polars(settings: Settings, groups: int, ours: pl.Expr, peer: pl.Expr) -> Jobs:
    data = table(settings, groups).with_row_index("row")
    data = data.with_columns(
        time=(pl.col("row") * pl.duration(minutes=1)) + pl.datetime(2020, 1, 1)
    )
    if groups > 1:
        ours = ours.over("g")
        peer = peer.over("g")
    return Jobs(partial(data.select, ours), partial(data.select, peer))


def beside_pandas(settings: Settings, size: int) -> Jobs:
    data = table(settings, 1)
    peer = data["y"].to_pandas().rolling(size, min_periods=1).median
    unweighted = data.select(const.rolling_best(y, "mae", size))
    np.testing.assert_allclose(unweighted["y"], peer())
    return Jobs(partial(data.select, const.rolling_best(y, "mae", size, weight="w")), peer)


def rolling_cases(settings: Settings) -> Iterator[Case]:
    """Our weighted constants, beside peers that have no weights."""
    case = partial(Case, allowance=ALLOWANCE)
    rising = y + pl.col("row")
    for size in WINDOWS:
        for name, target, groups in (
            ("1 group", y, 1),
            ("1,000 groups", y, 1_000),
            ("100,000 groups", y, 100_000),
            ("a steep trend", rising, 1),
        ):
            ours = const.rolling_best(target, "mae", size, weight="w")
            peer = target.rolling_median(size, min_samples=1)
            prepare = partial(beside_polars, settings, groups, ours, peer)
            title = f"rolling_best weighted median, {size:,} rows, {name}"
            yield case(title, prepare, "rolling_median", 2.5, 1, wide=name == "a steep trend")
        title = f"rolling_best weighted median, {size:,} rows, beside pandas"
        yield case(title, partial(beside_pandas, settings, size), "pandas", 1 / 2, 1 / 5)

        ours = const.rolling_best(y, "mae", f"{size}m", by="time", weight="w")
        prepare = partial(beside_polars, settings, 1, ours, y.rolling_median_by("time", f"{size}m"))
        title = f"rolling_best weighted median, {size:,} minutes"
        yield case(title, prepare, "rolling_median_by", 2.5, 1)

        ours = const.rolling_best(y, "mse", size, weight="w")
        prepare = partial(beside_polars, settings, 1, ours, y.rolling_mean(size, min_samples=1))
        yield case(f"rolling_best weighted mean, {size:,} rows", prepare, "rolling_mean", wide=True)


def forward_reports(settings: Settings, groups: int, loss: str, ours, peer) -> Jobs:
    """The same report under two ways of going forward."""
    data, by = with_folds(settings, groups, "integer")
    data = data.with_columns(month=pl.col("day") * 12 // 365)
    report = partial(const.report, data, "y", loss, pred="pred", by=by)
    return Jobs(partial(report, folds=ours), partial(report, folds=peer))


def forward_cases(settings: Settings) -> Iterator[Case]:
    case = partial(Case, allowance=ALLOWANCE)
    months = const.forward("month", window=None)
    days = const.forward("day", window=None)
    automatic = const.forward("day", window="auto")
    for groups in GROUP_COUNTS:
        prepare = partial(forward_reports, settings, groups, "mae", days, months)
        yield case(f"365 blocks, mae, {groups:,} groups", prepare, "12 blocks", 3, 1.5)
        for loss in ("mse", "mae"):
            prepare = partial(forward_reports, settings, groups, loss, automatic, days)
            title = f"365 blocks, automatic window, {loss}, {groups:,} groups"
            yield case(title, prepare, "window=None", 5, 2)


def cases(settings: Settings) -> Iterator[Case]:
    yield from rolling_cases(settings)
    yield from forward_cases(settings)
