"""Several key columns as one code for each row, and the tree of groups that they make.

The first key splits all rows into groups of depth 1, and each later key splits every group again.
The group that was split is the parent of the new ones.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_const.groups.codes import pairs
from polars_const.groups.columns import Array, kept


class Coded(NamedTuple):
    """A column as `encode` gives it: row i holds `values[codes[i]]`."""

    codes: Array
    values: pl.Series


class Branching(NamedTuple):
    """The groups of one depth. Group g is the rows of `parent[g]` with key `values[digit[g]]`."""

    parent: Array
    digit: Array
    values: pl.Series


@dataclass(frozen=True)
class Keys:
    """Row i is in group `codes[i]`, at the greatest depth. Groups are numbered in key order.

    There is a branching for each key. With no keys, all rows are in group 0.
    """

    codes: Array
    branchings: tuple[Branching, ...] = ()

    @staticmethod
    def of(columns: Sequence[Coded], height: int) -> "Keys":
        """The groups that some key columns of `height` rows make, broadest key first."""
        return reduce(Keys.extended, columns, Keys(np.broadcast_to(np.uint32(0), height)))

    @staticmethod
    def flat(codes: Array, count: int) -> "Keys":
        """The groups of one key whose values are its codes, under `count`. Some may be empty."""
        return Keys.of([Coded(codes, pl.int_range(count, eager=True))], len(codes))

    def extended(self, key: Coded) -> "Keys":
        """The groups that one more key splits these into."""
        count = len(key.values)
        if self.count == 1:
            codes, parent, digit = key.codes, np.zeros(count, np.uint32), np.arange(count)
        else:
            codes, parent, digit = pairs(self.codes, self.count, key.codes, count)
        return Keys(codes, (*self.branchings, Branching(parent, digit, key.values)))

    def only(self, mask: Array | None) -> "Keys":
        """The same groups, with only the rows of a mask, or all for None. Some may be empty."""
        if mask is None:
            return self
        if not self.depth:
            return Keys.of([], int(np.count_nonzero(mask)))
        return Keys(kept(mask, self.codes)[0], self.branchings)

    @property
    def depth(self) -> int:
        return len(self.branchings)

    @property
    def count(self) -> int:
        return self.count_at(self.depth)

    def count_at(self, depth: int) -> int:
        """How many groups the first `depth` keys make."""
        return len(self.branchings[depth - 1].parent) if depth else 1

    def columns(self, depth: int | None = None) -> list[pl.Series]:
        """The key values of the groups at a depth, or the greatest: a series per key, by group."""
        group: Array | slice = slice(None)
        columns = []
        for index, (parent, digit, values) in reversed([*enumerate(self.branchings[:depth])]):
            columns.append(values.gather(digit[group]).alias(key_name(index)))
            group = parent[group]
        return columns[::-1]


def key_name(index: int) -> str:
    """Our name for a key column, which cannot collide with our other columns."""
    return f"key{index}"


def key_names(keys: Iterable[object]) -> dict[str, str]:
    """For each `key_name`, the user's name of that key."""
    return {key_name(index): str(key) for index, key in enumerate(keys)}
