"""Combine the losses of a group's rows into its score, with no overflow on the way."""

import math

import numpy as np

from polars_const.catalogue import OfNumbers
from polars_const.groups.columns import ByGroup, ByRow, Column, Lazy
from polars_const.groups.grouped import Grouped

TINY_SCORE = 1e-140  # under this, the square of a residual may have underflowed


def combine(definition: OfNumbers, groups: Grouped, predictions: Column) -> ByGroup:
    """Each group's score for the predictions, from rows that hold no NaN."""
    scores = _norm(definition, groups, predictions)
    if definition.degree:
        suspect = _may_have_left_range(scores, groups)
        if suspect.any():
            scores = _rescued(definition, groups, predictions, scores=scores, suspect=suspect)
    # With no NaN in the rows, a NaN here is inf - inf or inf / inf, from an infinite loss.
    return np.where(np.isnan(scores), np.inf, scores)


def _may_have_left_range(scores: ByGroup, groups: Grouped) -> ByGroup:
    """Whether a residual or its square may have left the range of a double, in each group."""
    is_tiny = scores < TINY_SCORE
    if groups.c is None:  # the group's own constant is scored, which for a constant y is exact
        low, high = groups.span
        is_tiny &= low < high
    overflowed = ~np.isfinite(scores) & groups.finite
    return np.asarray(is_tiny | overflowed)


def _rescued(
    definition: OfNumbers,
    groups: Grouped,
    predictions: Column,
    *,
    scores: ByGroup,
    suspect: ByGroup,
) -> ByGroup:
    """The scores, with each `suspect` one worked out again from residuals scaled to about 1."""
    assert definition.degree is not None
    # Half of a residual fits in a double even where the whole does not.
    halves = Lazy(lambda y, prediction: y / 2 - prediction / 2, groups.y, predictions)
    _, largest = groups.extent(Lazy(np.abs, halves))
    suspect = suspect & (largest > 0) & (largest < np.inf)
    if not suspect.any():
        return scores
    _, exponent = np.frexp(largest)
    scaled = groups.having(y=Lazy(np.ldexp, halves, groups.spread(-exponent)))
    zeros = groups.spread(np.zeros(len(groups)))
    scaled_scores = _norm(definition, scaled, zeros)
    careful_scores = np.ldexp(scaled_scores, definition.degree * (exponent + 1))
    return np.where(suspect, careful_scores, scores)


def _norm(definition: OfNumbers, groups: Grouped, predictions: Column) -> ByGroup:
    """The norm of each group's row losses, by the definition's `power`. It may overflow."""
    power = definition.power
    losses = Lazy(definition.row, groups.y, predictions)
    if power == 1:
        return groups.average(losses)
    if power == 2:
        return np.asarray(np.sqrt(groups.mean(np.square, losses)))
    _, largest = groups.extent(losses)
    if power == math.inf:
        return largest

    # A high power of a loss would overflow, but not that of its share of the largest loss.
    def powered_share(loss: ByRow, unit: ByRow) -> ByRow:
        return np.asarray((loss / unit) ** power)

    unit = groups.spread(np.where(largest > 0, largest, 1))
    mean = groups.mean(powered_share, losses, unit)
    return largest * mean ** (1 / power)
