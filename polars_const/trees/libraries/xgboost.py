"""Read and write an XGBoost model."""

import copy
import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import xgboost
from numpy.typing import ArrayLike, NDArray

from polars_const.trees.aliases import Fitted, Floats, Ids, Label, Matrix
from polars_const.trees.model import Model, Reading, Sample, Split, Tree, unfitted
from polars_const.trees.note import KEY, Note
from polars_const.trees.objective import Objective, losses_of

# Objective: our loss, and its parameter with XGBoost's name for it.
LOSSES = {
    "reg:squarederror": "mse",
    "reg:absoluteerror": "mae",
    "reg:quantileerror": "pinball q=quantile_alpha",
    "reg:expectileerror": "expectile q=expectile_alpha",
    "reg:pseudohubererror": "pseudo_huber delta=huber_slope",
    "reg:squaredlogerror": "msle",
    "count:poisson": "poisson",
    "reg:gamma": "gamma",
    "reg:tweedie": "tweedie power=tweedie_variance_power",
    "reg:logistic": "log_loss",
    "binary:logistic": "log_loss",
    "binary:logitraw": "log_loss",
    "multi:softprob": "cross_entropy",
    "multi:softmax": "cross_entropy",
}
# Objectives whose `base_score` is a probability, and those for which it is a mean.
LOGIT, LOG = ("reg:logistic", "binary:logistic"), ("count:poisson", "reg:gamma", "reg:tweedie")
QUANTILES = ("reg:absoluteerror", "reg:quantileerror")
# Objectives whose Hessians are not those of their link.
SMOOTHED = ("reg:pseudohubererror", "reg:squaredlogerror", "reg:expectileerror")
DEFAULT = "reg:squarederror"  # also what a booster with a custom objective reports
AGREE = 1e-5  # how closely estimates from float32 statistics match
PRUNED = 2**31 - 1  # the feature of a node that is no longer in its tree


def single(values: ArrayLike) -> Floats:
    """The float32 numbers that these decimals stand for."""
    return np.array(values, dtype=np.float32, ndmin=1).astype(np.float64)


def decimals(text: str) -> list[float]:
    """The numbers in a parameter's text, without the digits that float32 added."""
    return [float(str(np.float32(part))) for part in text.strip("[]()").split(",") if part]


def document(booster: xgboost.Booster) -> Any:
    """The saved model, without the feature names, which XGBoost does not always escape."""
    bare = booster.copy()
    bare.feature_names = None
    return json.loads(bare.save_raw("json"))


@np.errstate(all="ignore")
def implied_rate(trees: Sequence[dict[str, Any]], stated: float, penalty: float) -> float | None:
    """The learning rate that most splits bear out. A reloaded model states the default instead.

    A split's gain is its children's sum of w² (H + λ), less its own. An inner node stores its w as
    it is, and a leaf stores w times the rate. So the splits into two inner nodes give λ, which is
    not saved either, and then the splits into two leaves give the rate.
    """
    keys = "base_weights", "sum_hessian", "loss_changes", "split_conditions"
    w, h, gain, value = (np.concatenate([tree[key] for tree in trees]) for key in keys)
    below = np.hstack([(tree["left_children"], tree["right_children"]) for tree in trees])
    sizes, nodes = [len(tree["parents"]) for tree in trees], np.flatnonzero(below[0] >= 0)
    children = (below + np.repeat(np.cumsum(sizes) - sizes, sizes))[:, nodes]
    inner, lowest = (below[0][children] >= 0).all(axis=0), (below[0][children] < 0).all(axis=0)
    fixed, slope = (x[children].sum(axis=0) - x[nodes] for x in (w**2 * h, w**2))
    penalties = np.sort(((gain[nodes] - fixed) / slope)[inner])
    for tried in (penalty, *penalties[len(penalties) // 2 :][:1]):  # as stated, and their median
        part = w**2 * (h + tried)
        rates = np.sqrt(part[children].sum(axis=0) / (gain + part)[nodes])
        # The exact tree method leaves w unscaled in leaves too.
        rates = np.where(np.isclose(rates, 1), (value / w)[children[0]], rates)[lowest]
        # So does a root that never split. One that took no step bears out any rate.
        rates = rates if len(nodes) else np.where(w, value / w, stated)
        # Trees of one split say nothing of λ, so they can only bear out the stated rate.
        for rate in (stated, np.nanmedian(rates) if inner.any() else stated):
            if 2 * np.isclose(rates, rate, AGREE, 0).sum() > len(rates):
                return float(rate)
    return None


class XGBoost(Model):
    """A Booster, or a scikit-learn wrapper of one."""

    library = "XGBoost"
    precision = np.float32
    missing: float
    offset_replaces_origin = records_hessians = True
    categories: dict[int, list[Label]]  # by column, where X has labels and not codes

    def __init__(self, model: Fitted) -> None:
        try:
            self.booster = model.get_booster() if isinstance(model, xgboost.XGBModel) else model
            self.width = self.booster.num_features()
            self.config = json.loads(self.booster.save_config())["learner"]
        except ValueError:
            raise unfitted(model) from None
        self.fitted, self.document = model, document(self.booster)
        saved = self.document["learner"]["gradient_booster"]
        if saved["name"] == "gblinear":
            raise self.refusal("booster='gblinear'", "it has no trees")
        self.saved = saved.get("gbtree", saved)["model"]
        if saved.get("weight_drop", self.saved.get("weight_drop")):
            self.obstacle = self.refusal("dart", "the predictions that it was fitted to are lost")
        if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in self.saved["trees"]):
            self.obstacle = self.refusal("multi_output_tree", "only trees of one output are read")
        grower = self.config["gradient_booster"]
        self.params = grower.get("gbtree", grower)["tree_train_param"]
        self.parallel = int(self.saved["gbtree_model_param"]["num_parallel_tree"])
        self.names = self.booster.feature_names
        self.labelled = "c" in (self.booster.feature_types or ())
        self.monotone = any(decimals(self.params["monotone_constraints"]))
        self.missing = getattr(model, "missing", np.nan)
        self.note = Note.parse(self.booster.attr(KEY))
        self.name, shape = self.config["objective"]["name"], self.config["learner_model_param"]
        self.outputs = max(int(shape["num_class"]), int(shape["num_target"]))
        self.estimated = shape["boost_from_average"] == "1"
        self.base_score = np.full(self.outputs, json.loads(shape["base_score"]), np.float32)
        self.origin = self.on_link(self.base_score)
        if int(shape["num_class"]):
            self.classes = range(self.outputs)
        elif self.name != "reg:quantileerror":
            self.targets = self.outputs
        if self.name.startswith("binary:") and self.outputs == 1:
            self.positive = 1
        groups = [group for group in self.config["objective"].values() if isinstance(group, dict)]
        self.settings = {key: text for group in groups for key, text in group.items()}
        self.trained = self.describe()

    def on_link(self, base_score: NDArray[np.float32]) -> Floats:
        """The origin that a `base_score` stands for."""
        if self.name in LOGIT:
            return single(-np.log(1 / base_score.clip(1e-6, 1 - 1e-6) - 1))
        with np.errstate(divide="ignore"):
            return single(np.log(base_score) if self.name in LOG else base_score)

    def root_moves(self) -> bool:
        """Whether the first root takes a step, which under squared error the mean would not."""
        steps = np.abs(self.saved["trees"][0]["base_weights"] if self.saved["trees"] else [0])
        return bool(steps[0] > 1e-5 * (steps.max() + abs(self.origin[0])))

    def describe(self) -> Objective:
        """The objective. Quantile and expectile objectives have a parameter for each output."""
        name = self.name
        # Under a custom objective the start is never estimated, and stays at 0.5.
        unnamed = name == DEFAULT and not isinstance(self.fitted, xgboost.XGBModel)
        untouched = self.estimated and (self.origin == 0.5).all() and self.root_moves()
        if callable(getattr(self.fitted, "objective", None)) or (unnamed and untouched):
            return Objective("custom", [], None)
        if name == "reg:expectileerror" and self.outputs > 1:
            raise self.refusal(f"{name} with several expectiles", "its outputs are gaps")
        # From release 3.4, the quantile objectives are smoothed too.
        smoothed = SMOOTHED + QUANTILES * (self.document["version"] >= [3, 4])
        factor = 2 if self.classes else np.exp(float(self.settings.get("max_delta_step", 0)))
        losses = losses_of(LOSSES.get(name), lambda key: decimals(self.settings[key]))
        recorded = factor if losses and name not in smoothed else None
        plain = Objective(name, losses, recorded, any_link=unnamed and not self.estimated)
        return replace(plain, positive_weight=float(self.settings.get("scale_pos_weight", 1)))

    def read_trees(self) -> list[Tree]:
        if not (trees := self.saved["trees"]):
            return []
        keys = "eta", "lambda", "max_delta_step"
        eta, penalty, limit = single([float(self.params[key]) for key in keys]).tolist()
        # Constraints spoil the gains. But saving loses them too, so a model that has them is right.
        stated = eta / self.parallel
        rate = stated if self.monotone or limit else implied_rate(trees, stated, penalty)
        found, rounds = [], np.diff(self.saved["iteration_indptr"])
        numbers = np.repeat(np.arange(len(rounds)), rounds).tolist()
        for tree, number, output in zip(trees, numbers, self.saved["tree_info"], strict=True):
            leaves = np.less(tree["left_children"], 0) & np.less(tree["split_indices"], PRUNED)
            values, weights = single(tree["split_conditions"]), single(tree["sum_hessian"])
            found.append(Tree(number, [output], values[:, None], rate, None, weights, leaves))
        return found

    def require_training_inputs(self, sample: Sample) -> None:
        """XGBoost records no counts. But it estimates a start from y, also with an offset."""
        whole = self.estimated and float(self.params["subsample"]) == 1
        if not (sample.targets.plain and whole) or (given := sample.hessians) is None:
            return
        y, mean = sample.targets.y, self.base_score
        if np.isclose(given.sum(), self.saved["trees"][0]["sum_hessian"][0], 1e-5, 0):
            alone = self.outputs == 1 and self.trained.positive_weight == 1
            if self.name == DEFAULT and alone and self.root_moves():
                raise self.needs_weight("give the weight of its first tree, but not the steps")
        elif np.allclose(y.mean(axis=0), mean, 2e-6, 0) and not self.may_be_sampled(y, given):
            raise self.needs_weight("give its base_score, but not the weights of its first tree")

    def may_be_sampled(self, y: Floats, hessians: Floats) -> bool:
        """Whether other rows, or a `subsample` that saving forgot, explain the first tree."""
        tree = self.saved["trees"][0]
        recorded = single(tree["sum_hessian"])
        if not np.ptp(hessians):
            rows = recorded / hessians[0]
            return np.allclose(rows, rows.round(), 2e-6, 0)
        # Under a log link, the root's step is how far the sample's mean is from that of all rows.
        share = recorded[0] / hessians.sum()
        noise = y.std() / y.mean() / np.sqrt(len(y) * share) if self.name in LOG else np.inf
        return bool(share < 1 and abs(tree["base_weights"][0]) < 5 * noise)

    def labels(self, column: int, given: list[Label]) -> list[Label]:
        """A column's categories in training, in order of code."""
        encoding = self.saved["cats"]["enc"][column]
        if not encoding.get("offsets"):
            return list(encoding["values"])
        text = bytes(byte % 256 for byte in encoding["values"])
        # Version 3.2 garbles text that is not ASCII: it counts characters and cuts bytes.
        texts, lengths = [*map(str, given)], np.diff(encoding["offsets"]).tolist()
        if [*map(len, texts)] == lengths and "".join(texts).encode().startswith(text):
            return texts
        return [text[a:b].decode(errors="replace") for a, b in pairwise(encoding["offsets"])]

    def convert(self, X: Matrix) -> Matrix:
        kept, kinds = self.saved.get("cats", {}).get("enc"), [*getattr(X, "dtypes", ())]
        X, self.categories = super().convert(X), {}
        if not (hasattr(X, "iloc") and self.labelled):
            return X
        X = X.copy(deep=False)
        for i in np.flatnonzero(np.equal(self.booster.feature_types or (), "c")).tolist():
            column = X.iloc[:, i].astype("category")
            known = column.cat.categories.tolist()
            if kept:  # a slice of a booster forgets them, so X takes their codes here
                known = self.labels(i, known)
            elif not (isinstance(kinds[i], pl.Enum) or str(kinds[i]) == "category"):
                how = "pass a pandas category or a Polars Enum, in the order of training"
                why = f"before release 3.1 a model keeps their codes alone; {how}"
                raise self.refusal(f"categories of {X.columns[i]!r}", why)
            if unseen := set(column.dropna().unique()) - set(known):
                raise ValueError(f"XGBoost has no category {unseen.pop()!r}; it kept {known[:10]}")
            self.categories[i] = known
            X.isetitem(i, column.cat.set_categories(known))
        return X

    def reading(self, X: Matrix) -> Reading:
        coded = [i for i in range(self.width) if i not in self.categories]
        plain = Reading(strict=True, markers=[self.missing], coded=coded)
        if not hasattr(X, "tocsr"):
            return plain
        # What a sparse matrix leaves out is missing, but a zero that it stores is not.
        if X.data.all():
            return plain._replace(markers=[self.missing, 0])
        return plain._replace(absent=0 if self.missing == 0 else np.nan)

    def splits(self, tree: int, X: Matrix) -> dict[int, Split]:
        saved = self.saved["trees"][tree]
        keys = "left_children", "right_children", "default_left"
        thresholds = single(saved["split_conditions"]).tolist()
        nodes = zip(saved["split_indices"], thresholds, *(saved[k] for k in keys), strict=True)
        found = {i: Split(*node) for i, node in enumerate(nodes) if node[2] >= 0}
        keys_of_sets = "categories_nodes", "categories_segments", "categories_sizes"
        for i, first, size in zip(*(saved[key] for key in keys_of_sets), strict=True):
            codes, column = saved["categories"][first : first + size], saved["split_indices"][i]
            known = self.categories.get(column)
            listed = codes if known is None else (known[c] for c in codes if c < len(known))
            if i in found:
                found[i] = found[i]._replace(test=frozenset(listed), negated=True)
        return found

    def matrix(self, X: Matrix) -> xgboost.DMatrix:
        """X as the booster takes it."""
        types, gap = None if hasattr(X, "columns") else self.booster.feature_types, self.missing
        return xgboost.DMatrix(X, missing=gap, feature_types=types, enable_categorical=True)

    def leaf_ids(self, X: Matrix, rounds: range) -> Ids:
        part = self.booster[rounds.start : rounds.stop]
        ids = part.predict(self.matrix(X), pred_leaf=True, validate_features=False)
        return np.asarray(ids).reshape(X.shape[0], -1)

    def predict(self, X: Matrix) -> NDArray[Any]:
        raw = self.booster.predict(self.matrix(X), output_margin=True, validate_features=False)
        return np.asarray(raw)

    def write(self, trees: Sequence[Tree], note: Note) -> Fitted:
        """The saved model is edited and loaded, and then given its training parameters back."""
        for saved, tree in zip(self.saved["trees"], trees, strict=True):
            values = np.array(saved["split_conditions"])
            values[tree.leaves] = tree.values[tree.leaves, 0]
            saved["split_conditions"] = values.tolist()
        booster = type(self.booster)()
        booster.load_model(bytearray(json.dumps(self.document, ensure_ascii=False).encode()))
        booster.load_config(self.booster.save_config())
        booster.feature_names = self.booster.feature_names
        booster.set_attr(**{KEY: str(note)})
        return copy.deepcopy(self.fitted, {id(self.booster): booster})


READERS = {(xgboost.Booster, xgboost.XGBModel): XGBoost}
