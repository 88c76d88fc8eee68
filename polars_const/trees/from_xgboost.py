"""Read an XGBoost model, and recover the learning rate that its saved files leave out."""

import json
from itertools import pairwise
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from polars_const.trees.model import Floats, Model, Objective, Split, Tree, losses_of, unfitted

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
# What a booster reports after `load_model`, however it was trained. Poisson sets the step to 0.7.
RELOADED = {
    "eta": {"0.300000012"},
    "lambda": {"1"},
    "alpha": {"0"},
    "max_delta_step": {"0", "0.699999988"},
    "monotone_constraints": {"()"},
}
SIDES = "left_children", "right_children"
AGREE = 1e-5  # how closely two estimates from float32 statistics match


def single(values: Any) -> Floats:
    """The float32 numbers that these decimals stand for."""
    return np.array(values, dtype=np.float32, ndmin=1).astype(np.float64)


def decimals(text: str) -> list[float]:
    """The numbers in a parameter's text, without the digits that float32 added."""
    return [float(str(np.float32(part))) for part in text.strip("[]()").split(",")]


def consensus(estimates: Floats) -> float | None:
    """The commonest estimate, if it is no accident. Clipped weights give stray ones."""
    ordered = np.sort(estimates[estimates > 0])
    support = np.searchsorted(ordered, ordered * (1 + AGREE)) - np.arange(len(ordered))
    most = support.max(initial=0)
    if most < max(2 if len(estimates) <= 2 else 3, len(estimates) / 4):
        return None
    return float(ordered[support.argmax() + most // 2])


def implied_rates(trees: list[Any], penalty: float) -> tuple[Floats, NDArray[np.intp], bool]:
    """The learning rate that each split above a leaf implies, and the tree that it is in.

    A split's gain is the children's sum of w² (H + λ) less its own. The weight w is stored as
    it is for inner nodes, and times the rate for leaves. So splits between inner nodes give
    λ, which is not saved either, and the others then give the rate. The flag says whether there
    were any of the former; if not, the rates hold only if the given penalty is right.
    """
    keys = ("base_weights", "sum_hessian", "loss_changes", "split_conditions")
    w, h, gain, value = (np.concatenate([tree[key] for tree in trees]) for key in keys)
    below = np.array([np.concatenate([tree[side] for tree in trees]) for side in SIDES])
    sizes = [len(tree["parents"]) for tree in trees]
    owner, is_leaf = np.repeat(np.arange(len(trees)), sizes), below[0] < 0
    nodes = np.flatnonzero(~is_leaf)
    children = below[:, nodes] + (np.cumsum(sizes) - sizes)[owner[nodes]]
    scaled = is_leaf[children]
    lowest = scaled.any(axis=0)

    def unexplained(penalty: float) -> Floats:
        part = w**2 * (h + penalty)
        return np.asarray(gain[nodes] + part[nodes] - (part[children] * ~scaled).sum(axis=0))

    def rates(penalty: float) -> Floats:
        part = ((w**2 * (h + penalty))[children] * scaled).sum(axis=0)
        found = np.sqrt(part / unexplained(penalty))
        # The exact tree method leaves w unscaled in leaves too.
        ratio = (value / w)[np.where(scaled[0], *children)]
        return np.asarray(np.where(np.abs(found - 1) <= AGREE, ratio, found)[lowest])

    def agreement(estimates: Floats) -> int:
        return int(np.isclose(estimates[1:], estimates[:-1], AGREE / 10, 0).sum())

    with np.errstate(all="ignore"):
        implied = (unexplained(0) / (unexplained(0) - unexplained(1)))[~lowest]
        implied = np.sort(implied[np.isfinite(implied)])
        candidates = [penalty, *implied[len(implied) // 2 :][:1]]
        return max(map(rates, candidates), key=agreement), owner[nodes[lowest]], len(implied) > 0


class XGBoost(Model):
    """A Booster, or a scikit-learn wrapper of one."""

    library = "XGBoost"
    rate_remedy = "; give the booster its training parameters again with set_param"
    categories: dict[int, list[Any]]  # by column, where X has labels and not codes
    epsilon = float(np.finfo(np.float32).eps)

    def __init__(self, model: Any) -> None:
        try:
            self.booster = model.get_booster() if isinstance(model, xgboost.XGBModel) else model
            self.width = self.booster.num_features()
            self.config = json.loads(self.booster.save_config())["learner"]
            saved = json.loads(self.booster.save_raw("json"))["learner"]["gradient_booster"]
        except ValueError:
            raise unfitted(model) from None
        if saved["name"] == "gblinear":
            raise self.refusal("booster='gblinear'", "it has no trees")
        self.saved = saved.get("gbtree", saved)["model"]
        self.dropout = saved.get("weight_drop", self.saved.get("weight_drop"))
        self.names = self.booster.feature_names
        self.labelled = "c" in (self.booster.feature_types or ())
        self.missing = getattr(model, "missing", np.nan)
        shape = self.config["learner_model_param"]
        self.outputs = max(int(shape["num_class"]), int(shape["num_target"]))
        if int(shape["num_class"]):
            self.classes = range(self.outputs)
        elif self.config["objective"]["name"] != "reg:quantileerror":
            self.targets = self.outputs
        custom = callable(getattr(model, "objective", None))
        self.objective = Objective("custom", []) if custom else self.describe()

    def describe(self) -> Objective:
        """The objective. Quantile and expectile objectives have a parameter for each output."""
        name = self.config["objective"]["name"]
        groups = [group for group in self.config["objective"].values() if isinstance(group, dict)]
        params = {key: text for group in groups for key, text in group.items()}
        if name == "reg:expectileerror" and self.outputs > 1:
            raise self.refusal(f"{name} with several expectiles", "its outputs are gaps")
        losses = losses_of(LOSSES.get(name), lambda key: decimals(params[key]))
        return Objective(name, losses, positive_weight=float(params.get("scale_pos_weight", 1)))

    def start(self, y: Floats | None, weight: Floats | None) -> Floats:
        text = self.config["learner_model_param"]["base_score"]
        score = np.full(self.outputs, json.loads(text), dtype=np.float32)
        if self.config["objective"]["name"] in ("reg:logistic", "binary:logistic"):
            return single(-np.log(1 / score.clip(1e-6, 1 - 1e-6) - 1))
        if self.config["objective"]["name"] in ("count:poisson", "reg:gamma", "reg:tweedie"):
            with np.errstate(divide="ignore"):
                return single(np.log(score))
        return single(score)

    def rates(self) -> list[float | None]:
        """Each tree's learning rate. A reloaded booster reports the default, so ask the trees."""
        params, trees = self.config["gradient_booster"]["tree_train_param"], self.saved["trees"]
        parallel = int(self.saved["gbtree_model_param"]["num_parallel_tree"])
        stated = float(params["eta"]) / parallel
        estimates, owner, settled = implied_rates(trees, float(params["lambda"]))
        if not len(estimates):  # no tree splits, and a lone root keeps its weight unscaled
            w, value = trees[0]["base_weights"][0], trees[0]["split_conditions"][0]
            return [value / w if w and value else stated] * len(trees)
        confirmed = np.isclose(estimates, stated, AGREE, 0).any()
        chosen = any(params[name] not in defaults for name, defaults in RELOADED.items())
        usual = stated if confirmed or chosen else None
        if not (settled or confirmed):
            return [usual] * len(trees)
        usual = consensus(estimates) or usual
        by_tree = np.split(estimates, np.searchsorted(owner, np.arange(1, len(trees))))
        rates = [consensus(each) or usual for each in by_tree]
        return [stated if rate and abs(rate - stated) <= AGREE * stated else rate for rate in rates]

    def trees(self) -> list[Tree]:
        trees, outputs = self.saved["trees"], self.saved["tree_info"]
        if self.dropout:
            raise self.refusal("dart", "the predictions that its trees were fitted to are lost")
        if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in trees):
            raise self.refusal("multi_output_tree", "only trees of one output are read")
        rates = self.rates() if trees else []
        return [
            Tree(number, [outputs[i]], single(trees[i]["split_conditions"])[:, None], rates[i])
            for number, span in enumerate(pairwise(self.saved["iteration_indptr"]))
            for i in range(*span)
        ]

    def labels(self, column: int, given: list[Any]) -> list[Any]:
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

    def convert(self, X: Any) -> Any:
        X, self.categories = super().convert(X), {}
        if not (hasattr(X, "iloc") and self.labelled and self.saved.get("cats", {}).get("enc")):
            return X
        # A slice of a booster forgets the training categories, so X takes their codes here.
        X = X.copy(deep=False)
        for i in np.flatnonzero(np.equal(self.booster.feature_types or (), "c")).tolist():
            column = X.iloc[:, i].astype("category")
            self.categories[i] = known = self.labels(i, column.cat.categories.tolist())
            if unseen := set(column.dropna().unique()) - set(known):
                raise ValueError(f"XGBoost has no category {unseen.pop()!r}; it kept {known[:10]}")
            X.isetitem(i, column.cat.set_categories(known))
        return X

    def splits(self, tree: int, X: Any) -> dict[int, Split]:
        saved = self.saved["trees"][tree]
        keys = "split_indices", "split_conditions", *SIDES, "default_left"
        nodes = enumerate(zip(*(saved[key] for key in keys), strict=True))
        found = {i: Split(*node)._replace(strict=True) for i, node in nodes if node[2] >= 0}
        keys_of_sets = "categories_nodes", "categories_segments", "categories_sizes"
        for i, first, size in zip(*(saved[key] for key in keys_of_sets), strict=True):
            codes, column = saved["categories"][first : first + size], saved["split_indices"][i]
            known = self.categories.get(column)
            labels = frozenset(known[code] if known else code for code in codes)
            if i in found:
                found[i] = found[i]._replace(test=labels, negated=True)
        return found

    def matrix(self, X: Any) -> xgboost.DMatrix:
        """X as the booster takes it."""
        kinds = None if hasattr(X, "columns") else self.booster.feature_types
        return xgboost.DMatrix(
            X, missing=self.missing, feature_types=kinds, enable_categorical=True
        )

    def leaf_ids(self, X: Any, rounds: range) -> NDArray[Any]:
        part = self.booster[rounds.start : rounds.stop]
        ids = part.predict(self.matrix(X), pred_leaf=True, validate_features=False)
        return np.asarray(ids).reshape(X.shape[0], -1).T

    def predict(self, X: Any) -> NDArray[Any]:
        raw = self.booster.predict(self.matrix(X), output_margin=True, validate_features=False)
        return np.asarray(raw)


READERS = {(xgboost.Booster, xgboost.XGBModel): XGBoost}
