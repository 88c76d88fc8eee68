"""The forms that features take, the rules that describe leaves, and what is refused."""

import catboost
import lightgbm
import numpy as np
import polars as pl
import pytest
import xgboost
from polars.testing import assert_frame_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from trees_support import (
    CITIES,
    EVENT,
    FRAME,
    KIND,
    NUMERIC,
    TARGET,
    X,
    Y,
    cat,
    gbm,
    hist,
    lgb,
    xgb,
)

import polars_const as const
from polars_const.trees.libraries.catboost import CatBoost
from polars_const.trees.libraries.lightgbm import LightGBM
from polars_const.trees.libraries.sklearn import Forest, HistBoosting
from polars_const.trees.libraries.xgboost import XGBoost


@pytest.mark.parametrize(
    "model",
    [
        hist(),
        lgb(min_data_per_group=5),
        xgb(enable_categorical=True),
        cat(cat_features=["city"], one_hot_max_size=5),
    ],
)
def test_categories_are_matched_by_label_and_not_by_code(model):
    pandas = FRAME.to_pandas().astype({"city": str}).astype({"city": "category"})
    table = const.leaves(model.fit(pandas, TARGET), pandas, TARGET, tree="all")
    for kind in (CITIES, pl.String, pl.Enum(CITIES.categories.reverse())):
        frame = FRAME.with_columns(pl.col("city").cast(pl.String).cast(kind))
        assert_frame_equal(const.leaves(model, frame, TARGET, tree="all"), table)


def test_lightgbm_finds_its_categorical_columns_among_numbers_and_text():
    frame = FRAME.with_columns(pl.col("city").cast(pl.String), zone=np.arange(400) % 5 * 10)
    pandas = frame.to_pandas().astype({"city": "category", "zone": "category"})
    model = lgb(min_data_per_group=5).fit(pandas, TARGET)
    table = const.leaves(model, pandas, TARGET)
    for other in (frame, frame.to_pandas()):
        assert_frame_equal(const.leaves(model, other, TARGET), table)
    with pytest.raises(ValueError, match="the model's categorical features"):
        const.leaves(model, frame.with_columns(city=1), TARGET)


def test_a_series_a_sparse_matrix_and_an_array_of_objects():
    column = pl.Series("x0", X[:, 0])
    model = lgb().fit(X[:, :1], Y)
    table = const.leaves(model, X[:, :1], Y)
    for x in (column, column.to_pandas(), sparse.coo_matrix(X[:, :1])):
        found = const.leaves(model, x, Y.astype(object))
        assert_frame_equal(found.drop("rule"), table.drop("rule"))


def test_a_library_s_own_data_set_is_refused():
    with pytest.raises(ValueError, match="the frame or array itself, got a Pool"):
        const.leaves(cat().fit(X, Y), catboost.Pool(X), Y)


@pytest.mark.parametrize("model", [lgb(), xgb(), cat(), hist(), DecisionTreeRegressor(max_depth=3)])
def test_columns_that_the_model_does_not_use_are_ignored(model):
    table = const.leaves(model.fit(NUMERIC.to_pandas(), Y), NUMERIC, Y)
    wide = FRAME[:, ::-1].hstack([pl.Series("y", Y)])
    for frame in (wide, wide.lazy(), wide.to_pandas(), wide.to_arrow()):
        assert_frame_equal(const.leaves(model, frame, Y), table)


def test_a_pipeline_and_a_search_are_taken_whole():
    frame = FRAME.to_pandas().fillna({"wind speed": 0})
    encode = make_column_transformer((OneHotEncoder(), ["city"]), remainder=StandardScaler())
    pipeline = make_pipeline(encode, "passthrough", gbm())
    search = GridSearchCV(pipeline, {"gradientboostingregressor__max_depth": [2, 3]}, cv=2)
    best = search.fit(frame, TARGET).best_estimator_
    names = [*best[0].get_feature_names_out()]
    by_hand = pl.DataFrame(best[0].transform(frame), names)
    table = const.leaves(best[-1], by_hand, TARGET, tree="all")
    assert table["rule"].str.contains("onehotencoder__city_Lima").any()
    table = table.with_columns(sql=pl.lit(None, pl.String))  # no feature is a column of the frame
    for model in (search, best):
        assert_frame_equal(const.leaves(model, frame.assign(more=1), TARGET, tree="all"), table)
        assert_frame_equal(const.initial_estimator(model), const.initial_estimator(best[-1]))
        before = model.predict(frame)
        copy = const.refit(model, frame, TARGET + 5, prior=0)
        assert type(copy) is type(model)
        np.testing.assert_allclose(copy.predict(frame), before + 5)
        np.testing.assert_array_equal(model.predict(frame), before)


@pytest.mark.parametrize("name", ["a\tb", "a\x01b", "a\\u", "Tree=1", "東\u2028京"])
@pytest.mark.parametrize("make", [lgb, xgb, cat])
def test_any_feature_name_that_a_library_trains_on(make, name):
    frame = pl.DataFrame(X, [name, "b", "c"]).to_pandas()
    model = make().fit(frame, Y)
    for each in (model, const.refit(model, frame, Y)):
        assert const.leaves(each, frame, Y)["rule"].str.contains(name, literal=True).any()


def test_a_release_that_is_too_old_is_named(monkeypatch):
    model = lgb().fit(X, Y)
    monkeypatch.setattr(lightgbm, "__version__", "4.3.0")
    with pytest.raises(ValueError, match=r"needs lightgbm 4\.5 or later, got 4\.3\.0"):
        const.leaves(model, X, Y)


@pytest.mark.parametrize("max_cat_to_onehot", [4, 5, 6, 7])
def test_lightgbm_gives_its_start_under_categorical_splits(max_cat_to_onehot):
    model = lgb(min_data_per_group=5, max_cat_to_onehot=max_cat_to_onehot, num_leaves=4)
    model.fit(FRAME.to_pandas().astype({"city": str}).astype({"city": "category"}), TARGET)
    assert const.initial_estimator(model)["raw"].item() == pytest.approx(TARGET.mean(), rel=2e-8)


@pytest.mark.parametrize("model", [lgb(), xgb(), cat(), hist(), gbm()])
def test_a_model_fitted_on_an_array_takes_its_names_from_the_frame(model):
    frame = pl.DataFrame(X, schema=["a", "b", "c"])
    plain, named = const.leaves(model.fit(X, Y), X, Y), const.leaves(model, frame, Y)
    renamed = pl.col("rule", "sql").str.replace_many(["x0", "x1", "x2"], frame.columns)
    assert_frame_equal(named, plain.with_columns(renamed))


def test_models_that_stop_early_are_read_whole():
    stopped = xgb(n_estimators=50, learning_rate=1, early_stopping_rounds=2)
    stopped.fit(X[:300], Y[:300], eval_set=[(X[300:], Y[300:])], verbose=False)
    assert const.leaves(stopped, X, Y, tree="all")["tree"].max() == stopped.best_iteration + 2


@pytest.mark.parametrize(
    "model",
    [lgb(), xgb(), xgboost.Booster(), cat(), gbm(), hist(), RandomForestRegressor()],
    ids=type,
)
def test_an_unfitted_model(model):
    with pytest.raises(ValueError, match=f"the {type(model).__name__} is not fitted"):
        const.initial_estimator(model)


@pytest.mark.parametrize("model", [None, "model.txt", LinearRegression(), lightgbm.Dataset(X)])
def test_a_foreign_model(model):
    with pytest.raises(ValueError, match=f"expected a tree.* got {type(model).__name__}"):
        const.leaves(model, X, Y)


@pytest.mark.parametrize("model", [lgb(), xgb(), cat(), hist(), DecisionTreeRegressor()])
def test_wrong_features(model):
    model.fit(NUMERIC.to_pandas(), Y)
    with pytest.raises(ValueError, match=r"the model's 2 features, got \(400, 3\)"):
        const.leaves(model, X, Y)
    with pytest.raises(ValueError, match="X lacks the model's features"):
        const.initial_estimator(model, NUMERIC.rename({"wind speed": "rain"}))


@pytest.mark.parametrize(
    ("model", "y", "named"),
    [
        (lgb(objective="cross_entropy_lambda"), EVENT, "cross_entropy_lambda"),
        (lgb(objective=lambda y, raw: (raw - y, np.ones(len(y)))), Y, "custom"),
        (lgb(boosting_type="dart"), Y, "dart"),
        (lgb(boosting_type="rf", colsample_bytree=0.5), Y, "rf"),
        (lgb(linear_tree=True), Y, "linear_tree"),
        (lgb(reg_sqrt=True), Y, "reg_sqrt"),
        (xgb(objective="binary:hinge"), EVENT, "binary:hinge"),
        (xgb(objective="reg:squaredlogerror"), Y, "reg:squaredlogerror"),
        (xgb(objective=lambda y, raw: (raw - y, np.ones(len(y)))), Y, "custom"),
        (xgb(multi_strategy="multi_output_tree"), X, "multi_output_tree"),
        (cat(loss_function="RMSEWithUncertainty"), Y, "RMSEWithUncertainty"),
        (cat(monotone_constraints=[1, 0, 0]), Y, "model_shrink_rate"),
        (gbm(init=LinearRegression()), Y, "LinearRegression"),
        (DecisionTreeClassifier(), np.column_stack([EVENT, KIND]), "multi-output"),
    ],
)
def test_what_cannot_be_analysed_is_named(model, y, named):
    with pytest.raises(ValueError, match=f"cannot analyse .*{named}"):
        const.leaves(model.fit(X, y), X, y)


@pytest.mark.filterwarnings("ignore:.*deprecated:UserWarning")
@pytest.mark.parametrize(
    ("params", "named"),
    [({"booster": "dart", "rate_drop": 0.5}, "dart"), ({"booster": "gblinear"}, "gblinear")],
)
def test_other_xgboost_boosters_are_named(params, named):
    booster = xgboost.train(params | {"nthread": 1}, xgboost.DMatrix(X, Y), 4)
    with pytest.raises(ValueError, match=f"cannot analyse .*{named}"):
        const.leaves(booster, X, Y)


def test_a_sum_of_catboost_models_is_named():
    model = cat().fit(X, Y)
    with pytest.raises(ValueError, match="sum of models"):
        const.leaves(catboost.sum_models([model, model]), X, Y)


def test_a_reloaded_xgboost_model_whose_trees_hide_the_rate_needs_it():
    model = xgb(learning_rate=0.1, max_delta_step=0.01).fit(X, Y)
    booster = xgboost.Booster(model_file=model.get_booster().save_raw())
    assert const.leaves(booster, X, Y)["stored"].is_null().all()
    with pytest.raises(ValueError, match="pass learning_rate="):
        const.refit(booster, X, Y)
    for table in (const.leaves(booster, X, Y, learning_rate=0.1), const.leaves(model, X, Y)):
        np.testing.assert_allclose(table["stored"].abs().max(), 0.01, rtol=1e-6)


def test_a_custom_objective_is_analysed_under_a_given_loss():
    model = lgb(objective=lambda y, raw: (raw - y, np.ones(len(y)))).fit(X, Y)
    assert const.leaves(model, X, Y, tree="all", loss="mse")["regret"].max() < 1e-12


@pytest.mark.parametrize(
    ("model", "adapter"),
    [
        (lgb(), LightGBM),
        (xgb(), XGBoost),
        (cat(), CatBoost),
        (hist(), HistBoosting),
        (RandomForestRegressor(2), Forest),
    ],
)
def test_misread_leaves_give_an_error_and_no_table(model, adapter, monkeypatch):
    read = adapter.read_trees

    def misread(self):
        *rest, last = read(self)
        return [*rest, last._replace(values=last.values * 1.01)]

    monkeypatch.setattr(adapter, "read_trees", misread)
    with pytest.raises(ValueError, match=r"add up to .* where it predicts"):
        const.leaves(model.fit(X, Y), X, Y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tree": 4}, "tree must be 0 to 3"),
        ({"tree": [0, -5]}, "tree must be 0 to 3"),
        ({"tree": "first"}, "tree must be 0 to 3"),
        ({"tree": []}, "tree must be 0 to 3"),
        ({"y": EVENT[:5]}, "y must have 400 rows, got 5"),
        ({"y": "event"}, "not a column name"),
        ({"y": pl.col("event")}, "not a column name"),
        ({"y": KIND}, r"classes \[0, 1\], got 2"),
        ({"weight": -Y}, "log_loss: weights must be finite and >= 0"),
        ({"loss": "mae"}, "mae: the steps of 'log_loss' need the logit link, got identity"),
        ({"offset": np.where(EVENT, 0, -np.inf)}, "finite"),
        ({"offset": X}, "offset must have the model's 1 outputs, got 3"),
        ({"missing": -999}, "missing is for XGBoost"),
        ({"learning_rate": 0}, "learning_rate must be a positive number, or one for each of the 4"),
        ({"loss": "brier"}, "has no intercept"),
    ],
)
def test_bad_arguments(arguments, message):
    model = hist(HistGradientBoostingClassifier).fit(X, EVENT)
    with pytest.raises(ValueError, match=message):
        const.leaves(model, X, **{"y": EVENT} | arguments)
