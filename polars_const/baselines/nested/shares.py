"""The constants of label losses while they are blended: a share of each label, for each cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_const.baselines.nested.blending import Blend
from polars_const.catalogue import Loss
from polars_const.groups.codes import encode
from polars_const.groups.columns import (
    Array,
    ByCell,
    ByRow,
    Column,
    Lazy,
    Offsets,
    looked_up,
    offsets_of,
)
from polars_const.groups.runs import Runs, in_blocks, joined
from polars_const.per_group.labels import LabelLoss
from polars_const.solvers.label_solvers import Chooser, ClassShares, Mode
from polars_const.solvers.tally import in_order, place_of, places_in
from polars_const.support.jit import frozen, kernel
from polars_const.support.threads import cached_property

# Blending gives every cell a share of each of its parent's labels. This many take about 1 GB.
MAX_SHARES = 50_000_000
PAST_ALL_LABELS = 2**32  # a code that sorts after every label's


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
        tallies = Runs(offsets, y=codes, w=shares.to_numpy())
        return Shares(labels=labels, tallies=in_order(tallies))

    @cached_property
    def choice(self) -> ByCell:
        """The code of each cell's best label, under a loss whose constant is one label."""
        solver = self.labels.solver
        assert isinstance(solver, Chooser)
        if not len(self.tallies):
            return np.empty(0, np.uint32)
        [choice] = self.tallies.solve(lambda block: [solver.choose(block)])
        return choice

    def losses(self, cell: Column, label: Column) -> Lazy:
        """The loss of each row, given its cell and the code of its label."""
        solver = self.labels.solver
        if isinstance(solver, Chooser):
            return Lazy(solver.costs, label, looked_up(self.choice, cell))
        assert isinstance(solver, ClassShares)

        def solve(block: Runs) -> list[Array]:
            return [solver.own_losses(block), solver.absent_losses(block)]

        # The loss of each label that a cell has a share of, and each cell's loss for any other.
        listed_losses, absent_losses = self.tallies.solve(solve) or [np.empty(0), np.empty(0)]

        def look_up(cell: ByRow, label: ByRow) -> ByRow:
            place = places_in(self.tallies, cell, label)
            return np.where(place < 0, absent_losses[cell], listed_losses[place])

        return Lazy(look_up, cell, label)

    def blended(self, loss: Loss, above: "Shares", blend: Blend) -> "Shares":
        """Each cell's own shares, pulled toward those of its parent among `above`."""
        if not len(self.tallies):
            return self
        inheritance = above.inheritance(blend)
        inherited = int(inheritance.labels.sum())
        if inherited > MAX_SHARES:
            rule = f"blending takes at most {MAX_SHARES:,} shares (groups x folds x labels)"
            raise loss.error(f"{rule}, so use prior=0 or fewer keys", f"{inherited:,}")
        room = offsets_of(self.tallies.sizes + inheritance.labels)
        own = _Tallies.of(self.tallies)
        parents = _Tallies.of(above.tallies)

        def mix(first_cell: int, end_cell: int) -> Sequence[Array]:
            length = room[end_cell] - room[first_cell]
            mixed = _Tallies(
                offsets=np.zeros(end_cell - first_cell + 1, np.int64),
                codes=np.empty(length, np.uint32),
                shares=np.empty(length),
            )
            _mix(own, parents, inheritance, first_cell, mixed)
            filled = slice(mixed.offsets[-1])
            return np.diff(mixed.offsets), mixed.codes[filled], mixed.shares[filled]

        sizes, codes, shares = joined(in_blocks(room, mix))
        return Shares(labels=self.labels, tallies=Runs(offsets_of(sizes), y=codes, w=shares))

    def inheritance(self, blend: Blend) -> "_Inheritance":
        """What the cells of the level below take from these, which are their parents."""
        own_share, parent_share = blend.shares()
        first_label = self.tallies.offsets[:-1]
        labels = self.tallies.sizes
        if isinstance(self.labels.solver, Mode):
            # Of the labels that a cell lacks, only its parent's mode can win.
            first_label = places_in(self.tallies, np.arange(len(self.tallies)), self.choice)
            labels = np.ones_like(labels)
        return _Inheritance(
            parent=frozen(blend.parent),
            own_share=frozen(own_share),
            parent_share=frozen(parent_share),
            first_label=frozen(first_label[blend.parent]),
            labels=frozen(labels[blend.parent] * (parent_share > 0)),
        )


class _Tallies(NamedTuple):
    """For a kernel: the labels of cell i, and their shares, are at offsets[i]:offsets[i + 1]."""

    offsets: Offsets
    codes: Array
    shares: Array

    @staticmethod
    def of(runs: Runs) -> "_Tallies":
        return _Tallies(offsets=frozen(runs.offsets), codes=frozen(runs.y), shares=frozen(runs.w))


class _Inheritance(NamedTuple):
    """Each cell's parent, its Z and 1 - Z, and the run of its parent's labels that it gains."""

    parent: ByCell
    own_share: ByCell
    parent_share: ByCell
    first_label: ByCell
    labels: ByCell


@kernel
def _mix(
    own: _Tallies, parents: _Tallies, inheritance: _Inheritance, first_cell: int, mixed: _Tallies
) -> None:
    """Write the blended tallies of the cells from `first_cell` on.

    A cell's own labels and those that it inherits are both in order, and are merged as they go.
    """
    written = 0
    for index in range(len(mixed.offsets) - 1):
        cell = first_cell + index
        own_place = own.offsets[cell]
        own_end = own.offsets[cell + 1]
        parent_place = inheritance.first_label[cell]
        parent_end = parent_place + inheritance.labels[cell]
        while own_place < own_end or parent_place < parent_end:
            own_label = np.int64(PAST_ALL_LABELS)
            if own_place < own_end:
                own_label = np.int64(own.codes[own_place])
            parent_label = np.int64(PAST_ALL_LABELS)
            if parent_place < parent_end:
                parent_label = np.int64(parents.codes[parent_place])
            label = min(own_label, parent_label)
            place = parent_place
            if own_label < parent_label:  # the parent may still have it, outside those inherited
                place = place_of(
                    parents.offsets, parents.codes, inheritance.parent[cell], int(label)
                )
            share = 0.0
            if place >= 0:
                share = inheritance.parent_share[cell] * parents.shares[place]
            if own_label == label:
                share += inheritance.own_share[cell] * own.shares[own_place]
                own_place += 1
            if parent_label == label:
                parent_place += 1
            if share > 0:
                mixed.codes[written] = label
                mixed.shares[written] = share
                written += 1
        mixed.offsets[index + 1] = written
