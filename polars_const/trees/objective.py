"""The loss that a library trains on, and the weights that it gives to classes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from polars_const.catalogue import Loss, loss
from polars_const.solvers.links import Identity, Log
from polars_const.trees.aliases import Floats, Label

ClassWeight: TypeAlias = Sequence[float] | Literal["balanced"] | None


@dataclass(frozen=True)
class Objective:
    """A library's objective, as losses of the catalogue and what the library adds to them."""

    name: str  # as the library spells it
    losses: Sequence[Loss]  # one for all outputs, or one for each; none if not in the catalogue
    # A leaf records this multiple of its rows' Hessians, or of their weights. None if neither.
    recorded: float | None = 1.0
    scale: float = 1.0  # link value = scale * raw prediction
    relative: int = 0  # the row loss is divided by max(1, |y|) to this power
    huber_share: float | None = None  # delta is this quantile of |r|, renewed in every round
    class_weight: ClassWeight = None
    positive_weight: float = 1.0
    unbalance: bool = False  # the rarer of the two classes is weighted up to the other's count
    any_link: bool = False  # the name may stand for a custom objective

    def weights(self, y: Floats, w: Floats | None) -> Any:
        """Each row's weight in one output, once `positive_weight` or `unbalance` is applied."""
        factors = np.array([1, self.positive_weight])
        if self.unbalance:
            counts = np.bincount(y == 1, minlength=2).clip(1)
            factors = counts.max() / counts
        if (factors == 1).all():
            return w
        return np.asarray(np.where(y == 1, factors[1], factors[0]) * (1 if w is None else w))

    def hessians(self, y: Floats, raw: Floats) -> Floats:
        """The second derivative of each row's loss, or of half its deviance, at a link value."""
        link = self.losses[0].definition.link
        if isinstance(link, Log):
            p = link.power
            return np.exp((1 - p) * raw) * ((2 - p) * np.exp(raw) + (p - 1) * y)
        return np.ones(len(y)) if link == Identity() else event_variance(raw)


def event_variance(log_odds: Floats) -> Floats:
    """p(1 - p). Float32 is as exact as the libraries are, and has a much faster exponential."""
    odds = np.exp(-np.abs(log_odds.astype(np.float32)))
    return np.asarray(odds / (1 + odds) ** 2, dtype=float)


def losses_of(entry: str | None, values: Callable[[str], Iterable[float]]) -> list[Loss]:
    """The losses for text like "pinball q=alpha": one for each value of the library's `alpha`."""
    if entry is None:
        return []
    name, _, parameter = entry.partition(" ")
    ours, _, theirs = parameter.partition("=")
    each: Any = [{ours: value} for value in values(theirs)] if ours else [{}]
    return [loss(name, **params) for params in each]


def class_weights(given: Any, keys: Iterable[Label]) -> ClassWeight:
    """A scikit-learn style `class_weight`, with a dict put in the order of these keys."""
    return [given.get(key, 1.0) for key in keys] if isinstance(given, Mapping) else given
