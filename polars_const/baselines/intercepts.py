"""Intercepts per group, pulled toward the intercept of all rows."""

import numpy as np

from polars_const.catalogue import Loss
from polars_const.groups.columns import Array
from polars_const.groups.scattered import grouped
from polars_const.solvers import numeric
from polars_const.solvers.links import Log


def blended_intercepts(
    loss: Loss, codes: Array, count: int, y: Array, w: Array | None, offset: Array, prior: float
) -> Array:
    """Each code's best intercept on top of `offset`, blended as `fit` does. Weights are positive.

    A code with no rows takes the intercept of all rows.
    """
    link, codes = numeric.link_of(loss), codes.astype(np.uint32, copy=False)
    groups = grouped(codes, count, y, w, offset)
    own = numeric.intercept(loss, groups)
    parent = numeric.intercept(loss, grouped(codes, 1, y, w, offset))
    with np.errstate(all="ignore"):
        weight, anchor = groups.total, groups.average(offset)
        if isinstance(link, Log):
            weight = weight * groups.mean(lambda o: np.exp((2 - link.power) * o), offset)
        if prior:
            z, rest = 1 / (1 + prior / weight), 1 / (1 + weight / prior)
            own = link.mix(own + anchor, parent + anchor, z, rest) - anchor
    return np.where(groups.sizes > 0, own, parent)
