"""Nested keys: each group is blended with its parent, which drops the last key, and so on up."""

from collections.abc import Sequence
from typing import Generic

import numpy as np
import polars as pl

from polars_const.baselines.nested.blending import Blend
from polars_const.baselines.nested.fitters import Fitter, Values
from polars_const.baselines.nested.levels import Estimates, level_of
from polars_const.groups.columns import Array, looked_up, stored
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import Scattered
from polars_const.splits.cells import Cells
from polars_const.splits.folds import one_fold
from polars_const.splits.plans import Plan, all_rows
from polars_const.tables.rows import in_counted


class Hierarchy(Generic[Values]):
    """The levels of some keys. Level d has the first d keys, so the cells of level 0 are the folds.

    The fitter holds the rows that `used` selects. Any rows after the end of that mask, or after
    the fitter's own if there is none, are only to be predicted.

    Attributes:
        cell: Each row's cell in the last level, also of rows that are not fitted on.
        rows: The fitter's rows, by their cell in the last level.
        levels: From level 0 to the last.
        parents: For each level from 1 on, the cell of the level above that holds each of its cells.
    """

    def __init__(self, fitter: Fitter[Values], keys: Keys, used: Array | None, plan: Plan) -> None:
        self.fitter, self.plan = fitter, plan
        self.cell, cells = Cells.of(keys.codes, keys.count, plan.fold, plan.count)
        fitted = in_counted(used, len(fitter.y), self.cell)
        self.rows = Scattered(fitted, len(cells), fitter.y, fitter.w, fitter.c)
        self.levels = [level_of(fitter, cells, self.rows)]
        self.parents: list[Array] = []
        for depth in reversed(range(keys.depth)):
            above = stored(looked_up(keys.branchings[depth].parent, cells.group))
            parent, cells = Cells.of(above, keys.count_at(depth), cells.fold, plan.count)
            self.levels.insert(0, self.levels[0].merged(parent, cells))
            self.parents.insert(0, parent)

    def estimates(self, fitted_on: Array) -> list[Estimates[Values]]:
        """Each level's unblended estimates, given the folds that each fold is fitted on."""
        return [level.estimates(fitted_on) for level in self.levels]

    def blended(
        self, estimates: Sequence[Estimates[Values]], priors: Array, settled: Array | None
    ) -> list[Values]:
        """Each level's values, pulled toward the blended ones of the level above.

        Args:
            priors: Each fold's prior, in the units of the fitter's weights.
            settled: The same for all levels but the last, if theirs are to differ.
        """
        values = [estimates[0].values]
        for own, parent, level in zip(estimates[1:], self.parents, self.levels[1:], strict=True):
            prior = priors if settled is None or own is estimates[-1] else settled
            blend = Blend(parent, own.weight, prior, level.cells.fold)
            with np.errstate(all="ignore"):
                values.append(self.fitter.blend(own.values, values[-1], blend))
        return values

    def known_keys(self, estimates: Sequence[Estimates[Values]]) -> Array:
        """For each cell of the last level, the deepest level that had rows to fit it on."""
        depth = np.zeros(len(estimates[0].weight), np.uint8)
        for own, parent in zip(estimates[1:], self.parents, strict=True):
            depth = depth.take(parent) + (own.weight > 0)
        return depth

    def in_sample(self, depth: int) -> pl.Series:
        """The best constant of each group of a level, on its rows in all folds."""
        return self.fitter.constants(self.levels[depth].in_sample())


def fitted_on_all(
    fitter: Fitter[Values], keys: Keys, used: Array | None, prior: float
) -> list[Values]:
    """The blended values of each level's groups, with no row held out."""
    hierarchy = Hierarchy(fitter, keys, used, all_rows(len(keys.codes)))
    estimates = hierarchy.estimates(hierarchy.plan.fitted_on)
    return hierarchy.blended(estimates, fitter.own_units(np.array([prior])), None)


def unblended(fitter: Fitter[Values], group: Array, count: int) -> Values:
    """The value of each of `count` groups from its own rows alone, given each row's group."""
    cells = Cells.of(group, count, one_fold(len(group)), 1)[1]
    rows = Scattered(group, count, fitter.y, fitter.w, fitter.c)
    return level_of(fitter, cells, rows).in_sample()
