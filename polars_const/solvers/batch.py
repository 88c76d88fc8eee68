"""From Polars' lists to the rows that count, and from a result per group back to Polars."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import and_

import numpy as np
import polars as pl

from polars_const.catalogue import AMOUNT, Loss
from polars_const.solvers.groups import Array, Groups, offsets_of


@dataclass(frozen=True)
class Batch:
    """The rows that count, one group after another: no nulls, zero weights or empty groups."""

    columns: Mapping[str, pl.Series]
    offsets: Array

    @property
    def role(self) -> str | None:
        """The column that y is compared with, if any: `pred` before `baseline`."""
        return next((role for role in ("pred", "baseline", "offset") if role in self.columns), None)

    def groups(self, y: Array, c: Array | None = None) -> Groups:
        weight = self.columns.get("weight")
        return Groups(self.offsets, y, None if weight is None else weight.to_numpy(), c)


def solve(
    loss: Loss,
    lists: Mapping[str, pl.Series],
    solver: Callable[[Loss, Batch], pl.Series],
    dtype: pl.DataType,
) -> pl.Series:
    """Run a solver on columns that hold a list per group. Groups with no rows left give null."""
    columns, sizes = _flatten(loss, lists)
    masks = [present(column) for column in columns.values() if _may_lack(column)]
    masks = [mask for mask in masks if not mask.all()]
    weight = columns.get("weight")
    suspect = weight is not None and not _all_positive(weight)
    if weight is not None and suspect:
        masks.append(weight != 0)
    if masks:
        used = reduce(and_, masks)
        columns = {name: column.filter(used) for name, column in columns.items()}
        sizes[sizes > 0] = np.add.reduceat(used.to_numpy(), _runs(sizes)[:-1], dtype=np.int64)
    if suspect and not _all_positive(kept := columns["weight"]):
        bad = kept.filter((kept < 0) | ~kept.is_finite())
        raise loss.error(f"weights must be {AMOUNT}", bad[0])

    filled = sizes > 0
    if not filled.any():
        return pl.Series(dtype=dtype).clear(len(sizes))
    with np.errstate(all="ignore"):
        result = solver(loss, Batch(columns, _runs(sizes)))
    return _scatter(result, filled)


def skill(score: Callable[[Loss, Batch], pl.Series], loss: Loss, batch: Batch) -> pl.Series:
    """1 - score(pred) / score(baseline), on the same rows; null where that ratio says nothing."""
    others = {role: column for role, column in batch.columns.items() if role != "pred"}
    model = score(loss, batch).to_numpy()
    baseline = score(loss, Batch(others, batch.offsets)).to_numpy()
    undefined = ((baseline == 0) | np.isinf(baseline)) & ~np.isnan(model)
    return pl.Series(1 - model / baseline).set(pl.Series(undefined), None)


def solve_rows(loss: Loss, rows: pl.Series, row_loss: Callable[..., pl.Series]) -> pl.Series:
    """The loss of each row of a struct of y and pred; null where the row is skipped."""
    y, pred = rows.struct.unnest()
    used = present(y) & present(pred)
    if not used.any():
        return pl.Series(dtype=pl.Float64).clear(len(y))
    return _scatter(row_loss(loss, y.filter(used), pred.filter(used)), used.to_numpy())


def _scatter(values: pl.Series, filled: Array) -> pl.Series:
    """Put the values in the filled places, and null in the others."""
    if filled.all():
        return values
    return values.gather(pl.Series(np.cumsum(filled) - 1).set(pl.Series(~filled), None))


def present(column: pl.Series) -> pl.Series:
    """Where a column is not null. Class probabilities count only if they are all there."""
    if isinstance(column.dtype, pl.Struct):
        fields = (field.alias("field").is_not_null() for field in column.struct.unnest())
        return reduce(and_, fields, column.is_not_null())
    if isinstance(column.dtype, pl.Map):
        return (column.map.values().list.count_matches(None) == 0).fill_null(False)
    return column.is_not_null()


def _may_lack(column: pl.Series) -> bool:
    return column.has_nulls() or column.dtype.is_nested()


def _runs(sizes: Array) -> Array:
    return offsets_of(sizes[sizes > 0])


def _all_positive(weight: pl.Series) -> bool:
    values = weight.to_numpy()  # a null reads as NaN
    if not len(values):
        return True
    low, high = Groups(np.array([0, len(values)]), values).span
    return bool(low[0] > 0 and high[0] < np.inf)


def _flatten(loss: Loss, lists: Mapping[str, pl.Series]) -> tuple[dict[str, pl.Series], Array]:
    """Each column's values and the size of each group, with scalars given to every row."""
    lengths = {name: column.list.len().fill_null(0).to_numpy() for name, column in lists.items()}
    # A literal arrives as one list for all groups, and an aggregate as one value in each list.
    count = next((len(length) for length in lengths.values() if len(length) != 1), 1)
    sizes = next((length for length in lengths.values() if (length != 1).any()), lengths["y"])
    sizes = np.broadcast_to(sizes, count).astype(np.int64)

    columns = {}
    for name, column in lists.items():
        flat = column.explode(empty_as_null=False, keep_nulls=False)
        if len(column) == count and np.array_equal(lengths[name], sizes):
            columns[name] = flat
        elif len(column) == 1 and len(flat) == 1:
            columns[name] = flat.new_from_index(0, int(sizes.sum()))
        elif (lengths[name] == 1).all():
            columns[name] = flat.gather(np.repeat(np.arange(count, dtype=np.uint32), sizes))
        else:
            raise loss.error(
                f"{name} must have a value for each row of y", f"{len(flat)} for {sizes.sum()} rows"
            )
    return columns, sizes
