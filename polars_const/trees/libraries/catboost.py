"""Read a CatBoost model."""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import catboost.utils
import numpy as np
from numpy.typing import NDArray

from polars_const.trees import hessians
from polars_const.trees.model import (
    Fitted,
    Ids,
    Label,
    Matrix,
    Model,
    Objective,
    Sample,
    Split,
    Statistic,
    Tree,
    losses_of,
    unfitted,
)
from polars_const.trees.note import KEY, Note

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
ROWS_PER_LABEL = 20  # with fewer, a row's own target moves the statistics of its label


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


def labels_in(X: Matrix, column: int) -> set[Label]:
    """The distinct values of a categorical column."""
    return set((X.iloc[:, column] if hasattr(X, "iloc") else X[:, column]).tolist())


def sides(node: Any) -> list[str]:
    """The order in which leaves are numbered: from the left, but each before a sibling split."""
    return sorted(("left", "right"), key=lambda side: "split" in node[side])


def leaf_weights(node: Any) -> list[float]:
    """Those of a tree in JSON, by leaf id."""
    if "leaf_weights" in node or "split" not in node:
        return list(node.get("leaf_weights") or [node["weight"]])
    return [weight for side in sides(node) for weight in leaf_weights(node[side])]


class CatBoost(Model):
    """CatBoost, CatBoostRegressor or CatBoostClassifier."""

    library = "CatBoost"
    exported: tuple[list[Any], list[Split]] | None = None

    def __init__(self, model: Fitted) -> None:
        if not model.is_fitted():
            raise unfitted(model)
        self.fitted, self.records = model, dict(model.get_metadata())
        if "params" not in self.records or not model.learning_rate_:
            raise self.refusal("sum of models", "it keeps no training parameters")
        self.params = model.get_all_params()
        if self.params.get("model_shrink_rate"):
            cause = "monotone_constraints, langevin and posterior_sampling turn it on"
            raise self.refusal("model_shrink_rate", f"it rescales the start value ({cause})")
        if model.get_text_feature_indices() or model.get_embedding_feature_indices():
            self.obstacle = self.refusal("text and embedding features", "they export no splits")
        self.scale, bias = model.get_scale_and_bias()
        self.outputs = len(model.get_leaf_values()) // int(model.get_tree_leaf_counts().sum())
        self.origin = np.full(self.outputs, bias, dtype=float)
        self.width = len(model.feature_names_)
        self.names = None if model.feature_names_[0] == "0" else model.feature_names_
        self.labelled = bool(model.get_cat_feature_indices())
        self.monotone = bool(self.params.get("monotone_constraints"))
        self.note = Note.parse(self.records.get(KEY))
        self.usual_rate = self.scale * model.learning_rate_
        self.trained = self.describe()
        if not self.classes and self.trained.name != "MultiQuantile":
            self.targets = self.outputs

    def describe(self) -> Objective:
        """The objective, from text like `Quantile:alpha=0.9`. This also sets the classes."""
        name, _, rest = self.params["loss_function"].partition(":")
        params = {"alpha": "0.5"} | dict(part.split("=") for part in rest.split(";") if part)
        if name in ("Logloss", "MultiClass", "MultiClassOneVsAll"):
            self.classes = self.fitted.classes_.tolist() or [0, 1]
        return Objective(
            name,
            losses_of(LOSSES.get(name), lambda key: map(float, params[key].split(","))),
            hessians.flat,
            relative={"MAPE": 1, "RMSPE": 2}.get(name, 0),
            class_weight=self.params.get("class_weights") or None,
        )

    def read_trees(self) -> list[Tree]:
        ends = np.cumsum(self.fitted.get_tree_leaf_counts(), dtype=int)[:-1]
        values = np.split(
            self.scale * self.fitted.get_leaf_values().reshape(-1, self.outputs), ends
        )
        if self.outputs == 1:
            weights = np.split(self.fitted.get_leaf_weights(), ends)
        else:  # that call fails with several outputs
            weights = [np.array(leaf_weights(tree), float) for tree in self.document()[1]]
        return [
            Tree(i, range(self.outputs), values[i], rate and self.scale * rate, None, weights[i])
            for i, rate in enumerate(self.recorded_rates())
        ]

    def recorded_rates(self) -> list[float | None]:
        """Each tree's learning rate, from the records of the runs that it was trained in."""
        prefix, count = "", int(self.fitted.tree_count_)
        objective = json.loads(self.records["params"])["loss_function"]
        runs: list[list[float | None]] = []
        while prefix + "params" in self.records:
            run = json.loads(self.records[prefix + "params"])
            options, same = run["boosting_options"], run["loss_function"] == objective
            runs.append([options["learning_rate"] if same else None] * kept(self.records, prefix))
            prefix += "initModel:"
        rates = [rate for run in reversed(runs) for rate in run]
        if len(rates) < count:  # a run continued on the same rows, or from a sum, has no record
            return [None] * (count - len(runs[0])) + runs[0]
        # `shrink` does not record which trees it drops. A bias that no run set shows a lost run.
        inherited = self.origin.any() and not options["boost_from_average"]
        return rates if len(rates) == count and not inherited else [None] * count

    def first_loss_matches(self, sample: Sample) -> bool | None:
        """Whether the first tree gives the loss in the record; None if the rows cannot tell."""
        tree, labels, metric = self.trees[0], sample.labels, self.params["loss_function"]
        metrics = json.loads(self.records.get("training", "{}")).get("metrics", {})
        recorded = [*metrics.get("learn_metrics_history", ()), {}][0].get(metric)
        one_run = "initModel:params" not in self.records
        if sample.ids is None or recorded is None or not one_run or self.noted(slice(1)):
            return None
        if len(self.trees) > kept(self.records, "") or self.scale != 1:
            return None
        if not self.matches(tree, sample.ids, labels, sample.weights):
            return None
        raw = (
            tree.values[sample.ids]
            + self.origin
            + (0 if labels.offset is None else labels.offset.T)
        )
        y, w = labels.y[labels.used], sample.weights()
        found = catboost.utils.eval_metric(y, raw[labels.used], metric, weight=w)[0]
        # Training takes exponentials to about four digits, in terms as large as y.
        rough = np.abs(y).mean() if self.trained.name in ("Poisson", "Tweedie") else 0
        return bool(abs(found - recorded) <= 5e-4 * (abs(recorded) + rough))

    def rates(self, chosen: Sequence[int], sample: Sample) -> list[float | None]:
        known = super().rates(chosen, sample)
        # With no bias, only the training rows show whether the first trees are those recorded.
        matches = None if all(known) and self.origin.any() else self.first_loss_matches(sample)
        return known if matches is None else [self.usual_rate if matches else None] * len(known)

    def require_training_inputs(self, sample: Sample) -> None:
        """CatBoost records neither counts nor Hessians, but it does the loss after each tree."""
        unexplained = sample.labels.offset is None and not self.origin.any()
        if unexplained and self.first_loss_matches(sample) is False:
            raise self.needs_offset("these rows give its first tree's weights, but not its loss")

    def require_refittable(self, sample: Sample) -> None:
        """A training row's own target is in its label's statistics, unlike during training."""
        super().require_refittable(sample)
        X, given, recorded = sample.X, sample.weights(), self.trees[0].weights
        if not self.labelled or X is None or given is None or recorded is None:
            return
        if not np.isclose(given.sum(), recorded.sum(), 1e-6, 0):
            return
        used = [
            {
                part
                for each in self.splits(i, X).values()
                for part in getattr(each.feature, "parts", ())
            }
            for i in range(len(self.trees))
        ]
        if set() in used:  # a tree with no statistic shows whether these are the training rows
            i = used.index(set())
            ids = self.leaf_ids(X, range(i, i + 1))[:, 0]
            if not self.matches(self.trees[i], ids, sample.labels, sample.weights):
                return
        for column in set(self.fitted.get_cat_feature_indices()) & set().union(*used):
            if len(labels_in(X, column)) * ROWS_PER_LABEL > X.shape[0]:
                raise self.refusal(
                    f"target statistics of {self.fitted.feature_names_[column]!r}",
                    "its labels are so rare that they give away the training rows' targets; "
                    "refit on other rows",
                )

    def document(self, pool: Any = None) -> tuple[Any, list[Any]]:
        """The model as JSON, which is the only public view of its splits, and the trees in it."""
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            self.fitted.save_model(str(path), format="json", pool=pool)
            saved = json.loads(path.read_bytes())
        return saved, saved.get("oblivious_trees") or saved["trees"]

    def export(self, X: Matrix) -> tuple[list[Any], list[Split]]:
        """The trees as JSON, and the tests that they refer to by position."""
        saved, trees = self.document(self.pool(X))
        info = saved["features_info"]
        numeric, discrete = info.get("float_features", ()), info.get("categorical_features", ())
        texts = {each["hash"]: each["value"] for each in info.get("cat_features_hash") or ()}

        def above(feature: dict[str, Any], border: float) -> Split:
            gaps_left = feature["nan_value_treatment"] != "AsTrue"
            return Split(feature["flat_feature_index"], float(np.float32(border)), 0, 0, gaps_left)

        tests = [above(each, border) for each in numeric for border in each["borders"] or ()]
        for each in discrete:
            # Only the rows at hand give a hash its text, and that text its type.
            column, codes = each["flat_feature_index"], each.get("values", ())
            labels = {str(label): label for label in labels_in(X, column)} if codes else {}
            for code in codes:
                text = texts.get(code % 2**32, f"<hash {code}>")
                label = frozenset([labels.get(text, text)])
                tests.append(Split(column, label, 0, 0, False, negated=True))
        for number, each in enumerate(info.get("ctrs", ())):
            parts = tuple(
                discrete[part["cat_feature_index"]]["flat_feature_index"]
                if "cat_feature_index" in part
                else above(numeric[part["float_feature_index"]], part["border"])
                for part in each["elements"]
            )
            feature = Statistic(f"ctr{number}", parts)
            tests += [Split(feature, border, 0, 0, False) for border in each["borders"]]
        return trees, tests

    def splits(self, tree: int, X: Matrix) -> dict[int, Split]:
        self.exported = self.exported or self.export(X)
        trees, tests = self.exported
        found: dict[int, Split] = {}
        root, leaves = trees[tree], 0
        if "leaf_values" in root:  # a symmetric tree: its last test is a leaf id's highest bit
            levels, root = root["splits"] or (), {}
            for split in levels:
                root = {"split": split, "left": root, "right": root}

        def number(node: Any) -> int:
            """Leaves count up from 0, and splits take the negative ids."""
            nonlocal leaves
            if "split" not in node:
                leaves += 1
                return leaves - 1
            own = ~len(found)
            found[own] = test = tests[node["split"]["split_index"]]
            children = {side: number(node[side]) for side in sides(node)}
            found[own] = test._replace(left=children["left"], right=children["right"])
            return own

        number(root)
        return found

    def pool(self, X: Matrix) -> Any:
        """X as the model takes it."""
        return catboost.Pool(X, cat_features=self.fitted.get_cat_feature_indices())

    def leaf_ids(self, X: Matrix, rounds: range) -> Ids:
        return np.asarray(self.fitted.calc_leaf_indexes(self.pool(X), rounds.start, rounds.stop))

    def predict(self, X: Matrix) -> NDArray[Any]:
        return np.asarray(self.fitted.predict(self.pool(X), prediction_type="RawFormulaVal"))


READERS = {catboost.CatBoost: CatBoost}
