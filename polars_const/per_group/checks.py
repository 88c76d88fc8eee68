"""What can be refused before any row is read: the types of columns, and a missing link."""

from collections.abc import Mapping

import polars as pl

from polars_const.catalogue import DECLARATIONS, Loss, Target, examples
from polars_const.groups import temporal
from polars_const.per_group.numeric import OTHER_LABELS
from polars_const.solvers.rules import TEXT, UNIT


def check_types(loss: Loss, types: Mapping[str, pl.DataType]) -> None:
    """Refuse a column whose type the loss cannot take.

    `types` has the type of each column by its role: "y", and others such as "weight" and "pred".
    """
    for role, dtype in types.items():
        if dtype != pl.Null:
            _check_type(loss, role, dtype, y_type=types["y"])


def _check_type(loss: Loss, role: str, dtype: pl.DataType, *, y_type: pl.DataType) -> None:
    target = loss.definition.target
    kind_of_time = temporal.kind(y_type) if target is Target.REAL else None
    if kind_of_time and role != "weight":
        if temporal.kind(dtype) != kind_of_time:
            raise loss.error(f"{role} must be {kind_of_time}, like y", dtype)
    elif role == "weight" or not loss.definition.on_labels:
        if not _is_number(dtype):
            is_binary_target = role == "y" and loss.definition.y_domain == UNIT
            advice = OTHER_LABELS if is_binary_target else ""
            raise loss.error(f"{role} must be numeric", f"{dtype}{advice}")
    elif target is Target.SHARES:
        if role != "y" and not _holds_probabilities(dtype):
            raise loss.error(f"{role} must be a map or struct from label to probability", dtype)
    elif not _can_match(dtype, y_type):
        raise loss.error(f"{role} must be a label like y, {y_type}", dtype)


def check_link(loss: Loss, wanted: str, offset: bool) -> None:
    """Refuse a loss that has no link, and an `offset` for a loss of class shares.

    `wanted` says what the user asked for that needs the link, for the message.
    """
    if loss.definition.link is None:
        by_name = zip(DECLARATIONS, examples(), strict=True)
        choices = ", ".join(name for name, example in by_name if example.definition.link)
        problem = f"{loss.name}: has no link, so no {wanted}"
        raise ValueError(f"{problem}; the losses that have a link are {choices}")
    if offset and loss.definition.on_labels:
        raise ValueError(f"{loss.name}: this loss takes no offset; leave the offset out")


def _is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def _can_match(predicted: pl.DataType, actual: pl.DataType) -> bool:
    """Whether a predicted label of one type can equal an actual label of the other."""
    if actual == pl.Null:
        return True
    if _is_number(predicted) and _is_number(actual):
        return True
    if isinstance(predicted, TEXT) and isinstance(actual, TEXT):
        return True
    if predicted.base_type() != actual.base_type():
        return False
    return temporal.kind(predicted) == temporal.kind(actual)


def _holds_probabilities(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.Struct):
        return all(field.dtype.is_numeric() for field in dtype.fields)
    return isinstance(dtype, pl.Map) and dtype.value.is_numeric()
