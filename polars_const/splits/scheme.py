"""From the user's `folds`, `cluster` and `seed` to a `Plan`. A new kind of folds starts here."""

from numbers import Integral

import numpy as np

from polars_const.groups.columns import Array, Column, Lazy, chained, kept
from polars_const.splits import folds as folding
from polars_const.splits import plans
from polars_const.splits.folds import MAX_FOLDS, Folds, Forward, one_fold
from polars_const.splits.sides import Tables
from polars_const.tables.rows import Names, listed_names


class Scheme:
    """How rows are to be held out: a count of folds, a column of them, or forward in time.

    Attributes:
        forward: The folds, if they go forward in time.
        trains_on_new_rows: Whether, beside a `train`, earlier new rows train the later ones too.
    """

    def __init__(self, folds: Folds, cluster: Names, seed: int) -> None:
        self.folds, self.clusters, self.seed = folds, listed_names("cluster", cluster), seed
        if not isinstance(seed, Integral):
            raise ValueError(f"seed must be a whole number, got {seed!r}")
        counted = isinstance(folds, Integral) and 2 <= int(folds) <= MAX_FOLDS
        if not (counted or isinstance(folds, str | Forward)):
            kinds = f"a column, const.forward(...) or a count from 2 to {MAX_FOLDS}"
            raise ValueError(f"folds must be {kinds}, got {folds!r}")
        self.forward: Forward | None = folds if isinstance(folds, Forward) else None
        self.trains_on_new_rows: bool = isinstance(folds, Forward) and folds.cutoff is None

    def columns(self, with_folds: bool) -> list[str]:
        """The columns that it needs of the data. `with_folds` if its rows are split into folds."""
        if folds := self.forward:
            return [*self.clusters, *(x for x in (folds.time, folds.cutoff) if x is not None)]
        return [*self.clusters, *self.train_columns(with_folds)]

    def train_columns(self, with_folds: bool) -> list[str]:
        """The columns that it needs of a `train`, whose rows get folds only to choose a prior."""
        if folds := self.forward:
            return [] if folds.cutoff is None else [folds.time]
        return [self.folds] if with_folds and isinstance(self.folds, str) else []

    def keeps_clusters(self, tables: Tables) -> bool:
        """Whether clusters shape the folds. Beside a `train`, they only widen the interval."""
        counted = isinstance(self.folds, Integral)
        return counted and bool(self.clusters) and not (tables.train and tables.new)

    def plan(self, tables: Tables, groups: Array, choosing: bool) -> plans.Plan:
        """The plan for rows in these groups. `choosing` a prior can take more folds."""
        if isinstance(self.folds, Forward):
            return self._in_time(self.folds, tables, groups, choosing)
        if tables.train is None:
            fold, count = self._folds(self.folds, tables, groups)
            if count > 2 or not choosing:
                return plans.out_of_fold(fold, count)
            if isinstance(self.folds, str):
                return plans.two_folds(fold, self._inner_folds(tables, groups, None, fold))
            inner = folding.random_folds(len(fold), plans.INNER_FOLDS, self.seed + 1)
            return plans.two_folds(fold, inner)
        unsplit = one_fold(tables.start), 1
        folds = self._folds(self.folds, tables, groups[: tables.start]) if choosing else unsplit
        return plans.after_training(*folds, len(groups) - tables.start)

    def _folds(self, folds: int | str, tables: Tables, groups: Array) -> tuple[Array, int]:
        """The fold of each row of the first table, and the number of folds."""
        if not isinstance(folds, str):
            names, count = self.clusters if self.keeps_clusters(tables) else [], int(folds)
            _refuse_target(tables, "cluster", *names)
            return folding.cluster_folds(count, self.seed, groups, tables.first.keys(names)), count
        _refuse_target(tables, "folds", folds)
        fold, values = tables.first.coded(folds)
        if not 2 <= (count := len(values)) <= MAX_FOLDS:
            rule = f"the folds column {folds!r} must have 2 to {MAX_FOLDS} values"
            raise ValueError(f"{rule}, got {count}")
        # Folds of training rows only choose the prior, and a group that lies in one fold says
        # nothing about that. They are the user's own, so they change only if much is at stake.
        if tables.train:
            fold = folding.spread_out(fold, count, self.seed, groups, None, tolerated=1 / 4)
        return fold, count

    def _in_time(self, folds: Forward, tables: Tables, groups: Array, choosing: bool) -> plans.Plan:
        _refuse_target(tables, "the time", folds.time)
        block, count = _blocks(folds, tables)
        earliest = Lazy(np.logical_not, block[: tables.first.height])
        inner = self._inner_folds(tables, groups, earliest) if choosing else None
        return plans.in_time(block, count, folds, bool(tables.train and tables.new), inner)

    def _inner_folds(
        self, tables: Tables, groups: Array, mask: Column | None, fold: Array | None = None
    ) -> Array:
        """Random folds for the first table's rows of a mask, whatever their order.

        The rows are sorted by any `fold` first, so that one fold's targets move no other's rows.
        """
        own, group = tables.first.outcomes, groups[: tables.first.height]
        values = [fold, group, own.numbers, own.labels and own.labels.codes, own.w, own.offset]
        values = values if mask is None else kept(mask, *values)
        return folding.folds_by_value(values, plans.INNER_FOLDS, self.seed)


def _blocks(folds: Forward, tables: Tables) -> tuple[Array, int]:
    """The block of time of each row of the tables, and the number of blocks."""
    if folds.cutoff is not None:
        assert tables.train and tables.new  # noqa: PT018
        return folding.cutoff_blocks(folds, tables.train, tables.new)
    block, count = folding.time_blocks(folds, (tables.new or tables.first).coded(folds.time))
    if tables.new is None:  # the rows that are yet to come are one more block, after the gap
        return block, count + folds.gap + 1
    if tables.train is None:
        return block, count
    return chained(one_fold(tables.start), Lazy(lambda b: b + 1, block)), count + 1


def _refuse_target(tables: Tables, argument: str, *names: str) -> None:
    if (y := tables.first.y) in names:
        raise ValueError(f"{argument} must not be the target, {y!r}: it would bias the folds")
