"""Answer a verb of Polars for a batch of groups, from columns that hold a list for each group.

A column's role is the name of the verb's argument that it came in: `y`, `weight`, `pred`,
`baseline` or `offset`.
"""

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
from polars_const.groups.columns import (
    Array,
    ByGroup,
    ByRow,
    Offsets,
    RowFunction,
    offsets_of,
    same,
)
from polars_const.groups.grouped import Grouped
from polars_const.groups.keys import Coded
from polars_const.groups.runs import Runs
from polars_const.per_group import labels, numeric
from polars_const.per_group.optima import Optima
from polars_const.solvers import rules
from polars_const.solvers.rules import floats
from polars_const.support.threads import cached_property


class Verb(StrEnum):
    """What is asked of each group."""

    BEST = auto()
    INTERVAL = auto()
    SCORE = auto()
    SKILL = auto()
    INTERCEPT = auto()


def run(
    verb: Verb, loss: Loss | list[Loss], roles: list[str], lists: Sequence[pl.Series]
) -> pl.Series:
    """The verb's result for each group, which is null where no rows are left.

    `lists` has a column for each of the `roles`. The verb `best` may have a list of losses, one for
    each level of q, and then gives a list for each group.
    """
    first_loss = loss[0] if isinstance(loss, list) else loss
    columns, sizes = _counted_rows(first_loss, dict(zip(roles, lists, strict=True)))
    has_rows = sizes > 0
    if not has_rows.any():
        dtype = result_type(verb, loss, columns["y"].dtype)
        return pl.Series(dtype=dtype).clear(len(sizes))

    batch = _Batch(columns=columns, offsets=offsets_of(sizes[has_rows]), loss=first_loss)
    with np.errstate(all="ignore"):
        if isinstance(loss, list):
            by_level = map(pl.lit, batch.bests(loss))
            results = pl.select(pl.concat_list(by_level)).to_series()
        else:
            results = batch.answer(verb)
    return with_nulls(results, has_rows)


def result_type(verb: Verb, loss: Loss | list[Loss], y: pl.DataType) -> pl.DataType:
    """The type of a verb's result for one group, given the type of the target."""
    if isinstance(loss, list):
        return pl.List(result_type(verb, loss[0], y))
    if verb in (Verb.SCORE, Verb.SKILL):
        return pl.Float64()
    if loss.definition.target is Target.SHARES:
        label = pl.String if y == pl.Null else y  # no map has keys of type Null
        return pl.Map(label, pl.Float64)
    if loss.definition.on_labels:
        return y
    if verb is Verb.INTERCEPT:
        return pl.Float64()
    constant = temporal.constant_type(y) if temporal.kind(y) else pl.Float64()
    if verb is Verb.INTERVAL:
        return pl.Struct({"lower": constant, "upper": constant})
    return constant


def with_nulls(values: pl.Series, filled: Array) -> pl.Series:
    """A series as long as the mask `filled`: `values` in turn where it is true, else null."""
    if len(values) == len(filled):
        return values
    places = pl.Series(np.cumsum(filled) - 1)
    return values.gather(places.set(pl.Series(~filled), None))


def _counted_rows(
    loss: Loss, lists: Mapping[str, pl.Series]
) -> tuple[dict[str, pl.Series], ByGroup]:
    """By role, the values of the rows that count, group after group; and each group's size."""
    # Series methods read a name such as ^a$ as a pattern, so the user's names stop here.
    lists = {role: column.alias(role) for role, column in lists.items()}
    columns, sizes = flatten(loss, lists)
    if "weight" in columns:
        columns["weight"] = columns["weight"].cast(pl.Float64)
    used = rules.counted(loss.name, columns.values(), columns.get("weight"))
    if used is None:
        return columns, sizes
    had_rows = sizes > 0
    starts = offsets_of(sizes[had_rows])[:-1]
    sizes[had_rows] = np.add.reduceat(rules.as_mask(used), starts, dtype=np.int64)
    return {role: column.filter(used) for role, column in columns.items()}, sizes


def flatten(loss: Loss, lists: Mapping[str, pl.Series]) -> tuple[dict[str, pl.Series], ByGroup]:
    """By role, each column's values, one group after another; and the size of each group.

    A literal arrives as one list for all the groups, and an aggregate as one value in each group's
    list. Either is repeated for every row.
    """
    lengths = {role: _list_lengths(column) for role, column in lists.items()}
    list_counts = [len(column) for column in lists.values()]
    group_count = next((count for count in list_counts if count != 1), 1)
    not_repeated = (length for length in lengths.values() if (length != 1).any())
    sizes = next(not_repeated, lengths["y"])
    sizes = np.broadcast_to(sizes, group_count).astype(np.int64)

    columns = {}
    for role, column in lists.items():
        values = column.explode(empty_as_null=False, keep_nulls=False)
        if len(column) == group_count and np.array_equal(lengths[role], sizes):
            columns[role] = values
        elif len(column) == 1 and len(values) == 1:
            columns[role] = values.new_from_index(0, int(sizes.sum()))
        elif (lengths[role] == 1).all():
            group_of_row = np.repeat(np.arange(group_count, dtype=np.uint32), sizes)
            columns[role] = values.gather(group_of_row)
        else:
            found = f"{len(values)} values for {sizes.sum()} rows"
            raise loss.error(f"{role} must have a value for each row of y", found)
    return columns, sizes


def _list_lengths(column: pl.Series) -> ByGroup:
    """The length of each list, where a null counts as an empty list."""
    lengths = column.list.len()
    if lengths.has_nulls():
        lengths = lengths.fill_null(0)
    return lengths.to_numpy()


@dataclass(frozen=True, kw_only=True)
class _Batch:
    """The rows that count, one group after another: no nulls, zero weights or empty groups.

    Attributes:
        columns: The values of those rows, by role.
        offsets: Where each group's rows start.
    """

    columns: Mapping[str, pl.Series]
    offsets: Offsets
    loss: Loss

    def answer(self, verb: Verb) -> pl.Series:
        """The verb's result for each group."""
        match verb:
            case Verb.BEST:
                return self._best()
            case Verb.INTERVAL:
                return self._interval()
            case Verb.SCORE:
                return pl.Series(self._score("pred", shown=partial(flipped, self.loss)))
            case Verb.SKILL:
                model = self._score("pred", shown=same)
                baseline = self._score("baseline", shown=same)
                return rules.skill(model, baseline)
            case Verb.INTERCEPT:
                return self._intercept()
            case _:
                assert_never(verb)

    def bests(self, losses: Sequence[Loss]) -> list[pl.Series]:
        """For each of some losses of numbers, the best constant of each group."""
        found = numeric.bests(losses, self._optima.numbers, scored=False)
        return [self._optima.constants(best) for [best] in found]

    def _best(self) -> pl.Series:
        if self.loss.definition.on_labels:
            label_loss, groups = self._optima.coded(self.loss)
            return label_loss.best(groups)
        [best] = self.bests([self.loss])
        return best

    def _interval(self) -> pl.Series:
        ends = numeric.interval(self.loss, self._optima.numbers)
        lower, upper = map(self._optima.constants, ends)
        return pl.DataFrame({"lower": lower, "upper": upper}).to_struct()

    def _intercept(self) -> pl.Series:
        if self.loss.definition.on_labels:
            return labels.centred_logs(self._best())
        intercepts = numeric.intercept(self.loss, self._numbers_with("offset"))
        origins = self._optima.origins
        if origins is not None and "offset" not in self.columns:
            # With no offset to start from, the intercept of a time counts from the epoch.
            intercepts = intercepts + temporal.seconds(origins, 0, self.columns["y"].dtype)
        return pl.Series(intercepts)

    def _score(self, role: str, *, shown: RowFunction) -> ByGroup:
        """The score of the predictions in this role, or of the best constant if there are none.

        For a label loss, `shown` turns each row's loss into the row's score.
        """
        if self.loss.definition.on_labels:
            return self._score_of_labels(role, shown)
        if role not in self.columns:
            [(_, least)] = numeric.bests([self.loss], self._numbers_with("offset"), scored=True)
            return least
        groups = self._numbers_with(role)
        if "offset" in self.columns and self._optima.origins is None:
            # An offset that is not finite makes its group NaN, as such a y does.
            is_finite = np.isfinite(floats(self.columns["offset"]))
            groups = groups.having(y=np.where(is_finite, groups.y[:], np.nan))
        assert groups.c is not None
        numeric.check(self.loss, role, groups.c)
        return numeric.score(self.loss, groups)

    def _score_of_labels(self, role: str, shown: RowFunction) -> ByGroup:
        if role not in self.columns:
            label_loss, groups = self._optima.coded(self.loss)
            return label_loss.least(groups, shown)
        solver = labels.defined(self.loss).solver
        losses = solver.row_losses(self.loss.name, role, self.columns["y"], self.columns[role])
        [scores] = self._runs(losses).solve(lambda block: [block.mean(shown, block.y)])
        return scores

    def _numbers_with(self, role: str) -> Grouped:
        """The groups of numbers, with the column in this role, if there is one, as their `c`."""
        groups = self._optima.numbers
        if role not in self.columns:
            return groups
        if self._optima.origins is None:
            return groups.having(c=floats(self.columns[role]))
        # Residuals of times stay exact however far apart the rows are, so they stand in for y.
        # Only trimming, which goes by the ranks of y, needs y itself.
        residuals = temporal.gap(self.columns["y"], self.columns[role])
        y = groups.y[:] if numeric.defined(self.loss).solver.trims else residuals
        return groups.having(y=y, c=y - residuals)

    @cached_property
    def _optima(self) -> Optima:
        y = self.columns["y"]
        if self.loss.definition.on_labels:
            codes, values = encode(y)
            return Optima(self._runs(codes), y.dtype, labels=Coded(codes=codes, values=values))
        if temporal.kind(y.dtype):
            return Optima(self._runs(temporal.ticks(y)), y.dtype)
        numbers = floats(y)
        numeric.check(self.loss, "y", numbers)
        return Optima(self._runs(numbers), y.dtype)

    def _runs(self, y: ByRow) -> Runs:
        """The groups, with their weights and this column as their y."""
        w = floats(self.columns["weight"]) if "weight" in self.columns else None
        return Runs(offsets=self.offsets, y=y, w=w)
