"""Windows that share their work give what a fresh solve of each window gives."""

import math

import numpy as np
import pytest

from polars_const.solvers.quantile import Quantile
from polars_const.solvers.ranges import quantiles
from polars_const.solvers.ranges.bundles import bundled
from polars_const.solvers.ranges.sums import SumTree
from polars_const.solvers.ranges.windows import Windows

ROWS = 600


def windows_of(starts, stops):
    starts, stops = (np.atleast_2d(ends).astype(np.uint32) for ends in (starts, stops))
    return Windows(starts=starts, stops=stops)


def shapes(rows):
    rng, row = np.random.default_rng(0), np.arange(rows)
    cuts = np.sort(rng.integers(rows + 1, size=(6, rows)), axis=0)
    fold_starts = row[::20]
    return {
        "rolling": windows_of((row - 49).clip(0), row + 1),
        "all history": windows_of(0 * row, row),
        "short and long in turn": windows_of((row - rng.choice([0, 1, 8, 200], rows)).clip(0), row),
        "out of fold": windows_of(
            [0 * fold_starts, fold_starts + 20], [fold_starts, 0 * fold_starts + rows]
        ),
        "three random parts": windows_of(cuts[::2], cuts[1::2]),
    }


def targets():
    rng = np.random.default_rng(1)
    return {
        "noise": rng.lognormal(size=ROWS),
        "rising": np.arange(ROWS) - 300.0,
        "three values": rng.choice([-1.0, 0.0, 2.5], ROWS),
        "constant": np.full(ROWS, 0.1),
    }


def weights():
    rng = np.random.default_rng(2)
    return [
        None,
        np.full(ROWS, 0.7),
        rng.integers(1, 4, ROWS) / 10,
        10 ** rng.uniform(-30, 30, ROWS),
    ]


each_shape = pytest.mark.parametrize("windows", shapes(ROWS).values(), ids=shapes(ROWS))


@each_shape
@pytest.mark.parametrize("y", targets().values(), ids=targets())
def test_quantiles_and_their_ties_equal_those_of_copies(windows, y):
    filled = windows.sizes > 0
    for w in weights():
        for q in (1e-20, 0.28, 0.5, 1 - 1e-16):
            shared = np.array(quantiles.intervals(windows, y, w, q))
            fresh = Quantile(q).interval(windows.only(filled).copied(y, w))
            np.testing.assert_array_equal(shared[:, filled], fresh)
            assert np.isnan(shared[:, ~filled]).all()


def test_interpreted_quantiles(interpreted):
    y, w = targets()["noise"][:40], weights()[2][:40]
    for windows in shapes(40).values():
        filled = windows.only(windows.sizes > 0)
        fresh = Quantile().interval(filled.copied(y, w))
        np.testing.assert_array_equal(quantiles.intervals(filled, y, w, 0.5), fresh)


@pytest.mark.parametrize("weight", [0.1, 0.7])
def test_long_windows_keep_their_ties(weight):
    y, stops = np.arange(200_000.0), np.array([100_000, 150_000, 200_000])
    ends = quantiles.intervals(windows_of(0 * stops, stops), y, np.full(len(y), weight), 0.28)
    assert np.array(ends).tolist() == [[27_999, 41_999, 55_999], [28_000, 42_000, 56_000]]


@pytest.mark.parametrize("shape", ["rolling", "all history", "short and long in turn"])
def test_bundles_hold_each_row_only_a_few_times(shape):
    rows = 20_000
    bundles, _ = bundled(shapes(rows)[shape], rows)
    assert bundles.sizes().sum() <= 4 * rows


@each_shape
def test_sums_equal_exact_sums(windows):
    y, w = 1e9 + targets()["noise"], weights()[2]
    sums = SumTree(w, w * y, (y, y)).sums(windows)
    for number in range(0, len(windows), 7):
        parts = zip(windows.starts[:, number], windows.stops[:, number], strict=True)
        rows = [row for start, stop in parts for row in range(start, stop)]
        assert sums.total[number] == pytest.approx(math.fsum(w[rows]), rel=1e-15)
        if rows:
            mean = 1e9 + np.average(y[rows] - 1e9, weights=w[rows])
            assert sums.centre[number] == pytest.approx(mean, rel=1e-15)
            assert [end[number] for end in sums.span] == [y[rows].min(), y[rows].max()]


@each_shape
def test_a_row_outside_a_window_leaves_no_trace(windows):
    y, w = targets()["noise"], weights()[2]
    is_changed = np.arange(ROWS) == 290
    wild_y, wild_w = np.where(is_changed, -1e30, y), np.where(is_changed, 1e30, w)

    def results(y, w):
        sums = SumTree(w, w * y, (y, y)).sums(windows)
        return np.array([sums.total, sums.centre, *quantiles.intervals(windows, y, w, 0.5)])

    before, after, inside = results(y, w), results(wild_y, wild_w), windows.holding(is_changed)
    np.testing.assert_array_equal(after[:, ~inside], before[:, ~inside])
    assert (after[1:, inside] < -1e29).all()
    assert 0 < inside.sum() < len(windows)
