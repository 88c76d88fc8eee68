"""The table of `initial_estimator`, and the best start."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_const.catalogue import Loss
from polars_const.groups.columns import expanded
from polars_const.solvers.links import CentredLog
from polars_const.trees.aliases import Floats
from polars_const.trees.goal import Goal, output_names, own_loss, require_steps
from polars_const.trees.judge import Problem, class_constants, judge
from polars_const.trees.model import Model

# The best start of a softmax is rescaled until no class changes by more than this share.
CONVERGED = 1e-11
MAX_SWEEPS = 10_000
DIVISORS = {0: "", 1: " / max(1, |y|)", 2: " / max(1, |y|)^2"}  # by `Objective.relative`


class Comparison(NamedTuple):
    """For each output: the best start, the score of a given start, and the score of the best."""

    best: Floats
    score: Floats
    least_score: Floats


def build(model: Model, goal: Goal | None) -> pl.DataFrame:
    """A row for each output, compared with the best constant if there are targets."""
    losses = [own_loss(model, output) for output in range(model.outputs)]
    start = _known_start(model, goal)
    columns = {
        "library": model.library,
        "loss": [_loss_name(model, loss) for loss in losses],
        "output": output_names(model),
        "raw": start,
        "value": _response(model, losses[0], start),
    }
    table = pl.DataFrame(columns)
    if goal is None:
        return table
    if not len(goal.targets.y):
        nothing = pl.lit(None, pl.Float64)
        return table.with_columns(best_raw=nothing, best=nothing, excess=nothing)
    found = compared(goal, start)
    scores = zip(found.score.tolist(), found.least_score.tolist(), strict=True)
    excess = [score / least - 1 if least else None for score, least in scores]
    return table.with_columns(
        best_raw=found.best,
        best=_response(model, losses[0], found.best),
        excess=pl.Series(excess, dtype=pl.Float64),
    )


def _known_start(model: Model, goal: Goal | None) -> Floats:
    """Each output's start, or an error if the model and the user's rows do not give it exactly."""
    folded = goal.folded if goal else model.folded(None)
    if not folded.known:
        differ = "; these do not give the root of its first tree" if goal else ""
        raise ValueError(
            f"this {model.library} {model.trained.name!r} model does not keep its start value "
            f"exactly: pass the y and weight that it was trained on, in the same order{differ}"
        )
    return goal.start if goal else model.unfolded_start(offset=False) + folded.values


def _loss_name(model: Model, loss: Loss) -> str:
    """The loss as text, with what the library adds to it."""
    if model.objective.huber_share is not None:
        return f"huber, delta at the {model.objective.huber_share} quantile of |r|"
    return f"{loss}{DIVISORS[model.objective.relative]}"


def _response(model: Model, loss: Loss, raw: Floats) -> Floats:
    """Raw predictions on the scale of y. For a softmax, they are those of all classes."""
    link = loss.definition.link
    if link is None or not model.boosted:
        return raw
    return link.inverse(raw * model.objective.scale)


def compared(goal: Goal, start: Floats) -> Comparison:
    """A start beside the best one, on the goal's rows."""
    outputs = goal.model.outputs
    if goal.softmax:
        best = _best_softmax(goal)
        score = np.full(outputs, _cross_entropy(goal, start))
        least_score = np.full(outputs, _cross_entropy(goal, best))
        return Comparison(best=best, score=score, least_score=least_score)
    one_leaf = np.zeros(len(goal.targets.y), np.uint8)
    if goal.model.predicts_shares:
        problem = goal.all_classes()
        leaf = judge(problem, one_leaf, class_constants(problem, start[None])).row(0, named=True)
        shares = [leaf["best"].get(label, 0.0) for label in goal.model.classes or ()]
        score = np.full(outputs, leaf["score_stored"])
        least_score = np.full(outputs, leaf["score_best"])
        return Comparison(best=np.array(shares), score=score, least_score=least_score)
    pairs = zip(_problems_of_start(goal, start), start, strict=True)
    leaves = pl.concat(judge(problem, one_leaf, pl.Series([value])) for problem, value in pairs)
    return Comparison(
        best=leaves["best"].to_numpy(),
        score=leaves["score_stored"].to_numpy(),
        least_score=leaves["score_best"].to_numpy(),
    )


def _problems_of_start(goal: Goal, start: Floats) -> list[Problem]:
    """For each output, the problem that its start solves."""
    if goal.has_offset:
        require_steps(goal.model, goal.losses)
    if not goal.model.boosted or goal.losses[0].definition.link is None:
        return goal.problems
    # The loss is that of the first round, and the start is one step from the offset.
    first_round = goal.steps_from(goal.raw(start))
    offsets = goal.raw(np.zeros_like(start))
    pairs = zip(first_round, offsets, strict=True)
    return [problem._replace(offset=offset * problem.scale) for problem, offset in pairs]


def _best_softmax(goal: Goal) -> Floats:
    """The centred start at which each class is expected as often as it occurs."""
    weight = goal.targets.weight
    if weight is None:
        weight = np.ones(len(goal.targets.y))
    totals = np.array([problem.y @ weight for problem in goal.problems])
    present = totals > 0
    observed = totals[present]
    offset = goal.raw(np.zeros(len(totals)))
    odds = np.exp(offset - offset.max(axis=0))[present]
    factors = observed
    for _ in range(MAX_SWEEPS):  # iterative proportional fitting
        expected = factors * (odds @ (weight / (factors @ odds)))
        change = observed / expected
        factors = factors * change
        if np.abs(change - 1).max() < CONVERGED:
            return expanded(CentredLog().apply(factors), present, -np.inf)
    raise ValueError("the offsets are too far apart for a best start to be found")


def _cross_entropy(goal: Goal, start: Floats) -> float:
    """The score of a softmax start."""
    raw = goal.raw(start)
    losses = np.logaddexp.reduce(raw) - goal.of_actual_class(raw)
    return float(np.average(losses, weights=goal.targets.weight))
