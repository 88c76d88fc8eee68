"""The best constant and its score for each group, from one grouping."""

import json
from collections.abc import Iterable, Sequence
from typing import TypeAlias, Unpack

import numpy as np
import polars as pl

from polars_const import catalogue
from polars_const.answers.batch import Verb, result_type, with_nulls
from polars_const.answers.optima import Optima
from polars_const.baselines.inputs.rows import By, Rows, listed_keys, only, read
from polars_const.catalogue import Loss, LossLike, Params
from polars_const.frames import Data, is_spark, with_key_names
from polars_const.groups.columns import expanded, looked_up, spilling, stored
from polars_const.groups.keys import Keys, key_names
from polars_const.groups.scattered import grouped, sizes_of

Losses: TypeAlias = LossLike | Sequence[LossLike]


def listed_losses(given: Losses, params: Params) -> list[Loss]:
    """One loss or several. Among several, a keyword goes to each name that takes it."""
    if not isinstance(given, Iterable) or isinstance(given, str):
        return catalogue.levels(given, params) or [catalogue.loss(given, **params)]
    if not (names := [*given]):
        raise ValueError("give at least one loss")
    taken = [catalogue.taken_by(name, params) for name in names]
    for key, value in params.items():
        if value is not None and not any(key in own for own in taken):
            raise ValueError(f"none of the losses takes the parameter {key}")
    each = (listed_losses(name, own) for name, own in zip(names, taken, strict=True))
    return [*dict.fromkeys(loss for losses in each for loss in losses)]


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


def optima_by(
    rows: Rows, keys: Keys, losses: Sequence[Loss]
) -> tuple[pl.DataFrame, list[tuple[pl.Series, pl.Series]]]:
    """By group of `keys`: a table of `rows` and `weight`, and each loss's constants and scores.

    If the rows have offsets, the constants are intercepts. A group with no rows that count gets
    null for both.
    """
    counted, codes = rows.counted, only(rows.used, keys.codes)
    filled = np.full(keys.count, len(codes) > 0)
    may_be_empty = rows.used is not None and keys.count > 1
    if may_be_empty and not (filled := sizes_of(codes, keys.count) > 0).all():
        codes = stored(looked_up(np.cumsum(filled, dtype=np.uint32) - 1, codes))
    y = counted.labels.codes if counted.labels and counted.numbers is None else counted.numbers
    assert y is not None
    groups = grouped(codes, int(filled.sum()), y, counted.w, counted.offset)
    optima = Optima(groups, counted.dtype, counted.labels)
    if filled.any():
        found = optima.of(losses)
    else:
        types = (result_type(Verb.BEST, loss, counted.dtype) for loss in losses)
        found = [(pl.Series(dtype=dtype), np.empty(0)) for dtype in types]
    sizes = {"rows": optima.solved.sizes, "weight": optima.solved.total}
    table = pl.DataFrame({name: expanded(x, filled, 0) for name, x in sizes.items()})
    return table, [(with_nulls(c, filled), with_nulls(pl.Series(x), filled)) for c, x in found]
