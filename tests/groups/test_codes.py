"""Keys as codes: the groups are those of Polars' own `group_by`, whichever way they are found."""

import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_const as const

ROWS = 300_000  # enough for each thread to have a table of its own
n = pl.col("n")
KEYS = {
    "gaps": 3 * n - 1000,
    "wide": n * 10**13 - 10**17,
    "unsigned": n.cast(pl.UInt64) * 10**13 + 2**63,
    "text": pl.format("key {}", n),
    "long text": pl.format("a key that no view can hold {}", n),
    "categories": pl.format("key {}", n).cast(pl.Categorical),
    "floats": pl.when(n % 9 == 0).then(np.nan).otherwise((n % 2 - 0.5) * (n // 4)),
    "lists": pl.concat_list(n % 7, n % 5),
    "structs": pl.struct(a=n % 7, b=pl.when(n % 3 > 0).then(0.5).otherwise(np.nan)),
}


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("count", [50, 200_000])
def test_groups_are_those_of_group_by(kind, count):
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"n": rng.integers(count, size=ROWS), "j": rng.integers(9, size=ROWS)})
    data = data.with_columns(k=pl.when(n % 11 != 5).then(KEYS[kind]), y=pl.int_range(ROWS))
    for by in (["k"], ["j", "k"]):
        expected = data.group_by(by).agg(rows=pl.len().cast(pl.Int64), best=pl.mean("y"))
        found = const.best_by(data, "y", "mse", by=by).select(*by, "rows", "best")
        assert_frame_equal(found, expected.sort(by, nulls_last=True), rel_tol=1e-12)


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt8, pl.Int32, pl.Int64, pl.UInt64])
def test_the_ends_of_an_integer_type_in_interpreted_kernels(dtype, interpreted):
    ends = pl.select(low=dtype.min(), high=dtype.max()).row(0)
    data = pl.DataFrame({"k": pl.Series(ends[::-1], dtype=dtype), "y": [1, 2]})
    found = const.best_by(data, "y", "mse", by="k")
    assert found.select("k", "best").rows() == [(ends[0], 2), (ends[1], 1)]


def test_a_baseline_does_not_keep_the_text_of_its_source():
    data = pl.select(k=pl.format("a key that no view can hold {}", pl.int_range(ROWS) % 3), y=1)
    base = const.fit(data, "y", "mse", by="k")
    assert len(pickle.dumps(base)) < 5000
    buffers = base.table["k"].to_arrow(compat_level=pl.CompatLevel.newest()).buffers()
    assert sum(buffer.size for buffer in buffers if buffer) < 5000


def test_python_objects_are_refused():
    data = pl.DataFrame({"k": pl.Series([object()], dtype=pl.Object), "y": 1})
    with pytest.raises(ValueError, match="got Python objects"):
        const.best_by(data, "y", "mse", by="k")
