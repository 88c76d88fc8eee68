"""Score predictions per group, a batch at a time wherever the scores of parts can be merged."""

from collections.abc import Sequence

import polars as pl

from polars_const.baselines.columns import sizes, weight_of
from polars_const.baselines.rows import Rows, aggregate
from polars_const.catalogue import Loss
from polars_const.catalogue import loss as make_loss
from polars_const.verbs import score


def lower_is_better(loss: Loss) -> Loss:
    """Accuracy is the one score where higher is better: compare by its complement."""
    return make_loss("zero_one") if loss.definition.higher_is_better else loss


def power(loss: Loss) -> float | None:
    """The p for which the score of a whole is the p-norm of its parts' scores, if there is one."""
    return None if "trim" in loss.params else loss.definition.power


def row_loss(y: str, loss: Loss, pred: str) -> pl.Expr:
    """The loss of each row."""
    plain = make_loss("mse") if "trim" in loss.params else loss
    return score(y, plain, pred).over(pl.int_range(pl.len()))


def scores(rows: Rows, loss: Loss, keys: Sequence[str], preds: Sequence[str]) -> pl.DataFrame:
    """Per group: the keys, `rows`, `weight`, and the score of each prediction under its name."""

    def of_part(part: pl.LazyFrame) -> pl.LazyFrame:
        each = (score("y", loss, pred=name, weight=weight_of(part)).alias(name) for name in preds)
        return aggregate(part, keys, *sizes(part), *each)

    p = power(loss)
    if p is None:
        return pl.concat(of_part(part).collect() for part in rows.buckets(keys, "Scoring"))

    def merged(parts: pl.LazyFrame) -> pl.LazyFrame:
        zero = pl.col("rows") * 0
        each = (score(zero, "lp", p=p, pred=name, weight="weight").alias(name) for name in preds)
        return aggregate(parts, keys, pl.col("rows", "weight").sum(), *each)

    # The verbs take a group whole. With only one, streaming would merely copy it.
    return rows.reduce(of_part, merged, "Scoring", "auto" if keys else "in-memory")
