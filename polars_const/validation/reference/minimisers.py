"""The minimisers of each loss: exact fractions where a formula exists, bisection elsewhere."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate
from typing import Any

from polars_const.validation.reference.row_losses import digits_for, tilt

Pairs = Sequence[tuple[Fraction, Fraction]]  # (value, weight), in order of value
TIE = Fraction(1, 10**14)
HALF = Fraction(1, 2)
BISECTIONS = 80


def to_decimal(x: Fraction) -> Decimal:
    return Decimal(x.numerator) / x.denominator


def shares(pairs: Iterable[tuple[Any, Fraction]]) -> dict[Any, Fraction]:
    """Each distinct value's share of the total weight."""
    weights: dict[Any, Fraction] = defaultdict(Fraction)
    for value, weight in pairs:
        weights[value] += weight
    total = sum(weights.values())
    return {value: weight / total for value, weight in weights.items()}


def mean(pairs: Pairs) -> Fraction:
    return Fraction(sum(v * w for v, w in pairs), sum(w for _, w in pairs))


def quantiles(pairs: Pairs, q: Fraction) -> tuple[Fraction, Fraction]:
    """The first value at which the share q of the weight is reached, and the first past it."""
    reached = list(accumulate(w for _, w in pairs))
    least, most = (q - TIE) * reached[-1], (q + TIE) * reached[-1]
    lower = next(v for (v, _), w in zip(pairs, reached, strict=True) if w >= least)
    upper = next((v for (v, _), w in zip(pairs, reached, strict=True) if w > most), pairs[-1][0])
    return lower, upper


def survivors(pairs: Pairs, trim: Fraction) -> dict[Fraction, Fraction]:
    """The values that survive trimming, each with the part of its weight that it keeps."""
    kept, below = {}, Fraction(0)
    for value, share in shares(pairs).items():
        inside = min(below + share, 1 - trim) - max(below, trim)
        if inside > TIE:
            kept[value] = inside / share
        below += share
    # A trim of 1/2, to rounding, leaves the medians.
    return kept or {value: 1 / shares(pairs)[value] for value in quantiles(pairs, HALF)}


def bisect(pull: Callable[[Decimal], Decimal], low: Decimal, c: Decimal, high: Decimal) -> Decimal:
    """The root of a falling function between low and high, trying c first."""
    for _ in range(BISECTIONS):
        force = pull(c)
        if force == 0:
            break
        low, high = (c, high) if force > 0 else (low, c)
        c = (low + high) / 2
    return c


# How hard a row with residual r pulls the constant up: the slope of its loss, up to a factor.
PULLS: dict[str, Callable[..., Decimal]] = {
    "lp": lambda r, p, q=None: (p * (tilt(r, q) * abs(r)).ln()).exp() / r if r else r,
    "expectile": lambda r, q: tilt(r, q) * r,
    "huber": lambda r, delta: max(-delta, min(delta, r)),
    "pseudo_huber": lambda r, delta: r / (1 + (r / delta) ** 2).sqrt(),
    "fair": lambda r, delta: r / (1 + abs(r) / delta),
}


def log_cosh_pull(pairs: Pairs, c: Decimal) -> Decimal:
    """The sum of w tanh r, as signs less tails: far from the data, only the tails differ."""
    signs, tails = Fraction(0), Decimal(0)
    for value, weight in pairs:
        r = to_decimal(value) - c
        sign, decay = (r > 0) - (r < 0), (-2 * abs(r)).exp()
        signs += sign * weight
        tails += sign * to_decimal(weight) * 2 * decay / (1 + decay)
    return to_decimal(signs) - tails


@lru_cache(maxsize=1024)  # every verb asks for the same search
def search(loss: str, pairs: Pairs, **params: Decimal) -> Fraction:
    """The constant at which the rows' pulls cancel."""
    rows = [(to_decimal(v), to_decimal(w)) for v, w in pairs]
    low, high = rows[0][0], rows[-1][0]
    median = to_decimal(sum(quantiles(pairs, HALF)) * HALF)
    if low == high:
        return pairs[0][0]
    if loss == "log_cosh":
        with digits_for(high - low):
            return Fraction(bisect(lambda c: log_cosh_pull(pairs, c), low, median, high))

    def pull(c: Decimal) -> Decimal:
        return sum((w * PULLS[loss](v - c, **params) for v, w in rows), Decimal(0))

    return Fraction(bisect(pull, low, median, high))


def minimisers(loss: str, pairs: Pairs, params: dict[str, Decimal]) -> tuple[Fraction, Fraction]:
    """The smallest and the largest constant with the lowest loss."""
    p, q = params.get("p"), Fraction(params.get("q", HALF))
    if loss in ("mae", "pinball", "mape") or p == 1:
        return quantiles(pairs, q)
    if loss == "huber":
        lower, upper = quantiles(pairs, HALF)
        delta = Fraction(params["delta"])
        if upper - lower > 2 * delta:
            return lower + delta, upper - delta
    if loss == "max_error" or (p and p.is_infinite()):
        best = q * pairs[-1][0] + (1 - q) * pairs[0][0]
    elif loss == "log_cosh" or loss in PULLS:
        best = search(loss, tuple(pairs), **params)
    elif loss == "msle" and pairs[0][0] < pairs[-1][0]:
        with digits_for(to_decimal(pairs[-1][0] - pairs[0][0])):
            logs = [(Fraction(to_decimal(1 + v).ln()), w) for v, w in pairs]
            best = Fraction(to_decimal(mean(logs)).exp() - 1)
    else:
        best = mean(pairs)
    return best, best


def linked_intercept(
    loss: str, rows: Sequence[tuple[Decimal, Decimal, Decimal]], params: dict[str, Decimal]
) -> Decimal:
    """The best term to add to the offsets under a log or logit link; rows are (y, w, offset)."""

    def log_sum(term: Callable[[Decimal, Decimal], Decimal]) -> Decimal:
        return sum((w * term(y, o) for y, w, o in rows), Decimal(0)).ln()

    if loss == "exponential":
        return (log_sum(lambda y, o: y / o.exp()) - log_sum(lambda y, o: (1 - y) * o.exp())) / 2
    if loss != "log_loss":
        power = params.get("power", Decimal(1 if loss == "poisson" else 2))
        observed = log_sum(lambda y, o: y * ((1 - power) * o).exp())
        return observed - log_sum(lambda y, o: ((2 - power) * o).exp())

    def pull(c: Decimal) -> Decimal:
        # y - 1 / (1 + e^-x), in a form that keeps its digits when the probability is nearly 1
        odds = [(y, w, (o + c).exp()) for y, w, o in rows]
        return sum((w * (y - (1 - y) * x) / (1 + x) for y, w, x in odds), Decimal(0))

    logit = log_sum(lambda y, o: y) - log_sum(lambda y, o: 1 - y)
    low, high = logit - max(o for *_, o in rows), logit - min(o for *_, o in rows)
    return low if low == high else bisect(pull, low, (low + high) / 2, high)
