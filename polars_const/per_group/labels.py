"""The verbs for label losses, on groups whose y are codes. No group may be empty.

`shown` turns each row's loss into the row's score. The two differ only for `accuracy`, whose score
is 1 less the loss. Taking 1 less the mean loss afterwards would lose the digits of a score near 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_const.catalogue import Loss, OfLabels
from polars_const.groups.columns import Array, ByGroup, ByRow, Offsets, RowFunction, offsets_of
from polars_const.groups.grouped import Grouped
from polars_const.groups.runs import Runs
from polars_const.solvers.label_solvers import Chooser, ClassShares, LabelSolver
from polars_const.solvers.tally import in_order, ready_to_tally, shares_of, tally


@dataclass(frozen=True)
class LabelLoss:
    """A label loss, for one column's codes. `values` holds the label of each code, in order."""

    solver: LabelSolver
    values: pl.Series

    @staticmethod
    def of(loss: Loss, codes: ByRow, seen: pl.Series) -> tuple["LabelLoss", ByRow]:
        """The loss for a column of `codes`, whose labels are `seen`, and the codes that it takes.

        Those codes differ from the ones given if the loss has labels of its own, as `cost` does.
        """
        solver, codes, values = defined(loss).solver.coded(loss.name, codes, seen)
        return LabelLoss(solver=solver, values=values), codes

    def laid_out(self, groups: Grouped) -> Runs:
        """The groups in the layout that is solved. Its rows may have been merged by label."""
        return ready_to_tally(groups, len(self.values))

    def best(self, groups: Grouped) -> pl.Series:
        """Each group's best label or, for class shares, a map from each label to its share."""
        return self._decoded(self._solve(groups, self._constants))

    def least(self, groups: Grouped, shown: RowFunction) -> ByGroup:
        """The score of each group's best constant."""

        def score(tallies: Runs) -> list[ByGroup]:
            if isinstance(self.solver, ClassShares):
                return [self._score_of_shares(tallies)]
            [choice] = self._constants(tallies)
            return [self._score_of_choice(tallies, choice, shown)]

        [scores] = self._solve(groups, score)
        return scores

    def optimum(self, groups: Grouped, shown: RowFunction) -> tuple[pl.Series, ByGroup]:
        """`best` and `least` together, from one tally."""

        def score_and_constants(tallies: Runs) -> list[Array]:
            constants = self._constants(tallies)
            if isinstance(self.solver, ClassShares):
                return [self._score_of_shares(tallies), *constants]
            [choice] = constants
            return [self._score_of_choice(tallies, choice, shown), choice]

        scores, *constants = self._solve(groups, score_and_constants)
        return self._decoded(constants), scores

    def as_maps(self, offsets: Offsets, codes: ByRow, values: ByRow) -> pl.Series:
        """For each run, a map from the labels of its codes to its values."""
        sizes = np.diff(offsets)
        run_of_entry = np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)
        entries = pl.DataFrame({"key": self.values.gather(codes), "value": values})
        entries = entries.to_struct("entry").to_frame()
        by_run = entries.group_by(pl.Series(run_of_entry).set_sorted(), maintain_order=True)
        return by_run.agg("entry")["entry"].list.to_map()

    def _solve(self, groups: Grouped, work: Callable[[Runs], Sequence[Array]]) -> list[Array]:
        """The arrays that `work` gives for the tallies of the groups."""
        label_count = len(self.values)

        def on_block(block: Runs) -> Sequence[Array]:
            return work(tally(block, label_count))

        # Each block clears a table of all the labels, so it should have at least that many rows.
        return self.laid_out(groups).solve(on_block, rows=label_count)

    def _constants(self, tallies: Runs) -> list[Array]:
        """The best constants as arrays: the chosen codes, or each map's size, codes and shares."""
        if isinstance(self.solver, Chooser):
            return [self.solver.choose(tallies)]
        ordered = in_order(tallies)
        return [ordered.sizes, ordered.y, shares_of(ordered)]

    def _decoded(self, constants: Sequence[Array]) -> pl.Series:
        """The arrays of `_constants`, as labels or maps."""
        if isinstance(self.solver, Chooser):
            [choice] = constants
            return self.values.gather(choice)
        sizes, codes, shares = constants
        return self.as_maps(offsets_of(sizes), codes, shares)

    def _score_of_shares(self, tallies: Runs) -> ByGroup:
        assert isinstance(self.solver, ClassShares)
        return tallies.average(self.solver.own_losses(tallies))

    def _score_of_choice(self, tallies: Runs, choice: ByGroup, shown: RowFunction) -> ByGroup:
        assert isinstance(self.solver, Chooser)
        losses = self.solver.costs(tallies.y, tallies.spread(choice))
        return tallies.mean(shown, losses)


def defined(loss: Loss) -> OfLabels:
    """The definition of a loss that is known to be of labels."""
    definition = loss.definition
    assert isinstance(definition, OfLabels)
    return definition


def centred_logs(shares: pl.Series) -> pl.Series:
    """The intercepts of maps of shares: the log of each share, less the mean log of its map."""
    logs = pl.element().struct.field("value").log()
    centred = pl.element().struct.with_fields(value=logs - logs.mean())
    entries = shares.alias("map").map.entries()
    return entries.list.eval(centred).list.to_map()
