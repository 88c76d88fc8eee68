"""What a row of weight 1 adds to the sum that a leaf records, given its target and link value."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Hessian: TypeAlias = Callable[[Floats, Floats], Floats]


def flat(y: Floats, raw: Floats) -> Floats:
    """The weight itself."""
    return np.ones(len(y))


def single(raw: Floats) -> NDArray[np.float32]:
    """As the libraries hold Hessians. NumPy's exponential is several times faster on these."""
    return raw.astype(np.float32)


def tweedie(power: float, factor: float = 1.0) -> Hessian:
    """Of half the deviance, under the log link."""

    def hessian(y: Floats, raw: Floats) -> Floats:
        if power == 1:
            return np.multiply(np.exp(single(raw)), factor, dtype=float)
        return np.exp(single((1 - power) * raw)) * (
            (2 - power) * np.exp(single(raw)) + (power - 1) * y
        )

    return hessian


def logistic(factor: float = 1.0) -> Hessian:
    """A multiple of p(1 - p)."""

    def hessian(y: Floats, raw: Floats) -> Floats:
        odds = np.exp(-np.abs(single(raw)))
        return np.asarray(odds / (1 + odds) ** 2 * factor, dtype=float)

    return hessian


def fair(delta: float) -> Hessian:
    return lambda y, raw: (delta / (np.abs(y - raw) + delta)) ** 2


def pseudo_huber(delta: float) -> Hessian:
    return lambda y, raw: (1 + ((y - raw) / delta) ** 2) ** -1.5
