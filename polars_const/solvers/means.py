"""Solvers that need only sums and extremes."""

from dataclasses import dataclass

import numpy as np

from polars_const.groups.columns import ByGroup, ByRow, Lazy
from polars_const.groups.grouped import Grouped
from polars_const.solvers.solver import MeanAndSpan, OfMoments, Scorer, Summarising, between

NEARLY_ALL = 0.999  # above this, 1 less a share has lost three of its digits or more


@dataclass(frozen=True)
class Mean(OfMoments):
    """The weighted mean."""

    def of(self, groups: MeanAndSpan) -> ByGroup:
        return groups.centre


class Rate(Mean):
    """The mean, under a Tweedie deviance. It differs from `Mean` only in its least score."""

    def least(self, score: Scorer, groups: Grouped, best: ByGroup) -> ByGroup:
        least = super().least(score, groups, best)
        if not groups.narrow.any():
            return least
        # In a narrow group, rounding the mean raises the score. A deviance changes if y is
        # centred, so instead we subtract that rise, which is quadratic in the rounding error.
        mean = groups.spread(best)
        ulp = np.spacing(best)
        error_in_ulps = groups.mean(np.subtract, groups.y, mean) / ulp
        one_ulp_away = groups.having(y=groups.spread(best + ulp))
        rise = score(one_ulp_away, mean) * error_in_ulps**2
        return least - np.where(groups.narrow, rise, 0)


class Share(Mean):
    """The mean of a y in [0, 1], under a loss that treats the two ends alike."""

    def least(self, score: Scorer, groups: Grouped, best: ByGroup) -> ByGroup:
        # A float near 1 has fewer digits than one near 0, so such a group swaps its two classes.
        swaps = best > NEARLY_ALL
        if swaps.any():
            groups = groups.having(y=Lazy(_swapped, groups.y, groups.spread(swaps)))
        return super().least(score, groups, groups.centre)


def _swapped(y: ByRow, swaps: ByRow) -> ByRow:
    return np.where(swaps, 1 - y, y)


@dataclass(frozen=True)
class LogMean(Summarising):
    """The mean on the scale of ln(1 + y)."""

    def interval(self, groups: Grouped) -> tuple[ByGroup, ByGroup]:
        low, _ = groups.span
        growth = np.expm1(groups.average(_log_growth(groups)))
        best = groups.within_span(low + (1 + low) * growth)
        return best, best

    def least(self, score: Scorer, groups: Grouped, best: ByGroup) -> ByGroup:
        # This is the variance of the logs. The constant itself would lose its digits near -1.
        logs = groups.having(y=_log_growth(groups))
        deviations = Lazy(np.subtract, logs.y, logs.spread(logs.centre))
        return logs.mean(np.square, deviations)


def _log_growth(groups: Grouped) -> Lazy:
    """Each row's ln(1 + y) less that of its group's least y, in a form that does not cancel."""

    def log_growth(y: ByRow, low: ByRow) -> ByRow:
        return np.asarray(np.log1p((y - low) / (1 + low)))

    low, _ = groups.span
    return Lazy(log_growth, groups.y, groups.spread(low))


@dataclass(frozen=True)
class BetweenExtremes(OfMoments):
    """The point at this share of the way from the least y to the greatest."""

    share: float = 0.5

    def of(self, groups: MeanAndSpan) -> ByGroup:
        low, high = groups.span
        return between(low, high, self.share)

    def summary(self, groups: MeanAndSpan) -> list[ByGroup]:
        return list(groups.span)
