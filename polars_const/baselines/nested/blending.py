"""Pull each cell toward its parent: Z * own + (1 - Z) * parent's, with Z = W / (W + prior)."""

from typing import Any, NamedTuple

import numpy as np

from polars_const.groups.columns import Array, pieces
from polars_const.support.jit import frozen, kernel, strict
from polars_const.support.threads import in_threads


class Blend(NamedTuple):
    """How far the cells of one level are pulled toward the level above.

    Attributes:
        parent: Each cell's cell in the level above.
        weight: Each cell's W, the weight of the rows that it is fitted on.
        priors: Each fold's prior.
        fold: Each cell's fold.
    """

    parent: Array
    weight: Array
    priors: Array
    fold: Array

    def credibility(self) -> tuple[Array, Array]:
        """Each cell's Z, and its 1 - Z."""
        return _credibility(self.weight, self.priors.take(self.fold))

    def of_numbers(self, own: Array, above: Array) -> Array:
        """Each cell's blended number, from its own and from those of the level above."""
        result = np.empty(len(own))

        def run(cells: slice) -> None:
            ours = (frozen(x[cells]) for x in (own, self.parent, self.weight, self.fold))
            _blend(tuple(ours), frozen(above), frozen(self.priors), result[cells])

        in_threads(run, pieces(0, len(own)))
        return result


@strict
def _credibility(weight: Any, prior: Any) -> tuple[Any, Any]:
    """Z and 1 - Z, of numbers or of arrays, in forms that do not cancel. With no weight, Z is 0."""
    odds = np.minimum(weight / (prior + (weight == 0)), 1e300)
    rest = 1 / (1 + odds)
    return odds * rest, rest * (odds < 1e300)


@kernel
def _blend(cells: tuple[Array, ...], above: Array, priors: Array, result: Array) -> None:
    own, parent, weight, fold = cells
    for i in range(len(result)):
        z, rest = _credibility(weight[i], priors[fold[i]])
        result[i] = _between(own[i], above[parent[i]], z, rest)


@strict
def _between(own: float, inherited: float, z: float, rest: float) -> float:
    """z * own + rest * inherited, as a step from the nearer end.

    That is exact at either end, even if the other is NaN. Halving keeps the distance finite.
    """
    near, far, step = (own, inherited, rest) if z > 0.5 else (inherited, own, z)
    return near + (far / 2 - near / 2) * (2 * step) if step else near
