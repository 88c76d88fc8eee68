"""The constants of label losses while they are blended: a share of each label, for each cell."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_const.baselines.nested.blending import Blend
from polars_const.catalogue import Loss
from polars_const.groups.codes import encode
from polars_const.groups.columns import Array, Column, Lazy, looked_up, offsets_of
from polars_const.groups.runs import Runs, in_blocks, joined
from polars_const.per_group.labels import LabelLoss
from polars_const.solvers.label_solvers import Chooser, ClassShares, Mode
from polars_const.solvers.tally import in_order, place_of, places_in
from polars_const.support.jit import frozen, kernel
from polars_const.support.threads import cached_property

# Blending gives every cell a share of each of its parent's labels.
MAX_SHARES = 50_000_000


@dataclass(frozen=True)
class Shares:
    """The share of each label in each cell.

    Attributes:
        labels: The loss, and the label of each code.
        tallies: A run for each cell: its labels' codes in order as `y`, and their shares as `w`.
    """

    labels: LabelLoss
    tallies: Runs

    @staticmethod
    def of_maps(loss: Loss, maps: pl.Series) -> "Shares":
        """From a map of label to share for each cell."""
        keys = maps.map.keys().explode(empty_as_null=False)
        shares = maps.map.values().explode(empty_as_null=False)
        labels, codes = LabelLoss.of(loss, *encode(keys))
        offsets = offsets_of(maps.map.len().to_numpy())
        return Shares(labels, in_order(Runs(offsets, codes, shares.to_numpy())))

    @cached_property
    def choice(self) -> Array:
        """The code of each cell's best label, under a loss whose constant is one label."""
        solver = self.labels.solver
        assert isinstance(solver, Chooser)
        found = self.tallies.solve(lambda block: [solver.choose(block)])
        return found[0] if found else np.empty(0, np.uint32)

    def losses(self, cell: Column, y: Column) -> Lazy:
        """The loss of each row, given its cell and the code of its label."""
        solver, tallies = self.labels.solver, self.tallies
        if isinstance(solver, Chooser):
            return Lazy(solver.costs, y, looked_up(self.choice, cell))
        assert isinstance(solver, ClassShares)
        both = tallies.solve(lambda block: [solver.own_losses(block), solver.absent_losses(block)])
        own, absent = both or np.empty((2, 0))

        def look_up(cell: Array, y: Array) -> Array:
            place = places_in(tallies, cell, y)
            return np.where(place < 0, absent[cell], own[place])

        return Lazy(look_up, cell, y)

    def blended(self, loss: Loss, above: "Shares", blend: Blend) -> "Shares":
        """Each cell's own shares, pulled toward those of its parent among `above`."""
        own, theirs, (z, rest) = self.tallies, above.tallies, blend.credibility()
        first, count = theirs.offsets[:-1], theirs.sizes
        if isinstance(self.labels.solver, Mode):
            # Of the labels that a cell lacks, only its parent's mode can win.
            first, count = places_in(theirs, np.arange(len(theirs)), above.choice), count * 0 + 1
        inherited = count[blend.parent] * (rest > 0)
        if (total := int(inherited.sum())) > MAX_SHARES:
            rule = f"blending takes at most {MAX_SHARES:,} shares (groups x folds x labels)"
            raise loss.error(f"{rule}, so use prior=0 or fewer keys", f"{total:,}")
        room, sizes = offsets_of(own.sizes + inherited), np.empty(len(own), np.int64)
        cells = tuple(map(frozen, (blend.parent, z, rest, first[blend.parent], inherited)))

        def mix(start: int, end: int) -> Sequence[Array]:
            size = room[end] - room[start]
            labels, shares = np.empty(size, np.uint32), np.empty(size)
            n = _mix(_arrays(own), _arrays(theirs), cells, start, end, sizes, labels, shares)
            return labels[:n], shares[:n]

        mixed = joined(in_blocks(room, mix))
        return Shares(self.labels, Runs(offsets_of(sizes), *mixed)) if mixed else self


def _arrays(tallies: Runs) -> tuple[Array, ...]:
    """The offsets, codes and shares of the tallies, as a kernel takes them."""
    return frozen(tallies.offsets), frozen(tallies.y), frozen(tallies.w)


@kernel
def _mix(
    own: tuple[Array, ...], above: tuple[Array, ...], cells: tuple[Array, ...],
    start: int, end: int, sizes: Array, labels: Array, shares: Array,
) -> int:  # fmt: skip
    """Write the blended tallies of the cells `start` to `end`, and give their total length.

    Each cell's labels are merged, in order, with the `inherited` labels of its parent that begin
    at `first`. `sizes` gets each cell's number of labels.
    """
    (offsets, codes, weights), (their_offsets, their_codes, their_weights) = own, above
    parent, z, rest, first, inherited = cells
    n = 0
    for cell in range(start, end):
        i, j, before = offsets[cell], first[cell], n
        own_end, their_end = offsets[cell + 1], j + inherited[cell]
        while i < own_end or j < their_end:
            ours = codes[i] if i < own_end else np.int64(2**32)
            theirs = their_codes[j] if j < their_end else np.int64(2**32)
            label, place = min(ours, theirs), j
            if ours < theirs:
                place = place_of(their_offsets, their_codes, parent[cell], int(label))
            share = rest[cell] * their_weights[place] if place >= 0 else 0.0
            share += z[cell] * weights[i] if ours == label else 0.0
            labels[n], shares[n] = label, share
            i, j, n = i + (ours == label), j + (theirs == label), n + (share > 0)
        sizes[cell] = n - before
    return n
