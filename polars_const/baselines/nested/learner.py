"""Nested keys as a kind of baseline: estimate each cell, find the priors, and blend."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from polars_const.baselines.baseline import Baseline
from polars_const.baselines.held_out import Constants
from polars_const.baselines.learner import Task
from polars_const.baselines.nested.fitters import fitter_for
from polars_const.baselines.nested.hierarchy import Hierarchy
from polars_const.baselines.nested.priors import choose_priors
from polars_const.baselines.nested.tables import level_tables
from polars_const.baselines.nested.trials import Trial, TrialRows, has_edge
from polars_const.baselines.nested.windows import choose_windows
from polars_const.baselines.scorer import Scorer, row_predictions
from polars_const.groups import temporal
from polars_const.groups.columns import ByCell, ByFold, ByRow
from polars_const.groups.scattered import sizes_of
from polars_const.per_group.batch import Verb, result_type
from polars_const.splits.plans import Plan
from polars_const.splits.split import Mode
from polars_const.support.threads import cached_property


@dataclass
class NestedLearner:
    """Blends each group's constant with its parent's, by credibility.

    Attributes:
        upper_priors: Each fold's prior for all levels but the last, if theirs are settled.
    """

    task: Task
    upper_priors: ByFold | None = None

    @staticmethod
    def of(
        task: Task, plans: Sequence[Plan], *, upper_priors: ByFold | None = None
    ) -> "NestedLearner":
        """The learner for a task, in which each fold takes the best of these plans' windows."""
        learner = NestedLearner(task, upper_priors)
        if len(plans) > 1 and len(task.learnable.outcomes):
            plan = choose_windows(learner._hierarchy, plans, task.recipe.prior)
            learner.task = replace(task, plan=plan)
        return learner

    def validation_losses(self) -> ByFold:
        """Each fold's held-out loss, to compare with that of another kind of baseline."""
        # The losses that chose the prior will not do: they may leave out a part that all share.
        return Scorer(self.task).losses(self.validation_predictions)

    @cached_property
    def validation_predictions(self) -> list[ByRow]:
        """The predictions of the learnable rows in each validation, under the priors it serves."""
        hierarchy = self._hierarchy
        priors = self._priors()
        upper_priors = self._upper()
        predictions = []
        for validation in self.task.plan.validations:
            serves = validation.serves
            served_upper = None if upper_priors is None else upper_priors[serves]
            estimates = hierarchy.estimates(validation.fitted_on)
            *_, of_cells = hierarchy.blended(estimates, priors[serves], served_upper)
            constants = hierarchy.fitter.constants(of_cells)
            predictions.append(row_predictions(self.task, constants, hierarchy.cell))
        return predictions

    def predict(self) -> Constants:
        hierarchy = self._hierarchy
        plan = self.task.plan
        priors = self._priors()
        estimates = hierarchy.estimates(plan.fitted_on)
        values_by_level = hierarchy.blended(estimates, priors, self._upper())
        known_keys = hierarchy.known_keys(estimates, plan.past)
        has_own_rows = self.task.split.mode is Mode.OUT_OF_FOLD
        return Constants(
            cell=hierarchy.cell[self.task.split.first_test_row :],
            values=self._cell_constants(values_by_level[-1]),
            is_fallback=known_keys < self.task.groups.depth,
            key_is_known=[known_keys > 0],
            overall=self._constants(values_by_level[0], plan.count),
            priors=hierarchy.fitter.user_units(priors),
            in_sample=hierarchy.in_sample if has_own_rows else None,
        )

    def fit(self) -> Baseline:
        task = self.task
        rows = task.final_rows()
        prior = self.final_prior()
        is_seen = None
        if task.plan.window is not None:
            is_seen = sizes_of(task.learnable.select(task.groups.codes), task.groups.count) > 0
        tables = level_tables(task.loss, rows, task.groups, prior, is_seen=is_seen)
        return Baseline(
            y=rows.y, loss=task.loss, prior=prior, by=task.by, offset=rows.offset, tables=tables
        )

    def final_prior(self) -> float:
        """The prior of the plan's last fold, which in a fit stands for the rows yet to come."""
        if self.task.recipe.prior is not None:
            return self.task.recipe.prior
        return float(self._hierarchy.fitter.user_units(self._priors())[-1])

    @cached_property
    def _hierarchy(self) -> Hierarchy[Any]:
        task = self.task
        fitter = fitter_for(task.loss, task.learnable.outcomes)
        return Hierarchy(fitter, task.groups, task.learnable, task.plan)

    @cached_property
    def _chosen_priors(self) -> ByFold:
        plan = self.task.plan
        if not len(self.task.learnable.outcomes):
            return np.zeros(plan.count)
        trial = Trial(self._hierarchy, plan, TrialRows.of(self._hierarchy, plan))
        return choose_priors(trial, has_edge=has_edge(self.task.loss), upper_priors=self._upper())

    def _priors(self) -> ByFold:
        """Each fold's prior, in the units of the fitter's weights."""
        given = self.task.recipe.prior
        if given is None:
            return self._chosen_priors
        return self._hierarchy.fitter.own_units(np.full(self.task.plan.count, given))

    def _upper(self) -> ByFold | None:
        """The `upper_priors`, in the units of the fitter's weights."""
        if self.upper_priors is None:
            return None
        return self._hierarchy.fitter.own_units(self.upper_priors)

    def _constants(self, values: Any, count: int) -> pl.Series:
        """The fitter's values of `count` cells, as users see them. With no rows, they are null."""
        outcomes = self.task.learnable.outcomes
        if len(outcomes):
            return self._hierarchy.fitter.constants(values)
        dtype = result_type(Verb.BEST, self.task.loss, outcomes.dtype)
        return pl.Series(dtype=dtype).clear(count)

    def _cell_constants(self, values: Any) -> pl.Series:
        """The constant of each cell of the last level."""
        outcomes = self.task.learnable.outcomes
        if len(outcomes) and outcomes.timed and not self.task.loss.definition.on_labels:
            return self._times(values)
        return self._constants(values, len(self._hierarchy.rows))

    def _times(self, seconds: ByCell) -> pl.Series:
        """Each cell's constant as a time, from its seconds since the earliest target.

        Those lose the last ticks of a much later group. So each is counted from a time of its own
        group, which makes it exact where all of the group's times are the same.
        """
        outcomes = self.task.learnable.outcomes
        cells = self._hierarchy.levels[-1].cells
        group_of_row = cells.group[self._hierarchy.rows.codes[:]]
        own_time = np.full(cells.groups, outcomes.origin)
        own_time[group_of_row] = outcomes.numbers
        own_seconds = temporal.seconds(own_time, outcomes.origin, outcomes.dtype)
        since_own_time = seconds - own_seconds[cells.group]
        return temporal.restore(since_own_time, own_time[cells.group], outcomes.dtype)
