"""Several key columns as one code for each row, and the tree of groups that they make.

The first key splits all rows into groups of depth 1, and each later key splits every group again.
The group that was split is the parent of the new ones.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_const.groups.codes import pairs
from polars_const.groups.columns import ByGroup, ByRow, kept


class Coded(NamedTuple):
    """A column as `encode` gives it: row i holds `values[codes[i]]`."""

    codes: ByRow
    values: pl.Series


class Branching(NamedTuple):
    """How one key splits the groups of one depth into those of the next.

    Attributes:
        parent: For each new group, the group that it was split from.
        digit: For each new group, the code of its value of this key. A group's digits at all the
            depths spell out its keys, as digits spell out a number.
        values: The key's value for each of those codes.
    """

    parent: ByGroup
    digit: ByGroup
    values: pl.Series


@dataclass(frozen=True)
class Keys:
    """The groups that some keys make. At each depth, groups are numbered in the order of the keys.

    Attributes:
        codes: Each row's group at the greatest depth. With no keys, all rows are in group 0.
        branchings: One for each key, the broadest key first.
    """

    codes: ByRow
    branchings: tuple[Branching, ...] = ()

    @staticmethod
    def of(columns: Sequence[Coded], height: int) -> "Keys":
        """The groups that some key columns of `height` rows make, broadest key first."""
        keys = Keys(codes=np.broadcast_to(np.uint32(0), height))
        for column in columns:
            keys = keys.extended(column)
        return keys

    @staticmethod
    def flat(codes: ByRow, count: int) -> "Keys":
        """The groups of one key whose values are its codes, under `count`. Some may be empty."""
        key = Coded(codes=codes, values=pl.int_range(count, eager=True))
        return Keys.of([key], len(codes))

    def extended(self, key: Coded) -> "Keys":
        """The groups that one more key splits these groups into."""
        value_count = len(key.values)
        if self.count == 1:
            codes = key.codes
            parent = np.zeros(value_count, np.uint32)
            digit = np.arange(value_count)
        else:
            codes, parent, digit = pairs(self.codes, self.count, key.codes, value_count)
        branching = Branching(parent=parent, digit=digit, values=key.values)
        return Keys(codes=codes, branchings=(*self.branchings, branching))

    def only(self, mask: ByRow | None) -> "Keys":
        """The same groups, with only the rows of a mask, or all for None. Some may be empty."""
        if mask is None:
            return self
        if not self.depth:
            return Keys.of([], height=int(np.count_nonzero(mask)))
        [codes] = kept(mask, self.codes)
        return Keys(codes=codes, branchings=self.branchings)

    @property
    def depth(self) -> int:
        """The number of keys."""
        return len(self.branchings)

    @property
    def count(self) -> int:
        """How many groups all the keys make."""
        return self.count_at(self.depth)

    def count_at(self, depth: int) -> int:
        """How many groups the first `depth` keys make."""
        if depth == 0:
            return 1
        return len(self.branchings[depth - 1].parent)

    def columns(self, depth: int | None = None) -> list[pl.Series]:
        """The keys of the groups at a depth, or at the greatest: a series for each key, by group.

        The series are named by `key_name`.
        """
        branchings = self.branchings[:depth]
        columns: list[pl.Series] = []
        # Climb from the groups to the root. Each group starts as its own ancestor.
        ancestor: ByGroup | slice = slice(None)
        for index in reversed(range(len(branchings))):
            branching = branchings[index]
            column = branching.values.gather(branching.digit[ancestor])
            columns.insert(0, column.alias(key_name(index)))
            ancestor = branching.parent[ancestor]
        return columns


def key_name(index: int) -> str:
    """Our name for a key column, which cannot collide with our other columns."""
    return f"key{index}"


def key_names(keys: Iterable[object]) -> dict[str, str]:
    """For each `key_name`, the user's name of that key."""
    return {key_name(index): str(key) for index, key in enumerate(keys)}
