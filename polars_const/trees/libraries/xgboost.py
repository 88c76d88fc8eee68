"""Read and write an XGBoost model."""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import xgboost
from numpy.typing import ArrayLike, NDArray

from polars_const.trees.aliases import Fitted, Floats, Ids, Label, Matrix
from polars_const.trees.libraries.xgboost_rate import AGREE, implied_rate
from polars_const.trees.model import Model, copy_with, unfitted
from polars_const.trees.note import KEY, Note
from polars_const.trees.objective import Equivalent, Objective, losses_of
from polars_const.trees.records import Reading, Sample, Split, Tree

LOSSES = {
    "reg:squarederror": Equivalent("mse"),
    "reg:absoluteerror": Equivalent("mae"),
    "reg:quantileerror": Equivalent("pinball", parameter="q", setting="quantile_alpha"),
    "reg:expectileerror": Equivalent("expectile", parameter="q", setting="expectile_alpha"),
    "reg:pseudohubererror": Equivalent("pseudo_huber", parameter="delta", setting="huber_slope"),
    "reg:squaredlogerror": Equivalent("msle"),
    "count:poisson": Equivalent("poisson"),
    "reg:gamma": Equivalent("gamma"),
    "reg:tweedie": Equivalent("tweedie", parameter="power", setting="tweedie_variance_power"),
    "reg:logistic": Equivalent("log_loss"),
    "binary:logistic": Equivalent("log_loss"),
    "binary:logitraw": Equivalent("log_loss"),
    "multi:softprob": Equivalent("cross_entropy"),
    "multi:softmax": Equivalent("cross_entropy"),
}
# Objectives whose `base_score` is a probability, and those for which it is a mean.
LOGIT = ("reg:logistic", "binary:logistic")
LOG = ("count:poisson", "reg:gamma", "reg:tweedie")
# Objectives whose Hessians are not those of their link. From release 3.4, nor are the quantiles'.
SMOOTHED = ("reg:pseudohubererror", "reg:squaredlogerror", "reg:expectileerror")
QUANTILES = ("reg:absoluteerror", "reg:quantileerror")
DEFAULT = "reg:squarederror"  # also what a booster with a custom objective reports
UNESTIMATED_START = 0.5
LEAST_CHANCE = 1e-6  # XGBoost keeps a `base_score` this far from 0 and 1
SINGLE_ROUNDING = 2e-6  # how far one float32 result may be from ours, in proportion
SAMPLING_ERRORS = 5  # the standard errors by which a subsample's mean may stray
PRUNED = 2**31 - 1  # the feature of a node that is no longer in its tree


def _single(values: ArrayLike) -> Floats:
    """The float32 numbers that these decimals stand for."""
    return np.array(values, dtype=np.float32, ndmin=1).astype(np.float64)


def _decimals(text: str) -> list[float]:
    """The numbers in a parameter's text, without the digits that float32 added."""
    parts = text.strip("[]()").split(",")
    return [float(str(np.float32(part))) for part in parts if part]


def _document(booster: xgboost.Booster) -> Any:
    """The saved model, without the feature names, which XGBoost does not always escape."""
    bare = booster.copy()
    bare.feature_names = None
    return json.loads(bare.save_raw("json"))


class XGBoost(Model):
    """A Booster, or a scikit-learn wrapper of one."""

    library = "XGBoost"
    precision = np.float32
    offset_replaces_origin = True
    records_hessians = True
    missing: float
    categories: dict[int, list[Label]]  # by column, where X has labels and not codes

    def __init__(self, model: Fitted) -> None:
        try:
            self.booster = model.get_booster() if isinstance(model, xgboost.XGBModel) else model
            self.width = self.booster.num_features()
            self.config = json.loads(self.booster.save_config())["learner"]
        except ValueError:
            raise unfitted(model) from None
        self.fitted = model
        self.document = _document(self.booster)
        self.saved = self._saved_trees()
        grower = self.config["gradient_booster"]
        self.params = grower.get("gbtree", grower)["tree_train_param"]
        self.parallel = int(self.saved["gbtree_model_param"]["num_parallel_tree"])
        self.names = self.booster.feature_names
        self.labelled = "c" in (self.booster.feature_types or ())
        self.monotone = any(_decimals(self.params["monotone_constraints"]))
        self.missing = getattr(model, "missing", np.nan)
        self.note = Note.parse(self.booster.attr(KEY))
        self.name = self.config["objective"]["name"]
        shape = self.config["learner_model_param"]
        self.outputs = max(int(shape["num_class"]), int(shape["num_target"]))
        self.estimates_start = shape["boost_from_average"] == "1"
        self.base_score = np.full(self.outputs, json.loads(shape["base_score"]), np.float32)
        self.origin = self._on_link(self.base_score)
        if int(shape["num_class"]):
            self.classes = range(self.outputs)
        elif self.name != "reg:quantileerror":
            self.targets = self.outputs
        if self.name.startswith("binary:") and self.outputs == 1:
            self.positive = 1
        self.trained = self._objective()

    def _saved_trees(self) -> Any:
        """The part of the document that holds the trees. Unread modes are refused here."""
        booster = self.document["learner"]["gradient_booster"]
        if booster["name"] == "gblinear":
            raise self.refusal("booster='gblinear'", "it has no trees")
        saved = booster.get("gbtree", booster)["model"]
        if booster.get("weight_drop", saved.get("weight_drop")):
            self.obstacle = self.refusal("dart", "the predictions that it was fitted to are lost")
        if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in saved["trees"]):
            self.obstacle = self.refusal("multi_output_tree", "only trees of one output are read")
        return saved

    def _on_link(self, base_score: NDArray[np.float32]) -> Floats:
        """The origin that a `base_score` stands for."""
        if self.name in LOGIT:
            chance = base_score.clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
            return _single(-np.log(1 / chance - 1))
        if self.name in LOG:
            with np.errstate(divide="ignore"):
                return _single(np.log(base_score))
        return _single(base_score)

    def _root_moves(self) -> bool:
        """Whether the first root takes a step, which under squared error the mean would not."""
        if not self.saved["trees"]:
            return False
        steps = np.abs(self.saved["trees"][0]["base_weights"])
        return bool(steps[0] > AGREE * (steps.max() + abs(self.origin[0])))

    def _objective(self) -> Objective:
        """The objective. Quantile and expectile objectives have a parameter for each output."""
        name = self.name
        may_be_custom = name == DEFAULT and not isinstance(self.fitted, xgboost.XGBModel)
        # Under a custom objective the start is never estimated.
        skipped_estimate = self.estimates_start and (self.origin == UNESTIMATED_START).all()
        holds_function = callable(getattr(self.fitted, "objective", None))
        if holds_function or (may_be_custom and skipped_estimate and self._root_moves()):
            return Objective(name="custom", losses=[], recorded=None)
        if name == "reg:expectileerror" and self.outputs > 1:
            raise self.refusal(f"{name} with several expectiles", "its outputs are gaps")
        settings = {}
        for group in self.config["objective"].values():
            if isinstance(group, dict):
                settings.update(group)
        return Objective(
            name=name,
            losses=losses_of(LOSSES.get(name), lambda setting: _decimals(settings[setting])),
            recorded=self._hessian_factor(settings),
            any_link=may_be_custom and not self.estimates_start,
            positive_weight=float(settings.get("scale_pos_weight", 1)),
        )

    def _hessian_factor(self, settings: dict[str, str]) -> float | None:
        """The multiple of its rows' Hessians that a leaf records, or None if that is unknown."""
        if self.name not in LOSSES or self.name in SMOOTHED:
            return None
        if self.name in QUANTILES and self.document["version"] >= [3, 4]:
            return None
        if self.classes:
            return 2
        return float(np.exp(float(settings.get("max_delta_step", 0))))

    def read_trees(self) -> list[Tree]:
        if not self.saved["trees"]:
            return []
        rate = self._rate()
        trees = []
        for round_number, (first, end) in enumerate(pairwise(self.saved["iteration_indptr"])):
            for number in range(first, end):
                saved = self.saved["trees"][number]
                has_no_children = np.less(saved["left_children"], 0)
                tree = Tree(
                    round=round_number,
                    outputs=[self.saved["tree_info"][number]],
                    values=_single(saved["split_conditions"])[:, None],
                    rate=rate,
                    weights=_single(saved["sum_hessian"]),
                    leaves=has_no_children & np.less(saved["split_indices"], PRUNED),
                )
                trees.append(tree)
        return trees

    def _rate(self) -> float | None:
        """The learning rate of each tree, or None if the trees bear out none."""
        stated = _single(float(self.params["eta"])).item() / self.parallel
        # Constraints spoil the gains. But saving loses them too, so a model that has them is right.
        if self.monotone or float(self.params["max_delta_step"]):
            return float(stated)
        penalty = _single(float(self.params["lambda"])).item()
        return implied_rate(self.saved["trees"], stated, penalty)

    def require_training_inputs(self, sample: Sample) -> None:
        """XGBoost records no counts. But it estimates a start from y, also with an offset."""
        saw_all_rows = self.estimates_start and float(self.params["subsample"]) == 1
        if not (sample.targets.plain and saw_all_rows) or sample.hessians is None:
            return
        root_weight = self.saved["trees"][0]["sum_hessian"][0]
        if np.isclose(sample.hessians.sum(), root_weight, rtol=AGREE, atol=0):
            is_plain = self.outputs == 1 and self.trained.positive_weight == 1
            if self.name == DEFAULT and is_plain and self._root_moves():
                raise self.needs_weight("give the weight of its first tree, but not the steps")
            return
        y = sample.targets.y
        gives_start = np.allclose(y.mean(axis=0), self.base_score, rtol=SINGLE_ROUNDING, atol=0)
        if gives_start and not self._may_be_sampled(y, sample.hessians):
            raise self.needs_weight("give its base_score, but not the weights of its first tree")

    def _may_be_sampled(self, y: Floats, hessians: Floats) -> bool:
        """Whether other rows, or a `subsample` that saving forgot, explain the first tree."""
        tree = self.saved["trees"][0]
        recorded = _single(tree["sum_hessian"])
        if not np.ptp(hessians):
            rows = recorded / hessians[0]
            return np.allclose(rows, rows.round(), rtol=SINGLE_ROUNDING, atol=0)
        share = recorded[0] / hessians.sum()
        if share >= 1 or self.name not in LOG:
            return bool(share < 1)
        # Under a log link, the root's step is how far the sample's mean is from that of all rows.
        error = y.std() / y.mean() / np.sqrt(len(y) * share)
        return bool(abs(tree["base_weights"][0]) < SAMPLING_ERRORS * error)

    def _labels(self, column: int, given: list[Label]) -> list[Label]:
        """A column's categories in training, in order of code."""
        encoding = self.saved["cats"]["enc"][column]
        if not encoding.get("offsets"):
            return list(encoding["values"])
        joined = bytes(byte % 256 for byte in encoding["values"])
        # Version 3.2 garbles text that is not ASCII: it counts characters and cuts bytes.
        texts = [str(label) for label in given]
        has_same_lengths = [len(text) for text in texts] == np.diff(encoding["offsets"]).tolist()
        if has_same_lengths and "".join(texts).encode().startswith(joined):
            return texts
        pieces = [joined[first:end] for first, end in pairwise(encoding["offsets"])]
        return [piece.decode(errors="replace") for piece in pieces]

    def convert(self, X: Matrix) -> Matrix:
        given_types = list(getattr(X, "dtypes", ()))
        X = super().convert(X)
        self.categories = {}
        if not (hasattr(X, "iloc") and self.labelled):
            return X
        X = X.copy(deep=False)
        for place, feature_type in enumerate(self.booster.feature_types or ()):
            if feature_type == "c":
                column = X.iloc[:, place].astype("category")
                self.categories[place] = self._categories(column, place, given_types[place])
                X.isetitem(place, column.cat.set_categories(self.categories[place]))
        return X

    def _categories(self, column: Any, place: int, given_type: object) -> list[Label]:
        """The labels of a pandas category, in the order of the model's codes."""
        labels: list[Label] = column.cat.categories.tolist()
        if self.saved.get("cats", {}).get("enc"):
            # A slice of a booster forgets them, so X takes their codes here.
            labels = self._labels(place, labels)
        elif not (isinstance(given_type, pl.Enum) or str(given_type) == "category"):
            how = "pass a pandas category or a Polars Enum, in the order of training"
            why = f"before release 3.1 a model keeps their codes alone; {how}"
            raise self.refusal(f"categories of {column.name!r}", why)
        if unseen := set(column.dropna().unique()) - set(labels):
            raise ValueError(f"XGBoost has no category {unseen.pop()!r}; it kept {labels[:10]}")
        return labels

    def reading(self, X: Matrix) -> Reading:
        coded = [place for place in range(self.width) if place not in self.categories]
        dense = Reading(strict=True, markers=[self.missing], coded=coded)
        if not hasattr(X, "tocsr"):
            return dense
        # What a sparse matrix leaves out is missing, but a zero that it stores is not.
        if X.data.all():
            return dense._replace(markers=[self.missing, 0])
        return dense._replace(absent=0 if self.missing == 0 else np.nan)

    def splits(self, tree: int, X: Matrix) -> dict[int, Split]:
        saved = self.saved["trees"][tree]
        thresholds = _single(saved["split_conditions"]).tolist()
        category_sets = self._category_sets(saved)
        splits = {}
        for node, left in enumerate(saved["left_children"]):
            if left >= 0:
                splits[node] = Split(
                    feature=saved["split_indices"][node],
                    test=category_sets.get(node, thresholds[node]),
                    left=left,
                    right=saved["right_children"][node],
                    missing_left=bool(saved["default_left"][node]),
                    negated=node in category_sets,
                )
        return splits

    def _category_sets(self, saved: dict[str, Any]) -> dict[int, frozenset[Label]]:
        """For each categorical node of a tree, the labels or the codes that go right."""
        sets = {}
        for place, node in enumerate(saved["categories_nodes"]):
            first = saved["categories_segments"][place]
            codes = saved["categories"][first : first + saved["categories_sizes"][place]]
            labels = self.categories.get(saved["split_indices"][node])
            if labels is None:
                sets[node] = frozenset(codes)
            else:
                sets[node] = frozenset(labels[code] for code in codes if code < len(labels))
        return sets

    def _matrix(self, X: Matrix) -> xgboost.DMatrix:
        """X as the booster takes it."""
        types = None if hasattr(X, "columns") else self.booster.feature_types
        return xgboost.DMatrix(
            X, missing=self.missing, feature_types=types, enable_categorical=True
        )

    def leaf_ids(self, X: Matrix, rounds: range) -> Ids:
        part = self.booster[rounds.start : rounds.stop]
        ids = part.predict(self._matrix(X), pred_leaf=True, validate_features=False)
        return np.asarray(ids).reshape(X.shape[0], -1)

    def predict(self, X: Matrix) -> NDArray[Any]:
        raw = self.booster.predict(self._matrix(X), output_margin=True, validate_features=False)
        return np.asarray(raw)

    def write(self, trees: Sequence[Tree], note: Note) -> Fitted:
        """The saved model is edited and loaded, and then given its training parameters back."""
        for saved, tree in zip(self.saved["trees"], trees, strict=True):
            values = np.array(saved["split_conditions"])
            values[tree.leaves] = tree.leaf_values[:, 0]
            saved["split_conditions"] = values.tolist()
        text = json.dumps(self.document, ensure_ascii=False)
        booster = type(self.booster)()
        booster.load_model(bytearray(text.encode()))
        booster.load_config(self.booster.save_config())
        booster.feature_names = self.booster.feature_names
        booster.set_attr(**{KEY: str(note)})
        return copy_with(self.fitted, old=self.booster, new=booster)


READERS = {(xgboost.Booster, xgboost.XGBModel): XGBoost}
