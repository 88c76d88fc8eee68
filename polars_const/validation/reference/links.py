"""The links that are not the identity: the best term to add to offsets, and its predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from polars_const.validation.reference.arithmetic import bisect

Rows = Sequence[tuple[Decimal, Decimal, Decimal]]  # (y, weight, offset)


@dataclass(frozen=True)
class Link:
    intercept: Callable[[Rows], Decimal]
    inverse: Callable[[Decimal], Decimal]


def _log_sum(rows: Rows, term: Callable[[Decimal, Decimal], Decimal]) -> Decimal:
    return sum((w * term(y, o) for y, w, o in rows), Decimal(0)).ln()


def log(power: Decimal) -> Link:
    """The log link, under the Tweedie deviance of this power."""

    def intercept(rows: Rows) -> Decimal:
        observed = _log_sum(rows, lambda y, o: y * ((1 - power) * o).exp())
        return observed - _log_sum(rows, lambda y, o: ((2 - power) * o).exp())

    return Link(intercept, Decimal.exp)


def _logistic_intercept(rows: Rows) -> Decimal:
    def pull(c: Decimal) -> Decimal:
        # y - 1 / (1 + e^-x), in a form that keeps its digits when the probability is nearly 1
        odds = [(y, w, (o + c).exp()) for y, w, o in rows]
        return sum((w * (y - (1 - y) * x) / (1 + x) for y, w, x in odds), Decimal(0))

    logit = _log_sum(rows, lambda y, o: y) - _log_sum(rows, lambda y, o: 1 - y)
    low, high = logit - max(o for *_, o in rows), logit - min(o for *_, o in rows)
    return low if low == high else bisect(pull, low, (low + high) / 2, high)


def _exponential_intercept(rows: Rows) -> Decimal:
    positive = _log_sum(rows, lambda y, o: y / o.exp())
    return (positive - _log_sum(rows, lambda y, o: (1 - y) * o.exp())) / 2


LOGIT = Link(_logistic_intercept, lambda raw: 1 / (1 + (-raw).exp()))
HALF_LOGIT = Link(_exponential_intercept, lambda raw: LOGIT.inverse(2 * raw))
