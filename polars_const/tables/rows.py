"""The user's table as arrays: the outcomes, the rows that count, and the keys as codes.

A row counts if it has a target, a weight above 0 and, where one is named, an offset. A mask is an
array of Booleans over the rows of the table, and None is the mask of all rows.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from types import UnionType
from typing import Protocol, TypeAlias, cast

import numpy as np
import polars as pl

from polars_const.catalogue import Loss
from polars_const.groups import temporal
from polars_const.groups.columns import ByRow, Column, Lazy, kept, pieces, stored
from polars_const.groups.keys import Coded, Keys
from polars_const.per_group import checks, numeric
from polars_const.solvers import rules
from polars_const.support.threads import cached_property
from polars_const.tables import reading
from polars_const.tables.bins import Bins, FittedBins, as_numbers
from polars_const.tables.crossed import Crossed
from polars_const.tables.frames import Data, pick

Names: TypeAlias = str | Sequence[str] | None
Key: TypeAlias = str | Bins | FittedBins
By: TypeAlias = str | Bins | Crossed | Sequence[Key] | None
FittedKey: TypeAlias = str | FittedBins


def listed_keys(argument: str, given: By, kind: type | UnionType = Key) -> list[Key]:
    """One key, several or none, as a list with no repeats. `argument` names them in an error."""
    if given is None:
        return []
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    keys = list(cast(Iterable[object], given)) if is_several else [given]
    if any(isinstance(key, Crossed) for key in keys):
        rule = "crossed keys are the whole by of fit, out_of_fold, report or an estimator"
        raise ValueError(f"{argument} cannot take {given!r} here: {rule}")
    if not all(isinstance(key, kind) for key in keys):
        raise ValueError(f"{argument} must be column names, got {given!r}")
    return list(dict.fromkeys(cast(list[Key], keys)))


def listed_by(by: By) -> list[Key]:
    """The keys of a `by` that may be crossed."""
    return listed_keys("by", cast(By, by.keys) if isinstance(by, Crossed) else by)


def listed_names(argument: str, given: Names) -> list[str]:
    """As `listed_keys`, where bins are not allowed."""
    return [str(key) for key in listed_keys(argument, given, str)]


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """The targets, weights and offsets of some rows.

    Attributes:
        dtype: The type of the user's target column.
        numbers: The target as floats, or as ticks for a time, if a loss of numbers needs it.
        labels: The target as codes, if a label loss needs it.
        w: The weights, if the user gave any.
        offset: The offsets, if the user gave any.
    """

    dtype: pl.DataType
    numbers: ByRow | None
    labels: Coded | None
    w: ByRow | None
    offset: ByRow | None

    def __len__(self) -> int:
        column = self.numbers if self.labels is None else self.labels.codes
        assert column is not None
        return len(column)

    @property
    def timed(self) -> bool:
        """Whether the target is a date, a datetime or a duration."""
        return temporal.kind(self.dtype) is not None

    @cached_property
    def origin(self) -> int:
        """The earliest tick of a target of times, and otherwise 0."""
        if not self.timed or self.numbers is None or not len(self):
            return 0
        return int(self.numbers.min())

    @cached_property
    def y(self) -> ByRow:
        """The target as floats. A time is the seconds since `origin`."""
        assert self.numbers is not None
        if not self.timed:
            return self.numbers
        in_seconds = partial(temporal.seconds, origin=self.origin, dtype=self.dtype)
        return stored(Lazy(in_seconds, self.numbers))

    def only(self, mask: Column | None) -> "Outcomes":
        """The outcomes of the rows that a mask selects."""
        if mask is None:
            return self
        codes = None if self.labels is None else self.labels.codes
        numbers, codes, w, offset = kept(mask, self.numbers, codes, self.w, self.offset)
        labels = None if self.labels is None else Coded(codes=codes, values=self.labels.values)
        return replace(self, numbers=numbers, labels=labels, w=w, offset=offset)


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Every row of a table.

    Attributes:
        y: The user's name for the target.
        offset: The user's name for the offset, if there is one.
        used: The mask of the rows that count.
        outcomes: Those of all rows. In a row that does not count, they mean nothing.
        table: The arrays and codes that were read. Each has a slot: our own name for it.
        schema: The type of the user's column, for each slot that was read from one.
    """

    y: str
    offset: str | None
    used: ByRow | None
    outcomes: Outcomes
    table: reading.Table
    schema: pl.Schema
    _bins: dict[Bins, FittedBins] = field(default_factory=dict)

    @property
    def height(self) -> int:
        return self.table.height

    @cached_property
    def counted(self) -> Outcomes:
        """The outcomes of the rows that count."""
        return self.outcomes.only(self.used)

    def numbers(self, key: Bins | FittedBins) -> tuple[pl.DataType, ByRow]:
        """The type of a column that was read to be binned, and its values `as_numbers`."""
        return self.schema[_slot(key)], self.table.arrays[_slot(key)]

    def has_key(self, name: str) -> bool:
        """Whether a column was read as a key."""
        return _slot(name) in self.table.coded

    def fitted(self, key: Key) -> FittedKey:
        """The key, with the edges of its bins fitted on these rows if it has none yet."""
        if not isinstance(key, Bins):
            return key
        if key not in self._bins:
            self._bins[key] = FittedBins.fit(key, *self.numbers(key))
        return self._bins[key]

    def coded(self, key: Key) -> Coded:
        """Each row's code for a key. A column that was read to be binned can also be a key."""
        key = self.fitted(key)
        if isinstance(key, FittedBins):
            return key.coded(*self.numbers(key))
        if self.has_key(key):
            return self.table.coded[_slot(key)]
        numbers = self.table.arrays[_binned_slot(key)]
        return reading.coded_column(pl.Series(numbers, nan_to_null=True))

    def keys(self, keys: Iterable[Key]) -> Keys:
        """Each row's group under several keys."""
        return Keys.of([self.coded(key) for key in keys], self.height)


def _slot(key: Key) -> str:
    """Our name for a key's column. The prefix keeps it apart from `y`, `weight` and the like."""
    return f"key {key}" if isinstance(key, str) else _binned_slot(key.column)


def _binned_slot(column: str) -> str:
    return f"binned {column}"


def coded_key(key: FittedKey, column: pl.Series) -> Coded:
    """The code of each value of a key's column, or for bins the code of each value's bin."""
    if isinstance(key, str):
        return reading.coded_column(column)
    return key.coded(column.dtype, as_numbers(key.column, column))


class Predictions(Protocol):
    """Models' predictions, which are read in the same pass as the rows that they are for."""

    @property
    def columns(self) -> Mapping[str, str]:
        """The user's name for each slot that is a column of the table."""

    def check(self, data: Data, frame: pl.LazyFrame, /) -> None:
        """Refuse what is wrong with the types of `frame`, the slots that were picked of `data`."""

    def convert(self, batch: pl.DataFrame, used: pl.Series | None, /) -> reading.Converted:
        """What to keep of a batch, in which `used` marks the rows that count."""


def read(
    data: Data,
    y: str,
    losses: Sequence[Loss],
    *,
    weight: str | None = None,
    offset: str | None = None,
    keys: Iterable[Key] = (),
    predictions: Predictions | None = None,
    to_offset: Callable[[pl.Series], pl.Series] | None = None,
) -> Rows:
    """Read the columns and any predictions in one pass, and refuse what the losses cannot take.

    `to_offset` makes the offsets from the `offset` column, where that holds something else.
    """
    if offset == y:
        raise ValueError(f"the offset must not be the target, {y!r}: every constant would be 0")
    roles = {"y": y}
    if weight is not None:
        roles["weight"] = weight
    if offset is not None:
        roles["offset"] = offset
    key_slots = {_slot(key): key for key in keys}
    names = roles | {slot: str(key) for slot, key in key_slots.items()}
    if predictions is not None:
        names.update(predictions.columns)

    frame = pick(data, names)
    schema = frame.collect_schema()
    for loss in losses:
        if offset is not None:
            _check_offset(loss, schema["y"])
        checks.check_types(loss, {role: schema[role] for role in roles})
    if predictions is not None:
        predictions.check(data, frame)

    convert = partial(
        _converted, losses=losses, key_slots=key_slots, predictions=predictions, to_offset=to_offset
    )
    table = reading.read(reading.batches(data, frame, names), convert)
    rows = Rows(
        y=y,
        offset=offset,
        used=partial_mask(table.arrays.get("used")),
        outcomes=_outcomes(table, schema["y"]),
        table=table,
        schema=schema,
    )
    _check_values(rows, losses)
    return rows


def _converted(
    batch: pl.DataFrame,
    *,
    losses: Sequence[Loss],
    key_slots: Mapping[str, Key],
    predictions: Predictions | None,
    to_offset: Callable[[pl.Series], pl.Series] | None,
) -> reading.Converted:
    """What `read` keeps of a batch, by slot."""
    target = batch["y"]
    floats = {role: batch[role].cast(pl.Float64) for role in ("weight", "offset") if role in batch}
    if to_offset is not None:
        floats["offset"] = to_offset(floats["offset"])
    used = rules.counted(losses[0].name, [target, *floats.values()], floats.get("weight"))

    slots: dict[str, ByRow | pl.Series | None] = {}
    slots["used"] = None if used is None else rules.as_mask(used)
    for role, column in floats.items():
        slots[role] = rules.floats(column)
    on_labels = [loss.definition.on_labels for loss in losses]
    if any(on_labels):  # a row that does not count must add no label
        slots["labels"] = target if used is None else target.zip_with(used, target.clear(1))
    if not all(on_labels):
        is_time = temporal.kind(target.dtype) is not None
        slots["y"] = temporal.ticks(target) if is_time else rules.floats_ignoring_nulls(target)
    for slot, key in key_slots.items():
        slots[slot] = batch[slot] if isinstance(key, str) else as_numbers(key.column, batch[slot])
    if predictions is not None:
        slots.update(predictions.convert(batch, used))
    return slots


def _outcomes(table: reading.Table, dtype: pl.DataType) -> Outcomes:
    labels = table.coded.get("labels")
    if labels is not None:
        labels = Coded(codes=labels.codes, values=labels.values.drop_nulls())
    return Outcomes(
        dtype=dtype,
        numbers=table.arrays.get("y"),
        labels=labels,
        w=table.arrays.get("weight"),
        offset=table.arrays.get("offset"),
    )


def _check_offset(loss: Loss, y: pl.DataType) -> None:
    checks.check_link(loss, "intercept or offset", offset=True)
    if temporal.kind(y):
        raise loss.error("with an offset, y must be numeric; subtract one time from the other", y)


def _check_values(rows: Rows, losses: Sequence[Loss]) -> None:
    """Refuse a target outside a loss's domain, or an offset that is not finite."""
    for loss in losses:
        if not loss.definition.on_labels and not rows.outcomes.timed:
            numeric.check(loss, "y", rows.counted.y)
    if rows.counted.offset is not None:
        check_finite(losses[0], rows.counted.offset)


def check_finite(loss: Loss, offset: ByRow) -> None:
    """Refuse an infinite or NaN offset: one would spoil the global constant, and so all others."""
    for rows in pieces(0, len(offset)):
        piece = offset[rows]
        bad = piece[~np.isfinite(piece)]
        if len(bad):
            raise loss.error("an offset must be finite; leave out rows of no exposure", bad[0])


def only(mask: Column | None, column: Column) -> Column:
    """The values of a column in the rows that a mask selects."""
    return column if mask is None else kept(mask, column)[0]


def partial_mask(mask: ByRow | None) -> ByRow | None:
    """The mask, or None if it selects every row."""
    return None if mask is None or mask.all() else mask


def all_of(*masks: ByRow | None) -> ByRow | None:
    """The mask of the rows that every one of these masks selects."""
    given = [mask for mask in masks if mask is not None]
    if not given:
        return None
    if len(given) == 1:
        return given[0]
    return stored(Lazy(lambda *parts: np.logical_and.reduce(parts), *given))
