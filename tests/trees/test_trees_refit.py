"""Refitted copies, judged by their own library's predictions."""

import pickle

import lightgbm
import numpy as np
import polars as pl
import pytest
import xgboost
from catboost import CatBoostClassifier, Pool
from lightgbm import LGBMClassifier
from polars.testing import assert_frame_equal
from scipy.special import expit
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from trees_support import (
    EVENT,
    EXPOSURE,
    FRAME,
    KIND,
    OFFSET,
    POISSON,
    TARGET,
    W,
    X,
    Y,
    cat,
    gbm,
    hist,
    lgb,
    reload_catboost,
    reload_lightgbm,
    reload_xgboost,
    reload_xgboost_wrapper,
    unpickle,
    xgb,
)
from xgboost import XGBClassifier

import polars_const as const
from polars_const.trees.libraries.lightgbm import LightGBM

SMALL = {"max_depth": 3, "random_state": 0}
TWO = np.column_stack([Y, X[:, 1]])
NINETY = const.loss("pinball", q=0.9)


@pytest.mark.parametrize(
    ("model", "y", "loss"),
    [
        (lgb(objective="huber", reg_lambda=5), Y, None),
        (lgb(objective="mape", subsample=0.5, subsample_freq=1), Y, None),
        (lgb(objective="tweedie"), Y, None),
        (lgb(), Y, NINETY),
        (lgb(min_split_gain=1e9), Y, "mae"),
        (xgb(), TWO, None),
        (xgb(objective="reg:pseudohubererror"), Y, None),
        (xgb(objective="count:poisson"), Y, "gamma"),
        (xgb(objective="reg:quantileerror", quantile_alpha=[0.2, 0.8]), Y, None),
        (xgb(num_parallel_tree=2, subsample=0.5, tree_method="exact", gamma=1), Y, "log_cosh"),
        (cat(), Y, NINETY),
        (cat(loss_function="Poisson", grow_policy="Lossguide"), Y, None),
        (cat(loss_function="MultiRMSE"), TWO, "mae"),
        (gbm(init="zero"), Y, const.loss("expectile", q=0.8)),
        (gbm(loss="huber"), Y, None),
        (hist(loss="poisson", l2_regularization=9), Y, None),
        (hist(), Y, "mae"),
        (DecisionTreeRegressor(**SMALL), TWO, "mae"),
        (DecisionTreeRegressor(criterion="poisson", **SMALL), Y, None),
        (ExtraTreesRegressor(3, **SMALL), Y, NINETY),
        (RandomForestRegressor(3, **SMALL), Y, None),
    ],
)
def test_a_refitted_regression_model_has_no_regret_and_the_original_is_untouched(model, y, loss):
    before = model.fit(X, y, sample_weight=W).predict(X)
    copy = const.refit(model, X, y, loss=loss, weight=W, prior=0)
    assert type(copy) is type(model)
    np.testing.assert_array_equal(model.predict(X), before)
    rounding = 1e-6 if isinstance(model, xgboost.XGBModel) else 1e-12
    old, new = (const.leaves(each, X, y, tree="all", weight=W) for each in (model, copy))
    assert new["regret"].abs().max() < rounding
    assert_frame_equal(*(table.select("tree", "leaf", "rule", "rows") for table in (old, new)))
    assert const.leaves(copy, X, y, tree="all", weight=W, loss=loss)["regret"].max() < rounding
    assert const.initial_estimator(copy, X, y, W)["excess"].abs().max() < rounding


@pytest.mark.parametrize(
    ("model", "ids"),
    [
        (lgb(learning_rate=0.3), lambda model: model.predict(X, pred_leaf=True)),
        (xgb(learning_rate=0.3), lambda model: model.apply(X)),
        (cat(learning_rate=0.3), lambda model: model.calc_leaf_indexes(X)),
        (gbm(learning_rate=0.3), lambda model: model.apply(X)),
    ],
)
@pytest.mark.parametrize("rate", [None, [1, 0.5, 0.25, 0.1]])
def test_the_copy_predicts_the_blended_medians_worked_by_hand(model, ids, rate):
    model.fit(X, Y)
    raw = np.full(300, np.median(Y[:300]))
    for column, eta in zip(ids(model)[:300].T, rate or [0.3] * 4, strict=True):
        r = Y[:300] - raw
        for leaf in np.unique(column):
            z = (column == leaf).sum() / ((column == leaf).sum() + 7)
            raw[column == leaf] += eta * (z * np.median(r[column == leaf]) + (1 - z) * np.median(r))
    copy = const.refit(model, X[:300], Y[:300], loss="mae", prior=7, learning_rate=rate)
    np.testing.assert_allclose(copy.predict(X[:300]), raw, rtol=1e-6)


@pytest.mark.parametrize("y", [np.where(EVENT, "yes", "no"), KIND], ids=["binary", "multiclass"])
@pytest.mark.parametrize(
    "model",
    [
        lgb(LGBMClassifier, sigmoid=2),
        xgb(XGBClassifier),
        cat(CatBoostClassifier, learning_rate=0.3),
        gbm(GradientBoostingClassifier, init="zero"),
        hist(HistGradientBoostingClassifier),
        DecisionTreeClassifier(**SMALL),
        RandomForestClassifier(3, **SMALL),
    ],
)
def test_a_classifier_moves_to_new_labels(model, y):
    y = np.unique(y, return_inverse=True)[1] if isinstance(model, XGBClassifier) else y
    classes, codes = np.unique(y, return_inverse=True)
    moved = classes[(codes + 1) % len(classes)]
    copy = const.refit(model.fit(X[:350], y[:350]), X, moved, prior=1e-3)
    chances = copy.predict_proba(X).astype(float)
    np.testing.assert_allclose(chances.sum(axis=1), 1, rtol=1e-6)
    shares = np.bincount(codes) / 400
    assert log_loss(moved, chances / chances.sum(1)[:, None]) < 0.98 * -shares @ np.log(shares)
    assert const.initial_estimator(copy, X, moved)["excess"].abs().max() < 1e-9


def test_the_leaves_of_a_classifier_with_no_prior_are_its_best_steps():
    copy = const.refit(lgb(LGBMClassifier, num_leaves=2).fit(X, KIND), X, KIND, prior=0)
    table = const.leaves(copy, X, KIND, tree="all")
    np.testing.assert_allclose(table["stored"], table["best"], atol=1e-9)


def test_the_default_prior_keeps_a_pure_leaf_finite():
    x, y = np.arange(100)[:, None] // 50, np.arange(100) // 50
    model = gbm(GradientBoostingClassifier, n_estimators=1, learning_rate=1).fit(x, y)
    assert 0.5 < expit(const.refit(model, x, y).decision_function([[1]]))[0] < 0.99
    with pytest.raises(ValueError, match="prior must be above 0, since a leaf of tree 0"):
        const.refit(model, x, y, prior=0)


@pytest.mark.parametrize(
    "model", [lgb(objective="poisson"), hist(), DecisionTreeRegressor(**SMALL)]
)
def test_the_default_prior_goes_with_the_scale_of_the_weights_and_of_y(model):
    def predicted(y, weight, loss=None):
        return const.refit(model, X, y, weight=weight, loss=loss).predict(X)

    other = "gamma" if isinstance(model.fit(X, Y), lightgbm.LGBMModel) else "mae"
    np.testing.assert_allclose(predicted(Y, W * 1e3), predicted(Y, W))
    np.testing.assert_allclose(predicted(Y * 8, W, other), predicted(Y, W, other) * 8)


def test_a_leaf_with_no_rows_keeps_its_value_or_under_another_loss_takes_the_tree_s():
    model = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 1, 2])
    for loss, expected in ((None, [2, 8, 2]), ("mae", [2, 8, 3])):
        copy = const.refit(model, [[0], [0], [1]], [1, 3, 8], loss=loss, prior=0)
        assert copy.predict([[0], [1], [2]]).tolist() == expected


@pytest.mark.parametrize(
    ("model", "y", "loss"),
    [
        (lgb(reg_alpha=1, subsample=0.5, subsample_freq=1), Y, "mse"),
        (lgb(objective="huber"), Y, None),
        (lgb(LGBMClassifier, class_weight="balanced", reg_alpha=1), KIND, None),
        (xgb(objective="count:poisson"), Y, "poisson"),
        (xgb(XGBClassifier, num_parallel_tree=2), EVENT, None),
        (cat(), Y, "mse"),
        (cat(CatBoostClassifier), EVENT, None),
        (gbm(GradientBoostingClassifier, loss="exponential"), EVENT, None),
        (hist(loss="gamma"), Y, None),
        (RandomForestClassifier(3, **SMALL), KIND, None),
    ],
)
def test_under_its_own_loss_an_infinite_prior_changes_nothing(model, y, loss):
    copy = const.refit(model.fit(X[:300], y[:300]), X[300:], y[300:], loss=loss, prior=np.inf)
    predict = "predict" if y is Y else "predict_proba"
    np.testing.assert_allclose(getattr(copy, predict)(X), getattr(model, predict)(X), rtol=1e-13)


def test_under_its_own_loss_each_leaf_moves_from_its_stored_value_as_worked_by_hand():
    model = lgb(reg_lambda=50, learning_rate=0.3).fit(X[:300], Y[:300])
    x, y, old = X[300:], Y[300:], Y[:300].mean()
    rows = 100 / np.mean([tree["num_leaves"] for tree in model.booster_.dump_model()["tree_info"]])
    raw = np.full(100, old + rows / (rows + 7) * (y.mean() - old))  # as far as an average leaf
    for tree, column in enumerate(model.predict(x, pred_leaf=True).T):
        r = y - raw
        for leaf in np.unique(column):
            stored = model.booster_.get_leaf_output(tree, int(leaf)) - old * (tree == 0)
            z = (column == leaf).sum() / ((column == leaf).sum() + 7)
            raw[column == leaf] += stored + z * (0.3 * r[column == leaf].mean() - stored)
    np.testing.assert_allclose(const.refit(model, x, y, prior=7).predict(x), raw, rtol=1e-7)


def test_a_pseudo_huber_start_that_exploded_is_brought_back():
    model = xgb(objective="reg:pseudohubererror", n_estimators=100).fit(X, Y + 100)
    assert model.predict(X).min() > 1e6
    best = const.initial_estimator(model, y=Y + 100)["best"].item()
    np.testing.assert_allclose(const.refit(model, X, Y + 100, prior=0).predict(X), best, rtol=1e-6)
    assert np.abs(const.refit(model, X, Y + 100).predict(X) - best).max() < 0.01 * Y.std()


def test_a_leaf_whose_rows_are_all_but_certain_hardly_moves():
    x, y = np.arange(400)[:, None] // 200, np.arange(400) // 200
    model = gbm(GradientBoostingClassifier, n_estimators=30, learning_rate=0.5).fit(x, y)
    raw = model.decision_function([[1]])
    assert raw > 15
    assert abs(const.refit(model, x, y).decision_function([[1]]) - raw) < 2


@pytest.mark.parametrize(
    ("model", "y", "reload"),
    [
        (lgb(), Y, reload_lightgbm),
        (lgb(LGBMClassifier), KIND, unpickle),
        (xgb(learning_rate=0.07), Y, reload_xgboost),
        (xgb(XGBClassifier), KIND, reload_xgboost_wrapper),
        (xgb(base_score=9), Y, unpickle),
        (cat(), Y, reload_catboost),
        (cat(CatBoostClassifier), KIND, unpickle),
        (hist(), Y, unpickle),
    ],
)
def test_the_copy_reloads_with_its_loss_and_rate(model, y, reload, tmp_path):
    loss = NINETY if y is Y else None
    copy = const.refit(model.fit(X, y), X, y, loss=loss, learning_rate=0.6, prior=1e-3)
    if isinstance(copy, xgboost.XGBModel):
        copy.set_params(n_jobs=1)
    again = reload(copy, tmp_path)
    given = xgboost.DMatrix(X) if isinstance(again, xgboost.Booster) else X
    np.testing.assert_array_equal(again.predict(given), copy.predict(X))
    assert_frame_equal(const.leaves(again, X, y, tree="all"), const.leaves(copy, X, y, tree="all"))
    start = const.initial_estimator(again, y=y)
    assert start["excess"].abs().max() < 1e-6
    assert start["loss"][0] == str(loss or "cross_entropy")
    twice = const.refit(again, X, y, prior=np.inf)
    assert type(twice) is type(again)
    np.testing.assert_allclose(twice.predict(given), copy.predict(X), rtol=1e-6)


@pytest.mark.parametrize(("make", "params"), POISSON)
def test_the_copy_adds_to_the_offset(make, params):
    x = np.arange(400.0)[:, None] // 200
    claims = W * np.where(x[:, 0], 4, 2)
    model = make(**params).fit(x, claims, **{OFFSET[make]: EXPOSURE})
    copy = const.refit(model, x, claims, offset=EXPOSURE, prior=0, learning_rate=1)
    if make is lgb:
        np.testing.assert_allclose(copy.predict(x[[0, -1]]), [2, 4], rtol=1e-6)
    if make is xgb:
        np.testing.assert_allclose(copy.predict(x, base_margin=EXPOSURE), claims, rtol=1e-6)
    if make is cat:
        np.testing.assert_allclose(copy.predict(Pool(x, baseline=EXPOSURE)), claims, rtol=1e-6)
    assert const.leaves(copy, x, claims, tree="all", offset=EXPOSURE)["regret"].max() < 1e-9
    assert const.initial_estimator(copy, x, claims, offset=EXPOSURE)["excess"].item() < 1e-9
    with pytest.raises(ValueError, match=r"pass the offset=.*refitted with one"):
        const.leaves(copy, x, claims)


@pytest.mark.parametrize(
    "model",
    [hist(), lgb(min_data_per_group=5), xgb(enable_categorical=True), cat(cat_features=["city"])],
)
def test_the_copy_keeps_its_categories(model):
    pandas = FRAME.to_pandas().astype({"city": str}).astype({"city": "category"})
    copy = const.refit(model.fit(pandas, TARGET), pandas, TARGET, loss="mae", prior=0)
    assert const.leaves(copy, pandas, TARGET, tree="all")["regret"].max() < 1e-6
    assert abs(copy.predict(pandas) - TARGET).mean() < abs(np.median(TARGET) - TARGET).mean()


def test_catboost_is_not_refitted_on_statistics_that_hold_the_rows_own_targets():
    frame = pl.DataFrame({"x": X[:, 1], "owner": np.argsort(np.argsort(Y)) // 5}).to_pandas()
    model = cat(cat_features=["owner"]).fit(frame[:300], Y[:300])
    with pytest.raises(ValueError, match=r"target statistics of 'owner'.*refit on other rows"):
        const.refit(model, frame[:300], Y[:300])
    assert const.refit(model, frame[300:], Y[300:]).tree_count_ == 4


def test_lightgbm_goes_on_training_a_reloaded_copy(tmp_path):
    copy = const.refit(lgb().fit(X, Y), X, Y, loss="pinball", q=0.9)
    again = reload_lightgbm(copy, tmp_path)
    longer = lightgbm.train(again.params, lightgbm.Dataset(X, Y), init_model=again)
    assert const.leaves(longer, X, Y, tree=5)["regret"].max() < 1e-12
    assert const.initial_estimator(again)["loss"].item() == "pinball:q=0.9"
    assert again.refit(X, Y).num_trees() == 4


def test_a_model_that_stopped_early_still_stops_there():
    model = xgb(n_estimators=50, learning_rate=1, early_stopping_rounds=2)
    model.fit(X[:300], Y[:300], eval_set=[(X[300:], Y[300:])], verbose=False)
    assert const.refit(model, X, Y).best_iteration == model.best_iteration


def test_training_again_voids_what_refit_noted():
    copy = const.refit(gbm().fit(X, Y), X, Y, loss="mae", learning_rate=0.5)
    assert const.initial_estimator(copy)["loss"].item() == "mae"
    assert const.initial_estimator(copy.fit(X, Y))["loss"].item() == "mse"
    assert const.leaves(copy, X, Y, tree="all")["regret"].max() < 1e-12


def test_a_copy_that_does_not_predict_what_was_written_is_refused(monkeypatch):
    monkeypatch.setattr(
        LightGBM, "write", lambda model, *_: pickle.loads(pickle.dumps(model.fitted))
    )
    with pytest.raises(ValueError, match=r"add up to .* where it predicts"):
        const.refit(lgb().fit(X, Y), X, Y, loss="mae")


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (lgb(monotone_constraints=[1, 0, 0]), {}, "monotone constraints"),
        (xgb(monotone_constraints=(1, 0, 0)), {}, "monotone constraints"),
        (hist(monotonic_cst=[1, 0, 0]), {}, "monotone constraints"),
        (lgb(linear_tree=True), {}, "linear_tree"),
        (xgb(objective="reg:squaredlogerror"), {}, "no intercept"),
        (lgb(), {"loss": "poisson"}, "need the identity link, got log"),
        (lgb(), {"q": 0.9}, "parameters need loss="),
        (lgb(), {"prior": -1}, "prior must be a number >= 0"),
        (lgb(), {"prior": "auto"}, "prior must be a number >= 0"),
        (lgb(), {"y": np.where(EVENT, np.nan, Y)}, "y must be finite to refit"),
        (lgb(), {"weight": 0}, "no row has a label and a weight"),
        (lgb(objective="poisson"), {"y": 0 * Y, "weight": 1}, "the best start must be finite"),
        (DecisionTreeRegressor(**SMALL), {"loss": "msle"}, "leaves under msle"),
        (DecisionTreeRegressor(**SMALL), {"learning_rate": 1}, "needs a boosted model"),
    ],
)
def test_what_cannot_be_refitted_is_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        const.refit(model.fit(X, Y), X, **{"y": Y} | arguments)
