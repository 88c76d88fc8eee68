"""The last step of the kernel in `quantiles.py`: sort a task's few rows, and read its answers."""

import numpy as np

from polars_const.groups.columns import Array
from polars_const.solvers.ranges.arms import weight_of
from polars_const.solvers.ranges.work import Work
from polars_const.support.jit import strict


@strict
def finish_small_task(work: Work, task: np.uint64, arms: int, answers: Array) -> None:
    """Write the answer of each of the task's searches, and of the twins that they stand for."""
    searches = work.searches
    size = _sort_rows(work, task, arms)
    search = work.tasks.first_search[task]
    while search >= 0:
        least, greatest = _quantiles(work, search, size)
        answers[search] = least
        if searches.slack[search] > 0:
            answers[search + 1] = greatest
        search = searches.following[search]


@strict
def _quantiles(work: Work, search: int, size: int) -> tuple[float, float]:
    """For each of a search's two aims, the last of its rows that has less weight before it."""
    rows = work.sorted_rows
    least_aim = work.searches.aim[search]
    greatest_aim = least_aim + work.searches.slack[search]
    weight_before = 0.0
    least = 0
    greatest = 0
    for rank in range(size):
        is_held = rows.place[rank] < work.searches.stop[search, rows.arm[rank]]
        least = max(least, rank * (is_held & (weight_before < least_aim)))
        greatest = max(greatest, rank * (is_held & (weight_before < greatest_aim)))
        weight_before += rows.weight[rank] * is_held
    return rows.y[least], rows.y[greatest]


@strict
def _sort_rows(work: Work, task: np.uint64, arms: int) -> int:
    """Fill `work.sorted_rows` with the task's rows, and give their number."""
    rows = work.sorted_rows
    starts = work.tasks.start[task]
    stops = work.tasks.stop[task]
    for number in range(len(rows.unsorted_y)):
        rows.unsorted_y[number] = np.inf
    size = 0
    for arm in range(arms):
        for place in range(starts[arm], stops[arm]):
            rows.unsorted_y[size] = work.arms.y[work.arms.row[place]]
            size += 1
    number = 0
    for arm in range(arms):
        for place in range(starts[arm], stops[arm]):
            rank = _rank(rows.unsorted_y, number)
            rows.y[rank] = rows.unsorted_y[number]
            rows.weight[rank] = weight_of(work.arms, work.arms.row[place])
            rows.arm[rank] = arm
            rows.place[rank] = place
            number += 1
    return size


@strict
def _rank(values: Array, number: int) -> np.uint64:
    """Where one of the values goes in a stable sort. Comparing it with all of them vectorises."""
    value = values[number]
    rank = 0
    for other in range(len(values)):
        is_earlier_tie = (values[other] == value) & (other < number)
        rank += (values[other] < value) | is_earlier_tie
    return np.uint64(rank)
