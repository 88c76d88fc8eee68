"""Ways to find the constants with the lowest loss: exact fractions, or else bisection."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate
from typing import Any

from polars_const.validation.reference.arithmetic import bisect, to_decimal

Pairs = tuple[tuple[Fraction, Fraction], ...]  # (value, weight), in order of value
Ends = tuple[Fraction, Fraction]  # the smallest and the largest minimiser
Minimisers = Callable[[Pairs], Ends]
Pull = Callable[[Decimal], Decimal]
Shares = Mapping[Any, Fraction]  # of the total weight, by value
TIE = Fraction(1, 10**14)
HALF = Fraction(1, 2)


def shares(pairs: Iterable[tuple[Any, Fraction]]) -> Shares:
    """Each distinct value's share of the total weight."""
    weights: dict[Any, Fraction] = defaultdict(Fraction)
    for value, weight in pairs:
        weights[value] += weight
    total = sum(weights.values())
    return {value: weight / total for value, weight in weights.items()}


def mean(pairs: Pairs) -> Ends:
    best = Fraction(sum(v * w for v, w in pairs), sum(w for _, w in pairs))
    return best, best


def between_extremes(q: Decimal | Fraction) -> Minimisers:
    """The point that lies the share q of the way from the least value to the greatest."""

    def minimisers(pairs: Pairs) -> Ends:
        best = pairs[0][0] + Fraction(q) * (pairs[-1][0] - pairs[0][0])
        return best, best

    return minimisers


def quantiles(q: Decimal | Fraction) -> Minimisers:
    """The first value at which the share q of the weight is reached, and the first past it."""

    def minimisers(pairs: Pairs) -> Ends:
        reached = [*zip((v for v, _ in pairs), accumulate(w for _, w in pairs), strict=True)]
        greatest, total = reached[-1]
        lower = next(v for v, w in reached if w >= (Fraction(q) - TIE) * total)
        return lower, next((v for v, w in reached if w > (Fraction(q) + TIE) * total), greatest)

    return minimisers


medians = quantiles(HALF)


def survivors(pairs: Pairs, trim: Fraction) -> dict[Fraction, Fraction]:
    """The values that survive trimming, each with the part of its weight that it keeps."""
    kept, below = {}, Fraction(0)
    for value, share in shares(pairs).items():
        inside = min(below + share, 1 - trim) - max(below, trim)
        if inside > TIE:
            kept[value] = inside / share
        below += share
    # A trim of 1/2, to rounding, leaves the medians.
    return kept or {value: 1 / shares(pairs)[value] for value in medians(pairs)}


def summed(pull: Pull) -> Callable[[Pairs], Pull]:
    """The net pull on a constant, from that of one residual: its loss's slope, up to a factor."""

    def net_pull(pairs: Pairs) -> Pull:
        rows = [(to_decimal(v), to_decimal(w)) for v, w in pairs]
        return lambda c: sum((w * pull(v - c) for v, w in rows), Decimal(0))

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
        return (self.plateau and self.plateau(pairs)) or _root(self, pairs)


@lru_cache(maxsize=1024)  # every verb asks for the same search
def _root(search: Search, pairs: Pairs) -> Ends:
    low, high = pairs[0][0], pairs[-1][0]
    if low == high:
        return low, high
    start = sum(medians(pairs)) * HALF
    best = Fraction(bisect(search.net_pull(pairs), *map(to_decimal, (low, start, high))))
    return best, best
