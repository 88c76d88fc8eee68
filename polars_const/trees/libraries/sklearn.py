"""Read and write scikit-learn's trees, forests and two families of boosted models."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import dummy, ensemble
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.validation import validate_data

from polars_const.catalogue import loss
from polars_const.trees.aliases import Fitted, Floats, Ids, Matrix
from polars_const.trees.model import Model, Reading, Sample, Split, Tree, unfitted
from polars_const.trees.note import KEY, Note
from polars_const.trees.objective import Objective, class_weights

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


def recorded(nodes: Any, number: int, outputs: Sequence[int], rate: float | None = None) -> Tree:
    """A fitted `tree_`, whose values a boosted model multiplies by its rate."""
    values = (rate or 1) * nodes.value.reshape(-1, len(outputs))
    records = nodes.n_node_samples, nodes.weighted_n_node_samples
    return Tree(number, outputs, values, rate, *records, nodes.children_left < 0)


class Estimator(Model):
    """What all scikit-learn models share. `grown` holds the fitted trees, rounds by outputs."""

    library = "scikit-learn"
    grown: Any

    def __init__(self, model: Fitted) -> None:
        if not hasattr(model, "n_features_in_"):
            raise unfitted(model)
        self.fitted = model
        self.width = model.n_features_in_
        self.names = getattr(model, "feature_names_in_", None)
        self.labelled = getattr(model, "is_categorical_", None) is not None
        constraints = getattr(model, "monotonic_cst", None)
        signs = constraints.values() if isinstance(constraints, dict) else constraints
        self.monotone = signs is not None and any(signs)
        self.note = Note.parse(getattr(model, f"_{KEY}", None))
        if hasattr(model, "classes_"):
            if getattr(model, "n_outputs_", 1) > 1:
                raise self.refusal("multi-output classifier", "it has several sets of classes")
            self.classes = model.classes_.tolist()

    def convert(self, X: Matrix) -> Any:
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
        if (given := getattr(self.fitted, "class_weight", None)) == "balanced_subsample":
            raise self.refusal("class_weight='balanced_subsample'", "each tree has its own weights")
        classes = self.classes or ()
        # The histogram classifier applies its dict to the positions of the classes.
        weights = class_weights(given, range(len(classes)) if self.boosted else classes)
        losses = [loss(known[name])] if name in known else []
        return Objective(str(name), losses, class_weight=weights)

    def splits(self, tree: int, X: Matrix) -> dict[int, Split]:
        nodes = self.grown[tree // len(self.grown[0])][tree % len(self.grown[0])].tree_
        inner = np.flatnonzero(nodes.children_left >= 0)
        fields = (nodes.feature, nodes.threshold, nodes.children_left, nodes.children_right)
        columns = [field[inner].tolist() for field in (*fields, nodes.missing_go_to_left)]
        found = dict(zip(inner.tolist(), map(Split, *columns), strict=True))
        if self.labelled:  # from version 1.10
            records, categorical = nodes.__getstate__()["nodes"], self.fitted.is_categorical_
            for i in inner[categorical[nodes.feature[inner]]].tolist():
                if records["split_kind"][i] != 1:
                    raise self.refusal("random categorical splits", "they list no categories")
                place = categorical[: nodes.feature[i]].sum()
                labels = self.fitted._preprocessor.named_transformers_["categorical"].categories_
                found[i] = on_categories(found[i], labels[place], records["left_cat_bitset"][i])
        return found

    def leaf_ids(self, X: Matrix, rounds: range) -> Ids:
        if self.labelled:
            X = self.fitted._preprocess_X(X, reset=False)
        else:
            checks = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
            X = validate_data(self.fitted, X, reset=False, dtype=np.float32, **checks)
        return np.array([each.tree_.apply(X) for i in rounds for each in self.grown[i]]).T

    def predict(self, X: Matrix) -> NDArray[Any]:
        classify = "decision_function" if self.boosted else "predict_proba"
        return np.asarray(getattr(self.fitted, classify if self.classes else "predict")(X))

    def write(self, trees: Sequence[Tree], note: Note) -> Fitted:
        twin = type(self)(copy.deepcopy(self.fitted))
        for each, tree in zip((each for row in twin.grown for each in row), trees, strict=True):
            self.set_leaves(each, tree)
        setattr(twin.fitted, f"_{KEY}", str(note))
        return twin.fitted

    def set_leaves(self, grown: Any, tree: Tree) -> None:
        """Put a tree's values into one of `grown`. Inner nodes keep theirs."""
        stored = grown.tree_.value.reshape(tree.values.shape)
        stored[tree.leaves] = tree.values[tree.leaves] / getattr(self.fitted, "learning_rate", 1)


class Forest(Estimator):
    """A forest, or a single tree as a forest of one."""

    boosted = False

    def __init__(self, model: Fitted) -> None:
        super().__init__(model)
        self.grown = [[each] for each in getattr(model, "estimators_", [model])]
        self.targets = model.n_outputs_
        self.outputs = len(self.classes) if self.classes else self.targets
        self.trained = self.describe(model.criterion)
        self.origin = np.zeros(self.outputs)
        self.balances_weights = hasattr(model, "_sample_weight")  # a forest, from release 1.9

    def unfolded_start(self, offset: bool) -> Floats:
        return np.asarray(np.mean([each.values[0] for each in self.trees], axis=0))

    def set_leaves(self, grown: Any, tree: Tree) -> None:
        super().set_leaves(grown, tree)
        grown.tree_.value[0].flat = tree.values[0]  # the root is the start

    def read_trees(self) -> list[Tree]:
        return [recorded(one.tree_, i, range(self.outputs)) for i, (one,) in enumerate(self.grown)]


class Boosting(Estimator):
    """GradientBoostingRegressor and GradientBoostingClassifier."""

    def __init__(self, model: Fitted) -> None:
        super().__init__(model)
        if model.init not in (None, "zero") and not isinstance(model.init, dummy.DummyRegressor):
            raise self.refusal(f"init={type(model.init).__name__}", "it is not one constant")
        self.grown = model.estimators_
        self.outputs = model.n_trees_per_iteration_
        self.trained = self.describe(model.loss, getattr(model, "alpha", None))
        # The private call also applies the link, and the clipping of class shares before it.
        self.origin = model._raw_predict_init(np.zeros((1, self.width)))[0]

    def read_trees(self) -> list[Tree]:
        rate = self.fitted.learning_rate
        return [recorded(each.tree_, i, [k], rate) for (i, k), each in np.ndenumerate(self.grown)]


class HistBoosting(Estimator):
    """The histogram models, which expose neither their trees nor their start value."""

    counts_weightless = True

    def __init__(self, model: Fitted) -> None:
        super().__init__(model)
        self.grown = model._predictors
        self.outputs = model.n_trees_per_iteration_
        self.trained = self.describe(model.loss, getattr(model, "quantile", None))
        self.origin = model._baseline_prediction[0]

    def read_trees(self) -> list[Tree]:
        found, rate = [], self.fitted.learning_rate
        for i, k in np.ndindex(len(self.grown), self.outputs):
            nodes = self.grown[i][k].nodes
            leaves, values = nodes["is_leaf"] == 1, nodes["value"][:, None]
            found.append(Tree(i, [k], values, rate, nodes["count"], None, leaves))
        return found

    def set_leaves(self, grown: Any, tree: Tree) -> None:
        grown.nodes["value"][tree.leaves] = tree.values[tree.leaves, 0]

    def require_training_inputs(self, sample: Sample) -> None:
        """These trees record no weights, but the start depends on them."""
        own, targets = self.fitted._loss, sample.targets
        if not targets.plain or own.constant_hessian:
            return
        start = own.fit_intercept_only(targets.y[:, 0].copy(), targets.weight)
        counted = self.counts_match(self.trees[0], sample.ids, targets)
        if counted and not np.allclose(start, self.origin, 1e-9, 1e-12):
            raise self.needs_weight("give the counts of its first tree, but not its start value")

    def splits(self, tree: int, X: Matrix) -> dict[int, Split]:
        predictor = self.grown[tree // self.outputs][tree % self.outputs]
        columns = np.arange(self.width)
        if self.labelled:  # the model moves these columns to the front
            columns = np.argsort(~self.fitted.is_categorical_, kind="stable")
        found = {}
        for i in np.flatnonzero(predictor.nodes["is_leaf"] == 0).tolist():
            node = predictor.nodes[i]
            column, missing_left = int(columns[node["feature_idx"]]), node["missing_go_to_left"]
            children = int(node["left"]), int(node["right"])
            found[i] = Split(column, float(node["num_threshold"]), *children, bool(missing_left))
            if node["is_categorical"]:
                encoder = self.fitted._preprocessor.named_transformers_["encoder"]
                labels = encoder.categories_[node["feature_idx"]]
                bitset = predictor.raw_left_cat_bitsets[node["bitset_idx"]]
                found[i] = on_categories(found[i], labels, bitset)
        return found

    def reading(self, X: Matrix) -> Reading:
        return Reading(np.float64)

    def leaf_ids(self, X: Matrix, rounds: range) -> Ids:
        X = self.fitted._preprocess_X(X, reset=False)
        bitsets = self.fitted._bin_mapper.make_known_categories_bitsets()
        ids = []
        for predictor in (copy.deepcopy(each) for i in rounds for each in self.grown[i]):
            predictor.nodes["value"] = np.arange(len(predictor.nodes))  # predict the node's own id
            ids.append(predictor.predict(X, *bitsets, n_threads=1))
        return np.array(ids).T

    def predict(self, X: Matrix) -> NDArray[Any]:
        return np.asarray(self.fitted._raw_predict(X))


READERS = {
    (DecisionTreeRegressor, DecisionTreeClassifier): Forest,
    (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier): Forest,
    (ensemble.ExtraTreesRegressor, ensemble.ExtraTreesClassifier): Forest,
    (ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier): Boosting,
    (ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier): HistBoosting,
}
