"""What a solver of numbers is. Each takes many groups at once, and gives arrays by group."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from polars_const.groups.columns import Array, Column, Lazy
from polars_const.groups.grouped import Grouped
from polars_const.groups.moments import Moments

RowLoss = Callable[[Array, Array], Array]  # from each row's y and c to a new array of losses
Scorer = Callable[[Grouped, Column], Array]  # each group's score, for a prediction of each row


class Solver(ABC):
    """Finds the best constants of one kind of loss. It holds the parameters that it needs."""

    trims: ClassVar[bool] = False  # whether `seen` depends on the ranks of y
    calls_polars: ClassVar[bool] = False  # if so, it must run `threads.alone`

    @abstractmethod
    def interval(self, groups: Grouped) -> tuple[Array, Array]:
        """The least and greatest minimiser for each group of `seen` rows, whose y are finite."""

    def best(self, groups: Grouped) -> Array:
        """Each group's best constant: the midpoint of its `interval`."""
        return between(*self.interval(groups))

    def seen(self, groups: Grouped) -> Grouped:
        """The groups with the rows that the loss is taken over: all, unless it trims or caps."""
        return groups

    def beyond(self, groups: Grouped, offset: Column) -> Array:
        """Each group's best term to add to the offsets of its rows."""
        return self.best(groups.having(y=Lazy(np.subtract, groups.y, offset), c=None))

    def least(self, score: Scorer, groups: Grouped, best: Array) -> Array:
        """Each group's least score: that of the true minimiser, whose nearest float is `best`."""
        return score(groups, groups.spread(best))


class Summarising(Solver):
    """A solver for which a few rows can stand in for a group, and so which needs no runs."""

    def summary(self, groups: Grouped) -> list[Array]:
        """The y of each stand-in row, by group. A group's stand-ins share its weight equally.

        Merged with any other rows, they have the best constant that the group's rows would have.
        They also rank any constants as those rows do.
        """
        return [self.best(groups)]


class OfMoments(Summarising):
    """A solver that needs only each group's mean or extremes."""

    @abstractmethod
    def of(self, groups: Grouped | Moments) -> Array:
        """Each group's best constant."""

    def summary(self, groups: Grouped | Moments) -> list[Array]:
        return [self.of(groups)]

    def interval(self, groups: Grouped) -> tuple[Array, Array]:
        c = self.of(groups)
        return c, c


def between(low: Array, high: Array, share: float = 0.5) -> Array:
    """The point at this share of the way from low to high."""
    if low is high:
        return low
    return np.asarray(np.minimum(np.maximum((1 - share) * low + share * high, low), high))
