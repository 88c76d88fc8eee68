"""The loss of each row, in forms that keep their relative precision when y is close to c."""

from typing import Any, NamedTuple

import numpy as np

from polars_const.solvers.groups import Array


class Parameters(NamedTuple):
    """A loss's parameters, as kernels can take them. `q` is 0 where the loss has no tilt."""

    q: float = 0.0
    p: float = 1.0
    delta: float = 1.0
    trim: float = 0.0
    power: float = 1.0


def squared(y: Array, c: Array, k: Parameters) -> Any:
    r = y - c
    return np.square(r, out=r)


def tilted(y: Array, c: Array, k: Parameters) -> Any:
    r = y - c
    return np.abs(np.maximum(k.q * r, (k.q - 1) * r) if k.q else r, out=r)


def expectile(y: Array, c: Array, k: Parameters) -> Any:
    return tilted(y, c, k) * np.abs(y - c)


def huber(y: Array, c: Array, k: Parameters) -> Any:
    size = np.abs(y - c)
    inner = np.minimum(size, k.delta)
    return inner * (size - inner / 2)


def pseudo_huber(y: Array, c: Array, k: Parameters) -> Any:
    size = np.abs(y - c)
    near, far = np.minimum(size, k.delta), np.maximum(size, k.delta)
    return size * near / (k.delta / far + np.sqrt(1 + (near / far) ** 2))


def fair(y: Array, c: Array, k: Parameters) -> Any:
    size = np.abs(y - c)
    z = np.minimum(size / k.delta, 1e300)
    series = size * size * (1 / 2 - z * (1 / 3 - z / 4))
    return np.where(z < 1e-4, series, k.delta * (size - k.delta * np.log1p(z)))


def log_cosh(y: Array, c: Array, k: Parameters) -> Any:
    size = np.abs(y - c)
    inner = np.minimum(size, 20)  # the loss is linear from here, to rounding
    return np.log1p(2 * np.sinh(inner / 2) ** 2) + (size - inner)


def relative(y: Array, c: Array, k: Parameters) -> Any:
    return np.abs((y - c) / y)


def squared_log(y: Array, c: Array, k: Parameters) -> Any:
    return np.log1p(np.abs(y - c) / (1 + np.minimum(y, c))) ** 2


def tweedie(y: Array, c: Array, k: Parameters) -> Any:
    """Twice the integral of (y - x) / x^power from c to y."""
    p, r = k.power, y - c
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


def poisson(y: Array, c: Array, k: Parameters) -> Any:
    return tweedie(y, c, Parameters(power=1))


def gamma(y: Array, c: Array, k: Parameters) -> Any:
    return tweedie(y, c, Parameters(power=2))


def log_loss(y: Array, c: Array, k: Parameters) -> Any:
    return _times(y, -np.log(c)) + _times(1 - y, -np.log1p(-c))


def exponential(y: Array, c: Array, k: Parameters) -> Any:
    odds = np.sqrt(c / (1 - c))
    return _times(y, 1 / odds) + _times(1 - y, odds)


def _times(factor: Array, x: Array) -> Any:
    """factor * x, where 0 * inf is 0."""
    product = factor * x
    undefined = np.flatnonzero(np.isnan(product))
    product[undefined[factor[undefined] == 0]] = 0
    return product
