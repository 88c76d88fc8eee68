"""The table of `leaves`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_const import catalogue
from polars_const.catalogue import Loss
from polars_const.trees import inputs, targets
from polars_const.trees.judge import Task, judge
from polars_const.trees.model import Floats, Model, Tree
from polars_const.trees.rules import rules
from polars_const.trees.targets import Labels


def build(model: Model, X: Any, y: Any, tree: Any, loss: Any, weight: Any) -> pl.DataFrame:
    """A row for each leaf and output of the chosen trees."""
    losses = [choose_loss(model, output, loss) for output in range(model.outputs)]
    trees = model.trees()
    chosen = choose_trees(tree, len(trees))
    X, names = inputs.features(model, X)
    labels = targets.read_labels(model, y, weight, X.shape[0])
    inputs.check(model, trees, X)
    gaps = inputs.has_missing(model, X)
    make_tasks = boosted_tasks if model.boosted else plain_tasks
    tasks = make_tasks(model, trees, chosen, X, labels, losses, loss is None)
    table = judge(model, tasks, lambda i: rules(model.splits(i, X), names, gaps))
    if model.outputs == 1 or (model.classes and not model.boosted):
        return table.drop("output")
    return table.with_columns(targets.output_names(model).gather(table["output"]))


def choose_trees(tree: Any, count: int) -> set[int]:
    """The numbers of the trees to list."""
    if not count:
        raise ValueError("the model has no trees")
    chosen = range(count) if isinstance(tree, str) and tree == "all" else np.ravel(tree).tolist()
    if not chosen or not all(isinstance(i, int) and 0 <= i < count for i in chosen):
        raise ValueError(f"tree must be 0 to {count - 1}, a list of those, or 'all', got {tree!r}")
    return set(chosen)


def choose_loss(model: Model, output: int, given: Any) -> Loss:
    """The loss to judge by. A boosted model's steps make sense only under its own link."""
    loss = targets.own_loss(model, output) if given is None else catalogue.loss(given)
    definition, name = loss.definition, model.objective.name
    if not model.boosted:
        if definition.on_labels != bool(model.classes) and len(model.classes or ()) != 2:
            kind = "a loss on labels" if model.classes else "a numeric loss"
            raise loss.error(
                f"this model's leaves need {kind}",
                f"{catalogue.DECLARATIONS[loss.name].best} as the best",
            )
        return loss
    if definition.link is None:
        raise model.refusal(f"{name!r} leaves under {loss.name}", "that loss has no intercept")
    if model.objective.losses:
        own = targets.own_loss(model, output).definition.link
        if definition.link.name != (link := own.name if own else "identity"):
            raise loss.error(f"the steps of {name!r} need the {link} link", definition.link.name)
    elif definition.link.name == "centred_log" and not model.classes:
        raise model.refusal(f"{name!r} leaves under {loss.name}", "it has no classes")
    return loss


def plain_tasks(
    model: Model,
    trees: Sequence[Tree],
    chosen: set[int],
    X: Any,
    labels: Labels,
    losses: list[Loss],
    own: bool,
) -> Iterator[Task]:
    """The tasks of trees that each predict y itself."""
    kind = losses[0].definition.target
    if losses[0].definition.on_labels:
        rows: dict[int | None, pl.DataFrame] = {None: targets.class_target(model, labels)}
    else:
        outputs = [1] if model.classes else range(model.outputs)
        rows = {k: targets.target(model, labels, k, own) for k in outputs}
    for [(i, ids)] in inputs.routed(model, trees, X, sorted(chosen)):
        values = trees[i].values
        for k, frame in rows.items():
            if k is not None:
                stored = pl.Series(values[:, k])
            elif kind == "label":
                stored = pl.Series(model.classes).gather(values.argmax(axis=1))
            else:
                stored = class_shares(model, values)
            yield Task(i, k or 0, losses[0], frame, ids[labels.used], stored)


def class_shares(model: Model, values: Floats) -> pl.Series:
    """A map from class to share for each row of values."""
    classes = pl.Series(model.classes).gather(np.tile(np.arange(model.outputs), len(values)))
    entries = pl.DataFrame({"key": classes, "value": values.ravel()}).to_struct()
    return entries.reshape(values.shape).arr.to_list().list.to_map()


def boosted_tasks(
    model: Model,
    trees: Sequence[Tree],
    chosen: set[int],
    X: Any,
    labels: Labels,
    losses: list[Loss],
    own: bool,
) -> Iterator[Task]:
    """The tasks of boosted trees, from one pass that keeps each row's raw prediction."""
    frames = [targets.target(model, labels, k, own) for k in range(model.outputs)]
    raw = np.repeat(model.origin()[:, None], frames[0].height, axis=1)
    softmax = losses[0].definition.target == "shares"
    for members in inputs.routed(model, trees, X, range(trees[max(chosen)].round + 1)):
        wanted = [(i, ids[labels.used]) for i, ids in members if i in chosen]
        folded, rates = np.zeros(model.outputs), [trees[i].rate for i, _ in wanted]
        if wanted and model.folds_start and trees[wanted[0][0]].round == 0:
            folded = labels.start(model)
            rates = [model.first_rate(X, labels.y[:, 0], labels.weight, folded)] * len(wanted)
        before = raw + folded[:, None] if folded.any() else raw
        others = log_sum_of_others(before) if wanted and softmax else None
        for (i, ids), rate in zip(wanted, rates, strict=True):
            if not rate:
                why = "the model does not keep that tree's learning rate"
                raise model.refusal(f"tree {i}", why + model.rate_remedy)
            for values, k in zip(trees[i].values.T, trees[i].outputs, strict=True):
                rows, loss = frames[k], losses[k]
                if others is not None:
                    rows, loss = against_the_rest(rows, labels, before, others, k)
                else:
                    loss = targets.renewed(model, loss, rows, before[k]) if own else loss
                    rows = rows.hstack([pl.Series("offset", before[k] * model.objective.scale)])
                yield Task(i, k, loss, rows, ids, pl.Series((values - folded[k]) / rate))
        for i, ids in members:
            for values, k in zip(trees[i].values.T, trees[i].outputs, strict=True):
                raw[k] += values.take(ids[labels.used])


def log_sum_of_others(raw: Floats) -> Floats:
    """For each class, ln of the sum of exp(raw) over the other classes, with no cancellation."""
    nothing = np.full_like(raw[:1], -np.inf)
    earlier = np.logaddexp.accumulate(np.vstack([nothing, raw[:-1]]))
    later = np.logaddexp.accumulate(np.vstack([nothing, raw[:0:-1]]))[::-1]
    return np.asarray(np.logaddexp(earlier, later))


def against_the_rest(
    rows: pl.DataFrame, labels: Labels, raw: Floats, others: Floats, k: int
) -> tuple[pl.DataFrame, Loss]:
    """With the other classes fixed, cross-entropy is a log loss in class k, plus a fixed `rest`."""
    actual = labels.y[labels.used, 0].astype(np.intp)
    rest = np.where(actual == k, 0, others[k] - raw[actual, np.arange(len(actual))])
    return rows.with_columns(offset=raw[k] - others[k], rest=rest), catalogue.loss("log_loss")
