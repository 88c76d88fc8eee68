"""Run Polars aggregates per group on a Spark DataFrame."""

from collections.abc import Iterator, Sequence

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, functions
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType


def agg(
    spark_df: DataFrame, by: str | Sequence[str], *exprs: pl.Expr, buckets: int = 512
) -> DataFrame:
    """The Spark equivalent of Polars' `group_by(by).agg(*exprs)`, as lazy as any transformation.

    Keys are hashed into `buckets`, and Polars aggregates one bucket at a time on the executors.
    A bucket holds whole groups and must fit in one worker's memory. Null is a key like any other.

    >>> agg(flights, "route", const.best("delay", "mae", weight="seats")).show()  # doctest: +SKIP
    """
    keys = [by] if isinstance(by, str) else list(by)
    if not keys or not exprs:
        raise ValueError("agg needs at least one key and one expression")
    if buckets < 1:
        raise ValueError(f"buckets must be at least 1, got {buckets}")
    schema, unreadable = _polars_schema(spark_df.schema)
    used, no_groups = _dry_run(schema, keys, exprs)
    for name in used:
        if name in unreadable:
            raise ValueError(unreadable[name])
    result_schema = from_arrow_schema(no_groups.to_arrow().schema, prefer_timestamp_ntz=True)
    large = spark_df.sparkSession.conf.get("spark.sql.execution.arrow.useLargeVarTypes")
    arrow_out = to_arrow_schema(
        result_schema, timezone="UTC", prefers_large_types=str(large).lower() == "true"
    )
    # Spark parses dots and backticks in names and ignores their case, so it is given positions.
    position = {name: f"c{index}" for index, name in enumerate(schema)}
    narrow = spark_df.toDF(*position.values()).select(*(position[name] for name in used))
    arrow_in = to_arrow_schema(narrow.schema, timezone="UTC")

    def aggregate_bucket(table: pa.Table) -> pa.Table:
        rows = pl.LazyFrame(table.cast(arrow_in).rename_columns(used))
        # Unread columns return as placeholders, so that pl.nth(3) still means the same column.
        rows = rows.match_to_schema(schema, missing_columns="insert")
        return _aggregate(rows, keys, exprs).to_arrow().cast(arrow_out)

    bucket = functions.pmod(functions.xxhash64(*(position[key] for key in keys)), buckets)
    return narrow.groupBy(bucket).applyInArrow(aggregate_bucket, result_schema)


def _polars_schema(spark_schema: StructType) -> tuple[pl.Schema, dict[str, str]]:
    """A Polars column for each of Spark's, in order, and why some of them cannot be read."""
    schema, unreadable = pl.Schema(), {}
    for field in spark_schema:
        name = field.name
        if spark_schema.names.count(name) > 1:
            while name in schema or (name != field.name and name in spark_schema.names):
                name += "_"
            unreadable[name] = f"several columns are named {field.name!r}; rename or drop one"
        try:
            arrow = to_arrow_schema(
                StructType([field]), timezone="UTC", error_on_duplicated_field_names_in_struct=True
            )
        except PySparkException:
            schema[name] = pl.Null
            unreadable[name] = (
                f"Polars has no type for the column {field.name!r}, "
                f"which is {field.dataType.simpleString()}; cast it in Spark"
            )
        else:
            schema[name] = pl.Series(arrow.empty_table().column(0)).dtype
    return schema, unreadable


def _aggregate(rows: pl.LazyFrame, keys: list[str], exprs: Sequence[pl.Expr]) -> pl.DataFrame:
    names = rows.collect_schema().names()
    result = rows.group_by(pl.nth(names.index(key)) for key in keys).agg(*exprs)
    # Spark has no unsigned integers, which is what Polars counts in.
    return result.cast({pl.selectors.unsigned_integer(): pl.Int64}).collect()


def _dry_run(
    schema: pl.Schema, keys: list[str], exprs: Sequence[pl.Expr]
) -> tuple[list[str], pl.DataFrame]:
    """Run the query on no rows: the columns that Polars asks for, and the empty result.

    An expression's own list of column names would miss those behind selectors and patterns.
    """
    used: list[str] = []

    def source(columns: list[str] | None, *_: object) -> Iterator[pl.DataFrame]:
        used.extend(name for name in columns or schema if name not in used)
        yield pl.DataFrame(schema={name: schema[name] for name in columns or schema})

    for key in keys:
        if key not in schema:
            raise ValueError(f"no column {key!r}; the columns are {schema.names()}")
    return used, _aggregate(register_io_source(source, schema=schema), keys, exprs)
