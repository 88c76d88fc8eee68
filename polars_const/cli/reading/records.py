"""JSON, through DuckDB's reader, which takes both lines of records and an array of them."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars as pl

from polars_const.cli.reading.text import Batch


class Records:
    """A file of JSON objects."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        with self._records() as records:
            self.columns = records.columns

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        # Columns go by position: no user's text enters the query.
        places = (self.columns.index(name) + 1 for name in names)
        cells = ", ".join(f"nullif(#{place} ->> '$', '') AS c{place}" for place in places)
        with self._records() as records:
            start = 1
            for rows in records.project(cells).to_arrow_reader(100_000):
                yield Batch(names, rows, f"{self.name}, record", start)
                start += len(rows)

    @contextmanager
    def _records(self) -> Iterator[duckdb.DuckDBPyRelation]:
        try:
            with duckdb.connect(config={"threads": pl.thread_pool_size()}) as con:
                con.execute("SET enable_progress_bar = false")
                yield con.read_json(
                    glob.escape(str(self.path.absolute())),
                    records="true",
                    maximum_depth=1,  # leaves each value as it is written
                    sample_size=-1,  # a field may first appear in any record
                    map_inference_threshold=-1,
                    hive_partitioning=False,
                )
        except (duckdb.Error, OSError) as error:
            # The rest is advice on options that this program does not have.
            cause = re.split(r"\n|\sTry ", str(error).split(" Error: ", 1)[-1])[0]
            raise ValueError(f"cannot read {self.name} as UTF-8 JSON records: {cause}") from None
