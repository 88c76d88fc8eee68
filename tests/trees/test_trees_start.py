"""What each library starts from, against values worked out for ten rows."""

import lightgbm
import numpy as np
import pytest
import xgboost
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from trees_support import EVENT, KIND, W, X, Y, cat, gbm, hist, lgb, xgb
from xgboost import XGBClassifier

import polars_const as const

x = np.arange(10.0)[:, None]
y = np.array([5, 0.5, 100, 2, 13, 2, 40, 8, 3, 21])
w = np.array([2, 1, 1, 3, 0.5, 1, 1.5, 4, 2, 1])
b = np.array([0, 0, 1, 0, 0, 0, 1, 1, 0, 0])
s = np.array([0.25, 0, 1, 0.125, 0.5, 0, 0.75, 0.5, 0.125, 0.25])
k = np.array([0, 0, 2, 0, 1, 0, 2, 1, 0, 1])

MEAN, LOG_MEAN = (19.45, 14.3529412), (2.96784707, 2.66395488)
LOG_ODDS, TRIPLED = (-0.84729786, -0.47957308), (0.25131443, 0.61903921)
SOFT = (-0.61903921, -0.67116827)
CENTRED = [0.47570545, -0.03512017, -0.44058528], [0.59113678, 0.09866029, -0.68979707]
LOG_SHARES = [-0.69314718, -1.2039728, -1.60943791], [-0.63598877, -1.12846525, -1.91692261]
EACH = [0, -0.84729786, -1.38629436], [0.11778304, -0.73759894, -1.75785792]
XGBOOST = tuple(map(int, xgboost.__version__.split(".")[:2]))


def splitting(*kind, **params):
    return lgb(*kind, min_child_samples=2, min_data_in_bin=1, **params)


# model, labels, loss, raw start without and with weights
KNOWN = [
    (gbm(), y, "mse", MEAN),
    (gbm(loss="absolute_error"), y, "mae", (6.5, 5)),
    (gbm(loss="quantile", alpha=0.75), y, "pinball:q=0.75", (19, 8)),
    (gbm(loss="huber"), y, "huber, delta at the 0.9 quantile of |r|", (6.5, 5)),
    (gbm(init="zero"), y, "mse", (0, 0)),
    (gbm(GradientBoostingClassifier), b, "log_loss", LOG_ODDS),
    (gbm(GradientBoostingClassifier, loss="exponential"), b, "exponential", np.divide(LOG_ODDS, 2)),
    (gbm(GradientBoostingClassifier), k, "cross_entropy", CENTRED),
    (hist(loss="quantile", quantile=0.25), y, "pinball:q=0.25", (2.25, 2)),
    (hist(loss="poisson"), y, "poisson", LOG_MEAN),
    (hist(loss="gamma"), y, "gamma", LOG_MEAN),
    (hist(HistGradientBoostingClassifier, class_weight={0: 1, 1: 3}), b, "log_loss", TRIPLED),
    (hist(HistGradientBoostingClassifier, class_weight="balanced"), b, "log_loss", (0, 0.36772478)),
    (DecisionTreeRegressor(criterion="absolute_error"), y, "mae", (6.5, 5)),
    (DecisionTreeClassifier(), k, "gini", np.exp(LOG_SHARES)),
    (splitting(), y, "mse", MEAN),
    (splitting(objective="l1"), y, "mae", (6.5, 4.5)),
    (splitting(objective="quantile", alpha=0.75), y, "pinball:q=0.75", (19, 7.8125)),
    (splitting(objective="mape"), y, "mae / max(1, |y|)", (0.5, 1.85012364)),
    (splitting(objective="huber"), y, "huber:delta=0.9", MEAN),
    (splitting(objective="fair"), y, "fair:delta=1", MEAN),
    (splitting(objective="poisson"), y, "poisson", LOG_MEAN),
    (splitting(objective="gamma"), y, "gamma", LOG_MEAN),
    (splitting(objective="tweedie"), y, "tweedie:power=1.5", LOG_MEAN),
    (splitting(objective="cross_entropy"), s, "log_loss", SOFT),
    (splitting(boost_from_average=False), y, "mse", (0, 0)),
    (splitting(LGBMClassifier), b, "log_loss", LOG_ODDS),
    (splitting(LGBMClassifier, sigmoid=2), b, "log_loss", np.divide(LOG_ODDS, 2)),
    (splitting(LGBMClassifier, scale_pos_weight=3), b, "log_loss", LOG_ODDS),
    (splitting(LGBMClassifier, is_unbalance=True), b, "log_loss", LOG_ODDS),
    (splitting(LGBMClassifier, class_weight={1: 3}), b, "log_loss", TRIPLED),
    (splitting(LGBMClassifier), k, "cross_entropy", LOG_SHARES),
    (splitting(LGBMClassifier, objective="multiclassova"), k, "log_loss", EACH),
    (xgb(), y, "mse", MEAN),
    (
        xgb(objective="reg:absoluteerror"),
        y,
        "mae",
        (13.282351, 9.151192) if XGBOOST >= (3, 4) else (6.5, 5),
    ),
    (xgb(objective="reg:quantileerror", quantile_alpha=0.75), y, "pinball:q=0.75", (25.75, 8)),
    (xgb(objective="reg:pseudohubererror"), y, "pseudo_huber:delta=1", (9.778229, 13.667614)),
    (xgb(objective="reg:squaredlogerror"), y, "msle", (0.6878586, 0.6701653)),
    (xgb(objective="count:poisson"), y, "poisson", LOG_MEAN),
    (xgb(objective="reg:gamma"), y, "gamma", LOG_MEAN),
    (xgb(objective="reg:tweedie"), y, "tweedie:power=1.5", LOG_MEAN),
    (xgb(objective="reg:logistic"), s, "log_loss", SOFT),
    (xgb(XGBClassifier), b, "log_loss", LOG_ODDS),
    (xgb(XGBClassifier, objective="binary:logitraw"), b, "log_loss", (0.3, 0.38235295)),
    (xgb(XGBClassifier, scale_pos_weight=3), b, "log_loss", logit([0.5621765, 0.6456563])),
    (
        xgb(XGBClassifier),
        k,
        "cross_entropy",
        ([0.47570395, -0.03512025, -0.44058383], [0.5911348, 0.098659515, -0.6897942]),
    ),
    (cat(), y, "rmse", MEAN),
    (cat(loss_function="MAE"), y, "mae", (5.00000095, 5.00000095)),
    (cat(loss_function="Quantile:alpha=0.75"), y, "pinball:q=0.75", (20.9999981, 8.00000095)),
    (cat(loss_function="MAPE"), y, "mae / max(1, |y|)", (2, 2)),
    (
        cat(loss_function="RMSPE", boost_from_average=True),
        y,
        "mse / max(1, |y|)^2",
        (1.38327289, 1.77151906),
    ),
    (cat(loss_function="Poisson"), y, "poisson", (0, 0)),
    (cat(CatBoostClassifier), b, "log_loss", (0, 0)),
    (cat(CatBoostClassifier, boost_from_average=True), b, "log_loss", LOG_ODDS),
    (cat(CatBoostClassifier, boost_from_average=True, scale_pos_weight=3), b, "log_loss", TRIPLED),
    (cat(CatBoostClassifier), k, "cross_entropy", (0, 0)),
]
if XGBOOST >= (3, 3):
    model = xgb(objective="reg:expectileerror", expectile_alpha=0.75)
    KNOWN.append((model, y, "expectile:q=0.75", (32.28125, 25.25)))


@pytest.mark.parametrize(("model", "labels", "loss", "starts"), KNOWN)
def test_known_start_values(model, labels, loss, starts):
    for weight, start in zip((None, w), starts, strict=True):
        model.fit(x, labels, sample_weight=weight)
        table = const.initial_estimator(model, x, labels, weight)
        assert set(table["loss"]) == {loss}
        np.testing.assert_allclose(table["raw"], start, rtol=1e-6, atol=1e-7)
        assert table["excess"].min() > -1e-12


@pytest.mark.parametrize(
    ("model", "labels", "best_raw"),
    [
        (gbm(loss="huber"), y, (14.22222, 11.1875)),
        (splitting(objective="huber"), y, (6.5, 5.45)),
        (splitting(objective="fair"), y, (7.453422, 5.954582)),
        (splitting(objective="mape"), y, (2, 2)),
        (splitting(LGBMClassifier, scale_pos_weight=3), b, TRIPLED),
        (splitting(LGBMClassifier, is_unbalance=True), b, (0, 0.36772478)),
        (splitting(LGBMClassifier, sigmoid=2), b, np.divide(LOG_ODDS, 2)),
        (xgb(objective="reg:pseudohubererror"), y, (6.716324, 5.572719)),
        (xgb(objective="reg:squaredlogerror"), y, (8.058251, 6.627970)),
        (xgb(XGBClassifier, scale_pos_weight=3), b, TRIPLED),
        (cat(loss_function="Expectile:alpha=0.75"), y, (33.89286, 25.63636)),
        (cat(loss_function="Lq:q=3"), y, (30.66125, 25.30997)),
        (cat(loss_function="LogCosh"), y, (6.506347, 5.532688)),
        (cat(loss_function="RMSPE"), y, (1.38327289, 1.77151906)),
        (cat(loss_function="Tweedie:variance_power=1.5"), y, LOG_MEAN),
        (cat(CatBoostClassifier, loss_function="CrossEntropy"), s, SOFT),
        (cat(CatBoostClassifier), k, CENTRED),
        (cat(CatBoostClassifier, loss_function="MultiClassOneVsAll"), k, EACH),
    ],
)
def test_the_best_start_is_that_of_the_loss_the_library_uses(model, labels, best_raw):
    for weight, expected in zip((None, w), best_raw, strict=True):
        model.fit(x, labels, sample_weight=weight)
        table = const.initial_estimator(model, y=labels, weight=weight)
        np.testing.assert_allclose(table["best_raw"], expected, rtol=1e-6, atol=1e-7)


def test_the_whole_row():
    model = cat(CatBoostClassifier).fit(x, b)
    entropy = -0.3 * np.log(0.3) - 0.7 * np.log(0.7)
    alone = {"library": "CatBoost", "loss": "log_loss", "output": "1", "raw": 0, "value": 0.5}
    compared = {"best_raw": logit(0.3), "best": 0.3, "excess": np.log(2) / entropy - 1}
    assert const.initial_estimator(model).to_dicts() == [alone]
    assert const.initial_estimator(model, y=b).to_dicts() == [pytest.approx(alone | compared)]


def test_classes_are_named_and_an_absent_one_has_a_share_of_zero():
    labels = np.array(["low", "mid", "high"])[k]
    table = const.initial_estimator(splitting(LGBMClassifier).fit(x, labels), y=["low", "mid"])
    assert table["output"].to_list() == ["high", "low", "mid"]
    np.testing.assert_allclose(table["value"], [0.2, 0.5, 0.3], rtol=1e-6)
    assert table["best"].to_list() == [0, 0.5, 0.5]


def test_each_quantile_is_an_output_with_its_own_loss():
    model = xgb(objective="reg:quantileerror", quantile_alpha=[0.25, 0.75]).fit(x, y)
    table = const.initial_estimator(model, y=y).select("loss", "value", "best")
    assert table.rows() == [("pinball:q=0.25", 2, 2), ("pinball:q=0.75", 25.75, 21)]


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"reg_lambda": 50},
        {"colsample_bytree": 0.5, "extra_trees": True},
        {"subsample": 0.5},  # with no subsample_freq, this does not bag
        {"data_sample_strategy": "goss"},
        {"linear_tree": True},
        {"learning_rate": 1},
        {"objective": "tweedie"},
        {"objective": "l1", "min_split_gain": 1e9},
    ],
)
def test_lightgbm_gives_its_start_without_labels(params):
    labels = np.full(len(Y), 7.0) if "min_split_gain" in params else Y
    table = const.initial_estimator(lgb(**params).fit(X, labels, sample_weight=W))
    assert table["value"].item() == pytest.approx(np.average(labels, weights=W), rel=2e-8)


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "huber"},
        {"reg_alpha": 1e-4},
        {"max_delta_step": 0.5},
        {"path_smooth": 10},
        {"monotone_constraints": [-1, 0, 0]},
        {"subsample": 0.5, "subsample_freq": 1},
        {"subsample": 0.5, "subsample_freq": 1, "random_state": 3, "objective": "poisson"},
        {"objective": "fair", "subsample": 0.7, "subsample_freq": 3, "reg_alpha": 0.5},
    ],
)
def test_lightgbm_otherwise_needs_its_own_training_labels(params):
    model = lgb(**params).fit(X, Y, sample_weight=W)
    for labels, weight in ((None, None), (Y[:300], W[:300]), (Y, None), (Y * 1.01, W), (-Y, W)):
        with pytest.raises(ValueError, match=r"pass the (y and )?weight|y must be >= 0"):
            const.initial_estimator(model, y=labels, weight=weight)
    table = const.initial_estimator(model, y=Y, weight=W)
    assert table["value"].item() == pytest.approx(np.average(Y, weights=W), rel=1e-12)


def test_lightgbm_knows_its_labels_under_weighted_mape():
    model = lgb(objective="mape").fit(X, 9 * Y, sample_weight=W)
    assert const.initial_estimator(model, y=9 * Y, weight=W)["excess"].item() < 1e-3


def test_a_refitted_lightgbm_model_does_not_pass_off_its_leaves_as_the_start():
    refitted = lgb().fit(X, Y).booster_.refit(X, Y + 5)
    with pytest.raises(ValueError, match="does not keep its start value"):
        const.initial_estimator(refitted)


@pytest.mark.parametrize("objective", ["l2", "l1", "quantile", "gamma", "tweedie"])
def test_lightgbm_s_bag_is_drawn_again_over_several_blocks_of_rows(objective):
    rows, labels = np.tile(X, (6, 1)), np.tile(Y, 6)
    bagged = lgb(objective=objective, subsample=0.8, subsample_freq=1, random_state=5)
    unsplit = lgb(objective=objective, min_split_gain=1e30).fit(rows, labels)
    start = const.initial_estimator(bagged.fit(rows, labels), y=labels)["value"].item()
    assert start == pytest.approx(unsplit.predict(X[:1]).item(), rel=1e-12)


def test_bagged_lightgbm_classifiers():
    bagged = {"subsample": 0.5, "subsample_freq": 1}
    table = const.initial_estimator(lgb(LGBMClassifier, **bagged).fit(X, KIND), y=KIND)
    np.testing.assert_allclose(table["value"], np.bincount(KIND) / len(KIND), rtol=1e-12)
    params = {"objective": "binary", "num_threads": 1, "verbose": -1} | bagged
    native = lightgbm.train(params, lightgbm.Dataset(X, EVENT), 2)
    raw = const.initial_estimator(native, y=EVENT.astype(bool))["raw"].item()
    assert expit(raw) == pytest.approx(EVENT.mean(), rel=1e-12)
