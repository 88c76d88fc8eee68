"""What solvers can ask of groups of rows, however those rows are laid out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from polars_const.groups.columns import Array, Column, Lazy, Term, same
from polars_const.support.threads import cached_property

if TYPE_CHECKING:
    from polars_const.groups.runs import Runs

# For each cached result that a copy made by `having` can keep, the columns it depends on: y and w.
_DEPENDS = {"sizes": "", "sort": "", "total": "w", "span": "y", "moments": "yw"}


class Grouped(ABC):
    """Rows in groups. A `Column` has a value for each row, and an `Array` one for each group."""

    y: Column  # the target
    w: Column | None  # a positive weight; None is 1 for every row
    c: Column | None  # a prediction or an offset, where the caller has one

    @abstractmethod
    def __len__(self) -> int:
        """The number of groups."""

    @cached_property
    @abstractmethod
    def sizes(self) -> Array:
        """Each group's number of rows."""

    @abstractmethod
    def sum(self, term: Term, *columns: Column) -> Array:
        """Each group's accurate sum of `term(*columns)`."""

    @abstractmethod
    def extent(self, x: Column) -> tuple[Array, Array]:
        """Each group's least and greatest x; NaN where it holds one."""

    @abstractmethod
    def spread(self, values: Array) -> Column:
        """From a value for each group, the column that gives each row its group's value."""

    @abstractmethod
    def having(self, **columns: Column | None) -> Self:
        """The same groups, with another `y`, `w` or `c`."""

    @abstractmethod
    def in_runs(self) -> "Runs":
        """The groups that have rows, in the same order, with the rows of each side by side."""

    @abstractmethod
    def only(self, wanted: Array) -> Self:
        """The groups where the mask `wanted` is true, numbered anew, with a copy of their rows."""

    @abstractmethod
    def solve(self, solver: Callable[[Self], Sequence[Array]]) -> list[Array]:
        """The arrays that `solver` gives for all the groups. It is given them `rescaled`."""

    @abstractmethod
    def solve_some(
        self, wanted: Array, solver: Callable[[Self], Sequence[Array]], width: int
    ) -> Sequence[Array]:
        """The `width` arrays that `solver` gives, with NaN for the groups outside the mask."""

    def _knowing(self, other: Self, changed: Collection[str]) -> Self:
        """Give `other`, a copy with `changed` columns, the cached results that still hold."""
        for name, inputs in _DEPENDS.items():
            if name in vars(self) and set(inputs).isdisjoint(changed):
                vars(other)[name] = vars(self)[name]
        return other

    @cached_property
    def total(self) -> Array:
        """Each group's weight."""
        return self.sizes.astype(float) if self.w is None else self.sum(same, self.w)

    @cached_property
    def span(self) -> tuple[Array, Array]:
        """Each group's least and greatest y; NaN if it holds a NaN."""
        return self.extent(self.y)

    @cached_property
    def centre(self) -> Array:
        """Each group's weighted mean of y, to a few ulps."""
        origin, near = self.centred()
        return self.within_span(origin + near.average(near.y))

    @property
    def finite(self) -> Array:
        """Whether each group has rows, and its y is free of NaN and infinities."""
        return np.isfinite(self.span[0]) & np.isfinite(self.span[1])

    @cached_property
    def narrow(self) -> Array:
        """Whether each group's y varies, but so little that a rounded constant scores worse."""
        low, high = self.span
        return np.asarray((low < high) & (high - low < 1e-3 * np.abs(low)))

    def centred(self) -> tuple[Array, Self]:
        """Each group's origin, and the groups with y less that. It is 0 unless y is `narrow`."""
        origin = np.where(self.narrow, self.span[0], 0)
        if not origin.any():
            return origin, self
        return origin, self.having(y=Lazy(np.subtract, self.y, self.spread(origin)))

    def mean(self, term: Term, *columns: Column) -> Array:
        """Each group's weighted mean of `term(*columns)`."""
        if self.w is None:
            sums = self.sum(term, *columns)
        else:
            sums = self.sum(lambda w, *x: w * term(*x), self.w, *columns)
        return self._from_sums(sums, term, *columns)

    def _from_sums(self, sums: Array, term: Term, *columns: Column) -> Array:
        """`mean(term, *columns)`, given each group's weighted sum of the term."""
        mean: Array = sums / self.total
        if not (suspect := ~np.isfinite(sums)).any():
            return mean
        # A sum can overflow where its mean does not.
        totals = self.spread(self.total)
        shares = Lazy(np.reciprocal, totals) if self.w is None else Lazy(np.divide, self.w, totals)
        careful = self.sum(lambda share, *x: share * term(*x), shares, *columns)
        return np.where(suspect & np.isfinite(careful), careful, mean)

    def average(self, x: Column) -> Array:
        """Each group's weighted mean of a column."""
        return self.mean(same, x)

    def within_span(self, c: Array) -> Array:
        """Each group's constant, moved back if rounding took it past the least or greatest y."""
        return np.asarray(np.minimum(np.maximum(c, self.span[0]), self.span[1]))

    def rescaled(self) -> Self:
        """The same groups, with weights whose sums, and products with y, stay within a double.

        If any weights are extreme, each group's are scaled to about 1 by a power of two, which
        rounds nothing and changes no mean.
        """
        if self.w is None:
            return self
        least = self.total.min(initial=1, where=self.total > 0)
        extreme = least < 1e-30 or self.total.max(initial=0) > 1e30
        if not extreme and least < 2.0**-10:  # small weights matter only where y is extreme too
            size = np.abs(self.span).max(axis=0)[self.total > 0]
            extreme = ((size > 0) & (size < 1e-100) | (size > 1e100)).any()
        if not extreme:
            return self
        _, exponent = np.frexp(self.extent(self.w)[1])
        return self.having(w=Lazy(np.ldexp, self.w, self.spread(-exponent)))
