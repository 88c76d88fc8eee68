"""A verdict's sentences and gate, and seeded simulations of how often it is wrong."""

import json
import math
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt

import polars_const as const

JOINER = "\u2060"  # invisible; it keeps GitHub from making a link of an address


def models(rows=200):
    rng, g = np.random.default_rng(0), np.arange(rows) % 4
    y = 10 * g + rng.normal(size=rows)
    frame = pl.DataFrame({"g": g, "y": y, "day": np.arange(rows) // 20, "bad": 10.0 * g + 3})
    return frame.with_columns(good=(y + 10 * g) / 2, same=10 * g + rng.normal(0, 0.15, rows))


def report(data=None, loss="mse", **options):
    return const.report(models() if data is None else data, "y", loss, **{"by": "g"} | options)


def test_it_says_who_wins_under_which_loss_and_against_what():
    verdict = const.verdict(report(pred=["good", "same", "bad"]))
    good, same, bad, bias, fitted = verdict.findings
    assert bias.startswith("  It runs high by more than noise: it predicts 18 on average")
    assert "fitted out of fold, on 160 rows" in fitted
    assert "as train" in fitted
    assert good.startswith("Under mse, 'good' beats the constant per g: skill +7")
    assert same.startswith("Under mse, 'same' cannot be told apart from the constant per g: ")
    assert bad.startswith("Under mse, 'bad' loses to the constant per g: skill -")
    assert not verdict.passed
    assert not verdict
    assert all(words in str(verdict) for words in ("baseline_score", good, *verdict.failures))


def test_the_gate_on_the_lower_bound_and_on_the_skill_itself():
    table = report(pred="good")
    skill, lower = table.select("skill", "skill_lower").row(0)
    assert const.verdict(table, lower - 1e-8).passed
    assert not const.verdict(table, lower).passed
    assert const.verdict(table, lower, confidence=0.9).passed
    assert const.verdict(table, skill, confidence=None).passed
    assert not const.verdict(table, skill + 2e-9, confidence=None).passed


def test_a_model_with_no_predictions_does_not_pass():
    table = report(models().with_columns(good=pl.lit(None, pl.Float64)), pred="good")
    assert "under mse, 'good' has no predictions." in const.verdict(table, -1).failures[0]


@pytest.mark.parametrize("missing", ["baseline", "skip"])
def test_a_model_that_predicts_few_rows_does_not_pass(missing):
    data = models(2000).with_columns(few=pl.when(pl.col("day") < 5).then("y"))
    [failure] = const.verdict(report(data, pred="few", missing=missing)).failures
    assert "not judged on 95.0% of the rows" in failure
    both = report(data, pred=["good", "few"], missing=missing)
    assert const.verdict(both.filter(model="good")).passed == (missing == "baseline")


def test_a_win_over_a_weak_rival_does_not_pass():
    data = pl.DataFrame({"g": [*"aabb"] * 10, "y": [0, 2, 10, 12] * 10})
    data = data.with_columns(p=pl.Series([3, 3, 13, 13] * 10), rival=pl.Series([5, 5, 15, 15] * 10))
    verdict = const.verdict(report(data, pred="p", baseline="rival", train=data[:20], prior=0))
    assert "'p' beats column 'rival': skill +70.6%" in verdict.findings[0]
    [failure] = verdict.failures
    assert "'p' is worse than the constant per g, with a skill of -400%" in failure


def test_a_win_over_unblended_tiny_groups_does_not_pass():
    rng = np.random.default_rng(0)
    train, test = (
        pl.DataFrame({"g": np.arange(3000) // 3, "y": y}) for y in rng.normal(size=(2, 3000))
    )
    test = test.with_columns(mean=train["y"].mean(), worse=0.2)
    table = report(test, pred="mean", train=const.fit(train, "y", "mse", by="g"))
    assert abs(table["skill"].item()) < 0.01
    assert not const.verdict(table).passed
    [failure] = const.verdict(report(test, pred="worse", train=train, prior=0)).failures
    assert "worse than the global constant" in failure


@pytest.mark.parametrize("seed", range(10))
def test_a_copy_of_the_constants_cannot_be_told_apart(seed):
    data = models().with_columns(y=pl.col("y") * (1.1 + seed))
    data = data.with_columns(copy=const.out_of_fold(data, "y", "mse", by="g") * 3 / 3)
    verdict = const.verdict(report(data, pred="copy"))
    assert "cannot be told apart from the constant per g: skill +0.0%" in verdict.findings[0]
    assert not verdict.passed
    assert const.verdict(report(data, pred="copy"), confidence=None).passed


@pytest.mark.parametrize(("signal", "least", "most"), [(0, 0, 0.05), (0.12, 0.95, 1)])
def test_a_worthless_model_seldom_passes_and_an_honest_one_nearly_always(signal, least, most):
    rng, g, passes = np.random.default_rng(5), np.arange(1000) % 10, []
    for _ in range(100):
        known, unknown, noise = rng.normal(size=(3, 1000))
        y, p = g + signal**0.5 * known + (1 - signal) ** 0.5 * unknown, signal**0.5 * known
        data = pl.DataFrame({"g": g, "y": y})
        p = const.out_of_fold(data, "y", "mse", by="g", prior=0).to_numpy() + p + 0.01 * noise
        passes.append(const.verdict(report(data, pred={"p": p}, prior=0)).passed)
    assert least <= np.mean(passes) <= most


def worthless(kind, rng):
    """A table whose column `p` knows nothing of `y`, and the arguments to judge it with."""
    y, labels = rng.normal(size=300), rng.permutation(np.arange(300) % 10)
    match kind:
        case "one fixed guess":
            return {"y": y, "p": 0.0}, {"loss": "mse"}
        case "one of even classes":
            return {"y": labels, "p": 0}, {"loss": "accuracy"}
        case "random classes, in clusters":
            day = np.arange(300) // 10
            columns = {"y": day % 5, "p": rng.integers(5, size=300), "day": day}
            return columns, {"loss": "accuracy", "cluster": "day"}
        case "noise against a weak rival":
            columns = {"y": y, "p": rng.normal(0, 0.01, 300), "last": np.roll(y, 1)}
            return columns, {"loss": "mse", "baseline": "last", "train": pl.DataFrame({"y": [0]})}
        case "too low a quantile":
            train = pl.DataFrame({"y": [2.326]})
            return {"y": y[:100], "p": 2.2}, {"loss": "pinball", "q": 0.99, "train": train}


@pytest.mark.parametrize(
    "kind",
    [
        "one fixed guess",
        "one of even classes",
        "random classes, in clusters",
        "noise against a weak rival",
        "too low a quantile",
    ],
)
def test_other_worthless_models_seldom_pass(kind):
    rng = np.random.default_rng(0)
    trials = (worthless(kind, rng) for _ in range(60))
    tables = (const.report(pl.DataFrame(rows), "y", pred="p", **how) for rows, how in trials)
    assert sum(const.verdict(table).passed for table in tables) <= 3


def test_a_poor_rival_does_not_spoil_a_good_model_with_gaps():
    data = models().with_columns(pl.when(pl.col("day") > 0).then("good"), poor=1000)
    assert const.verdict(report(data, pred="good", baseline="poor")).passed


def test_a_rival_does_not_hide_what_was_not_judged():
    absent = report(models().with_columns(bad=None), pred="good", baseline="bad")
    assert "column 'bad' is null on 100.0% of the rows" in const.verdict(absent).failures[0]
    unmatched = report(pred="good", baseline="bad", train=models().filter(g=0))
    assert "75.0% of the rows took a parent's constant" in const.verdict(unmatched).failures[0]


def test_concatenated_reports_keep_their_own_segments():
    runs = (models(400).with_columns(p=name) for name in ("good", "bad"))
    table = pl.concat(report(data, pred="p", segments="g") for data in runs)
    beats, loses, _, segments, *_ = const.verdict(table).findings
    assert ("beats" in beats, "loses to" in loses, "4 of 4 segments" in segments) == (True,) * 3


@pytest.mark.parametrize("rows", [0, 10, 200])
def test_a_report_that_went_through_csv_has_the_same_verdict(rows):
    data = models().head(rows).rename({"good": "2024"})
    table = report(data, pred="2024", train=models())
    assert str(const.verdict(pl.read_csv(table.write_csv().encode()))) == str(const.verdict(table))
    with pytest.raises(ValueError, match="make it again"):
        const.verdict(table.drop("skill_lower"))


def test_the_gate_on_rows_that_fell_back():
    table = report(pred="good", train=models().filter(g=0))
    [failure] = const.verdict(table).failures
    assert failure.startswith("Failed: 75.0% of the rows took a parent's constant, and the limit")
    allowed = const.verdict(table, max_fallback=0.75)
    assert allowed.passed
    assert allowed.findings[-1].endswith("took a parent's constant: 150 (75%).")


def test_no_claim_where_every_target_is_the_same():
    data = pl.DataFrame({"y": 0, "p": [0.001, 0.002] * 100})
    table = report(data, "log_loss", pred="p", by=None, train=pl.DataFrame({"y": [0, 0, 0, 1]}))
    verdict = const.verdict(table)
    assert "but every scored target is the same" in verdict.findings[0]
    assert not verdict.passed


def test_an_empty_table_has_a_pooled_row_that_fails():
    for folds in (5, const.forward("day")):
        table = report(models().clear(), pred="good", train=models(), folds=folds)
        assert "no row is left to score" in const.verdict(table).failures[0]


@pytest.mark.parametrize(
    ("rows", "words"), [(40, "holds for that period only"), (100, "Only 4 periods were scored")]
)
def test_it_says_the_window_and_how_few_the_periods_are(rows, words):
    table = report(models(rows), pred="good", folds=const.forward("day", window=1))
    *_, window, periods = const.verdict(table).findings
    assert window.endswith("the constants' median window was the latest time step.")
    assert words in periods


@pytest.mark.parametrize("name", ["- x", "+ x", "1. x", "     x", "ann@example.com"])
def test_the_name_of_a_segment_stays_text_in_markdown(name):
    table = report(models(400).with_columns(pl.col("g").alias(name)), pred="bad", segments=name)
    markdown = const.verdict(table).to_markdown()
    page = ElementTree.fromstring(f"<p>{MarkdownIt().render(markdown)}</p>")
    assert len([*page.iter("ul")]) == 3  # the findings, those on the model, and its segments
    named = [item.text.replace(JOINER, "") for item in page.findall("ul/li/ul/li/ul/li")]
    assert [text.split(" = ")[0] for text in named] == [name] * 4
    assert "@example" not in "".join(page.itertext())


def test_the_hand_off_keeps_text_as_text():
    name = "<img src=x onerror=1> *a* | [b](c) `d` $e$ @f _g_ http://h.i\n# j"
    data = models(400).rename({"bad": name}).with_columns(pl.date(2020, 1, pl.col("g") + 1))
    verdict = const.verdict(report(data, pred=["good", name], segments="date"))
    markdown = verdict.to_markdown()
    html = MarkdownIt("gfm-like", {"linkify": False}).render(markdown).replace(JOINER, "")
    page = ElementTree.fromstring(f"<p>{html}</p>")
    tags = {"p", "strong", "table", "thead", "tbody", "tr", "th", "td", "ul", "li"}
    assert {element.tag for element in page.iter()} == tags
    assert [row[0].text for row in page.iter("tr")] == ["model", "good", name.replace("\n", "\\n")]
    assert all(x.strip() in "".join(page.itertext()) for x in verdict.findings + verdict.failures)
    assert verdict._repr_markdown_() == markdown
    plain = json.loads(json.dumps(verdict.to_dict(), allow_nan=False))
    assert (plain["passed"], plain["pooled"][1]["model"]) == (False, name)
    assert sorted(row["date"] for row in plain["losers"]) == [f"2020-01-0{day}" for day in "1234"]


@pytest.mark.parametrize(
    ("rows", "cluster", "words"),
    [(19, None, "and it has 19"), (200, "day", "and it has 10")],
)
def test_no_claim_from_too_little(rows, cluster, words):
    table = report(models(rows), pred=["good", "bad"], cluster=cluster, segments="g")
    verdict = const.verdict(table)
    claims = [finding for finding in verdict.findings if finding.startswith("Under")]
    assert [f"takes 20 rows or clusters, {words}" in claim for claim in claims] == [True, True]
    assert verdict.losers.is_empty()
    assert not const.verdict(table.filter(model="good")).passed


@pytest.mark.parametrize(
    ("y", "pred", "loss", "words"),
    [
        ([0, 0], [1, 2], "mse", "the baseline makes no error"),
        ([1, 0], [1, 2], "poisson", "the baseline's loss is infinite"),
        ([1, math.nan], [1, 2], "mse", "a target or a prediction is NaN"),
        ([1, 2], [math.inf, 1], "mse", "its loss is infinite on 1 of the rows"),
        ([1, 2] * 10, [0, 0] * 10, "max_error", "the score is no mean of rows"),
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
    errors = np.select([s == 3, s < 13], [0.03, 2 + s / 4], 0.3) * rng.normal(size=len(s))
    data = pl.DataFrame({name: s, "y": y, "p\x07": y + errors})
    train = pl.DataFrame({"y": [0.0]})
    verdict = const.verdict(report(data, "mae", pred="p\x07", by=None, segments=name, train=train))
    assert sorted(verdict.losers.to_series()) == [*range(13)]
    assert verdict.losers["excess"].is_sorted(descending=True)
    _, heading, first, *_, last = [x for x in verdict.findings if x.startswith(("U", " "))]
    assert "in 13 of 100 segments" in heading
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


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"min_skill": 5}, "0.05 for 5%"),
        ({"min_skill": math.nan}, "min_skill"),
        ({"confidence": 95}, "such as 0.95"),
        ({"confidence": 0.05}, "such as 0.95"),
        ({"max_fallback": 50}, "a share"),
        ({"max_losers": 0.1}, "a count of segments"),
        ({"max_losers": 0}, "give segments to const.report"),
    ],
)
def test_a_limit_that_means_nothing_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        const.verdict(report(pred="good"), **options)


def test_a_table_without_pooled_rows_cannot_pass():
    for table in (report(pred="bad", segments="g").filter(pooled=False), models(), None):
        with pytest.raises(ValueError, match="with its pooled rows"):
            const.verdict(table)
