"""The terms of one fit, and which of them lie within which.

A term is some of the keys: none for the intercept, one, a pair, or all of them. Its levels are the
combinations of those keys' values, and each level has an effect. A group is a combination of all
the keys' values, so it lies in one level of every term.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

import numpy as np

from polars_const.groups.columns import Array, ByGroup
from polars_const.support.jit import frozen, kernel

ByLevel: TypeAlias = Array  # a value for each level of a term


class Stepper:
    """Numbers that the fit changes, with the two directions in which a round may take them.

    Attributes:
        directions: The `step` that this round proposes, and then the step of the round before.
    """

    def __init__(self, count: int) -> None:
        self.values = np.zeros(count)
        self.directions = np.zeros((2, count))
        self.step, self._last_step = self.directions

    def after(self, mix: Array) -> Array:
        """The values after a step that takes these two amounts of the two directions."""
        return np.asarray(self.values + mix @ self.directions)

    def advance(self, mix: Array) -> None:
        """Take that step."""
        self._last_step[:] = mix @ self.directions
        self.values += self._last_step


class Term:
    """An effect for each of `count` levels. Group g lies in level `codes[g]`.

    Attributes:
        penalty: The fit adds penalty / 2 * sum(effect²) to the loss. The intercept's is 0.
        parents: How this term lies within coarser terms, from the coarsest on.
        children: How finer terms lie within this term, from the coarsest on.
    """

    def __init__(self, codes: ByGroup, count: int) -> None:
        self.codes = frozen(codes)
        self.count = count
        self.effects = Stepper(count)
        self.penalty = 0.0
        self.parents: list[Nesting] = []
        self.children: list[Nesting] = []


@dataclass(frozen=True, kw_only=True)
class Nesting:
    """Each level of a child term lies within one level of a parent term, which is its holder.

    The two terms are named by their places in the list of a fit's terms.
    """

    parent: int
    child: int
    holder: ByLevel
    children_per_holder: ByLevel

    def summed(self, of_children: ByLevel) -> ByLevel:
        """For each level of the parent, the sum of a value over the levels that it holds."""
        sums = np.zeros(len(self.children_per_holder))
        _add_to_holders(self.holder, of_children, sums)
        return sums


def link_nested(terms: Sequence[Term]) -> None:
    """Set the parents and children of some terms, which go from the fewest levels to the most.

    A pair of keys lies within each of the two, and a town within its county.
    """
    for parent, child in combinations(range(len(terms)), 2):
        holder = np.full(terms[child].count, -1, np.intp)
        if not _find_holders(terms[parent].codes, terms[child].codes, holder):
            continue
        nesting = Nesting(
            parent=parent,
            child=child,
            holder=frozen(holder.astype(np.uint32)),
            children_per_holder=np.bincount(holder),
        )
        terms[parent].children.append(nesting)
        terms[child].parents.append(nesting)


@kernel
def _find_holders(coarse: ByGroup, fine: ByGroup, holder: ByLevel) -> bool:
    """Write the coarse level of each fine one over its -1, and say whether each has just one."""
    for group in range(len(fine)):
        found = holder[fine[group]]
        if found >= 0 and found != coarse[group]:
            return False
        holder[fine[group]] = coarse[group]
    return True


@kernel
def _add_to_holders(holder: ByLevel, values: ByLevel, sums: ByLevel) -> None:
    for level in range(len(holder)):
        sums[holder[level]] += values[level]
