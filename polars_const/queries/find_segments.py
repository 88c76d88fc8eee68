"""Where a model is off, and by how much: the leaves that it lacks."""

import math
from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Unpack

import numpy as np
import polars as pl

from polars_const import catalogue
from polars_const.catalogue import Loss, LossLike, Params
from polars_const.groups import temporal
from polars_const.groups.keys import Keys
from polars_const.per_group import checks, numeric
from polars_const.segments.corrections import ALL_ROWS, Predictions, Segment, most_valuable_first
from polars_const.segments.factors import Factor, combinations_of, factor_of
from polars_const.segments.search import find_cells
from polars_const.tables import candidates
from polars_const.tables.bins import Bins
from polars_const.tables.frames import Data, pick
from polars_const.tables.rows import By, Key, Names, Rows, listed_keys, listed_names, read

MAX_DEPTH = 3
MAX_COMBINATIONS = 5000  # each is a pass over the rows; 31 keys make just under this at depth 3
MAX_SCANNED_ROWS = 10_000_000  # the search holds up to about 350 bytes for each row

SCHEMA = {
    "sql": pl.String,
    "rows": pl.Int64,
    "weight": pl.Float64,
    "actual": pl.Float64,
    "predicted": pl.Float64,
    "correction": pl.Float64,
    "gain": pl.Float64,
}


def find_segments(
    data: Data,
    y: str,
    loss: LossLike,
    keys: By,
    *,
    pred: str | None = None,
    weight: str | None = None,
    cluster: Names = None,
    depth: int = 3,
    top: int = 10,
    **params: Unpack[Params],
) -> pl.DataFrame:
    """The segments in which one constant correction would help a model by more than chance allows.

    Each correction is applied before the next segment is sought, so one cause is listed once. A
    bias that all rows share is not listed. A model that is right gets a row at most 5% of the time.

    Args:
        data: A Polars frame or scan, a pandas or Arrow table, or a DuckDB relation.
        y: The target column.
        loss: A loss that has a link, and whose score adds up over the rows.
        keys: The columns that may define a segment, or `const.bins`. A number or a time with more
            than 20 values is cut into 10 bins. Whole numbers and times are also tried as they are.
        pred: The column of the model's predictions. Without it, the model is the global constant.
        weight: A column of weights.
        cluster: The columns that mark rows whose errors go together, such as the day.
        depth: The most keys that define one segment: 1, 2 or 3.
        top: The most segments to list.
        **params: The parameters of the loss.

    Returns:
        A row for each segment, the most valuable first. `sql` is the condition that selects its
        rows, in DuckDB and through `pl.sql_expr`. `rows` and `weight` are its size, and `actual`
        and `predicted` are the weighted means of the target and of the model. `correction` is the
        segment's best intercept on the link scale, on top of the model and the corrections above
        it. `gain` is the share of the model's score that this correction removes.

    >>> row = pl.int_range(1200)
    >>> data = pl.select(shop=row % 4, day=row % 5, model=20.0, noise=row % 7 - 3)
    >>> busy = (pl.col("shop") == 2) & (pl.col("day") == 0)
    >>> data = data.with_columns(sales=pl.col("model") + pl.col("noise") + 5 * busy)
    >>> found = find_segments(data, "sales", "mae", ["shop", "day"], pred="model")
    >>> found.select("sql", "rows", "correction").rows()
    [('"shop" = 2 AND "day" = 0', 60, 5.0)]
    """
    loss = catalogue.loss(loss, **params)
    listed = listed_keys("keys", keys)
    cluster_names = listed_names("cluster", cluster)
    _check_loss(loss)
    _check_size(data, listed, depth=depth, top=top)
    types = _checked_types(data, loss, y=y, pred=pred, keys=listed)

    columns = [form for key in listed for form in _forms_to_read(key, types[str(key)])]
    to_offset = None if pred is None else partial(candidates.as_offsets, loss)
    to_read = [*columns, *cluster_names]
    rows = read(data, y, [loss], weight=weight, offset=pred, keys=to_read, to_offset=to_offset)
    if not len(rows.counted):
        return pl.DataFrame(schema=SCHEMA)

    with np.errstate(all="ignore"):
        model = _predictions(loss, rows)
        combinations = combinations_of(_factors(rows, listed, types), depth)
        cells = find_cells(model, combinations, clusters=_clusters(rows, cluster_names), top=top)
        segments = most_valuable_first(model, cells)
        return pl.DataFrame([_described(model, segment) for segment in segments], SCHEMA)


def _check_loss(loss: Loss) -> None:
    checks.check_link(loss, "corrections for segments", offset=False)
    if loss.definition.on_labels:
        raise ValueError(
            f"{loss.name}: a correction is one number, so search one class at a time with log_loss"
        )
    definition = numeric.defined(loss)
    if definition.slope is None or definition.solver.trims:
        raise ValueError(
            f"{loss}: its score depends on which rows are the most extreme, so it cannot be "
            "divided among segments; search with a loss such as mae, huber or mse"
        )


def _check_size(data: Data, keys: Sequence[Key], *, depth: int, top: int) -> None:
    """Refuse a search that is empty, or that would take too much time or memory."""
    if not keys:
        raise ValueError("find_segments needs at least one key")
    if not (isinstance(depth, Integral) and 1 <= depth <= MAX_DEPTH):
        raise ValueError(f"depth must be 1, 2 or 3, got {depth!r}")
    if not (isinstance(top, Integral) and top >= 1):
        raise ValueError(f"top must be a whole number of at least 1, got {top!r}")
    count = sum(math.comb(len(keys), size) for size in range(1, depth + 1))
    if count > MAX_COMBINATIONS:
        raise ValueError(
            f"{len(keys)} keys make {count:,} combinations at depth {depth}, and the limit is "
            f"{MAX_COMBINATIONS:,}; give a lower depth or fewer keys (rank_keys can choose them)"
        )
    if isinstance(data, pl.LazyFrame):
        height = data.head(MAX_SCANNED_ROWS + 1).select(pl.len()).collect().item()
        if height > MAX_SCANNED_ROWS:
            raise ValueError(
                f"the search holds its rows in memory, so it takes a scan of up to "
                f"{MAX_SCANNED_ROWS:,} rows; pass a sample, or collect the columns first"
            )


def _checked_types(
    data: Data, loss: Loss, *, y: str, pred: str | None, keys: Sequence[Key]
) -> pl.Schema:
    """The type of each key's column, once the target, the model and the keys are seen to fit."""
    names = [str(key) for key in keys]
    if y in names:
        raise ValueError(f"the target {y!r} cannot be a key: its high and low rows are always off")
    if pred == y:
        raise ValueError(f"pred must be the model's predictions, got the target {y!r}")
    roles = {"y": y} if pred is None else {"y": y, "pred": pred}
    role_types = pick(data, roles).collect_schema()
    checks.check_types(loss, role_types)
    if temporal.kind(role_types["y"]):
        raise loss.error("to find segments, y must be a number, such as seconds", role_types["y"])
    types = pick(data, {name: name for name in names}).collect_schema()
    for name, dtype in types.items():
        if dtype.is_nested() or dtype == pl.Float16:
            raise ValueError(f"SQL cannot compare the key {name!r} of type {dtype}; cast it first")
    return types


def _forms_to_read(key: Key, dtype: pl.DataType) -> list[Key]:
    """The forms of a candidate. The conditions of bins are written from their column's values."""
    if isinstance(key, Bins):
        return [key, *candidates.forms_to_read(key.column, dtype)]
    return candidates.forms_to_read(key, dtype)


def _predictions(loss: Loss, rows: Rows) -> Predictions:
    """The model's raw predictions of the rows that count: its offsets, or the global constant."""
    counted = rows.counted
    not_finite = counted.y[~np.isfinite(counted.y)]
    if len(not_finite):
        raise loss.error("to find segments, y must be finite or null", not_finite[0])
    if counted.offset is not None:
        return Predictions(loss=loss, y=counted.y, weight=counted.w, raw=counted.offset)
    constant = Predictions(loss=loss, y=counted.y, weight=counted.w, raw=np.zeros(len(counted)))
    constant.correct(ALL_ROWS, constant.best_correction(ALL_ROWS))
    return constant


def _factors(rows: Rows, keys: Sequence[Key], types: pl.Schema) -> list[Factor]:
    factors = []
    for key in keys:
        dtype = types[str(key)]
        for form in candidates.forms_to_try(key, dtype, rows):
            factors.append(factor_of(form, dtype, rows))
    return factors


def _clusters(rows: Rows, names: Sequence[str]) -> Keys | None:
    return rows.keys(names).only(rows.used) if names else None


def _described(model: Predictions, segment: Segment) -> dict[str, object]:
    """A segment's row of the result."""
    rows = segment.rows
    weight = model.total(rows, np.ones(len(rows)))
    predicted = numeric.link_of(model.loss).inverse(model.raw[rows])
    return {
        "sql": segment.cell.sql(),
        "rows": len(rows),
        "weight": weight,
        "actual": model.total(rows, model.y[rows]) / weight,
        "predicted": model.total(rows, predicted) / weight,
        "correction": segment.correction,
        "gain": segment.gain,
    }
