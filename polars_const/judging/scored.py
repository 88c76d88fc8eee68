"""The rows that are scored, and the sums over them that a skill and its interval are made from.

There are two passes. The first gives each segment's scores. Given those, the second gives the
`Movement`: how far each unit moves the skill. The sums of both passes add up over any parts of the
rows that keep clusters whole, as on Spark.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_const.baselines.scoring import scored_as, scored_targets
from polars_const.catalogue import Loss
from polars_const.groups.codes import pairs
from polars_const.groups.columns import Array, Column, Lazy, looked_up, pieces, same
from polars_const.groups.grouped import Grouped
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import Scattered, grouped
from polars_const.judging.interval import BySegment, Moves, UnitLosses
from polars_const.per_group import numeric
from polars_const.solvers.solver import RowLoss
from polars_const.support.threads import cached_property
from polars_const.tables.rows import Outcomes

# What a model or a baseline says of the scored rows: a column of floats (see baselines/scoring.py).
# A set of quantiles has such a column for each level, and anything else has just one.
Prediction: TypeAlias = Sequence[Column]


def is_mean(loss: Loss) -> bool:
    """Whether the score is a mean of row losses, or a root of one. Only then is its noise known."""
    definition = numeric.defined(scored_as(loss))
    return definition.power < math.inf and not definition.solver.trims


@dataclass(frozen=True, kw_only=True)
class Sample:
    """What each segment holds.

    Attributes:
        least_target: The least of some numbers that stand for the targets. It equals
            `greatest_target` only if every target is the same.
    """

    rows: BySegment
    weight: BySegment
    least_target: BySegment
    greatest_target: BySegment


@dataclass(frozen=True, kw_only=True)
class Duel:
    """The scores of a model and of a baseline in each segment, and the weight of all its rows."""

    score: BySegment
    baseline_score: BySegment
    weight: BySegment


@dataclass(frozen=True, kw_only=True)
class Movement:
    """How far the units move a skill.

    Attributes:
        clusters: The sums over the named clusters, or else over the rows.
        periods: The sums over the periods, if the folds go forward in time.
    """

    clusters: Moves
    periods: Moves | None = None


@dataclass(frozen=True, kw_only=True)
class ScoredRows:
    """The rows that are scored, with each one's segment, cluster and period.

    Attributes:
        losses: The loss, or for a set of quantiles the loss of each level.
    """

    losses: Sequence[Loss]
    outcomes: Outcomes
    segments: Keys
    clusters: Keys | None
    periods: Keys | None

    @cached_property
    def groups(self) -> Grouped:
        """The targets and weights, by segment."""
        targets = scored_targets(self.losses[0], self.outcomes)
        groups = grouped(self.segments.codes, self.segments.count, targets, self.outcomes.w)
        groups.span  # noqa: B018  worked out now, so that the copy for each prediction has it
        return groups

    @cached_property
    def rescaled(self) -> Grouped:
        """The same, with weights whose sums cannot overflow."""
        return self.groups.rescaled()

    @property
    def segment_of_row(self) -> Column | None:
        """Each row's segment, or None if there is only one."""
        return None if self.segments.count == 1 else self.segments.codes

    @cached_property
    def sample(self) -> Sample:
        """What each segment holds."""
        least, greatest = self._target_span()
        return Sample(
            rows=self.groups.sizes,
            weight=self.groups.total,
            least_target=least,
            greatest_target=greatest,
        )

    def _target_span(self) -> tuple[BySegment, BySegment]:
        """The span of numbers that stand for the targets, alike in every part of the rows."""
        if labels := self.outcomes.labels:
            hashes = labels.values.hash().cast(pl.Float64).to_numpy()
            return self.groups.extent(looked_up(hashes, labels.codes))
        if self.outcomes.timed and self.outcomes.numbers is not None:
            return self.groups.extent(Lazy(np.float64, self.outcomes.numbers))
        return self.groups.span

    def score(self, prediction: Prediction) -> BySegment:
        """A prediction's score, which is NaN in a segment with no rows."""
        by_level = [
            numeric.score(scored_as(loss), self.groups.having(c=column))
            for loss, column in zip(self.losses, prediction, strict=True)
        ]
        return _mean_of(*by_level)

    def infinite_rows(self, *predictions: Prediction) -> BySegment:
        """In how many rows any of these predictions has an infinite loss."""
        is_infinite = self._is_infinite(*predictions)
        return self.groups.sum(np.float64, is_infinite).astype(np.int64)

    def ruled_out(self, prediction: Prediction) -> str | None:
        """As text, a target that a prediction holds to be impossible; None if there is none."""
        is_infinite = self._is_infinite(prediction)
        for part in pieces(0, len(is_infinite)):
            with np.errstate(all="ignore"):
                rows = part.start + np.flatnonzero(is_infinite[part])
            if not len(rows):
                continue
            labels = self.outcomes.labels
            if labels and self.losses[0].definition.on_labels:
                return f"the class {labels.values[int(labels.codes[rows[0]])]!r}"
            return f"a target of {self.outcomes.y[rows[0]]:g}"
        return None

    def _is_infinite(self, *predictions: Prediction) -> Column:
        """The mask of the rows in which any of these predictions has an infinite loss."""
        masks = [
            _infinite_loss(row_loss, self.groups.y, column)
            for prediction in predictions
            for row_loss, column in zip(self._row_losses, prediction, strict=True)
        ]
        return Lazy(lambda *pieces: np.any(pieces, axis=0), *masks)

    @property
    def _row_losses(self) -> list[RowLoss]:
        return [numeric.defined(scored_as(loss)).row for loss in self.losses]

    @np.errstate(all="ignore")
    def share_per_weight(self, whole_weight: BySegment) -> BySegment:
        """What share of its segment's whole weight a `rescaled` weight of 1 is."""
        own_weight = self.groups.total
        own_share = np.where(own_weight == whole_weight, 1, own_weight / whole_weight)
        return np.asarray(own_share / self.rescaled.total)

    def movement(self, model: Prediction, baseline: Prediction, duel: Duel) -> Movement:
        """The second pass. The `duel` is that of all the rows, of which these may be a part."""
        model_losses, model_mean = self._losses_and_mean(model, duel.score)
        baseline_losses, baseline_mean = self._losses_and_mean(baseline, duel.baseline_score)
        by_row = UnitLosses(
            segment=self.segment_of_row,
            model=model_losses,
            baseline=baseline_losses,
            weight=self.rescaled.w,
            model_mean=model_mean,
            baseline_mean=baseline_mean,
            share_per_weight=self.share_per_weight(duel.weight),
        )
        by_cluster = self._summed(by_row, self.clusters) if self.clusters else by_row
        movement = Movement(clusters=Moves.of(by_cluster))
        if self.periods is None:
            return movement
        return replace(movement, periods=Moves.of_periods(self._summed(by_row, self.periods)))

    def _losses_and_mean(
        self, prediction: Prediction, score: BySegment
    ) -> tuple[Column, BySegment]:
        """Numbers in proportion to what each row adds to a score, and their mean by segment."""
        by_level = [
            Lazy(row_loss, self.groups.y, column)
            for row_loss, column in zip(self._row_losses, prediction, strict=True)
        ]
        losses = Lazy(_mean_of, *by_level)
        divisor = np.where(score > 0, score, 1)
        power = self.losses[0].definition.power
        if power == 1 or not is_mean(self.losses[0]):
            return losses, divisor
        # Dividing first keeps the power from overflowing.
        powers = Lazy(
            lambda loss, norm: (loss / norm) ** power, losses, self.groups.spread(divisor)
        )
        return powers, np.ones(len(score))

    def _summed(self, by_row: UnitLosses, units: Keys) -> UnitLosses:
        """The rows' losses, summed over each unit's rows in each segment."""
        cell, segment, _ = pairs(self.segments.codes, self.segments.count, units.codes, units.count)
        return replace(
            by_row,
            segment=segment,
            model=self.weighted_sums(by_row.model, cell, len(segment)),
            baseline=self.weighted_sums(by_row.baseline, cell, len(segment)),
            weight=None,
        )

    def weighted_sums(self, values: Column, codes: Column, count: int) -> Array:
        """For each code, the sum over its rows of a value times the `rescaled` weight."""
        groups = Scattered(codes, count, values)
        weights = self.rescaled.w
        if weights is None:
            return groups.sum(same, values)
        return groups.sum(np.multiply, values, weights)


def _mean_of(*by_level: Array) -> Array:
    """The mean of the arrays of a set's levels, place by place."""
    first, *others = by_level
    return sum(others, first) / len(by_level) if others else first


def _infinite_loss(row_loss: RowLoss, targets: Column, predicted: Column) -> Column:
    """The mask of the rows whose loss is infinite, though their target is finite."""

    def is_infinite(target: Array, prediction: Array) -> Array:
        is_ruled_out = np.isinf(row_loss(target, prediction)) & ~np.isnan(prediction)
        return np.asarray((is_ruled_out | np.isinf(prediction)) & np.isfinite(target))

    return Lazy(is_infinite, targets, predicted)
