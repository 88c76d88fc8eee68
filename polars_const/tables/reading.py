"""Read a query once, into flat arrays and codes. A long scan goes to disk as it is read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_const.groups import columns
from polars_const.groups.codes import encode, renumber
from polars_const.groups.columns import Array, Spill
from polars_const.groups.keys import Coded
from polars_const.support.progress import track
from polars_const.tables.frames import Data

BATCH_ROWS = 1_000_000

# From a batch of rows to the columns to keep, by name. An array is kept as it is, and a series is
# encoded. None stands for a mask that is true in every row of the batch.
Converted: TypeAlias = Mapping[str, Array | pl.Series | None]
Convert: TypeAlias = Callable[[pl.DataFrame], Converted]


@dataclass(frozen=True, kw_only=True)
class Table:
    """What a `Convert` kept of all the rows: its arrays, and its series as codes, by name."""

    height: int
    arrays: Mapping[str, Array]
    coded: Mapping[str, Coded]


def batches(data: Data, picked: pl.LazyFrame, names: Mapping[str, str]) -> Iterator[pl.DataFrame]:
    """The rows of `picked`, which is `frames.pick(data, names)`.

    They come as one frame, unless `data` is a scan of over HELD rows.
    """
    if not isinstance(data, pl.LazyFrame) or not names:
        yield picked.collect(engine="in-memory")
        return
    stream = _scanned(data, names)
    held: list[pl.DataFrame] = []
    held_rows = 0
    for batch in stream:
        held.append(batch)
        held_rows += len(batch)
        if held_rows > columns.HELD:
            break
    if held_rows <= columns.HELD:
        yield pl.concat(held) if held else picked.clear().collect()
        return
    while held:  # each batch is freed once the caller has it
        yield held.pop(0)
    yield from stream


def _scanned(scan: pl.LazyFrame, names: Mapping[str, str]) -> Iterator[pl.DataFrame]:
    """Batches of a scan's columns, which are given as `{new name: the user's name}`."""
    # If the query renamed or reordered its columns, Polars would read gigabytes ahead.
    wanted = set(names.values())
    places = [place for place, name in enumerate(scan.collect_schema()) if name in wanted]
    chunks = scan.select(map(pl.nth, places)).collect_batches(chunk_size=BATCH_ROWS)
    for chunk in track(chunks, "Reading"):
        yield pl.DataFrame([chunk[name].alias(new) for new, name in names.items()])


def read(stream: Iterator[pl.DataFrame], convert: Convert) -> Table:
    """Convert each batch, and join the results: in memory for one batch, and on disk for more.

    The query runs only once, since a second run might give other rows, or another order.
    """
    first = next(stream)
    second = next(stream, None)
    if second is not None:
        return _spilled(chain([first, second], stream), convert)
    arrays = {}
    coded = {}
    for name, column in convert(first).items():
        if isinstance(column, pl.Series):
            coded[name] = coded_column(column)
        elif column is not None:
            arrays[name] = column
    return Table(height=len(first), arrays=arrays, coded=coded)


def coded_column(column: pl.Series) -> Coded:
    """A column as a code for each row, and the value of each code."""
    codes, values = encode(column)
    return Coded(codes=codes, values=values)


def _spilled(stream: Iterable[pl.DataFrame], convert: Convert) -> Table:
    spills: dict[str, Spill] = defaultdict(Spill)
    coders: dict[str, _SpilledCodes] = defaultdict(_SpilledCodes)
    height = 0
    for batch in stream:
        height += len(batch)
        for name, column in convert(batch).items():
            if isinstance(column, pl.Series):
                coders[name].append(column)
            elif column is None:
                spills[name].append(np.ones(len(batch), bool))
            else:
                spills[name].append(column)
    arrays = {name: spill.mapped() for name, spill in spills.items()}
    coded = {name: coder.coded() for name, coder in coders.items()}
    return Table(height=height, arrays=arrays, coded=coded)


class _SpilledCodes:
    """Encodes a column that comes in batches. Until the end, values are numbered as they appear."""

    def __init__(self) -> None:
        self._numbers = Spill()
        self._known = pl.Series("value")  # the value of each number
        self._waiting: list[pl.Series] = []

    def append(self, column: pl.Series) -> None:
        # Numbering reads all the known values, so as many rows wait for it: the time stays linear.
        if sum(map(len, self._waiting)) > len(self._known):
            self._number_waiting()
        self._waiting.append(column)

    def coded(self) -> Coded:
        """All the rows that were appended, with codes in the order of their values."""
        self._number_waiting()
        ranks, values = encode(self._known)
        return Coded(codes=renumber(self._numbers.mapped(), ranks), values=values)

    def _number_waiting(self) -> None:
        codes, values = encode(pl.concat(self._waiting))
        known = self._known.cast(values.dtype).to_frame().with_row_index("number")
        batch = values.to_frame()
        found = batch.join(known, "value", "left", nulls_equal=True, maintain_order="left")
        is_new = found["number"].is_null()
        new_values = values.filter(is_new)
        numbers = found["number"].fill_null(0).to_numpy(writable=True)
        numbers[is_new.to_numpy()] = len(known) + np.arange(len(new_values))
        self._numbers.append(numbers[codes])
        self._known = pl.concat([known["value"], new_values])
        self._waiting = []
