"""Numbers and times as keys."""

import math
from datetime import date

import numpy as np
import polars as pl
import pytest

import polars_const as const


def test_bins_are_fitted_once_and_kept(tmp_path):
    rng = np.random.default_rng(2)

    def draw(low):
        x = rng.uniform(low, 10, 2000)
        return pl.DataFrame({"x": x, "y": x + rng.normal(size=2000)})

    train, test, key = draw(0), draw(5), const.bins("x", 10)
    const.fit(train, "y", "mse", by=key, prior=0).save(tmp_path / "base")
    base = const.load(tmp_path / "base")
    assert base.table["rows"].to_list() == [200] * 10
    assert (base.predict(test) - test["x"]).abs().max() < 0.8
    for fitted in (train, base):
        table = const.report(test, "y", "mse", by=key, segments=key, train=fitted, prior=0)
        assert table["skill"][0] > 0.8
        assert set(table["x"][1:]) < set(base.table["x"])


@pytest.mark.parametrize(
    ("x", "edges", "expected"),
    [
        ([1, 2, 3, 100], [2, 10], {"(-inf, 2]": 2, "(2, 10]": 1, "(10, inf)": 1}),
        ([1.0, math.inf, None, math.nan], [1], {"(-inf, 1]": 1, "(1, inf)": 1, None: 2}),
        ([0] * 8 + [1, 2], 4, {"(-inf, 0]": 8, "(0, inf)": 2}),
        ([1, 2] + [9] * 8, 4, {"(-inf, 2]": 2, "(2, inf)": 8}),
        ([-2, -1, *[0] * 36, 1, 2], 10, {"(-inf, -1]": 2, "(-1, 0]": 36, "(0, inf)": 2}),
        ([12345.69], [12345.67], {"(12345.67, inf)": 1}),
        ([1, 3], [-np.inf, 2, np.inf], {"(-inf, 2]": 1, "(2, inf)": 1}),
        (
            [100000.1, 100000.4, 100000.6, 100000.9],
            2,
            {"(-inf, 100000.4]": 2, "(100000.4, inf)": 2},
        ),
        (pl.Series([0.1, 0.7], dtype=pl.Float16), [0.1], {"(-inf, 0.1]": 1, "(0.1, inf)": 1}),
        ([1.0, 2, 3, 4, *[math.inf] * 4], 2, {"(-inf, 4]": 4, "(4, inf)": 4}),
        ([*[-math.inf] * 4, 1.5, 2, 3, 4], 2, {"(-inf, 1]": 4, "(1, inf)": 4}),
        (
            pl.Series([-math.inf, 0, math.inf], dtype=pl.Float32),
            3,
            {"(-inf, -1]": 1, "(-1, 0]": 1, "(0, inf)": 1},
        ),
        ([math.inf, math.inf], 2, {"(-inf, inf)": 2}),
        ([7, 7], 3, {"(-inf, inf)": 2}),
        (
            [1 / 3, 0.3333334, 1],
            3,
            {"(-inf, 0.33333334]": 1, "(0.33333334, 0.333334]": 1, "(0.333334, inf)": 1},
        ),
        (pl.Series([0.1, 0.7, 0.9], dtype=pl.Float32), [0.1], {"(-inf, 0.1]": 1, "(0.1, inf)": 2}),
        (
            [date(2020, 1, 1), date(2021, 1, 1)],
            2,
            {"(-inf, 2020-01-01]": 1, "(2020-01-01, inf)": 1},
        ),
    ],
)
def test_ranges_are_readable_and_in_order(x, edges, expected):
    table = const.best_by(pl.DataFrame({"x": x, "y": 0}), "y", "mse", by=const.bins("x", edges))
    assert table.select("x", "rows").rows() == [*expected.items()]


def test_edges_ignore_the_weights_and_the_targets():
    data = pl.DataFrame({"x": [1, 2, 3, 4], "y": [None, 1, 1, 1], "w": [5, 1, 1, 1]})
    table = const.fit(data, "y", "mse", by=const.bins("x", 2), weight="w").table
    assert table.select("x", "rows").rows() == [("(-inf, 2]", 1), ("(2, inf)", 2)]


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e7])
def test_every_label_is_true_of_its_rows(dtype, scale):
    x = pl.Series(np.random.default_rng(0).normal(50, 1, 3000).round(4) * scale).cast(dtype)
    data = pl.DataFrame({"x": x, "y": x.cast(pl.String).cast(float)})
    ends = const.best_by(data, "y", "pinball", q=[0, 1], by=const.bins("x", 50))
    assert len(ends) == 100
    for label, value in ends.select("x", "best").rows():
        low, high = map(float, label[1:-1].split(", "))
        assert low < value <= high
