"""Whether a model runs high or low: its mean beside the target's, and the coverage of a quantile.

A row's pull says which way it would move the prediction. For a mean, the pull is the target less
the prediction. For a quantile, it is the level, less 1 if the target is at or below the prediction.
The pulls of a calibrated model average 0.
"""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from polars_const.catalogue import Loss
from polars_const.groups.columns import Array, Column, Lazy, pieces_by_thread
from polars_const.judging import interval
from polars_const.judging.interval import BySegment, next_run, segment_piece, weight_piece
from polars_const.judging.scored import ScoredRows
from polars_const.judging.skill import MIN_PERIODS
from polars_const.solvers.means import Mean
from polars_const.solvers.quantile import Quantile
from polars_const.support.jit import frozen, kernel
from polars_const.support.threads import in_threads

# Stricter than a skill's, as a sample that misses its rare, large targets makes a model look high.
BIAS_CONFIDENCE = 0.99

# The columns of the kernel's table of sums.
ACTUAL, PREDICTED, RESIDUAL, RESIDUAL_SQUARES, COVERED, TIED, SHARE_SQUARES, WIDTH = range(8)


class Bias(StrEnum):
    """Which way a model is off, in the words of a report's column `bias`."""

    HIGH = "high"
    LOW = "low"


def quantile_level(loss: Loss) -> float | None:
    """The level of the quantile that a loss asks for, or None if it asks for something else."""
    solver = loss.definition.solver
    return solver.q if isinstance(solver, Quantile) else None


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """Sums over each segment's rows, in which a row counts by its share of the segment's weight.

    Attributes:
        actual: The mean target.
        predicted: The mean prediction.
        residual: The mean of the target less the prediction.
        covered: The share of the targets that are at or below the prediction.
        tied: The share that equal it.
        residual_squares: The sum of the squares of what each row adds to `residual`.
        share_squares: The sum of the squares of the rows' shares.
        cluster_squares: The sum of the squares of what each cluster adds to the mean pull.
        period_margin: How far the periods alone could move the mean pull by chance.
    """

    actual: BySegment
    predicted: BySegment
    residual: BySegment
    covered: BySegment
    tied: BySegment
    residual_squares: BySegment
    share_squares: BySegment
    cluster_squares: BySegment
    period_margin: BySegment

    @staticmethod
    def of(rows: ScoredRows, predicted: Column, whole_weight: BySegment) -> "Calibration":
        """The sums over rows. The two fields on clusters and periods are 0 until `with_units`."""
        count = len(whole_weight)
        share_per_weight = frozen(rows.share_per_weight(whole_weight))

        def add(parts: list[slice]) -> Array:
            table = np.zeros((count, WIDTH))
            for part in parts:
                segment = segment_piece(rows.segment_of_row, part)
                targets = frozen(rows.groups.y[part])
                weight = weight_piece(rows.rescaled.w, part)
                _add_rows(
                    segment, targets, frozen(predicted[part]), weight, share_per_weight, table
                )
            return table

        tables = in_threads(add, pieces_by_thread(len(predicted), count))
        with np.errstate(all="ignore"):
            table = np.sum(tables, axis=0)
        return Calibration(
            actual=table[:, ACTUAL],
            predicted=table[:, PREDICTED],
            residual=table[:, RESIDUAL],
            covered=table[:, COVERED],
            tied=table[:, TIED],
            residual_squares=table[:, RESIDUAL_SQUARES],
            share_squares=table[:, SHARE_SQUARES],
            cluster_squares=np.zeros(count),
            period_margin=np.zeros(count),
        )

    @np.errstate(all="ignore")
    def with_units(
        self, rows: ScoredRows, loss: Loss, *, predicted: Column, whole_weight: BySegment
    ) -> "Calibration":
        """The sums of a pooled row, with the noise of any clusters and periods."""
        pulls = _pulls(loss, rows.groups.y, predicted)
        [share_per_weight] = rows.share_per_weight(whole_weight)
        result = self
        if rows.clusters and len(predicted):
            sums = rows.weighted_sums(pulls, rows.clusters.codes, rows.clusters.count)
            squares = np.square(sums * share_per_weight).sum(keepdims=True)
            result = replace(result, cluster_squares=squares)
        if rows.periods and len(predicted):
            sums = rows.weighted_sums(pulls, rows.periods.codes, rows.periods.count)
            ones = np.broadcast_to(1.0, len(predicted))
            weights = rows.weighted_sums(ones, rows.periods.codes, rows.periods.count)
            deviations = sums - weights * (sums.sum() / weights.sum())
            margin = _period_margin(deviations[weights > 0] * share_per_weight)
            result = replace(result, period_margin=margin)
        return result

    @np.errstate(all="ignore")
    def bias(self, loss: Loss, clusters: BySegment) -> Bias | None:
        """Which way the pooled predictions are off, if by more than noise.

        Only a mean and a quantile are tested: under `huber`, say, neither figure need be on target.
        """
        level = quantile_level(loss)
        if level is not None:
            least_pull = level - self.covered
            greatest_pull = least_pull + self.tied  # a tie may count for either side
            row_variance = level * (1 - level) * self.share_squares
        elif isinstance(loss.definition.solver, Mean):
            least_pull = greatest_pull = self.residual
            row_variance = self.residual_squares
        else:
            return None
        about_mean = self.cluster_squares - least_pull**2 / clusters
        cluster_variance = about_mean * clusters / (clusters - 1)
        standard_error = np.sqrt(np.maximum(row_variance, cluster_variance))
        margin = np.maximum(_errors_to_end(clusters - 1) * standard_error, self.period_margin)
        if least_pull > margin:
            return Bias.LOW
        return Bias.HIGH if greatest_pull < -margin else None


def _pulls(loss: Loss, targets: Column, predicted: Column) -> Column:
    level = quantile_level(loss)
    if level is None:
        return Lazy(np.subtract, targets, predicted)
    return Lazy(lambda target, prediction: level - (target <= prediction), targets, predicted)


def _period_margin(deviations: Array) -> BySegment:
    """The margin of error of the mean pull, given how far each period in turn moves it."""
    if len(deviations) < MIN_PERIODS:
        return np.zeros(1)
    periods = np.array([len(deviations)])
    squares = deviations @ deviations
    inflation = interval.variance_inflation(deviations[1:] @ deviations[:-1], squares, periods)
    variance = squares * inflation * periods / (periods - 1)
    degrees = interval.period_degrees(periods, inflation)
    return np.asarray(_errors_to_end(degrees) * np.sqrt(variance))


def _errors_to_end(degrees: Array) -> Array:
    return interval.student(interval.normal_point(BIAS_CONFIDENCE), degrees)


@kernel
def _add_rows(  # noqa: PLR0917
    segment: Array,
    targets: Array,
    predicted: Array,
    weight: Array,
    share_per_weight: BySegment,
    table: Array,
) -> None:
    """Add each row to its segment's row of the table."""
    start = 0
    while start < len(targets):
        code, end = next_run(segment, start, len(targets))
        per_weight = share_per_weight[code]
        actual = expected = residual = residual_squares = covered = tied = share_squares = 0.0
        for i in range(np.uint64(start), np.uint64(end)):
            share = per_weight * weight[i] if len(weight) else per_weight
            miss = share * (targets[i] - predicted[i])
            actual += share * targets[i]
            expected += share * predicted[i]
            residual += miss
            residual_squares += miss * miss
            covered += share if targets[i] <= predicted[i] else 0.0
            tied += share if targets[i] == predicted[i] else 0.0
            share_squares += share * share
        sums = table[code]
        sums[ACTUAL] += actual
        sums[PREDICTED] += expected
        sums[RESIDUAL] += residual
        sums[RESIDUAL_SQUARES] += residual_squares
        sums[COVERED] += covered
        sums[TIED] += tied
        sums[SHARE_SQUARES] += share_squares
        start = end
