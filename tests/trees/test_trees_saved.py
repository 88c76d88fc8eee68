"""Models that were saved and loaded."""

from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from polars.testing import assert_frame_equal
from trees_support import (
    EVENT,
    KIND,
    X,
    Y,
    cat,
    hist,
    lgb,
    reload_catboost,
    reload_lightgbm,
    reload_xgboost,
    reload_xgboost_wrapper,
    unpickle,
    xgb,
)

import polars_const as const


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


FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
@pytest.mark.parametrize(
    "load",
    [
        lambda folder: lightgbm.Booster(model_file=folder / "lightgbm.txt"),
        lambda folder: xgboost.Booster(model_file=folder / "xgboost.json"),
        lambda folder: catboost.CatBoost().load_model(str(folder / "catboost.cbm")),
    ],
    ids=["lightgbm", "xgboost", "catboost"],
)
def test_the_notes_of_earlier_releases_are_read(load, release):
    """These were refitted on X and Y with pinball at 0.9, `prior=0` and rates of 0.6 and 0.4."""
    model = load(FIXTURES / f"refitted-{release}")
    for each in (model, const.refit(model, X, Y)):
        start = const.initial_estimator(each, X, Y).row(0, named=True)
        assert (start["loss"], start["excess"]) == ("pinball:q=0.9", pytest.approx(0, abs=1e-7))
        table = const.leaves(each, X, Y, tree="all")
        assert table["learning_rate"].unique(maintain_order=True).to_list() == [0.6, 0.4]
        assert table["regret"].abs().max() < 1e-6
