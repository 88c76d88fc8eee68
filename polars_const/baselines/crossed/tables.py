"""A fitted model as a `CrossedBaseline`, which holds a table for each term."""

import math

import numpy as np
import polars as pl

from polars_const.baselines.baseline import CrossedBaseline
from polars_const.baselines.crossed.crossing import Model, TermEffects
from polars_const.baselines.crossed.keys import KnownValues, Places, key_columns, levels_of
from polars_const.baselines.crossed.scale import Scale
from polars_const.baselines.learner import Task
from polars_const.baselines.nested.tables import detached
from polars_const.groups.columns import ByFold, stored
from polars_const.groups.keys import key_name
from polars_const.tables.rows import only


def final_sources(task: Task) -> ByFold:
    """The mask of the folds that a `Baseline` is fitted on: the sources of the last fold."""
    return task.plan.fitted_on.members(task.plan.count - 1)


def as_baseline(task: Task, model: Model) -> CrossedBaseline:
    """The `Baseline` of a model that was fitted on the task's `final_sources`."""
    writer = _Writer(task)
    tables = [writer.of_intercept(model)]
    for place in range(task.groups.depth):
        tables.append(writer.of_key(place, model))
    for places, term in model.terms.items():
        if len(places) > 1:
            tables.append(writer.of_term(places, term).filter(pl.col("rows") > 0))
    train = task.split.train
    return CrossedBaseline(
        y=train.y,
        loss=task.loss,
        prior="auto" if task.recipe.prior is None else task.recipe.prior,
        by=task.by,
        offset=train.offset,
        tables=tuple(map(detached, tables)),
        bounds=writer.bounds(),
    )


class _Writer:
    """Makes tables of a term's keys, `term`, `rows`, `weight`, `effect`, `prior` and `constant`."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._scale = Scale(task)
        self._columns = key_columns(task.groups)
        self._bounds = self._scale.bounds(final_sources(task))
        rows = task.final_rows()
        group = stored(only(rows.used, task.groups.codes))
        self._rows = np.bincount(group, minlength=task.groups.count)
        self._weight = np.bincount(group, rows.counted.w, task.groups.count)

    def bounds(self) -> tuple[float, float] | None:
        """The range of the targets, with times in seconds since 1970."""
        if self._bounds is None:
            return None
        lowest, highest = self._bounds
        return lowest + self._scale.origin, highest + self._scale.origin

    def of_intercept(self, model: Model) -> pl.DataFrame:
        """The table of one row that holds the intercept, and the global constant as `constant`."""
        scale = self._scale
        effect = np.array([model.intercept + scale.origin])
        term = TermEffects(levels=levels_of(self._columns, ()), effects=effect, prior=0.0)
        overall = scale.numbers(np.array([model.overall]), self._bounds)
        table = self.of_term((), term)
        return table.with_columns(term=pl.lit("intercept"), constant=scale.constants(overall))

    def of_key(self, place: int, model: Model) -> pl.DataFrame:
        """The table of one key, which lists every known value even if the key has no effects."""
        places = (place,)
        levels = levels_of(self._columns, places)
        no_effects = TermEffects(levels=levels, effects=np.zeros(levels.count), prior=math.inf)
        table = self.of_term(places, model.terms.get(places, no_effects))
        known_values = KnownValues(self._task, self._columns[place])
        return table.filter(known_values.of_fold(self._task.plan.count - 1))

    def of_term(self, places: Places, term: TermEffects) -> pl.DataFrame:
        """A row for each of a term's levels, also for those that had no rows."""
        levels = term.levels
        keys = dict(zip(map(key_name, places), levels.columns(), strict=True))
        name = ":".join(str(self._task.by[place]) for place in places)
        constant_type = self._scale.constants(np.empty(0)).dtype
        return pl.DataFrame(height=levels.count).with_columns(
            **keys,
            term=pl.lit(name),
            rows=np.bincount(levels.codes, self._rows, levels.count).astype(np.int64),
            weight=np.bincount(levels.codes, self._weight, levels.count).astype(float),
            effect=term.effects,
            prior=float(term.prior),
            constant=pl.lit(None, constant_type),
        )
