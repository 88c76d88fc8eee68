"""A report's means and coverage, and when the verdict says that a model runs high or low."""

import numpy as np
import polars as pl
import pytest

import polars_const as const


@pytest.fixture
def skewed():
    """A skewed target, with its true mean and its true median."""
    rng, rows = np.random.default_rng(0), 3000
    median = rng.lognormal(sigma=0.7, size=rows)
    data = pl.DataFrame({"y": median * rng.lognormal(size=rows), "median": median})
    data = data.with_columns(mean=median * np.exp(0.5), w=rng.uniform(0.5, 2, rows))
    return data.with_columns(s=np.arange(rows) % 3)


def test_means_and_coverage_are_weighted(skewed):
    table = const.report(skewed, "y", "mae", pred="median", weight="w", segments="s")
    columns = {"actual": pl.col("y"), "predicted": pl.col("median")}
    columns["coverage"] = pl.col("y") <= pl.col("median")
    means = {name: (value * pl.col("w")).sum() / pl.sum("w") for name, value in columns.items()}
    segments = skewed.group_by("s").agg(**means).sort("s").drop("s")
    expected = pl.concat([skewed.select(**means), segments])
    assert table[[*columns]].to_numpy() == pytest.approx(expected.to_numpy())


@pytest.mark.parametrize(
    ("loss", "pred", "factor", "bias"),
    [
        ("mse", "mean", 1, None),
        ("mse", "mean", 0.73, "low"),
        ("poisson", "mean", 1.3, "high"),
        ("mae", "median", 1, None),  # although its mean is far below the target's
        ("mae", "median", 0.73, "low"),
        ("mae", "mean", 1, "high"),
    ],
)
def test_a_model_runs_high_or_low_by_what_its_loss_asks_for(skewed, loss, pred, factor, bias):
    table = const.report(skewed, "y", loss, pred={"m": skewed[pred] * factor})
    assert table["bias"].item() == bias
    said = [x for x in const.verdict(table).findings if "more than noise" in x]
    assert [x.split()[2] for x in said] == ([bias] if bias else [])
    assert all(x.endswith("where 50% should be.") == (loss == "mae") for x in said)


def test_a_bias_alone_fails_no_model(skewed):
    verdict = const.verdict(const.report(skewed, "y", "mse", pred={"m": skewed["y"] * 0.73}))
    assert verdict.findings[1].endswith("(-27.0%).")
    assert verdict.passed


def test_ties_count_for_a_quantile():
    y = pl.Series([0, 0, 0, 0, 1] * 100)
    table = const.report(pl.DataFrame({"y": y, "p": 0}), "y", "mae", pred="p")
    assert table.select("coverage", "bias").row(0) == (pytest.approx(0.8), None)


@pytest.mark.parametrize("how", [{"cluster": "day"}, {"folds": const.forward("day", window=None)}])
def test_errors_that_a_day_shares_are_noise(how):
    rng, day = np.random.default_rng(4), np.arange(25).repeat(200)
    shocks = rng.normal(size=25)
    known = rng.normal(size=len(day))
    data = pl.DataFrame({"day": day, "y": known + (shocks - shocks.mean() + 0.2)[day], "p": known})
    assert const.report(data, "y", "mse", pred="p")["bias"].item() == "low"
    assert const.report(data, "y", "mse", pred="p", **how)["bias"].item() is None
    assert const.report(data, "y", "mse", pred={"m": known - 2}, **how)["bias"].item() == "low"


def test_times_have_a_coverage_but_no_means_and_labels_have_neither():
    data = pl.select(y=pl.int_range(100).cast(pl.Date), label=pl.int_range(100) % 2)
    early = const.report(data, "y", "mae", pred={"m": data["y"].dt.offset_by("-1d")})
    assert early.select("actual", "predicted", "coverage", "bias").row(0) == (None, None, 0, "low")
    labels = const.report(data, "label", "accuracy", pred={"m": data["label"]})
    assert labels.select("actual", "predicted", "coverage", "bias").row(0) == (None,) * 4
