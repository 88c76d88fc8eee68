"""One bracketed Newton search for every smooth loss, run on all groups together."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from polars_const.solvers.elementary import exp, log
from polars_const.solvers.formulas import Parameters
from polars_const.solvers.groups import Array, Groups
from polars_const.solvers.jit import frozen, kernel, strict

# A slope takes r = x - c, the row's y, the parameters, and the group's largest tilted residual.
# It gives the row's pull on c (minus the loss's derivative), the size of the terms in that pull,
# and the loss's second derivative; all three may share any positive factor.
Slope = Callable[[float, float, Parameters, float], tuple[float, float, float]]

BALANCED = 1e-13  # net pull, as a share of all pulls, at which the search has converged
STEP_LIMIT = 500


@strict
def _tilt(r: float, q: float) -> float:
    return 1.0 if q == 0 else q if r > 0 else 1 - q


@strict
def expectile(r: float, y: float, k: Parameters, reach: float) -> tuple[float, float, float]:
    tilt = _tilt(r, k.q)
    return tilt * r, tilt * abs(r), tilt


@strict
def huber(r: float, y: float, k: Parameters, reach: float) -> tuple[float, float, float]:
    size = min(abs(r), k.delta)
    return math.copysign(size, r), size, 1.0 if abs(r) <= k.delta else 0.0


@strict
def pseudo_huber(r: float, y: float, k: Parameters, reach: float) -> tuple[float, float, float]:
    size = min(abs(r), 1e100 * k.delta)  # keeps the square finite
    damping = 1 / math.sqrt(1 + (size / k.delta) ** 2)
    return math.copysign(size * damping, r), size * damping, damping**3


@strict
def fair(r: float, y: float, k: Parameters, reach: float) -> tuple[float, float, float]:
    damping = k.delta / (k.delta + abs(r))
    return r * damping, abs(r) * damping, damping**2


@strict
def log_cosh(r: float, y: float, k: Parameters, reach: float) -> tuple[float, float, float]:
    fall = exp(-2 * abs(r))[1]
    size = -fall / (2 + fall)  # tanh |r|
    return math.copysign(size, r), size, 1 - size**2


@strict
def lp(r: float, y: float, k: Parameters, reach: float) -> tuple[float, float, float]:
    tilt = _tilt(r, k.q)
    share = min(tilt * abs(r) / reach, 1.0)  # so no power overflows
    size = tilt * exp((k.p - 1) * log(share))[0]
    return (math.copysign(size, r), size, (k.p - 1) * size / abs(r)) if r else (0.0, 0.0, 0.0)


@strict
def logistic(r: float, y: float, k: Parameters, reach: float) -> tuple[float, float, float]:
    """Log loss, where x is minus the offset and so -r is the raw prediction."""
    odds = exp(-abs(r))[0]
    likely, unlikely = 1 / (1 + odds), odds / (1 + odds)
    up = y * (likely if r > 0 else unlikely)
    down = (1 - y) * (unlikely if r > 0 else likely)
    return up - down, up + down, likely * unlikely


@cache
def _summer(slope: Slope) -> Callable[..., None]:
    """The kernel that adds up one slope over each open group."""

    def add_up(
        offsets: Array, x: Array, y: Array, w: Array, k: Parameters,
        open_groups: Array, c: Array, reach: Array, sums: Array,
    ) -> None:  # fmt: skip
        weighted = len(w) > 0
        for j, g in enumerate(open_groups):
            pull = size = curve = 0.0
            centre, largest = c[j], reach[j]
            for i in range(np.uint64(offsets[g]), np.uint64(offsets[g + 1])):
                row_pull, row_size, row_curve = slope(x[i] - centre, y[i], k, largest)
                weight = w[i] if weighted else 1.0
                pull += weight * row_pull
                size += weight * row_size
                curve += weight * row_curve
            sums[0, j], sums[1, j], sums[2, j] = pull, size, curve

    add_up.__qualname__ = f"add_up_{slope.__name__}"  # a cache file for each slope
    return kernel(add_up)


def search(
    groups: Groups, slope: Slope, k: Parameters, x: Array, start: Array, low: Array, high: Array
) -> Array:
    """The c in [low, high] at which each group's pulls balance."""
    add_up, count = _summer(slope), len(groups)
    c, open_groups = np.clip(start, low, high), np.flatnonzero(low < high)
    state = np.full((count, 6), np.inf)
    state[:, 0], state[:, 1] = np.nextafter(low, -np.inf), np.nextafter(high, np.inf)
    up, down = (k.q, 1 - k.q) if k.q else (1, 1)

    def add_piece(offsets: Array, *columns: Array | None) -> Array:
        sums = np.empty((3, len(open_groups)))
        add_up(frozen(offsets), *map(frozen, columns), k, open_groups, trial, reach, sums)
        return sums

    for step in range(STEP_LIMIT):
        if not len(open_groups):
            return c
        trial = reach = c[open_groups]
        if slope is lp:
            reach = np.maximum(up * (high[open_groups] - trial), down * (trial - low[open_groups]))
        first, *others = groups.in_pieces(add_piece, x, groups.y, groups.w)
        sums = sum(others, first)
        if not np.isfinite(sums[:2]).all():
            raise ValueError("the search for the best constant overflowed; rescale y")
        open_groups = open_groups[: _advance(open_groups, sums, state, c, step)]
    raise ValueError(f"the search for the best constant did not converge in {STEP_LIMIT} steps")


@kernel
def _advance(open_groups: Array, sums: Array, state: Array, c: Array, step: int) -> int:
    """Move each open group's c, move those still open to the front, and count them.

    A row of `state` holds the bracket's ends, the net pull at each, and the last two moves.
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
    """Halving the exponents now and then bounds the steps, however near 0 the root lies."""
    middle = low / 2 + high / 2
    if not by_magnitude:
        return middle
    if low < 0 < high:
        return 0.0
    geometric = math.sqrt(max(abs(low), 5e-324)) * math.sqrt(max(abs(high), 5e-324))
    geometric = math.copysign(geometric, middle)
    return geometric if low < geometric < high else middle
