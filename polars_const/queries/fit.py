"""Fit constants per group, to apply to new rows or to the same rows out of fold."""

from dataclasses import replace
from functools import partial
from typing import Unpack

import polars as pl

from polars_const import catalogue
from polars_const.baselines.baseline import Baseline, CrossedBaseline
from polars_const.baselines.holdout import Holdout
from polars_const.baselines.level_tables import level_tables, term_tables
from polars_const.baselines.nested.priors import Prior
from polars_const.catalogue import Loss, LossLike, Params
from polars_const.groups.columns import spilling
from polars_const.splits.folds import Folds, Forward, time_blocks
from polars_const.splits.scheme import Scheme
from polars_const.tables.crossed import Crossed
from polars_const.tables.frames import Data, is_spark, refusal_of_spark
from polars_const.tables.rows import By, Names, all_of, read


def fit(
    train: Data,
    y: str,
    loss: LossLike,
    *,
    by: By = None,
    weight: str | None = None,
    offset: str | None = None,
    prior: Prior = "auto",
    folds: Folds = 5,
    cluster: Names = None,
    seed: int = 0,
    **params: Unpack[Params],
) -> Baseline:
    """Fit the best constant of each group, to predict other rows with.

    Args:
        train: A Polars frame or scan, a pandas, Arrow or Spark table, or a DuckDB relation.
        y: The target column.
        loss: A loss, whose parameters are further keywords.
        by: The key columns or `const.bins`, broadest first: a group's parent drops the last one.
            Or `const.crossed` keys, which each have an effect of their own.
        weight: A column of weights.
        offset: A column on the link scale, such as log exposure or a model's raw prediction. The
            constants are then intercepts on top of it.
        prior: The weight at which a group and its parent count equally; under a log link with an
            offset, the exposure. "auto" takes the one with the least held-out loss, and 0 blends
            nothing.
        folds: How "auto" holds rows out, as in `out_of_fold`. With a forward `window`, only the
            latest blocks are fitted on.
        cluster: As in `out_of_fold`.
        seed: As in `out_of_fold`.

    >>> train = pl.DataFrame({"shop": ["a", "a", "a", "b"], "sales": [1, 2, 9, 5]})
    >>> base = fit(train, "sales", "mae", by="shop", prior=0)
    >>> base.table.select("shop", "rows", "constant").rows()
    [('a', 3, 2.0), ('b', 1, 5.0)]
    >>> base.predict(pl.DataFrame({"shop": ["b", "new"]})).to_list()
    [5.0, 3.5]
    """
    loss = catalogue.loss(loss, **params)
    scheme = Scheme(folds, cluster, seed)
    if is_spark(train):
        from polars_const.spark import fitting

        if isinstance(by, Crossed) or scheme.forward:
            raise refusal_of_spark("a fit with const.crossed or const.forward")
        source = fitting.Source.of(train, y, [loss], weight, offset)
        base = fitting.fit(source, loss, by, prior, scheme)
        return replace(fitting.scored(source, base), offset=offset)
    with spilling(isinstance(train, pl.LazyFrame)):
        holdout = Holdout(None, partial(read, train, y, [loss], weight, offset), by, prior, scheme)
        return baseline_of(holdout, loss, offset, holdout.prior, folds)


def baseline_of(
    holdout: Holdout, loss: Loss, offset: str | None, prior: float | None, folds: Folds
) -> Baseline:
    """The constants of all the rows, or with a forward `window` of its latest blocks.

    With no `prior`, it is chosen here. Crossed keys always take the holdout's own.
    """
    rows, by = holdout.rows, holdout.by
    if isinstance(folds, Forward):
        block, count = time_blocks(folds, rows.coded(folds.time))
        first = max(count - (folds.window or count), 0)
        rows = replace(rows, used=all_of(rows.used, block >= first))
    if holdout.crossed:
        tables = term_tables(loss, rows, by, holdout.prior)
        return CrossedBaseline(rows.y, loss, holdout.prior or "auto", by, offset, tables)
    # The last fold stands for the rows that are yet to come.
    prior = float(holdout.held_out(loss).priors[-1]) if prior is None else prior
    return Baseline(rows.y, loss, prior, by, offset, level_tables(loss, rows, rows.keys(by), prior))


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

    No row's target moves its own value, not even through the choice of prior. The value is null for
    a `forward` block with no past, and for a null offset. The arguments are those of `fit`, and:

    Args:
        folds: A number of random folds, a column that holds each row's fold, or `const.forward`.
        cluster: The columns whose rows random folds keep together, unless that would leave a group
            nearly all in one fold.
        seed: Shuffles random folds.

    >>> data = pl.DataFrame({"year": [1, 1, 2, 2], "sales": [1, 3, 10, 20]})
    >>> out_of_fold(data, "sales", "mse", folds="year").to_list()
    [15.0, 15.0, 2.0, 2.0]
    """
    loss = catalogue.loss(loss, **params)
    scheme = Scheme(folds, cluster, seed)
    with spilling(isinstance(data, pl.LazyFrame)):
        reader = partial(read, data, y, [loss], weight, offset)
        held = Holdout(reader, None, by, prior, scheme).held_out(loss)
    return held.predictions(allow_history=bool(scheme.forward))
