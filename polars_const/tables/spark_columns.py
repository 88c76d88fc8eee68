"""Columns from Spark to Polars and back: their names, their types, and one more for `predict`."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice

import polars as pl
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, functions, types
from pyspark.sql.pandas.functions import arrow_udf
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from polars_const.tables.frames import place_of
from polars_const.tables.reading import BATCH_ROWS


def by_position(spark_df: DataFrame) -> DataFrame:
    """The columns as c0, c1 and so on. Spark parses dots in names, and ignores their case."""
    return spark_df.toDF(*(f"c{index}" for index in range(len(spark_df.columns))))


def arrow_field(field: types.StructField) -> pa.Field:
    """A column of Spark's as Polars will get it, with any timestamps in UTC."""
    convert = partial(to_arrow_schema, error_on_duplicated_field_names_in_struct=True)
    try:
        return convert(types.StructType([field]), timezone="UTC")[0]
    except PySparkException:
        column = f"the column {field.name!r}, which is {field.dataType.simpleString()}"
        raise ValueError(f"Polars has no type for {column}; cast it in Spark") from None


def picked(spark_df: DataFrame, names: Iterable[str | None]) -> tuple[list[str], pa.Schema]:
    """The named columns, each once: their names `by_position`, and their schema for `to_polars`."""
    places = {place_of(name, spark_df.columns): None for name in names if name is not None}
    return [f"c{i}" for i in places], pa.schema(arrow_field(spark_df.schema[i]) for i in places)


def to_polars(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pl.DataFrame]:
    """Spark's small batches of `picked` columns, as frames of about BATCH_ROWS rows."""
    for first in (rest := iter(batches)):
        some = pa.Table.from_batches([first, *islice(rest, BATCH_ROWS // max(len(first), 1))])
        yield pl.DataFrame(some.rename_columns(schema.names).cast(schema))


def result_schemas(spark_df: DataFrame, result: pl.DataFrame) -> tuple[types.StructType, pa.Schema]:
    """Spark's schema for a frame's columns, and the Arrow schema that its session takes them in."""
    schema = from_arrow_schema(result.to_arrow().schema, prefer_timestamp_ntz=True)
    setting = spark_df.sparkSession.conf.get("spark.sql.execution.arrow.useLargeVarTypes")
    large = str(setting).lower() == "true"
    return schema, to_arrow_schema(schema, timezone="UTC", prefers_large_types=large)


def with_constant(
    spark_df: DataFrame, names: Iterable[str], predict: Callable[[pl.DataFrame], pl.Series]
) -> DataFrame:
    """The DataFrame with the column `constant`, which `predict` gives for the named columns."""
    if "constant" in map(str.lower, spark_df.columns):
        raise ValueError("the DataFrame has a column 'constant' already; rename or drop it")
    places, schema = picked(spark_df, names or spark_df.columns[:1])
    result, arrow = result_schemas(spark_df, predict(pl.DataFrame(schema.empty_table())).to_frame())

    def constants(structs: Iterator[pa.Array]) -> Iterator[pa.Array]:
        for rows in to_polars(schema, map(pa.RecordBatch.from_struct_array, structs)):
            yield from predict(rows).to_frame().to_arrow().cast(arrow).column(0).chunks

    udf = arrow_udf(constants, result[0].dataType)  # type: ignore[call-overload]
    constant = udf(functions.struct(*places))
    return by_position(spark_df).select("*", constant).toDF(*spark_df.columns, "constant")
