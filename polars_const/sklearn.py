"""Baselines and a target encoder for scikit-learn, over `const.fit` and `const.out_of_fold`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np
import polars as pl

import polars_const as const
from polars_const.baselines.holdout import Holdout
from polars_const.baselines.learner import Prior, Recipe
from polars_const.catalogue import LossLike, Target
from polars_const.groups.columns import Array
from polars_const.solvers.rules import UNIT
from polars_const.splits.forward import Forward
from polars_const.splits.scheme import Folds, scheme_of
from polars_const.splits.split import Mode, Split
from polars_const.support.extras import needing
from polars_const.tables import frames
from polars_const.tables.bins import Bins
from polars_const.tables.crossed import Crossed
from polars_const.tables.frames import Data
from polars_const.tables.rows import read

with needing("sklearn"):
    from sklearn import base
    from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["BaselineClassifier", "BaselineRegressor", "TargetEncoder"]

Key: TypeAlias = str | Bins
By: TypeAlias = Key | int | Crossed | Sequence[Key | int] | None


@runtime_checkable
class Splitter(Protocol):
    def split(self, X: Data, y: Any, groups: Any) -> Iterable[tuple[Array, Array]]: ...

    def get_n_splits(self) -> int: ...


class _Constants(base.BaseEstimator):  # type: ignore[misc]
    """Turns scikit-learn's X, y and weights into the table and keywords of `const.fit`."""

    def __init__(
        self,
        loss: LossLike | None = None,
        by: By = None,
        prior: Prior = "auto",
        folds: Folds | Splitter = 5,
        seed: int = 0,
    ) -> None:
        self.loss, self.by, self.prior, self.folds, self.seed = loss, by, prior, folds, seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _names(self) -> list[str]:
        positions = [f"x{i}" for i in range(getattr(self, "n_features_in_", 0))]
        return [*getattr(self, "feature_names_in_", positions)]

    def _keys(self) -> list[Key]:
        """`by`, with a name for each position."""
        by: Any = self.by.keys if isinstance(self.by, Crossed) else self.by
        keys = [] if by is None else [by] if np.ndim(by) == 0 else by
        names = self._names()
        for key in keys:
            if isinstance(key, Integral) and not -len(names) <= int(key) < len(names):
                raise ValueError(f"by has the position {key}, but X has {len(names)} columns")
        return [names[key] if isinstance(key, Integral) else key for key in keys]

    def _by(self, keys: list[Key]) -> list[Key] | Crossed:
        """Named keys as `const.fit` takes them: crossed, if `by` is."""
        return Crossed(tuple(keys)) if isinstance(self.by, Crossed) else keys

    def _checked(self, X: Data, reset: bool) -> Data:
        """X as a frame or an array, after noting or checking its columns."""
        if frames.is_spark(X):
            raise frames.refusal_of_spark("an estimator")
        if not (hasattr(X, "columns") or self._blind()):
            # NumPy would turn the numbers in a list of mixed rows into text.
            dtype = object if isinstance(X, list) else None
            X = check_array(X, dtype=dtype, ensure_all_finite=False)
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _blind(self) -> bool:
        """Whether no value of X is read, so that it may be anything."""
        return False

    def _table(self, X: Data, keys: Sequence[Key]) -> pl.DataFrame:
        """The keys' columns of a checked X, under the names that it had in `fit`."""
        places = {str(key): frames.place_of(str(key), self._names()) for key in keys}
        if not places:
            height = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X, object))
            return pl.DataFrame(height=height)
        if hasattr(X, "columns"):
            own = frames.names(X)
            return frames.pick(X, {name: own[i] for name, i in places.items()}).collect()
        return pl.DataFrame([frames.of_one_type(name, X[:, i]) for name, i in places.items()])

    def _training(
        self, X: Data, keys: list[Key], y: Array, sample_weight: Any, groups: Any
    ) -> tuple[pl.DataFrame, dict[str, Any]]:
        """The rows to fit on, and all the keywords to fit them with but `loss` and `by`."""
        table = self._table(y if X is None else X, [*keys, *self._fold_columns()])
        check_consistent_length(table, y, sample_weight, groups)
        if keys and self.prior == "auto" and len(y) == 1:
            raise ValueError('the prior "auto" is chosen on held-out rows, and X has one sample')
        columns = {"y": frames.of_one_type(_free("y", table), y)}
        if sample_weight is not None:
            weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
            if weights.ndim != 1 or not weights.any():
                raise ValueError("sample_weight must have one weight per row, and not all zero")
            columns["weight"] = frames.of_one_type(_free("sample_weight", table), weights)
        if isinstance(self.folds, Splitter):
            fold = _test_folds(self.folds, table, y, groups)
            columns["folds"] = pl.Series(_free("fold", table), fold)
        roles = {role: column.name for role, column in columns.items()}
        options = {"prior": self.prior, "folds": self.folds, "seed": self.seed}
        return table.with_columns(*columns.values()), options | roles

    def _fold_columns(self) -> list[str]:
        if isinstance(self.folds, Forward):
            return [self.folds.time]
        return [self.folds] if isinstance(self.folds, str) else []

    def _target(self, y: Any) -> Array:
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        y = check_array(y, dtype=None, ensure_2d=False, input_name="y")
        target: Array = column_or_1d(y, warn=True)
        if target.dtype == object and any(value is None for value in target):
            raise ValueError("y must have a value in every row, but holds None")
        return target


class _Predictor(_Constants):
    baseline_: const.Baseline

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.no_validation = self._blind()
        return tags

    def _blind(self) -> bool:
        return self.by is None and not self._fold_columns()

    def _new_rows(self, X: Data) -> pl.DataFrame:
        check_is_fitted(self)
        return self._table(self._checked(X, reset=False), self._keys())


class _Scored:
    """Goes before scikit-learn's mixin for a regressor or a classifier, to amend what it adds."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        (tags.regressor_tags or tags.classifier_tags).poor_score = True
        return tags

    def score(self, X: Data, y: Any, sample_weight: Any = None) -> float:
        """R² or accuracy. As in `fit`, X may be None if there are no keys."""
        return float(super().score(y if X is None else X, y, sample_weight))  # type: ignore[misc]


class BaselineRegressor(_Scored, base.RegressorMixin, _Predictor):  # type: ignore[misc]
    """Predict each group's best constant, for any loss of numbers.

    Args:
        loss: A loss's name, or a `const.loss` with its parameters. The default is `mse`.
        by: The key columns of X, broadest first: names, positions or `const.bins`; or
            `const.crossed` of those. With none, the constant is the global one.
        prior: The weight at which a group and its parent count equally, or "auto" to choose it.
        folds: For "auto": a count, a column of X, `const.forward` of a column of X, or a splitter
            such as `GroupKFold`, which is handed the `groups` of `fit`.
        seed: Shuffles counted folds.

    Attributes:
        baseline_ (Baseline): The fitted constants.

    >>> model = BaselineRegressor("mae", by=0, prior=0).fit([[1], [1], [1], [2]], [1, 2, 9, 5])
    >>> model.predict([[1], [2], [3]])
    array([2. , 5. , 3.5])
    """

    def fit(self, X: Data, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the constants."""
        loss = const.loss(self.loss or "mse")
        if loss.definition.on_labels:
            raise ValueError(f"{loss.name}: is a loss of labels; use BaselineClassifier")
        X = self._checked(X, reset=True)
        table, options = self._training(X, self._keys(), self._target(y), sample_weight, groups)
        self.baseline_ = const.fit(table, loss=loss, by=self._by(self._keys()), **options)
        return self

    def predict(self, X: Data) -> Array:
        """Each row's constant. An unseen group takes its nearest known parent's."""
        rows = self._new_rows(X)
        return self.baseline_.predict(rows).to_numpy(writable=True)


class BaselineClassifier(_Scored, base.ClassifierMixin, _Predictor):  # type: ignore[misc]
    """Predict each group's class shares, and its best label.

    The arguments are those of `BaselineRegressor`. The loss is one of labels, by default
    `cross_entropy`, or for two classes one of a probability. It chooses the prior and, if it is
    `cost`, the label.

    Attributes:
        baseline_ (Baseline): The fitted constants of the loss.
        classes_ (Array): The labels, in the order of `predict_proba`.

    >>> model = BaselineClassifier().fit([[0]] * 4, ["no", "no", "no", "yes"])
    >>> model.predict_proba([[0]])
    array([[0.75, 0.25]])
    """

    def fit(self, X: Data, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the constants."""
        loss = const.loss(self.loss or "cross_entropy")
        X, y = self._checked(X, reset=True), self._target(y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        crossed = isinstance(self.by, Crossed)
        if crossed and loss.name == "cross_entropy" and len(self.classes_) == 2:
            loss = const.loss("log_loss")  # the same loss, with one effect for both classes
        definition, keys = loss.definition, self._keys()
        if not definition.on_labels and definition.y_domain != UNIT:
            raise ValueError(f"{loss.name}: is a loss of numbers; use BaselineRegressor")
        table, options = self._training(X, keys, y, sample_weight, groups)
        coded = table.with_columns(pl.Series(options["y"], codes))
        rows = table if definition.on_labels else coded
        self.baseline_ = const.fit(rows, loss=loss, by=self._by(keys), **options)
        # Every such loss blends the same shares, so its prior is all that they need of it.
        options["prior"] = self.baseline_.prior
        self._shares = self.baseline_
        if definition.target is not Target.SHARES and not crossed:
            self._shares = const.fit(table, loss="cross_entropy", by=keys, **options)
        return self

    def predict_proba(self, X: Data) -> Array:
        """Each row's class shares, with a column for each of `classes_`."""
        rows = self._new_rows(X)
        shares = self._shares.predict(rows)
        if self._shares.crossed:
            return np.column_stack([1 - shares, shares])[:, : len(self.classes_)]
        return _matrix(shares, self.classes_)

    def predict_log_proba(self, X: Data) -> Array:
        """The logs of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def predict(self, X: Data) -> Array:
        """Each row's best label under the loss."""
        rows = self._new_rows(X)
        if self.baseline_.loss.definition.target is Target.LABEL:
            return np.array(self.baseline_.predict(rows).to_list(), ndmin=1)
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])


class TargetEncoder(base.TransformerMixin, _Constants):  # type: ignore[misc]
    """Replace keys by their group's best constant, for any loss.

    The arguments are those of `BaselineRegressor`. With no `by`, each column is encoded on its
    own, but for the one that `folds` names. With `by`, its keys make one encoding. A loss
    of class shares gives a column for each class, and one of a probability the share of the later
    of two classes. The default loss is `mse`, or for a target of text `cross_entropy`.

    Attributes:
        baselines_ (list[Baseline]): The fitted constants of each encoding.

    >>> X, y = pl.DataFrame({"shop": ["a"] * 4, "year": [1, 1, 2, 2]}), [1, 3, 10, 20]
    >>> encoder = TargetEncoder("mae", folds="year", prior=0)
    >>> encoder.fit_transform(X, y).ravel(), encoder.transform(X).ravel()
    (array([15., 15.,  2.,  2.]), array([6.5, 6.5, 6.5, 6.5]))
    """

    def fit(self, X: Data, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the constants on all rows. To encode these same rows, use `fit_transform`."""
        self._fit(X, y, sample_weight, groups)
        return self

    def fit_transform(
        self, X: Data, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Array:
        """Fit, and encode each row out of fold, so that its own target never reaches it."""
        return self._joined(self._fit(X, y, sample_weight, groups))

    def transform(self, X: Data) -> Array:
        """Encode new rows. An unseen group takes its nearest known parent's constant."""
        check_is_fitted(self)
        table = self._table(self._checked(X, reset=False), self._keys())
        return self._joined([baseline.predict(table) for baseline in self.baselines_])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Each encoding's keys, joined by `_`, and then the class if there is a column for each."""
        check_is_fitted(self)
        given = base.OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        shown = dict(zip(self._names(), given, strict=True))
        names = ["_".join(shown[str(key)] for key in by) for by in self._encodings()]
        if self.classes_ is not None:
            names = [f"{name}_{label}" for name in names for label in self.classes_]
        return np.array(names, dtype=object)

    def _keys(self) -> list[Key]:
        others: list[Key] = [name for name in self._names() if name not in self._fold_columns()]
        return others if self.by is None else super()._keys()

    def _encodings(self) -> list[list[Key]]:
        return [[key] for key in self._keys()] if self.by is None else [self._keys()]

    def _fit(self, X: Data, y: Any, sample_weight: Any, groups: Any) -> list[pl.Series]:
        """Fit each encoding, and give its out-of-fold values."""
        X, y = self._checked(X, reset=True), self._target(y)
        if not self._keys():
            raise ValueError("there is no column to encode")
        is_text = isinstance(y[0], str)
        loss = const.loss(self.loss or ("cross_entropy" if is_text else "mse"))
        if loss.definition.y_domain == UNIT and len(classes := np.unique(y)) == 2:
            y = y == classes[1] if is_text or UNIT.excludes(classes).any() else y
        table, options = self._training(X, self._keys(), y, sample_weight, groups)
        scheme = scheme_of(options["folds"], [], self.seed)
        fold_columns = scheme.data_columns(Mode.OUT_OF_FOLD, chooses_prior=True)
        self.baselines_, encodings = [], []
        for by in self._encodings():
            recipe = Recipe.of(self._by(by), self.prior)
            keys = [*recipe.keys, *fold_columns]
            rows = read(table, options["y"], [loss], options.get("weight"), None, keys)
            held = Holdout(Split.out_of_fold(rows), recipe, scheme).held_out(loss)
            encodings.append(held.predictions())
            if not recipe.crossed:
                recipe = replace(recipe, prior=held.median_prior(held.folds.sizes(None)))
            self.baselines_.append(Holdout(Split.fit_only(rows), recipe, scheme).baseline(loss))
        self.classes_ = np.unique(y) if loss.definition.target is Target.SHARES else None
        return encodings

    def _joined(self, encodings: list[pl.Series]) -> Array:
        if self.classes_ is None:
            return np.column_stack([constants.to_numpy() for constants in encodings])
        return np.hstack([_matrix(shares, self.classes_) for shares in encodings])


def _test_folds(splitter: Splitter, X: Data, y: Array, groups: Any) -> Array:
    """The number of the split in which each row is tested."""
    trains, tests = zip(*splitter.split(X, y, groups), strict=True)
    rows = np.concatenate(tests)
    sizes = {len(train) + len(test) for train, test in zip(trains, tests, strict=True)}
    if sizes != {len(y)} or not np.array_equal(np.sort(rows), np.arange(len(y))):
        rule = "must test each row once and train on the rest"
        raise ValueError(f"{splitter} {rule}; see const.forward")
    return np.repeat(np.arange(len(tests)), [*map(len, tests)])[np.argsort(rows)]


def _free(name: str, table: pl.DataFrame) -> str:
    return _free(f"{name}_", table) if name in table.columns else name


def _matrix(shares: pl.Series, classes: Array) -> Array:
    """A column for each class. A row with no shares at all is NaN."""
    columns = [shares.map.get(label).fill_null(0).to_numpy() for label in classes.tolist()]
    return np.where(shares.is_null().to_numpy()[:, None], np.nan, np.column_stack(columns))
