"""Run Polars aggregates per group on a Spark DataFrame."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source
from pyspark.sql import DataFrame, functions
from pyspark.sql.types import StructType

from polars_const.tables.rows import Names, listed_names
from polars_const.tables.spark_columns import arrow_field, by_position, picked, result_schemas


def agg(
    spark_df: DataFrame, by: Names, *exprs: pl.Expr, buckets: int = 512, **named: pl.Expr
) -> DataFrame:
    """The Spark equivalent of Polars' `group_by(by).agg(...)`, as lazy as any transformation.

    Keys are hashed into `buckets`, and Polars aggregates one bucket at a time on the executors.
    A bucket holds whole groups and must fit in one worker's memory. Null is a key like any other.
    With `by=None` it is Polars' `select`, and all rows are one bucket.

    >>> agg(flights, "route", median=const.best("delay", "mae")).show()  # doctest: +SKIP
    """
    keys, each = listed_names("by", by), [*exprs, *(x.alias(name) for name, x in named.items())]
    if not each:
        raise ValueError("agg needs at least one expression")
    if buckets < 1:
        raise ValueError(f"buckets must be at least 1, got {buckets}")
    hashed, _ = picked(spark_df, keys)
    schema, originals = _polars_schema(spark_df.schema)
    used, no_rows = _dry_run(schema, keys, each)
    places, arrow_in = picked(spark_df, (originals[name] for name in used))
    result_schema, arrow_out = result_schemas(spark_df, no_rows)

    def aggregate(table: pa.Table) -> pa.Table:
        rows = pl.LazyFrame(table.rename_columns(used).cast(arrow_in))
        # Unread columns return as placeholders, so that pl.nth(3) still means the same column.
        whole = rows.match_to_schema(schema, missing_columns="insert")
        return _aggregate(whole, keys, each).to_arrow().cast(arrow_out)

    narrow = by_position(spark_df).select(*places)
    if not keys:  # beside one other row, so that there is a result even for no rows
        both = narrow.groupBy().cogroup(spark_df.sparkSession.range(1).groupBy())
        return both.applyInArrow(lambda table, _: aggregate(table), result_schema)
    bucket = functions.pmod(functions.xxhash64(*hashed), buckets)
    return narrow.groupBy(bucket).applyInArrow(aggregate, result_schema)


def _polars_schema(spark_schema: StructType) -> tuple[pl.Schema, dict[str, str]]:
    """A Polars column for each of Spark's, in order, and Spark's name for each.

    A repeated name gets a suffix, and a type that Polars lacks is Null. `picked` refuses both.
    """
    schema, originals = pl.Schema(), {}
    for field in spark_schema:
        name = field.name
        while name in schema or (name != field.name and name in spark_schema.names):
            name += "_"
        originals[name], schema[name] = field.name, pl.Null
        with suppress(ValueError):
            schema[name] = pl.Series(pa.nulls(0, arrow_field(field).type)).dtype
    return schema, originals


def _aggregate(rows: pl.LazyFrame, keys: list[str], exprs: Sequence[pl.Expr]) -> pl.DataFrame:
    columns = [pl.nth(rows.collect_schema().names().index(key)) for key in keys]
    result = rows.group_by(columns).agg(*exprs) if keys else rows.select(*exprs)
    # Spark has no unsigned integers, which is what Polars counts in.
    return result.cast({pl.selectors.unsigned_integer(): pl.Int64}).collect()


def _dry_run(
    schema: pl.Schema, keys: list[str], exprs: Sequence[pl.Expr]
) -> tuple[list[str], pl.DataFrame]:
    """Run the query on no rows: the columns that Polars asks for, and the result.

    An expression's own list of column names would miss those behind selectors and patterns.
    """
    used: list[str] = []

    def source(columns: list[str] | None, *_: object) -> Iterator[pl.DataFrame]:
        used.extend(name for name in columns or schema if name not in used)
        yield pl.DataFrame(schema={name: schema[name] for name in columns or schema})

    return used, _aggregate(register_io_source(source, schema=schema), keys, exprs)
