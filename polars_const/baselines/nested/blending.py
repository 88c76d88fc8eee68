"""Credibility blending: Z * own + (1 - Z) * parent's, with Z = W / (W + prior)."""

from typing import Any, NamedTuple

import numpy as np

from polars_const.groups.columns import ByCell, ByFold, pieces
from polars_const.support.jit import frozen, kernel, strict
from polars_const.support.threads import in_threads

CERTAIN_ODDS = 1e300  # from these odds of W to the prior, the parent has no share at all


class Blend(NamedTuple):
    """How far the cells of one level are pulled toward the level above.

    Attributes:
        parent: Each cell's cell in the level above.
        weight: Each cell's W, the weight of the rows that it is fitted on.
        priors: Each fold's prior.
        fold: Each cell's fold.
    """

    parent: ByCell
    weight: ByCell
    priors: ByFold
    fold: ByCell

    def shares(self) -> tuple[ByCell, ByCell]:
        """Each cell's own share, which is its credibility Z, and its parent's share, 1 - Z."""
        return _shares(self.weight, self.priors.take(self.fold))

    def of_numbers(self, own: ByCell, above: ByCell) -> ByCell:
        """Each cell's blended number, from its own and from those of the level above."""
        blended = np.empty(len(own))

        def blend_piece(cells: slice) -> None:
            piece = Blend(
                parent=frozen(self.parent[cells]),
                weight=frozen(self.weight[cells]),
                priors=frozen(self.priors),
                fold=frozen(self.fold[cells]),
            )
            _blend(piece, frozen(own[cells]), frozen(above), blended[cells])

        in_threads(blend_piece, pieces(0, len(own)))
        return blended


@strict
def _shares(weight: Any, prior: Any) -> tuple[Any, Any]:
    """Z and 1 - Z, of numbers or of arrays, in forms that do not cancel. With no weight, Z is 0."""
    odds = np.minimum(weight / (prior + (weight == 0)), CERTAIN_ODDS)
    parent_share = 1 / (1 + odds)
    return odds * parent_share, parent_share * (odds < CERTAIN_ODDS)


@kernel
def _blend(blend: Blend, own: ByCell, above: ByCell, blended: ByCell) -> None:
    for cell in range(len(blended)):
        prior = blend.priors[blend.fold[cell]]
        own_share, parent_share = _shares(blend.weight[cell], prior)
        inherited = above[blend.parent[cell]]
        # Stepping from the nearer end is exact at either end, even if the other is NaN.
        if own_share > 0.5:
            blended[cell] = _toward(own[cell], inherited, parent_share)
        else:
            blended[cell] = _toward(inherited, own[cell], own_share)


@strict
def _toward(near: float, far: float, share: float) -> float:
    """The number that lies this share of the way from `near` to `far`."""
    if share == 0:
        return near
    half_distance = far / 2 - near / 2  # the whole distance could overflow
    return near + half_distance * (2 * share)
