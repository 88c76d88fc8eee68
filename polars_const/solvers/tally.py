"""The weight of each label in each group."""

import numpy as np

from polars_const.solvers.groups import BLOCK, Array, Groups, offsets_of
from polars_const.solvers.jit import compensated_add, frozen, kernel


def tally(groups: Groups, count: int) -> Groups:
    """The same groups with one row per label; y holds codes under `count`."""

    def merge(offsets: Array, codes: Array, w: Array | None) -> Groups:
        sizes, found = np.empty(len(offsets) - 1, np.int64), np.empty(len(codes) + 1, np.int64)
        weights, table = np.empty(len(codes)), np.zeros((count, 2))
        rows = frozen(offsets), frozen(codes.astype(np.int64, copy=False)), frozen(w)
        n = _merge(*rows, table, sizes, found, weights)
        return Groups(offsets_of(sizes), found[:n].copy(), weights[:n].copy())

    # Each piece clears a table of all the labels, which pays only where they are few.
    if not groups.large or count > BLOCK:
        return merge(groups.offsets, groups.y, groups.w)
    pieces = groups.in_pieces(merge, groups.y, groups.w)
    codes = np.concatenate([piece.y for piece in pieces])
    weights = np.concatenate([piece.w for piece in pieces if piece.w is not None])
    return merge(np.array([0, len(codes)]), codes, weights)


@kernel
def _merge(
    offsets: Array, codes: Array, w: Array, table: Array, sizes: Array, found: Array, weights: Array
) -> int:
    n = 0
    for g in range(len(sizes)):
        first = n
        for i in range(np.uint64(offsets[g]), np.uint64(offsets[g + 1])):
            code = np.uint64(codes[i])
            total = table[code, 0]
            found[n] = code  # kept only if the label is new, which avoids a branch
            if not len(w):
                table[code, 0] = total + 1
            else:
                table[code, 0], table[code, 1] = compensated_add(total, table[code, 1], w[i])
            n += (total == 0) & (table[code, 0] > 0)
        for j in range(first, n):
            code = np.uint64(found[j])
            weights[j] = table[code, 0]
            table[code, 0] = table[code, 1] = 0.0
        sizes[g] = n - first
    return n
