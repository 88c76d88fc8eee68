"""From --pred, --baseline, --classes and --quantiles to the models that `const.report` takes."""

from collections.abc import Sequence
from typing import Any

import polars as pl

import polars_const as const
from polars_const.cli.options import Options
from polars_const.cli.reading.values import read_as
from polars_const.cli.syntax import parse_list


def keywords(options: Options, label_type: pl.DataType) -> dict[str, Any]:
    """The `loss`, `pred` and `baseline` of `const.report`, with `classes` or `q` if they apply."""
    if options.classes and options.quantiles:
        raise ValueError("give --classes or --quantiles, not both")
    if options.classes:
        return _of_classes(options, label_type)
    losses = options.losses()
    if options.quantiles:
        models = _grouped(options, flag="--quantiles", count=len(losses), items="levels")
        return _as_one_loss(losses) | models
    columns = {"pred": list(options.pred) or None, "baseline": list(options.baseline) or None}
    if _pair_up(losses, options.pred):
        return _as_one_loss(losses) | columns
    return {"loss": losses} | columns


def _of_classes(options: Options, label_type: pl.DataType) -> dict[str, Any]:
    spellings = parse_list(options.classes)
    if len(spellings) < 2:
        raise ValueError(
            "--classes needs every label, and a --pred column for each. For one column of "
            f"probabilities, use --loss log_loss with --positive {spellings[0]}"
        )
    models = _grouped(options, flag="--classes", count=len(spellings), items="labels")
    labels = read_as(label_type, options.target, pl.Series(spellings), options)
    return {"loss": options.losses(), "classes": labels.to_list()} | models


def _grouped(options: Options, *, flag: str, count: int, items: str) -> dict[str, Any]:
    """`pred` and `baseline`, where each run of `count` columns is one model, named after them."""
    grouped = {}
    for argument, columns in (("pred", options.pred), ("baseline", options.baseline)):
        lacks_model = argument == "pred" and not columns
        if lacks_model or len(columns) % count:
            raise ValueError(f"{flag} needs a --{argument} for each of its {count} {items}")
        starts = range(0, len(columns), count)
        runs = [list(columns[start : start + count]) for start in starts]
        grouped[argument] = {", ".join(run): run for run in runs} or None
    return grouped


def _pair_up(losses: Sequence["const.Loss"], columns: Sequence[str]) -> bool:
    """Whether there is one loss for each of several models, and the losses differ only in q."""
    if not 1 < len(losses) == len(columns) == len(set(columns)):
        return False
    if any(loss.params.get("q") is None for loss in losses):
        return False
    others = [(loss.name, loss.params | {"q": None}) for loss in losses]
    return others.count(others[0]) == len(others)


def _as_one_loss(losses: Sequence["const.Loss"]) -> dict[str, Any]:
    """Losses that differ only in q, as the keywords of one loss with a list of levels."""
    levels = [loss.params["q"] for loss in losses]
    return {"loss": losses[0].name, **losses[0].params, "q": levels}
