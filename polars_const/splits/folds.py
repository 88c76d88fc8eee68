"""Give each row its fold: at random, or by its block of time.

No predicted row's fold depends on its target. Folds are UInt32 numbers from 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_const.groups.codes import inverse, pairs
from polars_const.groups.columns import Array, Lazy, chained, looked_up, pieces, scratch, stored
from polars_const.groups.keys import Coded, Keys
from polars_const.groups.scattered import sizes_of
from polars_const.support.jit import kernel
from polars_const.support.threads import in_threads
from polars_const.tables.key_types import common_codes
from polars_const.tables.rows import Rows

# For most losses, each fold or block costs one more fit of a good part of the rows.
MAX_FOLDS = 100
MAX_BLOCKS = 400


@dataclass(frozen=True)
class Forward:
    """Folds that go forward in time. `const.forward` makes them."""

    time: str
    blocks: int | None = None
    window: int | None = None
    gap: int = 0
    cutoff: str | None = None


Folds: TypeAlias = int | str | Forward


def forward(
    time: str,
    blocks: int | None = None,
    window: int | None = None,
    gap: int = 0,
    cutoff: str | None = None,
) -> Forward:
    """Folds for a forecast: each block of time gets constants fitted on earlier blocks only.

    Args:
        time: A column of numbers, dates or times, or an Enum. Each value is a block, up to 400.
        blocks: Make this many blocks instead, of about equal rows. A value is never split.
        window: Fit on this many of the latest blocks, not on all the earlier ones.
        gap: Leave out this many blocks just before each one, whose outcomes are not yet known.
        cutoff: For a backtest, the column of each forecast's origin. A row's constant is then
            fitted on the rows of `train` whose time is at or before its cutoff.

    >>> import polars_const as const
    >>> data = pl.DataFrame({"year": [1, 1, 2, 3], "sales": [1, 3, 8, 20]})
    >>> const.out_of_fold(data, "sales", "mse", folds=forward("year")).to_list()
    [None, None, 2.0, 4.0]
    """
    if not (isinstance(time, str) and isinstance(cutoff, str | None)):
        raise ValueError(f"forward takes the names of columns, got {time!r} and {cutoff!r}")
    for name, value, least in (("blocks", blocks, 2), ("window", window, 1), ("gap", gap, 0)):
        if value is not None and not (isinstance(value, Integral) and least <= value <= MAX_BLOCKS):
            raise ValueError(f"{name} must be a count from {least} to {MAX_BLOCKS}, got {value!r}")
    if cutoff is not None and (blocks or window or gap):
        raise ValueError("the cutoffs say what is fitted on, so leave out blocks, window and gap")
    return Forward(time, blocks and int(blocks), window and int(window), int(gap or 0), cutoff)


def _check_times(name: str, values: pl.Series) -> None:
    """Refuse the distinct values of a column that cannot be put in the order of time."""
    dtype = values.dtype
    if not (dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Enum):
        rule = f"forward needs {name!r} to be numbers, dates, times or an Enum"
        raise ValueError(f"{rule}, got {dtype}: text does not sort in time order")
    if values.has_nulls() or (dtype.is_float() and values.is_nan().any()):
        raise ValueError(f"forward needs a time for every row, but {name!r} has a null or NaN")


def cutoff_blocks(folds: Forward, train: Rows, new: Rows) -> tuple[Array, int]:
    """The block of each training row and then of each new one, and the number of blocks.

    The cutoffs cut the training rows into blocks. A new row joins the block after its cutoff, so it
    is fitted on just the training rows up to that cutoff.
    """
    assert folds.cutoff is not None
    past, time, cutoff = train.coded(folds.time), new.coded(folds.time), new.coded(folds.cutoff)
    for name, column in ((folds.time, past), (folds.time, time), (folds.cutoff, cutoff)):
        _check_times(name, column.values)
    if (count := len(cutoff.values)) > MAX_BLOCKS:
        raise ValueError(f"a backtest takes up to {MAX_BLOCKS} cutoffs, got {count:,}")

    def cutoffs_before(times: Coded) -> Lazy:
        order, cutoffs, _ = common_codes(folds.time, times.values, cutoff.values)
        return looked_up(cutoffs.searchsorted(order).astype(np.uint32), times.codes)

    if (early := stored(Lazy(np.less_equal, cutoffs_before(time), cutoff.codes))).any():
        when, origin = (x.values[int(x.codes[early.argmax()])] for x in (time, cutoff))
        raise ValueError(f"a forecast must be for a time after its cutoff, got {when} for {origin}")
    return chained(cutoffs_before(past), Lazy(lambda x: x + 1, cutoff.codes)), count + 1


def time_blocks(folds: Forward, time: Coded) -> tuple[Array, int]:
    """Each row's block of time, and the number of blocks."""
    values, name = time.values, repr(folds.time)
    _check_times(folds.time, values)
    if folds.blocks is None:
        if len(values) > MAX_BLOCKS:
            rule = f"forward takes up to {MAX_BLOCKS} blocks"
            raise ValueError(f"{rule}, but {name} has {len(values):,} values; set blocks")
        return time.codes, len(values)
    if len(values) < folds.blocks:
        raise ValueError(f"cannot make {folds.blocks} blocks of the {len(values)} values of {name}")
    ends = np.cumsum(sizes_of(time.codes, len(values)))
    middles = ends - np.diff(ends, prepend=0) / 2
    starts = [0]
    for left in range(folds.blocks - 1, 0, -1):  # the rows that remain are shared out equally
        before = ends[starts[-1] - 1] if starts[-1] else 0
        cut = int(np.searchsorted(middles, before + (ends[-1] - before) / (left + 1)))
        starts.append(min(max(cut, starts[-1] + 1), len(values) - left))
    block = np.repeat(np.arange(folds.blocks, dtype=np.uint32), np.diff([*starts, len(values)]))
    return stored(looked_up(block, time.codes)), folds.blocks


def cluster_folds(count: int, seed: int, groups: Array, clusters: Keys) -> Array:
    """Each row's random fold, with each cluster kept together where that costs no group much.

    Holding out a cluster that consists mostly of whole groups would leave those groups with no
    constant, and so weaken the baseline. The rows of such a cluster get their folds one by one.
    """
    by_row = random_folds(len(groups), count, seed)
    if not clusters.depth or not len(groups):
        return by_row
    group, cluster, rows = _cross_table(groups, clusters.codes, clusters.count)
    clusters_per_group = np.bincount(group)
    in_whole_groups = np.bincount(cluster, rows * (clusters_per_group == 1)[group], clusters.count)
    together = 2 * in_whole_groups <= np.bincount(cluster, rows, clusters.count)
    fold = np.full(clusters.count, count, np.uint32)
    fold[together] = random_folds(int(np.count_nonzero(together)), count, seed)
    by_cluster = looked_up(fold, clusters.codes)
    folds = stored(Lazy(lambda a, b: np.where(a < count, a, b), by_cluster, by_row))
    return spread_out(folds, count, seed, groups, clusters_per_group, tolerated=0)


def spread_out(
    folds: Array, count: int, seed: int, groups: Array, clusters: Array | None, tolerated: float
) -> Array:
    """The folds, with random ones for the rows of each group that lies nearly all in one fold.

    That is, outside its largest fold it has under a third of the rows that even folds would leave.

    Args:
        clusters: How many clusters each group has rows in. With None, each fold is a cluster.
        tolerated: The folds stay as they are if such groups hold at most this share of the rows.
    """
    if not len(groups):
        return folds
    group, _, rows = _cross_table(groups, folds, count)
    size, largest_fold = np.bincount(group, rows), np.zeros(group[-1] + 1, np.int64)
    np.maximum.at(largest_fold, group, rows)
    # A group with a row or so to a cluster fares no worse than it would by rows.
    clumped = 2 * (np.bincount(group) if clusters is None else clusters) <= size
    stranded = clumped & (size - largest_fold < size * (count - 1) / count / 3)
    if size[stranded].sum() <= tolerated * len(groups):
        return folds
    by_row = random_folds(len(groups), count, seed)
    return stored(Lazy(np.where, looked_up(stranded, groups), by_row, folds))


def _cross_table(groups: Array, codes: Array, count: int) -> tuple[Array, Array, Array]:
    """For each pair of a group and a code that occurs: the group, the code, and its row count."""
    pair, group, code = pairs(groups, int(groups.max()) + 1, codes, count)
    return group, code, sizes_of(pair, len(group))


def folds_by_value(columns: Sequence[Array | None], count: int, seed: int) -> Array:
    """Random folds for rows in the order of their values, so the table's order changes nothing."""
    values = pl.DataFrame({f"column{i}": x for i, x in enumerate(columns) if x is not None})
    order = values.select(pl.arg_sort_by(values.columns)).to_series().to_numpy()
    return np.asarray(random_folds(len(order), count, seed)[inverse(order)])


def one_fold(rows: int) -> Array:
    """Fold 0 for each row."""
    return np.broadcast_to(np.uint32(0), rows)


def random_folds(rows: int, count: int, seed: int) -> Array:
    """A fold for each row. Each `count` rows in turn go once round them, so sizes are even."""
    folds, key = scratch(rows, np.uint32), np.uint64(int(seed) % 2**64)
    in_threads(lambda part: _deal(folds[part], part.start, int(count), key), pieces(0, rows))
    return folds


@kernel
def _deal(folds: Array, first: int, count: int, seed: np.uint64) -> None:
    """Fill in the folds of the rows from `first` on.

    Turn r starts at the fold that SplitMix64 draws from the seed and r, in every release alike.
    """
    row, step = 0, first % count
    turn = np.uint64(first // count)
    while row < len(folds):
        turn += np.uint64(1)
        z = seed * np.uint64(0xD1342543DE82EF95) + turn * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        start = np.int64((z >> np.uint64(32)) * np.uint64(count) >> np.uint64(32))
        for place in range(step, min(count, step + len(folds) - row)):
            folds[np.uint64(row)] = start + place - count * (start + place >= count)
            row += 1
        step = 0
