"""Crossed keys as a kind of baseline."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polars_const.baselines.baseline import CrossedBaseline
from polars_const.baselines.crossed.tables import term_tables
from polars_const.baselines.crossed.terms import Crossing
from polars_const.baselines.held_out import Constants
from polars_const.baselines.learner import Learner, Task
from polars_const.baselines.nested.learner import NestedLearner
from polars_const.splits.cells import Cells
from polars_const.splits.plans import Plan
from polars_const.support.threads import in_threads


def crossed_learner(task: Task, plans: Sequence[Plan]) -> Learner:
    """The learner for crossed keys, given a plan for each window to choose among."""
    # A crossed fit for every window of every block would be slow, so nested keys choose them.
    plan = NestedLearner.of(task, plans).task.plan
    return CrossedLearner(replace(task, plan=plan))  # type: ignore[return-value]


class CrossedLearner:
    """Fits an effect for each key and each combination of keys."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def predict(self) -> Constants:
        task = self.task
        plan, keys, prior = task.plan, task.groups, task.recipe.prior
        start = task.split.first_test_row
        crossing = Crossing(task.loss, task.learnable, keys, task.by)
        overall = np.full(plan.count, np.nan)
        cell, cells = Cells.of(keys.codes[start:], keys.count, plan.fold[start:], plan.count)
        fold = task.learnable.select(plan.fold)
        raw, known = np.zeros(len(cells)), np.zeros(len(cells), bool)

        def predict(index: int) -> None:
            overall[index], fitted = crossing.fit(plan.fitted_on.members(index)[fold], prior)
            own = np.flatnonzero(cells.fold == index)
            each = (x[crossing.terms[k].codes[cells.group[own]]] for k, (x, _) in fitted.items())
            raw[own] = next(each)  # the intercept
            for effects in each:
                raw[own] += np.nan_to_num(effects)
                known[own[~np.isnan(effects)]] = True

        in_threads(predict, np.flatnonzero(plan.predicted).tolist())
        return Constants(
            cell=cell,
            values=crossing.constants(raw),
            is_fallback=~known,
            key_is_known=[known],
            overall=crossing.constants(overall),
            priors=np.full(plan.count, prior or np.nan),
        )

    def fit(self) -> CrossedBaseline:
        task = self.task
        rows, prior = task.final_rows(), task.recipe.prior
        tables = term_tables(task.loss, rows, task.by, prior)
        return CrossedBaseline(rows.y, task.loss, prior or "auto", task.by, rows.offset, tables)
