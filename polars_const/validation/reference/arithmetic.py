"""Exact fractions, and decimals with as many digits as a formula needs."""

import decimal
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias

WeightedLosses: TypeAlias = Sequence[tuple[Decimal, Decimal]]  # each row's loss and weight

DIGITS = 50  # three times as many as a double has
CONTEXT = decimal.Context(
    prec=DIGITS, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[decimal.InvalidOperation]
)
INFINITY = Decimal("Infinity")
INFINITIES = math.inf, -math.inf
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
MICROSECONDS_PER_SECOND = 10**6
BISECTIONS = 80  # leaves 1e-24 of a bracket, far less than a double can tell


def exact(value: Any) -> Fraction:
    """A number as a fraction, a duration as seconds, or a date or a datetime as seconds since 1970.

    A time with no zone is taken to be in UTC.
    """
    if isinstance(value, datetime):
        moment = value if value.tzinfo else value.replace(tzinfo=UTC)
        return exact(moment - EPOCH)
    if isinstance(value, date):
        return exact(datetime.combine(value, time()))
    if isinstance(value, timedelta):
        return Fraction(value // MICROSECOND, MICROSECONDS_PER_SECOND)
    return Fraction(value)


def like(example: Any, value: Fraction) -> Any:
    """The inverse of `exact`: a float or, if the example is a time, the nearest microsecond."""
    if not isinstance(example, date | timedelta):
        return float(value)
    duration = round(value * MICROSECONDS_PER_SECOND) * MICROSECOND
    if isinstance(example, timedelta):
        return duration
    moment = EPOCH + duration
    if isinstance(example, datetime) and example.tzinfo:
        return moment
    return moment.replace(tzinfo=None)


def to_decimal(value: Fraction) -> Decimal:
    """A fraction, rounded to the digits of the current context."""
    return Decimal(value.numerator) / value.denominator


def digits_for(small: Decimal) -> AbstractContextManager[decimal.Context]:
    """Within this block, add the digits that a formula loses if it cancels to `small` squared."""
    leading_zeros = max(0, -small.adjusted())
    return decimal.localcontext(prec=decimal.getcontext().prec + 2 * leading_zeros)


def total(terms: Iterable[Decimal]) -> Decimal:
    """The sum of some decimals."""
    return sum(terms, Decimal(0))


def average(losses: WeightedLosses) -> Decimal:
    """The weighted mean of the rows' losses."""
    total_loss = total(weight * loss for loss, weight in losses)
    total_weight = total(weight for _, weight in losses)
    return total_loss / total_weight


def bisect(
    pull: Callable[[Decimal], Decimal], *, low: Decimal, start: Decimal, high: Decimal
) -> Decimal:
    """The root of the falling function `pull` between `low` and `high`, trying `start` first."""
    guess = start
    for _ in range(BISECTIONS):
        force = pull(guess)
        if force == 0:
            break
        if force > 0:
            low = guess
        else:
            high = guess
        guess = (low + high) / 2
    return guess
