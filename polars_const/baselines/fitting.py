"""Fit constants per group, to apply to new rows or to the same rows out of fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from polars_const.baselines import priors
from polars_const.baselines.columns import Names, as_rows, named, read, restored
from polars_const.baselines.folds import assign
from polars_const.baselines.hierarchy import Hierarchy
from polars_const.baselines.priors import Prior
from polars_const.baselines.rows import Rows, join
from polars_const.baselines.scores import scores
from polars_const.catalogue import Loss
from polars_const.catalogue import loss as make_loss
from polars_const.frames import Data, pick


@dataclass(frozen=True, eq=False)
class Baseline:
    """Constants per group, from `fit`. `prior` is the one in use, also where it was chosen."""

    loss: Loss
    prior: float
    _keys: Mapping[str, str] = field(repr=False)
    _rows: Rows = field(repr=False)
    _fitted: Hierarchy = field(repr=False)

    @cached_property
    def table(self) -> pl.DataFrame:
        """A row per group, in key order: the keys, `rows`, `weight`, `constant` and its `score`."""
        fitted, keys = self._fitted, [*self._keys]
        level = fitted.level(0)
        cells = level.cells.with_columns(fitted.blended(0, self.prior)["constant"])
        cells = cells.filter(pl.col("fold") == fitted.folds)
        table = join(level.groups.lazy(), cells, ["group"])
        if not fitted.scored:
            rows = self._rows.sliced(fitted.width).map(self._with_constants)
            found = scores(rows, self.loss, keys, ["score"])
            table = join(table, found.drop("rows", "weight"), keys)
        table = table.select(*keys, pl.col("rows", "weight").fill_null(0), "constant", "score")
        return restored(
            (table.sort(keys, nulls_last=True) if keys else table).collect(), self._keys
        )

    def predict(self, data: Data) -> pl.Series:
        """Each row's constant, in row order. An unseen group takes its nearest known parent's."""
        rows = as_rows(data, pick(data, self._keys))
        return _constants(self._fitted, rows, self.prior, held_out=False)

    def _with_constants(self, batch: pl.LazyFrame) -> pl.LazyFrame:
        return self._fitted.attach(batch, {"score": self.prior}, fall_back=False)


def fit(
    train: Data,
    y: str,
    loss: str | Loss,
    *,
    by: Names = None,
    weight: str | None = None,
    prior: Prior = 0,
    folds: int | str = 5,
    seed: int = 0,
    **params: Any,
) -> Baseline:
    """Fit the best constant of each group, to predict other rows with.

    Args:
        train: A Polars frame or scan, a pandas frame, an Arrow table or a DuckDB relation.
        y: The target column.
        loss: A loss, whose parameters are further keywords.
        by: The key columns, broadest first: a group's parent drops the last one.
        weight: A column of weights.
        prior: The weight at which a group and its parent count equally, or "auto" to choose it.
        folds: For "auto": a number of folds, or a column that holds each row's fold.
        seed: For "auto": shuffles counted folds.

    >>> train = pl.DataFrame({"shop": ["a", "a", "a", "b"], "sales": [1, 2, 9, 5]})
    >>> base = fit(train, "sales", "mae", by="shop")
    >>> base.table.select("shop", "rows", "constant").rows()
    [('a', 3, 2.0), ('b', 1, 5.0)]
    >>> base.predict(pl.DataFrame({"shop": ["b", "new"]})).to_list()
    [5.0, 3.5]
    """
    loss, keys = make_loss(loss, **params), named("by", by)
    fixed = priors.given(prior, [*keys])
    split = folds if fixed is None and isinstance(folds, str) else None
    rows = read(train, loss, {"y": y, "w": weight, **keys, "split": split})
    if fixed is None:
        _, fitted, fixed = cross_fit(rows, loss, [*keys], prior, folds, seed)
    else:
        fitted = Hierarchy(rows, loss, [*keys], scored=fixed == 0)
        fitted.level(0)  # so that bad data is refused here, and not at some later use
    return Baseline(loss, fixed, keys, rows, fitted)


def best_by(
    data: Data, y: str, losses: Sequence[str | Loss], *, by: Names = None, weight: str | None = None
) -> list[pl.DataFrame]:
    """The `table` of `fit` for each of several losses.

    >>> tables = best_by(pl.DataFrame({"y": [0, 3, 9]}), "y", ["mae", "mse"])
    >>> [table["constant"].item() for table in tables]
    [3.0, 4.0]
    """
    return [fit(data, y, loss, by=by, weight=weight).table for loss in losses]


def out_of_fold(
    data: Data,
    y: str,
    loss: str | Loss,
    *,
    by: Names = None,
    weight: str | None = None,
    folds: int | str = 5,
    prior: Prior = "auto",
    cluster: str | None = None,
    seed: int = 0,
    **params: Any,
) -> pl.Series:
    """Each row's constant, fitted on the other folds: a baseline, or a target encoding.

    The arguments are those of `fit`. Counted folds keep the rows of a `cluster` together.

    >>> data = pl.DataFrame({"year": [1, 1, 2, 2], "sales": [1, 3, 10, 20]})
    >>> out_of_fold(data, "sales", "mse", folds="year").to_list()
    [15.0, 15.0, 2.0, 2.0]
    """
    loss, keys = make_loss(loss, **params), named("by", by)
    split = folds if isinstance(folds, str) else None
    rows = read(data, loss, {"y": y, "w": weight, **keys, "split": split, "cluster": cluster})
    rows, fitted, chosen = cross_fit(rows, loss, [*keys], prior, folds, seed)
    return _constants(fitted, rows, chosen, held_out=True)


def cross_fit(
    rows: Rows, loss: Loss, keys: list[str], prior: Prior, folds: int | str, seed: int
) -> tuple[Rows, Hierarchy, float]:
    """The rows with their folds, the constants outside each fold, and the prior as a number."""
    fixed = priors.given(prior, keys)
    rows, count = assign(rows, folds, seed)
    fitted = Hierarchy(rows, loss, keys, count)
    return rows, fitted, priors.choose(fitted) if fixed is None else fixed


def _constants(fitted: Hierarchy, rows: Rows, prior: float, held_out: bool) -> pl.Series:
    parts = (fitted.attach(b, {"constant": prior}, held_out) for b in rows.batches("Predicting"))
    return pl.concat(part.select("constant").collect().to_series() for part in parts)
