"""Links: the scale on which an intercept is added to each row's offset.

A raw value is a prediction on that scale, such as a logit for a probability.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from polars_const.groups.columns import Array, ByGroup, ByRow, Column, Lazy
from polars_const.groups.grouped import Grouped
from polars_const.solvers import smooth
from polars_const.solvers.elementary import exp, log1p
from polars_const.solvers.smooth import Ends, SlopeTerms
from polars_const.solvers.solver import RowLoss, Solver
from polars_const.support.jit import frozen, kernel, strict


class NumberLink(ABC):
    """Maps predicted numbers to raw values, which are what offsets and intercepts add up to."""

    name: ClassVar[str]

    @abstractmethod
    def apply(self, prediction: Array) -> Array:
        """The raw value of a prediction."""

    @abstractmethod
    def inverse(self, raw: Array) -> Array:
        """The prediction of a raw value."""

    @abstractmethod
    def intercept(self, solver: Solver, groups: Grouped) -> ByGroup:
        """Each group's best raw term to add to its offsets `groups.c`, or to 0 if it has none."""

    @abstractmethod
    def mix(self, first: Array, second: Array, share: Array, rest: Array) -> Array:
        """The raw value of `share` times one prediction plus `rest` times another, both raw."""

    def losses(self, row: RowLoss, y: ByRow, raw: ByRow) -> ByRow:
        """Each row's loss, for a prediction that is given as a raw value."""
        return row(y, self.inverse(raw))


@dataclass(frozen=True)
class Identity(NumberLink):
    """The link of the losses of the residual: a raw value is the prediction itself."""

    name = "identity"

    def apply(self, prediction: Array) -> Array:
        return prediction

    def inverse(self, raw: Array) -> Array:
        return raw

    def intercept(self, solver: Solver, groups: Grouped) -> ByGroup:
        if groups.c is None:
            return solver.best(groups)
        return solver.beyond(groups, groups.c)

    def mix(self, first: Array, second: Array, share: Array, rest: Array) -> Array:
        return np.asarray(share * first + rest * second)


@dataclass(frozen=True)
class Log(NumberLink):
    """The link of the Tweedie deviance of this power, such as 1 for Poisson and 2 for gamma."""

    power: float = field(compare=False)
    name = "log"

    def apply(self, prediction: Array) -> Array:
        return _log(prediction)

    def inverse(self, raw: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(raw))

    def intercept(self, solver: Solver, groups: Grouped) -> ByGroup:
        """ln of mean(y * exp((1 - power) * offset)) over mean(exp((2 - power) * offset)).

        For Poisson, that is the log of the claims over the exposure.
        """
        offset = groups.c
        if offset is None:
            return self.apply(groups.centre)
        log_claims = _log_mean_exp(groups, groups.y, offset, rate=1 - self.power)

        # Each group's largest exponent is taken out, so that no exponential overflows.
        rate = 2 - self.power
        least_offset, greatest_offset = groups.extent(offset)
        largest = rate * (greatest_offset if rate > 0 else least_offset)

        def scaled_exposure(offset: ByRow, largest: ByRow) -> ByRow:
            return np.asarray(np.exp(rate * offset - largest))

        exposure = groups.mean(scaled_exposure, offset, groups.spread(largest))
        log_exposure = largest + np.log(exposure)
        return np.asarray(log_claims - log_exposure)

    def mix(self, first: Array, second: Array, share: Array, rest: Array) -> Array:
        return _mixed_logs(first, second, share, rest)


@dataclass(frozen=True)
class Logit(NumberLink):
    """The link of log loss. A raw value is the log of the odds, divided by `scale`."""

    name = "logit"
    scale: ClassVar[float] = 1

    def apply(self, prediction: Array) -> Array:
        with np.errstate(divide="ignore"):
            log_odds = np.log(prediction) - np.log1p(-prediction)
        return np.asarray(log_odds / self.scale)

    def inverse(self, raw: Array) -> Array:
        with np.errstate(over="ignore"):
            odds_against = np.exp(-self.scale * raw)
        return np.asarray(1 / (1 + odds_against))

    def intercept(self, solver: Solver, groups: Grouped) -> ByGroup:
        positives = groups.average(groups.y)
        negatives = groups.mean(_complement, groups.y)
        logit: ByGroup = np.log(positives) - np.log(negatives)
        if groups.c is None:
            return logit / self.scale
        return self._beyond(groups, groups.c, logit)

    def _beyond(self, groups: Grouped, offset: Column, logit: ByGroup) -> ByGroup:
        """Each group's intercept, given its offsets and the logit of its mean y."""
        least_offset, greatest_offset = groups.extent(offset)
        runs = groups.in_runs()
        assert runs.c is not None
        # A group of one class has an infinite logit, so its bracket is closed from the start.
        return smooth.search(
            runs,
            _logistic_slope,
            parameters=(),
            positions=Lazy(np.negative, runs.c),
            start=logit - groups.average(offset),
            low=logit - greatest_offset,
            high=logit - least_offset,
        )

    def mix(self, first: Array, second: Array, share: Array, rest: Array) -> Array:
        log_chance = _mixed_logs(self._log_chance(first), self._log_chance(second), share, rest)
        log_against = _mixed_logs(self._log_chance(-first), self._log_chance(-second), share, rest)
        return np.asarray((log_chance - log_against) / self.scale)

    def _log_chance(self, raw: Array) -> Array:
        """The log of the probability that a raw value stands for."""
        return np.asarray(-np.logaddexp(0, -self.scale * raw))

    def losses(self, row: RowLoss, y: ByRow, raw: ByRow) -> ByRow:
        # A probability would round to 0 or 1 long before its loss is infinite.
        losses = np.empty(len(y))
        _log_losses(frozen(y.astype(float, copy=False)), frozen(raw), losses)
        return losses


class HalfLogit(Logit):
    """The link of the exponential loss."""

    name = "half_logit"
    scale = 2

    def _beyond(self, groups: Grouped, offset: Column, logit: ByGroup) -> ByGroup:
        log_positives = _log_mean_exp(groups, groups.y, offset, rate=-1)
        log_negatives = _log_mean_exp(groups, Lazy(_complement, groups.y), offset, rate=1)
        return np.asarray((log_positives - log_negatives) / 2)

    def losses(self, row: RowLoss, y: ByRow, raw: ByRow) -> ByRow:
        # A class that a row has none of costs nothing, even if the raw value is infinite.
        if_positive = np.exp(-np.where(y > 0, raw, 0))
        if_negative = np.exp(np.where(y < 1, raw, 0))
        return np.asarray(y * if_positive + (1 - y) * if_negative)


@dataclass(frozen=True)
class CentredLog:
    """The link for class shares, which lie along the last axis: their logs, less the mean log."""

    name = "centred_log"

    def apply(self, shares: Array) -> Array:
        """The raw values of some shares."""
        logs = _log(shares)
        return np.asarray(logs - logs.mean(axis=-1, keepdims=True))

    def inverse(self, raw: Array) -> Array:
        """The shares of some raw values, which is their softmax."""
        odds = np.exp(raw - raw.max(axis=-1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def _complement(y: ByRow) -> ByRow:
    return 1 - y


def _log(values: Array) -> Array:
    """The natural log, which is -inf at 0."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values))


def _mixed_logs(first: Array, second: Array, share: Array, rest: Array) -> Array:
    """ln(share * exp(first) + rest * exp(second)), with no overflow."""
    return np.asarray(np.logaddexp(first + np.log(share), second + np.log(rest)))


def _log_mean_exp(groups: Grouped, factor: Column, offset: Column, *, rate: float) -> ByGroup:
    """For each group, ln of the weighted mean of factor * exp(rate * offset), with no overflow."""
    if not rate:
        return np.asarray(np.log(groups.average(factor)))

    def exponent_of(factor: ByRow, offset: ByRow) -> ByRow:
        """A row with a factor of 0 adds nothing, so its exponent must never be the largest."""
        return np.where(factor > 0, rate * offset, np.finfo(float).min)

    def scaled_term(factor: ByRow, exponent: ByRow, largest: ByRow) -> ByRow:
        return np.asarray(factor * np.exp(exponent - largest))

    exponent = Lazy(exponent_of, factor, offset)
    _, largest = groups.extent(exponent)
    scaled_mean = groups.mean(scaled_term, factor, exponent, groups.spread(largest))
    return np.asarray(largest + np.log(scaled_mean))


@strict
def _logistic_slope(residual: float, y: float, ends: Ends) -> SlopeTerms:
    """The slope of log loss at one row, for `smooth.search`.

    The row's position is minus its offset, so the residual is minus the raw prediction.
    """
    odds, _ = exp(-abs(residual))
    likely = 1 / (1 + odds)
    unlikely = odds / (1 + odds)
    chance_of_negative = likely if residual > 0 else unlikely
    chance_of_positive = unlikely if residual > 0 else likely
    up = y * chance_of_negative
    down = (1 - y) * chance_of_positive
    return up - down, up + down, likely * unlikely


@strict
def _log_loss(y: float, raw: float) -> float:
    """The log loss of one row, for a prediction that is given as a logit."""
    wrong = y if raw < 0 else 1 - y  # the share of y that is on the unlikely side
    is_nan = raw != raw
    linear = wrong * abs(raw) if wrong or is_nan else 0.0  # 0 times infinity is 0 here
    odds, _ = exp(-abs(raw))
    return linear + log1p(odds)


@kernel
def _log_losses(y: ByRow, raw: ByRow, losses: ByRow) -> None:
    for row in range(len(y)):
        losses[row] = _log_loss(y[row], raw[row])
