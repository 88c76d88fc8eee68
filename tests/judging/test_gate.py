"""What must not pass, and what a verdict then tells its reader to do."""

import numpy as np
import polars as pl
import pytest

import polars_const as const

ZERO = pl.DataFrame({"y": [0.0]})


def drifting(rows=600):
    """Rows whose level has moved away from that of the first fifty."""
    row = np.arange(rows)
    y = np.random.default_rng(0).normal(size=rows) + 3 * (row >= 50)
    return pl.DataFrame({"a": row % 4, "b": row % 5, "t": row // 50, "y": y})


@pytest.mark.parametrize("by", [None, ["a", "b"], const.crossed("a", "b")], ids=str)
@pytest.mark.parametrize("how", ["folds", "train", "forward"])
@pytest.mark.parametrize("confidence", [0.95, None])
def test_one_fixed_number_never_passes(by, how, confidence):
    data = drifting().with_columns(p=3.0)
    options = {
        "folds": {},
        "train": {"train": data[:50]},
        "forward": {"folds": const.forward("t", window=None)},
    }[how]
    table = const.report(
        data[50:] if how == "train" else data, "y", "mse", pred="p", by=by, **options
    )
    assert table["fixed_prediction"].item()
    assert not const.verdict(table, confidence=confidence).passed
    if how == "train":
        assert table["skill_lower"].item() > 0.8
        assert "predicts one fixed value" in const.verdict(table).failures[0]


@pytest.mark.parametrize(
    ("loss", "values"),
    [
        ("mae", pl.Series([1.0, 2.0])),
        ("mae", pl.Series([1, 2]).cast(pl.Date)),
        ("accuracy", pl.Series(["a", "b"])),
    ],
)
def test_a_prediction_is_fixed_only_if_no_scored_row_has_another(loss, values):
    row = np.arange(3000)
    data = pl.DataFrame({"y": values[row % 2], "late": values[1 * (row == 2999)]})
    data = data.with_columns(gaps=pl.when(pl.Series(row % 3 > 0)).then(pl.lit(values[:1]).first()))
    table = const.report(data, "y", loss, pred=["late", "gaps"])
    assert table["fixed_prediction"].to_list() == [False, True]


def test_the_global_constant_with_a_little_noise_does_not_pass_against_poor_constants():
    rng = np.random.default_rng(0)
    train, test = (
        pl.DataFrame({"g": np.arange(900) // 3, "y": y}) for y in rng.normal(size=(2, 900))
    )
    test = test.with_columns(p=train["y"].mean() + pl.col("y") / 1e4 + rng.normal(0, 0.005, 900))
    table = const.report(test, "y", "mse", pred="p", by="g", prior=0, train=train)
    line = table.row(0, named=True)
    assert line["skill_lower"] > 0.1
    assert line["hurdle"] == "the global constant"
    assert line["hurdle_skill"] == line["global_skill"] > 0 > line["hurdle_lower"]
    assert "cannot be told apart from the global constant" in const.verdict(table).failures[0]
    alone = const.report(test, "y", "mse", pred="p", train=train)
    assert line["hurdle_lower"] == pytest.approx(alone["skill_lower"].item())


def test_a_tie_with_the_constants_is_a_tie_at_the_verdicts_own_level():
    rng = np.random.default_rng(3)
    y, noise = rng.normal(size=(2, 400))
    noise -= y * (noise @ y) / (y @ y)  # so that it helps and harms equally
    data = pl.DataFrame({"y": y, "worse": noise / 8, "better": y / 70 + noise / 8, "rival": 5})
    table = const.report(data, "y", "mse", pred=["worse", "better"], baseline="rival", train=ZERO)
    assert table["constant_skill"][0] < 0 < table["constant_skill"][1]
    failures = const.verdict(table).failures
    assert ["cannot be told apart from the global constant" in x for x in failures] == [True, True]
    assert const.verdict(table[1], confidence=0.5).passed


def test_the_very_same_table_is_no_train():
    data = drifting()
    with pytest.raises(ValueError, match="train is the data itself"):
        const.report(data, "y", "mse", train=data)
    with pytest.raises(ValueError, match="train is the data itself"):
        const.rank_keys(data, "y", "mse", "a", train=data)


def test_a_class_that_the_constants_never_saw_is_named():
    data = pl.DataFrame({"y": ["a", "b"] * 100 + ["rare"]})
    chances = np.where(data.to_numpy() == np.array(["a", "b", "rare"]), 0.8, 0.1)
    options = {"pred": {"m": chances}, "classes": ["a", "b", "rare"]}
    [failure] = const.verdict(const.report(data, "y", "cross_entropy", **options)).failures
    assert "gives no chance to the class 'rare'" in failure
    assert "gini" in failure
    assert const.verdict(const.report(data, "y", "gini", **options)).passed


def monitored(bad_weeks):
    """Forty weeks whose days share errors, in the last of which the model has its sign wrong."""
    rng, day = np.random.default_rng(0), np.arange(280 * 20) // 20
    signal = 2 * rng.normal(size=len(day))
    y = signal + rng.normal(size=len(day)) + rng.normal(size=280)[day]
    model = np.where(day // 7 < 40 - bad_weeks, signal, -signal)
    return pl.DataFrame({"day": day, "week": day // 7, "y": y, "p": model})


@pytest.mark.parametrize("folds", [5, const.forward("week", window=None)])
def test_weeks_of_few_days_are_judged_with_the_pooled_noise(folds):
    how = {"cluster": "day", "folds": folds}
    table = const.report(monitored(6), "y", "mse", pred="p", segments="week", **how)
    assert sorted(const.verdict(table).losers["week"]) == [*range(34, 40)]
    healthy = const.report(monitored(0), "y", "mse", pred="p", segments="week", **how)
    assert const.verdict(healthy, max_losers=0).passed


def test_weeks_of_few_periods_are_judged_with_the_pooled_noise():
    last_weeks = monitored(2).filter(pl.col("week") >= 32)
    options = {"segments": "week", "folds": const.forward("day", window=None)}
    table = const.report(last_weeks, "y", "mse", pred="p", **options)
    assert table["periods"][-1] == 7
    assert sorted(const.verdict(table).losers["week"]) == [38, 39]


def test_max_losers_gates_on_segments():
    table = const.report(monitored(2), "y", "mse", pred="p", segments="week", cluster="day")
    assert "give max_losers=0" in const.verdict(table).advice[0]
    assert const.verdict(table, max_losers=2).passed
    [failure] = const.verdict(table, max_losers=1).failures
    assert "in 2 of 40 segments, and the limit is 1" in failure


def test_segments_that_cannot_be_judged_are_counted():
    data = monitored(0)
    by_day = const.report(data, "y", "mse", pred="p", segments="day", cluster="day")
    verdict = const.verdict(by_day, max_losers=0)
    assert "not judged, as each holds a single cluster: 280 of 280." in verdict.findings[1]
    assert "has no segment that can be judged" in verdict.failures[0]
    cut_short = const.report(data[:-130], "y", "mse", pred="p", segments="week")
    verdict = const.verdict(cut_short, max_losers=0)
    assert "not judged, as a claim takes 20 rows or clusters: 1 of 40." in verdict.findings[1]
    assert verdict.passed


def test_few_level_clusters_seldom_make_a_loser():
    rng, runs, size = np.random.default_rng(1), 60, 40 * 5 * 10
    cluster = np.arange(runs * size) // 10
    y, model, rival = rng.normal(size=(3, runs * size // 10))[:, cluster] + rng.normal(
        size=(3, runs * size)
    )
    data = pl.DataFrame({"run": cluster // 200, "s": cluster // 5, "c": cluster, "y": y})
    options = {"pred": {"p": model / 2}, "baseline": {"r": rival / 2}, "train": ZERO}
    table = const.report(data, "y", "mse", segments=["run", "s"], cluster="c", **options)
    segments = table.filter(pooled=False).partition_by("run")
    named = [len(const.verdict(pl.concat([table[0], run])).losers) > 0 for run in segments]
    assert sum(named) <= runs / 20


@pytest.mark.parametrize(
    ("segments", "words"),
    [(None, "give segments to the report"), ("week", "It loses beyond noise in 40 of 40 segments")],
)
def test_a_failure_says_what_the_segments_showed(segments, words):
    table = const.report(monitored(40), "y", "mse", pred="p", segments=segments)
    assert words in const.verdict(table).failures[0]


def test_it_says_when_the_baseline_does_not_know_a_segment():
    data = drifting().with_columns(y=pl.col("y") + 20 * pl.col("a"), p=20 * pl.col("a") + 9)
    for by, is_said in [(None, True), ("b", True), (["b", "a"], False)]:
        verdict = const.verdict(const.report(data, "y", "mse", pred="p", by=by, segments="a"))
        said = [x for x in verdict.findings if x.startswith("The baseline does not know 'a'")]
        assert [x.endswith("add the key to by.") for x in said] == [True] * is_said


def test_it_offers_no_segment_as_a_key_that_could_not_be_one():
    data = monitored(0).with_columns(horizon=pl.col("day") % 2)
    lacking = {"segments": "horizon", "train": data[:500].drop("horizon")}
    stretches = {"segments": "week", "folds": const.forward("day", window=None)}
    for options in (lacking, stretches):
        verdict = const.verdict(const.report(data[500:], "y", "mse", pred="p", **options))
        assert verdict.passed
        assert "does not know" not in str(verdict)


def test_a_pass_names_the_harder_tests_that_were_left_out():
    data = monitored(0).with_columns(shop=pl.int_range(pl.len()) % 2, weekday=pl.col("day") % 7)
    easy = const.verdict(const.report(data, "y", "mse", pred="p"))
    calls = ["as by", "const.forward", "as cluster"]
    assert [call in sentence for call, sentence in zip(calls, easy.advice, strict=True)] == [
        True
    ] * 3
    assert all(sentence in str(easy) for sentence in easy.advice)
    options = {"by": ["shop", "weekday"], "folds": const.forward("week"), "segments": "week"}
    hard = const.verdict(const.report(data, "y", "mse", pred="p", **options))
    assert (hard.passed, hard.advice) == (True, ())


def test_a_pass_on_counts_with_no_exposure_names_the_offset():
    years = np.arange(2000) % 4 + 1
    claims = np.random.default_rng(0).poisson(years)
    data = pl.DataFrame({"y": claims, "p": (years + claims) / 2, "log_years": np.log(years)})
    for offset in (None, "log_years"):
        verdict = const.verdict(const.report(data, "y", "poisson", pred="p", offset=offset))
        assert verdict.passed
        assert ("as offset" in str(verdict)) == (offset is None)


def test_more_rows_are_not_offered_to_a_copy_of_the_constants():
    row = pl.int_range(200)
    data = pl.select(a=row % 4, b=row % 5, y=1 * (row % 7 == 0), p=0)
    options = {"by": const.crossed("a", "b"), "train": data[:100]}
    [failure] = const.verdict(const.report(data[100:], "y", "mae", pred="p", **options)).failures
    assert "predicts one fixed value" in failure
    [failure] = const.verdict(const.report(data, "y", "mse")).failures
    assert "has the same loss as the global constant throughout" in failure
