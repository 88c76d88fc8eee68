"""Serve the SQL macros with the compiled solvers, through one Arrow function."""

from collections.abc import Sequence
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection
from duckdb.func import FunctionNullHandling, PythonUDFType

from polars_const import catalogue
from polars_const.groups.columns import ByGroup, ByRow, expanded, offsets_of
from polars_const.groups.runs import Runs
from polars_const.per_group import numeric


def create(con: DuckDBPyConnection) -> str:
    """Add the function that sql/src/install/kernel_seam.sql calls, and return its name."""
    # A function belongs to one connection, but its name is seen by all that share the database.
    name = f"const_solver_udf_{uuid4().hex}"
    con.create_function(
        name,
        _solve,
        return_type=con.list_type("DOUBLE"),
        type=PythonUDFType.ARROW,
        null_handling=FunctionNullHandling.SPECIAL,
    )
    return name


def _solve(calls: pa.Array, targets: pa.Array, weights: pa.Array, offsets: pa.Array) -> pa.Array:
    """A list of doubles for each group, which is null for a group with no rows.

    Each argument has an entry for each group. The macros have checked the rows, and left out those
    that do not count.

    Args:
        calls: A struct of `verb`, `loss`, `params` and `q_list`, which is the same for all groups.
    """
    sizes = np.asarray(pc.list_value_length(targets).fill_null(0))
    has_rows = sizes > 0
    if not has_rows.any():
        return pa.nulls(len(targets), pa.list_(pa.float64()))
    groups = Runs(
        offsets_of(sizes[has_rows]),
        y=_flattened(targets),
        w=_flattened_if_given(weights),
        c=_flattened_if_given(offsets),
    )
    call = calls[0].as_py()
    losses = [catalogue.loss(call["loss"], **call["params"] | {"q": q}) for q in call["q_list"]]
    with np.errstate(all="ignore"):
        answers = _answers(call["verb"], losses, groups)
    table = np.column_stack([expanded(answer, has_rows) for answer in answers])
    return pa.FixedSizeListArray.from_arrays(table.ravel(), len(answers), mask=pa.array(~has_rows))


def _answers(verb: str, losses: list[catalogue.Loss], groups: Runs) -> Sequence[ByGroup]:
    """A verb's answer as sql/src/solvers/solve.sql gives it, with an array for each list entry.

    That is a constant for each of the `losses`, the two ends of an interval, or one value.
    """
    if verb == "best":
        return [best for (best,) in numeric.bests(losses, groups, scored=False)]
    [loss] = losses
    if verb == "interval":
        return numeric.interval(loss, groups)
    if verb == "intercept":
        return [numeric.intercept(loss, groups)]
    [(_best, least_score)] = numeric.bests(losses, groups, scored=True)
    return [least_score]


def _flattened(lists: pa.Array) -> ByRow:
    return np.asarray(pc.list_flatten(lists))


def _flattened_if_given(lists: pa.Array) -> ByRow | None:
    """The values of all the groups' lists, or None where the macros sent null for each."""
    values = _flattened(lists)
    return values if len(values) else None
