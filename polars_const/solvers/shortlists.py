"""Shrink one large group to a few rows that most likely have the same quantile.

A random sample gives two values that bracket the quantile, and the rows between them are kept. All
other rows are merged into four: one at -inf for the rows below the bracket, one at each end of the
bracket, and one at +inf for the rows above it. If the sample misled us, the shortlist's quantile is
infinite.
"""

from dataclasses import dataclass

import numpy as np

from polars_const.groups.columns import Array, ByRow, Offsets
from polars_const.groups.runs import Runs, one_run
from polars_const.solvers.selection import ABOVE, BELOW, weigh
from polars_const.support.jit import frozen, kernel

SAMPLE_EXPONENT = 2 / 3  # n rows get a sample of n^(2/3), which leaves about as many in a bracket
STANDARD_ERRORS = 5  # a bracket's reach to each side; with equal weights it almost never misses
EXTRA_ROWS = 5  # of the sample, added to a rank's variance, so that a bracket in a tail has room
BATCH = 2048  # rows that stay in the nearest cache while they are read three times

# The merged rows, in the order of their values.
UNDER_LOW = 0
AT_LOW = 1
AT_HIGH = 2
OVER_HIGH = 3
MERGED_ROWS = 4


def sample_of(group: Runs) -> Runs:
    """A sample of the rows of one group, drawn with replacement, and the same on every run."""
    size = int(len(group.y) ** SAMPLE_EXPONENT)
    rows = np.random.default_rng(0).integers(len(group.y), size=size)
    return one_run(group.y[rows], None if group.w is None else group.w[rows])


def margins(levels: Array, sample_size: int) -> Array:
    """For each level, how far to each side of it the sample's quantiles make a safe bracket."""
    variance = (levels * (1 - levels) + EXTRA_ROWS / sample_size) / sample_size
    return np.asarray(STANDARD_ERRORS * np.sqrt(variance))


@dataclass(frozen=True, kw_only=True)
class _Part:
    """What one piece of the rows adds to one shortlist.

    Attributes:
        y: The targets of the rows inside the bracket.
        w: The weights of those rows.
        merged_weights: The weights of the other rows, as [batch, merged row].
    """

    y: ByRow
    w: ByRow
    merged_weights: Array


def shortlists(group: Runs, lows: Array, highs: Array) -> list[Runs]:
    """For each bracket from a low to a high, the shortlist of one large group."""
    brackets = list(zip(lows, highs, strict=True))

    def parts_of_piece(_offsets: Offsets, y: ByRow, w: ByRow | None) -> list[_Part]:
        return [_part(y, w, low, high) for low, high in brackets]

    by_piece = group.in_pieces(parts_of_piece, group.y, group.w)
    found = []
    for index, (low, high) in enumerate(brackets):
        parts = [piece[index] for piece in by_piece]
        found.append(_joined(parts, low, high))
    return found


def _part(y: ByRow, w: ByRow | None, low: float, high: float) -> _Part:
    merged_weights = np.zeros((len(y) // BATCH + 1, MERGED_ROWS))
    inside = np.empty(len(y), bool)
    _weigh_outside(frozen(y), frozen(w), (low, high), merged_weights, inside)
    rows = np.flatnonzero(inside)
    weights = np.ones(len(rows)) if w is None else w[rows]
    return _Part(y=y[rows], w=weights, merged_weights=merged_weights)


def _joined(parts: list[_Part], low: float, high: float) -> Runs:
    """The shortlist that the parts make together."""
    by_batch = np.concatenate([part.merged_weights for part in parts])
    # NumPy sums pairwise only along an axis that is contiguous.
    merged_w = np.ascontiguousarray(by_batch.T).sum(axis=1)
    merged_y = np.array([-np.inf, low, high, np.inf])
    has_weight = merged_w > 0
    y = np.concatenate([part.y for part in parts] + [merged_y[has_weight]])
    w = np.concatenate([part.w for part in parts] + [merged_w[has_weight]])
    return one_run(y, w)


@kernel
def _weigh_outside(
    y: ByRow, w: ByRow, bracket: tuple[float, float], merged_weights: Array, inside: ByRow
) -> None:
    """Mark the rows strictly inside the bracket, and write the others' `merged_weights`."""
    low, high = bracket
    for first_row in range(0, len(y), BATCH):
        start = np.uint64(first_row)
        end = np.uint64(min(first_row + BATCH, len(y)))
        weights = merged_weights[first_row // BATCH]
        weights[UNDER_LOW], weights[AT_LOW] = weigh(y, w, start, end, low, BELOW)
        weights[OVER_HIGH], weights[AT_HIGH] = weigh(y, w, start, end, high, ABOVE)
        if low == high:  # those rows were weighed twice
            weights[AT_HIGH] = 0.0
        for row in range(start, end):
            inside[row] = (low < y[row]) & (y[row] < high)
