"""Read and write a CatBoost model."""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import catboost.utils
import numpy as np
from numpy.typing import NDArray

from polars_const.trees.aliases import Fitted, Ids, Label, Matrix
from polars_const.trees.model import Model, Sample, Split, Statistic, Tree, unfitted
from polars_const.trees.note import KEY, Note
from polars_const.trees.objective import Objective, losses_of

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


def labels_in(X: Matrix, column: int) -> set[Label]:
    """The distinct values of a categorical column."""
    return set((X.iloc[:, column] if hasattr(X, "iloc") else X[:, column]).tolist())


def sides(node: Any) -> list[str]:
    """The order in which leaves are numbered: from the left, but each before a sibling split."""
    return sorted(("left", "right"), key=lambda side: "split" in node[side])


def leaf_weights(node: Any) -> list[float]:
    """The weight of each leaf of a tree in JSON, by leaf id."""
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
            relative={"MAPE": 1, "RMSPE": 2}.get(name, 0),
            class_weight=self.params.get("class_weights") or None,
        )

    def read_trees(self) -> list[Tree]:
        ends = np.cumsum(self.fitted.get_tree_leaf_counts(), dtype=int)[:-1]
        values = self.scale * self.fitted.get_leaf_values().reshape(-1, self.outputs)
        if self.outputs == 1:
            weights = np.split(self.fitted.get_leaf_weights(), ends)
        else:  # that call fails with several outputs
            weights = [np.array(leaf_weights(tree), float) for tree in self.document()[1]]
        # A model that was trained further keeps the parameters of each run, but not its length.
        runs = (text for key, text in self.records.items() if key.split(":")[-1] == "params")
        rates = {json.loads(text)["boosting_options"]["learning_rate"] for text in runs}
        rate = self.usual_rate if len(rates) == 1 else None
        pairs = enumerate(zip(np.split(values, ends), weights, strict=True))
        return [Tree(i, range(self.outputs), v, rate, None, w) for i, (v, w) in pairs]

    def require_training_inputs(self, sample: Sample) -> None:
        """CatBoost records neither counts nor Hessians, but it does the loss after each tree."""
        tree, targets, metric = self.trees[0], sample.targets, self.params["loss_function"]
        metrics = json.loads(self.records.get("training", "{}")).get("metrics", {})
        history = metrics.get("learn_metrics_history", ())
        one_run = "initModel:params" not in self.records and len(history) >= len(self.trees)
        # A model with an offset has no bias.
        if targets.offset is not None or self.origin.any() or self.scale != 1 or not one_run:
            return
        recorded, ids = history[0].get(metric), sample.ids
        if recorded is None or not self.matches(tree, ids, targets, sample.hessians):
            return
        raw = tree.values[ids[targets.used]]
        found = catboost.utils.eval_metric(targets.y, raw, metric, weight=sample.hessians)[0]
        # Training takes exponentials to about four digits, in terms as large as y.
        rough = np.abs(targets.y).mean() if self.trained.name in ("Poisson", "Tweedie") else 0
        if abs(found - recorded) > 5e-4 * (abs(recorded) + rough):
            raise self.needs_offset("these rows give its first tree's weights, but not its loss")

    def require_refittable(self, sample: Sample) -> None:
        """A training row's own target is in its label's statistics, unlike during training."""
        super().require_refittable(sample)
        X, given, recorded = sample.X, sample.hessians, self.trees[0].weights
        if not self.labelled or given is None or recorded is None:
            return
        if not np.isclose(given.sum(), recorded.sum(), 1e-6, 0):
            return
        used = [self.columns_in_statistics(i, X) for i in range(len(self.trees))]
        if set() in used:  # a tree with no statistic shows whether these are the training rows
            i = used.index(set())
            ids = self.leaf_ids(X, range(i, i + 1))[:, 0]
            if not self.matches(self.trees[i], ids, sample.targets, sample.hessians):
                return
        for column in set(self.fitted.get_cat_feature_indices()) & set().union(*used):
            if len(labels_in(X, column)) * ROWS_PER_LABEL > X.shape[0]:
                name = self.fitted.feature_names_[column]
                why = "its labels are so rare that they give away the training rows' targets"
                raise self.refusal(f"target statistics of {name!r}", f"{why}; refit on other rows")

    def columns_in_statistics(self, tree: int, X: Matrix) -> set[int | Split]:
        """The parts of the target statistics that a tree splits on."""
        features = (split.feature for split in self.splits(tree, X).values())
        return {part for each in features if isinstance(each, Statistic) for part in each.parts}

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

    def write(self, trees: Sequence[Tree], note: Note) -> Fitted:
        """Only a model that was read from a file or a stream lets its leaves be set."""
        fitted = self.fitted.copy()
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.cbm")
            fitted.save_model(str(path))
            with path.open("rb") as stream:
                fitted.load_model(stream=stream)
        fitted.set_leaf_values(np.concatenate([tree.values for tree in trees]).ravel())
        fitted.set_scale_and_bias(1.0, self.origin.tolist())
        fitted.get_metadata()[KEY] = str(note)
        # The first is lost in copying. The second is cached, and this call renews it.
        fitted._n_features_in = self.width
        fitted.get_feature_importance(type="PredictionValuesChange")
        return fitted


READERS = {catboost.CatBoost: CatBoost}
