"""Tallies: the weight of each label in each group.

They are `Runs` with one row for each label of a group. The row's y is the label's code, and its w
is the label's weight.
"""

from dataclasses import replace

import numpy as np

from polars_const.groups.columns import (
    Array,
    ByGroup,
    ByRow,
    Lazy,
    Offsets,
    offsets_of,
)
from polars_const.groups.grouped import Grouped
from polars_const.groups.runs import BLOCK, Runs, one_run
from polars_const.groups.scattered import LOST, SUM, Scattered, sizes_of, sums_of
from polars_const.support.jit import compensated_add, frozen, kernel, strict

MOST_PAIRS = 1 << 22  # of a group and a label, in one table; it then takes 64 MB in each thread
ABSENT = -1  # the place of a label that a group lacks


class Tallies(Runs):
    """Runs that are known to be tallies already."""


def ready_to_tally(groups: Grouped, count: int) -> Runs:
    """The groups that have rows, as runs for `tally`. Their y are codes under `count`.

    Where the pairs of a group and a label are fewer than the rows, scattered rows are added
    straight into a table of those pairs. That takes about half as long as sorting them into runs.
    """
    pair_count = len(groups) * count
    if not isinstance(groups, Scattered) or not 0 < pair_count <= min(len(groups.y), MOST_PAIRS):
        return groups.in_runs()

    pair = Lazy(lambda group, label: group * np.uint32(count) + label, groups.codes, groups.y)
    if groups.w is None:
        weights = sizes_of(pair, pair_count).astype(float)
    else:
        weights = sums_of(pair, pair_count, values=groups.w)
    if not weights.max() < np.inf:  # a sum overflowed, and runs rescale the weights before adding
        return groups.in_runs()

    sizes = np.empty(len(groups), np.int64)
    found_codes = np.empty(pair_count + 1, np.uint32)
    found_weights = np.empty(pair_count + 1)
    table = weights.reshape(len(groups), count)
    length = _list_labels(table, sizes, found_codes, found_weights)
    offsets = offsets_of(sizes[sizes > 0])
    return Tallies(offsets=offsets, y=found_codes[:length], w=found_weights[:length])


@kernel
def _list_labels(table: Array, sizes: ByGroup, codes: Array, weights: Array) -> int:
    """From the weights in `table[group, label]`, write the tallies, and give their length."""
    length = np.uint64(0)
    for group in range(len(sizes)):
        first = length
        for code, weight in enumerate(table[group]):
            codes[length] = code  # overwritten unless the label has weight, which avoids a branch
            weights[length] = weight
            length += np.uint64(weight > 0)
        sizes[group] = length - first
    return int(length)


def tally(groups: Runs, count: int) -> Runs:
    """The tallies of groups whose y are codes under `count`. Labels come in no set order."""
    if isinstance(groups, Tallies):
        return groups

    def tally_rows(offsets: Offsets, codes: ByRow, w: ByRow | None) -> Runs:
        running_sums = np.zeros((count, 2))
        sizes = np.empty(len(offsets) - 1, np.int64)
        found_codes = np.empty(len(codes) + 1, np.uint32)
        found_weights = np.empty(len(codes))
        results = sizes, found_codes, found_weights
        length = _tally_runs(frozen(offsets), frozen(codes), frozen(w), running_sums, results)
        # The copies free the room that was not needed.
        found_codes = found_codes[:length].copy()
        found_weights = found_weights[:length].copy()
        return Tallies(offsets=offsets_of(sizes), y=found_codes, w=found_weights)

    # Each piece clears a table of all the labels, which pays only where the labels are few.
    if not groups.large or count > BLOCK:
        return tally_rows(groups.offsets, groups.y, groups.w)
    by_piece = groups.in_pieces(tally_rows, groups.y, groups.w)
    codes = np.concatenate([piece.y for piece in by_piece])
    weights = np.concatenate([weights_of(piece) for piece in by_piece])
    return tally_rows(one_run(codes).offsets, codes, weights)


@kernel
def _tally_runs(
    offsets: Offsets,
    codes: ByRow,
    w: ByRow,
    running_sums: Array,
    results: tuple[ByGroup, Array, Array],
) -> int:
    """Write the tallies into `results`, and give their length. An empty `w` means no weights.

    `running_sums[code]` holds a label's weight so far in one group. It is all 0 between groups.
    """
    sizes, found_codes, found_weights = results
    label_count = len(running_sums)
    length = np.uint64(0)
    for group in range(len(sizes)):
        first = length
        start = np.uint64(offsets[group])
        end = np.uint64(offsets[group + 1])
        # To list a group's labels, either look at every label, or note each as it first appears.
        # Both ways write a code that is overwritten unless it is wanted, which avoids a branch.
        looks_at_all = label_count <= end - start
        for row in range(start, end):
            running = running_sums[codes[row]]
            so_far = running[SUM]
            if len(w):
                running[SUM], running[LOST] = compensated_add(so_far, running[LOST], w[row])
            else:
                running[SUM] = so_far + 1
            if not looks_at_all:
                found_codes[length] = codes[row]
                length += np.uint64((so_far == 0) & (running[SUM] > 0))
        if looks_at_all:
            for code in range(label_count):
                found_codes[length] = code
                length += np.uint64(running_sums[code, SUM] > 0)

        for place in range(first, length):
            running = running_sums[found_codes[place]]
            found_weights[place] = running[SUM]
            running[SUM] = 0.0
            running[LOST] = 0.0
        sizes[group] = length - first
    return int(length)


def weights_of(tallies: Runs) -> ByRow:
    """For each row of the tallies, the weight of its label."""
    assert tallies.w is not None
    return tallies.w


def shares_of(tallies: Runs) -> ByRow:
    """For each row of the tallies, its label's share of the group's weight."""
    return np.asarray(weights_of(tallies) / tallies.spread(tallies.total))


def in_order(tallies: Runs) -> Runs:
    """The same tallies, with each group's labels in the order of their codes."""
    # Codes have 32 bits, so this sorts by group and then by code.
    sort_key = tallies.spread(np.arange(len(tallies)) << 32) + tallies.y
    if (sort_key[:-1] < sort_key[1:]).all():
        return tallies
    order = np.argsort(sort_key)
    return replace(tallies, y=tallies.y[order], w=weights_of(tallies)[order])


def places_in(tallies: Runs, groups: Array, labels: Array) -> Array:
    """For each pair of a group and a label, its row in tallies that are `in_order`, or ABSENT."""
    groups = frozen(groups.astype(np.uint32, copy=False))
    labels = frozen(labels.astype(np.uint32, copy=False))
    places = np.empty(len(groups), np.int64)
    _find_places(frozen(tallies.offsets), frozen(tallies.y), groups, labels, places)
    return places


@kernel
def _find_places(
    offsets: Offsets, codes: ByRow, groups: Array, labels: Array, places: Array
) -> None:
    for pair in range(len(groups)):
        places[pair] = place_of(offsets, codes, groups[pair], labels[pair])


@strict
def place_of(offsets: Offsets, codes: ByRow, group: int, label: int) -> int:
    """`places_in` for one pair, by bisection. `offsets` and `codes` are those of the tallies."""
    low = offsets[group]
    size = offsets[group + 1] - low
    if label < size and codes[np.uint64(low + label)] == label:  # as when no label is lacking
        return int(low + label)
    while size > 1:
        half = size >> 1
        in_upper_half = codes[np.uint64(low + half)] <= label
        low += half * in_upper_half
        size -= half
    if size and codes[np.uint64(low)] == label:
        return int(low)
    return ABSENT
