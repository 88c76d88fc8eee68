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


def test_a_schedule_of_learning_rates():
    rates = [0.5, 0.4, 0.2, 0.1]
    later = xgboost.callback.LearningRateScheduler([*rates[1:], 0.1])  # it acts after each round
    each = lightgbm.reset_parameter(learning_rate=rates)
    models = [
        (xgb(reg_lambda=0, learning_rate=0.5, callbacks=[later]).fit(X, Y), [None] * 4),
        (lgb().fit(X, Y, callbacks=[each]), [None, *rates[1:]]),
    ]
    for model, stated in models:
        table = const.leaves(model, X, Y, tree="all")
        assert table.unique("tree", maintain_order=True)["learning_rate"].to_list() == stated
        given = const.leaves(model, X, Y, tree="all", learning_rate=rates)
        assert given["regret"].max() < 1e-10
        needs_rate = ["stored", "score_stored", "regret", "learning_rate"]
        assert_frame_equal(table.drop(needs_rate), given.drop(needs_rate))
        assert table.filter(tree=0).select(needs_rate).unique().rows() == [(None,) * 4]


@pytest.mark.parametrize("make", [lgb, xgb, cat, gbm, hist])
def test_applied_is_what_a_leaf_adds_and_stored_is_that_over_the_rate_shown(make):
    model = make(learning_rate=0.25).fit(X, Y)
    table = const.leaves(model, X, Y, tree="all")
    start = const.initial_estimator(model)["raw"].item()
    folded = start if make is lgb else 0
    added = table["applied"].dot(table["rows"]) / len(X)
    assert start - folded + added == pytest.approx(model.predict(X).mean(), rel=1e-6)
    for rate, shown in ((None, 0.25), (0.5, 0.5)):
        table = const.leaves(model, X, Y, tree="all", learning_rate=rate)
        assert set(table["learning_rate"]) == {shown}
        steps = (table["applied"] - folded * (table["tree"] == 0).cast(float)) / shown
        np.testing.assert_allclose(table["stored"], steps, atol=1e-12)


def test_a_continued_catboost_model_states_a_rate_only_if_its_runs_agree():
    first = cat(learning_rate=0.5, l2_leaf_reg=0).fit(X[:300], Y[:300])
    same, other = (
        cat(learning_rate=rate, l2_leaf_reg=0).fit(X, Y, init_model=first) for rate in (0.5, 0.2)
    )
    assert const.leaves(same, X, Y, tree=5)["regret"].max() < 1e-6
    assert const.leaves(other, X, Y, tree="all")["stored"].is_null().all()
    assert const.leaves(other, X, Y, tree=5, learning_rate=0.2)["regret"].max() < 1e-6


@pytest.mark.parametrize("params", [{"monotone_constraints": (-1, 1, 1)}, {"max_delta_step": 0.01}])
def test_a_constrained_xgboost_model_in_memory_states_its_rate(params):
    table = const.leaves(xgb(**params).fit(X, Y), X, Y, tree="all")
    np.testing.assert_allclose(table["learning_rate"], 0.3)


def test_another_loss_shows_what_medians_would_gain():
    model = DecisionTreeRegressor(**SMALL).fit(X, Y)
    table = const.leaves(model, X, Y, loss="mae")
    for leaf, best, regret in table.select("leaf", "best", "regret").rows():
        y = Y[model.apply(X) == leaf]
        assert best == pytest.approx(np.median(y))
        assert regret == pytest.approx(np.mean(abs(y - y.mean()) - abs(y - np.median(y))))


def test_under_a_trimmed_loss_too_the_best_step_is_the_intercept():
    raw, ids = earlier(model := gbm().fit(X, Y), 2)
    loss, rows = (
        const.loss("trimmed", trim=0.1),
        pl.DataFrame({"y": Y, "raw": raw, "leaf": ids[:, 0]}),
    )
    steps = rows.group_by("leaf").agg(const.intercept("y", loss, offset="raw")).sort("leaf")
    np.testing.assert_allclose(const.leaves(model, X, Y, tree=2, loss=loss)["best"], steps["y"])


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
        *("score_stored", "score_best", "regret", "matches_training", "applied", "learning_rate"),
        *("sql", "best_lower", "best_upper"),
    ]
    assert table.rows() == [
        (0, 1, "x0 <= 0.5", 2, 2, 2, 4, 5, 1, 4, False, 2, None, '"x0" <= 0.5', None, None),
        (
            0,
            2,
            "x0 > 0.5",
            0,
            0,
            10,
            None,
            None,
            None,
            None,
            False,
            10,
            None,
            '"x0" > 0.5',
            None,
            None,
        ),
    ]


def test_a_negative_tree_counts_from_the_end():
    model = gbm().fit(X, Y)
    last = const.leaves(model, X, Y, tree=3)
    assert_frame_equal(const.leaves(model, X, Y, tree=-1), last)
    assert_frame_equal(const.leaves(model, X, Y, tree=[3, -1]), last)


@pytest.mark.parametrize("loss", ["mse", "mae", "poisson", const.loss("huber", delta=1)], ids=str)
def test_the_interval_of_a_leaf_is_that_of_best_by(loss):
    model = DecisionTreeRegressor(max_depth=2).fit(X, Y)
    table = const.leaves(model, X, Y, loss=loss, weight=W)
    rows = pl.DataFrame({"leaf": model.apply(X), "y": Y, "w": W})
    expected = const.best_by(rows, "y", loss, by="leaf", weight="w", confidence=0.95)
    found = table.select(lower="best_lower", upper="best_upper")
    assert found["lower"].count() >= 2
    assert_frame_equal(found, expected["lower", "upper"])


@pytest.mark.parametrize("objective", ["l2", "quantile", "poisson", "binary"])
def test_the_interval_of_a_boosted_leaf_covers_its_true_step(objective):
    model = lgb(objective=objective, learning_rate=0.5, sigmoid=2)
    model.fit(X, EVENT if objective == "binary" else Y)
    before = model.predict(X, raw_score=True, num_iteration=3)
    ids = model.predict(X, pred_leaf=True)[:, 3]
    steps = np.linspace(-0.4, 0.4, 5)
    raw = before + steps[ids]
    rng = np.random.default_rng(0)
    draw = {
        "l2": lambda: raw + rng.normal(size=400),
        "quantile": lambda: raw + rng.uniform(-0.9, 0.1, 400),
        "poisson": lambda: rng.poisson(np.exp(raw)),
        "binary": lambda: (rng.random(400) < expit(2 * raw)).astype(int),
    }[objective]
    table = pl.concat(const.leaves(model, X, draw(), tree=3, weight=1) for _ in range(20))
    table = table.drop_nulls("best_lower")
    covered = pl.lit(steps[table["leaf"]]).is_between("best_lower", "best_upper")
    assert len(table) >= 60
    assert table.select(covered.mean()).item() >= 0.91
    assert (table["best_upper"] - table["best_lower"]).median() < 1.2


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


@pytest.mark.parametrize(
    "params",
    [
        {"reg_alpha": 0.1},
        {"objective": "l1"},
        {"objective": "huber"},
        {"objective": "poisson", "subsample": 0.5, "subsample_freq": 1},
    ],
)
def test_an_unknown_lightgbm_start_hides_only_the_columns_that_need_it(params, monkeypatch):
    model = lgb(**params).fit(X[:300], Y[:300])
    monkeypatch.delattr(lightgbm.Booster, "update")  # nothing is trained to find the start
    table = const.leaves(model, X[:300], Y[:300], tree="all")
    assert table.filter(pl.col("rows") >= 30).null_count().sum_horizontal()[0] == 0
    assert table.drop("best_lower", "best_upper").null_count().sum_horizontal()[0] == 0
    table = const.leaves(model, X[300:], Y[300:], tree="all")
    hidden = [column.name for column in table if column.has_nulls()]
    assert hidden == ["stored", "best", "score_stored", "regret", "best_lower", "best_upper"]
    assert (table["stored"].is_null() == (table["tree"] == 0)).all()
    # The best step makes up for any start, so its score is that of the leaf's best constant.
    first = table.filter(tree=0)
    rows = pl.DataFrame({"leaf": model.predict(X[300:], pred_leaf=True)[:, 0], "y": Y[300:]})
    loss = const.initial_estimator(model, y=Y[:300])["loss"][0].partition(":")[0]
    score = const.score("y", const.loss(loss, **{"delta": 0.9} if loss == "huber" else {}))
    np.testing.assert_allclose(
        first["score_best"], rows.group_by("leaf").agg(score).sort("leaf")["y"]
    )


def test_an_unknown_softmax_start_hides_the_best_score_too():
    model = lgb(LGBMClassifier, reg_alpha=0.1).fit(X[:300], KIND[:300])
    assert const.leaves(model, X[300:], KIND[300:])["score_best"].is_null().all()
