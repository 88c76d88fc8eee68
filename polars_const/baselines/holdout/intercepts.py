"""Intercepts per group of plain arrays, pulled toward the intercept of all rows."""

import numpy as np
import polars as pl

from polars_const.baselines.holdout.fitters import fitter_for
from polars_const.baselines.holdout.nested import fitted_on_all
from polars_const.baselines.inputs.rows import Outcomes
from polars_const.catalogue import Loss
from polars_const.groups.columns import Array
from polars_const.groups.keys import Keys


def blended_intercepts(
    loss: Loss, codes: Array, count: int, y: Array, w: Array | None, offset: Array, prior: float
) -> Array:
    """Each code's best intercept on top of `offset`, blended as `fit` does. Weights are positive.

    A code with no rows takes the intercept of all rows.
    """
    fitter = fitter_for(loss, Outcomes(pl.Float64(), y, None, w, offset))
    keys = Keys.flat(codes.astype(np.uint32, copy=False), count)
    return fitter.constants(fitted_on_all(fitter, keys, None, prior)[-1]).to_numpy(writable=True)
