"""Compare models with held-out constants: scores, skills and their standard errors."""

import math
from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_const.baselines import priors
from polars_const.baselines.columns import Names, named, read, restored
from polars_const.baselines.fitting import cross_fit
from polars_const.baselines.hierarchy import Hierarchy
from polars_const.baselines.noise import noise
from polars_const.baselines.priors import Prior
from polars_const.baselines.scores import lower_is_better, scores
from polars_const.catalogue import Loss
from polars_const.catalogue import loss as make_loss
from polars_const.frames import Data


def report(
    data: Data,
    y: str,
    loss: str | Loss,
    *,
    pred: Names = None,
    by: Names = None,
    weight: str | None = None,
    train: Data = None,
    folds: int | str = 5,
    prior: Prior = "auto",
    segments: Names = None,
    cluster: str | None = None,
    seed: int = 0,
    **params: Any,
) -> pl.DataFrame:
    """Does each model beat the best constant that never saw the rows it is scored on?

    Gives a pooled row per model, and a row per model and segment. Besides those of `fit`:

    Args:
        pred: The columns of predictions. Without any, the model is the constant per `by`, and its
            baseline the global constant.
        train: The rows to fit the constants on. Without them, they are fitted out of fold.
        segments: The columns to split the report by.
        cluster: A column whose rows move together, such as the day. Standard errors allow for it,
            and counted folds keep a cluster whole.

    >>> train = pl.DataFrame({"y": [1, 2, 3]})
    >>> test = pl.DataFrame({"y": [0, 4], "guess": [1, 4]})
    >>> table = report(test, "y", "mae", pred="guess", train=train)
    >>> table.select("model", "score", "baseline_score", "skill", "skill_se").row(0)
    ('guess', 0.5, 2.0, 0.75, 0.25)
    """
    asked = make_loss(loss, **params)
    keys, parts, models = named("by", by), named("segments", segments), named("pred", pred)
    fixed = priors.given(prior, [*keys])
    columns = {"y": y, "w": weight, **keys}
    split = {"split": folds if isinstance(folds, str) else None, "cluster": cluster}
    judged = {**columns, **parts, **models, "cluster": cluster}
    if train is None:
        rows = read(data, asked, {**judged, **split}, preds=models)
        rows, fitted, prior = cross_fit(rows, asked, [*keys], prior, folds, seed)
        oracle = fitted
    else:
        rows = read(data, asked, judged, preds=models)
        if fixed is None:
            training = read(train, asked, {**columns, **split})
            _, fitted, prior = cross_fit(training, asked, [*keys], prior, folds, seed)
        else:
            fitted, prior = Hierarchy(read(train, asked, columns), asked, [*keys]), fixed
        oracle = Hierarchy(rows, asked, [*keys])

    def with_constants(batch: pl.LazyFrame) -> pl.LazyFrame:
        batch = oracle.attach(batch, {"oracle": 0}, fall_back=False)
        batch = fitted.attach(batch, {"global": 0}, held_out=train is None, up=fitted.top)
        return fitted.attach(batch, {"grouped": prior}, held_out=train is None)

    loss = lower_is_better(asked)
    baseline, models = ("grouped", models) if models else ("global", {"grouped": "baseline"})
    preds = [*dict.fromkeys([*models, baseline, "global", "oracle"])]
    rows = rows.sliced(max(fitted.width, oracle.width)).map(with_constants)
    tables = []
    for split_by in ([], [*parts]) if parts else ([],):
        found = scores(rows, loss, split_by, preds)
        found = noise(rows, loss, split_by, found, [*models], baseline)
        found = found.sort(split_by, nulls_last=True) if split_by else found
        tables.append(found.with_columns(pooled=not split_by))
    table = pl.concat(tables, how="diagonal").with_columns(prior=prior)
    lines = [_lines(table, [*parts], *model, baseline, loss != asked) for model in models.items()]
    return restored(pl.concat(lines), parts)


def _lines(
    table: pl.DataFrame, parts: Sequence[str], model: str, name: str, baseline: str, flipped: bool
) -> pl.DataFrame:
    def shown(pred: str) -> pl.Expr:
        return 1 - pl.col(pred) if flipped else pl.col(pred)

    skill = _skill(model, baseline)
    return table.select(
        *parts,
        "pooled",
        pl.lit(name).alias("model"),
        "rows",
        "weight",
        score=shown(model),
        baseline_score=shown(baseline),
        skill=skill,
        skill_se=pl.when(skill.is_finite()).then((1 - skill) * pl.col(f"{model} noise")),
        global_skill=_skill(model, "global"),
        oracle_score=shown("oracle"),
        prior="prior",
        skipped_rows=pl.col("all_rows") - pl.col("rows"),
        fallback_rows="fallback_rows",
        infinite_rows=f"{model} infinite",
    )


def _skill(model: str, baseline: str) -> pl.Expr:
    ours, theirs = pl.col(model), pl.col(baseline)
    undefined = theirs.is_in([0.0, math.inf]) & ours.is_not_nan()
    return pl.when(~undefined).then(1 - ours / theirs)
