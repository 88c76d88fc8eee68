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


def tweedie(power: float, factor: float = 1.0) -> Hessian:
    """Of half the deviance, under the log link."""
    if power == 1:
        return lambda y, raw: factor * np.exp(raw)
    return lambda y, raw: np.exp((1 - power) * raw) * ((2 - power) * np.exp(raw) + (power - 1) * y)


def logistic(factor: float = 1.0) -> Hessian:
    """A multiple of p(1 - p)."""
    return lambda y, raw: factor / 4 / np.cosh(raw / 2) ** 2


def fair(delta: float) -> Hessian:
    return lambda y, raw: (delta / (np.abs(y - raw) + delta)) ** 2


def pseudo_huber(delta: float) -> Hessian:
    return lambda y, raw: (1 + ((y - raw) / delta) ** 2) ** -1.5
