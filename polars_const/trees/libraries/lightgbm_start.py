"""Recover the start that LightGBM adds to its first round's leaves, and keeps no copy of.

Often those leaves give it back. Otherwise it follows from the training targets. The first root,
which holds the start plus one Newton step to six digits, shows whether given targets are those.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_const.per_group import numeric
from polars_const.solvers.links import Identity, Log
from polars_const.trees.aliases import Floats
from polars_const.trees.libraries.lightgbm_text import Fields, Text, is_lone_leaf
from polars_const.trees.objective import Objective
from polars_const.trees.records import Targets

QUANTILES = ("regression_l1", "quantile", "mape")
# The objectives that do not start from their best constant, and what else bends the first steps.
OFF_CENTRE = ("huber", "fair", *QUANTILES)
BENDING = ("lambda_l1", "max_delta_step", "path_smooth", "is_unbalance", "use_quantized_grad")
BAGGING = ("bagging_fraction", "pos_bagging_fraction", "neg_bagging_fraction")
PRINTED = 1e-5  # inner nodes are saved to six digits

# LightGBM draws its bag with a linear congruential generator, one for each block of rows.
BAG_BLOCK = 1024
MULTIPLIER = 214013
INCREMENT = 2531011


class Shown(NamedTuple):
    """The mean of a first tree's leaves, and whether that is exactly the start folded into them."""

    value: float
    exact: bool


class Rows(NamedTuple):
    """The training rows as LightGBM holds them, rounded to float32."""

    y: Floats  # rows by outputs
    weight: Floats


def shown_by(text: Text, tree: Fields) -> Shown:
    """The start that a first tree's leaves show.

    The gradients sum to zero at the best constant, so plain Newton steps from it average to zero.
    """
    values = tree.numbers("leaf_value")
    if len(values) == 1:
        return Shown(value=float(values[0]), exact=True)
    mean = float(np.average(values, weights=_denominators(text, tree)))
    if not _takes_plain_steps(text.params):
        return Shown(value=mean, exact=False)
    # LightGBM's own `refit` changes the leaves, and keeps the old root.
    return Shown(value=mean, exact=_is_root(tree, mean))


def _takes_plain_steps(params: Fields) -> bool:
    """Whether the first round takes plain Newton steps from the best constant, on all the rows."""
    if params["objective"] in OFF_CENTRE or any(map(params.number, BENDING)):
        return False
    if params.number("scale_pos_weight") != 1 or params.numbers("monotone_constraints").any():
        return False
    if params.number("bagging_freq") and min(map(params.number, BAGGING)) < 1:
        return False
    # One-sided sampling waits for 1 / rate rounds.
    return params.get("data_sample_strategy") != "goss" or params.number("learning_rate") <= 1


def _denominators(text: Text, tree: Fields) -> Floats:
    """Each leaf's Hessian plus its penalty. A split among many categories adds one of its own."""
    # A feature is described by a range in brackets, or by its categories between colons.
    descriptions = text.head["feature_infos"].split(" ")
    categories = [0 if info.startswith("[") else info.count(":") + 1 for info in descriptions]
    of_splits = np.array(categories)[tree.integers("split_feature")]
    among_many = of_splits > text.params.number("max_cat_to_onehot")
    denominators = tree.numbers("leaf_weight") + text.params.number("lambda_l2")
    for side in ("left_child", "right_child"):
        child = np.array(tree.integers(side))
        leaves = ~child[among_many & (child < 0)]  # leaf i is the child -1 - i
        denominators[leaves] += text.params.number("cat_l2")
    return denominators


def _is_root(tree: Fields, value: float) -> bool:
    """Whether a tree's root has this value, as far as it was printed."""
    gap = abs(value - tree.numbers("internal_value")[0])
    return bool(gap <= PRINTED * np.abs(tree.numbers("leaf_value")).max())


def as_trained(objective: Objective, outputs: int, targets: Targets) -> Rows:
    """The targets and the weights, as LightGBM would hold them."""
    y = targets.y if outputs == 1 else targets.y == np.arange(outputs)
    y = y.astype(np.float32)
    weight = np.ones(len(y)) if targets.weight is None else targets.weight
    weight = weight.astype(np.float32)
    if objective.relative:
        weight *= 1 / np.fmax(1, np.abs(y[:, 0]))
    return Rows(y=y.astype(np.float64), weight=weight.astype(np.float64))


def estimated(objective: Objective, rows: Rows) -> Floats:
    """Each output's start, as LightGBM would take it from these rows."""
    loss = objective.losses[0]
    if objective.name in QUANTILES:
        level = float(np.float32(loss.params.get("q", 0.5)))
        if (rows.weight == 1).all() and not objective.relative:
            value = float(np.quantile(rows.y, level))
        else:
            value = _weighted_quantile(rows.y[:, 0], rows.weight, level)
        return np.array([np.float32(value)], dtype=np.float64)
    link = Log(1) if objective.name == "multiclass" else numeric.link_of(loss)
    mean = np.average(rows.y, axis=0, weights=rows.weight)
    return link.apply(mean) / objective.scale


def _weighted_quantile(y: Floats, weight: Floats, level: float) -> float:
    """By the rule of LightGBM 4.7, which interpolates below the true quantile."""
    order = np.argsort(y, kind="stable")
    y = y[order]
    weight = weight[order]
    running = np.cumsum(weight)
    wanted = level * running[-1]
    last = len(y) - 1
    row = min(int(running.searchsorted(wanted, "right")), last)
    if row in (0, last):
        return float(y[row])
    share = (wanted - running[row - 1]) / weight[row] if weight[row] >= 1 else 0
    below = y[row - 1]
    return float(below + share * (y[row] - below))


def gives_roots(
    text: Text, objective: Objective, targets: Targets, *, start: Floats, rate: float
) -> bool:
    """Whether these targets, from this start, give the count and the value of each first root."""
    rows = as_trained(objective, len(start), targets)
    bag = _first_bag(text.params, targets.height)
    gradients = _gradients(objective, rows.y, start)
    l1_penalty = text.params.number("lambda_l1")
    l2_penalty = text.params.number("lambda_l2")
    for output, tree in enumerate(text.trees[: len(start)]):
        if is_lone_leaf(tree):
            continue
        weight = objective.weights(rows.y[:, output], rows.weight)
        assert weight is not None
        pull = -np.dot(gradients[:, output] * bag[targets.used], weight)
        pull -= np.clip(pull, -l1_penalty, l1_penalty)
        step = pull / (tree.numbers("internal_weight")[0] + l2_penalty)
        # Before release 4.6, the root took no step.
        is_root = _is_root(tree, start[output] + rate * step) or _is_root(tree, start[output])
        if not is_root or bag.sum() != tree.numbers("leaf_count").sum():
            return False
    return True


def _gradients(objective: Objective, y: Floats, start: Floats) -> Floats:
    """LightGBM's gradient for each row and output, at the start.

    It differs from the slope of the catalogue's loss in its scale, and for a row on the start.
    """
    loss = objective.losses[0]
    link = loss.definition.link or Identity()
    error = link.inverse(start * objective.scale) - y
    if isinstance(link, Log):
        return np.asarray(error * np.exp((1 - link.power) * start))
    match objective.name:
        case "regression_l1" | "mape":
            return np.sign(error)
        case "quantile":
            return np.asarray((error >= 0) - loss.params["q"])
        case "huber":
            return np.asarray(error.clip(-loss.params["delta"], loss.params["delta"]))
        case "fair":
            return np.asarray(error / (1 + np.abs(error) / loss.params["delta"]))
        case _:  # squared error, and the log losses
            return error * objective.scale


def _first_bag(params: Fields, height: int) -> NDArray[np.bool_]:
    """Which of the user's rows LightGBM would draw for the first round, by its own generator."""
    fraction = params.number("bagging_fraction") if params.number("bagging_freq") else 1
    blocks = math.ceil(height / BAG_BLOCK)
    state = int(params.number("bagging_seed")) + np.arange(blocks)
    draws = np.empty((blocks, BAG_BLOCK))
    for place in range(BAG_BLOCK):
        state = (MULTIPLIER * state + INCREMENT) % 2**32
        draws[:, place] = (state >> 16) % 2**15 / 2**15
    return np.asarray(draws.ravel()[:height] < fraction)
