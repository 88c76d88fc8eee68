"""The confidence interval of `best_by`, against the test that defines it, written as a loop."""

from datetime import datetime, timedelta
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest
from engine_support import CATALOGUE, each

import polars_const as const

Z = NormalDist().inv_cdf(0.975)
NO_INTERVAL = {"max_error", "trimmed", "winsorized", "zero_one", "accuracy", "cost"}
NO_INTERVAL |= {"cross_entropy", "gini"}
PULLS = {
    "mse": lambda y, c: y - c,
    "poisson": lambda y, c: y - c,
    "log_loss": lambda y, c: y - c,
    "huber:delta=1": lambda y, c: np.clip(y - c, -1, 1),
    "lp:p=3": lambda y, c: (y - c) * np.abs(y - c),
    "mae": lambda y, c: np.sign(y - c),
    "mape": lambda y, c: np.sign(y - c),
    "pinball:q=0.8": lambda y, c: (y > c) - 0.2,
}
LOSSES = ["mse", "poisson", "log_loss", "mae", "mape"]
LOSSES += [const.loss("huber", delta=1), const.loss("lp", p=3), const.loss("pinball", q=0.8)]


def intervals(data, loss, **options):
    return const.best_by(data, "y", loss, **{"confidence": 0.95} | options)


def is_rejected(name, y, w, c, side):
    """Whether c lies too far to one side: above for 1, and below for -1."""
    if name == "mape":
        w = w / np.abs(y)
    if name in ("mae", "mape", "pinball:q=0.8"):
        far = side * np.inf
    elif name == "log_loss":
        far = max(side, 0)
    else:
        far = 2 * (y.max() if side > 0 else y.min()) - np.average(y, weights=w)
    pulls = side * np.append(w, (w**2).sum() / w.sum()) * PULLS[name](np.append(y, far), c)
    total, squares, cubes = ((pulls**power).sum() for power in (1, 2, 3))
    return total + Z * np.sqrt(squares) + (Z**2 - 1) * cubes / (3 * squares) < 0


@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("weight", [None, "w"])
def test_each_end_is_where_the_test_starts_to_reject(loss, weight):
    rng = np.random.default_rng(0)
    y = rng.lognormal(size=300)
    data = pl.DataFrame({"y": y, "w": rng.uniform(0.2, 3, 300), "g": rng.integers(3, size=300)})
    if loss == "log_loss":
        data = data.with_columns(y=(pl.col("y") > 2).cast(float))
    table = intervals(data, loss, by="g", weight=weight)
    for group, lower, upper in table["g", "lower", "upper"].rows():
        rows = data.filter(g=group)
        w = rows["w"].to_numpy() if weight else np.ones(len(rows))
        step = 1e-4 * (upper - lower)
        for side, end in ((-1, lower), (1, upper)):
            assert is_rejected(str(loss), rows["y"].to_numpy(), w, end + side * step, side)
            assert not is_rejected(str(loss), rows["y"].to_numpy(), w, end - side * step, side)


@pytest.mark.parametrize(
    ("loss", "size", "truth", "least"),
    [
        ("mae", 8, np.log(2), 0.93),
        (const.loss("pinball", q=0.9), 60, np.log(10), 0.93),
        ("log_loss", 5, np.exp(-2), 0.93),
        ("log_loss", 100, np.exp(-2), 0.93),
        ("mse", 30, 1, 0.91),
    ],
    ids=str,
)
@pytest.mark.parametrize("weight", [None, "w"])
def test_intervals_cover_the_truth(loss, size, truth, least, weight):
    rng = np.random.default_rng(1)
    rows = 1000 * size
    y = rng.exponential(size=rows)
    data = pl.DataFrame({"y": y > 2 if loss == "log_loss" else y, "w": rng.lognormal(size=rows)})
    table = intervals(data.with_columns(g=np.arange(rows) // size), loss, by="g", weight=weight)
    assert len(table.filter(pl.lit(truth).is_between("lower", "upper"))) >= least * 1000


@each(CATALOGUE)
def test_every_loss_has_an_interval_around_its_constant_or_has_nulls(loss):
    labels = ["ash", "elm", "oak"] * 20
    y = labels if loss.definition.on_labels else np.linspace(0.05, 0.95, 60) ** 2
    row = intervals(pl.DataFrame({"y": y}), loss).row(0, named=True)
    if loss.name in NO_INTERVAL:
        assert (row["lower"], row["upper"]) == (None, None)
    else:
        assert 0 < row["lower"] < row["best"] < row["upper"] < 1


def test_small_empty_level_and_damaged_groups():
    groups = {
        "empty": [None],
        "level": [0.0] * 40,
        "nan": [float("nan"), *np.linspace(0, 1, 40)],
        "small": [0.0, 1.0],
    }
    data = pl.DataFrame({"g": list(groups), "y": list(groups.values())}).explode("y")
    table = intervals(data, ["mse", "mae", "log_loss"], by="g")
    ends = {(g, loss): ends for g, loss, *ends in table["g", "loss", "lower", "upper"].rows()}
    assert ends.pop(("small", "mae")) == [-np.inf, np.inf]
    assert ends.pop(("small", "log_loss")) == [0, 1]
    assert ends.pop(("level", "mae")) == [0, 0]
    assert ends.pop(("level", "log_loss")) == [0, pytest.approx(0.09, abs=0.01)]
    assert all(pair == [None, None] for pair in ends.values())
    assert intervals(data.clear(), "mse").row(0)[-2:] == (None, None)


@pytest.mark.parametrize("loss", ["mse", const.loss("expectile", q=0.3), const.loss("lp", p=40)])
def test_each_group_has_its_own_scale(loss):
    y = np.random.default_rng(0).lognormal(size=50)
    scales = np.array([1e-150, 1, 1e150])
    data = pl.DataFrame({"g": scales.repeat(50), "y": np.outer(scales, y).ravel()})
    ends = intervals(data, loss, by="g", weight="g")["lower", "upper"].to_numpy() / scales[:, None]
    assert ends == pytest.approx(ends[[1, 1, 1]], rel=1e-6)


def test_the_interval_of_a_time_is_of_times():
    start = datetime(2024, 1, 1)
    data = pl.DataFrame({"y": [start + timedelta(day) for day in range(1, 100)]})
    assert intervals(data, "mae").row(0)[-2:] == (start + timedelta(40), start + timedelta(60))
    assert intervals(data.head(2), ["mae", "zero_one"])["upper"].to_list() == [None, None]


def test_more_confidence_gives_a_wider_interval():
    data = pl.DataFrame({"y": np.random.default_rng(0).lognormal(size=200)})
    levels = 0.1, 0.5, 0.95, 0.9999
    table = pl.concat(intervals(data, "mse", confidence=level) for level in levels)
    assert (table["upper"].diff() > 0).all()
    assert (table["lower"].diff() < 0).all()


@pytest.mark.parametrize("confidence", [0, 1, 95, "0.95", float("nan")])
def test_a_confidence_that_is_no_share_is_refused(confidence):
    with pytest.raises(ValueError, match="confidence must be between 0 and 1"):
        intervals(pl.DataFrame({"y": [1]}), "mse", confidence=confidence)
