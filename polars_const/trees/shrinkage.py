"""Move the leaves of one output toward their best constants, as far as their evidence warrants.

A leaf with evidence W moves the share W / (W + prior) of the way. That share is its credibility.
"""

import numpy as np

from polars_const.groups.columns import Column, Lazy, same
from polars_const.per_group import numeric
from polars_const.solvers.links import Log, Logit
from polars_const.trees.aliases import Floats, Ids
from polars_const.trees.judge import Problem
from polars_const.trees.objective import event_variance

ROWS_PER_EVENT = 4  # 1 / (p(1 - p)) at p = 1/2, so that a row at even odds counts as one


def evidence(problem: Problem) -> Column:
    """What each row adds to the W of its leaf: its weight, times how much it says about a step.

    Under a log link that is its expected amount. Under a logit it is 4p(1 - p), so that a leaf
    whose rows the model is already sure of does not run toward infinity.
    """
    link = problem.loss.definition.link
    weight = problem.weight
    if weight is None:
        weight = np.broadcast_to(1.0, len(problem.y))
    if problem.offset is None or not isinstance(link, Log | Logit):
        return weight

    def of_rows(weight: Floats, raw: Floats) -> Floats:
        if isinstance(link, Log):
            return weight * np.exp((2 - link.power) * raw)
        return weight * ROWS_PER_EVENT * event_variance(link.scale * raw)

    return Lazy(of_rows, weight, problem.offset)


def typical_row(problem: Problem) -> float:
    """The evidence of one row, which is the unit of the default prior.

    Under a link, a few rows may carry most of the weight or the amount, as class weights and
    large claims do. The typical row is then one of those. An event counts as four rows, as it
    does in `evidence` under a logit.
    """
    link = problem.loss.definition.link
    amount = np.ones(len(problem.y)) if problem.weight is None else problem.weight
    if problem.offset is None or not isinstance(link, Log | Logit):
        return float(amount.mean())
    if isinstance(link, Log):
        amount = amount * problem.y * np.exp((1 - link.power) * problem.offset) / ROWS_PER_EVENT
    return float(np.average(amount, weights=amount / amount.max()))


@np.errstate(all="ignore")
def moved(problem: Problem, ids: Ids, values: Floats, prior: float) -> Floats:
    """Each leaf's value, moved toward the best one for the rows with that leaf id."""
    leaves = problem.by_leaf(ids, len(values))
    best = numeric.intercept(problem.loss, leaves)
    weight = leaves.sum(same, evidence(problem))
    credibility = weight / (weight + prior) if prior else np.ones(len(values))
    # What moves is the prediction for a row of average offset, which one class leaves finite.
    offset = 0 if leaves.c is None else leaves.average(leaves.c)
    origin = values * problem.scale + offset
    mixed = numeric.link_of(problem.loss).mix(best + offset, origin, credibility, 1 - credibility)
    has_evidence = (leaves.sizes > 0) & (credibility > 0)
    return np.where(has_evidence, (mixed - offset) / problem.scale, values)


def best_of_all(problem: Problem) -> float:
    """The best value for a leaf that holds all the rows."""
    one_leaf = problem.by_leaf(np.zeros(len(problem.y), np.uint8), 1)
    [best] = numeric.intercept(problem.loss, one_leaf)
    return float(best) / problem.scale
