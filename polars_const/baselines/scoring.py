"""Put constants of any type in the one form that is scored: a float for each row.

For a loss of numbers that float is the row's prediction. For a label loss it is the row's loss,
which `mae` then averages as a prediction of 0. So all comparisons are between numbers.
"""

import numpy as np
import polars as pl

from polars_const.baselines.nested.shares import Shares
from polars_const.catalogue import Loss, Target
from polars_const.groups import temporal
from polars_const.groups.codes import encode, pairs
from polars_const.groups.columns import Array, Column, Lazy, looked_up
from polars_const.per_group import checks, labels, numeric
from polars_const.solvers import label_matching
from polars_const.solvers.links import Identity
from polars_const.tables.rows import Outcomes

LINK_ROUNDING = 1e-14  # the share by which going to the link scale and back can move a number


def scored_as(loss: Loss) -> Loss:
    """The loss of numbers that scores those floats."""
    return Loss("mae") if loss.definition.on_labels else loss


def scored_targets(loss: Loss, outcomes: Outcomes) -> Array:
    """The numbers that those floats are compared with."""
    return np.broadcast_to(0.0, len(outcomes)) if loss.definition.on_labels else outcomes.y


def predicted(loss: Loss, constants: Array, index: Column, offset: Column | None) -> Column:
    """Each row's prediction from `constants[index]`. With offsets, the constants are intercepts."""
    if offset is None:
        return looked_up(constants, index)
    inverse = numeric.link_of(loss).inverse
    return Lazy(lambda term, offset: inverse(term + offset), looked_up(constants, index), offset)


def to_score(loss: Loss, constants: pl.Series, index: Column, outcomes: Outcomes) -> Column:
    """The float to score for each of these outcomes, whose constant is `constants[index]`."""
    if not len(outcomes):
        return np.empty(0)
    checks.check_types(loss, {"y": outcomes.dtype, "train": constants.dtype})
    if loss.definition.on_labels:
        return _label_losses(loss, constants, index, outcomes)
    if outcomes.timed:
        origin = temporal.restore(np.zeros(1), outcomes.origin, outcomes.dtype)
        return looked_up(temporal.gap(constants, origin), index)
    c = predicted(loss, constants.to_numpy(), index, outcomes.offset)
    if outcomes.offset is None or isinstance(numeric.link_of(loss), Identity):
        return c
    # A perfect constant must keep its loss of 0, or a skill would be a ratio of rounding errors.
    return Lazy(lambda c, y: np.where(np.abs(c - y) <= LINK_ROUNDING * y, y, c), c, outcomes.y)


def _label_losses(loss: Loss, constants: pl.Series, index: Column, outcomes: Outcomes) -> Column:
    """As `to_score`, under a label loss: the loss of each row."""
    assert outcomes.labels is not None
    codes, values = outcomes.labels
    if loss.definition.target is Target.SHARES:
        label_matching.refuse_nan(loss.name, values)
        shares = Shares.of_maps(loss, constants)
        return shares.losses(
            index, looked_up(label_matching.find(values, shares.labels.values), codes)
        )
    choice, choices = encode(constants)
    pair, chosen, actual = pairs(looked_up(choice, index), len(choices), codes, len(values))
    y, pred = values.gather(actual), choices.gather(chosen)
    return looked_up(labels.defined(loss).solver.row_losses(loss.name, "train", y, pred), pair)
