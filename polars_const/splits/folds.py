"""Deal rows into random folds. Folds are UInt32 numbers from 0."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_const.groups.codes import pairs
from polars_const.groups.columns import (
    Array,
    ByGroup,
    ByRow,
    Lazy,
    expanded,
    kept,
    looked_up,
    pieces,
    scratch,
    stored,
)
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import sizes_of
from polars_const.support.jit import frozen, kernel, strict
from polars_const.support.threads import in_threads
from polars_const.tables.rows import Outcomes

# A group is stranded if holding out its largest fold leaves it less than this share of the rows
# that even folds would leave it.
STRANDED_SHARE = 1 / 3


def one_fold(rows: int) -> ByRow:
    """Fold 0 for each row."""
    return np.broadcast_to(np.uint32(0), rows)


def random_folds(rows: int, count: int, seed: int) -> ByRow:
    """A fold for each row. Each `count` rows in turn go once round the folds, so sizes are even."""
    fold = scratch(rows, np.uint32)

    def deal(piece: slice) -> None:
        _deal(fold[piece], piece.start, int(count), _wrapped(seed))

    in_threads(deal, pieces(0, rows))
    return fold


def folds_by_value(
    leading: list[ByRow], outcomes: Outcomes, *, count: int, seed: int, mask: ByRow | None = None
) -> ByRow:
    """Random folds for the rows of a mask, in any order of the table. Other rows get fold 0.

    The rows draw their folds in the order of the `leading` columns, and then of their outcomes.
    Going round the folds instead would give every fold the same spread of a group's targets. Each
    would then mirror the others, and even a key of pure noise would seem to predict well.
    """
    labels = outcomes.labels.codes if outcomes.labels else None
    optional = [*leading, outcomes.numbers, labels, outcomes.w, outcomes.offset]
    columns = [column for column in optional if column is not None]
    if mask is not None:
        columns = kept(mask, *columns)
    table = pl.DataFrame({f"column{place}": column for place, column in enumerate(columns)})
    order = table.select(pl.arg_sort_by(table.columns)).to_series()
    fold = np.empty(len(order), np.uint32)
    _draw_in_order(frozen(order.to_numpy()), count, _wrapped(seed), fold)
    return fold if mask is None else expanded(fold, mask, 0)


def _wrapped(seed: int) -> np.uint64:
    return np.uint64(int(seed) % 2**64)


def cluster_folds(groups: ByRow, clusters: Keys, *, count: int, seed: int) -> ByRow:
    """Each row's random fold, with each cluster kept together where that costs no group much.

    Holding out a cluster that consists mostly of whole groups would leave those groups with no
    constant, and so weaken the baseline. The rows of such a cluster get their folds one by one.
    """
    fold_by_row = random_folds(len(groups), count, seed)
    if not clusters.depth or not len(groups):
        return fold_by_row
    table = _CrossTable.of(groups, clusters.codes, clusters.count)
    clusters_per_group = np.bincount(table.group)
    is_whole_group = clusters_per_group[table.group] == 1
    rows_in_whole_groups = np.bincount(table.code, table.rows * is_whole_group, clusters.count)
    rows = np.bincount(table.code, table.rows, clusters.count)
    stays_together = 2 * rows_in_whole_groups <= rows
    fold_of_cluster = np.zeros(clusters.count, np.uint32)
    fold_of_cluster[stays_together] = random_folds(int(stays_together.sum()), count, seed)
    row_stays = looked_up(stays_together, clusters.codes)
    fold_by_cluster = looked_up(fold_of_cluster, clusters.codes)
    fold = stored(Lazy(np.where, row_stays, fold_by_cluster, fold_by_row))
    stranded = stranded_rows(groups, fold, count, clusters_per_group)
    return stored(Lazy(np.where, stranded, fold_by_row, fold))


def stranded_rows(
    groups: ByRow, fold: ByRow, count: int, clusters_per_group: ByGroup | None = None
) -> ByRow:
    """The mask of the rows whose group lies nearly all in one of the `count` folds.

    Without `clusters_per_group`, each fold is taken to be a cluster.
    """
    if not len(groups):
        return np.empty(0, bool)
    table = _CrossTable.of(groups, fold, count)
    if clusters_per_group is None:
        clusters_per_group = np.bincount(table.group)
    size = np.bincount(table.group, table.rows)
    in_largest_fold = np.zeros(len(size), np.int64)
    np.maximum.at(in_largest_fold, table.group, table.rows)
    left_by_even_folds = size * (count - 1) / count
    is_left_little = size - in_largest_fold < left_by_even_folds * STRANDED_SHARE
    # A group with a row or so to a cluster fares no worse than it would by rows.
    is_clumped = 2 * clusters_per_group <= size
    return stored(looked_up(is_clumped & is_left_little, groups))


@dataclass(frozen=True, kw_only=True)
class _CrossTable:
    """For each pair of a group and a code that occurs: the group, the code, and its row count."""

    group: Array
    code: Array
    rows: Array

    @staticmethod
    def of(groups: ByRow, codes: ByRow, count: int) -> "_CrossTable":
        group_count = int(groups.max()) + 1
        pair, group, code = pairs(groups, group_count, codes, count)
        return _CrossTable(group=group, code=code, rows=sizes_of(pair, len(group)))


@kernel
def _deal(folds: ByRow, first_row: int, count: int, seed: np.uint64) -> None:
    """Fill in the folds of the rows from `first_row` on. Each turn starts at a random fold."""
    row = 0
    turn = first_row // count
    place_in_turn = first_row % count
    while row < len(folds):
        start = _draw(seed, turn, count)
        for place in range(place_in_turn, min(count, place_in_turn + len(folds) - row)):
            folds[np.uint64(row)] = start + place - count * (start + place >= count)
            row += 1
        turn += 1
        place_in_turn = 0


@kernel
def _draw_in_order(order: ByRow, count: int, seed: np.uint64, folds: ByRow) -> None:
    """Give the rows, taken in this order, each a fold that is drawn by itself."""
    for turn in range(len(order)):
        folds[order[turn]] = _draw(seed, turn, count)


@strict
def _draw(seed: np.uint64, turn: int, count: int) -> np.int64:
    """The fold that SplitMix64 draws from a seed and a turn, in every release alike."""
    state = seed * np.uint64(0xD1342543DE82EF95)
    state += np.uint64(turn + 1) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((state >> np.uint64(32)) * np.uint64(count) >> np.uint64(32))
