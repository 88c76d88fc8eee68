"""Read a query once, into flat arrays and codes. A long scan goes to disk as it is read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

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
Convert = Callable[[pl.DataFrame], Mapping[str, Array | pl.Series | None]]


@dataclass(frozen=True)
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
    # If the query renamed or reordered its columns, Polars would read gigabytes ahead.
    places = (pl.nth(i) for i, name in enumerate(data.collect_schema()) if name in names.values())
    chunks = track(data.select(places).collect_batches(chunk_size=BATCH_ROWS), "Reading")
    stream = (pl.DataFrame([x[name].alias(new) for new, name in names.items()]) for x in chunks)
    held: list[pl.DataFrame] = []
    while sum(map(len, held)) <= columns.HELD and (batch := next(stream, None)) is not None:
        held.append(batch)
    if sum(map(len, held)) <= columns.HELD:
        yield pl.concat(held) if held else picked.clear().collect()
        return
    while held:
        yield held.pop(0)
    yield from stream


def read(stream: Iterator[pl.DataFrame], convert: Convert) -> Table:
    """Convert each batch, and join the results: in memory for one batch, and on disk for more.

    The query runs only once, since a second run might give other rows, or another order.
    """
    first = next(stream)
    if (second := next(stream, None)) is not None:
        return _spilled(chain([first, second], stream), convert)
    found = convert(first)
    arrays = {name: x for name, x in found.items() if isinstance(x, np.ndarray)}
    coded = {name: Coded(*encode(x)) for name, x in found.items() if isinstance(x, pl.Series)}
    return Table(len(first), arrays, coded)


def _spilled(stream: Iterable[pl.DataFrame], convert: Convert) -> Table:
    spills: dict[str, Spill] = defaultdict(Spill)
    coders: dict[str, _SpilledCodes] = defaultdict(_SpilledCodes)
    height = 0
    for batch in stream:
        height += len(batch)
        for name, column in convert(batch).items():
            if not isinstance(column, pl.Series):
                spills[name].append(np.ones(len(batch), bool) if column is None else column)
            else:
                coders[name].append(column)
    arrays = {name: spill.mapped() for name, spill in spills.items()}
    return Table(height, arrays, {name: coder.coded() for name, coder in coders.items()})


class _SpilledCodes:
    """Encodes a column that comes in batches. Until the end, values are numbered as they appear."""

    def __init__(self) -> None:
        self._numbers, self._known = Spill(), pl.Series("value")
        self._waiting: list[pl.Series] = []

    def append(self, column: pl.Series) -> None:
        # Numbering reads all the known values, so as many rows wait for it: the time stays linear.
        if sum(map(len, self._waiting)) > len(self._known):
            self._number_waiting()
        self._waiting.append(column)

    def coded(self) -> Coded:
        self._number_waiting()
        ranks, values = encode(self._known)
        return Coded(renumber(self._numbers.mapped(), ranks), values)

    def _number_waiting(self) -> None:
        codes, values = encode(pl.concat(self._waiting))
        known = self._known.cast(values.dtype).to_frame().with_row_index()
        batch = values.to_frame()
        found = batch.join(known, "value", "left", nulls_equal=True, maintain_order="left")
        new = found["index"].is_null()
        numbers = found["index"].fill_null(0).to_numpy(writable=True)
        numbers[new.to_numpy()] = np.arange(len(known), len(known) + int(new.sum()))
        self._numbers.append(numbers[codes])
        self._known, self._waiting = pl.concat([known["value"], values.filter(new)]), []
