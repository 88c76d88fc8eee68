"""The cells of groups, of their parents and so on up to all rows, and the blending between them."""

from collections.abc import Sequence
from typing import Generic

import numpy as np

from polars_const.baselines.cells import Cells
from polars_const.baselines.fitters import Estimates, Fitter, Values
from polars_const.baselines.rows import only
from polars_const.groups.codes import pairs
from polars_const.groups.columns import Array, Column, looked_up
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import Scattered


class Hierarchy(Generic[Values]):
    """Level d has the first d keys, so level 0 is all rows.

    Attributes:
        cell: Each row's cell in the last level. Rows that do not count have one too.
        parents: For each level but the first, the cell above each of its cells.
        own: The rows that count, by their cell in the last level.
    """

    def __init__(
        self,
        fitter: Fitter[Values],
        keys: Keys,
        used: Array | None,
        parts: Array | None = None,
        count: int = 1,
    ) -> None:
        self.fitter = fitter
        if parts is None:
            group = np.arange(keys.count, dtype=np.uint32)
            self.cell, part = keys.codes, np.zeros_like(group)
        else:
            self.cell, group, part = pairs(keys.codes, keys.count, parts, count)
        self.own = Scattered(only(used, self.cell), len(group), fitter.y, fitter.w, fitter.c)
        rows = self._summarised(self.own)
        self.levels = [Cells(fitter, group, part, keys.count, count, rows)]
        self.parents: list[Array] = []
        ancestor = np.arange(len(group), dtype=np.uint32)
        for depth in reversed(range(keys.depth)):
            above, groups = keys.branchings[depth].parent[group], keys.count_at(depth)
            parent, group, part = (
                pairs(above, groups, part, count)
                if parts is not None
                else (above, np.arange(groups, dtype=np.uint32), np.zeros(groups, np.uint32))
            )
            ancestor = parent[ancestor]
            codes: Column = (
                looked_up(parent, rows.codes)
                if fitter.summarises
                else looked_up(ancestor, self.own.codes)
            )
            rows = self._summarised(Scattered(codes, len(group), rows.y, rows.w, rows.c))
            self.levels.insert(0, Cells(fitter, group, part, groups, count, rows))
            self.parents.insert(0, parent)
        self.top = ancestor

    def _summarised(self, rows: Scattered) -> Scattered:
        return self.fitter.summary(rows) if self.fitter.summarises else rows

    def held_out(self, plan: Array) -> list[Estimates[Values]]:
        return [level.held_out(plan) for level in self.levels]

    def fitted(self, prior: float, levels: int | None = None) -> list[Values]:
        """The first levels from all their rows, blended by a prior in the user's units."""
        priors = [np.array([self.fitter.scaled(prior)])] * len(self.parents)
        return self.blended([level.whole() for level in self.levels[:levels]], priors)

    def blended(self, found: Sequence[Estimates[Values]], priors: Sequence[Array]) -> list[Values]:
        """Each level pulled toward the blended one above, by its prior for each part."""
        values = [found[0].values]
        for depth, (weight, own) in enumerate(found[1:]):
            z, rest = credibility(weight, priors[depth].take(self.levels[depth + 1].part))
            with np.errstate(all="ignore"):
                values.append(self.fitter.blend(own, values[-1], self.parents[depth], z, rest))
        return values


def credibility(weight: Array, prior: Array) -> tuple[Array, Array]:
    """Z = W / (W + prior) and 1 - Z, in forms that do not cancel. With no weight, Z is 0."""
    with np.errstate(all="ignore"):
        odds = np.fmax(weight / prior, 0)  # 0 / 0 is NaN, which fmax skips
        return 1 / (1 + 1 / odds), 1 / (1 + odds)
