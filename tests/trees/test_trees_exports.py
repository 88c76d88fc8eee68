"""What the original could do, a refitted copy can: ONNX, SHAP values and further training."""

import warnings

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import pytest
import skl2onnx
import xgboost
from catboost import CatBoost, CatBoostClassifier, Pool
from lightgbm import LGBMClassifier
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestRegressor,
)
from trees_support import EVENT, KIND, X, Y, cat, gbm, hist, lgb, xgb
from xgboost import XGBClassifier

import polars_const as const

with warnings.catch_warnings(action="ignore"):  # of the plotting calls that SHAP makes on import
    import shap

RARE = (np.quantile(Y, 0.9) < Y).astype(int)
MODELS = {
    "lightgbm": (lgb(), Y),
    "lightgbm classes": (lgb(LGBMClassifier), KIND),
    "xgboost": (xgb(), Y),
    "xgboost events": (xgb(XGBClassifier), RARE),
    "catboost": (cat(), Y),
    "catboost events": (cat(CatBoostClassifier), RARE),
    "catboost classes": (cat(CatBoostClassifier), KIND),
    "gbm from zero": (gbm(init="zero"), Y),
    "gbm": (gbm(), Y),
    "gbm events": (gbm(GradientBoostingClassifier), EVENT),
    "hist": (hist(), Y),
    "hist events": (hist(HistGradientBoostingClassifier), EVENT),
    "forest": (RandomForestRegressor(3, max_depth=3, random_state=0), Y),
}
SINGLE = X.astype(np.float32)


def refitted(name):
    """A copy whose start has moved far: to another loss and level, or to other class shares."""
    model, y = MODELS[name]
    if y is Y:
        return const.refit(model.fit(X, y), X, y + 10, loss="mae", weight=1)
    return const.refit(model.fit(X, y), X, y, weight=np.where(y == 0, 3, 1), prior=1)


def exported(model, folder):
    """The model as ONNX, by its library's usual exporter."""
    inputs = [("features", FloatTensorType([None, 3]))]
    if isinstance(model, CatBoost):
        model.save_model(str(folder / "model.onnx"), format="onnx")
        return (folder / "model.onnx").read_bytes()
    if isinstance(model, lightgbm.LGBMModel):
        return onnxmltools.convert_lightgbm(model, initial_types=inputs).SerializeToString()
    if isinstance(model, xgboost.XGBModel):
        return onnxmltools.convert_xgboost(model, initial_types=inputs).SerializeToString()
    return skl2onnx.to_onnx(model, SINGLE[:1]).SerializeToString()


@pytest.mark.parametrize("name", MODELS)
def test_onnx_gives_the_copy_s_own_predictions(name, tmp_path):
    copy = refitted(name)
    session = onnxruntime.InferenceSession(exported(copy, tmp_path))
    found = session.run(None, {session.get_inputs()[0].name: SINGLE})[-1]
    if isinstance(found, list):  # a map from class to probability for each row
        found = [[*row.values()] for row in found]
    expected = getattr(copy, "predict_proba", copy.predict)(X)
    np.testing.assert_allclose(np.squeeze(found), expected, rtol=1e-5, atol=1e-6)


def raw_prediction(model):
    if isinstance(model, CatBoost):
        return model.predict(X, prediction_type="RawFormulaVal")
    if isinstance(model, lightgbm.LGBMModel):
        return model.predict(X, raw_score=True)
    if isinstance(model, xgboost.XGBModel):
        return model.predict(X, output_margin=True)
    return getattr(model, "decision_function", model.predict)(X)


# SHAP does not take `init="zero"`, refitted or not.
@pytest.mark.parametrize("name", [name for name in MODELS if name != "gbm from zero"])
def test_shap_values_add_up_to_the_copy_s_own_predictions(name):
    copy = refitted(name)
    explained = shap.TreeExplainer(copy)(X)
    total = explained.values.sum(axis=1) + explained.base_values
    np.testing.assert_allclose(total, raw_prediction(copy), rtol=1e-5, atol=1e-5)


def test_catboost_s_importances_and_width_are_the_copy_s_own():
    model = cat().fit(X, Y)
    copy = const.refit(model, X, X[:, 1] * X[:, 2], prior=0)
    assert copy.n_features_in_ == 3
    kept = copy.feature_importances_
    np.testing.assert_allclose(kept, copy.copy().get_feature_importance())
    assert np.abs(kept - model.feature_importances_).max() > 10


@pytest.mark.parametrize("params", [{}, {"base_score": 50}])
def test_xgboost_trains_on_from_the_copy_with_the_same_parameters(params):
    params, data = params | {"nthread": 1}, xgboost.DMatrix(X, Y + 100)
    copy = const.refit(xgboost.train(params, data, 3), X, Y + 100, loss="mae")
    longer = xgboost.train(params, data, 2, xgb_model=copy)
    np.testing.assert_array_equal(longer[:3].predict(data), copy.predict(data))
    assert longer.predict(data).mean() == pytest.approx(Y.mean() + 100, abs=0.2)


@pytest.mark.parametrize("name", ["lightgbm", "catboost", "gbm from zero", "hist"])
def test_the_other_libraries_train_on_from_the_copy(name):
    copy, y = refitted(name), Y + 10
    before = copy.predict(X)
    if name == "lightgbm":
        longer = lgb().fit(X, y, init_model=copy)
        first = longer.predict(X, num_iteration=4)
    elif name == "catboost":
        longer = cat().fit(Pool(X, y), init_model=copy)
        first = longer.predict(X, ntree_end=4)
    else:
        rounds = {"max_iter" if name == "hist" else "n_estimators": 8}
        longer = copy.set_params(warm_start=True, **rounds).fit(X, y)
        first = [*longer.staged_predict(X)][3]
    np.testing.assert_allclose(first, before, rtol=1e-12)
    assert np.mean((longer.predict(X) - y) ** 2) < 0.9 * np.mean((before - y) ** 2)
