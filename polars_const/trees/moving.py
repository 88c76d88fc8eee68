"""How far `refit` moves a leaf toward its best constant: by Z = W / (W + prior)."""

import numpy as np

from polars_const.answers import numeric
from polars_const.groups.columns import Column, Lazy, same
from polars_const.solvers.links import Log, Logit
from polars_const.trees.aliases import Floats, Ids
from polars_const.trees.judge import Problem
from polars_const.trees.objective import event_variance


def evidence(problem: Problem) -> Column:
    """What each row adds to the W of its leaf: its weight, times how much it says about a step.

    Under a log link that is its expected amount. Under a logit it is 4p(1 - p), so that a leaf
    whose rows the model is already sure of does not run toward infinity.
    """
    link, raw = problem.loss.definition.link, problem.offset
    w = np.broadcast_to(1.0, len(problem.y)) if problem.w is None else problem.w
    if raw is not None and isinstance(link, Log):
        return Lazy(lambda w, raw: w * np.exp((2 - link.power) * raw), w, raw)
    if raw is not None and isinstance(link, Logit):
        return Lazy(lambda w, raw: w * 4 * event_variance(link.scale * raw), w, raw)
    return w


def typical_row(problem: Problem) -> float:
    """The evidence of one row, which is the unit of the default prior.

    Under a link, a few rows may carry most of the weight or the amount, as class weights and
    large claims do. The typical row is then one of those. An event counts as four rows, as it
    does in `evidence` under a logit.
    """
    link, raw = problem.loss.definition.link, problem.offset
    w = np.ones(len(problem.y)) if problem.w is None else problem.w
    if raw is None or not isinstance(link, Log | Logit):
        return float(w.mean())
    if isinstance(link, Log):
        w = w * problem.y * np.exp((1 - link.power) * raw) / 4
    return float(np.average(w, weights=w / w.max()))


@np.errstate(all="ignore")
def moved(problem: Problem, ids: Ids, values: Floats, prior: float) -> Floats:
    """Each leaf's value, moved toward the best one for the rows with that leaf id."""
    loss, link = problem.loss, numeric.link_of(problem.loss)
    leaves = problem.by_leaf(ids, len(values))
    best, weight = numeric.intercept(loss, leaves), leaves.sum(same, evidence(problem))
    z = weight / (weight + prior) if prior else np.ones(len(values))
    # What moves is the prediction for a row of average offset, which one class leaves finite.
    offset = leaves.average(leaves.c) if leaves.c is not None else 0
    mixed = link.mix(best + offset, values * problem.scale + offset, z, 1 - z) - offset
    return np.where((leaves.sizes > 0) & (z > 0), mixed / problem.scale, values)


def best_of_all(problem: Problem) -> float:
    """The best value for a leaf that holds all the rows."""
    rows = problem.by_leaf(np.zeros(len(problem.y), np.uint8), 1)
    return float(numeric.intercept(problem.loss, rows)[0]) / problem.scale
