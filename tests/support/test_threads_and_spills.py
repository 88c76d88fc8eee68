"""The thread pool, and scans that go to disk."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import polars_const as const
from polars_const.groups import columns
from polars_const.support import threads
from polars_const.tables import reading


def test_a_thread_may_outlive_the_main_one(python):
    code = """
import threading
def late():
    threading.main_thread().join()
    print(pl.select(y=pl.int_range(3_000_001)).select(const.best("y", "mse")).item())
threading.Thread(target=late).start()"""
    assert python(code) == "1500000.0"


def test_one_cached_value_need_not_wait_for_another():
    """Or two verbs on Polars' threads could wait for each other for ever."""
    both = threading.Barrier(2, timeout=30)

    class Waiting:
        @threads.cached_property
        def place(self):
            return both.wait()

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(lambda _: Waiting().place, range(2))) == [0, 1]


def test_tasks_are_taken_as_needed_and_stop_at_a_failure():
    assert threads.in_threads(str, iter(range(50))) == [*map(str, range(50))]
    tasks = iter(range(10**7))
    with pytest.raises(ZeroDivisionError):
        threads.in_threads(lambda task: 1 / (task - 5), tasks)
    assert next(tasks) < 10**6


def test_the_error_is_that_of_the_earliest_task():
    def fail(task):
        time.sleep(0.1 if task == 0 else 0)
        raise ValueError(task)

    def tasks():
        yield 0
        raise KeyError

    for some in (range(5), tasks()):
        with pytest.raises(ValueError, match="0"):
            threads.in_threads(fail, some)


@pytest.fixture
def short_batches(monkeypatch):
    monkeypatch.setattr(reading, "BATCH_ROWS", 50)
    monkeypatch.setattr(columns, "HELD", 50)


def test_the_keys_of_a_scan_are_read_a_few_times_each(short_batches, monkeypatch):
    joined, join = [], pl.DataFrame.join

    def counting(left, right, *arguments, **options):
        joined.append(len(left) + len(right))
        return join(left, right, *arguments, **options)

    monkeypatch.setattr(pl.DataFrame, "join", counting)
    key = np.random.default_rng(0).permutation(5000)
    found = const.best_by(pl.LazyFrame({"k": key, "y": 2 * key}), "y", "mse", by="k")
    assert found.select("k", "best").rows() == [(k, 2 * k) for k in range(5000)]
    assert 0 < sum(joined) < 4 * 5000


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_failed_write_names_tmpdir(python, tmp_path):
    code = """
import resource
from polars_const.tables import reading
from polars_const.groups import columns
reading.BATCH_ROWS = columns.HELD = 50
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    const.best_by(pl.LazyFrame({"y": range(500)}), "y", "mse")
except OSError as error:
    print(error)"""
    printed = python(code, TMPDIR=str(tmp_path))
    assert printed.endswith(f"in {tmp_path}: File too large; set TMPDIR to a folder with room")
