"""The rows of one bundle of windows while quickselect splits them: see `bundles.py` for arms.

These functions are parts of the kernel in `quantiles.py`.
"""

from typing import NamedTuple

import numpy as np

from polars_const.groups.columns import Array, ByRow, scratch
from polars_const.support.jit import strict


class Arms(NamedTuple):
    """A bundle's arms, end to end, with one unused place between each arm and the next.

    Attributes:
        y: The whole column of targets.
        w: The whole column of weights. If it is empty, the weights are equal.
        row: The number of the row at each place.
        upper_row: Room for the upper rows of an arm while it is split.
        lower_weight: After a split, the weight of the lower rows that were before each place.
        lower_stop: After a split, the place where those lower rows now stop.
    """

    y: ByRow
    w: ByRow
    row: Array
    upper_row: Array
    lower_weight: Array
    lower_stop: Array


def room_for_arms(y: ByRow, w: ByRow, places: int) -> Arms:
    """Arms of this many places, not yet laid out."""
    return Arms(
        y=y,
        w=w,
        row=scratch(places, np.uint32),
        upper_row=scratch(places, np.uint32),
        lower_weight=scratch(places),
        lower_stop=scratch(places, np.uint32),
    )


@strict
def lay_out(arms: Arms, start: int, size: int, anchor: int, direction: int) -> None:
    """From the place `start` on, put `size` rows that lead away from the anchor, and weigh them.

    The direction is 1 for the rows after the anchor, and -1 for those before it.
    """
    nearest_row = anchor if direction > 0 else anchor - 1
    for step in range(size):
        arms.row[np.uint64(start + step)] = nearest_row + direction * step
    split(arms, np.uint32(start), np.uint32(start + size), np.inf)


@strict
def split(arms: Arms, start: np.uint32, stop: np.uint32, limit: float) -> None:
    """Of the rows from `start` up to `stop`, move those under the limit in front of the others.

    Both sides keep their order. Each row is written to both, and stays in one, to avoid a branch.
    """
    lower_stop = np.uint64(start)
    upper_rows = np.uint64(0)
    total = 0.0
    lost = 0.0  # what rounding took from the total; ties are judged to 1e-14 of it
    for place in range(start, stop):
        arms.lower_weight[place] = total + lost
        arms.lower_stop[place] = lower_stop
        row = arms.row[place]
        is_lower = arms.y[row] < limit
        arms.row[lower_stop] = row
        arms.upper_row[upper_rows] = row
        lower_stop += np.uint64(is_lower)
        upper_rows += np.uint64(not is_lower)
        weight = is_lower * weight_of(arms, row)
        new_total = total + weight
        lost += weight - (new_total - total)
        total = new_total
    arms.lower_weight[stop] = total + lost
    arms.lower_stop[stop] = lower_stop
    for step in range(upper_rows):
        arms.row[lower_stop + step] = arms.upper_row[step]


@strict
def weight_of(arms: Arms, row: np.uint32) -> float:
    """The weight of one row of the column."""
    return float(arms.w[row]) if len(arms.w) else 1.0


@strict
def random_pivot(arms: Arms, start: np.uint32, size: int, bits: np.uint64) -> float:
    """The median y of three of the `size` rows from `start`, which 64 random bits pick."""
    first = _picked(arms, start, size, bits)
    second = _picked(arms, start, size, bits << np.uint64(16))
    third = _picked(arms, start, size, bits << np.uint64(32))
    return max(min(first, second), min(max(first, second), third))


@strict
def _picked(arms: Arms, start: np.uint32, size: int, bits: np.uint64) -> float:
    """The y of one of the `size` rows from `start`. The top 32 bits are the share of the way."""
    half = np.uint64(32)
    step = (bits >> half) * np.uint64(size) >> half
    return float(arms.y[arms.row[start + step]])
