"""The verbs for label losses, on groups whose y are codes. No group may be empty.

Results are indexed by group. `shown` turns each row loss into the row's score, which differs only
for `accuracy`. Taking 1 minus the mean afterwards would lose the digits of an accuracy near 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_const.catalogue import Loss, OfLabels
from polars_const.groups.columns import Array, Term, offsets_of
from polars_const.groups.grouped import Grouped
from polars_const.groups.runs import Runs
from polars_const.solvers.label_solvers import Chooser, ClassShares, LabelSolver
from polars_const.solvers.tally import in_order, shares_of, tally


@dataclass(frozen=True)
class LabelLoss:
    """A label loss, for one column's codes. `values` holds the label of each code, in order."""

    solver: LabelSolver
    values: pl.Series

    @staticmethod
    def of(loss: Loss, codes: Array, seen: pl.Series) -> tuple["LabelLoss", Array]:
        """The loss for a column of `codes`, whose labels are `seen`, and the codes that it takes.

        They differ from those given if the loss has labels of its own, as `cost` does.
        """
        solver, codes, values = defined(loss).solver.coded(loss.name, codes, seen)
        return LabelLoss(solver, values), codes

    def best(self, groups: Grouped) -> pl.Series:
        """The best label, or for class shares a map from each label to its share."""
        return self._constants(self._solve(groups, self._best))

    def least(self, groups: Grouped, shown: Term) -> Array:
        """The score of the best constant."""
        return self._solve(groups, lambda tallies: self._optimum(tallies, shown)[:1])[0]

    def optimum(self, groups: Grouped, shown: Term) -> tuple[pl.Series, Array]:
        """`best` and `least` together."""

        def both(tallies: Runs) -> Sequence[Array]:
            least, *choice = self._optimum(tallies, shown)
            return [least, *(choice or self._best(tallies))]

        least, *constants = self._solve(groups, both)
        return self._constants(constants), least

    def as_maps(self, offsets: Array, codes: Array, values: Array) -> pl.Series:
        """For each run, a map from the labels of its codes to its values."""
        group = np.repeat(np.arange(len(offsets) - 1, dtype=np.uint32), np.diff(offsets))
        pairs = pl.DataFrame({"key": self.values.gather(codes), "value": values}).to_struct("pair")
        lists = pairs.to_frame().group_by(pl.Series(group).set_sorted(), maintain_order=True)
        return lists.agg("pair")["pair"].list.to_map()

    def _solve(self, groups: Grouped, work: Callable[[Runs], Sequence[Array]]) -> list[Array]:
        """The arrays that `work` gives for the tallies of the groups."""
        count = len(self.values)
        return groups.in_runs().solve(lambda block: work(tally(block, count)), count)

    def _best(self, tallies: Runs) -> Sequence[Array]:
        """For `_constants`: the chosen codes, or the size, codes and shares of each map."""
        if isinstance(self.solver, Chooser):
            return [self.solver.choose(tallies)]
        ordered = in_order(tallies)
        return [ordered.sizes, ordered.y, shares_of(ordered)]

    def _constants(self, found: Sequence[Array]) -> pl.Series:
        if isinstance(self.solver, Chooser):
            return self.values.gather(found[0])
        sizes, codes, shares = found
        return self.as_maps(offsets_of(sizes), codes, shares)

    def _optimum(self, tallies: Runs, shown: Term) -> list[Array]:
        """The least score, and then the best label if the constant is one."""
        if isinstance(self.solver, ClassShares):
            return [tallies.average(self.solver.own_losses(tallies))]
        assert isinstance(self.solver, Chooser)
        choice = self.solver.choose(tallies)
        losses = self.solver.costs(tallies.y, tallies.spread(choice))
        return [tallies.mean(shown, losses), choice]


def defined(loss: Loss) -> OfLabels:
    """The definition of a loss that is known to be of labels."""
    definition = loss.definition
    assert isinstance(definition, OfLabels)
    return definition


def centred_logs(shares: pl.Series) -> pl.Series:
    """The intercepts of maps of shares: their logs, less the mean of those."""
    logs = pl.element().struct.field("value").log()
    entries = shares.alias("map").map.entries()
    centred = pl.element().struct.with_fields(value=logs - logs.mean())
    return entries.list.eval(centred).list.to_map()
