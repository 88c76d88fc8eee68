"""`rolling_best` beside the rolling windows of Polars and pandas."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

import polars_const as const
from benchmarks.harness import ALLOWANCE, Case, Jobs, Settings, table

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


def cases(settings: Settings) -> Iterator[Case]:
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
