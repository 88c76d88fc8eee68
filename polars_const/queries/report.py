"""Compare models with held-out constants: check, read, split, hold out, and compare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias, Unpack, get_args

import polars as pl

from polars_const.baselines.baseline import Baseline, check_fitting, check_target
from polars_const.baselines.holdout import Holdout
from polars_const.baselines.learner import Prior, Recipe
from polars_const.catalogue import Loss, Params
from polars_const.catalogue.lists import Losses
from polars_const.groups.keys import key_names
from polars_const.judging.comparison import Comparison
from polars_const.judging.contests import Contest, Pred, contests_of
from polars_const.judging.predictions import Predictions
from polars_const.judging.setting import Setting
from polars_const.queries.fit import fit
from polars_const.queries.reading import Reader, refuse_training_on_data, spilling_scans
from polars_const.splits.scheme import Folds, Scheme, scheme_of
from polars_const.tables import frames
from polars_const.tables.frames import Data, is_spark, refusal_of_spark, with_key_names
from polars_const.tables.rows import By, Key, Names, listed_by, listed_keys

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
    baseline: Pred = None,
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

    Gives, for each loss, model and rival, a pooled row and then a row per segment. `const.verdict`
    puts that table in words. The arguments are those of `out_of_fold`, and:

    Args:
        loss: A loss, or a list of them. A list of `q` pairs with the columns of `pred`.
        pred: The columns of predictions, or a mapping from each model's name to its values. With a
            list of `q`, `{"ets": ["p10", "p50", "p90"]}` judges a set of quantiles as one model.
            Without `pred`, the model is the constant per `by`, against the global constant.
        train: The rows to fit the constants on, or a `Baseline`. Without it they are fitted out of
            fold. For a forecast or a backtest, give `folds=const.forward(...)`.
        baseline: Rival forecasts, such as another model, in any form that `pred` takes. Where a
            rival is null, the constant stands in.
        segments: The columns, or `const.bins`, to split the report by. They change no constant.
        cluster: The columns whose rows move together, such as the day, for the interval.
        missing: A row with no prediction is scored with the "baseline", or is a row to "skip".
        classes: The label of each column, where a model's values are a matrix of probabilities or
            a list of columns.

    >>> train = pl.DataFrame({"y": [1, 2, 3]})
    >>> test = pl.DataFrame({"y": [0, 4], "guess": [1, 4]})
    >>> table = report(test, "y", "mae", pred="guess", train=train)
    >>> table.select("model", "score", "baseline_score", "skill", "skill_se").row(0)
    ('guess', 0.5, 2.0, 0.75, 0.25)
    """
    # Check the arguments.
    if missing not in get_args(Missing):
        raise ValueError(f'missing must be "baseline" or "skip", got {missing!r}')
    if isinstance(baseline, Baseline):
        raise ValueError("baseline must be a rival's predictions; a Baseline goes in train")
    predictions = Predictions(classes)
    contests = contests_of(loss, params, pred=pred, baseline=baseline, predictions=predictions)
    losses = [level for contest in contests for level in contest.losses]
    scheme = scheme_of(folds, cluster, seed)
    segment_keys = listed_keys("segments", segments)
    on_spark = is_spark(data) or is_spark(train)
    if on_spark and (train is None or scheme.forward):
        raise refusal_of_spark("a report with no train, or with const.forward,")
    refuse_training_on_data(data, train, scheme)

    # Some constants are ready before the data is read: a Baseline, or on Spark those of a fit.
    bases: dict[Loss, Baseline] = {}
    if isinstance(train, Baseline):
        check_target(train, y, losses, offset)
        check_fitting(train, by, prior, folds)
        offset = offset or train.offset
        bases = dict.fromkeys(losses, train)
    elif on_spark:
        fitted = partial(fit, by=by, weight=weight, offset=offset, prior=prior, folds=folds)
        bases = {level: fitted(train, y, level, seed=seed) for level in losses}

    reader = Reader(
        y=y,
        losses=losses,
        weight=weight,
        offset=offset,
        test_keys=[*segment_keys, *scheme.clusters],
        predictions=predictions,
    )
    question = _Question(
        contests=contests,
        predictions=predictions,
        reader=reader,
        scheme=scheme,
        by=listed_by(by),
        segments=segment_keys,
        train_columns=_train_columns(train) if segment_keys else None,
        skips_missing=missing == "skip",
    )

    # Read, split, hold out and compare, on the engine that holds the data.
    with spilling_scans(data, train):
        if is_spark(data):
            tables = _on_spark(question, data, bases)
        elif bases:
            tables = _against_baselines(question, data, bases)
        else:
            tables = _against_held_out_rows(question, data, train, Recipe.of(by, prior))

    return with_key_names(pl.concat(tables), key_names(segment_keys))


def _train_columns(train: Data | Baseline) -> list[str] | None:
    """The names of the columns of `train`, if it is a table."""
    if train is None or isinstance(train, Baseline):
        return None
    return [*train.columns] if is_spark(train) else frames.names(train)


@dataclass(frozen=True, kw_only=True)
class _Question:
    """The checked arguments of a report.

    Attributes:
        by: The keys of the constants as they were asked for, with the edges of no bins fitted.
    """

    contests: Sequence[Contest]
    predictions: Predictions
    reader: Reader
    scheme: Scheme
    by: Sequence[Key]
    segments: Sequence[Key]
    train_columns: Sequence[str] | None
    skips_missing: bool

    def setting(self, fitted_by: Sequence[Key], *, crossed: bool, out_of_fold: bool) -> Setting:
        """How to compare, once the constants' keys are fitted."""
        # Bins that are both in `by` and in `segments` share their edges.
        fitted = dict(zip(self.by, fitted_by, strict=False))
        matches = [match for contest in self.contests for match in contest.matches]
        models = dict.fromkeys(match.model for match in matches if match.model)
        return Setting(
            y=self.reader.y,
            by=fitted_by,
            crossed=crossed,
            segments=[fitted.get(key, key) for key in self.segments],
            scheme=self.scheme,
            train_columns=self.train_columns,
            out_of_fold=out_of_fold,
            models=[*models],
            skips_missing=self.skips_missing,
        )


def _against_held_out_rows(
    question: _Question, data: Data, train: Data, recipe: Recipe
) -> list[pl.DataFrame]:
    """Each contest's table, against constants that are fitted here, on `train` or out of fold."""
    scheme = question.scheme

    # Read, and split into rows to fit on and rows to score.
    split = question.reader.split(
        data, train, keys=recipe.keys, scheme=scheme, chooses_prior=recipe.chooses_prior
    )
    question.predictions.check_labels()

    # Hold out.
    holdout = Holdout(split, recipe, scheme)
    holdout.require_repeated_groups()

    # Compare.
    out_of_fold = train is None and scheme.forward is None
    crossed = recipe.crossed is not None
    setting = question.setting(holdout.by, crossed=crossed, out_of_fold=out_of_fold)
    tables = []
    for contest in question.contests:
        by_level = [holdout.held_out(loss) for loss in contest.losses]
        tables.append(Comparison(contest, by_level, setting).table())
    return tables


def _against_baselines(
    question: _Question, data: Data, bases: Mapping[Loss, Baseline]
) -> list[pl.DataFrame]:
    """Each contest's table, against constants that were fitted before."""
    first = next(iter(bases.values()))
    rows = question.reader.test_rows(data, first.by)
    question.predictions.check_labels()
    setting = question.setting(first.by, crossed=first.crossed, out_of_fold=False)
    tables = []
    for contest in question.contests:
        by_level = [bases[loss].held_out(loss, rows) for loss in contest.losses]
        tables.append(Comparison(contest, by_level, setting).table())
    return tables


def _on_spark(
    question: _Question, data: Data, bases: Mapping[Loss, Baseline]
) -> list[pl.DataFrame]:
    """As `_against_baselines`, where the executors read and compare their parts of the rows."""
    from polars_const.spark import fitting, reporting

    reader = question.reader
    source = fitting.Source(spark_df=data, columns=reader.test_columns, read=reader.test_rows)
    first = next(iter(bases.values()))
    setting = question.setting(first.by, crossed=first.crossed, out_of_fold=False)
    # Every part must cut a segment's bins at the same edges.
    setting = replace(setting, segments=[source.fitted(key) for key in setting.segments])
    tables = []
    for contest in question.contests:
        own_bases = [bases[loss] for loss in contest.losses]
        table = reporting.table(
            source, contest, bases=own_bases, setting=setting, predictions=question.predictions
        )
        tables.append(table)
    return tables
