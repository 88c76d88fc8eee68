"""Read a LightGBM model, and recover the start value that it folds into its first trees."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from polars_const.trees.model import (
    Floats,
    Model,
    Objective,
    Split,
    Tree,
    class_weights,
    losses_of,
    unfitted,
)

Node = dict[str, Any]

# Objective: our loss, and its parameter with LightGBM's name for it.
LOSSES = {
    "regression": "mse",
    "regression_l1": "mae",
    "mape": "mae",
    "quantile": "pinball q=alpha",
    "huber": "huber delta=alpha",
    "fair": "fair delta=fair_c",
    "poisson": "poisson",
    "gamma": "gamma",
    "tweedie": "tweedie power=tweedie_variance_power",
    "binary": "log_loss",
    "cross_entropy": "log_loss",
    "multiclassova": "log_loss",
    "multiclass": "cross_entropy",
}
# Objectives whose first leaves are Newton steps from the best constant.
BALANCED = {"regression", "poisson", "gamma", "tweedie", "binary", "cross_entropy"}
BALANCED |= {"multiclass", "multiclassova"}
# Parameters that disturb those steps, each with the value at which it does not.
NEUTRAL = {
    "lambda_l1": 0,
    "max_delta_step": 0,
    "path_smooth": 0,
    "is_unbalance": False,
    "scale_pos_weight": 1,
    "use_quantized_grad": False,
}
BAGGING = ("bagging_fraction", "pos_bagging_fraction", "neg_bagging_fraction")
# Parameters that decide the start value and the statistics of the first root.
ROOT = {"objective", "num_class", "alpha", "fair_c", "sigmoid", "poisson_max_delta_step"}
ROOT |= {"tweedie_variance_power", "lambda_l2", "bagging_freq", "bagging_seed", *BAGGING, *NEUTRAL}
ROOT |= {"data_sample_strategy", "top_rate", "other_rate"}
ROOT |= {"num_grad_quant_bins", "stochastic_rounding", "quant_train_renew_leaf", "seed"}
PRINTED = 1e-5  # inner nodes are saved to six digits
SMOOTHED = 0.03  # `path_smooth` goes by row counts that are only estimated


def children(node: Node) -> list[Node]:
    """The left and right child; none for a leaf."""
    return [node[side] for side in ("left_child", "right_child") if side in node]


def walk(root: Node) -> Iterator[Node]:
    """The nodes of a tree, the root first."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += children(node)


def ends(root: Node) -> list[tuple[Node, Node]]:
    """Each leaf with its parent."""
    return [(leaf, node) for node in walk(root) for leaf in children(node) if "leaf_value" in leaf]


def value_of(node: Node) -> float:
    """What a node would predict as a leaf."""
    return float(node["leaf_value" if "leaf_value" in node else "internal_value"])


def node_id(node: Node) -> int:
    """Leaves and splits are numbered separately, so splits take the negative ids."""
    return int(~node["split_index"] if "split_index" in node else node.get("leaf_index", 0))


class LightGBM(Model):
    """A Booster, or a scikit-learn wrapper of one."""

    library = "LightGBM"
    folds_start = True
    rate_remedy = "; if it differs from the second round's, the training rows may tell it"

    def __init__(self, model: Any) -> None:
        wrapped = isinstance(model, lightgbm.LGBMModel)
        if not (model.__sklearn_is_fitted__() if wrapped else model.num_trees()):
            raise unfitted(model)
        self.booster = model.booster_ if wrapped else model
        # A reloaded copy lists every parameter under its main name, whatever alias was used.
        text = self.booster.model_to_string(num_iteration=1)
        self.params = lightgbm.Booster(model_str=text).params
        if self.params["boosting"] != "gbdt":
            raise self.refusal(f"boosting={self.params['boosting']!r}", "it rescales its trees")
        if self.params["reg_sqrt"]:
            raise self.refusal("reg_sqrt", "it fits a transformed target")
        dump = self.booster.dump_model(num_iteration=-1)
        self.dumped = dump["tree_info"]
        infos = (dump["feature_infos"].get(name, {}) for name in dump["feature_names"])
        self.category_counts = [len(info.get("values", ())) for info in infos]
        self.outputs = self.booster.num_model_per_iteration()
        names = self.booster.feature_name()
        self.width = len(names)
        self.names = None if names[0] == "Column_0" else names
        self.labelled = bool(self.booster.pandas_categorical)
        self.missing = 0.0 if self.params["zero_as_missing"] else np.nan
        self.objective = self.describe(model)
        # Folding a start value into the first round overwrites its rate. This is the likely one.
        later = (t["shrinkage"] for t in self.dumped[self.outputs :] if t["num_leaves"] > 1)
        self.likely_rate = float(next(later, self.params["learning_rate"]))

    def describe(self, model: Any) -> Objective:
        """The objective. For a classifier, this also sets the classes."""
        name, params = self.params["objective"], self.params
        by_class = None
        if isinstance(model, lightgbm.LGBMClassifier):
            self.classes = model.classes_.tolist()
            by_class = class_weights(model.class_weight, self.classes)
        elif name == "binary" or self.outputs > 1:
            self.classes = range(max(2, self.outputs))
        binary = name in ("binary", "multiclassova")
        return Objective(
            name,
            losses_of(LOSSES.get(name), lambda key: [params[key]]),
            scale=params["sigmoid"] if binary else 1.0,
            relative=int(name == "mape"),
            class_weight=by_class,
            positive_weight=params["scale_pos_weight"] if binary else 1.0,
            unbalance=binary and params["is_unbalance"],
        )

    def start(self, y: Floats | None, weight: Floats | None) -> Floats:
        found = [self.start_in(tree) for tree in self.dumped[: self.outputs]]
        if None not in found:
            return np.array(found, dtype=float)
        if y is None or not self.trained_on(y, weight):
            differ = " (these differ, or the learning rate changed after the first round)"
            raise ValueError(
                f"this LightGBM {self.objective.name!r} model does not keep its start value "
                "exactly: pass the y and weight that it was trained on, in the same order"
                f"{'' if y is None else differ}. Trees after the first round do not need them"
            )
        # With nothing to split on, the first round is the start value alone.
        stumps = self.first_round(np.zeros(len(y)), y, weight)
        return np.array([stump["leaf_value"] for stump in stumps], dtype=float)

    def start_in(self, tree: Node) -> float | None:
        """The start value inside a tree of the first round, if the tree gives it exactly."""
        root, params = tree["tree_structure"], self.params
        if "leaf_value" in root:
            return float(root["leaf_value"])
        # Folding a start value in resets the shrinkage to 1.
        if tree["shrinkage"] != 1 or not (params["boost_from_average"] and self.objective.losses):
            return 0.0
        if (
            self.objective.name not in BALANCED
            or any(params[name] != neutral for name, neutral in NEUTRAL.items())
            or (params["bagging_freq"] and any(params[name] < 1 for name in BAGGING))
            or (params["data_sample_strategy"] == "goss" and params["learning_rate"] > 1)
            or any(params.get("monotone_constraints", ()))
        ):
            return None
        # The gradients sum to zero at the best constant, so the Newton steps average to zero.
        values, hessians = np.transpose([self.statistics(*end) for end in ends(root)])
        mean = float(np.average(values, weights=hessians))
        unchanged = abs(mean - root["internal_value"]) <= PRINTED * np.abs(values).max()
        return mean if unchanged else None  # `refit` changes the leaves and not the root

    def penalty_below(self, split: Node) -> float:
        """The L2 penalty on a split's leaves. A split among many categories adds its own."""
        many = self.category_counts[split["split_feature"]] > self.params["max_cat_to_onehot"]
        return float(self.params["lambda_l2"] + many * self.params["cat_l2"])

    def statistics(self, leaf: Node, parent: Node) -> tuple[float, float]:
        """A leaf's value, and the denominator of its Newton step."""
        return leaf["leaf_value"], leaf["leaf_weight"] + self.penalty_below(parent)

    def first_round(self, X: Floats, y: Floats, weight: Any, **changes: float) -> list[Node]:
        """The roots of one round trained afresh, which follows the installed version's rules."""
        params = {name: self.params[name] for name in ROOT}
        params |= {"learning_rate": self.likely_rate, "num_leaves": 2, "verbosity": -1} | changes
        params |= {"min_data_in_leaf": 1, "min_data_in_bin": 1, "num_threads": 1}
        data = lightgbm.Dataset(X.reshape(len(y), -1), y, weight=weight)
        trees = lightgbm.train(params, data, num_boost_round=1).dump_model()["tree_info"]
        return [tree["tree_structure"] for tree in trees]

    def trained_on(self, y: Floats, weight: Floats | None) -> bool:
        """Whether these labels reproduce the roots of the first round."""
        try:
            # Weighted MAPE has lopsided Hessians, and may split in one direction only.
            roots = self.first_round(np.column_stack([y, -y]), y, weight)
        except lightgbm.basic.LightGBMError:  # the objective does not even take them
            return False
        for again, tree in zip(roots, self.dumped, strict=False):
            root = tree["tree_structure"]
            for key in root.keys() & {"internal_count", "internal_weight", "internal_value"}:
                margin = 0 if key == "internal_count" else PRINTED
                if not np.isclose(again.get(key, np.nan), root[key], margin, margin * 1e-3):
                    return False
        return True

    def first_rate(self, X: Any, y: Floats, weight: Floats | None, start: Floats) -> float | None:
        """The likely rate if the first trees bear it out, or else the one that the rows give."""
        k = max(range(self.outputs), key=lambda k: self.dumped[k]["num_leaves"])
        root, c = self.dumped[k]["tree_structure"], float(start[k])
        if self.dumped[k]["shrinkage"] != 1:
            return float(self.dumped[k]["shrinkage"])
        moved = [end for end in ends(root) if end[0]["leaf_value"] != c]
        if not moved or any(self.gain_fits(parent, c) for _, parent in moved):
            return self.likely_rate
        if not self.trained_on(y, weight):
            return None
        ids = self.leaf_ids(X, range(1))[k]

        def ratio(node: Node, parent: Node) -> float:
            """A node's step, over the one that its rows get when split from all others."""
            outside = np.isin(ids, [*map(node_id, walk(node))], invert=True).astype(float)
            stump = self.first_round(outside, y, weight, lambda_l2=self.penalty_below(parent))[k]
            step = stump.get("left_child", stump)["leaf_value"] - c
            return float((value_of(node) - c) / step) if step else np.nan

        moved.sort(key=lambda end: -abs(end[0]["leaf_value"] - c))
        ratios = [ratio(*end) for end in moved[:4]]
        if np.isclose(ratios, 1, PRINTED, 0).any():
            return self.likely_rate
        if agreed := [a for a, b in combinations(ratios, 2) if abs(a - b) < a * PRINTED / 10]:
            return self.likely_rate * agreed[0]
        # Smoothing and constraints change deep leaves, but hardly a child of the root. Its six
        # digits must show its step.
        child = max(children(root), key=lambda node: abs(value_of(node) - c))
        sharp = PRINTED * abs(c) < SMOOTHED * abs(value_of(child) - c)
        return self.likely_rate if sharp and abs(ratio(child, root) - 1) < SMOOTHED else None

    def gain_fits(self, split: Node, start: float) -> bool:
        """Whether the likely rate explains the gain of a split into two leaves by Newton steps."""
        if not all("leaf_value" in child for child in children(split)):
            return False
        values, hessians = np.transpose([self.statistics(leaf, split) for leaf in children(split)])
        gradients = hessians * (values - start) / self.likely_rate
        whole = hessians.sum() - 2 * self.penalty_below(split) + self.params["lambda_l2"]
        gain = (gradients**2 / hessians).sum() - gradients.sum() ** 2 / whole
        return bool(np.isclose(gain, split["split_gain"], PRINTED, 0))

    def trees(self) -> list[Tree]:
        if self.params["linear_tree"]:
            raise self.refusal("linear_tree", "its leaves are not constants")
        found = []
        for i, tree in enumerate(self.dumped):
            values = np.empty((tree["num_leaves"], 1))
            for node in walk(tree["tree_structure"]):
                if "leaf_value" in node:
                    values[node_id(node)] = node["leaf_value"]
            found.append(Tree(i // self.outputs, [i % self.outputs], values, tree["shrinkage"]))
        return found

    def convert(self, X: Any) -> Any:
        X = super().convert(X)
        if not (self.labelled and hasattr(X, "iloc")):
            return X
        # The booster pairs its lists of labels with the categorical columns by order alone.
        lists = self.booster.pandas_categorical
        text = {*X.select_dtypes(exclude=["number", "bool"]).columns}
        for chosen in (text, text | {*X.columns[self.params.get("categorical_feature") or []]}):
            columns = [name for name in X.columns if name in chosen]
            if len(columns) == len(lists) and not any(
                name not in text and str in map(type, labels)
                for name, labels in zip(columns, lists, strict=True)
            ):
                return X.astype(dict.fromkeys(columns, "category"))
        kept = [labels[:3] for labels in lists]
        raise ValueError(f"X must have the model's categorical features, with labels like {kept}")

    def splits(self, tree: int, X: Any) -> dict[int, Split]:
        # The booster keeps one list of labels for each pandas categorical column, in order.
        columns = [i for i, kind in enumerate(getattr(X, "dtypes", ())) if kind == "category"]
        labels = dict(zip(columns, self.booster.pandas_categorical or (), strict=False))
        found = {}
        for node in walk(self.dumped[tree]["tree_structure"]):
            if "leaf_value" in node:
                continue
            column, test, missing_left = node["split_feature"], node["threshold"], False
            if node["decision_type"] == "==":
                codes = map(int, str(test).split("||"))
                test = frozenset(labels[column][i] if column in labels else i for i in codes)
            else:
                missing_left = test >= 0 if node["missing_type"] == "None" else node["default_left"]
                if column in labels:  # an ordered categorical is split by its codes
                    test = frozenset(v for i, v in enumerate(labels[column]) if i <= test)
            left, right = map(node_id, children(node))
            found[node_id(node)] = Split(column, test, left, right, missing_left)
        return found

    def leaf_ids(self, X: Any, rounds: range) -> NDArray[Any]:
        span = {"start_iteration": rounds.start, "num_iteration": len(rounds)}
        return np.asarray(self.booster.predict(X, pred_leaf=True, **span)).reshape(X.shape[0], -1).T

    def predict(self, X: Any) -> NDArray[Any]:
        return np.asarray(self.booster.predict(X, raw_score=True, num_iteration=-1))


READERS = {(lightgbm.Booster, lightgbm.LGBMModel): LightGBM}
