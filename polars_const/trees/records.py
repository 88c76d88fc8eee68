"""The records in which every library's trees, and the user's rows, are described."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_const.trees.aliases import Floats, Ids, Label, Matrix


class Tree(NamedTuple):
    """`values[leaf id, i]` is what the tree adds to the raw prediction of `outputs[i]`."""

    round: int  # the trees of one round were all fitted to the same earlier prediction
    outputs: Sequence[int]
    values: Floats
    rate: float | None  # the learning rate in `values`, if the model states one
    counts: Floats | None = None  # of the training rows in each leaf, if recorded
    weights: Floats | None = None  # their weights or Hessians, if recorded
    leaves: NDArray[np.bool_] | slice = slice(None)  # the other ids are those of inner nodes

    @property
    def leaf_values(self) -> Floats:
        """`values`, without those of the inner nodes."""
        return self.values[self.leaves]


class Statistic(NamedTuple):
    """A feature that CatBoost computes from parts: a column's label, or its side of a split."""

    name: str
    parts: tuple["int | Split", ...]


class Split(NamedTuple):
    """Rows go left if their feature is up to a threshold, or among a set of categories."""

    feature: int | Statistic  # the place of a column, unless CatBoost computes it
    test: float | frozenset[Label]  # the threshold or the set
    left: int = 0  # the id of a child
    right: int = 0
    missing_left: bool = False
    negated: bool = False  # the categories go right


class Reading(NamedTuple):
    """How a library compares features with thresholds."""

    precision: type[np.floating[Any]] = np.float32
    strict: bool = False  # a value on a threshold goes right
    markers: Sequence[float] = ()  # numbers that go the way of a missing value
    coded: Sequence[int] = ()  # the categorical columns in which they do so too
    absent: float = 0  # what the entries that a sparse matrix leaves out stand for


class Folded(NamedTuple):
    """For each output, the part of the start that is inside the first round's leaves."""

    values: Floats
    known: bool = True  # if not, the values are only near it, and no table may rest on them


class Targets(NamedTuple):
    """The user's y, weights and offsets, for the rows with no null and some weight."""

    y: Floats  # rows by targets, with a class as its position
    weight: Floats | None  # with the class weights
    offset: Floats | None  # outputs by rows
    used: NDArray[np.intp] | slice  # which of the user's rows these are
    height: int  # the number of all the user's rows
    plain: bool  # the user gave neither a weight nor an offset


class Sample(NamedTuple):
    """The user's rows, to compare with what a model's first tree recorded of its training rows."""

    X: Matrix
    targets: Targets
    ids: Ids  # each row's leaf in the first tree
    hessians: Floats | None  # what each used row would add to its leaf's record
