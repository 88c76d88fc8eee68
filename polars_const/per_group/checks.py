"""What can be refused before any row is read: the types of columns, and a missing link."""

from collections.abc import Mapping

import polars as pl

from polars_const.catalogue import DECLARATIONS, Loss, Target, examples
from polars_const.groups import temporal
from polars_const.per_group.numeric import OTHER_LABELS
from polars_const.solvers.rules import TEXT, UNIT


def check_types(loss: Loss, types: Mapping[str, pl.DataType]) -> None:
    """Refuse a column whose type the loss cannot take in its role."""
    target, y_type = loss.definition.target, types["y"]
    time = temporal.kind(y_type) if target is Target.REAL else None
    for role, dtype in types.items():
        if dtype == pl.Null:
            continue
        if time and role != "weight":
            if temporal.kind(dtype) != time:
                raise loss.error(f"{role} must be {time}, like y", dtype)
        elif role == "weight" or not loss.definition.on_labels:
            if not (dtype.is_numeric() or dtype == pl.Boolean):
                binary = role == "y" and loss.definition.y_domain == UNIT
                raise loss.error(f"{role} must be numeric", f"{dtype}{OTHER_LABELS * binary}")
        elif target is Target.SHARES and role != "y" and not _holds_probabilities(dtype):
            raise loss.error(f"{role} must be a map or struct from label to probability", dtype)
        elif target is Target.LABEL and not _comparable(dtype, y_type):
            raise loss.error(f"{role} must be a label like y, {y_type}", dtype)


def check_link(loss: Loss, wanted: str, offset: bool) -> None:
    """Refuse what is `wanted` of a loss with no link, and an offset for class shares."""
    if loss.definition.link is None:
        linked = (d for d, x in zip(DECLARATIONS, examples(), strict=True) if x.definition.link)
        choices = ", ".join(linked)
        raise ValueError(f"{loss.name}: has no link, so no {wanted}; choose from {choices}")
    if offset and loss.definition.on_labels:
        raise ValueError(f"{loss.name}: its intercept takes no offset")


def _comparable(a: pl.DataType, b: pl.DataType) -> bool:
    numbers = all(dtype.is_numeric() or dtype == pl.Boolean for dtype in (a, b))
    alike = a.base_type() == b.base_type() and temporal.kind(a) == temporal.kind(b)
    return numbers or (isinstance(a, TEXT) and isinstance(b, TEXT)) or alike or b == pl.Null


def _holds_probabilities(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.Struct):
        return all(field.dtype.is_numeric() for field in dtype.fields)
    return isinstance(dtype, pl.Map) and dtype.value.is_numeric()
