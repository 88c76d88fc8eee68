"""`best_by` beside R's collapse, where `Rscript` has it, and beside the verbs in `group_by`."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import duckdb
import polars as pl

import polars_const as const
from benchmarks.harness import ALLOWANCE, GROUP_COUNTS, KEY_SHAPES, Case, Jobs, Settings, keyed
from benchmarks.survey import in_catalogue
from polars_const.catalogue import examples
from polars_const.solvers.rules import UNIT

# From keys to result, at the better of one thread and all of them.
COLLAPSE = """
a <- commandArgs(TRUE); n <- as.integer(a[2]); f <- getExportedValue("collapse", a[3])
column <- function(name, type) readBin(file.path(a[1], name), type, n)
g <- column("g", "integer"); w <- column("w", "double"); y <- column("y", a[4])
once <- function(threads) {
  start <- Sys.time(); f(y, g, w, use.g.names = FALSE, nthreads = threads)
  as.numeric(Sys.time() - start, units = "secs")
}
cat(min(sapply(rep(c(1L, as.integer(a[5])), 4), once)))
"""
DECILES = [k / 10 for k in range(1, 10)]
CHANGES = {
    "a tenth null": lambda data: data.with_columns(pl.when(pl.col("label") > 0).then("y")),
    "sorted by key": lambda data: data.sort("g"),
}


@cache
def has_collapse() -> bool:
    probe = ["Rscript", "-e", "library(collapse)"]
    return (
        bool(shutil.which("Rscript")) and not subprocess.run(probe, capture_output=True).returncode
    )


def collapse_seconds(data: pl.DataFrame, y: str, function: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        for name, column in data.select("g", "w", y=y).cast({pl.Int64: pl.Int32}).to_dict().items():
            column.to_numpy().tofile(Path(folder, name))
        kind = "double" if data[y].dtype.is_float() else "integer"
        arguments = map(str, (folder, len(data), function, kind, pl.thread_pool_size()))
        return float(subprocess.check_output(["Rscript", "-e", COLLAPSE, *arguments]))


def beside_collapse(
    settings: Settings, groups: int, shape: str, y: str, loss: str, peer: str
) -> Jobs:
    data, by = keyed(settings, groups, shape)
    ours = partial(const.best_by, data, y, loss, by=by, weight="w")
    return Jobs(ours, peer_seconds=partial(collapse_seconds, data, y, peer))


def beside_verbs(settings: Settings, groups: int, shape: str, name: str) -> Jobs:
    (data, by), loss = keyed(settings, groups, shape), in_catalogue(name)
    definition = loss.definition
    y = "label" if definition.on_labels else "event" if definition.y_domain == UNIT else "y"
    best, score = (verb(y, loss, weight="w") for verb in (const.best, const.score))
    return Jobs(
        lambda: const.best_by(data, y, loss, by=by, weight="w"),
        lambda: data.group_by(by).agg(best=best, score=score),
    )


def deciles(settings: Settings, groups: int, weight: str | None) -> Jobs:
    data, by = keyed(settings, groups, "integer")
    run = partial(const.best_by, data, "y", "pinball", by=by, weight=weight)
    return Jobs(partial(run, q=DECILES), partial(run, q=0.3))


def reshaped(settings: Settings, groups: int, change: str) -> Jobs:
    data, by = keyed(settings, groups, "integer")
    run = partial(const.best_by, y="y", loss="mse", by=by)
    return Jobs(partial(run, CHANGES[change](data)), partial(run, data))


def on_relation(settings: Settings, groups: int, shape: str) -> Jobs:
    con = duckdb.connect()
    con.from_arrow(keyed(settings, groups, shape)[0].select("g", "y").to_arrow()).create("t")
    return Jobs(
        partial(const.best_by, con.table("t"), "y", "mae", by="g"),
        lambda: con.sql("SELECT g, median(y) FROM t GROUP BY g").to_arrow_table(),
    )


def cases(settings: Settings) -> Iterator[Case]:
    case = partial(Case, allowance=ALLOWANCE)
    peers = (
        ("y", "mse", "fmean", 1),
        ("y", "mae", "fmedian", 0.5),
        ("label", "accuracy", "fmode", 0.5),
    )
    for groups in GROUP_COUNTS:
        size = f"{groups:,} groups"
        for shape in KEY_SHAPES if groups > 1 else ("integer",):
            for y, loss, peer, must in peers if shape in ("integer", "skewed") else ():
                if has_collapse():
                    job = partial(beside_collapse, settings, groups, shape, y, loss, peer)
                    yield case(
                        f"best_by {loss}, {size}, {shape}", job, f"collapse::{peer}", must, must / 2
                    )
            for name in (loss.name for loss in examples()):
                job, wide = (
                    partial(beside_verbs, settings, groups, shape, name),
                    name not in ("mse", "mae"),
                )
                yield case(f"best_by {name}, {size}, {shape}", job, "the verbs", 1, 0.5, wide=wide)
        for change in CHANGES:
            job = partial(reshaped, settings, groups, change)
            yield case(f"best_by mse, {size}, {change}", job, "shuffled, no nulls", 1.5, 1)
        for shape in ("integer", "text"):
            job = partial(on_relation, settings, groups, shape)
            yield case(f"best_by mae of a relation, {size}, {shape}", job, "DuckDB's median", aim=1)
        for weight in (None, "w"):
            title = f"best_by nine {'weighted ' * bool(weight)}quantiles, {size}"
            yield case(title, partial(deciles, settings, groups, weight), "one quantile", 3, 2)
