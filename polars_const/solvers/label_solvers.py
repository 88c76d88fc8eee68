"""The solvers of label losses, which depend only on tallies: the weight of each label."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from polars_const.groups.codes import encode
from polars_const.groups.columns import Array, Term, looked_up, same, stored
from polars_const.groups.runs import Runs
from polars_const.solvers import label_matching
from polars_const.solvers.rules import TIE, UNIT, broken
from polars_const.solvers.tally import shares_of, weights_of
from polars_const.support.jit import frozen, kernel

MAX_PROBABILITY = 1.05  # of all labels together; the excess allows for rounding


class LabelSolver(ABC):
    """Solves and scores one label loss. `loss` is its name and `role` a column's, for messages."""

    def coded(self, loss: str, codes: Array, seen: pl.Series) -> tuple[Self, Array, pl.Series]:
        """For a column of `codes` whose labels are `seen`: a solver, codes and labels that match.

        All three stay as they are, unless the loss has labels of its own.
        """
        label_matching.refuse_nan(loss, seen)
        return self, codes, seen

    @abstractmethod
    def row_losses(self, loss: str, role: str, y: pl.Series, pred: pl.Series) -> Array:
        """The loss of each row; neither column holds a null."""


class Chooser(LabelSolver):
    """A solver whose constant is one label."""

    @abstractmethod
    def choose(self, tallies: Runs) -> Array:
        """The code of each group's best label; of those that tie, the smallest."""

    @abstractmethod
    def costs(self, y: Array, choice: Array) -> Array:
        """The loss of each row, from the codes of its label and of the label chosen for it."""

    def row_losses(self, loss: str, role: str, y: pl.Series, pred: pl.Series) -> Array:
        label_matching.refuse_nan(loss, y)
        label_matching.refuse_nan(loss, pred)
        label_matching.refuse_probabilities(loss, role, y.dtype, pred)
        return self._compared(loss, role, y, pred)

    @abstractmethod
    def _compared(self, loss: str, role: str, y: pl.Series, pred: pl.Series) -> Array:
        """`row_losses`, once both columns have been checked."""


@dataclass(frozen=True)
class Mode(Chooser):
    """The label with the most weight."""

    def choose(self, tallies: Runs) -> Array:
        modes = np.empty(len(tallies), np.uint32)
        rows = frozen(tallies.offsets), frozen(tallies.y), frozen(tallies.w)
        _heaviest(*rows, frozen(tallies.total), modes)
        return modes

    def costs(self, y: Array, choice: Array) -> Array:
        return np.asarray(y != choice, np.float64)

    def _compared(self, loss: str, role: str, y: pl.Series, pred: pl.Series) -> Array:
        return (~label_matching.equal(y, pred)).cast(pl.Float64).to_numpy()


@kernel
def _heaviest(offsets: Array, codes: Array, w: Array, total: Array, modes: Array) -> None:
    """Write each group's smallest code among those within TIE of the most weight."""
    for g in range(len(modes)):
        rows = range(np.uint64(offsets[g]), np.uint64(offsets[g + 1]))
        most, mode = 0.0, 2**32
        for i in rows:
            most = max(most, w[i])
        for i in rows:
            mode = min(mode, np.int64(codes[i]) + 2**32 * (w[i] < most - TIE * total[g]))
        modes[g] = mode


@dataclass(frozen=True)
class Cheapest(Chooser):
    """The label with the least expected cost, where `table[actual][predicted]` is a cost.

    `coded` fills in `matrix`, the same costs indexed by codes, once y's type has ordered them.
    """

    table: Mapping[Any, Mapping[Any, float]]
    matrix: Array = field(default_factory=lambda: np.empty((0, 0)), compare=False)

    def coded(self, loss: str, codes: Array, seen: pl.Series) -> tuple[Self, Array, pl.Series]:
        label_matching.refuse_nan(loss, seen)
        given = pl.Series(list(self.table), strict=False)
        labels = given.cast(seen.dtype, strict=False)
        if labels.has_nulls() or not label_matching.equal(labels, given).all():
            rule = f"the labels of costs must have y's type, {seen.dtype}"
            raise broken(loss, rule, list(self.table))
        order = labels.arg_sort().to_numpy()
        matrix = np.array([list(row.values()) for row in self.table.values()])
        labels = labels.gather(order)
        solver = replace(self, matrix=matrix[np.ix_(order, order)])
        return solver, _recoded(loss, "y", codes, seen, labels), labels

    def choose(self, tallies: Runs) -> Array:
        expected = np.array([tallies.mean(column.take, tallies.y) for column in self.matrix.T])
        return np.asarray((expected <= expected.min(axis=0) * (1 + TIE)).argmax(axis=0), np.uint32)

    def costs(self, y: Array, choice: Array) -> Array:
        return np.asarray(self.matrix[y, choice])

    def _compared(self, loss: str, role: str, y: pl.Series, pred: pl.Series) -> Array:
        solver, actual, labels = self.coded(loss, *encode(y))
        return solver.costs(actual, _recoded(loss, role, *encode(pred), labels))


def _recoded(loss: str, role: str, codes: Array, seen: pl.Series, labels: pl.Series) -> Array:
    """Codes of the labels `seen`, as codes of `labels`. One that is not among them is refused."""
    places = label_matching.find(seen, labels)
    if (unknown := places == len(labels)).any():
        raise broken(loss, f"{role} must be a label of costs", repr(seen[int(unknown.argmax())]))
    return stored(looked_up(places, codes))


@dataclass(frozen=True)
class ClassShares(LabelSolver):
    """The constant is the share of each label.

    `row` is a row's loss, from the probability of its label, 1 minus that, and the sum of the
    squares of the other probabilities.
    """

    row: Callable[[Array, Array, Array], Array] = field(compare=False)

    def own_losses(self, tallies: Runs) -> Array:
        """For each row of the tallies, the loss of its label under its group's own shares."""
        shares = shares_of(tallies)
        # A difference would lose its digits for a label that has nearly all the weight.
        major = shares > 0.5
        minor = np.where(major, 0, shares)
        rest, squares = (tallies.spread(tallies.sum(f, minor)) for f in (same, np.square))
        top = tallies.spread(tallies.sum(np.square, shares - minor))
        others = np.where(major, squares, top + (squares - minor**2))
        return self.row(shares, np.where(major, rest, 1 - shares), others)

    def absent_losses(self, tallies: Runs) -> Array:
        """For each group, the loss of a label that it lacks."""
        squares = tallies.sum(np.square, weights_of(tallies)) / tallies.total**2
        return self.row(np.zeros(len(tallies)), np.ones(len(tallies)), squares)

    def row_losses(self, loss: str, role: str, y: pl.Series, pred: pl.Series) -> Array:
        label_matching.refuse_nan(loss, y)
        actual, others, total = np.zeros((3, len(y)))
        for hit, values, by_row in _entries(y, pred):
            p = values.cast(pl.Float64).to_numpy()
            if (outside := UNIT.excludes(p)).any():
                raise broken(loss, f"{role} must be {UNIT}", p[outside][0])
            own = p * hit
            actual += by_row(own)  # NaN if any of the row's probabilities is
            others += by_row((p - own) ** 2)
            total += by_row(p)
        if (total > MAX_PROBABILITY + TIE).any():
            rule = f"the probabilities of {role} must sum to at most {MAX_PROBABILITY}"
            raise broken(loss, rule, np.nanmax(total))
        with np.errstate(all="ignore"):
            return self.row(actual, 1 - actual, others)


def _entries(y: pl.Series, pred: pl.Series) -> Iterator[tuple[Array, pl.Series, Term]]:
    """The probabilities in `pred`, in parts: one for each field of a struct, or one for a map.

    A part is a mask of the probabilities that are of their row's own label, the probabilities, and
    a function that sums such an array into a value for each row.
    """
    if isinstance(pred.dtype, pl.Struct):
        codes, seen = encode(y)
        for column in pred.struct.unnest():
            named = label_matching.equal(seen, pl.Series([column.name])).to_numpy()
            yield named[codes], column, same
        return
    keys, values = (x.explode(empty_as_null=False) for x in (pred.map.keys(), pred.map.values()))
    row = np.repeat(np.arange(len(y), dtype=np.uint32), pred.map.len().to_numpy())
    hit = label_matching.equal(y.gather(row), keys).to_numpy()
    yield hit, values, partial(np.bincount, row, minlength=len(y))
