"""The weighted quantiles of many windows, by one quickselect for each bundle of them.

As in `selection.py`, a window's least quantile is the first value at which its cumulative weight
reaches the share q - TIE, and its greatest is the first that reaches q + TIE. One search looks for
both. Only if a pivot falls between the two does it hand the greatest to a second search, its twin.

A step splits the bundle's rows at a pivot, and keeps them in order along each arm (see
`bundles.py`). So on either side of the pivot, a window is still the first few rows of each arm.
Each search reads its weight under the pivot from running sums, and goes on with the lower rows or
with the upper ones. Rows that no search goes on with are not read again. A search takes about
log(n) steps in a bundle of n rows, and searches that are still together share each pass. When
only a few rows are left, they are sorted instead.
"""

import numpy as np

from polars_const.groups.columns import Array, ByRow, offsets_of
from polars_const.groups.runs import in_blocks
from polars_const.solvers.ranges.arms import lay_out, random_pivot, split
from polars_const.solvers.ranges.bundles import Bundles, bundled
from polars_const.solvers.ranges.small_tasks import finish_small_task
from polars_const.solvers.ranges.windows import ByWindow, Windows
from polars_const.solvers.ranges.work import NO_SEARCH, SMALL_TASK, Searches, Work, room_for
from polars_const.solvers.rules import TIE
from polars_const.support.jit import heavy_kernel, strict

LEAST_AIM = 5e-324  # above 0, so that a side with none of a window's rows never reaches its aim

# Knuth's linear congruential generator. Random pivots suit any order of the rows.
MULTIPLIER = np.uint64(6364136223846793005)
INCREMENT = np.uint64(1442695040888963407)


def intervals(windows: Windows, y: ByRow, w: ByRow | None, q: float) -> tuple[ByWindow, ByWindow]:
    """The least and the greatest quantile of each window; NaN for an empty one.

    Every y must be finite, and no sum of weights may overflow.
    """
    bundles, order = bundled(windows, len(y))
    sizes = bundles.sizes()
    answers = np.full(2 * len(windows), np.nan)  # by search

    def solve(first: int, end: int) -> None:
        most_windows = np.diff(bundles.offsets[first : end + 1]).max()
        most_rows = sizes[first:end].max()
        work = room_for(y, w, rows=most_rows, windows=most_windows, parts=len(windows.starts))
        _solve_bundles(bundles, first, end, q, work, answers)

    if sizes.any():
        in_blocks(offsets_of(sizes), solve)
    by_window = answers.reshape(-1, 2)
    if order is not None:
        by_window[order] = by_window.copy()
    least, of_twin = by_window.T
    return least, np.fmax(least, of_twin)


@heavy_kernel
def _solve_bundles(  # noqa: PLR0917
    bundles: Bundles, first: int, end: int, q: float, work: Work, answers: Array
) -> None:
    """Write the answer of each search of the bundles from `first` up to `end`."""
    bits = INCREMENT
    for bundle in range(first, end):
        first_window = bundles.offsets[bundle]
        windows = bundles.offsets[bundle + 1] - first_window
        arms = _lay_out_bundle(work, bundles, bundle)
        tasks = _start_searches(work, windows, arms, q)
        own_answers = answers[2 * first_window :]
        while tasks:
            bits = bits * MULTIPLIER + INCREMENT
            top = np.uint64(tasks - 1)
            tasks += _step(work, top, arms, bits, own_answers) - 1


@strict
def _lay_out_bundle(work: Work, bundles: Bundles, bundle: int) -> int:
    """Make the arms that have rows into task 0, and give their number.

    Each window's search learns where the window stops on each arm.
    """
    first_window = bundles.offsets[bundle]
    end_window = bundles.offsets[bundle + 1]
    arm = 0
    place = 0
    for part in range(len(bundles.starts)):
        anchor = _signed(bundles.anchor[bundle, part])
        for direction in (-1, 1):
            reach = bundles.last_stop if direction > 0 else bundles.first_start
            size = abs(_signed(reach[bundle, part]) - anchor)
            if size == 0:
                continue
            lay_out(work.arms, place, size, anchor, direction)
            work.tasks.start[0, arm] = place
            work.tasks.stop[0, arm] = place + size
            for window in range(first_window, end_window):
                start = _signed(bundles.starts[part, window])
                stop = _signed(bundles.stops[part, window])
                taken = stop - anchor if direction > 0 else anchor - start
                search = 2 * (window - first_window)
                work.searches.stop[search, arm] = place + taken * (start < stop)
            place += size + 1
            arm += 1
    return arm


@strict
def _signed(number: np.uint32) -> int:
    """A row or a place as an integer whose differences do not wrap. Numba's `int` keeps a type."""
    return int(np.int64(number))


@strict
def _start_searches(work: Work, windows: int, arms: int, q: float) -> int:
    """Give task 0 a search for each window that has rows. The result is the number of tasks."""
    searches = work.searches
    first_search = NO_SEARCH
    for search in range(0, 2 * windows, 2):
        total = 0.0
        for arm in range(arms):
            total += work.arms.lower_weight[searches.stop[search, arm]]
        if total == 0:
            continue
        searches.aim[search] = max((q - TIE) * total, LEAST_AIM)
        searches.slack[search] = (q + TIE) * total - searches.aim[search]
        searches.following[search] = first_search
        first_search = search
    work.tasks.first_search[0] = first_search
    work.tasks.floor[0] = -np.inf
    return int(first_search != NO_SEARCH)


@strict
def _step(work: Work, task: np.uint64, arms: int, bits: np.uint64, answers: Array) -> int:
    """Split the task at the top of the stack. Gives how many tasks take its place: 0, 1 or 2."""
    tasks = work.tasks
    pivot, rows = _pivot_and_rows(work, task, arms, bits)
    if rows <= SMALL_TASK:
        finish_small_task(work, task, arms, answers)
        return 0
    # No row is under the floor, so there the lower rows are those that equal the pivot.
    is_floor = pivot == tasks.floor[task]
    limit = np.nextafter(pivot, np.inf) if is_floor else pivot
    for arm in range(arms):
        split(work.arms, tasks.start[task, arm], tasks.stop[task, arm], limit)
    lower_list, upper_list = _route(work, task, arms)
    if is_floor:
        _answer(work.searches, lower_list, pivot, answers)
        lower_list = NO_SEARCH

    # The task itself becomes the lower one. If that has no searches, the upper one overwrites it.
    has_lower = lower_list != NO_SEARCH
    upper_task = task + np.uint64(has_lower)
    for arm in range(arms):
        stop = tasks.stop[task, arm]
        middle = work.arms.lower_stop[stop]
        tasks.stop[task, arm] = middle
        tasks.start[upper_task, arm] = middle
        tasks.stop[upper_task, arm] = stop
    tasks.first_search[task] = lower_list
    tasks.first_search[upper_task] = upper_list
    tasks.floor[upper_task] = pivot
    return int(has_lower) + int(upper_list != NO_SEARCH)


@strict
def _pivot_and_rows(work: Work, task: np.uint64, arms: int, bits: np.uint64) -> tuple[float, int]:
    """A pivot from the task's longest arm, and the task's number of rows."""
    rows = 0
    longest_size = 0
    longest_start = work.tasks.start[task, 0]
    for arm in range(arms):
        start = work.tasks.start[task, arm]
        size = _signed(work.tasks.stop[task, arm] - start)
        longest_start = start if size > longest_size else longest_start
        longest_size = max(longest_size, size)
        rows += size
    return random_pivot(work.arms, longest_start, longest_size, bits), rows


@strict
def _route(work: Work, task: np.uint64, arms: int) -> tuple[int, int]:
    """After a split, send each search to its side. Gives the lists of the lower and upper sides."""
    searches = work.searches
    lower_list = NO_SEARCH
    upper_list = NO_SEARCH
    next_search = work.tasks.first_search[task]
    while next_search >= 0:
        search = next_search
        next_search = searches.following[search]
        weight, has_upper_rows = _weight_under_pivot(work, search, arms)
        shortfall = searches.aim[search] - weight
        # Rounding must not send a search to a side where its window has no rows.
        goes_up = (shortfall > 0) & has_upper_rows
        twin_aim = shortfall + searches.slack[search]
        if (twin_aim > 0) & has_upper_rows & (not goes_up):
            twin = _start_twin(work, task, arms, search, twin_aim)
            searches.following[twin] = upper_list
            upper_list = twin
        _move(work, task, arms, search, goes_up)
        searches.aim[search] -= weight * goes_up
        searches.following[search] = upper_list if goes_up else lower_list
        upper_list = search if goes_up else upper_list
        lower_list = lower_list if goes_up else search
    return lower_list, upper_list


@strict
def _weight_under_pivot(work: Work, search: int, arms: int) -> tuple[float, bool]:
    """The weight of a search's lower rows, and whether it has any upper rows."""
    weight = 0.0
    has_upper_rows = False
    for arm in range(arms):
        stop = work.searches.stop[search, arm]
        weight += work.arms.lower_weight[stop]
        has_upper_rows |= work.arms.lower_stop[stop] < stop
    return weight, has_upper_rows


@strict
def _start_twin(work: Work, task: np.uint64, arms: int, search: int, aim: float) -> int:
    """Hand a search's greatest quantile to its twin, on the upper side. Gives the twin."""
    searches = work.searches
    twin = search + 1
    searches.aim[twin] = aim
    searches.slack[twin] = 0.0
    searches.slack[search] = 0.0
    for arm in range(arms):
        searches.stop[twin, arm] = searches.stop[search, arm]
    _move(work, task, arms, twin, True)
    return twin


@strict
def _move(work: Work, task: np.uint64, arms: int, search: int, goes_up: bool) -> None:
    """After a split, find where a search's rows stop on its side of the pivot."""
    for arm in range(arms):
        stop = work.searches.stop[search, arm]
        lower_stop = work.arms.lower_stop[stop]
        middle = work.arms.lower_stop[work.tasks.stop[task, arm]]
        upper_stop = middle + (stop - lower_stop)
        work.searches.stop[search, arm] = upper_stop if goes_up else lower_stop


@strict
def _answer(searches: Searches, first_search: int, value: float, answers: Array) -> None:
    """End each search of a list with this value."""
    search = first_search
    while search >= 0:
        answers[search] = value
        search = searches.following[search]
