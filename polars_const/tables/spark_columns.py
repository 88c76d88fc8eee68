"""Columns from Spark to Polars and back: their names, their types, and those of `predict`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import polars as pl
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, functions, types

# PySpark has no public way to convert a schema, so pyproject.toml caps its release.
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from polars_const.tables.frames import place_of
from polars_const.tables.reading import BATCH_ROWS

_LARGE_TYPES = "spark.sql.execution.arrow.useLargeVarTypes"


@dataclass(frozen=True, kw_only=True)
class Picked:
    """Some columns of a Spark DataFrame.

    Attributes:
        columns: The columns under plain names of ours, which Spark will not parse.
        schema: Their own names, and the types in which Polars gets them.
    """

    columns: list[Column]
    schema: pa.Schema


def picked(spark_df: DataFrame, names: Iterable[str | None]) -> Picked:
    """The named columns, each once. With no names, a column of zeros keeps count of the rows."""
    places = [place_of(name, spark_df.columns) for name in dict.fromkeys(names) if name is not None]
    if not places:
        return Picked(columns=[functions.lit(0)], schema=pa.schema({"row": pa.int32()}))
    fields = [arrow_field(spark_df.schema[place]) for place in places]
    columns = [_column_at(spark_df, place).alias(f"c{place}") for place in places]
    return Picked(columns=columns, schema=pa.schema(fields))


def _column_at(spark_df: DataFrame, place: int) -> Column:
    """A column by its index. In a name, Spark parses dots and ignores letter case."""
    name = spark_df.columns[place]
    namesakes = [other for other in spark_df.columns if other.lower() == name.lower()]
    if len(namesakes) == 1:
        escaped = name.replace("`", "``")
        return functions.col(f"`{escaped}`")
    # A cast renames a struct's fields by position. Spark then reads all the columns.
    numbered = types.StructType()
    for index, field in enumerate(spark_df.schema):
        numbered.add(f"c{index}", field.dataType)
    return functions.struct("*").cast(numbered)[f"c{place}"]


def arrow_field(field: types.StructField) -> pa.Field:
    """A column of Spark's as Polars will get it, with any timestamps in UTC."""
    try:
        [converted] = to_arrow_schema(
            types.StructType([field]),
            timezone="UTC",
            error_on_duplicated_field_names_in_struct=True,
        )
    except PySparkException:
        column = f"the column {field.name!r}, which is {field.dataType.simpleString()}"
        raise ValueError(f"Polars has no type for {column}; cast it in Spark") from None
    return converted


def to_polars(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pl.DataFrame]:
    """Spark's small batches of `picked` columns, as frames of about BATCH_ROWS rows."""
    remaining = iter(batches)
    for first in remaining:
        following = islice(remaining, BATCH_ROWS // max(len(first), 1))
        table = pa.Table.from_batches([first, *following])
        yield pl.DataFrame(table.rename_columns(schema.names).cast(schema))


@dataclass(frozen=True, kw_only=True)
class ResultTypes:
    """The types in which frames of one schema go back to Spark.

    Attributes:
        spark: The schema to declare to Spark.
        arrow: The Arrow schema in which its session takes the rows.
    """

    spark: types.StructType
    arrow: pa.Schema

    @staticmethod
    def of(spark_df: DataFrame, example: pl.DataFrame) -> "ResultTypes":
        """The types for frames like the example, in the session of a DataFrame."""
        narrowed = _in_types_of_spark(example).to_arrow()
        schema = from_arrow_schema(narrowed.schema, prefer_timestamp_ntz=True)
        setting = spark_df.sparkSession.conf.get(_LARGE_TYPES)
        is_large = str(setting).lower() == "true"
        arrow = to_arrow_schema(schema, timezone="UTC", prefers_large_types=is_large)
        return ResultTypes(spark=schema, arrow=arrow)

    def to_arrow(self, frame: pl.DataFrame) -> pa.Table:
        """A frame as Spark takes it."""
        return _in_types_of_spark(frame).to_arrow().cast(self.arrow)


def _in_types_of_spark(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([_in_type_of_spark(column) for column in frame])


def _in_type_of_spark(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Map):  # Polars casts a map's keys only as a list of entries
        entries = _in_type_of_spark(column.alias("map").map.entries())
        return entries.list.to_map().alias(column.name)
    return column.cast(_nearest_type(column.dtype))


def _nearest_type(dtype: pl.DataType) -> pl.DataType:
    """The type that Spark has for these values. It has no unsigned integers and no nanoseconds."""
    if isinstance(dtype, pl.Struct):
        return pl.Struct({name: _nearest_type(inner) for name, inner in pl.Schema(dtype).items()})
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(_nearest_type(dtype.inner))  # type: ignore[arg-type]
    if isinstance(dtype, pl.Enum | pl.Categorical):
        return pl.String()
    if isinstance(dtype, pl.Datetime):
        return pl.Datetime("us", dtype.time_zone)
    if isinstance(dtype, pl.Duration):
        return pl.Duration("us")
    if isinstance(dtype, pl.Int128 | pl.UInt128):
        return pl.Decimal(38, 0)
    if dtype.is_unsigned_integer():
        return pl.Int64()
    return pl.Float32() if dtype == pl.Float16 else dtype


def with_results(
    spark_df: DataFrame, names: Iterable[str], predict: Callable[[pl.DataFrame], pl.DataFrame]
) -> DataFrame:
    """The DataFrame's own columns, and then those that `predict` gives for the named ones."""
    inputs = picked(spark_df, names)
    schema = inputs.schema
    example = predict(pl.DataFrame(schema.empty_table()))
    for name in spark_df.columns:
        if name.lower() in example.columns:
            raise ValueError(f"the DataFrame has a column {name!r} already; rename or drop it")
    result_types = ResultTypes.of(spark_df, example)

    def predictions(structs: Iterator[pa.Array]) -> Iterator[pa.Array]:
        for rows in to_polars(schema, map(pa.RecordBatch.from_struct_array, structs)):
            for batch in result_types.to_arrow(predict(rows)).to_batches():
                yield batch.to_struct_array()

    udf = functions.arrow_udf(predictions, result_types.spark)  # type: ignore[attr-defined]
    results = udf(functions.struct(*inputs.columns))
    return spark_df.select("*", *(results[name].alias(name) for name in example.columns))
