"""Each loss of one row, as its textbook formula in high-precision decimals."""

import decimal
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from decimal import Decimal
from typing import Any

INFINITY = Decimal("Infinity")


def digits_for(small: Decimal) -> AbstractContextManager[decimal.Context]:
    """Add the digits that a formula loses when it cancels down to `small` squared."""
    return decimal.localcontext(prec=decimal.getcontext().prec - 2 * min(0, small.adjusted()))


def times(share: Decimal, value: Decimal) -> Decimal:
    """A product in which 0 times infinity is 0: what never happens costs nothing."""
    return share * value if share else share


def tilt(r: Decimal, q: Decimal | None) -> Decimal:
    """The pinball factor for the side that the residual lies on."""
    return Decimal(1) if q is None else q if r >= 0 else 1 - q


def huber(y: Decimal, c: Decimal, delta: Decimal) -> Decimal:
    r = abs(y - c)
    return r**2 / 2 if r <= delta else delta * (r - delta / 2)


def pseudo_huber(y: Decimal, c: Decimal, delta: Decimal) -> Decimal:
    u = (y - c) / delta
    with digits_for(u):
        return delta**2 * ((1 + u**2).sqrt() - 1)


def fair(y: Decimal, c: Decimal, delta: Decimal) -> Decimal:
    u = abs(y - c) / delta
    with digits_for(u):
        return delta**2 * (u - (1 + u).ln())


def log_cosh(y: Decimal, c: Decimal) -> Decimal:
    r = abs(y - c)
    with digits_for(r):
        return r + ((1 + (-2 * r).exp()) / 2).ln()  # cosh r with e^r, which overflows, taken out


def msle(y: Decimal, c: Decimal) -> Decimal:
    with digits_for(y - c):
        return ((1 + y) / (1 + c)).ln() ** 2


def tweedie(y: Decimal, c: Decimal, power: Decimal) -> Decimal:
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


def log_loss(y: Decimal, c: Decimal) -> Decimal:
    with digits_for(c):
        return times(y, -c.ln()) + times(1 - y, -(1 - c).ln())


def exponential(y: Decimal, c: Decimal) -> Decimal:
    return times(y, ((1 - c) / c).sqrt()) + times(1 - y, (c / (1 - c)).sqrt())


def gini(y: Any, c: Mapping[Any, Decimal]) -> Decimal:
    return sum((((k == y) - c.get(k, Decimal(0))) ** 2 for k in {y, *c}), Decimal(0))


# After y and c, each function takes the parameters of its loss.
ROW_LOSSES: dict[str, Callable[..., Decimal]] = {
    "mse": lambda y, c: (y - c) ** 2,
    "rmse": lambda y, c: (y - c) ** 2,
    "mae": lambda y, c: abs(y - c),
    "pinball": lambda y, c, q: tilt(y - c, q) * abs(y - c),
    "max_error": lambda y, c: abs(y - c),
    "lp": lambda y, c, p, q=None: tilt(y - c, q) * abs(y - c),  # the score takes the p-norm
    "expectile": lambda y, c, q: tilt(y - c, q) * (y - c) ** 2,
    "huber": huber,
    "pseudo_huber": pseudo_huber,
    "fair": fair,
    "log_cosh": log_cosh,
    "trimmed": lambda y, c, trim: (y - c) ** 2,  # on the rows that survive
    "winsorized": lambda y, c, trim: (y - c) ** 2,  # on the capped rows
    "mape": lambda y, c: abs(y - c) / abs(y),
    "msle": msle,
    "poisson": lambda y, c: tweedie(y, c, Decimal(1)),
    "gamma": lambda y, c: tweedie(y, c, Decimal(2)),
    "tweedie": tweedie,
    "log_loss": log_loss,
    "brier": lambda y, c: (y - c) ** 2,
    "exponential": exponential,
    "zero_one": lambda y, c: Decimal(y != c),
    "accuracy": lambda y, c: Decimal(y != c),  # the score takes it from 1
    "cross_entropy": lambda y, c: -c.get(y, Decimal(0)).ln(),
    "gini": gini,
    "cost": lambda y, c, costs: Decimal(costs[y][c]),
}
