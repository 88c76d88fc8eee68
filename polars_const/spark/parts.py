"""A table in parts on the executors, as Polars frames: to map, to shuffle and to collect.

Between tasks, rows travel as blocks of Arrow in a binary column. Spark moves those faster than
single rows, and they keep every type of Polars, such as the Enum of a bin.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source
from pyspark.sql import DataFrame

from polars_const.baselines.baseline import as_key
from polars_const.catalogue import Loss
from polars_const.groups.columns import spilling
from polars_const.groups.keys import key_name
from polars_const.judging.comparison import combined
from polars_const.tables.rows import FittedKey
from polars_const.tables.spark_columns import by_position, picked, result_schemas, to_polars

BUCKETS = 256  # the most tasks after a shuffle; Spark gives a task several if they are small
BLOCK_ROWS = 100_000
BLOCKS = pl.DataFrame(schema={"bucket": pl.Int32, "block": pl.Binary})

Batches = Iterator[pa.RecordBatch]
Frames = Iterator[pl.DataFrame]


@dataclass(frozen=True)
class Parts:
    """A lazy table. Each task of `spark_df` has one part: the `frames` of its batches.

    Attributes:
        empty: What the same steps make of no rows. Each runs on the driver as it is added, so a
            wrong column or type is an error before any job starts.
    """

    spark_df: DataFrame
    frames: Callable[[Batches], Frames]
    empty: pl.DataFrame

    @staticmethod
    def of(spark_df: DataFrame, names: Iterable[str | None]) -> "Parts":
        """The named columns of a user's DataFrame. No others are read."""
        places, schema = picked(spark_df, names)
        narrow = by_position(spark_df).select(*places)
        return Parts(narrow, partial(to_polars, schema), pl.DataFrame(schema.empty_table()))

    def map(self, work: Callable[[pl.LazyFrame], pl.DataFrame]) -> "Parts":
        """The result of `work` for each part that has rows. It may read them once, as a scan."""
        frames = self.frames

        def results(batches: Batches) -> Frames:
            for first in islice(stream := frames(batches), 1):
                source = partial(_projected, chain([first], stream))
                with spilling(True):
                    result = work(register_io_source(source, schema=first.schema))
                yield result

        return Parts(self.spark_df, results, work(self.empty.lazy()))

    def shuffled(self, keys: Sequence[FittedKey]) -> "Parts":
        """The same rows, with each group of the keys whole in one part."""
        return Parts(self._blocks(keys).repartition("bucket"), _unpacked, self.empty)

    def collect(self) -> pl.DataFrame:
        """Run the job, and stack the parts on the driver. This is for results, never for rows."""
        return pl.concat([*_unpacked(self._blocks([]).toArrow().to_batches())] or [self.empty])

    def summed(self, loss: Loss, on: Sequence[str]) -> pl.DataFrame:
        """The parts' sums, `combined` on the executors, so that the driver gets each row once."""
        fewer = self.shuffled(on).map(lambda frame: combined(loss, frame.collect(), on))
        return combined(loss, fewer.collect(), on)

    def _blocks(self, keys: Sequence[FittedKey]) -> DataFrame:
        """The rows as blocks, each with the bucket that the keys of all its rows hash to."""
        frames, (schema, arrow) = self.frames, result_schemas(self.spark_df, BLOCKS)

        def pack(batches: Batches) -> Batches:
            for frame in frames(batches):
                blocks = pl.DataFrame([*_packed(frame, keys)], BLOCKS.schema, orient="row")
                yield from blocks.to_arrow().cast(arrow).to_batches()

        return self.spark_df.mapInArrow(pack, schema)


def key_columns(keys: Sequence[FittedKey], frame: pl.DataFrame) -> pl.DataFrame:
    """Each row's keys, by `key_name`. For bins, that is the row's bin."""
    return pl.DataFrame({key_name(i): as_key(key, frame[str(key)]) for i, key in enumerate(keys)})


def _packed(frame: pl.DataFrame, keys: Sequence[FittedKey]) -> Iterator[tuple[int, bytes]]:
    buckets = [(0, frame)]
    if keys:
        hashed = pl.DataFrame({"bucket": key_columns(keys, frame).hash_rows() % BUCKETS})
        places = hashed.with_row_index().group_by("bucket").agg("index")
        buckets = [(bucket, frame[rows]) for bucket, rows in zip(*places, strict=True)]
    for bucket, rows in buckets:
        for block in rows.iter_slices(BLOCK_ROWS):
            yield bucket, block.write_ipc_stream(None).getvalue()


def _unpacked(batches: Batches) -> Frames:
    for batch in filter(len, batches):
        yield pl.concat(pl.read_ipc_stream(block.as_py()) for block in batch["block"])


def _projected(frames: Frames, columns: list[str] | None, *_: object) -> Frames:
    return (pl.DataFrame([frame[name] for name in columns or frame.columns]) for frame in frames)
