"""Serve the SQL macros with the compiled solvers, through one Arrow function."""

from typing import Any
from uuid import uuid4

import polars as pl
import pyarrow as pa
from duckdb import DuckDBPyConnection
from duckdb.func import FunctionNullHandling, PythonUDFType

from polars_const import catalogue
from polars_const.solvers.batch import Verb, run

# One call of the solvers has one value of each parameter, so a grouping column stays in SQL.
_SEAM = """
CREATE MACRO _const_solve_by(constant STRUCT(yes TEXT), verb, linked, loss, ys, ws, cs, k) AS
    {name}(verb, loss, _const_doubles(k), _const_levels(k['q']), ys, ws, cs),
  (constant, verb, linked, loss, ys, ws, cs, k) AS
    _const_solve_in_sql(verb, linked, loss, ys, ws, cs, k);

CREATE MACRO _const_solve(verb, linked, loss, ys, ws, cs, k) AS
  _const_solve_by(_const_on_whether(_const_is_constant(k)), verb, linked, loss, ys, ws, cs, k);
"""


def seam(con: DuckDBPyConnection) -> str:
    """Give a connection the function, and return the SQL that takes the place of 31_seam.sql."""
    # A function belongs to one connection, but its name is seen by all that share the database.
    name = f"_const_kernel_{uuid4().hex}"
    con.create_function(
        name,
        _solve,
        return_type=con.list_type("DOUBLE"),
        type=PythonUDFType.ARROW,
        null_handling=FunctionNullHandling.SPECIAL,
    )
    return _SEAM.format(name=name)


def _solve(verb: Any, name: Any, k: Any, levels: Any, ys: Any, ws: Any, cs: Any) -> Any:
    """A list of doubles per group, as `_const_answer` gives. The macros have checked the rows.

    Each argument is an Arrow array with an entry per group, and the first four never vary.
    """
    if ys.null_count == len(ys):
        return pa.nulls(len(ys), pa.list_(pa.float64()))
    given = {"y": ys, "weight": ws, "offset": cs}
    lists = {role: pl.Series(x) for role, x in given.items() if x.null_count < len(x)}
    asked, loss, params = Verb(verb[0].as_py()), name[0].as_py(), k[0].as_py()
    if asked is Verb.BEST:
        losses = catalogue.levels(loss, params | {"q": levels[0].as_py()})
        assert losses is not None
        return run(asked, losses, lists).to_arrow()
    found = run(asked, catalogue.loss(loss, **params), lists)
    columns = found.struct.unnest() if asked is Verb.INTERVAL else found.to_frame()
    empty = found.is_null().to_arrow()
    values = pa.array(columns.to_numpy(order="c").ravel())
    return pa.FixedSizeListArray.from_arrays(values, columns.width, mask=empty)
