"""Each group's best constant and least score, for a loss of any kind and a target of any type."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from polars_const.catalogue import Loss, flipped
from polars_const.groups import temporal
from polars_const.groups.columns import Array, Lazy
from polars_const.groups.grouped import Grouped
from polars_const.groups.keys import Coded
from polars_const.per_group import numeric
from polars_const.per_group.labels import LabelLoss
from polars_const.support.threads import cached_property


class Optima:
    """Solves losses on groups, none of them empty, whose rows all count. Results are by group.

    Args:
        groups: The rows, with any offsets as `c`. Their `y` holds floats, or ticks if the target is
            a time. Label losses do not read it.
        dtype: The type of the user's target.
        labels: The target as codes, for label losses.
    """

    def __init__(self, groups: Grouped, dtype: pl.DataType, labels: Coded | None = None) -> None:
        self._groups, self._dtype, self._labels = groups, dtype, labels
        self.solved = groups  # as `of` last laid them out, so that their sizes cost no second sort

    @cached_property
    def origins(self) -> Array | None:
        """For a target of times, each group's earliest tick."""
        return self._groups.in_runs().span[0] if temporal.kind(self._dtype) else None

    @cached_property
    def numbers(self) -> Grouped:
        """The groups with y as floats.

        A time is the seconds since its own group's origin, which is exact wherever the others lie.
        """
        if self.origins is None:
            return self._groups
        runs, seconds = self._groups.in_runs(), partial(temporal.seconds, dtype=self._dtype)
        return runs.having(y=Lazy(seconds, runs.y, runs.spread(self.origins)))

    def constants(self, c: Array) -> pl.Series:
        """Constants on the scale of `numbers`, as users see them: a time is a time again."""
        if self.origins is None:
            return pl.Series(c)
        return temporal.restore(c, self.origins, self._dtype)

    def coded(self, loss: Loss) -> tuple[LabelLoss, Grouped]:
        """A label loss for this target, and the groups with that loss's codes as y."""
        assert self._labels is not None
        label_loss, codes = LabelLoss.of(loss, *self._labels)
        return label_loss, self._groups if codes is self._groups.y else self._groups.having(y=codes)

    def of(self, losses: Sequence[Loss]) -> list[tuple[pl.Series, Array]]:
        """For each loss, the best constants, or with offsets the intercepts, and their scores."""
        found = {}
        if of_numbers := [loss for loss in losses if not loss.definition.on_labels]:
            self.solved = numeric.laid_out(of_numbers[0], self.numbers)
            each = zip(of_numbers, numeric.bests(of_numbers, self.solved, True), strict=True)
            found = {loss: (self.constants(c), score) for loss, (c, score) in each}
        for loss in (loss for loss in losses if loss.definition.on_labels):
            label_loss, groups = self.coded(loss)
            self.solved = groups.in_runs()
            found[loss] = label_loss.optimum(self.solved, partial(flipped, loss))
        return [found[loss] for loss in losses]
