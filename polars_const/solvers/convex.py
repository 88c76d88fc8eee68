"""The solver for a user's own convex loss: a golden-section search on all groups together.

The search keeps a bracket for each group: three constants, of which the middle one has the least
loss. A convex loss then has its minimum between the outer two.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from polars_const.groups.columns import ByGroup
from polars_const.groups.grouped import Grouped
from polars_const.groups.runs import Runs
from polars_const.solvers.rules import broken
from polars_const.solvers.solver import RowLoss, Solver, between

# From a constant for each group, and a mask of groups, to the mean loss of each masked group.
Objective: TypeAlias = Callable[[ByGroup, ByGroup], ByGroup]

GOLDEN = (3 - 5**0.5) / 2  # how far into a bracket's wider side each new constant is tried
LEVEL = 2e-15  # losses this close, in proportion, are equal: it is about ten ulps
DOUBLINGS = 600  # of the bracket, in search of a minimum outside the data
# The search stops at this share of a bracket's first width. A loss that reaches 0 at a constant
# of 0 never looks level, so nothing else would stop it.
NARROWEST = 1e-22
FLAT_PROBE = 1e-6  # share of the first bracket: how far from the minimum to look for a flat stretch
EDGE_BISECTIONS = 52  # to find an edge of a flat stretch; one for each bit of a double


@dataclass(frozen=True)
class GoldenSection(Solver):
    """Minimises the mean of a row loss, from its values alone."""

    row: RowLoss
    calls_polars = True

    def interval(self, groups: Grouped) -> tuple[ByGroup, ByGroup]:
        objective = _objective(self.row, groups.in_runs())
        first_bracket = _bracket(objective, *groups.span)
        minimum = _narrowed(objective, first_bracket).middle
        best = _flat_midpoint(objective, minimum, first_bracket)
        return best, best


@dataclass(frozen=True, kw_only=True)
class _Point:
    """A constant for each group, and the group's loss at that constant."""

    constant: ByGroup
    loss: ByGroup

    def replaced(self, where: ByGroup, other: "_Point") -> "_Point":
        """This point, but with `other` in the groups of the mask `where`."""
        return _Point(
            constant=np.where(where, other.constant, self.constant),
            loss=np.where(where, other.loss, self.loss),
        )


@dataclass(frozen=True, kw_only=True)
class _Bracket:
    """Three points for each group, with rising constants."""

    low: _Point
    middle: _Point
    high: _Point

    @property
    def width(self) -> ByGroup:
        return np.asarray(self.high.constant - self.low.constant)

    def replaced(self, where: ByGroup, *, low: _Point, middle: _Point, high: _Point) -> "_Bracket":
        """This bracket, but with the given points in the groups of the mask `where`."""
        return _Bracket(
            low=self.low.replaced(where, low),
            middle=self.middle.replaced(where, middle),
            high=self.high.replaced(where, high),
        )


def _objective(row: RowLoss, groups: Runs) -> Objective:
    """The mean row loss of these groups. It is infinite outside the loss's domain."""

    def mean_loss(some: Runs, constants: ByGroup) -> ByGroup:
        return some.mean(row, some.y, some.spread(constants))

    def objective(constants: ByGroup, wanted: ByGroup) -> ByGroup:
        losses = np.full(len(groups), np.nan)
        # Leaving groups out costs a copy of the rows, so it waits until most have finished.
        wanted_rows = groups.sizes[wanted].sum()
        if 2 * wanted_rows > len(groups.y):
            losses = mean_loss(groups, constants)
        elif wanted_rows:
            losses[wanted] = mean_loss(groups.only(wanted), constants[wanted])
        return np.where(np.isnan(losses), np.inf, losses)

    return objective


def _tried(objective: Objective, constants: ByGroup, wanted: ByGroup) -> _Point:
    """The point at these constants. Its loss means nothing outside the mask `wanted`."""
    return _Point(constant=constants, loss=objective(constants, wanted))


def _bracket(objective: Objective, least_y: ByGroup, greatest_y: ByGroup) -> _Bracket:
    """A bracket with the least loss in the middle. It starts as the span of y, and moves out."""
    everywhere = np.ones(len(least_y), bool)
    # A group with one value of y gets room on both sides of it.
    room = np.where(least_y == 0, 1, np.abs(least_y) / 2)
    room = np.where(least_y < greatest_y, 0, room)
    bracket = _Bracket(
        low=_tried(objective, least_y - room, everywhere),
        middle=_tried(objective, between(least_y, greatest_y), everywhere),
        high=_tried(objective, greatest_y + room, everywhere),
    )
    losses = [bracket.low.loss, bracket.middle.loss, bracket.high.loss]
    undefined = np.isinf(losses).all(axis=0)
    if undefined.any():
        rule = "the loss must be finite somewhere between the least and greatest y"
        span = f"[{least_y[undefined][0]}, {greatest_y[undefined][0]}]"
        raise broken("convex", rule, f"no finite loss in {span}")

    for _ in range(DOUBLINGS):
        low = bracket.low
        middle = bracket.middle
        high = bracket.high
        goes_down = low.loss < middle.loss
        goes_up = ~goes_down & (high.loss < middle.loss)
        moving = goes_down | goes_up
        if not moving.any() and np.isfinite(middle.loss).all():
            return bracket
        beyond = np.where(goes_down, low.constant - bracket.width, high.constant + bracket.width)
        new = _tried(objective, beyond, moving)
        bracket = bracket.replaced(goes_down, low=new, middle=low, high=middle)
        bracket = bracket.replaced(goes_up, low=middle, middle=high, high=new)
    raise broken("convex", "the loss must have a minimum", "one that falls without end")


def _narrowed(objective: Objective, bracket: _Bracket) -> _Bracket:
    """Each bracket, shrunk until its loss is level. By convexity, its middle is then a minimum."""
    least_width = NARROWEST * bracket.width
    while True:
        low = bracket.low
        middle = bracket.middle
        high = bracket.high
        wider_above = high.constant - middle.constant > middle.constant - low.constant
        far_end = np.where(wider_above, high.constant, low.constant)
        trial = middle.constant + GOLDEN * (far_end - middle.constant)

        rise = np.maximum(low.loss, high.loss) - middle.loss
        is_level = rise <= LEVEL * np.abs(middle.loss)
        moving = ~is_level & (bracket.width > least_width) & (trial != middle.constant)
        if not moving.any():
            return bracket

        # A better point becomes the middle, and a worse one becomes the end on its own side.
        new = _tried(objective, trial, moving)
        better = moving & (new.loss < middle.loss)
        worse = moving & ~better
        bracket = bracket.replaced(better & wider_above, low=middle, middle=new, high=high)
        bracket = bracket.replaced(better & ~wider_above, low=low, middle=new, high=middle)
        bracket = bracket.replaced(worse & wider_above, low=low, middle=middle, high=new)
        bracket = bracket.replaced(worse & ~wider_above, low=new, middle=middle, high=high)


def _flat_midpoint(objective: Objective, minimum: _Point, bounds: _Bracket) -> ByGroup:
    """Each group's minimum or, if the loss stays as low beside it, the middle of that flat stretch.

    The stretch is followed no further than the ends of `bounds`.
    """
    everywhere = np.ones(len(minimum.constant), bool)
    ceiling = minimum.loss + LEVEL * np.abs(minimum.loss)
    step = FLAT_PROBE * bounds.width
    loss_below = objective(minimum.constant - step, everywhere)
    loss_above = objective(minimum.constant + step, everywhere)
    is_flat = np.minimum(loss_below, loss_above) <= ceiling
    if not is_flat.any():
        return minimum.constant

    def edge_toward(outside: ByGroup) -> ByGroup:
        inside = minimum.constant
        for _ in range(EDGE_BISECTIONS):
            trial = inside / 2 + outside / 2
            is_level = objective(trial, is_flat) <= ceiling
            inside = np.where(is_level, trial, inside)
            outside = np.where(is_level, outside, trial)
        return inside

    midpoint = between(edge_toward(bounds.low.constant), edge_toward(bounds.high.constant))
    return np.where(is_flat, midpoint, minimum.constant)
