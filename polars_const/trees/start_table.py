"""The table of `initial_estimator`, and the best start value."""

import numpy as np
import polars as pl

from polars_const.catalogue import Loss
from polars_const.groups.columns import expanded
from polars_const.solvers.links import CentredLog
from polars_const.trees.goal import Goal, output_names, own_loss, require_steps
from polars_const.trees.judge import Verdict, class_shares, judge_steps, judge_values
from polars_const.trees.model import Floats, Model

SWEEPS = 10_000


def build(model: Model, goal: Goal | None, offset: bool) -> pl.DataFrame:
    """A row for each output, compared with the best constant if there are labels."""
    losses = [own_loss(model, output) for output in range(model.outputs)]
    raw = model.start(goal.labels if goal else None, offset)
    table = pl.DataFrame(
        {
            "library": model.library,
            "loss": [loss_name(model, loss) for loss in losses],
            "output": output_names(model),
            "raw": raw,
            "value": response(model, losses[0], raw),
        }
    )
    if goal is None:
        return table
    if not len(goal.problems[0].y):
        nothing = pl.lit(None, pl.Float64)
        return table.with_columns(best_raw=nothing, best=nothing, excess=nothing)
    if goal.softmax:
        best = best_softmax(goal)
        scores = [(cross_entropy(goal, raw), cross_entropy(goal, best))] * model.outputs
    else:
        if offset:
            require_steps(model, losses)
        stepped = model.boosted and losses[0].definition.link is not None
        best, verdicts = compare_steps(goal, raw) if stepped else compare_values(goal, raw)
        scores = [(each.score_stored[0], each.score_best[0]) for each in verdicts]
    excess = [float(own / least - 1) if least else None for own, least in scores]
    return table.with_columns(
        best_raw=best,
        best=response(model, losses[0], best),
        excess=pl.Series(excess, dtype=pl.Float64),
    )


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


def compare_steps(goal: Goal, raw: Floats) -> tuple[Floats, list[Verdict]]:
    """The best start of each output of a boosted model, and the scores of that and of `raw`."""
    ids, scale = np.zeros(len(goal.problems[0].y), np.uint8), goal.model.objective.scale
    verdicts = [
        judge_steps(problem._replace(offset=offset * scale), ids, start, scale)
        for problem, offset, start in zip(
            goal.given(goal.raw(raw)), goal.raw(np.zeros_like(raw)), raw[:, None], strict=True
        )
    ]
    return np.array([each.best[0] for each in verdicts]), verdicts


def compare_values(goal: Goal, raw: Floats) -> tuple[Floats, list[Verdict]]:
    """The same, where the start is on the scale of y."""
    model, ids = goal.model, np.zeros(len(goal.problems[0].y), np.uint8)
    if model.classes:
        verdict = judge_values(goal.classes(), goal.losses[0], ids, class_shares(model, raw[None]))
        return np.array([verdict.best[0].get(k, 0.0) for k in model.classes]), [verdict] * len(raw)
    verdicts = [
        judge_values(problem.frame(), problem.loss, ids, pl.Series(start))
        for problem, start in zip(goal.problems, raw[:, None], strict=True)
    ]
    return np.array([each.best[0] for each in verdicts]), verdicts


def best_softmax(goal: Goal) -> Floats:
    """The centred start at which each class is expected as often as it occurs."""
    w = np.ones(len(goal.problems[0].y)) if goal.w is None else goal.w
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
    raw, actual = goal.raw(start), goal.labels.y[goal.labels.used, 0].astype(np.intp)
    losses = np.logaddexp.reduce(raw) - raw[actual, np.arange(len(actual))]
    return float(np.average(losses, weights=goal.w))
