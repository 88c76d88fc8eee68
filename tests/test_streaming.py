"""A scan taken in batches and buckets gives what the same rows give in memory."""

import io
import os
import subprocess
import sys

import polars as pl
import pytest
from test_baselines import assert_close, every_loss, sample

import polars_const as const
from polars_const.baselines import rows

BATCH = 50


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(rows, "BATCH_ROWS", BATCH)


@pytest.fixture
def scan(tmp_path):
    def saved(frame):
        frame.write_parquet(tmp_path / "rows.parquet", row_group_size=16)
        return pl.scan_parquet(tmp_path / "rows.parquet")

    return saved


@every_loss
def test_every_loss_fits_the_same(loss, scan):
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
def test_held_out_figures_are_the_same(loss, options, scan):
    data = sample(loss).with_columns(pl.col("a").cast(pl.Categorical))
    data = data.with_columns(p=const.fit(data, "y", loss, by="b", prior=5).predict(data))

    def results(frame):
        constants = const.out_of_fold(frame, "y", loss, by=["a", "b"], **options)
        report = const.report(frame, "y", loss, pred="p", by="a", segments="fold", **options)
        return constants, report

    for found, expected in zip(results(scan(data)), results(data), strict=True):
        assert_close(found, expected, abs_tol=1e-14)


def test_training_rows_may_be_a_scan_of_temporal_targets(scan):
    data = sample(const.loss("mse")).with_columns((pl.col("y") * 50).cast(pl.Duration("ms")))

    def results(frame):
        base = const.fit(frame, "y", "mse", by=["a", "b"], prior="auto")
        return base.table, base.predict(frame), const.report(frame, "y", "mse", by="a", train=frame)

    for found, expected in zip(results(scan(data)), results(data), strict=True):
        assert_close(found, expected)


@pytest.fixture
def pieces(monkeypatch):
    """The size and columns of every bucket that is loaded."""
    seen, buckets = [], rows.Rows.buckets

    def watched(self, *args):
        for bucket in buckets(self, *args):
            seen.append(bucket.collect())
            yield bucket

    monkeypatch.setattr(rows.Rows, "buckets", watched)
    return seen


@pytest.mark.parametrize("name", ["mse", "max_error", "zero_one"])
def test_streaming_losses_hold_only_summaries(name, scan, pieces):
    data = pl.select(g=pl.int_range(10 * BATCH) % 2, y=pl.int_range(10 * BATCH) % 4)
    const.report(scan(data), "y", name, by="g")
    assert 0 < max(map(len, pieces)) <= 2 * 5 * 2


def test_a_parent_is_fitted_only_when_needed_and_on_its_own_columns(scan, pieces):
    index = pl.int_range(10 * BATCH)
    data = pl.select(g=index // 2, y=pl.when(index > 1).then(index), w=1.0, other=0)
    base = const.fit(scan(data), "y", "mae", by="g", weight="w")
    assert base.table.height == 5 * BATCH
    assert base.predict(pl.DataFrame({"g": [1]})).item() == 2.5
    assert max(map(len, pieces)) < 2 * BATCH
    assert base.predict(pl.DataFrame({"g": [-1]})).item() == data["y"].median()
    assert (pieces[-1].height, pieces[-1].columns) == (data.height, ["y", "w"])


def test_a_bucket_reads_only_its_own_part_of_the_temporary_file(monkeypatch, tmp_path):
    class Metered(io.FileIO):
        taken = 0

        def read(self, size=-1):
            data = super().read(size)
            self.taken += len(data)
            return data

    file = Metered(tmp_path / "spill", "w+")
    monkeypatch.setattr(rows.tempfile, "TemporaryFile", lambda: file)
    data = pl.select(g=pl.int_range(10 * BATCH), y=1)
    assert const.fit(data.lazy(), "y", "mae", by="g").table.height == data.height
    assert file.taken == (tmp_path / "spill").stat().st_size


def test_class_shares_are_scored_a_few_rows_at_a_time(monkeypatch):
    data = sample(const.loss("gini"), rows=BATCH)
    found = const.report(data, "y", "gini", by="a", segments="fold")
    assert [len(part.collect()) for part in rows.Rows.held(data).sliced(3).read()] == [17, 17, 16]
    monkeypatch.undo()
    assert_close(found, const.report(data, "y", "gini", by="a", segments="fold"), abs_tol=1e-14)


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
from polars_const import baselines, progress
baselines.rows.BATCH_ROWS, progress.QUIET_SECONDS = 2, {quiet}
const.fit(pl.LazyFrame({{"y": range(6)}}), "y", "mse")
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
    assert (b"Summarising" in shown) == (terminal and not quiet)
