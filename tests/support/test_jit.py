"""When kernels are interpreted and when compiled, and the cache of compiled ones."""

import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from engine_support import each, named, sample
from polars.testing import assert_frame_equal

import polars_const as const
from polars_const.support import jit

# The sums of two groups, by one kernel that calls `compensated_add` in another file.
COMPILED_SUM = """
from polars_const.support import jit
from polars_const.groups.scattered import grouped
import numpy as np
jit.allowance = 0
groups = grouped(np.uint32([0, 1, 1]), 2, np.array([1.0, 2, 3]))
print(groups.sum(np.abs, groups.y))"""


@each(named("mse", "mae", "huber", "gamma", "log_loss", "accuracy", "cross_entropy"))
@pytest.mark.parametrize("folds", [3, const.forward("t", blocks=4)], ids=["random", "forward"])
def test_held_out_constants_agree_both_ways(loss, folds, request):
    rng = np.random.default_rng(0)
    data = sample(loss, rng, 120).with_columns(
        a=pl.Series(rng.integers(4, size=120)).cast(pl.String),
        b=rng.integers(5, size=120) * -(10**15),
        t=pl.int_range(120),
    )
    offset = "offset" if loss.name in ("gamma", "log_loss") else None

    def run():
        given = {"by": ["a", "b"], "weight": "weight", "offset": offset, "folds": folds}
        return const.report(data, "y", loss, pred="pred", **given)

    compiled = run()
    request.getfixturevalue("interpreted")
    assert_frame_equal(run(), compiled, rel_tol=1e-9, abs_tol=1e-14)


def test_heavy_libraries_load_only_when_needed(python):
    code = """
def loaded():
    print(*sorted({"numba", "duckdb", "numpy"} & set(sys.modules)), end=";")
loaded()
small = pl.select(y=pl.int_range(1000) ** 2 % 101, g=pl.int_range(1000) % 10)
const.report(small, "y", "mae", by="g")
loaded()
for _ in range(500):
    const.best_by(small, "y", "mae", by="g")
    if "numba" in sys.modules:
        break
loaded()"""
    assert python(code) == ";numpy;numba numpy;"


def test_a_large_table_is_not_interpreted(python):
    code = """
from polars_const.support import jit
import numpy as np
first = jit.kernel(lambda rows: isinstance(rows[0], np.generic))
jit._compiled = lambda function: lambda rows: "compiled"
print(first(np.zeros(100)), first(np.zeros(200_000)))"""
    assert python(code) == "True compiled"


def test_no_cache_file_is_named_after_an_address():
    """A lambda or a comprehension in a kernel would do that, and every process would compile it."""
    const.report  # noqa: B018 (loads the modules)
    modules = [x for name, x in [*sys.modules.items()] if name.startswith("polars_const.")]
    wrapper = jit.kernel(len).__code__
    found = [x for m in modules for x in vars(m).values() if getattr(x, "__code__", 0) is wrapper]
    assert len(found) > 10
    assert not [x for x in found if b" at 0x" in jit._fingerprint(x.__wrapped__)]


def test_numba_can_be_switched_off(python):
    assert python(COMPILED_SUM, NUMBA_DISABLE_JIT="1") == "[1. 5.]"


@pytest.fixture
def installed(tmp_path):
    """A copy of the package, with no cache. A process in its parent folder imports it."""
    source, copy = Path(const.__file__).parent, tmp_path / "polars_const"
    return shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))


@pytest.mark.slow
def test_a_damaged_or_stale_cache_is_not_used(python, installed):
    def run():
        return python(COMPILED_SUM, cwd=installed.parent, NUMBA_CACHE_DIR=str(installed / "cache"))

    assert run() == "[1. 5.]"
    [index] = installed.rglob("*.nbi")
    index.write_bytes(b"")
    assert run() == "[1. 5.]"
    assert index.stat().st_size
    source = installed / "support/jit.py"
    source.write_text(source.read_text().replace("= total + term", "= total + term + 100"))
    assert run() == "[101. 105.]"


@pytest.mark.slow
def test_kernels_run_where_no_cache_can_be_written(python, installed):
    # A file in place of the cache directory stops root too, which permissions would not.
    blocked = installed / "groups" / "__pycache__"
    blocked.touch()
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    printed = python(f"{COMPILED_SUM}\nprint(const.__file__)", cwd=installed.parent, **homes)
    assert printed == f"[1. 5.]\n{installed / '__init__.py'}"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_kernels_run_on_a_full_disk(python, tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    assert python(full + COMPILED_SUM, NUMBA_CACHE_DIR=str(tmp_path)) == "[1. 5.]"
    assert not [*tmp_path.rglob("*.nbc")]
