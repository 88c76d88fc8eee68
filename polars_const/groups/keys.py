"""Several key columns as one code per row, with each group's parents."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_const.groups.codes import pairs
from polars_const.groups.columns import Array, kept


class Coded(NamedTuple):
    """A column as `encode` gives it."""

    codes: Array
    values: pl.Series


class Branching(NamedTuple):
    """The groups that one more key makes: each one's parent, and the code of its last key."""

    parent: Array
    digit: Array
    values: pl.Series


@dataclass(frozen=True)
class Keys:
    """Each row's group, numbered in key order. With no keys, all rows are group 0."""

    codes: Array
    branchings: tuple[Branching, ...] = ()

    @staticmethod
    def of(columns: Sequence[Coded], height: int) -> "Keys":
        return reduce(Keys.extended, columns, Keys(np.broadcast_to(np.uint32(0), height)))

    @staticmethod
    def flat(codes: Array, count: int) -> "Keys":
        """One key, whose values are its codes. Some may have no rows."""
        return Keys.of([Coded(codes, pl.int_range(count, eager=True))], len(codes))

    def extended(self, key: Coded) -> "Keys":
        """With one more key."""
        count = len(key.values)
        if self.count == 1:
            codes, parent, digit = key.codes, np.zeros(count, np.uint32), np.arange(count)
        else:
            codes, parent, digit = pairs(self.codes, self.count, key.codes, count)
        return Keys(codes, (*self.branchings, Branching(parent, digit, key.values)))

    def only(self, mask: Array | None) -> "Keys":
        """For the rows of a mask. Groups keep their numbers, so some may be empty."""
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
        """The first `depth` keys of each group that they make, named key0, key1 and so on."""
        depth = self.depth if depth is None else depth
        group: Array | slice = slice(None)
        columns = []
        for index in reversed(range(depth)):
            parent, digit, values = self.branchings[index]
            columns.append(values.gather(digit[group]).alias(key_name(index)))
            group = parent[group]
        return columns[::-1]


def key_name(index: int) -> str:
    return f"key{index}"


def key_names(keys: Iterable[object]) -> dict[str, str]:
    """The user's name for each of ours."""
    return {key_name(index): str(key) for index, key in enumerate(keys)}
