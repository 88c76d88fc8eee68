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
    result = getattr(const, verb)("y", loss, **columns, **params)
    return rows.lazy().group_by("group").agg(result).sort("group").collect()["y"].to_list()


def on_duckdb(
    con: duckdb.DuckDBPyConnection, rows: pl.DataFrame, verb: str, loss: str, params: Params
) -> list[Any]:
    """The results of the macros in `con`. `verb` may also be "best_by", the table macro."""
    named = [f'"{name}" := "{name}"' for name in _optional_columns(rows)]
    named += [f"{name} := {_literal(value)}" for name, value in params.items()]
    tail = "".join(f", {argument}" for argument in named)
    if verb == "best_by":
        result = f"""best FROM const_best_by('source', y, {_literal(loss)}, "group"{tail})"""
    else:
        result = f'const_{verb}(y, {_literal(loss)}{tail}) FROM source GROUP BY "group"'
    con.register("arrow_rows", rows.to_arrow())
    columns = ", ".join(_column(name, dtype) for name, dtype in rows.schema.items())
    query = f'WITH source AS (SELECT {columns} FROM arrow_rows) SELECT {result} ORDER BY "group"'
    return [value for (value,) in con.execute(query).fetchall()]


def on_reference(rows: pl.DataFrame, verb: str, loss: str, params: Params) -> list[Any]:
    y = rows.schema["y"]
    order = y.categories.to_list() if isinstance(y, pl.Enum) else None
    groups = rows.group_by("group").agg(pl.all()).sort("group").drop("group")
    return [reference.evaluate(verb, loss, params, g, order) for g in groups.iter_rows(named=True)]


def _optional_columns(rows: pl.DataFrame) -> list[str]:
    return [name for name in rows.columns if name not in ("group", "y")]


def _literal(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"MAP {{{', '.join(f'{_literal(k)}: {_literal(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return str(duckdb.ConstantExpression(value))


def _column(name: str, dtype: pl.DataType) -> str:
    # Arrow carries no declared order, which decides ties between the labels of an Enum.
    if isinstance(dtype, pl.Enum):
        return f'"{name}"::ENUM({", ".join(map(_literal, dtype.categories))}) AS "{name}"'
    return f'"{name}"'
