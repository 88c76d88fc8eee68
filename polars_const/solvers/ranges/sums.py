"""The weight, mean and extremes of any window, from a binary tree of sums over the rows.

A node of height h sums 2^h consecutive rows, and a window is made of at most two nodes of each
height. Only nodes that lie wholly inside the window are added, and nothing is subtracted. So a row
outside a window cannot change its result, not even by rounding.
"""

from dataclasses import dataclass

import numpy as np

from polars_const.groups.columns import Array, ByRow, pieces
from polars_const.solvers.ranges.windows import ByWindow, Windows
from polars_const.support.jit import frozen, kernel, strict
from polars_const.support.threads import in_threads

# The columns of the table of nodes: the weight, the sum of weight times y, and the extremes of y.
WEIGHT, SUM, LOW, HIGH = range(4)
EMPTY_NODE = (0.0, 0.0, np.inf, -np.inf)


@dataclass(frozen=True, kw_only=True)
class Sums:
    """Each window's total weight, weighted mean, and least and greatest y.

    An empty window has a weight of 0, and its mean is NaN.
    """

    total: ByWindow
    centre: ByWindow
    span: tuple[ByWindow, ByWindow]


class SumTree:
    """The tree for some rows, each of which may stand for several, as a cell does.

    Args:
        weight: Each row's weight.
        weighted_sum: Its weight times its y. No sum of these may overflow.
        span: Its least and its greatest y.
    """

    def __init__(self, weight: ByRow, weighted_sum: ByRow, span: tuple[ByRow, ByRow]) -> None:
        # The rows come first, then the nodes of each height in turn. The last node stays empty.
        self._rows = len(weight)
        self._nodes = np.empty((2 * self._rows + 1, len(EMPTY_NODE)))
        self._nodes[-1] = EMPTY_NODE
        low, high = span
        _build(frozen(weight), frozen(weighted_sum), frozen(low), frozen(high), self._nodes)

    @staticmethod
    def of_weights(weight: ByRow) -> "SumTree":
        """The tree for rows whose y are all 0, where only each window's weight is wanted."""
        zeros = np.zeros(len(weight))
        return SumTree(weight, zeros, (zeros, zeros))

    def sums(self, windows: Windows) -> Sums:
        """The sums of each window."""
        total, centre, low, high = (np.empty(len(windows)) for _ in range(4))

        def add_up(piece: slice) -> None:
            starts = frozen(windows.starts[:, piece])
            stops = frozen(windows.stops[:, piece])
            results = total[piece], centre[piece], low[piece], high[piece]
            _add_up(self._nodes, self._rows, starts, stops, results)

        in_threads(add_up, pieces(0, len(windows)))
        return Sums(total=total, centre=centre, span=(low, high))


@kernel
def _build(weight: ByRow, weighted_sum: ByRow, low: ByRow, high: ByRow, nodes: Array) -> None:
    """Write the rows as the nodes of height 0, and each higher node from its two children."""
    for row in range(len(weight)):
        nodes[row, WEIGHT] = weight[row]
        nodes[row, SUM] = weighted_sum[row]
        nodes[row, LOW] = low[row]
        nodes[row, HIGH] = high[row]
    first_child = 0
    children = len(weight)
    while children > 1:
        for pair in range(children // 2):
            left = nodes[first_child + 2 * pair]
            right = nodes[first_child + 2 * pair + 1]
            parent = nodes[first_child + children + pair]
            parent[WEIGHT] = left[WEIGHT] + right[WEIGHT]
            parent[SUM] = left[SUM] + right[SUM]
            parent[LOW] = min(left[LOW], right[LOW])
            parent[HIGH] = max(left[HIGH], right[HIGH])
        first_child += children
        children //= 2


@kernel
def _add_up(
    nodes: Array, rows: int, starts: Array, stops: Array, results: tuple[ByWindow, ...]
) -> None:
    """Write each window's weight, mean, least y and greatest y."""
    totals, centres, lows, highs = results
    for window in range(len(totals)):
        sums = EMPTY_NODE
        for part in range(len(starts)):
            sums = _with_range(sums, nodes, rows, starts[part, window], stops[part, window])
        weight, weighted_sum, low, high = sums
        mean = float(np.float64(weighted_sum) / weight)
        totals[window] = weight
        lows[window] = low
        highs[window] = high
        # Rounding must not take a mean out of its window's span.
        mean = low if mean < low else mean
        centres[window] = high if mean > high else mean


Node = tuple[float, float, float, float]


@strict
def _with_range(sums: Node, nodes: Array, rows: int, first_row: int, end_row: int) -> Node:
    """The sums so far, with the rows from `first_row` up to `end_row` added."""
    empty = len(nodes) - 1
    start = np.int64(first_row)
    stop = np.int64(end_row)
    first_of_height = 0
    count_of_height = rows
    while start < stop:
        # An end of the range that splits a pair is added now. The rest is made of their parents.
        # Adding the empty node instead of nothing saves a branch that cannot be predicted.
        left = first_of_height + start if start & 1 else empty
        right = first_of_height + stop - 1 if stop & 1 else empty
        sums = _with_node(sums, nodes[np.uint64(left)])
        sums = _with_node(sums, nodes[np.uint64(right)])
        start = (start + 1) >> 1
        stop >>= 1
        first_of_height += count_of_height
        count_of_height >>= 1
    return sums


@strict
def _with_node(sums: Node, node: Array) -> Node:
    """The sums so far, with one node added."""
    weight, weighted_sum, low, high = sums
    weight += node[WEIGHT]
    weighted_sum += node[SUM]
    return weight, weighted_sum, min(low, node[LOW]), max(high, node[HIGH])
