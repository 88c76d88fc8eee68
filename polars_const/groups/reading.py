"""Read a query once, into flat arrays and codes. A long scan goes to disk as it is read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from polars_const.frames import Data
from polars_const.groups import columns
from polars_const.groups.codes import encode, renumbered
from polars_const.groups.columns import Array, Spill
from polars_const.groups.keys import Coded
from polars_const.progress import track

BATCH_ROWS = 1_000_000

# What to keep of some rows: arrays as they are, series as codes, and None for a mask of all rows.
Convert = Callable[[pl.DataFrame], Mapping[str, Array | pl.Series | None]]


@dataclass(frozen=True)
class Table:
    height: int
    arrays: Mapping[str, Array]
    coded: Mapping[str, Coded]


def batches(data: Data, picked: pl.LazyFrame, names: Mapping[str, str]) -> Iterator[pl.DataFrame]:
    """The columns that were `picked` by these names: whole, or from a long scan in batches."""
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
    """A query runs once, so it may give its rows in any order, and change afterwards."""
    first = next(stream)
    if (second := next(stream, None)) is not None:
        return _spilled(chain([first, second], stream), convert)
    found = convert(first)
    return Table(
        len(first),
        {name: x for name, x in found.items() if isinstance(x, np.ndarray)},
        {name: Coded(*encode(x)) for name, x in found.items() if isinstance(x, pl.Series)},
    )


def _spilled(stream: Iterable[pl.DataFrame], convert: Convert) -> Table:
    spills: dict[str, Spill] = defaultdict(Spill)
    known: dict[str, pl.Series] = {}  # the values of each code so far, in order of appearance
    height = 0
    for batch in stream:
        height += len(batch)
        for name, column in convert(batch).items():
            if isinstance(column, pl.Series):
                codes, values = encode(column)
                numbers, known[name] = _numbered(values, known.get(name, values.clear()))
                spills[name].append(numbers[codes])
            else:
                spills[name].append(np.ones(len(batch), bool) if column is None else column)
    arrays = {name: spill.mapped() for name, spill in spills.items()}
    coded = {}
    for name, values in known.items():
        ranks, ordered = encode(values)
        coded[name] = Coded(renumbered(arrays.pop(name), ranks), ordered)
    return Table(height, arrays, coded)


def _numbered(values: pl.Series, known: pl.Series) -> tuple[Array, pl.Series]:
    """The place of each value among the known ones, once the new ones have been added."""
    places = known.to_frame().with_row_index()
    found = values.to_frame().join(places, "value", "left", nulls_equal=True, maintain_order="left")
    new = found["index"].is_null()
    numbers = found["index"].fill_null(0).to_numpy(writable=True)
    numbers[new.to_numpy()] = np.arange(len(known), len(known) + int(new.sum()))
    return numbers, pl.concat([known, values.filter(new)])
