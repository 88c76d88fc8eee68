"""Shrink the rows of a group to a few weighted ones that have the same best constant.

A mean stands for its rows; so do the two extremes for a midrange, and one row for each label. The
summary also ranks any constants as the rows do, so the prior can be chosen on it.
"""

from collections.abc import Sequence

import polars as pl

from polars_const.baselines.columns import sizes, weight_of
from polars_const.baselines.rows import Rows, aggregate
from polars_const.catalogue import Loss
from polars_const.solvers.means import Mean, Range
from polars_const.verbs import best


def by_mean(loss: Loss) -> bool:
    return isinstance(loss.definition.solver, Mean)


def summarise(rows: Rows, loss: Loss, keys: Sequence[str]) -> Rows:
    """A summary of each group in memory, or the rows themselves if the loss needs them all."""
    # A mean of times is rounded to a tick, and one of rows that are read only once saves nothing.
    mean = (
        by_mean(loss) and not rows.schema["y"].is_temporal() and (rows.count > 1 or "fold" in keys)
    )
    if not (mean or loss.definition.on_labels or isinstance(loss.definition.solver, Range)):
        return rows

    def shrink(batch: pl.LazyFrame) -> pl.LazyFrame:
        count, weight = sizes(batch)
        if mean:
            centre = best("y", loss, weight=weight_of(batch))
            return aggregate(batch, keys, centre, weight.alias("w"), count)
        if loss.definition.on_labels:
            return aggregate(batch, [*keys, "y"], _unless_negative(batch, weight), count)
        ends = pl.col("y").min().alias("low"), pl.col("y").nan_max().alias("high")
        both = aggregate(batch, keys, *ends, _unless_negative(batch, weight / 2), count)
        both = both.collect().lazy()
        low = both.select(*keys, "w", "rows", y="low")
        return pl.concat([low, both.select(*keys, "w", pl.col("rows") * 0, y="high")])

    return Rows.held(rows.reduce(shrink, shrink, "Summarising"))


def _unless_negative(batch: pl.LazyFrame, total: pl.Expr) -> pl.Expr:
    """A sum would hide a negative weight: pass it on, for the verbs to refuse."""
    least = pl.col("w").min()
    return (pl.when(least < 0).then(least).otherwise(total) if weight_of(batch) else total).alias(
        "w"
    )
