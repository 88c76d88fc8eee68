"""The keys of a crossed task, one at a time: their codes, their order, and which are known.

A key's place is its position in `by`. Nothing that is fitted may depend on that place, or on the
key's name.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from polars_const.baselines.learner import Task
from polars_const.groups.codes import pairs, rank
from polars_const.groups.columns import ByCode, ByRow, looked_up, stored
from polars_const.groups.keys import Coded, Keys
from polars_const.groups.scattered import sizes_of
from polars_const.splits.plans import INNER_FOLDS
from polars_const.splits.split import Mode

Places: TypeAlias = tuple[int, ...]  # some of the keys, by their places


def key_columns(groups: Keys) -> list[Coded]:
    """For each key, the code of its value in each group."""
    columns: list[Coded] = []
    ancestor = np.arange(groups.count)
    for branching in reversed(groups.branchings):
        codes = branching.digit[ancestor].astype(np.uint32, copy=False)
        columns.insert(0, Coded(codes=codes, values=branching.values))
        ancestor = branching.parent[ancestor]
    return columns


def levels_of(columns: Sequence[Coded], places: Places) -> Keys:
    """The levels that some of the `key_columns` make. Its `codes` give the level of each group."""
    return Keys.of([columns[place] for place in places], len(columns[0].codes))


def regrouped(groups: Keys, places: Places) -> Keys:
    """The groups of the same rows under some of the keys, in the order of these places."""
    if places == tuple(range(groups.depth)):
        return groups
    levels = levels_of(key_columns(groups), places)
    return Keys(stored(looked_up(levels.codes, groups.codes)), levels.branchings)


def key_order(task: Task) -> Places:
    """The places of the keys, from the key with the fewest values to the one with the most.

    Keys with equally many values go by how even their sizes are. In a balanced table they go by how
    their values vary with the rows' targets or folds. That order is arbitrary, but it is the same
    however the keys are listed and named.
    """
    group = task.learnable.select(task.groups.codes)
    rows = sizes_of(group, task.groups.count)
    filled = np.flatnonzero(rows)
    tie_breaker = np.bincount(group, _tie_breaker(task), task.groups.count)
    traits = []
    for column in key_columns(task.groups):
        codes, values = rank(column.codes[filled])
        sizes = np.bincount(codes, rows[filled])
        traits.append((len(values), sizes @ sizes, codes @ tie_breaker[filled]))
    return tuple(sorted(range(len(traits)), key=traits.__getitem__))


def _tie_breaker(task: Task) -> ByRow:
    """A number for each learnable row, less their mean. It is no target that may be held out."""
    fold = task.learnable.select(task.plan.fold)
    if task.scheme.forward:  # the inner folds of the first block were dealt in the keys' order
        numbers = np.maximum(fold, INNER_FOLDS - 1)
    elif task.split.mode is Mode.OUT_OF_FOLD:
        numbers = fold
    else:
        numbers = task.learnable.outcomes.y
    return numbers - numbers.mean() if len(numbers) else np.empty(0)


class KnownValues:
    """Which values of one key each fold has had rows of. A window hides no value."""

    def __init__(self, task: Task, column: Coded) -> None:
        self._plan = task.plan
        self._count = len(column.values)
        code = looked_up(column.codes, task.learnable.select(task.groups.codes))
        fold = task.learnable.select(task.plan.fold)
        # These two list the pairs of a value and a fold that have rows.
        _, self._code, self._fold = pairs(code, self._count, fold, task.plan.count)

    def of_fold(self, fold: int) -> ByCode:
        """The mask of the values that are known to a fold."""
        is_source = self._plan.fitted_on.members(fold)
        if self._plan.past is not None:
            is_source[: self._plan.past[fold]] = True
        is_known = np.zeros(self._count, bool)
        is_known[self._code[is_source[self._fold]]] = True
        return is_known
