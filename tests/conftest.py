"""Fixtures that run one test body on each implementation."""

import gc
import math
import os
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import duckdb
import pytest

import polars_const as const
from polars_const.support import jit
from polars_const.validation import engines

pytest.register_assert_rewrite("engine_support")
from engine_support import REFERENCE, WHOLE_QUERIES, Engine  # noqa: E402

sys.path.append(str(Path(__file__).parents[1] / "examples"))
pytest_plugins = ["samples"]
ENGINES = ["polars", "duckdb", "kernels"]
SQL_CONNECTIONS = {"duckdb": "macros", "kernels": "kernels"}
POLARS = Engine(engines.on_polars, ValueError)

# Otherwise a test would run the kernels interpreted or compiled, by its place in the run.
jit.allowance = 0

# The model libraries' OpenMP threads spin while they wait, which is slow beside another worker.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give all the tests of a loss to one worker, which has its kernels and reference answers."""
    for item in items:
        loss = item.callspec.params.get("loss") if hasattr(item, "callspec") else None
        if loss and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(getattr(loss, "name", str(loss))))
    gc.freeze()  # or each collection of garbage would search all that the tests have imported


@pytest.fixture
def interpreted(monkeypatch):
    """Run the kernels as plain Python, as a new process does with small tables."""
    monkeypatch.setattr(jit, "allowance", math.inf)


@pytest.fixture(scope="session")
def macros():
    """A DuckDB connection with the macros, shared by the whole run."""
    with duckdb.connect() as con:
        yield const.register(con, kernels=False)


@pytest.fixture(scope="session")
def kernels():
    """Another, whose macros call the compiled solvers."""
    with duckdb.connect() as con:
        yield const.register(con)


@cache
def sql_engine(con):
    """One engine for each connection, so that all the fixtures share its cached results."""
    return Engine(partial(engines.on_duckdb, con), duckdb.Error)


def make_engine(request):
    if request.param in ("duckdb", "kernels"):
        return sql_engine(request.getfixturevalue(SQL_CONNECTIONS[request.param]))
    return REFERENCE if request.param == "reference" else POLARS


@pytest.fixture(scope="session", params=ENGINES)
def engine(request):
    return make_engine(request)


@pytest.fixture(scope="session", params=[*ENGINES, "reference"])
def implementation(request):
    """Both engines and the reference, for answers that are known without any of them."""
    return make_engine(request)


@pytest.fixture(scope="session", params=[*ENGINES, *WHOLE_QUERIES])
def solver(request):
    """All that finds best constants: the engines, and the queries that do their own grouping."""
    return WHOLE_QUERIES.get(request.param) or make_engine(request)


@pytest.fixture(scope="session")
def python():
    """Runs some code, with `sys`, `pl` and `const` imported, and gives what it prints."""

    def run(code, cwd=None, **environment):
        command = [sys.executable, "-c", f"import sys, polars as pl, polars_const as const\n{code}"]
        done = subprocess.run(
            command, env=os.environ | environment, cwd=cwd, text=True, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
