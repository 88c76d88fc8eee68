"""Ways to find the constants with the lowest loss: exact fractions, or else bisection."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate
from typing import Any, TypeAlias

from polars_const.validation.reference.arithmetic import bisect, to_decimal, total

Pairs: TypeAlias = tuple[tuple[Fraction, Fraction], ...]  # (value, weight), in order of value
Ends: TypeAlias = tuple[Fraction, Fraction]  # the least and the greatest minimiser
Minimisers: TypeAlias = Callable[[Pairs], Ends]
Shares: TypeAlias = Mapping[Any, Fraction]  # of the total weight, by value

# A pull is minus the slope of a loss, up to a factor. It is positive if the constant is too low.
Pull: TypeAlias = Callable[[Decimal], Decimal]

TIE = Fraction(1, 10**14)  # shares of the weight that differ by no more than this are equal
HALF = Fraction(1, 2)


def shares(pairs: Iterable[tuple[Any, Fraction]]) -> Shares:
    """Each distinct value's share of the total weight."""
    weights: dict[Any, Fraction] = defaultdict(Fraction)
    for value, weight in pairs:
        weights[value] += weight
    total_weight = sum(weights.values())
    return {value: weight / total_weight for value, weight in weights.items()}


def extremes(pairs: Pairs) -> tuple[Fraction, Fraction]:
    """The least and the greatest value."""
    least, _ = pairs[0]
    greatest, _ = pairs[-1]
    return least, greatest


def mean(pairs: Pairs) -> Ends:
    """The weighted mean."""
    weighted_sum = sum(value * weight for value, weight in pairs)
    total_weight = sum(weight for _, weight in pairs)
    best = Fraction(weighted_sum, total_weight)
    return best, best


def between_extremes(q: Decimal | Fraction) -> Minimisers:
    """The point that lies the share q of the way from the least value to the greatest."""

    def minimisers(pairs: Pairs) -> Ends:
        least, greatest = extremes(pairs)
        best = least + Fraction(q) * (greatest - least)
        return best, best

    return minimisers


def quantiles(q: Decimal | Fraction) -> Minimisers:
    """The first value at which the share q of the weight is reached, and the first past it."""

    def minimisers(pairs: Pairs) -> Ends:
        values, weights = zip(*pairs, strict=True)
        cumulative = list(accumulate(weights))
        total_weight = cumulative[-1]
        to_reach = (Fraction(q) - TIE) * total_weight
        to_pass = (Fraction(q) + TIE) * total_weight
        steps = list(zip(values, cumulative, strict=True))
        reaching = [value for value, weight in steps if weight >= to_reach]
        passing = [value for value, weight in steps if weight > to_pass]
        return reaching[0], passing[0] if passing else values[-1]

    return minimisers


medians = quantiles(HALF)


def survivors(pairs: Pairs, trim: Fraction) -> dict[Fraction, Fraction]:
    """The values that survive trimming, each with the part of its weight that it keeps."""
    share_of = shares(pairs)
    kept = {}
    below = Fraction(0)
    for value, share in share_of.items():
        inside = min(below + share, 1 - trim) - max(below, trim)
        if inside > TIE:
            kept[value] = inside / share
        below += share
    if kept:
        return kept
    # A trim of 1/2, to rounding, leaves the medians, with equal weight.
    return {value: 1 / share_of[value] for value in medians(pairs)}


def summed(pull: Pull) -> Callable[[Pairs], Pull]:
    """From the pull of one residual, the way to find the net pull of some rows on a constant."""

    def net_pull(pairs: Pairs) -> Pull:
        rows = [(to_decimal(value), to_decimal(weight)) for value, weight in pairs]
        return lambda constant: total(weight * pull(value - constant) for value, weight in rows)

    return net_pull


@dataclass(frozen=True)
class Search:
    """Find the constant at which the rows' pulls cancel.

    Attributes:
        net_pull: Given the rows, how hard they pull a constant up.
        may_be_flat: The loss has one minimiser, but can be flat to rounding around it. This is
            false for a loss with ties, as a wrong tie-break has the lowest loss too.
        plateau: For a loss with ties, finds the interval of them, if the rows have one.
    """

    net_pull: Callable[[Pairs], Pull]
    _: KW_ONLY
    may_be_flat: bool
    plateau: Callable[[Pairs], Ends | None] | None = None

    def __call__(self, pairs: Pairs) -> Ends:
        tied = None if self.plateau is None else self.plateau(pairs)
        return _root(self, pairs) if tied is None else tied


@lru_cache(maxsize=1024)  # every verb asks for the same search
def _root(search: Search, pairs: Pairs) -> Ends:
    least, greatest = extremes(pairs)
    if least == greatest:
        return least, greatest
    median = sum(medians(pairs)) * HALF
    low, start, high = map(to_decimal, (least, median, greatest))
    best = Fraction(bisect(search.net_pull(pairs), low=low, start=start, high=high))
    return best, best
