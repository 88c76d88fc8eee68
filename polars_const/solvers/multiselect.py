"""The kernel that selects many quantiles of each group at once. See `selection.py` for its words.

As in quicksort, a copy of a group's rows is split around pivots into stretches, each with higher
values than the one before. A stretch that holds no level is dropped. One that holds a single level,
or few rows, is left to quickselect.
"""

import numpy as np

from polars_const.groups.columns import Array
from polars_const.solvers.selection import (
    BELOW,
    LOWER,
    UPPER,
    ZERO,
    Buffers,
    GroupArrays,
    aims_of,
    copy_rows,
    quickselect,
    random_pivot,
    weigh,
)
from polars_const.support.jit import inner, kernel

# The fields of `stack[depth, field]`, which describe a stretch that is still to be searched.
START = 0  # its first row in the copy
END = 1  # the row after its last
WEIGHT_BEFORE = 2  # the cumulative weight at START
WEIGHT_THROUGH = 3  # the cumulative weight at END
FIRST_LEVEL = 4  # the index of the first level that lies in the stretch
END_LEVEL = 5  # the index after that of the last
FIELDS = 6


def empty_stack(level_count: int) -> Array:
    """Room for the stretches: each holds a level, and one more may be written and not kept."""
    return np.empty((level_count + 2, FIELDS))


@kernel
def select_many(  # noqa: PLR0917
    groups: GroupArrays,
    levels: Array,
    few: int,
    spare: Buffers,
    copy: Buffers,
    stack: Array,
    ends: Array,
) -> None:
    """As `selection.select`, for rising levels. They share the splits of the rows in `copy`."""
    offsets, y, w, totals = groups
    weighted = len(w) > 0
    values, weights = copy
    weights = weights[: len(weights) * weighted]
    for group in range(len(totals)):
        total = totals[group]
        first_row = np.uint64(offsets[group])
        size = np.uint64(offsets[group + 1] - offsets[group])
        copy_rows(y, w, first_row, size, copy)
        random_state = first_row
        depth = _push(stack, 0, (ZERO, size), (-0.0, np.inf), (0, len(levels)))
        while depth:
            depth -= 1
            start = np.uint64(stack[depth, START])
            end = np.uint64(stack[depth, END])
            before = stack[depth, WEIGHT_BEFORE]
            through = stack[depth, WEIGHT_THROUGH]
            first_level = int(stack[depth, FIRST_LEVEL])
            end_level = int(stack[depth, END_LEVEL])

            middle = start
            if end_level - first_level > 1 and end - start > few:
                pivot, random_state = random_pivot(values, start, end - start, random_state)
                middle = _split(copy, start, end, pivot, weighted)
            if middle > start:
                left_weight, _ = weigh(values, weights, start, middle, np.inf, BELOW)
                under = before + left_weight
                cut = first_level  # the first level that lies after the middle
                while cut < end_level and levels[cut] * total < under:
                    cut += 1
                depth = _push(stack, depth, (start, middle), (before, under), (first_level, cut))
                depth = _push(stack, depth, (middle, end), (under, through), (cut, end_level))
                continue

            for level in range(first_level, end_level):
                lower_aim, upper_aim = aims_of(levels[level], total)
                if (before < lower_aim or not start) and upper_aim < through:
                    aims = lower_aim - before, upper_aim - before
                    lower, upper = quickselect(values, weights, start, end - start, aims, spare)
                else:  # a tie at an end of the stretch needs the rows beyond that end
                    aims = lower_aim, upper_aim
                    lower, upper = quickselect(values, weights, ZERO, size, aims, spare)
                ends[LOWER, level, group] = lower
                ends[UPPER, level, group] = upper


@inner
def _push(
    stack: Array,
    depth: int,
    rows: tuple[np.uint64, np.uint64],
    cumulative_weights: tuple[float, float],
    levels: tuple[int, int],
) -> int:
    """Put a stretch on the stack if it holds any level, and give the new depth of the stack."""
    stretch = stack[depth]
    stretch[START], stretch[END] = rows
    stretch[WEIGHT_BEFORE], stretch[WEIGHT_THROUGH] = cumulative_weights
    stretch[FIRST_LEVEL], stretch[END_LEVEL] = levels
    first_level, end_level = levels
    return depth + (first_level < end_level)


@inner
def _split(
    copy: Buffers, start: np.uint64, end: np.uint64, pivot: float, weighted: bool
) -> np.uint64:
    """Move the rows under the pivot to the front of a stretch, and give where they end."""
    values, weights = copy
    middle = start
    for row in range(start, end):
        value = values[row]
        # Every row is swapped, and only one under the pivot stays in front. That avoids a branch.
        values[row] = values[middle]
        values[middle] = value
        if weighted:
            weights[row], weights[middle] = weights[middle], weights[row]
        middle += np.uint64(value < pivot)
    return middle
