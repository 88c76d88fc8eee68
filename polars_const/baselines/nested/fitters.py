"""What differs between kinds of loss while constants are fitted: numbers, intercepts and labels.

A fitter's `Values` are the constants of all cells of a level, in the form that can be blended.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import polars as pl

from polars_const.baselines.nested.blending import Blend
from polars_const.baselines.nested.shares import Shares
from polars_const.baselines.scoring import predicted
from polars_const.catalogue import Loss, Target
from polars_const.groups import temporal
from polars_const.groups.columns import Array, ByRow, Column, Lazy, expanded, offsets_of, stored
from polars_const.groups.moments import Moments
from polars_const.groups.runs import Runs
from polars_const.groups.scattered import Scattered
from polars_const.per_group import numeric
from polars_const.per_group.labels import LabelLoss
from polars_const.solvers.label_solvers import Chooser
from polars_const.solvers.links import Log
from polars_const.solvers.solver import MeanAndSpan, OfMoments, Summarising
from polars_const.solvers.tally import in_order, shares_of, tally
from polars_const.support.threads import cached_property
from polars_const.tables.rows import Outcomes

Values = TypeVar("Values")

# These bounds keep every sum and product of a fit within the range of a double.
EXTREME_WEIGHT = 2.0**100  # if the largest weight is beyond this or its inverse, all are rescaled
LEAST_WEIGHT = 1e-300  # a rescaled weight stays above this, so that its row still counts
MAX_LOG_EXPOSURE = 200
MAX_SUMMED_TARGET = 1e150
MIN_SUMMED_WEIGHT = 1e-130


class Fitter(ABC, Generic[Values]):
    """The rows to fit one loss on: their targets `y`, weights `w` and offsets `c`."""

    def __init__(self, loss: Loss, *, y: ByRow, w: ByRow | None, c: ByRow | None = None) -> None:
        self.loss = loss
        self.y = y
        self.w = w
        self.c = c
        self._exponent = 0  # the weights `w` are the user's, times 2 to this power
        if w is not None and len(w):
            self._rescale_if_extreme(w)

    def _rescale_if_extreme(self, weights: ByRow) -> None:
        """Move extreme weights to about 1, by a power of two, which rounds nothing."""
        largest = weights.max()
        if 1 / EXTREME_WEIGHT < largest < EXTREME_WEIGHT:
            return
        _, exponent = np.frexp(largest)
        self._exponent = -int(exponent)
        rescaled = Lazy(self.own_units, weights)
        self.w = stored(Lazy(lambda w: np.maximum(w, LEAST_WEIGHT), rescaled))

    def own_units(self, weights: Array) -> Array:
        """Weights or priors in the user's units, in those of `w`."""
        with np.errstate(over="ignore"):
            return np.asarray(np.ldexp(weights, self._exponent))

    def user_units(self, weights: Array) -> Array:
        """Weights or priors in the units of `w`, in the user's."""
        with np.errstate(over="ignore"):
            return np.asarray(np.ldexp(weights, -self._exponent))

    def stand_ins(self, rows: Scattered) -> Scattered:
        """Fewer rows by cell that give the same constants, where the loss has such rows."""
        return rows

    @abstractmethod
    def solve(self, groups: Runs) -> Sequence[Array]:
        """Solve some groups that have rows. The arrays of several calls can be concatenated."""

    @abstractmethod
    def values(self, solved: Sequence[Array], filled: Array) -> Values:
        """The values of all cells, from `solve` of the `filled` ones. The others' mean nothing."""

    @abstractmethod
    def blend(self, own: Values, above: Values, blend: Blend) -> Values:
        """Each cell's own value, pulled toward that of its parent among `above`."""

    @abstractmethod
    def to_score(self, values: Values, rows: Scattered) -> Column:
        """For each of our rows by cell, its prediction or, for a label, its loss."""

    @abstractmethod
    def constants(self, values: Values) -> pl.Series:
        """The values as users see them: in the target's type, or with offsets as intercepts."""

    @abstractmethod
    def outcomes_allowed(self, values: Values) -> Array:
        """How many kinds of outcome each value holds to be possible. A rate of 0 rules one out."""


def fitter_for(loss: Loss, outcomes: Outcomes) -> Fitter[Any]:
    """The fitter for a loss on these outcomes, all of which count."""
    if loss.definition.on_labels:
        return LabelFitter(loss, outcomes)
    definition = numeric.defined(loss)
    offset_subtracts = definition.target is Target.REAL and not definition.solver.trims
    offset_divides = isinstance(definition.link, Log)
    if outcomes.offset is None or offset_subtracts or offset_divides:
        return NumberFitter(loss, outcomes)
    return InterceptFitter(loss, y=outcomes.y, w=outcomes.w, c=outcomes.offset)


class NumberFitter(Fitter[Array]):
    """Values are numbers on the scale of y. An offset is first subtracted or divided out of y."""

    def __init__(self, loss: Loss, outcomes: Outcomes) -> None:
        super().__init__(loss, y=outcomes.y, w=outcomes.w)
        self._outcomes = outcomes
        self._solver = numeric.defined(loss).solver
        if outcomes.offset is None:
            return
        link = numeric.link_of(loss)
        if isinstance(link, Log):
            self._as_rates(outcomes.offset, link.power)
        else:
            self.y = stored(Lazy(np.subtract, self.y, outcomes.offset))

    def _as_rates(self, offset: Array, power: float) -> None:
        """With exposure e, the deviance of y from e·c is e^(2 - power) that of y / e from c."""
        limit = MAX_LOG_EXPOSURE / max(1, abs(2 - power))
        farthest = max(offset.min(initial=0), offset.max(initial=0), key=abs)
        if abs(farthest) > limit:
            raise self.loss.error(f"an offset is on the log scale, so within ±{limit:g}", farthest)
        self.y = stored(Lazy(lambda y, offset: y * np.exp(-offset), self.y, offset))
        factor = Lazy(lambda offset: np.exp((2 - power) * offset), offset)
        self.w = stored(factor if self.w is None else Lazy(np.multiply, self.w, factor))

    @cached_property
    def by_moments(self) -> bool:
        """Whether the loss needs only sums and extremes, and no sum can overflow or vanish."""
        if not isinstance(self._solver, OfMoments) or not len(self.y):
            return False
        rows = Runs(np.array([0, len(self.y)]), self.y)
        if not np.abs(rows.span).max() < MAX_SUMMED_TARGET:
            return False
        if self.w is None:
            return True
        [least_weight], _ = rows.extent(self.w)
        return bool(least_weight > MIN_SUMMED_WEIGHT)

    def of_moments(self, cells: MeanAndSpan) -> Array:
        """Each cell's best constant, where `by_moments` holds."""
        assert isinstance(self._solver, OfMoments)
        with np.errstate(all="ignore"):
            return self._solver.of(cells)

    def stand_ins(self, rows: Scattered | Moments) -> Scattered:
        if isinstance(rows, Moments):
            assert isinstance(self._solver, OfMoments)
            targets = self._solver.summary(rows)
        elif isinstance(self._solver, Summarising):
            targets = rows.solve(self._solver.summary)
        else:
            return rows
        # Each cell that has weight gets a row for each of its targets, with an equal share of it.
        cell = np.arange(len(rows), dtype=np.uint32)
        y = np.column_stack(targets)
        weight = rows.total
        if not weight.all():
            cell = np.flatnonzero(weight).astype(np.uint32)
            y = y.take(cell, axis=0)
            weight = weight.take(cell)
        rows_per_cell = len(targets)
        row_weight = weight.repeat(rows_per_cell) / rows_per_cell
        return Scattered(cell.repeat(rows_per_cell), len(rows), y=y.ravel(), w=row_weight)

    def solve(self, groups: Runs) -> Sequence[Array]:
        return [numeric.best(self.loss, groups)]

    def values(self, solved: Sequence[Array], filled: Array) -> Array:
        [best] = solved or [np.empty(0)]
        return expanded(best, filled)

    def blend(self, own: Array, above: Array, blend: Blend) -> Array:
        return blend.of_numbers(own, above)

    def to_score(self, values: Array, rows: Scattered) -> Column:
        return rows.spread(values)

    def constants(self, values: Array) -> pl.Series:
        if self._outcomes.timed:
            return temporal.restore(values, self._outcomes.origin, self._outcomes.dtype)
        if self._outcomes.offset is None:
            return pl.Series(values)
        return pl.Series(numeric.link_of(self.loss).apply(values))

    def outcomes_allowed(self, values: Array) -> Array:
        domain = self.loss.definition.y_domain
        return np.add(values > domain.low, values < domain.high, dtype=int)


class Intercepts(NamedTuple):
    """Each cell's intercept, and the mean offset of the rows that it is fitted on."""

    term: Array
    offset: Array


class InterceptFitter(Fitter[Intercepts]):
    """Values are intercepts, where the offset cannot be taken out of y, as in `log_loss`."""

    def solve(self, groups: Runs) -> Sequence[Array]:
        assert groups.c is not None
        return [numeric.intercept(self.loss, groups), groups.average(groups.c)]

    def values(self, solved: Sequence[Array], filled: Array) -> Intercepts:
        term, offset = solved or [np.empty(0), np.empty(0)]
        return Intercepts(term=expanded(term, filled), offset=expanded(offset, filled))

    def blend(self, own: Intercepts, above: Intercepts, blend: Blend) -> Intercepts:
        # A cell of one class has an infinite intercept, which no blend would make finite. So what
        # is blended is the prediction for a row with the cell's mean offset.
        inherited = above.term[blend.parent]
        own_share, parent_share = blend.shares()
        own_raw = own.term + own.offset
        inherited_raw = inherited + own.offset
        mixed_raw = numeric.link_of(self.loss).mix(own_raw, inherited_raw, own_share, parent_share)
        term = np.where(own_share == 0, inherited, mixed_raw - own.offset)
        term = np.where(parent_share == 0, own.term, term)
        return Intercepts(term=term, offset=own.offset)

    def to_score(self, values: Intercepts, rows: Scattered) -> Column:
        return predicted(self.loss, values.term, rows.codes, rows.c)

    def constants(self, values: Intercepts) -> pl.Series:
        return pl.Series(values.term)

    def outcomes_allowed(self, values: Intercepts) -> Array:
        return np.add(values.term > -np.inf, values.term < np.inf, dtype=int)


class LabelFitter(Fitter[Shares]):
    """Values are the shares of the labels, and `y` holds codes. A label is chosen last of all."""

    def __init__(self, loss: Loss, outcomes: Outcomes) -> None:
        assert outcomes.labels is not None
        self._labels, codes = LabelLoss.of(loss, *outcomes.labels)
        super().__init__(loss, y=codes, w=outcomes.w)

    def stand_ins(self, rows: Scattered) -> Scattered:
        """One row for each label of each cell, with that label's weight there."""
        runs = rows.in_runs()
        filled = np.flatnonzero(np.diff(rows.sort.offsets)).astype(np.uint32)
        if not len(filled):
            return rows
        sizes, codes, shares = runs.solve(self.solve, len(self._labels.values))
        weight = shares * np.repeat(runs.total, sizes)
        return Scattered(filled.repeat(sizes), len(rows), y=codes, w=weight)

    def solve(self, groups: Runs) -> Sequence[Array]:
        tallies = in_order(tally(groups, len(self._labels.values)))
        return [tallies.sizes, tallies.y, shares_of(tallies)]

    def values(self, solved: Sequence[Array], filled: Array) -> Shares:
        # A run cannot be empty, so a cell with no rows holds the first label.
        sizes, codes, shares = solved or np.empty((3, 0), np.uint32)
        sizes = expanded(sizes, filled, 1)
        is_real = np.repeat(filled, sizes)
        codes = expanded(codes, is_real, 0)
        shares = expanded(shares.astype(float, copy=False), is_real, 1)
        return Shares(labels=self._labels, tallies=Runs(offsets_of(sizes), y=codes, w=shares))

    def blend(self, own: Shares, above: Shares, blend: Blend) -> Shares:
        return own.blended(self.loss, above, blend)

    def to_score(self, values: Shares, rows: Scattered) -> Column:
        return values.losses(rows.codes, rows.y)

    def constants(self, values: Shares) -> pl.Series:
        if isinstance(self._labels.solver, Chooser):
            return self._labels.values.gather(values.choice)
        tallies = values.tallies
        return self._labels.as_maps(tallies.offsets, tallies.y, shares_of(tallies))

    def outcomes_allowed(self, values: Shares) -> Array:
        return values.tallies.sizes
