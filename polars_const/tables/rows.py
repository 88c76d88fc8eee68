"""The user's table as arrays: the outcomes, the rows that count, and the keys as codes.

A row counts if it has a target, a weight above 0 and, where one is named, an offset. A mask is an
array of Booleans over the rows of the table, and None is the mask of all rows.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from types import UnionType
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np
import polars as pl

from polars_const.catalogue import Loss
from polars_const.groups import temporal
from polars_const.groups.codes import encode
from polars_const.groups.columns import Array, Column, Lazy, kept, pieces, stored
from polars_const.groups.keys import Coded, Keys
from polars_const.per_group import checks, numeric
from polars_const.solvers import rules
from polars_const.support.threads import cached_property
from polars_const.tables import reading
from polars_const.tables.bins import Bins, FittedBins, as_numbers
from polars_const.tables.crossed import Crossed
from polars_const.tables.frames import Data, pick

if TYPE_CHECKING:
    from polars_const.judging.predictions import Predictions

Names: TypeAlias = str | Sequence[str] | None
Key: TypeAlias = str | Bins | FittedBins
By: TypeAlias = str | Bins | Crossed | Sequence[Key] | None
FittedKey: TypeAlias = str | FittedBins


def listed_keys(argument: str, given: By, kind: type | UnionType = Key) -> list[Key]:
    """One key, several or none, as a list with no repeats. `argument` names them in an error."""
    if given is None:
        return []
    keys = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if any(isinstance(key, Crossed) for key in keys):
        rule = "crossed keys are the whole by of fit, out_of_fold, report or an estimator"
        raise ValueError(f"{argument} cannot take {given!r} here: {rule}")
    if not all(isinstance(key, kind) for key in keys):
        raise ValueError(f"{argument} must be column names, got {given!r}")
    return [*dict.fromkeys(cast(list[Key], keys))]


def listed_by(by: By) -> list[Key]:
    """The keys of a `by` that may be crossed."""
    return listed_keys("by", cast(By, by.keys) if isinstance(by, Crossed) else by)


def listed_names(argument: str, given: Names) -> list[str]:
    """As `listed_keys`, where bins are not allowed."""
    return [*map(str, listed_keys(argument, given, str))]


@dataclass(frozen=True)
class Outcomes:
    """The targets, weights and offsets of some rows.

    Attributes:
        dtype: The type of the user's target column.
        numbers: The target as floats, or as ticks for a time, if a loss of numbers needs it.
        labels: The target as codes, if a label loss needs it.
    """

    dtype: pl.DataType
    numbers: Array | None
    labels: Coded | None
    w: Array | None
    offset: Array | None

    def __len__(self) -> int:
        column = self.labels.codes if self.labels else self.numbers
        assert column is not None
        return len(column)

    @property
    def timed(self) -> bool:
        """Whether the target is a date, a datetime or a duration."""
        return temporal.kind(self.dtype) is not None

    @cached_property
    def origin(self) -> int:
        """The earliest tick of a target of times, and otherwise 0."""
        ticks = self.numbers if self.timed and len(self) else None
        return 0 if ticks is None else int(ticks.min())

    @cached_property
    def y(self) -> Array:
        """The target as floats. A time is the seconds since `origin`."""
        assert self.numbers is not None
        if not self.timed:
            return self.numbers
        return stored(Lazy(lambda x: temporal.seconds(x, self.origin, self.dtype), self.numbers))

    def only(self, mask: Column | None) -> "Outcomes":
        """The outcomes of the rows that a mask selects."""
        if mask is None:
            return self
        codes = self.labels.codes if self.labels else None
        numbers, codes, w, offset = kept(mask, self.numbers, codes, self.w, self.offset)
        labels = self.labels and Coded(codes, self.labels.values)
        return replace(self, numbers=numbers, labels=labels, w=w, offset=offset)


@dataclass(frozen=True)
class Rows:
    """Every row of a table.

    Attributes:
        y: The user's name for the target.
        offset: The user's name for the offset, if there is one.
        used: The mask of the rows that count.
        outcomes: Those of all rows. In a row that does not count, they mean nothing.
        table: The arrays and codes that were read, by slot.
    """

    y: str
    offset: str | None
    used: Array | None
    outcomes: Outcomes
    table: reading.Table
    _schema: pl.Schema
    _bins: dict[Bins, FittedBins] = field(default_factory=dict)

    @property
    def height(self) -> int:
        return self.table.height

    @cached_property
    def counted(self) -> Outcomes:
        """The outcomes of the rows that count."""
        return self.outcomes.only(self.used)

    def numbers(self, key: Bins | FittedBins) -> tuple[pl.DataType, Array]:
        """The type of a column that was read to be binned, and its values `as_numbers`."""
        return self._schema[_slot(key)], self.table.arrays[_slot(key)]

    def has_key(self, name: str) -> bool:
        """Whether a column was read as a key."""
        return _slot(name) in self.table.coded

    def fitted(self, key: Key) -> FittedKey:
        """The key, with the edges of its bins fitted on these rows if it has none yet."""
        if isinstance(key, Bins) and key not in self._bins:
            self._bins[key] = FittedBins.fit(key, *self.numbers(key))
        return self._bins[key] if isinstance(key, Bins) else key

    def coded(self, key: Key) -> Coded:
        """Each row's code for a key. A column that was read to be binned can also be a key."""
        if isinstance(key := self.fitted(key), FittedBins):
            return key.coded(*self.numbers(key))
        if _slot(key) in self.table.coded:
            return self.table.coded[_slot(key)]
        return Coded(*encode(pl.Series(self.table.arrays[f"binned {key}"], nan_to_null=True)))

    def keys(self, keys: Iterable[Key]) -> Keys:
        """Each row's group under several keys."""
        return Keys.of([*map(self.coded, keys)], self.height)


def _slot(key: Key) -> str:
    """Our name for a key's column. The prefix keeps it apart from `y`, `weight` and the like."""
    return f"{'key' if isinstance(key, str) else 'binned'} {key}"


def read(
    data: Data,
    y: str,
    losses: Sequence[Loss],
    weight: str | None,
    offset: str | None,
    keys: Iterable[Key],
    predictions: "Predictions | None" = None,
    to_offset: Callable[[pl.Series], pl.Series] | None = None,
) -> Rows:
    """Read the columns and any predictions in one pass, and refuse what the losses cannot take.

    `to_offset` makes the offsets from the `offset` column, where that holds something else.
    """
    if offset == y:
        raise ValueError(f"the offset must not be the target, {y!r}: every constant would be 0")
    slots = {_slot(key): key for key in keys}
    roles = {"y": y} | {k: v for k, v in (("weight", weight), ("offset", offset)) if v is not None}
    names = roles | {slot: str(key) for slot, key in slots.items()}
    names |= predictions.columns if predictions else {}
    frame = pick(data, names)
    schema = frame.collect_schema()
    for loss in losses:
        if offset is not None:
            _check_offset(loss, schema["y"])
        checks.check_types(loss, {role: schema[role] for role in roles})

    def convert(batch: pl.DataFrame) -> dict[str, Array | pl.Series | None]:
        floats = {role: batch[role].cast(pl.Float64) for role in roles if role != "y"}
        if to_offset:
            floats["offset"] = to_offset(floats["offset"])
        target = batch["y"]
        used = rules.counted(losses[0].name, [target, *floats.values()], floats.get("weight"))
        found: dict[str, Array | pl.Series | None] = {k: rules.floats(v) for k, v in floats.items()}
        found["used"] = None if used is None else used.to_numpy()
        if any(loss.definition.on_labels for loss in losses):
            found["labels"] = target if used is None else target.zip_with(used, target.clear(1))
        if not all(loss.definition.on_labels for loss in losses):
            timed = temporal.kind(target.dtype)
            found["y"] = temporal.ticks(target) if timed else rules.floats(target)
        for slot, key in slots.items():
            found[slot] = batch[slot] if isinstance(key, str) else as_numbers(str(key), batch[slot])
        return {**found, **(predictions.convert(batch, used) if predictions else {})}

    if predictions:
        predictions.check(data, frame)
    table = reading.read(reading.batches(data, frame, names), convert)
    arrays, labels = table.arrays, table.coded.get("labels")
    labels = labels and Coded(labels.codes, labels.values.drop_nulls())
    numbers, w, offsets = map(arrays.get, ("y", "weight", "offset"))
    outcomes = Outcomes(schema["y"], numbers, labels, w, offsets)
    rows = Rows(y, offset, partial_mask(arrays.get("used")), outcomes, table, schema)
    for loss in losses:
        if not loss.definition.on_labels and not outcomes.timed:
            numeric.check(loss, "y", rows.counted.y)
    if rows.counted.offset is not None:
        check_finite(losses[0], rows.counted.offset)
    return rows


def _check_offset(loss: Loss, y: pl.DataType) -> None:
    checks.check_link(loss, "intercept or offset", offset=True)
    if temporal.kind(y):
        raise loss.error("with an offset, y must be numeric; subtract one time from the other", y)


def check_finite(loss: Loss, offset: Array) -> None:
    """Refuse an infinite or NaN offset: one would spoil the global constant, and so all others."""
    for rows in pieces(0, len(offset)):
        if len(bad := offset[rows][~np.isfinite(offset[rows])]):
            raise loss.error("an offset must be finite; leave out rows of no exposure", bad[0])


def only(mask: Column | None, column: Column) -> Column:
    """The values of a column in the rows that a mask selects."""
    return column if mask is None else kept(mask, column)[0]


def partial_mask(mask: Array | None) -> Array | None:
    """The mask, or None if it selects every row."""
    return None if mask is None or mask.all() else mask


def all_of(*masks: Array | None) -> Array | None:
    """The mask of the rows that every one of these masks selects."""
    some = [mask for mask in masks if mask is not None]
    if len(some) < 2:
        return some[0] if some else None
    return stored(Lazy(lambda *masks: np.logical_and.reduce(masks), *some))
