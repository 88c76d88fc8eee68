"""The constants that a report's models are up against, fitted here or taken from a `Baseline`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from polars_const import plan, temporal
from polars_const.baselines.baseline import Baseline
from polars_const.baselines.holdout.entry import HeldOut, Source
from polars_const.baselines.holdout.fitters import fitter, predicted
from polars_const.baselines.holdout.folds import Folds, Forward
from polars_const.baselines.holdout.nested import Hierarchy
from polars_const.baselines.inputs.rows import FittedKey, Key, Outcomes, Rows, only
from polars_const.catalogue import Convex, Loss
from polars_const.groups.codes import pairs
from polars_const.groups.columns import Array, Column, looked_up, stored
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import sizes_of
from polars_const.solvers import labels


class Constants(ABC):
    """Held-out constants for the scored rows. Predictions are as `fitters.scoring` takes them.

    Attributes:
        outcomes: Those of the scored rows.
        grouped: The prediction of each row's group.
        overall: The prediction of the global constant.
        fallback: Whether each row's group had no rows to be fitted on; None if all had.
    """

    outcomes: Outcomes
    grouped: Column
    overall: Column
    fallback: Column | None
    prior: float

    @abstractmethod
    def oracle(self) -> Column:
        """The best constants per group, fitted on the scored rows themselves."""


def in_sample(loss: Loss, outcomes: Outcomes, group: Column, count: int) -> Column:
    fitted = fitter(loss, outcomes)
    groups = Hierarchy(fitted, Keys.flat(stored(group), count), None).levels[-1]
    return fitted.predictions(groups.whole().values, group, outcomes)


class Fitted(Constants):
    """Fitted out of fold, forward in time or on training rows."""

    def __init__(
        self, source: Source, by: Sequence[Key], held: HeldOut, scored: Array | None
    ) -> None:
        self._held, hierarchy = held, held.hierarchy
        self._all_scored = source.train is None and scored is source.first.used
        self.outcomes = source.outcomes_of(scored)
        columns = hierarchy.cell, held.splits.parts, hierarchy.group
        cell, part, self._group = (only(scored, x[source.start :]) for x in columns)
        held.require(part)
        self.grouped = held.fitter.predictions(held.values, cell, self.outcomes)
        self.overall = held.fitter.predictions(held.found[0].values, part, self.outcomes)
        unseen = held.found[-1].weight == 0
        if not held.ready.all():
            unseen &= held.ready.take(hierarchy.levels[-1].grid.part)
        self.fallback = looked_up(unseen, cell) if unseen.any() else None
        level = (held.priors == held.priors[0]).all()
        self.prior = held.prior(held.ready if level else sizes_of(part, held.splits.count) > 0)

        if source.train and source.test and by and len(cell) and self.fallback is not None:
            broad = np.flatnonzero(sizes_of(cell, len(unseen)))
            for parent in hierarchy.parents[:0:-1]:
                broad = parent[broad]
            if not held.found[1].weight[broad].any():
                edges = source.train.fitted(by[0])
                sides = (_first(side, by[0], edges) for side in (source.test, source.train))
                raise strangers(by[0], *sides)

    def oracle(self) -> Column:
        fitted, last = self._held.fitter, self._held.hierarchy.levels[-1]
        if not self._all_scored:
            return in_sample(fitted.loss, self.outcomes, self._group, last.grid.groups)
        return fitted.predictions(last.whole().values, self._group, self.outcomes)


class Saved(Constants):
    """Taken from a `Baseline`."""

    def __init__(self, loss: Loss, base: Baseline, rows: Rows, scored: Array | None) -> None:
        self._loss, self._base, self.prior = loss, base, base.prior
        self.outcomes = rows.counted if scored is rows.used else rows.outcomes.only(scored)
        plan.check_types(loss, {"y": self.outcomes.dtype, "train": base.constants.dtype})
        keys = Keys.of([rows.coded(key) for key in base.by], rows.height)
        self._group, self._count = only(scored, keys.codes), keys.count
        place, known = base.locate(keys.columns(), keys.count)
        occupied = sizes_of(self._group, keys.count) > 0
        if base.by and occupied.any() and not known[occupied].any():
            ours = keys.columns()[0][int(occupied.argmax())]
            raise strangers(base.by[0], ours, base.example_key())
        self.grouped = self._predictions(looked_up(place, self._group))
        self.overall = self._predictions(np.broadcast_to(np.uint32(0), len(self._group)))
        self.fallback = looked_up(known < keys.depth, self._group)

    def _predictions(self, place: Column) -> Column:
        loss, constants, rows = self._loss, self._base.constants, self.outcomes
        if loss.definition.on_labels:
            assert rows.labels is not None
            codes, values = rows.labels
            pair, constant, label = pairs(place, len(constants), codes, len(values))
            if not len(constant):
                return np.empty(0)
            y, pred = values.gather(label), constants.gather(constant)
            return looked_up(
                labels.defined(loss).solver.row_losses(loss.name, "train", y, pred), pair
            )
        if rows.timed:
            origin = temporal.restore(np.zeros(1), rows.origin, rows.dtype)
            return looked_up(temporal.gap(constants, origin), place)
        return predicted(loss, constants.to_numpy(), place, rows.offset)

    def oracle(self) -> Column:
        return in_sample(self._loss, self.outcomes, self._group, self._count)


def _first(rows: Rows, key: Key, fitted: FittedKey) -> object:
    """The key of the first row that counts."""
    codes, values = rows.coded(key, fitted)
    return values[int(codes[0 if rows.used is None else rows.used.argmax()])]


def strangers(key: Key, ours: object, theirs: object) -> ValueError:
    """With no key in common, every row would take the global constant, and any model look good."""
    return ValueError(
        f"no scored row's {str(key)!r} is in train: the data has {ours!r}, and train has {theirs!r}"
    )


def check_saved(
    base: Baseline,
    y: str,
    losses: Sequence[Loss],
    by: Sequence[Key],
    offset: str | None,
    prior: float | None,
    folds: Folds,
) -> None:
    """Refuse arguments that a `Baseline` cannot honour, and a loss that it is not the best for."""
    if y != base.y:
        raise ValueError(
            f"the baseline was fitted on {base.y!r}, so the target must have that name"
        )
    for loss in losses:
        own = isinstance(loss, Convex) and isinstance(base.loss, Convex)
        ours, theirs = loss.definition, base.loss.definition
        if not own and (ours.solver != theirs.solver or (base.offset and ours.link != theirs.link)):
            raise ValueError(
                f"the baseline was fitted under {base.loss}, so it is no rival under {loss}"
            )
    if by and [*map(str, by)] != [*map(str, base.by)]:
        raise ValueError(f"the baseline was fitted by {[*map(str, base.by)]}; leave by out")
    if offset is not None and base.offset is None:
        raise ValueError("the baseline was fitted with no offset; fit it with one")
    if isinstance(folds, Forward):
        raise ValueError("forward refits the constants, so train must be rows, not a Baseline")
    if prior not in (None, base.prior):
        raise ValueError(f"the baseline was fitted with prior={base.prior:g}; leave prior out")
