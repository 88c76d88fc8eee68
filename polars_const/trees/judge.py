"""Score the leaves with the verbs, many trees to a query."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_const import verbs
from polars_const.catalogue import Loss
from polars_const.rules import UNIT
from polars_const.trees.model import Floats, Model
from polars_const.trees.targets import response, weight_of

BATCH_ROWS = 1_000_000
LEAST_LOGIT = -700.0
SCORES = ("score_stored", "score_best")


class Task(NamedTuple):
    """One output of one tree."""

    tree: int
    output: int
    loss: Loss
    rows: pl.DataFrame  # a target, and in a boosted model each row's `offset`
    ids: NDArray[Any]  # each row's leaf
    stored: pl.Series  # by leaf id


def judge(
    model: Model, tasks: Iterable[Task], rules_of: Callable[[int], dict[int, str]]
) -> pl.DataFrame:
    """A row for each leaf of each task. Batches are scored while the next one is being routed."""
    parts, threads = [], pl.thread_pool_size()
    pending: deque[Future[pl.DataFrame]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches(tasks):
            pending.append(pool.submit(complete, model, batch, listing(batch, rules_of)))
            if len(pending) >= threads:
                parts.append(pending.popleft().result())
    return pl.concat([*parts, *(future.result() for future in pending)])


def batches(tasks: Iterable[Task]) -> Iterator[list[Task]]:
    """Runs of tasks with one loss, long enough to hide the fixed cost of a query."""
    batch: list[Task] = []
    for task in tasks:
        if batch and (task.loss != batch[0].loss or len(batch) * len(task.ids) >= BATCH_ROWS):
            yield batch
            batch = []
        batch.append(task)
    yield batch


def first_slots(batch: list[Task]) -> list[int]:
    """A leaf's `slot`, unique in the batch, is its id plus this number for its task."""
    return [0, *np.cumsum([len(task.stored) for task in batch[:-1]]).tolist()]


def listing(batch: list[Task], rules_of: Callable[[int], dict[int, str]]) -> pl.DataFrame:
    """Every leaf of the batch, in order."""
    paths = {tree: sorted(rules_of(tree).items()) for tree in {task.tree for task in batch}}
    records = [
        (first + leaf, task.tree, task.output, leaf, rule)
        for task, first in zip(batch, first_slots(batch), strict=True)
        for leaf, rule in paths[task.tree]
    ]
    return pl.DataFrame(records, ["slot", "tree", "output", "leaf", "rule"], orient="row")


def by_slot(batch: list[Task]) -> pl.DataFrame:
    """The rows of all tasks, in order of `slot`. A radix sort is cheaper than grouping twice."""
    rows = pl.concat([task.rows[np.argsort(task.ids, kind="stable")] for task in batch])
    sizes = np.concatenate([np.bincount(task.ids, minlength=len(task.stored)) for task in batch])
    slots = pl.Series("slot", np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes))
    return rows.rechunk().hstack([slots.set_sorted()])


def per_leaf(rows: pl.DataFrame, **columns: pl.Expr) -> pl.DataFrame:
    """The columns for each leaf that has rows, in order, with its `rows` and `weight`."""
    mass = "mass" if "mass" in rows else weight_of(rows)
    weight = pl.col(mass).sum() if mass else pl.len()
    return rows.group_by("slot", maintain_order=True).agg(rows=pl.len(), weight=weight, **columns)


def score_values(rows: pl.DataFrame, loss: Loss, stored: pl.Series) -> pl.DataFrame:
    """The best constants and the scores of leaves that predict y itself."""
    weight = weight_of(rows)
    return per_leaf(
        rows.with_columns(stored=stored.gather(rows["slot"])),
        best=verbs.best("y", loss, weight=weight),
        score_stored=verbs.score("y", loss, pred="stored", weight=weight),
        score_best=verbs.score("y", loss, weight=weight),
    )


def score_steps(rows: pl.DataFrame, loss: Loss, stored: pl.Series, scale: float) -> pl.DataFrame:
    """The best constants and the scores of leaves that add to an offset."""
    weight = weight_of(rows)
    found = per_leaf(rows, best=verbs.intercept("y", loss, offset="offset", weight=weight) / scale)
    for name, steps in zip(SCORES, (stored.gather(found["slot"]), found["best"]), strict=True):
        raw = np.repeat(steps.to_numpy() * scale, found["rows"].to_numpy())
        raw += rows["offset"].to_numpy()
        predicted = with_pred(rows, loss, raw)
        score = verbs.score("y", loss, pred="pred", weight=weight)
        if "mass" in predicted:
            score *= pl.col("w").sum() / pl.col("mass").sum()
        if "rest" in predicted:
            score += verbs.best("rest", "mse", weight=weight)
        found = found.with_columns(per_leaf(predicted, score=score)["score"].alias(name))
    return found


def with_pred(rows: pl.DataFrame, loss: Loss, raw: Floats) -> pl.DataFrame:
    """The rows with `pred` on the scale of y. This overwrites `raw`."""
    if loss.definition.y_domain == UNIT and len(sure := np.flatnonzero(np.abs(raw) > 10)):
        # A full step for a rare class can be in the hundreds. Probabilities near 1 would round to
        # it, so swap the classes there; and where they would underflow, log loss is linear.
        y = rows["y"].to_numpy(writable=True)
        y[sure], raw[sure] = np.abs(y[sure] - (raw[sure] > 0)), -np.abs(raw[sure])
        rows = rows.with_columns(y=y)
        far = sure[np.isfinite(raw[sure]) & (raw[sure] < LEAST_LOGIT)]
        if loss.name == "log_loss" and len(far):
            rest = rows["rest"].to_numpy(writable=True) if "rest" in rows else np.zeros(len(y))
            rest[far] += y[far] * (LEAST_LOGIT - raw[far])
            rows, raw[far] = rows.with_columns(rest=rest), LEAST_LOGIT
    link = loss.definition.link
    return rows.hstack([pl.Series("pred", response(link.name if link else None, raw))])


def complete(model: Model, batch: list[Task], leaves: pl.DataFrame) -> pl.DataFrame:
    """The listed leaves with their constants and scores; null where no row arrived."""
    rows, loss, stored = by_slot(batch), batch[0].loss, pl.concat(task.stored for task in batch)
    if model.boosted:
        found = score_steps(rows, loss, stored, model.objective.scale)
    else:
        found = score_values(rows, loss, stored)
    worse, better = SCORES[::-1] if loss.definition.higher_is_better else SCORES
    return leaves.join(found, on="slot", how="left", maintain_order="left").select(
        *leaves.columns[1:],
        pl.col("rows").fill_null(0).cast(pl.Int64),
        pl.col("weight").fill_null(0).cast(pl.Float64),
        stored.gather(leaves["slot"]).alias("stored"),
        "best",
        *SCORES,
        regret=pl.col(worse) - pl.col(better),
    )
