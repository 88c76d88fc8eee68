"""Fit constants per group, to apply to new rows or to the same rows out of fold."""

from typing import Unpack

import polars as pl

from polars_const import catalogue
from polars_const.baselines.baseline import Baseline
from polars_const.baselines.holdout import Holdout
from polars_const.baselines.learner import Prior, Recipe
from polars_const.catalogue import LossLike, Params
from polars_const.groups.columns import spilling
from polars_const.splits.scheme import Folds, scheme_of
from polars_const.splits.split import Mode, Split
from polars_const.tables.frames import Data, is_spark, refusal_of_spark
from polars_const.tables.rows import By, Names, read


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
            offset, the exposure. 0 blends nothing. "auto" takes the prior with the least held-out
            loss, or with crossed keys estimates one for each term.
        folds: How "auto" holds rows out, as in `out_of_fold`. With `const.forward`, the fit
            keeps only the latest blocks: the window that the next block would take.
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
    recipe = Recipe.of(by, prior)
    scheme = scheme_of(folds, cluster, seed)
    if is_spark(train):
        from polars_const.spark import fitting

        if recipe.crossed or scheme.forward:
            raise refusal_of_spark("a fit with const.crossed or const.forward")
        source = fitting.Source.of(train, y, [loss], weight, offset)
        return fitting.scored(source, fitting.fit(source, loss, recipe, scheme))
    fold_columns = scheme.data_columns(Mode.FIT_ONLY, chooses_prior=recipe.chooses_prior)
    with spilling(isinstance(train, pl.LazyFrame)):
        keys = [*recipe.keys, *fold_columns]
        rows = read(train, y, [loss], weight=weight, offset=offset, keys=keys)
        holdout = Holdout(Split.fit_only(rows), recipe, scheme)
        holdout.require_repeated_groups()
        return holdout.baseline(loss)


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
    recipe = Recipe.of(by, prior)
    scheme = scheme_of(folds, cluster, seed)
    fold_columns = scheme.data_columns(Mode.OUT_OF_FOLD, chooses_prior=recipe.chooses_prior)
    with spilling(isinstance(data, pl.LazyFrame)):
        rows = read(
            data, y, [loss], weight=weight, offset=offset, keys=[*recipe.keys, *fold_columns]
        )
        held = Holdout(Split.out_of_fold(rows), recipe, scheme).held_out(loss)
    return held.predictions()
