"""Share work between as many threads as Polars has."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import polars as pl

Task = TypeVar("Task")
Result = TypeVar("Result")

COUNT = pl.thread_pool_size()
_POOL = ThreadPoolExecutor(max(COUNT - 1, 1), "polars_const")


class _State(threading.local):
    alone = False


_state = _State()


@contextmanager
def alone(wanted: bool = True) -> Iterator[None]:
    """Keep all work on this thread: for tasks that call Polars, whose threads may be waiting."""
    before = _state.alone
    _state.alone = before or wanted
    try:
        yield
    finally:
        _state.alone = before


def in_threads(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """The calling thread and the helpers each take the next task until none is left."""
    if len(tasks) == 1:
        with np.errstate(all="ignore"):
            return [function(tasks[0])]
    results: dict[int, Result] = {}
    queue = iter(range(len(tasks)))

    def work() -> None:
        with np.errstate(all="ignore"), alone():
            for index in queue:
                results[index] = function(tasks[index])

    helpers = (
        [] if _state.alone else [_POOL.submit(work) for _ in range(min(COUNT, len(tasks)) - 1)]
    )
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(len(tasks))]
