"""Row losses that several losses share, or that take some work.

Each takes the targets y and the predictions c, and gives a new array of losses. Each keeps its
relative precision when y is close to c.
"""

import math
from typing import Any

import numpy as np

from polars_const.groups.columns import Array
from polars_const.solvers.elementary import exp, log, log1p
from polars_const.support.jit import frozen, kernel, strict

SERIES_BELOW = (
    1e-4  # the relative residual below which a closed form cancels, and a series is exact
)
LARGEST_EXPONENT = 690  # e to this power is about 1e300


def squared(y: Array, c: Array) -> Any:
    residual = y - c
    return np.square(residual, out=residual)


def absolute(y: Array, c: Array) -> Any:
    residual = y - c
    return np.abs(residual, out=residual)


def tilted(y: Array, c: Array, q: float) -> Any:
    """The pinball loss: q times a positive residual, and q - 1 times a negative one."""
    losses = y - c
    if_negative = (q - 1) * losses
    losses *= q
    np.maximum(losses, if_negative, out=losses)
    return np.abs(losses, out=losses)  # turns -0.0 into 0.0


def relative(y: Array, c: Array) -> Any:
    return np.abs((y - c) / y)


def squared_log(y: Array, c: Array) -> Any:
    """The square of ln(1 + y) - ln(1 + c)."""
    growth = np.abs(y - c) / (1 + np.minimum(y, c))
    return np.log1p(growth) ** 2


def deviance(y: Array, c: Array, power: float) -> Any:
    """The Tweedie deviance: twice the integral of (y - x) / x^power, over x from c to y."""
    half = np.empty(len(y))
    targets = frozen(y.astype(float, copy=False))
    _half_deviances(targets, frozen(c), float(power), half)
    far = np.flatnonzero(~np.isfinite(half))
    half[far] = _far_half_deviance(y[far], c[far], power)
    return np.add(half, half, out=half)


@kernel
def _half_deviances(y: Array, c: Array, power: float, half: Array) -> None:
    # Where the power is a constant, the compiler drops the exponentials that it does not need.
    if power == 1:
        for row in range(len(y)):
            half[row] = _half_deviance(y[row], c[row], 1.0)
    elif power == 2:
        for row in range(len(y)):
            half[row] = _half_deviance(y[row], c[row], np.float64(2))
    else:
        for row in range(len(y)):
            half[row] = _half_deviance(y[row], c[row], power)


@strict
def _half_deviance(y: float, c: float, power: float) -> float:
    """NaN where y and c are so far apart, or so extreme, that this form would overflow."""
    residual = y - c
    excess = residual / c
    gap = abs(residual) / min(y, c)
    log_ratio = math.copysign(log1p(gap), residual)  # ln(y / c)
    log_scale = (2 - power) * log(c)
    if power == 1:
        scale = c
        half = y / c * log_ratio - excess
    elif power == 2:
        scale = 1.0
        half = excess - log_ratio
    else:
        scale = exp(log_scale)[0]
        first = y / c * exp((1 - power) * log_ratio)[1] / (1 - power)
        half = first - exp((2 - power) * log_ratio)[1] / (2 - power)
    # Those differences cancel near y = c.
    series = excess * excess * (1 / 2 - power * excess * (1 / 6 - (power + 1) * excess / 24))
    half = series if abs(excess) < SERIES_BELOW / power else half
    half = 1 / (2 - power) if y == 0 else half
    tame = (1e-300 < c < 1e300) & (abs(log_scale) < LARGEST_EXPONENT)
    tame &= (y == 0) | (gap < 1e300) & (power * abs(log_ratio) < LARGEST_EXPONENT)
    return scale * half if tame else math.nan


def _far_half_deviance(y: Array, c: Array, power: float) -> Any:
    """Half the deviance by its textbook formula, which is accurate where y and c are far apart."""
    if power == 2:
        half = y / c - 1 - np.log(y) + np.log(c)
        half = np.where(c == 0, np.inf, half)
    elif power == 1:
        half = _times(y, np.log(y) - np.log(c)) - y + c
    else:
        mixed = _times(y, c ** (1 - power)) / (power - 1)
        unmixed = c ** (2 - power) - y ** (2 - power) / (power - 1)
        half = mixed + unmixed / (2 - power)
    return np.where(np.isnan(half), np.inf, half)


def log_loss(y: Array, c: Array) -> Any:
    return _times(y, -np.log(c)) + _times(1 - y, -np.log1p(-c))


def exponential(y: Array, c: Array) -> Any:
    root_odds = np.sqrt(c / (1 - c))
    return _times(y, 1 / root_odds) + _times(1 - y, root_odds)


def _times(factor: Array, values: Array) -> Any:
    """factor * values, where 0 * inf is 0."""
    product = factor * values
    undefined = np.flatnonzero(np.isnan(product))
    product[undefined[factor[undefined] == 0]] = 0
    return product
