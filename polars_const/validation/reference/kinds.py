"""What a loss must declare: one class for losses of numbers, of labels and of class shares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

from polars_const.validation.reference.arithmetic import WeightedLosses
from polars_const.validation.reference.links import Link
from polars_const.validation.reference.minimisers import Minimisers, Pairs, Search, Shares


@dataclass(frozen=True, kw_only=True)
class Survivor:
    """What becomes of one value of y under a loss that trims or caps.

    Attributes:
        counts_as: The value that its rows have instead.
        part_kept: The part of their weight that its rows keep.
    """

    counts_as: Fraction
    part_kept: Fraction


@dataclass(frozen=True, kw_only=True)
class OfNumbers:
    """A loss whose best constant is a number.

    Attributes:
        row: The loss of the prediction c for the target y.
        combine: Makes a score from the loss and the weight of each row.
        minimisers: Finds the best constants.
        link: The scale on which offsets are added, if the loss takes them.
        trimming: Says what becomes of each y that is not trimmed away.
        emphasis: For a loss that is a plainer one times a factor that depends on y, that factor.
            `minimisers` then solves the plainer loss, with the factor in the weights.
    """

    row: Callable[[Decimal, Decimal], Decimal]
    combine: Callable[[WeightedLosses], Decimal]
    minimisers: Minimisers
    link: Link | Literal["identity"] | None
    trimming: Callable[[Pairs], Mapping[Fraction, Survivor]] | None = None
    emphasis: Callable[[Fraction], Fraction] | None = None

    @property
    def search(self) -> Search | None:
        """The search that finds the best constant, where no formula does."""
        return self.minimisers if isinstance(self.minimisers, Search) else None


@dataclass(frozen=True, kw_only=True)
class OfLabels:
    """A loss whose best constant is a label.

    Attributes:
        row: The loss of the label c for the label y.
        tied: All the best labels, given each label's share.
        higher_is_better: The score is 1 less the mean loss.
    """

    row: Callable[[Any, Any], Decimal]
    tied: Callable[[Shares], list[Any]]
    higher_is_better: bool


@dataclass(frozen=True, kw_only=True)
class OfShares:
    """A loss whose best constant is each label's share.

    Attributes:
        row: The loss of the class probabilities c for the label y.
        link: Puts the shares on the scale of an intercept, if the loss has one.
    """

    row: Callable[[Any, Mapping[Any, Decimal]], Decimal]
    link: Callable[[Mapping[Any, Decimal]], Mapping[Any, Decimal]] | None


Definition = OfNumbers | OfLabels | OfShares
