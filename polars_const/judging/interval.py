"""How far a skill could be off by chance: the one interval of reports, verdicts and charts.

The interval is made on the log of the ratio of two scores. Each unit (a row, a cluster or a period)
has a share a of the model's loss and a share b of the baseline's. Leaving the unit out would move
that log by u = (a - b) / (1 - h), where the leverage h = (a + b) / 2 allows for a unit that holds
much of the loss. Σu² is the variance, Σu⁴ says how few units that variance rests on, and Σu³ says
which side has the long tail.
"""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, TypeAlias

import numpy as np

from polars_const.groups.columns import Array, Column, pieces_by_thread
from polars_const.support.jit import frozen, inner, kernel, strict
from polars_const.support.threads import in_threads

BySegment: TypeAlias = Array  # a value for each segment; the pooled row is one segment of all rows

CONFIDENCE = 0.95
MAX_PERSISTENCE = 0.9  # of a period's move; at 1 the interval would have no ends
MIN_PERIOD_DEGREES = 1.5  # persistence takes no more degrees of freedom away than down to this
LEAST_REST = 1e-9  # a unit that leaves the others less of the loss than this holds all of it

# The columns of the kernel's table of sums.
UNITS, GAPS, SQUARES, CUBES, FOURTHS, WIDTH = range(6)


@dataclass(frozen=True, kw_only=True)
class UnitLosses:
    """The losses of a model and of a baseline on each unit.

    Attributes:
        segment: Each unit's segment, or None if there is only one.
        weight: What each unit's losses are to be multiplied by, or None for 1.
        model_mean: The model's mean loss in each segment, or 1 where that is 0.
        baseline_mean: The same for the baseline.
        share_per_weight: The share of its segment that a weight of 1 is.
    """

    segment: Column | None
    model: Column
    baseline: Column
    weight: Column | None
    model_mean: BySegment
    baseline_mean: BySegment
    share_per_weight: BySegment


@dataclass(frozen=True, kw_only=True)
class Moves:
    """For each segment, its number of units, and the sums over them of (a - b)², u², u³ and u⁴.

    Attributes:
        lagged: For periods, the sum of each u times the u of the period before.
        worst: For periods, the greatest a / b: that of the period in which the model did worst.
    """

    units: BySegment
    gaps: BySegment
    squares: BySegment
    cubes: BySegment
    fourths: BySegment
    lagged: BySegment
    worst: BySegment

    @staticmethod
    @np.errstate(all="ignore")
    def of(losses: UnitLosses) -> "Moves":
        """The sums for units in no order."""
        count = len(losses.model_mean)
        to_model_scale = losses.model_mean / losses.baseline_mean
        factors = frozen(to_model_scale), frozen(1 / losses.model_mean)
        share_per_weight = frozen(losses.share_per_weight)

        def add(parts: list[slice]) -> Array:
            table = np.zeros((count, WIDTH))
            for part in parts:
                segment = segment_piece(losses.segment, part)
                model = frozen(losses.model[part])
                baseline = frozen(losses.baseline[part])
                weight = weight_piece(losses.weight, part)
                _add_moves(segment, model, baseline, weight, *factors, share_per_weight, table)
            return table

        tables = in_threads(add, pieces_by_thread(len(losses.model), count))
        table = np.sum(tables, axis=0)
        return Moves(
            units=table[:, UNITS],
            gaps=table[:, GAPS],
            squares=table[:, SQUARES],
            cubes=table[:, CUBES],
            fourths=table[:, FOURTHS],
            lagged=np.zeros(count),
            worst=np.zeros(count),
        )

    @staticmethod
    @np.errstate(all="ignore")
    def of_periods(losses: UnitLosses) -> "Moves":
        """The sums for units with no weights, which are sorted by segment and then by time."""
        assert losses.segment is not None
        segment = losses.segment[:]
        model = losses.model[:] / losses.model_mean[segment]
        baseline = losses.baseline[:] / losses.baseline_mean[segment]
        share = losses.share_per_weight[segment]
        move = _move((model - baseline) * share, (model + baseline) * share / 2)
        is_same_segment = segment[1:] == segment[:-1]
        products = np.where(is_same_segment, move[1:] * move[:-1], 0)
        lagged = np.bincount(segment[1:], products, len(losses.model_mean))
        worst = np.zeros(len(losses.model_mean))
        np.fmax.at(worst, segment, model / baseline)  # passes over a period with no loss at all
        return replace(Moves.of(losses), lagged=lagged, worst=worst)


def segment_piece(segment: Column | None, part: slice) -> Array:
    """Some units' segments for a kernel, which takes an empty array for "all in segment 0"."""
    return frozen(np.empty(0, np.uint32) if segment is None else segment[part])


def weight_piece(weight: Column | None, part: slice) -> Array:
    """Some units' weights for a kernel, which takes an empty array for "all are 1"."""
    return frozen(None if weight is None else weight[part])


@inner
def next_run(segment: Array, start: int, length: int) -> tuple[int, int]:
    """The segment of the unit at `start`, and the end of the run of units in that segment.

    A kernel sums each run in a loop of its own, which the compiler can vectorise.
    """
    if len(segment) == 0:
        return 0, length
    code = segment[np.uint64(start)]
    end = start + 1
    while end < length and segment[np.uint64(end)] == code:
        end += 1
    return int(code), end


@kernel
def _add_moves(  # noqa: PLR0917
    segment: Array,
    model: Array,
    baseline: Array,
    weight: Array,
    to_model_scale: BySegment,
    per_model_mean: BySegment,
    share_per_weight: BySegment,
    table: Array,
) -> None:
    """Add each unit to its segment's row of the table."""
    start = 0
    while start < len(model):
        code, end = next_run(segment, start, len(model))
        ratio = to_model_scale[code]
        per_mean = per_model_mean[code]
        per_weight = share_per_weight[code]
        gaps = squares = cubes = fourths = 0.0
        for i in range(np.uint64(start), np.uint64(end)):
            share = per_weight * weight[i] if len(weight) else per_weight
            gap, leverage = _gap_and_leverage(model[i], baseline[i], ratio, per_mean, share)
            move = _move(gap, leverage)
            square = move * move
            gaps += gap * gap
            squares += square
            cubes += square * move
            fourths += square * square
        sums = table[code]
        sums[UNITS] += end - start
        sums[GAPS] += gaps
        sums[SQUARES] += squares
        sums[CUBES] += cubes
        sums[FOURTHS] += fourths
        start = end


@strict
def _gap_and_leverage(
    model: float, baseline: float, ratio: float, per_mean: float, share: float
) -> tuple[float, float]:
    """A unit's a - b and its h. In this order nothing overflows, and equal losses give 0."""
    scaled = baseline * ratio
    gap = (model - scaled) * per_mean * share
    leverage = (model / 2 + scaled / 2) * per_mean * share
    return gap, leverage


@strict
def _move(gap: Any, leverage: Any) -> Any:
    """The u of a unit, or of an array of units. It is NaN if a unit holds all the loss."""
    rest = 1 - leverage
    has_rest = rest > LEAST_REST
    return gap * has_rest / (rest * has_rest)  # 0 / 0 is NaN, with no branch to slow a loop


@dataclass(frozen=True, kw_only=True)
class Interval:
    """The two ends of each segment's interval. They are NaN where there is no interval."""

    lower: BySegment
    upper: BySegment


@dataclass(frozen=True, kw_only=True)
class Noise:
    """For each segment, what gives its interval at any level. These are columns of a report.

    Attributes:
        log_se: The standard error of log(1 - skill).
        degrees: The degrees of freedom of Student's t.
        skew: That of log(1 - skill): above 0 if the model could be much worse than it looks.
    """

    log_se: BySegment
    degrees: BySegment
    skew: BySegment

    @staticmethod
    def of(moves: Moves, power: float) -> "Noise":
        """The noise of independent units, under a score that is this norm of the row losses."""
        squares = np.where(moves.squares == 0, 1, moves.squares)
        kurtosis = np.maximum(moves.fourths / squares**2 - 1 / moves.units, 0)
        return Noise(
            log_se=np.sqrt(moves.squares) / power,
            degrees=np.minimum(moves.units - 1, 2 / kurtosis),
            skew=moves.cubes / squares**1.5,
        )

    @staticmethod
    def of_periods(moves: Moves, power: float) -> "Noise":
        """The noise of periods, each of which may carry on part of the last one's move (AR(1))."""
        independent = Noise.of(moves, power)
        inflation = variance_inflation(moves.lagged, moves.squares, moves.units)
        return Noise(
            log_se=independent.log_se * np.sqrt(inflation),
            degrees=np.minimum(independent.degrees, period_degrees(moves.units, inflation)),
            skew=independent.skew,
        )

    def where(self, wanted: BySegment, other: "Noise | None" = None) -> "Noise":
        """This noise in the segments of a mask, and in the rest the other noise, or else NaN."""
        return Noise(
            log_se=np.where(wanted, self.log_se, other.log_se if other else np.nan),
            degrees=np.where(wanted, self.degrees, other.degrees if other else np.nan),
            skew=np.where(wanted, self.skew, other.skew if other else np.nan),
        )

    def widened(self, other: "Noise") -> "Noise":
        """This noise, with the least standard error at which its 95% interval holds the other's."""
        own_worse, own_better = self._errors_to_ends(CONFIDENCE)
        other_worse, other_better = other._errors_to_ends(CONFIDENCE)  # noqa: SLF001
        ratio = np.maximum(other_worse / own_worse, other_better / own_better)
        return replace(self, log_se=np.maximum(self.log_se, other.log_se * ratio))

    def cut_short(self, factor: BySegment, floor: "Noise") -> "Noise":
        """This noise, with a 95% interval that allows at most `factor` times the model's score.

        The interval still holds that of the `floor`, and its better end stays where it was.
        """
        to_worse, to_better = self._errors_to_ends(CONFIDENCE)
        floor_to_worse, _ = floor._errors_to_ends(CONFIDENCE)  # noqa: SLF001
        worse = np.maximum(_log_of(factor), floor_to_worse * floor.log_se)
        better = to_better * self.log_se
        # These are the standard error and the skew that give those two ends.
        z = normal_point(CONFIDENCE)
        log_se = np.minimum(worse, better) / student(z, self.degrees)
        skew = (worse - better) / log_se / _errors_per_skew(z)
        is_shorter = (worse > 0) & (worse < to_worse * self.log_se)
        return replace(self, log_se=log_se, skew=skew).where(is_shorter, self)

    @np.errstate(all="ignore")
    def interval(self, skill: BySegment, confidence: float) -> Interval:
        """The interval around each segment's skill."""
        to_worse, to_better = self._errors_to_ends(confidence)
        ratio = 1 - skill
        lower = 1 - ratio * _factor(to_worse * self.log_se)
        upper = 1 - ratio / _factor(to_better * self.log_se)
        # A perfect model has no ratio. It won each of about degrees / 2 units: a sign test.
        tail = (1 - confidence) / 2
        lower_if_perfect = 2 - tail ** (-2 / self.degrees)
        return Interval(lower=np.where(skill == 1, lower_if_perfect, lower), upper=upper)

    def _errors_to_ends(self, confidence: float) -> tuple[BySegment, BySegment]:
        """How many standard errors the interval reaches toward a worse model, and a better one."""
        z = normal_point(confidence)
        t = student(z, self.degrees)
        for_skew = _errors_per_skew(z) * self.skew
        return t + np.maximum(for_skew, 0), t + np.maximum(-for_skew, 0)


def _errors_per_skew(z: float) -> float:
    """How much farther a unit of skew takes the normal's point z, by Cornish and Fisher."""
    return (2 * z**2 + 1) / 6


def _factor(log: Array) -> Array:
    """The exponential of a log, but past e it grows in a line.

    Otherwise one error in a thousand rows would put an almost perfect model in doubt.
    """
    return np.asarray(np.exp(np.minimum(log, 1)) * np.maximum(log, 1))


def _log_of(factor: Array) -> Array:
    """The inverse of `_factor`."""
    return np.where(factor < np.e, np.log(factor), factor / np.e)


def variance_inflation(lagged: Array, squares: Array, periods: Array) -> Array:
    """By what factor the dependence of each period on the last raises the variance of their sum."""
    correlation = lagged / np.where(squares == 0, 1, squares)
    unbiased = correlation + (1 + 3 * correlation) / periods  # a short series understates it
    persistence = np.clip(unbiased, 0, MAX_PERSISTENCE)
    return np.asarray((1 + persistence) / (1 - persistence))


def period_degrees(periods: Array, inflation: Array) -> Array:
    """The degrees of freedom that dependent periods are worth."""
    return np.asarray(np.maximum(periods / inflation - 1, MIN_PERIOD_DEGREES))


def normal_point(confidence: float) -> float:
    """How many standard errors a two-sided normal interval reaches on each side."""
    return NormalDist().inv_cdf((1 + confidence) / 2)


def student(z: float, degrees: Array) -> Array:
    """The point of Student's t that has the same tail as the normal's point z.

    This inverts the first terms of Hill's series (1970). It is good to five digits from 19 degrees
    of freedom on. With fewer than 5 it errs on the wide side: at 95%, by 1% with 2, and 66% with 1.

    >>> student(1.959964, np.array([19])).round(4)
    array([2.093])
    """
    shifted = degrees - 0.5
    polynomial = 4 * z**6 + 63 * z**4 + 360 * z**2 + 945
    second_term = polynomial / (10 * (z**2 + 3))
    corrected = z - (z**3 + 3 * z) / (48 * shifted**2 + second_term)
    return np.asarray(np.sqrt(degrees * np.expm1(corrected**2 / shifted)))
