"""The one way to hold rows out: `Holdout` reads the tables, and gives `HeldOut` constants."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_const.baselines.crossed.terms import Crossing
from polars_const.baselines.held_out import HeldOut, Record
from polars_const.baselines.nested import priors
from polars_const.baselines.nested.fitters import fitter_for
from polars_const.baselines.nested.hierarchy import Hierarchy
from polars_const.catalogue import Loss
from polars_const.groups import temporal
from polars_const.groups.columns import Array
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import sizes_of
from polars_const.per_group.batch import Verb, result_type
from polars_const.splits.plans import Plan
from polars_const.splits.scheme import Scheme
from polars_const.splits.sides import Tables
from polars_const.tables.crossed import Crossed
from polars_const.tables.rows import By, Key, Outcomes, Rows, in_counted, listed_by

MAX_KEYS = 32  # a Baseline holds a table for each level, so its size grows with their square

Reader: TypeAlias = Callable[[list[Key]], Rows]  # reads one table's outcomes, and these keys


class Holdout:
    """Constants per `by` for new rows, which never saw those rows' targets.

    Args:
        new: Reads the rows that need constants. None stands for rows that are yet to come.
        train: Reads the training rows. With None, the new rows train one another.

    Attributes:
        rows: The new rows, or if there are none the training rows.
        training_rows: The training rows, or if there are none the new rows.
        by: The keys, with the edges of any bins fitted.
        crossed: Whether the keys cross, rather than nest.
        prior: The prior that was given, or None if each fold chooses its own.
    """

    def __init__(
        self, new: Reader | None, train: Reader | None, by: By, prior: priors.Prior, scheme: Scheme
    ) -> None:
        if len(keys := listed_by(by)) > MAX_KEYS:
            raise ValueError(f"by takes up to {MAX_KEYS} keys, got {len(keys)}")
        if scheme.forward and scheme.forward.cutoff is not None and not (new and train):
            raise ValueError("a cutoff needs train, the history, as in const.report(..., train=)")
        self.prior, self._scheme = priors.given(prior, bool(keys)), scheme
        self.crossed = isinstance(by, Crossed)
        if self.crossed and self.prior == 0:
            raise ValueError('crossed keys need a prior above 0, or "auto"')
        # Crossed effects need no folds for their priors.
        self._choosing = choosing = self.prior is None and not self.crossed
        rows = new and new([*keys, *scheme.columns(with_folds=train is None)])
        needed = scheme.train_columns(choosing) if new else scheme.columns(choosing)
        self._tables = tables = Tables(train and train([*keys, *needed]), rows)
        self.rows, self.training_rows = rows or tables.first, tables.first
        self.by = tuple(map(tables.first.fitted, keys))
        self._outcomes, self._used = tables.counted(both=scheme.trains_on_new_rows)
        self._fitter = cache(partial(fitter_for, outcomes=self._outcomes))

    def held_out(self, loss: Loss) -> HeldOut:
        """Each new row's constant under a loss."""
        keys = self._keys(self.by)
        plan = self._scheme.plan(self._tables, keys.codes, self._choosing)
        if self.crossed:
            crossing = Crossing(loss, self._outcomes, keys, self._used, self.by)
            record = self._record(loss, keys, plan)
            return crossing.held_out(plan, self.prior, self._tables.start, record)
        return self._fit(loss, keys, plan, self.prior)

    def with_key(self, base: HeldOut, key: Key) -> tuple[HeldOut, HeldOut]:
        """The constants per `by`, which `base` holds, and those with one more key, on equal folds.

        Only the new level chooses a prior, so a useless key takes nothing from `by`.
        """
        keys = self._keys([*self.by, key])
        plan = self._scheme.plan(self._tables, keys.codes, choosing=True)
        # Which clusters are kept together depends on the groups.
        if self._scheme.keeps_clusters(self._tables) and not np.array_equal(plan.fold, base.fold):
            base = self._fit(base.loss, self._keys(self.by), plan, self.prior)
        return base, self._fit(base.loss, keys, plan, None, base.priors if self.by else None)

    def _keys(self, by: Sequence[Key]) -> Keys:
        if self._tables.new and (y := self.rows.y) in map(str, by):
            raise ValueError(f"a key must not be the target, {y!r}: no row would be held out")
        return self._tables.keys(by)

    def _fit(
        self, loss: Loss, keys: Keys, plan: Plan, prior: float | None, settled: Array | None = None
    ) -> HeldOut:
        """Estimate each cell from its group's other folds, find the priors, and blend.

        `settled` holds each fold's prior for all levels but the last, if theirs are settled.
        """
        fitter, outcomes = self._fitter(loss), self._outcomes
        settled = None if settled is None else fitter.own_units(settled)
        hierarchy = Hierarchy(fitter, keys, self._used, plan)
        if prior is None and len(outcomes):
            estimates = hierarchy.estimates(plan.fitted_on)
            chosen = priors.choose(hierarchy, estimates, settled)
        else:
            estimates = hierarchy.estimates(plan.fitted_on & plan.predicted[:, None])
            chosen = fitter.own_units(np.full(plan.count, prior or 0.0))
        overall, values = estimates[0].values, hierarchy.blended(estimates, chosen, settled)[-1]
        if not len(outcomes):
            nulls = pl.Series(dtype=result_type(Verb.BEST, loss, outcomes.dtype))
            constants, overall = nulls.clear(len(hierarchy.rows)), nulls.clear(plan.count)
        elif outcomes.timed and not loss.definition.on_labels:
            constants, overall = _times(values, hierarchy, outcomes), fitter.constants(overall)
        else:
            constants, overall = fitter.constants(values), fitter.constants(overall)
        cell, known = hierarchy.cell[self._tables.start :], hierarchy.known_keys(estimates)
        in_sample = None if self._tables.train else hierarchy.in_sample
        record = self._record(loss, keys, plan)
        return record(cell, constants, known, overall, fitter.user_units(chosen), in_sample)

    def _record(self, loss: Loss, keys: Keys, plan: Plan) -> Record:
        """The part of a `HeldOut` that is the same for nested and crossed keys."""
        start, example = self._tables.start, self._tables.example(self.by)
        sizes = sizes_of(in_counted(self._used, len(self._outcomes), plan.fold), plan.count)
        fitted_rows = plan.fitted_on @ sizes.astype(float) * plan.predicted
        groups = Keys(keys.codes[start:], keys.branchings)
        return partial(HeldOut, loss, self.rows, groups, plan.fold[start:], fitted_rows, example)


def _times(seconds: Array, hierarchy: Hierarchy[Array], outcomes: Outcomes) -> pl.Series:
    """Each cell's constant as a time, from its seconds since the earliest target.

    Those lose the last ticks of a much later group. So each is counted from a time of its own
    group, which makes it exact where all of the group's times are the same.
    """
    group = hierarchy.levels[-1].cells.group
    origin = np.full(hierarchy.levels[-1].cells.groups, outcomes.origin)
    origin[group[hierarchy.rows.codes[:]]] = outcomes.numbers
    since = seconds - temporal.seconds(origin, outcomes.origin, outcomes.dtype)[group]
    return temporal.restore(since, origin[group], outcomes.dtype)
