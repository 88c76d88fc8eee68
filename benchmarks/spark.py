"""`fit` and `report` on a local Spark: timed beside Spark SQL, or checked against local results.

Run `python -m benchmarks.spark`. With SPARK_API_MODE=connect it runs on Spark Connect, which needs
`pip install "pyspark[connect]"`.
"""

import argparse
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import polars_const as const
from benchmarks.harness import GROUP_COUNTS, Settings, table

CONFIG = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.driver.memory": "4g",  # for `percentile`, which holds its values in the heap
    "spark.executorEnv.POLARS_MAX_THREADS": "1",
    "spark.log.level": "ERROR",
    "spark.sql.shuffle.partitions": "4",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}
# Less than we give: no blending, no interval and no oracle.
PEER = """
    WITH groups AS (SELECT g, percentile(y, 0.5) AS own FROM {train} GROUP BY g),
         overall AS (SELECT percentile(y, 0.5) AS fallback FROM {train})
    SELECT %s, avg(abs(y - coalesce(own, fallback))), avg(abs(y - pred))
    FROM {scored} LEFT JOIN groups USING (g) CROSS JOIN overall GROUP BY ALL
"""


def written(spark, frame: pl.DataFrame, path: Path):
    frame.write_parquet(path, row_group_size=250_000)
    return spark.read.parquet(str(path))


def seconds(job) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def timed(spark, rows: int, folder: Path) -> None:
    """Print the time of each call under `mae`, and that of the query beside it."""
    print("| call | groups | prior | s | Spark SQL s | x peer |", "| --- " * 6 + "|", sep="\n")
    for groups in GROUP_COUNTS:
        train, test = (
            written(spark, table(Settings(rows, seed), groups)["g", "y", "pred"], path)
            for seed, path in enumerate(folder / f"{name}{groups}" for name in ("train", "test"))
        )
        calls = {
            "fit": (partial(const.fit, train), "g, own", train),
            "report": (partial(const.report, test, pred="pred", train=train), "fallback", test),
        }
        for name, (call, columns, scored) in calls.items():
            query = partial(spark.sql, PEER % columns, train=train, scored=scored)
            if (groups, name) == (GROUP_COUNTS[0], "fit"):  # start the workers, and warm the JVM
                few = train.sample(0.1, seed=0)
                const.report(test.sample(0.1, seed=0), "y", "mae", by="g", train=few)
                query(train=few, scored=few).toArrow()
            peer = seconds(query().toArrow)
            for prior in (20, "auto"):
                ours = seconds(partial(call, "y", "mae", by="g", prior=prior))
                figures = f"{ours:.1f} | {peer:.1f} | {ours / peer:.2f}"
                print(f"| {name} | {groups:,} | {prior} | {figures} |", flush=True)


def awkward(rows: int, seed: int) -> pl.DataFrame:
    """Null, NaN and text keys, and one unusual group with 90% of the rows."""
    rng, effect = np.random.default_rng(seed), np.random.default_rng(9).normal(0, 0.3, 10_000)
    effect[0], group = 2, rng.integers(10_000, size=rows) * (rng.random(rows) < 0.1)
    y = rng.lognormal(effect[group])
    frame = pl.DataFrame({"n": group, "y": y, "pred": y * rng.lognormal(0, 1, rows)})
    return frame.with_columns(
        area=pl.format("area {}", pl.col("n") % 50).replace("area 1", None),
        g=(pl.col("n") // 50 * 1.0).replace({1: None, 2: np.nan}),
        w=rng.integers(4, size=rows) / 2,
        day=rng.integers(300, size=rows),
    )


def checked(spark, rows: int, folder: Path) -> None:
    """Fail unless each call gives the local result, though the driver takes only 2 MB."""
    here = [awkward(rows, seed) for seed in range(2)]
    there = [written(spark, frame, folder / str(i)) for i, frame in enumerate(here)]
    keys = {"by": ["area", "g"], "weight": "w"}
    judged = {"pred": "pred", "segments": "area", "cluster": "day"}
    same = partial(assert_frame_equal, rel_tol=1e-9, abs_tol=0)
    for loss in ("mae", "mse"):
        same(*(const.best_by(x, "y", loss, **keys) for x, _ in (here, there)))
        bases = [const.fit(x, "y", loss, prior=20, **keys) for x, _ in (here, there)]
        same(*(base.table for base in bases))
        report = partial(const.report, y="y", loss=loss, prior=20, **keys, **judged)
        same(*(report(test, train=train) for train, test in (here, there)))
        total = bases[1].predict(there[1]).selectExpr("sum(constant * day)").first()[0]
        np.testing.assert_allclose(total, bases[0].predict(here[1]).dot(here[1]["day"]), 1e-9)
        chosen = [const.fit(x, "y", loss, **keys) for x, _ in (here, there)]
        scores = [const.report(here[1], "y", loss, weight="w", train=x)["score"][0] for x in chosen]
        np.testing.assert_allclose(*scores, 0.01)
        priors = " and ".join(f"{base.prior:.3g}" for base in chosen)
        print(f"{loss}: equal; auto chose {priors}, {scores[1] / scores[0] - 1:+.3%}", flush=True)


def main() -> None:
    from pyspark.sql import SparkSession

    parser = argparse.ArgumentParser(prog="python -m benchmarks.spark", description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--check", action="store_true", help="compare with the local results")
    options = parser.parse_args()
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    config = CONFIG | ({"spark.driver.maxResultSize": "2m"} if options.check else {})
    builder = SparkSession.builder.master("local[2]").config(map=config)
    with tempfile.TemporaryDirectory() as folder, builder.getOrCreate() as spark:
        print(f"{options.rows:,} rows on {type(spark).__module__}")
        (checked if options.check else timed)(spark, options.rows, Path(folder))


if __name__ == "__main__":
    main()
