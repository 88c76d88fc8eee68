"""The verbs. Each is an aggregate, with one value per group, and keeps the name of `y`."""

from datetime import date, timedelta
from functools import partial
from typing import TypeAlias, Unpack

import polars as pl

from polars_const import catalogue
from polars_const.catalogue import Convex, Loss, LossLike, Params
from polars_const.per_group import batch, checks
from polars_const.per_group.batch import Verb

# A column name, an expression, or one value for every row.
Input: TypeAlias = str | pl.Expr | float | date | timedelta
_Typed: TypeAlias = list[tuple[pl.Expr, pl.DataType]]


def best(
    y: Input, loss: LossLike, *, weight: Input | None = None, **params: Unpack[Params]
) -> pl.Expr:
    """The constant with the lowest loss. Where an interval of them ties, its midpoint.

    Args:
        y: The target. Rows where it or the weight is null are skipped.
        loss: A name from `const.losses()`, or a loss from `const.loss` or `const.convex`.
        weight: Row weights. Whole numbers act like repeated rows.
        params: The loss's parameters, such as `q` or `delta`. A list of `q` gives a list.

    >>> df = pl.DataFrame({"y": [25, 4, 10], "w": [3, 2, 1]})
    >>> df.select(best("y", "mae"), weighted=best("y", "mae", weight="w")).row(0)
    (10.0, 17.5)
    >>> df.select(best("y", "pinball", q=[0, 0.5, 1])).item().to_list()
    [4.0, 10.0, 25.0]
    """
    losses = catalogue.levels(loss, params) or catalogue.loss(loss, **params)
    return _verb(Verb.BEST, losses, y, weight=weight)


def interval(
    y: Input, loss: LossLike, *, weight: Input | None = None, **params: Unpack[Params]
) -> pl.Expr:
    """All the constants with the lowest loss, as a struct of `lower` and `upper`.

    >>> pl.DataFrame({"y": [1, 2, 3, 4]}).select(interval("y", "mae")).item()
    {'lower': 2.0, 'upper': 3.0}
    """
    loss = catalogue.loss(loss, **params)
    if loss.definition.on_labels or isinstance(loss, Convex):
        raise ValueError(f"{loss.name}: has no interval; only the built-in numeric losses do")
    return _verb(Verb.INTERVAL, loss, y, weight=weight)


def score(
    y: Input,
    loss: LossLike,
    pred: Input | None = None,
    *,
    offset: Input | None = None,
    weight: Input | None = None,
    **params: Unpack[Params],
) -> pl.Expr:
    """The loss of `pred`; without it, the loss of the best constant.

    With `offset`, the best constant is the best `intercept` on top of it. `pred` is always a whole
    prediction.

    >>> df = pl.DataFrame({"y": [1, 2, 6], "model": [1, 2, 3]})
    >>> df.select(score("y", "mae"), model=score("y", "mae", pred="model")).row(0)
    (1.6666666666666667, 1.0)
    """
    loss = catalogue.loss(loss, **params)
    return _verb(Verb.SCORE, loss, y, pred=pred, offset=offset, weight=weight)


def skill(
    y: Input,
    loss: LossLike,
    pred: Input,
    *,
    baseline: Input | None = None,
    offset: Input | None = None,
    weight: Input | None = None,
    **params: Unpack[Params],
) -> pl.Expr:
    """1 - score(pred) / score(baseline): 1 is perfect, and 0 is no better than the baseline.

    The baseline defaults to the group's best constant, so "mse" gives R²; with `offset`, to the
    best `intercept` on top of it. The result is null where the baseline's score is 0 or infinite.

    >>> df = pl.DataFrame({"y": [1, 2, 5], "model": [1, 2, 3]})
    >>> df.select(skill("y", "mae", pred="model")).item()
    0.5
    """
    loss = catalogue.loss(loss, **params)
    if pred is None:
        raise loss.error("skill needs pred", None)
    return _verb(Verb.SKILL, loss, y, pred=pred, baseline=baseline, offset=offset, weight=weight)


def intercept(
    y: Input,
    loss: LossLike,
    *,
    offset: Input | None = None,
    weight: Input | None = None,
    **params: Unpack[Params],
) -> pl.Expr:
    """The best term to add to each row's raw `offset`, on the scale of the loss's link.

    Without an offset it is the ideal start of a boosted model; with one, the ideal leaf.

    >>> df = pl.DataFrame({"y": [3, 5, 10], "so_far": [1, 2, 3]})
    >>> df.select(intercept("y", "mae", offset="so_far")).item()
    3.0
    """
    loss = catalogue.loss(loss, **params)
    if offset is None:
        checks.check_link(loss, "intercept", offset=False)
    return _verb(Verb.INTERCEPT, loss, y, offset=offset, weight=weight)


def _verb(verb: Verb, loss: Loss | list[Loss], y: Input, **others: Input | None) -> pl.Expr:
    """The expression is built only once Polars knows the columns' types."""
    if others.get("offset") is not None and isinstance(loss, Loss):
        checks.check_link(loss, "intercept or offset", offset=True)
    given = {"y": y} | {role: value for role, value in others.items() if value is not None}
    inputs = [
        pl.col(x) if isinstance(x, str) else x if isinstance(x, pl.Expr) else pl.lit(x)
        for x in given.values()
    ]
    return pl.pipe_with_dtype(inputs, partial(_aggregate, verb, loss, [*given]))


def _aggregate(verb: Verb, loss: Loss | list[Loss], roles: list[str], typed: _Typed) -> pl.Expr:
    """One value per group, or a list of them for a list of losses, from an input for each role.

    Each input stands in the expression once, so that one which draws random numbers does so once.
    Why means do not use Polars' own sums: see docs/architecture.md.
    """
    (columns, types), first = zip(*typed, strict=True), loss[0] if isinstance(loss, list) else loss
    checks.check_types(first, dict(zip(roles, types, strict=True)))
    # As lists, all groups reach Python in one elementwise call.
    lists, run = [column.implode() for column in columns], partial(batch.run, verb, loss, roles)
    dtype = batch.result_type(verb, loss, types[0])
    result = pl.map_batches(lists, run, dtype, is_elementwise=True)
    name = columns[0].meta.output_name(raise_if_undetermined=False)  # pl.element() has none
    return result if name is None else result.alias(name)
