"""What a loss must declare: one class for losses of numbers, of labels and of class shares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

from polars_const.validation.reference.links import Link
from polars_const.validation.reference.minimisers import Minimisers, Pairs, Search, Shares


@dataclass(frozen=True)
class OfNumbers:
    """A loss whose best constant is a number.

    Attributes:
        row: The loss of the prediction c for the target y.
        combine: Makes a score of each row's loss and weight.
        minimisers: Finds the best constants.
        link: The scale on which offsets are added, if the loss takes them.
        trimming: Maps each y that stays to the value that it counts as, and the part of its
            weight that it keeps.
        emphasis: A factor of y by which `row` scales the loss that `minimisers` solves.
    """

    row: Callable[[Decimal, Decimal], Decimal]
    combine: Callable[[Sequence[tuple[Decimal, Decimal]]], Decimal]
    minimisers: Minimisers
    link: Link | Literal["identity"] | None
    _: KW_ONLY
    trimming: Callable[[Pairs], Mapping[Fraction, tuple[Fraction, Fraction]]] | None = None
    emphasis: Callable[[Fraction], Fraction] | None = None

    @property
    def search(self) -> Search | None:
        """The search that finds the best constant, where no formula does."""
        return self.minimisers if isinstance(self.minimisers, Search) else None


@dataclass(frozen=True)
class OfLabels:
    """A loss whose best constant is a label.

    Attributes:
        row: The loss of the label c for the label y.
        tied: All the best labels, given each label's share.
        higher_is_better: The score is 1 less the mean loss.
    """

    row: Callable[[Any, Any], Decimal]
    tied: Callable[[Shares], list[Any]]
    _: KW_ONLY
    higher_is_better: bool


@dataclass(frozen=True)
class OfShares:
    """A loss whose best constant is each label's share.

    Attributes:
        row: The loss of the class probabilities c for the label y.
        link: Puts the shares on the scale of an intercept, if the loss has one.
    """

    row: Callable[[Any, Mapping[Any, Decimal]], Decimal]
    link: Callable[[Mapping[Any, Decimal]], Mapping[Any, Decimal]] | None


Definition = OfNumbers | OfLabels | OfShares
