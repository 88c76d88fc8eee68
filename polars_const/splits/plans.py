"""Which folds each fold's constants are fitted on, and which held-out losses make its choices.

Every way of holding rows out becomes a `Plan`. The plans here are for folds in no order of time,
and `timeline.py` makes those that go forward.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from polars_const.groups.columns import ByFold, ByRow, Lazy, chained, stored
from polars_const.splits.fold_sets import FoldSets
from polars_const.splits.folds import one_fold

INNER_FOLDS = 5  # as many as cross-validation usually takes
ENOUGH_ROWS = 1_000_000  # from here, one validation is enough to choose a prior on


@dataclass(frozen=True, kw_only=True)
class Validation:
    """One round of cross-validation within the training rows. It scores a fold at most once.

    Say that fold A of the folds A, B and C needs a prior. A validation scores B with constants that
    are `fitted_on` C alone, and C with those of B alone. A is then `judged_by` B and C, and each of
    those two `serves` A.

    Attributes:
        fitted_on: For each fold, the folds on which the constants that score it are fitted. A fold
            whose set is empty is not scored.
        judged_by: For each fold, the scored folds whose losses make its choices, such as its prior.
        serves: For each scored fold, the fold whose candidate priors it is scored with. They are
            multiples of the average weight that the latter is fitted on, so no weight leaks.
    """

    fitted_on: FoldSets
    judged_by: FoldSets
    serves: ByFold


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How rows are held out.

    Attributes:
        fold: Each row's fold.
        fitted_on: For each fold, the folds that its constants are fitted on.
        predicted: For each fold, whether its constants are asked for. The others only train them.
        validations: What "auto" chooses by. No loss that makes a choice for a predicted fold may
            depend on a fold that it holds out, least of all on itself.
        past: Going forward in time, how many of the first folds each fold could be fitted on if it
            had no window. It is None for other folds.
        window: Going forward in time, each fold's window, where infinity is all history.
    """

    fold: ByRow
    fitted_on: FoldSets
    predicted: ByFold
    validations: Sequence[Validation]
    past: ByFold | None = None
    window: ByFold | None = None

    @property
    def count(self) -> int:
        """The number of folds."""
        return len(self.fitted_on)


def mixed(candidates: Sequence[Plan], choice: ByFold) -> Plan:
    """The plan in which fold f has the window of `candidates[choice[f]]`.

    The candidates differ only in their windows.
    """
    validations = []
    for alike in zip(*(plan.validations for plan in candidates), strict=True):
        scored_on = FoldSets.mixed([validation.fitted_on for validation in alike], choice)
        validations.append(replace(alike[0], fitted_on=scored_on))
    fitted_on = FoldSets.mixed([plan.fitted_on for plan in candidates], choice)
    windows = np.array([plan.window for plan in candidates])
    window = windows[choice, np.arange(len(choice))]
    return replace(candidates[0], fitted_on=fitted_on, validations=validations, window=window)


def all_rows(rows: int) -> Plan:
    """One fold that is fitted on itself: nothing is held out."""
    itself = FoldSets.of_first_folds(np.array([1]))
    return Plan(fold=one_fold(rows), fitted_on=itself, predicted=np.array([True]), validations=[])


def out_of_fold(fold: ByRow, count: int) -> Plan:
    """Each fold's constants come from the other folds, and with three or more its prior too.

    Consecutive folds form a batch and share a prior, so that many folds cost no more than five. A
    batch's prior is chosen on other batches, each scored with constants that saw neither.
    """
    batches = min(count, INNER_FOLDS)
    batch = np.arange(count) * batches // count
    rounds_for_enough_rows = math.ceil(ENOUGH_ROWS / max(len(fold), 1))
    rounds = min(batches - 1, rounds_for_enough_rows)
    validations = []
    for step in range(1, rounds + 1):
        served_batch = (batch + step) % batches
        outside_own = batch != batch[:, None]
        outside_served = batch != served_batch[:, None]
        validation = Validation(
            fitted_on=FoldSets.of_matrix(outside_own & outside_served),
            judged_by=FoldSets.of_matrix(batch[:, None] == served_batch),
            serves=batch.searchsorted(served_batch),
        )
        validations.append(validation)
    others = FoldSets.of_matrix(_all_others(count))
    return Plan(
        fold=fold, fitted_on=others, predicted=np.ones(count, bool), validations=validations
    )


def two_folds(half: ByRow, inner_fold: ByRow) -> Plan:
    """No third fold is left to choose a prior on, so each half is split into its inner folds."""
    count = 2 * INNER_FOLDS
    fold = stored(Lazy(lambda half, inner: half * INNER_FOLDS + inner, half, inner_fold))
    half_of_fold = np.arange(count) // INNER_FOLDS
    same_half = half_of_fold == half_of_fold[:, None]
    other_half = FoldSets.of_matrix(~same_half)
    within_halves = Validation(
        fitted_on=FoldSets.of_matrix(same_half & _all_others(count)),
        judged_by=other_half,
        serves=(1 - half_of_fold) * INNER_FOLDS,
    )
    predicted = np.ones(count, bool)
    return Plan(fold=fold, fitted_on=other_half, predicted=predicted, validations=[within_halves])


def after_training(training_fold: ByRow, count: int, test_rows: int) -> Plan:
    """Test rows, as one last fold, take their constants from training rows in `count` folds."""
    fold = training_fold
    if test_rows:
        fold = chained(training_fold, np.broadcast_to(np.uint32(count), test_rows))
    is_test = np.arange(count + 1) == count
    training_folds = FoldSets.of_first_folds(is_test * count)
    both_train = ~is_test & ~is_test[:, None]
    within_training = Validation(
        fitted_on=FoldSets.of_matrix(both_train & _all_others(count + 1)),
        judged_by=training_folds,
        serves=np.full(count + 1, count),
    )
    return Plan(
        fold=fold, fitted_on=training_folds, predicted=is_test, validations=[within_training]
    )


def _all_others(count: int) -> ByFold:
    """The matrix in which each fold holds every fold but itself."""
    return ~np.eye(count, dtype=bool)
