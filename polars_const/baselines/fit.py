"""Fit constants per group, to apply to new rows or to the same rows out of fold."""

from dataclasses import replace
from typing import Unpack

import numpy as np
import polars as pl

from polars_const import catalogue
from polars_const.baselines.baseline import Baseline
from polars_const.baselines.holdout import folds as folding
from polars_const.baselines.holdout import priors
from polars_const.baselines.holdout.entry import HeldOut, Holding, Source, held_out_keys
from polars_const.baselines.holdout.fitters import fitter, predicted
from polars_const.baselines.holdout.folds import Folds, Forward
from polars_const.baselines.holdout.priors import Prior
from polars_const.baselines.inputs.rows import (
    By,
    Names,
    Rows,
    all_of,
    listed_keys,
    listed_names,
    partial_mask,
    read,
)
from polars_const.baselines.level_tables import levels_of
from polars_const.catalogue import Loss, LossLike, Params
from polars_const.frames import Data
from polars_const.groups.columns import Lazy, looked_up, spilling, stored
from polars_const.groups.keys import Keys
from polars_const.solvers.batch import Verb, result_type


def fit(
    train: Data,
    y: str,
    loss: LossLike,
    *,
    by: By = None,
    weight: str | None = None,
    offset: str | None = None,
    prior: Prior = 0,
    folds: Folds = 5,
    cluster: Names = None,
    seed: int = 0,
    **params: Unpack[Params],
) -> Baseline:
    """Fit the best constant of each group, to predict other rows with.

    Args:
        train: A Polars frame or scan, a pandas frame, an Arrow table or a DuckDB relation.
        y: The target column.
        loss: A loss, whose parameters are further keywords.
        by: The key columns or `const.bins`, broadest first: a group's parent drops the last one.
        weight: A column of weights.
        offset: A column on the link scale, such as log exposure or a model's raw prediction. The
            constants are then intercepts on top of it.
        prior: The weight at which a group and its parent count equally, or "auto" to choose it.
        folds: For "auto": a number of folds, a column that holds each row's fold, or
            `const.forward`. With a `window`, only the latest blocks are fitted on.
        cluster: For "auto": the columns whose rows counted folds keep together.
        seed: For "auto": shuffles counted folds.

    >>> train = pl.DataFrame({"shop": ["a", "a", "a", "b"], "sales": [1, 2, 9, 5]})
    >>> base = fit(train, "sales", "mae", by="shop")
    >>> base.table.select("shop", "rows", "constant").rows()
    [('a', 3, 2.0), ('b', 1, 5.0)]
    >>> base.predict(pl.DataFrame({"shop": ["b", "new"]})).to_list()
    [5.0, 3.5]
    """
    loss, names = catalogue.loss(loss, **params), listed_keys("by", by)
    fixed = priors.given(prior, bool(names))
    holding = Holding(folds, listed_names("cluster", cluster), seed)
    needed = holding.of_test(trained=fixed is not None)
    with spilling(isinstance(train, pl.LazyFrame)):
        rows = read(train, y, [loss], [*names, *needed], weight, offset)
        fitted = tuple(map(rows.fitted, names))
        keys = Keys.of([*map(rows.coded, names, fitted)], rows.height)
        if fixed is None:
            splits = Source(y, rows, None, holding).splits(keys, choosing=True)
            held = HeldOut(fitter(loss, rows.counted), keys, rows.used, splits, None)
            fixed = held.prior(np.arange(splits.count) == splits.count - 1)
        if isinstance(folds, Forward):
            rows = _latest(rows, folds)
        return Baseline(y, loss, fixed, fitted, offset, levels_of(loss, rows, keys, fixed))


def _latest(rows: Rows, folds: Forward) -> Rows:
    """With only the blocks that the next one's window holds."""
    block, count = folding.blocks_of(folds, rows.coded(folds.time))
    first = count - (folds.window or count)
    recent = Lazy(lambda block: block.astype(np.int64) >= first, block)
    used = recent if rows.used is None else Lazy(np.logical_and, recent, rows.used)
    return replace(rows, used=partial_mask(stored(used)))


def out_of_fold(
    data: Data,
    y: str,
    loss: LossLike,
    *,
    by: By = None,
    weight: str | None = None,
    offset: str | None = None,
    folds: Folds = 5,
    prior: Prior = "auto",
    cluster: Names = None,
    seed: int = 0,
    **params: Unpack[Params],
) -> pl.Series:
    """Each row's constant, fitted on the other folds: a baseline, or a target encoding.

    The arguments are those of `fit`. No row's target moves its own value, not even through the
    choice of prior. The value is null for a `forward` block with no past, and for a null offset.

    >>> data = pl.DataFrame({"year": [1, 1, 2, 2], "sales": [1, 3, 10, 20]})
    >>> out_of_fold(data, "sales", "mse", folds="year").to_list()
    [15.0, 15.0, 2.0, 2.0]
    """
    holding = Holding(folds, listed_names("cluster", cluster), seed)
    with spilling(isinstance(data, pl.LazyFrame)):
        crossed = _CrossFit(
            data, y, catalogue.loss(loss, **params), by, weight, offset, holding, prior
        )
    return crossed.predictions()


def fit_out_of_fold(
    data: Data,
    y: str,
    loss: Loss,
    *,
    by: By = None,
    weight: str | None = None,
    folds: Folds = 5,
    prior: Prior = "auto",
    seed: int = 0,
) -> tuple[Baseline, pl.Series]:
    """`fit` and `out_of_fold` from one grouping. The baseline's prior is the folds' median."""
    crossed = _CrossFit(data, y, loss, by, weight, None, Holding(folds, [], seed), prior)
    rows, held = crossed.rows, crossed.held
    chosen, fitted = held.prior(held.ready), tuple(map(rows.fitted, crossed.by))
    if isinstance(folds, Forward):
        levels = levels_of(loss, _latest(rows, folds), crossed.keys, chosen)
    else:
        levels = levels_of(loss, rows, crossed.keys, chosen, held.hierarchy)
    return Baseline(y, loss, chosen, fitted, None, levels), crossed.predictions()


class _CrossFit:
    def __init__(
        self,
        data: Data,
        y: str,
        loss: Loss,
        by: By,
        weight: str | None,
        offset: str | None,
        holding: Holding,
        prior: Prior,
    ) -> None:
        self.by = held_out_keys("by", by, y)
        fixed, needed = priors.given(prior, bool(self.by)), holding.of_test(trained=False)
        self.rows = rows = read(data, y, [loss], [*self.by, *needed], weight, offset)
        source = Source(y, None, rows, holding)
        self.keys = source.keys(self.by)
        splits = source.splits(self.keys, choosing=fixed is None)
        self.held = HeldOut(fitter(loss, rows.counted), self.keys, rows.used, splits, fixed)
        if not isinstance(holding.folds, Forward):
            self.held.require(splits.parts)

    def predictions(self) -> pl.Series:
        held, offsets = self.held, self.rows.outcomes.offset
        loss, cell = held.fitter.loss, held.hierarchy.cell
        if not held.ready.any():
            dtype = result_type(Verb.BEST, loss, self.rows.outcomes.dtype)
            return pl.Series("constant", dtype=dtype).clear(len(cell))
        constants = held.fitter.constants(held.values)
        if constants.dtype == pl.Float64:
            found = pl.Series(stored(predicted(loss, constants.to_numpy(), cell, offsets)))
        else:
            found = constants.gather(cell)
        ready = None if held.ready.all() else stored(looked_up(held.ready, held.splits.parts))
        known = partial_mask(all_of(ready, None if offsets is None else np.isfinite(offsets)))
        found = found if known is None else found.zip_with(pl.Series(known), found.clear(1))
        return found.alias("constant")
