"""Row losses that several losses share, or that take some work.

Each keeps its relative precision when y is close to c.
"""

import math
from typing import Any

import numpy as np

from polars_const.groups.columns import Array
from polars_const.solvers.elementary import exp, log, log1p
from polars_const.support.jit import frozen, kernel, strict


def squared(y: Array, c: Array) -> Any:
    r = y - c
    return np.square(r, out=r)


def absolute(y: Array, c: Array) -> Any:
    r = y - c
    return np.abs(r, out=r)


def tilted(y: Array, c: Array, q: float) -> Any:
    r = y - c
    over = (q - 1) * r
    r *= q
    return np.abs(np.maximum(r, over, out=r), out=r)


def relative(y: Array, c: Array) -> Any:
    return np.abs((y - c) / y)


def squared_log(y: Array, c: Array) -> Any:
    return np.log1p(np.abs(y - c) / (1 + np.minimum(y, c))) ** 2


def deviance(y: Array, c: Array, power: float) -> Any:
    """Twice the integral of (y - x) / x^power from c to y."""
    half = np.empty(len(y))
    _half_deviances(frozen(y.astype(float, copy=False)), frozen(c), float(power), half)
    far = np.flatnonzero(~np.isfinite(half))
    half[far] = _far_deviance(y[far], c[far], power)
    return np.add(half, half, out=half)


@kernel
def _half_deviances(y: Array, c: Array, p: float, half: Array) -> None:
    # Where the power is a constant, the compiler drops the exponentials that it does not need.
    for i in range(len(y) if p == 1 else 0):
        half[i] = _half_deviance(y[i], c[i], 1.0)
    for i in range(len(y) if p == 2 else 0):
        half[i] = _half_deviance(y[i], c[i], np.float64(2))
    for i in range(len(y) if p != 1 and p != 2 else 0):
        half[i] = _half_deviance(y[i], c[i], p)


@strict
def _half_deviance(y: float, c: float, p: float) -> float:
    """NaN where y and c are so far apart, or so extreme, that this form would overflow."""
    r, level = y - c, log(c)
    gap, u = abs(r) / min(y, c), r / c
    t = math.copysign(log1p(gap), r)  # ln(y / c)
    scale = c if p == 1 else 1.0 if p == 2 else exp((2 - p) * level)[0]
    if p == 1:
        half = y / c * t - u
    elif p == 2:
        half = u - t
    else:
        half = y / c * exp((1 - p) * t)[1] / (1 - p) - exp((2 - p) * t)[1] / (2 - p)
    # Those differences cancel near y = c.
    series = u * u * (1 / 2 - p * u * (1 / 6 - (p + 1) * u / 24))
    half = 1 / (2 - p) if y == 0 else series if abs(u) < 1e-4 / p else half
    tame = (1e-300 < c < 1e300) & (abs((2 - p) * level) < 690)
    tame &= (y == 0) | (gap < 1e300) & (p * abs(t) < 690)
    return scale * half if tame else math.nan


def _far_deviance(y: Array, c: Array, p: float) -> Any:
    if p == 2:
        half = np.where(c == 0, np.inf, y / c - 1 - np.log(y) + np.log(c))
    elif p == 1:
        half = _times(y, np.log(y) - np.log(c)) - y + c
    else:
        half = _times(y, c ** (1 - p)) / (p - 1) + (c ** (2 - p) - y ** (2 - p) / (p - 1)) / (2 - p)
    return np.where(np.isnan(half), np.inf, half)


def log_loss(y: Array, c: Array) -> Any:
    return _times(y, -np.log(c)) + _times(1 - y, -np.log1p(-c))


def exponential(y: Array, c: Array) -> Any:
    odds = np.sqrt(c / (1 - c))
    return _times(y, 1 / odds) + _times(1 - y, odds)


def _times(factor: Array, x: Array) -> Any:
    """factor * x, where 0 * inf is 0."""
    product = factor * x
    undefined = np.flatnonzero(np.isnan(product))
    product[undefined[factor[undefined] == 0]] = 0
    return product
