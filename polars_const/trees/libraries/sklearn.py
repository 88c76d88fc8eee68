"""Read scikit-learn's trees, forests and two families of boosted models."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import dummy, ensemble, tree
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted, validate_data

from polars_const.catalogue import loss
from polars_const.trees import hessians
from polars_const.trees.model import (
    Fitted,
    Floats,
    Ids,
    Matrix,
    Model,
    Objective,
    Reading,
    Sample,
    Split,
    Targets,
    Tree,
    class_weights,
    unfitted,
)
from polars_const.trees.note import KEY, Note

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


def recorded(nodes: Any, number: int, outputs: Sequence[int], rate: float = 1.0) -> Tree:
    """A fitted `tree_`, whose values are multiplied by a rate."""
    values = rate * nodes.value.reshape(-1, len(outputs))
    records = nodes.n_node_samples, nodes.weighted_n_node_samples
    return Tree(number, outputs, values, rate, *records, nodes.children_left < 0)


class Estimator(Model):
    """What all scikit-learn models share. `grown` holds the fitted trees, rounds by outputs."""

    library = "scikit-learn"
    takes_offset = False
    grown: Any

    def __init__(self, model: Fitted) -> None:
        try:
            check_is_fitted(model)
        except NotFittedError:
            raise unfitted(model) from None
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
            return Objective(name, [loss("huber", delta=1)], hessians.flat, huber_share=quantile)
        if name == "quantile":
            return Objective(name, [loss("pinball", q=quantile)], hessians.flat)
        if (given := getattr(self.fitted, "class_weight", None)) == "balanced_subsample":
            raise self.refusal("class_weight='balanced_subsample'", "each tree has its own weights")
        classes = self.classes or ()
        # The histogram classifier applies its dict to the positions of the classes.
        weights = class_weights(given, range(len(classes)) if self.boosted else classes)
        losses = [loss(known[name])] if name in known else []
        return Objective(str(name), losses, hessians.flat, class_weight=weights)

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

    def start(self, labels: Targets | None, offset: bool) -> Floats:
        return np.asarray(np.mean([each.values[0] for each in self.trees], axis=0))

    def read_trees(self) -> list[Tree]:
        return [recorded(one.tree_, i, range(self.outputs)) for i, (one,) in enumerate(self.grown)]

    def class_factors(self, codes: NDArray[np.intp], weight: Floats | None) -> Floats | None:
        # From release 1.9, a forest keeps the product of both weights and draws its rows by it.
        by_class = self.trained.class_weight
        if by_class is None or weight is None or not hasattr(self.fitted, "_sample_weight"):
            return super().class_factors(codes, weight)
        if self.fitted.bootstrap and weight.sum() == self.fitted._n_samples_bootstrap:
            draws = (np.bincount(rows) for rows in self.fitted.estimators_samples_)
            if any(np.array_equal(counts[counts > 0], weight[weight > 0]) for counts in draws):
                return None
        return self.balanced(codes, weight) if isinstance(by_class, str) else np.array(by_class)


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
    usual_rate: float

    def __init__(self, model: Fitted) -> None:
        super().__init__(model)
        self.grown = model._predictors
        self.outputs = model.n_trees_per_iteration_
        self.trained = self.describe(model.loss, getattr(model, "quantile", None))
        self.origin = model._baseline_prediction[0]
        self.usual_rate = model.learning_rate

    def read_trees(self) -> list[Tree]:
        found = []
        for i, k in np.ndindex(len(self.grown), self.outputs):
            nodes = self.grown[i][k].nodes
            rate = self.usual_rate if self.gains_fit(nodes) else None
            leaves, values = nodes["is_leaf"] == 1, nodes["value"][:, None]
            found.append(Tree(i, [k], values, rate, nodes["count"], None, leaves))
        return found

    def denominators(self, nodes: NDArray[Any]) -> tuple[Floats, Floats]:
        """Each inner node's H + λ, as its own split gives it and as its parent's does.

        For a node of step p, with children of steps a and b, (H + λ)(p - a)(b - p) = gain + λab.
        Only leaves are multiplied by the learning rate, and the root keeps no step.
        """
        leaf, penalty = nodes["is_leaf"] == 1, self.fitted.l2_regularization
        p = nodes["value"] / np.where(leaf, self.usual_rate, 1)
        a, b, parents = p[nodes["left"]], p[nodes["right"]], np.flatnonzero(~leaf)[1:]
        with np.errstate(all="ignore"):
            own = np.where(leaf, np.nan, (nodes["gain"] + penalty * a * b) / ((p - a) * (b - p)))
            left = (own * (b - p) + penalty * b) / (b - a)
            shares = np.full(len(nodes), np.nan)
            shares[nodes["left"][parents]] = left[parents]
            shares[nodes["right"][parents]] = (own + penalty - left)[parents]
        return own, shares

    def gains_fit(self, nodes: NDArray[Any]) -> bool | None:
        """Whether Newton steps at the model's rate explain the gains; None if they cannot tell."""
        leaf, (own, shares) = nodes["is_leaf"] == 1, self.denominators(nodes)
        telling = ~leaf & (leaf[nodes["left"]] | leaf[nodes["right"]]) & np.isfinite(shares)
        if self.monotone or not (self.fitted._loss.differentiable and telling.any()):
            return None
        return bool(np.isclose(own[telling], shares[telling], 1e-6, 0).any())

    def first_step_fits(self, ids: Ids, labels: Targets) -> bool:
        """Whether the training rows give the first tree's largest value, at the model's rate."""
        tree, own = self.trees[0], self.fitted._loss
        leaf = np.abs(tree.values[:, 0] * self.grown[0][0].nodes["is_leaf"]).argmax()
        y = labels.y[ids == leaf, 0]
        w = None if labels.weight is None else labels.weight[ids == leaf]
        if own.differentiable:
            parts = own.gradient_hessian(y, np.tile(self.origin, (len(y), 1)), w)
            g, h = (part.reshape(len(y), -1)[:, 0].sum() for part in parts)
            step = -g / (h + self.fitted.l2_regularization)
        else:
            step = own.fit_intercept_only(y - self.origin[0], w)
        return bool(np.isclose(self.usual_rate * step, tree.values[leaf, 0], 1e-4, 1e-12))

    def start_fits(self, sample: Sample) -> bool | None:
        """Whether the labels give the start value; None unless the rows are those of training."""
        labels = sample.labels
        if sample.ids is None or not self.counts_match(self.trees[0], sample.ids, labels):
            return None
        start = self.fitted._loss.fit_intercept_only(labels.y[:, 0].copy(), labels.weight)
        return np.allclose(start, self.origin, 1e-9, 1e-12)

    def rates(self, chosen: Sequence[int], sample: Sample) -> list[float | None]:
        """The model keeps its latest `learning_rate` alone. It stands unless there is a doubt."""
        known = super().rates(chosen, sample)
        if all(known) or self.fitted.warm_start:
            return known
        verdicts = {self.gains_fit(each.nodes) for trees in self.grown for each in trees}
        if verdicts == {None} and not self.monotone and self.start_fits(sample):
            verdicts.add(sample.ids is None or self.first_step_fits(sample.ids, sample.labels))
        return known if False in verdicts else [self.usual_rate] * len(known)

    def require_training_inputs(self, sample: Sample) -> None:
        """These trees record no weights. Their gains imply some, and the start value has them."""
        own, nodes = self.fitted._loss, self.grown[0][0].nodes
        if not sample.labels.plain or own.constant_hessian:
            return
        each = own.gradient_hessian(np.ones(1), self.origin[None])[1].ravel()[0]
        implied = self.denominators(nodes)[0][1:] - self.fitted.l2_regularization
        unweighted = np.isclose(implied, each * nodes["count"][1:], 1e-6, 0).any()
        if not unweighted and self.start_fits(sample) is False:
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
    (tree.DecisionTreeRegressor, tree.DecisionTreeClassifier): Forest,
    (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier): Forest,
    (ensemble.ExtraTreesRegressor, ensemble.ExtraTreesClassifier): Forest,
    (ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier): Boosting,
    (ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier): HistBoosting,
}
