"""Nested keys as a rival of the crossed model, whose constants are then written as effects."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from polars_const.baselines.baseline import CrossedBaseline
from polars_const.baselines.crossed.crossing import Model, TermEffects
from polars_const.baselines.crossed.keys import Places, key_columns, levels_of, regrouped
from polars_const.baselines.crossed.scale import Scale
from polars_const.baselines.crossed.scores import Scorer, row_predictions
from polars_const.baselines.crossed.tables import as_baseline
from polars_const.baselines.learner import Recipe, Task
from polars_const.baselines.nested.fitters import fitter_for
from polars_const.baselines.nested.hierarchy import fitted_on_all
from polars_const.baselines.nested.learner import NestedLearner
from polars_const.groups import temporal
from polars_const.groups.columns import Array, ByFold, ByRow
from polars_const.splits.split import Learnable
from polars_const.support.threads import cached_property


def nested_task(task: Task, places: Places) -> Task:
    """The task with the keys at these places nested, broadest first."""
    by = tuple(task.by[place] for place in places)
    prior = task.recipe.prior
    recipe = Recipe.of([*by], "auto" if prior is None else prior)
    return replace(task, recipe=recipe, by=by, groups=regrouped(task.groups, places))


class NestedRival(NestedLearner):
    """Some keys of a crossed task, nested in the order of their places.

    With no places, it is the global constant.
    """

    def __init__(self, task: Task, places: Places) -> None:
        super().__init__(nested_task(task, places))
        self._crossed_task = task
        self._places = places

    def validation_losses(self) -> ByFold:
        # The losses that chose the prior will not do: they may leave out a part that all share.
        return Scorer(self.task).losses(self.held_out)

    @cached_property
    def held_out(self) -> list[ByRow]:
        """The predictions of the learnable rows in each validation."""
        hierarchy = self._hierarchy
        priors = self._priors()
        predictions = []
        for validation in self.task.plan.validations:
            estimates = hierarchy.estimates(validation.fitted_on)
            *_, of_cells = hierarchy.blended(estimates, priors[validation.serves])
            constants = hierarchy.fitter.constants(of_cells)
            predictions.append(row_predictions(self.task, constants, hierarchy.cell))
        return predictions

    def fit(self) -> CrossedBaseline:
        """Each level of the nesting is a term, whose effect is its constant less its parent's."""
        prior = self.final_prior()
        raw_by_depth = self._raw_constants(prior)
        [overall] = raw_by_depth[0]
        columns = key_columns(self._crossed_task.groups)
        terms = {}
        depths_with_effects = len(self._places) if prior < math.inf else 0
        for depth in range(1, depths_with_effects + 1):
            parent = self.task.groups.branchings[depth - 1].parent
            nested_effects = _differences(raw_by_depth[depth], raw_by_depth[depth - 1][parent])
            # A term lists its keys in the order of `by`, so it numbers the same levels otherwise.
            nested_levels = levels_of(columns, self._places[:depth])
            places = tuple(sorted(self._places[:depth]))
            levels = levels_of(columns, places)
            effects = np.zeros(levels.count)
            effects[levels.codes] = nested_effects[nested_levels.codes]
            terms[places] = TermEffects(levels=levels, effects=effects, prior=prior)
        model = Model(overall=overall, intercept=overall, terms=terms)
        return as_baseline(self._crossed_task, model)

    def _raw_constants(self, prior: float) -> list[Array]:
        """For each depth of the nesting, the raw constant of each of its groups."""
        rows = self.task.final_rows()
        outcomes = rows.counted
        if outcomes.timed:  # as seconds since the earliest of all the training targets
            origin = self.task.learnable.outcomes.origin
            assert outcomes.numbers is not None
            seconds = temporal.seconds(outcomes.numbers, origin, outcomes.dtype)
            outcomes = replace(outcomes, dtype=pl.Float64(), numbers=seconds)
        fitter = fitter_for(self.task.loss, outcomes)
        learnable = Learnable(outcomes=outcomes, mask=rows.used)
        scale = Scale(self.task)
        by_depth = fitted_on_all(fitter, self.task.groups, learnable, prior)
        return [scale.raw(fitter.constants(values).to_numpy()) for values in by_depth]


def _differences(own: Array, inherited: Array) -> Array:
    """The difference of raw constants, or 0 where both are one infinity, as at a rate of 0."""
    with np.errstate(invalid="ignore"):
        return np.where(own == inherited, 0.0, own - inherited)
