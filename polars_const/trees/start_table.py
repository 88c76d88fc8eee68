"""The table of `initial_estimator`."""

from typing import Any

import numpy as np
import polars as pl

from polars_const import verbs
from polars_const.catalogue import Loss
from polars_const.trees import inputs, targets
from polars_const.trees.model import Model
from polars_const.trees.targets import Labels


def build(model: Model, X: Any, y: Any, weight: Any) -> pl.DataFrame:
    """A row for each output, compared with the best constant if there are labels."""
    losses = [targets.own_loss(model, output) for output in range(model.outputs)]
    if y is None and weight is not None:
        raise ValueError("weight needs y")
    if X is not None:
        X, _ = inputs.features(model, X)
        inputs.check(model, model.trees(), X)
    rows = None if X is None else X.shape[0]
    labels = None if y is None else targets.read_labels(model, y, weight, rows)
    raw = labels.start(model) if labels else model.start(None, None)
    link = losses[0].definition.link if model.boosted else None
    table = pl.DataFrame(
        {
            "library": model.library,
            "loss": [loss_name(model, loss) for loss in losses],
            "output": targets.output_names(model),
            "raw": raw,
            "value": targets.response(link.name if link else None, raw * model.objective.scale),
        }
    )
    if labels is None:
        return table
    if losses[0].definition.target == "shares":
        return table.hstack(best_shares(model, labels, losses[0], table["value"]))
    parts = [best_number(model, labels, k, losses[k], table) for k in range(model.outputs)]
    return table.with_columns(pl.concat(parts))


def loss_name(model: Model, loss: Loss) -> str:
    """The loss as text, with what the library adds to it."""
    if model.objective.huber_share is not None:
        return f"huber, delta at the {model.objective.huber_share} quantile of |r|"
    divisor = ("", " / max(1, |y|)", " / max(1, |y|)^2")[model.objective.relative]
    return f"{loss}{divisor}"


def best_number(
    model: Model, labels: Labels, output: int, loss: Loss, table: pl.DataFrame
) -> pl.DataFrame:
    """`best_raw`, `best` and `excess` of one output."""
    rows = targets.target(model, labels, output, own=True)
    loss = targets.renewed(model, loss, rows, np.array(table["raw"][output]))
    weight = targets.weight_of(rows)
    best = verbs.best("y", loss, weight=weight)
    linked = model.boosted and loss.definition.link
    return rows.select(
        best_raw=verbs.intercept("y", loss, weight=weight) / model.objective.scale
        if linked
        else best,
        best=best,
        excess=0 - verbs.skill("y", loss, pred=table["value"][output], weight=weight),
    )


def best_shares(model: Model, labels: Labels, loss: Loss, value: pl.Series) -> pl.DataFrame:
    """`best_raw`, `best` and `excess` of all classes, which share one score."""
    rows = targets.class_target(model, labels)
    weight = targets.weight_of(rows)
    pred = pl.struct(map(pl.Expr.alias, map(pl.lit, value), targets.output_names(model)))
    best = verbs.best("y", loss, weight=weight)
    raw, shares, excess = rows.select(
        raw=verbs.intercept("y", loss, weight=weight) if model.boosted else best,
        best=best,
        excess=0 - verbs.skill("y", loss, pred=pred, weight=weight),
    ).row(0)

    def by_class(found: dict[Any, float] | None, absent: float) -> list[float | None]:
        return [found.get(label, absent) if found else None for label in model.classes or ()]

    return pl.DataFrame(
        {
            "best_raw": by_class(raw, -np.inf if model.boosted else 0),
            "best": by_class(shares, 0),
            "excess": [excess] * len(value),
        },
        schema=dict.fromkeys(("best_raw", "best", "excess"), pl.Float64),
    )
