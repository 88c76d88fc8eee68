"""A scan taken in batches, and from disk, gives what the same rows give in memory."""

import os
import subprocess
import sys
import tracemalloc

import polars as pl
import pytest

import polars_const as const
from polars_const.catalogue import examples
from polars_const.groups import columns, runs
from polars_const.support import threads
from polars_const.tables import reading

BATCH = 50


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """A scan of a hundred rows goes to disk, and takes every path that a huge one does."""
    monkeypatch.setattr(reading, "BATCH_ROWS", BATCH)
    monkeypatch.setattr(columns, "HELD", BATCH)
    monkeypatch.setattr(columns, "PIECE", 16)
    monkeypatch.setattr(runs, "BLOCK", 32)
    monkeypatch.setattr(runs, "LARGE", 64)


@pytest.fixture
def scan(tmp_path):
    def saved(frame):
        frame.write_parquet(tmp_path / "rows.parquet", row_group_size=16)
        return pl.scan_parquet(tmp_path / "rows.parquet")

    return saved


def test_every_loss_fits_the_same(loss, scan, sample, assert_close):
    data, options = sample(loss), {"by": ["a", "b"], "weight": "w"}
    found, expected = (const.fit(frame, "y", loss, **options) for frame in (scan(data), data))
    tolerance = 1e-6 if loss.name == "convex" else 1e-9
    assert_close(found.table, expected.table, rel_tol=tolerance, abs_tol=1e-15)


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        (const.loss("rmse"), {"weight": "w", "cluster": "b"}),
        (const.loss("poisson"), {"folds": "fold"}),
        (const.loss("mae"), {"weight": "w"}),
        (const.loss("max_error"), {"weight": "w"}),
        (const.loss("lp", p=3), {"folds": 2}),
        (const.loss("trimmed", trim=0.2), {"folds": 2}),
        (const.loss("accuracy"), {}),
        (const.loss("cross_entropy"), {"weight": "w", "prior": 2}),
    ],
    ids=str,
)
def test_held_out_figures_are_the_same(loss, options, scan, sample, assert_close):
    data = sample(loss).with_columns(pl.col("a").cast(pl.Categorical))
    data = data.with_columns(p=const.fit(data, "y", loss, by="b", prior=5).predict(data))

    def results(frame):
        constants = const.out_of_fold(frame, "y", loss, by=["a", "b"], **options)
        report = const.report(frame, "y", loss, pred="p", by="a", segments="fold", **options)
        return constants, report

    for found, expected in zip(results(scan(data)), results(data), strict=True):
        assert_close(found, expected, abs_tol=1e-14)


def test_training_rows_may_be_a_scan_of_temporal_targets(scan, sample, assert_close):
    data = sample(const.loss("mse")).with_columns((pl.col("y") * 50).cast(pl.Duration("ms")))

    def results(frame):
        base = const.fit(frame, "y", "mse", by=["a", "b"], prior="auto")
        table = const.report(frame, "y", "mse", by="a", train=frame.clone())
        return base.table, base.predict(frame), table

    for found, expected in zip(results(scan(data)), results(data), strict=True):
        assert_close(found, expected)


@pytest.mark.parametrize("name", ["mse", "mae", "zero_one"])
def test_time_bins_and_training_rows_work_on_scans(name, scan, sample, assert_close):
    data = sample(const.loss(name)).with_columns(
        x=pl.int_range(pl.len()) % 13, p=pl.col("y").shift()
    )
    options = {"by": ["a", const.bins("x", 3)], "weight": "w", "folds": const.forward("fold")}

    def results(frame):
        yield const.best_by(frame, "y", name, by=options["by"], weight="w")
        yield const.report(
            frame,
            "y",
            name,
            pred={"p": "p", "array": data["p"].reverse()},
            train=frame.drop("fold"),
            segments="b",
            **options,
        )
        yield const.rank_keys(frame, "y", name, ["a", "b"], folds=options["folds"]).sort("key")
        yield const.fit(frame, "y", name, prior="auto", **options).predict(frame)

    for found, expected in zip(results(scan(data)), results(data), strict=True):
        assert_close(found, expected, abs_tol=1e-14)


@pytest.mark.slow
@threads.alone()  # or the peak would depend on how the threads' work overlaps
@pytest.mark.parametrize("name", ["mse", "mae", "huber", "trimmed", "mape"])
def test_no_array_of_a_long_scan_is_held_in_memory(name, monkeypatch):
    rows, piece = 1_000_000, 4096
    for module, constant, value in [
        (reading, "BATCH_ROWS", 5 * piece), (columns, "HELD", 5 * piece), (columns, "PIECE", piece),
        (runs, "BLOCK", piece), (runs, "LARGE", 2 * piece),
    ]:  # fmt: skip
        monkeypatch.setattr(module, constant, value)
    row = pl.int_range(rows)
    data = pl.select(g=row % 97, y=row.sin() + 2, w=row % 3 + 1, p=2.0).lazy()
    loss = next(loss for loss in examples() if loss.name == name)
    const.report(data.head(6 * piece), "y", loss, pred="p", by="g", weight="w")  # compiles
    tracemalloc.start()
    const.report(data, "y", loss, pred="p", by="g", weight="w")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * rows  # the size of one column of codes


@pytest.mark.parametrize(
    "call",
    [
        lambda scan: const.report(scan, "y", ["mae", "mse"], by="g"),
        lambda scan: const.rank_keys(scan, "y", "mse", ["g", "x"]),
    ],
)
def test_a_scan_is_run_once(call):
    calls, row = [], pl.int_range(4 * BATCH)
    data = pl.select(g=row % 7, x=row / 3, y=row)
    call(data.lazy().map_batches(lambda frame: calls.append(len(frame)) or frame))
    assert sum(calls) == len(data)


def test_a_query_that_changes_its_order_cannot_leak_a_target():
    # Every group has one row, so any skill would come from a row seeing itself.
    data = pl.select(g=pl.int_range(4 * BATCH), y=pl.int_range(4 * BATCH) ** 2)
    shuffled = data.lazy().map_batches(lambda frame: frame.sample(fraction=1, shuffle=True))
    line = const.report(shuffled, "y", "mae", by="g", prior=0).row(0, named=True)
    assert (line["skill"], line["fallback_rows"]) == (0, data.height)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("terminal", "quiet"), [(True, 0), (True, 600), (False, 0)])
def test_progress_shows_for_long_work_on_a_terminal(terminal, quiet):
    script = f"""
import polars as pl, polars_const as const
from polars_const.support import progress
from polars_const.tables import reading
reading.BATCH_ROWS, progress.QUIET_SECONDS = 2, {quiet}
const.fit(pl.LazyFrame({{"y": range(60)}}), "y", "mse")
import sys; print("end", file=sys.stderr)
"""
    screen, stderr = os.openpty() if terminal else os.pipe()
    env = {**os.environ, "TERM": "xterm"}
    stdout = subprocess.check_output([sys.executable, "-c", script], stderr=stderr, env=env)
    shown = b""
    while b"end" not in shown:
        shown += os.read(screen, 1 << 16)
    os.close(screen)
    os.close(stderr)
    assert stdout == b""
    assert (b"Reading" in shown) == (terminal and not quiet)
