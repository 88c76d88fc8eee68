"""How one loss's constants are summarised, solved, blended and scored: numbers, or labels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import polars as pl

from polars_const import temporal
from polars_const.baselines.holdout.blending import Pull
from polars_const.baselines.holdout.shares import Shares
from polars_const.baselines.inputs.rows import Outcomes
from polars_const.catalogue import Loss, Target
from polars_const.groups.columns import (
    Array,
    Column,
    Lazy,
    expanded,
    looked_up,
    offsets_of,
    stored,
)
from polars_const.groups.moments import Moments
from polars_const.groups.runs import Groups
from polars_const.groups.scattered import Scattered
from polars_const.solvers import numeric
from polars_const.solvers.label_solvers import Chooser
from polars_const.solvers.labels import Labels
from polars_const.solvers.links import Log
from polars_const.solvers.solver import OfMoments, Summarising
from polars_const.solvers.tally import in_order, shares_of, tally

Values = TypeVar("Values")

# A label loss is scored like this one, with each row's loss as its prediction of a y of 0.
OF_ROW_LOSSES = Loss("mae")


class Estimates(NamedTuple, Generic[Values]):
    """For each cell, the weight of the rows that it is fitted on, and what they say."""

    weight: Array
    values: Values


class Fitter(ABC, Generic[Values]):
    """The rows to fit one loss on, as `y`, `w` and an offset `c`.

    Attributes:
        summarises: Whether a few rows can stand in for many.
    """

    summarises = False

    def __init__(self, loss: Loss, y: Array, w: Array | None, c: Array | None = None) -> None:
        self.loss, self.y, self.c = loss, y, c
        self.w, self._scale = _moderate(w)

    def scaled(self, weight: float, sign: int = 1) -> float:
        """One of the user's weights in the units of `w`, or with a `sign` of -1 the reverse."""
        with np.errstate(over="ignore"):
            return float(np.ldexp(weight, sign * self._scale))

    def summary(self, cells: Scattered) -> Scattered:
        """A few rows for each cell, in the order of the cells. Only where it `summarises`."""
        raise NotImplementedError

    @abstractmethod
    def solve(self, groups: Groups) -> Sequence[Array]:
        """What `values` needs to know of some groups, none of them empty."""

    @abstractmethod
    def values(self, solved: Sequence[Array], filled: Array) -> Values:
        """Of all cells, from the solutions of the filled ones. The others' mean nothing."""

    @abstractmethod
    def blend(self, own: Values, above: Values, pull: Pull) -> Values:
        """Each cell's own value, pulled toward that of its parent among `above`."""

    @abstractmethod
    def trial(self, values: Values, rows: Scattered) -> tuple[Loss, Column, Column]:
        """A loss, targets and predictions that rank constants as our rows, by cell, do."""

    @abstractmethod
    def predictions(self, values: Values, cell: Column, rows: Outcomes) -> Column:
        """Of the user's rows, as `scoring` takes them."""

    @abstractmethod
    def constants(self, values: Values) -> pl.Series:
        """As users see them: in the target's type, or as intercepts."""


def _moderate(w: Array | None) -> tuple[Array | None, int]:
    """Weights whose sums, and products with any target, neither overflow nor vanish."""
    if w is None or not len(w) or 2.0**-100 < (top := w.max()) < 2.0**100:
        return w, 0
    scale = -int(np.frexp(top)[1])
    return stored(Lazy(lambda w: np.maximum(np.ldexp(w, scale), 1e-300), w)), scale


def fitter(loss: Loss, rows: Outcomes) -> Fitter[Any]:
    if loss.definition.on_labels:
        return LabelFitter(loss, rows)
    definition = numeric.defined(loss)
    shifts = definition.target is Target.REAL and not definition.solver.trims
    if rows.offset is None or shifts or isinstance(definition.link, Log):
        return NumberFitter(loss, rows)
    return InterceptFitter(loss, rows)


def scoring(loss: Loss, rows: Outcomes) -> tuple[Loss, Array]:
    """The loss of numbers, and the targets, that score the predictions of these rows."""
    if not loss.definition.on_labels:
        return loss, rows.y
    assert rows.labels is not None
    return OF_ROW_LOSSES, np.broadcast_to(0.0, len(rows.labels.codes))


def predicted(loss: Loss, constants: Array, cell: Column, offset: Column | None) -> Column:
    """Each row's prediction. With an offset, the constants are intercepts."""
    if offset is None:
        return looked_up(constants, cell)
    inverse = numeric.link_of(loss).inverse
    return Lazy(lambda term, offset: inverse(term + offset), looked_up(constants, cell), offset)


class NumberFitter(Fitter[Array]):
    """Constants on the scale of y. An offset is first taken out of the rows."""

    def __init__(self, loss: Loss, rows: Outcomes) -> None:
        super().__init__(loss, rows.y, rows.w)
        self._rows, self._solver = rows, numeric.defined(loss).solver
        self.summarises = isinstance(self._solver, Summarising)
        if rows.offset is None:
            return
        if isinstance(link := numeric.link_of(loss), Log):
            self._as_rates(rows.offset, link.power)
        else:
            self.y = stored(Lazy(np.subtract, self.y, rows.offset))

    def _as_rates(self, offset: Array, power: float) -> None:
        """A deviance of y from e·c is e^(2 - power) times that of y / e from c."""
        reach = 200 / max(1, abs(2 - power))
        if len(offset) and abs(far := max(offset.min(), offset.max(), key=abs)) > reach:
            raise self.loss.error(f"an offset is on the log scale, so within ±{reach:g}", far)
        self.y = stored(Lazy(lambda y, offset: y * np.exp(-offset), self.y, offset))
        factor = Lazy(lambda offset: np.exp((2 - power) * offset), offset)
        self.w = stored(factor if self.w is None else Lazy(np.multiply, self.w, factor))

    @cached_property
    def by_moments(self) -> bool:
        """Whether plain sums will do: none of them can overflow or vanish."""
        if not isinstance(self._solver, OfMoments) or not len(self.y):
            return False
        rows = Groups(np.array([0, len(self.y)]), self.y)
        return np.abs(rows.span).max() < 1e150 and (
            self.w is None or rows.extent(self.w)[0][0] > 1e-130
        )

    def of_moments(self, cells: Moments) -> Array:
        assert isinstance(self._solver, OfMoments)
        with np.errstate(all="ignore"):
            return self._solver.of(cells)

    def stand_ins(self, cells: Moments) -> Scattered:
        assert isinstance(self._solver, OfMoments)
        return _summary(self._solver.summary(cells), cells.total)

    def summary(self, cells: Scattered) -> Scattered:
        assert isinstance(self._solver, Summarising)
        return _summary(cells.solve(self._solver.summary), cells.total)

    def solve(self, groups: Groups) -> Sequence[Array]:
        return [numeric.best(self.loss, groups)]

    def values(self, solved: Sequence[Array], filled: Array) -> Array:
        return expanded(solved[0], filled) if solved else np.full(len(filled), np.nan)

    def blend(self, own: Array, above: Array, pull: Pull) -> Array:
        return pull.linear(own, above)

    def trial(self, values: Array, rows: Scattered) -> tuple[Loss, Column, Column]:
        return self.loss, rows.y, rows.spread(values)

    def predictions(self, values: Array, cell: Column, rows: Outcomes) -> Column:
        return predicted(self.loss, self._on_link(values), cell, rows.offset)

    def constants(self, values: Array) -> pl.Series:
        if self._rows.timed:
            return temporal.restore(values, self._rows.origin, self._rows.dtype)
        return pl.Series(self._on_link(values))

    def _on_link(self, values: Array) -> Array:
        return values if self._rows.offset is None else numeric.link_of(self.loss).apply(values)


def _summary(ys: Sequence[Array], weight: Array) -> Scattered:
    """For each cell that has weight, a row for each of `ys`, with an equal share of it."""
    count, each = len(weight), len(ys)
    codes, y = np.arange(count, dtype=np.uint32), np.column_stack(ys)
    if not weight.all():
        codes = np.flatnonzero(weight).astype(np.uint32)
        y, weight = y.take(codes, axis=0), weight.take(codes)
    return Scattered(codes.repeat(each), count, y.ravel(), weight.repeat(each) / each)


class Intercepts(NamedTuple):
    """Each cell's intercept, and the mean offset of the rows that it is fitted on."""

    term: Array
    offset: Array


class InterceptFitter(Fitter[Intercepts]):
    """Intercepts, where no change to the rows can stand in for their offsets."""

    def __init__(self, loss: Loss, rows: Outcomes) -> None:
        super().__init__(loss, rows.y, rows.w, rows.offset)

    def solve(self, groups: Groups) -> Sequence[Array]:
        assert groups.c is not None
        return [numeric.intercept(self.loss, groups), groups.average(groups.c)]

    def values(self, solved: Sequence[Array], filled: Array) -> Intercepts:
        term, offset = solved or np.empty((2, 0))
        return Intercepts(expanded(term, filled), expanded(offset, filled))

    def blend(self, own: Intercepts, above: Intercepts, pull: Pull) -> Intercepts:
        # What is blended is the prediction for a typical row, which one class leaves finite.
        inherited, link = above.term[pull.parent], numeric.link_of(self.loss)
        z, rest = pull.shares()
        mix = link.mix(own.term + own.offset, inherited + own.offset, z, rest) - own.offset
        term = np.where(rest == 0, own.term, np.where(z == 0, inherited, mix))
        return Intercepts(term, own.offset)

    def trial(self, values: Intercepts, rows: Scattered) -> tuple[Loss, Column, Column]:
        return self.loss, rows.y, predicted(self.loss, values.term, rows.codes, rows.c)

    def predictions(self, values: Intercepts, cell: Column, rows: Outcomes) -> Column:
        return predicted(self.loss, values.term, cell, rows.offset)

    def constants(self, values: Intercepts) -> pl.Series:
        return pl.Series(values.term)


class LabelFitter(Fitter[Shares]):
    """The shares of the labels are blended, and only then is a label chosen."""

    summarises = True

    def __init__(self, loss: Loss, rows: Outcomes) -> None:
        assert rows.labels is not None
        self._labels, codes = Labels.of(loss, *rows.labels)
        super().__init__(loss, codes, rows.w)

    def summary(self, cells: Scattered) -> Scattered:
        runs, filled = cells.in_runs(), np.flatnonzero(np.diff(cells.runs.offsets))
        if not len(filled):
            return Scattered(cells.codes[:], len(cells), cells.y[:], np.empty(0))

        def count(block: Groups) -> Sequence[Array]:
            tallies = self._tally(block)
            return [tallies.sizes, tallies.y, shares_of(tallies)]

        sizes, codes, shares = runs.solve(count, len(self._labels.values))
        weight = shares * np.repeat(runs.total, sizes)
        return Scattered(np.repeat(filled.astype(np.uint32), sizes), len(cells), codes, weight)

    def _tally(self, groups: Groups) -> Groups:
        coded = groups.having(y=groups.y.astype(np.uint32, copy=False))
        return tally(coded, len(self._labels.values))

    def solve(self, groups: Groups) -> Sequence[Array]:
        tallies = in_order(self._tally(groups))
        return [tallies.sizes, tallies.y, shares_of(tallies)]

    def values(self, solved: Sequence[Array], filled: Array) -> Shares:
        # A run cannot be empty, so a cell with no rows holds the first label.
        sizes, codes, shares = solved or np.empty((3, 0), np.uint32)
        sizes = expanded(sizes, filled, 1)
        real = np.repeat(filled, sizes)
        runs = Groups(offsets_of(sizes), expanded(codes, real, 0), expanded(1.0 * shares, real, 1))
        return Shares(self._labels, runs)

    def blend(self, own: Shares, above: Shares, pull: Pull) -> Shares:
        return own.blended(self.loss, above, pull)

    def trial(self, values: Shares, rows: Scattered) -> tuple[Loss, Column, Column]:
        return OF_ROW_LOSSES, np.broadcast_to(0.0, len(rows.y)), values.losses(rows.codes, rows.y)

    def predictions(self, values: Shares, cell: Column, rows: Outcomes) -> Column:
        assert rows.labels is not None
        return values.losses(cell, Labels.of(self.loss, *rows.labels)[1])

    def constants(self, values: Shares) -> pl.Series:
        if isinstance(self._labels.solver, Chooser):
            return self._labels.values.gather(values.choice)
        tallies = values.tallies
        return self._labels.as_maps(tallies.offsets, tallies.y, shares_of(tallies))
