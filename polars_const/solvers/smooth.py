"""One bracketed Newton search for every smooth loss, run on all groups together.

Each row pulls the constant toward itself, with minus the derivative of its loss. The best constant
is where a group's pulls sum to 0. A group is open until the search has found that point.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from typing import TypeAlias

import numpy as np

from polars_const.groups.columns import Array, ByGroup, ByRow, Column, Offsets
from polars_const.groups.grouped import Grouped
from polars_const.groups.runs import Runs
from polars_const.solvers.solver import Solver, between
from polars_const.support.jit import frozen, kernel, strict

# The least and the greatest residual of a group.
Ends: TypeAlias = tuple[float, float]

# One row's pull, the sum of the sizes of the terms that make up that pull, and the loss's second
# derivative. All three may share any positive factor.
SlopeTerms: TypeAlias = tuple[float, float, float]

# Describes a loss at one row. It takes the row's residual, the row's y, the group's `Ends` and then
# the loss's parameters. The residual is the row's position less the constant, and the position is
# y, except in a search for an intercept.
Slope: TypeAlias = Callable[..., SlopeTerms]

BALANCED = 1e-13  # net pull, as a share of all pulls, at which the search has converged
STEP_LIMIT = 500  # far more than the bisections that could close any bracket of doubles
PATIENCE = 20  # steps; a search that takes more then bisects by magnitude at every other step
SHRINKAGE = 0.75  # Newton's step is trusted if it is at most this share of the step before last
TINIEST = 5e-324  # the least positive double

# The rows of `sums[term, open group]`: each of the `SlopeTerms`, summed over a group.
PULL = 0
SIZE = 1
CURVATURE = 2
TERMS = 3

# The fields of `state[group, field]`.
LOW = 0  # the best constant lies above this one
HIGH = 1  # and below this one
PULL_AT_LOW = 2  # the size of the net pull at LOW
PULL_AT_HIGH = 3
LAST_STEP = 4  # its length
STEP_BEFORE_LAST = 5
FIELDS = 6


@dataclass(frozen=True)
class Smooth(Solver):
    """The constant at which the pulls of a convex loss of the residual balance.

    Attributes:
        slope: Describes the loss at one row.
        parameters: The last arguments of `slope`.
        start: The solver of the loss that this one most resembles, which gives the first guess.
        linear_from: The residual beyond which the loss is exactly that of `start`, the median.
    """

    slope: Slope
    parameters: tuple[float, ...]
    start: Solver
    linear_from: float = math.inf

    def interval(self, groups: Grouped) -> tuple[ByGroup, ByGroup]:
        runs = groups.in_runs()
        lower_guess, upper_guess = self.start.interval(runs)
        least_y, greatest_y = runs.span
        best = search(
            runs,
            self.slope,
            parameters=self.parameters,
            positions=runs.y,
            start=between(lower_guess, upper_guess),
            low=least_y,
            high=greatest_y,
        )
        # Between two medians that are far apart, no row is near and the two sides balance.
        is_flat = upper_guess - lower_guess > 2 * self.linear_from
        if not is_flat.any():
            return best, best
        lower = np.where(is_flat, lower_guess + self.linear_from, best)
        upper = np.where(is_flat, upper_guess - self.linear_from, best)
        return lower, upper


def search(
    groups: Runs,
    slope: Slope,
    *,
    parameters: tuple[float, ...],
    positions: Column,
    start: ByGroup,
    low: ByGroup,
    high: ByGroup,
) -> ByGroup:
    """For each group, the constant between its `low` and `high` at which its rows' pulls balance.

    A row's residual is its position less the constant. The search begins at `start`.
    """
    sum_slopes = _summing_kernel(slope)
    bounds = frozen(low), frozen(high)
    constants = np.clip(start, low, high)
    open_groups = np.flatnonzero(low < high)
    # The bracket excludes its ends, so it starts just outside `low` and `high`.
    state = np.full((len(groups), FIELDS), np.inf)
    state[:, LOW] = np.nextafter(low, -np.inf)
    state[:, HIGH] = np.nextafter(high, np.inf)

    def sum_piece(offsets: Offsets, positions: ByRow, y: ByRow, w: ByRow | None) -> Array:
        sums = np.empty((TERMS, len(open_groups)))
        rows = frozen(positions), frozen(y), frozen(w)
        sum_slopes(frozen(offsets), rows, parameters, open_groups, constants, bounds, sums)
        return sums

    for step in range(STEP_LIMIT):
        if not len(open_groups):
            return constants
        sums = reduce(np.add, groups.in_pieces(sum_piece, positions, groups.y, groups.w))
        if not np.isfinite(sums[[PULL, SIZE]]).all():
            problem = "the search for the best constant overflowed, as y is too large"
            raise ValueError(f"{problem}; divide y by a power of ten")
        still_open = _advance(open_groups, sums, state, constants, step)
        open_groups = open_groups[:still_open]
    raise ValueError(f"the search for the best constant did not converge in {STEP_LIMIT} steps")


@cache
def _summing_kernel(slope: Slope) -> Callable[..., None]:
    """The kernel that writes `sums[term, open group]` for this slope."""

    def sum_slopes(  # noqa: PLR0917
        offsets: Offsets,
        rows: tuple[ByRow, ByRow, ByRow],
        parameters: tuple[float, ...],
        open_groups: Array,
        constants: ByGroup,
        bounds: tuple[ByGroup, ByGroup],
        sums: Array,
    ) -> None:
        positions, y, w = rows
        low, high = bounds
        weighted = len(w) > 0
        for place, group in enumerate(open_groups):
            constant = constants[group]
            ends = low[group] - constant, high[group] - constant
            pull = size = curvature = 0.0
            for row in range(np.uint64(offsets[group]), np.uint64(offsets[group + 1])):
                residual = positions[row] - constant
                row_pull, row_size, row_curvature = slope(residual, y[row], ends, *parameters)
                weight = w[row] if weighted else 1.0
                pull += weight * row_pull
                size += weight * row_size
                curvature += weight * row_curvature
            sums[PULL, place] = pull
            sums[SIZE, place] = size
            sums[CURVATURE, place] = curvature

    return kernel(sum_slopes)


@kernel
def _advance(open_groups: Array, sums: Array, state: Array, constants: ByGroup, step: int) -> int:
    """Take one step for each open group. Move the groups still open to the front, and count them.

    The step is Newton's, or a bisection where Newton's would leave the bracket or is not shrinking.
    """
    overdue = step > PATIENCE and step % 2 == 0
    still_open = 0
    for place, group in enumerate(open_groups):
        pull = sums[PULL, place]
        if abs(pull) <= BALANCED * sums[SIZE, place]:
            continue

        constant = constants[group]
        if pull > 0:
            state[group, LOW] = constant
            state[group, PULL_AT_LOW] = abs(pull)
        else:
            state[group, HIGH] = constant
            state[group, PULL_AT_HIGH] = abs(pull)
        low = state[group, LOW]
        high = state[group, HIGH]

        new = constant + pull / sums[CURVATURE, place]
        if new == constant:
            new = np.nextafter(new, math.copysign(np.inf, pull))
        shrinks = abs(new - constant) <= SHRINKAGE * state[group, STEP_BEFORE_LAST]
        if overdue or not (low < new < high and shrinks):
            new = _middle(low, high, overdue)

        if low < new < high:
            state[group, STEP_BEFORE_LAST] = state[group, LAST_STEP]
            state[group, LAST_STEP] = abs(new - constant)
            constants[group] = new
            open_groups[still_open] = group
            still_open += 1
        else:  # no float is left between the ends
            low_is_nearer = state[group, PULL_AT_LOW] < state[group, PULL_AT_HIGH]
            constants[group] = low if low_is_nearer else high
    return still_open


@strict
def _middle(low: float, high: float, by_magnitude: bool) -> float:
    """The midpoint of a bracket or, `by_magnitude`, its geometric mean.

    Taking the geometric mean now and then bounds the number of steps, however near 0 the root lies.
    """
    middle = low / 2 + high / 2
    if not by_magnitude:
        return middle
    if low < 0 < high:
        return 0.0
    root_of_low = math.sqrt(max(abs(low), TINIEST))
    root_of_high = math.sqrt(max(abs(high), TINIEST))
    geometric = math.copysign(root_of_low * root_of_high, middle)
    return geometric if low < geometric < high else middle
