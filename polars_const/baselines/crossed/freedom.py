"""The degrees of freedom of each level's effect, from 0 to 1, given the penalty of every term.

A level that stands alone has the freedom of its credibility: curvature / (curvature + penalty).
Other terms lessen it in three ways.

- Finer terms lie within the level. A batch with three casks has seen only three draws of a cask's
  effect, however many rows it has. If its rows were counted instead, the batches' effects would
  always look too small for them, and their penalty would rise without end.
- Other keys cross it. In a sparse table, their uncertain effects are noise to this one.
- Coarser terms hold it, and take the part that its neighbours share.

The exact figures need the inverse of a matrix with a row for each level. These need only sums, and
come close to them for keys that form a tree, for a balanced table and for a sparse one.
"""

from collections.abc import Sequence

import numpy as np

from polars_const.baselines.crossed.terms import ByLevel, Term
from polars_const.groups.columns import ByGroup
from polars_const.support.jit import frozen, kernel, strict

TINY = 1e-300  # keeps 0 / 0 at 0


class Freedom:
    """The degrees of freedom of some terms, which go from the intercept to the finest.

    A level's information is how much its rows say about its effect, in units of curvature. A term
    is named by its place among the terms. As in maximum likelihood, the intercept counts as known.

    Args:
        curvatures: For each term but the intercept, the curvature of each level.
        of_groups: The curvature of each group.
    """

    def __init__(
        self, terms: Sequence[Term], curvatures: dict[int, ByLevel], of_groups: ByGroup
    ) -> None:
        self._terms = terms
        self._information = dict(curvatures)
        self._passed_up: dict[int, ByLevel] = {}
        for place in reversed(range(1, len(terms))):
            if terms[place].children:
                self._information[place] = 1 / self._variance_with_children(place)
            # What a level says about a coarser effect is never more than its own penalty.
            self._passed_up[place] = terms[place].penalty * self._credibility(place)
        finest = terms[-1]
        if finest.count == len(of_groups):
            of_groups = self._passed_up[len(terms) - 1][finest.codes]
        self._beside_other_keys = self._crossed_information(of_groups)

    def of_term(self, place: int) -> ByLevel:
        """The degrees of freedom of each level: its credibility, less what its holders take."""
        information = self._beside_other_keys.get(place, self._information[place])
        freedom: ByLevel = information / (information + self._terms[place].penalty)
        passed_up = self._passed_up[place]
        for nesting in self._terms[place].parents[1:]:
            all_passed_up = nesting.summed(passed_up) + TINY
            share_of_parent = np.minimum(self._information[nesting.parent] / all_passed_up, 1)
            taken = self._credibility(nesting.parent) * share_of_parent
            _take_share(nesting.holder, taken / all_passed_up, passed_up, freedom)
        return freedom

    def _credibility(self, place: int) -> ByLevel:
        """The share of what its rows say that each level of a term keeps as its effect."""
        information = self._information[place]
        return np.asarray(information / (information + self._terms[place].penalty))

    def _variance_with_children(self, place: int) -> ByLevel:
        """The variance of what each level's rows say, given that finer effects are in them too."""
        first, *others = self._terms[place].children
        variance = 1 / (first.summed(self._passed_up[first.child]) + TINY)
        within_first = {nesting.child for nesting in self._terms[first.child].children}
        for nesting in others:
            if nesting.child in within_first:  # its variance is in that of the first child
                continue
            passed_up = self._passed_up[nesting.child]
            squared_shares = nesting.summed(passed_up**2) / (nesting.summed(passed_up) ** 2 + TINY)
            variance += squared_shares / self._terms[nesting.child].penalty
        return np.asarray(variance)

    def _crossed_information(self, of_groups: ByGroup) -> dict[int, ByLevel]:
        """For the keys that lie within no other, the information that the others leave them."""
        terms = self._terms
        broadest = [place for place, term in enumerate(terms) if len(term.parents) == 1]
        if len(broadest) < 2:
            return {}
        of_groups = frozen(of_groups)
        variance = np.zeros(len(of_groups))
        for place in broadest:
            term = terms[place]
            _add_variance(term.codes, self._information[place], term.penalty, of_groups, variance)
        lessened = {}
        for place in broadest:
            term = terms[place]
            information = self._information[place]
            before = np.zeros(term.count)
            after = np.zeros(term.count)
            _add_lessened(term.codes, information, term.penalty, of_groups, variance, before, after)
            lessened[place] = information * (after / (before + TINY))
        return lessened


@kernel
def _take_share(holder: ByLevel, of_holders: ByLevel, passed_up: ByLevel, freedom: ByLevel) -> None:
    """Lessen each level's freedom by its holder's share for each unit that the level passes up."""
    for level in range(len(holder)):
        freedom[level] *= 1 - passed_up[level] * of_holders[holder[level]]


@strict
def _variance_of_effect(of_level: float, penalty: float, of_group: float) -> float:
    """How uncertain a level's effect is, from the information of all but one of its groups."""
    return 1 / (penalty + max(of_level - of_group, 0.0))


@kernel
def _add_variance(
    codes: ByGroup, of_levels: ByLevel, penalty: float, of_groups: ByGroup, variance: ByGroup
) -> None:
    """Add to each group's variance that of its level's effect in one term."""
    for group in range(len(codes)):
        variance[group] += _variance_of_effect(of_levels[codes[group]], penalty, of_groups[group])


@kernel
def _add_lessened(  # noqa: PLR0917
    codes: ByGroup,
    of_levels: ByLevel,
    penalty: float,
    of_groups: ByGroup,
    variance: ByGroup,
    before: ByLevel,
    after: ByLevel,
) -> None:
    """Sum the groups' information by level, before and after the other terms' variance is in it."""
    for group in range(len(codes)):
        level = codes[group]
        information = of_groups[group]
        own_variance = _variance_of_effect(of_levels[level], penalty, information)
        variance_of_others = max(variance[group] - own_variance, 0.0)
        before[level] += information
        after[level] += information / (1 + information * variance_of_others)
