"""Answer a verb of Polars for a batch of groups, from columns that hold a list for each group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import partial
from typing import assert_never

import numpy as np
import polars as pl

from polars_const.catalogue import Loss, Target, flipped
from polars_const.groups import temporal
from polars_const.groups.codes import encode
from polars_const.groups.columns import Array, Term, offsets_of, same
from polars_const.groups.grouped import Grouped
from polars_const.groups.keys import Coded
from polars_const.groups.runs import Runs
from polars_const.per_group import labels, numeric
from polars_const.per_group.labels import LabelLoss
from polars_const.per_group.optima import Optima
from polars_const.solvers import rules
from polars_const.solvers.rules import floats
from polars_const.support.threads import cached_property


class Verb(StrEnum):
    BEST = auto()
    INTERVAL = auto()
    SCORE = auto()
    SKILL = auto()
    INTERCEPT = auto()


def run(
    verb: Verb, loss: Loss | list[Loss], roles: list[str], lists: Sequence[pl.Series]
) -> pl.Series:
    """A value per group, or for `best` a list for a list of losses; null where no rows are left.

    `lists` has a column for each role: `y`, and maybe `weight`, `pred`, `baseline` and `offset`.
    """
    first = loss[0] if isinstance(loss, list) else loss
    # Series methods read a name such as ^a$ as a pattern, so the user's names stop here.
    columns, sizes = _flatten(first, {k: x.alias(k) for k, x in zip(roles, lists, strict=True)})
    if "weight" in columns:
        columns["weight"] = columns["weight"].cast(pl.Float64)
    used = rules.counted(first.name, columns.values(), columns.get("weight"))
    if used is not None:
        columns = {name: column.filter(used) for name, column in columns.items()}
        starts = offsets_of(sizes[sizes > 0])[:-1]
        sizes[sizes > 0] = np.add.reduceat(used.to_numpy(), starts, dtype=np.int64)

    if not (filled := sizes > 0).any():
        return pl.Series(dtype=result_type(verb, loss, columns["y"].dtype)).clear(len(sizes))
    batch = _Batch(columns, offsets_of(sizes[filled]), first)
    with np.errstate(all="ignore"):
        if not isinstance(loss, list):
            return with_nulls(batch.answer(verb), filled)
        each_level = map(pl.lit, batch.bests(loss))
    return with_nulls(pl.select(pl.concat_list(each_level)).to_series(), filled)


def result_type(verb: Verb, loss: Loss | list[Loss], y: pl.DataType) -> pl.DataType:
    """The type of a verb's result for one group, given the type of the target."""
    if isinstance(loss, list):
        return pl.List(result_type(verb, loss[0], y))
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
    """A series as long as the mask `filled`: `values` in turn where it is true, else null."""
    if len(values) == len(filled):
        return values
    return values.gather(pl.Series(np.cumsum(filled) - 1).set(pl.Series(~filled), None))


@dataclass(frozen=True)
class _Batch:
    """The rows that count, one group after another: no nulls, zero weights or empty groups.

    `columns` are named by their roles, as in `run`. Every result is indexed by group.
    """

    columns: Mapping[str, pl.Series]
    offsets: Array
    loss: Loss

    def answer(self, verb: Verb) -> pl.Series:
        loss = self.loss
        match verb:
            case Verb.BEST:
                return self.bests([loss])[0]
            case Verb.INTERVAL:
                ends = numeric.interval(loss, self._optima.numbers)
                lower, upper = map(self._optima.constants, ends)
                return pl.DataFrame({"lower": lower, "upper": upper}).to_struct()
            case Verb.SCORE:
                return pl.Series(self._score("pred", partial(flipped, loss)))
            case Verb.SKILL:
                return rules.skill(self._score("pred", same), self._score("baseline", same))
            case Verb.INTERCEPT if loss.definition.on_labels:
                return labels.centred_logs(self.bests([loss])[0])
            case Verb.INTERCEPT:
                term = numeric.intercept(loss, self._beside("offset"))
                if (origins := self._optima.origins) is not None and "offset" not in self.columns:
                    term += temporal.seconds(origins, 0, self.columns["y"].dtype)
                return pl.Series(term)
            case _:
                assert_never(verb)

    def bests(self, losses: Sequence[Loss]) -> list[pl.Series]:
        """The best constants of the batch's loss, or of each of its levels of q."""
        if self.loss.definition.on_labels:
            return [LabelLoss.best(*self._optima.coded(self.loss))]
        found = numeric.bests(losses, self._optima.numbers, scored=False)
        return [self._optima.constants(best) for (best,) in found]

    def _score(self, role: str, shown: Term) -> Array:
        """The score of the column in this role, or of the best constant if there is none."""
        loss, y, pred = self.loss, self.columns["y"], self.columns.get(role)
        if loss.definition.on_labels:
            if pred is None:
                return LabelLoss.least(*self._optima.coded(loss), shown)
            losses = self._runs(labels.defined(loss).solver.row_losses(loss.name, role, y, pred))
            return losses.solve(lambda block: [block.mean(shown, block.y)])[0]
        if pred is None:
            return numeric.bests([loss], self._beside("offset"), scored=True)[0][1]
        groups = self._beside(role)
        if "offset" in self.columns and self._optima.origins is None:
            finite = np.isfinite(floats(self.columns["offset"]))
            groups = groups.having(y=np.where(finite, groups.y[:], np.nan))
        assert groups.c is not None
        numeric.check(loss, role, groups.c)
        return numeric.score(loss, groups)

    def _beside(self, role: str) -> Grouped:
        """The groups of numbers, with the column in this role, if there is one, as their `c`."""
        groups = self._optima.numbers
        if role not in self.columns:
            return groups
        if self._optima.origins is None:
            return groups.having(c=floats(self.columns[role]))
        # Residuals stay exact however far apart the rows are, but trimming needs the ranks of y.
        residuals = temporal.gap(self.columns["y"], self.columns[role])
        y = groups.y[:] if numeric.defined(self.loss).solver.trims else residuals
        return groups.having(y=y, c=y - residuals)

    @cached_property
    def _optima(self) -> Optima:
        y = self.columns["y"]
        if self.loss.definition.on_labels:
            coded = Coded(*encode(y))
            return Optima(self._runs(coded.codes), y.dtype, coded)
        if temporal.kind(y.dtype):
            return Optima(self._runs(temporal.ticks(y)), y.dtype)
        numeric.check(self.loss, "y", numbers := floats(y))
        return Optima(self._runs(numbers), y.dtype)

    def _runs(self, y: Array) -> Runs:
        weight = self.columns.get("weight")
        return Runs(self.offsets, y, None if weight is None else floats(weight))


def _flatten(loss: Loss, lists: Mapping[str, pl.Series]) -> tuple[dict[str, pl.Series], Array]:
    """Each column's values, one group after another, and the size of each group.

    A column with one value in all, or one for each group, is repeated for every row.
    """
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
            found = f"{len(flat)} for {sizes.sum()} rows"
            raise loss.error(f"{name} must have a value for each row of y", found)
    return columns, sizes
