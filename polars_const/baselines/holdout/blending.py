"""Pull each cell toward its parent: Z * own + (1 - Z) * parent's, with Z = W / (W + prior)."""

from typing import Any, NamedTuple

import numpy as np

from polars_const.groups.columns import Array, pieces
from polars_const.groups.threads import in_threads
from polars_const.jit import frozen, kernel, strict


class Pull(NamedTuple):
    """For each cell, its parent, the weight that it is fitted on and its part; and the priors."""

    parent: Array
    weight: Array
    priors: Array  # of each part
    part: Array

    def shares(self) -> tuple[Array, Array]:
        """Z and 1 - Z."""
        return _credibility(self.weight, self.priors.take(self.part))

    def linear(self, own: Array, above: Array) -> Array:
        result = np.empty(len(own))

        def run(cells: slice) -> None:
            ours = (frozen(x[cells]) for x in (own, self.parent, self.weight, self.part))
            _linear(tuple(ours), frozen(above), frozen(self.priors), result[cells])

        in_threads(run, pieces(0, len(own)))
        return result


@strict
def _credibility(weight: Any, prior: Any) -> tuple[Any, Any]:
    """In forms that do not cancel, of numbers or of arrays. With no weight, Z is 0."""
    odds = np.minimum(weight / (prior + (weight == 0)), 1e300)
    rest = 1 / (1 + odds)
    return odds * rest, rest * (odds < 1e300)


@kernel
def _linear(cells: tuple[Array, ...], above: Array, priors: Array, result: Array) -> None:
    own, parent, weight, part = cells
    for i in range(len(result)):
        z, rest = _credibility(weight[i], priors[part[i]])
        result[i] = _between(own[i], above[parent[i]], z, rest)


@strict
def _between(own: float, inherited: float, z: float, rest: float) -> float:
    """A step from the nearer end is exact there, and a side with no share may even be NaN."""
    near, far, step = (own, inherited, rest) if z > 0.5 else (inherited, own, z)
    return near + (far - near) * step if step else near
