"""The solvers of label losses, which depend only on tallies: the weight of each label in a group.

See `tally.py` for how tallies are laid out.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from polars_const.groups.codes import encode
from polars_const.groups.columns import Array, ByGroup, ByRow, Offsets, looked_up, same, stored
from polars_const.groups.runs import Runs
from polars_const.solvers import label_matching
from polars_const.solvers.rules import TIE, UNIT, broken
from polars_const.solvers.tally import shares_of, weights_of
from polars_const.support.jit import frozen, kernel

MAX_PROBABILITY = 1.05  # of all labels together; the excess allows for rounding
_PAST_ALL_CODES = 2**32


class LabelSolver(ABC):
    """Solves and scores one label loss.

    In the methods, `loss` is the loss's name and `role` is what the user calls the predictions,
    such as "pred" or "baseline". Both are only for error messages.
    """

    def coded(self, loss: str, codes: ByRow, seen: pl.Series) -> tuple[Self, ByRow, pl.Series]:
        """For a column of `codes` whose labels are `seen`: a solver, codes and labels that match.

        All three stay as they are, unless the loss has labels of its own.
        """
        label_matching.refuse_nan(loss, seen)
        return self, codes, seen

    @abstractmethod
    def row_losses(self, loss: str, role: str, y: pl.Series, pred: pl.Series) -> ByRow:
        """The loss of each row. Neither column may hold a null."""


class Chooser(LabelSolver):
    """A solver whose constant is one label."""

    @abstractmethod
    def choose(self, tallies: Runs) -> ByGroup:
        """The code of each group's best label; of those that tie, the smallest."""

    @abstractmethod
    def costs(self, y: ByRow, choice: ByRow) -> ByRow:
        """The loss of each row, from the codes of its label and of the label chosen for it."""

    def row_losses(self, loss: str, role: str, y: pl.Series, pred: pl.Series) -> ByRow:
        label_matching.refuse_nan(loss, y)
        label_matching.refuse_nan(loss, pred)
        label_matching.refuse_probabilities(loss, role, y.dtype, pred)
        return self._compared(loss, role, y, pred)

    @abstractmethod
    def _compared(self, loss: str, role: str, y: pl.Series, pred: pl.Series) -> ByRow:
        """`row_losses`, once both columns have been checked."""


@dataclass(frozen=True)
class Mode(Chooser):
    """The label with the most weight."""

    def choose(self, tallies: Runs) -> ByGroup:
        modes = np.empty(len(tallies), np.uint32)
        offsets, codes, weights = map(frozen, (tallies.offsets, tallies.y, tallies.w))
        _heaviest(offsets, codes, weights, frozen(tallies.total), modes)
        return modes

    def costs(self, y: ByRow, choice: ByRow) -> ByRow:
        return np.asarray(y != choice, np.float64)

    def _compared(self, loss: str, role: str, y: pl.Series, pred: pl.Series) -> ByRow:
        is_wrong = ~label_matching.equal(y, pred)
        return is_wrong.cast(pl.Float64).to_numpy()


@kernel
def _heaviest(offsets: Offsets, codes: ByRow, w: ByRow, total: ByGroup, modes: ByGroup) -> None:
    """Write each group's smallest code among those within TIE of the most weight."""
    for group in range(len(modes)):
        rows = range(np.uint64(offsets[group]), np.uint64(offsets[group + 1]))
        most = 0.0
        for row in rows:
            most = max(most, w[row])
        enough = most - TIE * total[group]
        mode = _PAST_ALL_CODES
        for row in rows:
            # A label with too little weight is moved past all the others, which avoids a branch.
            handicap = _PAST_ALL_CODES * (w[row] < enough)
            mode = min(mode, np.int64(codes[row]) + handicap)
        modes[group] = mode


@dataclass(frozen=True)
class Cheapest(Chooser):
    """The label with the least expected cost.

    Attributes:
        table: The user's costs, as `table[actual][predicted]`.
        matrix: The same costs, indexed by codes. `coded` fills it in, once the type of y has put
            the labels in order.
    """

    table: Mapping[Any, Mapping[Any, float]]
    matrix: Array = field(default_factory=lambda: np.empty((0, 0)), compare=False)

    def coded(self, loss: str, codes: ByRow, seen: pl.Series) -> tuple[Self, ByRow, pl.Series]:
        label_matching.refuse_nan(loss, seen)
        as_given = pl.Series(list(self.table), strict=False)
        labels = as_given.cast(seen.dtype, strict=False)
        if labels.has_nulls() or not label_matching.equal(labels, as_given).all():
            rule = f"the labels of costs must have y's type, {seen.dtype}"
            raise broken(loss, rule, list(self.table))
        order = labels.arg_sort().to_numpy()
        labels = labels.gather(order)
        matrix = np.array([list(costs.values()) for costs in self.table.values()])
        solver = replace(self, matrix=matrix[np.ix_(order, order)])
        return solver, _recoded(loss, "y", codes, seen, labels), labels

    def choose(self, tallies: Runs) -> ByGroup:
        # A column of the matrix holds what one predicted label costs, for each actual label.
        by_label = [tallies.mean(costs.take, tallies.y) for costs in self.matrix.T]
        expected_cost = np.array(by_label)  # [predicted label, group]
        is_cheapest = expected_cost <= expected_cost.min(axis=0) * (1 + TIE)
        return np.asarray(is_cheapest.argmax(axis=0), np.uint32)

    def costs(self, y: ByRow, choice: ByRow) -> ByRow:
        return np.asarray(self.matrix[y, choice])

    def _compared(self, loss: str, role: str, y: pl.Series, pred: pl.Series) -> ByRow:
        solver, actual, labels = self.coded(loss, *encode(y))
        codes, seen = encode(pred)
        return solver.costs(actual, _recoded(loss, role, codes, seen, labels))


def _recoded(loss: str, role: str, codes: ByRow, seen: pl.Series, labels: pl.Series) -> ByRow:
    """Codes of the labels `seen`, as codes of `labels`. A label not among those is refused."""
    places = label_matching.find(seen, labels)
    unknown = np.flatnonzero(places == len(labels))
    if len(unknown):
        example = seen[int(unknown[0])]
        raise broken(loss, f"{role} must be a label of costs", repr(example))
    return stored(looked_up(places, codes))


@dataclass(frozen=True)
class ClassShares(LabelSolver):
    """The constant is the share of each label.

    Attributes:
        row: Gives each row's loss from three arrays: the probability of the row's own label, 1
            minus that, and the sum of the squares of the other labels' probabilities.
    """

    row: Callable[[ByRow, ByRow, ByRow], ByRow] = field(compare=False)

    def own_losses(self, tallies: Runs) -> ByRow:
        """For each row of the tallies, the loss of its label under its group's own shares."""
        shares = shares_of(tallies)
        # For a label with nearly all the weight, a total less its own part would lose its digits.
        # So a majority label is kept apart, and gets the sum of the other labels' parts.
        is_majority = shares > 0.5
        minority = np.where(is_majority, 0, shares)
        majority = shares - minority
        minority_total = tallies.spread(tallies.sum(same, minority))
        minority_squares = tallies.spread(tallies.sum(np.square, minority))
        majority_square = tallies.spread(tallies.sum(np.square, majority))

        complement = np.where(is_majority, minority_total, 1 - shares)
        beside_minority = majority_square + (minority_squares - minority**2)
        other_squares = np.where(is_majority, minority_squares, beside_minority)
        return self.row(shares, complement, other_squares)

    def absent_losses(self, tallies: Runs) -> ByGroup:
        """For each group, the loss of a label that the group lacks."""
        squares = tallies.sum(np.square, weights_of(tallies)) / tallies.total**2
        share = np.zeros(len(tallies))
        return self.row(share, 1 - share, squares)

    def row_losses(self, loss: str, role: str, y: pl.Series, pred: pl.Series) -> ByRow:
        label_matching.refuse_nan(loss, y)
        own = np.zeros(len(y))  # NaN if any of the row's probabilities is
        other_squares = np.zeros(len(y))
        total = np.zeros(len(y))
        for part in _probabilities(y, pred):
            values = part.values.cast(pl.Float64).to_numpy()
            outside = UNIT.excludes(values)
            if outside.any():
                raise broken(loss, f"{role} must be {UNIT}", values[outside][0])
            own_values = values * part.is_own_label
            own += part.sum_by_row(own_values)
            other_squares += part.sum_by_row((values - own_values) ** 2)
            total += part.sum_by_row(values)
        if (total > MAX_PROBABILITY + TIE).any():
            rule = f"the probabilities of {role} must sum to at most {MAX_PROBABILITY}"
            raise broken(loss, rule, np.nanmax(total))
        with np.errstate(all="ignore"):
            return self.row(own, 1 - own, other_squares)


@dataclass(frozen=True, kw_only=True)
class _Probabilities:
    """Some of the class probabilities of a column of predictions.

    Attributes:
        values: The probabilities.
        is_own_label: For each probability, whether it is of the label that its row has as y.
        sum_by_row: Adds up an array that is laid out as `values`, into a value for each row.
    """

    values: pl.Series
    is_own_label: Array
    sum_by_row: Callable[[Array], ByRow]


def _probabilities(y: pl.Series, pred: pl.Series) -> Iterator[_Probabilities]:
    """The probabilities in `pred`, in parts: one for each field of a struct, or one for a map."""
    if isinstance(pred.dtype, pl.Struct):
        codes, seen = encode(y)
        for column in pred.struct.unnest():
            is_this_field = label_matching.equal(seen, pl.Series([column.name])).to_numpy()
            yield _Probabilities(values=column, is_own_label=is_this_field[codes], sum_by_row=same)
        return
    labels = pred.map.keys().explode(empty_as_null=False)
    values = pred.map.values().explode(empty_as_null=False)
    every_row = np.arange(len(y), dtype=np.uint32)
    row_of_entry = np.repeat(every_row, pred.map.len().to_numpy())
    is_own_label = label_matching.equal(y.gather(row_of_entry), labels).to_numpy()
    sum_by_row = partial(np.bincount, row_of_entry, minlength=len(y))
    yield _Probabilities(values=values, is_own_label=is_own_label, sum_by_row=sum_by_row)
