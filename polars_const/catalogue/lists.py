"""An argument that names one loss or several."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from polars_const import catalogue
from polars_const.catalogue import Loss, LossLike, Params

Losses: TypeAlias = LossLike | Sequence[LossLike]


def listed_losses(given: Losses, params: Params) -> list[Loss]:
    """One loss or several. Among several, a keyword goes to each name that takes it."""
    if not isinstance(given, Iterable) or isinstance(given, str):
        return catalogue.levels(given, params) or [catalogue.loss(given, **params)]
    if not (names := [*given]):
        raise ValueError("give at least one loss")
    taken = [catalogue.taken_by(name, params) for name in names]
    for key, value in params.items():
        if value is not None and not any(key in own for own in taken):
            raise ValueError(f"none of the losses takes the parameter {key}")
    each = (listed_losses(name, own) for name, own in zip(names, taken, strict=True))
    return [*dict.fromkeys(loss for losses in each for loss in losses)]
