"""The best constant and its score for each group, from one grouping."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Unpack

import numpy as np
import polars as pl

from polars_const.baselines.unblended import optima_by
from polars_const.catalogue import Loss, Params
from polars_const.catalogue.lists import Losses, listed_losses
from polars_const.groups import temporal
from polars_const.groups.columns import spilling
from polars_const.groups.keys import Keys, key_names
from polars_const.groups.scattered import grouped
from polars_const.per_group import numeric
from polars_const.per_group.batch import with_nulls
from polars_const.per_group.confidence import check_confidence, confidence_interval
from polars_const.per_group.optima import Optima
from polars_const.tables.frames import Data, is_spark, with_key_names
from polars_const.tables.rows import By, Key, Rows, listed_keys, only, read

ENDS = "lower", "upper"


def best_by(
    data: Data,
    y: str,
    loss: Losses,
    *,
    by: By = None,
    weight: str | None = None,
    confidence: float | None = None,
    **params: Unpack[Params],
) -> pl.DataFrame:
    """The best constant of each group and its score, for one loss or several, from one grouping.

    Args:
        data: A Polars frame or scan, a pandas, Arrow or Spark table, or a DuckDB relation.
        y: The target column.
        loss: A loss or a list of them. A list of `q` gives a loss for each level.
        by: The key columns, or `const.bins`.
        weight: A column of weights.
        confidence: A level such as 0.95, which adds a confidence interval for each constant.
        **params: The parameters of the losses.

    Returns:
        The keys, `loss`, `rows`, `weight`, `best` and `score`, in key order. If the losses'
        constants are of types that no number can hold, `best` is text. With `confidence`, `lower`
        and `upper` follow. An end may be infinite. Both are null where no interval can be trusted,
        such as for a mean of fewer than 30 rows.

    >>> data = pl.DataFrame({"shop": ["a", "a", "a", "b"], "sales": [1, 2, 9, 5]})
    >>> best_by(data, "sales", ["mae", "mse"], by="shop").select("shop", "loss", "best").rows()
    [('a', 'mae', 2.0), ('a', 'mse', 4.0), ('b', 'mae', 5.0), ('b', 'mse', 5.0)]
    >>> days = pl.DataFrame({"sales": range(1, 100)})
    >>> best_by(days, "sales", "mae", confidence=0.95).select("lower", "best", "upper").row(0)
    (40.0, 50.0, 60.0)
    """
    losses = listed_losses(loss, params)
    keys = listed_keys("by", by)
    if confidence is not None:
        check_confidence(confidence)
    solve = partial(_solve, y=y, losses=losses, weight=weight, confidence=confidence)
    if is_spark(data):
        from polars_const.spark import fitting

        return fitting.best_by(data, solve, y=y, losses=losses, keys=keys, weight=weight)
    return solve(data, by=keys)


def _solve(
    data: Data,
    *,
    y: str,
    losses: Sequence[Loss],
    by: Sequence[Key],
    weight: str | None,
    confidence: float | None,
) -> pl.DataFrame:
    """`best_by` on one machine, for a table that holds whole groups."""
    with spilling(isinstance(data, pl.LazyFrame)):
        rows = read(data, y, losses, weight=weight, keys=by)
        groups = rows.keys(by)
        tables = _constants(rows, groups, losses)
        if confidence is not None:
            intervals = _intervals(rows, groups, losses, confidence)
            tables = [table.hstack(ends) for table, ends in zip(tables, intervals, strict=True)]
    return with_key_names(_group_by_group(tables), key_names(by))


def _constants(rows: Rows, groups: Keys, losses: Sequence[Loss]) -> list[pl.DataFrame]:
    """For each loss, a table with the keys, the size, the constant and the score of each group."""
    sizes, optima = optima_by(rows, groups, losses)
    constants, scores = zip(*optima, strict=True)
    described = pl.DataFrame([*groups.columns(), *sizes])
    keys = pl.exclude(sizes.columns)
    tables = []
    for loss, best, score in zip(losses, _of_one_type(constants), scores, strict=True):
        name = pl.lit(str(loss)).alias("loss")
        tables.append(described.select(keys, name, "rows", "weight", best=best, score=score))
    return tables


def _intervals(
    rows: Rows, groups: Keys, losses: Sequence[Loss], confidence: float
) -> list[pl.DataFrame]:
    """For each loss, a table with the ends of each group's confidence interval."""
    counted = rows.counted
    has_times = counted.timed and counted.numbers is not None
    dtype = temporal.constant_type(counted.dtype) if has_times else pl.Float64()
    unknown = pl.DataFrame(schema=dict.fromkeys(ENDS, dtype)).clear(groups.count)
    if counted.numbers is None or not len(counted):
        return [unknown] * len(losses)
    scattered = grouped(only(rows.used, groups.codes), groups.count, counted.numbers, counted.w)
    has_rows = scattered.sizes > 0
    optima = Optima(scattered.in_runs(), counted.dtype)
    runs = optima.numbers.in_runs()

    def table(loss: Loss) -> pl.DataFrame:
        interval = confidence_interval(loss, runs, numeric.best(loss, runs), confidence)
        columns = {}
        for name, end in zip(ENDS, interval, strict=True):
            if has_times:  # no time is infinite, so an open end is null
                values = optima.constants(np.where(np.isinf(end), np.nan, end))
            else:
                values = pl.Series(end, nan_to_null=True)
            columns[name] = with_nulls(values, has_rows)
        return pl.DataFrame(columns)

    return [unknown if loss.definition.on_labels else table(loss) for loss in losses]


def _group_by_group(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The tables of several losses as one, in which the rows of a group lie together."""
    if len(tables) == 1:
        return tables[0]
    stacked = pl.concat(tables, rechunk=True)
    by_loss_and_group = np.arange(len(stacked)).reshape(len(tables), -1)
    return stacked[by_loss_and_group.T.ravel()]


def _of_one_type(columns: Sequence[pl.Series]) -> Sequence[pl.Series]:
    """The constants of several losses in one type: their own, or else floats, or else text."""
    types = {column.dtype for column in columns}
    if len(types) == 1:
        return columns
    if all(dtype.is_numeric() or dtype == pl.Boolean for dtype in types):
        return [column.cast(pl.Float64) for column in columns]
    return [pl.Series(map(_as_text, column), dtype=pl.String) for column in columns]


def _as_text(constant: object) -> str | None:
    if isinstance(constant, dict):
        return json.dumps({str(label): share for label, share in constant.items()})
    return None if constant is None else str(constant)
