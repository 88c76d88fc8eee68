"""The inner nodes of a tree, in terms that do not depend on the library."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from polars_const.trees.aliases import Label


class Statistic(NamedTuple):
    """A feature that CatBoost computes from columns: of each, its label or its side of a split."""

    name: str
    parts: tuple["int | Split", ...]


class Split(NamedTuple):
    """Rows go left if they are up to a threshold, or among a set of categories."""

    feature: int | Statistic
    test: float | frozenset[Label]
    left: int
    right: int
    missing_left: bool
    negated: bool = False  # the categories go right


class Reading(NamedTuple):
    """How a library compares features with thresholds."""

    precision: type[np.floating[Any]] = np.float32
    strict: bool = False  # a value on a threshold goes right
    markers: Sequence[float] = ()  # numbers that go the way of a missing value
    coded: Sequence[int] = ()  # the categorical columns in which they do so too
    absent: float = 0  # what the entries that a sparse matrix leaves out stand for
