"""The report: equal to a computation by hand, fair by default, and honest about its noise."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from datasets import flights

import polars_const as const


@pytest.mark.parametrize("name", ["mae", "mse"])
def test_flights_figures_equal_a_hand_computation(name):
    data = flights().select(
        "month",
        "day",
        "origin",
        "carrier",
        # Few enough planes that whole groups are new later in the year; these rows keep a null key.
        plane=pl.when(pl.col("tailnum").str.starts_with("N1").not_()).then("tailnum"),
        y="arr_delay",
        model=pl.when(pl.col("day") != 13).then(pl.col("dep_delay") - 5),
    )
    train = data.filter(pl.col("month") <= 6, pl.col("carrier") != "HA")
    test = data.filter(pl.col("month") > 6)
    options = {"pred": "model", "by": ["carrier", "plane"], "segments": "origin", "cluster": "day"}
    found = const.report(test, "y", name, train=train, prior=0, missing="skip", **options)

    centre, row = ("median", np.abs) if name == "mae" else ("mean", np.square)
    past, rows = (frame.to_pandas().fillna({"plane": "none"}) for frame in (train, test))
    skipped = rows[["y", "model"]].isna().any(axis=1)
    past, used = past.dropna(subset="y"), rows[~skipped].copy()
    own = used.join(
        past.groupby(["carrier", "plane"]).y.agg(centre).rename("c"), on=["carrier", "plane"]
    ).c
    parent = used.carrier.map(past.groupby("carrier").y.agg(centre))
    assert own.isna().sum() > parent.isna().sum() > 0
    assert own[used.plane == "none"].notna().any()
    losses = pd.DataFrame(
        {
            "model": row(used.y - used.model),
            "base": row(used.y - own.fillna(parent).fillna(past.y.agg(centre))),
            "overall": row(used.y - past.y.agg(centre)),
            "oracle": row(used.y - used.groupby(["carrier", "plane"]).y.transform(centre)),
        }
    )
    assert found["origin"].to_list() == [None, "EWR", "JFK", "LGA"]
    for line in found.to_dicts():
        inside = rows.origin == (line.pop("origin") or rows.origin)
        assert (line.pop("pooled"), line.pop("model")) == (inside.all(), "model")
        assert (line.pop("loss"), line.pop("baseline")) == (name, "the constant per carrier, plane")
        part = losses[inside[~skipped]]
        mean = part.mean()
        days = (part.model - mean.model / mean.base * part.base).groupby(used.day).sum()
        assert line["skill_lower"] < line["skill"] == line["constant_skill"] < line["skill_upper"]
        assert {name: line[name] for name in [*line][:15]} == pytest.approx(
            {
                "rows": len(part),
                "weight": len(part),
                "score": mean.model,
                "baseline_score": mean.base,
                "skill": 1 - mean.model / mean.base,
                "skill_se": days.std() * len(days) ** 0.5 / part.base.sum(),
                "global_skill": 1 - mean.model / mean.overall,
                "oracle_score": mean.oracle,
                "prior": 0,
                "skipped_rows": (skipped & inside).sum(),
                "fallback_rows": own[part.index].isna().sum(),
                "infinite_rows": 0,
                "missing_rows": (rows.y.notna() & rows.model.isna() & inside).sum(),
                "clusters": len(days),
                "excess": part.model.sum() - part.base.sum(),
            },
            rel=1e-10,
        )
        assert line["fitted_rows"] == len(past)
        assert line["predicted_share"] == len(part) / (rows.y.notna() & inside).sum()


def test_scores_are_the_verbs_on_the_out_of_fold_constants(loss, sample, assert_close):
    data = sample(loss)
    options = {"weight": "w", "folds": "fold", "prior": 2}
    data = data.with_columns(
        model=const.fit(data, "y", loss, by="b", prior=5).predict(data),
        base=const.out_of_fold(data, "y", loss, by="a", **options),
        overall=const.out_of_fold(data, "y", loss, **options),
        oracle=const.best("y", loss, weight="w").over("a"),
    )
    figures = {
        "score": const.score("y", loss, pred="model", weight="w"),
        "baseline_score": const.score("y", loss, pred="base", weight="w"),
        "skill": const.skill("y", loss, pred="model", baseline="base", weight="w"),
        "global_skill": const.skill("y", loss, pred="model", baseline="overall", weight="w"),
        "oracle_score": const.score("y", loss, pred="oracle", weight="w"),
    }
    segments = data.group_by("fold").agg(**figures).sort("fold").drop("fold")
    found = const.report(data, "y", loss, pred="model", by="a", segments="fold", **options)
    tolerance = 1e-6 if loss.name == "convex" else 1e-9
    assert_close(
        found[[*figures]], pl.concat([data.select(**figures), segments]), rel_tol=tolerance
    )
    no_mean = loss.definition.power == math.inf or "trim" in loss.params
    assert found["skill_se"].is_null().all() if no_mean else (found["skill_se"] > 0).all()


@pytest.mark.parametrize("name", ["mae", "poisson"])
@pytest.mark.parametrize("held_out", ["folds", "train"])
def test_tiny_groups_of_noise_do_not_flatter_a_model(name, held_out):
    rng, rows = np.random.default_rng(1), 15_000

    def draw():
        y = rng.normal(0.3, size=rows) if name == "mae" else rng.poisson(0.3, rows)
        return pl.DataFrame({"g": rng.permutation(rows) // 3, "y": y, "truth": 0.3})

    data, options = draw(), {"train": draw() if held_out == "train" else None, "by": "g"}
    assert abs(const.report(data, "y", name, pred="truth", **options)["skill"].item()) < 0.01
    raw = const.report(data, "y", name, pred="truth", prior=0, **options).row(0, named=True)
    assert (
        raw["skill"] > 0.1
        if name == "mae"
        else (raw["skill"], raw["infinite_rows"] > 0) == (None, True)
    )


@pytest.mark.parametrize("name", ["mae", "poisson"])
def test_groups_that_differ_are_used(name):
    rng, group = np.random.default_rng(2), np.arange(6000) // 6
    data = pl.DataFrame({"g": group, "y": rng.poisson(rng.lognormal(2, size=1000)[group])})
    line = const.report(data, "y", name, by="g").row(0, named=True)
    assert (line["model"], line["skill"]) == ("baseline", line["global_skill"])
    assert line["skill"] > 0.6
    assert line["prior"] <= 1


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("name", ["mse", "rmse", "mae"])
def test_intervals_cover_the_true_skill(name, clustered):
    # Each segment is one trial. The baseline is 0 and y has variance 2; the model knows half of it.
    rng, trials, days, size = np.random.default_rng(3), 1000, 300, 2
    rows = np.arange(trials * days * size)

    def normal():
        own = rng.normal(size=len(rows))
        return 0.6 * own + 0.8 * rng.normal(size=trials * days).repeat(size) if clustered else own

    known = normal()
    data = pl.DataFrame({"y": known + normal(), "p": known, "w": rng.uniform(0.5, 2, len(rows))})
    data = data.with_columns(trial=rows // (days * size), day=rows // size)
    options = {"pred": "p", "weight": "w", "train": pl.DataFrame({"y": [0], "w": [1]})}

    def coverage(cluster):
        found = const.report(data, "y", name, segments="trial", cluster=cluster, **options)[1:]
        truth = 0.5 if name == "mse" else 1 - 0.5**0.5
        return ((found["skill"] - truth).abs() <= 1.96 * found["skill_se"]).mean()

    assert 0.93 <= coverage("day" if clustered else None) <= 0.97
    assert not clustered or coverage(None) < 0.92


@pytest.mark.parametrize(
    "loss", [const.loss("mse"), const.loss("rmse"), const.loss("lp", p=150)], ids=str
)
@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_skill_and_its_error_do_not_depend_on_scale(loss, scale, sample, assert_close):
    data = sample(loss).with_columns(p=pl.col("y").reverse())
    scaled = data.with_columns(pl.col("y", "p") * scale, pl.col("w") * scale * scale)
    found, expected = (
        const.report(frame, "y", loss, pred="p", by="a", weight="w").select("skill", "skill_se")
        for frame in (scaled, data)
    )
    assert expected["skill_se"].item() > 0
    assert_close(found, expected)


def test_all_models_are_scored_on_the_same_rows():
    data = pl.DataFrame(
        {"s": ["a", "a", None, "b"], "y": 4, "one": [3, 1, 3, None], "two": [4, None, 2, 0]}
    )
    found = const.report(
        data,
        "y",
        "mae",
        pred=["one", "two"],
        segments="s",
        train=data.with_columns(y=0),
        missing="skip",
    )
    assert found.select("s", "pooled", "model", "rows", "skipped_rows", "skill").rows() == [
        (None, True, "one", 2, 2, 0.75),
        ("a", False, "one", 1, 1, 0.75),
        ("b", False, "one", 0, 1, None),
        (None, False, "one", 1, 0, 0.75),
        (None, True, "two", 2, 2, 0.75),
        ("a", False, "two", 1, 1, 1.0),
        ("b", False, "two", 0, 1, None),
        (None, False, "two", 1, 0, 0.5),
    ]
    assert found["skill_se"].to_list()[:4] == [0, None, None, None]


@pytest.mark.parametrize(
    ("train", "y", "pred", "expected"),
    [
        (1, [1, 1], [2.0, 2.0], (None, None, 0)),  # a perfect baseline
        (0, [0, 1], [1.0, 1.0], (None, None, 1)),  # an infinite one
        (1, [0, 2], [0.0, 0.0], (-math.inf, None, 1)),  # an infinite model
        (1, [0, 2], [0.0, 2.0], (1, 0, 0)),  # a perfect one
        (1, [1, 1], [math.nan, 2.0], (math.nan, None, 0)),
        (1, [None, None], [2.0, 2.0], (None, None, 0)),
    ],
)
def test_skill_at_the_edges(train, y, pred, expected):
    data = pl.DataFrame({"y": pl.Series(y, dtype=pl.Int64), "p": pred})
    found = const.report(data, "y", "poisson", pred="p", train=pl.DataFrame({"y": [train]}))
    line = found.select("skill", "skill_se", "infinite_rows").row(0)
    assert line == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("kind", ["struct", "map"])
def test_class_probabilities_with_a_gap_skip_the_row(kind):
    dtype = pl.Map(pl.String, pl.Float64) if kind == "map" else None
    shares = [{"b": 0.25, "a": 0.75}, {"b": 0.5, "a": 0.5}, {"b": None, "a": 0.5}, None]
    data = pl.DataFrame({"y": [*"abab"], "p": pl.Series(shares, dtype=dtype)})
    found = const.report(data, "y", "gini", pred="p", train=data.select("y"), missing="skip")
    assert found.select("rows", "score", "baseline_score").row(0) == (2, 0.3125, 0.5)
