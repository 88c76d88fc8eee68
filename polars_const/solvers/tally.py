"""Tallies: the weight of each label in each group.

They are `Runs` with one row for each label of a group, whose y is its code and w its weight.
"""

from dataclasses import replace

import numpy as np

from polars_const.groups.columns import Array, offsets_of
from polars_const.groups.runs import BLOCK, Runs
from polars_const.support.jit import compensated_add, frozen, kernel, strict


def tally(groups: Runs, count: int) -> Runs:
    """The tallies of groups whose y are codes under `count`. Labels come in no set order."""

    def merge(offsets: Array, codes: Array, w: Array | None) -> Runs:
        sizes, found = np.empty(len(offsets) - 1, np.int64), np.empty(len(codes) + 1, np.uint32)
        weights, table = np.empty(len(codes)), np.zeros((count, 2))
        n = _merge(frozen(offsets), frozen(codes), frozen(w), table, sizes, found, weights)
        return Runs(offsets_of(sizes), found[:n].copy(), weights[:n].copy())

    # Each piece clears a table of all the labels, which pays only where they are few.
    if not groups.large or count > BLOCK:
        return merge(groups.offsets, groups.y, groups.w)
    pieces = groups.in_pieces(merge, groups.y, groups.w)
    codes = np.concatenate([piece.y for piece in pieces])
    weights = np.concatenate([weights_of(piece) for piece in pieces])
    return merge(np.array([0, len(codes)]), codes, weights)


def weights_of(tallies: Runs) -> Array:
    """For each row of the tallies, the weight of its label."""
    assert tallies.w is not None
    return tallies.w


def shares_of(tallies: Runs) -> Array:
    """For each row of the tallies, its label's share of the group's weight."""
    return np.asarray(weights_of(tallies) / tallies.spread(tallies.total))


def in_order(tallies: Runs) -> Runs:
    """The same tallies, with each group's labels in the order of their codes."""
    places = tallies.spread(np.arange(len(tallies)) << 32) + tallies.y
    if (places[:-1] < places[1:]).all():
        return tallies
    order = np.argsort(places)
    return replace(tallies, y=tallies.y[order], w=weights_of(tallies)[order])


def places_in(tallies: Runs, groups: Array, labels: Array) -> Array:
    """For each pair of a group and a label, its row in tallies that are `in_order`, or else -1."""
    places = np.empty(len(groups), np.int64)
    groups, labels = (frozen(x.astype(np.uint32, copy=False)) for x in (groups, labels))
    _bisect(frozen(tallies.offsets), frozen(tallies.y), groups, labels, places)
    return places


@kernel
def _bisect(offsets: Array, codes: Array, groups: Array, labels: Array, places: Array) -> None:
    for i in range(len(groups)):
        places[i] = place_of(offsets, codes, groups[i], labels[i])


@strict
def place_of(offsets: Array, codes: Array, group: int, label: int) -> int:
    """`places_in` for one pair, by bisection."""
    low, size = offsets[group], offsets[group + 1] - offsets[group]
    if label < size and codes[np.uint64(low + label)] == label:  # as when no label is lacking
        return int(low + label)
    while size > 1:
        half = size >> 1
        low += half * (codes[np.uint64(low + half)] <= label)
        size -= half
    return int(low) if size and codes[np.uint64(low)] == label else -1


@kernel
def _merge(
    offsets: Array, codes: Array, w: Array, table: Array, sizes: Array, found: Array, weights: Array
) -> int:
    """Write the tallies as `sizes` by group, and `found` codes and `weights`; give their length.

    `table[code]` holds a label's weight so far and its rounding error. It is all 0 between groups.
    """
    n = np.uint64(0)
    for g in range(len(sizes)):
        first, start, end = n, np.uint64(offsets[g]), np.uint64(offsets[g + 1])
        few = len(table) <= end - start  # then looking at every label is the cheaper way
        for i in range(start, end):
            row = table[codes[i]]
            total = row[0]
            if len(w):
                row[0], row[1] = compensated_add(total, row[1], w[i])
            else:
                row[0] = total + 1
            if not few:
                found[n] = codes[i]  # kept only if the label is new, which avoids a branch
                n += np.uint64((total == 0) & (row[0] > 0))
        for code in range(len(table) if few else 0):
            found[n] = code
            n += np.uint64(table[code, 0] > 0)
        for j in range(first, n):
            row = table[found[j]]
            weights[j], row[0], row[1] = row[0], 0.0, 0.0
        sizes[g] = n - first
    return int(n)
