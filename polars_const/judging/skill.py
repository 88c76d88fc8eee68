"""From the sums of `scored.py` to a skill and its interval, or the reason why it has none."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import polars as pl

from polars_const.catalogue import Loss
from polars_const.judging.interval import CONFIDENCE, BySegment, Interval, Moves, Noise
from polars_const.judging.scored import Duel, Movement, Sample, is_mean
from polars_const.solvers import rules

__all__ = ["MIN_PERIODS", "MIN_UNITS", "NoInterval", "Skill", "is_mean", "skill_of"]

MIN_UNITS = 20  # with fewer rows or clusters, the noise is itself too noisy to support a claim
MIN_BEYOND = 3.7  # with fewer rows expected beyond a quantile, over 2.5% of samples have none
MIN_PERIODS = 2  # one period shows nothing of how periods differ


class NoInterval(StrEnum):
    """Why a skill has no interval, in the words of a report's column `no_interval`."""

    NO_SKILL = "the skill is not finite"
    FEW_UNITS = f"a claim takes {MIN_UNITS} rows or clusters"
    FAR_TAIL = "too few rows are expected beyond the quantile"
    SAME_TARGET = "every scored target is the same"
    NO_MEAN = "the score is no mean of rows"
    ONE_UNIT = "one row, cluster or period holds all the loss"


def skill_of(sample: Sample, score: BySegment, baseline_score: BySegment) -> pl.Series:
    """1 - score / baseline score. It is null in a segment with no rows."""
    skill = rules.skill(score, baseline_score)
    is_empty = sample.rows == 0
    return skill.scatter(np.flatnonzero(is_empty), None) if is_empty.any() else skill


@dataclass(frozen=True, kw_only=True)
class Skill:
    """The skill of a model over a baseline in each segment, and how sure it is.

    Attributes:
        standard_error: That of the delta method, over the units of the interval.
        interval: The 95% interval.
        no_interval: The reason why a segment has no interval, or None if it has one.
    """

    value: pl.Series
    standard_error: BySegment
    noise: Noise
    interval: Interval
    no_interval: list[str | None]

    @staticmethod
    @np.errstate(all="ignore")
    def of(losses: Sequence[Loss], sample: Sample, duel: Duel, movement: Movement) -> "Skill":
        """The skill under a loss, or under the losses of a set of quantiles."""
        value = skill_of(sample, duel.score, duel.baseline_score)
        skill = value.to_numpy()
        power = losses[0].definition.power
        noise = Noise.of(movement.clusters, power)
        variance = _variance(movement.clusters)
        if periods := movement.periods:
            # A perfect model has no moves to follow from one period to the next.
            by_period = (periods.units >= MIN_PERIODS) & (skill != 1)
            noise = _noise_in_time(periods, noise, skill=skill, power=power).where(by_period, noise)
            variance = np.where(by_period, _variance(periods), variance)
        standard_error = (1 - skill) * np.sqrt(variance) / power
        has_error = np.isfinite(standard_error) & is_mean(losses[0])

        # Where several reasons hold, the first is given.
        obstacles = [
            (NoInterval.NO_SKILL, ~np.isfinite(skill)),
            (NoInterval.FEW_UNITS, sample.rows < MIN_UNITS),
            (NoInterval.FAR_TAIL, sample.rows * _share_beyond(losses) < MIN_BEYOND),
            (NoInterval.SAME_TARGET, sample.least_target == sample.greatest_target),
            (NoInterval.NO_MEAN, np.full(len(skill), not is_mean(losses[0]))),
            (NoInterval.FEW_UNITS, movement.clusters.units < MIN_UNITS),
            (NoInterval.ONE_UNIT, np.isnan(noise.log_se)),
        ]
        reasons = np.full(len(skill), None)
        is_clear = np.ones(len(skill), bool)
        for reason, holds in obstacles:
            reasons[holds & is_clear] = reason.value
            is_clear &= ~holds
        noise = noise.where(is_clear)
        return Skill(
            value=value,
            standard_error=np.where(has_error, standard_error, np.nan),
            noise=noise,
            interval=noise.interval(skill, CONFIDENCE),
            no_interval=reasons.tolist(),
        )


def _noise_in_time(periods: Moves, of_rows: Noise, *, skill: BySegment, power: float) -> Noise:
    """The noise of a skill whose units are periods, given that of its rows or clusters."""
    # A few periods can agree by luck, so their interval must hold that of the rows too.
    noise = Noise.of_periods(periods, power).widened(of_rows)
    # A step up in skill, as after retraining, looks like a swing that could as well go down. But a
    # model that won each of many periods is hardly worse, on the whole, than in the worst of them.
    worst_factor = periods.worst ** (1 / power)
    won_each_period = (periods.units >= MIN_UNITS) & ((1 - skill) * worst_factor < 1)
    return noise.cut_short(worst_factor, floor=of_rows).where(won_each_period, noise)


def _variance(moves: Moves) -> BySegment:
    """The delta method's variance of the log of the ratio of two mean losses."""
    return np.asarray(moves.gaps * moves.units / (moves.units - 1))


def _share_beyond(losses: Sequence[Loss]) -> float:
    """The share of the rows that is expected in the tail of a quantile; of a set, its widest."""
    levels: list[float] = [loss.params.get("q", 0.5) for loss in losses]
    return max(min(level, 1 - level) for level in levels)
