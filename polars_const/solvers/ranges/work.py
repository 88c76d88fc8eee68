"""What the kernel in `quantiles.py` keeps while it solves a bundle. Kernels allocate nothing."""

from typing import NamedTuple

import numpy as np

from polars_const.groups.columns import Array, ByRow
from polars_const.solvers.ranges.arms import Arms, room_for_arms
from polars_const.support.jit import frozen

NO_SEARCH = -1  # the end of a list of searches
SMALL_TASK = 16  # rows; to sort so few is quicker than to split them again and again


class Searches(NamedTuple):
    """The searches of one bundle. That of its window k is number 2k, and its twin is 2k + 1.

    Attributes:
        aim: The weight that the search has still to reach, among the rows of its task.
        slack: How much more weight the greatest quantile needs; 0 once there is a twin.
        stop: As [search, arm], the place where the search's rows stop.
        following: The next search of the same task.
    """

    aim: Array
    slack: Array
    stop: Array
    following: Array


class Tasks(NamedTuple):
    """A stack of tasks. A task is a list of searches, and the rows that their answers are among.

    Attributes:
        first_search: The head of the task's list.
        start: As [task, arm], the task's rows are at the places from `start` up to `stop`.
        floor: None of its rows is less than this value.
    """

    first_search: Array
    start: Array
    stop: Array
    floor: Array


class SortedRows(NamedTuple):
    """The rows of a small task in the order of their y, each with its arm and its place there.

    Attributes:
        unsorted_y: Their y in the order of their places, and then infinity.
    """

    y: Array
    weight: Array
    arm: Array
    place: Array
    unsorted_y: Array


class Work(NamedTuple):
    """The room in which one thread solves one bundle after another."""

    arms: Arms
    searches: Searches
    tasks: Tasks
    sorted_rows: SortedRows


def room_for(y: ByRow, w: ByRow | None, *, rows: int, windows: int, parts: int) -> Work:
    """Room for any bundle of up to this many rows and windows."""
    most_arms = 2 * parts
    most_searches = 2 * windows
    most_tasks = most_searches + 1  # each has a search; only the first few are ever touched
    arms = room_for_arms(frozen(y), frozen(w), places=rows + most_arms)
    searches = Searches(
        aim=np.empty(most_searches),
        slack=np.empty(most_searches),
        stop=np.empty((most_searches, most_arms), np.uint32),
        following=np.empty(most_searches, np.int64),
    )
    tasks = Tasks(
        first_search=np.empty(most_tasks, np.int64),
        start=np.empty((most_tasks, most_arms), np.uint32),
        stop=np.empty((most_tasks, most_arms), np.uint32),
        floor=np.empty(most_tasks),
    )
    return Work(arms=arms, searches=searches, tasks=tasks, sorted_rows=_room_for_sorted_rows())


def _room_for_sorted_rows() -> SortedRows:
    return SortedRows(
        y=np.empty(SMALL_TASK),
        weight=np.empty(SMALL_TASK),
        arm=np.empty(SMALL_TASK, np.uint32),
        place=np.empty(SMALL_TASK, np.uint32),
        unsorted_y=np.empty(SMALL_TASK),
    )
