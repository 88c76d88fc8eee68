"""Crossed keys: on the link scale, a group's constant is the sum of an effect from each term.

A term is some of the keys, named by their places in `by`: none for the intercept, one, a pair, or
all of them. Its levels are the combinations of their values. A group is a level of all the keys.

A raw value is a number on the link scale, or for a time the seconds since 1970.
"""

from collections.abc import Sequence
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl

from polars_const.baselines.crossed.effects import Term, fit_effects
from polars_const.baselines.crossed.slopes import Slopes
from polars_const.baselines.nested.fitters import fitter_for
from polars_const.catalogue import Loss
from polars_const.groups import temporal
from polars_const.groups.codes import rank
from polars_const.groups.columns import Array, kept, looked_up
from polars_const.groups.keys import Coded, Keys
from polars_const.groups.runs import Runs
from polars_const.per_group import numeric
from polars_const.per_group.checks import check_link
from polars_const.splits.split import Learnable
from polars_const.tables.rows import Key

MOSTLY_SINGLE = 0.95  # levels per row, beyond which a term of several keys is left out

Places = tuple[int, ...]  # the name of a term
Fitted = dict[Places, tuple[Array, float]]  # by term: its effects (NaN if unseen) and its prior


class Crossing:
    """Fits crossed effects on any subset of the rows that count, whose outcomes these are.

    Attributes:
        terms: For each term, the level of each group.
        group: The group of each row that counts.
        constants: Makes constants of raw values.
    """

    def __init__(self, loss: Loss, learnable: Learnable, keys: Keys, by: Sequence[Key]) -> None:
        check_link(loss, "crossed keys", offset=False)
        if loss.definition.on_labels:
            raise ValueError(f"{loss.name}: has no crossed keys; for two classes, use log_loss")
        outcomes = learnable.outcomes
        self._loss, self._outcomes, self._by = loss, outcomes, by
        self._fitter, self._keys = fitter_for(loss, outcomes), keys
        self.group = learnable.select(keys.codes)
        self.constants = partial(as_constants, loss, outcomes.dtype, outcomes.offset is not None)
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

    def fit(self, mask: Array | None, prior: float | None) -> tuple[float, Fitted]:
        """Fit the rows of a mask. Gives their raw global constant, and each term's raw effects.

        With no `prior`, each term estimates its own. Terms that add nothing are left out.
        """
        columns = self.group, self._fitter.y, self._fitter.w, self._fitter.c
        group, y, w, offset = columns if mask is None else kept(mask, *columns)
        group, terms, levels = self._seen_terms(group)
        rows, scale, unit = Runs(np.array([0, len(y)]), y, w, offset), 1.0, 0.0
        start = numeric.intercept(self._loss, rows)[0] if len(y) else np.nan
        # No effect can improve on a constant that costs nothing, or on one that is not finite.
        free = self._loss.params.get("q") in (0, 1) or (offset is None and (y == y[:1]).all())
        if np.isfinite(start) and prior != np.inf and not free:
            # The fit goes from coarse terms to fine, in an order that the keys' own does not move.
            names = {x: sorted(str(self._by[place]) for place in x) for x in terms}
            ordered = [terms[x] for x in sorted(terms, key=lambda x: (len(levels[x]), names[x]))]
            weight = self._fitter.user_units(rows.total)[0]
            with np.errstate(all="ignore"):
                scale = (slopes := Slopes(self._loss, rows, group, start)).scale
                unit = weight / fit_effects(slopes, ordered, prior and prior / weight)
        if self._outcomes.timed:
            start += temporal.seconds(np.array(self._outcomes.origin), 0, self._outcomes.dtype)
        fitted: Fitted = {}
        for places, term in terms.items():
            effects = np.full(self.terms[places].count, np.nan)
            effects[levels[places]] = term.effects * scale + (0 if places else start)
            fitted[places] = effects, prior or term.penalty * unit or np.inf
        return start, fitted

    def _seen_terms(self, group: Array) -> tuple[Array, dict[Places, Term], dict[Places, Array]]:
        """Renumber the groups and levels from 0, keeping only those of the rows in `group`.

        Gives each row's new group; the terms to fit; and for each of those, the old number of each
        of its levels. A term of several keys is left out if it splits the rows no further than a
        term of fewer of those keys, or if nearly all of its levels are single rows.
        """
        group, seen = rank(group, (0, self._keys.count))
        terms, levels = dict[Places, Term](), dict[Places, Array]()
        for places, term in self.terms.items():
            codes, found = rank(looked_up(term.codes, seen), (0, term.count))
            codes = term.codes if len(seen) == len(term.codes) else codes  # equal, so share them
            repeats = any(len(levels[x]) == len(found) for x in terms if {*x} < {*places})
            if len(places) < 2 or not (repeats or len(found) > MOSTLY_SINGLE * len(group)):
                terms[places], levels[places] = Term(codes, len(found)), found
        return group, terms, levels


def as_constants(loss: Loss, dtype: pl.DataType, offset: bool, raw: Array) -> pl.Series:
    """Raw values as the constants of a target of this type. With an offset, they are intercepts."""
    if temporal.kind(dtype):
        return temporal.restore(raw, 0, dtype)
    return pl.Series(raw if offset else numeric.link_of(loss).inverse(raw))
