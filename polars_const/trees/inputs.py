"""Choose the adapter for a model, fit the user's features to it, and check what it read."""

import importlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_const import frames
from polars_const.trees.model import Model, Tree

PACKAGES = ("lightgbm", "xgboost", "catboost", "sklearn")  # the wrappers inherit from the last
CHECKED_ROWS = 5_000
BLOCK_IDS = 4_000_000  # leaf ids held at once


def read(model: Any) -> Model:
    """The adapter for a model. Only the model's own library is imported."""
    homes = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    for package in filter(homes.__contains__, PACKAGES):
        for kinds, reader in importlib.import_module(
            f"{__package__}.from_{package}"
        ).READERS.items():
            if isinstance(model, kinds):
                adapter: Model = reader(model)
                return adapter
    hint = ""
    if hasattr(model, "steps"):
        hint = "; pass its last step, model[-1], and model[:-1].transform(X)"
    elif hasattr(model, "best_estimator_"):
        hint = "; pass its best_estimator_"
    raise ValueError(
        "expected a tree, forest or gradient boosting model of scikit-learn, LightGBM, XGBoost "
        f"or CatBoost, got {type(model).__name__}{hint}"
    )


def features(model: Model, X: Any) -> tuple[Any, list[str]]:
    """X as the library takes it, in the model's column order, and the names of its columns."""
    if type(X).__name__ in ("Pool", "DMatrix", "QuantileDMatrix", "Dataset"):
        raise ValueError(f"X must be the frame or array itself, got a {type(X).__name__}")
    X = X.to_frame() if hasattr(X, "to_frame") else X
    if isinstance(X, pl.LazyFrame) or (hasattr(X, "__arrow_c_stream__") and not hasattr(X, "iloc")):
        X = frames.lazy(X).collect()
    elif not hasattr(X, "columns"):
        X = X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)
    if len(X.shape) != 2 or X.shape[1] != model.width or not X.shape[0]:
        raise ValueError(f"X must have rows of the model's {model.width} features, got {X.shape}")
    given = [str(name) for name in getattr(X, "columns", ())]
    names = given if model.names is None else list(model.names)
    if given and given != names:
        # LightGBM replaces spaces in names, and would itself go by position alone.
        position = {name.replace(" ", "_"): i for i, name in enumerate(given)}
        position |= {name: i for i, name in enumerate(given)}
        if absent := [name for name in names if name not in position]:
            raise ValueError(f"X lacks the model's features {absent}; it has {given}")
        order = [position[name] for name in names]
        X = X[:, order] if isinstance(X, pl.DataFrame) else X.iloc[:, order]
        names = [given[i] for i in order]
    return model.convert(X), names or [f"x{i}" for i in range(model.width)]


def has_missing(model: Model, X: Any) -> list[bool]:
    """Which columns hold a missing value."""
    if isinstance(X, pl.DataFrame):
        return [c.has_nulls() or (c.dtype.is_float() and np.isnan(c.to_numpy()).any()) for c in X]
    if hasattr(X, "toarray") or not np.isnan(model.missing):  # zeros or a marker may be missing
        return [True] * model.width
    return list((X.isna() if hasattr(X, "isna") else X != X).any(axis=0))


def routed(
    model: Model, trees: Sequence[Tree], X: Any, rounds: Sequence[int]
) -> Iterator[list[tuple[int, NDArray[Any]]]]:
    """For each of these rounds in turn, the number and the rows' leaf ids of each of its trees."""
    members = [list(g) for _, g in groupby(range(len(trees)), lambda i: trees[i].round)]
    size = max(1, BLOCK_IDS // (X.shape[0] * len(members[0])))
    for _, run in groupby(enumerate(rounds), lambda pair: (pair[1] - pair[0], pair[0] // size)):
        block = [number for _, number in run]
        narrowest = np.min_scalar_type(max(len(trees[i].values) for n in block for i in members[n]))
        ids = iter(model.leaf_ids(X, range(block[0], block[-1] + 1)).astype(narrowest, order="C"))
        for number in block:
            yield [(i, next(ids)) for i in members[number]]


def check(model: Model, trees: Sequence[Tree], X: Any) -> None:
    """Refuse a model unless its start and leaves, as read, rebuild the library's prediction."""
    X = X[:: -(-X.shape[0] // CHECKED_ROWS)]
    rebuilt = np.tile(model.origin(), (X.shape[0], 1))
    size = np.abs(np.nan_to_num(rebuilt, neginf=0))
    for members in routed(model, trees, X, range(trees[-1].round + 1)) if trees else ():
        for i, ids in members:
            added = trees[i].values[ids] / (1 if model.boosted else len(trees))
            rebuilt[:, trees[i].outputs] += added
            size[:, trees[i].outputs] += np.abs(added)
    predicted = model.predict(X).reshape(rebuilt.shape)
    rounding = (len(trees) + 8) * model.epsilon * size  # at most one rounding for each sum
    wrong = ~np.isclose(rebuilt, predicted, rtol=0, atol=rounding)
    if wrong.any():
        raise model.refusal(
            f"{model.objective.name!r} model",
            f"its start value and leaves add up to {rebuilt[wrong][0]} where it predicts "
            f"{predicted[wrong][0]}; this version or mode is not supported",
        )
