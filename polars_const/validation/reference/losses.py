"""Each loss, declared once: a function of its parameters that gives its textbook definition.

Every public function here is a loss, and a second name for one is an alias. As in the manual's
formulas, y is a row's target, c is its prediction, and r is the residual y - c.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

from polars_const.validation.reference import links, minimisers
from polars_const.validation.reference.arithmetic import (
    INFINITY,
    WeightedLosses,
    average,
    digits_for,
    to_decimal,
    total,
)
from polars_const.validation.reference.kinds import (
    Definition,
    OfLabels,
    OfNumbers,
    OfShares,
    Survivor,
)
from polars_const.validation.reference.minimisers import HALF, TIE, Ends, Minimisers, Pairs, Search


def _of_residual(loss: Callable[[Decimal], Decimal], best: Minimisers) -> OfNumbers:
    """The mean of a loss of r."""

    def row(y: Decimal, c: Decimal) -> Decimal:
        return loss(y - c)

    return OfNumbers(row=row, combine=average, minimisers=best, link="identity")


def _solved_by_mean(row: Callable[[Decimal, Decimal], Decimal], link: links.Link) -> OfNumbers:
    """The mean of a row loss whose best constant is the mean of y."""
    return OfNumbers(row=row, combine=average, minimisers=minimisers.mean, link=link)


def _tilt(r: Decimal, q: Decimal | None) -> Decimal:
    """The pinball factor for the side that the residual lies on; 1 if there is no q."""
    if q is None:
        return Decimal(1)
    return q if r >= 0 else 1 - q


def _unless_at_an_end(q: Decimal | None, usual: Minimisers) -> Minimisers:
    """At q = 0 or 1, errors on one side cost nothing, and the least or greatest y is taken."""
    if q is not None and q in (0, 1):
        return minimisers.between_extremes(q)
    return usual


def _times(share: Decimal, value: Decimal) -> Decimal:
    """A product in which 0 times infinity is 0: what never happens costs nothing."""
    return share * value if share else share


def _largest(losses: WeightedLosses) -> Decimal:
    return max(loss for loss, _ in losses)


# Losses of the residual


def mse() -> OfNumbers:
    return _of_residual(lambda r: r**2, minimisers.mean)


def rmse() -> OfNumbers:
    return replace(mse(), combine=lambda losses: average(losses).sqrt())


def mae() -> OfNumbers:
    return _of_residual(abs, minimisers.medians)


def pinball(q: Decimal) -> OfNumbers:
    best = _unless_at_an_end(q, minimisers.quantiles(q))
    return _of_residual(lambda r: _tilt(r, q) * abs(r), best)


def max_error() -> OfNumbers:
    return replace(mae(), combine=_largest, minimisers=minimisers.between_extremes(HALF))


def lp(p: Decimal, q: Decimal | None = None) -> OfNumbers:
    def pull(r: Decimal) -> Decimal:
        if not r:
            return r
        error = _tilt(r, q) * abs(r)
        # A whole power needs only a few products. For any other, this form is quicker than `**`.
        powered = error**p if p % 1 == 0 else (p * error.ln()).exp()
        return powered / r

    def norm(losses: WeightedLosses) -> Decimal:
        powered = [(loss**p, weight) for loss, weight in losses]
        return average(powered) ** (1 / p)

    plain = mae() if q is None else pinball(q)
    if p == 1:
        return plain
    if p == INFINITY:
        level = HALF if q is None else q
        return replace(plain, combine=_largest, minimisers=minimisers.between_extremes(level))
    search = Search(minimisers.summed(pull), may_be_flat=True)
    return replace(plain, combine=norm, minimisers=_unless_at_an_end(q, search))


def expectile(q: Decimal) -> OfNumbers:
    net_pull = minimisers.summed(lambda r: _tilt(r, q) * r)
    best = _unless_at_an_end(q, Search(net_pull, may_be_flat=False))
    return _of_residual(lambda r: _tilt(r, q) * r**2, best)


def huber(delta: Decimal) -> OfNumbers:
    def loss(r: Decimal) -> Decimal:
        if abs(r) <= delta:
            return r**2 / 2
        return delta * (abs(r) - delta / 2)

    def plateau(pairs: Pairs) -> Ends | None:
        """The loss is flat where no row is within delta, and the two sides have equal weight."""
        lower_median, upper_median = minimisers.medians(pairs)
        lower = lower_median + Fraction(delta)
        upper = upper_median - Fraction(delta)
        return (lower, upper) if lower < upper else None

    net_pull = minimisers.summed(lambda r: max(-delta, min(delta, r)))
    return _of_residual(loss, Search(net_pull, may_be_flat=False, plateau=plateau))


def pseudo_huber(delta: Decimal) -> OfNumbers:
    def loss(r: Decimal) -> Decimal:
        scaled = r / delta
        with digits_for(scaled):
            return delta**2 * ((1 + scaled**2).sqrt() - 1)

    net_pull = minimisers.summed(lambda r: r / (1 + (r / delta) ** 2).sqrt())
    return _of_residual(loss, Search(net_pull, may_be_flat=True))


def fair(delta: Decimal) -> OfNumbers:
    def loss(r: Decimal) -> Decimal:
        scaled = abs(r) / delta
        with digits_for(scaled):
            return delta**2 * (scaled - (1 + scaled).ln())

    net_pull = minimisers.summed(lambda r: r / (1 + abs(r) / delta))
    return _of_residual(loss, Search(net_pull, may_be_flat=True))


def log_cosh() -> OfNumbers:
    def loss(r: Decimal) -> Decimal:
        with digits_for(r):  # cosh r with e^|r|, which overflows, taken out
            decay = (-2 * abs(r)).exp()
            return abs(r) + ((1 + decay) / 2).ln()

    def net_pull(pairs: Pairs) -> minimisers.Pull:
        """The weighted sum of tanh r, as signs less tails: far from the data, only tails differ."""
        least, greatest = minimisers.extremes(pairs)

        def pull(c: Decimal) -> Decimal:
            signs = Fraction(0)
            tails = Decimal(0)
            with digits_for(to_decimal(greatest - least)):
                for value, weight in pairs:
                    r = to_decimal(value) - c
                    sign = int(r.compare(0))
                    decay = (-2 * abs(r)).exp()
                    signs += sign * weight
                    tails += sign * to_decimal(weight) * 2 * decay / (1 + decay)
                return to_decimal(signs) - tails

        return pull

    return _of_residual(loss, Search(net_pull, may_be_flat=True))


def trimmed(trim: Decimal) -> OfNumbers:
    def cut(pairs: Pairs) -> dict[Fraction, Survivor]:
        kept = minimisers.survivors(pairs, Fraction(trim))
        return {y: Survivor(counts_as=y, part_kept=part) for y, part in kept.items()}

    return replace(mse(), trimming=cut)


def winsorized(trim: Decimal) -> OfNumbers:
    def cap(pairs: Pairs) -> dict[Fraction, Survivor]:
        kept = minimisers.survivors(pairs, Fraction(trim))
        low = min(kept)
        high = max(kept)
        whole = Fraction(1)
        return {y: Survivor(counts_as=min(max(y, low), high), part_kept=whole) for y, _ in pairs}

    return replace(mse(), trimming=cap)


# Losses of amounts


def mape() -> OfNumbers:
    def row(y: Decimal, c: Decimal) -> Decimal:
        return abs(y - c) / abs(y)

    return replace(mae(), row=row, emphasis=lambda y: 1 / abs(y))


def msle() -> OfNumbers:
    def row(y: Decimal, c: Decimal) -> Decimal:
        with digits_for(y - c):
            return ((1 + y) / (1 + c)).ln() ** 2

    def log_mean(pairs: Pairs) -> Ends:
        least, greatest = minimisers.extremes(pairs)
        if least == greatest:
            return least, greatest
        with digits_for(to_decimal(greatest - least)):
            logs = [(Fraction(to_decimal(1 + y).ln()), weight) for y, weight in pairs]
            mean_log, _ = minimisers.mean(tuple(logs))
            best = Fraction(to_decimal(mean_log).exp() - 1)
        return best, best

    return OfNumbers(row=row, combine=average, minimisers=log_mean, link=None)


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
        of_target = y ** (2 - power) / ((1 - power) * (2 - power))
        of_both = y * c ** (1 - power) / (1 - power)
        of_prediction = c ** (2 - power) / (2 - power)
        return 2 * (of_target - of_both + of_prediction)

    return _solved_by_mean(row, links.log(power))


# Losses of probabilities


def log_loss() -> OfNumbers:
    def row(y: Decimal, c: Decimal) -> Decimal:
        with digits_for(c):
            if_positive = -c.ln()
            if_negative = -(1 - c).ln()
            return _times(y, if_positive) + _times(1 - y, if_negative)

    return _solved_by_mean(row, links.LOGIT)


def brier() -> OfNumbers:
    return replace(mse(), link=None)


def exponential() -> OfNumbers:
    def row(y: Decimal, c: Decimal) -> Decimal:
        if_positive = ((1 - c) / c).sqrt()
        if_negative = (c / (1 - c)).sqrt()
        return _times(y, if_positive) + _times(1 - y, if_negative)

    return _solved_by_mean(row, links.HALF_LOGIT)


# Losses of labels


def zero_one() -> OfLabels:
    def modes(shares: minimisers.Shares) -> list[Any]:
        enough = max(shares.values()) - TIE
        return [label for label, share in shares.items() if share >= enough]

    return OfLabels(row=lambda y, c: Decimal(y != c), tied=modes, higher_is_better=False)


def accuracy() -> OfLabels:
    return replace(zero_one(), higher_is_better=True)


def cross_entropy() -> OfShares:
    def row(y: Any, c: Mapping[Any, Decimal]) -> Decimal:
        return -c.get(y, Decimal(0)).ln()

    def centred_logs(shares: Mapping[Any, Decimal]) -> dict[Any, Decimal]:
        logs = {label: share.ln() for label, share in shares.items()}
        mean_log = total(logs.values()) / len(logs)
        return {label: log - mean_log for label, log in logs.items()}

    return OfShares(row=row, link=centred_logs)


def gini() -> OfShares:
    def row(y: Any, c: Mapping[Any, Decimal]) -> Decimal:
        errors = [int(label == y) - c.get(label, Decimal(0)) for label in {y, *c}]
        return total(error**2 for error in errors)

    return OfShares(row=row, link=None)


def cost(costs: Mapping[Any, Mapping[Any, float]]) -> OfLabels:
    def row(y: Any, c: Any) -> Decimal:
        return Decimal(costs[y][c])

    def cheapest(shares: minimisers.Shares) -> list[Any]:
        expected_cost = {}
        for c in costs:
            expected_cost[c] = sum(share * Fraction(costs[y][c]) for y, share in shares.items())
        limit = min(expected_cost.values()) * (1 + TIE)
        return [c for c in costs if expected_cost[c] <= limit]

    return OfLabels(row=row, tied=cheapest, higher_is_better=False)


squared_error = l2 = mse
absolute_error = l1 = mae
quantile = mwae = pinball

# The public functions that this file defines, by each of their names.
DECLARATIONS: dict[str, Callable[..., Definition]] = {
    name: value
    for name, value in globals().items()
    if getattr(value, "__module__", None) == __name__ and not name.startswith("_")
}
