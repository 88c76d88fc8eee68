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
from polars_const.per_group.confidence import confidence_interval
from polars_const.per_group.optima import Optima
from polars_const.solvers.links import Identity
from polars_const.trees.aliases import Floats, Ids


class Problem(NamedTuple):
    """The rows and the loss that one output's leaves are fitted to.

    With an `offset`, a leaf holds a step that is added to it. Without, it predicts `y` itself.
    """

    loss: Loss
    y: Array  # under a loss on labels, positions in `classes`
    weight: Floats | None
    offset: Floats | None = None  # the earlier rounds' prediction, on the scale of the loss's link
    scale: float = 1.0  # takes a step to that scale
    classes: pl.Series | None = None
    # A relative loss is a plain one with smaller weights. These are the weights as they were.
    given_weight: Floats | None = None
    # With the other classes fixed, cross-entropy is a log loss in one class, plus this by row.
    loss_of_others: Floats | None = None

    def by_leaf(self, ids: Ids, count: int) -> Grouped:
        """The rows, grouped by their leaf ids, which are under `count`."""
        # One column of residuals is quicker than two, but trimming goes by the ranks of y.
        of_residual = self.loss.definition.target is Target.REAL
        if self.offset is not None and of_residual and not numeric.defined(self.loss).solver.trims:
            return grouped(ids, count, Lazy(np.subtract, self.y, self.offset), self.weight)
        return grouped(ids, count, self.y, self.weight, self.offset)


@np.errstate(all="ignore")
def judge(
    problem: Problem, ids: Ids, stored: pl.Series, *, confidence: float | None = None
) -> pl.DataFrame:
    """A row for each leaf id: `rows`, `weight`, `stored`, `best`, `score_stored` and `score_best`.

    `ids` holds each row's leaf, and `stored` each leaf's constant. A `confidence` adds `best_lower`
    and `best_upper`. A leaf with no rows has nulls.
    """
    all_leaves = problem.by_leaf(ids, len(stored))
    has_rows = all_leaves.sizes > 0
    leaves = all_leaves.in_runs()
    best = stored.clear()
    score_stored = np.empty(0)
    score_best = np.empty(0)
    if has_rows.any():
        coded = None if problem.classes is None else Coded(leaves.y, problem.classes)
        [(best, score_best)] = Optima(leaves, pl.Float64(), coded).of([problem.loss])
        score_stored = _score(problem, leaves, stored.filter(has_rows))

    weight = all_leaves.total
    score_factor = np.ones(len(stored))
    score_addend = np.zeros(len(stored))
    if problem.given_weight is not None:
        weight = all_leaves.having(w=problem.given_weight).total
        score_factor = all_leaves.total / weight
    if problem.loss_of_others is not None:
        score_addend = all_leaves.average(problem.loss_of_others)

    steps = {"best": best}
    if confidence is not None:
        steps |= _interval(problem, leaves, best, confidence)
    columns = {"rows": pl.Series(all_leaves.sizes), "weight": pl.Series(weight), "stored": stored}
    for name, step in steps.items():
        columns[name] = with_nulls(step if problem.scale == 1 else step / problem.scale, has_rows)
    for name, score in {"score_stored": score_stored, "score_best": score_best}.items():
        whole_score = score * score_factor[has_rows] + score_addend[has_rows]
        columns[name] = with_nulls(pl.Series(whole_score), has_rows)
    return pl.DataFrame(columns)


def _interval(
    problem: Problem, leaves: Runs, best: pl.Series, confidence: float
) -> dict[str, pl.Series]:
    """The ends of each leaf's confidence interval, by the names of their columns."""
    lower = upper = np.full(len(best), np.nan)
    if len(best) and problem.classes is None:
        lower, upper = confidence_interval(problem.loss, leaves, best.to_numpy(), confidence)
    return {
        "best_lower": pl.Series(lower, nan_to_null=True),
        "best_upper": pl.Series(upper, nan_to_null=True),
    }


def _score(problem: Problem, leaves: Runs, constants: pl.Series) -> Floats:
    """Each leaf's score under its constant."""
    loss = problem.loss
    if problem.classes is not None:
        y = problem.classes.gather(leaves.y)
        predicted_labels = constants[leaves.spread(np.arange(len(leaves)))]
        losses = labels.defined(loss).solver.row_losses(loss.name, "pred", y, predicted_labels)
        return leaves.mean(partial(flipped, loss), losses)
    steps = leaves.spread(constants.to_numpy() * problem.scale)
    predicted = steps if leaves.c is None else Lazy(np.add, leaves.c, steps)
    with_predictions = leaves.having(c=predicted)
    if leaves.c is None or loss.definition.link == Identity():
        numeric.check(loss, "pred", predicted)
        return numeric.score(loss, with_predictions)
    # As probabilities, the raw predictions might round to 0 or 1.
    row_losses = partial(numeric.link_of(loss).losses, numeric.defined(loss).row)

    def mean_loss(block: Runs) -> list[Floats]:
        return [block.mean(row_losses, block.y, cast(Floats, block.c))]

    return with_predictions.solve(mean_loss)[0]


def class_constants(problem: Problem, shares: Floats) -> pl.Series:
    """Leaves by class shares, as a loss on labels takes them: as maps, or the likeliest labels."""
    assert problem.classes is not None
    if problem.loss.definition.target is Target.LABEL:
        return problem.classes.gather(shares.argmax(axis=1))
    leaves, classes = shares.shape
    keys = problem.classes.gather(np.tile(np.arange(classes), leaves))
    entries = pl.DataFrame({"key": keys, "value": shares.ravel()}).to_struct()
    return entries.reshape(shares.shape).arr.to_list().list.to_map()
