"""No default and no ordinary slip makes a model look better than it is."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression

import polars_const as const


@pytest.mark.parametrize("trained", [True, False])
def test_naming_a_cluster_never_weakens_the_baseline(trained, assert_close):
    data = pl.DataFrame(sm.datasets.grunfeld.load_pandas().data).with_columns(p=pl.col("value") / 9)
    train, test = data.filter(pl.col("year") < 1950), data.filter(pl.col("year") >= 1950)
    options = {"pred": "p", "by": "firm", "train": train if trained else None}
    plain, clustered = (
        const.report(test, "invest", "mae", cluster=c, **options) for c in (None, "firm")
    )
    same = "score", "baseline_score", "global_skill", "prior", "fallback_rows"
    assert_close(*(table.select(same) for table in (clustered, plain)))
    assert clustered["skill_se"].item() > plain["skill_se"].item()


@pytest.mark.parametrize("how", ["a stray row", "some null", "two halves", "folds of groups"])
def test_holding_out_most_of_a_group_does_not_weaken_the_baseline(how):
    rng, g = np.random.default_rng(0), np.arange(60).repeat(20)
    effect, first = 3 * rng.normal(size=60)[g], np.arange(1200) % 20 == 0
    data = pl.DataFrame({"g": g, "y": effect + rng.normal(size=1200)})
    data = data.with_columns(p=effect + 0.5 * rng.normal(size=1200))
    column = {
        "a stray row": g + first,
        "some null": pl.when(~first).then("g"),
        "two halves": 2 * g + rng.integers(2, size=1200),
        "folds of groups": g % 5,
    }[how]
    data = data.with_columns(c=column)
    options = {"cluster": "c"}
    if how == "folds of groups":
        options = {"folds": "c", "train": data.with_columns(y=effect + rng.normal(size=1200))}
    assert const.report(data, "y", "mse", pred="p", by="g", **options)["skill"].item() < -0.05


def test_several_cluster_columns_make_one_key(sample, assert_close):
    data = sample(const.loss("mae")).with_columns(both=pl.struct("b", "fold").rank("dense"))
    found, expected = (
        const.report(data, "y", "mae", pred="w", by="a", cluster=cluster, folds="fold")
        for cluster in (["b", "fold"], "both")
    )
    assert_close(found, expected)


def test_leaving_out_hard_rows_gains_nothing():
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=(2, 4000))
    data = pd.DataFrame(
        {"y": signal + noise * np.where(np.arange(4000) % 4, 0.3, 3), "all": signal}
    )
    data["easy"] = data["all"].where(np.arange(4000) % 4 > 0)
    data["few"] = data["all"].where(np.arange(4000) % 100 == 1)
    table = const.report(data, "y", "mae", pred=["all", "easy", "few"])
    assert table.select("rows", "missing_rows").rows() == [(4000, 0), (4000, 1000), (4000, 3960)]
    assert table["skill"][0] > table["skill"][1] > 0.05 > table["skill"][2]
    skipped = const.report(data, "y", "mae", pred="easy", missing="skip")
    assert skipped["skill"].item() > table["skill"][0]


@pytest.mark.parametrize("missing", ["baseline", "skip"])
def test_rows_with_no_prediction_still_train_the_constants(missing):
    data = pl.DataFrame({"f": [1, 1, 2, 2], "y": [0, 10, 3, 3], "p": [1, None, 3, 3]})
    table = const.report(data, "y", "mse", pred="p", folds="f", segments="f", missing=missing)
    assert table["baseline_score"][2] == 4


@pytest.mark.parametrize("saved", [False, True])
def test_keys_that_match_nothing_are_refused(saved):
    train = pl.DataFrame({"k": ["JFK", "EWR"] * 5, "j": 1, "y": range(10)})
    fitted = const.fit(train, "y", "mae", by=["k", "j"]) if saved else train
    with pytest.raises(ValueError, match=r"the data has '(jfk|ewr)', and train has '(JFK|EWR)'"):
        const.report(
            train.with_columns(pl.col("k").str.to_lowercase()),
            "y",
            "mae",
            by=["k", "j"],
            train=fitted,
        )
    table = const.report(train.with_columns(j=2), "y", "mae", by=["k", "j"], train=fitted)
    assert table["fallback_rows"].item() == 10


def test_a_rival_takes_the_place_of_the_constant():
    data = pl.DataFrame(
        {
            "y": [10, 20, 30, 40],
            "p": [11, 22, None, 41],
            "last": [12, 21, 34, None],
            "g": [1, 2, 2, 2],
        }
    )
    train = pl.DataFrame({"g": [1], "y": [35]})
    line = const.report(data, "y", "mae", pred="p", baseline="last", by="g", train=train).row(
        0, named=True
    )
    ours, theirs = np.array([1, 2, 4, 1]), np.array([2, 1, 4, 5])
    assert (line["score"], line["baseline_score"], line["excess"]) == (2, 3, -4)
    assert line["skill_se"] == pytest.approx((ours - 2 / 3 * theirs).std(ddof=1) / 2 / 3)
    assert line["global_skill"] == pytest.approx(1 - 2.25 / 12.5)
    assert (line["baseline"], line["fallback_rows"]) == ("column 'last'", 3)
    assert line["stand_in_rows"] == 1


def test_several_losses_and_paired_quantiles(sample, assert_close):
    data = sample(const.loss("mae")).with_columns(low=0.3, high=0.9)
    options = {"by": "a", "segments": "fold"}

    def each(*pairs):
        return pl.concat(
            const.report(data, "y", loss, pred=pred, **options) for loss, pred in pairs
        )

    both, huber = ["low", "high"], const.loss("huber", delta=0.1)
    found = const.report(data, "y", ["mse", "huber"], delta=0.1, pred=both, **options)
    assert_close(found, each(("mse", both), (huber, both)))
    found = const.report(data, "y", "pinball", q=[0.1, 0.9], pred=both, **options)
    levels = (const.loss("pinball", q=q) for q in (0.1, 0.9))
    assert_close(found, each(*zip(levels, both, strict=True)))
    assert found["loss"].unique(maintain_order=True).to_list() == ["pinball:q=0.1", "pinball:q=0.9"]
    totals = found.group_by("model", "pooled").agg(pl.sum("excess")).sort("model")["excess"]
    assert totals[::2].to_list() == pytest.approx(totals[1::2].to_list())


@pytest.mark.parametrize("labels", [["no", "yes"], [0, 1], [False, True]], ids=str)
def test_probabilities_go_by_their_classes(labels):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(500, 1))
    y = np.array(labels)[1 * (3 * x[:, 0] + rng.normal(size=500) > 0)]
    model = LogisticRegression().fit(x, y)
    chances, classes = model.predict_proba(x), model.classes_
    data = pl.DataFrame({"y": y, "a": chances[:, 0], "b": chances[:, 1], "guess": model.predict(x)})
    losses = ["gini", "cross_entropy", "accuracy"]
    table = const.report(
        data, "y", losses, pred={"matrix": chances, "columns": ["a", "b"]}, classes=classes
    )
    assert table["skill"][::2].to_list() == table["skill"][1::2].to_list()
    assert (table["skill"] > 0.55).all()
    assert table["score"][4] == pytest.approx(model.score(x, y))
    assert (
        const.report(data, "y", "accuracy", pred={"m": model.predict(x)})["score"][0]
        == table["score"][4]
    )
    if labels[0] != "no":
        binary = const.report(
            data, "y", "log_loss", pred={"m": chances[:, ::-1]}, classes=classes[::-1]
        )
        assert binary["score"].item() == pytest.approx(table["score"][2])
    with pytest.raises(ValueError, match="must name the labels; give classes"):
        const.report(data.with_columns(p=pl.DataFrame(chances).to_struct()), "y", "gini", pred="p")


@pytest.mark.parametrize("weight", [1e307, 1e-310])
@pytest.mark.parametrize("name", ["mse", "mae", "gini"])
def test_equal_weights_of_any_size_equal_none(name, weight, sample, assert_close):
    data = sample(const.loss(name)).with_columns(w=weight)
    found, expected = (
        const.report(data, "y", name, by="a", weight=w, segments="fold", cluster="b")
        for w in ("w", None)
    )
    assert_close(*(table.drop("weight", "prior", "excess") for table in (found, expected)))


@pytest.mark.slow
@pytest.mark.parametrize("how", ["rows", "clusters", "forward"])
def test_the_interval_of_a_whole_report_covers_the_truth(how):
    # The model knows half of what the group's true mean leaves, so its skill is nearly 1/2.
    rng, rows, trials, hits = np.random.default_rng(4), 1500, 400, 0
    g, day = np.arange(rows) % 3, np.arange(rows) // 50
    options = {"clusters": {"cluster": "day"}, "forward": {"folds": const.forward("day", 3)}}
    for _ in range(trials):
        known, unknown = rng.normal(size=(2, rows))
        if how == "clusters":
            unknown = 0.95 * unknown + 0.0975**0.5 * rng.normal(size=30)[day]
        data = pl.DataFrame({"g": g, "day": day, "p": g + known, "y": g + known + unknown})
        line = const.report(data, "y", "mse", pred="p", by="g", prior=0, **options.get(how, {}))
        hits += line["skill_lower"].item() <= 0.5 <= line["skill_upper"].item()
    assert 0.92 <= hits / trials <= 0.98


DATA = pl.DataFrame({"y": [0, 1] * 5, "g": [*"ab"] * 5, "p": 0.5})
BASE = const.fit(DATA, "y", "mse", by="g", prior=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train": BASE}, "fitted under mse, so it is no rival under mae"),
        ({"train": BASE, "loss": "rmse", "by": "p"}, "fitted by"),
        ({"train": BASE, "loss": "rmse", "by": const.bins("g", [1])}, "fitted by"),
        ({"train": BASE, "loss": "rmse", "prior": 3}, "fitted with prior=0"),
        ({"train": BASE, "loss": "rmse", "offset": "p"}, "no offset"),
        ({"train": BASE, "loss": "rmse", "folds": const.forward("y")}, "must be rows"),
        ({"train": BASE, "loss": "rmse", "y": "p"}, "fitted on 'y'"),
        ({"folds": "y"}, "folds must not be the target"),
        ({"cluster": "y"}, "cluster must not be the target"),
        ({"baseline": BASE}, "a Baseline goes in train"),
        ({"missing": "drop"}, "missing must be"),
        ({"loss": "pinball", "q": [0.1, 0.9], "pred": "p"}, "pairs with pred"),
        ({"loss": ["mae", "mse"], "q": 0.5}, "none of the losses takes the parameter q"),
        ({"loss": "accuracy", "pred": "p"}, "threshold"),
        ({"pred": np.zeros(10)}, "give an array as"),
        ({"pred": {"m": np.zeros(9)}}, "has 9 values for 10 rows"),
        ({"pred": {"m": np.zeros((10, 2))}}, "classes must name each"),
        ({"pred": "p", "classes": [0, 1]}, "classes goes with"),
        (
            {"data": DATA.to_pandas(), "pred": {"m": pd.Series(range(10))[::-1]}},
            "different indexes",
        ),
        (
            {"data": DATA.to_pandas()[::-1], "pred": {"m": pd.Series(range(10))}},
            "different indexes",
        ),
        ({"pred": []}, "pred names no model"),
        ({"offset": "y"}, "offset must not be the target"),
        ({"pred": "q"}, "no column 'q'"),
        ({"by": "gg"}, "Did you mean 'g'"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        const.report(**{"data": DATA, "y": "y", "loss": "mae", **options})


def test_under_cost_the_cheapest_label_of_the_probabilities_is_scored():
    costs = {"ok": {"ok": 0, "fraud": 1}, "fraud": {"ok": 9, "fraud": 0}}
    data, chances = (
        pl.DataFrame({"y": ["ok", "fraud", "ok"]}),
        [[0.05, 0.95], [0.2, 0.8], [0.2, 0.8]],
    )
    options = {"pred": {"m": np.array(chances)}, "classes": ["fraud", "ok"], "train": data[:2]}
    assert const.report(data, "y", "cost", costs=costs, **options)["score"].item() == 1 / 3


def test_several_rivals_give_the_rows_of_each(sample, assert_close):
    data = sample(const.loss("mae")).with_columns(p="w", last=pl.col("y").shift(), flat=0.5)
    options = {"pred": "p", "by": "a", "segments": "fold"}
    each = [const.report(data, "y", "mae", baseline=name, **options) for name in ("last", "flat")]
    both = const.report(data, "y", "mae", baseline=["last", "flat"], **options)
    assert_close(both, pl.concat(each))
    alone = const.report(data, "y", "mae", **options)["skill"].to_list()
    assert both["constant_skill"].to_list() == 2 * alone
