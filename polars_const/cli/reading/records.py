"""JSON, through DuckDB's reader, which takes both lines of records and an array of them."""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb
import polars as pl

from polars_const.cli.reading.files import compression_of
from polars_const.cli.reading.header import Header


class Records:
    """A file of JSON objects. It is a `TextFile` whose first record is number 1."""

    def __init__(self, path: Path, name: str) -> None:
        self.place = f"{name}, record"
        self.connection = duckdb.connect(config={"threads": pl.thread_pool_size()})
        self.connection.execute("SET enable_progress_bar = false")
        try:
            self.records = self.connection.read_json(
                glob.escape(str(path.absolute())),
                compression=compression_of(path),
                records="true",
                maximum_depth=1,  # leaves each value as it is written
                sample_size=-1,  # a field may first appear in any record
                map_inference_threshold=-1,
                hive_partitioning=False,
            )
        except duckdb.Error as error:
            # The rest is advice on options that this program does not have.
            cause = str(error).splitlines()[0].partition(" Try ")[0]
            raise ValueError(f"cannot read {name} as UTF-8 JSON records: {cause}") from None
        self.header = Header(-1, self.records.columns)

    def batches(self, places: Sequence[int]) -> Iterator[pl.DataFrame]:
        # Columns go by position: no user's text enters the query.
        cells = ", ".join(f"nullif(#{place + 1} ->> '$', '') AS c{place}" for place in places)
        with self.connection:
            yield from map(pl.DataFrame, self.records.project(cells).to_arrow_reader(100_000))
