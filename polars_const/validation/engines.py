"""Run one verb on every group of a frame: in Polars, in DuckDB or in the reference.

`rows` has the columns `group`, `y` and, where the verb should use them, `weight`, `pred`,
`baseline` and `offset`. Each function returns one Python value per group, in order of `group`.
"""

from collections.abc import Mapping
from typing import Any

import duckdb
import polars as pl

import polars_const as const
from polars_const.validation import reference

Params = Mapping[str, Any]


def on_polars(rows: pl.DataFrame, verb: str, loss: str, params: Params) -> list[Any]:
    """The results of Polars. `verb` may also be "best_by", which runs the whole query."""
    columns: dict[str, Any] = {name: name for name in _optional_columns(rows)}
    if verb == "best_by":
        table = const.best_by(rows, "y", const.loss(loss, **params), by="group", **columns)
        return table["best"].to_list()
    aggregate = getattr(const, verb)("y", loss, **columns, **params)
    table = rows.lazy().group_by("group").agg(aggregate).sort("group").collect()
    return table["y"].to_list()


def on_duckdb(
    con: duckdb.DuckDBPyConnection, rows: pl.DataFrame, verb: str, loss: str, params: Params
) -> list[Any]:
    """The results of the macros in `con`. `verb` may also be "best_by", the table macro."""
    keywords = [f'"{name}" := "{name}"' for name in _optional_columns(rows)]
    keywords += [f"{name} := {_literal(value)}" for name, value in params.items()]
    if verb == "best_by":
        arguments = ", ".join(["'source'", "y", _literal(loss), '"group"', *keywords])
        select = f"SELECT best FROM const_best_by({arguments})"
    else:
        arguments = ", ".join(["y", _literal(loss), *keywords])
        select = f'SELECT const_{verb}({arguments}) FROM source GROUP BY "group"'

    con.register("arrow_rows", rows.to_arrow())
    columns = ", ".join(_column(name, dtype) for name, dtype in rows.schema.items())
    query = f'WITH source AS (SELECT {columns} FROM arrow_rows) {select} ORDER BY "group"'
    return [value for (value,) in con.execute(query).fetchall()]


def on_reference(rows: pl.DataFrame, verb: str, loss: str, params: Params) -> list[Any]:
    """The results of the reference."""
    y_type = rows.schema["y"]
    label_order = y_type.categories.to_list() if isinstance(y_type, pl.Enum) else None
    lists = rows.group_by("group").agg(pl.all()).sort("group").drop("group")
    groups = lists.iter_rows(named=True)
    return [reference.evaluate(verb, loss, params, columns, label_order) for columns in groups]


def _optional_columns(rows: pl.DataFrame) -> list[str]:
    return [name for name in rows.columns if name not in ("group", "y")]


def _literal(value: Any) -> str:
    """A loss's name or parameter as SQL."""
    if isinstance(value, Mapping):
        entries = [f"{_literal(key)}: {_literal(item)}" for key, item in value.items()]
        return "MAP {" + ", ".join(entries) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_literal, value)) + "]"
    return str(duckdb.ConstantExpression(value))


def _column(name: str, dtype: pl.DataType) -> str:
    """The SQL that selects a column of the Arrow table."""
    if not isinstance(dtype, pl.Enum):
        return f'"{name}"'
    # Arrow carries no declared order, which decides ties between the labels of an Enum.
    labels = ", ".join(map(_literal, dtype.categories))
    return f'"{name}"::ENUM({labels}) AS "{name}"'
