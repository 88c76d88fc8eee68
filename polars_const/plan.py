"""The expression behind a verb, chosen once the types of its columns are known."""

import importlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl

from polars_const import temporal
from polars_const.catalogue import TEXT, UNIT, Loss

Typed = dict[str, tuple[pl.Expr, pl.DataType]]
Columns = dict[str, pl.Expr]

_FLOAT = pl.Float64()


def aggregate(verb: str, loss: Loss, typed: Typed) -> pl.Expr:
    """One value per group. Why means do not use Polars' own sums: see docs/architecture.md."""
    dtype = typed["y"][1]
    if dtype == pl.Null and loss.definition.target == "shares":  # no map has keys of that type
        return aggregate(verb, loss, typed | {"y": (typed["y"][0].cast(pl.String), pl.String())})
    if temporal.kind(dtype) and loss.definition.target == "real":
        return _temporal(verb, loss, typed)
    columns = _checked(loss, typed)

    result: pl.DataType = _FLOAT
    if verb == "interval":
        result = pl.Struct({"lower": _FLOAT, "upper": _FLOAT})
    elif verb in ("best", "intercept") and loss.definition.on_labels:
        result = dtype if loss.definition.target == "label" else pl.Map(dtype, _FLOAT)
    # As lists, all groups reach Python in one elementwise call.
    lists = [column.implode() for column in columns.values()]
    solve = partial(_solve, verb, loss, tuple(columns), result)
    return pl.map_batches(lists, solve, result, is_elementwise=True)


def row_loss(loss: Loss, typed: Typed) -> pl.Expr:
    """One value per row."""
    if temporal.kind(typed["y"][1]) and loss.definition.target == "real":
        times = _times(loss, typed)
        typed = _in_seconds(times["y"] - times["pred"], pred=pl.lit(0))
    rows = pl.struct(column.alias(role) for role, column in _checked(loss, typed).items())
    return rows.map_batches(partial(_row_loss, loss), _FLOAT, is_elementwise=True)


def _checked(loss: Loss, typed: Typed) -> Columns:
    """The columns in the types that solvers take, or an error for a type that the loss cannot."""
    target, (_, y_type) = loss.definition.target, typed["y"]
    columns = {}
    for role, (column, dtype) in typed.items():
        if role == "weight" or target in ("real", "number"):
            if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
                binary = role == "y" and loss.definition.y_domain == UNIT
                hint = " (for other labels, use cross_entropy)" if binary else ""
                raise loss.error(f"{role} must be numeric", f"{dtype}{hint}")
            column = column.cast(_FLOAT)
        elif target == "shares" and role != "y" and not _holds_probabilities(dtype):
            raise loss.error(f"{role} must be a map or struct from label to probability", dtype)
        elif target == "label" and not _comparable(dtype, y_type):
            raise loss.error(f"{role} must be a label like y, {y_type}", dtype)
        columns[role] = column
    return columns


def _comparable(a: pl.DataType, b: pl.DataType) -> bool:
    numbers = all(dtype.is_numeric() or dtype == pl.Boolean for dtype in (a, b))
    return (
        numbers or (a in TEXT and b in TEXT) or a.base_type() == b.base_type() or pl.Null in (a, b)
    )


def _holds_probabilities(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.Struct):
        return all(field.dtype.is_numeric() for field in dtype.fields)
    return dtype == pl.Null or (isinstance(dtype, pl.Map) and dtype.value.is_numeric())


def _temporal(verb: str, loss: Loss, typed: Typed) -> pl.Expr:
    times, dtype = _times(loss, typed), typed["y"][1]
    y = times.pop("y")
    others = {"weight": typed["weight"]} if "weight" in typed else {}
    if len(times) == (2 if verb == "skill" else 1) and "trim" not in loss.params:
        # Only residuals matter, and they stay exact however far apart the rows are.
        origin = next(iter(times.values()))
    else:
        weight = _checked(loss, {"y": (y, _FLOAT)} | others).get("weight")
        origin = (y if weight is None else pl.when(weight != 0).then(y)).min()
    shifted = _in_seconds(y - origin, **{role: time - origin for role, time in times.items()})
    result = aggregate(verb, loss, shifted | others)
    if verb == "interval":
        ends = (temporal.restore(pl.field(end), origin, dtype) for end in ("lower", "upper"))
        return result.struct.with_fields(ends)
    if verb == "best":
        return temporal.restore(result, origin, dtype)
    return result + temporal.seconds(origin) if verb == "intercept" and not times else result


def _times(loss: Loss, typed: Typed) -> Columns:
    """y and the columns that are compared with it, in nanoseconds."""
    wanted = temporal.kind(typed["y"][1])
    times: Columns = {}
    for role in ("y", "pred", "baseline", "offset"):
        if role in typed:
            column, dtype = typed[role]
            if temporal.kind(dtype) != wanted and dtype != pl.Null:
                raise loss.error(f"{role} must be {wanted}, like y", dtype)
            times[role] = temporal.nanoseconds(column, dtype)
    return times


def _in_seconds(y: pl.Expr, **others: pl.Expr) -> Typed:
    return {role: (temporal.seconds(time), _FLOAT) for role, time in {"y": y, **others}.items()}


# Polars calls what follows with data. The solvers, and NumPy with them, load only then.


def _family(loss: Loss) -> Any:
    name = (
        "convex" if loss.name == "convex" else "labels" if loss.definition.on_labels else "numeric"
    )
    return importlib.import_module(f"polars_const.solvers.{name}")


def _solve(
    verb: str, loss: Loss, roles: Sequence[str], dtype: pl.DataType, lists: Sequence[pl.Series]
) -> pl.Series:
    from polars_const.solvers import batch

    # Series methods read a name such as ^a$ as a pattern, so the user's names stop here.
    columns = {role: column.alias(role) for role, column in zip(roles, lists, strict=True)}
    family = _family(loss)
    if verb == "skill":
        higher_is_better = loss.definition.combine == "complement"
        solver = partial(batch.skill, family.shortfall if higher_is_better else family.score)
    else:
        solver = getattr(family, verb)
    return batch.solve(loss, columns, solver, dtype)


def _row_loss(loss: Loss, rows: pl.Series) -> pl.Series:
    from polars_const.solvers import batch

    return batch.solve_rows(loss, rows, _family(loss).row_loss)
