"""Run a verb on columns that hold a list per group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import cached_property
from typing import assert_never

import numpy as np
import polars as pl

from polars_const import rules, temporal
from polars_const.answers import labels, numeric
from polars_const.answers.labels import LabelLoss
from polars_const.catalogue import Loss, Target
from polars_const.groups.codes import encode
from polars_const.groups.columns import Array, offsets_of
from polars_const.groups.runs import Runs


class Verb(StrEnum):
    BEST = auto()
    INTERVAL = auto()
    SCORE = auto()
    SKILL = auto()
    INTERCEPT = auto()


def run(verb: Verb, loss: Loss | list[Loss], lists: Mapping[str, pl.Series]) -> pl.Series:
    """A value per group, or for `best` a list for a list of losses; null where no rows are left.

    `lists` holds `y`, and maybe `weight`, `pred`, `baseline` and `offset`.
    """
    losses = loss if isinstance(loss, list) else [loss]
    columns, sizes = _flatten(losses[0], lists)
    dtype = result_type(verb, losses[0], columns["y"].dtype)
    if "weight" in columns:
        columns["weight"] = columns["weight"].cast(pl.Float64)
    used = rules.counted(losses[0].name, columns.values(), columns.get("weight"))
    if used is not None:
        columns = {name: column.filter(used) for name, column in columns.items()}
        starts = offsets_of(sizes[sizes > 0])[:-1]
        sizes[sizes > 0] = np.add.reduceat(used.to_numpy(), starts, dtype=np.int64)

    filled = sizes > 0
    if not filled.any():
        return pl.Series(dtype=pl.List(dtype) if isinstance(loss, list) else dtype).clear(
            len(sizes)
        )
    kind = _LabelBatch if losses[0].definition.on_labels else _NumberBatch
    batch = kind(columns, offsets_of(sizes[filled]))
    with np.errstate(all="ignore"):
        if not isinstance(loss, list):
            return with_nulls(_apply(verb, loss, batch), filled)
        assert verb is Verb.BEST
        assert isinstance(batch, _NumberBatch)
        each_level = map(pl.lit, batch.bests(loss))
    return with_nulls(pl.select(pl.concat_list(each_level)).to_series(), filled)


def result_type(verb: Verb, loss: Loss, y: pl.DataType) -> pl.DataType:
    """The type of a verb's result for one group."""
    if verb in (Verb.SCORE, Verb.SKILL):
        return pl.Float64()
    if loss.definition.target is Target.SHARES:
        return pl.Map(pl.String if y == pl.Null else y, pl.Float64)  # no map has null keys
    if loss.definition.on_labels:
        return y
    timed = temporal.kind(y) and verb is not Verb.INTERCEPT
    constant = temporal.constant_type(y) if timed else pl.Float64()
    return pl.Struct({"lower": constant, "upper": constant}) if verb is Verb.INTERVAL else constant


def with_nulls(values: pl.Series, filled: Array) -> pl.Series:
    """Put the values in the filled places, and null in the others."""
    if len(values) == len(filled):
        return values
    return values.gather(pl.Series(np.cumsum(filled) - 1).set(pl.Series(~filled), None))


def _apply(verb: Verb, loss: Loss, batch: "_NumberBatch | _LabelBatch") -> pl.Series:
    match verb:
        case Verb.BEST:
            return batch.best(loss)
        case Verb.INTERVAL:
            assert isinstance(batch, _NumberBatch)
            return batch.interval(loss)
        case Verb.SCORE:
            return pl.Series(batch.score(loss, "pred", loss.definition.higher_is_better))
        case Verb.SKILL:
            return rules.skill(batch.score(loss, "pred"), batch.score(loss, "baseline"))
        case Verb.INTERCEPT:
            return batch.intercept(loss)
        case _:
            assert_never(verb)


@dataclass(frozen=True)
class _Batch:
    """The rows that count, one group after another: no nulls, zero weights or empty groups."""

    columns: Mapping[str, pl.Series]
    offsets: Array

    def _groups(self, y: Array) -> Runs:
        weight = self.columns.get("weight")
        return Runs(self.offsets, y, None if weight is None else weight.to_numpy())


class _NumberBatch(_Batch):
    def best(self, loss: Loss) -> pl.Series:
        return self.bests([loss])[0]

    def bests(self, losses: Sequence[Loss]) -> list[pl.Series]:
        found = numeric.bests(losses, self._beside(losses[0]), scored=False)
        return [self._constants(best) for (best,) in found]

    def interval(self, loss: Loss) -> pl.Series:
        lower, upper = map(self._constants, numeric.interval(loss, self._beside(loss)))
        return pl.DataFrame({"lower": lower, "upper": upper}).to_struct()

    def intercept(self, loss: Loss) -> pl.Series:
        term = numeric.intercept(loss, self._beside(loss, "offset"))
        if self._origin is not None and "offset" not in self.columns:
            term += temporal.seconds(self._origin, 0, self.columns["y"].dtype)
        return pl.Series(term)

    def score(self, loss: Loss, role: str, complement: bool = False) -> Array:
        """Of the column in this role, or of the best constant if there is none."""
        if role not in self.columns:
            return numeric.bests([loss], self._beside(loss, "offset"), scored=True)[0][1]
        groups = self._beside(loss, role)
        if "offset" in self.columns and self._origin is None:
            finite = np.isfinite(self._numbers("offset"))
            groups = replace(groups, y=np.where(finite, groups.y, np.nan))
        assert groups.c is not None
        numeric.check(loss, role, groups.c)
        return numeric.score(loss, groups)

    def _beside(self, loss: Loss, role: str = "") -> Runs:
        """The groups, with the column in this role as their `c`."""
        y, other = self.columns["y"], self.columns.get(role)
        if self._origin is None:
            numeric.check(loss, "y", self._y.y)
            return self._y if other is None else replace(self._y, c=self._numbers(role))
        if other is None:
            return self._y
        # Residuals stay exact however far apart the rows are, but trimming needs the ranks of y.
        residuals = temporal.gap(y, other)
        shown = self._y.y if numeric.defined(loss).solver.trims else residuals
        return replace(self._y, y=shown, c=shown - residuals)

    @cached_property
    def _y(self) -> Runs:
        """Times are seconds from their group's origin."""
        if self._origin is None:
            return self._groups(self._numbers("y"))
        times, origins = self.columns["y"], np.repeat(self._origin, np.diff(self.offsets))
        return self._groups(temporal.seconds(temporal.ticks(times), origins, times.dtype))

    @cached_property
    def _origin(self) -> Array | None:
        if not temporal.kind(self.columns["y"].dtype):
            return None
        return np.asarray(np.minimum.reduceat(temporal.ticks(self.columns["y"]), self.offsets[:-1]))

    def _numbers(self, role: str) -> Array:
        return self.columns[role].cast(pl.Float64).to_numpy()

    def _constants(self, c: Array) -> pl.Series:
        if self._origin is None:
            return pl.Series(c)
        return temporal.restore(c, self._origin, self.columns["y"].dtype)


class _LabelBatch(_Batch):
    def best(self, loss: Loss) -> pl.Series:
        coded, codes = LabelLoss.of(loss, *encode(self.columns["y"]))
        return coded.best(self._groups(codes))

    def intercept(self, loss: Loss) -> pl.Series:
        return labels.centred_logs(self.best(loss))

    def score(self, loss: Loss, role: str, complement: bool = False) -> Array:
        """Of the column in this role, or of the best constant if there is none."""
        y = self.columns["y"]
        if role not in self.columns:
            coded, codes = LabelLoss.of(loss, *encode(y))
            return coded.least(self._groups(codes), complement)
        losses = labels.defined(loss).solver.row_losses(loss.name, role, y, self.columns[role])
        return self._groups(losses).solve(lambda block: [labels.mean_loss(block, complement)])[0]


def _flatten(loss: Loss, lists: Mapping[str, pl.Series]) -> tuple[dict[str, pl.Series], Array]:
    """Each column's values and the size of each group, with scalars given to every row."""
    # Series methods read a name such as ^a$ as a pattern, so the user's names stop here.
    lists = {role: column.alias(role) for role, column in lists.items()}
    lengths = {name: column.list.len().fill_null(0).to_numpy() for name, column in lists.items()}
    # A literal arrives as one list for all groups, and an aggregate as one value in each list.
    count = next((len(length) for length in lengths.values() if len(length) != 1), 1)
    sizes = next((length for length in lengths.values() if (length != 1).any()), lengths["y"])
    sizes = np.broadcast_to(sizes, count).astype(np.int64)

    columns = {}
    for name, column in lists.items():
        flat = column.explode(empty_as_null=False, keep_nulls=False)
        if len(column) == count and np.array_equal(lengths[name], sizes):
            columns[name] = flat
        elif len(column) == 1 and len(flat) == 1:
            columns[name] = flat.new_from_index(0, int(sizes.sum()))
        elif (lengths[name] == 1).all():
            columns[name] = flat.gather(np.repeat(np.arange(count, dtype=np.uint32), sizes))
        else:
            raise loss.error(
                f"{name} must have a value for each row of y", f"{len(flat)} for {sizes.sum()} rows"
            )
    return columns, sizes
