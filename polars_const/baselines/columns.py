"""The user's columns under our own names, so that the two can never collide.

Rows have a target `y`, a weight `w` if there is one, and keys `by0`, `by1` and so on. A row to
skip stays in place, with a null `y` and a `w` of 0.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

import polars as pl

from polars_const.baselines.rows import Rows
from polars_const.catalogue import Loss
from polars_const.frames import Data, pick
from polars_const.verbs import score

Names: TypeAlias = str | Sequence[str] | None


def named(prefix: str, names: Names) -> dict[str, str]:
    """Our name for each of the user's."""
    listed = [*names] if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if names is not None and not all(isinstance(name, str) for name in listed):
        raise ValueError(f"{prefix} must be column names, got {names!r}")
    return {
        f"{prefix}{i}": name for i, name in enumerate(dict.fromkeys(listed)) if name is not None
    }


def read(
    data: Data, loss: Loss, columns: Mapping[str, str | None], preds: Collection[str] = ()
) -> Rows:
    """Take the columns that are not None. A null in one of `preds` skips the row."""
    frame = pick(data, {ours: name for ours, name in columns.items() if name is not None})
    weight = weight_of(frame)
    # The verbs refuse a wrong type in their own words: let them, before any work or any cast.
    for pred in (None, *preds):
        frame.clear().select(score("y", loss, pred=pred, weight=weight)).collect()
    kept = [_present(name, frame.collect_schema()[name]) for name in preds]
    if weight:
        frame = frame.with_columns(pl.col("w").cast(pl.Float64))
        kept.append(pl.col("w") != 0)
    if kept:
        frame = frame.with_columns(pl.when(kept).then("y"))
    if weight:
        frame = frame.with_columns(pl.when(pl.col("y").is_not_null()).then("w").otherwise(0.0))
    return as_rows(data, frame)


def _present(name: str, dtype: pl.DataType) -> pl.Expr:
    """Where a prediction is not null; class probabilities must all be there."""
    pred = pl.col(name)
    if isinstance(dtype, pl.Struct):
        return pl.all_horizontal(pred.struct[i].is_not_null() for i in range(len(dtype.fields)))
    if isinstance(dtype, pl.Map):
        return pred.map.values().list.drop_nulls().list.len() == pred.map.len()
    return pred.is_not_null()


def as_rows(data: Data, frame: pl.LazyFrame) -> Rows:
    """The rows of a query on `data`. Only a lazy frame can be larger than memory."""
    return Rows.scanned(frame) if isinstance(data, pl.LazyFrame) else Rows.held(frame.collect())


def weight_of(frame: pl.LazyFrame) -> str | None:
    return "w" if "w" in frame.collect_schema() else None


def sizes(frame: pl.LazyFrame) -> tuple[pl.Expr, pl.Expr]:
    """Aggregates for the number of rows used and for their weight, also of summarised rows."""
    rows = pl.col("rows").sum() if "rows" in frame.collect_schema() else pl.col("y").count()
    weight = pl.col("w").sum() if weight_of(frame) else rows.cast(pl.Float64)
    return rows.cast(pl.Int64).alias("rows"), weight.alias("weight")


def restored(table: pl.DataFrame, keys: Mapping[str, str]) -> pl.DataFrame:
    """Give the keys their names back, with the suffix `_key` where ours is in the way."""
    ours = set(table.columns) - set(keys)
    names: dict[str, str] = {}
    for key, name in keys.items():
        while name in ours or (name != keys[key] and name in [*keys.values(), *names.values()]):
            name += "_key"
        names[key] = name
    return pl.DataFrame([column.alias(names.get(column.name, column.name)) for column in table])
