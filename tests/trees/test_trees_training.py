"""What a model was trained with and does not record: offsets, weights and markers."""

import numpy as np
import polars as pl
import pytest
import xgboost
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeRegressor
from trees_support import EVENT, EXPOSURE, KIND, OFFSET, POISSON, W, X, Y, cat, gbm, hist, lgb, xgb
from xgboost import XGBClassifier

import polars_const as const


@pytest.mark.parametrize(("make", "params"), POISSON)
def test_rates_per_exposure(make, params):
    x = np.arange(400.0)[:, None] // 200
    claims = W * np.where(x[:, 0], 4, 2)
    model = make(**params).fit(x, claims, **{OFFSET[make]: EXPOSURE})
    table = const.leaves(model, x, claims, offset=EXPOSURE)
    np.testing.assert_allclose(table["best"], np.log([2, 4]), rtol=1e-12)
    assert const.leaves(model, x, claims, offset=EXPOSURE, tree=3)["matches_training"].all()
    start = const.initial_estimator(model, x, claims, offset=EXPOSURE).row(0, named=True)
    assert (start["raw"], start["best"]) == (0, pytest.approx(claims.sum() / W.sum()))
    for call in (const.leaves, const.initial_estimator, const.refit):
        with pytest.raises(ValueError, match=r"pass the .*offset="):
            call(model, x, claims)


@pytest.mark.parametrize(
    ("make", "params", "y"),
    [
        (lgb, {}, Y),
        (lgb, {"objective": "quantile"}, Y),
        (lgb, {"objective": "tweedie"}, Y),
        (lgb, {"kind": LGBMClassifier}, EVENT),
        (xgb, {}, Y),
        (xgb, {"objective": "reg:gamma"}, Y * 3),
        (xgb, {"objective": "reg:tweedie"}, Y / 9),
        (xgb, {"kind": XGBClassifier}, EVENT),
        (cat, {}, Y),
        (cat, {"kind": CatBoostClassifier}, EVENT),
    ],
)
def test_an_offset_that_is_left_out_is_asked_for(make, params, y):
    model = make(**params).fit(X, y, **{OFFSET[make]: EXPOSURE})
    assert const.leaves(model, X, y, tree="all", offset=EXPOSURE)["matches_training"].all()
    with pytest.raises(ValueError, match=r"pass the .*offset="):
        const.leaves(model, X, y, tree=2)


@pytest.mark.parametrize(
    ("make", "params"),
    [(lgb, {}), (lgb, {"learning_rate": 1}), (xgb, {"reg_lambda": 0}), (cat, {"l2_leaf_reg": 0})],
)
def test_steps_from_an_offset_have_no_regret(make, params):
    model = make(**params).fit(X, Y, **{OFFSET[make]: EXPOSURE})
    assert const.leaves(model, X, Y, tree="all", offset=EXPOSURE)["regret"].max() < 1e-6


def test_a_null_offset_skips_its_row_and_a_plain_tree_takes_none():
    offset = pl.Series([None] * 100 + [0.0] * 300)
    assert const.leaves(gbm().fit(X, Y), X, Y, offset=offset)["rows"].sum() == 300
    with pytest.raises(ValueError, match="offset needs a boosted model"):
        const.leaves(DecisionTreeRegressor().fit(X, Y), X, Y, offset=offset)


def test_the_best_softmax_start_beyond_an_offset_expects_each_class_as_often_as_it_occurs():
    model = lgb(LGBMClassifier).fit(X, KIND, init_score=X)
    best = const.initial_estimator(model, X, KIND, offset=X)["best_raw"].to_numpy()
    odds = np.exp(X + best)
    np.testing.assert_allclose((odds / odds.sum(1)[:, None]).sum(0), np.bincount(KIND), rtol=1e-9)


EVEN = (np.median(Y) < Y).astype(int)
MODELS = [
    *(
        (lgb(objective=name), Y)
        for name in ("l2", "l1", "huber", "fair", "mape", "poisson", "gamma")
    ),
    (lgb(objective="tweedie"), Y),
    (lgb(objective="cross_entropy"), expit(X[:, 0])),
    (lgb(LGBMClassifier), EVEN),
    (lgb(LGBMClassifier, sigmoid=2, scale_pos_weight=3), EVENT),
    (lgb(LGBMClassifier, is_unbalance=True), EVENT),
    (lgb(LGBMClassifier, class_weight="balanced"), KIND),
    (lgb(LGBMClassifier, objective="multiclassova"), KIND),
    *((xgb(objective=f"reg:{name}"), Y) for name in ("squarederror", "gamma")),
    (xgb(objective="reg:tweedie", tree_method="exact", gamma=2), Y),
    (xgb(objective="count:poisson"), Y),
    (lgb(LGBMClassifier, reg_alpha=1), EVENT),
    (xgb(XGBClassifier, scale_pos_weight=3), EVENT),
    (xgb(XGBClassifier), KIND),
    (cat(loss_function="Poisson"), Y),
    (cat(loss_function="Huber:delta=1", boosting_type="Ordered"), Y),
    (cat(CatBoostClassifier, class_weights=[1, 3]), EVENT),
    (cat(CatBoostClassifier, auto_class_weights="Balanced"), KIND),
    (cat(CatBoostClassifier, grow_policy="Lossguide"), KIND),
    (gbm(GradientBoostingClassifier), KIND),
    (hist(loss="poisson"), Y),
    (hist(loss="quantile", quantile=0.8), Y),
    (hist(HistGradientBoostingClassifier, class_weight="balanced", max_depth=1), KIND),
    (ExtraTreesClassifier(2, max_depth=3, class_weight="balanced", random_state=0), KIND),
]


@pytest.mark.parametrize(("model", "y"), MODELS)
def test_only_the_training_rows_match_and_others_stay_readable(model, y):
    table = const.leaves(model.fit(X, y, sample_weight=W), X, y, tree="all", weight=W)
    assert table["matches_training"].all()
    assert const.leaves(model.fit(X, y), X, y, tree="all")["matches_training"].all()
    later = [table["tree"].max()]
    assert not const.leaves(model, X[:300], y[:300], tree=later)["matches_training"].any()
    assert const.leaves(model, X, y, tree=later, weight=W)["rows"].sum() % 400 == 0


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (lgb(subsample=0.5, subsample_freq=1, objective="poisson"), Y),
        (lgb(LGBMClassifier, subsample=0.5, subsample_freq=1), EVEN),
        (xgb(subsample=0.5), Y),
        (xgb(subsample=0.5, objective="reg:tweedie"), Y),
        (xgb(XGBClassifier, subsample=0.5), EVEN),
        (gbm(subsample=0.5), Y),
        (hist(early_stopping=True), Y),
    ],
)
def test_a_model_of_sampled_rows_is_readable(model, y):
    model.fit(X, y)
    if isinstance(model, xgboost.XGBModel):  # which then no longer says that it sampled
        model = xgboost.Booster(model_file=model.get_booster().save_raw())
    assert not const.leaves(model, X, y)["matches_training"].any()


@pytest.mark.parametrize("model", [lgb(), gbm(), hist(), DecisionTreeRegressor(max_depth=3)])
def test_weights_that_are_left_out_are_asked_for(model):
    with pytest.raises(ValueError, match="pass the weight="):
        const.leaves(model.fit(X, Y, sample_weight=W), X, Y)
    assert const.leaves(model, X, Y, weight=1)["weight"].sum() == 400
    assert const.leaves(model, X[:300], Y[:300])["weight"].sum() == 300


@pytest.mark.parametrize("model", [lgb(LGBMClassifier), xgb(XGBClassifier)])
def test_other_labels_for_the_training_rows_are_not_taken_for_weights(model):
    assert const.leaves(model.fit(X, EVENT), X, EVEN)["rows"].sum() == 400


def test_a_booster_needs_the_class_weights_of_its_wrapper():
    booster = lgb(LGBMClassifier, class_weight="balanced").fit(X, EVENT).booster_
    weight = 200 / np.bincount(EVENT)[EVENT]
    assert const.initial_estimator(booster, X, EVENT, weight)["excess"].item() < 1e-12
    with pytest.raises(ValueError, match="pass the weight="):
        const.initial_estimator(booster, X, EVENT)


def test_the_histogram_classifier_weighs_classes_by_position():
    model = hist(HistGradientBoostingClassifier, class_weight={0: 1, 1: 5}).fit(X, EVENT + 1)
    assert const.initial_estimator(model, X, EVENT + 1)["excess"].item() < 1e-12


def test_the_class_weights_of_a_forest():
    forest = RandomForestClassifier(2, max_depth=3, class_weight="balanced", random_state=0)
    forest.set_params(bootstrap=False).fit(X, KIND, sample_weight=W)
    assert const.initial_estimator(forest, X, KIND, W)["excess"].abs().max() < 1e-12


def test_the_positive_class_is_named():
    model = cat(CatBoostClassifier, class_weights={1: 4, 0: 1}).fit(X, EVENT)
    start = const.initial_estimator(model, X, EVENT).row(0, named=True)
    zeros = (EVENT == 0).sum()
    assert (start["output"], start["best"]) == ("0", pytest.approx(zeros / (1600 - 3 * zeros)))
    assert set(const.leaves(model, X, EVENT)["output"]) == {"0"}
    named = hist(HistGradientBoostingClassifier).fit(X, np.where(EVENT, "yes", "no"))
    assert const.initial_estimator(named)["output"].item() == "yes"


def test_a_native_booster_takes_its_marker_for_missing_values():
    x, y = np.array([[-999], [-999], [1], [2], [3], [4]]), [20, 40, 1, 5, 20, 40]
    model = xgb(missing=-999, max_depth=1).fit(x, y)
    for table in (const.leaves(model, x, y), const.leaves(model.get_booster(), x, y, missing=-999)):
        assert table.select("rows", "matches_training").rows() == [(2, True), (4, True)]
    assert not const.leaves(model.get_booster(), x, y)["matches_training"].any()


@pytest.mark.parametrize("params", [{}, {"base_score": 0}])
def test_a_native_booster_with_a_custom_objective(params):
    def logistic(raw, data):
        return expit(raw) - EVENT, expit(raw) * expit(-raw)

    params = params | {"max_depth": 2, "nthread": 1}
    booster = xgboost.train(params, xgboost.DMatrix(X, EVENT), 2, obj=logistic)
    table = const.leaves(booster, X, EVENT, loss="log_loss")
    ids = booster.predict(xgboost.DMatrix(X), pred_leaf=True)[:, 0]
    shares = [EVENT[ids == leaf].mean() for leaf in table["leaf"]]
    np.testing.assert_allclose(
        expit(table["best"].to_numpy() + params.get("base_score", 0.5)), shares
    )
    assert table["matches_training"].is_null().all()
    if "base_score" not in params:
        with pytest.raises(ValueError, match=r"custom.*need loss="):
            const.leaves(booster, X, EVENT)


def test_xgboost_trees_that_no_longer_split_have_the_rate_of_the_others():
    model = xgb(objective="reg:absoluteerror", gamma=20, n_estimators=12).fit(X, Y)
    last = const.leaves(model, X, Y, tree="all").select("rule", "learning_rate").row(-1)
    assert last == ("all rows", pytest.approx(0.3))
