"""The kernels that select weighted quantiles. An empty `w` means equal weights.

A level q has two aims, the shares q - TIE and q + TIE of its group's weight. Its least quantile is
the first value whose cumulative weight reaches the first aim, and its greatest is the first value
whose cumulative weight passes the second.
"""

from typing import TypeAlias

import numpy as np

from polars_const.groups.columns import Array
from polars_const.solvers.rules import TIE
from polars_const.support.jit import compensated_add, inner, kernel

Buffers: TypeAlias = tuple[Array, Array]  # room for y, and for w

# A group of up to this many rows has all its pairs compared. Kernels take the number as `few`,
# since loops of a constant length are unrolled and not vectorised.
FEW = 32
ZERO = np.uint64(0)


@kernel
def select(
    offsets: Array, y: Array, w: Array, total: Array, levels: Array, few: int,
    spare: Buffers, ends: Array,
) -> None:  # fmt: skip
    """Write `ends[lower or upper, level, group]`. Selection works on copies in `spare`."""
    for g in range(len(total)):
        start, size = np.uint64(offsets[g]), np.uint64(offsets[g + 1] - offsets[g])
        if size <= few:
            _weigh_pairs(y, w, start, size, spare, few)
        for k, q in enumerate(levels):
            first, last = (q - TIE) * total[g], (q + TIE) * total[g]
            if size <= few:
                ends[0, k, g], ends[1, k, g] = _by_weight_under(spare[0], few, size, first, last)
            else:
                ends[0, k, g], ends[1, k, g] = _quickselect(y, w, start, size, first, last, spare)


@inner
def _weigh_pairs(
    y: Array, w: Array, start: np.uint64, size: np.uint64, spare: Buffers, few: int
) -> None:
    """Copy a few rows into `spare`, and write the weight of the rows under each from index `few`.

    Comparing all pairs vectorises, and so beats a search.
    """
    (ys, ws), padded = spare, (size + np.uint64(7)) & ~np.uint64(7)
    for j in range(size):
        ys[j], ws[j] = y[start + j], w[start + j] if len(w) else 1.0
    for j in range(size, padded):
        ys[j], ws[j] = np.inf, 0.0
    for i in range(size):
        value, under = ys[i], 0.0
        for j in range(padded):
            weight = ws[j]
            under += weight if ys[j] < value else 0.0
        ys[np.uint64(few) + i] = under


@inner
def _by_weight_under(
    ys: Array, few: int, size: np.uint64, first: float, last: float
) -> tuple[float, float]:
    """The least and greatest quantile for the aims `first` and `last`, after `_weigh_pairs`."""
    lower = upper = -np.inf
    for i in range(size):
        value, under = ys[i], ys[np.uint64(few) + i]
        lower = max(lower, value if (under < first) | (under == 0) else -np.inf)
        upper = max(upper, value if under <= last else -np.inf)
    return lower, upper


@inner
def _quickselect(
    y: Array, w: Array, start: np.uint64, size: np.uint64, first: float, last: float, spare: Buffers
) -> tuple[float, float]:
    """The least and greatest quantile of `size` rows from `start`, for the aims `first` and `last`.

    The rows are copied into `spare`. Each step weighs a random pivot and keeps the `n` rows on the
    side of the aim; `before` is the weight that has been dropped below them.
    """
    (ys, ws), weighted = spare, len(w) > 0
    # The first search ends on any minimiser. Where a tie leaves an end open, another follows.
    low_aim, high_aim = first, last
    need_lower = need_upper = reload = True
    n, state, before, lower, upper = size, start + size, 0.0, np.nan, np.nan
    while need_lower or need_upper:
        if reload:
            n, before, reload = size, 0.0, False
            for i in range(size):
                ys[i] = y[start + i]
            for i in range(size if weighted else ZERO):
                ws[i] = w[start + i]
        pivot, state = _pivot(ys, ZERO, n, state)
        under, at = weigh(ys, ws[: len(ws) * weighted], ZERO, n, pivot, 1.0)
        under += before
        side = -1.0 if under > high_aim else 1.0 if under + at < low_aim else 0.0
        if side:
            n = _keep(ys, ws, n, pivot, side, weighted)
            before = under + at if side > 0 else before
            if n:
                continue
        if low_aim == first:
            lower, need_lower = pivot, high_aim == last and under >= first and not side
        if high_aim == last:
            upper, need_upper = pivot, low_aim == first and under + at <= last and not side
        reload = low_aim == high_aim
        low_aim = high_aim = first if need_lower else last
    return lower, upper


@inner
def _pivot(y: Array, start: np.uint64, n: np.uint64, state: np.uint64) -> tuple[float, np.uint64]:
    """The median of three random rows of the `n` from `start`, and the next random `state`.

    Random pivots keep the expected time linear whatever the order of the rows.
    """
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    half = np.uint64(32)
    a = y[start + ((state >> half) * n >> half)]
    b = y[start + ((state << np.uint64(16) >> half) * n >> half)]
    c = y[start + ((state << half >> half) * n >> half)]
    return max(min(a, b), min(max(a, b), c)), state


@inner
def weigh(
    y: Array, w: Array, start: np.uint64, end: np.uint64, pivot: float, sign: float
) -> tuple[float, float]:
    """Of the rows `start` to `end`, the weight under the pivot (over it, for sign -1) and at it.

    The sums are vectorised in short runs, and compensated across them.
    """
    if not len(w):
        less = same = 0
        for i in range(start, end):
            less += sign * y[i] < sign * pivot
            same += y[i] == pivot
        return float(less), float(same)
    under = at = under_lost = at_lost = 0.0
    for run in range(start, end, np.uint64(256)):
        run_under = run_at = 0.0
        for i in range(run, min(run + np.uint64(256), end)):
            weight = w[i]
            run_under += weight if sign * y[i] < sign * pivot else 0.0
            run_at += weight if y[i] == pivot else 0.0
        under, under_lost = compensated_add(under, under_lost, run_under)
        at, at_lost = compensated_add(at, at_lost, run_at)
    return under, at


@inner
def _keep(y: Array, w: Array, n: np.uint64, pivot: float, side: float, weighted: bool) -> np.uint64:
    """Move the rows on one side of the pivot to the front, without branches, and count them."""
    kept = ZERO
    for i in range(n):
        value = y[i]
        y[kept] = value
        if weighted:
            w[kept] = w[i]
        kept += np.uint64(side * value > side * pivot)
    return kept


@kernel
def select_many(
    offsets: Array, y: Array, w: Array, total: Array, levels: Array, few: int,
    spare: Buffers, sorting: Buffers, stack: Array, ends: Array,
) -> None:  # fmt: skip
    """`select` for rising levels, which share the splits of a copy in `sorting`.

    Each row of `stack` is a stretch of that copy still to be searched: its start and end, the
    cumulative weight at each of those, and the range of the levels that lie in it.
    """
    (ys, ws), weighted = sorting, len(w) > 0
    weights = ws[: len(ws) * weighted]
    for g in range(len(total)):
        start, size = np.uint64(offsets[g]), np.uint64(offsets[g + 1] - offsets[g])
        for i in range(size):
            ys[i] = y[start + i]
        for i in range(size if weighted else ZERO):
            ws[i] = w[start + i]
        depth, state = _push(stack, 0, ZERO, size, -0.0, np.inf, 0, len(levels)), start
        while depth:
            depth -= 1
            a, b = np.uint64(stack[depth, 0]), np.uint64(stack[depth, 1])
            before, after = stack[depth, 2], stack[depth, 3]
            low, high = int(stack[depth, 4]), int(stack[depth, 5])
            middle = a
            if high - low > 1 and b - a > few:
                pivot, state = _pivot(ys, a, b - a, state)
                middle = _split(ys, ws, a, b, pivot, weighted)
            if middle > a:
                under, cut = before + weigh(ys, weights, a, middle, np.inf, 1.0)[0], low
                while cut < high and levels[cut] * total[g] < under:
                    cut += 1
                depth = _push(stack, depth, a, middle, before, under, low, cut)
                depth = _push(stack, depth, middle, b, under, after, cut, high)
                continue
            for k in range(low, high):
                first, last = (levels[k] - TIE) * total[g], (levels[k] + TIE) * total[g]
                # A tie at an end of the stretch needs the rows beyond it.
                inside = (before < first or not a) and last < after
                at, n, skipped = (a, b - a, before) if inside else (ZERO, size, 0.0)
                ends[0, k, g], ends[1, k, g] = _quickselect(
                    ys, weights, at, n, first - skipped, last - skipped, spare
                )


@inner
def _push(
    stack: Array, depth: int, a: np.uint64, b: np.uint64, before: float, after: float,
    low: int, high: int,
) -> int:  # fmt: skip
    """Put a stretch on the stack of `select_many` if it has any levels, and give the new depth."""
    row = stack[depth]
    row[0], row[1], row[2], row[3], row[4], row[5] = a, b, before, after, low, high
    return depth + (low < high)


@inner
def _split(
    y: Array, w: Array, start: np.uint64, end: np.uint64, pivot: float, weighted: bool
) -> np.uint64:
    """Move the rows under the pivot to the front, without branches, and give where they end."""
    middle = start
    for i in range(start, end):
        value = y[i]
        y[i], y[middle] = y[middle], value
        if weighted:
            w[i], w[middle] = w[middle], w[i]
        middle += np.uint64(value < pivot)
    return middle


@kernel
def weigh_ends(y: Array, w: Array, low: float, high: float, ends: Array, inside: Array) -> None:
    """Mark in `inside` the rows strictly between `low` and `high`, and weigh the others.

    For each 2048 rows, a row of `ends` gets the weight under `low`, at `low`, at `high` (0 if they
    are equal) and over `high`.
    """
    for start in range(0, len(y), 2048):  # each stretch stays in the nearest cache
        a, b = np.uint64(start), np.uint64(min(start + 2048, len(y)))
        row = ends[start // 2048]
        row[0], row[1] = weigh(y, w, a, b, low, 1.0)
        row[3], row[2] = weigh(y, w, a, b, high, -1.0)
        row[2] *= low < high
        for i in range(a, b):
            inside[i] = (low < y[i]) & (y[i] < high)


@kernel
def one_sided(offsets: Array, y: Array, w: Array, c: Array, sums: Array) -> None:
    """Add the weighted residuals from `c[level, group]` to `sums[over or under, level, group]`."""
    for g in range(len(offsets) - 1):
        start, end = np.uint64(offsets[g]), np.uint64(offsets[g + 1])
        for run in range(start, end, np.uint64(2048)):
            for k in range(len(c)):
                over, under, centre = 0.0, 0.0, c[k, g]
                for i in range(run, min(run + np.uint64(2048), end)):
                    r = (y[i] - centre) * (w[i] if len(w) else 1.0)
                    over += r if r > 0 else 0.0
                    under += r if r < 0 else 0.0
                sums[0, k, g] += over
                sums[1, k, g] += under
