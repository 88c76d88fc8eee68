"""The cells of groups, of their parents and so on up to all rows, and the blending between them."""

from collections.abc import Iterable, Sequence
from typing import Generic

import numpy as np

from polars_const.baselines.holdout.blending import Pull
from polars_const.baselines.holdout.cells import cells_of
from polars_const.baselines.holdout.fitters import Estimates, Fitter, Values
from polars_const.baselines.holdout.levels import Grid
from polars_const.baselines.inputs.rows import only
from polars_const.groups.codes import pairs
from polars_const.groups.columns import Array, Lazy, looked_up, stored
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import Scattered


class Hierarchy(Generic[Values]):
    """Level d has the first d keys, so level 0 is all rows, and its cells are the parts.

    Attributes:
        group: Each row's group in the last level.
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
        self.fitter, self.group, self._branchings = fitter, keys.codes, keys.branchings
        self.cell, grid = _cells(keys.codes, keys.count, parts, count, fitter.summarises)
        self.own = Scattered(only(used, self.cell), len(grid.group), fitter.y, fitter.w, fitter.c)
        self.levels = [cells_of(fitter, grid, self.own)]
        self.parents: list[Array] = []
        for depth in reversed(range(keys.depth)):
            above = stored(looked_up(keys.branchings[depth].parent, grid.group))
            parent, grid = _cells(above, keys.count_at(depth), grid.part, count, False)
            self.levels.insert(0, self.levels[0].merged(parent, grid))
            self.parents.insert(0, parent)

    def held_out(self, plan: Array) -> list[Estimates[Values]]:
        return [level.held_out(plan) for level in self.levels]

    def fitted(self, prior: float, levels: int | None = None) -> list[Values]:
        """The groups of the first levels, from all parts. The prior is in the user's units."""
        found, priors = (
            [x.whole() for x in self.levels[:levels]],
            np.array([self.fitter.scaled(prior)]),
        )
        pulls = (
            Pull(parent, weight, priors, np.zeros(len(parent), np.uint32))
            for (parent, *_), (weight, _) in zip(self._branchings, found[1:], strict=False)
        )
        return self._downward(found, pulls)

    def blended(self, found: Sequence[Estimates[Values]], priors: Sequence[Array]) -> Values:
        """The cells of the last level, given each level's prior for each part."""
        each = zip(self.parents, found[1:], priors, self.levels[1:], strict=False)
        pulls = (
            Pull(parent, own.weight, prior, level.grid.part) for parent, own, prior, level in each
        )
        return self._downward(found, pulls)[-1]

    def _downward(self, found: Sequence[Estimates[Values]], pulls: Iterable[Pull]) -> list[Values]:
        """Each level pulled toward the blended one above."""
        values = [found[0].values]
        with np.errstate(all="ignore"):
            for own, pull in zip(found[1:], pulls, strict=True):
                values.append(self.fitter.blend(own.values, values[-1], pull))
        return values


def _cells(
    group: Array, groups: int, part: Array | None, parts: int, cheap: bool
) -> tuple[Array, Grid]:
    """The cell of each row. Where empty cells are `cheap`, finding them is not worth a pass."""
    if part is None or parts == 1:
        return group, Grid.full(groups, 1)
    if groups == 1:
        return part, Grid.full(1, parts)
    if cheap and 2 * groups * parts < len(group):
        every = Lazy(lambda group, part: group * np.uint32(parts) + part, group, part)
        return stored(every), Grid.full(groups, parts)
    cell, group, part = pairs(group, groups, part, parts)
    return cell, Grid(group, part, groups, parts)
