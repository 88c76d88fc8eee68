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

from polars_const.trees.aliases import Fitted, Floats, Ids, Matrix
from polars_const.trees.libraries import catboost_json
from polars_const.trees.libraries.catboost_json import Document, Node
from polars_const.trees.model import Model, unfitted
from polars_const.trees.note import KEY, Note
from polars_const.trees.objective import Equivalent, Objective, losses_of
from polars_const.trees.records import Sample, Split, Statistic, Tree

LOSSES = {
    "RMSE": Equivalent("rmse"),
    "MultiRMSE": Equivalent("rmse"),
    "RMSPE": Equivalent("mse"),
    "MAE": Equivalent("mae"),
    "MAPE": Equivalent("mae"),
    "Quantile": Equivalent("pinball", parameter="q", setting="alpha"),
    "MultiQuantile": Equivalent("pinball", parameter="q", setting="alpha"),
    "Expectile": Equivalent("expectile", parameter="q", setting="alpha"),
    "Huber": Equivalent("huber", parameter="delta", setting="delta"),
    "Lq": Equivalent("lp", parameter="p", setting="q"),
    "LogCosh": Equivalent("log_cosh"),
    "Poisson": Equivalent("poisson"),
    "Tweedie": Equivalent("tweedie", parameter="power", setting="variance_power"),
    "Logloss": Equivalent("log_loss"),
    "CrossEntropy": Equivalent("log_loss"),
    "MultiClassOneVsAll": Equivalent("log_loss"),
    "MultiClass": Equivalent("cross_entropy"),
}
OF_CLASSES = ("Logloss", "MultiClass", "MultiClassOneVsAll")
RELATIVE = {"MAPE": 1, "RMSPE": 2}  # the power of max(1, |y|) that divides the row loss
ROWS_PER_LABEL = 20  # with fewer, a row's own target moves the statistics of its label
ROUGH = 5e-4  # training takes exponentials to about four digits


class CatBoost(Model):
    """CatBoost, CatBoostRegressor or CatBoostClassifier."""

    library = "CatBoost"

    def __init__(self, model: Fitted) -> None:
        if not model.is_fitted():
            raise unfitted(model)
        self.fitted = model
        self.metadata = dict(model.get_metadata())
        if "params" not in self.metadata or not model.learning_rate_:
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
        self.note = Note.parse(self.metadata.get(KEY))
        self.usual_rate = self.scale * model.learning_rate_
        self.trained = self._objective()
        if self.trained.name in OF_CLASSES:
            self.classes = model.classes_.tolist() or [0, 1]
        elif self.trained.name != "MultiQuantile":
            self.targets = self.outputs
        # The trees as JSON, and the tests that they refer to, once `splits` has read them.
        self._exported: tuple[list[Node], list[Split]] | None = None

    def _objective(self) -> Objective:
        """The objective, from text like `Quantile:alpha=0.9`."""
        name, _, rest = self.params["loss_function"].partition(":")
        settings = {"alpha": "0.5"}
        settings.update(setting.split("=") for setting in rest.split(";") if setting)

        def values_of(setting: str) -> list[float]:
            return [float(value) for value in settings[setting].split(",")]

        return Objective(
            name=name,
            losses=losses_of(LOSSES.get(name), values_of),
            relative=RELATIVE.get(name, 0),
            class_weight=self.params.get("class_weights") or None,
        )

    def read_trees(self) -> list[Tree]:
        ends = np.cumsum(self.fitted.get_tree_leaf_counts(), dtype=int)[:-1]
        all_values = self.scale * self.fitted.get_leaf_values().reshape(-1, self.outputs)
        weights = self._leaf_weights(ends)
        rate = self.usual_rate if self._has_one_rate() else None
        outputs = range(self.outputs)
        trees = []
        for number, values in enumerate(np.split(all_values, ends)):
            tree = Tree(
                round=number, outputs=outputs, values=values, rate=rate, weights=weights[number]
            )
            trees.append(tree)
        return trees

    def _leaf_weights(self, ends: NDArray[np.int64]) -> list[Floats]:
        """The weights of each tree's leaves. The library's own call fails with several outputs."""
        if self.outputs == 1:
            return np.split(self.fitted.get_leaf_weights(), ends)
        trees = Document.of(self.fitted).trees
        return [np.array(catboost_json.leaf_weights(tree), float) for tree in trees]

    def _has_one_rate(self) -> bool:
        """A model that was trained further keeps the parameters of each run, but not its length."""
        rates = set()
        for key, text in self.metadata.items():
            if key.split(":")[-1] == "params":
                rates.add(json.loads(text)["boosting_options"]["learning_rate"])
        return len(rates) == 1

    def require_training_inputs(self, sample: Sample) -> None:
        """CatBoost records neither counts nor Hessians, but it does the loss after each tree."""
        tree = self.trees[0]
        targets = sample.targets
        # A model with an offset has no bias.
        if targets.offset is not None or self.origin.any() or self.scale != 1:
            return
        recorded = self._loss_after_first_tree()
        if recorded is None or not self.matches(tree, sample.ids, targets, sample.hessians):
            return
        raw = tree.values[sample.ids[targets.used]]
        metric = self.params["loss_function"]
        found = catboost.utils.eval_metric(targets.y, raw, metric, weight=sample.hessians)[0]
        size = abs(recorded)
        if self.trained.name in ("Poisson", "Tweedie"):  # their terms are as large as y
            size += np.abs(targets.y).mean()
        if abs(found - recorded) > ROUGH * size:
            raise self.needs_offset("these rows give its first tree's weights, but not its loss")

    def _loss_after_first_tree(self) -> float | None:
        """The training loss that the model recorded, if its history covers all of its trees."""
        training = json.loads(self.metadata.get("training", "{}"))
        history = training.get("metrics", {}).get("learn_metrics_history", ())
        if "initModel:params" in self.metadata or len(history) < len(self.trees):
            return None
        recorded: float | None = history[0].get(self.params["loss_function"])
        return recorded

    def require_refittable(self, sample: Sample) -> None:
        """A training row's own target is in its label's statistics, unlike during training."""
        super().require_refittable(sample)
        recorded = self.trees[0].weights
        if not self.labelled or sample.hessians is None or recorded is None:
            return
        if not np.isclose(sample.hessians.sum(), recorded.sum(), rtol=1e-6, atol=0):
            return
        X = sample.X
        parts_by_tree = [self._parts_of_statistics(tree, X) for tree in range(len(self.trees))]
        if set() in parts_by_tree:  # such a tree shows whether these are the training rows
            number = parts_by_tree.index(set())
            ids = self.leaf_ids(X, range(number, number + 1))[:, 0]
            if not self.matches(self.trees[number], ids, sample.targets, sample.hessians):
                return
        in_statistics = set().union(*parts_by_tree)
        for column in set(self.fitted.get_cat_feature_indices()) & in_statistics:
            if len(catboost_json.labels_in(X, column)) * ROWS_PER_LABEL > X.shape[0]:
                name = self.fitted.feature_names_[column]
                why = "its labels are so rare that they give away the training rows' targets"
                raise self.refusal(f"target statistics of {name!r}", f"{why}; refit on other rows")

    def _parts_of_statistics(self, tree: int, X: Matrix) -> set[int | Split]:
        """The parts of the target statistics that a tree splits on."""
        parts: set[int | Split] = set()
        for split in self.splits(tree, X).values():
            if isinstance(split.feature, Statistic):
                parts.update(split.feature.parts)
        return parts

    def splits(self, tree: int, X: Matrix) -> dict[int, Split]:
        if self._exported is None:
            document = Document.of(self.fitted, self._pool(X))
            self._exported = document.trees, catboost_json.all_tests(document.features, X)
        trees, tests = self._exported
        return catboost_json.splits_of(trees[tree], tests)

    def _pool(self, X: Matrix) -> Any:
        """X as the model takes it."""
        return catboost.Pool(X, cat_features=self.fitted.get_cat_feature_indices())

    def leaf_ids(self, X: Matrix, rounds: range) -> Ids:
        return np.asarray(self.fitted.calc_leaf_indexes(self._pool(X), rounds.start, rounds.stop))

    def predict(self, X: Matrix) -> NDArray[Any]:
        return np.asarray(self.fitted.predict(self._pool(X), prediction_type="RawFormulaVal"))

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
        fitted._n_features_in = self.width  # noqa: SLF001  it is lost in copying, and has no setter
        fitted.get_feature_importance(type="PredictionValuesChange")  # renews the cached ones
        return fitted


READERS = {catboost.CatBoost: CatBoost}
