"""Each built-in loss, declared once, as a function from its parameters to its definition."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np

from polars_const.catalogue import formulas
from polars_const.catalogue.definition import Matrix, Number, OfLabels, OfNumbers, Target, declare
from polars_const.groups.columns import Array
from polars_const.solvers.elementary import exp, log
from polars_const.solvers.label_solvers import Cheapest, ClassShares, Mode
from polars_const.solvers.links import CentredLog, HalfLogit, Log, Logit, NumberLink
from polars_const.solvers.means import BetweenExtremes, LogMean, Mean, Rate, Share
from polars_const.solvers.quantile import Quantile, RelativeMedian
from polars_const.solvers.rules import NONNEGATIVE, POSITIVE, UNIT, Domain
from polars_const.solvers.smooth import Ends, SlopeTerms, Smooth
from polars_const.solvers.solver import RowLoss, Solver
from polars_const.solvers.trimming import Trimmed, Winsorized
from polars_const.support.jit import strict

# For editors and type checkers. A test keeps these two in step with the declarations.
LossName: TypeAlias = Literal[
    "mse", "rmse", "mae", "pinball", "max_error", "lp", "expectile", "huber", "pseudo_huber",
    "fair", "log_cosh", "trimmed", "winsorized", "mape", "msle", "poisson", "gamma", "tweedie",
    "log_loss", "brier", "exponential", "zero_one", "accuracy", "cross_entropy", "gini", "cost",
]  # fmt: skip


class Params(TypedDict, total=False):
    """The parameters of the losses, as keywords."""

    q: float | Sequence[float] | None
    p: float | None
    delta: float | None
    trim: float | None
    power: float | None
    costs: Mapping[Any, Mapping[Any, float]] | None


Q = Number(UNIT, example=0.3)
DELTA = Number(Domain(0, ends="()"), example=1.5)
TRIM = Number(Domain(0, 0.5, "[)"), example=0.2)


# Losses of the residual


@declare("mean", "squared_error", "l2")
def mse() -> OfNumbers:
    return OfNumbers(formulas.squared, Mean(), degree=2)


@declare("mean")
def rmse() -> OfNumbers:
    return OfNumbers(formulas.absolute, Mean(), power=2, degree=1)


@declare("median", "absolute_error", "l1")
def mae() -> OfNumbers:
    return OfNumbers(formulas.absolute, Quantile(), degree=1)


@declare("quantile", "quantile", "mwae", q=Q)
def pinball(q: float) -> OfNumbers:
    return OfNumbers(partial(formulas.tilted, q=q), _or_an_end(Quantile(q), q), degree=1)


def _or_an_end(solver: Solver, q: float) -> Solver:
    """At q = 0 or 1, errors on one side cost nothing."""
    return solver if 0 < q < 1 else BetweenExtremes(q)


@declare("midrange")
def max_error() -> OfNumbers:
    return lp(math.inf)


@strict
def _lp_slope(r: float, y: float, ends: Ends, p: float, up: float, down: float) -> SlopeTerms:
    tilt = up if r > 0 else down
    share = min(tilt * abs(r) / max(up * ends[1], -down * ends[0]), 1.0)  # so no power overflows
    size = tilt * exp((p - 1) * log(share))[0]
    return (math.copysign(size, r), size, (p - 1) * size / abs(r)) if r else (0.0, 0.0, 0.0)


@declare("by search", p=Number(Domain(1), example=2.5), q=replace(Q, optional=True))
def lp(p: float, q: float | None = None) -> OfNumbers:
    first, level = (mae(), 0.5) if q is None else (pinball(q), q)
    if p == 1:
        return first
    start = BetweenExtremes(level) if p > 8 else Mean() if p > 1.25 else Quantile(level)
    tilts = (1.0, 1.0) if q is None else (q, 1 - q)
    solver = start if p == math.inf else Smooth(_lp_slope, (p, *tilts), start)
    return replace(first, solver=_or_an_end(solver, level), power=p)


@strict
def _expectile_slope(r: float, y: float, ends: Ends, q: float) -> SlopeTerms:
    tilt = q if r > 0 else 1 - q
    return tilt * r, tilt * abs(r), tilt


@declare("expectile", q=Q)
def expectile(q: float) -> OfNumbers:
    def row(y: Array, c: Array) -> Any:
        return formulas.tilted(y, c, q) * np.abs(y - c)

    return OfNumbers(row, _or_an_end(Smooth(_expectile_slope, (q,), Mean()), q), degree=2)


@strict
def _huber_slope(r: float, y: float, ends: Ends, delta: float) -> SlopeTerms:
    size = min(abs(r), delta)
    return math.copysign(size, r), size, 1.0 if abs(r) <= delta else 0.0


@declare("by search", delta=DELTA)
def huber(delta: float) -> OfNumbers:
    def row(y: Array, c: Array) -> Any:
        size = np.abs(y - c)
        inner = np.minimum(size, delta)
        return inner * (size - inner / 2)

    return OfNumbers(row, Smooth(_huber_slope, (delta,), Quantile(), linear_from=delta))


@strict
def _pseudo_huber_slope(r: float, y: float, ends: Ends, delta: float) -> SlopeTerms:
    size = min(abs(r), 1e100 * delta)  # keeps the square finite
    damping = 1 / math.sqrt(1 + (size / delta) ** 2)
    return math.copysign(size * damping, r), size * damping, damping**3


@declare("by search", delta=DELTA)
def pseudo_huber(delta: float) -> OfNumbers:
    def row(y: Array, c: Array) -> Any:
        size = np.abs(y - c)
        near, far = np.minimum(size, delta), np.maximum(size, delta)
        return size * near / (delta / far + np.sqrt(1 + (near / far) ** 2))

    return OfNumbers(row, Smooth(_pseudo_huber_slope, (delta,), Quantile()))


@strict
def _fair_slope(r: float, y: float, ends: Ends, delta: float) -> SlopeTerms:
    damping = delta / (delta + abs(r))
    return r * damping, abs(r) * damping, damping**2


@declare("by search", delta=DELTA)
def fair(delta: float) -> OfNumbers:
    def row(y: Array, c: Array) -> Any:
        size = np.abs(y - c)
        z = np.minimum(size / delta, 1e300)
        series = size * size * (1 / 2 - z * (1 / 3 - z / 4))
        return np.where(z < 1e-4, series, delta * (size - delta * np.log1p(z)))

    return OfNumbers(row, Smooth(_fair_slope, (delta,), Quantile()))


@strict
def _log_cosh_slope(r: float, y: float, ends: Ends) -> SlopeTerms:
    fall = exp(-2 * abs(r))[1]
    size = -fall / (2 + fall)  # tanh |r|
    return math.copysign(size, r), size, 1 - size**2


@declare("by search")
def log_cosh() -> OfNumbers:
    def row(y: Array, c: Array) -> Any:
        size = np.abs(y - c)
        inner = np.minimum(size, 20)  # the loss is linear from here, to rounding
        return np.log1p(2 * np.sinh(inner / 2) ** 2) + (size - inner)

    return OfNumbers(row, Smooth(_log_cosh_slope, (), Quantile()))


@declare("trimmed mean", trim=TRIM)
def trimmed(trim: float) -> OfNumbers:
    return replace(mse(), solver=Trimmed(trim))


@declare("winsorized mean", trim=TRIM)
def winsorized(trim: float) -> OfNumbers:
    return replace(mse(), solver=Winsorized(trim))


# Relative errors, counts and amounts


@declare("median weighted by 1/|y|")
def mape() -> OfNumbers:
    nonzero = Domain(without_zero=True)
    return OfNumbers(formulas.relative, RelativeMedian(), target=Target.NUMBER, y_domain=nonzero)


@declare("mean on the log1p scale")
def msle() -> OfNumbers:
    domain = Domain(-1, ends="(]")
    return _bounded(formulas.squared_log, LogMean(), None, domain, domain)


def _bounded(
    row: RowLoss, solver: Solver, link: NumberLink | None, y: Domain, c: Domain
) -> OfNumbers:
    return OfNumbers(row, solver, target=Target.NUMBER, link=link, y_domain=y, c_domain=c)


@declare("mean")
def poisson() -> OfNumbers:
    return tweedie(1)


@declare("mean")
def gamma() -> OfNumbers:
    return tweedie(2)


@declare("mean", power=Number(Domain(1, ends="[)"), example=1.5))
def tweedie(power: float) -> OfNumbers:
    row, y_domain = partial(formulas.deviance, power=power), NONNEGATIVE if power < 2 else POSITIVE
    return _bounded(row, Rate(), Log(power), y_domain, NONNEGATIVE)


# Probabilities of one event


@declare("share of positives")
def log_loss() -> OfNumbers:
    return _bounded(formulas.log_loss, Share(), Logit(), UNIT, UNIT)


@declare("share of positives")
def brier() -> OfNumbers:
    return _bounded(formulas.squared, Share(), None, UNIT, UNIT)


@declare("share of positives")
def exponential() -> OfNumbers:
    return _bounded(formulas.exponential, Share(), HalfLogit(), UNIT, UNIT)


# Labels


@declare("mode")
def zero_one() -> OfLabels:
    return OfLabels(Mode())


@declare("mode")
def accuracy() -> OfLabels:
    return OfLabels(Mode(), higher_is_better=True)


@declare("class shares")
def cross_entropy() -> OfLabels:
    def row(actual: Array, missed: Array, others: Array) -> Any:
        return np.where(actual > 0.5, -np.log1p(-missed), -np.log(actual)) + 0.0

    return OfLabels(ClassShares(row), Target.SHARES, CentredLog())


@declare("class shares")
def gini() -> OfLabels:
    def row(actual: Array, missed: Array, others: Array) -> Any:
        return missed**2 + others

    return OfLabels(ClassShares(row), Target.SHARES)


_COSTS = {
    "ash": {"ash": 0, "elm": 1, "oak": 4},
    "elm": {"ash": 2, "elm": 0, "oak": 1},
    "oak": {"ash": 7, "elm": 1, "oak": 0},
}


@declare("cheapest label", costs=Matrix(example=_COSTS))
def cost(costs: Mapping[Any, Mapping[Any, float]]) -> OfLabels:
    return OfLabels(Cheapest(costs))
