"""The levels of nested keys. A group's parent drops the last key, and so on up to all rows."""

from collections.abc import Sequence
from typing import Generic

import numpy as np
import polars as pl

from polars_const.baselines.nested.blending import Blend
from polars_const.baselines.nested.fitters import Fitter, Values
from polars_const.baselines.nested.levels import Estimates, level_of
from polars_const.groups.columns import ByCell, ByFold, ByRow, looked_up, stored
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import Scattered
from polars_const.splits.cells import Cells
from polars_const.splits.fold_sets import FoldSets
from polars_const.splits.folds import one_fold
from polars_const.splits.plans import Plan, all_rows
from polars_const.splits.split import Learnable


class Hierarchy(Generic[Values]):
    """The cells of every level. Level d has the first d keys, so the cells of level 0 are folds.

    The fitter holds the learnable rows. It serves any plan that has the same folds as `plan`.

    Attributes:
        cell: The cell in the last level of each of all the rows.
        rows: The learnable rows, by their cell in the last level.
        levels: From level 0 to the last.
        parents: For each level from 1 on, the cell of the level above that holds each of its cells.
    """

    def __init__(
        self, fitter: Fitter[Values], keys: Keys, learnable: Learnable, plan: Plan
    ) -> None:
        self.fitter = fitter
        self.cell, cells = Cells.of(keys.codes, keys.count, plan.fold, plan.count)
        learnable_cell = learnable.select(self.cell)
        self.rows = Scattered(learnable_cell, len(cells), y=fitter.y, w=fitter.w, c=fitter.c)
        self.levels = [level_of(fitter, cells, self.rows)]
        self.parents: list[ByCell] = []
        for depth in reversed(range(keys.depth)):
            parent_group = stored(looked_up(keys.branchings[depth].parent, cells.group))
            parent, cells = Cells.of(parent_group, keys.count_at(depth), cells.fold, plan.count)
            self.levels.insert(0, self.levels[0].merged(parent, cells))
            self.parents.insert(0, parent)
        self._latest: tuple[FoldSets, list[Estimates[Values]]] | None = None

    def estimates(self, fitted_on: FoldSets) -> list[Estimates[Values]]:
        """Each level's unblended estimates, given the folds that each fold is fitted on.

        The latest are kept: going forward in time, those that choose the prior also predict.
        """
        if self._latest is not None:
            latest_sets, latest_estimates = self._latest
            if latest_sets.equals(fitted_on):
                return latest_estimates
        estimates = [level.estimates(fitted_on) for level in self.levels]
        self._latest = fitted_on, estimates
        return estimates

    def blended(
        self,
        estimates: Sequence[Estimates[Values]],
        priors: ByFold,
        upper_priors: ByFold | None = None,
    ) -> list[Values]:
        """Each level's values, pulled toward the blended ones of the level above.

        Args:
            priors: Each fold's prior, in the units of the fitter's weights.
            upper_priors: The same for all levels but the last, if theirs are to differ.
        """
        values = [estimates[0].values]
        last_depth = len(self.parents)
        for depth, parent in enumerate(self.parents, start=1):
            level_priors = priors if upper_priors is None or depth == last_depth else upper_priors
            blend = Blend(
                parent=parent,
                weight=estimates[depth].weight,
                priors=level_priors,
                fold=self.levels[depth].cells.fold,
            )
            with np.errstate(all="ignore"):
                values.append(self.fitter.blend(estimates[depth].values, values[-1], blend))
        return values

    def known_keys(self, estimates: Sequence[Estimates[Values]], past: ByFold | None) -> ByCell:
        """For each cell of the last level, the deepest level at which its group had been seen.

        A group that only a window hides has been seen, if it has rows in the fold's `past`.
        """
        deepest = np.zeros(len(estimates[0].weight), np.uint8)
        for depth, parent in enumerate(self.parents, start=1):
            is_seen = estimates[depth].weight > 0
            if past is not None and not is_seen.all():
                is_seen |= self._has_rows_in_past(depth, past)
            deepest = deepest.take(parent) + is_seen
        return deepest

    def _has_rows_in_past(self, depth: int, past: ByFold) -> ByCell:
        """For each cell of a level, whether its group has rows in the first `past` folds."""
        level = self.levels[depth]
        cells = level.cells
        has_rows = level.rows.sizes > 0
        first_fold = np.full(cells.groups, cells.folds, np.uint32)
        np.minimum.at(first_fold, cells.group[has_rows], cells.fold[has_rows])
        return np.asarray(first_fold[cells.group] < past[cells.fold])

    def in_sample(self, depth: int) -> pl.Series:
        """The best constant of each group of a level, on its rows in all folds."""
        return self.fitter.constants(self.levels[depth].in_sample())


def fitted_on_all(
    fitter: Fitter[Values], keys: Keys, learnable: Learnable, prior: float
) -> list[Values]:
    """The blended values of each level's groups, with no row held out."""
    plan = all_rows(len(keys.codes))
    hierarchy = Hierarchy(fitter, keys, learnable, plan)
    priors = fitter.own_units(np.array([prior]))
    return hierarchy.blended(hierarchy.estimates(plan.fitted_on), priors)


def unblended(fitter: Fitter[Values], group: ByRow, count: int) -> Values:
    """The value of each of `count` groups from its own rows alone, given each row's group."""
    _, cells = Cells.of(group, count, one_fold(len(group)), 1)
    rows = Scattered(group, count, y=fitter.y, w=fitter.w, c=fitter.c)
    return level_of(fitter, cells, rows).in_sample()
