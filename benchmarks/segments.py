"""`find_segments` beside one Polars `group_by` for each combination of its keys."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl

import polars_const as const
from benchmarks.harness import Case, Jobs, Settings

FEW_VALUES = 2, 3, 5, 7, 12, 16, 24, 50
MANY_VALUES = 2, 3, 7, 12, 24, 100, 1000, 4000


def search(settings: Settings, loss: str, counts: tuple[int, ...], causes: int) -> Jobs:
    rng = np.random.default_rng(settings.seed)
    codes = {f"key{i}": rng.integers(count, size=settings.rows) for i, count in enumerate(counts)}
    y = rng.lognormal(size=settings.rows)
    for cause in range(causes):
        y += (codes["key4"] == cause) & (codes[f"key{cause % 4}"] == 0)
    data = pl.DataFrame(codes).with_columns(y=y, pred=rng.normal(1, 0.1, settings.rows))
    data = data.with_columns(pl.col(list(codes)[5:]).cast(pl.String).cast(pl.Categorical))

    def group_each() -> None:
        for size in (1, 2, 3):
            for keys in combinations(codes, size):
                data.group_by(keys).agg(pl.len(), (pl.col("y") - pl.col("pred")).sum())

    return Jobs(partial(const.find_segments, data, "y", loss, list(codes), pred="pred"), group_each)


def cases(settings: Settings) -> Iterator[Case]:
    for loss in ("mse", "mae"):
        for size, counts in (("few", FEW_VALUES), ("many", MANY_VALUES)):
            for causes in (1, 10):
                yield Case(
                    f"find_segments {loss}, 8 keys of {size} values, {causes} planted",
                    partial(search, settings, loss, counts, causes),
                    peer="a group_by for each combination",
                    must=1,
                    aim=0.2,
                    wide=loss == "mae",
                )
