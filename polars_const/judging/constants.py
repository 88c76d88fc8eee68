"""The constants that a model is measured against, as predictions of the scored rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_const.baselines.held_out import HeldOut
from polars_const.baselines.nested.fitters import fitter_for
from polars_const.baselines.nested.hierarchy import unblended
from polars_const.baselines.scoring import to_score
from polars_const.groups.columns import Column, pieces, scratch
from polars_const.groups.keys import Keys
from polars_const.judging.scope import Scope
from polars_const.judging.scored import Prediction
from polars_const.support.threads import cached_property, in_threads
from polars_const.tables.rows import only


@dataclass(frozen=True, kw_only=True)
class ConstantPredictions:
    """Four kinds of constant for the scored rows of a scope.

    Attributes:
        by_level: The held-out constants under the loss, or under each level of a set of quantiles.
    """

    scope: Scope
    by_level: Sequence[HeldOut]

    @cached_property
    def per_group(self) -> Prediction:
        """The held-out constants per `by`."""
        scope = self.scope
        return _uncrossed([held.to_score(scope.scored, scope.outcomes) for held in self.by_level])

    @cached_property
    def overall(self) -> Prediction:
        """The held-out global constant."""
        columns = []
        for held in self.by_level:
            fold = only(self.scope.scored, held.folds.of_row)
            columns.append(to_score(held.loss, held.constants.overall, fold, self.scope.outcomes))
        return _uncrossed(columns)

    def oracle(self) -> Prediction:
        """Each group's best constant on the scored rows themselves."""
        return [self._in_sample(held, held.groups) for held in self.by_level]

    def hindsight(self) -> Prediction:
        """The one best constant for all the scored rows."""
        return [self._in_sample(held, held.rows.keys([])) for held in self.by_level]

    def _in_sample(self, held: HeldOut, groups: Keys) -> Column:
        outcomes = self.scope.outcomes
        if not len(outcomes):
            return np.empty(0)
        groups = groups.only(self.scope.scored)
        constants: pl.Series
        if held.constants.in_sample and self.scope.scores_all_that_count:
            constants = held.constants.in_sample(groups.depth)
        else:
            fitter = fitter_for(held.loss, outcomes)
            constants = fitter.constants(unblended(fitter, groups.codes, groups.count))
        if groups.count == 1 and outcomes.offset is None and not held.loss.definition.on_labels:
            # Every row has the same float, so none needs to look it up.
            every_row = to_score(held.loss, constants, groups.codes, outcomes)
            return np.broadcast_to(every_row[:1], len(outcomes))
        return to_score(held.loss, constants, groups.codes, outcomes)


def _uncrossed(by_level: Sequence[Column]) -> Prediction:
    """Each row's quantiles in rising order.

    Each level has a prior and a window of its own, so a lower level's constant can lie above a
    higher one's. Sorting them never raises the row's mean pinball loss.
    """
    if len(by_level) == 1:
        return by_level
    height = len(by_level[0])
    in_order = [scratch(height) for _ in by_level]

    def sort(part: slice) -> None:
        quantiles = np.sort([column[part] for column in by_level], axis=0)
        for column, values in zip(in_order, quantiles, strict=True):
            column[part] = values

    in_threads(sort, pieces(0, height))
    return in_order
