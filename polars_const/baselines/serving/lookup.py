"""Find the constants of new groups in the tables of a `Baseline`.

The new rows are grouped first, so only their distinct keys are joined with a table.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_const.catalogue import Loss
from polars_const.groups import temporal
from polars_const.groups.columns import ByGroup
from polars_const.groups.keys import Keys, key_names
from polars_const.per_group import numeric
from polars_const.tables.key_types import Cast, common_cast
from polars_const.tables.rows import FittedKey


@dataclass(frozen=True, kw_only=True)
class Found:
    """What a `Baseline` knows of each new group.

    Attributes:
        values: Each group's constant, or for crossed keys the sum of its effects.
        is_fallback: Whether one of the group's keys had no training rows.
        key_is_known: As in `Constants`.
    """

    values: pl.Series
    is_fallback: ByGroup
    key_is_known: Sequence[ByGroup]


@dataclass(frozen=True, kw_only=True)
class NewGroups:
    """Groups to look up.

    Attributes:
        table: The number of each `group`, and its keys by `key_name`, after their casts.
        casts: For each key, the cast after which fitted and new values match.
    """

    table: pl.DataFrame
    casts: dict[str, Cast]

    @staticmethod
    def of(groups: Keys, by: Sequence[FittedKey], tables: Sequence[pl.DataFrame]) -> "NewGroups":
        """The groups of some new rows, in types that match those of a `Baseline`'s tables."""
        columns = [pl.int_range(groups.count, dtype=pl.UInt32, eager=True).alias("group")]
        casts = {}
        for (key, name), values in zip(key_names(by).items(), groups.columns(), strict=True):
            casts[key] = common_cast(name, table_of_key(tables, key)[key], values)
            columns.append(casts[key](values).alias(key))
        return NewGroups(table=pl.DataFrame(columns), casts=casts)

    def only(self, wanted: ByGroup) -> "NewGroups":
        """Those of these groups that a mask over all the groups selects."""
        numbers = self.table["group"].to_numpy()
        return NewGroups(table=self.table.filter(wanted[numbers]), casts=self.casts)

    def matches(self, fitted: pl.DataFrame, value: str) -> tuple[ByGroup, ByGroup]:
        """The numbers of the groups that have a `value` in a table, and their rows in it."""
        keys = {key: cast(fitted[key]) for key, cast in self.casts.items() if key in fitted}
        numbered = pl.DataFrame({**keys, "has_value": fitted[value].is_not_null()})
        numbered = numbered.with_row_index("place")
        joined = self.table.select("group", *keys).join(numbered, list(keys), nulls_equal=True)
        seen = joined.filter("has_value")
        return seen["group"].to_numpy(), seen["place"].to_numpy()


def table_of_key(tables: Sequence[pl.DataFrame], key: str) -> pl.DataFrame:
    """The table of the fewest keys that has this `key_name`. It holds all of that key's values."""
    return min((table for table in tables if key in table), key=lambda table: table.width)


def nearest_constants(groups: NewGroups, levels: Sequence[pl.DataFrame]) -> Found:
    """For nested keys: each group's constant, or else that of its nearest known parent."""
    count = len(groups.table)
    depth = len(levels) - 1
    known_keys = np.zeros(count, np.uint8)
    place = np.zeros(count, np.uint32)  # among the constants of all levels; the global one is first
    for level in range(depth, 0, -1):
        group, row = groups.matches(levels[level], "constant")
        known_keys[group] = level
        place[group] = row + sum(len(above) for above in levels[:level])
        groups = groups.only(known_keys == 0)
        if groups.table.is_empty():
            break
    constants = pl.concat(table["constant"] for table in levels)
    return Found(
        values=constants.gather(place),
        is_fallback=known_keys < depth,
        key_is_known=[known_keys > 0],
    )


def summed_effects(groups: NewGroups, terms: Sequence[pl.DataFrame]) -> Found:
    """For crossed keys: the intercept plus each group's effects, of which an unseen one is 0."""
    count = len(groups.table)
    intercept, *others = terms
    total = np.full(count, intercept["effect"].item())
    is_known = {key: np.zeros(count, bool) for key in groups.casts}
    for term in others:
        group, row = groups.matches(term, "effect")
        total[group] += term["effect"].to_numpy()[row]
        for key in is_known.keys() & term.columns:
            is_known[key][group] = True
    key_is_known = list(is_known.values())
    return Found(
        values=pl.Series(total),
        is_fallback=~np.logical_and.reduce(key_is_known),
        key_is_known=key_is_known,
    )


def constants_of(
    raw: ByGroup,
    *,
    loss: Loss,
    dtype: pl.DataType,
    has_offset: bool,
    bounds: tuple[float, float] | None,
) -> pl.Series:
    """Sums of effects as constants for a target of this type. With an offset they are intercepts.

    `bounds` are the least and the greatest constant. Like `raw`, they give a time in seconds.
    """
    if has_offset:
        return pl.Series(raw)
    numbers = numeric.link_of(loss).inverse(raw)
    if bounds is not None:
        numbers = np.clip(numbers, *bounds)
    return temporal.restore(numbers, 0, dtype) if dtype.is_temporal() else pl.Series(numbers)
