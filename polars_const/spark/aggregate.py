"""Run Polars aggregates per group on a Spark DataFrame."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source
from pyspark.sql import DataFrame, functions
from pyspark.sql.types import StructType

from polars_const.tables.rows import Names, listed_names
from polars_const.tables.spark_columns import ResultTypes, arrow_field, picked


def agg(
    spark_df: DataFrame, by: Names, *exprs: pl.Expr, buckets: int = 512, **named: pl.Expr
) -> DataFrame:
    """The Spark equivalent of Polars' `group_by(by).agg(...)`, as lazy as any transformation.

    Keys are hashed into `buckets`, and Polars aggregates one bucket at a time on the executors.
    A bucket holds whole groups and must fit in one worker's memory. Null is a key like any other.
    With `by=None` it is Polars' `select`, and all rows are one bucket.

    >>> agg(flights, "route", median=const.best("delay", "mae")).show()  # doctest: +SKIP
    """
    keys = listed_names("by", by)
    aggregates = list(exprs)
    aggregates += [expr.alias(name) for name, expr in named.items()]
    if not aggregates:
        raise ValueError("agg needs at least one expression")
    if buckets < 1:
        raise ValueError(f"buckets must be at least 1, got {buckets}")
    picked(spark_df, keys)  # refuses a key that is missing, or that Polars cannot hold
    schema, spark_names = _polars_schema(spark_df.schema)
    used, example = _dry_run(schema, keys, aggregates)
    inputs = picked(spark_df, [spark_names[name] for name in used])
    input_schema = inputs.schema
    result_types = ResultTypes.of(spark_df, example)

    def aggregate(bucket: pa.Table) -> pa.Table:
        renamed = bucket.rename_columns(input_schema.names)
        rows = pl.LazyFrame(renamed.cast(input_schema))
        # Unread columns return as placeholders, so that pl.nth(3) still means the same column.
        whole = rows.match_to_schema(schema, missing_columns="insert", extra_columns="ignore")
        return result_types.to_arrow(_aggregate(whole, keys, aggregates))

    narrow = spark_df.select(*inputs.columns)
    if not keys:  # beside one other row, so that there is a result even for no rows
        one_row = spark_df.sparkSession.range(1)
        both = narrow.groupBy().cogroup(one_row.groupBy())
        return both.applyInArrow(lambda bucket, _: aggregate(bucket), result_types.spark)
    key_columns = [narrow.columns[used.index(key)] for key in keys]
    bucket_number = functions.pmod(functions.xxhash64(*key_columns), buckets)
    return narrow.groupBy(bucket_number).applyInArrow(aggregate, result_types.spark)


def _polars_schema(spark_schema: StructType) -> tuple[pl.Schema, dict[str, str]]:
    """A Polars column for each of Spark's, in order, and Spark's name for each.

    A repeated name gets a suffix, and a type that Polars lacks is Null. `picked` refuses both.
    """
    schema = pl.Schema()
    spark_names = {}
    for field in spark_schema:
        name = field.name
        if name in schema:
            while name in schema or name in spark_schema.names:
                name += "_"
        spark_names[name] = field.name
        schema[name] = pl.Null
        with suppress(ValueError):
            no_values = pa.nulls(0, arrow_field(field).type)
            schema[name] = pl.Series(no_values).dtype
    return schema, spark_names


def _aggregate(rows: pl.LazyFrame, keys: list[str], exprs: Sequence[pl.Expr]) -> pl.DataFrame:
    if not keys:
        return rows.select(*exprs).collect()
    names = rows.collect_schema().names()
    key_columns = [pl.nth(names.index(key)) for key in keys]  # a name could be read as a pattern
    return rows.group_by(key_columns).agg(*exprs).collect()


def _dry_run(
    schema: pl.Schema, keys: list[str], exprs: Sequence[pl.Expr]
) -> tuple[list[str], pl.DataFrame]:
    """Run the query on no rows. Gives the columns that Polars asks for, and the result.

    An expression's own list of column names would miss those behind selectors and patterns.
    """
    used = dict.fromkeys(keys)

    def source(columns: list[str] | None, *_: object) -> Iterator[pl.DataFrame]:
        wanted = schema.names() if columns is None else columns
        used.update(dict.fromkeys(wanted))
        yield pl.DataFrame(schema={name: schema[name] for name in wanted})

    result = _aggregate(register_io_source(source, schema=schema), keys, exprs)
    if keys or any(expr.meta.root_names() or expr.meta.has_multiple_outputs() for expr in exprs):
        return list(used), result
    return [], result  # only to count rows, Polars asks for the first column, whatever its type
