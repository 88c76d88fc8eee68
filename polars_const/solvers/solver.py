"""What a solver of numbers is. Each takes many groups at once, and gives arrays by group."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Protocol, TypeAlias

import numpy as np

from polars_const.groups.columns import Array, ByGroup, ByRow, Column, Lazy
from polars_const.groups.grouped import Grouped

# From each row's target and prediction to a new array of the rows' losses.
RowLoss: TypeAlias = Callable[[ByRow, ByRow], ByRow]

# From groups, and a prediction for each of their rows, to each group's score.
Scorer: TypeAlias = Callable[[Grouped, Column], ByGroup]


class MeanAndSpan(Protocol):
    """Anything that knows each group's mean and extremes, such as `Grouped` or `Moments`."""

    @property
    def centre(self) -> ByGroup:
        """Each group's weighted mean of y."""

    @property
    def span(self) -> tuple[ByGroup, ByGroup]:
        """Each group's least and greatest y."""


class Solver(ABC):
    """Finds the best constants of one kind of loss. It holds the parameters that it needs."""

    trims: ClassVar[bool] = False  # whether `seen` depends on the ranks of y
    calls_polars: ClassVar[bool] = False  # if so, it must run within `threads.alone`

    @abstractmethod
    def interval(self, groups: Grouped) -> tuple[ByGroup, ByGroup]:
        """Each group's least and greatest minimiser. The rows are those `seen`, with finite y."""

    def best(self, groups: Grouped) -> ByGroup:
        """Each group's best constant: the midpoint of its `interval`."""
        lower, upper = self.interval(groups)
        return between(lower, upper)

    def seen(self, groups: Grouped) -> Grouped:
        """The groups with the rows that the loss is taken over: all, unless it trims or caps."""
        return groups

    def beyond(self, groups: Grouped, offset: Column) -> ByGroup:
        """Each group's best term to add to the offsets of its rows."""
        residuals = Lazy(np.subtract, groups.y, offset)
        return self.best(groups.having(y=residuals, c=None))

    def least(self, score: Scorer, groups: Grouped, best: ByGroup) -> ByGroup:
        """Each group's least score: that of the true minimiser, whose nearest float is `best`."""
        return score(groups, groups.spread(best))


class Summarising(Solver):
    """A solver for which a few rows can stand in for a group, and so which needs no runs."""

    def summary(self, groups: Grouped) -> list[ByGroup]:
        """The y of each stand-in row, by group. A group's stand-ins share its weight equally.

        Merged with any other rows, the stand-ins give the best constant that the group's own rows
        would give. They also rank any constants as those rows do.
        """
        return [self.best(groups)]


class OfMoments(Summarising):
    """A solver that needs only each group's mean or extremes."""

    @abstractmethod
    def of(self, groups: MeanAndSpan) -> ByGroup:
        """Each group's best constant, which is its only minimiser."""

    def best(self, groups: Grouped) -> ByGroup:
        return self.of(groups)

    def interval(self, groups: Grouped) -> tuple[ByGroup, ByGroup]:
        best = self.of(groups)
        return best, best

    def summary(self, groups: MeanAndSpan) -> list[ByGroup]:
        return [self.of(groups)]


def between(low: Array, high: Array, share: float = 0.5) -> Array:
    """The point at this share of the way from `low` to `high`. Rounding never takes it outside."""
    point = (1 - share) * low + share * high
    return np.asarray(np.minimum(np.maximum(point, low), high))
