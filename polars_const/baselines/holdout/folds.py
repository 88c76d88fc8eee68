"""Which rows each constant is fitted on, and which held-out losses choose its prior.

Rows are split into parts. A plan gives each part the ranges of parts that its constants are fitted
on. No row's part depends on a target that it is later scored against.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from polars_const.groups.codes import inverse, pairs
from polars_const.groups.columns import (
    Array,
    Lazy,
    chained,
    kept,
    looked_up,
    pieces,
    scratch,
    stored,
)
from polars_const.groups.keys import Coded, Keys
from polars_const.groups.scattered import sizes_of
from polars_const.groups.threads import in_threads
from polars_const.jit import kernel

# For most losses, each fold or block costs one more fit of a good part of the rows.
MAX_FOLDS = 100
MAX_BLOCKS = 400
INNER_FOLDS = 5
ENOUGH_ROWS = 1_000_000  # from here, one inner fold is enough to choose a prior on


@dataclass(frozen=True)
class Forward:
    """Folds that go forward in time. `const.forward` makes them."""

    time: str
    blocks: int | None = None
    window: int | None = None


Folds: TypeAlias = int | str | Forward


def forward(time: str, blocks: int | None = None, window: int | None = None) -> Forward:
    """Folds for a forecast: each block of time gets constants fitted on earlier blocks only.

    Args:
        time: A column of numbers, dates or times, or an Enum. Each value is a block, up to 400.
        blocks: Make this many blocks instead, of about equal rows. A value is never split.
        window: Fit on this many of the latest blocks, not on all the earlier ones.

    >>> import polars_const as const
    >>> data = pl.DataFrame({"year": [1, 1, 2, 3], "sales": [1, 3, 8, 20]})
    >>> const.out_of_fold(data, "sales", "mse", folds=forward("year")).to_list()
    [None, None, 2.0, 4.0]
    """
    if not isinstance(time, str):
        raise ValueError(f"forward takes the name of a column, got {time!r}")
    for name, value, least in (("blocks", blocks, 2), ("window", window, 1)):
        if value is not None and not (isinstance(value, Integral) and least <= value <= MAX_BLOCKS):
            raise ValueError(f"{name} must be a count from {least} to {MAX_BLOCKS}, got {value!r}")
    return Forward(time, blocks, window)


def check(folds: Folds, seed: int) -> None:
    if not isinstance(seed, Integral):
        raise ValueError(f"seed must be a whole number, got {seed!r}")
    counted = isinstance(folds, Integral) and 2 <= int(folds) <= MAX_FOLDS
    if not (counted or isinstance(folds, str | Forward)):
        raise ValueError(
            f"folds must be a column, const.forward(...) or a count from 2 to {MAX_FOLDS}, "
            f"got {folds!r}"
        )


class Trial(NamedTuple):
    """Held-out losses to choose priors by.

    Attributes:
        plan: How the constants of this trial are fitted.
        votes: Whether the losses of a part (column) count toward the prior of a part (row).
        serves: For each part, the one whose units and earlier choices its constants use.
    """

    plan: Array
    votes: Array
    serves: Array


@dataclass(frozen=True)
class Splits:
    """Each row's part; the plan, as [part, range, start or stop]; and the parts that it is for."""

    parts: Array
    plan: Array
    wanted: Array
    trials: Sequence[Trial] = ()

    @property
    def count(self) -> int:
        return len(self.plan)


def _plan(*ranges: tuple[Array | int, Array | int]) -> Array:
    ends = np.broadcast_arrays(*(np.atleast_1d(end) for pair in ranges for end in pair))
    return np.stack(ends, axis=1).reshape(-1, len(ranges), 2).astype(np.int64)


def out_of_fold(fold: Array, count: int, seed: int, choosing: bool) -> Splits:
    """Each fold's constants, and its prior if `choosing`, come from the other folds."""
    if choosing and count == 2:
        return _two_folds(fold, seed)
    part = np.arange(count)
    plan, wanted = _plan((0, part), (part + 1, count)), np.ones(count, bool)
    if not choosing:
        return Splits(fold, plan, wanted)
    # Neighbouring folds form a few bands. A band's prior is chosen on the others, each of which
    # is scored with constants that have seen neither band.
    bands = min(count, INNER_FOLDS)
    band = part * bands // count
    starts = np.searchsorted(band, np.arange(bands + 1))
    trials = []
    for step in range(1, 1 + min(bands - 1, math.ceil(ENOUGH_ROWS / max(len(fold), 1)))):
        served = (band + step) % bands
        a, b = np.minimum(band, served), np.maximum(band, served)
        inner = _plan((0, starts[a]), (starts[a + 1], starts[b]), (starts[b + 1], count))
        trials.append(Trial(inner, band[:, None] == served, starts[served]))
    return Splits(fold, plan, wanted, trials)


def _two_folds(fold: Array, seed: int) -> Splits:
    """No third fold is left to choose a prior on, so each of the two is dealt into parts."""
    inner = dealt(len(fold), INNER_FOLDS, seed + 1)
    parts = stored(Lazy(lambda fold, inner: fold * INNER_FOLDS + inner, fold, inner))
    part = np.arange(2 * INNER_FOLDS)
    own = part // INNER_FOLDS * INNER_FOLDS
    other = INNER_FOLDS - own
    trial = Trial(_plan((own, part), (part + 1, own + INNER_FOLDS)), own[:, None] != own, other)
    return Splits(parts, _plan((other, other + INNER_FOLDS)), np.ones(len(part), bool), [trial])


def after_training(fold: Array, count: int, new_rows: int) -> Splits:
    """New rows, as the last part, take their constants from training rows in `count` folds."""
    part = np.arange(count + 1)
    plan, last = _plan((0, part), (np.minimum(part + 1, count), count)), part == count
    parts = chained(fold, np.broadcast_to(np.uint32(count), new_rows)) if new_rows else fold
    trial = Trial(plan, last[:, None] & ~last, np.full(count + 1, count))
    return Splits(parts, plan, last, [trial] if count > 1 else [])


def in_time(
    block: Array, count: int, window: int | None, trained: bool, first: Array | None
) -> Splits:
    """Each block takes its constants from earlier ones, and its prior from their losses.

    Args:
        trained: Whether block 0 is the training rows, which every window keeps.
        first: Inner folds for the rows of block 0, to choose the first priors on.
    """
    lead = 1 if first is None else INNER_FOLDS
    parts = block
    if first is not None:
        parts = scratch(len(block), np.uint32)
        done = 0
        for rows in pieces(0, len(block)):
            parts[rows] = block[rows] + (lead - 1)
            early = np.flatnonzero(block[rows] == 0)
            parts[rows][early] = first[done : done + len(early)]
            done += len(early)
    part = np.arange(count + lead - 1)
    later = part >= lead
    start = np.zeros_like(part) if window is None else part - window
    start = np.where(start < lead, lead if trained else 0, start)
    always = np.where(later, lead * trained, part)
    plan = _plan((0, always), (np.where(later, start, part + 1), np.where(later, part, lead)))
    return Splits(
        parts, plan, later, [] if first is None else [Trial(plan, part[:, None] > part, part)]
    )


def first_folds(block: Array, columns: Sequence[Array], seed: int) -> Array:
    """Inner folds for the rows of block 0, dealt in the order of their values, not of the table."""
    early = kept(Lazy(np.logical_not, block), *columns)
    values = pl.DataFrame({f"column{index}": column for index, column in enumerate(early)})
    order = values.select(pl.arg_sort_by(values.columns)).to_series().to_numpy()
    return np.asarray(dealt(len(order), INNER_FOLDS, seed)[inverse(order)])


def blocks_of(folds: Forward, time: Coded) -> tuple[Array, int]:
    """Each row's block, and how many there are."""
    values, name = time.values, repr(folds.time)
    dtype = values.dtype
    if not (dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Enum):
        raise ValueError(
            f"forward needs {name} to be numbers, dates, times or an Enum, got {dtype}: "
            "text does not sort in time order"
        )
    if values.has_nulls() or (dtype.is_float() and values.is_nan().any()):
        raise ValueError(f"forward needs a time for every row, but {name} has a null or NaN")
    if folds.blocks is None:
        if len(values) > MAX_BLOCKS:
            raise ValueError(
                f"forward takes up to {MAX_BLOCKS} blocks, but {name} has {len(values):,} values; "
                "set blocks"
            )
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
    sizes = [stop - start for start, stop in pairwise([*starts, len(values)])]
    block = np.repeat(np.arange(folds.blocks, dtype=np.uint32), sizes)
    return stored(looked_up(block, time.codes)), folds.blocks


def named_folds(name: str, column: Coded) -> tuple[Array, int]:
    if not 2 <= len(column.values) <= MAX_FOLDS:
        raise ValueError(
            f"the folds column {name!r} must have 2 to {MAX_FOLDS} values, got {len(column.values)}"
        )
    return column.codes, len(column.values)


def counted_folds(count: int, seed: int, groups: Array, clusters: Keys) -> Array:
    """Deal rows, or whole clusters.

    Holding out a cluster that holds whole groups would leave those groups with no constant, and
    so weaken the baseline. The rows of such a cluster are dealt one by one.
    """
    by_row = dealt(len(groups), count, seed)
    if not clusters.depth or not len(groups):
        return by_row
    group, cluster, rows = _crossed(groups, clusters.codes, clusters.count)
    spans = np.bincount(group)
    held = np.bincount(cluster, rows * (spans == 1)[group], clusters.count)
    apart = 2 * held > np.bincount(cluster, rows, clusters.count)
    fold = np.full(clusters.count, count, np.uint32)
    fold[~apart] = dealt(int(np.count_nonzero(~apart)), count, seed)
    by_cluster = looked_up(fold, clusters.codes)
    folds = stored(Lazy(lambda a, b: np.where(a < count, a, b), by_cluster, by_row))
    return spread_out(folds, count, seed, groups, spans)


def spread_out(folds: Array, count: int, seed: int, groups: Array, spans: Array | None) -> Array:
    """Deal one by one the rows of each group that clusters have put nearly all in one fold.

    `spans` is how many clusters each group is in; without it, the folds are the clusters. Those
    are the user's own, so they stay as they are unless a quarter of the rows is affected.
    """
    if not len(groups):
        return folds
    group, _, rows = _crossed(groups, folds, count)
    size, most = np.bincount(group, rows), np.zeros(group[-1] + 1, np.int64)
    np.maximum.at(most, group, rows)
    # A group with a row or so to a cluster fares no worse than it would by rows.
    clumped = 2 * (np.bincount(group) if spans is None else spans) <= size
    stranded = clumped & (size - most < size * (count - 1) / count / 3)
    if size[stranded].sum() <= (len(groups) / 4 if spans is None else 0):
        return folds
    return stored(
        Lazy(np.where, looked_up(stranded, groups), dealt(len(groups), count, seed), folds)
    )


def _crossed(groups: Array, codes: Array, count: int) -> tuple[Array, Array, Array]:
    """The pairs of a group and a code that occur, and the rows of each."""
    cell, group, code = pairs(groups, int(groups.max()) + 1, codes, count)
    return group, code, sizes_of(cell, len(group))


def dealt(rows: int, count: int, seed: int) -> Array:
    """Each run of `count` rows goes once round the folds from a random start, so sizes are even."""
    folds, key = scratch(rows, np.uint32), np.uint64(int(seed) % 2**64)
    in_threads(lambda part: _deal(folds[part], part.start, int(count), key), pieces(0, rows))
    return folds


@kernel
def _deal(folds: Array, first: int, count: int, seed: np.uint64) -> None:
    """The start of run r is SplitMix64's output for seed and r, which no library can change."""
    row, step = 0, first % count
    run = np.uint64(first // count)
    while row < len(folds):
        run += np.uint64(1)
        z = seed * np.uint64(0xD1342543DE82EF95) + run * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        start = np.int64((z >> np.uint64(32)) * np.uint64(count) >> np.uint64(32))
        for place in range(step, min(count, step + len(folds) - row)):
            folds[np.uint64(row)] = start + place - count * (start + place >= count)
            row += 1
        step = 0
