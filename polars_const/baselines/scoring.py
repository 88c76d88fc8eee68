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
from polars_const.groups.columns import Array, ByRow, Column, Lazy, looked_up
from polars_const.groups.keys import Coded
from polars_const.per_group import checks, labels, numeric
from polars_const.solvers import label_matching
from polars_const.solvers.links import Identity
from polars_const.tables.rows import Outcomes

LINK_ROUNDING = 1e-14  # the share by which going to the link scale and back can move a number


def scored_as(loss: Loss) -> Loss:
    """The loss of numbers that scores those floats."""
    return Loss("mae") if loss.definition.on_labels else loss


def scored_targets(loss: Loss, outcomes: Outcomes) -> ByRow:
    """The numbers that those floats are compared with."""
    return np.broadcast_to(0.0, len(outcomes)) if loss.definition.on_labels else outcomes.y


def predicted(loss: Loss, constants: Array, index: Column, offset: Column | None) -> Column:
    """Each row's prediction from `constants[index]`. With offsets, the constants are intercepts."""
    constant = looked_up(constants, index)
    if offset is None:
        return constant
    raw = Lazy(np.add, constant, offset)
    return Lazy(numeric.link_of(loss).inverse, raw)


def to_score(loss: Loss, constants: pl.Series, index: Column, outcomes: Outcomes) -> Column:
    """The float to score for each of these outcomes, whose constant is `constants[index]`."""
    if not len(outcomes):
        return np.empty(0)
    checks.check_types(loss, {"y": outcomes.dtype, "train": constants.dtype})
    if loss.definition.on_labels:
        assert outcomes.labels is not None
        if loss.definition.target is Target.SHARES:
            return _losses_of_shares(loss, constants, index, outcomes.labels)
        return _losses_of_choices(loss, constants, index, outcomes.labels)
    if outcomes.timed:
        origin = temporal.restore(np.zeros(1), outcomes.origin, outcomes.dtype)
        return looked_up(temporal.gap(constants, origin), index)
    predictions = predicted(loss, constants.to_numpy(), index, outcomes.offset)
    if outcomes.offset is None or isinstance(numeric.link_of(loss), Identity):
        return predictions
    return Lazy(_snapped, predictions, outcomes.y)


def _snapped(predictions: ByRow, y: ByRow) -> ByRow:
    """The predictions, with the target itself wherever only the link's rounding parts the two.

    A perfect constant must keep its loss of 0, or a skill would be a ratio of rounding errors.
    """
    is_perfect = np.abs(predictions - y) <= LINK_ROUNDING * y
    return np.where(is_perfect, y, predictions)


def _losses_of_shares(loss: Loss, constants: pl.Series, index: Column, actual: Coded) -> Column:
    """Each row's loss, where a constant is a map from label to share."""
    label_matching.refuse_nan(loss.name, actual.values)
    shares = Shares.of_maps(loss, constants)
    code_in_shares = label_matching.find(actual.values, shares.labels.values)
    return shares.losses(index, looked_up(code_in_shares, actual.codes))


def _losses_of_choices(loss: Loss, constants: pl.Series, index: Column, actual: Coded) -> Column:
    """Each row's loss, where a constant is one label. Each pair of labels is scored just once."""
    choice_of_constant, choices = encode(constants)
    choice = looked_up(choice_of_constant, index)
    pair, chosen_code, actual_code = pairs(choice, len(choices), actual.codes, len(actual.values))
    y = actual.values.gather(actual_code)
    predictions = choices.gather(chosen_code)
    loss_of_pair = labels.defined(loss).solver.row_losses(loss.name, "train", y, predictions)
    return looked_up(loss_of_pair, pair)
