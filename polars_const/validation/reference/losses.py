"""Each loss, declared once: a function of its parameters that gives its textbook definition.

Every public function here is a loss, and a second name for one is an alias.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

from polars_const.validation.reference import links, minimisers
from polars_const.validation.reference.arithmetic import INFINITY, average, digits_for, to_decimal
from polars_const.validation.reference.kinds import Definition, OfLabels, OfNumbers, OfShares
from polars_const.validation.reference.minimisers import HALF, TIE, Ends, Minimisers, Pairs, Search


def _of_residual(row: Callable[[Decimal], Decimal], best: Minimisers) -> OfNumbers:
    """The mean of a loss of r = y - c."""
    return OfNumbers(lambda y, c: row(y - c), average, best, "identity")


def _tilt(r: Decimal, q: Decimal | None) -> Decimal:
    """The pinball factor for the side that the residual lies on."""
    return Decimal(1) if q is None else q if r >= 0 else 1 - q


def _tilted(q: Decimal | None, inside: Minimisers) -> Minimisers:
    """At q = 0 or 1, errors on one side cost nothing, and the least or greatest y is taken."""
    return minimisers.between_extremes(q) if q is not None and q in (0, 1) else inside


def _times(share: Decimal, value: Decimal) -> Decimal:
    """A product in which 0 times infinity is 0: what never happens costs nothing."""
    return share * value if share else share


def _largest(losses: Sequence[tuple[Decimal, Decimal]]) -> Decimal:
    return max(loss for loss, _ in losses)


def mse() -> OfNumbers:
    return _of_residual(lambda r: r**2, minimisers.mean)


def rmse() -> OfNumbers:
    return replace(mse(), combine=lambda losses: average(losses).sqrt())


def mae() -> OfNumbers:
    return _of_residual(abs, minimisers.medians)


def pinball(q: Decimal) -> OfNumbers:
    return _of_residual(lambda r: _tilt(r, q) * abs(r), _tilted(q, minimisers.quantiles(q)))


def max_error() -> OfNumbers:
    return replace(_of_residual(abs, minimisers.between_extremes(HALF)), combine=_largest)


def lp(p: Decimal, q: Decimal | None = None) -> OfNumbers:
    def pull(r: Decimal) -> Decimal:
        return (p * (_tilt(r, q) * abs(r)).ln()).exp() / r if r else r

    def norm(losses: Sequence[tuple[Decimal, Decimal]]) -> Decimal:
        return average([(loss**p, w) for loss, w in losses]) ** (1 / p)

    plain = mae() if q is None else pinball(q)
    if p == 1:
        return plain
    if p == INFINITY:
        level = HALF if q is None else q
        return replace(plain, combine=_largest, minimisers=minimisers.between_extremes(level))
    search = Search(minimisers.summed(pull), may_be_flat=True)
    return replace(plain, combine=norm, minimisers=_tilted(q, search))


def expectile(q: Decimal) -> OfNumbers:
    search = Search(minimisers.summed(lambda r: _tilt(r, q) * r), may_be_flat=False)
    return _of_residual(lambda r: _tilt(r, q) * r**2, _tilted(q, search))


def huber(delta: Decimal) -> OfNumbers:
    def row(r: Decimal) -> Decimal:
        return r**2 / 2 if abs(r) <= delta else delta * (abs(r) - delta / 2)

    def plateau(pairs: Pairs) -> Ends | None:
        below, above = minimisers.medians(pairs)
        lower, upper = below + Fraction(delta), above - Fraction(delta)
        return (lower, upper) if lower < upper else None

    pull = minimisers.summed(lambda r: max(-delta, min(delta, r)))
    return _of_residual(row, Search(pull, may_be_flat=False, plateau=plateau))


def pseudo_huber(delta: Decimal) -> OfNumbers:
    def row(r: Decimal) -> Decimal:
        u = r / delta
        with digits_for(u):
            return delta**2 * ((1 + u**2).sqrt() - 1)

    pull = minimisers.summed(lambda r: r / (1 + (r / delta) ** 2).sqrt())
    return _of_residual(row, Search(pull, may_be_flat=True))


def fair(delta: Decimal) -> OfNumbers:
    def row(r: Decimal) -> Decimal:
        u = abs(r) / delta
        with digits_for(u):
            return delta**2 * (u - (1 + u).ln())

    pull = minimisers.summed(lambda r: r / (1 + abs(r) / delta))
    return _of_residual(row, Search(pull, may_be_flat=True))


def log_cosh() -> OfNumbers:
    def row(r: Decimal) -> Decimal:
        with digits_for(r):  # cosh r with e^|r|, which overflows, taken out
            return abs(r) + ((1 + (-2 * abs(r)).exp()) / 2).ln()

    def net_pull(pairs: Pairs) -> minimisers.Pull:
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

    return _of_residual(row, Search(net_pull, may_be_flat=True))


def trimmed(trim: Decimal) -> OfNumbers:
    def cut(pairs: Pairs) -> dict[Fraction, tuple[Fraction, Fraction]]:
        return {y: (y, part) for y, part in minimisers.survivors(pairs, Fraction(trim)).items()}

    return replace(mse(), trimming=cut)


def winsorized(trim: Decimal) -> OfNumbers:
    def cap(pairs: Pairs) -> dict[Fraction, tuple[Fraction, Fraction]]:
        kept = minimisers.survivors(pairs, Fraction(trim))
        low, high = min(kept), max(kept)
        return {y: (min(max(y, low), high), Fraction(1)) for y, _ in pairs}

    return replace(mse(), trimming=cap)


def mape() -> OfNumbers:
    return replace(mae(), row=lambda y, c: abs(y - c) / abs(y), emphasis=lambda y: 1 / abs(y))


def msle() -> OfNumbers:
    def row(y: Decimal, c: Decimal) -> Decimal:
        with digits_for(y - c):
            return ((1 + y) / (1 + c)).ln() ** 2

    def log_mean(pairs: Pairs) -> Ends:
        low, high = pairs[0][0], pairs[-1][0]
        if low == high:
            return low, high
        with digits_for(to_decimal(high - low)):
            log, _ = minimisers.mean(tuple((Fraction(to_decimal(1 + v).ln()), w) for v, w in pairs))
            best = Fraction(to_decimal(log).exp() - 1)
        return best, best

    return OfNumbers(row, average, log_mean, None)


def poisson() -> OfNumbers:
    return tweedie(Decimal(1))


def gamma() -> OfNumbers:
    return tweedie(Decimal(2))


def tweedie(power: Decimal) -> OfNumbers:
    def row(y: Decimal, c: Decimal) -> Decimal:
        if y == c:
            return Decimal(0)
        if c == 0:
            return INFINITY
        if power == 1:
            return 2 * (_times(y, (y / c).ln()) - y + c)
        if power == 2:
            return 2 * ((c / y).ln() + y / c - 1)
        a, b = 1 - power, 2 - power
        return 2 * (y**b / (a * b) - y * c**a / a + c**b / b)

    return OfNumbers(row, average, minimisers.mean, links.log(power))


def log_loss() -> OfNumbers:
    def row(y: Decimal, c: Decimal) -> Decimal:
        with digits_for(c):
            return _times(y, -c.ln()) + _times(1 - y, -(1 - c).ln())

    return OfNumbers(row, average, minimisers.mean, links.LOGIT)


def brier() -> OfNumbers:
    return replace(mse(), link=None)


def exponential() -> OfNumbers:
    def row(y: Decimal, c: Decimal) -> Decimal:
        return _times(y, ((1 - c) / c).sqrt()) + _times(1 - y, (c / (1 - c)).sqrt())

    return OfNumbers(row, average, minimisers.mean, links.HALF_LOGIT)


def zero_one() -> OfLabels:
    def modes(shares: minimisers.Shares) -> list[Any]:
        limit = max(shares.values()) - TIE
        return [label for label, share in shares.items() if share >= limit]

    return OfLabels(lambda y, c: Decimal(y != c), modes, higher_is_better=False)


def accuracy() -> OfLabels:
    return replace(zero_one(), higher_is_better=True)


def cross_entropy() -> OfShares:
    def centred_logs(shares: Mapping[Any, Decimal]) -> dict[Any, Decimal]:
        centre = sum((share.ln() for share in shares.values()), Decimal(0)) / len(shares)
        return {label: share.ln() - centre for label, share in shares.items()}

    return OfShares(lambda y, c: -c.get(y, Decimal(0)).ln(), centred_logs)


def gini() -> OfShares:
    def row(y: Any, c: Mapping[Any, Decimal]) -> Decimal:
        return sum((((k == y) - c.get(k, Decimal(0))) ** 2 for k in {y, *c}), Decimal(0))

    return OfShares(row, None)


def cost(costs: Mapping[Any, Mapping[Any, float]]) -> OfLabels:
    def cheapest(shares: minimisers.Shares) -> list[Any]:
        risk = {c: sum(s * Fraction(costs[y][c]) for y, s in shares.items()) for c in costs}
        return [c for c in costs if risk[c] <= min(risk.values()) * (1 + TIE)]

    return OfLabels(lambda y, c: Decimal(costs[y][c]), cheapest, higher_is_better=False)


squared_error = l2 = mse
absolute_error = l1 = mae
quantile = mwae = pinball

DECLARATIONS: dict[str, Callable[..., Definition]] = {
    name: value
    for name, value in globals().items()
    if getattr(value, "__module__", None) == __name__ and not name.startswith("_")
}
