"""Serve the SQL macros with the compiled solvers, through one Arrow function."""

from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection
from duckdb.func import FunctionNullHandling, PythonUDFType

from polars_const import catalogue
from polars_const.groups.columns import Array, expanded, offsets_of
from polars_const.groups.runs import Runs
from polars_const.per_group import numeric

# What sql/30_solve.sql answers for each verb: a column per level of q, two ends, or one value.
_ANSWERS: dict[str, Callable[[list[catalogue.Loss], Runs], Sequence[Array]]] = {
    "best": lambda losses, groups: [best for (best,) in numeric.bests(losses, groups, False)],
    "interval": lambda losses, groups: numeric.interval(losses[0], groups),
    "intercept": lambda losses, groups: [numeric.intercept(losses[0], groups)],
    "score": lambda losses, groups: numeric.bests(losses, groups, True)[0][1:],
}


def create(con: DuckDBPyConnection) -> str:
    """Give a connection the function that sql/python/31_seam.sql calls, and return its name."""
    # A function belongs to one connection, but its name is seen by all that share the database.
    name = f"const_solver_udf_{uuid4().hex}"
    doubles, nulls = con.list_type("DOUBLE"), FunctionNullHandling.SPECIAL
    con.create_function(name, _solve, None, doubles, type=PythonUDFType.ARROW, null_handling=nulls)
    return name


def _solve(verb: Any, name: Any, k: Any, levels: Any, ys: Any, ws: Any, cs: Any) -> Any:
    """A list of doubles per group. The macros have checked the rows, and left out skipped ones.

    Each argument is an Arrow array with an entry per group, and the first four never vary.
    """
    sizes = np.asarray(pc.list_value_length(ys).fill_null(0))
    filled = sizes > 0
    if not filled.any():
        return pa.nulls(len(ys), pa.list_(pa.float64()))
    y, w, c = (np.asarray(pc.list_flatten(lists)) for lists in (ys, ws, cs))
    groups = Runs(offsets_of(sizes[filled]), y, w if len(w) else None, c if len(c) else None)
    loss, params = name[0].as_py(), k[0].as_py()
    losses = [catalogue.loss(loss, **params | {"q": q}) for q in levels[0].as_py()]
    with np.errstate(all="ignore"):
        columns = [expanded(x, filled) for x in _ANSWERS[verb[0].as_py()](losses, groups)]
    values = np.column_stack(columns).ravel()
    return pa.FixedSizeListArray.from_arrays(values, len(columns), mask=pa.array(~filled))
