"""Share work between as many threads as Polars has."""

import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from operator import length_hint
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import polars as pl

Task = TypeVar("Task")
Result = TypeVar("Result")

COUNT = pl.thread_pool_size()
_POOL = ThreadPoolExecutor(max(COUNT - 1, 1), "polars_const")
_alone = ContextVar("alone", default=False)

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    def cached_property(method: object) -> object:
        """That of `functools`, without the lock that all instances share in Python 3.11.

        A verb that held it while waiting for Polars would deadlock with one on Polars' threads.
        """
        cached = functools.cached_property(method)
        cached.lock = nullcontext()
        return cached


@contextmanager
def alone(wanted: bool = True) -> Iterator[None]:
    """Keep all work on this thread: for tasks that call Polars, whose threads may be waiting."""
    token = _alone.set(_alone.get() or wanted)
    try:
        yield
    finally:
        _alone.reset(token)


def in_threads(function: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
    """`function` of each task, in the order of the tasks, with NumPy's float warnings off.

    The calling thread and the pool's each take the next task until none is left, so a generator of
    tasks is never more than COUNT ahead. Work that is already shared is not shared again. If
    several tasks fail, the error is that of the earliest, as it would be on one thread.
    """
    if _alone.get() or (count := min(COUNT, length_hint(tasks, COUNT))) <= 1:
        with np.errstate(all="ignore"):
            return [*map(function, tasks)]
    results, errors = dict[int, Result](), dict[int, BaseException]()
    helpers: list[Future[None]] = []
    queue, numbers, lock = iter(tasks), itertools.count(), threading.Lock()

    def work() -> None:
        index = -1
        try:
            with np.errstate(all="ignore"), alone():
                while not errors:
                    with lock:
                        index = next(numbers)
                        taken = [*itertools.islice(queue, 1)]
                    if not taken:
                        return
                    results[index] = function(taken[0])
        except BaseException as error:
            errors[index] = error

    with suppress(RuntimeError):  # once the main thread has ended, the pool takes no more work
        helpers.extend(_POOL.submit(work) for _ in range(count - 1))
    work()
    wait([helper for helper in helpers if not helper.cancel()])
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(results))]
