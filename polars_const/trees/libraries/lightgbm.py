"""Read a LightGBM model, and recover the start value that it folds into its first trees."""

from collections.abc import Callable, Sequence
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from polars_const.groups.columns import Column
from polars_const.trees import hessians
from polars_const.trees.lightgbm_text import Fields, Text
from polars_const.trees.model import (
    Fitted,
    Floats,
    Ids,
    Label,
    Matrix,
    Model,
    Objective,
    Reading,
    Sample,
    Split,
    Targets,
    Tree,
    class_weights,
    losses_of,
    unfitted,
)
from polars_const.trees.note import KEY, Note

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
LOGISTIC = {"binary", "cross_entropy", "multiclassova"}
# Objectives whose first leaves are Newton steps from the best constant, and what disturbs those.
BALANCED = {"regression", "poisson", "gamma", "tweedie", "multiclass", *LOGISTIC}
DISTURBING = ("lambda_l1", "max_delta_step", "path_smooth", "is_unbalance", "use_quantized_grad")
BAGGING = ("bagging_fraction", "pos_bagging_fraction", "neg_bagging_fraction")
# Parameters that decide the start value and the statistics of the first root.
ROOT = {"objective", "num_class", "alpha", "fair_c", "sigmoid", "poisson_max_delta_step", "seed"}
ROOT |= {"tweedie_variance_power", "lambda_l2", "scale_pos_weight", *DISTURBING, *BAGGING}
ROOT |= {"bagging_freq", "bagging_seed", "data_sample_strategy", "top_rate", "other_rate"}
ROOT |= {"num_grad_quant_bins", "stochastic_rounding", "quant_train_renew_leaf"}
# Those that shape the rest of a tree. None names a file, a device or another machine.
SHAPE = {"num_leaves", "max_depth", "min_data_in_leaf", "min_sum_hessian_in_leaf", "max_bin"}
SHAPE |= {"min_gain_to_split", "min_data_in_bin", "bin_construct_sample_cnt", "data_random_seed"}
SHAPE |= {"feature_fraction", "feature_fraction_bynode", "feature_fraction_seed", "extra_trees"}
SHAPE |= {"extra_seed", "min_data_per_group", "max_cat_threshold", "cat_l2", "cat_smooth"}
SHAPE |= {"max_cat_to_onehot", "monotone_constraints", "monotone_constraints_method"}
SHAPE |= {"interaction_constraints", "use_missing", "zero_as_missing", "feature_pre_filter"}
# The text has these as 0 and 1, which training does not take.
FLAGS = {"is_unbalance", "use_quantized_grad", "stochastic_rounding", "quant_train_renew_leaf"}
FLAGS |= {"extra_trees", "use_missing", "zero_as_missing", "feature_pre_filter"}
PRINTED = 1e-5  # inner nodes and gains are saved to six digits
CATEGORICAL, DEFAULT_LEFT, HAS_MISSING = 1, 2, 12  # bits of a split's `decision_type`


class UnknownStartError(ValueError):
    """The start value needs the training labels, and these are not they."""


class LightGBM(Model):
    """A Booster, or a scikit-learn wrapper of one."""

    library = "LightGBM"
    counts_weightless = True
    usual_rate: float
    recovered: tuple[Targets, Floats] | None = None  # a start value that took training to find

    def __init__(self, model: Fitted) -> None:
        wrapped = isinstance(model, lightgbm.LGBMModel)
        if not (model.__sklearn_is_fitted__() if wrapped else model.num_trees()):
            raise unfitted(model)
        self.fitted, self.booster = model, model.booster_ if wrapped else model
        self.text = Text.of(self.booster)
        self.params = params = self.text.params
        if not params:
            raise self.refusal("model", "its file has no parameters")
        if params["boosting"] != "gbdt":
            raise self.refusal(f"boosting={params['boosting']!r}", "it rescales its trees")
        if params.number("reg_sqrt"):
            raise self.refusal("reg_sqrt", "it fits a transformed target")
        if params.number("linear_tree"):
            self.obstacle = self.refusal("linear_tree", "its leaves are not constants")
        names = self.text.head["feature_names"].split(" ")
        self.width, self.names = len(names), None if names[0] == "Column_0" else names
        self.outputs = self.booster.num_model_per_iteration()
        self.origin = np.zeros(self.outputs)
        self.labelled = bool(self.booster.pandas_categorical)
        self.monotone = bool(params.numbers("monotone_constraints").any())
        self.markers = [0.0] if params.number("zero_as_missing") else []
        self.note = Note.parse(params["valid"].partition(f"{KEY}-")[2])
        self.trained = self.describe()
        self.first = self.text.trees[: self.outputs]
        later = (t for t in self.text.trees[self.outputs :] if t["num_leaves"] != "1")
        self.usual_rate = float(next((t["shrinkage"] for t in later), params["learning_rate"]))
        self.averaged = bool(params.number("boost_from_average") and self.trained.losses)

    def describe(self) -> Objective:
        """The objective. For a classifier, this also sets the classes."""
        name, number, by_class = self.params["objective"], self.params.number, None
        if isinstance(self.fitted, lightgbm.LGBMClassifier):
            self.classes = self.fitted.classes_.tolist()
            by_class = class_weights(self.fitted.class_weight, self.classes)  # type: ignore[arg-type]
        elif name == "binary" or self.outputs > 1:
            self.classes = range(max(2, self.outputs))
        binary = name in ("binary", "multiclassova")
        scale = number("sigmoid") if binary else 1.0
        hessian = {
            **dict.fromkeys(("regression", "regression_l1", "quantile", "huber"), hessians.flat),
            **dict.fromkeys(LOGISTIC, hessians.logistic(scale**2)),
            "mape": hessians.flat,
            "fair": hessians.fair(number("fair_c")),
            "poisson": hessians.tweedie(1, np.exp(number("poisson_max_delta_step"))),
            "gamma": hessians.tweedie(2),
            "tweedie": hessians.tweedie(number("tweedie_variance_power")),
            "multiclass": hessians.logistic(self.outputs / max(1, self.outputs - 1)),
        }
        return Objective(
            name,
            losses_of(LOSSES.get(name), lambda key: [number(key)]),
            None if number("use_quantized_grad") else hessian.get(name),
            scale=scale,
            relative=int(name == "mape"),
            class_weight=by_class,
            positive_weight=number("scale_pos_weight") if binary else 1.0,
            unbalance=binary and bool(number("is_unbalance")),
        )

    def folds(self, tree: Fields) -> bool:
        """Whether a first tree holds a start value: adding one resets its shrinkage to 1."""
        return self.averaged and tree.number("shrinkage") == 1

    def read_trees(self) -> list[Tree]:
        found = []
        for i, tree in enumerate(self.text.trees):
            place, values = (i // self.outputs, [i % self.outputs]), tree.numbers("leaf_value")
            if len(values) == 1:  # a tree that could not split records nothing, and adds no step
                found.append(Tree(*place, values[:, None], self.usual_rate))
                continue
            rate = None if i < self.outputs and self.folds(tree) else tree.number("shrinkage")
            records = tree.numbers("leaf_count"), tree.numbers("leaf_weight")
            found.append(Tree(*place, values[:, None], rate, *records))
        return found

    def recover_folded(self, labels: Targets | None) -> Floats:
        if labels and labels.offset is not None and self.usual_rate == 1:
            return np.zeros(self.outputs)  # an offset takes its place, though the shrinkage is 1
        found = [self.start_in(tree) for tree in self.first]
        if None not in found:
            return np.array(found, dtype=float)
        if self.recovered and self.recovered[0] is labels:
            return self.recovered[1]
        if labels is None or not self.trained_on(labels):
            differ = " (these differ, or the learning rate changed after the first round)"
            raise UnknownStartError(
                f"this LightGBM {self.trained.name!r} model does not keep its start value "
                "exactly: pass the y and weight that it was trained on, in the same order"
                f"{differ if labels else ''}. Trees after the first round do not need them"
            )
        self.recovered = labels, self.start_for(labels)
        return self.recovered[1]

    def start_in(self, tree: Fields) -> float | None:
        """The start value inside a tree of the first round, if the tree gives it exactly."""
        values, number = tree.numbers("leaf_value"), self.params.number
        if len(values) == 1 or not self.folds(tree):
            return float(values[0]) if len(values) == 1 else 0.0
        if (
            self.trained.name not in BALANCED
            or any(map(number, DISTURBING))
            or self.trained.positive_weight != 1
            or (number("bagging_freq") and min(map(number, BAGGING)) < 1)
            or (self.params.get("data_sample_strategy") == "goss" and self.usual_rate > 1)
            or self.monotone
        ):
            return None
        # The gradients sum to zero at the best constant, so the Newton steps average to zero.
        mean = float(np.average(values, weights=self.denominators(tree)))
        drift = abs(mean - tree.numbers("internal_value")[0])  # LightGBM's `refit` keeps the root
        return mean if drift <= PRINTED * np.abs(values).max() else None

    def denominators(self, tree: Fields) -> Floats:
        """Of each leaf's Newton step. A split among many categories adds a penalty of its own."""
        infos, number = self.text.head["feature_infos"].split(" "), self.params.number
        labels = np.array([0 if info[0] == "[" else info.count(":") + 1 for info in infos])
        many = labels[tree.integers("split_feature")] > number("max_cat_to_onehot")
        found = tree.numbers("leaf_weight") + number("lambda_l2")
        for side in ("left_child", "right_child"):
            child = np.array(tree.integers(side))
            found[~child[many & (child < 0)]] += number("cat_l2")
        return found

    def first_round(self, data: lightgbm.Dataset, keys: set[str], **more: int) -> list[Fields]:
        """One round trained afresh, which follows the installed release's rules."""
        params: dict[str, Any] = {key: text for key in keys if (text := self.params.get(key))}
        params |= {key: params[key] == "1" for key in FLAGS & params.keys()}
        params |= {"learning_rate": self.usual_rate, "verbosity": -1} | more
        return Text.of(lightgbm.train(params, data, num_boost_round=1)).trees

    def stumps(self, X: Floats, labels: Targets) -> list[Fields]:
        """A first round with one split at most."""
        data = lightgbm.Dataset(X, labels.y[:, 0], weight=labels.weight)
        least = {"min_data_in_leaf": 1, "min_data_in_bin": 1}
        return self.first_round(data, ROOT, num_leaves=2, num_threads=1, **least)

    def start_for(self, labels: Targets) -> Floats:
        """The start for these labels: with nothing to split on, it is the whole first round."""
        stumps = self.stumps(np.zeros_like(labels.y), labels)
        return np.array([stump.number("leaf_value") for stump in stumps])

    def trained_on(self, labels: Targets) -> bool:
        """Whether these labels reproduce the roots of the first round."""
        try:
            # Weighted MAPE has lopsided Hessians, and may split in one direction only.
            stumps = self.stumps(np.hstack([labels.y, -labels.y]), labels)
        except lightgbm.basic.LightGBMError:  # the objective does not even take them
            return False
        margins = {"internal_count": 0, "internal_weight": PRINTED, "internal_value": PRINTED}
        return all(
            np.isclose(stump.numbers(key)[:1], tree.numbers(key)[0], margin, margin / 1e3).any()
            for stump, tree in zip(stumps, self.first, strict=True)
            for key, margin in margins.items()
            if tree[key]
        )

    def rates(self, chosen: Sequence[int], sample: Sample) -> list[float | None]:
        known = super().rates(chosen, sample)
        first = None if all(known) else self.first_rate(chosen[known.index(None)], sample)
        return [rate or first for rate in known]

    def first_rate(self, tree: int, sample: Sample) -> float | None:
        """The rate of the first round, which folding the start value in has overwritten."""
        start = self.folded(sample.labels)
        if any(map(self.gains_fit, self.first, start)):
            return self.usual_rate
        # LightGBM picks its order of summing by a race, and that order can decide a tied split.
        orders = ("force_col_wise", "force_row_wise")
        rates = (self.regrown_rate(tree, sample, start[tree], order) for order in orders)
        return next(filter(None, rates), None)

    def regrown_rate(self, tree: int, sample: Sample, start: float, order: str) -> float | None:
        """The same tree, grown again at a known rate, must have steps in proportion."""
        labels = sample.labels
        chosen = self.params.integers("categorical_feature")
        data = lightgbm.Dataset(
            sample.X, labels.y[:, 0], weight=labels.weight, categorical_feature=chosen or "auto"
        )
        old, new = self.first[tree], self.first_round(data, ROOT | SHAPE, **{order: True})[tree]
        if old["leaf_count"] != new["leaf_count"]:
            return None
        steps, again = (each.numbers("leaf_value") - start for each in (old, new))
        ratio = steps @ again / (again @ again) if again.any() else 1.0
        if not np.allclose(steps, ratio * again, 0, PRINTED / 10 * np.abs(steps).max()):
            return None
        return float(self.usual_rate * ratio)

    def gains_fit(self, tree: Fields, start: float) -> bool:
        """Whether Newton steps at the later rate explain the gain of a split into two leaves."""
        pairs = ~np.array([tree.integers("left_child"), tree.integers("right_child")], dtype=int)
        lowest = (pairs >= 0).all(axis=0)
        if not lowest.any():
            return False
        pairs, l1 = pairs[:, lowest], self.params.number("lambda_l1")
        steps = (tree.numbers("leaf_value")[pairs] - start) / self.usual_rate
        denominators = self.denominators(tree)[pairs]
        pull = np.abs((steps * denominators + l1 * np.sign(steps)).sum(axis=0)) - l1
        whole = tree.numbers("leaf_weight")[pairs].sum(axis=0) + self.params.number("lambda_l2")
        gains = (steps**2 * denominators).sum(axis=0) - pull.clip(0) ** 2 / whole
        return bool(np.isclose(gains, tree.numbers("split_gain")[lowest], PRINTED, 0).any())

    def matches(
        self, tree: Tree, ids: Ids, labels: Targets, weights: Callable[[], Column | None]
    ) -> bool | None:
        garbled = self.trained.name == "mape" and labels.weight is not None  # by LightGBM
        return super().matches(
            tree._replace(weights=None) if garbled else tree, ids, labels, weights
        )

    def require_training_inputs(self, sample: Sample) -> None:
        # A model that should have a start value and has none had an offset, or a start of just 0.
        unstarted = self.averaged and not any(map(self.folds, self.first))
        if unstarted and sample.labels.offset is None:
            values, counts, weights = (
                self.first[0].numbers(key) for key in ("leaf_value", "leaf_count", "leaf_weight")
            )
            even_classes = self.trained.name in LOGISTIC and (
                np.allclose(weights, counts * self.trained.scale**2 / 4, 1e-9, 0)
                or abs(values @ self.denominators(self.first[0])) <= 1e-6 * np.abs(values) @ weights
            )
            if not even_classes and np.abs(self.start_for(sample.labels)).max() > 1e-12:
                raise self.needs_offset("its first tree holds no start value")
        try:
            super().require_training_inputs(sample)
        except UnknownStartError:
            raise self.needs_weight("give the counts of its first tree, but not its root") from None

    def convert(self, X: Matrix) -> Matrix:
        X = super().convert(X)
        if not (self.labelled and hasattr(X, "iloc")):
            return X
        # The booster pairs its lists of labels with the categorical columns by order alone.
        lists = self.booster.pandas_categorical
        text = {*X.select_dtypes(exclude=["number", "bool"]).columns}
        for chosen in (text, text | {*X.columns[self.params.integers("categorical_feature")]}):
            columns = [name for name in X.columns if name in chosen]
            if len(columns) == len(lists) and not any(
                name not in text and str in map(type, labels)
                for name, labels in zip(columns, lists, strict=True)
            ):
                return X.astype(dict.fromkeys(columns, "category"))
        kept = [labels[:3] for labels in lists]
        raise ValueError(f"X must have the model's categorical features, with labels like {kept}")

    def reading(self, X: Matrix) -> Reading:
        # The integers of an array go to float32. A frame takes a type that holds its columns.
        precision = np.float64 if getattr(X, "dtype", np.float64) == np.float64 else np.float32
        return Reading(precision, markers=self.markers)

    def splits(self, tree: int, X: Matrix) -> dict[int, Split]:
        # The booster keeps one list of labels for each pandas categorical column, in order.
        columns = [i for i, kind in enumerate(getattr(X, "dtypes", ())) if kind == "category"]
        labels = dict(zip(columns, self.booster.pandas_categorical or (), strict=False))
        fields, found = self.text.trees[tree], {}
        bounds, bitsets = fields.integers("cat_boundaries"), fields.integers("cat_threshold")
        keys = "split_feature", "decision_type", "left_child", "right_child"
        nodes = zip(fields.numbers("threshold").tolist(), *map(fields.integers, keys), strict=True)
        for i, (threshold, column, kind, left, right) in enumerate(nodes):
            gaps_left = bool(kind & DEFAULT_LEFT if kind & HAS_MISSING else threshold >= 0)
            # Leaves and splits are numbered separately, so splits take the negative ids.
            split = Split(column, threshold, ~left, ~right, gaps_left)
            known: list[Label] | None = labels.get(column)
            if kind & CATEGORICAL:
                bits = np.array(bitsets[bounds[int(threshold)] : bounds[int(threshold) + 1]], "<u4")
                codes = np.unpackbits(bits.view(np.uint8), bitorder="little").nonzero()[0].tolist()
                listed = frozenset(known[code] if known else code for code in codes)
                split = split._replace(test=listed, missing_left=False)
            elif known:  # ordered categories are split by code, and unseen ones are missing
                listed = frozenset(
                    label
                    for code, label in enumerate(known)
                    if code not in self.markers and (code <= threshold) != gaps_left
                )
                split = split._replace(test=listed, negated=gaps_left)
            found[~i] = split
        return found

    def leaf_ids(self, X: Matrix, rounds: range) -> Ids:
        span = {"start_iteration": rounds.start, "num_iteration": len(rounds)}
        return np.asarray(self.booster.predict(X, pred_leaf=True, **span)).reshape(X.shape[0], -1)

    def predict(self, X: Matrix) -> NDArray[Any]:
        return np.asarray(self.booster.predict(X, raw_score=True, num_iteration=-1))


READERS = {(lightgbm.Booster, lightgbm.LGBMModel): LightGBM}
