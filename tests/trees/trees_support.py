"""Rows, and small real models of the four libraries, which the tree tests are parametrized by."""

import pickle

import catboost
import lightgbm
import numpy as np
import polars as pl
import xgboost
from sklearn import ensemble

rng = np.random.default_rng(0)
# Whole eighths are the same numbers in float32, which three of the libraries use.
X = np.round(rng.normal(size=(400, 3)) * 8) / 8
Y = np.exp(0.6 * X[:, 0] + 0.3 * X[:, 1] * X[:, 2] + 0.4 * rng.normal(size=400))
Y = Y.astype(np.float32).astype(float)
W = rng.integers(1, 9, size=400) / 4
EVENT = (Y * rng.lognormal(size=400) > 1.5).astype(int)
KIND = np.digitize(Y * rng.lognormal(size=400), [0.7, 2])

CITIES = pl.Enum(["Oslo", "Lima", "Kyiv", "Bern", "Rome"])
FRAME = pl.DataFrame(
    {
        "wind speed": np.where(np.arange(400) % 5 == 0, np.nan, X[:, 0]),
        "city": pl.Series(CITIES.categories.gather(np.arange(400) // 7 % 5), dtype=CITIES),
        "^a.*$": X[:, 1],
    },
    nan_to_null=True,
)
TARGET = Y + 3 * (np.arange(400) % 5 == 0) + 2 * FRAME["city"].is_in(["Lima", "Rome"]).to_numpy()
NUMERIC = FRAME.drop("city")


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


EXPOSURE = np.log(W)
OFFSET = {lgb: "init_score", xgb: "base_margin", cat: "baseline"}
POISSON = [(lgb, {"objective": "poisson"}), (xgb, {"objective": "count:poisson"})]
POISSON += [(cat, {"loss_function": "Poisson"})]
