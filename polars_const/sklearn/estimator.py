"""What the three estimators share: their arguments, and turning X and y into a table to fit on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
import polars as pl

from polars_const.baselines.baseline import Baseline
from polars_const.baselines.holdout import Holdout
from polars_const.baselines.learner import Prior, Recipe
from polars_const.catalogue import Loss, LossLike
from polars_const.groups.columns import Array, ByRow
from polars_const.splits.forward import Forward
from polars_const.splits.scheme import Folds, Scheme, scheme_of
from polars_const.splits.split import Mode, Split
from polars_const.support.extras import needing
from polars_const.tables import frames
from polars_const.tables.bins import Bins
from polars_const.tables.crossed import Crossed
from polars_const.tables.frames import Data
from polars_const.tables.rows import Rows, read

with needing("sklearn"):
    from sklearn.base import BaseEstimator
    from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
    from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
    from sklearn.utils.validation import check_is_fitted, validate_data

Key: TypeAlias = str | Bins
By: TypeAlias = Key | int | Crossed | Sequence[Key | int] | None


@runtime_checkable
class Splitter(Protocol):
    """A cross-validator of scikit-learn, such as `GroupKFold`."""

    def split(self, X: Data, y: Any, groups: Any) -> Iterable[tuple[Array, Array]]: ...

    def get_n_splits(self) -> int: ...


@dataclass(frozen=True, kw_only=True)
class Training:
    """The rows to fit on, as one table, and how to hold them out.

    Attributes:
        y: The name of the target's column in the table.
        weight: The name of the weights' column, if there is one.
    """

    table: pl.DataFrame
    y: str
    weight: str | None
    scheme: Scheme

    def with_target(self, values: ByRow) -> "Training":
        """The same rows and folds, with another target."""
        return replace(self, table=self.table.with_columns(pl.Series(self.y, values)))

    def rows(self, loss: Loss, recipe: Recipe, mode: Mode) -> Rows:
        """The columns that a recipe needs in this mode."""
        fold_columns = self.scheme.data_columns(mode, chooses_prior=recipe.chooses_prior)
        keys = [*recipe.keys, *fold_columns]
        return read(self.table, self.y, [loss], weight=self.weight, keys=keys)

    def baseline(self, loss: Loss, recipe: Recipe) -> Baseline:
        """As `const.fit`, but a key that never repeats is no error: it is worth nothing."""
        rows = self.rows(loss, recipe, Mode.FIT_ONLY)
        return Holdout(Split.fit_only(rows), recipe, self.scheme).baseline(loss)


class Estimator(BaseEstimator):  # type: ignore[misc]
    """The base of the estimators. `BaselineRegressor` explains its arguments."""

    def __init__(
        self,
        loss: LossLike | None = None,
        by: By = None,
        prior: Prior = "auto",
        folds: Folds | Splitter = 5,
        seed: int = 0,
    ) -> None:
        self.loss = loss
        self.by = by
        self.prior = prior
        self.folds = folds
        self.seed = seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.categorical = True
        tags.input_tags.sparse = self._ignores_features()
        tags.no_validation = self._ignores_features()
        return tags

    def get_metadata_routing(self) -> MetadataRequest:
        """The metadata to route here. Unless you set it, `groups` is wanted if `folds` wants it."""
        request = super().get_metadata_routing()
        if request.fit.requests.get("groups") is None:
            wanted = get_routing_for_object(self.folds).consumes("split", ["groups"])
            request.fit.add_request(param="groups", alias=bool(wanted))
        return request

    def _ignores_features(self) -> bool:
        """Whether no value of X is read, so that X may be anything."""
        return self.by is None and not self._fold_columns()

    def _names(self) -> list[str]:
        """The names of the columns that X had in `fit`. Those of an array are x0, x1 and so on."""
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        return [f"x{place}" for place in range(getattr(self, "n_features_in_", 0))]

    def _keys(self) -> list[Key]:
        """The keys of `by`, with a name for each position."""
        given: Any = self.by.keys if isinstance(self.by, Crossed) else self.by
        if given is None:
            return []
        if np.ndim(given) == 0:
            given = [given]
        names = self._names()
        keys = []
        for key in given:
            if not isinstance(key, Integral):
                keys.append(key)
            elif -len(names) <= int(key) < len(names):
                keys.append(names[key])
            else:
                raise ValueError(f"by has the position {key}, but X has {len(names)} columns")
        return keys

    def _recipe(self, keys: list[Key]) -> Recipe:
        """The baseline of some named keys, which cross if `by` does."""
        by = replace(self.by, keys=tuple(keys)) if isinstance(self.by, Crossed) else keys
        return Recipe.of(by, self.prior)

    def _fold_columns(self) -> list[str]:
        if isinstance(self.folds, Forward):
            return [self.folds.time]
        return [self.folds] if isinstance(self.folds, str) else []

    def _checked(self, X: Data, *, reset: bool) -> Data:
        """X as a frame or an array. With `reset` its columns are noted, and otherwise checked."""
        if frames.is_spark(X):
            raise frames.refusal_of_spark("an estimator")
        if not (hasattr(X, "columns") or self._ignores_features()):
            # NumPy would turn the numbers in a list of mixed rows into text.
            dtype = object if isinstance(X, list) else None
            X = check_array(X, dtype=dtype, ensure_all_finite=False)
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _table(self, X: Data, keys: Sequence[Key]) -> pl.DataFrame:
        """The keys' columns of a checked X, under the names that it had in `fit`."""
        places = {str(key): frames.place_of(str(key), self._names()) for key in keys}
        if not places:
            height = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X, object))
            return pl.DataFrame(height=height)
        if hasattr(X, "columns"):
            own_names = frames.names(X)
            columns = {name: own_names[place] for name, place in places.items()}
            return frames.pick(X, columns).collect()
        arrays = {name: X[:, place] for name, place in places.items()}
        return pl.DataFrame([frames.of_one_type(name, array) for name, array in arrays.items()])

    def _new_rows(self, X: Data) -> pl.DataFrame:
        """The keys' columns of rows to predict or to encode."""
        check_is_fitted(self)
        return self._table(self._checked(X, reset=False), self._keys())

    def _training(self, X: Data, y: ByRow, sample_weight: Any, groups: Any) -> Training:
        """The rows to fit on, from a checked X and y. X may be None if there are no keys."""
        keys = self._keys()
        features = self._table(y if X is None else X, [*keys, *self._fold_columns()])
        check_consistent_length(features, y, sample_weight, groups)
        if keys and self.prior == "auto" and len(y) == 1:
            raise ValueError('the prior "auto" is chosen on held-out rows, and X has one sample')
        target = _free_name("y", features)
        columns = [frames.of_one_type(target, y)]

        weight = None
        if sample_weight is not None:
            weight = _free_name("sample_weight", features)
            columns.append(frames.of_one_type(weight, _checked_weights(sample_weight)))

        folds: Folds
        if isinstance(self.folds, Splitter):
            folds = _free_name("fold", features)
            columns.append(pl.Series(folds, _test_folds(self.folds, features, y, groups)))
        elif groups is None:
            folds = self.folds
        else:
            raise ValueError(
                f"folds={self.folds!r} does not use groups; to keep each group in one fold, "
                "give a splitter such as folds=GroupKFold(5)"
            )
        scheme = scheme_of(folds, None, self.seed)
        return Training(
            table=features.with_columns(*columns), y=target, weight=weight, scheme=scheme
        )


def checked_target(y: Any) -> ByRow:
    """The target as an array of one dimension, with a value in every row."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    y = check_array(y, dtype=None, ensure_2d=False, input_name="y")
    target: ByRow = column_or_1d(y, warn=True)
    if target.dtype == object and any(value is None for value in target):
        raise ValueError("y must have a value in every row, but holds None")
    return target


def _checked_weights(sample_weight: Any) -> ByRow:
    weights: ByRow = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
    if weights.ndim != 1 or not weights.any():
        raise ValueError("sample_weight must have one weight per row, and not all zero")
    return weights


def _test_folds(splitter: Splitter, X: Data, y: ByRow, groups: Any) -> ByRow:
    """The number of the split in which each row is tested."""
    fold = np.zeros(len(y), int)
    times_tested = np.zeros(len(y), int)
    trains_on_the_rest = True
    for number, (train, test) in enumerate(splitter.split(X, y, groups)):
        fold[test] = number
        np.add.at(times_tested, test, 1)
        trains_on_the_rest &= len(train) + len(test) == len(y)
    if not (trains_on_the_rest and (times_tested == 1).all()):
        raise ValueError(
            f"{splitter} must test each row once and train on the rest; to go forward in time, "
            "use const.forward"
        )
    return fold


def _free_name(name: str, table: pl.DataFrame) -> str:
    """The name, with as many underscores as set it apart from the table's columns."""
    while name in table.columns:
        name += "_"
    return name
