"""The verbs, as Polars expressions. Each keeps the name of `y`.

`rolling_best` gives a value for each row. The others are aggregates, with a value for each group.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from functools import partial
from typing import TypeAlias, Unpack

import polars as pl

from polars_const import catalogue
from polars_const.catalogue import Convex, Loss, LossLike, Params
from polars_const.per_group import batch, checks, rolling
from polars_const.per_group.batch import Verb
from polars_const.per_group.trailing import Closed, WindowSize, trailing

# A column name, an expression, or one value for every row.
Input: TypeAlias = str | pl.Expr | float | date | timedelta
# An input's role is the name of its argument, such as "y" or "weight".
_ColumnsByRole: TypeAlias = dict[str, pl.Expr]
_TypesByRole: TypeAlias = dict[str, pl.DataType]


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
    return _aggregate(Verb.BEST, _loss_or_levels(loss, params), y, weight=weight)


def rolling_best(
    y: Input,
    loss: LossLike,
    window_size: WindowSize,
    *,
    by: str | pl.Expr | None = None,
    closed: Closed = "right",
    min_samples: int = 1,
    weight: Input | None = None,
    **params: Unpack[Params],
) -> pl.Expr:
    """For each row, the `best` constant of its trailing window. Use `.over()` for groups.

    Args:
        y: The target. Rows where it or the weight is null are skipped, but keep their place.
        loss: A name from `const.losses()`, or a loss from `const.loss` or `const.convex`.
        window_size: A number of rows. With `by`, a duration such as "90d" or a `timedelta`; or a
            number of steps, if `by` holds integers.
        by: A column of dates, datetimes or integers, in any order. A row where it is null is in
            no window, and gives null.
        closed: Which ends of the window are in it. "left" leaves out the row itself, and with `by`
            all rows of its time, so that the constant is a forecast.
        min_samples: A window with fewer rows gives null. Skipped rows and rows of weight 0 do not
            count.
        weight: Row weights. Whole numbers act like repeated rows.
        params: The loss's parameters, such as `q` or `delta`. A list of `q` gives a list.

    >>> df = pl.DataFrame({"y": [1, 9, 2, 4], "day": [1, 2, 3, 7]})
    >>> df.select(rolling_best("y", "mae", 3))["y"].to_list()
    [1.0, 5.0, 2.0, 4.0]
    >>> df.select(rolling_best("y", "mse", 3, by="day", closed="left"))["y"].to_list()
    [None, 1.0, 5.0, None]
    """
    losses = _loss_or_levels(loss, params)
    window = trailing(window_size, timed=by is not None, closed=closed, min_samples=min_samples)

    def build(columns: _ColumnsByRole, types: _TypesByRole) -> pl.Expr:
        if by is not None:
            window.check_time_type(types.pop("by"))
        checks.check_types(_first(losses), types)
        constant_type = batch.result_type(Verb.BEST, losses, types["y"])
        answer = partial(rolling.run, losses, window, list(columns))
        lists = _for_all_groups(answer, columns, pl.List(constant_type))
        return lists.explode(empty_as_null=False, keep_nulls=False)

    return _once_typed(build, y, {"weight": weight, "by": by})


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
    return _aggregate(Verb.INTERVAL, loss, y, weight=weight)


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
    return _aggregate(Verb.SCORE, loss, y, pred=pred, offset=offset, weight=weight)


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
    return _aggregate(
        Verb.SKILL, loss, y, pred=pred, baseline=baseline, offset=offset, weight=weight
    )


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
    return _aggregate(Verb.INTERCEPT, loss, y, offset=offset, weight=weight)


def _loss_or_levels(loss: LossLike, params: Params) -> Loss | list[Loss]:
    """The loss with its parameters. For a list of `q`, a list with a loss for each level."""
    levels = catalogue.levels(loss, params)
    if levels is None:
        return catalogue.loss(loss, **params)
    return levels


def _first(loss: Loss | list[Loss]) -> Loss:
    """The loss, or the first level of a list. All levels accept the same columns."""
    return loss[0] if isinstance(loss, list) else loss


def _aggregate(verb: Verb, loss: Loss | list[Loss], y: Input, **others: Input | None) -> pl.Expr:
    """The expression for a verb with one value per group, or a list of them for a list of losses.

    Why means do not use Polars' own sums: see docs/architecture.md.
    """
    if others.get("offset") is not None:
        checks.check_link(_first(loss), "intercept or offset", offset=True)

    def build(columns: _ColumnsByRole, types: _TypesByRole) -> pl.Expr:
        checks.check_types(_first(loss), types)
        answer = partial(batch.run, verb, loss, list(columns))
        return _for_all_groups(answer, columns, batch.result_type(verb, loss, types["y"]))

    return _once_typed(build, y, others)


def _once_typed(
    build: Callable[[_ColumnsByRole, _TypesByRole], pl.Expr],
    y: Input,
    others: Mapping[str, Input | None],
) -> pl.Expr:
    """The expression that `build` gives once Polars knows the inputs' types, named after `y`."""
    inputs = {"y": _expression(y)}
    for role, value in others.items():
        if value is not None:
            inputs[role] = _expression(value)

    def with_types(typed: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        by_role = dict(zip(inputs, typed, strict=True))
        columns = {role: column for role, (column, _) in by_role.items()}
        types = {role: dtype for role, (_, dtype) in by_role.items()}
        result = build(columns, types)
        name = columns["y"].meta.output_name(raise_if_undetermined=False)  # pl.element() has none
        return result if name is None else result.alias(name)

    return pl.pipe_with_dtype(list(inputs.values()), with_types)


def _expression(value: Input) -> pl.Expr:
    """Text is a column's name. Any other plain value is the same for every row."""
    if isinstance(value, pl.Expr):
        return value
    if isinstance(value, str):
        return pl.col(value)
    return pl.lit(value)


def _for_all_groups(
    answer: Callable[[Sequence[pl.Series]], pl.Series], columns: _ColumnsByRole, dtype: pl.DataType
) -> pl.Expr:
    """One Python call for all groups. `answer` gets each column as a list for each group.

    Each input stands in the expression once, so that one which draws random numbers does so once.
    """
    lists = [column.implode() for column in columns.values()]
    return pl.map_batches(lists, answer, dtype, is_elementwise=True)
