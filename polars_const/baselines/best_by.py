"""The best constant and its score for each group, from one grouping."""

import json
from collections.abc import Iterable, Sequence
from typing import TypeAlias, Unpack

import numpy as np
import polars as pl

from polars_const import catalogue, temporal
from polars_const.answers import numeric
from polars_const.answers.batch import Verb, result_type, with_nulls
from polars_const.answers.labels import LabelLoss
from polars_const.baselines.inputs.rows import By, Rows, listed_keys, only, read
from polars_const.catalogue import Loss, LossLike, Params
from polars_const.frames import Data, with_key_names
from polars_const.groups.columns import Array, Lazy, expanded, looked_up, spilling, stored
from polars_const.groups.grouped import Grouped
from polars_const.groups.keys import Keys, key_names
from polars_const.groups.scattered import grouped, sizes_of

Losses: TypeAlias = LossLike | Sequence[LossLike]


def listed_losses(given: Losses, params: Params) -> list[Loss]:
    """One loss or several. Among several, a keyword goes to each name that takes it."""
    if not isinstance(given, Iterable) or isinstance(given, str):
        return catalogue.levels(given, params) or [catalogue.loss(given, **params)]
    if not (names := [*given]):
        raise ValueError("give at least one loss")
    taken = [catalogue.taken_by(name, params) for name in names]
    for key, value in params.items():
        if value is not None and not any(key in own for own in taken):
            raise ValueError(f"none of the losses takes the parameter {key}")
    each = (listed_losses(name, own) for name, own in zip(names, taken, strict=True))
    return [*dict.fromkeys(loss for losses in each for loss in losses)]


def best_by(
    data: Data,
    y: str,
    loss: Losses,
    *,
    by: By = None,
    weight: str | None = None,
    **params: Unpack[Params],
) -> pl.DataFrame:
    """The best constant of each group and its score, for one loss or several, from one grouping.

    Gives the keys, `loss`, `rows`, `weight`, `best` and `score`, in key order. If the losses'
    constants are of types that no number can hold, `best` is text.

    Args:
        data: A Polars frame or scan, a pandas frame, an Arrow table or a DuckDB relation.
        y: The target column.
        loss: A loss or a list of them. A list of `q` gives a loss for each level.
        by: The key columns, or `const.bins`.
        weight: A column of weights.

    >>> data = pl.DataFrame({"shop": ["a", "a", "a", "b"], "sales": [1, 2, 9, 5]})
    >>> best_by(data, "sales", ["mae", "mse"], by="shop").select("shop", "loss", "best").rows()
    [('a', 'mae', 2.0), ('a', 'mse', 4.0), ('b', 'mae', 5.0), ('b', 'mse', 5.0)]
    """
    losses, names = listed_losses(loss, params), listed_keys("by", by)
    with spilling(isinstance(data, pl.LazyFrame)):
        rows = read(data, y, losses, weight, None, names)
        keys = rows.keys(names)
        optima = Optima(rows, keys)
        best, scores = map(list, zip(*optima.of(losses), strict=True))
        sizes = optima.sizes()
    table = pl.DataFrame([*keys.columns(), *sizes])
    if (count := len(losses)) > 1:
        group, which = (np.arange(n, dtype=np.uint32) for n in (len(table), count))
        order = pl.Series((group[:, None] + which * len(table)).ravel())
        group, which = group.repeat(count), np.tile(which, len(table))
        named = pl.lit(pl.Series([*map(str, losses)]).gather(which))
        table = table[group]
        best, scores = ([pl.concat(x, rechunk=True).gather(order)] for x in (_alike(best), scores))
    else:
        named = pl.lit(str(losses[0]))
    table = table.with_columns(loss=named, best=best[0], score=scores[0])
    shown = key_names(names)
    return with_key_names(table.select(*shown, "loss", "rows", "weight", "best", "score"), shown)


def _alike(columns: Sequence[pl.Series]) -> Sequence[pl.Series]:
    types = {column.dtype for column in columns}
    if len(types) == 1:
        return columns
    if all(dtype.is_numeric() or dtype == pl.Boolean for dtype in types):
        return [column.cast(pl.Float64) for column in columns]
    return [pl.Series([*map(_text, column)], dtype=pl.String) for column in columns]


def _text(value: object) -> str | None:
    if isinstance(value, dict):
        return json.dumps({str(label): share for label, share in value.items()})
    return None if value is None else str(value)


class Optima:
    """Solves any losses on one grouping of the rows, as the verbs do. An empty group gets null."""

    def __init__(self, rows: Rows, keys: Keys) -> None:
        self._rows, codes = rows.counted, only(rows.used, keys.codes)
        self._filled = np.full(keys.count, rows.height > 0)
        if rows.used is not None:
            self._filled = sizes_of(codes, keys.count) > 0
        if not self._filled.all():
            codes = stored(looked_up(np.cumsum(self._filled, dtype=np.uint32) - 1, codes))
        labels = self._rows.labels
        y = labels.codes if labels and self._rows.numbers is None else self._rows.numbers
        assert y is not None
        count = int(np.count_nonzero(self._filled))
        self._groups = grouped(codes, count, y, self._rows.w, self._rows.offset)
        self._summed: Grouped | None = None

    def of(self, losses: Sequence[Loss]) -> list[tuple[pl.Series, pl.Series]]:
        """Each group's best constant, or its intercept if the rows have offsets, and its score."""
        if not len(self._groups):
            types = (result_type(Verb.BEST, loss, self._rows.dtype) for loss in losses)
            score = pl.Series(dtype=pl.Float64).clear(len(self._filled))
            return [(pl.Series(dtype=dtype).clear(len(score)), score) for dtype in types]
        found = self._of_numbers([loss for loss in losses if not loss.definition.on_labels])
        each = (found.get(loss) or self._of_labels(loss) for loss in losses)
        return [
            (with_nulls(best, self._filled), with_nulls(pl.Series(score), self._filled))
            for best, score in each
        ]

    def sizes(self) -> list[pl.Series]:
        """The columns `rows` and `weight`. After `of`, they cost no pass over the rows."""
        groups = self._summed or self._groups
        with np.errstate(over="ignore"):
            found = {"rows": groups.sizes, "weight": groups.total}
        return [pl.Series(name, expanded(x, self._filled, 0)) for name, x in found.items()]

    def _of_labels(self, loss: Loss) -> tuple[pl.Series, Array]:
        assert self._rows.labels is not None
        labels, codes = LabelLoss.of(loss, *self._rows.labels)
        groups = self._groups if codes is self._groups.y else self._groups.having(y=codes)
        self._summed = groups.in_runs()
        return labels.optimum(self._summed, loss.definition.higher_is_better)

    def _of_numbers(self, losses: Sequence[Loss]) -> dict[Loss, tuple[pl.Series, Array]]:
        if not losses:
            return {}
        origin, groups = self._seconds() if self._rows.timed else (None, self._groups)
        self._summed = numeric.laid_out(losses[0], groups)
        solved = numeric.bests(losses, self._summed, scored=True)
        dtype = self._rows.dtype
        return {
            loss: (pl.Series(c) if origin is None else temporal.restore(c, origin, dtype), score)
            for loss, (c, score) in zip(losses, solved, strict=True)
        }

    def _seconds(self) -> tuple[Array, Grouped]:
        """Times from each group's own origin, which is exact however far apart groups are."""
        runs, dtype = self._groups.in_runs(), self._rows.dtype
        origin = runs.span[0]
        each = runs.spread(origin)
        return origin, runs.having(y=Lazy(lambda y, o: temporal.seconds(y, o, dtype), runs.y, each))
