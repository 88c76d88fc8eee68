"""Each loss, declared once: a function of its parameters that gives its textbook definition."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any, TypeVar

from polars_const.validation.reference import links
from polars_const.validation.reference.arithmetic import INFINITY, digits_for, times, to_decimal
from polars_const.validation.reference.kinds import (
    Definition,
    OfLabels,
    OfNumbers,
    OfShares,
    Shares,
    average,
    largest,
    norm,
)
from polars_const.validation.reference.minimisers import (
    HALF,
    TIE,
    Ends,
    Minimisers,
    Pairs,
    Pull,
    Search,
    between_extremes,
    mean,
    medians,
    quantiles,
    summed,
    survivors,
)

Declaration = TypeVar("Declaration", bound=Callable[..., Definition])
DECLARATIONS: dict[str, Callable[..., Definition]] = {}  # by name and by alias


def definition(name: str, params: Mapping[str, Any]) -> Definition:
    """The loss of this name or alias, with these parameters.

    >>> definition("rmsle", {})
    Traceback (most recent call last):
    ValueError: unknown loss 'rmsle'; choose from mse, ...
    """
    if name.lower() not in DECLARATIONS:
        raise ValueError(f"unknown loss {name!r}; choose from {', '.join(DECLARATIONS)}")
    if any(isinstance(value, Mapping) for value in params.values()):
        return DECLARATIONS[name.lower()](**params)
    return _with_numbers(name.lower(), **params)


@lru_cache(maxsize=256)  # one object per loss, so that its searches are remembered
def _with_numbers(name: str, /, **params: float) -> Definition:
    return DECLARATIONS[name](**{key: Decimal(value) for key, value in params.items()})


def declare(*aliases: str) -> Callable[[Declaration], Declaration]:
    """Enter a function in `DECLARATIONS`, under its own name and these."""

    def enter(declaration: Declaration) -> Declaration:
        DECLARATIONS.update(dict.fromkeys([declaration.__name__, *aliases], declaration))
        return declaration

    return enter


def of_residual(row: Callable[[Decimal], Decimal], minimisers: Minimisers) -> OfNumbers:
    """The mean of a loss of r = y - c."""
    return OfNumbers(lambda y, c: row(y - c), average, minimisers, "identity")


def tilt(r: Decimal, q: Decimal | None) -> Decimal:
    """The pinball factor for the side that the residual lies on."""
    return Decimal(1) if q is None else q if r >= 0 else 1 - q


def tilted(q: Decimal | None, inside: Minimisers) -> Minimisers:
    """At q = 0 or 1, errors on one side cost nothing, and the least or greatest y is taken."""
    return between_extremes(q) if q is not None and q in (0, 1) else inside


@declare("squared_error", "l2")
def mse() -> OfNumbers:
    return of_residual(lambda r: r**2, mean)


@declare()
def rmse() -> OfNumbers:
    return replace(mse(), combine=lambda losses: average(losses).sqrt())


@declare("absolute_error", "l1")
def mae() -> OfNumbers:
    return of_residual(abs, medians)


@declare("quantile", "mwae")
def pinball(q: Decimal) -> OfNumbers:
    return of_residual(lambda r: tilt(r, q) * abs(r), tilted(q, quantiles(q)))


@declare()
def max_error() -> OfNumbers:
    return replace(of_residual(abs, between_extremes(HALF)), combine=largest)


@declare()
def lp(p: Decimal, q: Decimal | None = None) -> OfNumbers:
    def pull(r: Decimal) -> Decimal:
        return (p * (tilt(r, q) * abs(r)).ln()).exp() / r if r else r

    plain = mae() if q is None else pinball(q)
    if p == 1:
        return plain
    if p == INFINITY:
        return replace(
            plain, combine=largest, minimisers=between_extremes(HALF if q is None else q)
        )
    search = Search(summed(pull), may_be_flat=True)
    return replace(plain, combine=norm(p), minimisers=tilted(q, search))


@declare()
def expectile(q: Decimal) -> OfNumbers:
    search = Search(summed(lambda r: tilt(r, q) * r), may_be_flat=False)
    return of_residual(lambda r: tilt(r, q) * r**2, tilted(q, search))


@declare()
def huber(delta: Decimal) -> OfNumbers:
    def row(r: Decimal) -> Decimal:
        return r**2 / 2 if abs(r) <= delta else delta * (abs(r) - delta / 2)

    def plateau(pairs: Pairs) -> Ends | None:
        below, above = medians(pairs)
        lower, upper = below + Fraction(delta), above - Fraction(delta)
        return (lower, upper) if lower < upper else None

    pull = summed(lambda r: max(-delta, min(delta, r)))
    return of_residual(row, Search(pull, may_be_flat=False, plateau=plateau))


@declare()
def pseudo_huber(delta: Decimal) -> OfNumbers:
    def row(r: Decimal) -> Decimal:
        u = r / delta
        with digits_for(u):
            return delta**2 * ((1 + u**2).sqrt() - 1)

    pull = summed(lambda r: r / (1 + (r / delta) ** 2).sqrt())
    return of_residual(row, Search(pull, may_be_flat=True))


@declare()
def fair(delta: Decimal) -> OfNumbers:
    def row(r: Decimal) -> Decimal:
        u = abs(r) / delta
        with digits_for(u):
            return delta**2 * (u - (1 + u).ln())

    return of_residual(row, Search(summed(lambda r: r / (1 + abs(r) / delta)), may_be_flat=True))


@declare()
def log_cosh() -> OfNumbers:
    def row(r: Decimal) -> Decimal:
        with digits_for(r):  # cosh r with e^|r|, which overflows, taken out
            return abs(r) + ((1 + (-2 * abs(r)).exp()) / 2).ln()

    def net_pull(pairs: Pairs) -> Pull:
        """The sum of w tanh r, as signs less tails: far from the data, only the tails differ."""

        def pull(c: Decimal) -> Decimal:
            signs, tails = Fraction(0), Decimal(0)
            with digits_for(to_decimal(pairs[-1][0] - pairs[0][0])):
                for value, weight in pairs:
                    r = to_decimal(value) - c
                    sign, decay = (r > 0) - (r < 0), (-2 * abs(r)).exp()
                    signs += sign * weight
                    tails += sign * to_decimal(weight) * 2 * decay / (1 + decay)
                return to_decimal(signs) - tails

        return pull

    return of_residual(row, Search(net_pull, may_be_flat=True))


@declare()
def trimmed(trim: Decimal) -> OfNumbers:
    def cut(pairs: Pairs) -> dict[Fraction, tuple[Fraction, Fraction]]:
        return {y: (y, part) for y, part in survivors(pairs, Fraction(trim)).items()}

    return replace(mse(), trimming=cut)


@declare()
def winsorized(trim: Decimal) -> OfNumbers:
    def cap(pairs: Pairs) -> dict[Fraction, tuple[Fraction, Fraction]]:
        kept = survivors(pairs, Fraction(trim))
        low, high = min(kept), max(kept)
        return {y: (min(max(y, low), high), Fraction(1)) for y, _ in pairs}

    return replace(mse(), trimming=cap)


@declare()
def mape() -> OfNumbers:
    return replace(mae(), row=lambda y, c: abs(y - c) / abs(y), emphasis=lambda y: 1 / abs(y))


@declare()
def msle() -> OfNumbers:
    def row(y: Decimal, c: Decimal) -> Decimal:
        with digits_for(y - c):
            return ((1 + y) / (1 + c)).ln() ** 2

    def minimisers(pairs: Pairs) -> Ends:
        low, high = pairs[0][0], pairs[-1][0]
        if low == high:
            return low, high
        with digits_for(to_decimal(high - low)):
            log, _ = mean(tuple((Fraction(to_decimal(1 + v).ln()), w) for v, w in pairs))
            best = Fraction(to_decimal(log).exp() - 1)
        return best, best

    return OfNumbers(row, average, minimisers, None)


@declare()
def poisson() -> OfNumbers:
    return tweedie(Decimal(1))


@declare()
def gamma() -> OfNumbers:
    return tweedie(Decimal(2))


@declare()
def tweedie(power: Decimal) -> OfNumbers:
    def row(y: Decimal, c: Decimal) -> Decimal:
        if y == c:
            return Decimal(0)
        if c == 0:
            return INFINITY
        if power == 1:
            return 2 * (times(y, (y / c).ln()) - y + c)
        if power == 2:
            return 2 * ((c / y).ln() + y / c - 1)
        a, b = 1 - power, 2 - power
        return 2 * (y**b / (a * b) - y * c**a / a + c**b / b)

    return OfNumbers(row, average, mean, links.log(power))


@declare()
def log_loss() -> OfNumbers:
    def row(y: Decimal, c: Decimal) -> Decimal:
        with digits_for(c):
            return times(y, -c.ln()) + times(1 - y, -(1 - c).ln())

    return OfNumbers(row, average, mean, links.LOGIT)


@declare()
def brier() -> OfNumbers:
    return replace(mse(), link=None)


@declare()
def exponential() -> OfNumbers:
    def row(y: Decimal, c: Decimal) -> Decimal:
        return times(y, ((1 - c) / c).sqrt()) + times(1 - y, (c / (1 - c)).sqrt())

    return OfNumbers(row, average, mean, links.HALF_LOGIT)


@declare()
def zero_one() -> OfLabels:
    def modes(shares: Shares) -> list[Any]:
        limit = max(shares.values()) - TIE
        return [label for label, share in shares.items() if share >= limit]

    return OfLabels(lambda y, c: Decimal(y != c), modes, higher_is_better=False)


@declare()
def accuracy() -> OfLabels:
    return replace(zero_one(), higher_is_better=True)


@declare()
def cross_entropy() -> OfShares:
    def centred_logs(shares: Mapping[Any, Decimal]) -> dict[Any, Decimal]:
        centre = sum((share.ln() for share in shares.values()), Decimal(0)) / len(shares)
        return {label: share.ln() - centre for label, share in shares.items()}

    return OfShares(lambda y, c: -c.get(y, Decimal(0)).ln(), centred_logs)


@declare()
def gini() -> OfShares:
    def row(y: Any, c: Mapping[Any, Decimal]) -> Decimal:
        return sum((((k == y) - c.get(k, Decimal(0))) ** 2 for k in {y, *c}), Decimal(0))

    return OfShares(row, None)


@declare()
def cost(costs: Mapping[Any, Mapping[Any, float]]) -> OfLabels:
    def cheapest(shares: Shares) -> list[Any]:
        risk = {c: sum(s * Fraction(costs[y][c]) for y, s in shares.items()) for c in costs}
        return [c for c in costs if risk[c] <= min(risk.values()) * (1 + TIE)]

    return OfLabels(lambda y, c: Decimal(costs[y][c]), cheapest, higher_is_better=False)
