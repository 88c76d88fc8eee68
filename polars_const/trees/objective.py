"""The loss that a library trains on, and the weights that it gives to classes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias, cast

import numpy as np

from polars_const import catalogue
from polars_const.catalogue import Loss, Params
from polars_const.solvers.links import Identity, Log
from polars_const.trees.aliases import Floats, Label

ClassWeight: TypeAlias = Sequence[float] | Literal["balanced"] | None


@dataclass(frozen=True, kw_only=True)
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

    def weights(self, y: Floats, weight: Floats | None) -> Floats | None:
        """Each row's weight in one output, once `positive_weight` or `unbalance` is applied."""
        negative_factor = 1.0
        positive_factor = self.positive_weight
        if self.unbalance:
            counts = np.bincount(y == 1, minlength=2).clip(1)
            negative_factor, positive_factor = counts.max() / counts
        if negative_factor == positive_factor == 1:
            return weight
        factors = np.where(y == 1, positive_factor, negative_factor)
        return factors if weight is None else factors * weight

    def hessians(self, y: Floats, raw: Floats) -> Floats:
        """The second derivative that the libraries record for each row, at a link value.

        It goes by the link alone: under the identity they record 1, whatever the loss. And they
        keep a deviance's true curvature even where that is negative.
        """
        link = self.losses[0].definition.link
        if isinstance(link, Log):
            from_prediction = (2 - link.power) * np.exp(raw)
            return np.exp((1 - link.power) * raw) * (from_prediction + (link.power - 1) * y)
        if link == Identity():
            return np.ones(len(y))
        return event_variance(raw)


def event_variance(log_odds: Floats) -> Floats:
    """p(1 - p). Float32 is as exact as the libraries are, and has a much faster exponential."""
    odds = np.exp(-np.abs(log_odds.astype(np.float32)))
    return np.asarray(odds / (1 + odds) ** 2, dtype=float)


class Equivalent(NamedTuple):
    """The loss of the catalogue that a library's objective is."""

    loss: str
    parameter: str = ""  # that of the loss, if it has one
    setting: str = ""  # the library's name for that parameter


def losses_of(
    equivalent: Equivalent | None, values_of: Callable[[str], Iterable[float]]
) -> list[Loss]:
    """The losses of an objective: one for each value of its setting, or none if it is unknown."""
    if equivalent is None:
        return []
    if not equivalent.parameter:
        return [catalogue.loss(equivalent.loss)]
    losses = []
    for value in values_of(equivalent.setting):
        params = cast(Params, {equivalent.parameter: value})
        losses.append(catalogue.loss(equivalent.loss, **params))
    return losses


def class_weights(given: Any, keys: Iterable[Label]) -> ClassWeight:
    """A scikit-learn style `class_weight`, with a dict put in the order of these keys."""
    if isinstance(given, Mapping):
        return [given.get(key, 1.0) for key in keys]
    return cast(ClassWeight, given)
