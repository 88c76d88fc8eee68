"""The best constant and its score for each group, from one grouping."""

import json
from collections.abc import Sequence
from typing import Unpack

import numpy as np
import polars as pl

from polars_const.baselines.unblended import optima_by
from polars_const.catalogue import Params
from polars_const.catalogue.lists import Losses, listed_losses
from polars_const.groups.columns import spilling
from polars_const.groups.keys import key_names
from polars_const.tables.frames import Data, is_spark, with_key_names
from polars_const.tables.rows import By, listed_keys, read


def best_by(
    data: Data,
    y: str,
    loss: Losses,
    *,
    by: By = None,
    weight: str | None = None,
    **params: Unpack[Params],
) -> pl.DataFrame:
    """The best constant of each group and its score, for one loss or several, from one grouping.

    Gives the keys, `loss`, `rows`, `weight`, `best` and `score`, in key order. If the losses'
    constants are of types that no number can hold, `best` is text.

    Args:
        data: A Polars frame or scan, a pandas, Arrow or Spark table, or a DuckDB relation.
        y: The target column.
        loss: A loss or a list of them. A list of `q` gives a loss for each level.
        by: The key columns, or `const.bins`.
        weight: A column of weights.

    >>> data = pl.DataFrame({"shop": ["a", "a", "a", "b"], "sales": [1, 2, 9, 5]})
    >>> best_by(data, "sales", ["mae", "mse"], by="shop").select("shop", "loss", "best").rows()
    [('a', 'mae', 2.0), ('a', 'mse', 4.0), ('b', 'mae', 5.0), ('b', 'mse', 5.0)]
    """
    losses, names = listed_losses(loss, params), listed_keys("by", by)
    if is_spark(data):
        from polars_const.spark import fitting

        return fitting.best_by(data, y, losses, names, weight)
    with spilling(isinstance(data, pl.LazyFrame)):
        rows = read(data, y, losses, weight, None, names)
        keys = rows.keys(names)
        sizes, found = optima_by(rows, keys, losses)
    best, scores = zip(*found, strict=True)
    groups = pl.DataFrame([*keys.columns(), *sizes])
    each = zip(map(str, losses), _alike(best), scores, strict=True)
    table = pl.concat(groups.with_columns(loss=pl.lit(x), best=c, score=s) for x, c, s in each)
    if len(losses) > 1:  # the rows come loss by loss, and are shown group by group
        table = table.rechunk()[np.arange(len(table)).reshape(len(losses), -1).T.ravel()]
    shown = key_names(names)
    return with_key_names(table.select(*shown, "loss", "rows", "weight", "best", "score"), shown)


def _alike(columns: Sequence[pl.Series]) -> Sequence[pl.Series]:
    """The constants of several losses in one type: their own, or else floats, or else text."""
    types = {column.dtype for column in columns}
    if len(types) == 1:
        return columns
    if all(dtype.is_numeric() or dtype == pl.Boolean for dtype in types):
        return [column.cast(pl.Float64) for column in columns]
    return [pl.Series([*map(_text, column)], dtype=pl.String) for column in columns]


def _text(value: object) -> str | None:
    if isinstance(value, dict):
        return json.dumps({str(label): share for label, share in value.items()})
    return None if value is None else str(value)
