"""Compare models with held-out constants: scores, skills and their standard errors."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any, Literal, TypeAlias, Unpack, get_args

import polars as pl

from polars_const.baselines.baseline import Baseline, check_fitting, check_target
from polars_const.baselines.held_out import HeldOut
from polars_const.baselines.holdout import Holdout
from polars_const.baselines.learner import Prior, Recipe
from polars_const.catalogue import Loss, Params
from polars_const.catalogue.lists import Losses
from polars_const.groups.columns import spilling
from polars_const.groups.keys import key_names
from polars_const.judging.comparison import CROSSED, GLOBAL, NESTED, Comparison, Setting
from polars_const.judging.predictions import Pred, Predictions, listed_models, paired
from polars_const.judging.scope import Scope
from polars_const.queries.fit import fit
from polars_const.splits.scheme import Folds, scheme_of
from polars_const.splits.split import Mode, Split
from polars_const.tables import frames
from polars_const.tables.frames import Data, is_spark, refusal_of_spark, with_key_names
from polars_const.tables.rows import By, Key, Names, Rows, listed_by, listed_keys, read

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
    baseline: Names = None,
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
    puts it in words. The arguments are those of `out_of_fold`, and:

    Args:
        loss: A loss, or a list of them. A list of `q` pairs with `pred`.
        pred: The columns of predictions, or a mapping from each model's name to its values.
            Without any, the model is the constant per `by`, against the global constant.
        train: The rows to fit the constants on, or a `Baseline`. Without it they are fitted out of
            fold. For a forecast or a backtest, give `folds=const.forward(...)`.
        baseline: A column that holds a rival forecast, such as another model, or several. Where
            one is null, the constant stands in.
        segments: The columns, or `const.bins`, to split the report by.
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
    if missing not in get_args(Missing):
        raise ValueError(f'missing must be "baseline" or "skip", got {missing!r}')
    if isinstance(baseline, Baseline):
        raise ValueError("baseline must be column names; a Baseline goes in train")
    values = listed_models(pred)
    judged, predictions = paired(loss, params, [*values]), Predictions(classes)
    models = {x: [predictions.add(x, "pred", n, values[n]) for n in judged[x]] for x in judged}
    rivals = {x: predictions.add_rivals(x, baseline) for x in judged}
    losses, splits = [*judged], listed_keys("segments", segments)
    scheme, asked = scheme_of(folds, cluster, seed), listed_by(by)
    bases: dict[Loss, Baseline] = {}
    if isinstance(train, Baseline):
        check_target(train, y, losses, offset)
        check_fitting(train, by, prior, folds)
        offset, bases = offset or train.offset, dict.fromkeys(losses, train)
    elif is_spark(data) or is_spark(train):
        if train is None or scheme.forward:
            raise refusal_of_spark("a report with no train, or with const.forward,")
        fitted = partial(fit, train, y, by=by, weight=weight, offset=offset, prior=prior)
        bases = {loss: fitted(loss, folds=folds, seed=seed) for loss in losses}
    out_of_fold, extra = train is None and not scheme.forward, [*splits, *scheme.clusters]

    def read_data(part: Data, keys: Sequence[Key]) -> Rows:
        return read(part, y, losses, weight, offset, [*keys, *extra], predictions)

    def compared(origin: Baseline | Holdout, splits: Sequence[Key], held: HeldOut) -> Comparison:
        crossed = origin.crossed if isinstance(origin, Baseline) else origin.recipe.crossed
        kind, keys = CROSSED if crossed else NESTED, origin.by
        name = f"{kind} {', '.join(map(str, keys))}" if keys else GLOBAL
        shared = dict(zip(asked, keys, strict=False))  # bins in `by` and `segments` share edges
        parts = held.rows.keys(shared.get(key, key) for key in splits)
        scope = Scope(held, scheme, [*chain(*models.values())], skip=missing == "skip")
        setting = Setting(name, out_of_fold, bool(scheme.clusters))
        return Comparison(scope, models[held.loss], rivals[held.loss], parts, setting)

    if is_spark(data):
        from polars_const.spark import fitting, reporting

        columns = [y, weight, offset, *predictions.columns.values(), *map(str, extra)]
        source, first = fitting.Source(data, columns, read_data), bases[losses[0]]
        compare = partial(compared, first, [x if x in asked else source.fitted(x) for x in splits])
        tables = [reporting.table(source, x, bases[x], compare, predictions) for x in losses]
        return with_key_names(pl.concat(tables), key_names(splits))
    with spilling(isinstance(data, pl.LazyFrame) or isinstance(train, pl.LazyFrame)):
        if bases:
            origin: Baseline | Holdout = bases[losses[0]]
            rows = read_data(data, origin.by)
            each = (base._held_out(loss, rows) for loss, base in bases.items())
        else:
            recipe = Recipe.of(by, prior)
            mode = Mode.OUT_OF_FOLD if train is None else Mode.TRAIN_AND_TEST
            columns_ = scheme.data_columns(mode, chooses_prior=recipe.chooses_prior)
            rows = read_data(data, [*recipe.keys, *columns_])
            split = Split.out_of_fold(rows)
            if train is not None:
                columns_ = scheme.train_columns(
                    frames.names(train), chooses_prior=recipe.chooses_prior
                )
                train_rows = read(train, y, losses, weight, offset, [*recipe.keys, *columns_])
                split = Split.train_and_test(train_rows, rows)
            origin = holdout = Holdout(split, recipe, scheme)
            holdout.require_repeated_groups()
            each = (holdout.held_out(loss) for loss in losses)
        predictions.check_named()
        tables = [compared(origin, splits, held).table() for held in each]
    return with_key_names(pl.concat(tables), key_names(splits))
