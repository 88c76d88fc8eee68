"""Write leaf values into a copy of a scikit-learn model."""

import copy

import numpy as np
from sklearn import dummy

from polars_const.trees.libraries.sklearn import Boosting, Estimator, HistBoosting
from polars_const.trees.model import Fitted, Floats, Tree
from polars_const.trees.note import KEY, Note


def place(model: Estimator, start: Floats, offset: bool) -> tuple[Floats, Floats]:
    """Both boosting families keep their start apart from the trees."""
    return start, np.zeros_like(start)


def write(model: Estimator, origin: Floats, trees: list[Tree], note: Note) -> Fitted:
    """Inner nodes keep their values, but for the root of a plain tree, which is its start."""
    fitted = copy.deepcopy(model.fitted)
    grown = [each for trees_of_round in type(model)(fitted).grown for each in trees_of_round]
    for each, tree in zip(grown, trees, strict=True):
        values = tree.values[tree.leaves]
        if isinstance(model, HistBoosting):
            each.nodes["value"][tree.leaves] = values[:, 0]
            continue
        stored = each.tree_.value.reshape(tree.values.shape)
        if isinstance(model, Boosting):
            stored[tree.leaves] = values / fitted.learning_rate
        else:
            stored[tree.leaves], stored[0] = values, tree.values[0]
    if isinstance(model, HistBoosting):
        fitted._baseline_prediction = origin[None].copy()
    elif isinstance(model, Boosting):
        fitted.init_ = constant(model, origin)
    setattr(fitted, f"_{KEY}", str(note))
    return fitted


def constant(model: Boosting, origin: Floats) -> Fitted:
    """The estimator that starts a GradientBoosting model from these raw values."""
    if not model.classes:
        return dummy.DummyRegressor().fit([[0]], origin)
    places = np.arange(len(model.classes))
    shares = model.fitted._loss.link.inverse(origin[None])[0]
    weights = shares if model.outputs > 1 else [1 - shares[0], shares[0]]
    return dummy.DummyClassifier().fit(places[:, None], places, weights)
