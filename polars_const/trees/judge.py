"""Judge the leaves of one tree: the best constant of each, and its score beside the stored one's.

A model's start is judged in the same way, as a tree of one leaf.
"""

from functools import partial
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from polars_const.catalogue import Loss, Target, flipped
from polars_const.groups.columns import Array, Lazy
from polars_const.groups.grouped import Grouped
from polars_const.groups.keys import Coded
from polars_const.groups.runs import Runs
from polars_const.groups.scattered import grouped
from polars_const.per_group import labels, numeric
from polars_const.per_group.batch import with_nulls
from polars_const.per_group.optima import Optima
from polars_const.solvers.links import Identity
from polars_const.trees.aliases import Floats, Ids


class Problem(NamedTuple):
    """The rows and the loss that one output's leaves are fitted to.

    With an `offset`, a leaf holds a step that is added to it. Without, it predicts `y` itself.
    """

    loss: Loss
    y: Array  # under a loss on labels, positions in `classes`
    w: Floats | None
    offset: Floats | None = None  # the earlier rounds' prediction, on the scale of the loss's link
    scale: float = 1.0  # takes a step to that scale
    classes: pl.Series | None = None
    # A relative loss is a plain one with smaller weights. These are the weights as they were.
    mass: Floats | None = None
    # With the other classes fixed, cross-entropy is a log loss in one class, plus this by row.
    rest: Floats | None = None

    def by_leaf(self, ids: Ids, count: int) -> Grouped:
        """The rows, grouped by their leaf ids, which are under `count`."""
        # One column of residuals is quicker than two, but trimming goes by the ranks of y.
        real = self.loss.definition.target is Target.REAL
        if self.offset is not None and real and not numeric.defined(self.loss).solver.trims:
            return grouped(ids, count, Lazy(np.subtract, self.y, self.offset), self.w)
        return grouped(ids, count, self.y, self.w, self.offset)


@np.errstate(all="ignore")
def judge(problem: Problem, ids: Ids, stored: pl.Series) -> pl.DataFrame:
    """A row for each leaf id: `rows`, `weight`, `stored`, `best`, `score_stored` and `score_best`.

    `ids` holds each row's leaf, and `stored` each leaf's constant. A leaf with no rows has nulls.
    """
    every = problem.by_leaf(ids, len(stored))
    filled, leaves, weight = every.sizes > 0, every.in_runs(), every.total
    best, scores = stored.clear(), np.empty((2, 0))
    if filled.any():
        coded = None if problem.classes is None else Coded(leaves.y, problem.classes)
        [(best, least)] = Optima(leaves, pl.Float64(), coded).of([problem.loss])
        scores = np.array([score(problem, leaves, stored.filter(filled)), least])
    if problem.mass is not None:
        weight = every.having(w=problem.mass).total
        scores *= (every.total / weight)[filled]
    if problem.rest is not None:
        scores += every.average(problem.rest)[filled]
    best = best if problem.scale == 1 else best / problem.scale
    found = {"best": best, "score_stored": pl.Series(scores[0]), "score_best": pl.Series(scores[1])}
    spread = {name: with_nulls(values, filled) for name, values in found.items()}
    return pl.DataFrame({"rows": every.sizes, "weight": weight, "stored": stored, **spread})


def score(problem: Problem, leaves: Runs, constants: pl.Series) -> Floats:
    """Each leaf's score under its constant."""
    loss = problem.loss
    if problem.classes is not None:
        y, leaf = problem.classes.gather(leaves.y), leaves.spread(np.arange(len(leaves)))
        losses = labels.defined(loss).solver.row_losses(loss.name, "pred", y, constants[leaf])
        return leaves.mean(partial(flipped, loss), losses)
    steps = leaves.spread(constants.to_numpy() * problem.scale)
    predicted = steps if leaves.c is None else Lazy(np.add, leaves.c, steps)
    raw = leaves.having(c=predicted)
    if leaves.c is None or loss.definition.link == Identity():
        numeric.check(loss, "pred", predicted)
        return numeric.score(loss, raw)
    # As probabilities, the raw predictions might round to 0 or 1.
    row_losses = partial(numeric.link_of(loss).losses, numeric.defined(loss).row)
    return raw.solve(lambda block: [block.mean(row_losses, block.y, cast(Floats, block.c))])[0]


def class_constants(problem: Problem, shares: Floats) -> pl.Series:
    """Leaves by class shares, as a loss on labels takes them: as maps, or the likeliest labels."""
    assert problem.classes is not None
    if problem.loss.definition.target is Target.LABEL:
        return problem.classes.gather(shares.argmax(axis=1))
    keys = problem.classes.gather(np.tile(np.arange(shares.shape[1]), len(shares)))
    entries = pl.DataFrame({"key": keys, "value": shares.ravel()}).to_struct()
    return entries.reshape(shares.shape).arr.to_list().list.to_map()
