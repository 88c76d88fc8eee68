"""`python -m benchmarks.scaling`: the time and memory of ten times the rows, groups or labels."""

from functools import partial

import duckdb
import polars as pl

import polars_const as const
from benchmarks.harness import in_own_process, peak_bytes, seconds

# Rows, groups and labels, before and after.
STEPS = {
    "rows": ((1_000_000, 1_000, 10), (10_000_000, 1_000, 10)),
    "rows of one group": ((1_000_000, 1, 10), (10_000_000, 1, 10)),
    "groups": ((2_000_000, 10_000, 10), (2_000_000, 100_000, 10)),
    "labels": ((2_000_000, 100, 1_000), (2_000_000, 100, 10_000)),
}
# The target and the parameters of each loss. All are weighted.
LOSSES = {"mse": ("y", {}), "mae": ("y", {}), "huber": ("y", {"delta": 1}), "gini": ("label", {})}


def data(rows: int, groups: int, labels: int) -> pl.DataFrame:
    row = pl.int_range(rows)
    g, y, w, label = (row.hash(seed) for seed in range(4))
    return pl.select(g=g % groups, y=-(y / 2**64).log(), w=w / 2**64, label=label % labels)


def measure(engine: str, loss: str, size: tuple[int, int, int]) -> tuple[float, int]:
    """The time of a score, and the peak memory beyond that of the same call on a few rows."""
    (target, params), con = LOSSES[loss], const.register(duckdb.connect())

    con.execute("SET enable_progress_bar = false")

    def job(rows: pl.DataFrame):
        if engine == "polars":
            return partial(rows.group_by("g").agg, const.score(target, loss, weight="w", **params))
        con.execute("CREATE OR REPLACE TABLE t AS FROM rows")
        named = "".join(f", {key} := {value}" for key, value in params.items())
        scores = f"SELECT const_score({target}, '{loss}', weight := w{named}) s FROM t GROUP BY g"
        return lambda: con.execute(f"SELECT sum(s) FROM ({scores})").fetchall()

    job(data(100, 1, 10))()
    idle, run = peak_bytes(), job(data(*size))
    run()
    peak = peak_bytes() - idle
    return seconds(run), peak


def main() -> None:
    print("| engine | loss | ten times the | x time | x memory |\n| --- | --- | --- | --- | --- |")
    for engine in ("polars", "sql"):
        for loss, (target, _) in LOSSES.items():
            for step, sizes in STEPS.items():
                if step != "labels" or target == "label":
                    small, large = (in_own_process(measure, engine, loss, size) for size in sizes)
                    ratios = " | ".join(f"{b / a:.1f}" for a, b in zip(small, large, strict=True))
                    print(f"| {engine} | {loss} | {step} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
