"""Exact fractions, and decimals with as many digits as a formula needs."""

import decimal
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

CONTEXT = decimal.Context(
    prec=50, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[decimal.InvalidOperation]
)
INFINITY = Decimal("Infinity")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
BISECTIONS = 80


def exact(value: Any) -> Fraction:
    """A number as a fraction, or a time as seconds."""
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime(*value.timetuple()[:3])
        value = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH
    if isinstance(value, timedelta):
        return Fraction(value // MICROSECOND, 10**6)
    return Fraction(value)


def like(example: Any, value: Fraction) -> Any:
    """A float, or the nearest microsecond where the example is a time."""
    if not isinstance(example, date | timedelta):
        return float(value)
    duration = round(value * 10**6) * MICROSECOND
    if isinstance(example, timedelta):
        return duration
    moment = EPOCH + duration
    zoned = isinstance(example, datetime) and example.tzinfo
    return moment if zoned else moment.replace(tzinfo=None)


def to_decimal(x: Fraction) -> Decimal:
    return Decimal(x.numerator) / x.denominator


def digits_for(small: Decimal) -> AbstractContextManager[decimal.Context]:
    """Add the digits that a formula loses when it cancels down to `small` squared."""
    return decimal.localcontext(prec=decimal.getcontext().prec - 2 * min(0, small.adjusted()))


def average(losses: Sequence[tuple[Decimal, Decimal]]) -> Decimal:
    """The weighted mean of pairs of a loss and its weight."""
    return sum((w * loss for loss, w in losses), Decimal(0)) / sum(w for _, w in losses)


def bisect(pull: Callable[[Decimal], Decimal], low: Decimal, c: Decimal, high: Decimal) -> Decimal:
    """The root of a falling function between low and high, trying c first."""
    for _ in range(BISECTIONS):
        force = pull(c)
        if force == 0:
            break
        low, high = (c, high) if force > 0 else (low, c)
        c = (low + high) / 2
    return c
