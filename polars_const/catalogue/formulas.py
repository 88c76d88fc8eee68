"""Row losses that several losses share, or that take some work.

Each keeps its relative precision when y is close to c.
"""

from typing import Any

import numpy as np

from polars_const.groups.columns import Array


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
    p, r = power, y - c
    t = np.copysign(np.log1p(np.abs(r) / np.minimum(y, c)), r)  # ln(y / c)
    u = r / c
    if p == 1:
        half = y * t - r
    elif p == 2:
        half = u - t
    else:
        half = y / c * np.expm1((1 - p) * t) / (1 - p) - np.expm1((2 - p) * t) / (2 - p)
        half *= c ** (2 - p)
    # Those differences cancel near y = c, and are 0/0 or overflow where the two are far apart.
    near = np.flatnonzero(np.abs(u) < 1e-4 / p)
    u = u[near]
    half[near] = c[near] ** (2 - p) * u * u * (1 / 2 - p * u * (1 / 6 - (p + 1) * u / 24))
    far = np.flatnonzero(~np.isfinite(half))
    half[far] = _far_deviance(y[far], c[far], p)
    return 2 * half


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
