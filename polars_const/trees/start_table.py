"""The table of `initial_estimator`, and the best start."""

import numpy as np
import polars as pl

from polars_const.catalogue import Loss
from polars_const.groups.columns import expanded
from polars_const.solvers.links import CentredLog
from polars_const.trees.aliases import Floats
from polars_const.trees.goal import Goal, output_names, own_loss, require_steps
from polars_const.trees.judge import class_constants, judge
from polars_const.trees.model import Model

SWEEPS = 10_000


def build(model: Model, goal: Goal | None) -> pl.DataFrame:
    """A row for each output, compared with the best constant if there are targets."""
    losses = [own_loss(model, output) for output in range(model.outputs)]
    folded = goal.folded if goal else model.folded(None)
    if not folded.known:
        differ = "; these do not give the root of its first tree" if goal else ""
        raise ValueError(
            f"this {model.library} {model.trained.name!r} model does not keep its start value "
            f"exactly: pass the y and weight that it was trained on, in the same order{differ}"
        )
    raw = goal.start if goal else model.unfolded_start(offset=False) + folded.values
    names = [loss_name(model, loss) for loss in losses]
    table = pl.DataFrame({"library": model.library, "loss": names, "output": output_names(model)})
    table = table.with_columns(raw=raw, value=response(model, losses[0], raw))
    if goal is None:
        return table
    if not len(goal.targets.y):
        nothing = pl.lit(None, pl.Float64)
        return table.with_columns(best_raw=nothing, best=nothing, excess=nothing)
    best, scores = compared(goal, raw)
    excess = [own / least - 1 if least else None for own, least in scores]
    table = table.with_columns(best_raw=best, best=response(model, losses[0], best))
    return table.with_columns(excess=pl.Series(excess, dtype=pl.Float64))


def loss_name(model: Model, loss: Loss) -> str:
    """The loss as text, with what the library adds to it."""
    if model.objective.huber_share is not None:
        return f"huber, delta at the {model.objective.huber_share} quantile of |r|"
    divisor = ("", " / max(1, |y|)", " / max(1, |y|)^2")[model.objective.relative]
    return f"{loss}{divisor}"


def response(model: Model, loss: Loss, raw: Floats) -> Floats:
    """Raw predictions on the scale of y. For a softmax, they are those of all classes."""
    link = loss.definition.link if model.boosted else None
    return link.inverse(raw * model.objective.scale) if link else raw


def compared(goal: Goal, start: Floats) -> tuple[Floats, list[tuple[float, ...]]]:
    """For each output, the best start; and the scores of this start and of the best."""
    model, one_leaf = goal.model, np.zeros(len(goal.targets.y), np.uint8)
    scores = "score_stored", "score_best"
    if goal.softmax:
        best = best_softmax(goal)
        return best, [(cross_entropy(goal, start), cross_entropy(goal, best))] * model.outputs
    if model.classes and not model.boosted:
        problem = goal.all_classes()
        leaf = judge(problem, one_leaf, class_constants(problem, start[None]))
        shares = [leaf["best"][0].get(label, 0.0) for label in model.classes]
        return np.array(shares), leaf.select(scores).rows() * model.outputs
    problems = goal.problems
    if goal.has_offset:
        require_steps(model, goal.losses)
    if model.boosted and goal.losses[0].definition.link is not None:
        # The loss is that of the first round, and the start is one step from the offset.
        pairs = zip(goal.steps_from(goal.raw(start)), goal.raw(np.zeros_like(start)), strict=True)
        problems = [each._replace(offset=offset * each.scale) for each, offset in pairs]
    stored = pl.Series(start)
    leaves = pl.concat(judge(each, one_leaf, stored[[k]]) for k, each in enumerate(problems))
    return leaves["best"].to_numpy(), leaves.select(scores).rows()


def best_softmax(goal: Goal) -> Floats:
    """The centred start at which each class is expected as often as it occurs."""
    w = np.ones(len(goal.targets.y)) if goal.targets.weight is None else goal.targets.weight
    observed = np.array([each.y @ w for each in goal.problems])
    present, offset = observed > 0, goal.raw(np.zeros(len(observed)))
    odds, factors = np.exp(offset - offset.max(axis=0))[present], observed[present]
    for _ in range(SWEEPS):
        change = observed[present] / (factors * (odds @ (w / (factors @ odds))))
        factors = factors * change
        if np.abs(change - 1).max() < 1e-11:
            return expanded(CentredLog().apply(factors), present, -np.inf)
    raise ValueError("the offsets are too far apart for a best start to be found")


def cross_entropy(goal: Goal, start: Floats) -> float:
    """The score of a softmax start."""
    raw = goal.raw(start)
    losses = np.logaddexp.reduce(raw) - goal.of_actual_class(raw)
    return float(np.average(losses, weights=goal.targets.weight))
