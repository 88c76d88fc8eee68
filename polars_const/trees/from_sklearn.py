"""Read scikit-learn's trees, forests and two families of boosted models."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import dummy, ensemble, tree
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted, validate_data

from polars_const.catalogue import loss
from polars_const.trees.model import Floats, Model, Objective, Split, Tree, class_weights, unfitted

LOSSES = {
    "squared_error": "mse",
    "friedman_mse": "mse",
    "absolute_error": "mae",
    "poisson": "poisson",
    "gamma": "gamma",
    "exponential": "exponential",
}
IMPURITIES = {"gini": "gini", "entropy": "cross_entropy", "log_loss": "cross_entropy"}


def on_categories(split: Split, labels: NDArray[Any], bitset: NDArray[Any]) -> Split:
    """The split, given the labels that go left. Unseen ones go the way of missing values."""
    left = np.unpackbits(bitset.view(np.uint8), bitorder="little")[: len(labels)]
    listed = labels[(left != split.missing_left) & (labels == labels)]
    return split._replace(test=frozenset(listed.tolist()), negated=bool(split.missing_left))


class Estimator(Model):
    """What all scikit-learn models share. `grown` holds the fitted trees, rounds by outputs."""

    library = "scikit-learn"
    grown: Any

    def __init__(self, model: Any) -> None:
        try:
            check_is_fitted(model)
        except NotFittedError:
            raise unfitted(model) from None
        self.model = model
        self.width = model.n_features_in_
        self.names = getattr(model, "feature_names_in_", None)
        self.labelled = getattr(model, "is_categorical_", None) is not None
        if hasattr(model, "classes_"):
            if getattr(model, "n_outputs_", 1) > 1:
                raise self.refusal("multi-output classifier", "it has several sets of classes")
            self.classes = model.classes_.tolist()

    def convert(self, X: Any) -> Any:
        unnamed = self.names is None and not self.labelled  # such a model warns about a frame
        return np.asarray(X) if unnamed and hasattr(X, "columns") else X

    def describe(self, name: Any, quantile: float | None = None) -> Objective:
        """The objective for the name of a loss or criterion."""
        known = LOSSES | IMPURITIES
        if self.boosted:
            known["log_loss"] = "log_loss" if self.outputs == 1 else "cross_entropy"
        if name == "huber":
            return Objective(name, [loss("huber", delta=1)], huber_share=quantile)
        if name == "quantile":
            return Objective(name, [loss("pinball", q=quantile)])
        weights = class_weights(getattr(self.model, "class_weight", None), self.classes or ())
        if weights == "balanced_subsample":
            raise self.refusal("class_weight='balanced_subsample'", "each tree has its own weights")
        losses = [loss(known[name])] if name in known else []
        return Objective(str(name), losses, class_weight=weights)

    def splits(self, tree: int, X: Any) -> dict[int, Split]:
        nodes = self.grown[tree // len(self.grown[0])][tree % len(self.grown[0])].tree_
        inner = np.flatnonzero(nodes.children_left >= 0)
        fields = (nodes.feature, nodes.threshold, nodes.children_left, nodes.children_right)
        columns = [field[inner].tolist() for field in (*fields, nodes.missing_go_to_left)]
        found = dict(zip(inner.tolist(), map(Split, *columns), strict=True))
        if self.labelled:  # from version 1.10
            records, categorical = nodes.__getstate__()["nodes"], self.model.is_categorical_
            for i in inner[categorical[nodes.feature[inner]]].tolist():
                if records["split_kind"][i] != 1:
                    raise self.refusal("random categorical splits", "they list no categories")
                place = categorical[: nodes.feature[i]].sum()
                labels = self.model._preprocessor.named_transformers_["categorical"].categories_
                found[i] = on_categories(found[i], labels[place], records["left_cat_bitset"][i])
        return found

    def leaf_ids(self, X: Any, rounds: range) -> NDArray[Any]:
        if self.labelled:
            X = self.model._preprocess_X(X, reset=False)
        else:
            checks = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
            X = validate_data(self.model, X, reset=False, dtype=np.float32, **checks)
        return np.array([each.tree_.apply(X) for i in rounds for each in self.grown[i]])

    def predict(self, X: Any) -> NDArray[Any]:
        classify = "decision_function" if self.boosted else "predict_proba"
        return np.asarray(getattr(self.model, classify if self.classes else "predict")(X))


class Forest(Estimator):
    """A forest, or a single tree as a forest of one."""

    boosted = False

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.grown = [[each] for each in getattr(model, "estimators_", [model])]
        self.targets = model.n_outputs_
        self.outputs = len(self.classes) if self.classes else self.targets
        self.objective = self.describe(model.criterion)

    def start(self, y: Floats | None, weight: Floats | None) -> Floats:
        return np.asarray(np.mean([each.values[0] for each in self.trees()], axis=0))

    def trees(self) -> list[Tree]:
        return [
            Tree(i, range(self.outputs), each.tree_.value.reshape(-1, self.outputs))
            for i, (each,) in enumerate(self.grown)
        ]


class Boosting(Estimator):
    """GradientBoostingRegressor and GradientBoostingClassifier."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if model.init not in (None, "zero") and not isinstance(model.init, dummy.DummyRegressor):
            raise self.refusal(f"init={type(model.init).__name__}", "it is not one constant")
        self.grown = model.estimators_
        self.outputs = model.n_trees_per_iteration_
        self.objective = self.describe(model.loss, getattr(model, "alpha", None))

    def start(self, y: Floats | None, weight: Floats | None) -> Floats:
        # The private call also applies the link, and the clipping of class shares before it.
        return np.asarray(self.model._raw_predict_init(np.zeros((1, self.width)))[0])

    def trees(self) -> list[Tree]:
        rate = self.model.learning_rate
        return [
            Tree(i, [k], rate * each.tree_.value[:, 0], rate)
            for (i, k), each in np.ndenumerate(self.grown)
        ]


class HistBoosting(Estimator):
    """The histogram models, which expose neither their trees nor their start value."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.grown = model._predictors
        self.outputs = model.n_trees_per_iteration_
        self.objective = self.describe(model.loss, getattr(model, "quantile", None))

    def start(self, y: Floats | None, weight: Floats | None) -> Floats:
        return np.asarray(self.model._baseline_prediction[0])

    def trees(self) -> list[Tree]:
        return [
            Tree(i, [k], each.nodes["value"][:, None], self.model.learning_rate)
            for i, predictors in enumerate(self.grown)
            for k, each in enumerate(predictors)
        ]

    def splits(self, tree: int, X: Any) -> dict[int, Split]:
        predictor = self.grown[tree // self.outputs][tree % self.outputs]
        columns = np.arange(self.width)
        if self.labelled:  # the model moves these columns to the front
            columns = np.argsort(~self.model.is_categorical_, kind="stable")
        found = {}
        for i in np.flatnonzero(predictor.nodes["is_leaf"] == 0).tolist():
            node = predictor.nodes[i]
            column, missing_left = int(columns[node["feature_idx"]]), node["missing_go_to_left"]
            children = int(node["left"]), int(node["right"])
            found[i] = Split(column, float(node["num_threshold"]), *children, bool(missing_left))
            if node["is_categorical"]:
                encoder = self.model._preprocessor.named_transformers_["encoder"]
                labels = encoder.categories_[node["feature_idx"]]
                bitset = predictor.raw_left_cat_bitsets[node["bitset_idx"]]
                found[i] = on_categories(found[i], labels, bitset)
        return found

    def leaf_ids(self, X: Any, rounds: range) -> NDArray[Any]:
        X = self.model._preprocess_X(X, reset=False)
        bitsets = self.model._bin_mapper.make_known_categories_bitsets()
        ids = []
        for predictor in (copy.deepcopy(each) for i in rounds for each in self.grown[i]):
            predictor.nodes["value"] = np.arange(len(predictor.nodes))  # predict the node's own id
            ids.append(predictor.predict(X, *bitsets, n_threads=1))
        return np.array(ids)

    def predict(self, X: Any) -> NDArray[Any]:
        return np.asarray(self.model._raw_predict(X))


READERS = {
    (tree.DecisionTreeRegressor, tree.DecisionTreeClassifier): Forest,
    (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier): Forest,
    (ensemble.ExtraTreesRegressor, ensemble.ExtraTreesClassifier): Forest,
    (ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier): Boosting,
    (ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier): HistBoosting,
}
