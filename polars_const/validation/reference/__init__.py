"""The five verbs on one group, straight from their definitions: slow, plain and nearly exact.

This package uses the standard library alone and shares no code with either engine. It expects
valid data; refusing bad data is the engines' job.
"""

import decimal
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any, assert_never

from polars_const.validation.reference.arithmetic import CONTEXT, exact
from polars_const.validation.reference.groups import Group, LabelGroup, NumberGroup, Row, ShareGroup
from polars_const.validation.reference.kinds import Definition, OfLabels, OfNumbers, OfShares
from polars_const.validation.reference.links import Link
from polars_const.validation.reference.losses import DECLARATIONS

__all__ = ["Link", "OfLabels", "OfNumbers", "OfShares", "definition", "evaluate", "exact"]


def definition(name: str, params: Mapping[str, Any]) -> Definition:
    """The loss of this name or alias, with these parameters.

    >>> definition("rmsle", {})
    Traceback (most recent call last):
    ValueError: unknown loss 'rmsle'; choose from mse, ...
    """
    if name.lower() not in DECLARATIONS:
        raise ValueError(f"unknown loss {name!r}; choose from {', '.join(DECLARATIONS)}")
    if any(isinstance(value, Mapping) for value in params.values()):
        return DECLARATIONS[name.lower()](**params)
    return _with_numbers(name.lower(), **params)


@lru_cache(maxsize=256)  # one object per loss, so that its searches are remembered
def _with_numbers(name: str, /, **params: float) -> Definition:
    return DECLARATIONS[name](**{key: decimal.Decimal(value) for key, value in params.items()})


def evaluate(
    verb: str,
    loss: str,
    params: Mapping[str, Any],
    columns: Mapping[str, Sequence[Any]],
    order: Sequence[Any] | None = None,
) -> Any:
    """One verb's result for one group.

    Args:
        verb: "best", "interval", "score", "skill" or "intercept".
        loss: A loss's name or alias.
        params: Its parameters.
        columns: The values of `y`, and of any of `weight`, `pred`, `baseline` and `offset`.
        order: The labels, where their order is not the natural one.

    >>> evaluate("interval", "l1", {}, {"y": [1, 2, 3, 4]})
    {'lower': 2.0, 'upper': 3.0}
    >>> evaluate("score", "mse", {}, {"y": [1, 4], "weight": [2, 1]})
    2.0
    """
    declared, rows = definition(loss, params), _present_rows(columns)
    if not rows:
        return None
    if _is_undefined(declared, rows):
        return {"lower": math.nan, "upper": math.nan} if verb == "interval" else math.nan
    with decimal.localcontext(CONTEXT):
        return getattr(_group(declared, rows, order), verb)()


def _group(loss: Definition, rows: list[Row], order: Sequence[Any] | None) -> Group:
    match loss:
        case OfNumbers():
            return NumberGroup(loss, rows)
        case OfLabels():
            return LabelGroup(loss, rows, order.index if order else None)
        case OfShares():
            return ShareGroup(loss, rows, order.index if order else None)
        case _:
            assert_never(loss)


def _present_rows(columns: Mapping[str, Sequence[Any]]) -> list[Row]:
    """The rows that count. Repeats become one row with their total weight."""
    hashable = (
        [tuple(v.items()) if isinstance(v, dict) else v for v in c] for c in columns.values()
    )
    rows = []
    for values, repeats in Counter(zip(*hashable, strict=True)).items():
        row = Row(**dict(zip(columns, values, strict=True)))
        if row.weight != 0 and None not in _scalars(values):
            rows.append(row._replace(weight=Fraction(row.weight) * repeats))
    return rows


def _scalars(values: Iterable[Any]) -> list[Any]:
    """The values, with each map replaced by its probabilities."""
    return [x for v in values for x in (dict(v).values() if isinstance(v, tuple) else [v])]


def _is_undefined(loss: Definition, rows: list[Row]) -> bool:
    if any(value != value for row in rows for value in _scalars(row)):
        return True
    numbers = (x for row in rows for x in (row.y, row.offset))
    return isinstance(loss, OfNumbers) and any(x in (math.inf, -math.inf) for x in numbers)
