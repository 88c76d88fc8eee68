"""The five verbs on one group, straight from their definitions: slow, plain and nearly exact.

This package uses the standard library alone and shares no code with either engine. It expects
valid data; refusing bad data is the engines' job.
"""

import decimal
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any, assert_never

from polars_const.validation.reference.arithmetic import CONTEXT, INFINITIES, exact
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
    known_name = name.lower()
    if known_name not in DECLARATIONS:
        raise ValueError(f"unknown loss {name!r}; choose from {', '.join(DECLARATIONS)}")
    if any(isinstance(value, Mapping) for value in params.values()):
        return DECLARATIONS[known_name](**params)  # a matrix of costs, which no cache can key on
    return _with_numbers(known_name, **params)


@lru_cache(maxsize=256)  # one object per loss, so that its searches are remembered
def _with_numbers(name: str, /, **params: float) -> Definition:
    """`definition` for a loss whose parameters are all numbers."""
    decimals = {key: decimal.Decimal(value) for key, value in params.items()}
    return DECLARATIONS[name](**decimals)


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
    declared = definition(loss, params)
    rows = _counted_rows(columns)
    if not rows:
        return None
    if _is_undefined(declared, rows):
        return {"lower": math.nan, "upper": math.nan} if verb == "interval" else math.nan
    with decimal.localcontext(CONTEXT):
        group = _group(declared, rows, order)
        return getattr(group, verb)()


def _group(loss: Definition, rows: list[Row], order: Sequence[Any] | None) -> Group:
    """The rows, as the kind of group that answers the verbs for this kind of loss."""
    place_of_label = order.index if order else None
    match loss:
        case OfNumbers():
            return NumberGroup(loss, rows)
        case OfLabels():
            return LabelGroup(loss, rows, place_of_label)
        case OfShares():
            return ShareGroup(loss, rows, place_of_label)
        case _:
            assert_never(loss)


def _counted_rows(columns: Mapping[str, Sequence[Any]]) -> list[Row]:
    """The rows that count. Equal rows become one row, with their total weight."""
    hashable_columns = [map(_hashable, column) for column in columns.values()]
    repeats_of = Counter(zip(*hashable_columns, strict=True))
    rows = []
    for values, repeats in repeats_of.items():
        by_name = dict(zip(columns, values, strict=True))
        row = Row(**by_name)
        if row.weight != 0 and None not in _scalars(values):
            rows.append(row._replace(weight=Fraction(row.weight) * repeats))
    return rows


def _hashable(value: Any) -> Any:
    """A value as it is, but a map of class probabilities as a tuple of its items."""
    return tuple(value.items()) if isinstance(value, dict) else value


def _scalars(values: Iterable[Any]) -> Iterator[Any]:
    """Some `_hashable` values, with each map replaced by its probabilities."""
    for value in values:
        if isinstance(value, tuple):
            yield from dict(value).values()
        else:
            yield value


def _is_undefined(loss: Definition, rows: list[Row]) -> bool:
    """Whether the group's result is NaN: it holds a NaN, or an infinite numeric y or offset."""
    for row in rows:
        if any(value != value for value in _scalars(row)):  # true only of NaN, in any type
            return True
        is_infinite = row.y in INFINITIES or row.offset in INFINITIES
        if is_infinite and isinstance(loss, OfNumbers):
            return True
    return False
