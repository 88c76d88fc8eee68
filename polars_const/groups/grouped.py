"""What solvers can ask of groups of rows, however those rows are laid out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from polars_const.groups.columns import Array, Column, Lazy, Term, same

if TYPE_CHECKING:
    from polars_const.groups.runs import Groups


class Grouped(ABC):
    """Rows with a target `y`, maybe a positive weight `w`, and maybe a prediction or offset `c`."""

    y: Column
    w: Column | None
    c: Column | None

    _DEPENDS: ClassVar[Mapping[str, set[str]]] = {"sizes": set(), "total": {"w"}, "span": {"y"}}

    @abstractmethod
    def __len__(self) -> int: ...

    @cached_property
    @abstractmethod
    def sizes(self) -> Array:
        """Each group's number of rows."""

    @cached_property
    @abstractmethod
    def total(self) -> Array:
        """Each group's weight."""

    @cached_property
    @abstractmethod
    def span(self) -> tuple[Array, Array]:
        """Each group's least and greatest y; NaN where it holds one."""

    @cached_property
    @abstractmethod
    def centre(self) -> Array:
        """Each group's weighted mean of y, to a few ulps."""

    @abstractmethod
    def sum(self, term: Term, *columns: Column) -> Array:
        """Each group's accurate sum of `term(*columns)`."""

    @abstractmethod
    def extent(self, x: Column) -> tuple[Array, Array]:
        """Each group's least and greatest x; NaN where it holds one."""

    @abstractmethod
    def spread(self, values: Array) -> Column:
        """Give each row its group's value."""

    @abstractmethod
    def having(self, **columns: Column | None) -> Self:
        """The same groups, with another `y`, `w` or `c`."""

    @abstractmethod
    def in_runs(self) -> "Groups":
        """The groups that have rows, each as one run."""

    @abstractmethod
    def only(self, wanted: Array) -> Self:
        """The groups of a mask."""

    @abstractmethod
    def solve(self, solver: Callable[[Self], Sequence[Array]]) -> list[Array]:
        """Run a solver on all the groups, `rescaled`."""

    @abstractmethod
    def solve_some(
        self, wanted: Array, solver: Callable[[Self], Sequence[Array]], width: int
    ) -> Sequence[Array]:
        """The solver's `width` results for the wanted groups, and NaN for the others."""

    def _knowing(self, other: Self, changed: Collection[str]) -> Self:
        """Hand on to a copy what is known of these groups, and that the changes leave true."""
        for name, inputs in self._DEPENDS.items():
            if name in vars(self) and inputs.isdisjoint(changed):
                vars(other)[name] = vars(self)[name]
        return other

    @property
    def finite(self) -> Array:
        """Whether each group has rows, and its y is free of NaN and infinities."""
        return np.isfinite(self.span[0]) & np.isfinite(self.span[1])

    @cached_property
    def narrow(self) -> Array:
        """Whether y varies, but so little for its size that rounding a constant could be seen."""
        low, high = self.span
        narrow: Array = (low < high) & (high - low < 1e-3 * np.abs(low))
        return narrow

    def centred(self) -> tuple[Array, Self]:
        """An origin for each group, which is 0 unless it is narrow, and y measured from it."""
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
        """Undo rounding that took a constant past its group's least or greatest y."""
        return np.asarray(np.minimum(np.maximum(c, self.span[0]), self.span[1]))

    def times(self, factor: Column) -> Self:
        """With each weight multiplied by a factor."""
        return self.having(w=factor if self.w is None else Lazy(np.multiply, self.w, factor))

    def rescaled(self) -> Self:
        """With extreme weights moved to about 1 by a power of two, which rounds nothing."""
        if self.w is None:
            return self
        total = self.total
        if total.max(initial=0) < 2.0**100 and not ((total < 2.0**-10) & (total > 0)).any():
            return self
        _, exponent = np.frexp(self.extent(self.w)[1])
        return self.having(w=Lazy(np.ldexp, self.w, self.spread(-exponent)))
