"""What solvers can ask of groups of rows, however those rows are laid out.

There are two layouts. In `Runs` the rows of each group lie side by side. In `Scattered` they lie
anywhere, and each row has its group's code.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from polars_const.groups.columns import ByGroup, Column, Lazy, RowFunction, same
from polars_const.support.threads import cached_property

if TYPE_CHECKING:
    from polars_const.groups.runs import Runs

# A group is narrow if its range is under this share of its values' size. Rounding a constant to a
# float then moves it by enough of that range to show in the score.
NARROW = 1e-3

# Weights are rescaled where their sums, or their products with y or its square, might leave the
# range of a double. Weights are safe if each group's total lies within SAFE_TOTALS. Totals under
# SMALL_TOTAL are safe only if the size of y also lies within SAFE_TARGETS.
SAFE_TOTALS = 1e-30, 1e30
SMALL_TOTAL = 2.0**-10
SAFE_TARGETS = 1e-100, 1e100

# The cached properties that a copy made by `having` can keep, and the columns that each depends on.
_DEPENDS_ON: dict[str, set[str]] = {
    "sizes": set(),
    "sort": set(),
    "total": {"w"},
    "span": {"y"},
    "moments": {"y", "w"},
}


class Grouped(ABC):
    """Rows in groups.

    Attributes:
        y: The target of each row.
        w: The weight of each row, which is positive. None stands for a weight of 1 in every row.
        c: A column that travels with the rows, if the caller has one: the predictions to be scored,
            or the offsets on top of which an intercept is sought.
    """

    y: Column
    w: Column | None
    c: Column | None

    @abstractmethod
    def __len__(self) -> int:
        """The number of groups."""

    @cached_property
    @abstractmethod
    def sizes(self) -> ByGroup:
        """Each group's number of rows."""

    @abstractmethod
    def sum(self, function: RowFunction, *columns: Column) -> ByGroup:
        """Each group's accurate sum of `function(*columns)`, with no weights."""

    @abstractmethod
    def weighted_sum(self, function: RowFunction, *columns: Column) -> ByGroup:
        """Each group's accurate sum of `function(*columns)` times the rows' weights."""

    @abstractmethod
    def extent(self, column: Column) -> tuple[ByGroup, ByGroup]:
        """Each group's least and greatest value of a column; NaN where the group holds a NaN."""

    @abstractmethod
    def spread(self, values: ByGroup) -> Column:
        """From a value for each group, the column that gives each row its group's value."""

    @abstractmethod
    def having(self, **columns: Column | None) -> Self:
        """The same groups, with another `y`, `w` or `c`."""

    @abstractmethod
    def in_runs(self) -> "Runs":
        """The groups that have rows, in the same order, with the rows of each side by side."""

    @abstractmethod
    def only(self, wanted: ByGroup) -> Self:
        """The groups where the mask `wanted` is true, numbered anew, with a copy of their rows."""

    @abstractmethod
    def solve(self, solver: Callable[[Self], Sequence[ByGroup]]) -> list[ByGroup]:
        """The arrays that `solver` gives for all the groups. It is given the groups `rescaled`."""

    @abstractmethod
    def solve_some(
        self, wanted: ByGroup, solver: Callable[[Self], Sequence[ByGroup]], width: int
    ) -> Sequence[ByGroup]:
        """The `width` arrays that `solver` gives, with NaN for the groups outside the mask."""

    def _hand_on_cache(self, copy: Self, changed: Collection[str]) -> None:
        """Give a copy of these groups the cached results that its `changed` columns leave true."""
        cached = vars(self)
        for name, inputs in _DEPENDS_ON.items():
            if name in cached and inputs.isdisjoint(changed):
                vars(copy)[name] = cached[name]

    @cached_property
    def total(self) -> ByGroup:
        """Each group's total weight."""
        if self.w is None:
            return self.sizes.astype(float)
        return self.sum(same, self.w)

    @cached_property
    def span(self) -> tuple[ByGroup, ByGroup]:
        """Each group's least and greatest y; NaN where the group holds a NaN."""
        return self.extent(self.y)

    @cached_property
    def centre(self) -> ByGroup:
        """Each group's weighted mean of y, to a few ulps."""
        origin, centred = self.centred()
        return self.within_span(origin + centred.average(centred.y))

    @property
    def finite(self) -> ByGroup:
        """Whether each group has rows, and its y is free of NaN and infinities."""
        low, high = self.span
        return np.isfinite(low) & np.isfinite(high)

    @cached_property
    def narrow(self) -> ByGroup:
        """Whether each group's y varies, but so little that a rounded constant scores worse."""
        low, high = self.span
        varies_little = high - low < NARROW * np.abs(low)
        return np.asarray((low < high) & varies_little)

    def centred(self) -> tuple[ByGroup, Self]:
        """Each group's origin, and the groups with that origin taken from y.

        The origin of a `narrow` group is its least y. That of any other group is 0.
        """
        low, _ = self.span
        origin = np.where(self.narrow, low, 0)
        if not origin.any():
            return origin, self
        shifted = Lazy(np.subtract, self.y, self.spread(origin))
        return origin, self.having(y=shifted)

    def mean(self, function: RowFunction, *columns: Column) -> ByGroup:
        """Each group's weighted mean of `function(*columns)`."""
        sums = self.weighted_sum(function, *columns)
        return self._mean_from_sums(sums, Lazy(function, *columns))

    def average(self, column: Column) -> ByGroup:
        """Each group's weighted mean of a column."""
        return self.mean(same, column)

    def _mean_from_sums(self, sums: ByGroup, column: Column) -> ByGroup:
        """Each group's weighted mean of a column, given the column's weighted sums."""
        mean: ByGroup = sums / self.total
        may_have_overflowed = ~np.isfinite(sums)
        if not may_have_overflowed.any():
            return mean
        # A sum can overflow where its mean does not, so divide each row before adding it.
        totals = self.spread(self.total)
        shares = Lazy(np.reciprocal, totals) if self.w is None else Lazy(np.divide, self.w, totals)
        careful_mean = self.sum(np.multiply, shares, column)
        return np.where(may_have_overflowed & np.isfinite(careful_mean), careful_mean, mean)

    def within_span(self, constants: ByGroup) -> ByGroup:
        """Each group's constant, moved back if rounding took it past the least or greatest y."""
        low, high = self.span
        return np.asarray(np.minimum(np.maximum(constants, low), high))

    def rescaled(self) -> Self:
        """The same groups, with weights whose sums, and products with y, stay within a double.

        If any weights are extreme, each group's weights are scaled to about 1 by a power of two,
        which rounds nothing and changes no mean.
        """
        if self.w is None or not self._has_extreme_weights():
            return self
        _, heaviest = self.extent(self.w)
        _, exponent = np.frexp(heaviest)
        scaled = Lazy(np.ldexp, self.w, self.spread(-exponent))
        return self.having(w=scaled)

    def _has_extreme_weights(self) -> bool:
        has_weight = self.total > 0
        least_total = self.total.min(initial=1, where=has_weight)
        greatest_total = self.total.max(initial=0)
        floor, ceiling = SAFE_TOTALS
        if least_total < floor or greatest_total > ceiling:
            return True
        if least_total >= SMALL_TOTAL:
            return False
        target_size = np.abs(self.span).max(axis=0)[has_weight]
        floor, ceiling = SAFE_TARGETS
        is_tiny = (target_size > 0) & (target_size < floor)
        return bool(is_tiny.any() or (target_size > ceiling).any())
