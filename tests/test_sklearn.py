"""The estimators keep scikit-learn's contract, and give the values of `fit` and `out_of_fold`."""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from datasets import flights
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import polars_const as const
from polars_const.sklearn import BaselineClassifier, BaselineRegressor, TargetEncoder

RNG, ROWS = np.random.default_rng(0), 600
SHOP, ITEM, MONTH = RNG.integers(0, [4, 30, 6], (ROWS, 3)).T
X = pl.DataFrame({"shop": SHOP, "item": ITEM, "month": MONTH})
Y, W = 3 * SHOP + RNG.normal(size=30)[ITEM] + RNG.normal(size=ROWS), RNG.uniform(0, 2, ROWS)
LABELS = np.array(["low", "mid", "high"])[np.digitize(Y, [3, 7])]
DATA = X.with_columns(y=Y, w=W, label=LABELS)
FORMS = {
    "polars": X,
    "pandas": X.to_pandas(),
    "array": X.to_numpy(),
    "lists": [*map(list, X.rows())],
}

# Repeats of a row fall into different folds, where they predict each other, so "auto" chooses
# another prior for them than for one heavy row. With a given prior, the check passes.
REPEATS = {"check_sample_weight_equivalence_on_dense_data": "repeated rows span folds"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "expected_failures"),
    [
        (BaselineRegressor(), {}),
        (BaselineRegressor("mae", by=0, prior=2), {}),
        (BaselineClassifier(), {}),
        (BaselineClassifier("accuracy", by=0, prior=2), {}),
        (TargetEncoder(), REPEATS),
    ],
    ids=str,
)
def test_scikit_learns_own_checks(estimator, expected_failures):
    results = estimator_checks.check_estimator(
        estimator, expected_failed_checks=expected_failures, on_skip=None
    )
    failed = {result["check_name"] for result in results if result["status"] == "xfail"}
    assert failed == set(expected_failures)


def test_with_a_given_prior_the_encoders_weights_are_repeats():
    encoder = TargetEncoder(prior=2)
    estimator_checks.check_sample_weight_equivalence_on_dense_data("TargetEncoder", encoder)


@pytest.mark.parametrize("form", FORMS)
def test_the_regressor_is_fit(form):
    loss = const.loss("pinball", q=0.9)
    model = BaselineRegressor(loss, by=[0, -2]).fit(FORMS[form], Y, sample_weight=W)
    want = const.fit(DATA, "y", loss, by=["shop", "item"], weight="w", prior="auto")
    assert_allclose(model.predict(FORMS[form]), want.predict(X), rtol=1e-12)


@pytest.mark.parametrize("form", FORMS)
def test_the_encoder_is_out_of_fold_on_its_own_rows_and_fit_on_others(form):
    encoder = TargetEncoder("mae", seed=3)
    own = encoder.fit_transform(FORMS[form], Y, sample_weight=W)
    for i, key in enumerate(X.columns):
        options = {"by": key, "weight": "w", "prior": "auto", "seed": 3}
        assert_allclose(own[:, i], const.out_of_fold(DATA, "y", "mae", **options), rtol=1e-12)
        prior = const.report(DATA, "y", "mae", **options)["prior"].item()
        fitted = const.fit(DATA, "y", "mae", **options | {"prior": prior})
        assert_allclose(encoder.transform(FORMS[form])[:, i], fitted.predict(X), rtol=1e-12)


@pytest.mark.parametrize("loss", ["cross_entropy", "gini", "accuracy"])
def test_class_shares_are_in_the_order_of_the_classes(loss):
    model = BaselineClassifier(loss, by="shop", prior=0).fit(X, LABELS, sample_weight=W)
    assert model.classes_.tolist() == ["high", "low", "mid"]
    totals = [
        [W[(shop == SHOP) & (c == LABELS)].sum() for c in model.classes_] for shop in range(4)
    ]
    shares = (totals / np.sum(totals, axis=1, keepdims=True))[SHOP]
    assert_allclose(model.predict_proba(X), shares)
    assert_array_equal(model.predict(X), model.classes_[shares.argmax(axis=1)])


def test_a_cost_matrix_chooses_the_label_and_a_binary_loss_takes_any_two():
    rows, y = [[0]] * 4, ["ok", "ok", "ok", "fraud"]
    costs = {"ok": {"ok": 0, "fraud": 1}, "fraud": {"ok": 20, "fraud": 0}}
    for loss, label in [(const.loss("cost", costs=costs), "fraud"), ("log_loss", "ok")]:
        model = BaselineClassifier(loss).fit(rows, y)
        assert model.predict([[0]]).tolist() == [label]
        assert model.predict_proba([[0]]).tolist() == [[0.25, 0.75]]


def test_missing_and_unseen_keys_in_an_array_of_objects():
    rows = np.array([["a", 1], [None, 1], [np.nan, 1], ["a", 2]], dtype=object)
    model = BaselineRegressor(by=[0, 1], prior=0).fit(rows, [1, 10, 20, 5])
    new = [["a", 2], ["a", 7], [np.nan, 1], ["b", 1]]
    assert model.predict(new).tolist() == [5, 3, 15, 9]


def test_columns_that_are_not_keys_may_hold_anything_and_keys_may_have_any_name():
    frame = pd.DataFrame({"y": [1, 1, 2], "sample_weight": 0, "*": 0, "other": [{}, 1, "a"]})
    model = BaselineRegressor(by=["*", "sample_weight", "y"], prior=0)
    assert model.fit(frame, [1, 4, 9], [2, 1, 1]).predict(frame).tolist() == [2, 2, 9]


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_named_output(output):
    encoder = TargetEncoder("gini", by=["shop", "item"]).set_output(transform=output)
    encoded = encoder.fit_transform(X, LABELS)
    assert type(encoded).__module__.startswith(output)
    assert list(encoded.columns) == ["shop_item_high", "shop_item_low", "shop_item_mid"]
    assert_allclose(np.sum(encoded.to_numpy(), axis=1), 1)
    by_month = TargetEncoder(folds="month").set_output(transform=output).fit_transform(X, Y)
    assert list(by_month.columns) == ["shop", "item"]


def test_forward_folds_and_bins():
    by, folds = ["shop", const.bins("item", 3)], const.forward("month")
    encoder = TargetEncoder(by=by, folds=folds)
    encoded = encoder.fit_transform(X, Y).ravel()
    assert_allclose(encoded, const.out_of_fold(DATA, "y", "mse", by=by, folds=folds), rtol=1e-12)
    assert_array_equal(np.isnan(encoded), MONTH == 0)
    assert encoder.get_feature_names_out().tolist() == ["shop_item"]
    shares = TargetEncoder("gini", folds=const.forward("x2")).fit_transform(X.to_numpy(), LABELS)
    assert_allclose(shares.sum(axis=1), np.where(MONTH == 0, np.nan, 2))


def test_pipelines_searches_and_joblib(tmp_path):
    columns = make_column_transformer((TargetEncoder(), ["shop", "item"]))
    pipeline = make_pipeline(columns, LinearRegression())
    assert cross_val_score(pipeline, FORMS["pandas"], Y, cv=3).min() > 0.85
    grid = {"by": [None, "month", "shop"], "loss": ["mse", const.loss("pinball", q=0.99)]}
    search = GridSearchCV(BaselineRegressor(), grid, cv=3).fit(X, Y)
    assert search.best_params_ == {"by": "shop", "loss": "mse"}
    for model in (pipeline.fit(X, Y), search):
        joblib.dump(model, tmp_path / "model")
        assert_array_equal(joblib.load(tmp_path / "model").predict(X), model.predict(X))


def test_a_boosted_model_starts_from_the_baseline():
    start, still = BaselineRegressor("mae", by=0), {"n_estimators": 1, "learning_rate": 0}
    model = GradientBoostingRegressor(init=start, **still).fit(X, Y, sample_weight=W)
    want = const.fit(DATA, "y", "mae", by="shop", weight="w", prior="auto").predict(X)
    assert_allclose(model.predict(X), want)
    start = BaselineClassifier(by=0, prior=5)
    model = GradientBoostingClassifier(init=start, **still).fit(X, LABELS)
    assert_allclose(model.predict_proba(X), start.fit(X, LABELS).predict_proba(X))


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (BaselineRegressor("accuracy"), LABELS, "use BaselineClassifier"),
        (BaselineClassifier("mae"), LABELS, "use BaselineRegressor"),
        (BaselineClassifier("log_loss"), LABELS, "cross_entropy"),
        (BaselineRegressor(by=3), Y, "position 3, but X has 3 columns"),
        (BaselineRegressor(by="shpo"), Y, "no column 'shpo'.*Did you mean 'shop'"),
        (TargetEncoder(by=[]), Y, "no column to encode"),
        (TargetEncoder(), Y[1:], "inconsistent numbers of samples"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes(estimator, y, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, y)


def test_tail_numbers_are_encoded_as_well_as_by_scikit_learn():
    data = flights().drop_nulls("arr_delay")
    held_out = np.random.default_rng(0).random(len(data)) < 0.25
    planes, delay = data.select("tailnum"), data["arr_delay"].to_numpy()

    def loss(encoder):
        encoder.fit(planes.filter(~held_out), delay[~held_out])
        return np.mean((encoder.transform(planes.filter(held_out))[:, 0] - delay[held_out]) ** 2)

    assert loss(TargetEncoder()) <= loss(preprocessing.TargetEncoder(target_type="continuous"))


def test_a_target_of_text_is_encoded_as_shares():
    shops, words = X.select("shop"), np.where(Y > 5, "yes", "no")
    share = TargetEncoder(prior=2).fit_transform(shops, Y > 5)
    assert_allclose(TargetEncoder("log_loss", prior=2).fit_transform(shops, words), share)
    assert_allclose(TargetEncoder("log_loss", prior=2).fit_transform(shops, 1 + (Y > 5)), share)
    encoder = TargetEncoder(prior=2)
    assert_allclose(encoder.fit_transform(shops, words), np.hstack([1 - share, share]))
    assert encoder.get_feature_names_out().tolist() == ["shop_no", "shop_yes"]


@pytest.mark.parametrize(
    ("splitter", "groups"), [(StratifiedKFold(), None), (GroupKFold(3), MONTH)]
)
def test_a_splitter_gives_its_folds(splitter, groups):
    shops, event = X.select("shop"), Y > 5
    found = TargetEncoder(folds=splitter, prior=0).fit_transform(shops, event, groups=groups)
    for train, test in splitter.split(shops, event, groups):
        want = BaselineRegressor(by="shop", prior=0).fit(shops[train], event[train])
        assert_allclose(found[test, 0], want.predict(shops[test]))
    model = BaselineClassifier(by="shop", folds=splitter).fit(X, event, groups=groups)
    assert model.score(X, event) > 0.8


class Purged(GroupKFold):
    def split(self, X, y, groups):
        return ((train[1:], test) for train, test in super().split(X, y, groups))


@pytest.mark.parametrize("splitter", [TimeSeriesSplit(), Purged()])
def test_a_splitter_that_leaves_rows_out_is_refused(splitter):
    with pytest.raises(ValueError, match="must test each row once and train on the rest"):
        TargetEncoder(folds=splitter).fit(
            X, Y, groups=MONTH if isinstance(splitter, Purged) else None
        )


@pytest.mark.parametrize("features", [None, ["some text"] * ROWS])
def test_without_keys_the_features_may_be_anything(features):
    ours, dummy = (x.fit(features, LABELS) for x in (BaselineClassifier(), DummyClassifier()))
    assert_allclose(ours.predict_log_proba(["a", "b"]), dummy.predict_log_proba(["a", "b"]))
    assert ours.score(features, LABELS) == dummy.score(features, LABELS)
    assert_allclose(BaselineRegressor().fit(features, Y).predict(["a"]), [Y.mean()])


def test_a_column_of_mixed_objects_is_named():
    with pytest.raises(ValueError, match="'x0' must hold numbers, text or times of one type"):
        TargetEncoder().fit(np.array([["a"], ["a"], [1], [1]], object), [1, 2, 3, 4])


def test_groups_are_routed_to_a_splitter_that_wants_them():
    def pipeline(folds):
        return make_pipeline(TargetEncoder(folds=folds, prior=0), LinearRegression())

    shops = X.select("shop")
    encoded = TargetEncoder(folds=GroupKFold(3), prior=0).fit_transform(shops, Y, groups=MONTH)
    with config_context(enable_metadata_routing=True):
        routed = pipeline(GroupKFold(3)).fit(shops, Y, groups=MONTH)
        assert_allclose(routed[-1].coef_, LinearRegression().fit(encoded, Y).coef_)
        # The outer splitter takes the groups, and an encoder that does not want them lets them by.
        scores = cross_val_score(pipeline(5), shops, Y, cv=GroupKFold(2), params={"groups": MONTH})
        assert scores.min() > 0.5
        with pytest.raises(TypeError, match="groups"):
            pipeline(5).fit(shops, Y, groups=MONTH)
    with pytest.raises(ValueError, match=r"folds=5 does not use groups; .*GroupKFold"):
        TargetEncoder().fit(shops, Y, groups=MONTH)


def test_two_outputs_never_share_a_name():
    plans = pl.DataFrame({"plan": SHOP, "plan_not": MONTH})
    encoder = TargetEncoder().fit(plans, np.where(Y > 5, "paid", "not_paid"))
    with pytest.raises(ValueError, match="2 outputs would be named 'plan_not_paid'"):
        encoder.get_feature_names_out()


def test_a_key_that_never_repeats_is_worth_nothing():
    ids = np.arange(ROWS)[:, None]
    assert_allclose(BaselineRegressor(by=0).fit(ids, Y).predict(ids), Y.mean())
    assert_allclose(TargetEncoder().fit(ids, Y).transform(ids), Y.mean())
    shares = BaselineClassifier("accuracy", by=0).fit(ids, Y > 5).predict_proba(ids)
    assert_allclose(shares[:, 1], np.mean(Y > 5))


def test_a_tariff_keeps_its_terms():
    model = BaselineRegressor(by=const.crossed(0, "month", interactions=False), prior=1).fit(X, Y)
    assert set(model.baseline_.table["term"]) == {"intercept", "shop", "month"}
