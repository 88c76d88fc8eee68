"""An argument that names one loss or several."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from polars_const import catalogue
from polars_const.catalogue import Loss, LossLike, Params

Losses: TypeAlias = LossLike | Sequence[LossLike]


def listed_losses(given: Losses, params: Params) -> list[Loss]:
    """The losses that an argument names, without repeats. A list of q gives one for each level.

    Among several names, each parameter goes to the names that take it.
    """
    if isinstance(given, str) or not isinstance(given, Iterable):
        by_level = catalogue.levels(given, params)
        return [catalogue.loss(given, **params)] if by_level is None else by_level
    names = list(given)
    if not names:
        raise ValueError("give at least one loss")
    params_by_name = [catalogue.taken_by(name, params) for name in names]
    for key, value in params.items():
        if value is not None and not any(key in taken for taken in params_by_name):
            raise ValueError(f"none of the losses takes the parameter {key}")
    losses = []
    for name, taken in zip(names, params_by_name, strict=True):
        losses += listed_losses(name, taken)
    return list(dict.fromkeys(losses))
