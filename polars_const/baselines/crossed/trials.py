"""The held-out rows on which the crossed model meets its alternatives.

Every scored fold costs the crossed model a fit. So a large table is tried on a sample of its rows,
and no more folds are scored than the choice needs.
"""

from dataclasses import replace

import numpy as np

from polars_const.baselines.crossed.keys import Places, key_columns, regrouped
from polars_const.baselines.learner import Task
from polars_const.groups.columns import ByFold
from polars_const.groups.keys import Coded, Keys
from polars_const.groups.scattered import sizes_of
from polars_const.splits.fold_sets import FoldSets
from polars_const.splits.folds import folds_by_value
from polars_const.splits.plans import Plan, Validation
from polars_const.splits.split import Learnable

SAMPLE_ROWS = 50_000  # a table of twice this many rows or more is tried on about this many
ENOUGH_EVIDENCE = 10_000  # held-out rows; they tell losses apart to about a percent
# Going forward, so many blocks are scored before the first that is predicted. Small blocks are
# cheap to fit on and say little, so more of them are taken, until they hold EARLIER_ROWS.
LEAST_EARLIER_BLOCKS = 10
MOST_EARLIER_BLOCKS = 100
EARLIER_ROWS = 1500


def sampled(task: Task, order: Places) -> Task | None:
    """The task on a random sample of its learnable rows, or None if they are not many.

    The sample serves only for validations. It does not depend on the order of the rows or keys, and
    one fold's targets do not change which rows of another fold it has.
    """
    learnable = task.learnable
    shares = len(learnable.outcomes) // SAMPLE_ROWS
    if shares < 2:
        return None
    fold = learnable.select(task.plan.fold)
    ordered_group = learnable.select(regrouped(task.groups, order).codes)
    seed = task.scheme.seed + 1  # the seed itself may have dealt the folds
    share = folds_by_value([fold, ordered_group], learnable.outcomes, count=shares, seed=seed)
    is_taken = share == 0
    group = learnable.select(task.groups.codes)[is_taken]
    columns = [Coded(key.codes[group], key.values) for key in key_columns(task.groups)]
    return replace(
        task,
        groups=Keys.of(columns, len(group)),
        learnable=Learnable(outcomes=learnable.outcomes.only(is_taken), mask=None),
        plan=replace(task.plan, fold=fold[is_taken]),
    )


def thinned(task: Task) -> Task:
    """The task with no more scored folds than give each predicted fold enough evidence."""
    plan = task.plan
    rows = sizes_of(task.learnable.select(plan.fold), plan.count)
    lacking_rows = np.where(plan.predicted, ENOUGH_EVIDENCE, 0)
    validations: list[Validation] = []
    is_affordable = _affordable(plan, rows)
    for validation in plan.validations:
        is_kept = np.zeros(plan.count, bool)
        for fold in np.flatnonzero(scored_folds(validation) & is_affordable)[::-1]:
            is_judged = _holds(validation.judged_by, fold)
            if (lacking_rows[is_judged] > 0).any():
                is_kept[fold] = True
                lacking_rows[is_judged] -= rows[fold]
        if is_kept.any() or not validations:
            fitted_on = _only(validation.fitted_on, is_kept)
            validations.append(replace(validation, fitted_on=fitted_on))
    return replace(task, plan=replace(plan, validations=validations))


def _affordable(plan: Plan, rows: ByFold) -> ByFold:
    """The folds that may be scored. Of a long history, they are those near the predicted ones."""
    if plan.past is None:
        return np.ones(plan.count, bool)
    first_predicted = plan.predicted.argmax()
    known_blocks = plan.past[first_predicted]
    rows_going_back = rows[:known_blocks][::-1].cumsum()
    enough_blocks = rows_going_back.searchsorted(EARLIER_ROWS) + 1
    earlier_blocks = np.clip(enough_blocks, LEAST_EARLIER_BLOCKS, MOST_EARLIER_BLOCKS)
    folds = np.arange(plan.count)
    is_just_before = (folds >= known_blocks - earlier_blocks) & (folds < first_predicted)
    return np.asarray(plan.predicted | is_just_before)


def scored_folds(validation: Validation) -> ByFold:
    """The mask of the folds that a validation scores."""
    sets = validation.fitted_on
    return np.asarray((sets.start < sets.stop).any(axis=1))


def _holds(sets: FoldSets, fold: int) -> ByFold:
    """The mask of the folds whose set holds this fold."""
    return np.asarray(((sets.start <= fold) & (fold < sets.stop)).any(axis=1))


def _only(sets: FoldSets, is_kept: ByFold) -> FoldSets:
    """The same sets for the folds of a mask, and empty sets for the others."""
    return FoldSets(start=sets.start * is_kept[:, None], stop=sets.stop * is_kept[:, None])
