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
        return _columns_at(data, [(name, place) for place, name in enumerate(names(data))])
    if is_spark(data):
        raise refusal_of_spark("this call")
    if not hasattr(data, "__arrow_c_stream__"):
        kinds = "a Polars frame, a pandas frame, an Arrow table or a DuckDB relation"
        message = f"data must be {kinds}, got {type(data).__name__}"
        if isinstance(data, str | PathLike):
            message += "; read the file first, with pl.scan_parquet or const.load, say"
        raise ValueError(message)
    frame = pl.DataFrame(data)
    for place, (name, dtype) in enumerate(frame.schema.items()):
        if dtype == pl.Categorical and hasattr(data, "column"):  # it may have a declared order
            frame.replace_column(place, _from_arrow(name, data.column(place)))
    return frame.lazy()


def names(data: Data) -> list[str]:
    """The names of a table's columns."""
    if _is_pandas(data) or _is_relation(data):
        return [str(name) for name in data.columns]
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
    if not (_is_pandas(data) or _is_relation(data)):
        data = lazy(data)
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
        columns = [_from_pandas(data.iloc[:, place]).alias(new) for new, place in places]
        return pl.LazyFrame(columns)
    if is_polars:
        return pl.LazyFrame.select(data, (pl.nth(place).alias(new) for new, place in places))
    return _from_relation(data, places)


def _from_relation(relation: Any, places: Sequence[tuple[str, int]]) -> pl.LazyFrame:
    """`_columns_at` for a DuckDB relation."""
    in_sql = []
    in_polars = []
    for index, (new, place) in enumerate(places):
        sql_type = relation.types[place]
        sql_column = f"#{place + 1}"
        column = pl.nth(index).alias(new)
        if sql_type.id == "interval":  # Polars cannot import one, so it travels as microseconds
            sql_column = f"epoch_us({sql_column})"
            column = column.cast(pl.Duration("us"))
        elif sql_type.id == "enum":  # it would lose its order
            column = column.cast(pl.Enum(dict(sql_type.children)["values"]))
        in_sql.append(f"{sql_column} AS c{index}")
        in_polars.append(column)
    return pl.LazyFrame(relation.project(", ".join(in_sql))).select(in_polars)


def series(values: Any) -> pl.Series:
    """A list, an array, or a series of Polars, pandas or Arrow, as a Polars series."""
    if is_spark(values):
        raise refusal_of_spark("this call")
    if isinstance(values, pl.Series):
        return values
    if hasattr(values, "iloc"):
        return _from_pandas(values)
    if type(values).__module__.startswith("pyarrow"):
        return _from_arrow("", values)
    if isinstance(values, list | tuple):
        return pl.Series(values, strict=False)
    holds_objects = str(getattr(values, "dtype", "")) == "object"
    return pl.Series(list(values) if holds_objects else values)


def is_spark(data: Data) -> bool:
    """Whether a table is a Spark DataFrame, classic or Connect. PySpark is not imported."""
    for base in type(data).__mro__:
        if base.__name__ == "DataFrame" and base.__module__.startswith("pyspark.sql"):
            return True
    return False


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

    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _from_categorical(column)
    if isinstance(dtype, pd.IntervalDtype):
        return _from_categorical(column.astype("category").cat.as_ordered())
    if isinstance(dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(dtype, pd.PeriodDtype):
        column = column.dt.start_time
    return of_one_type(str(column.name), column)


def _from_categorical(column: Any) -> pl.Series:
    """A pandas column of categories. Ordered text, or ordered intervals, become an Enum."""
    import pandas as pd

    name = str(column.name)
    categories = column.dtype.categories
    if isinstance(categories.dtype, pd.IntervalDtype):
        categories = categories.astype(str)
    labels = _from_pandas(pd.Series(categories, name=name))
    if labels.dtype == pl.String:
        labels = labels.cast(pl.Enum(labels) if column.dtype.ordered else pl.Categorical)
    elif column.dtype.ordered and not labels.is_sorted():
        raise ValueError(f"the order of the categories of {name!r} is kept only for text")
    codes = pl.Series(column.cat.codes.to_numpy())
    return labels.gather(codes.set(codes < 0, None))


def of_one_type(name: str, column: Any) -> pl.Series:
    """An array or a pandas column as a series, with null for NaN. Mixed objects are refused."""
    import pyarrow as pa

    with suppress(pa.ArrowException, OverflowError, TypeError):
        values = pa.array(column, from_pandas=True)
        if not isinstance(values.type, pa.ExtensionType):
            return _from_arrow(name, values)
    kinds = ", ".join(sorted({type(value).__name__ for value in column}))
    rule = "must hold numbers, text or times of one type"
    raise ValueError(f"the column {name!r} {rule}, got {kinds}")


def with_key_names(table: pl.DataFrame, keys: Mapping[str, str]) -> pl.DataFrame:
    """Rename keys by `{our name: the user's}`, adding `_key` where a result is in the way.

    >>> with_key_names(pl.DataFrame({"by0": [1], "rows": [2]}), {"by0": "rows"}).columns
    ['rows_key', 'rows']
    """
    results = set(table.columns) - set(keys)
    shown: dict[str, str] = {}
    for key, name in keys.items():
        other_keys = set(keys.values()) - {name}
        taken = results | other_keys | set(shown.values())
        while name in taken:
            name += "_key"
        shown[key] = name
    return pl.DataFrame([column.alias(shown.get(column.name, column.name)) for column in table])
