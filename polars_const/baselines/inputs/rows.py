"""The user's table as arrays: the outcomes, the rows that count, and the keys as codes.

Columns go by our own names from here on, so that the user's can never collide with them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np
import polars as pl

from polars_const import plan, rules, temporal
from polars_const.baselines.inputs import matching as key_types
from polars_const.baselines.inputs.bins import Bins, Ranges, as_numbers
from polars_const.catalogue import Loss
from polars_const.frames import Data, pick
from polars_const.groups import reading
from polars_const.groups.columns import Array, Column, Lazy, chained, kept, pieces, stored
from polars_const.groups.keys import Coded
from polars_const.solvers import numeric

Names: TypeAlias = str | Sequence[str] | None
By: TypeAlias = str | Bins | Sequence[str | Bins] | None
Key: TypeAlias = str | Bins | Ranges
FittedKey: TypeAlias = str | Ranges


def listed_keys(argument: str, given: By) -> list[Key]:
    """One key, several or none, as a list with no repeats."""
    if given is None:
        return []
    keys = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(key, str | Bins) for key in keys):
        raise ValueError(f"{argument} must be column names, got {given!r}")
    return [*dict.fromkeys(keys)]


def listed_names(argument: str, given: Names) -> list[str]:
    keys = listed_keys(argument, given)
    if any(isinstance(key, Bins) for key in keys):
        raise ValueError(f"{argument} must be column names, got {given!r}")
    return [*map(str, keys)]


@dataclass(frozen=True)
class Outcomes:
    """The targets, weights and offsets of some rows.

    Attributes:
        numbers: The target as floats, or as ticks for a time, if a loss of numbers needs it.
        labels: The target as codes, if a label loss needs it.
        origin: The tick from which times are counted in seconds.
    """

    dtype: pl.DataType
    numbers: Array | None
    labels: Coded | None
    w: Array | None
    offset: Array | None
    origin: int = 0

    def __len__(self) -> int:
        column = self.labels.codes if self.labels else self.numbers
        assert column is not None
        return len(column)

    @property
    def timed(self) -> bool:
        return temporal.kind(self.dtype) is not None

    @cached_property
    def y(self) -> Array:
        """The target as floats."""
        assert self.numbers is not None
        if not self.timed:
            return self.numbers
        return stored(Lazy(lambda x: temporal.seconds(x, self.origin, self.dtype), self.numbers))

    def only(self, mask: Column | None) -> "Outcomes":
        if mask is None:
            return self
        return self._taken(lambda columns: kept(mask, *columns))

    def after(self, start: int) -> "Outcomes":
        return self._taken(lambda columns: [x if x is None else x[start:] for x in columns])

    def _taken(self, take: Callable[[list[Array | None]], list[Any]]) -> "Outcomes":
        codes = self.labels.codes if self.labels else None
        numbers, codes, w, offset = take([self.numbers, codes, self.w, self.offset])
        labels = self.labels and Coded(codes, self.labels.values)
        return replace(self, numbers=numbers, labels=labels, w=w, offset=offset)


class Extra(Protocol):
    """More columns to take in the same pass."""

    @property
    def columns(self) -> Mapping[str, str]:
        """The user's name for each of ours."""

    def check(self, data: Data, frame: pl.LazyFrame) -> None:
        """Refuse what does not fit the table, before any row is read."""

    def convert(self, batch: pl.DataFrame, used: pl.Series | None) -> Mapping[str, Array | None]:
        """The arrays to keep of the next rows."""


@dataclass(frozen=True)
class Rows:
    """Every row of a table. `used` marks those that count, and is None if all do."""

    height: int
    used: Array | None
    outcomes: Outcomes
    table: reading.Table
    _slots: Mapping[Key, str]
    _schema: pl.Schema
    _ranges: dict[Bins, Ranges] = field(default_factory=dict)

    @cached_property
    def counted(self) -> Outcomes:
        return self.outcomes.only(self.used)

    def fitted(self, key: Key) -> FittedKey:
        """The key, with the edges of its bins fitted on these rows."""
        if not isinstance(key, Bins):
            return key
        if key not in self._ranges:
            slot, weight = self._slots[key], self.outcomes.w
            self._ranges[key] = Ranges.fit(key, self._schema[slot], self.table.arrays[slot], weight)
        return self._ranges[key]

    def coded(self, key: Key, fitted: FittedKey | None = None) -> Coded:
        """A key that was read, in bins that were `fitted` elsewhere or else on these rows."""
        slot, fitted = self._slots[key], fitted or self.fitted(key)
        if isinstance(fitted, str):
            return self.table.coded[slot]
        return fitted.coded(self._schema[slot], self.table.arrays[slot])


def only(mask: Column | None, column: Column) -> Column:
    """The rows of a mask; None is a mask of all rows."""
    return column if mask is None else kept(mask, column)[0]


def read(
    data: Data,
    y: str,
    losses: Sequence[Loss],
    keys: Iterable[Key],
    weight: str | None = None,
    offset: str | None = None,
    extra: Extra | None = None,
    linked: Callable[[Array], Array] | None = None,
) -> Rows:
    """Take the columns, and refuse what the losses cannot take. `linked` makes the offsets."""
    slots = {key: f"key{index}" for index, key in enumerate(dict.fromkeys(keys))}
    roles = {"y": y} | {k: v for k, v in (("weight", weight), ("offset", offset)) if v is not None}
    others = extra.columns if extra else {}
    names = {**roles, **{slot: str(key) for key, slot in slots.items()}, **others}
    frame = pick(data, names)
    schema = frame.collect_schema()
    for loss in losses:
        if offset is not None:
            _check_offset(loss, schema["y"])
        plan.check_types(loss, {role: schema[role] for role in roles})

    def convert(batch: pl.DataFrame) -> dict[str, Array | pl.Series | None]:
        floats = {role: batch[role].cast(pl.Float64) for role in roles if role != "y"}
        target = batch["y"]
        used = rules.counted(losses[0].name, [target, *floats.values()], floats.get("weight"))
        found: dict[str, Array | pl.Series | None] = {k: v.to_numpy() for k, v in floats.items()}
        found["used"] = None if used is None else used.to_numpy()
        if any(loss.definition.on_labels for loss in losses):
            found["labels"] = target if used is None else target.zip_with(used, target.clear(1))
        if not all(loss.definition.on_labels for loss in losses):
            timed = temporal.kind(target.dtype)
            found["y"] = temporal.ticks(target) if timed else target.cast(pl.Float64).to_numpy()
        for key, slot in slots.items():
            found[slot] = batch[slot] if isinstance(key, str) else as_numbers(str(key), batch[slot])
        return {**found, **(extra.convert(batch, used) if extra else {})}

    if extra:
        extra.check(data, frame)
    table = reading.read(reading.batches(data, frame, names), convert)
    arrays, labels = table.arrays, table.coded.get("labels")
    used = partial_mask(arrays.get("used"))
    offsets = arrays.get("offset")
    outcomes = Outcomes(
        schema["y"],
        arrays.get("y"),
        labels and Coded(labels.codes, labels.values.drop_nulls()),
        arrays.get("weight"),
        offsets if offsets is None or linked is None else stored(Lazy(linked, offsets)),
    )
    rows = Rows(table.height, used, _with_origin(outcomes, used), table, slots, schema)
    for loss in losses:
        _check_values(loss, rows.counted)
    return rows


def partial_mask(mask: Array | None) -> Array | None:
    """The mask, or None if it takes every row."""
    return None if mask is None or mask.all() else mask


def all_of(*masks: Array | None) -> Array | None:
    """The rows that every mask takes."""
    some = [mask for mask in masks if mask is not None]
    if len(some) < 2:
        return some[0] if some else None
    return stored(Lazy(lambda *masks: np.logical_and.reduce(masks), *some))


def _check_offset(loss: Loss, y: pl.DataType) -> None:
    plan.check_link(loss, "intercept or offset", offset=True)
    if temporal.kind(y):
        raise loss.error("with an offset, y must be numeric; subtract one time from the other", y)


def _check_values(loss: Loss, counted: Outcomes) -> None:
    if not loss.definition.on_labels and not counted.timed:
        numeric.check(loss, "y", counted.y)
    if counted.offset is not None:
        check_finite(loss, counted.offset)


def check_finite(loss: Loss, offset: Array) -> None:
    """One such offset would spoil the global constant, and with it every blended one."""
    for rows in pieces(0, len(offset)):
        if len(bad := offset[rows][~np.isfinite(offset[rows])]):
            raise loss.error("an offset must be finite; leave out rows of no exposure", bad[0])


def _with_origin(outcomes: Outcomes, used: Array | None) -> Outcomes:
    if outcomes.numbers is None or not outcomes.timed:
        return outcomes
    ticks = stored(only(used, outcomes.numbers))
    return replace(outcomes, origin=int(ticks.min()) if len(ticks) else 0)


def stacked(name: str, train: Rows, test: Rows) -> tuple[Outcomes, Array | None]:
    """The outcomes that count, training rows first, and which rows they are."""
    first, second = train.counted, test.counted
    kinds = [temporal.kind(side.dtype) for side in (first, second)]
    if kinds[0] != kinds[1]:
        raise ValueError(f"{name!r} is of type {first.dtype} in train, but {second.dtype} here")

    def both(a: Column | None, b: Column | None) -> Array | None:
        return None if a is None or b is None else chained(a, b)

    numbers = second.numbers
    if second.timed and numbers is not None:
        # Training rows give the constants their type.
        numbers = temporal.ticks_as(numbers, second.dtype, first.dtype)
    outcomes = replace(
        first,
        numbers=both(first.numbers, numbers),
        labels=first.labels
        and second.labels
        and key_types.stacked(name, first.labels, second.labels),
        w=both(first.w, second.w),
        offset=both(first.offset, second.offset),
    )
    if train.used is None and test.used is None:
        return outcomes, None
    masks = (np.broadcast_to(True, x.height) if x.used is None else x.used for x in (train, test))
    return outcomes, chained(*masks)
