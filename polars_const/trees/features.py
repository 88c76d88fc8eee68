"""Fit the user's features to a model, send them down its trees, and check what was read."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_const.support.suggestions import nearest
from polars_const.tables import frames
from polars_const.trees.aliases import Fitted, Ids, Matrix
from polars_const.trees.model import Model, Tree

CHECKED_ROWS = 5_000
HELD_IDS = 128_000_000  # leaf ids held at once, mostly of one byte each
CALL_IDS = 2_000_000  # leaf ids asked of the library at once


class Features(NamedTuple):
    """X in the model's column order."""

    given: Matrix  # with the user's types
    taken: Matrix  # as the library takes it
    names: list[str]


def inside(model: Fitted) -> tuple[Fitted, list[Fitted]]:
    """The estimator at the end of any searches and pipelines, and the steps before it."""
    if hasattr(model, "best_estimator_"):
        return inside(model.best_estimator_)
    if not hasattr(model, "steps"):
        return model, []
    last, steps = inside(model.steps[-1][1])
    return last, [step for _, step in model.steps[:-1] if step not in (None, "passthrough")] + steps


def table(X: Matrix) -> Matrix:
    """A Polars or pandas frame, an array or a CSR matrix."""
    if type(X).__name__ in ("Pool", "DMatrix", "QuantileDMatrix", "Dataset"):
        raise ValueError(f"X must be the frame or array itself, got a {type(X).__name__}")
    if frames.is_spark(X):
        raise frames.refusal_of_spark("a tree model")
    X = X.to_frame() if hasattr(X, "to_frame") else X
    if isinstance(X, pl.LazyFrame) or (hasattr(X, "__arrow_c_stream__") and not hasattr(X, "iloc")):
        return frames.lazy(X).collect()
    if hasattr(X, "columns"):
        return X
    return X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)


def named(X: Matrix, names: Sequence[str] | None) -> Matrix:
    """The columns of these names in this order, if both sides have names."""
    given = [str(name) for name in getattr(X, "columns", ())]
    if not given or names is None or given == list(names):
        return X
    # LightGBM replaces spaces in names, and would itself go by position alone.
    position = {name.replace(" ", "_"): i for i, name in enumerate(given)}
    position |= {name: i for i, name in enumerate(given)}
    if absent := [name for name in names if name not in position]:
        hint = nearest(absent[0], given)
        raise ValueError(f"X lacks the model's features {absent}; it has {given}{hint}")
    order = [position[name] for name in names]
    return X[:, order] if isinstance(X, pl.DataFrame) else X.iloc[:, order]


def prepared(model: Model, steps: Sequence[Fitted], X: Matrix) -> Features:
    """X, through the steps of a pipeline, as the model's features, on which it is checked."""
    names = None
    for step in steps:
        X = named(table(X), getattr(step, "feature_names_in_", None)) if step is steps[0] else X
        names = getattr(X, "columns", names)
        X = step.transform(X)
        try:
            names = step.get_feature_names_out(None if names is None else [*map(str, names)])
        except AttributeError:  # naming its columns is optional for a transformer
            names = None
    X = named(table(X), model.names)
    if len(X.shape) != 2 or X.shape[1] != model.width or not X.shape[0]:
        raise ValueError(f"X must have rows of the model's {model.width} features, got {X.shape}")
    known = (getattr(X, "columns", None), model.names, names, map("x{}".format, range(model.width)))
    taken = model.convert(X)
    check(model, taken, model.trees)
    return Features(X, taken, [*map(str, next(n for n in known if n is not None))])


def rows_of(X: Matrix, rows: slice) -> Matrix:
    """Some rows of X."""
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def routed(model: Model, X: Matrix, rounds: Sequence[int]) -> Iterator[list[tuple[int, Ids]]]:
    """For each of these rounds in turn, the number and the rows' leaf ids of each of its trees."""
    trees, height = model.trees, X.shape[0]
    members = [list(g) for _, g in groupby(range(len(trees)), lambda i: trees[i].round)]
    size = max(1, HELD_IDS // (height * len(members[0])))
    for _, run in groupby(enumerate(rounds), lambda pair: (pair[1] - pair[0], pair[0] // size)):
        block = [number for _, number in run]
        sizes = [len(trees[i].values) for number in block for i in members[number]]
        ids = np.empty((len(sizes), height), np.min_scalar_type(max(sizes) - 1))
        step = max(1, CALL_IDS // len(sizes))
        for rows in (slice(first, first + step) for first in range(0, height, step)):
            ids[:, rows] = model.leaf_ids(rows_of(X, rows), range(block[0], block[-1] + 1)).T
        each = iter(ids)
        for number in block:
            yield [(i, next(each)) for i in members[number]]


def check(model: Model, X: Matrix, trees: Sequence[Tree]) -> None:
    """Refuse a model unless its origin and these leaves rebuild the library's prediction."""
    if model.obstacle:
        raise model.obstacle
    X = rows_of(X, slice(None, None, -(-X.shape[0] // CHECKED_ROWS)))
    rebuilt = np.tile(model.origin, (X.shape[0], 1))
    size = np.abs(np.nan_to_num(rebuilt, neginf=0))
    for members in routed(model, X, range(trees[-1].round + 1)) if trees else ():
        for i, ids in members:
            added = trees[i].values.take(ids, axis=0) / (1 if model.boosted else len(trees))
            outputs = slice(trees[i].outputs[0], trees[i].outputs[-1] + 1)
            rebuilt[:, outputs] += added
            size[:, outputs] += np.abs(added)
    predicted = model.predict(X).reshape(rebuilt.shape)
    # Each sum rounds at most once.
    rounding = (len(trees) + 8) * np.finfo(model.precision).eps * size
    wrong = ~np.isclose(rebuilt, predicted, rtol=0, atol=rounding)
    if wrong.any():
        found = f"add up to {rebuilt[wrong][0]} where it predicts {predicted[wrong][0]}"
        why = f"its start value and leaves {found}; this version or mode is not supported"
        raise model.refusal(f"{model.objective.name!r} model", why)
