"""`best_by` beside R's collapse, and beside the verbs in `group_by`.

The cases for collapse appear only if the `Rscript` on the PATH has that package.
"""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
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
given <- as.list(commandArgs(TRUE))
names(given) <- c("folder", "rows", "statistic", "y_type", "threads")
column <- function(name, type) readBin(file.path(given$folder, name), type, as.integer(given$rows))
g <- column("g", "integer")
w <- column("w", "double")
y <- column("y", given$y_type)
statistic <- getExportedValue("collapse", given$statistic)
seconds <- function(threads) {
  start <- Sys.time()
  statistic(y, g, w, use.g.names = FALSE, nthreads = threads)
  as.numeric(Sys.time() - start, units = "secs")
}
cat(min(sapply(rep(c(1L, as.integer(given$threads)), 4), seconds)))
"""
DECILES = [k / 10 for k in range(1, 10)]
CHANGES = {
    "a tenth null": lambda data: data.with_columns(pl.when(pl.col("label") > 0).then("y")),
    "sorted by key": lambda data: data.sort("g"),
}


@dataclass(frozen=True, kw_only=True)
class CollapsePeer:
    """A weighted statistic in both libraries. `must` and `aim` are shares of collapse's time."""

    y: str
    loss: str
    function: str
    must: float
    aim: float


COLLAPSE_PEERS = [
    CollapsePeer(y="y", loss="mse", function="fmean", must=1, aim=1 / 2),
    CollapsePeer(y="y", loss="mae", function="fmedian", must=1 / 2, aim=1 / 8),
    CollapsePeer(y="label", loss="accuracy", function="fmode", must=1 / 2, aim=1 / 4),
]


@cache
def has_collapse() -> bool:
    if shutil.which("Rscript") is None:
        return False
    probe = subprocess.run(["Rscript", "-e", "library(collapse)"], capture_output=True)
    return probe.returncode == 0


def collapse_seconds(data: pl.DataFrame, y: str, function: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        for name, column in data.select("g", "w", y=y).cast({pl.Int64: pl.Int32}).to_dict().items():
            column.to_numpy().tofile(Path(folder, name))
        kind = "double" if data[y].dtype.is_float() else "integer"
        arguments = map(str, (folder, len(data), function, kind, pl.thread_pool_size()))
        return float(subprocess.check_output(["Rscript", "-e", COLLAPSE, *arguments]))


def beside_collapse(settings: Settings, groups: int, shape: str, peer: CollapsePeer) -> Jobs:
    data, by = keyed(settings, groups, shape)
    ours = partial(const.best_by, data, peer.y, peer.loss, by=by, weight="w")
    return Jobs(ours, peer_seconds=partial(collapse_seconds, data, peer.y, peer.function))


def beside_verbs(settings: Settings, groups: int, shape: str, name: str) -> Jobs:
    data, by = keyed(settings, groups, shape)
    loss = in_catalogue(name)
    if loss.definition.on_labels:
        y = "label"
    elif loss.definition.y_domain == UNIT:
        y = "event"
    else:
        y = "y"
    best = const.best(y, loss, weight="w")
    score = const.score(y, loss, weight="w")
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


def collapse_cases(settings: Settings, groups: int, shape: str) -> Iterator[Case]:
    """R interns text beforehand, so collapse is compared only on one integer key."""
    if shape not in ("integer", "skewed") or not has_collapse():
        return
    for peer in COLLAPSE_PEERS:
        yield Case(
            name=f"best_by {peer.loss}, {groups:,} groups, {shape}",
            prepare=partial(beside_collapse, settings, groups, shape, peer),
            peer=f"collapse::{peer.function}",
            must=peer.must,
            aim=peer.aim,
            allowance=ALLOWANCE,
        )


def verb_cases(settings: Settings, groups: int, shape: str) -> Iterator[Case]:
    for loss in examples():
        yield Case(
            name=f"best_by {loss.name}, {groups:,} groups, {shape}",
            prepare=partial(beside_verbs, settings, groups, shape, loss.name),
            peer="the verbs",
            must=1,
            aim=0.5,
            allowance=ALLOWANCE,
            wide=loss.name not in ("mse", "mae"),
        )


def other_cases(settings: Settings, groups: int) -> Iterator[Case]:
    """Nulls, sorted rows, a DuckDB relation, and many quantiles."""
    for change in CHANGES:
        yield Case(
            name=f"best_by mse, {groups:,} groups, {change}",
            prepare=partial(reshaped, settings, groups, change),
            peer="shuffled, no nulls",
            must=1.5,
            aim=1,
            allowance=ALLOWANCE,
        )
    for shape in ("integer", "text"):
        yield Case(
            name=f"best_by mae of a relation, {groups:,} groups, {shape}",
            prepare=partial(on_relation, settings, groups, shape),
            peer="DuckDB's median",
            aim=1,
            allowance=ALLOWANCE,
        )
    for weight, title in [(None, "nine quantiles"), ("w", "nine weighted quantiles")]:
        yield Case(
            name=f"best_by {title}, {groups:,} groups",
            prepare=partial(deciles, settings, groups, weight),
            peer="one quantile",
            must=3,
            aim=2,
            allowance=ALLOWANCE,
        )


def cases(settings: Settings) -> Iterator[Case]:
    for groups in GROUP_COUNTS:
        shapes = KEY_SHAPES if groups > 1 else ["integer"]
        for shape in shapes:
            yield from collapse_cases(settings, groups, shape)
            yield from verb_cases(settings, groups, shape)
        yield from other_cases(settings, groups)
