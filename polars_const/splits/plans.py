"""Which folds each fold's constants are fitted on, and which held-out losses choose its prior.

Every way of holding rows out is a `Plan`, which is all that the code that fits cells knows of it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_const.groups.columns import Array, Lazy, chained, stored
from polars_const.splits.folds import Forward, one_fold

INNER_FOLDS = 5
ENOUGH_ROWS = 1_000_000  # from here, one validation is enough to choose a prior on


class Validation(NamedTuple):
    """One round of held-out losses, to choose priors by. Each fold gets a loss per candidate.

    Attributes:
        fitted_on: [f, g] is whether fold f is scored with constants that were fitted on fold g.
        chooses: [f, g] is whether the prior of fold f is chosen on the loss of fold g.
        serves: For each fold, the fold whose candidate priors it is scored with. They are
            multiples of the average weight that the latter is fitted on, so no weight leaks.
    """

    fitted_on: Array
    chooses: Array
    serves: Array


@dataclass(frozen=True)
class Plan:
    """How rows are held out.

    Attributes:
        fold: Each row's fold.
        fitted_on: [f, g] is whether the constants of fold f are fitted on the rows of fold g.
        predicted: For each fold, whether its constants are asked for. The others only train them.
        validations: What `prior="auto"` chooses by. No loss that chooses the prior of a
            predicted fold may depend on a fold that it holds out, least of all on itself.
    """

    fold: Array
    fitted_on: Array
    predicted: Array
    validations: Sequence[Validation]

    @property
    def count(self) -> int:
        """The number of folds."""
        return len(self.fitted_on)


def all_rows(rows: int) -> Plan:
    """One fold that is fitted on itself: nothing is held out."""
    return Plan(one_fold(rows), np.ones((1, 1), bool), np.ones(1, bool), [])


def out_of_fold(fold: Array, count: int) -> Plan:
    """Each fold's constants come from the other folds, and with three or more its prior too."""
    # Consecutively numbered folds form a set and share a prior, so that many folds cost no more
    # than five. A set's prior is chosen on other sets, each scored with constants that saw neither.
    sets, validations = min(count, INNER_FOLDS), []
    set_of = np.arange(count) * sets // count
    for step in range(1, 1 + min(sets - 1, math.ceil(ENOUGH_ROWS / max(len(fold), 1)))):
        served_set = (set_of + step) % sets
        neither = (set_of != set_of[:, None]) & (set_of != served_set[:, None])
        chooses = set_of[:, None] == served_set
        validations.append(Validation(neither, chooses, set_of.searchsorted(served_set)))
    return Plan(fold, ~np.eye(count, dtype=bool), np.ones(count, bool), validations)


def two_folds(half: Array, inner: Array) -> Plan:
    """No third fold is left to choose a prior on, so each half is split into its `inner` folds."""
    fold = stored(Lazy(lambda half, inner: half * INNER_FOLDS + inner, half, inner))
    own = np.arange(2).repeat(INNER_FOLDS)
    across = own != own[:, None]
    within = Validation(~across & ~np.eye(len(own), dtype=bool), across, (1 - own) * INNER_FOLDS)
    return Plan(fold, across, np.ones(len(own), bool), [within])


def after_training(fold: Array, count: int, new_rows: int) -> Plan:
    """New rows, as one last fold, take their constants from training rows in `count` folds."""
    is_new = np.arange(count + 1) == count
    others = ~np.eye(count + 1, dtype=bool) & ~is_new
    fold = chained(fold, np.broadcast_to(np.uint32(count), new_rows)) if new_rows else fold
    validation = Validation(others, is_new[:, None] & ~is_new, np.full(count + 1, count))
    return Plan(fold, others, is_new, [validation])


def in_time(block: Array, count: int, folds: Forward, trained: bool, inner: Array | None) -> Plan:
    """Each block takes its constants from earlier blocks, and its prior from their losses.

    Args:
        block: Each row's block, of `count`.
        trained: Whether block 0 is the training rows, which no window or gap leaves out.
        inner: To choose priors, an inner fold for each row of block 0. That block has no past, so
            its inner folds are scored on one another.
    """
    fold, extra = block, 0 if inner is None else INNER_FOLDS - 1
    if inner is not None:
        fold = stored(Lazy(lambda block: block + extra, block))
        fold[stored(Lazy(np.logical_not, block))] = inner
    number = np.arange(count + extra)
    block_of = np.maximum(number - extra, 0)
    age = block_of[:, None] - block_of  # [f, g]: how many blocks fold g lies before fold f
    is_train = (block_of == 0) & trained
    before_gap = (age > folds.gap) | ((age > 0) & is_train)
    in_window = (age <= folds.gap + (folds.window or count)) | is_train
    # Only the inner folds of block 0 share a block. They are never predicted, only scored.
    fitted_on = (before_gap & in_window) | ((age == 0) & (number[:, None] != number))
    chooses = before_gap | ((age == 0) & (number[:, None] > number))
    return Plan(fold, fitted_on, block_of > 0, [Validation(fitted_on, chooses, number)])
