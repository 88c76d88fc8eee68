"""Each group's best constant and least score, for a loss of any kind and a target of any type."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from polars_const.catalogue import Loss, flipped
from polars_const.groups import temporal
from polars_const.groups.columns import ByGroup, Lazy
from polars_const.groups.grouped import Grouped
from polars_const.groups.keys import Coded
from polars_const.per_group import numeric
from polars_const.per_group.labels import LabelLoss
from polars_const.support.threads import cached_property


class Optima:
    """Solves losses on groups, none of them empty, whose rows all count.

    Args:
        groups: The rows, with any offsets as `c`. Their `y` holds floats, or ticks if the target is
            a time. Label losses do not read it.
        dtype: The type of the user's target.
        labels: The target as codes, for label losses.
    """

    def __init__(self, groups: Grouped, dtype: pl.DataType, labels: Coded | None = None) -> None:
        self._groups = groups
        self._dtype = dtype
        self._labels = labels
        self._last_solved = groups

    @property
    def sizes(self) -> ByGroup:
        """Each group's number of rows."""
        return self._groups.sizes

    @property
    def total(self) -> ByGroup:
        """Each group's total weight. After `of`, it costs no further pass over the rows."""
        return self._last_solved.total

    @cached_property
    def origins(self) -> ByGroup | None:
        """For a target of times, each group's earliest tick. For any other target, None."""
        if not temporal.kind(self._dtype):
            return None
        earliest, _ = self._groups.in_runs().span
        return earliest

    @cached_property
    def numbers(self) -> Grouped:
        """The groups with y as floats.

        A time is the seconds since its own group's origin, which is exact wherever the others lie.
        """
        if self.origins is None:
            return self._groups
        runs = self._groups.in_runs()
        to_seconds = partial(temporal.seconds, dtype=self._dtype)
        return runs.having(y=Lazy(to_seconds, runs.y, runs.spread(self.origins)))

    def constants(self, values: ByGroup) -> pl.Series:
        """Constants on the scale of `numbers`, as users see them: a time is a time again."""
        if self.origins is None:
            return pl.Series(values)
        return temporal.restore(values, self.origins, self._dtype)

    def coded(self, loss: Loss) -> tuple[LabelLoss, Grouped]:
        """A label loss for this target, and the groups with that loss's codes as y."""
        assert self._labels is not None
        label_loss, codes = LabelLoss.of(loss, self._labels.codes, self._labels.values)
        return label_loss, self._groups.having(y=codes)

    def of(self, losses: Sequence[Loss]) -> list[tuple[pl.Series, ByGroup]]:
        """For each loss, the best constants, or with offsets the intercepts, and their scores."""
        of_numbers = [loss for loss in losses if not loss.definition.on_labels]
        found = self._of_numbers(of_numbers) if of_numbers else {}
        for loss in losses:
            if loss.definition.on_labels:
                found[loss] = self._of_labels(loss)
        return [found[loss] for loss in losses]

    def _of_numbers(self, losses: Sequence[Loss]) -> dict[Loss, tuple[pl.Series, ByGroup]]:
        self._last_solved = numeric.laid_out(losses[0], self.numbers)
        solved = numeric.bests(losses, self._last_solved, scored=True)
        found = {}
        for loss, (best, scores) in zip(losses, solved, strict=True):
            found[loss] = self.constants(best), scores
        return found

    def _of_labels(self, loss: Loss) -> tuple[pl.Series, ByGroup]:
        label_loss, groups = self.coded(loss)
        self._last_solved = label_loss.laid_out(groups)
        return label_loss.optimum(self._last_solved, shown=partial(flipped, loss))
