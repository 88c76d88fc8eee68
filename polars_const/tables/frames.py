"""Take a table from any supported library, and take its columns by their literal names."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from typing import Any, TypeAlias

import polars as pl

from polars_const.support.suggestions import nearest

# A Polars frame (eager or lazy), a pandas frame, an Arrow table or a DuckDB relation. Naming those
# types here would mean importing their libraries.
Data: TypeAlias = Any


def lazy(data: Data) -> pl.LazyFrame:
    """A Polars, pandas, Arrow or DuckDB table as a lazy frame. NaN in pandas becomes null.

    A DuckDB relation is run once, here: its connection refuses the concurrent reads of a scan.

    >>> lazy(pl.DataFrame({"y": [1, 2]})).collect().height
    2
    """
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy()
    if _is_pandas(data) or _is_relation(data):
        return _columns_at(data, [(name, i) for i, name in enumerate(names(data))])
    if is_spark(data):
        raise refusal_of_spark("this call")
    if not hasattr(data, "__arrow_c_stream__"):
        path = isinstance(data, str | PathLike)
        hint = "; read the file first, with pl.scan_parquet or const.load, say" if path else ""
        kinds = "a Polars frame, a pandas frame, an Arrow table or a DuckDB relation"
        raise ValueError(f"data must be {kinds}, got {type(data).__name__}{hint}")
    frame = pl.DataFrame(data)
    for i, (name, dtype) in enumerate(frame.schema.items()):
        if dtype == pl.Categorical and hasattr(data, "column"):
            frame.replace_column(i, _from_arrow(name, data.column(i)))
    return frame.lazy()


def names(data: Data) -> list[str]:
    """The names of a table's columns."""
    if _is_pandas(data) or _is_relation(data):
        return [*map(str, data.columns)]
    return lazy(data).collect_schema().names()


def place_of(name: object, known: Sequence[str], where: str = "") -> int:
    """The index of a column among the names of a table, which is `where`, as in " in a.csv".

    >>> place_of("Dealy", ["route", "delay"])
    Traceback (most recent call last):
    ValueError: no column 'Dealy'; the columns are 'route', 'delay'. Did you mean 'delay'?
    """
    if not isinstance(name, str) or name not in known:
        listed = ", ".join(repr(column[:80]) for column in known)
        hint = nearest(name, known)
        raise ValueError(f"no column {name!r}{where}; the columns are {listed}{hint}")
    if known.count(name) > 1:
        raise ValueError(f"there are {known.count(name)} columns named {name!r}{where}")
    return known.index(name)


def pick(data: Data, columns: Mapping[str, str]) -> pl.LazyFrame:
    """Only the given columns, as `{new name: the user's name}`. A name is never read as a pattern.

    >>> pick(pl.DataFrame({"*": [1], "b": [2]}), {"y": "*"}).collect().to_dicts()
    [{'y': 1}]
    """
    data = data if _is_pandas(data) or _is_relation(data) else lazy(data)
    known = names(data)
    return _columns_at(data, [(new, place_of(name, known)) for new, name in columns.items()])


def _columns_at(data: Data, places: Sequence[tuple[str, int]]) -> pl.LazyFrame:
    """Columns of a pandas frame, a relation or a lazy frame, each given by new name and index."""
    is_polars = isinstance(data, pl.LazyFrame)
    if not places:
        # A frame with no columns would have no rows either.
        height = data.select(pl.len()).collect().item() if is_polars else len(data)
        return pl.LazyFrame().select(row=pl.int_range(height))
    if _is_pandas(data):
        # Its other columns may be costly to convert, or hold objects that cannot be.
        return pl.LazyFrame([_from_pandas(data.iloc[:, i]).alias(new) for new, i in places])
    if is_polars:
        return pl.LazyFrame.select(data, (pl.nth(i).alias(new) for new, i in places))
    # Polars cannot import an INTERVAL, so it travels as microseconds. An ENUM loses its order.
    cells, columns = [], []
    for k, (new, i) in enumerate(places):
        cell, column, sql_type = f"#{i + 1}", pl.nth(k).alias(new), data.types[i]
        if sql_type.id == "interval":
            cell, column = f"epoch_us({cell})", column.cast(pl.Duration("us"))
        elif sql_type.id == "enum":
            column = column.cast(pl.Enum(sql_type.children[0][1]))
        cells.append(f"{cell} AS c{k}")
        columns.append(column)
    return pl.LazyFrame(data.project(", ".join(cells))).select(columns)


def series(values: Any) -> pl.Series:
    """A list, an array, or a series of Polars, pandas or Arrow."""
    if is_spark(values):
        raise refusal_of_spark("this call")
    if hasattr(values, "iloc"):
        return _from_pandas(values)
    if type(values).__module__.startswith("pyarrow"):
        return _from_arrow("", values)
    objects = not isinstance(values, pl.Series) and str(getattr(values, "dtype", "")) == "object"
    return pl.Series([*values] if objects else values, strict=not isinstance(values, list | tuple))


def is_spark(data: Data) -> bool:
    """Whether a table is a Spark DataFrame, classic or Connect. PySpark is not imported."""
    bases = type(data).__mro__
    return any(x.__name__ == "DataFrame" and x.__module__.startswith("pyspark.sql") for x in bases)


def refusal_of_spark(what: str) -> ValueError:
    """The error for something that cannot run on a cluster."""
    return ValueError(
        f"{what} does not take a Spark DataFrame, and will not collect one. What runs on "
        "Spark is best_by, fit, Baseline.predict, report with train, and spark.agg"
    )


def _is_pandas(data: Data) -> bool:
    return not is_spark(data) and hasattr(data, "iloc") and hasattr(data, "columns")


def _is_relation(data: Data) -> bool:
    return type(data).__name__ == "DuckDBPyRelation"


def _from_arrow(name: str, values: Any) -> pl.Series:
    """An Arrow array as a series. An ordered dictionary of text becomes an Enum, in that order."""
    column = pl.Series(name, values)
    if column.dtype != pl.Categorical or not values.type.ordered:
        return column
    whole = values.combine_chunks() if hasattr(values, "chunks") else values
    return column.cast(pl.Enum(pl.Series(whole.dictionary).drop_nulls()))


def _from_pandas(column: Any) -> pl.Series:
    """A column by its meaning, also where Arrow would give a type's raw numbers or refuse it."""
    import pandas as pd

    name, dtype = str(column.name), column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        values = dtype.categories
        ranges = isinstance(values.dtype, pd.IntervalDtype)
        labels = _from_pandas(pd.Series(values.astype(str) if ranges else values, name=name))
        if labels.dtype == pl.String:
            labels = labels.cast(pl.Enum(labels) if dtype.ordered else pl.Categorical)
        elif dtype.ordered and not labels.is_sorted():
            raise ValueError(f"the order of the categories of {name!r} is kept only for text")
        codes = pl.Series(column.cat.codes.to_numpy())
        return labels.gather(codes.set(codes < 0, None))
    if isinstance(dtype, pd.IntervalDtype):
        return _from_pandas(column.astype("category").cat.as_ordered())
    if isinstance(dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(dtype, pd.PeriodDtype):
        column = column.dt.start_time
    return of_one_type(name, column)


def of_one_type(name: str, column: Any) -> pl.Series:
    """An array or a pandas column as a series, with null for NaN. Mixed objects are refused."""
    import pyarrow as pa

    with suppress(pa.ArrowException, OverflowError, TypeError):
        if not isinstance((values := pa.array(column, from_pandas=True)).type, pa.ExtensionType):
            return _from_arrow(name, values)
    kinds = ", ".join(sorted({type(value).__name__ for value in column}))
    rule = "must hold numbers, text or times of one type"
    raise ValueError(f"the column {name!r} {rule}, got {kinds}")


def with_key_names(table: pl.DataFrame, keys: Mapping[str, str]) -> pl.DataFrame:
    """Rename keys by `{our name: the user's}`, adding `_key` where a result is in the way.

    >>> with_key_names(pl.DataFrame({"by0": [1], "rows": [2]}), {"by0": "rows"}).columns
    ['rows_key', 'rows']
    """
    ours = set(table.columns) - set(keys)
    given: dict[str, str] = {}
    for key, name in keys.items():
        taken = ours | {*given.values()} | ({*keys.values()} - {name})
        while name in taken:
            name += "_key"
        given[key] = name
    return pl.DataFrame([column.alias(given.get(column.name, column.name)) for column in table])
