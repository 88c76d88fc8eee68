"""One bracketed Newton search for every smooth loss, run on all groups together.

Each row pulls the constant c toward itself, with minus the derivative of its loss. The best c is
where a group's pulls sum to 0. A group is open until the search has found that point.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np

from polars_const.groups.columns import Array, Column
from polars_const.groups.grouped import Grouped
from polars_const.groups.runs import Runs
from polars_const.solvers.solver import Solver, between
from polars_const.support.jit import frozen, kernel, strict

# A slope describes a loss at one row. It takes the residual r = x - c, the row's y, the least and
# greatest r of the group (`Ends`), and the loss's parameters. x is y, except in a search for an
# intercept. It gives `SlopeTerms`: the row's pull, the sum of the sizes of the terms in that pull,
# and the loss's second derivative. All three may share any positive factor.
Ends = tuple[float, float]
SlopeTerms = tuple[float, float, float]
Slope = Callable[..., SlopeTerms]

BALANCED = 1e-13  # net pull, as a share of all pulls, at which the search has converged
STEP_LIMIT = 500


@dataclass(frozen=True)
class Smooth(Solver):
    """The constant at which the pulls of a convex loss of y - c balance.

    Attributes:
        start: The solver of the loss that this one most resembles, which gives the first guess.
        linear_from: The residual beyond which the loss is exactly that of `start`, the median.
    """

    slope: Slope
    parameters: tuple[float, ...]
    start: Solver
    linear_from: float = math.inf

    def interval(self, groups: Grouped) -> tuple[Array, Array]:
        runs = groups.in_runs()
        lower, upper = self.start.interval(runs)
        c = search(runs, self.slope, self.parameters, runs.y, between(lower, upper), *runs.span)
        flat = upper - lower > 2 * self.linear_from  # no row is near, and the two sides balance
        if not flat.any():
            return c, c
        lower, upper = lower + self.linear_from, upper - self.linear_from
        return np.where(flat, lower, c), np.where(flat, upper, c)


@cache
def _summer(slope: Slope) -> Callable[..., None]:
    """The kernel that writes `sums[term, j]`: each `SlopeTerms`, summed over the jth open group."""

    def add_up(
        offsets: Array, x: Array, y: Array, w: Array, parameters: tuple[float, ...],
        open_groups: Array, c: Array, low: Array, high: Array, sums: Array,
    ) -> None:  # fmt: skip
        weighted = len(w) > 0
        for j, g in enumerate(open_groups):
            pull = size = curve = 0.0
            centre = c[g]
            ends = low[g] - centre, high[g] - centre
            for i in range(np.uint64(offsets[g]), np.uint64(offsets[g + 1])):
                row_pull, row_size, row_curve = slope(x[i] - centre, y[i], ends, *parameters)
                weight = w[i] if weighted else 1.0
                pull += weight * row_pull
                size += weight * row_size
                curve += weight * row_curve
            sums[0, j], sums[1, j], sums[2, j] = pull, size, curve

    return kernel(add_up)


def search(
    groups: Runs, slope: Slope, parameters: tuple[float, ...], x: Column,
    start: Array, low: Array, high: Array,
) -> Array:  # fmt: skip
    """For each group, the c between its `low` and `high` at which the pulls of x - c balance."""
    add_up, bracket = _summer(slope), (frozen(low), frozen(high))
    c, open_groups = np.clip(start, low, high), np.flatnonzero(low < high)
    state = np.full((len(groups), 6), np.inf)
    state[:, 0], state[:, 1] = np.nextafter(low, -np.inf), np.nextafter(high, np.inf)

    def add_piece(offsets: Array, *columns: Array | None) -> Array:
        sums = np.empty((3, len(open_groups)))
        add_up(frozen(offsets), *map(frozen, columns), parameters, open_groups, c, *bracket, sums)
        return sums

    for step in range(STEP_LIMIT):
        if not len(open_groups):
            return c
        sums = reduce(np.add, groups.in_pieces(add_piece, x, groups.y, groups.w))
        if not np.isfinite(sums[:2]).all():
            raise ValueError("the search for the best constant overflowed; rescale y")
        open_groups = open_groups[: _advance(open_groups, sums, state, c, step)]
    raise ValueError(f"the search for the best constant did not converge in {STEP_LIMIT} steps")


@kernel
def _advance(open_groups: Array, sums: Array, state: Array, c: Array, step: int) -> int:
    """Take one step for each open group. Move those still open to the front, and count them.

    The step is Newton's, or a bisection where that would leave the bracket or is not shrinking.
    `state[group]` holds the bracket's two ends, the net pull at each, and the last two steps.
    """
    still = 0
    for j, g in enumerate(open_groups):
        pull, size, curve = sums[0, j], sums[1, j], sums[2, j]
        if abs(pull) <= BALANCED * size:
            continue
        end = 0 if pull > 0 else 1
        state[g, end], state[g, 2 + end] = c[g], abs(pull)
        low, high = state[g, 0], state[g, 1]
        new = c[g] + pull / curve
        if new == c[g]:
            new = np.nextafter(new, math.copysign(np.inf, pull))
        overdue = step > 20 and step % 2 == 0
        if overdue or not (low < new < high and abs(new - c[g]) <= 0.75 * state[g, 5]):
            new = _middle(low, high, overdue)
        if low < new < high:
            state[g, 4], state[g, 5] = abs(new - c[g]), state[g, 4]
            c[g], open_groups[still] = new, g
            still += 1
        else:  # no float is left between the ends
            c[g] = low if state[g, 2] < state[g, 3] else high
    return still


@strict
def _middle(low: float, high: float, by_magnitude: bool) -> float:
    """The midpoint of a bracket, or `by_magnitude` its geometric mean.

    Taking that now and then bounds the number of steps, however near 0 the root lies.
    """
    middle = low / 2 + high / 2
    if not by_magnitude:
        return middle
    if low < 0 < high:
        return 0.0
    geometric = math.sqrt(max(abs(low), 5e-324)) * math.sqrt(max(abs(high), 5e-324))
    geometric = math.copysign(geometric, middle)
    return geometric if low < geometric < high else middle
