"""The links that are not the identity: the best term to add to offsets, and its predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from polars_const.validation.reference.arithmetic import bisect, total


@dataclass(frozen=True, kw_only=True)
class OffsetRow:
    """One row, whose offset is on the scale of the link."""

    y: Decimal
    weight: Decimal
    offset: Decimal


@dataclass(frozen=True, kw_only=True)
class Link:
    """A scale on which a term is added to each row's offset.

    Attributes:
        intercept: Finds the best term for some rows.
        inverse: Turns an offset plus that term into a prediction.
    """

    intercept: Callable[[Sequence[OffsetRow]], Decimal]
    inverse: Callable[[Decimal], Decimal]


def _log_of_sum(rows: Sequence[OffsetRow], term: Callable[[OffsetRow], Decimal]) -> Decimal:
    """The log of the weighted sum of a term of each row."""
    return total(row.weight * term(row) for row in rows).ln()


def log(power: Decimal) -> Link:
    """The log link, under the Tweedie deviance of this power."""

    def intercept(rows: Sequence[OffsetRow]) -> Decimal:
        observed = _log_of_sum(rows, lambda row: row.y * ((1 - power) * row.offset).exp())
        expected = _log_of_sum(rows, lambda row: ((2 - power) * row.offset).exp())
        return observed - expected

    return Link(intercept=intercept, inverse=Decimal.exp)


def _logistic(raw: Decimal) -> Decimal:
    return 1 / (1 + (-raw).exp())


def _logistic_intercept(rows: Sequence[OffsetRow]) -> Decimal:
    """The intercept under log loss: where the predictions add up to the targets."""

    def weighted_residual(row: OffsetRow, intercept: Decimal) -> Decimal:
        # y less the probability, in a form that keeps its digits when the probability is nearly 1.
        odds = (row.offset + intercept).exp()
        return row.weight * (row.y - (1 - row.y) * odds) / (1 + odds)

    def pull(intercept: Decimal) -> Decimal:
        return total(weighted_residual(row, intercept) for row in rows)

    log_positives = _log_of_sum(rows, lambda row: row.y)
    log_negatives = _log_of_sum(rows, lambda row: 1 - row.y)
    logit = log_positives - log_negatives
    low = logit - max(row.offset for row in rows)
    high = logit - min(row.offset for row in rows)
    if low == high:
        return low
    return bisect(pull, low=low, start=(low + high) / 2, high=high)


def _exponential_intercept(rows: Sequence[OffsetRow]) -> Decimal:
    """The intercept under the exponential loss, which has a formula."""
    log_positives = _log_of_sum(rows, lambda row: row.y / row.offset.exp())
    log_negatives = _log_of_sum(rows, lambda row: (1 - row.y) * row.offset.exp())
    return (log_positives - log_negatives) / 2


LOGIT = Link(intercept=_logistic_intercept, inverse=_logistic)
HALF_LOGIT = Link(intercept=_exponential_intercept, inverse=lambda raw: _logistic(2 * raw))
