"""Crossed keys: on the link scale, a group's constant is the sum of an effect from each term.

A term is some of the keys, named by their places in `by`: none for the intercept, one, a pair, or
all of them. Its levels are the combinations of their values. A group is a level of all the keys.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_const import temporal
from polars_const.answers import numeric
from polars_const.baselines.holdout.cells import Cells
from polars_const.baselines.holdout.effects import Term, fit_effects
from polars_const.baselines.holdout.fitters import fitter_for
from polars_const.baselines.holdout.plans import Plan
from polars_const.baselines.holdout.slopes import Slopes
from polars_const.baselines.inputs.rows import Outcomes, only
from polars_const.catalogue import Loss
from polars_const.groups.codes import rank
from polars_const.groups.columns import Array, kept, looked_up, stored
from polars_const.groups.keys import Coded, Keys
from polars_const.groups.runs import Runs
from polars_const.groups.scattered import sizes_of
from polars_const.groups.threads import in_threads
from polars_const.plan import check_link

MOSTLY_SINGLE = 0.95  # levels per row, beyond which a term of several keys is left out

Places = tuple[int, ...]


class Effects(NamedTuple):
    """The levels of one term that had rows, the effect of each, and the term's prior."""

    levels: Array
    values: Array
    prior: float


class Crossing:
    """Fits crossed effects on any subset of the rows that count, whose outcomes these are.

    Attributes:
        terms: For each term, the level of each group.
        group: The group of each row that counts.
    """

    def __init__(
        self, loss: Loss, outcomes: Outcomes, keys: Keys, used: Array | None, by: Sequence[object]
    ) -> None:
        check_link(loss, "crossed keys", offset=False)
        if loss.definition.on_labels:
            raise ValueError(f"{loss.name}: has no crossed keys; for two classes, use log_loss")
        self._loss, self._outcomes, self._by = loss, outcomes, by
        self._fitter, self._keys = fitter_for(loss, outcomes), keys
        self.group = stored(only(used, keys.codes[: len(outcomes if used is None else used)]))
        columns, above = list[Coded](), np.arange(keys.count)
        for parent, digit, values in keys.branchings[::-1]:
            columns.insert(0, Coded(digit[above].astype(np.uint32, copy=False), values))
            above = parent[above]
        self.terms = {
            places: Keys.of([columns[place] for place in places], keys.count)
            for size in range(min(keys.depth, 3))
            for places in combinations(range(keys.depth), size)
        }
        whole = Keys(np.arange(keys.count, dtype=np.uint32), keys.branchings)
        self.terms[tuple(range(keys.depth))] = whole

    def fit(self, mask: Array | None, prior: float | None) -> tuple[float, dict[Places, Effects]]:
        """The raw global constant of the rows of a mask, and the effects of the terms worth having.

        A time is raw as the seconds since 1970. With no `prior`, each term estimates its own.
        """
        fitter, outcomes = self._fitter, self._outcomes
        columns = self.group, fitter.y, fitter.w, fitter.c
        group, y, w, offset = columns if mask is None else kept(mask, *columns)
        (group, seen), rows = rank(group), Runs(np.array([0, len(y)]), y, w, offset)
        terms, levels = dict[Places, Term](), dict[Places, Array]()
        for places, term in self.terms.items():
            codes, found = rank(looked_up(term.codes, seen), (0, term.count))
            repeats = any(len(levels[x]) == len(found) for x in terms if {*x} < {*places})
            if len(places) < 2 or not (repeats or len(found) > MOSTLY_SINGLE * len(y)):
                terms[places], levels[places] = Term(codes, len(found)), found
        start = numeric.intercept(self._loss, rows)[0] if len(y) else np.nan
        scale, priors = 1.0, dict.fromkeys(terms, prior or np.inf)
        # No effect can improve on a constant that costs nothing, or on one that is not finite.
        free = self._loss.params.get("q") in (0, 1) or (offset is None and (y == y[:1]).all())
        if np.isfinite(start) and prior != np.inf and not free:
            weight = fitter.user_units(rows.total)[0]
            # In an order of their own, the order of the keys changes nothing but rounding.
            order = sorted(
                terms, key=lambda x: (len(levels[x]), len(x), sorted(str(self._by[i]) for i in x))
            )
            with np.errstate(all="ignore"):
                slopes = Slopes(self._loss, rows, group, start)
                curvature = fit_effects(slopes, [terms[x] for x in order], prior and prior / weight)
            if curvature is None:
                raise ValueError(
                    f"{self._loss.name}: the crossed effects did not converge; rescale y if it is "
                    "extreme, or give a larger prior"
                )
            scale = slopes.scale
            priors = {x: prior or term.penalty / curvature * weight for x, term in terms.items()}
        if outcomes.timed:
            start += temporal.seconds(np.array(outcomes.origin), 0, outcomes.dtype)
        return start, {
            x: Effects(levels[x], term.effects * scale + (0 if x else start), priors[x])
            for x, term in terms.items()
        }

    def held_out(self, plan: Plan, used: Array | None, prior: float | None) -> tuple[Array, ...]:
        """Each row's cell, each cell's raw constant and whether any of its keys was seen, and each
        fold's raw global constant and how many rows it has that count.
        """
        cell, cells = Cells.of(self._keys.codes, self._keys.count, plan.fold, plan.count)
        fold = stored(only(used, plan.fold[: len(self.group if used is None else used)]))
        raw, seen = np.zeros(len(cells)), np.zeros(len(cells), bool)
        overall = np.full(plan.count, np.nan)

        def predict(index: int) -> None:
            overall[index], fitted = self.fit(plan.fitted_on[index][fold], prior)
            own = np.flatnonzero(cells.fold == index)
            for places, (levels, values, _) in fitted.items():
                effect = np.full(self.terms[places].count, np.nan)
                effect[levels] = values
                effect = effect[self.terms[places].codes[cells.group[own]]]
                raw[own] += np.where(np.isnan(effect), 0, effect) if places else effect
                seen[own] |= ~np.isnan(effect) & bool(places)

        in_threads(predict, np.flatnonzero(plan.predicted).tolist())
        return cell, raw, seen, overall, sizes_of(fold, plan.count)

    def constants(self, raw: Array) -> pl.Series:
        """Raw values as the constants of these outcomes."""
        return as_constants(
            self._loss, raw, self._outcomes.dtype, self._outcomes.offset is not None
        )


def as_constants(loss: Loss, raw: Array, dtype: pl.DataType, offset: bool) -> pl.Series:
    """Raw values as the constants of a target of this type. With an offset, they are intercepts."""
    if temporal.kind(dtype):
        return temporal.restore(raw, 0, dtype)
    return pl.Series(raw if offset else numeric.link_of(loss).inverse(raw))
