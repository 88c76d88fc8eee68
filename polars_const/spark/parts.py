"""A table in parts on the executors, as Polars frames: to map, to shuffle and to collect.

Between tasks, rows travel as blocks of Arrow in a binary column. Spark moves those faster than
single rows, and they keep every type of Polars, such as the Enum of a bin.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source
from pyspark.sql import DataFrame

from polars_const.catalogue import Loss
from polars_const.groups.columns import spilling
from polars_const.groups.keys import key_name
from polars_const.judging.pooling import combined
from polars_const.tables.rows import FittedKey, coded_key
from polars_const.tables.spark_columns import ResultTypes, picked, to_polars

BUCKETS = 256  # the most tasks after a shuffle; Spark gives a task several if they are small
BLOCK_ROWS = 100_000
BLOCKS = pl.DataFrame(schema={"bucket": pl.Int32, "block": pl.Binary})

Batches = Iterator[pa.RecordBatch]
Frames = Iterator[pl.DataFrame]


@dataclass(frozen=True, kw_only=True)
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
        inputs = picked(spark_df, names)
        return Parts(
            spark_df=spark_df.select(*inputs.columns),
            frames=partial(to_polars, inputs.schema),
            empty=pl.DataFrame(inputs.schema.empty_table()),
        )

    def map(self, work: Callable[[pl.LazyFrame], pl.DataFrame]) -> "Parts":
        """The result of `work` for each part that has rows. It may read them once, as a scan."""
        frames = self.frames  # a task cannot be sent `self`, which holds a DataFrame

        def results(batches: Batches) -> Frames:
            stream = frames(batches)
            first = next(stream, None)
            if first is None:
                return
            source = partial(_projected, chain([first], stream))
            with spilling(True):
                result = work(register_io_source(source, schema=first.schema))
            yield result

        return Parts(spark_df=self.spark_df, frames=results, empty=work(self.empty.lazy()))

    def shuffled(self, keys: Sequence[FittedKey]) -> "Parts":
        """The same rows, with each group of the keys whole in one part."""
        blocks = self._blocks(keys).repartition("bucket")
        return Parts(spark_df=blocks, frames=_unpacked, empty=self.empty)

    def collect(self) -> pl.DataFrame:
        """Run the job, and stack the parts on the driver. This is for results, never for rows."""
        batches = self._blocks([]).toArrow().to_batches()
        frames = list(_unpacked(batches))
        return pl.concat(frames) if frames else self.empty

    def summed(self, loss: Loss, on: Sequence[str]) -> pl.DataFrame:
        """The parts' sums, `combined` on the executors, so that the driver gets each row once."""
        fewer = self.shuffled(on).map(lambda frame: combined(loss, frame.collect(), on))
        return combined(loss, fewer.collect(), on)

    def _blocks(self, keys: Sequence[FittedKey]) -> DataFrame:
        """The rows as blocks, each with the bucket that the keys of all its rows hash to."""
        frames = self.frames
        block_types = ResultTypes.of(self.spark_df, BLOCKS)

        def pack(batches: Batches) -> Batches:
            for frame in frames(batches):
                packed = list(_packed(frame, keys))
                blocks = pl.DataFrame(packed, BLOCKS.schema, orient="row")
                yield from block_types.to_arrow(blocks).to_batches()

        return self.spark_df.mapInArrow(pack, block_types.spark)


def key_columns(keys: Sequence[FittedKey], frame: pl.DataFrame) -> pl.DataFrame:
    """Each row's keys, by `key_name`. For bins, that is the label of the row's bin."""
    columns = {}
    for place, key in enumerate(keys):
        column = frame[str(key)]
        if not isinstance(key, str):
            codes, labels = coded_key(key, column)
            column = labels.gather(codes)
        columns[key_name(place)] = column
    return pl.DataFrame(columns)


def _packed(frame: pl.DataFrame, keys: Sequence[FittedKey]) -> Iterator[tuple[int, bytes]]:
    """A frame's rows as blocks of Arrow, each with the bucket of its rows."""
    for bucket, rows in _by_bucket(frame, keys):
        for block in rows.iter_slices(BLOCK_ROWS):
            yield bucket, block.write_ipc_stream(None).getvalue()


def _by_bucket(
    frame: pl.DataFrame, keys: Sequence[FittedKey]
) -> Iterator[tuple[int, pl.DataFrame]]:
    if not keys:
        yield 0, frame
        return
    hashes = key_columns(keys, frame).hash_rows()
    numbered = pl.DataFrame({"bucket": hashes % BUCKETS}).with_row_index("row")
    members = numbered.group_by("bucket").agg("row")
    for bucket, rows in zip(members["bucket"], members["row"], strict=True):
        yield bucket, frame[rows]


def _unpacked(batches: Iterable[pa.RecordBatch]) -> Frames:
    for batch in batches:
        if len(batch):
            yield pl.concat(pl.read_ipc_stream(block.as_py()) for block in batch["block"])


def _projected(frames: Frames, columns: list[str] | None, *_: object) -> Frames:
    """The frames as the source of a scan, which is told the columns that the query reads."""
    for frame in frames:
        yield pl.DataFrame([frame[name] for name in columns]) if columns else frame
