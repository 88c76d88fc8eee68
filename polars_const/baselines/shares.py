"""The constants of label losses while they are blended: a share of each label, for each cell."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polars_const.catalogue import Loss
from polars_const.groups.columns import Array, offsets_of
from polars_const.groups.runs import Groups
from polars_const.groups.scattered import Scattered
from polars_const.solvers.label_solvers import Chooser, ClassShares, Mode
from polars_const.solvers.labels import Labels
from polars_const.solvers.tally import in_order, places_in, tally, weights_of

# Blending gives every cell a share of each of its parent's labels.
MAX_SHARES = 50_000_000


@dataclass(frozen=True)
class Shares:
    """A run of labels for each cell, whose weights are their shares."""

    labels: Labels
    tallies: Groups

    @cached_property
    def ordered(self) -> Groups:
        return in_order(self.tallies)

    @cached_property
    def choice(self) -> Array:
        solver = self.labels.solver
        assert isinstance(solver, Chooser)
        return self.tallies.solve(lambda block: [solver.choose(block)])[0]

    def losses(self, cell: Array, y: Array) -> Array:
        """The loss of each label under the constant of its cell."""
        solver = self.labels.solver
        if isinstance(solver, Chooser):
            return solver.costs(y, self.choice[cell])
        own, absent = self._losses
        place = places_in(self.ordered, cell, y)
        return np.where(place < 0, absent[cell], own[place])

    @cached_property
    def _losses(self) -> tuple[Array, Array]:
        solver = self.labels.solver
        assert isinstance(solver, ClassShares)
        with np.errstate(all="ignore"):
            return solver.own_losses(self.ordered), solver.absent_losses(self.ordered)

    def blended(
        self, loss: Loss, above: "Shares", parent: Array, z: Array, rest: Array
    ) -> "Shares":
        """`z` of each cell's own shares, and `rest` of those of its `parent` among `above`."""
        cells = np.arange(len(parent), dtype=np.uint32)
        own_cell, own = self.tallies.spread(cells), self.tallies
        heir, place = self._inherited(loss, above, parent, cells[rest > 0])
        # Inherited labels come first, and in order, which a tally then keeps.
        cell = np.concatenate((heir, own_cell))
        label = np.concatenate((above.ordered.y[place], own.y))
        given = weights_of(above.ordered)[place] * rest[heir]
        share = np.concatenate((given, weights_of(own) * z[own_cell]))
        some = np.flatnonzero(share)
        mixed = Scattered(cell[some], len(cells), label[some], share[some]).in_runs()
        return Shares(self.labels, tally(mixed, len(self.labels.values)) if len(cells) else own)

    def _inherited(
        self, loss: Loss, above: "Shares", parent: Array, heirs: Array
    ) -> tuple[Array, Array]:
        """Pairs of a cell and the place of a share that it inherits."""
        if isinstance(self.labels.solver, Mode):
            # Of the labels that a cell lacks, only its parent's mode can win.
            cell = self.tallies.spread(np.arange(len(parent), dtype=np.uint32))
            mode = above.choice[parent]
            other = np.flatnonzero(self.tallies.y != mode[cell])
            cell = np.concatenate((heirs, cell[other]))
            label = np.concatenate((mode[heirs], self.tallies.y[other]))
            place = places_in(above.ordered, parent[cell], label)
            return cell[place >= 0], place[place >= 0]
        sizes = above.ordered.sizes[parent[heirs]]
        if (count := int(sizes.sum())) > MAX_SHARES:
            rule = f"blending takes at most {MAX_SHARES:,} shares (groups x folds x labels)"
            raise loss.error(f"{rule}, so use prior=0 or fewer keys", f"{count:,}")
        shift = above.ordered.offsets[parent[heirs]] - offsets_of(sizes)[:-1]
        return np.repeat(heirs, sizes), np.arange(count) + np.repeat(shift, sizes)
