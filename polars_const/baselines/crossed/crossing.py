"""Fit the crossed model on some rows: pick its terms, and give their effects in the user's units.

A raw value is a number on the scale of the loss's link. For a time, it is in seconds since the
earliest target. With an offset, it is the term to add to a row's offset.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from polars_const.baselines.crossed.effects import fit_effects
from polars_const.baselines.crossed.keys import Places, key_columns, levels_of
from polars_const.baselines.crossed.pulls import pulls_for
from polars_const.baselines.crossed.terms import ByLevel, Term
from polars_const.baselines.learner import Task
from polars_const.baselines.nested.fitters import fitter_for
from polars_const.groups.codes import rank
from polars_const.groups.columns import Array, ByFold, ByGroup, kept, looked_up
from polars_const.groups.keys import Keys
from polars_const.groups.runs import Runs
from polars_const.groups.sorting import CountingSort
from polars_const.per_group import numeric

# With more levels per row than this, a term of several keys cannot be told from the rows' noise.
MOSTLY_SINGLE = 0.95


@dataclass(frozen=True, kw_only=True)
class TermEffects:
    """The fitted effects of one term.

    Attributes:
        levels: The term's levels. Its `codes` give the level of each group.
        effects: Each level's raw effect, which is 0 for a level that had no rows.
    """

    levels: Keys
    effects: ByLevel
    prior: float


@dataclass(frozen=True, kw_only=True)
class Model:
    """A group's raw constant is the intercept plus its level's effect in each term.

    Attributes:
        overall: The raw global constant, which is NaN if there were no rows.
        terms: The effects of each term, which is named by the places of its keys in rising order.
    """

    overall: float
    intercept: float
    terms: dict[Places, TermEffects]

    def raw(self, groups: Array) -> Array:
        """The raw constants of some groups."""
        total = np.full(len(groups), self.intercept)
        for term in self.terms.values():
            total += term.effects[term.levels.codes[groups]]
        return total


@dataclass(frozen=True, kw_only=True)
class _SeenTerm:
    """A term with only the levels that some rows have, and the old number of each such level."""

    term: Term
    old_levels: ByLevel


class Crossing:
    """Fits the crossed model on the learnable rows of any of a task's folds.

    Args:
        order: The `key_order` of the task's keys.
    """

    def __init__(self, task: Task, order: Places) -> None:
        assert task.recipe.crossed is not None
        self._loss = task.loss
        self._prior = task.recipe.prior
        self._order = order
        self._fitter = fitter_for(task.loss, task.learnable.outcomes)
        self._group_count = task.groups.count
        # Sorted by group, the rows of every fit are read in the order in which their sums lie.
        group = task.learnable.select(task.groups.codes)
        sort = CountingSort(group, self._group_count)
        self._group, self._fold = sort.arranged([group, task.learnable.select(task.plan.fold)])
        self._y, self._weight, self._offset = (
            None if column is None else sort.arranged([column])[0]
            for column in (self._fitter.y, self._fitter.w, self._fitter.c)
        )
        self._levels = _all_terms(task.groups, interactions=task.recipe.crossed.interactions)

    def fit(self, is_source: ByFold) -> Model:
        """The model of the learnable rows in the folds of a mask."""
        mask = looked_up(is_source, self._fold)
        group, y, weight, offset = kept(mask, self._group, self._y, self._weight, self._offset)
        rows = Runs(np.array([0, len(y)]), y, weight, offset)
        start = float(numeric.intercept(self._loss, rows)[0]) if len(y) else math.nan
        if not self._can_improve(rows, start):
            return Model(overall=start, intercept=start, terms={})

        group, seen_groups = rank(group, (0, self._group_count))
        seen_terms = self._seen_terms(seen_groups, rows=len(y))
        intercept = Term(np.zeros(len(seen_groups), np.uint32), 1)
        total_weight = float(self._fitter.user_units(rows.total)[0])
        prior_share = None if self._prior is None else self._prior / total_weight
        with np.errstate(all="ignore"):
            pulls = pulls_for(self._loss, rows, group, start)
            terms = [intercept, *self._coarse_to_fine(seen_terms)]
            total_curvature = fit_effects(pulls, terms, prior_share)

        fitted = {}
        for places, seen in seen_terms.items():
            levels = self._levels[places]
            effects = np.zeros(levels.count)
            effects[seen.old_levels] = seen.term.effects.values * pulls.scale
            estimated_prior = seen.term.penalty / total_curvature * total_weight
            prior = estimated_prior if self._prior is None else self._prior
            fitted[places] = TermEffects(levels=levels, effects=effects, prior=prior)
        move_of_all = intercept.effects.values[0] * pulls.scale
        return Model(overall=start, intercept=start + move_of_all, terms=fitted)

    def _can_improve(self, rows: Runs, start: float) -> bool:
        """Whether effects could lower the loss of the raw global constant, `start`."""
        if not math.isfinite(start) or self._prior == math.inf:
            return False
        if self._loss.params.get("q") in (0, 1):  # the least or the greatest target costs nothing
            return False
        return rows.c is not None or bool((rows.y != rows.y[0]).any())

    def _seen_terms(self, seen_groups: ByGroup, *, rows: int) -> dict[Places, _SeenTerm]:
        """The terms to fit on these groups, which are numbered anew from 0, as are their levels.

        A term of several keys is left out if it splits the rows no further than a term of fewer of
        those keys does, or if nearly all of its levels are single rows.
        """
        terms: dict[Places, _SeenTerm] = {}
        for places, levels in self._levels.items():
            codes, old_levels = rank(looked_up(levels.codes, seen_groups), (0, levels.count))
            count = len(old_levels)
            broader_counts = [terms[other].term.count for other in terms if {*other} < {*places}]
            adds_nothing = count in broader_counts or count > MOSTLY_SINGLE * rows
            if len(places) == 1 or not adds_nothing:
                terms[places] = _SeenTerm(term=Term(codes, count), old_levels=old_levels)
        return terms

    def _coarse_to_fine(self, terms: dict[Places, _SeenTerm]) -> Sequence[Term]:
        """The terms from the fewest levels to the most. A tie goes by the order of the keys."""

        def position(places: Places) -> tuple[int, list[int]]:
            return terms[places].term.count, sorted(map(self._order.index, places))

        return [terms[places].term for places in sorted(terms, key=position)]


def _all_terms(groups: Keys, *, interactions: bool) -> dict[Places, Keys]:
    """The levels of each key and, with interactions, of each pair and of all the keys together."""
    columns = key_columns(groups)
    all_places = tuple(range(groups.depth))
    terms: dict[Places, Keys] = {(place,): levels_of(columns, (place,)) for place in all_places}
    if not interactions:
        return terms
    if len(all_places) > 2:
        for pair in combinations(all_places, 2):
            terms[pair] = levels_of(columns, pair)
    terms[all_places] = Keys(np.arange(groups.count, dtype=np.uint32), groups.branchings)
    return terms
