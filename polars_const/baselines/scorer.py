"""Score the predictions that a learner makes in its plan's validations, for each fold's choice.

The predictions are a column for each validation, with a value for each learnable row. Only those of
the rows in the validation's scored folds mean anything. Every kind of baseline is scored here, on
the same rows, so that their losses can be compared.
"""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_const.baselines.choosing import Evidence
from polars_const.baselines.learner import Task
from polars_const.baselines.scoring import scored_as, scored_targets, to_score
from polars_const.groups.columns import ByFold, ByRow, stored
from polars_const.groups.scattered import Scattered
from polars_const.per_group import numeric

MAX_POWER = 4  # under a higher norm, a standard error would rest on one row


def span_by_fold(task: Task) -> tuple[ByFold, ByFold]:
    """The least and the greatest target, or label's code, of each fold. With none: inf and -inf."""
    outcomes = task.learnable.outcomes
    if task.loss.definition.on_labels:
        assert outcomes.labels is not None
        targets = outcomes.labels.codes.astype(float)
    else:
        targets = outcomes.y
    moments = Scattered(task.learnable.select(task.plan.fold), task.plan.count, y=targets).moments
    least, greatest = moments.span
    is_filled = moments.sizes > 0
    return np.where(is_filled, least, math.inf), np.where(is_filled, greatest, -math.inf)


def row_predictions(task: Task, of_cells: pl.Series, cell: ByRow) -> ByRow:
    """Each learnable row's prediction, given each cell's constant and the cell of every row."""
    learnable = task.learnable
    return stored(to_score(task.loss, of_cells, learnable.select(cell), learnable.outcomes))


class Scorer:
    """The held-out rows that each fold's choice of learner rests on.

    Rows that all have one target tell no learners apart. If constants are fitted on such rows,
    every learner predicts alike, and a rate of 0 may give each an infinite loss. If constants are
    scored on such rows, the learner wins that is surest, and wrongly, that nothing else can happen.
    """

    def __init__(self, task: Task) -> None:
        self._loss = scored_as(task.loss)
        self._validations = task.plan.validations
        self._y = scored_targets(task.loss, task.learnable.outcomes)
        self._weight = _about_one(task.learnable.outcomes.w)
        self._fold = task.learnable.select(task.plan.fold)
        self._rows = Scattered(self._fold, task.plan.count, y=self._y, w=self._weight)
        least, greatest = span_by_fold(task)
        is_filled = least <= greatest
        self._is_counted: list[ByFold] = []  # for each validation, the folds whose scores count
        for validation in self._validations:
            least_source = validation.fitted_on.reduced(np.minimum, least, empty=math.inf)
            greatest_source = validation.fitted_on.reduced(np.maximum, greatest, empty=-math.inf)
            self._is_counted.append(is_filled & (least_source < greatest_source))
        least_scored = self._of_evidence(np.minimum, self._in_each(least), empty=math.inf)
        greatest_scored = self._of_evidence(np.maximum, self._in_each(greatest), empty=-math.inf)
        self._has_evidence = least_scored < greatest_scored

    def rows(self) -> ByFold:
        """How many held-out rows each fold's choice rests on."""
        return self._of_evidence(np.add, self._in_each(self._rows.sizes), empty=0.0)

    def losses(self, predictions: Sequence[ByRow]) -> ByFold:
        """Each fold's held-out loss: the score of all those rows, or NaN if they tell nothing."""
        weights = [np.where(is_counted, self._rows.total, 0) for is_counted in self._is_counted]
        scores = [numeric.score(self._loss, self._rows.having(c=column)) for column in predictions]
        pooled = Evidence(self._loss, self._validations, weights).pooled(scores)
        return np.where(self._has_evidence, pooled, np.nan)

    @np.errstate(all="ignore")
    def error_share(self, predictions: Sequence[ByRow], others: Sequence[ByRow]) -> ByFold:
        """The standard error of the gap between two learners' losses, as a share of the first.

        It is 0 where it cannot be told, as where the first loss is 0.
        """
        definition = numeric.defined(self._loss)
        power = min(definition.power, MAX_POWER)
        weight = 1.0 if self._weight is None else self._weight
        totals = []
        errors = []
        for own, other in zip(predictions, others, strict=True):
            own_losses = weight * definition.row(self._y, own) ** power
            other_losses = weight * definition.row(self._y, other) ** power
            total = self._by_fold(own_losses)
            # As a share of its fold's total, no gap overflows when it is squared.
            gaps = (own_losses - other_losses) / total[self._fold]
            totals.append(total)
            errors.append(np.nan_to_num(np.sqrt(self._by_fold(gaps**2)) * total))
        error = self._of_evidence(np.hypot, errors, empty=0.0)
        share = error / self._of_evidence(np.add, totals, empty=0.0) / power
        return np.asarray(np.nan_to_num(share, posinf=0.0))

    def _by_fold(self, values: ByRow) -> ByFold:
        return np.bincount(self._fold, values, len(self._rows))

    def _in_each(self, values: ByFold) -> list[ByFold]:
        """The same values for each validation."""
        return [values] * len(self._validations)

    def _of_evidence(
        self, operation: np.ufunc, values: Sequence[ByFold], *, empty: float
    ) -> ByFold:
        """For each fold, the values of all the folds that it is judged by, combined."""
        combined = np.full(len(self._rows), empty)
        for index, validation in enumerate(self._validations):
            of_counted = np.where(self._is_counted[index], values[index], empty)
            of_validation = validation.judged_by.reduced(operation, of_counted, empty=empty)
            combined = operation(combined, of_validation)
        return combined


def _about_one(weight: ByRow | None) -> ByRow | None:
    """Weights scaled by a power of two, which rounds nothing, so that no sum overflows."""
    if weight is None:
        return None
    _, exponent = np.frexp(weight.max())
    return np.asarray(np.ldexp(weight, -exponent))
