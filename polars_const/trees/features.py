"""Match the user's features to a model, send them down its trees, and check what was read."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_const.support.suggestions import nearest
from polars_const.tables import frames
from polars_const.trees.aliases import Fitted, Ids, Matrix
from polars_const.trees.model import Model
from polars_const.trees.records import Tree

CHECKED_ROWS = 5_000  # on which the leaves must rebuild the library's prediction
SPARE_ROUNDINGS = 8  # that check allows one rounding for each tree, and these for the start
HELD_IDS = 128_000_000  # leaf ids held at once, mostly of one byte each
CALL_IDS = 2_000_000  # leaf ids asked of the library at once


class Features(NamedTuple):
    """X in the model's column order."""

    given: Matrix  # with the user's types
    taken: Matrix  # as the library takes it
    names: list[str]
    before_pipeline: Matrix | None  # the user's X, if the steps of a pipeline made `given` from it


class Routed(NamedTuple):
    """The number of a tree, and the id of each row's leaf in it."""

    tree: int
    ids: Ids


def inside(model: Fitted) -> tuple[Fitted, list[Fitted]]:
    """The estimator at the end of any searches and pipelines, and the steps before it."""
    if hasattr(model, "best_estimator_"):
        return inside(model.best_estimator_)
    if not hasattr(model, "steps"):
        return model, []
    *leading, last = (step for _, step in model.steps)
    estimator, inner_steps = inside(last)
    steps = [step for step in leading if step not in (None, "passthrough")]
    return estimator, steps + inner_steps


def prepared(model: Model, steps: Sequence[Fitted], X: Matrix) -> Features:
    """X, through the steps of a pipeline, as the model's features, on which it is checked."""
    before_pipeline = None
    output_names = None
    if steps:
        before_pipeline = _named(_table(X), getattr(steps[0], "feature_names_in_", None))
        X, output_names = _transformed(before_pipeline, steps)
    X = _named(_table(X), model.names)
    if len(X.shape) != 2 or X.shape[1] != model.width or not X.shape[0]:
        raise ValueError(f"X must have rows of the model's {model.width} features, got {X.shape}")
    taken = model.convert(X)
    check(model, taken, model.trees)
    fallback = output_names if model.names is None else model.names
    names = column_names(X, fallback)
    return Features(given=X, taken=taken, names=names, before_pipeline=before_pipeline)


def column_names(X: Matrix, fallback: Sequence[str] | None = None) -> list[str]:
    """The names of X's columns: its own, or else the fallback, or else x0, x1 and so on."""
    names = getattr(X, "columns", fallback)
    if names is None:
        return [f"x{place}" for place in range(X.shape[-1])]
    return [str(name) for name in names]


def _transformed(X: Matrix, steps: Sequence[Fitted]) -> tuple[Matrix, Sequence[str] | None]:
    """The output of some transformers, and the names of its columns if they give any."""
    names = None
    for step in steps:
        if hasattr(X, "columns"):
            names = column_names(X)
        X = step.transform(X)
        try:
            names = [str(name) for name in step.get_feature_names_out(names)]
        except AttributeError:  # naming its columns is optional for a transformer
            names = None
    return X, names


def _table(X: Matrix) -> Matrix:
    """A Polars or pandas frame, an array or a CSR matrix."""
    if type(X).__name__ in ("Pool", "DMatrix", "QuantileDMatrix", "Dataset"):
        raise ValueError(f"X must be the frame or array itself, got a {type(X).__name__}")
    if frames.is_spark(X):
        raise frames.refusal_of_spark("a tree model")
    if hasattr(X, "to_frame"):
        X = X.to_frame()
    is_arrow = hasattr(X, "__arrow_c_stream__") and not hasattr(X, "iloc")
    if isinstance(X, pl.LazyFrame) or is_arrow:
        return frames.lazy(X).collect()
    if hasattr(X, "columns"):
        return X
    return X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)


def _named(X: Matrix, names: Sequence[str] | None) -> Matrix:
    """The columns of these names in this order, if both sides have names."""
    given = [str(name) for name in getattr(X, "columns", ())]
    if not given or names is None or given == list(names):
        return X
    # LightGBM replaces spaces in names, and would itself go by position alone.
    place_of = {name.replace(" ", "_"): place for place, name in enumerate(given)}
    place_of |= {name: place for place, name in enumerate(given)}
    if absent := [name for name in names if name not in place_of]:
        hint = nearest(absent[0], given)
        raise ValueError(f"X lacks the model's features {absent}; it has {given}{hint}")
    order = [place_of[name] for name in names]
    return X[:, order] if isinstance(X, pl.DataFrame) else X.iloc[:, order]


def _rows_of(X: Matrix, rows: slice) -> Matrix:
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def routed(model: Model, X: Matrix, rounds: Sequence[int]) -> Iterator[list[Routed]]:
    """For each of these rounds in turn, where each of its trees sends the rows."""
    trees_of_round: list[list[int]] = [[] for _ in range(model.rounds)]
    for number, tree in enumerate(model.trees):
        trees_of_round[tree.round].append(number)
    ids_per_round = X.shape[0] * len(trees_of_round[0])
    for block in _blocks(rounds, longest=max(1, HELD_IDS // ids_per_round)):
        numbers = [number for round_number in block for number in trees_of_round[round_number]]
        ids_of = dict(zip(numbers, _leaf_ids(model, X, block, numbers), strict=True))
        for round_number in block:
            yield [Routed(tree=tree, ids=ids_of[tree]) for tree in trees_of_round[round_number]]


def _blocks(rounds: Sequence[int], *, longest: int) -> list[range]:
    """Some rising rounds, as ranges of consecutive ones."""
    blocks: list[range] = []
    for number in rounds:
        if blocks and blocks[-1].stop == number and len(blocks[-1]) < longest:
            blocks[-1] = range(blocks[-1].start, number + 1)
        else:
            blocks.append(range(number, number + 1))
    return blocks


def _leaf_ids(model: Model, X: Matrix, rounds: range, trees: Sequence[int]) -> Ids:
    """The leaf ids of the trees of some rounds, as trees by rows, in the narrowest type."""
    height = X.shape[0]
    largest_id = max(len(model.trees[tree].values) for tree in trees) - 1
    ids = np.empty((len(trees), height), np.min_scalar_type(largest_id))
    step = max(1, CALL_IDS // len(trees))
    for first in range(0, height, step):
        rows = slice(first, first + step)
        ids[:, rows] = model.leaf_ids(_rows_of(X, rows), rounds).T
    return ids


def check(model: Model, X: Matrix, trees: Sequence[Tree]) -> None:
    """Refuse a model unless its origin and these leaves rebuild the library's prediction."""
    if model.obstacle:
        raise model.obstacle
    stride = math.ceil(X.shape[0] / CHECKED_ROWS)
    X = _rows_of(X, slice(None, None, stride))
    rebuilt = np.tile(model.origin, (X.shape[0], 1))
    magnitude = np.abs(np.nan_to_num(rebuilt, neginf=0))
    divisor = 1 if model.boosted else len(trees)  # a forest averages its trees
    for members in routed(model, X, range(model.rounds)) if trees else ():
        for number, ids in members:
            tree = trees[number]
            added = tree.values.take(ids, axis=0) / divisor
            outputs = slice(tree.outputs[0], tree.outputs[-1] + 1)
            rebuilt[:, outputs] += added
            magnitude[:, outputs] += np.abs(added)
    predicted = model.predict(X).reshape(rebuilt.shape)
    rounding = (len(trees) + SPARE_ROUNDINGS) * np.finfo(model.precision).eps * magnitude
    wrong = ~np.isclose(rebuilt, predicted, rtol=0, atol=rounding)
    if wrong.any():
        found = f"add up to {rebuilt[wrong][0]} where it predicts {predicted[wrong][0]}"
        why = f"its start value and leaves {found}; this version or mode is not supported"
        raise model.refusal(f"{model.objective.name!r} model", why)
