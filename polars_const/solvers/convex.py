"""The solver for a user's own convex loss: a golden-section search on all groups together."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polars_const.groups.columns import Array
from polars_const.groups.grouped import Grouped
from polars_const.groups.runs import Runs
from polars_const.solvers.rules import broken
from polars_const.solvers.solver import RowLoss, Solver, between

# From a constant for each group, and a mask of groups, to the mean loss of each masked group.
Objective = Callable[[Array, Array], Array]

GOLDEN = (3 - 5**0.5) / 2
LEVEL = 2e-15  # losses this close, in proportion, are equal
DOUBLINGS = 600  # of the bracket, in search of a minimum outside the data


@dataclass(frozen=True)
class GoldenSection(Solver):
    """Minimises the mean of a row loss, from its values alone."""

    row: RowLoss
    calls_polars = True

    def interval(self, groups: Grouped) -> tuple[Array, Array]:
        objective = _objective(self.row, groups.in_runs())
        points, values = _bracket(objective, *groups.span)
        ends = points[[0, 2]]
        _narrow(objective, points, values)
        c = _flat_midpoint(objective, points[1], values[1], ends)
        return c, c


def _objective(row: RowLoss, groups: Runs) -> Objective:
    def objective(c: Array, wanted: Array) -> Array:
        # Leaving groups out costs a copy, so it waits until most have finished.
        most = 2 * groups.sizes[wanted].sum() > len(groups.y)
        some = groups if most else groups.only(wanted)
        values = np.full(len(groups), np.nan)
        if len(some):
            values[wanted | most] = some.mean(row, some.y, some.spread(c if most else c[wanted]))
        return np.where(np.isnan(values), np.inf, values)  # outside the loss's domain

    return objective


def _bracket(objective: Objective, low: Array, high: Array) -> tuple[Array, Array]:
    """Three rising points with the least loss in the middle, and their losses: [point, group]."""
    pad = np.where(low < high, 0, np.where(low == 0, 1, np.abs(low) / 2))
    points = np.array([low - pad, between(low, high), high + pad])
    values = np.array([objective(c, np.ones(len(low), bool)) for c in points])
    if (undefined := np.isinf(values).all(axis=0)).any():
        rule = "the loss must be finite somewhere between the least and greatest y"
        raise broken("convex", rule, f"none in [{low[undefined][0]}, {high[undefined][0]}]")
    for _ in range(DOUBLINGS):
        left = values[0] < values[1]
        right = ~left & (values[2] < values[1])
        if not (moving := left | right).any() and np.isfinite(values[1]).all():
            return points, values
        width = points[2] - points[0]
        new = np.where(left, points[0] - width, points[2] + width)
        for old, added in ((points, new), (values, objective(new, moving | ~moving.any()))):
            old[:] = np.where(left, [added, *old[:2]], np.where(right, [*old[1:], added], old))
    raise broken("convex", "the loss must have a minimum", "one that falls without end")


def _narrow(objective: Objective, points: Array, values: Array) -> None:
    """Shrink each bracket in place until its loss is level, which by convexity is the minimum."""
    floor = 1e-22 * (points[2] - points[0])  # a loss that reaches 0 at c = 0 is never level
    columns = np.arange(points.shape[1])
    while True:
        low, middle, high = points
        far = np.where(high - middle > middle - low, 2, 0)
        new = middle + GOLDEN * (points[far, columns] - middle)
        level = values.max(axis=0) - values[1] <= LEVEL * np.abs(values[1])
        moving = ~level & (high - low > floor) & (new != middle)
        if not moving.any():
            return
        value = objective(new, moving)
        better, worse = moving & (value < values[1]), moving & (value >= values[1])
        for old, added in ((points, new), (values, value)):
            old[2 - far[better], better] = old[1, better]
            old[1, better] = added[better]
            old[far[worse], worse] = added[worse]


def _flat_midpoint(objective: Objective, c: Array, least: Array, ends: Array) -> Array:
    """Each group's c or, if the loss stays `least` beside it, the middle of that flat stretch.

    `ends[low or high, group]` bound the stretch.
    """
    ceiling, everywhere = least + LEVEL * np.abs(least), np.ones(len(c), bool)
    step = 1e-6 * (ends[1] - ends[0])
    flat = np.minimum(objective(c - step, everywhere), objective(c + step, everywhere)) <= ceiling
    if not flat.any():
        return c
    edges = []
    for outside in ends:
        inside = c
        for _ in range(52):
            trial = inside / 2 + outside / 2
            level = objective(trial, flat) <= ceiling
            inside, outside = np.where(level, trial, inside), np.where(level, outside, trial)
        edges.append(inside)
    return np.where(flat, between(edges[0], edges[1]), c)
