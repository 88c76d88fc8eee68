"""Share work between as many threads as Polars has."""

import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from operator import length_hint
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
import polars as pl

Task = TypeVar("Task")
Result = TypeVar("Result")

COUNT = pl.thread_pool_size()  # the threads that share work: the calling one, and those of the pool
_POOL = ThreadPoolExecutor(max_workers=max(COUNT - 1, 1), thread_name_prefix="polars_const")
_alone = ContextVar("alone", default=False)

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    def cached_property(method: object) -> object:
        """`functools.cached_property`, without the lock that all instances share in Python 3.11.

        A verb that held that lock while it waited for Polars would deadlock with another verb that
        runs on one of Polars' threads.
        """
        cached = functools.cached_property(method)
        cached.lock = nullcontext()
        return cached


@contextmanager
def alone(wanted: bool = True) -> Iterator[None]:
    """Within this block, if `wanted`, `in_threads` keeps all work on the calling thread.

    Tasks that call Polars need this, since Polars' own threads may all be waiting for us.
    """
    token = _alone.set(_alone.get() or wanted)
    try:
        yield
    finally:
        _alone.reset(token)


def in_threads(function: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
    """The result of `function` for each task, in the order of the tasks.

    NumPy's floating-point warnings are off while the tasks run. Work that is already shared between
    threads is not shared again. If several tasks fail, the error is that of the earliest task, as
    it would be on one thread.
    """
    thread_count = min(COUNT, length_hint(tasks, COUNT))
    if _alone.get() or thread_count <= 1:
        with np.errstate(all="ignore"):
            return [function(task) for task in tasks]

    shared = _SharedTasks(function, tasks)
    helpers: list[Future[None]] = []
    with suppress(RuntimeError):  # once the main thread has ended, the pool takes no more work
        for _ in range(thread_count - 1):
            helpers.append(_POOL.submit(shared.work))
    shared.work()
    # A helper that has not started by now has nothing left to do.
    started = [helper for helper in helpers if not helper.cancel()]
    wait(started)
    return shared.results()


class _SharedTasks(Generic[Task, Result]):
    """Tasks that several threads take in turn.

    A thread takes a task only when it is free, so a generator of tasks is never more than COUNT
    tasks ahead of the work.
    """

    def __init__(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> None:
        self._function = function
        self._waiting = iter(tasks)
        self._task_numbers = itertools.count()
        self._lock = threading.Lock()
        self._results: dict[int, Result] = {}  # by task number
        self._errors: dict[int, BaseException] = {}  # by task number

    def work(self) -> None:
        """Do tasks on this thread, until none is left or one has failed on any thread."""
        number = -1
        try:
            with np.errstate(all="ignore"), alone():
                while not self._errors:
                    with self._lock:
                        number = next(self._task_numbers)
                        try:
                            task = next(self._waiting)
                        except StopIteration:
                            return
                    self._results[number] = self._function(task)
        except BaseException as error:
            self._errors[number] = error

    def results(self) -> list[Result]:
        """The results in the order of the tasks. Raises the earliest task's error, if any."""
        if self._errors:
            raise self._errors[min(self._errors)]
        return [self._results[number] for number in range(len(self._results))]
