"""How far a skill could be off by chance: the one interval of reports, verdicts and charts.

It works on the log of the ratio of two scores. Each unit (a row, a cluster or a period) has a share
a of the model's loss and b of the baseline's, and moves that log by u = (a - b) / (1 - h). The
leverage h = (a + b) / 2 allows for a unit that holds much of the loss. Σu² is the variance, Σu⁴
says how few units it rests on, and Σu³ which side has the long tail.
"""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from polars_const.groups.columns import Array, Column, pieces_by_thread
from polars_const.support.jit import frozen, kernel, strict
from polars_const.support.threads import in_threads

CONFIDENCE = 0.95


class Moves(NamedTuple):
    """For each segment, its number of units, and sums over them of (a - b)², u², u³ and u⁴.

    `lagged` is the sum of each u times that of the unit before, where the units are `in_order`.
    """

    units: Array
    gaps: Array
    squares: Array
    cubes: Array
    fourths: Array
    lagged: Array

    @staticmethod
    def of(segment: Column, a: Column, b: Column, scale: Array, in_order: bool) -> "Moves":
        """From each unit's segment and losses. Times its segment's `scale`, a loss is a share."""

        def add(parts: list[slice]) -> Array:
            sums = np.zeros((len(scale), len(Moves._fields)))
            for units in parts:
                where, ours, theirs = (frozen(x[units]) for x in (segment, a, b))
                _add_moves(where, ours, theirs, frozen(scale), sums)
            return sums

        sums = np.sum(in_threads(add, pieces_by_thread(len(segment), len(scale))), axis=0).T
        if in_order:
            own = segment[:]
            with np.errstate(all="ignore"):
                u = _move(a[:] * scale[own], b[:] * scale[own])
                products = np.where(np.diff(own), 0, u[1:] * u[:-1])
                sums[-1] = np.bincount(own[1:], products, len(scale))
        return Moves(*sums)


@kernel
def _add_moves(segment: Array, a: Array, b: Array, scale: Array, sums: Array) -> None:
    """Add each unit to its segment's row of `sums`, whose columns are the fields of `Moves`.

    Neighbours in one segment are summed in a loop of their own, which can be vectorised.
    """
    start = end = 0
    while end < len(segment):
        while end < len(segment) and segment[np.uint64(end)] == segment[np.uint64(start)]:
            end += 1
        row, factor = sums[segment[start]], scale[segment[start]]
        gaps = squares = cubes = fourths = 0.0
        for i in range(np.uint64(start), np.uint64(end)):
            gap, u = a[i] * factor - b[i] * factor, _move(a[i] * factor, b[i] * factor)
            gaps, squares = gaps + gap * gap, squares + u * u
            cubes, fourths = cubes + u * u * u, fourths + u * u * u * u
        for column, total in enumerate((float(end - start), gaps, squares, cubes, fourths)):
            row[column] += total
        start = end


@strict
def _move(a: Any, b: Any) -> Any:
    """The u of shares a and b, or of arrays of them. It is NaN if a unit holds all the loss."""
    rest = 1 - (a + b) / 2
    return (a - b) * (rest > 1e-9) / (rest * (rest > 1e-9))  # 0 / 0, with no branch to slow a loop


class Noise(NamedTuple):
    """For each segment, what gives its interval at any level. These are columns of a report.

    Attributes:
        log_se: The standard error of log(1 - skill).
        degrees: The degrees of freedom of Student's t.
        skew: That of log(1 - skill): above 0 if the model could be much worse than it looks.
    """

    log_se: Array
    degrees: Array
    skew: Array

    @staticmethod
    def of(moves: Moves, power: float) -> "Noise":
        """Of independent units, under a score that is this norm of the row losses."""
        squares = np.where(moves.squares == 0, 1, moves.squares)
        kurtosis = np.maximum(moves.fourths / squares**2 - 1 / moves.units, 0)
        degrees = np.minimum(moves.units - 1, 2 / kurtosis)
        return Noise(np.sqrt(moves.squares) / power, degrees, moves.cubes / squares**1.5)

    @staticmethod
    def of_periods(moves: Moves, power: float) -> "Noise":
        """Of periods, each of which may carry on part of the move of the one before (AR(1))."""
        r = moves.lagged / np.where(moves.squares == 0, 1, moves.squares)
        r = np.clip(r + (1 + 3 * r) / moves.units, 0, 0.9)  # a short series understates it
        factor, (error, degrees, skew) = (1 + r) / (1 - r), Noise.of(moves, power)
        degrees = np.minimum(degrees, np.maximum(moves.units / factor - 1, 1.5))
        return Noise(error * np.sqrt(factor), degrees, skew)

    def widened(self, other: "Noise") -> "Noise":
        """With the least standard error at which its 95% interval holds the other's too."""
        ratios = other._reach(CONFIDENCE) / self._reach(CONFIDENCE)
        return self._replace(log_se=np.maximum(self.log_se, other.log_se * ratios.max(axis=0)))

    def bounds(self, skill: Array, confidence: float) -> tuple[Array, Array]:
        """The lower and the upper end of each skill's interval; NaN where the noise is."""
        with np.errstate(all="ignore"):
            reach = self._reach(confidence) * self.log_se
            # Past a factor of e the ratio grows in a line, or one error in a thousand rows would
            # put an almost perfect model in doubt.
            worse, better = np.exp(np.minimum(reach, 1)) * np.maximum(reach, 1)
            # A perfect model has no ratio. It won each of about degrees / 2 units: a sign test.
            perfect = 2 - ((1 - confidence) / 2) ** (-2 / self.degrees)
            return np.where(skill == 1, perfect, 1 - (1 - skill) * worse), 1 - (1 - skill) / better

    def _reach(self, confidence: float) -> Array:
        """How many standard errors the interval reaches toward a worse model, and a better one."""
        z = NormalDist().inv_cdf((1 + confidence) / 2)
        long_tail = (2 * z**2 + 1) / 6 * np.maximum([self.skew, -self.skew], 0)
        return np.asarray(student(z, self.degrees) + long_tail)


def student(z: float, degrees: Array) -> Array:
    """The point of Student's t that has the same tail as the normal's point z.

    This inverts the first terms of Hill's series (1970). It is good to five digits from 19 degrees
    of freedom on. With fewer than 5 it is a little too large: by 1% with 2, at 95%.

    >>> student(1.959964, np.array([19])).round(4)
    array([2.093])
    """
    a = degrees - 0.5
    second = (4 * z**6 + 63 * z**4 + 360 * z**2 + 945) / (10 * (z**2 + 3))
    w = z - (z**3 + 3 * z) / (48 * a**2 + second)
    return np.asarray(np.sqrt(degrees * np.expm1(w**2 / a)))
