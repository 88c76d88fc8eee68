"""What only the Polars kernels can get wrong: threads, and their own arithmetic."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_const as const
from polars_const.groups import columns, runs
from polars_const.per_group import batch
from polars_const.solvers import elementary, rules, tally


def test_exp_and_log_match_numpy():
    rng = np.random.default_rng(0)
    x = np.concatenate([-(10 ** rng.uniform(-300, 2.8, 1000)), rng.uniform(-40, 1, 1000), [0]])
    got = [elementary.exp(value) for value in x]
    np.testing.assert_allclose(got, np.c_[np.exp(x), np.expm1(x)], rtol=1e-15)
    x = np.concatenate([10 ** rng.uniform(-300, 300, 1000), rng.uniform(0.5, 2, 1000), [1]])
    np.testing.assert_allclose([elementary.log(value) for value in x], np.log(x), rtol=1e-15)
    assert elementary.exp(-np.inf) == (0, -1)


@pytest.fixture(scope="module")
def mixed():
    """A group that the threads share, between many that they take in blocks."""
    rng = np.random.default_rng(1)
    sizes = [*rng.integers(1, 200, 1000), runs.LARGE + 12_345, *rng.integers(1, 200, 1000)]
    key = np.repeat(np.arange(len(sizes)), sizes)
    y, w = rng.lognormal(size=len(key)), rng.uniform(0.1, 2, len(key))
    return pl.DataFrame({"g": key, "y": y, "w": w, "label": rng.integers(-3, 4, len(key))})


VERBS = {
    "mean": const.best("y", "mse", weight="w"),
    "median": const.best("y", "mae"),
    "quantile": const.best("y", "pinball", q=0.9, weight="w"),
    "huber": const.score("y", "huber", delta=1, weight="w"),
    "lp": const.score("y", "lp", p=3),
    "trimmed": const.score("y", "trimmed", trim=0.1, weight="w"),
    "gini": const.score("label", "gini", weight="w"),
}


def test_a_shared_group_gets_the_result_that_one_thread_gives(mixed, monkeypatch):
    shared = mixed.group_by("g", maintain_order=True).agg(**VERBS)
    monkeypatch.setattr(runs, "LARGE", len(mixed))
    alone = mixed.group_by("g", maintain_order=True).agg(**VERBS)
    np.testing.assert_allclose(shared.to_numpy(), alone.to_numpy(), rtol=1e-12)


def test_a_heavy_row_that_the_sample_misses_is_still_the_median():
    size = 2 * runs.LARGE
    rows = pl.DataFrame({"y": np.arange(size), "w": np.where(np.arange(size) == 7, 1e9, 1)})
    assert rows.select(const.best("y", "mae", weight="w")).item() == 7


def test_users_threads_can_call_at_once(mixed):
    def run(engine):
        return mixed.lazy().group_by("g").agg(**VERBS).sort("g").collect(engine=engine).to_numpy()

    expected = run("in-memory")
    with ThreadPoolExecutor(6) as pool:
        for result in pool.map(run, ["in-memory", "streaming"] * 3):
            np.testing.assert_allclose(result, expected, rtol=1e-11)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_a_window_forgets_the_rows_that_left_it(engine):
    y = [1e150, 3e133, 7e100, 1e50, 1e17, 0.1, 0.1, 0.1, 0.1, 0.1]
    rows = pl.LazyFrame({"y": y}).with_row_index().rolling("index", period="3i")
    assert rows.agg(const.best("y", "mse")).collect(engine=engine)["y"][-3:].to_list() == [0.1] * 3


@pytest.mark.parametrize("threads", [1, 3])
def test_kernels_keep_to_polars_max_threads(threads, python):
    code = """
import threading
pl.select(y=pl.int_range(3_000_000)).select(const.best("y", "mae"))
print(sum(thread.name.startswith("polars_const") for thread in threading.enumerate()))"""
    assert int(python(code, POLARS_MAX_THREADS=str(threads))) <= threads - 1


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize(
    "verb",
    [
        const.best("y", "mae", weight=2),
        const.score("y", "huber", pl.col("y").mean(), delta=1),
        const.skill("y", "mae", 1, baseline=const.best("y", "mse"), weight="w"),
        const.best("time", "mae", weight="w"),
        const.interval("time", "mae"),
        const.skill("time", "trimmed", "time", trim=0.1),
        const.skill("label", "gini", const.best("label", "gini")),
        const.best(pl.col("y").filter(pl.col("w") > 1), "mae"),
    ],
)
def test_python_is_not_called_for_each_group(mixed, verb, engine, monkeypatch):
    calls, solve = [], batch.run
    monkeypatch.setattr(batch, "run", lambda *given: calls.append(1) or solve(*given))
    rows = mixed.head(50_000).with_columns(time=pl.duration(seconds="y")).lazy()
    assert rows.group_by("g").agg(verb).collect(engine=engine).height > 400
    assert 0 < len(calls) < 20


@pytest.mark.parametrize("weight", [None, "w", "tenths"])
@pytest.mark.parametrize("size", [5, 100, 1000, runs.LARGE + 10_000])
def test_levels_that_share_a_selection_equal_each_level_alone(weight, size):
    rng, rows = np.random.default_rng(2), max(size, 40_000)
    group = np.arange(rows) // size
    y = rng.normal(size=rows) * 10.0 ** (group % 4)
    data = pl.DataFrame({"g": group, "y": np.where(group % 3 == 1, y, y.round(1)), "tenths": 0.1})
    data = data.with_columns(w=rng.integers(1, 4, rows))
    levels = [0.9, 0.001, 0.1, 0.25, 0.28, 0.5, 0.5, 0.75, 1]
    together = data.group_by("g").agg(const.best("y", "pinball", q=levels, weight=weight)).sort("g")
    table = const.best_by(data, "y", "pinball", q=levels, by="g", weight=weight)
    for index, q in enumerate(levels):
        best = const.best("y", "pinball", q=q, weight=weight)
        score = const.score("y", "pinball", best, q=q, weight=weight)
        alone = data.group_by("g").agg(best=best, score=score).sort("g")
        assert together["y"].list.get(index).equals(alone["best"])
        own = table[index :: len(levels)]
        assert own["best"].equals(alone["best"])
        np.testing.assert_allclose(own["score"], alone["score"], rtol=1e-12)


@pytest.mark.parametrize("sorted_rows", [16, 17, 18, 600])
def test_rows_in_key_order_give_the_results_of_shuffled_ones(sorted_rows, monkeypatch):
    """The order breaks at the edge of a piece, within one, or never. Group 3 has no y."""
    monkeypatch.setattr(columns, "PIECE", 16)
    rng = np.random.default_rng(4)
    data = pl.DataFrame({"g": rng.integers(9, size=600), "y": rng.normal(size=600), "w": 1e-6})
    data = data.with_columns(pl.when(pl.col("g") != 3).then("y")).sort("y", nulls_last=True)
    partly = pl.concat([data[:sorted_rows].sort("g"), data[sorted_rows:].sort("g")])
    found, expected = (
        const.best_by(x, "y", ["mse", "mae", "max_error"], by="g", weight="w")
        for x in (partly, data)
    )
    assert_frame_equal(found, expected, rel_tol=1e-13, abs_tol=0)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_an_argument_that_draws_random_numbers_is_read_once(engine):
    rows = pl.LazyFrame({"y": pl.Series([1000] + [100_000] * 99, dtype=pl.Duration("ms"))})
    best = const.best(pl.col("y").sample(fraction=1, with_replacement=True), "mae")
    found = {rows.select(best).collect(engine=engine).item().total_seconds() for _ in range(30)}
    assert found == {100}


@pytest.mark.parametrize("weight", [None, 0.1, 1e308, 1e-320])
@pytest.mark.parametrize("loss", ["accuracy", "gini"])
def test_labels_tallied_in_place_equal_those_of_sorted_runs(loss, weight, monkeypatch):
    """Group 3 has no y, group 4 lacks a label, and the weights' sums may overflow."""
    rng = np.random.default_rng(5)
    data = pl.DataFrame({"g": rng.integers(9, size=400), "y": rng.integers(4, size=400)})
    skipped = (pl.col("g") == 3) | ((pl.col("g") == 4) & (pl.col("y") == 0))
    data = data.with_columns(pl.when(~skipped).then("y"), w=pl.lit(weight, pl.Float64))

    def solved():
        table = const.best_by(data, "y", loss, by="g", weight="w" if weight else None)
        return table.with_columns(pl.col("best").map.entries()) if loss == "gini" else table

    in_place = solved()
    monkeypatch.setattr(tally, "MOST_PAIRS", 0)
    assert_frame_equal(in_place, solved(), rel_tol=1e-13, abs_tol=0)
    assert in_place["rows"].sum() == data["y"].count()


@pytest.mark.parametrize("rows", [slice(0, 50), slice(3, 45), slice(11, 12), slice(0, 0)], ids=str)
def test_arrays_read_from_a_series_keep_its_offset_and_chunks(rows):
    whole = pl.Series([None if row % 3 == 2 else float(row) for row in range(50)])
    for column in (whole[rows], pl.concat([whole[:20], whole[20:]], rechunk=False)[rows]):
        present = rules.as_mask(column.is_not_null())
        assert present.tolist() == [value is not None for value in column]
        assert rules.floats_ignoring_nulls(column)[present].tolist() == list(column.drop_nulls())
    assert rules.as_mask(whole.is_null()[rows]).tolist() == whole.is_null()[rows].to_list()
