"""What a benchmark case is, the data that cases share, and how they are timed."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

Job = Callable[[], object]

GROUP_COUNTS = (1, 1_000, 100_000)
ALLOWANCE = 0.005  # seconds of fixed cost

# Keys made of a group's number.
KEY_SHAPES: dict[str, Callable[[pl.Expr], dict[str, pl.Expr]]] = {
    "integer": lambda n: {"g": n},
    "text": lambda n: {"g": pl.format("key {}", n)},
    "skewed": lambda n: {"g": n},
    "two keys": lambda n: {"g": n % 30, "h": n // 30},
    "three keys": lambda n: {"g": pl.format("area {}", n % 7), "h": n // 7 % 11, "i": n // 77},
}


@dataclass(frozen=True)
class Settings:
    """The size and seed of a run."""

    rows: int
    seed: int


@dataclass(frozen=True)
class Jobs:
    """Our call, its fastest peer, and the cost of grouping the same columns."""

    ours: Job
    peer: Job | None = None
    grouping: Job | None = None
    planning: Job | None = None  # only plans our call; its time is taken off ours
    peer_seconds: Callable[[], float] | None = None  # for a peer that times itself


@dataclass(frozen=True)
class Case:
    """One line of the table. `prepare` runs untimed, and only if the case is selected.

    The target is met when ours <= must * peer + allowance, and ours <= cap * grouping + allowance.
    """

    name: str
    prepare: Callable[[], Jobs]
    peer: str = ""
    must: float | None = None
    aim: float | None = None
    cap: float | None = None
    allowance: float = 0.0
    wide: bool = False  # part of the long survey, not of the table of targets


@lru_cache(maxsize=1)
def table(settings: Settings, groups: int) -> pl.DataFrame:
    """A key `g`, a lognormal target `y`, a weight `w`, a noisy `pred`, and other targets."""
    rng, rows = np.random.default_rng(settings.seed), settings.rows
    y = rng.lognormal(size=rows)
    frame = pl.DataFrame(
        {
            "g": rng.integers(groups, size=rows),
            "y": y,
            "w": rng.uniform(0.1, 2, rows),
            "pred": y * rng.lognormal(sigma=0.5, size=rows),
            "event": rng.random(rows) < 0.3,
            "label": rng.integers(10, size=rows),
        }
    )
    return frame.with_columns(text=pl.format("label {}", "label"))


def keyed(settings: Settings, groups: int, shape: str) -> tuple[pl.DataFrame, list[str]]:
    """The table with keys of a shape, and their names. `group` numbers the groups."""
    data = table(settings, groups).rename({"g": "group"})
    if shape == "skewed":  # sizes fall as 1 / rank
        share = np.random.default_rng(settings.seed + 2).random(len(data))
        data = data.with_columns(group=(groups**share).astype(int) - 1)
    keys = KEY_SHAPES[shape](pl.col("group"))
    return data.with_columns(**keys), [*keys]


def seconds(job: Job) -> float:
    """The best time of one job."""
    return in_turn(job)[0]


def in_turn(*jobs: Job | None) -> list[float | None]:
    """The best time of each job. They take turns, so that a slow spell of the machine hits all.

    There are up to 20 rounds, and fewer once three seconds have gone.
    """
    times: dict[Job, list[float]] = {job: [] for job in jobs if job}
    for _ in range(20):
        for job, own in times.items():
            start = time.perf_counter()
            job()
            own.append(time.perf_counter() - start)
        if sum(map(sum, times.values())) > 3:
            break
    return [job and min(times[job]) for job in jobs]


def in_own_process(function: Callable[..., object], *arguments: object):
    """The result of a call whose peak memory no earlier call can have raised."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_bytes() -> int:
    """The most resident memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
