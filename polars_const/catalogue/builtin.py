"""Each built-in loss, declared once, as a function from its parameters to its definition.

Throughout, y is a row's target and c is its prediction. The functions that end in `_slope` are
compiled into the search of `solvers/smooth.py`, which describes their arguments.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np

from polars_const.catalogue import formulas, slopes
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
TRIM = Number(Domain(0, 0.5, ends="[)"), example=0.2)

# The search under `lp` starts from the nearest closed form: a quantile up to the first of these
# powers, the midrange above the second, and the mean between them.
NEARLY_ABSOLUTE = 1.25
NEARLY_MAXIMUM = 8


def _by_search(
    row: RowLoss, slope: slopes.Searched, *, start: Solver, linear_from: float = math.inf
) -> OfNumbers:
    """A smooth loss of the residual, whose best constant is found by following its slope."""
    solver = Smooth(slope.of_row, slope.parameters, start, linear_from=linear_from)
    return OfNumbers(row=row, solver=solver, slope=slope)


def _at_level(definition: OfNumbers, q: float) -> OfNumbers:
    """A loss with a level. At q = 0 or 1 errors on one side cost nothing, so an extreme is best."""
    if 0 < q < 1:
        return definition
    return replace(definition, solver=BetweenExtremes(q), slope=None)


# Losses of the residual


@declare(best="mean", aliases=("squared_error", "l2"))
def mse() -> OfNumbers:
    return OfNumbers(row=formulas.squared, solver=Mean(), slope=slopes.Residual(), degree=2)


@declare(best="mean")
def rmse() -> OfNumbers:
    return replace(mse(), row=formulas.absolute, power=2, degree=1)


@declare(best="median", aliases=("absolute_error", "l1"))
def mae() -> OfNumbers:
    return OfNumbers(row=formulas.absolute, solver=Quantile(), slope=slopes.Kinked(), degree=1)


@declare(best="quantile", aliases=("quantile", "mwae"), q=Q)
def pinball(q: float) -> OfNumbers:
    row = partial(formulas.tilted, q=q)
    definition = OfNumbers(row=row, solver=Quantile(q), slope=slopes.Kinked(q), degree=1)
    return _at_level(definition, q)


@declare(best="midrange")
def max_error() -> OfNumbers:
    return lp(math.inf)


@strict
def _lp_slope(  # noqa: PLR0917
    residual: float, y: float, ends: Ends, p: float, up: float, down: float
) -> SlopeTerms:
    tilt = up if residual > 0 else down
    least, greatest = ends
    largest = max(up * greatest, -down * least)
    share = min(tilt * abs(residual) / largest, 1.0)  # at most 1, so that no power overflows
    size = tilt * exp((p - 1) * log(share))[0]
    if not residual:
        return 0.0, 0.0, 0.0
    return math.copysign(size, residual), size, (p - 1) * size / abs(residual)


@declare(best="by search", p=Number(Domain(1), example=2.5), q=replace(Q, optional=True))
def lp(p: float, q: float | None = None) -> OfNumbers:
    linear = mae() if q is None else pinball(q)
    level = 0.5 if q is None else q
    if p == 1:
        return linear
    if p == math.inf:
        return replace(linear, solver=BetweenExtremes(level), slope=None, power=p)
    tilts = (1.0, 1.0) if q is None else (q, 1 - q)
    slope = slopes.Searched(_lp_slope, (p, *tilts), scale_free=True)
    searched = _by_search(linear.row, slope, start=_lp_start(p, level))
    return _at_level(replace(searched, power=p, degree=1), level)


def _lp_start(p: float, level: float) -> Solver:
    if p > NEARLY_MAXIMUM:
        return BetweenExtremes(level)
    if p > NEARLY_ABSOLUTE:
        return Mean()
    return Quantile(level)


@strict
def _expectile_slope(residual: float, y: float, ends: Ends, q: float) -> SlopeTerms:
    tilt = q if residual > 0 else 1 - q
    return tilt * residual, tilt * abs(residual), tilt


@declare(best="expectile", q=Q)
def expectile(q: float) -> OfNumbers:
    def row(y: Array, c: Array) -> Any:
        return formulas.tilted(y, c, q) * np.abs(y - c)

    searched = _by_search(row, slopes.Searched(_expectile_slope, (q,)), start=Mean())
    return _at_level(replace(searched, degree=2), q)


@strict
def _huber_slope(residual: float, y: float, ends: Ends, delta: float) -> SlopeTerms:
    size = min(abs(residual), delta)
    curvature = 1.0 if abs(residual) <= delta else 0.0
    return math.copysign(size, residual), size, curvature


@declare(best="by search", delta=DELTA)
def huber(delta: float) -> OfNumbers:
    def row(y: Array, c: Array) -> Any:
        size = np.abs(y - c)
        inner = np.minimum(size, delta)
        return inner * (size - inner / 2)

    slope = slopes.Searched(_huber_slope, (delta,))
    return _by_search(row, slope, start=Quantile(), linear_from=delta)


@strict
def _pseudo_huber_slope(residual: float, y: float, ends: Ends, delta: float) -> SlopeTerms:
    size = min(abs(residual), 1e100 * delta)  # keeps the square finite
    damping = 1 / math.sqrt(1 + (size / delta) ** 2)
    return math.copysign(size * damping, residual), size * damping, damping**3


@declare(best="by search", delta=DELTA)
def pseudo_huber(delta: float) -> OfNumbers:
    def row(y: Array, c: Array) -> Any:
        size = np.abs(y - c)
        near = np.minimum(size, delta)
        far = np.maximum(size, delta)
        return size * near / (delta / far + np.sqrt(1 + (near / far) ** 2))

    return _by_search(row, slopes.Searched(_pseudo_huber_slope, (delta,)), start=Quantile())


@strict
def _fair_slope(residual: float, y: float, ends: Ends, delta: float) -> SlopeTerms:
    damping = delta / (delta + abs(residual))
    return residual * damping, abs(residual) * damping, damping**2


@declare(best="by search", delta=DELTA)
def fair(delta: float) -> OfNumbers:
    def row(y: Array, c: Array) -> Any:
        size = np.abs(y - c)
        ratio = np.minimum(size / delta, 1e300)
        closed_form = delta * (size - delta * np.log1p(ratio))
        series = size * size * (1 / 2 - ratio * (1 / 3 - ratio / 4))
        return np.where(ratio < formulas.SERIES_BELOW, series, closed_form)

    return _by_search(row, slopes.Searched(_fair_slope, (delta,)), start=Quantile())


@strict
def _log_cosh_slope(residual: float, y: float, ends: Ends) -> SlopeTerms:
    _, fall = exp(-2 * abs(residual))
    size = -fall / (2 + fall)  # tanh |residual|
    return math.copysign(size, residual), size, 1 - size**2


@declare(best="by search")
def log_cosh() -> OfNumbers:
    def row(y: Array, c: Array) -> Any:
        size = np.abs(y - c)
        inner = np.minimum(size, 20)  # the loss is linear from here, to rounding
        return np.log1p(2 * np.sinh(inner / 2) ** 2) + (size - inner)

    return _by_search(row, slopes.Searched(_log_cosh_slope), start=Quantile())


@declare(best="trimmed mean", trim=TRIM)
def trimmed(trim: float) -> OfNumbers:
    return replace(mse(), solver=Trimmed(trim))


@declare(best="winsorized mean", trim=TRIM)
def winsorized(trim: float) -> OfNumbers:
    return replace(mse(), solver=Winsorized(trim))


# Relative errors, counts and amounts


@declare(best="median weighted by 1/|y|")
def mape() -> OfNumbers:
    return OfNumbers(
        row=formulas.relative,
        solver=RelativeMedian(),
        slope=slopes.Kinked(relative=True),
        target=Target.NUMBER,
        y_domain=Domain(without_zero=True),
    )


@declare(best="mean on the log1p scale")
def msle() -> OfNumbers:
    above_minus_one = Domain(-1, ends="(]")
    return OfNumbers(
        row=formulas.squared_log,
        solver=LogMean(),
        slope=slopes.LogResidual(),
        target=Target.NUMBER,
        link=None,
        y_domain=above_minus_one,
        c_domain=above_minus_one,
    )


@declare(best="mean")
def poisson() -> OfNumbers:
    return tweedie(1)


@declare(best="mean")
def gamma() -> OfNumbers:
    return tweedie(2)


@declare(best="mean", power=Number(Domain(1, ends="[)"), example=1.5))
def tweedie(power: float) -> OfNumbers:
    return OfNumbers(
        row=partial(formulas.deviance, power=power),
        solver=Rate(),
        slope=slopes.Deviance(power),
        target=Target.NUMBER,
        link=Log(power),
        y_domain=NONNEGATIVE if power < 2 else POSITIVE,
        c_domain=NONNEGATIVE,
    )


# Probabilities of one event


def _of_one_event(row: RowLoss, slope: slopes.Slope, link: NumberLink | None) -> OfNumbers:
    return OfNumbers(
        row=row,
        solver=Share(),
        slope=slope,
        target=Target.NUMBER,
        link=link,
        y_domain=UNIT,
        c_domain=UNIT,
    )


@declare(best="share of positives")
def log_loss() -> OfNumbers:
    return _of_one_event(formulas.log_loss, slopes.LogLoss(), link=Logit())


@declare(best="share of positives")
def brier() -> OfNumbers:
    return _of_one_event(formulas.squared, slopes.ShareResidual(), link=None)


@declare(best="share of positives")
def exponential() -> OfNumbers:
    return _of_one_event(formulas.exponential, slopes.Exponential(), link=HalfLogit())


# Labels. A row loss of class shares takes the share that was given to the actual class, the share
# that was not, and the sum of the squared shares of the other classes.


@declare(best="mode")
def zero_one() -> OfLabels:
    return OfLabels(solver=Mode())


@declare(best="mode")
def accuracy() -> OfLabels:
    return OfLabels(solver=Mode(), higher_is_better=True)


@declare(best="class shares")
def cross_entropy() -> OfLabels:
    def row(actual: Array, missed: Array, others: Array) -> Any:
        losses = np.where(actual > 0.5, -np.log1p(-missed), -np.log(actual))
        return losses + 0.0  # turns -0.0 into 0.0

    return OfLabels(solver=ClassShares(row), target=Target.SHARES, link=CentredLog())


@declare(best="class shares")
def gini() -> OfLabels:
    def row(actual: Array, missed: Array, others: Array) -> Any:
        return missed**2 + others

    return OfLabels(solver=ClassShares(row), target=Target.SHARES)


_EXAMPLE_COSTS = {
    "ash": {"ash": 0, "elm": 1, "oak": 4},
    "elm": {"ash": 2, "elm": 0, "oak": 1},
    "oak": {"ash": 7, "elm": 1, "oak": 0},
}


@declare(best="cheapest label", costs=Matrix(example=_EXAMPLE_COSTS))
def cost(costs: Mapping[Any, Mapping[Any, float]]) -> OfLabels:
    return OfLabels(solver=Cheapest(costs))
