"""Compare models with held-out constants: scores, skills and their standard errors."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Literal, TypeAlias, Unpack, get_args

import polars as pl

from polars_const.baselines.baseline import Baseline
from polars_const.baselines.best_by import Losses
from polars_const.baselines.comparison import GLOBAL, Contest, Scope, lines
from polars_const.baselines.holdout import priors
from polars_const.baselines.holdout import record as rivals
from polars_const.baselines.holdout.entry import HeldOut, Holding, Source, held_out_keys
from polars_const.baselines.holdout.fitters import fitter
from polars_const.baselines.holdout.folds import Folds
from polars_const.baselines.holdout.priors import Prior
from polars_const.baselines.holdout.record import Constants
from polars_const.baselines.inputs.predictions import Pred, Predictions, listed_models, paired
from polars_const.baselines.inputs.rows import (
    By,
    Key,
    Names,
    all_of,
    listed_keys,
    listed_names,
    read,
)
from polars_const.catalogue import Loss, Params
from polars_const.frames import Data, with_key_names
from polars_const.groups.columns import Array, spilling
from polars_const.groups.keys import Keys, key_names

Missing: TypeAlias = Literal["baseline", "skip"]


def report(
    data: Data,
    y: str,
    loss: Losses,
    *,
    pred: Pred = None,
    by: By = None,
    weight: str | None = None,
    offset: str | None = None,
    train: Data | Baseline = None,
    baseline: str | None = None,
    folds: Folds = 5,
    prior: Prior = "auto",
    segments: By = None,
    cluster: Names = None,
    missing: Missing = "baseline",
    classes: Sequence[Any] | None = None,
    seed: int = 0,
    **params: Unpack[Params],
) -> pl.DataFrame:
    """Does each model beat the best constant that never saw the rows it is scored on?

    Gives, for each loss and model, a pooled row and then a row per segment. `const.verdict` puts
    it in words. The arguments are those of `fit`, and:

    Args:
        loss: A loss, or a list of them. A list of `q` pairs with `pred`.
        pred: The columns of predictions, or a mapping from each model's name to its values.
            Without any, the model is the constant per `by`, against the global constant.
        train: The rows to fit the constants on, or a `Baseline`. Without it they are fitted out of
            fold. For a forecast, give `folds=const.forward(time)`.
        baseline: A column that holds a rival forecast. Where it is null, the constant stands in.
        segments: The columns, or `const.bins`, to split the report by.
        cluster: The columns whose rows move together, such as the day, for the standard errors.
        missing: A row with no prediction is scored with the "baseline", or is a row to "skip".
        classes: The label of each column, where a model's values are a matrix of probabilities or
            a list of columns.

    >>> train = pl.DataFrame({"y": [1, 2, 3]})
    >>> test = pl.DataFrame({"y": [0, 4], "guess": [1, 4]})
    >>> table = report(test, "y", "mae", pred="guess", train=train)
    >>> table.select("model", "score", "baseline_score", "skill", "skill_se").row(0)
    ('guess', 0.5, 2.0, 0.75, 0.25)
    """
    if missing not in get_args(Missing):
        raise ValueError(f'missing must be "baseline" or "skip", got {missing!r}')
    if not isinstance(baseline, str | None):
        raise ValueError(
            f"baseline must be a column name, got {baseline!r}; a Baseline goes in train"
        )
    values = listed_models(pred)
    judged, predictions = paired(loss, params, [*values]), Predictions(classes)
    contests = [
        Contest(
            each,
            [predictions.add(each, "pred", name, values[name]) for name in names],
            None if baseline is None else predictions.add(each, "baseline", baseline, baseline),
        )
        for each, names in judged.items()
    ]
    losses, asked, parts = [*judged], held_out_keys("by", by, y), listed_keys("segments", segments)
    keys, holding = asked, Holding(folds, listed_names("cluster", cluster), seed)
    if isinstance(train, Baseline):
        rivals.check_saved(train, y, losses, asked, offset, priors.given(prior, True), folds)
        keys, offset = [*train.by], offset or train.offset
    fixed = priors.given(prior, bool(keys))

    with spilling(isinstance(data, pl.LazyFrame) or isinstance(train, pl.LazyFrame)):
        needed = [*keys, *parts, *holding.of_test(trained=train is not None)]
        rows = read(data, y, losses, needed, weight, offset, predictions)
        predictions.check_named()
        present = [x.mask(rows) for contest in contests for x in contest.models]
        wanted, recent = all_of(rows.used, *(present if missing == "skip" else [])), None
        constants: Iterable[Constants]
        if isinstance(train, Baseline):
            edges = train.by
            constants = (rivals.Saved(each, train, rows, wanted) for each in losses)
        else:
            needed = [*keys, *holding.of_train(choosing=fixed is None)]
            training = None if train is None else read(train, y, losses, needed, weight, offset)
            source = Source(y, training, rows, holding)
            edges = tuple(map(source.first.fitted, keys))
            recent, constants = _fitted(source, losses, keys, fixed, wanted, present)

        shared = dict(zip(asked, edges, strict=False))
        scope = Scope(
            rows,
            recent,
            all_of(wanted, recent),
            Keys.of([rows.coded(key, shared.get(key)) for key in parts], rows.height),
            Keys.of([*map(rows.coded, holding.clusters)], rows.height),
        )
        name = f"the constant per {', '.join(map(str, keys))}" if keys else GLOBAL
        tables = [lines(*pair, scope, name) for pair in zip(contests, constants, strict=True)]
    return with_key_names(pl.concat(tables), key_names(parts))


def _fitted(
    source: Source,
    losses: Sequence[Loss],
    by: Sequence[Key],
    prior: float | None,
    wanted: Array | None,
    present: Sequence[Array | None],
) -> tuple[Array | None, Iterator[Constants]]:
    """The rows that are not history, and each loss's constants for the wanted ones among them."""
    keys = source.keys(by)
    splits, (outcomes, used) = source.splits(keys, choosing=prior is None), source.counted
    each = (HeldOut(fitter(loss, outcomes), keys, used, splits, prior) for loss in losses)
    first = next(each)
    recent = source.recent(first, present)
    scored = all_of(wanted, recent)
    return recent, (rivals.Fitted(source, by, held, scored) for held in chain([first], each))
