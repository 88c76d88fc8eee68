"""Baselines and a target encoder for scikit-learn, with the values of `fit` and `out_of_fold`."""

from collections import Counter
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl

from polars_const import catalogue
from polars_const.baselines.baseline import Baseline
from polars_const.baselines.holdout import Holdout
from polars_const.catalogue import Loss, Target
from polars_const.groups.columns import Array, ByRow
from polars_const.sklearn.estimator import Estimator, Key, checked_target
from polars_const.solvers.rules import UNIT
from polars_const.splits.split import Mode, Split
from polars_const.support.extras import needing
from polars_const.tables.frames import Data

with needing("sklearn"):
    from sklearn import base
    from sklearn.utils import Tags
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted

__all__ = ["BaselineClassifier", "BaselineRegressor", "TargetEncoder"]


class _Scored:
    """Goes before scikit-learn's mixin for a regressor or a classifier, to amend what it adds."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        own_tags = tags.classifier_tags if tags.regressor_tags is None else tags.regressor_tags
        own_tags.poor_score = True
        return tags

    def score(self, X: Data, y: Any, sample_weight: Any = None) -> float:
        """R² or accuracy. As in `fit`, X may be None if there are no keys."""
        return float(super().score(y if X is None else X, y, sample_weight))  # type: ignore[misc]


class BaselineRegressor(_Scored, base.RegressorMixin, Estimator):  # type: ignore[misc]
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
        loss = catalogue.loss("mse" if self.loss is None else self.loss)
        if loss.definition.on_labels:
            raise ValueError(f"{loss.name}: is a loss of labels; use BaselineClassifier")
        X = self._checked(X, reset=True)
        training = self._training(X, checked_target(y), sample_weight, groups)
        self.baseline_: Baseline = training.baseline(loss, self._recipe(self._keys()))
        return self

    def predict(self, X: Data) -> Array:
        """Each row's constant. An unseen group takes its nearest known parent's."""
        rows = self._new_rows(X)
        return self.baseline_.predict(rows).to_numpy(writable=True)


class BaselineClassifier(_Scored, base.ClassifierMixin, Estimator):  # type: ignore[misc]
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
        loss = catalogue.loss("cross_entropy" if self.loss is None else self.loss)
        X = self._checked(X, reset=True)
        y = checked_target(y)
        check_classification_targets(y)
        self.classes_, class_numbers = np.unique(y, return_inverse=True)
        recipe = self._recipe(self._keys())
        if recipe.crossed and loss.name == "cross_entropy" and len(self.classes_) == 2:
            loss = catalogue.loss("log_loss")  # the same loss, with one effect for both classes
        definition = loss.definition
        if not definition.on_labels and definition.y_domain != UNIT:
            raise ValueError(f"{loss.name}: is a loss of numbers; use BaselineRegressor")

        training = self._training(X, y, sample_weight, groups)
        under_loss = training if definition.on_labels else training.with_target(class_numbers)
        self.baseline_: Baseline = under_loss.baseline(loss, recipe)
        if definition.target is Target.SHARES or recipe.crossed:
            self._shares = self.baseline_
        else:  # every such loss blends the same shares, so its prior is all that they need of it
            recipe = replace(recipe, prior=float(self.baseline_.prior))
            self._shares = training.baseline(catalogue.loss("cross_entropy"), recipe)
        return self

    def predict_proba(self, X: Data) -> Array:
        """Each row's class shares, with a column for each of `classes_`."""
        rows = self._new_rows(X)
        shares = self._shares.predict(rows)
        if self._shares.crossed:  # it gives the share of the later of two classes
            return np.column_stack([1 - shares, shares])[:, : len(self.classes_)]
        return _share_matrix(shares, self.classes_)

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


class TargetEncoder(base.TransformerMixin, Estimator):  # type: ignore[misc]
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
        return self._side_by_side(self._fit(X, y, sample_weight, groups))

    def transform(self, X: Data) -> Array:
        """Encode new rows. An unseen group takes its nearest known parent's constant."""
        rows = self._new_rows(X)
        return self._side_by_side([baseline.predict(rows) for baseline in self.baselines_])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Each encoding's keys, joined by `_`, and then the class if there is a column for each."""
        check_is_fitted(self)
        given = base.OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        shown = dict(zip(self._names(), given, strict=True))
        names = []
        for keys in self._keys_of_encodings():
            stem = "_".join(shown[str(key)] for key in keys)
            if self.classes_ is None:
                names.append(stem)
            else:
                names += [f"{stem}_{label}" for label in self.classes_]
        [(name, count)] = Counter(names).most_common(1)
        if count > 1:
            raise ValueError(f"{count} outputs would be named {name!r}; rename a column or a class")
        return np.array(names, dtype=object)

    def _ignores_features(self) -> bool:
        return False

    def _keys(self) -> list[Key]:
        if self.by is not None:
            return super()._keys()
        return [name for name in self._names() if name not in self._fold_columns()]

    def _keys_of_encodings(self) -> list[list[Key]]:
        return [[key] for key in self._keys()] if self.by is None else [self._keys()]

    def _fit(self, X: Data, y: Any, sample_weight: Any, groups: Any) -> list[pl.Series]:
        """Fit each encoding, and give its out-of-fold values."""
        X = self._checked(X, reset=True)
        y = checked_target(y)
        if not self._keys():
            raise ValueError("there is no column to encode")
        default_loss = "cross_entropy" if isinstance(y[0], str) else "mse"
        loss = catalogue.loss(default_loss if self.loss is None else self.loss)
        training = self._training(X, _as_events(loss, y), sample_weight, groups)
        self.classes_ = np.unique(y) if loss.definition.target is Target.SHARES else None
        self.baselines_: list[Baseline] = []
        encodings = []
        for keys in self._keys_of_encodings():
            recipe = self._recipe(keys)
            rows = training.rows(loss, recipe, Mode.OUT_OF_FOLD)
            held = Holdout(Split.out_of_fold(rows), recipe, training.scheme).held_out(loss)
            encodings.append(held.predictions())
            if not recipe.crossed:  # so that new rows are blended as these were
                recipe = replace(recipe, prior=held.median_prior(held.folds.sizes(None)))
            on_all_rows = Holdout(Split.fit_only(rows), recipe, training.scheme)
            self.baselines_.append(on_all_rows.baseline(loss))
        return encodings

    def _side_by_side(self, encodings: list[pl.Series]) -> Array:
        if self.classes_ is None:
            return np.column_stack([constants.to_numpy() for constants in encodings])
        return np.hstack([_share_matrix(shares, self.classes_) for shares in encodings])


def _as_events(loss: Loss, y: ByRow) -> ByRow:
    """Under a loss of a probability, a target of two labels as whether each is the later one."""
    if loss.definition.y_domain != UNIT:
        return y
    classes = np.unique(y)
    are_labels = isinstance(y[0], str) or UNIT.excludes(classes).any()
    return np.asarray(y == classes[1]) if are_labels and len(classes) == 2 else y


def _share_matrix(shares: pl.Series, classes: Array) -> Array:
    """Maps of shares as a column for each class. A row with no shares at all is NaN."""
    columns = [shares.map.get(label).fill_null(0).to_numpy() for label in classes.tolist()]
    matrix = np.column_stack(columns)
    matrix[shares.is_null().to_numpy()] = np.nan
    return matrix
