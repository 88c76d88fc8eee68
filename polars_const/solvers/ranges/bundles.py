"""Bundles: consecutive windows that all reach one point, the anchor, and so can share their work.

Each window of a bundle is some rows just before the anchor and some just after it. The two
stretches that lead away from the anchor are the bundle's arms. Running sums along the arms give the
weight of every window, from that window's own rows alone.

    rows        a b c d | e f g       The anchor is at the bar. The arms are d c b a, and e f g.
    window 0    a b c d |             It takes 4 rows of the first arm, and none of the second.
    window 1      b c d | e
    window 2          d | e f g

Windows of several parts have an anchor, and two arms, for each part.
"""

from typing import NamedTuple

import numpy as np

from polars_const.groups.columns import Array, Offsets
from polars_const.solvers.ranges.windows import ByWindow, Windows
from polars_const.support.jit import frozen, kernel, strict

# Windows that move forward put each row into about two bundles. Many more than that means that
# short and long windows take turns, and are better bundled apart.
MOST_BUNDLES_PER_ROW = 4


class Bundles(NamedTuple):
    """Bundle b is the windows from `offsets[b]` up to `offsets[b + 1]`.

    Attributes:
        starts: With `stops`, the windows, as in `Windows`.
        anchor: As [bundle, part], the anchor; 0 if that part of every window is empty.
        first_start: With `last_stop`, as [bundle, part], the far ends of the anchor's two arms.
    """

    starts: Array
    stops: Array
    offsets: Offsets
    anchor: Array
    first_start: Array
    last_stop: Array

    def sizes(self) -> Array:
        """Each bundle's number of rows."""
        return np.asarray((self.last_stop - self.first_start).sum(axis=1, dtype=np.int64))


def bundled(windows: Windows, rows: int) -> tuple[Bundles, ByWindow | None]:
    """The windows of a column of `rows` rows, in bundles that hold each row only a few times.

    If that takes another order of the windows, their old numbers are given too, in the new order.
    """
    bundles = _in_order(windows)
    if bundles.sizes().sum() <= MOST_BUNDLES_PER_ROW * rows:
        return bundles, None
    _, power_of_two = np.frexp(windows.sizes)
    order = np.argsort(power_of_two.astype(np.uint8), kind="stable")
    return _in_order(windows.taken(order)), order


def _in_order(windows: Windows) -> Bundles:
    """Bundles of the windows as they come."""
    most_bundles = len(windows) + 1
    shape = most_bundles, len(windows.starts)
    room = Bundles(
        starts=frozen(windows.starts),
        stops=frozen(windows.stops),
        offsets=np.zeros(most_bundles + 1, np.int64),
        anchor=np.zeros(shape, np.uint32),
        first_start=np.zeros(shape, np.uint32),
        last_stop=np.zeros(shape, np.uint32),
    )
    count = _fill(room)
    return room._replace(
        offsets=room.offsets[: count + 1],
        anchor=room.anchor[:count],
        first_start=room.first_start[:count],
        last_stop=room.last_stop[:count],
    )


@kernel
def _fill(bundles: Bundles) -> int:
    """Put each window into the last bundle, or else into a new one. Gives the number of bundles.

    The anchor is where a bundle's first window stops, since later windows mostly stop later.
    """
    parts, windows = bundles.starts.shape
    bundle = 0
    for window in range(windows):
        bundle += int(_misses_anchor(bundles, bundle, window))
        bundles.offsets[bundle + 1] = window + 1
        for part in range(parts):
            start = bundles.starts[part, window]
            stop = bundles.stops[part, window]
            if start == stop:
                continue
            slot = bundle, part
            if bundles.anchor[slot] == 0:
                bundles.anchor[slot] = stop
                bundles.first_start[slot] = start
            bundles.first_start[slot] = min(bundles.first_start[slot], start)
            bundles.last_stop[slot] = max(bundles.last_stop[slot], stop)
    return bundle + 1


@strict
def _misses_anchor(bundles: Bundles, bundle: int, window: int) -> bool:
    """Whether a part of the window has rows, but does not reach the bundle's anchor."""
    misses = False
    for part in range(len(bundles.starts)):
        start = bundles.starts[part, window]
        stop = bundles.stops[part, window]
        anchor = bundles.anchor[bundle, part]
        both_have_rows = (start < stop) & (anchor > 0)
        misses |= both_have_rows & ((anchor < start) | (stop < anchor))
    return misses
