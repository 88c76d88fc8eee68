"""Small real models of the four libraries, for the other tree tests, and how they reload."""

import pickle

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from polars.testing import assert_frame_equal
from sklearn import ensemble
from threadpoolctl import threadpool_limits

import polars_const as const

rng = np.random.default_rng(0)
# Whole eighths are the same numbers in float32, which three of the libraries use.
X = np.round(rng.normal(size=(400, 3)) * 8) / 8
Y = np.exp(0.6 * X[:, 0] + 0.3 * X[:, 1] * X[:, 2] + 0.4 * rng.normal(size=400))
Y = Y.astype(np.float32).astype(float)
W = rng.integers(1, 9, size=400) / 4
EVENT = (Y * rng.lognormal(size=400) > 1.5).astype(int)
KIND = np.digitize(Y * rng.lognormal(size=400), [0.7, 2])


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """OpenMP threads spin while they wait, which makes small jobs slow on a busy machine."""
    with threadpool_limits(1, "openmp"):
        yield


def lgb(kind=lightgbm.LGBMRegressor, **params):
    return kind(**{"n_estimators": 4, "num_leaves": 5, "n_jobs": 1, "verbose": -1} | params)


def xgb(kind=xgboost.XGBRegressor, **params):
    return kind(**{"n_estimators": 4, "max_depth": 3, "n_jobs": 1} | params)


def cat(kind=catboost.CatBoostRegressor, **params):
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return kind(**{"iterations": 4, "depth": 3} | quiet | params)


def gbm(kind=ensemble.GradientBoostingRegressor, **params):
    return kind(**{"n_estimators": 4, "random_state": 0} | params)


def hist(kind=ensemble.HistGradientBoostingRegressor, **params):
    return kind(**{"max_iter": 4, "max_leaf_nodes": 5, "random_state": 0} | params)


def reload_lightgbm(model, folder):
    model.booster_.save_model(folder / "model.txt")
    return lightgbm.Booster(model_file=folder / "model.txt")


def reload_xgboost(model, folder):
    model.save_model(folder / "model.ubj")
    return xgboost.Booster(model_file=folder / "model.ubj")


def reload_xgboost_wrapper(model, folder):
    model.save_model(folder / "model.json")
    again = type(model)()
    again.load_model(folder / "model.json")
    return again


def reload_catboost(model, folder):
    model.save_model(str(folder / "model.cbm"))
    return catboost.CatBoost().load_model(str(folder / "model.cbm"))


def unpickle(model, folder):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(
    ("model", "y", "reload"),
    [
        (lgb(reg_lambda=5, learning_rate=0.07), Y, reload_lightgbm),
        (lgb(objective="quantile", alpha=0.8), Y, reload_lightgbm),
        (lgb(lightgbm.LGBMClassifier), KIND, reload_lightgbm),
        (lgb(lightgbm.LGBMClassifier, is_unbalance=True), EVENT, reload_lightgbm),
        (xgb(learning_rate=0.07, reg_lambda=5), Y, reload_xgboost),
        (xgb(max_depth=1), Y, reload_xgboost),
        (xgb(learning_rate=0.07, tree_method="exact"), Y, reload_xgboost),
        (xgb(learning_rate=0.07, objective="count:poisson"), Y, reload_xgboost),
        (xgb(learning_rate=0.07, objective="reg:absoluteerror"), Y, reload_xgboost_wrapper),
        (xgb(xgboost.XGBClassifier, learning_rate=0.5), KIND, reload_xgboost_wrapper),
        (xgb(xgboost.XGBClassifier, scale_pos_weight=3), EVENT, reload_xgboost),
        (xgb(monotone_constraints=(1, 1, -1)), Y, unpickle),
        (cat(loss_function="Huber:delta=0.5"), Y, reload_catboost),
        (cat(catboost.CatBoostClassifier), np.array(["a", "b", "c"])[KIND], reload_catboost),
        (cat(catboost.CatBoostClassifier, class_weights=[1, 3]), EVENT, reload_catboost),
        (hist(), Y, unpickle),
    ],
)
def test_a_reloaded_model_gives_the_same_tables(model, y, reload, tmp_path):
    again = reload(model.fit(X, y), tmp_path)
    assert_frame_equal(const.initial_estimator(again, X, y), const.initial_estimator(model, X, y))
    assert_frame_equal(
        const.leaves(again, X, y, tree="all"), const.leaves(model, X, y, tree="all"), abs_tol=1e-6
    )
