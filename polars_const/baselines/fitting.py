"""Fit constants per group, to apply to new rows or to the same rows out of fold."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from polars_const import catalogue
from polars_const.baselines import folds as folding
from polars_const.baselines import priors
from polars_const.baselines.baseline import Baseline
from polars_const.baselines.fitters import Fitter, fitter, predicted, scoring
from polars_const.baselines.folds import Folds, Forward
from polars_const.baselines.hierarchy import Hierarchy
from polars_const.baselines.holdout import HeldOut, Holding, Source, held_out_keys
from polars_const.baselines.optima import Optima
from polars_const.baselines.priors import Prior
from polars_const.baselines.rows import (
    By,
    Names,
    Rows,
    listed_keys,
    listed_names,
    only,
    partial_mask,
    read,
)
from polars_const.catalogue import Loss, LossLike, Params
from polars_const.frames import Data
from polars_const.groups.columns import Lazy, looked_up, spilling, stored
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import grouped
from polars_const.solvers import numeric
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
        seed: For "auto": shuffles counted folds.

    >>> train = pl.DataFrame({"shop": ["a", "a", "a", "b"], "sales": [1, 2, 9, 5]})
    >>> base = fit(train, "sales", "mae", by="shop")
    >>> base.table.select("shop", "rows", "constant").rows()
    [('a', 3, 2.0), ('b', 1, 5.0)]
    >>> base.predict(pl.DataFrame({"shop": ["b", "new"]})).to_list()
    [5.0, 3.5]
    """
    loss, names = catalogue.loss(loss, **params), listed_keys("by", by)
    fixed, holding = priors.given(prior, bool(names)), Holding(folds, [], seed)
    needed = holding.of_test(trained=fixed is not None)
    with spilling(isinstance(train, pl.LazyFrame)):
        rows = read(train, y, [loss], [*names, *needed], weight, offset)
        fitted = tuple(map(rows.fitted, names))
        keys = Keys.of([*map(rows.coded, names, fitted)], rows.height)
        if fixed is None and not len(rows.counted):
            fixed = 0.0
        if fixed is None:
            splits = Source(y, rows, None, holding).splits(keys, choosing=True)
            held = HeldOut(fitter(loss, rows.counted), keys, rows.used, splits, None)
            fixed = held.prior(np.arange(splits.count) == splits.count - 1)
        if isinstance(folds, Forward):
            rows = _latest(rows, folds)
        return Baseline(loss, fixed, fitted, offset, _levels(loss, rows, keys, fixed))


def _latest(rows: Rows, folds: Forward) -> Rows:
    """With only the blocks that the next one's window holds."""
    block, count = folding.blocks_of(folds, rows.coded(folds.time))
    first = count - (folds.window or count)
    recent = Lazy(lambda block: block.astype(np.int64) >= first, block)
    used = recent if rows.used is None else Lazy(np.logical_and, recent, rows.used)
    return replace(rows, used=partial_mask(stored(used)))


def _levels(loss: Loss, rows: Rows, keys: Keys, prior: float) -> tuple[pl.DataFrame, ...]:
    optima = Optima(rows, keys)
    constants: list[pl.Series] = []
    unblended = prior == 0 or not keys.depth or not len(rows.counted)
    if keys.depth and len(rows.counted):
        fitted = fitter(loss, rows.counted)
        values = Hierarchy(fitted, keys, rows.used).fitted(prior, keys.depth + 1 - unblended)
        constants = [*map(fitted.constants, values)]
    if unblended:
        [(best, score)] = optima.of([loss])
        constants = [
            *(constants or (best.clear(keys.count_at(d)) for d in range(keys.depth))),
            best,
        ]
    else:
        score = _scores(fitted, values[-1], rows, keys)

    levels, (size, weight) = [], (column.to_numpy() for column in optima.sizes())
    for depth in reversed(range(keys.depth + 1)):
        results = {"rows": size, "weight": weight, "constant": constants[depth], "score": score}
        level = pl.DataFrame(results).with_columns(
            pl.when(pl.col("rows") > 0).then(pl.col("constant", "score"))
        )
        levels.append(pl.DataFrame([*keys.columns(depth), *level]).rechunk())
        if depth:
            parent, count = keys.branchings[depth - 1].parent, keys.count_at(depth - 1)
            size, weight = (
                np.bincount(parent, size, count).astype(np.int64),
                np.bincount(parent, weight, count).astype(float),
            )
            score = pl.Series(dtype=pl.Float64).clear(count)
    return tuple(levels[::-1])


def _scores(fitted: Fitter[Any], values: Any, rows: Rows, keys: Keys) -> pl.Series:
    """Of each group's blended constant, on the group's own rows."""
    codes, (loss, y) = only(rows.used, keys.codes), scoring(fitted.loss, rows.counted)
    c = fitted.predictions(values, codes, rows.counted)
    scores = numeric.score(loss, grouped(codes, keys.count, y, rows.counted.w, c))
    return pl.Series(1 - scores if fitted.loss.definition.higher_is_better else scores)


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
    choice of prior. Counted folds keep the rows of a `cluster` together. The value is null for a
    `forward` block with no past, and for a null offset.

    >>> data = pl.DataFrame({"year": [1, 1, 2, 2], "sales": [1, 3, 10, 20]})
    >>> out_of_fold(data, "sales", "mse", folds="year").to_list()
    [15.0, 15.0, 2.0, 2.0]
    """
    loss, names = catalogue.loss(loss, **params), held_out_keys("by", by, y)
    fixed = priors.given(prior, bool(names))
    holding = Holding(folds, listed_names("cluster", cluster), seed)
    with spilling(isinstance(data, pl.LazyFrame)):
        rows = read(data, y, [loss], [*names, *holding.of_test(trained=False)], weight, offset)
        source = Source(y, None, rows, holding)
        keys = source.keys(names)
        splits = source.splits(keys, choosing=fixed is None)
        held = HeldOut(fitter(loss, rows.counted), keys, rows.used, splits, fixed)
        cell, part = held.hierarchy.cell, held.hierarchy.levels[-1].grid.part
        if not isinstance(folds, Forward):
            held.require(splits.parts)
        if not held.ready.any():
            dtype = result_type(Verb.BEST, loss, rows.outcomes.dtype)
            return pl.Series("constant", dtype=dtype).clear(rows.height)
        constants, absent = held.fitter.constants(held.values), None
        if not held.ready[part].all():
            absent = stored(looked_up(~held.ready[part], cell))
        if (offsets := rows.outcomes.offset) is not None:
            absent = ~np.isfinite(offsets) | (False if absent is None else absent)
    if constants.dtype == pl.Float64:
        found = pl.Series(stored(predicted(loss, constants.to_numpy(), cell, offsets)))
    else:
        found = constants.gather(cell)
    return (found if absent is None else found.zip_with(pl.Series(~absent), found.clear(1))).alias(
        "constant"
    )
