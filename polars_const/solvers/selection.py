"""The kernels that select weighted quantiles without sorting. An empty `w` means equal weights.

A level q has two aims: the shares q - TIE and q + TIE of its group's weight. Its lower quantile is
the first value whose cumulative weight reaches the lower aim. Its upper quantile is the first value
whose cumulative weight passes the upper aim. The two differ only where there is a tie.

A short group has all its pairs of rows compared, and a longer one is searched by quickselect.
`multiselect.py` shares the work between many levels.
"""

from typing import TypeAlias

import numpy as np

from polars_const.groups.columns import Array, ByGroup, ByRow, Offsets
from polars_const.groups.runs import Runs
from polars_const.solvers.rules import TIE
from polars_const.support.jit import compensated_add, frozen, inner, kernel

GroupArrays: TypeAlias = tuple[Offsets, ByRow, ByRow, ByGroup]  # offsets, y, w and total weights
Buffers: TypeAlias = tuple[Array, Array]  # room for a copy of y, and for one of w
Aims: TypeAlias = tuple[float, float]  # the lower and the upper aim

# The first index of the results, `ends[end, level, group]`.
LOWER = 0
UPPER = 1

# A side of a pivot, as the sign that turns "on that side" into "less than".
BELOW = 1.0
ABOVE = -1.0

# A group of up to this many rows has all its pairs compared. Kernels take the number as `few`,
# since loops of a constant length are unrolled and not vectorised.
FEW = 32
PADDING = np.uint64(7)  # pairs are compared eight at a time, so rows are padded by up to seven
PLAIN_SUM_ROWS = np.uint64(256)  # so few weights can be added with no compensation, and vectorised
ZERO = np.uint64(0)

# The linear congruential generator of Knuth's MMIX.
MULTIPLIER = np.uint64(6364136223846793005)
INCREMENT = np.uint64(1442695040888963407)


def group_arrays(groups: Runs) -> GroupArrays:
    """Runs, as kernels take them."""
    return frozen(groups.offsets), frozen(groups.y), frozen(groups.w), frozen(groups.total)


@kernel
def select(groups: GroupArrays, levels: Array, few: int, spare: Buffers, ends: Array) -> None:
    """Write `ends[LOWER or UPPER, level, group]`. Selection works on copies in `spare`."""
    offsets, y, w, totals = groups
    for group in range(len(totals)):
        start = np.uint64(offsets[group])
        size = np.uint64(offsets[group + 1] - offsets[group])
        if size <= few:
            _weigh_pairs(y, w, start, size, spare, few)
        for level, q in enumerate(levels):
            aims = aims_of(q, totals[group])
            if size <= few:
                lower, upper = _from_weighed_pairs(spare, few, size, aims)
            else:
                lower, upper = quickselect(y, w, start, size, aims, spare)
            ends[LOWER, level, group] = lower
            ends[UPPER, level, group] = upper


@inner
def aims_of(q: float, total: float) -> Aims:
    """The aims of the level q, in a group with this total weight."""
    return (q - TIE) * total, (q + TIE) * total


@inner
def _weigh_pairs(  # noqa: PLR0917
    y: ByRow, w: ByRow, start: np.uint64, size: np.uint64, spare: Buffers, few: int
) -> None:
    """Copy a few rows into `spare`, and find the weight of the rows under each one.

    Those weights go into the buffer for y, from index `few` on. Comparing all pairs vectorises, and
    so beats a search.
    """
    values, weights = spare
    padded_size = (size + PADDING) & ~PADDING
    for row in range(size):
        values[row] = y[start + row]
        weights[row] = w[start + row] if len(w) else 1.0
    for row in range(size, padded_size):
        values[row] = np.inf
        weights[row] = 0.0
    for row in range(size):
        value = values[row]
        under = 0.0
        for other in range(padded_size):
            weight = weights[other]
            under += weight if values[other] < value else 0.0
        values[np.uint64(few) + row] = under


@inner
def _from_weighed_pairs(
    spare: Buffers, few: int, size: np.uint64, aims: Aims
) -> tuple[float, float]:
    """The lower and the upper quantile of the rows that `_weigh_pairs` left in `spare`."""
    values, _ = spare
    lower_aim, upper_aim = aims
    # Each quantile is the greatest value that the rows under it leave short of the aim.
    lower = upper = -np.inf
    for row in range(size):
        value = values[row]
        under = values[np.uint64(few) + row]
        short_of_lower = (under < lower_aim) | (under == 0)
        lower = max(lower, value if short_of_lower else -np.inf)
        upper = max(upper, value if under <= upper_aim else -np.inf)
    return lower, upper


@inner
def quickselect(  # noqa: PLR0917
    y: ByRow, w: ByRow, start: np.uint64, size: np.uint64, aims: Aims, spare: Buffers
) -> tuple[float, float]:
    """The lower and the upper quantile of `size` rows from `start`.

    The rows are copied into `spare`. Each step weighs them around a random pivot, and keeps those
    on the side of the aim. The first search ends on any value that lies between the two aims.
    Where a tie leaves one quantile unknown, another search follows, with only that quantile's aim.
    """
    values, weights = spare
    weighted = len(w) > 0
    lower_aim, upper_aim = aims
    least_sought, most_sought = aims  # the cumulative weights that the current search accepts
    needs_lower = needs_upper = needs_copy = True
    lower = upper = np.nan
    left = size  # how many rows are still in `spare`
    dropped = 0.0  # the weight of the rows that were dropped below those
    random_state = start + size
    while needs_lower or needs_upper:
        if needs_copy:
            copy_rows(y, w, start, size, spare)
            left = size
            dropped = 0.0
            needs_copy = False

        pivot, random_state = random_pivot(values, ZERO, left, random_state)
        under, at = weigh(values, weights[: len(weights) * weighted], ZERO, left, pivot, BELOW)
        under += dropped
        through = under + at  # the cumulative weight at the pivot
        too_high = under > most_sought
        too_low = through < least_sought
        is_hit = not (too_high or too_low)
        if not is_hit:
            left = _keep_side(spare, left, pivot, BELOW if too_high else ABOVE, weighted)
            if not too_high:
                dropped = through
            if left:
                continue

        # The search has ended: on a hit, or on the last value there was on the aim's side.
        sought_lower = least_sought == lower_aim
        sought_upper = most_sought == upper_aim
        if sought_lower:
            lower = pivot
            needs_lower = sought_upper and is_hit and under >= lower_aim
        if sought_upper:
            upper = pivot
            needs_upper = sought_lower and is_hit and through <= upper_aim
        # The rows that the first search left hold both quantiles. A later one may drop the other.
        needs_copy = least_sought == most_sought
        least_sought = most_sought = lower_aim if needs_lower else upper_aim
    return lower, upper


@inner
def copy_rows(y: ByRow, w: ByRow, start: np.uint64, size: np.uint64, buffers: Buffers) -> None:
    """Copy `size` rows from `start` to the front of the buffers."""
    values, weights = buffers
    for row in range(size):
        values[row] = y[start + row]
    if len(w):
        for row in range(size):
            weights[row] = w[start + row]


@inner
def random_pivot(
    y: ByRow, start: np.uint64, size: np.uint64, state: np.uint64
) -> tuple[float, np.uint64]:
    """The median of three random rows of the `size` from `start`, and the next random `state`.

    Random pivots keep the expected time linear whatever the order of the rows.
    """
    state = state * MULTIPLIER + INCREMENT
    first = y[start + _random_row(state, size)]
    second = y[start + _random_row(state << np.uint64(16), size)]
    third = y[start + _random_row(state << np.uint64(32), size)]
    lesser = min(first, second)
    greater = max(first, second)
    return max(lesser, min(greater, third)), state


@inner
def _random_row(bits: np.uint64, size: np.uint64) -> np.uint64:
    """A number under `size`, from the upper 32 of some random bits, read as a fraction."""
    half = np.uint64(32)
    return (bits >> half) * size >> half


@inner
def weigh(  # noqa: PLR0917
    y: ByRow, w: ByRow, start: np.uint64, end: np.uint64, pivot: float, side: float
) -> tuple[float, float]:
    """Of the rows `start` to `end`: the weight on one side of the pivot, and the weight at it.

    `side` is BELOW or ABOVE. The sums are vectorised in short batches, and compensated across them.
    """
    if not len(w):
        rows_beyond = rows_at = 0
        for row in range(start, end):
            rows_beyond += side * y[row] < side * pivot
            rows_at += y[row] == pivot
        return float(rows_beyond), float(rows_at)

    beyond = beyond_lost = 0.0
    at = at_lost = 0.0
    for batch in range(start, end, PLAIN_SUM_ROWS):
        batch_beyond = batch_at = 0.0
        for row in range(batch, min(batch + PLAIN_SUM_ROWS, end)):
            weight = w[row]
            batch_beyond += weight if side * y[row] < side * pivot else 0.0
            batch_at += weight if y[row] == pivot else 0.0
        beyond, beyond_lost = compensated_add(beyond, beyond_lost, batch_beyond)
        at, at_lost = compensated_add(at, at_lost, batch_at)
    return beyond, at


@inner
def _keep_side(
    buffers: Buffers, size: np.uint64, pivot: float, side: float, weighted: bool
) -> np.uint64:
    """Move the rows on one side of the pivot to the front, and count them."""
    values, weights = buffers
    count = ZERO
    for row in range(size):
        value = values[row]
        values[count] = value  # overwritten unless it is kept, which avoids a branch
        if weighted:
            weights[count] = weights[row]
        count += np.uint64(side * value < side * pivot)
    return count
