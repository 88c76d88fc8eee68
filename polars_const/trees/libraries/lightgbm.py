"""Read and write a LightGBM model.

LightGBM adds its start to the first round's leaves, and keeps no copy. The functions at the end
recover it. Often those leaves give it back. Otherwise it follows from the training targets. The
first root, which holds the start plus one Newton step to six digits, shows if these are they.
"""

import copy
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import lightgbm
import numpy as np
from numpy.typing import NDArray

from polars_const.per_group import numeric
from polars_const.solvers.links import Identity, Log
from polars_const.trees.aliases import Fitted, Floats, Ids, Label, Matrix
from polars_const.trees.model import Folded, Model, Reading, Sample, Split, Targets, Tree, unfitted
from polars_const.trees.note import KEY, Note
from polars_const.trees.objective import Objective, class_weights, losses_of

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
CATEGORICAL, DEFAULT_LEFT, HAS_MISSING = 1, 2, 12  # bits of a split's `decision_type`
QUANTILES = ("regression_l1", "quantile", "mape")
# The objectives that do not start from their best constant, and what else bends the first steps.
OFF_CENTRE = ("huber", "fair", *QUANTILES)
BENDING = ("lambda_l1", "max_delta_step", "path_smooth", "is_unbalance", "use_quantized_grad")
BAGGING = ("bagging_fraction", "pos_bagging_fraction", "neg_bagging_fraction")
PRINTED = 1e-5  # inner nodes are saved to six digits
BAG_BLOCK = 1024  # rows that share one stream of random numbers
END = "\nend of trees"


class Fields(dict[str, str]):
    """Named texts: the head of a model, one of its trees, or its parameters."""

    def number(self, key: str) -> float:
        """A number. Parameters that an older release lacked are off."""
        return float(self.get(key) or 0)

    def numbers(self, key: str) -> Floats:
        """A list of numbers."""
        return np.array(self.get(key, "").replace(",", " ").split(), dtype=float)

    def integers(self, key: str) -> list[int]:
        """A list of whole numbers."""
        return [*map(int, self.numbers(key))]


class Text(NamedTuple):
    """The parts of LightGBM's model text, which unlike its JSON dump can hold any feature name."""

    head: Fields
    trees: list[Fields]
    params: Fields
    tail: str  # all that follows the trees

    @classmethod
    def of(cls, booster: lightgbm.Booster) -> Self:
        """The text of all a booster's trees."""
        body, _, tail = booster.model_to_string(num_iteration=-1).partition(END)
        blocks = body.split("\nTree=")
        head, *trees = (Fields(re.findall(r"^(\w+)=(.*)$", each, re.MULTILINE)) for each in blocks)
        return cls(head, trees, Fields(re.findall(r"^\[(\w+): (.*)\]$", tail, re.MULTILINE)), tail)

    def __str__(self) -> str:
        """A model again. The sizes of the trees are only a help to reading it in parallel."""
        lines = ["tree", *(f"{k}={v}" for k, v in self.head.items() if k != "tree_sizes"), ""]
        for i, tree in enumerate(self.trees):
            lines += [f"Tree={i}", *(f"{key}={value}" for key, value in tree.items()), "", ""]
        return "\n".join(lines) + END + self.tail


class LightGBM(Model):
    """A Booster, or a scikit-learn wrapper of one."""

    library = "LightGBM"
    counts_weightless = records_hessians = True
    usual_rate: float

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
        rates = [tree.number("shrinkage") for tree in later][: 2 * self.outputs]
        self.usual_rate = rates[0] if rates else params.number("learning_rate")
        # Folding overwrites the first round's rate. It is the next rounds', unless those differ.
        self.first_rate = self.usual_rate if len(set(rates)) < 2 else None
        self.averaged = bool(params.number("boost_from_average") and self.trained.losses)

    def describe(self) -> Objective:
        """The objective. For a classifier, this also sets the classes."""
        name, number, by_class = self.params["objective"], self.params.number, None
        if isinstance(self.fitted, lightgbm.LGBMClassifier):
            self.classes = self.fitted.classes_.tolist()
            by_class = class_weights(self.fitted.class_weight, self.classes)
        elif name == "binary" or self.outputs > 1:
            self.classes = range(max(2, self.outputs))
        binary = name in ("binary", "multiclassova")
        scale = number("sigmoid") if binary else 1.0
        # Fair has a Hessian of its own, MAPE garbles its weights, and quantising is random.
        unknown = name not in LOSSES or name in ("fair", "mape") or number("use_quantized_grad")
        factors = {"poisson": np.exp(number("poisson_max_delta_step"))}
        factors["multiclass"] = self.outputs / max(1, self.outputs - 1)
        return Objective(
            name,
            losses_of(LOSSES.get(name), lambda key: [number(key)]),
            None if unknown else factors.get(name, scale**2),
            scale=scale,
            relative=int(name == "mape"),
            class_weight=by_class,
            positive_weight=number("scale_pos_weight") if binary else 1.0,
            unbalance=binary and bool(number("is_unbalance")),
        )

    def folds(self, tree: Fields) -> bool:
        """Whether a first tree holds a start: it is a lone leaf, or its shrinkage is reset."""
        return tree["num_leaves"] == "1" or (self.averaged and tree.number("shrinkage") == 1)

    def read_trees(self) -> list[Tree]:
        found = []
        for i, tree in enumerate(self.text.trees):
            place, values = (i // self.outputs, [i % self.outputs]), tree.numbers("leaf_value")
            if len(values) == 1:  # a tree that could not split records nothing, and adds no step
                found.append(Tree(*place, values[:, None], self.usual_rate))
                continue
            folds = i < self.outputs and self.folds(tree)
            rate = self.first_rate if folds else tree.number("shrinkage")
            records = tree.numbers("leaf_count"), tree.numbers("leaf_weight")
            found.append(Tree(*place, values[:, None], rate, *records))
        return found

    def folded_in_training(self, targets: Targets | None) -> Folded:
        # An offset takes the start's place, though at a rate of 1 the shrinkage does not show it.
        if targets is not None and targets.offset is not None and self.usual_rate == 1:
            return Folded(np.zeros(self.outputs))
        each = (shown_by(self.text, t) if self.folds(t) else (0.0, True) for t in self.first)
        values, exact = map(np.array, zip(*each, strict=True))
        if targets is None or exact.all():
            return Folded(values, bool(exact.all()))
        start = np.where(exact, values, estimated(self, targets))
        known = gives_roots(self, targets, start)
        return Folded(start if known else values, known)

    def require_training_inputs(self, sample: Sample) -> None:
        # A model that should have a start and has none had an offset, or a start of just 0.
        unstarted = self.averaged and not any(map(self.folds, self.first))
        if unstarted and sample.targets.offset is None:
            # Two classes of equal weight start at 0, where each row's Hessian is a quarter.
            counts, weights = map(self.first[0].numbers, ("leaf_count", "leaf_weight"))
            quarters = np.allclose(weights, counts * self.trained.scale**2 / 4, 1e-9, 0)
            centred = abs(shown_by(self.text, self.first[0])[0]) < 1e-7
            even_classes = self.trained.name in LOGISTIC and (quarters or centred)
            if not even_classes and np.abs(estimated(self, sample.targets)).max() > 1e-12:
                raise self.needs_offset("its first tree holds no start value")
        super().require_training_inputs(sample)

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
                coded = [pair for pair in enumerate(known) if pair[0] not in self.markers]
                listed = frozenset(name for code, name in coded if (code <= threshold) != gaps_left)
                split = split._replace(test=listed, negated=gaps_left)
            found[~i] = split
        return found

    def leaf_ids(self, X: Matrix, rounds: range) -> Ids:
        span = {"start_iteration": rounds.start, "num_iteration": len(rounds)}
        return np.asarray(self.booster.predict(X, pred_leaf=True, **span)).reshape(X.shape[0], -1)

    def predict(self, X: Matrix) -> NDArray[Any]:
        return np.asarray(self.booster.predict(X, raw_score=True, num_iteration=-1))

    def write(self, trees: Sequence[Tree], note: Note) -> Fitted:
        """The note goes in `valid`, a parameter that only LightGBM's command line uses."""
        written = []
        for fields, tree in zip(self.text.trees, trees, strict=True):
            values = " ".join(map(repr, tree.values[:, 0].tolist()))
            shrinkage = repr(tree.rate) if tree.round else "1"
            written.append(Fields(fields, leaf_value=values, shrinkage=shrinkage))
        tail = self.text.tail.replace(f"[valid: {self.params['valid']}]", f"[valid: {KEY}-{note}]")
        booster = type(self.booster)(model_str=str(self.text._replace(trees=written, tail=tail)))
        for name in ("params", "best_iteration", "best_score"):
            setattr(booster, name, copy.deepcopy(getattr(self.booster, name)))
        return copy.deepcopy(self.fitted, {id(self.booster): booster})


READERS = {(lightgbm.Booster, lightgbm.LGBMModel): LightGBM}


def shown_by(text: Text, tree: Fields) -> tuple[float, bool]:
    """The mean of a first tree's leaves, and whether that is exactly the start folded into them.

    The gradients sum to zero at the best constant, so plain Newton steps from it average to zero.
    """
    values, number = tree.numbers("leaf_value"), text.params.number
    if len(values) == 1:
        return float(values[0]), True
    mean = float(np.average(values, weights=denominators(text, tree)))
    bent = (
        text.params["objective"] in OFF_CENTRE
        or any(map(number, BENDING))
        or number("scale_pos_weight") != 1
        or (number("bagging_freq") and min(map(number, BAGGING)) < 1)
        or (text.params.get("data_sample_strategy") == "goss" and number("learning_rate") > 1)
        or text.params.numbers("monotone_constraints").any()
    )
    return mean, not bent and is_root(tree, mean)  # LightGBM's `refit` keeps the old root


def denominators(text: Text, tree: Fields) -> Floats:
    """Each leaf's Hessian plus its penalty. A split among many categories adds one of its own."""
    infos, number = text.head["feature_infos"].split(" "), text.params.number
    labels = np.array([0 if info[0] == "[" else info.count(":") + 1 for info in infos])
    many = labels[tree.integers("split_feature")] > number("max_cat_to_onehot")
    found = tree.numbers("leaf_weight") + number("lambda_l2")
    for side in ("left_child", "right_child"):
        child = np.array(tree.integers(side))
        found[~child[many & (child < 0)]] += number("cat_l2")
    return found


def is_root(tree: Fields, value: float) -> bool:
    """Whether a tree's root has this value, as far as it was printed."""
    gap = abs(value - tree.numbers("internal_value")[0])
    return bool(gap <= PRINTED * np.abs(tree.numbers("leaf_value")).max())


def as_trained(model: LightGBM, targets: Targets) -> tuple[Floats, Floats]:
    """y, as rows by outputs, and the rows' weights, rounded to float32 as LightGBM holds them."""
    y = np.array(targets.y if model.outputs == 1 else targets.y == np.arange(model.outputs), "f4")
    w = np.ones(len(y), np.float32) if targets.weight is None else targets.weight.astype(np.float32)
    if model.trained.relative:
        w *= 1 / np.fmax(1, np.abs(y[:, 0]))
    return y.astype(np.float64), w.astype(np.float64)


def estimated(model: LightGBM, targets: Targets) -> Floats:
    """Each output's start, as LightGBM would take it from these targets."""
    (y, w), objective, loss = as_trained(model, targets), model.trained, model.trained.losses[0]
    if objective.name in QUANTILES:
        level = float(np.float32(loss.params.get("q", 0.5)))
        plain = (w == 1).all() and not objective.relative
        value = np.quantile(y, level) if plain else weighted_quantile(y[:, 0], w, level)
        return np.array([np.float32(value)], dtype=np.float64)
    link = Log(1) if objective.name == "multiclass" else numeric.link_of(loss)
    return link.apply(np.average(y, axis=0, weights=w)) / objective.scale


def weighted_quantile(y: Floats, w: Floats, level: float) -> float:
    """By the rule of LightGBM 4.7, which interpolates below the true quantile."""
    order = np.argsort(y, kind="stable")
    y, w, below = y[order], w[order], np.cumsum(w[order])
    wanted = level * below[-1]
    j = min(int(np.searchsorted(below, wanted, "right")), len(y) - 1)
    if j in (0, len(y) - 1):
        return float(y[j])
    share = (wanted - below[j - 1]) / w[j] if w[j] >= 1 else 0
    return float(y[j - 1] + share * (y[j] - y[j - 1]))


def gives_roots(model: LightGBM, targets: Targets, start: Floats) -> bool:
    """Whether these targets, from this start, give the count and the value of each first root."""
    objective, number = model.trained, model.params.number
    y, w = as_trained(model, targets)
    bag, slopes = first_bag(model.params, targets), gradients(objective, y, start)
    for k, tree in enumerate(model.first):
        if tree["num_leaves"] == "1":
            continue
        pull = -np.dot(slopes[:, k] * bag[targets.used], objective.weights(y[:, k], w))
        pull -= np.clip(pull, -number("lambda_l1"), number("lambda_l1"))
        step = pull / (tree.numbers("internal_weight")[0] + number("lambda_l2"))
        # Before release 4.6, the root took no step.
        stepped = is_root(tree, start[k] + model.usual_rate * step) or is_root(tree, start[k])
        if not stepped or bag.sum() != tree.numbers("leaf_count").sum():
            return False
    return True


def gradients(objective: Objective, y: Floats, start: Floats) -> Floats:
    """LightGBM's gradient for each row and output, at the start."""
    loss = objective.losses[0]
    link = loss.definition.link or Identity()
    error = link.inverse(start * objective.scale) - y
    if isinstance(link, Log):
        return np.asarray(error * np.exp((1 - link.power) * start))
    match objective.name:
        case "regression_l1" | "mape":
            return np.sign(error)
        case "quantile":
            return np.asarray((error >= 0) - loss.params["q"])
        case "huber":
            return np.asarray(error.clip(-loss.params["delta"], loss.params["delta"]))
        case "fair":
            return np.asarray(error / (1 + np.abs(error) / loss.params["delta"]))
        case _:  # squared error, and the log losses
            return error * objective.scale


def first_bag(params: Fields, targets: Targets) -> NDArray[np.bool_]:
    """Which of the user's rows LightGBM would draw for the first round, by its own generator."""
    fraction = params.number("bagging_fraction") if params.number("bagging_freq") else 1
    blocks = -(-targets.height // BAG_BLOCK)
    state, draws = int(params.number("bagging_seed")) + np.arange(blocks), []
    for _ in range(BAG_BLOCK):
        state = (214013 * state + 2531011) % 2**32
        draws.append((state >> 16) % 2**15 / 2**15)
    return np.asarray(np.column_stack(draws).ravel()[: targets.height] < fraction)
