"""A verdict's sentences and gate, and seeded simulations of how often it is wrong."""

import math

import numpy as np
import polars as pl
import pytest
from scipy import stats

import polars_const as const
from polars_const.baselines.interval import margin, student


def models(rows=200):
    rng, g = np.random.default_rng(0), np.arange(rows) % 4
    y = 10 * g + rng.normal(size=rows)
    frame = pl.DataFrame({"g": g, "y": y, "day": np.arange(rows) // 20, "bad": 10.0 * g + 3})
    return frame.with_columns(good=(y + 10 * g) / 2, same=10 * g + rng.normal(0, 0.15, rows))


def report(data=None, loss="mse", **options):
    return const.report(models() if data is None else data, "y", loss, **{"by": "g"} | options)


@pytest.mark.parametrize("tail", [0.25, 0.025, 0.025 / 200, 1e-7])
@pytest.mark.parametrize("degrees", [19, 29, 10**6])
def test_student_equals_scipy(tail, degrees):
    got = pl.select(student(tail, pl.lit(degrees))).item()
    assert got == pytest.approx(stats.t.isf(tail, degrees), rel=1e-4)


def test_it_says_who_wins_under_which_loss_and_against_what():
    verdict = const.verdict(report(pred=["good", "same", "bad"]))
    good, same, bad = verdict.findings
    assert good.startswith("Under mse, 'good' beats the constant per g: skill +7")
    assert same.startswith("Under mse, 'same' cannot be told apart from the constant per g: ")
    assert bad.startswith("Under mse, 'bad' loses to the constant per g: skill -")
    assert not verdict.passed
    assert not verdict
    assert all(words in str(verdict) for words in ("baseline_score", good, *verdict.failures))


def test_the_gate_on_skill_and_on_its_lower_bound():
    table = report(pred="good")
    skill, error = table.select("skill", "skill_se").row(0)
    assert const.verdict(table, skill).passed
    assert not const.verdict(table, skill + 1e-9).passed
    bound = skill - stats.t.ppf(0.95, 199) * error
    assert const.verdict(table, bound - 1e-9, confidence=0.9).passed
    assert not const.verdict(table, bound + 1e-9, confidence=0.9).passed


def test_a_model_with_no_predictions_does_not_pass():
    table = report(models().with_columns(good=pl.lit(None, pl.Float64)), pred="good")
    assert const.verdict(table).failures == ("Failed: under mse, 'good' has no predictions.",)


def test_a_win_over_a_rival_that_a_constant_beats_is_qualified():
    data = models().with_columns(poor=pl.col("y") + 20, worse=pl.col("y") + 40)
    win, caution = const.verdict(report(data, pred="poor", baseline="worse")).findings
    assert "'poor' beats column 'worse': skill +75" in win
    assert "Against the global constant, the skill is -2" in caution


def test_the_gate_on_rows_that_fell_back():
    table = report(pred="good", train=models().filter(g=0))
    assert const.verdict(table).failures == (
        "Failed: 75.0% of the rows took a parent's constant, and the limit is 50%.",
    )
    assert const.verdict(table, max_fallback=0.75).passed


@pytest.mark.parametrize(
    ("rows", "cluster", "words"),
    [(19, None, "20 rows, and it has 19"), (200, "day", "20 clusters, and it has 10")],
)
def test_no_claim_from_too_little(rows, cluster, words):
    table = report(models(rows), pred=["good", "bad"], cluster=cluster, segments="g")
    verdict = const.verdict(table)
    assert all(f"but a claim takes {words}" in finding for finding in verdict.findings[:2])
    assert verdict.losers.is_empty()
    assert not const.verdict(table.filter(model="good"), confidence=0.95).passed


@pytest.mark.parametrize(
    ("y", "pred", "loss", "words"),
    [
        ([0, 0], [1, 2], "mse", "the baseline makes no error"),
        ([1, 0], [1, 2], "poisson", "the baseline's loss is infinite"),
        ([1, math.nan], [1, 2], "mse", "a target or a prediction is NaN"),
        ([1, 2], [math.inf, 1], "mse", "its loss is infinite on 1 of the rows"),
        ([1, 2] * 10, [0, 0] * 10, "max_error", "its noise is unknown"),
    ],
)
def test_it_says_why_a_figure_is_missing_and_does_not_pass(y, pred, loss, words):
    data = pl.DataFrame({"y": y, "p": pred}, schema={"y": float, "p": float})
    table = report(data, loss, pred="p", by=None, train=pl.DataFrame({"y": [0.0]}))
    verdict = const.verdict(table, 0.1)
    assert words in verdict.findings[0]
    assert not verdict.passed


@pytest.mark.parametrize("name", ["*", "\x1b[2J"])
def test_it_names_the_losing_segments_costliest_first(name):
    rng, s = np.random.default_rng(0), np.arange(20_000) % 100
    scale = np.where(s == 3, 0.01, 1)  # a small segment can lose too
    y = rng.normal(size=len(s)) * scale
    errors = np.select([s == 3, s < 8], [0.03, 2 + s / 4], 0.3) * rng.normal(size=len(s))
    data = pl.DataFrame({name: s, "y": y, "p\x07": y + errors})
    train = pl.DataFrame({"y": [0.0]})
    verdict = const.verdict(report(data, "mae", pred="p\x07", by=None, segments=name, train=train))
    assert sorted(verdict.losers.to_series()) == [*range(8)]
    assert verdict.losers["excess"].is_sorted(descending=True)
    _, heading, first, *_, last = verdict.findings
    assert "in 8 of 100 segments" in heading
    assert f" = {verdict.losers.to_series()[0]}: skill -" in first
    assert last.strip() == "and 3 more"
    assert str(verdict).replace("\n", "").isprintable()


def level_forecasts(kind, rng, size):
    """A target, and two forecasts that have the same expected loss."""
    noise = rng.normal(size=(2, size))
    match kind:
        case "normal":
            return rng.normal(size=size), *(noise / 2)
        case "rare events":
            return rng.random(size) < 0.1, np.full(size, 0.13), np.full(size, 0.07)
        case "noisy rare events":
            return rng.random(size) < 0.1, *(0.1 + 0.03 * noise)
        case "long tail":
            return rng.lognormal(size=size), *(np.full(size, math.e**0.5 + d) for d in (-0.3, 0.3))


@pytest.mark.parametrize("kind", ["normal", "rare events", "noisy rare events", "long tail"])
def test_among_200_level_segments_a_loser_is_named_in_at_most_one_run_in_twenty(kind):
    runs, size = 100, 200 * 40
    y, model, rival = level_forecasts(kind, np.random.default_rng(1), runs * size)
    row = np.arange(runs * size)
    data = pl.DataFrame({"run": row // size, "s": row % 200, "y": y * 1.0, "p": model, "r": rival})
    table = const.report(data, "y", "mse", pred="p", baseline="r", segments=["run", "s"])
    pooled, segments = table.head(1), table.filter(pooled=False).partition_by("run")
    named = [len(const.verdict(pl.concat([pooled, run])).losers) > 0 for run in segments]
    assert len(named) == runs
    assert sum(named) <= runs / 20


@pytest.mark.parametrize("clusters", [20, 30])
def test_the_interval_covers_the_truth_with_few_clusters(clusters):
    runs, size, rng = 2_000, 5, np.random.default_rng(2)
    cluster = np.arange(runs * clusters * size) // size

    def error():
        return rng.normal(size=runs * clusters)[cluster] + rng.normal(size=len(cluster))

    data = pl.DataFrame({"run": cluster // clusters, "c": cluster, "y": 0.0, "p": 0.8 * error()})
    data = data.with_columns(r=error())
    table = const.report(data, "y", "mae", pred="p", baseline="r", segments="run", cluster="c")
    covered = table.filter(pooled=False).select((pl.col("skill") - 0.2).abs() <= margin())
    assert covered.to_series().count() == runs
    assert 0.935 <= covered.to_series().mean() <= 0.965


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"min_skill": 5}, "0.05 for 5%"),
        ({"min_skill": math.nan}, "min_skill"),
        ({"confidence": 95}, "such as 0.95"),
        ({"confidence": 0.05}, "such as 0.95"),
        ({"max_fallback": 50}, "a share"),
    ],
)
def test_a_limit_that_means_nothing_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        const.verdict(report(pred="good"), **options)


def test_a_table_without_pooled_rows_cannot_pass():
    for table in (report(pred="bad", segments="g").filter(pooled=False), models(), None):
        with pytest.raises(ValueError, match="with its pooled rows"):
            const.verdict(table)
