"""Solvers that need only sums and extremes."""

from dataclasses import dataclass

import numpy as np

from polars_const.groups.columns import Array, Lazy
from polars_const.groups.grouped import Grouped
from polars_const.groups.moments import Moments
from polars_const.solvers.solver import OfMoments, Scorer, Summarising, between


@dataclass(frozen=True)
class Mean(OfMoments):
    """The weighted mean."""

    def of(self, groups: Grouped | Moments) -> Array:
        return groups.centre


class Rate(Mean):
    """The mean, under a Tweedie deviance. It differs from `Mean` only in its least score."""

    def least(self, score: Scorer, groups: Grouped, best: Array) -> Array:
        least = super().least(score, groups, best)
        if not groups.narrow.any():
            return least
        # In a narrow group, rounding the mean raises the score. A deviance changes if y is
        # centred, so instead we subtract that rise, which is quadratic in the rounding error.
        mean, ulp = groups.spread(best), np.spacing(best)
        ulps = groups.mean(np.subtract, groups.y, mean) / ulp
        one_ulp = score(groups.having(y=groups.spread(best + ulp)), mean)
        return least - np.where(groups.narrow, one_ulp * ulps**2, 0)


class Share(Mean):
    """The mean of a y in [0, 1], under a loss that treats the two ends alike."""

    def least(self, score: Scorer, groups: Grouped, best: Array) -> Array:
        if (flip := best > 0.999).any():  # a float near 1 has lost digits, so swap the classes
            mirror = Lazy(lambda y, flip: np.where(flip, 1 - y, y), groups.y, groups.spread(flip))
            groups = groups.having(y=mirror)
        return super().least(score, groups, groups.centre)


@dataclass(frozen=True)
class LogMean(Summarising):
    """The mean on the scale of ln(1 + y)."""

    def interval(self, groups: Grouped) -> tuple[Array, Array]:
        low = groups.span[0]
        c = groups.within_span(low + (1 + low) * np.expm1(groups.average(_growth(groups))))
        return c, c

    def least(self, score: Scorer, groups: Grouped, best: Array) -> Array:
        # The variance of the logs: the constant itself would lose its digits near -1.
        logs = groups.having(y=_growth(groups))
        return logs.mean(lambda y, c: (y - c) ** 2, logs.y, logs.spread(logs.centre))


def _growth(groups: Grouped) -> Lazy:
    """Each row's ln(1 + y) less that of its group's least y, in a form that does not cancel."""
    low = groups.spread(groups.span[0])
    return Lazy(lambda y, low: np.log1p((y - low) / (1 + low)), groups.y, low)


@dataclass(frozen=True)
class BetweenExtremes(OfMoments):
    """The point at this share of the way from the least y to the greatest."""

    share: float = 0.5

    def of(self, groups: Grouped | Moments) -> Array:
        return between(*groups.span, self.share)

    def summary(self, groups: Grouped | Moments) -> list[Array]:
        return [*groups.span]
