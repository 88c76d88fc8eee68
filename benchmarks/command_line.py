"""Whole commands, start-up included, beside the script that a user would write instead."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Case, Jobs, Settings, table

PROGRAM = "from polars_const.cli import main; main()"
BY_HAND = """
import sys, polars as pl
y = pl.col("y")
groups = pl.scan_{format}(sys.argv[1]).group_by("g")
print(groups.agg(rows=y.count(), best={best}, score={score}).sort("g").collect().write_csv())
"""
JOIN_BY_HAND = """
import sys, polars as pl
constants = pl.scan_parquet(sys.argv[2]).select("g", "constant")
rows = pl.scan_{format}(sys.argv[1]).join(constants, "g", "left", maintain_order="left")
rows.sink_{format}(sys.argv[3])
"""
EXPRESSIONS = {
    "mse": {"best": "y.mean()", "score": "y.var(0)"},
    "mae": {"best": "y.median()", "score": "(y - y.median()).abs().mean()"},
}


def python(code: str, *arguments: object) -> None:
    subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], check=True, capture_output=True
    )


@cache
def folder() -> TemporaryDirectory[str]:
    """Cached, so that it lives until the run ends."""
    return TemporaryDirectory()


@cache
def saved(settings: Settings, format: str) -> Path:
    path = Path(folder().name, f"rows.{format}")
    getattr(table(settings, 1_000), f"write_{format}")(path)
    return path


def start_up() -> Jobs:
    return Jobs(partial(python, PROGRAM, "--help"), partial(python, "import polars"))


def best(settings: Settings, format: str, loss: str) -> Jobs:
    file = saved(settings, format)
    options = f"--target y --by g --loss {loss} --format csv".split()
    by_hand = BY_HAND.format(format=format, **EXPRESSIONS[loss])
    return Jobs(partial(python, PROGRAM, "best", file, *options), partial(python, by_hand, file))


def report(settings: Settings, format: str) -> Jobs:
    options = ["--target=y", "--by=g", "--pred=pred", "--loss=mae"]
    return Jobs(partial(python, PROGRAM, "report", saved(settings, format), *options))


def predict(settings: Settings, format: str) -> Jobs:
    file = saved(settings, format)
    base = file.with_name("base.parquet")
    scored = file.with_name(f"scored.{format}")
    python(PROGRAM, "fit", file, "--target=y", "--by=g", "--loss=mse", f"--output={base}")
    ours = partial(python, PROGRAM, "predict", file, f"--train={base}", f"--output={scored}")
    return Jobs(ours, partial(python, JOIN_BY_HAND.format(format=format), file, base, scored))


def cases(settings: Settings) -> Iterator[Case]:
    settings = replace(settings, rows=5 * settings.rows)  # 10 million, unless --rows is given
    yield Case("cli start-up", start_up, peer="import polars")
    for format in ("parquet", "csv"):
        for loss in EXPRESSIONS:
            prepare = partial(best, settings, format, loss)
            name = f"cli best {loss}, {format}"
            limit = {"must": 2, "aim": 1.25, "allowance": 1.0}  # a second, to load Numba
            yield Case(name, prepare, "a Polars script", **limit, wide=loss != "mse")
        yield Case(f"cli report mae, {format}", partial(report, settings, format), wide=True)
        prepare = partial(predict, settings, format)
        yield Case(f"cli predict, {format}", prepare, "a Polars script", wide=True)
