"""Score the predictions that a learner makes in its plan's validations, for each fold's choice.

The predictions are a column for each validation, with a value for each learnable row. Only those of
the rows in the validation's scored folds mean anything.
"""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_const.baselines.choosing import Evidence
from polars_const.baselines.crossed.pulls import MAX_POWER
from polars_const.baselines.learner import Task
from polars_const.baselines.scoring import to_score
from polars_const.groups.columns import ByFold, ByRow, stored
from polars_const.groups.scattered import Scattered
from polars_const.per_group import numeric


def row_predictions(task: Task, of_cells: pl.Series, cell: ByRow) -> ByRow:
    """Each learnable row's prediction, given each cell's constant and the cell of every row."""
    learnable = task.learnable
    return stored(to_score(task.loss, of_cells, learnable.select(cell), learnable.outcomes))


def pooled_losses(task: Task, predictions: Sequence[ByRow]) -> ByFold:
    """Each fold's held-out loss: the score of all the rows that its choices are judged by."""
    rows = _by_fold(task)
    weights = [np.where(is_counted, rows.total, 0) for is_counted in _counted_folds(task, rows)]
    scores = [numeric.score(task.loss, rows.having(c=column)) for column in predictions]
    return Evidence(task.loss, task.plan.validations, weights).pooled(scores)


@np.errstate(all="ignore")
def error_share(task: Task, predictions: Sequence[ByRow], others: Sequence[ByRow]) -> ByFold:
    """The standard error of the gap between two learners' losses, as a share of the first one's.

    It is 0 where it cannot be told, as where that loss is 0.
    """
    rows = _by_fold(task)
    definition = numeric.defined(task.loss)
    power = min(definition.power, MAX_POWER)
    y = task.learnable.outcomes.y
    fold = stored(rows.codes)
    weight = 1.0 if rows.w is None else stored(rows.w)
    total = np.zeros(task.plan.count)
    error = np.zeros(task.plan.count)
    for index, is_counted in enumerate(_counted_folds(task, rows)):
        judged_by = task.plan.validations[index].judged_by
        own = weight * definition.row(y, predictions[index]) ** power
        gap = own - weight * definition.row(y, others[index]) ** power
        total_of_fold = np.bincount(fold, own, task.plan.count)
        # As a share of its fold's total, no gap overflows when it is squared.
        squares = np.bincount(fold, (gap / total_of_fold[fold]) ** 2, task.plan.count)
        error_of_fold = np.nan_to_num(np.sqrt(squares) * total_of_fold)
        total += judged_by.sums(np.where(is_counted, total_of_fold, 0))
        of_validation = judged_by.reduced(np.hypot, error_of_fold * is_counted, empty=0.0)
        error = np.hypot(error, of_validation)
    return np.asarray(np.nan_to_num(error / total / power, posinf=0.0))


def _by_fold(task: Task) -> Scattered:
    """The learnable rows by their fold. Weights are scaled by a power of two to about 1."""
    outcomes = task.learnable.outcomes
    weight = outcomes.w
    if weight is not None:
        _, exponent = np.frexp(weight.max())
        weight = np.ldexp(weight, -exponent)
    fold = task.learnable.select(task.plan.fold)
    return Scattered(fold, task.plan.count, y=outcomes.y, w=weight)


def _counted_folds(task: Task, rows: Scattered) -> list[ByFold]:
    """For each validation, the mask of the folds whose scores count.

    A fold does not count if the rows that it is fitted on all have one target. Every learner then
    predicts alike, and a rate of 0 could give them all an infinite loss.
    """
    is_filled = rows.sizes > 0
    least, greatest = rows.span
    least = np.where(is_filled, least, math.inf)
    greatest = np.where(is_filled, greatest, -math.inf)
    masks = []
    for validation in task.plan.validations:
        least_source = validation.fitted_on.reduced(np.minimum, least, empty=math.inf)
        greatest_source = validation.fitted_on.reduced(np.maximum, greatest, empty=-math.inf)
        masks.append(is_filled & (least_source < greatest_source))
    return masks
