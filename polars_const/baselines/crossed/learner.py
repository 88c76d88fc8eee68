"""Crossed keys as a kind of baseline: check the task, settle its plan, and pick the learner."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polars_const.baselines.crossed.additive import AdditiveLearner
from polars_const.baselines.crossed.best_of import BestOf
from polars_const.baselines.crossed.keys import Places, key_order
from polars_const.baselines.crossed.nesting import nested_task
from polars_const.baselines.learner import Learner, Task
from polars_const.baselines.nested.learner import NestedLearner
from polars_const.catalogue import DECLARATIONS, Loss, examples
from polars_const.splits.folds import folds_by_value
from polars_const.splits.plans import Plan
from polars_const.splits.scheme import CountedFolds, Request
from polars_const.splits.split import Mode


def crossed_learner(task: Task, plans: Sequence[Plan]) -> Learner:
    """The learner for crossed keys, given a plan for each window to choose among."""
    _check_loss(task.loss)
    _check_targets(task)
    order = key_order(task)
    task = replace(task, plan=_plan(task, plans, order))
    if not task.recipe.chooses_prior or not len(task.learnable.outcomes):
        return AdditiveLearner(task, order)
    return BestOf(task, order)


def _plan(task: Task, plans: Sequence[Plan], order: Places) -> Plan:
    """The plan, made so that neither the order of the keys nor that of the rows changes a choice.

    By default, a fit's counted folds are dealt anew by the rows' values. Any other plan is the one
    that the same keys would take if they were nested in `order`, with each fold's window chosen.
    """
    nested = nested_task(task, order)
    if order != tuple(sorted(order)):  # some rows are dealt into folds in the order of the groups
        request = Request(
            split=task.split,
            learnable=task.learnable,
            groups=nested.groups.codes,
            chooses_prior=task.recipe.chooses_prior,
        )
        plans = task.scheme.plans(request)
    nested = replace(nested, plan=plans[-1])
    if _chooses_on_counted_folds(task):
        return _dealt_by_value(nested)
    # A crossed fit for every window of every block would be slow, so nested keys choose them.
    return NestedLearner.of(nested, plans).task.plan


def _chooses_on_counted_folds(task: Task) -> bool:
    """Whether the folds only serve to choose, and follow the order of the training rows."""
    mode = task.split.mode
    if mode is Mode.OUT_OF_FOLD or not task.recipe.chooses_prior:
        return False
    return isinstance(task.scheme, CountedFolds) and not task.scheme.depends_on_groups(mode)


def _dealt_by_value(task: Task) -> Plan:
    """The plan with its training rows dealt anew, so that their order changes no choice."""
    train = task.split.train
    training_folds = task.plan.count - 1
    group = task.learnable.select(task.groups.codes)
    dealt = folds_by_value([group], train.counted, count=training_folds, seed=task.scheme.seed)
    fold = task.plan.fold.copy()
    counted_rows = slice(train.height) if train.used is None else np.flatnonzero(train.used)
    fold[counted_rows] = dealt
    return replace(task.plan, fold=fold)


def _check_loss(loss: Loss) -> None:
    """Refuse a loss on whose scale effects cannot be added up."""
    if _takes_effects(loss):
        return
    if loss.definition.on_labels:
        raise ValueError(f"{loss.name}: has no crossed keys; for two classes, use log_loss")
    named_examples = zip(DECLARATIONS, examples(), strict=True)
    choices = ", ".join(name for name, example in named_examples if _takes_effects(example))
    raise ValueError(f"{loss.name}: has no link, so no crossed keys; choose from {choices}")


def _takes_effects(loss: Loss) -> bool:
    return loss.definition.link is not None and not loss.definition.on_labels


def _check_targets(task: Task) -> None:
    """Refuse a NaN or infinite target. All rows share effects, so it would spoil every constant."""
    targets = task.learnable.outcomes.y
    is_finite = np.isfinite(targets)
    if not is_finite.all():
        rule = "with crossed keys, y must be finite; make such targets null to skip their rows"
        raise task.loss.error(rule, targets[is_finite.argmin()])
