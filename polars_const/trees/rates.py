"""The learning rates that the user gives."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from polars_const.trees.model import Model, Sample

Rates: TypeAlias = float | Sequence[float]  # one for all rounds, or one for each


def given_rates(model: Model, given: Rates | None) -> list[float | None]:
    """Each tree's share of its round's rate. Several trees of one output divide it."""
    if given is None:
        return [None] * len(model.trees)
    if not model.boosted:
        raise ValueError("learning_rate needs a boosted model")
    rounds, rates = model.trees[-1].round + 1, np.asarray(given)
    numbers = rates.dtype.kind in "iuf" and rates.shape in ((), (rounds,))
    if not (numbers and (np.isfinite(rates) & (rates > 0)).all()):
        raise ValueError(
            f"learning_rate must be a positive number, or one for each of the {rounds} rounds, "
            f"got {given!r}"
        )
    shares = np.broadcast_to(rates / model.parallel, rounds)
    return [float(shares[tree.round]) for tree in model.trees]


def trained_rates(
    model: Model, chosen: Sequence[int], sample: Sample, given: Rates | None
) -> dict[int, float]:
    """The rate of each chosen tree: the one that the model shows, or else the user's."""
    stated = given_rates(model, given)
    known = dict(zip(chosen, model.rates(chosen, sample), strict=True))
    differ = [
        (i, rate)
        for i, rate in known.items()
        if rate and not np.isclose(stated[i] or rate, rate, 1e-4, 0)
    ]
    # One number may be meant for the trees that need it, while the others had another.
    if differ and (np.asarray(given).ndim or all(tree.rate for tree in model.trees)):
        tree, rate = differ[0]
        gives = f"learning_rate gives tree {tree} a rate of {stated[tree]:g}"
        raise ValueError(f"{gives}, but the model shows {rate:g}")
    return {i: rate or stated[i] or unknown_rate(model, i) for i, rate in known.items()}


def unknown_rate(model: Model, tree: int) -> float:
    """Raise the error for a tree whose rate nobody has given."""
    why = "the model does not keep that tree's learning rate; pass learning_rate="
    raise model.refusal(f"tree {tree}", why)
