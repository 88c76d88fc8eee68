"""How far a ratio of two scores could be off by chance, and counts of the rows to be wary of.

By the delta method, a row moves the log of mean(a) / mean(b) by its share of the weight times
a / mean(a) - b / mean(b). These moves add up to 0, and the sum of their squares is the variance.
"""

import math
from collections.abc import Sequence

import polars as pl

from polars_const.baselines.rows import Rows, aggregate, join
from polars_const.baselines.scores import power, row_loss
from polars_const.catalogue import Loss


def noise(
    rows: Rows,
    loss: Loss,
    keys: Sequence[str],
    scores: pl.DataFrame,
    models: Sequence[str],
    baseline: str,
) -> pl.DataFrame:
    """Add to `scores` the counts, and for each model the relative standard error of its ratio."""
    p, preds, clustered = power(loss), [*models, baseline], "cluster" in rows.schema
    totals = scores.select(*keys, pl.col("weight", *preds).name.suffix(" total"))
    used, weight = pl.col("y").is_not_null(), pl.col("w") if "w" in rows.schema else 1
    counts = {
        "all_rows": pl.len(),
        "units": used.sum(),
        "fallback_rows": (pl.col("fallback") & used).sum(),
    }
    moves = {}
    for model in models:
        infinite = pl.col(model).is_infinite() | pl.col(baseline).is_infinite()
        counts[f"{model} infinite"] = infinite.sum()
        gap = _relative(model, loss) - _relative(baseline, loss)
        moves[f"{model} noise"] = gap * (weight / pl.col("weight total"))
    units = [*keys, "cluster"] if clustered else keys

    def summed(batch: pl.LazyFrame) -> pl.LazyFrame:
        losses = batch.with_columns(row_loss("y", loss, pred).alias(pred) for pred in preds)
        sums = [(move if clustered else move**2).sum().alias(name) for name, move in moves.items()]
        tallies = [count.cast(pl.Int64).alias(name) for name, count in counts.items()]
        return aggregate(join(losses, totals, keys), units, *tallies, *sums)

    def merged(parts: pl.LazyFrame) -> pl.LazyFrame:
        return aggregate(parts, units, pl.col(*counts, *moves).sum())

    found = rows.reduce(summed, merged, "Measuring noise").lazy()
    if clustered:
        found = found.with_columns(pl.col("units").sign(), pl.col(*moves) ** 2)
        found = aggregate(found, keys, pl.col(*counts, *moves).sum())
    n = pl.col("units")
    error = (pl.col(*moves) * n / (n - 1)).sqrt() / (p or 1)
    found = found.with_columns(pl.when((n > 1) & (p not in (None, math.inf))).then(error))
    return join(scores.lazy(), found.collect(), keys).collect()


def _relative(pred: str, loss: Loss) -> pl.Expr:
    """A row's loss over the mean loss. Dividing before taking a power avoids overflow."""
    row, total = pl.col(pred), pl.col(f"{pred} total")
    ratio = pl.when(total > 0).then(row / total).otherwise(row * 0)
    return ratio**loss.definition.power
