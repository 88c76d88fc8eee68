"""Read and write scikit-learn's trees, forests and two families of boosted models."""

# scikit-learn has no public way to these trees' starts, categories or histogram predictors.
# ruff: noqa: SLF001

import copy
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import dummy, ensemble
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.validation import validate_data

from polars_const.catalogue import loss
from polars_const.trees.aliases import Fitted, Floats, Ids, Matrix
from polars_const.trees.model import Model, unfitted
from polars_const.trees.note import KEY, Note
from polars_const.trees.objective import Objective, class_weights
from polars_const.trees.records import Reading, Sample, Split, Tree

# Our loss for each loss of a boosted model, and for each criterion of a tree.
LOSSES = {
    "squared_error": "mse",
    "friedman_mse": "mse",
    "absolute_error": "mae",
    "poisson": "poisson",
    "gamma": "gamma",
    "exponential": "exponential",
    "gini": "gini",
    "entropy": "cross_entropy",
    "log_loss": "cross_entropy",
}
LISTS_CATEGORIES = 1  # the `split_kind` of a categorical split that has a bitset


def _on_categories(split: Split, labels: NDArray[Any], bitset: NDArray[Any]) -> Split:
    """The split, given the labels that go left. Unseen ones go the way of missing values."""
    goes_left = np.unpackbits(bitset.view(np.uint8), bitorder="little")[: len(labels)]
    is_present = labels == labels  # NaN is among the labels
    going_the_other_way = labels[(goes_left != split.missing_left) & is_present]
    return split._replace(test=frozenset(going_the_other_way.tolist()), negated=split.missing_left)


def _tree_of(nodes: Any, *, number: int, outputs: Sequence[int], rate: float | None = None) -> Tree:
    """A fitted `tree_`, whose values a boosted model multiplies by its rate."""
    return Tree(
        round=number,
        outputs=outputs,
        values=(rate or 1) * nodes.value.reshape(-1, len(outputs)),
        rate=rate,
        counts=nodes.n_node_samples,
        weights=nodes.weighted_n_node_samples,
        leaves=nodes.children_left < 0,
    )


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

    def objective_named(self, name: Any, quantile: float | None = None) -> Objective:
        """The objective for the name of a loss or criterion."""
        if name == "huber":
            return Objective(name=name, losses=[loss("huber", delta=1)], huber_share=quantile)
        if name == "quantile":
            return Objective(name=name, losses=[loss("pinball", q=quantile)])
        given = getattr(self.fitted, "class_weight", None)
        if given == "balanced_subsample":
            raise self.refusal("class_weight='balanced_subsample'", "each tree has its own weights")
        classes = self.classes or ()
        # The histogram classifier applies its dict to the positions of the classes.
        weights = class_weights(given, range(len(classes)) if self.boosted else classes)
        losses = []
        if name == "log_loss" and self.boosted and self.outputs == 1:
            losses = [loss("log_loss")]
        elif name in LOSSES:
            losses = [loss(LOSSES[name])]
        return Objective(name=str(name), losses=losses, class_weight=weights)

    def grown_tree(self, number: int) -> Any:
        """One of `grown`, by its number among all trees."""
        round_number, output = divmod(number, len(self.grown[0]))
        return self.grown[round_number][output]

    def grown_in(self, rounds: range) -> list[Any]:
        """The trees of some rounds, in order."""
        return [grown for number in rounds for grown in self.grown[number]]

    def splits(self, tree: int, X: Matrix) -> dict[int, Split]:
        nodes = self.grown_tree(tree).tree_.__getstate__()["nodes"]
        splits = {}
        for number in np.flatnonzero(nodes["left_child"] >= 0).tolist():
            node = nodes[number]
            split = Split(
                feature=int(node["feature"]),
                test=float(node["threshold"]),
                left=int(node["left_child"]),
                right=int(node["right_child"]),
                missing_left=bool(node["missing_go_to_left"]),
            )
            if self.labelled and self.fitted.is_categorical_[node["feature"]]:  # from version 1.10
                split = self._on_categories(split, node)
            splits[number] = split
        return splits

    def _on_categories(self, split: Split, node: Any) -> Split:
        if node["split_kind"] != LISTS_CATEGORIES:
            raise self.refusal("random categorical splits", "they list no categories")
        place = self.fitted.is_categorical_[: node["feature"]].sum()
        encoder = self.fitted._preprocessor.named_transformers_["categorical"]
        return _on_categories(split, encoder.categories_[place], node["left_cat_bitset"])

    def leaf_ids(self, X: Matrix, rounds: range) -> Ids:
        if self.labelled:
            X = self.fitted._preprocess_X(X, reset=False)
        else:
            checks = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
            X = validate_data(self.fitted, X, reset=False, dtype=np.float32, **checks)
        return np.array([grown.tree_.apply(X) for grown in self.grown_in(rounds)]).T

    def predict(self, X: Matrix) -> NDArray[Any]:
        if not self.classes:
            return np.asarray(self.fitted.predict(X))
        if self.boosted:
            return np.asarray(self.fitted.decision_function(X))
        return np.asarray(self.fitted.predict_proba(X))

    def write(self, trees: Sequence[Tree], note: Note) -> Fitted:
        twin = type(self)(copy.deepcopy(self.fitted))
        for grown, tree in zip(chain.from_iterable(twin.grown), trees, strict=True):
            self.set_leaves(grown, tree)
        setattr(twin.fitted, f"_{KEY}", str(note))
        return twin.fitted

    def set_leaves(self, grown: Any, tree: Tree) -> None:
        """Put a tree's values into one of `grown`. Inner nodes keep theirs."""
        stored = grown.tree_.value.reshape(tree.values.shape)
        stored[tree.leaves] = tree.leaf_values / getattr(self.fitted, "learning_rate", 1)


class Forest(Estimator):
    """A forest, or a single tree as a forest of one."""

    boosted = False

    def __init__(self, model: Fitted) -> None:
        super().__init__(model)
        self.grown = [[tree] for tree in getattr(model, "estimators_", [model])]
        self.targets = model.n_outputs_
        self.outputs = len(self.classes) if self.classes else self.targets
        self.trained = self.objective_named(model.criterion)
        self.origin = np.zeros(self.outputs)
        self.balances_weights = hasattr(model, "_sample_weight")  # a forest, from release 1.9

    def unfolded_start(self, offset: bool) -> Floats:
        roots = [tree.values[0] for tree in self.trees]
        return np.asarray(np.mean(roots, axis=0))

    def set_leaves(self, grown: Any, tree: Tree) -> None:
        super().set_leaves(grown, tree)
        grown.tree_.value[0].flat = tree.values[0]  # the root is the start

    def read_trees(self) -> list[Tree]:
        trees = []
        for number, [grown] in enumerate(self.grown):
            trees.append(_tree_of(grown.tree_, number=number, outputs=range(self.outputs)))
        return trees


class Boosting(Estimator):
    """GradientBoostingRegressor and GradientBoostingClassifier."""

    def __init__(self, model: Fitted) -> None:
        super().__init__(model)
        if model.init not in (None, "zero") and not isinstance(model.init, dummy.DummyRegressor):
            raise self.refusal(f"init={type(model.init).__name__}", "it is not one constant")
        self.grown = model.estimators_
        self.outputs = model.n_trees_per_iteration_
        self.trained = self.objective_named(model.loss, getattr(model, "alpha", None))
        # The private call also applies the link, and the clipping of class shares before it.
        self.origin = model._raw_predict_init(np.zeros((1, self.width)))[0]

    def read_trees(self) -> list[Tree]:
        rate = self.fitted.learning_rate
        trees = []
        for (number, output), grown in np.ndenumerate(self.grown):
            trees.append(_tree_of(grown.tree_, number=number, outputs=[output], rate=rate))
        return trees


class HistBoosting(Estimator):
    """The histogram models, which expose neither their trees nor their start value."""

    counts_weightless = True

    def __init__(self, model: Fitted) -> None:
        super().__init__(model)
        self.grown = model._predictors
        self.outputs = model.n_trees_per_iteration_
        self.trained = self.objective_named(model.loss, getattr(model, "quantile", None))
        self.origin = model._baseline_prediction[0]

    def read_trees(self) -> list[Tree]:
        trees = []
        for number, output in np.ndindex(len(self.grown), self.outputs):
            nodes = self.grown[number][output].nodes
            tree = Tree(
                round=number,
                outputs=[output],
                values=nodes["value"][:, None],
                rate=self.fitted.learning_rate,
                counts=nodes["count"],
                leaves=nodes["is_leaf"] == 1,
            )
            trees.append(tree)
        return trees

    def set_leaves(self, grown: Any, tree: Tree) -> None:
        grown.nodes["value"][tree.leaves] = tree.leaf_values[:, 0]

    def require_training_inputs(self, sample: Sample) -> None:
        """These trees record no weights, but the start depends on them."""
        own_loss = self.fitted._loss
        targets = sample.targets
        if not targets.plain or own_loss.constant_hessian:
            return
        start = own_loss.fit_intercept_only(targets.y[:, 0].copy(), targets.weight)
        are_training_rows = self.counts_match(self.trees[0], sample.ids, targets)
        if are_training_rows and not np.allclose(start, self.origin, rtol=1e-9, atol=1e-12):
            raise self.needs_weight("give the counts of its first tree, but not its start value")

    def splits(self, tree: int, X: Matrix) -> dict[int, Split]:
        predictor = self.grown_tree(tree)
        columns = np.arange(self.width)
        if self.labelled:  # the model moves these columns to the front
            columns = np.argsort(~self.fitted.is_categorical_, kind="stable")
        splits = {}
        for number in np.flatnonzero(predictor.nodes["is_leaf"] == 0).tolist():
            node = predictor.nodes[number]
            split = Split(
                feature=int(columns[node["feature_idx"]]),
                test=float(node["num_threshold"]),
                left=int(node["left"]),
                right=int(node["right"]),
                missing_left=bool(node["missing_go_to_left"]),
            )
            if node["is_categorical"]:
                encoder = self.fitted._preprocessor.named_transformers_["encoder"]
                labels = encoder.categories_[node["feature_idx"]]
                bitset = predictor.raw_left_cat_bitsets[node["bitset_idx"]]
                split = _on_categories(split, labels, bitset)
            splits[number] = split
        return splits

    def reading(self, X: Matrix) -> Reading:
        return Reading(precision=np.float64)

    def leaf_ids(self, X: Matrix, rounds: range) -> Ids:
        X = self.fitted._preprocess_X(X, reset=False)
        bitsets = self.fitted._bin_mapper.make_known_categories_bitsets()
        ids = []
        for grown in self.grown_in(rounds):
            predictor = copy.deepcopy(grown)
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
