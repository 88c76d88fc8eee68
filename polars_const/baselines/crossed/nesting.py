"""The keys of a crossed task nested in some order, and their constants written as effects."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from polars_const.baselines.crossed.crossing import Model, TermEffects
from polars_const.baselines.crossed.keys import Places, key_columns, levels_of, regrouped
from polars_const.baselines.crossed.scale import Scale
from polars_const.baselines.learner import Recipe, Task
from polars_const.baselines.nested.fitters import fitter_for
from polars_const.baselines.nested.hierarchy import fitted_on_all
from polars_const.baselines.nested.learner import NestedLearner
from polars_const.groups import temporal
from polars_const.groups.columns import Array
from polars_const.splits.split import Learnable


def nested_task(task: Task, nesting: Places) -> Task:
    """The task with the keys at these places nested, broadest first. With none, it has no keys."""
    by = tuple(task.by[place] for place in nesting)
    prior = task.recipe.prior
    recipe = Recipe.of([*by], "auto" if prior is None else prior)
    return replace(task, recipe=recipe, by=by, groups=regrouped(task.groups, nesting))


def nested_model(task: Task, nesting: Places) -> Model:
    """The constants that `fit` gives a `nested_task`, as effects of the crossed task's keys.

    Each level of the nesting is a term, whose effect is a group's constant less its parent's.
    """
    nested = nested_task(task, nesting)
    prior = NestedLearner(nested).final_prior()
    raw_by_depth = _raw_constants(nested, prior)
    [overall] = raw_by_depth[0]
    if prior == math.inf:
        return Model(overall=overall, intercept=overall, terms={})
    columns = key_columns(task.groups)
    terms = {}
    for depth, branching in enumerate(nested.groups.branchings, start=1):
        inherited = raw_by_depth[depth - 1][branching.parent]
        nested_effects = _differences(raw_by_depth[depth], inherited)
        # A term lists its keys in the order of `by`, so it numbers the same levels otherwise.
        nested_levels = levels_of(columns, nesting[:depth])
        places = tuple(sorted(nesting[:depth]))
        levels = levels_of(columns, places)
        effects = np.zeros(levels.count)
        effects[levels.codes] = nested_effects[nested_levels.codes]
        terms[places] = TermEffects(levels=levels, effects=effects, prior=prior)
    return Model(overall=overall, intercept=overall, terms=terms)


def _raw_constants(nested: Task, prior: float) -> list[Array]:
    """For each depth of a nested task, the raw constant of each of its groups."""
    rows = nested.final_rows()
    outcomes = rows.counted
    if outcomes.timed:  # as seconds since the earliest of all the training targets
        assert outcomes.numbers is not None
        origin = nested.learnable.outcomes.origin
        seconds = temporal.seconds(outcomes.numbers, origin, outcomes.dtype)
        outcomes = replace(outcomes, dtype=pl.Float64(), numbers=seconds)
    fitter = fitter_for(nested.loss, outcomes)
    learnable = Learnable(outcomes=outcomes, mask=rows.used)
    scale = Scale(nested)
    by_depth = fitted_on_all(fitter, nested.groups, learnable, prior)
    return [scale.raw(fitter.constants(values).to_numpy()) for values in by_depth]


def _differences(own: Array, inherited: Array) -> Array:
    """The difference of raw constants, or 0 where both are one infinity, as at a rate of 0."""
    with np.errstate(invalid="ignore"):
        return np.where(own == inherited, 0.0, own - inherited)
