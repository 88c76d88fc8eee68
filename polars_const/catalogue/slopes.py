"""The slope of a loss: how hard each row pulls its prediction toward its target.

A row's pull is minus the first derivative of its loss, and its curvature is the second derivative.
Both are taken with respect to the raw prediction: the prediction on the scale of the loss's link,
or the prediction itself if the loss has no link. Both leave out a positive factor that all rows
share, so the pull of squared error is the residual. The best constant is where the weighted pulls
sum to 0.

`builtin.py` gives each loss its slope. Crossed keys, the confidence interval of a constant and the
search for segments read it from there.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np

from polars_const.groups.columns import ByRow
from polars_const.solvers.links import Logit
from polars_const.solvers.smooth import Ends, SlopeTerms
from polars_const.support.jit import frozen, kernel


class Derivatives(NamedTuple):
    """Each row's pull, and its curvature, which is never negative."""

    pull: ByRow
    curvature: ByRow


class WeightedMean(NamedTuple):
    """Rows restated so that their best prediction is a weighted mean of `target`.

    Each row's weight is multiplied by its `weight_factor`. None leaves the weights as they are.
    """

    target: ByRow
    weight_factor: ByRow | None = None


class Slope(ABC):
    """The derivatives of one loss. `y` and `raw` have a value for each row."""

    # Whether y is a share or an event, and so lies between 0 and 1.
    of_shares: ClassVar[bool] = False

    @abstractmethod
    def at(self, y: ByRow, raw: ByRow) -> Derivatives:
        """Each row's pull and curvature, at its raw prediction."""

    def noise(self, y: ByRow, raw: ByRow) -> ByRow:
        """The variance that the loss expects of each row's pull, up to a factor that all share."""
        return np.ones(len(y))

    def as_mean(self, y: ByRow, offset: ByRow | None) -> WeightedMean | None:
        """The rows as a weighted mean, or None if their best constant is not one.

        With an offset, the link of that mean is the best intercept.
        """
        return None

    def from_mean(self, mean: ByRow) -> ByRow:
        """The prediction that a mean of the targets of `as_mean` stands for."""
        return mean


@dataclass(frozen=True)
class Residual(Slope):
    """The slope of squared error."""

    def at(self, y: ByRow, raw: ByRow) -> Derivatives:
        return Derivatives(pull=y - raw, curvature=np.ones(len(y)))

    def as_mean(self, y: ByRow, offset: ByRow | None) -> WeightedMean:
        return WeightedMean(y if offset is None else y - offset)


class ShareResidual(Residual):
    """The slope of the Brier score."""

    of_shares = True


@dataclass(frozen=True)
class LogResidual(Slope):
    """The slope of squared error on the scale of ln(1 + y), a loss that takes no offset."""

    def at(self, y: ByRow, raw: ByRow) -> Derivatives:
        residual = np.log1p(y) - np.log1p(raw)
        curvature = np.maximum(1 + residual, 0) / (1 + raw) ** 2
        return Derivatives(pull=residual / (1 + raw), curvature=curvature)

    def as_mean(self, y: ByRow, offset: ByRow | None) -> WeightedMean:
        return WeightedMean(np.log1p(y))

    def from_mean(self, mean: ByRow) -> ByRow:
        return np.asarray(np.expm1(mean))


@dataclass(frozen=True)
class Kinked(Slope):
    """The slope of the pinball loss at level q. A row that lies on its prediction does not pull.

    Attributes:
        relative: Whether each row's loss is divided by |y|.
    """

    q: float = 0.5
    relative: bool = False

    def at(self, y: ByRow, raw: ByRow) -> Derivatives:
        pull = self.q * (y > raw) - (1 - self.q) * (y < raw)
        if self.relative:
            pull /= np.abs(y)
        return Derivatives(pull=pull, curvature=np.zeros(len(y)))

    def noise(self, y: ByRow, raw: ByRow) -> ByRow:
        return np.asarray(1 / y**2) if self.relative else np.ones(len(y))


@dataclass(frozen=True)
class Deviance(Slope):
    """The slope of the Tweedie deviance of this power, under a log link.

    Above a power of 2 the true curvature can be negative, so a positive one stands in for it.
    """

    power: float

    def at(self, y: ByRow, raw: ByRow) -> Derivatives:
        expected = self.noise(y, raw)
        observed = y if self.power == 1 else y * np.exp((1 - self.power) * raw)
        pull = observed - expected
        return Derivatives(pull=pull, curvature=expected + min(self.power - 1, 1) * pull)

    def noise(self, y: ByRow, raw: ByRow) -> ByRow:
        return np.asarray(np.exp((2 - self.power) * raw))

    def as_mean(self, y: ByRow, offset: ByRow | None) -> WeightedMean:
        """With an offset of log exposure, these are rates that are weighted by exposure."""
        if offset is None:
            return WeightedMean(y)
        return WeightedMean(target=y * np.exp(-offset), weight_factor=self.noise(y, offset))


@dataclass(frozen=True)
class LogLoss(Slope):
    """The slope of log loss, under a logit link."""

    of_shares = True

    def at(self, y: ByRow, raw: ByRow) -> Derivatives:
        chance = Logit().inverse(raw)
        return Derivatives(pull=y - chance, curvature=chance * (1 - chance))

    def noise(self, y: ByRow, raw: ByRow) -> ByRow:
        return self.at(y, raw).curvature

    def as_mean(self, y: ByRow, offset: ByRow | None) -> WeightedMean | None:
        return WeightedMean(y) if offset is None else None


@dataclass(frozen=True)
class Exponential(Slope):
    """The slope of the exponential loss, whose link is half the logit."""

    of_shares = True

    def at(self, y: ByRow, raw: ByRow) -> Derivatives:
        upward = y * np.exp(-raw)
        downward = (1 - y) * np.exp(raw)
        return Derivatives(pull=upward - downward, curvature=upward + downward)

    def as_mean(self, y: ByRow, offset: ByRow | None) -> WeightedMean:
        if offset is None:
            return WeightedMean(y)
        both_ways = self.at(y, offset).curvature
        return WeightedMean(target=y * np.exp(-offset) / both_ways, weight_factor=both_ways)


@dataclass(frozen=True)
class Searched(Slope):
    """The slope of a smooth loss of the residual, from the function that its solver searches with.

    Attributes:
        of_row: The slope at one row, in the form that `solvers/smooth.py` describes.
        parameters: The loss's parameters, as `of_row` takes them.
        scale_free: Whether scaling the residuals only scales the pulls. `of_row` then measures
            residuals against the largest, so the shared factor differs from one call to the next.
    """

    of_row: Callable[..., SlopeTerms]
    parameters: tuple[float, ...] = ()
    scale_free: bool = False

    def at(self, y: ByRow, raw: ByRow) -> Derivatives:
        residual = y - raw
        ends = float(residual.min()), float(residual.max())
        found = Derivatives(pull=np.empty(len(y)), curvature=np.empty(len(y)))
        for_each_row = _kernel_of(self.of_row)
        for_each_row(frozen(residual), ends, self.parameters, found.pull, found.curvature)
        return found


@cache
def _kernel_of(of_row: Callable[..., SlopeTerms]) -> Callable[..., None]:
    """The kernel that writes each row's pull and curvature. No loss of the residual reads y."""

    def for_each_row(
        residual: ByRow, ends: Ends, parameters: tuple[float, ...], pull: ByRow, curvature: ByRow
    ) -> None:
        for row in range(len(residual)):
            pull[row], _, curvature[row] = of_row(residual[row], 0.0, ends, *parameters)

    return kernel(for_each_row)
