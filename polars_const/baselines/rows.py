"""Rows that may not fit in memory, taken a batch or a bucket of whole groups at a time.

A table in memory is a single batch, so that everything above this file has one code path.
"""

import io
import math
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import polars as pl

from polars_const.progress import track

BATCH_ROWS = 2_000_000

Engine = Literal["auto", "in-memory"]
Step = Callable[[pl.LazyFrame], pl.LazyFrame]


def aggregate(frame: pl.LazyFrame, keys: Sequence[str], *exprs: pl.Expr) -> pl.LazyFrame:
    """Aggregate per group, or the whole frame if there are no keys."""
    return frame.group_by(keys).agg(exprs) if keys else frame.select(exprs)


def join(left: pl.LazyFrame, right: pl.DataFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """Give each row on the left its group's columns, in order. Null is a key like any other."""
    if not keys:
        return left.with_columns(pl.lit(column).first() for column in right)
    return left.join(right.lazy(), on=keys, how="left", nulls_equal=True, maintain_order="left")


@dataclass(frozen=True)
class Rows:
    """Batches that can be read again and again."""

    read: Callable[[], Iterable[pl.LazyFrame]]
    count: int
    schema: pl.Schema

    @staticmethod
    def held(batch: pl.DataFrame | pl.LazyFrame) -> "Rows":
        return Rows(partial(iter, [batch.lazy()]), 1, batch.collect_schema())

    @staticmethod
    def scanned(frame: pl.LazyFrame) -> "Rows":
        count = math.ceil(frame.select(pl.len()).collect().item() / BATCH_ROWS)
        if count <= 1:
            return Rows.held(frame.collect())
        return Rows(partial(_batches, frame), count, frame.collect_schema())

    def batches(self, label: str) -> Iterator[pl.LazyFrame]:
        return track(self.read(), label, self.count)

    def map(self, step: Step) -> "Rows":
        if self.count == 1:
            return Rows.held(step(*self.read()))
        schema = step(self.schema.to_frame().lazy()).collect_schema()
        return Rows(lambda: map(step, self.read()), self.count, schema)

    def sliced(self, width: int) -> "Rows":
        """In smaller batches, for a step that gives each row `width` values."""
        if width == 1:
            return self

        def slices() -> Iterator[pl.LazyFrame]:
            for batch in self.read():
                frame = batch.collect()
                parts = frame.iter_slices(math.ceil(BATCH_ROWS / width)) if len(frame) else [frame]
                yield from (part.lazy() for part in parts)

        return Rows(slices, sum(1 for _ in slices()), self.schema)

    def numbered(self, step: Step) -> "Rows":
        """Add the column `row`, apply the step, and keep the result.

        A query may give its rows in a new order each time it runs, so it must run only once.
        """
        if self.count == 1:
            return self.map(lambda batch: step(batch.with_row_index("row")).collect().lazy())
        spill, pieces, start = _Spill(), [], 0
        for batch in self.batches("Assigning folds"):
            frame = step(batch.with_row_index("row", start)).collect()
            pieces.append(spill.write(frame))
            start += frame.height
        return Rows(lambda: map(spill.read, pieces), self.count, frame.schema)

    def buckets(self, keys: Sequence[str], label: str) -> Iterator[pl.LazyFrame]:
        """The same rows in pieces of about a batch, no group being split between two."""
        if self.count == 1:
            yield from self.read()
            return
        if not keys:
            yield _joined_up(self.batches(label))
            return
        # Reading the source once per bucket would take time quadratic in its size.
        spill = _Spill()
        pieces: dict[object, list[range]] = {}
        bucket = pl.struct(keys).hash() % self.count
        for batch in self.batches("Splitting into buckets"):
            frame = batch.with_columns(bucket=bucket).collect()
            for key, part in frame.partition_by("bucket", include_key=False, as_dict=True).items():
                pieces.setdefault(key, []).append(spill.write(part))
        for parts in track(pieces.values(), label, len(pieces)):
            yield pl.concat(map(spill.read, parts))

    def reduce(self, first: Step, merge: Step, label: str, engine: Engine = "auto") -> pl.DataFrame:
        """Aggregate each batch, and merge the results in memory proportional to their size.

        Polars' own streaming `group_by` keeps the rows of groups that overflow its hash table.
        """
        parts: list[pl.DataFrame] = []
        for batch in self.batches(label):
            parts.append(first(batch).collect(engine=engine))
            if len(parts) > 1 and sum(map(len, parts)) >= 2 * len(parts[0]):
                parts = [merge(pl.concat(parts).lazy()).collect()]
        return merge(pl.concat(parts).lazy()).collect() if len(parts) > 1 else parts[0]


def _batches(frame: pl.LazyFrame) -> Iterator[pl.LazyFrame]:
    return (batch.lazy() for batch in frame.collect_batches(chunk_size=BATCH_ROWS))


def _joined_up(batches: Iterable[pl.LazyFrame]) -> pl.LazyFrame:
    """One frame in contiguous memory, with no more than one column held twice on the way."""
    columns = pl.concat([batch.collect() for batch in batches]).get_columns()
    for column in columns:
        column.rechunk(in_place=True)
    return pl.LazyFrame(columns)


class _Spill:
    """Frames in one nameless temporary file, which vanishes even if the process is killed."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, frame: pl.DataFrame) -> range:
        start = self._file.seek(0, io.SEEK_END)
        frame.write_ipc(self._file)
        return range(start, self._file.seek(0, io.SEEK_END))

    def read(self, piece: range) -> pl.LazyFrame:
        # Given the file itself, Polars would read on to its end for every piece.
        self._file.seek(piece.start)
        return pl.read_ipc(self._file.read(len(piece))).lazy()
