"""How hard the rows of each group pull on its prediction: all that crossed effects need of a loss.

A row's pull is minus the first derivative of its loss, and its curvature is the second derivative.
A group's move is how far its prediction lies from the start, which is the best intercept of all
rows. Moves are on the scale of the loss's link, in units of `Pulls.scale`.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from polars_const.catalogue import Loss
from polars_const.catalogue.slopes import Derivatives, Kinked, LogLoss, Residual
from polars_const.groups.columns import (
    Array,
    ByGroup,
    ByRow,
    Offsets,
    looked_up,
    offsets_of,
    pieces,
)
from polars_const.groups.runs import Runs
from polars_const.groups.sorting import sizes_of
from polars_const.per_group import numeric
from polars_const.solvers.links import Log, Logit
from polars_const.support.jit import frozen, kernel

PIECE = 1 << 14  # rows; few enough that the temporary arrays of a slope stay in the cache
MAX_POWER = 4  # under a higher norm, a few extreme rows would set every effect
TYPICAL_SHARE = 0.9  # the larger residuals are capped, so that outliers do not widen the smoothing
# The smoothing narrows in steps, so that the effects keep up. A step that leaves more than the
# larger of these shares of the width is not worth its pass over the rows.
NARROWEST_STEP = 1 / 3
WIDEST_STEP = 0.75
FARTHEST = 1e6  # widths; beyond that, differences of the loss would be mere rounding
# Far from a kink there is no curvature, and a step would have no bound. So each row has at least
# the curvature at which its own step would be this many times its distance from the kink.
LONGEST_STEP = 4


class Sums(NamedTuple):
    """Four sums over the rows of each group, or of each level of a term. Weights are included.

    Attributes:
        noise: The sum of the squared pulls.
        noisy_curvature: The sum of each row's curvature times its squared pull.
    """

    pull: Array
    curvature: Array
    noise: Array
    noisy_curvature: Array

    @staticmethod
    def zeros(count: int) -> "Sums":
        return Sums(
            pull=np.zeros(count),
            curvature=np.zeros(count),
            noise=np.zeros(count),
            noisy_curvature=np.zeros(count),
        )


class Pulls(ABC):
    """The pulls of some rows under one loss.

    Attributes:
        rows: How many rows the loss sees.
        events: How many of those rows inform the fit. Under a log link they are the rows with a
            target above 0, and under a logit link those of the rarer class.
        scale: A large move on the link scale.
        longest_step: The most that an effect may change in one round.
    """

    def __init__(self, y: ByRow, weight: ByRow | None, group: ByRow) -> None:
        self._y = y
        # As shares of about 1, weights cannot make a sum overflow.
        self._weight = None if weight is None else weight / weight.mean()
        self._group = group
        self.rows = len(group)
        self.events = len(group)
        self.scale = 1.0
        self.longest_step = np.inf

    def sums(self, moves: ByGroup) -> Sums:
        """The sums of each group, given its move."""
        sums = Sums.zeros(len(moves))
        move = looked_up(moves, self._group)
        for rows in pieces(0, self.rows, PIECE):
            weight = None if self._weight is None else self._weight[rows]
            pull, curvature = self._derivatives(rows, move[rows])
            _add_rows(frozen(self._group[rows]), frozen(weight), pull, curvature, sums)
        return sums

    def last_move(self, moves: ByGroup) -> float:
        """What to add to the intercept, once the effects have given the groups these moves."""
        return 0.0

    @abstractmethod
    def _derivatives(self, rows: slice, move: ByRow) -> Derivatives:
        """The unweighted pull and curvature of each of these rows, given its move."""


def pulls_for(loss: Loss, rows: Runs, group: ByRow, start: float) -> Pulls:
    """The pulls of one run of rows, whose `c` is any offset. Row i is in `group[i]`.

    The rows are sorted by group, and no group is empty. Under a log link, any offset must have been
    divided out of the targets.
    """
    definition = numeric.defined(loss)
    offset = np.broadcast_to(start if rows.c is None else start + rows.c[:], len(group))
    if isinstance(definition.link, Log):
        return _RatePulls(loss, rows, group, start)
    if isinstance(definition.link, Logit):
        return _SharePulls(definition.link, rows, group, offset)
    if definition.solver.trims:  # the loss is mse, on some of the rows
        numbered = rows.having(c=np.arange(len(group)))
        seen = definition.solver.seen(numbered).in_runs()
        assert seen.c is not None
        row_numbers = seen.c[:]
        return _MeanPulls(seen.y - offset[row_numbers], seen.w, group[row_numbers])
    residual = rows.y - offset
    slope = definition.slope
    if isinstance(slope, Residual):
        return _MeanPulls(residual, rows.w, group)
    if not isinstance(slope, Kinked):
        return SmoothedPulls(loss, residual, rows.w, group)
    weight = rows.w
    if slope.relative:  # mape is mae, weighted by 1 / |y|
        weight = (1 if weight is None else weight) / np.abs(rows.y)
    return _QuantilePulls(loss, residual, weight, group, level=slope.q)


class _MeanPulls(Pulls):
    """Squared error. The scale is the mean distance of the targets from the start."""

    def __init__(self, residual: ByRow, weight: ByRow | None, group: ByRow) -> None:
        scale = _mean_or_one(np.abs(residual), weight)
        super().__init__(residual / scale, weight, group)
        self.scale = scale

    def _derivatives(self, rows: slice, move: ByRow) -> Derivatives:
        return Residual().at(self._y[rows], move)


class _RatePulls(Pulls):
    """A deviance under a log link. Targets are measured against the start, so none overflows."""

    def __init__(self, loss: Loss, rows: Runs, group: ByRow, start: float) -> None:
        assert rows.c is None
        super().__init__(rows.y / np.exp(start), rows.w, group)
        self._slope = numeric.defined(loss).slope
        self.events = int(np.count_nonzero(rows.y))
        self.longest_step = 1.0

    def _derivatives(self, rows: slice, move: ByRow) -> Derivatives:
        assert self._slope is not None
        return self._slope.at(self._y[rows], move)


class _SharePulls(Pulls):
    """Log loss. It also stands in for the exponential loss, which would overfit rare events."""

    def __init__(self, link: Logit, rows: Runs, group: ByRow, offset: ByRow) -> None:
        super().__init__(rows.y, rows.w, group)
        self._to_logit = link.scale
        self._offset = offset
        positives = np.count_nonzero(rows.y != 0)
        negatives = np.count_nonzero(rows.y != 1)
        self.events = int(min(positives, negatives))
        self.longest_step = 1.0

    def _derivatives(self, rows: slice, move: ByRow) -> Derivatives:
        logit = self._to_logit * (move + self._offset[rows])
        pull, curvature = LogLoss().at(self._y[rows], logit)
        return Derivatives(pull=pull, curvature=self._to_logit * curvature)


class SmoothedPulls(Pulls):
    """A loss of the residual whose best constant is no mean.

    Such a loss may have kinks, which Newton's method cannot cross. So its derivatives are taken by
    differences over a width on either side. The scale is the typical distance of the targets from
    the start, and the width begins at that distance.
    """

    def __init__(self, loss: Loss, residual: ByRow, weight: ByRow | None, group: ByRow) -> None:
        distance = np.abs(residual)
        cap = np.quantile(distance[distance > 0], TYPICAL_SHARE) if distance.any() else np.inf
        scale = _mean_or_one(np.minimum(distance, cap), weight)
        super().__init__(residual / scale, weight, group)
        self.scale = scale
        self._loss = loss
        self._cap = cap / scale
        self._width = 1.0

    def narrow(self, moves: ByGroup, *, wanted: float, least_share: float) -> bool:
        """Narrow the smoothing toward the `wanted` width, and say whether it changed.

        Where many targets tie, the wanted width shrinks along with the width itself. So the width
        stays above `least_share` of the typical residual.
        """
        widest = WIDEST_STEP * self._width
        if wanted > widest:
            return False
        # No typical residual is above the cap, so a pass over the rows can mostly be spared.
        is_near_least = wanted < least_share * self._cap
        least = least_share * self._typical_residual(moves) if is_near_least else 0.0
        if least > widest:
            return False
        self._width = max(wanted, least, NARROWEST_STEP * self._width)
        return True

    def last_move(self, moves: ByGroup) -> float:
        """Under a norm above MAX_POWER, the move that makes the intercept best for that norm."""
        if self._loss.definition.power <= MAX_POWER:
            return 0.0
        return float(numeric.intercept(self._loss, self._run().having(c=moves[self._group]))[0])

    def _run(self) -> Runs:
        return Runs(np.array([0, self.rows]), self._y, self._weight)

    def _typical_residual(self, moves: ByGroup) -> float:
        def capped_distance(y: ByRow, move: ByRow) -> ByRow:
            return np.asarray(np.minimum(np.abs(y - move), self._cap))

        [typical] = self._run().mean(capped_distance, self._y, looked_up(moves, self._group))
        return float(typical)

    def _derivatives(self, rows: slice, move: ByRow) -> Derivatives:
        width = self._width
        residual = np.clip(self._y[rows] - move, -FARTHEST * width, FARTHEST * width)
        if_lowered = self._row_losses(residual + width)
        if_kept = self._row_losses(residual)
        if_raised = self._row_losses(residual - width)
        pull = (if_lowered - if_raised) / (2 * width)
        curvature = (if_lowered + if_raised - 2 * if_kept) / width**2
        least_curvature = np.abs(pull) / (np.abs(residual) + width) / LONGEST_STEP
        return Derivatives(pull=pull, curvature=np.maximum(curvature, least_curvature))

    def _row_losses(self, residual: ByRow) -> ByRow:
        """Each row's loss, as a multiple of the greater loss of a residual of 1 or -1."""
        definition = numeric.defined(self._loss)
        unit = definition.row(np.array([self.scale, -self.scale]), np.zeros(2)).max()
        losses = definition.row(residual * self.scale, np.zeros(1)) / unit
        return np.asarray(losses ** min(definition.power, MAX_POWER))


class _QuantilePulls(SmoothedPulls):
    """The pinball loss, whose differences have a closed form that takes a tenth of the time."""

    def __init__(
        self, loss: Loss, residual: ByRow, weight: ByRow | None, group: ByRow, *, level: float
    ) -> None:
        super().__init__(loss, residual, weight, group)
        self._level = level
        self._offsets = offsets_of(sizes_of(group, int(group[-1]) + 1))

    def sums(self, moves: ByGroup) -> Sums:
        sums = Sums.zeros(len(moves))
        rows = frozen(self._y), frozen(self._weight)
        _add_pinball(self._offsets, *rows, moves, self._level, self._width, sums)
        return sums


def _mean_or_one(distances: ByRow, weight: ByRow | None) -> float:
    """The weighted mean of some distances, to measure others by. It is 1 if they are all 0."""
    mean = float(np.average(distances, weights=weight))
    return mean if mean > 0 else 1.0


@kernel
def _add_pinball(  # noqa: PLR0917
    offsets: Offsets,
    y: ByRow,
    weight: ByRow,
    moves: ByGroup,
    level: float,
    width: float,
    sums: Sums,
) -> None:
    """Write the sums that `SmoothedPulls` would find by differences, for the pinball loss."""
    per_unit = 1 / max(level, 1 - level)
    per_width = 1 / width
    for group in range(len(moves)):
        all_pull = all_curvature = noise = noisy_curvature = 0.0
        for row in range(np.uint64(offsets[group]), np.uint64(offsets[group + 1])):
            own_weight = per_unit * weight[row] if len(weight) else per_unit
            in_widths = (y[row] - moves[group]) * per_width
            side = min(max(in_widths, -1.0), 1.0)
            slope = level - 0.5 + side / 2
            least_curvature = abs(slope) / ((abs(in_widths) + 1) * LONGEST_STEP)
            pull = own_weight * slope
            curvature = own_weight * per_width * max(1 - abs(side), least_curvature)
            all_pull += pull
            all_curvature += curvature
            noise += pull**2
            noisy_curvature += pull**2 * curvature
        sums.pull[group] = all_pull
        sums.curvature[group] = all_curvature
        sums.noise[group] = noise
        sums.noisy_curvature[group] = noisy_curvature


@kernel
def _add_rows(group: ByRow, weight: ByRow, pull: ByRow, curvature: ByRow, sums: Sums) -> None:
    """Add each row to the sums of its group. No weights stand for weights of 1."""
    for row in range(len(group)):
        own_weight = weight[row] if len(weight) else 1.0
        own_pull = own_weight * pull[row]
        own_curvature = own_weight * curvature[row]
        place = group[row]
        sums.pull[place] += own_pull
        sums.curvature[place] += own_curvature
        sums.noise[place] += own_pull**2
        sums.noisy_curvature[place] += own_pull**2 * own_curvature
