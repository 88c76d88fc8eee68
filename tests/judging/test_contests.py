"""Who meets whom: rivals in every form, paired quantiles, and a set of quantiles as one model."""

import numpy as np
import polars as pl
import pytest

import polars_const as const

LEVELS = [0.1, 0.5, 0.9]
NAMES = ["p10", "p50", "p90"]


def pinball(y, prediction, q):
    return np.maximum(q * (y - prediction), (q - 1) * (y - prediction))


@pytest.fixture
def quantiles():
    rng, rows = np.random.default_rng(0), 300
    known, unknown = rng.normal(size=(2, rows))
    data = pl.DataFrame(
        {"g": rng.geometric(0.08, rows), "y": known + unknown, "f": np.arange(rows) % 3}
    )
    data = data.with_columns(w=rng.uniform(0.5, 2, rows), t=np.arange(rows) // 20)
    data = data.with_columns(p10=known - 1.28, p50=known, p90=known + 1.28)
    return data.with_columns(b10=known / 2 - 2, b50=known / 2, b90=known / 2 + 2)


def test_an_array_is_the_rival_even_where_a_column_has_its_name():
    y = np.arange(100)
    data = pl.DataFrame({"y": y, "old": y + 50})
    table = const.report(data, "y", "mae", pred={"new": y + 2}, baseline={"old": y + 1})
    assert table.select("baseline", "skill").row(0) == ("the rival 'old'", -1)


def test_a_rival_may_be_a_matrix_of_probabilities():
    data = pl.DataFrame({"y": [*"ab"] * 20, "a": [0.6, 0.4] * 20, "b": [0.4, 0.6] * 20})
    sharp = np.array([[0.8, 0.2], [0.2, 0.8]] * 20)
    rivals = {"columns": ["a", "b"], "matrix": data.select("a", "b").to_numpy()}
    table = const.report(data, "y", "gini", pred={"m": sharp}, baseline=rivals, classes=["a", "b"])
    assert table["skill"].to_list() == pytest.approx([0.75, 0.75])


@pytest.mark.parametrize("baseline", [["b1", "b9"], {"b": ["b1", "b9"]}])
def test_a_quantile_meets_only_the_rival_of_its_level(baseline):
    data = pl.select(y=pl.int_range(10), a1=0.5, a9=8.5, b1=-1, b9=11)
    table = const.report(data, "y", "pinball", pred=["a1", "a9"], q=[0.1, 0.9], baseline=baseline)
    assert table["skill"].to_list() == pytest.approx([2 / 11, 4 / 13])


def test_a_model_is_not_compared_with_itself(quantiles):
    table = const.report(quantiles, "y", "mae", pred=["p50", "b50"], baseline="b50")
    pairs = [("p50", "column 'b50'"), ("b50", "the global constant")]
    assert table.select("model", "baseline").rows() == pairs
    for same in ("p50", {"m": quantiles["p50"].to_numpy()}):
        with pytest.raises(ValueError, match="is the model itself"):
            const.report(quantiles, "y", "mae", pred=same, baseline=same)


def test_a_set_is_scored_by_its_mean_loss_against_constants_that_never_cross(quantiles):
    quantiles = quantiles.with_columns(pl.col("y") + pl.col("g") % 2 / 2)
    options = {"by": "g", "weight": "w", "folds": "f"}
    y, w = quantiles["y"].to_numpy()[:, None], quantiles["w"].to_numpy()
    # Between these two close levels, some of the blended constants cross.
    levels = [0.1, 0.45, 0.5]
    constants = np.column_stack(
        [const.out_of_fold(quantiles, "y", "pinball", q=q, **options) for q in levels]
    )
    assert (np.diff(constants) < 0).any()
    model = quantiles[NAMES].to_numpy()
    ours, theirs = (
        pinball(y, c, np.array(levels)).mean(axis=1) for c in (model, np.sort(constants))
    )

    table = const.report(quantiles, "y", "pinball", pred={"ets": NAMES}, q=levels, **options)
    [line] = table.to_dicts()
    assert line["loss"] == "pinball:q=0.1/0.45/0.5"
    assert line["coverage"] == pytest.approx(np.average(y <= model, axis=0, weights=w))
    # With a target of 0, mae takes each row's loss as it is.
    losses = pl.DataFrame({"y": 0.0, "ours": ours, "theirs": theirs, "w": w})
    expected = const.report(losses, "y", "mae", pred="ours", baseline="theirs", weight="w")
    figures = "score", "baseline_score", "skill", "skill_se"
    assert table.select(figures).row(0) == pytest.approx(expected.select(figures).row(0))


@pytest.mark.parametrize("folds", [5, const.forward("t")], ids=["counted", "forward"])
def test_every_form_of_a_set_gives_the_same_report(quantiles, folds, assert_close):
    def report(pred, baseline, q=LEVELS):
        options = {"pred": {"ets": pred}, "baseline": baseline, "folds": folds, "segments": "f"}
        return const.report(quantiles, "y", "pinball", q=q, **options).drop("baseline")

    rivals = ["b10", "b50", "b90"]
    expected = report(NAMES, {"old": rivals})
    assert len(expected) == 4
    assert_close(report(quantiles[NAMES].to_numpy(), rivals), expected)
    assert_close(report(NAMES[::-1], {"old": quantiles[rivals[::-1]]}, LEVELS[::-1]), expected)


def test_a_set_has_one_verdict_with_each_levels_coverage(quantiles):
    data = quantiles.with_columns(p90=pl.when(pl.col("t") > 0).then("p90"))
    table = const.report(data, "y", "pinball", pred={"ets": NAMES}, q=LEVELS)
    assert table["missing_rows"].item() == 20
    verdict = const.verdict(table)
    assert verdict.passed
    low, middle, high = table["coverage"][0]
    assert verdict.findings[2].endswith(
        f"{low:.1%} at 10%, {middle:.1%} at 50%, {high:.1%} at 90%."
    )
    as_text = table.with_columns(coverage=pl.lit(str(table["coverage"][0].to_list())))
    assert str(const.verdict(as_text)) == str(verdict)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pred": {"ets": NAMES[:2]}}, "'ets' must have a column for each of the 3 levels"),
        ({"pred": {"ets": NAMES, "one": "p50"}}, "'one' must have a column for each"),
        ({"baseline": "b50"}, "baseline 'b50' must have a column for each"),
        ({"pred": NAMES, "baseline": "b50"}, "pairs with baseline"),
        ({"q": [0.1, 0.1, 0.9]}, "must differ"),
        ({"loss": ["pinball", "mae"]}, "scored by pinball or expectile, got mae"),
        ({"q": 0.5}, "A list of columns needs a list of q"),
        ({"baseline": np.zeros(300)}, "baseline must be column names; give an array as"),
    ],
)
def test_bad_sets_and_rivals(quantiles, options, message):
    arguments = {"loss": "pinball", "pred": {"ets": NAMES}, "q": LEVELS} | options
    with pytest.raises(ValueError, match=message):
        const.report(quantiles, "y", **arguments)


def test_probabilities_are_no_labels_for_whole_numbers_that_are_stored_as_floats():
    data = pl.DataFrame({"y": [0.0, 1.0] * 50, "p": [0.1, 0.9] * 50})
    with pytest.raises(ValueError, match=r"must be a label like y.*0\.1; threshold it"):
        const.report(data, "y", "accuracy", pred="p")
    half_stars = pl.DataFrame({"y": [0.5, 1.0] * 50, "p": 0.5})
    assert const.report(half_stars, "y", "accuracy", pred="p")["score"].item() == 0.5


def test_an_error_says_that_it_is_train_which_lacks_a_column():
    data = pl.DataFrame({"y": [1, 2], "p": [1, 2], "g": [1, 2]})
    with pytest.raises(ValueError, match="no column 'g' in train; the columns are 'y', 'p'"):
        const.report(data, "y", "mae", pred="p", by="g", train=data.drop("g"))
