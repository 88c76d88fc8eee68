"""fit and out_of_fold: against the verbs, against a plain loop, and on awkward input."""

import math
import pickle
from datetime import UTC, date, datetime, timedelta

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_series_equal

import polars_const as const
from polars_const.baselines.nested import shares
from polars_const.sklearn import TargetEncoder


def by_loop(train, key, loss, prior):
    """The constant for one key, from the global constant down, with a verb call per ancestor."""
    rows, value = train.filter(pl.col("y").is_not_null(), pl.col("w") > 0), None
    labels = loss.definition.target in ("label", "shares")
    for name, wanted in [(None, None), *key.items()]:
        rows = rows.filter(pl.col(name).eq_missing(wanted)) if name else rows
        if rows.is_empty():
            break
        total = rows["w"].sum()
        if labels:
            own = np.array([rows.filter(y=label)["w"].sum() / total for label in "abc"])
        else:
            own = rows.select(const.best("y", loss, weight="w")).item()
        z = total / (total + prior)
        value = own if value is None else z * own + (1 - z) * value
    if not labels:
        return pl.Series("constant", [value])
    shares = pl.DataFrame({"constant": [*"abc"], "w": value})
    return shares.select(const.best("constant", loss, weight="w")).to_series()


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_table_is_what_the_verbs_give(loss, weight, sample, assert_close):
    data = sample(loss)
    used = pl.col("y").is_not_null() & (pl.col("w") > 0 if weight else True)
    expected = data.group_by("a", "b").agg(
        rows=used.sum().cast(pl.Int64),
        weight=(pl.col("w").filter(used) if weight else used).sum().cast(pl.Float64),
        constant=const.best("y", loss, weight=weight),
        score=const.score("y", loss, weight=weight),
    )
    table = const.fit(data, "y", loss, by=["a", "b"], weight=weight, prior=0).table
    assert_close(table, expected.sort("a", "b", nulls_last=True), abs_tol=1e-15)


def test_out_of_fold_constants_equal_a_loop(loss, sample, assert_close):
    data = sample(loss)
    found = const.out_of_fold(data, "y", loss, by=["a", "b"], weight="w", folds="fold", prior=3)
    rows = [*range(4), data["b"].arg_max()]
    expected = [
        by_loop(data.filter(pl.col("fold") != fold), {"a": a, "b": b}, loss, 3)
        for a, b, fold in data[rows].select("a", "b", "fold").rows()
    ]
    assert_close(found[rows], pl.concat(expected), rel_tol=1e-6 if loss.name == "convex" else 1e-9)


@pytest.mark.parametrize("name", ["mae", "poisson", "max_error", "zero_one", "gini"])
@pytest.mark.parametrize("prior", [0, 2.5, math.inf])
def test_predict_blends_and_falls_back_to_the_nearest_parent(name, prior, sample, assert_close):
    loss = const.loss(name)
    train = sample(loss)
    test = pl.DataFrame({"a": ["new", "x", None, "x", None, "z"], "b": [1, 99, None, 1, 99, 3]})
    base = const.fit(train, "y", loss, by=["a", "b"], weight="w", prior=prior)
    expected = [by_loop(train, key, loss, prior) for key in test.to_dicts()]
    assert_close(base.predict(test), pl.concat(expected))


def test_a_blended_table_scores_the_blended_constant():
    data = pl.DataFrame({"g": [1, 1, 1, 2, 3], "y": [0, 0, 0, 8, None]})
    table = const.fit(data, "y", "mse", by="g", prior=1).table
    assert table.rows() == [(1, 3, 3, 0.5, 0.25), (2, 1, 1, 5, 9), (3, 0, 0, None, None)]


@pytest.mark.parametrize("name", ["mse", "mae", "max_error", "zero_one", "cross_entropy"])
@pytest.mark.parametrize("prior", [0, 4, "auto"])
def test_a_target_never_reaches_its_own_constant(name, prior, sample, assert_close):
    data = sample(const.loss(name))
    options = {"by": ["a", "b"], "weight": "w", "prior": prior}
    before = const.out_of_fold(data, "y", name, **options)
    for row, value in zip(
        (3, 50, 119), (*2 * ["d" if data["y"].dtype == pl.String else 1e6], None), strict=True
    ):
        changed = data.with_columns(data["y"].clone().scatter(row, value))
        after = const.out_of_fold(changed, "y", name, **options)
        assert_close(after[[row]], before[[row]], rel_tol=1e-14)
        assert value is None or name == "zero_one" or after.to_list() != before.to_list()


@pytest.mark.parametrize("folds", [2, 3, 5, 12, "fold", "half"])
@pytest.mark.parametrize("name", ["mse", "mae", "poisson"])
def test_no_target_moves_its_own_value_through_the_choice_of_prior(name, folds):
    moved = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        g = rng.integers(6, size=40)
        columns = {"g": g, "y": rng.poisson(1 + g % 3) * 1.0, "w": rng.uniform(1, 3, 40)}
        data = pl.DataFrame({**columns, "fold": np.arange(40) % 4, "half": np.arange(40) % 2})
        options = {"by": "g", "weight": "w", "folds": folds, "seed": seed}
        before = const.out_of_fold(data, "y", name, **options)
        for row, value in ((3, 500.0), (20, 0.5), (39, None)):
            changed = data.with_columns(data["y"].clone().scatter(row, value))
            after = const.out_of_fold(changed, "y", name, **options)
            assert after[row] == before[row]
            moved += not after.equals(before)
    assert moved > 12


@pytest.mark.parametrize("name", ["mse", "mae", "gini"])
@pytest.mark.parametrize("folds", [5, const.forward("fold", window=1)], ids=str)
def test_the_encoder_is_both_fit_and_out_of_fold(name, folds, sample, assert_close):
    data = sample(const.loss(name)).drop_nulls().filter(pl.col("w") > 0)
    options = {"by": ["a", "b"], "folds": folds}
    encoder = TargetEncoder(name, **options)
    encoded, [base] = encoder.fit_transform(data, data["y"], data["w"]), encoder.baselines_
    options["weight"] = "w"
    constants = const.out_of_fold(data, "y", name, **options)
    first = constants.map.get("a") if name == "gini" else constants
    np.testing.assert_array_equal(encoded[:, 0], first)
    assert base.prior == const.report(data, "y", name, **options)["prior"].item()
    alone = const.fit(data, "y", name, prior=base.prior, **options)
    assert_close(base.table, alone.table, abs_tol=1e-15)


def test_counted_folds_are_the_same_in_every_release():
    data = pl.DataFrame({"y": 2.0 ** np.arange(12)})
    fold = const.out_of_fold(data, "y", "mse", folds=3, seed=7).rank("dense")
    assert fold.to_list() == [1, 3, 2, 1, 3, 2, 1, 3, 2, 3, 2, 1]


@pytest.mark.parametrize("name", ["mse", "msle", "mae", "max_error", "accuracy", "cross_entropy"])
def test_auto_takes_the_prior_with_the_least_out_of_fold_loss(name, sample):
    data = sample(const.loss(name), rows=300)
    options = {"by": ["a", "b"], "weight": "w", "folds": "fold"}

    def held_out_loss(prior):
        constants = const.out_of_fold(data, "y", name, prior=prior, **options)
        score = data.select(const.score("y", name, pred=pl.lit(constants), weight="w")).item()
        return -score if name == "accuracy" else score

    grid = [0, *2.0 ** np.arange(-2, 9), math.inf]
    unit = data.drop_nulls("y").filter(pl.col("w") > 0)["w"].mean()
    chosen = const.fit(data, "y", name, prior="auto", **options).prior
    assert held_out_loss(chosen) == pytest.approx(min(held_out_loss(unit * p) for p in grid), 1e-12)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
@pytest.mark.parametrize("name", ["mse", "mae", "gini"])
def test_the_unit_of_the_weights_changes_nothing(name, scale, sample, assert_close):
    data, options = sample(const.loss(name)), {"by": "a", "weight": "w"}
    scaled = const.out_of_fold(data.with_columns(pl.col("w") * scale), "y", name, **options)
    assert_close(scaled, const.out_of_fold(data, "y", name, **options))


@pytest.mark.parametrize("name", ["poisson", "log_loss", "cross_entropy"])
def test_auto_never_calls_an_outcome_impossible(name):
    # The groups are pure, so no blending at all would score best on these rows.
    data = pl.DataFrame({"g": [0, 1] * 50, "y": [0, 1] * 50})
    base = const.fit(data, "y", name, by="g", prior="auto")
    surprises = pl.DataFrame({"g": [0, 1], "y": [1, 0]})
    score = surprises.select(const.score("y", name, pred=pl.lit(base.predict(surprises)))).item()
    assert 0 < base.prior < 1
    assert math.isfinite(score)


def test_one_claim_free_group_does_not_blur_the_others():
    rates = np.repeat([0, 1, 3, 1e6], 10)
    data = pl.DataFrame({"g": rates, "y": np.random.default_rng(0).poisson(rates)})
    table = const.fit(data, "y", "poisson", by="g", prior="auto").table
    assert table["constant"][0] > 0
    assert table["constant"].to_list() == pytest.approx([0, 1, 3, 1e6], rel=0.01, abs=0.7)


def test_a_class_seen_once_does_not_blind_auto():
    data = pl.DataFrame({"g": [0, 1] * 100, "y": ["rare", *"bab", *"ab" * 98]})
    assert const.fit(data, "y", "cross_entropy", by="g", prior="auto").prior < 2
    noise = data.with_columns(g=pl.int_range(200) // 4)
    assert const.fit(noise, "y", "cross_entropy", by="g", prior="auto").prior > 100


@pytest.mark.parametrize("name", ["mse", "mae", "max_error"])
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_non_finite_target_stays_in_its_group(name, bad):
    data = pl.DataFrame({"g": [1] * 10 + [2] * 10, "y": [bad] + [1.0] * 19})
    table = const.fit(data, "y", name, by="g", prior="auto").table
    assert_series_equal(table["constant"], pl.Series("constant", [math.nan, 1.0]))


def test_fit_chooses_the_prior_that_a_report_on_its_rows_does(sample):
    data, options = sample(const.loss("mae"), rows=300), {"by": "a", "weight": "w"}
    expected = const.report(data, "y", "mae", train=data.drop("b"), cluster="b", **options)[
        "prior"
    ].item()
    assert const.fit(data, "y", "mae", prior="auto", **options).prior == expected


def test_counted_folds_are_even_seeded_and_keep_clusters_whole():
    data = pl.DataFrame({"y": 2.0 ** np.arange(40), "day": np.arange(40) % 7})

    def folds(**options):  # the mean of the other rows tells a fold from every other
        return const.out_of_fold(data, "y", "mse", **options)

    assert folds().unique_counts().to_list() == [8] * 5
    assert folds(seed=1).equals(folds(seed=1))
    assert not folds(seed=1).equals(folds(seed=-1))
    clustered = data.with_columns(folds(cluster="day", folds=3))
    assert clustered["constant"].n_unique() == 3
    assert clustered.select("day", "constant").n_unique() == 7


@pytest.mark.parametrize("name", ["mse", "mae", "max_error"])
@pytest.mark.parametrize(
    ("origin", "result"),
    [
        (timedelta(0), timedelta(0)),
        (date(2020, 1, 1), datetime(2020, 1, 1)),
        (datetime(2020, 1, 1, tzinfo=UTC), datetime(2020, 1, 1, tzinfo=UTC)),
    ],
)
def test_temporal_targets_blend_in_their_own_type(name, origin, result):
    data = pl.DataFrame({"g": [1, 1, 2, 2], "y": [origin + timedelta(d) for d in (0, 2, 6, 8)]})
    base = const.fit(data, "y", name, by="g", prior=2)
    found = base.predict(pl.DataFrame({"g": [1, 2, 3]}))
    assert found.to_list() == [result + timedelta(d) for d in (2.5, 5.5, 4)]
    assert const.out_of_fold(data, "y", name, by="g").dtype == found.dtype
    assert const.report(data, "y", "mae", train=data.clone())["score"].item() == 3 * 86_400


@pytest.mark.parametrize("name", ["mse", "mae", "max_error"])
def test_a_constant_target_is_exact(name):
    data = pl.DataFrame({"g": np.arange(50) % 7, "y": [0.1] * 50, "w": np.linspace(1, 3, 50)})
    found = const.out_of_fold(data, "y", name, by="g", weight="w", prior=0.7)
    assert found.to_list() == [0.1] * 50


def test_tied_labels_follow_the_declared_order():
    labels = pl.Series(["lo", "hi", "hi", "lo"], dtype=pl.Enum(["lo", "hi"]))
    base = const.fit(
        pl.DataFrame({"g": [1, 1, 2, 2], "y": labels}), "y", "accuracy", by="g", prior=1
    )
    assert_series_equal(base.table["constant"], labels[[0, 0]].alias("constant"))


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame.lazy,
        pl.DataFrame.to_pandas,
        pl.DataFrame.to_arrow,
        lambda frame: duckdb.from_arrow(frame.to_arrow()),
    ],
)
def test_every_kind_of_table(convert, sample, assert_close):
    data, options = sample(const.loss("mae")), {"by": ["a", "b"], "weight": "w"}
    base = const.fit(data, "y", "mae", **options)
    assert_close(const.fit(convert(data), "y", "mae", **options).predict(data), base.predict(data))
    assert_close(base.predict(convert(data)), base.predict(data))
    for verb in (const.out_of_fold, const.report):
        assert_close(verb(convert(data), "y", "mae", **options), verb(data, "y", "mae", **options))


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (pl.Series(["a", None], dtype=pl.Enum(["a"])), pl.Series(["a", "new", None])),
        (pl.Series(["a", None]), pl.Series(["a", "new", None], dtype=pl.Categorical)),
        (pl.Series([1, None], dtype=pl.Int8), pl.Series([1, 1000, None])),
        (pl.Series([1, None]), pl.Series([1.0, 1.5, None])),
    ],
)
def test_keys_match_across_types(fitted, given):
    base = const.fit(pl.DataFrame({"g": fitted, "y": [0, 10]}), "y", "mse", by="g", prior=0)
    assert base.predict(pl.DataFrame({"g": given})).to_list() == [0, 5, 10]
    assert base.predict(pl.DataFrame({"g": [None]})).to_list() == [10]
    with pytest.raises(ValueError, match="value of type Date cannot match"):
        base.predict(pl.DataFrame({"g": [date(2020, 1, 1)]}))


@pytest.mark.parametrize(
    "names",
    [
        ["*", "^.*$", 'a "b"', "x'; DROP TABLE t; --", "[a.b] c"],
        ["y", "w", "fold", "by0", "group"],
        ["by1", "by0", "", "y", "row"],
    ],
)
@pytest.mark.parametrize("kind", [pl.DataFrame, pl.LazyFrame])
def test_any_column_names(names, kind, sample):
    data = sample(const.loss("mae"))

    def results(frame):
        (a, b, y, w, fold), frame = frame.columns, kind(frame.get_columns())
        options = {"by": [a, b], "weight": w, "folds": fold}
        base = const.fit(frame, y, "mae", prior="auto", **options)
        report = const.report(frame, y, "mae", pred=w, segments=a, cluster=b, **options)
        assert base.table.columns[:2] == [a, b]
        assert (report.columns[0], report["model"][0]) == (a, w)
        return base.table.rows(), base.predict(frame).to_list(), [r[3:9] for r in report.rows()]

    renamed = pl.DataFrame([column.alias(name) for column, name in zip(data, names, strict=True)])
    for found, expected in zip(results(renamed), results(data), strict=True):
        assert np.array(found, object).ravel().tolist() == pytest.approx(
            np.array(expected, object).ravel().tolist()
        )


def test_a_key_named_like_a_result_gets_a_suffix():
    data = pl.DataFrame({"weight": [1], "weight_key": [2], "y": [3]})
    table = const.fit(data, "y", "mse", by=["weight", "weight_key"]).table
    assert table.columns[:4] == ["weight_key_key", "weight_key", "rows", "weight"]


def test_a_global_baseline_pickles_and_predicts_any_rows():
    base = pickle.loads(pickle.dumps(const.fit(pl.DataFrame({"y": [1, 3]}), "y", "pinball", q=0.9)))
    assert base.table.rows() == [(2, 2, 3, pytest.approx(0.1))]
    assert base.predict(pl.LazyFrame({"other": [*"abc"]})).to_list() == [3, 3, 3]
    assert base.predict(pl.DataFrame({"other": []})).to_list() == []


@pytest.mark.parametrize("name", ["mse", "mae", "max_error", "zero_one", "gini"])
@pytest.mark.parametrize("prior", [0, 1, "auto"])
def test_no_rows(name, prior, sample):
    data = sample(const.loss(name))
    base = const.fit(data.clear(), "y", name, by="a", prior=prior)
    assert base.table.shape == (0, 5)
    with pytest.raises(ValueError, match="no rows to fit"):
        base.predict(data)


@pytest.mark.parametrize("name", ["mse", "mae", "max_error", "zero_one"])
@pytest.mark.parametrize("bad", [-1.0, math.nan, math.inf])
def test_a_bad_weight_is_refused_unless_its_row_is_skipped(name, bad):
    data = pl.DataFrame({"g": 1, "y": [1] * 20, "w": [bad] + [5.0] * 19})
    for verb in (const.fit, const.out_of_fold, const.report):
        with pytest.raises(ValueError, match=f"(?i){name}: weights must be .*, got {bad}"):
            verb(data, "y", name, by="g", weight="w")
    skipped = data.with_columns(y=pl.when(pl.col("w") == 5).then("y"))
    assert const.fit(skipped, "y", name, weight="w").table.row(0) == (19, 95, 1, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": "nope"}, "no column 'nope'; the columns are 'a', 'b', 'y'"),
        ({"y": "a"}, "mae: y must be numeric"),
        ({"weight": "a"}, "mae: weight.* must be numeric"),
        ({"by": pl.col("a")}, "by must be column names"),
        ({"loss": "mea"}, "unknown loss"),
        ({"loss": "median"}, "Did you mean 'mae'"),
        ({"weights": "w"}, "has a parameter 'weights'. Did you mean 'weight'"),
        ({"q": 0.5}, "mae: has no parameter q"),
        ({"y": "fold", "loss": "gamma"}, "gamma: y must be > 0, got 0"),
        ({"prior": -1}, "prior must be"),
        ({"prior": math.nan}, "prior must be"),
        ({"prior": "best"}, "prior must be"),
        ({"folds": 1}, "count from 2 to 100, got 1"),
        ({"folds": 2.5}, "count from 2 to 100, got 2.5"),
        ({"folds": "w"}, "'w' must have 2 to 100 values, got 109"),
        ({"seed": None}, "seed must be a whole number"),
        ({"data": pl.DataFrame({"y": [1]})}, "must span two folds"),
        ({"data": "file.csv"}, "data must be a Polars frame.*got str"),
    ],
)
def test_bad_input(options, message, sample):
    for verb in (const.out_of_fold, const.report):
        with pytest.raises(ValueError, match=message):
            verb(**{"data": sample(const.loss("mae")), "y": "y", "loss": "mae", **options})


def test_many_labels_cost_a_mode_nothing_and_too_many_shares_are_refused():
    rows = math.isqrt(shares.MAX_SHARES) + 1
    data = pl.DataFrame({"g": range(rows), "y": range(rows)})
    table = const.fit(data, "y", "zero_one", by="g", prior=1).table
    assert table["constant"].to_list() == [*range(rows)]
    with pytest.raises(ValueError, match="gini: blending takes at most"):
        const.fit(data, "y", "gini", by="g", prior=1).predict(data)
    few_labels = data.with_columns(pl.col("y") % 2)
    assert const.fit(few_labels, "y", "gini", by="g", prior=1).table.height == rows


def test_unused_pandas_columns_are_left_alone():
    data = pd.DataFrame({"y": [1, np.nan, 3], "mixed": [1, "a", object()]}, index=[7, 7, 2])
    assert const.fit(data, "y", "mse").predict(data).to_list() == [2, 2, 2]


def test_a_relation_may_hold_intervals():
    relation = duckdb.sql("SELECT i AS y, to_hours(i) AS wait FROM range(9) t(i)")
    assert const.fit(relation, "y", "mae").table["constant"].item() == 4
    assert const.fit(relation, "wait", "mae").table["constant"].dt.total_hours().item() == 4


@pytest.mark.parametrize("name", ["mse", "mae"])
def test_a_group_of_one_time_keeps_its_last_nanosecond(name):
    times = pl.Series([0, 1_700_000_000 * 10**9 + 1] * 10).cast(pl.Datetime("ns"))
    data = pl.DataFrame({"g": [0, 1] * 10, "y": times})
    assert const.out_of_fold(data, "y", name, by="g").equals(times)


def test_blending_the_ends_of_the_doubles_is_finite():
    data = pl.DataFrame({"g": [0, 0, 0, 1], "y": [1.7e308] * 3 + [-1.7e308]})
    assert const.fit(data, "y", "mae", by="g", prior=1).table["constant"].to_list() == [1.7e308, 0]


def test_too_many_nested_keys_are_refused():
    data = pl.DataFrame({"y": [1]} | {f"k{i}": [1] for i in range(33)})
    with pytest.raises(ValueError, match="up to 32 keys, got 33"):
        const.fit(data, "y", "mse", by=data.columns[1:])


def test_by_default_no_outcome_is_served_a_probability_of_0():
    data = pl.DataFrame({"k": [*"abbb"], "y": [0, 1, 0, 0]})
    assert const.fit(data, "y", "log_loss", by="k").table["constant"].min() > 0


def test_two_named_folds_do_not_depend_on_the_order_of_the_rows(sample, assert_close):
    data = sample(const.loss("mse"), rows=300).with_columns(pl.col("fold") % 2)
    options = {"by": ["a", "b"], "weight": "w", "folds": "fold"}
    backward = const.out_of_fold(data.reverse(), "y", "mse", **options)
    assert_close(backward.reverse(), const.out_of_fold(data, "y", "mse", **options))
