"""Read a CatBoost model."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np
from numpy.typing import NDArray

from polars_const.trees.model import Floats, Model, Objective, Split, Tree, losses_of, unfitted

# Objective: our loss, and its parameter with CatBoost's name for it.
LOSSES = {
    "RMSE": "rmse",
    "MultiRMSE": "rmse",
    "RMSPE": "mse",
    "MAE": "mae",
    "MAPE": "mae",
    "Quantile": "pinball q=alpha",
    "MultiQuantile": "pinball q=alpha",
    "Expectile": "expectile q=alpha",
    "Huber": "huber delta=delta",
    "Lq": "lp p=q",
    "LogCosh": "log_cosh",
    "Poisson": "poisson",
    "Tweedie": "tweedie power=variance_power",
    "Logloss": "log_loss",
    "CrossEntropy": "log_loss",
    "MultiClassOneVsAll": "log_loss",
    "MultiClass": "cross_entropy",
}


def kept(records: dict[str, str], prefix: str) -> int:
    """The number of trees that one run of training added."""
    if prefix + "training" not in records:  # a user may delete it, to make the file smaller
        return int(json.loads(records[prefix + "params"])["boosting_options"]["iterations"])
    metrics = json.loads(records[prefix + "training"])["metrics"]
    options = json.loads(records[prefix + "output_options"])
    grown = len(metrics["learn_metrics_history"])
    if not options.get("use_best_model"):
        return grown
    return int(min(grown, max(metrics["best_iteration"] + 1, options["best_model_min_trees"])))


class CatBoost(Model):
    """CatBoost, CatBoostRegressor or CatBoostClassifier."""

    library = "CatBoost"
    exported: Any = None
    rate_remedy = ", as training was continued; analyse the model that it was continued from"

    def __init__(self, model: Any) -> None:
        if not model.is_fitted():
            raise unfitted(model)
        self.model = model
        if "params" not in model.get_metadata() or not model.learning_rate_:
            raise self.refusal("sum of models", "it keeps no training parameters")
        self.params = model.get_all_params()
        if self.params.get("model_shrink_rate"):
            cause = "monotone_constraints, langevin and posterior_sampling turn it on"
            raise self.refusal("model_shrink_rate", f"it rescales the start value ({cause})")
        self.scale, bias = model.get_scale_and_bias()
        self.outputs = len(model.get_leaf_values()) // int(model.get_tree_leaf_counts().sum())
        self.bias = np.full(self.outputs, bias, dtype=float)
        self.width = len(model.feature_names_)
        self.names = None if model.feature_names_[0] == "0" else model.feature_names_
        self.labelled = bool(model.get_cat_feature_indices())
        self.objective = self.describe()
        if not self.classes and self.objective.name != "MultiQuantile":
            self.targets = self.outputs

    def describe(self) -> Objective:
        """The objective, from text like `Quantile:alpha=0.9`. This also sets the classes."""
        name, _, rest = self.params["loss_function"].partition(":")
        params = {"alpha": "0.5"} | dict(part.split("=") for part in rest.split(";") if part)
        if name in ("Logloss", "MultiClass", "MultiClassOneVsAll"):
            self.classes = self.model.classes_.tolist() or [0, 1]
        return Objective(
            name,
            losses_of(LOSSES.get(name), lambda key: map(float, params[key].split(","))),
            relative={"MAPE": 1, "RMSPE": 2}.get(name, 0),
            class_weight=self.params.get("class_weights") or None,
        )

    def start(self, y: Floats | None, weight: Floats | None) -> Floats:
        return self.bias

    def trees(self) -> list[Tree]:
        values = self.scale * self.model.get_leaf_values().reshape(-1, self.outputs)
        parts = np.split(values, np.cumsum(self.model.get_tree_leaf_counts(), dtype=int)[:-1])
        return [
            Tree(i, range(self.outputs), part, rate and self.scale * rate)
            for i, (part, rate) in enumerate(zip(parts, self.rates(), strict=True))
        ]

    def rates(self) -> list[float | None]:
        """Each tree's learning rate, from the records of the runs that it was trained in."""
        records, prefix, count = dict(self.model.get_metadata()), "", int(self.model.tree_count_)
        objective = json.loads(records["params"])["loss_function"]
        runs: list[list[float | None]] = []
        while prefix + "params" in records:
            run = json.loads(records[prefix + "params"])
            same = run["loss_function"] == objective
            rate = run["boosting_options"]["learning_rate"] if same else None
            runs.append([rate] * kept(records, prefix))
            prefix += "initModel:"
        rates = [rate for run in reversed(runs) for rate in run]
        if len(rates) < count:  # a run continued on the same rows, or from a sum, has no record
            return [None] * (count - len(runs[0])) + runs[0]
        # `shrink` does not record which trees it drops.
        return rates[:count] if len(rates) == count or len({*rates}) == 1 else [None] * count

    def export(self, X: Any) -> tuple[list[Any], list[Split]]:
        """The trees as JSON, and the tests that they refer to by position."""
        with TemporaryDirectory() as folder:  # the only public view of the splits is this file
            path = Path(folder, "model.json")
            self.model.save_model(str(path), format="json", pool=self.pool(X))
            saved = json.loads(path.read_bytes())
        info = saved["features_info"]
        numeric, discrete = info.get("float_features", ()), info.get("categorical_features", ())
        labels = {each["hash"]: each["value"] for each in info.get("cat_features_hash") or ()}
        tests = [
            Split(each["flat_feature_index"], border, 0, 0, each["nan_value_treatment"] != "AsTrue")
            for each in numeric
            for border in each["borders"] or ()
        ]
        for each in discrete:
            for code in each.get("values", ()):  # only the rows at hand give a hash its label
                label = frozenset([labels.get(code % 2**32, f"<hash {code}>")])
                tests.append(Split(each["flat_feature_index"], label, 0, 0, False, negated=True))
        for number, each in enumerate(info.get("ctrs", ())):
            columns = [
                discrete[part["cat_feature_index"]]
                if "cat_feature_index" in part
                else numeric[part["float_feature_index"]]
                for part in each["elements"]
            ]
            feature = f"ctr{number}", tuple(column["flat_feature_index"] for column in columns)
            tests += [Split(feature, border, 0, 0, False) for border in each["borders"]]
        return saved.get("oblivious_trees") or saved["trees"], tests

    def splits(self, tree: int, X: Any) -> dict[int, Split]:
        self.exported = self.exported or self.export(X)
        trees, tests = self.exported
        found: dict[int, Split] = {}
        root, leaves = trees[tree], 0
        if "leaf_values" in root:  # a symmetric tree: its last test is a leaf id's highest bit
            levels, root = root["splits"] or (), {}
            for split in levels:
                root = {"split": split, "left": root, "right": root}

        def number(node: Any) -> int:
            """Leaves count up from the left, each before a sibling split. Splits are negative."""
            nonlocal leaves
            if "split" not in node:
                leaves += 1
                return leaves - 1
            own = ~len(found)
            found[own] = test = tests[node["split"]["split_index"]]
            sides = sorted(("left", "right"), key=lambda side: "split" in node[side])
            found[own] = test._replace(**{side: number(node[side]) for side in sides})
            return own

        number(root)
        return found

    def pool(self, X: Any) -> Any:
        """X as the model takes it."""
        if self.model.get_text_feature_indices() or self.model.get_embedding_feature_indices():
            raise self.refusal("text and embedding features", "their splits are not exported")
        return catboost.Pool(X, cat_features=self.model.get_cat_feature_indices())

    def leaf_ids(self, X: Any, rounds: range) -> NDArray[Any]:
        return np.asarray(self.model.calc_leaf_indexes(self.pool(X), rounds.start, rounds.stop)).T

    def predict(self, X: Any) -> NDArray[Any]:
        return np.asarray(self.model.predict(self.pool(X), prediction_type="RawFormulaVal"))


READERS = {catboost.CatBoost: CatBoost}
