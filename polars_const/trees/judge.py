"""The best constant of each leaf of one tree, and the scores of that and of the stored one."""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_const import verbs
from polars_const.answers import numeric
from polars_const.catalogue import Loss, Target
from polars_const.groups.columns import expanded, offsets_of
from polars_const.groups.runs import Runs
from polars_const.groups.scattered import CountingSort
from polars_const.solvers.links import Identity
from polars_const.trees.goal import Problem
from polars_const.trees.model import Floats, Ids, Model


class Verdict(NamedTuple):
    """By leaf id. Only `rows` and `weight` mean anything for a leaf with no rows."""

    rows: Ids
    weight: Floats
    stored: Floats | pl.Series
    best: Floats | pl.Series
    score_stored: Floats | pl.Series
    score_best: Floats | pl.Series


def class_shares(model: Model, values: Floats) -> pl.Series:
    """A map from class to share for each row of values."""
    classes = pl.Series(model.classes).gather(np.tile(np.arange(model.outputs), len(values)))
    entries = pl.DataFrame({"key": classes, "value": values.ravel()}).to_struct()
    return entries.reshape(values.shape).arr.to_list().list.to_map()


def judge_values(rows: pl.DataFrame, loss: Loss, ids: Ids, stored: pl.Series) -> Verdict:
    """For leaves that predict `y` itself, which may be a label."""
    weight = None if rows["w"].dtype == pl.Null else "w"
    leaf = pl.Series("leaf", ids, pl.UInt32)
    found = (
        rows.with_columns(leaf, stored=stored.gather(leaf))
        .group_by("leaf")
        .agg(
            rows=pl.len(),
            weight=pl.col("w").sum() if weight else pl.len(),
            best=verbs.best("y", loss, weight=weight),
            score_stored=verbs.score("y", loss, pred="stored", weight=weight),
            score_best=verbs.score("y", loss, weight=weight),
        )
    )
    every = pl.select(leaf=pl.int_range(len(stored), dtype=pl.UInt32))
    found = every.join(found, on="leaf", how="left", maintain_order="left")
    sizes, totals = (found[name].fill_null(0).to_numpy() for name in ("rows", "weight"))
    return Verdict(sizes, totals, stored, *found.get_columns()[3:])


def score_of_raw(loss: Loss, groups: Runs) -> list[Floats]:
    """Of the raw predictions `groups.c`, which as probabilities might round to 0 or 1."""
    assert groups.c is not None
    losses = partial(numeric.link_of(loss).losses, numeric.defined(loss).row)
    return [groups.mean(losses, groups.y, groups.c)]


@np.errstate(all="ignore")
def judge_steps(problem: Problem, ids: Ids, stored: Floats, scale: float) -> Verdict:
    """For leaves that add to an offset. `scale` takes a step to the scale of the loss's link."""
    loss, y, offset = problem.loss, problem.y, problem.offset
    assert offset is not None
    if not len(ids):
        nothing = np.zeros(len(stored))
        return Verdict(nothing, nothing, stored, nothing, nothing, nothing)
    runs = CountingSort(ids, len(stored))
    sizes = np.diff(runs.offsets)
    filled = sizes > 0
    if loss.definition.target is Target.REAL:  # one column to move, in place of two
        y, offset = y - offset, None
    y, w, offset = runs.arranged(y, problem.w, offset)
    groups = Runs(offsets_of(sizes[filled]), y, w, offset)
    best, least = numeric.optimum(loss, groups)
    predicted = groups.spread(stored[filled] * scale)
    if offset is not None:  # the runs are this function's own, so they may be overwritten
        predicted = np.add(offset, predicted, out=offset)
    groups = groups.having(c=predicted)
    if loss.definition.link == Identity():
        score = numeric.score(loss, groups)
    else:
        [score] = groups.solve(partial(score_of_raw, loss))
    scores, weight = np.array([score, least]), groups.total
    if problem.mass is not None:
        weight = groups.having(w=runs.arranged(problem.mass)[0]).total
        scores *= groups.total / weight
    if problem.rest is not None:
        scores += groups.average(runs.arranged(problem.rest)[0])
    results = (expanded(each, filled) for each in (best / scale, *scores))
    return Verdict(sizes, expanded(weight, filled, 0), stored, *results)
