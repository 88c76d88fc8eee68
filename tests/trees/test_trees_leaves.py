"""Leaf tables, against each library's own predictions and its formulas for a step."""

import lightgbm
import numpy as np
import polars as pl
import pytest
import xgboost
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from polars.testing import assert_frame_equal
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from trees_support import EVENT, KIND, W, X, Y, cat, gbm, hist, lgb, xgb
from xgboost import XGBClassifier

import polars_const as const

NAMED = np.array(["low", "mid", "high"])[KIND]
TWO = np.column_stack([Y, X[:, 1]])
SMALL = {"max_depth": 3, "random_state": 0}


@pytest.mark.parametrize(
    ("model", "y", "weight", "precision"),
    [
        (DecisionTreeRegressor(**SMALL), Y, W, 1e-12),
        (DecisionTreeRegressor(**SMALL), TWO, W, 1e-12),
        (DecisionTreeRegressor(criterion="absolute_error", **SMALL), Y, W, 1e-12),
        (DecisionTreeRegressor(criterion="poisson", **SMALL), Y, W, 1e-12),
        (DecisionTreeClassifier(class_weight="balanced", **SMALL), NAMED, W, 1e-12),
        (DecisionTreeClassifier(criterion="entropy", **SMALL), EVENT == 1, None, 1e-12),
        (ExtraTreesRegressor(3, **SMALL), Y, W, 1e-12),
        (ExtraTreesClassifier(3, **SMALL), KIND, W, 1e-12),
        (gbm(), Y, W, 1e-12),
        (gbm(loss="absolute_error"), Y, W, 1e-12),
        (gbm(loss="quantile", alpha=0.8), Y, None, 1e-12),
        (hist(), Y, W, 1e-12),
        (hist(loss="absolute_error"), Y, None, 1e-12),
        (lgb(), Y, W, 1e-12),
        (lgb(objective="l1"), Y, None, 1e-7),
        (xgb(reg_lambda=0), Y, W, 1e-11),
        (xgb(reg_lambda=0), TWO, W, 1e-11),
        (xgb(reg_lambda=0, num_parallel_tree=2), Y, W, 1e-11),
        (cat(l2_leaf_reg=0), Y, W, 1e-6),
        (cat(l2_leaf_reg=0, loss_function="MultiRMSE"), TWO, W, 1e-6),
        (cat(loss_function="MAE"), Y, None, 2e-6),
    ],
)
def test_no_regret_where_the_library_stores_the_best_constant(model, y, weight, precision):
    table = const.leaves(model.fit(X, y, sample_weight=weight), X, y, tree="all", weight=weight)
    assert table["regret"].abs().max() < precision
    assert table["score_best"].max() > 0.05
    assert set(table.group_by(pl.col("^(tree|output)$")).agg(pl.sum("rows"))["rows"]) == {len(X)}


def test_a_forest_is_optimal_on_its_bootstrap_sample_only():
    model = RandomForestRegressor(2, **SMALL).fit(X, Y)
    counts = np.bincount(model.estimators_samples_[1], minlength=len(Y))
    in_bag = const.leaves(model, X, Y, tree=1, weight=counts)
    assert in_bag["regret"].abs().max() < 1e-12
    assert in_bag["rows"].sum() == np.count_nonzero(counts)
    assert const.leaves(model, X, Y, tree=1)["regret"].max() > 1e-3


@pytest.mark.parametrize(
    ("model", "penalty"),
    [
        (xgb(), 1),
        (lgb(reg_lambda=20), 20),
        (hist(l2_regularization=20), 20),
        (cat(learning_rate=0.2, l2_leaf_reg=3), 3 * W.mean()),
    ],
)
def test_a_penalty_shrinks_the_step_by_the_weight_of_the_leaf(model, penalty):
    table = const.leaves(model.fit(X, Y, sample_weight=W), X, Y, tree="all", weight=W, loss="mse")
    table = table.drop_nulls()
    shrunk = table["best"] * table["weight"] / (table["weight"] + penalty)
    np.testing.assert_allclose(table["stored"], shrunk, atol=2e-6)
    np.testing.assert_allclose(table["regret"], (table["best"] - shrunk) ** 2, atol=2e-6)


def earlier(model, rounds):
    """The library's raw prediction after some rounds, and each row's leaves in the next one."""
    if isinstance(model, lightgbm.LGBMModel):
        ids = model.predict(X, pred_leaf=True, start_iteration=rounds, num_iteration=1)
        return model.predict(X, raw_score=True, num_iteration=rounds), ids.reshape(len(X), -1)
    if isinstance(model, xgboost.XGBModel):
        ids = model.apply(X).reshape(len(X), model.n_estimators, -1)[:, rounds]
        return model.predict(X, output_margin=True, iteration_range=(0, rounds)).astype(float), ids
    if hasattr(model, "calc_leaf_indexes"):
        raw = model.predict(X, prediction_type="RawFormulaVal", ntree_end=rounds)
        return raw, model.calc_leaf_indexes(X, rounds, rounds + 1)
    staged = getattr(model, "staged_decision_function", model.staged_predict)
    ids = model.apply(X).reshape(len(X), model.n_estimators, -1)[:, rounds]
    return list(staged(X))[rounds - 1].squeeze(), ids


def logistic(y, raw):
    return np.logaddexp(0, raw) - y * raw


def poisson(y, raw):
    return 2 * (y * (np.log(y) - raw) - y + np.exp(raw))


def huber(r, delta):
    return np.where(abs(r) <= delta, r**2 / 2, delta * (abs(r) - delta / 2))


def assert_leaves_minimise(table, ids, row_loss, weight):
    """`row_loss(step)` is the loss of every row after that step."""
    assert table["rows"].sum() == len(X)
    for leaf in table.filter(pl.col("best").is_finite()).iter_rows(named=True):
        inside = ids == leaf["leaf"]

        def score(step, inside=inside):
            return np.average(row_loss(step)[inside], weights=weight[inside])

        assert leaf["weight"] == pytest.approx(weight[inside].sum())
        assert leaf["score_stored"] == pytest.approx(score(leaf["stored"]), abs=1e-6)
        assert leaf["score_best"] == pytest.approx(score(leaf["best"]), abs=1e-6)
        assert score(leaf["best"]) <= minimize_scalar(score).fun + 1e-6
        assert leaf["regret"] == pytest.approx(leaf["score_stored"] - leaf["score_best"])


@pytest.mark.parametrize(
    ("model", "y", "row_loss"),
    [
        (lgb(objective="poisson"), Y, poisson),
        (lgb(objective="huber", alpha=0.3), Y, lambda y, raw: huber(y - raw, 0.3)),
        (lgb(objective="mape"), Y, lambda y, raw: abs(y - raw) / np.maximum(1, y)),
        (lgb(LGBMClassifier, sigmoid=2), EVENT, lambda y, raw: logistic(y, 2 * raw)),
        (xgb(objective="count:poisson"), Y, poisson),
        (xgb(XGBClassifier), EVENT, logistic),
        (cat(CatBoostClassifier), EVENT, logistic),
        (cat(loss_function="MAPE"), Y, lambda y, raw: abs(y - raw) / np.maximum(1, y)),
        (cat(loss_function="LogCosh"), Y, lambda y, raw: np.log(np.cosh(y - raw))),
        (
            gbm(GradientBoostingClassifier, loss="exponential"),
            EVENT,
            lambda y, raw: np.exp((1 - 2 * y) * raw),
        ),
    ],
)
def test_best_minimises_the_objective_given_the_earlier_trees(model, y, row_loss):
    raw, ids = earlier(model.fit(X, y, sample_weight=W), 2)
    table = const.leaves(model, X, y, tree=2, weight=W)
    assert_leaves_minimise(table, ids[:, 0], lambda step: row_loss(y, raw + step), W)


def test_scikit_learn_renews_the_delta_of_huber_in_each_round():
    raw, ids = earlier(model := gbm(loss="huber", alpha=0.7).fit(X, Y, sample_weight=W), 3)
    table = const.leaves(model, X, Y, tree=3, weight=W)
    last_delta = model._loss.closs.delta
    assert_leaves_minimise(table, ids[:, 0], lambda step: huber(Y - raw - step, last_delta), W)


@pytest.mark.parametrize(
    "model",
    [
        lgb(LGBMClassifier),
        xgb(XGBClassifier),
        cat(CatBoostClassifier),
        gbm(GradientBoostingClassifier),
    ],
)
def test_a_multiclass_step_holds_the_other_classes_fixed(model):
    raw, ids = earlier(model.fit(X, KIND, sample_weight=W), 2)
    trees = 2 if isinstance(model, CatBoostClassifier) else [6, 7, 8]
    table = const.leaves(model, X, KIND, tree=trees, weight=W)
    for k in range(3):

        def row_loss(step, k=k):
            return -log_softmax(raw + step * np.eye(3)[k], axis=1)[np.arange(len(X)), KIND]

        part = table.filter(output=str(k))
        assert_leaves_minimise(part, ids[:, k % ids.shape[1]], row_loss, W)


@pytest.mark.parametrize(
    ("model", "penalty"),
    [
        (lgb(LGBMClassifier), 0),
        (xgb(XGBClassifier), 1),
        (gbm(GradientBoostingClassifier), 0),
        (hist(HistGradientBoostingClassifier), 0),
    ],
)
def test_the_first_step_of_a_classifier_is_one_newton_step(model, penalty):
    table = const.leaves(model.fit(X, EVENT), X, EVENT)
    p, rows = EVENT.mean(), table["rows"].to_numpy()
    share = expit(np.log(p / (1 - p)) + table["best"].to_numpy())
    newton = rows * (share - p) / (rows * p * (1 - p) + penalty)
    np.testing.assert_allclose(table["stored"], newton, atol=2e-6)


def test_a_schedule_of_learning_rates_is_followed():
    rates = [0.5, 0.4, 0.2, 0.1]
    scheduled = xgb(reg_lambda=0, callbacks=[xgboost.callback.LearningRateScheduler(rates)])
    assert const.leaves(scheduled.fit(X, Y), X, Y, tree="all")["regret"].max() < 1e-10
    scheduled = lgb().fit(X, Y, callbacks=[lightgbm.reset_parameter(learning_rate=rates)])
    assert const.leaves(scheduled, X, Y, tree="all")["regret"].max() < 1e-10


def first_steps(rate, y, rows=slice(None), **params):
    """The steps of LightGBM's first tree, grown with this rate and followed by others at 0.1."""
    schedule = lightgbm.reset_parameter(learning_rate=[rate, 0.1, 0.1, 0.1])
    model = lgb(LGBMClassifier if y.dtype == int else lightgbm.LGBMRegressor, **params)
    return const.leaves(model.fit(X, y, callbacks=[schedule]), X[rows], y[rows])["stored"]


@pytest.mark.parametrize(
    ("y", "params"),
    [
        (Y, {}),
        (Y + 1e5, {"reg_lambda": 9}),
        (Y, {"reg_alpha": 3}),
        (Y, {"num_leaves": 2}),
        (Y, {"objective": "l1"}),
        (Y, {"monotone_constraints": [1, 1, -1]}),
        (Y, {"boost_from_average": False}),
        (Y, {"path_smooth": 30}),
        (EVENT, {}),
        (KIND, {}),
    ],
)
def test_lightgbm_steps_do_not_depend_on_the_rate_of_the_first_round(y, params):
    usual, other = first_steps(0.1, y, **params), first_steps(0.5, y, **params)
    np.testing.assert_allclose(other, usual, rtol=1e-5)


@pytest.mark.parametrize(
    "params",
    [
        {"rows": slice(300)},
        {"objective": "huber"},
        {"subsample": 0.5, "subsample_freq": 1},
    ],
)
def test_a_first_rate_that_nothing_bears_out_is_refused(params):
    assert first_steps(0.1, Y, **params).abs().max() > 0.1
    with pytest.raises(ValueError, match="learning rate"):
        first_steps(0.5, Y, **params)


STOP = {"eval_set": (X[300:], Y[300:]), "early_stopping_rounds": 3}
STOPS = [{}, {"use_best_model": False}, {"best_model_min_trees": 8}]


@pytest.mark.parametrize("params", STOPS)
def test_each_run_of_a_continued_catboost_model_keeps_its_rate(params):
    x, y = X[:300], Y[:300]
    first = cat(learning_rate=0.5, l2_leaf_reg=0).fit(x, y)
    second = cat(learning_rate=0.9, iterations=50, l2_leaf_reg=0, **params)
    assert 4 < second.fit(x, y, init_model=first, **STOP).tree_count_ < 50
    third = cat(learning_rate=0.2, l2_leaf_reg=0).fit(x, y, init_model=second)
    for model in (second, third):
        assert const.leaves(model, x, y, tree="all")["regret"].max() < 1e-6


@pytest.mark.parametrize("params", STOPS)
def test_catboost_continued_on_the_same_rows_keeps_the_rate_of_its_last_run_only(params):
    x, y = X[:300], Y[:300]
    first = cat(learning_rate=0.2, l2_leaf_reg=0, use_best_model=False).fit(x, y, **STOP)
    model = cat(learning_rate=0.9, iterations=50, l2_leaf_reg=0, **params)
    assert 4 < model.fit(x, y, init_model=first, **STOP).tree_count_ < 50
    assert const.leaves(model, x, y, tree=range(4, model.tree_count_))["regret"].max() < 1e-6
    with pytest.raises(ValueError, match="tree 3: the model does not keep that tree's learning"):
        const.leaves(model, x, y, tree=3)


def test_another_loss_shows_what_medians_would_gain():
    model = DecisionTreeRegressor(**SMALL).fit(X, Y)
    table = const.leaves(model, X, Y, loss="mae")
    for leaf, best, regret in table.select("leaf", "best", "regret").rows():
        y = Y[model.apply(X) == leaf]
        assert best == pytest.approx(np.median(y))
        assert regret == pytest.approx(np.mean(abs(y - y.mean()) - abs(y - np.median(y))))


def test_the_leaves_of_a_classifier_under_each_kind_of_loss():
    x, y = [[0], [0], [0], [1]], ["a", "a", "b", "b"]
    model = DecisionTreeClassifier().fit(x, y)

    def first(loss):
        table = const.leaves(model, x, ["a", "b", "b", "b"], loss=loss)
        return table.select("stored", "best", "regret").row(0)

    assert first(None) == ({"a": 2 / 3, "b": 1 / 3}, {"a": 1 / 3, "b": 2 / 3}, pytest.approx(2 / 9))
    assert first("brier") == pytest.approx((1 / 3, 2 / 3, 1 / 9))
    assert first("zero_one") == first("accuracy") == ("a", "b", pytest.approx(1 / 3))


def test_the_columns_and_a_leaf_with_no_rows():
    model = DecisionTreeRegressor().fit([[0], [1]], [2, 10])
    table = const.leaves(model, [[0], [0], [1], [1]], [3, 5, None, 7], weight=[1, 1, 1, 0])
    assert table.columns == [
        *("tree", "leaf", "rule", "rows", "weight", "stored", "best"),
        *("score_stored", "score_best", "regret", "matches_training"),
    ]
    assert table.rows() == [
        (0, 1, "x0 <= 0.5", 2, 2, 2, 4, 5, 1, 4, False),
        (0, 2, "x0 > 0.5", 0, 0, 10, None, None, None, None, False),
    ]


@pytest.mark.parametrize("rows", [300, 9000])
def test_the_huge_step_of_a_rare_class_has_a_finite_score(rows):
    x, y = (np.arange(rows) < 4)[:, None], np.arange(rows) < 3
    leaf = const.leaves(gbm(GradientBoostingClassifier).fit(x, y), x, y).row(1, named=True)
    raw = np.log(3 / (rows - 3)) + leaf["stored"]
    assert raw > rows / 5
    assert leaf["score_stored"] == pytest.approx(raw / 4, rel=1e-12)


def test_a_pure_leaf_has_an_infinite_best_step():
    x, y = [[0], [0], [1], [1]], [0, 0, 1, 1]
    table = const.leaves(gbm(GradientBoostingClassifier).fit(x, y), x, y)
    assert table.select("stored", "best", "score_best").rows() == [(-2, -np.inf, 0), (2, np.inf, 0)]


@pytest.mark.parametrize("model", [lgb(), xgb(), cat(), hist(), ExtraTreesRegressor(4, **SMALL)])
def test_the_choice_of_trees_and_the_size_of_blocks_change_nothing(model, monkeypatch):
    whole = const.leaves(model.fit(X, Y), X, Y, tree="all")
    monkeypatch.setattr("polars_const.trees.features.HELD_IDS", 1)
    monkeypatch.setattr("polars_const.trees.features.CALL_IDS", 150)
    assert_frame_equal(
        const.leaves(model, X, Y, tree=[3, 1]), whole.filter(pl.col("tree") % 2 == 1)
    )


def test_held_out_rows_need_no_start_value_after_the_first_round():
    model = lgb(objective="l1").fit(X[:300], Y[:300])
    assert const.leaves(model, X[300:], Y[300:], tree=1)["rows"].sum() == 100
    with pytest.raises(ValueError, match="trained on"):
        const.leaves(model, X[300:], Y[300:])
