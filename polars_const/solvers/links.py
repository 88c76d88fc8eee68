"""Links: the scale on which an intercept is added to each row's offset."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from polars_const.groups.columns import Array, Column, Lazy, same
from polars_const.groups.grouped import Grouped
from polars_const.solvers import smooth
from polars_const.solvers.elementary import exp, log1p
from polars_const.solvers.smooth import Ends, SlopeTerms
from polars_const.solvers.solver import RowLoss, Solver
from polars_const.support.jit import frozen, kernel, strict


class NumberLink(ABC):
    """Maps predicted numbers to raw values, such as logits: what offsets and intercepts sum to."""

    name: ClassVar[str]

    @abstractmethod
    def apply(self, c: Array) -> Array:
        """The raw value of a prediction."""

    @abstractmethod
    def inverse(self, raw: Array) -> Array:
        """The prediction of a raw value."""

    @abstractmethod
    def intercept(self, solver: Solver, groups: Grouped) -> Array:
        """Each group's best raw term to add to its offsets `groups.c`, or to 0 if it has none."""

    @abstractmethod
    def mix(self, first: Array, second: Array, share: Array, rest: Array) -> Array:
        """The raw value of `share` times one prediction plus `rest` times another, both raw."""

    def losses(self, row: RowLoss, y: Array, raw: Array) -> Array:
        """Each row's loss, for a prediction that is given as a raw value."""
        return row(y, self.inverse(raw))


@dataclass(frozen=True)
class Identity(NumberLink):
    name = "identity"

    def apply(self, c: Array) -> Array:
        return c

    def inverse(self, raw: Array) -> Array:
        return raw

    def intercept(self, solver: Solver, groups: Grouped) -> Array:
        return solver.best(groups) if groups.c is None else solver.beyond(groups, groups.c)

    def mix(self, first: Array, second: Array, share: Array, rest: Array) -> Array:
        return np.asarray(share * first + rest * second)


@dataclass(frozen=True)
class Log(NumberLink):
    """For the Tweedie deviance of this power."""

    power: float = field(compare=False)
    name = "log"

    def apply(self, c: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(c))

    def inverse(self, raw: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(raw))

    def intercept(self, solver: Solver, groups: Grouped) -> Array:
        if groups.c is None:
            return self.apply(groups.centre)
        claims = _log_mean_exp(groups, groups.y, groups.c, 1 - self.power)
        rate = 2 - self.power
        top = rate * groups.extent(groups.c)[rate > 0]
        exposure = groups.mean(lambda o, top: np.exp(rate * o - top), groups.c, groups.spread(top))
        return np.asarray(claims - (top + np.log(exposure)))

    def mix(self, first: Array, second: Array, share: Array, rest: Array) -> Array:
        return np.asarray(np.logaddexp(first + np.log(share), second + np.log(rest)))


@dataclass(frozen=True)
class Logit(NumberLink):
    """For log loss."""

    name = "logit"
    scale: ClassVar[float] = 1

    def apply(self, c: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray((np.log(c) - np.log1p(-c)) / self.scale)

    def inverse(self, raw: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(1 / (1 + np.exp(-self.scale * raw)))

    def intercept(self, solver: Solver, groups: Grouped) -> Array:
        negatives = groups.mean(lambda y: 1 - y, groups.y)
        logit: Array = np.log(groups.mean(same, groups.y)) - np.log(negatives)
        return logit / self.scale if groups.c is None else self._beyond(groups, groups.c, logit)

    def _beyond(self, groups: Grouped, offset: Column, logit: Array) -> Array:
        """Each group's intercept, given its offsets and the logit of its mean y."""
        least, most = groups.extent(offset)
        # A group of one class has an infinite logit, so its bracket is closed from the start.
        bracket = logit - groups.average(offset), logit - most, logit - least
        runs = groups.in_runs()
        assert runs.c is not None
        return smooth.search(runs, _logistic, (), Lazy(np.negative, runs.c), *bracket)

    def mix(self, first: Array, second: Array, share: Array, rest: Array) -> Array:
        def log_chance(sign: float) -> Any:
            one, other = (-np.logaddexp(0, -sign * self.scale * raw) for raw in (first, second))
            return Log(1).mix(one, other, share, rest)

        return np.asarray((log_chance(1) - log_chance(-1)) / self.scale)

    def losses(self, row: RowLoss, y: Array, raw: Array) -> Array:
        # A probability would round to 0 or 1 long before its loss is infinite.
        _log_losses(frozen(y.astype(float, copy=False)), frozen(raw), losses := np.empty(len(y)))
        return losses


class HalfLogit(Logit):
    """For the exponential loss."""

    name, scale = "half_logit", 2

    def _beyond(self, groups: Grouped, offset: Column, logit: Array) -> Array:
        up = _log_mean_exp(groups, groups.y, offset, -1)
        down = _log_mean_exp(groups, Lazy(lambda y: 1 - y, groups.y), offset, 1)
        return np.asarray((up - down) / 2)

    def losses(self, row: RowLoss, y: Array, raw: Array) -> Array:
        hits, misses = np.where(y > 0, raw, 0), np.where(y < 1, raw, 0)
        return np.asarray(y * np.exp(-hits) + (1 - y) * np.exp(misses))


@dataclass(frozen=True)
class CentredLog:
    """The link for class shares, which lie along the last axis."""

    name = "centred_log"

    def apply(self, c: Array) -> Array:
        logs = Log(1).apply(c)
        return np.asarray(logs - logs.mean(axis=-1, keepdims=True))

    def inverse(self, raw: Array) -> Array:
        odds = np.exp(raw - raw.max(axis=-1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


@strict
def _logistic(r: float, y: float, ends: Ends) -> SlopeTerms:
    """The slope of log loss, where x is minus the offset and so -r is the raw prediction."""
    odds = exp(-abs(r))[0]
    likely, unlikely = 1 / (1 + odds), odds / (1 + odds)
    up = y * (likely if r > 0 else unlikely)
    down = (1 - y) * (unlikely if r > 0 else likely)
    return up - down, up + down, likely * unlikely


@strict
def _log_loss(y: float, raw: float) -> float:
    wrong = y if raw < 0 else 1 - y  # the share of y that is on the unlikely side
    linear = wrong * abs(raw) if wrong or raw != raw else 0.0
    return linear + log1p(exp(-abs(raw))[0])


@kernel
def _log_losses(y: Array, raw: Array, losses: Array) -> None:
    for i in range(len(y)):
        losses[i] = _log_loss(y[i], raw[i])


def _log_mean_exp(groups: Grouped, factor: Column, x: Column, rate: float) -> Array:
    """For each group, ln of the weighted mean of factor * exp(rate * x), with no overflow."""
    if not rate:
        return np.asarray(np.log(groups.mean(same, factor)))
    exponent = Lazy(lambda f, x: np.where(f > 0, rate * x, np.finfo(float).min), factor, x)
    top = groups.extent(exponent)[1]
    scaled = groups.mean(lambda f, e, t: f * np.exp(e - t), factor, exponent, groups.spread(top))
    return np.asarray(top + np.log(scaled))
