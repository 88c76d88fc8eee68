"""Parquet and Arrow files, which have types of their own.

Polars scans them. It overlooks some things that such a file may declare, so Arrow is asked about
those: that bytes are a UUID or JSON, that categories have an order, and that times are Parquet's
INT96. Arrow also reads Parquet's INTERVAL, which Polars cannot.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

import polars as pl

from polars_const.cli import json_cells
from polars_const.cli.reading.files import File
from polars_const.cli.scratch import Spool
from polars_const.cli.table import numbered

if TYPE_CHECKING:
    import pyarrow as pa

_Container = Literal["parquet", "arrow file", "arrow stream"]

_ARROW_FILE_START = b"ARROW1"
_ARROW_STREAM_END = b"\xff\xff\xff\xff\0\0\0\0"
_NANOSECONDS = pl.Datetime("ns")
_INTERVAL = pl.Struct({"months": pl.Int32, "days": pl.Int32, "nanoseconds": pl.Duration("ns")})


class TypedFile:
    """A Parquet file, an Arrow file or an Arrow stream. `names` are those of its columns."""

    def __init__(self, file: File, format: Literal["parquet", "arrow"]) -> None:
        # Without this, Polars panics at a file that has an INTERVAL column, even an unused one.
        os.environ["POLARS_IMPORT_INTERVAL_AS_STRUCT"] = "1"
        pl.Config.reload_env_vars()
        self._file = file
        self._container = _container_of(file, format)
        try:
            self._rows = self._scan()
            self._schema = self._rows.collect_schema()
        except (pl.exceptions.PolarsError, OSError) as error:
            cause = str(error).splitlines()[0]
            raise ValueError(f"cannot read {file.name} as {format}: {cause}") from None
        self.names = self._schema.names()
        self._dtypes = self._schema.dtypes()

    def _scan(self, schema: pl.Schema | None = None) -> pl.LazyFrame:
        path = self._file.path
        if self._container == "parquet":
            return pl.scan_parquet(path, schema=schema, glob=False, hive_partitioning=False)
        if self._container == "arrow file":
            return pl.scan_ipc(path, glob=False, hive_partitioning=False)
        if self._file.tail(len(_ARROW_STREAM_END)) != _ARROW_STREAM_END:
            raise OSError("it is cut short, or it is not an Arrow stream")
        return pl.read_ipc_stream(path).lazy()

    def columns(self, places: Collection[int]) -> pl.LazyFrame:
        """A scan of the file, in which each column is named by its place: "0", "1" and so on.

        The columns at `places`, which are those that will be read, have their declared meaning.
        """
        overflowing = [self.names[place] for place in places if self._overflows(place)]
        rows = self._rows
        if overflowing:
            in_microseconds = dict.fromkeys(overflowing, pl.Datetime("us"))
            rows = self._scan(pl.Schema({**self._schema, **in_microseconds}))
        rows = numbered(rows)
        for place in places:
            dtype = self._dtypes[place]
            column = pl.col(str(place))
            if dtype == pl.Binary:
                rows = rows.with_columns(self._decoded(place, column))
            elif isinstance(dtype, pl.Categorical):
                rows = rows.with_columns(column.cast(self._type_of_categories(place)))
            elif dtype == _INTERVAL and self._parquet_type(place) == "INTERVAL":
                others = rows.drop(str(place))
                rows = pl.concat([others, self._intervals(place)], how="horizontal")
        return rows

    def _decoded(self, place: int, column: pl.Expr) -> pl.Expr:
        """A column of bytes as the text or the JSON that the file says it is, if it says so."""
        declared = self._parquet_type(place)
        if declared == "UUID" or self._is_arrow_uuid(place):
            digits = column.bin.encode("hex")
            return digits.str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
        if declared == "JSON":
            on_one_line = column.cast(pl.String).str.replace_all(r"\s*[\r\n]\s*", " ")
            return on_one_line.str.strip_chars().ext.to(json_cells.JSON)
        return column

    def _is_arrow_uuid(self, place: int) -> bool:
        for batch in self._arrow_batches(place):
            field = batch.field(0)  # before Arrow 18, only the metadata names the extension
            return "arrow.uuid" in f"{field.type} {field.metadata}"
        return False

    def _intervals(self, place: int) -> pl.LazyFrame:
        """A Parquet INTERVAL, whose 12 bytes are three counts: months, days and milliseconds."""
        spool = Spool()
        spool.add(0, pl.DataFrame(schema={"bytes": pl.Binary}))
        for number, batch in enumerate(self._arrow_batches(place), 1):
            spool.add(number, pl.DataFrame({"bytes": batch.column(0)}))
        counts = pl.col("bytes").bin.reinterpret(dtype=pl.Array(pl.Int32, 3))
        milliseconds = counts.arr.get(2).cast(pl.Duration("ms"))
        parts = pl.struct(months=counts.arr.get(0), days=counts.arr.get(1), time=milliseconds)
        interval = pl.when(counts.is_not_null()).then(parts)
        return spool.scan().select(interval.alias(str(place)))

    def _type_of_categories(self, place: int) -> pl.DataType:
        """An Enum in the declared order, if the categories have one, as pandas' may."""
        categories: dict[str, None] = {}
        for batch in self._arrow_batches(place):
            column = batch.column(0)
            if not getattr(column.type, "ordered", False):
                break
            categories |= dict.fromkeys(column.dictionary.to_pylist())
        return pl.Enum(list(categories)) if categories else self._dtypes[place]

    def _overflows(self, place: int) -> bool:
        """Whether a column of INT96 times reaches beyond 1677 to 2262, the range of nanoseconds."""
        if self._dtypes[place] != _NANOSECONDS or self._parquet_type(place) != "INT96":
            return False
        ticks = pl.nth(place).to_physical()
        is_clamped = (ticks == pl.Int64.max()) | (ticks == pl.Int64.min())
        return bool(self._rows.select(is_clamped.any()).collect().item())

    def _parquet_type(self, place: int) -> str | None:
        """Parquet's name for the type of a column that is not nested, such as UUID or INT96."""
        import pyarrow.parquet

        if self._container != "parquet":
            return None
        with suppress(NotImplementedError):  # Arrow cannot open a file with 128-bit integers
            for leaf in pyarrow.parquet.read_metadata(self._file.path).schema:
                if leaf.path == self.names[place]:
                    meaning = str(leaf.logical_type).upper()
                    return str(leaf.physical_type if meaning == "NONE" else meaning)
        return None

    def _arrow_batches(self, place: int) -> Iterator["pa.RecordBatch"]:
        """One column as Arrow reads it, batch by batch."""
        import pyarrow as pa
        import pyarrow.parquet

        path = str(self._file.path)
        name = self.names[place]
        with suppress(NotImplementedError), pa.memory_map(path) as content:  # as above
            if self._container == "parquet":
                batches = pyarrow.parquet.ParquetFile(content).iter_batches(columns=[name])
            elif self._container == "arrow file":
                reader = pa.ipc.open_file(content)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            else:
                batches = pa.ipc.open_stream(content)
            for batch in batches:
                yield batch.select([name])


def _container_of(file: File, format: Literal["parquet", "arrow"]) -> _Container:
    if format == "parquet":
        return "parquet"
    is_stream = file.head(len(_ARROW_FILE_START)) != _ARROW_FILE_START
    return "arrow stream" if is_stream else "arrow file"
