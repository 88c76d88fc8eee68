"""Test whether the rows of a cell pull one way by more than chance allows.

A row's pull is its weight times the slope of its loss. Where a model is right, the pulls of a cell
sum to about 0. That sum must pass two tests. The first measures it against the noise of all rows,
which a cell cannot understate by luck. The second measures it against the cell's own noise, which
catches a cell that is merely noisier than the rest, or that holds one wild row.

A unit is what the tests take as one observation: a row, or the rows of one cluster in one cell.
"""

from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from polars_const.catalogue.slopes import Kinked
from polars_const.groups.codes import pairs
from polars_const.groups.columns import Array, ByGroup, ByRow, looked_up
from polars_const.groups.keys import Keys
from polars_const.segments.corrections import Predictions
from polars_const.segments.factors import MIN_ROWS, Numbering
from polars_const.support.jit import frozen, kernel
from polars_const.support.threads import cached_property

ROUNDING = 1e-13  # of the largest target or prediction; a row that is off by less is not off
MAX_RELIEF = 1 / 3  # of a bound; the allowance for skew is a first approximation, and no more
FEW_TIES = 2  # any quantile lies on a row or two, which cannot sway a test

# What the quick pass adds up for each cell. The fields lie side by side, so that a cell is read
# at once, and a row's are single floats, which halves the memory that each pass reads.
FIELDS = "rows", "pull", "variance", "mass"
TERMS = np.dtype([(name, np.float32) for name in FIELDS])
SUMS = np.dtype([(name, np.float64) for name in FIELDS])


class Members(NamedTuple):
    """The numbers of some rows, and for each of them its cell, among so many `cells`."""

    rows: ByRow
    cell: ByRow
    cells: int

    def some_row(self) -> ByGroup:
        """The number of one row of each cell."""
        found = np.empty(self.cells, np.intp)
        found[self.cell] = self.rows
        return found


@dataclass(frozen=True, kw_only=True)
class Suspects:
    """The cells of one combination that stand out from the noise of single rows, best first.

    Attributes:
        numbers: Each cell's number, in its combination's `Numbering`.
        merit: The root of what its correction would gain beyond chance, by a quadratic estimate.
        ceiling: The greatest merit that any cell would have, if there were no noise.
        critical: How many standard errors a cell of this combination must be off.
    """

    numbers: ByGroup
    merit: ByGroup
    ceiling: float
    critical: float

    def members(self, numbering: Numbering) -> Members:
        """The rows of the suspects."""
        count = len(self.numbers)
        place = np.full(numbering.count, count, np.uint32)
        place[self.numbers] = np.arange(count)
        cell = looked_up(place, numbering.of_rows())[:]
        rows = np.flatnonzero(cell < count)
        return Members(rows=rows, cell=cell[rows].astype(np.intp), cells=count)


class Evidence:
    """The pulls of all rows, and how noisy they are.

    Args:
        pull: The slope of each row's loss.
        expected: The variance that the loss expects of each slope, up to a common factor.
        direction: 1 or -1 to test only for pulls of that sign, and 0 to test for both.
    """

    def __init__(
        self,
        pull: ByRow,
        *,
        weight: ByRow,
        expected: ByRow,
        clusters: Keys | None,
        direction: int = 0,
    ) -> None:
        self._direction = direction
        self._clusters = clusters
        self._pull = weight * pull
        self._unit = np.abs(self._pull).max() or 1.0
        self._pull /= self._unit  # so that no cube overflows
        self._mass = weight * expected  # how much a row counts when its cell is corrected
        deviation = self._pull - self._mass * (self._pull.sum() / self._mass.sum())
        squares = deviation * deviation
        self._variance = weight * self._mass
        self._variance *= squares.sum() / self._variance.sum()
        # If a weight is an exposure, the variance of a row's pull grows only as fast as its mass.
        self._variance_per_mass = squares.sum() / self._mass.sum()
        self._weight = weight
        self._skew_per_weight = (squares * deviation).sum() / (weight * self._variance).sum()
        self._correlation = self._within_clusters(deviation)

    @cached_property
    def _terms(self) -> ByRow:
        terms = np.empty(len(self._pull), TERMS)
        terms["rows"] = 1
        terms["pull"] = self._pull
        terms["variance"] = self._variance
        terms["mass"] = self._mass
        return terms

    def _within_clusters(self, deviation: ByRow) -> float:
        """The correlation between the pulls of two rows of one cluster."""
        if self._clusters is None:
            return 0.0
        pull = np.bincount(self._clusters.codes, deviation)
        spread = np.bincount(self._clusters.codes, np.sqrt(self._variance))
        of_single_rows = self._variance.sum()
        if_identical = np.square(spread).sum() - of_single_rows
        if not if_identical > 0:
            return 0.0
        return float(np.clip((np.square(pull).sum() - of_single_rows) / if_identical, 0, 1))

    def screen(self, numbering: Numbering, chance: float) -> Suspects | None:
        """The cells that may be off, from one quick pass. None if no cell has a size to be tested.

        `chance` is how often any cell of the combination may pass when the model is right.
        """
        sums = np.zeros(numbering.count, SUMS)
        padding = 3 - len(numbering.digits)
        digits = tuple(map(frozen, numbering.digits + numbering.digits[:1] * padding))
        strides = numbering.strides + (0,) * padding
        _add_up(digits, strides, _as_table(self._terms), _as_table(sums))
        # A cell is compared with the other rows, so both must be many enough.
        fewer_rows = np.minimum(sums["rows"], len(self._pull) - sums["rows"])
        numbers = np.flatnonzero(fewer_rows >= MIN_ROWS)
        if not len(numbers):
            return None
        critical = -NormalDist().inv_cdf(chance / len(numbers) / 2)
        cells = sums[numbers]
        beyond_chance = np.maximum(cells["pull"] ** 2 - critical**2 * cells["variance"], 0)
        merit = self._unit * np.sqrt(beyond_chance / cells["mass"])
        without_noise = np.abs(cells["pull"]) / np.sqrt(cells["mass"])
        ceiling = self._unit * np.fmax.reduce(without_noise, initial=0)
        order = np.flatnonzero((merit > 0) & (cells["pull"] * self._direction >= 0))
        order = order[np.argsort(-merit[order], kind="stable")]
        return Suspects(
            numbers=numbers[order], merit=merit[order], ceiling=ceiling, critical=critical
        )

    def directions(self, members: Members, critical: float) -> ByGroup:
        """For each cell, 1 or -1 if it passes both tests with pulls of that sign, and else 0."""
        units = self._units(members)
        sign = np.sign(units.by_cell(units.pull))
        return np.asarray(sign * (self._passes(units, critical) & (sign * self._direction >= 0)))

    def _units(self, members: Members) -> "Units":
        rows, cell, count = members
        variance = self._variance[rows]
        skew = self._skew_per_weight * self._weight[rows] * variance
        of_rows = Units(
            cell=cell, pull=self._pull[rows], mass=self._mass[rows], variance=variance, skew=skew
        )
        if self._clusters is None:
            return of_rows
        cluster = self._clusters.codes[rows]
        unit, cell_of_unit, _ = pairs(cell.astype(np.uint32), count, cluster, self._clusters.count)
        if_independent = np.bincount(unit, variance)
        if_identical = np.bincount(unit, np.sqrt(variance)) ** 2
        return Units(
            cell=cell_of_unit,
            pull=np.bincount(unit, of_rows.pull),
            mass=np.bincount(unit, of_rows.mass),
            variance=if_independent + self._correlation * (if_identical - if_independent),
            skew=np.bincount(unit, skew),
        )

    def _passes(self, units: "Units", critical: float) -> ByGroup:
        pull = units.by_cell(units.pull)
        mass = units.by_cell(units.mass)
        pooled = np.maximum(units.by_cell(units.variance), self._variance_per_mass * mass)
        pooled_score = np.abs(pull) / np.sqrt(pooled)
        if self._clusters is not None:  # their correlation is known only from so many clusters
            pooled_score = _as_normal(pooled_score, self._clusters.count - 1)

        effective_units = mass**2 / units.by_cell(units.mass**2)
        deviation = units.pull - units.mass * (pull / mass)[units.cell]
        own = units.by_cell(deviation**2) * effective_units / (effective_units - 1)
        own_score = _as_normal(np.abs(pull) / np.sqrt(own), effective_units - 1)

        # Skews are positive if the cell is off toward the long tail, where a sum strays farther.
        skew = np.sign(pull) * np.nan_to_num(units.by_cell(units.skew) / pooled**1.5)
        own_skew = np.sign(pull) * np.nan_to_num(units.by_cell(deviation**2 * deviation) / own**1.5)
        allowance = skew * (critical**2 - 1) / 6  # Cornish and Fisher's
        passes_pooled = pooled_score > critical + np.maximum(allowance, 0)
        # Against a cell's own noise it is the other way round, since a wild row adds to both. That
        # lowers the bound, by Hall's term, only as far as all rows and the cell agree on the tail.
        agreed_skew = np.maximum(np.minimum(skew, own_skew), 0)
        relief = np.minimum(agreed_skew * (2 * critical**2 + 1) / 6, MAX_RELIEF * critical)
        passes_own = own_score > critical + np.maximum(-allowance, 0) - relief
        return np.asarray(passes_pooled & passes_own)


@dataclass(frozen=True, kw_only=True)
class Units:
    """For each unit: its cell, its sums, and the variance and third moment expected of its pull."""

    cell: Array
    pull: Array
    mass: Array
    variance: Array
    skew: Array

    def by_cell(self, values: Array) -> ByGroup:
        """Each cell's sum of a value for each unit."""
        return np.bincount(self.cell, values)


def _as_normal(score: ByGroup, degrees: ByGroup | int) -> ByGroup:
    """The normal score that is as rare as a score of Student's t, by Wallace's approximation."""
    shrinkage = (8 * degrees + 1) / (8 * degrees + 3)
    return np.asarray(shrinkage * np.sqrt(degrees * np.log1p(score**2 / degrees)))


def evidence_of(predictions: Predictions, clusters: Keys | None) -> list[Evidence]:
    """The evidence against some predictions: for both directions at once, or for each by itself.

    Under a quantile's loss, a row that lies on its prediction resists a move either way. Where
    there are many such rows, a move up and a move down therefore meet different pulls.
    """
    y = predictions.y
    raw = predictions.raw
    slope = predictions.loss.definition.slope
    assert slope is not None
    weight = np.ones(len(y))
    if predictions.weight is not None:
        weight = predictions.weight / predictions.weight.max()
    evidence = partial(Evidence, weight=weight, expected=slope.noise(y, raw), clusters=clusters)
    rounding = ROUNDING * max(np.abs(y).max(), np.abs(raw).max())
    if isinstance(slope, Kinked) and np.count_nonzero(np.abs(y - raw) <= rounding) > FEW_TIES:
        return [
            evidence(slope.at(y, raw + direction * rounding).pull, direction=direction)
            for direction in (-1, 1)
        ]
    pull, curvature = slope.at(y, raw)
    pull[np.abs(pull) <= curvature * rounding] = 0
    return [evidence(pull)]


def _as_table(records: Array) -> Array:
    """A view of records as a table of numbers, with a column for each field."""
    return records.view(records.dtype[0]).reshape(-1, len(FIELDS))


@kernel
def _add_up(
    digits: tuple[ByRow, ...], strides: tuple[int, ...], terms: ByRow, sums: ByGroup
) -> None:
    """Add the four terms of each row to the sums of its cell."""
    first, second, third = digits
    first_stride, second_stride, third_stride = strides
    for row in range(len(terms)):
        number = first[row] * first_stride + second[row] * second_stride
        cell = np.uint64(number + third[row] * third_stride)
        rows = sums[cell, 0] + terms[row, 0]
        pull = sums[cell, 1] + terms[row, 1]
        variance = sums[cell, 2] + terms[row, 2]
        mass = sums[cell, 3] + terms[row, 3]
        sums[cell, 0] = rows
        sums[cell, 1] = pull
        sums[cell, 2] = variance
        sums[cell, 3] = mass
