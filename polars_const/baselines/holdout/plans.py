"""Which folds each fold's constants are fitted on, and which held-out losses choose its prior.

Every way of holding rows out is a `Plan`, and the code that fits constants sees nothing else.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_const.baselines.holdout.folds import Forward, random_folds
from polars_const.groups.columns import Array, Lazy, chained, pieces, scratch, stored

INNER_FOLDS = 5
ENOUGH_ROWS = 1_000_000  # from here, one validation is enough to choose a prior on


class Validation(NamedTuple):
    """One round of held-out losses, to choose priors by. Each fold gets a loss per candidate.

    Attributes:
        fitted_on: [f, g] is whether fold f is scored with constants that were fitted on fold g.
        chooses: [f, g] is whether the prior of fold f is chosen on the loss of fold g.
        serves: For each fold, a fold whose prior it helps to choose. It tries that fold's
            candidates, which are multiples of an average weight that has not seen that fold.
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
        validations: What `prior="auto"` chooses by. No loss that chooses the prior of a fold may
            depend on that fold's targets.
    """

    fold: Array
    fitted_on: Array
    predicted: Array
    validations: Sequence[Validation] = ()

    @property
    def count(self) -> int:
        """The number of folds."""
        return len(self.fitted_on)


def all_rows(rows: int) -> Plan:
    """One fold that is fitted on itself: nothing is held out."""
    return Plan(np.broadcast_to(np.uint32(0), rows), np.ones((1, 1), bool), np.ones(1, bool))


def out_of_fold(fold: Array, count: int, seed: int, choosing: bool) -> Plan:
    """Each fold's constants, and its prior if `choosing` one, come from the other folds."""
    if choosing and count == 2:
        return _two_folds(fold, seed)
    # Neighbouring folds share a prior, so that many folds cost no more validations than five.
    # Such a set's prior is chosen on the other sets, each scored with constants that saw neither.
    sets = min(count, INNER_FOLDS)
    own = np.arange(count) * sets // count
    validations = []
    for step in range(1, 1 + min(sets - 1, math.ceil(ENOUGH_ROWS / max(len(fold), 1)))):
        served = (own + step) % sets
        neither = (own != own[:, None]) & (own != served[:, None])
        validations.append(Validation(neither, own[:, None] == served, own.searchsorted(served)))
    return Plan(fold, ~np.eye(count, dtype=bool), np.ones(count, bool), validations)


def _two_folds(half: Array, seed: int) -> Plan:
    """No third fold is left to choose a prior on, so each half is split into inner folds."""
    inner = random_folds(len(half), INNER_FOLDS, seed + 1)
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
        fold, done = scratch(len(block), np.uint32), 0
        for rows in pieces(0, len(block)):
            fold[rows] = block[rows] + extra
            first = np.flatnonzero(block[rows] == 0)
            fold[rows][first] = inner[done : done + len(first)]
            done += len(first)
    number = np.arange(count + extra)
    own = np.maximum(number - extra, 0)  # each fold's block
    age, kept = own[:, None] - own, (own == 0) & trained
    known = (age > folds.gap) | (age > 0) & kept
    recent = (age <= folds.gap + (folds.window or count)) | kept
    fitted_on = known & recent | (age == 0) & (number[:, None] != number)
    chooses = known | (age == 0) & (number[:, None] > number)
    return Plan(fold, fitted_on, own > 0, [Validation(fitted_on, chooses, number)])
