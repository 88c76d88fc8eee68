"""Read and write a LightGBM model."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from polars_const.trees.aliases import Fitted, Floats, Ids, Label, Matrix
from polars_const.trees.libraries import lightgbm_start
from polars_const.trees.libraries.lightgbm_start import Shown
from polars_const.trees.libraries.lightgbm_text import Fields, Text, is_lone_leaf
from polars_const.trees.model import Model, copy_with, unfitted
from polars_const.trees.note import KEY, Note
from polars_const.trees.objective import Equivalent, Objective, class_weights, losses_of
from polars_const.trees.records import Folded, Reading, Sample, Split, Targets, Tree

LOSSES = {
    "regression": Equivalent("mse"),
    "regression_l1": Equivalent("mae"),
    "mape": Equivalent("mae"),
    "quantile": Equivalent("pinball", parameter="q", setting="alpha"),
    "huber": Equivalent("huber", parameter="delta", setting="alpha"),
    "fair": Equivalent("fair", parameter="delta", setting="fair_c"),
    "poisson": Equivalent("poisson"),
    "gamma": Equivalent("gamma"),
    "tweedie": Equivalent("tweedie", parameter="power", setting="tweedie_variance_power"),
    "binary": Equivalent("log_loss"),
    "cross_entropy": Equivalent("log_loss"),
    "multiclassova": Equivalent("log_loss"),
    "multiclass": Equivalent("cross_entropy"),
}
LOGISTIC = {"binary", "cross_entropy", "multiclassova"}

# Bits of a split's `decision_type`.
CATEGORICAL = 1
DEFAULT_LEFT = 2
HAS_MISSING = 12

# A start is 0 if it is below these: as leaves of float32 gradients show it, and as computed.
SHOWN_ZERO = 1e-7
COMPUTED_ZERO = 1e-12


class LightGBM(Model):
    """A Booster, or a scikit-learn wrapper of one."""

    library = "LightGBM"
    counts_weightless = True
    records_hessians = True
    usual_rate: float

    def __init__(self, model: Fitted) -> None:
        wrapped = isinstance(model, lightgbm.LGBMModel)
        is_fitted = model.__sklearn_is_fitted__() if wrapped else model.num_trees() > 0
        if not is_fitted:
            raise unfitted(model)
        self.fitted = model
        self.booster = model.booster_ if wrapped else model
        self.text = Text.of(self.booster)
        self.params = self.text.params
        self._refuse_unread_modes()
        names = self.text.head["feature_names"].split(" ")
        self.width = len(names)
        self.names = None if names[0] == "Column_0" else names
        self.outputs = self.booster.num_model_per_iteration()
        self.origin = np.zeros(self.outputs)
        self.labelled = bool(self.booster.pandas_categorical)
        self.monotone = bool(self.params.numbers("monotone_constraints").any())
        self.markers = [0.0] if self.params.number("zero_as_missing") else []
        _, _, note_text = self.params["valid"].partition(f"{KEY}-")
        self.note = Note.parse(note_text)
        if isinstance(model, lightgbm.LGBMClassifier):
            self.classes = model.classes_.tolist()
        elif self.params["objective"] == "binary" or self.outputs > 1:
            self.classes = range(max(2, self.outputs))
        self.trained = self._objective()
        self.first_round = self.text.trees[: self.outputs]
        next_rates = self._rates_of_next_two_rounds()
        self.usual_rate = next_rates[0] if next_rates else self.params.number("learning_rate")
        # Folding overwrites the first round's rate. It is the next rounds', unless those differ.
        self.first_rate = self.usual_rate if len(set(next_rates)) < 2 else None
        self.has_start = self.params.number("boost_from_average") != 0 and bool(self.trained.losses)

    def _refuse_unread_modes(self) -> None:
        if not self.params:
            raise self.refusal("model", "its file has no parameters")
        if self.params["boosting"] != "gbdt":
            raise self.refusal(f"boosting={self.params['boosting']!r}", "it rescales its trees")
        if self.params.number("reg_sqrt"):
            raise self.refusal("reg_sqrt", "it fits a transformed target")
        if self.params.number("linear_tree"):
            self.obstacle = self.refusal("linear_tree", "its leaves are not constants")

    def _rates_of_next_two_rounds(self) -> list[float]:
        later = self.text.trees[self.outputs :]
        rates = [tree.number("shrinkage") for tree in later if not is_lone_leaf(tree)]
        return rates[: 2 * self.outputs]

    def _objective(self) -> Objective:
        name = self.params["objective"]
        number = self.params.number
        class_weight = None
        if isinstance(self.fitted, lightgbm.LGBMClassifier):
            class_weight = class_weights(self.fitted.class_weight, self.classes or ())
        is_binary = name in ("binary", "multiclassova")
        scale = number("sigmoid") if is_binary else 1.0
        return Objective(
            name=name,
            losses=losses_of(LOSSES.get(name), lambda setting: [number(setting)]),
            recorded=self._hessian_factor(name, scale),
            scale=scale,
            relative=int(name == "mape"),
            class_weight=class_weight,
            positive_weight=number("scale_pos_weight") if is_binary else 1.0,
            unbalance=is_binary and number("is_unbalance") != 0,
        )

    def _hessian_factor(self, objective: str, scale: float) -> float | None:
        """The multiple of its rows' Hessians that a leaf records, or None if that is unknown."""
        # Fair has a Hessian of its own, MAPE garbles its weights, and quantising is random.
        if objective not in LOSSES or objective in ("fair", "mape"):
            return None
        if self.params.number("use_quantized_grad"):
            return None
        if objective == "poisson":
            return float(np.exp(self.params.number("poisson_max_delta_step")))
        if objective == "multiclass":
            return self.outputs / max(1, self.outputs - 1)
        return scale**2

    def _holds_start(self, tree: Fields) -> bool:
        """Whether a first tree holds a start: it is a lone leaf, or its shrinkage is reset."""
        return is_lone_leaf(tree) or (self.has_start and tree.number("shrinkage") == 1)

    def read_trees(self) -> list[Tree]:
        trees = []
        for number, fields in enumerate(self.text.trees):
            round_number, output = divmod(number, self.outputs)
            values = fields.numbers("leaf_value")[:, None]
            tree = Tree(round=round_number, outputs=[output], values=values, rate=self.usual_rate)
            if len(values) > 1:  # a tree that could not split records nothing, and adds no step
                holds_start = round_number == 0 and self._holds_start(fields)
                tree = tree._replace(
                    rate=self.first_rate if holds_start else fields.number("shrinkage"),
                    counts=fields.numbers("leaf_count"),
                    weights=fields.numbers("leaf_weight"),
                )
            trees.append(tree)
        return trees

    def folded_in_training(self, targets: Targets | None) -> Folded:
        # An offset takes the start's place, though at a rate of 1 the shrinkage does not show it.
        if targets is not None and targets.offset is not None and self.usual_rate == 1:
            return Folded(np.zeros(self.outputs))
        shown = [self._shown_by(tree) for tree in self.first_round]
        values = np.array([start.value for start in shown])
        exact = np.array([start.exact for start in shown])
        if targets is None or exact.all():
            return Folded(values, known=bool(exact.all()))
        start = np.where(exact, values, self._estimated(targets))
        rate = self.usual_rate
        if lightgbm_start.gives_roots(self.text, self.trained, targets, start=start, rate=rate):
            return Folded(start)
        return Folded(values, known=False)

    def _shown_by(self, tree: Fields) -> Shown:
        if self._holds_start(tree):
            return lightgbm_start.shown_by(self.text, tree)
        return Shown(value=0.0, exact=True)

    def _estimated(self, targets: Targets) -> Floats:
        rows = lightgbm_start.as_trained(self.trained, self.outputs, targets)
        return lightgbm_start.estimated(self.trained, rows)

    def require_training_inputs(self, sample: Sample) -> None:
        # A model that should have a start and has none had an offset, or a start of just 0.
        lacks_start = self.has_start and not any(map(self._holds_start, self.first_round))
        if lacks_start and sample.targets.offset is None and not self._starts_at_even_odds():
            expected_start = self._estimated(sample.targets)
            if np.abs(expected_start).max() > COMPUTED_ZERO:
                raise self.needs_offset("its first tree holds no start value")
        super().require_training_inputs(sample)

    def _starts_at_even_odds(self) -> bool:
        """Whether it had two classes of equal weight, so that each row's Hessian was a quarter."""
        if self.trained.name not in LOGISTIC:
            return False
        tree = self.first_round[0]
        quarters = tree.numbers("leaf_count") * self.trained.scale**2 / 4
        if np.allclose(tree.numbers("leaf_weight"), quarters, rtol=1e-9, atol=0):
            return True
        return abs(lightgbm_start.shown_by(self.text, tree).value) < SHOWN_ZERO

    def convert(self, X: Matrix) -> Matrix:
        X = super().convert(X)
        if not (self.labelled and hasattr(X, "iloc")):
            return X
        # The booster pairs its lists of labels with the categorical columns by order alone.
        label_lists = self.booster.pandas_categorical
        text = set(X.select_dtypes(exclude=["number", "bool"]).columns)
        declared = set(X.columns[self.params.integers("categorical_feature")])
        for categorical in (text, text | declared):
            columns = [name for name in X.columns if name in categorical]
            if len(columns) != len(label_lists):
                continue
            pairs = zip(columns, label_lists, strict=True)
            if all(name in text or str not in map(type, labels) for name, labels in pairs):
                return X.astype(dict.fromkeys(columns, "category"))
        kept = [labels[:3] for labels in label_lists]
        raise ValueError(f"X must have the model's categorical features, with labels like {kept}")

    def reading(self, X: Matrix) -> Reading:
        # The integers of an array go to float32. A frame takes a type that holds its columns.
        is_double = getattr(X, "dtype", np.float64) == np.float64
        return Reading(precision=np.float64 if is_double else np.float32, markers=self.markers)

    def splits(self, tree: int, X: Matrix) -> dict[int, Split]:
        # The booster keeps one list of labels for each pandas categorical column, in order.
        dtypes = getattr(X, "dtypes", ())
        categorical = [place for place, dtype in enumerate(dtypes) if dtype == "category"]
        labels_of = dict(zip(categorical, self.booster.pandas_categorical or (), strict=False))
        fields = self.text.trees[tree]
        features = fields.integers("split_feature")
        thresholds = fields.numbers("threshold").tolist()
        lefts = fields.integers("left_child")
        rights = fields.integers("right_child")
        code_sets = _code_sets(fields)
        splits = {}
        for node, kind in enumerate(fields.integers("decision_type")):
            threshold = thresholds[node]
            # Without a way for missing values, a NaN is read as 0.
            missing_left = bool(kind & DEFAULT_LEFT) if kind & HAS_MISSING else threshold >= 0
            # Leaves and splits are numbered separately, so splits take the negative ids.
            split = Split(
                feature=features[node],
                test=threshold,
                left=~lefts[node],
                right=~rights[node],
                missing_left=missing_left,
            )
            labels = labels_of.get(features[node])
            if kind & CATEGORICAL:
                codes = code_sets[int(threshold)]
                listed = [labels[code] for code in codes] if labels else codes
                split = split._replace(test=frozenset(listed), missing_left=False)
            elif labels:
                split = self._on_ordered_labels(split, threshold, labels)
            splits[~node] = split
        return splits

    def _on_ordered_labels(self, split: Split, threshold: float, labels: list[Label]) -> Split:
        """A split on the codes of ordered categories. Unseen ones go the way of a missing value."""
        going_the_other_way = []
        for code, label in enumerate(labels):
            if code not in self.markers and (code <= threshold) != split.missing_left:
                going_the_other_way.append(label)
        return split._replace(test=frozenset(going_the_other_way), negated=split.missing_left)

    def leaf_ids(self, X: Matrix, rounds: range) -> Ids:
        ids = self.booster.predict(
            X, pred_leaf=True, start_iteration=rounds.start, num_iteration=len(rounds)
        )
        return np.asarray(ids).reshape(X.shape[0], -1)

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
        text = self.text._replace(trees=written, tail=tail)
        booster = type(self.booster)(model_str=str(text))
        for name in ("params", "best_iteration", "best_score"):
            setattr(booster, name, copy.deepcopy(getattr(self.booster, name)))
        return copy_with(self.fitted, old=self.booster, new=booster)


def _code_sets(tree: Fields) -> list[list[int]]:
    """For each categorical split, the codes that go left. Its threshold is its place here."""
    words = np.array(tree.integers("cat_threshold"), "<u4")
    sets = []
    for first, end in pairwise(tree.integers("cat_boundaries")):
        bits = np.unpackbits(words[first:end].view(np.uint8), bitorder="little")
        sets.append(np.flatnonzero(bits).tolist())
    return sets


READERS = {(lightgbm.Booster, lightgbm.LGBMModel): LightGBM}
