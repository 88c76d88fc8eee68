"""The training rows and the rows that need constants, seen as one table."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from polars_const.groups.columns import ByRow, chained, kept
from polars_const.groups.keys import Keys
from polars_const.tables import key_types
from polars_const.tables.rows import Key, Outcomes, Rows


class Mode(Enum):
    """Which rows are fitted on, and which rows are predicted."""

    OUT_OF_FOLD = auto()  # there is one table, whose rows predict one another
    TRAIN_AND_TEST = auto()  # a table of training rows predicts a second table
    FIT_ONLY = auto()  # there are only training rows; the rows to predict are yet to come


@dataclass(frozen=True, kw_only=True)
class Split:
    """One table or two. An array over both has the training rows first, and then the test rows.

    Attributes:
        train: The rows that constants and the edges of bins are fitted on.
        test: The rows that need constants. Where there is only one table, it is both.
    """

    mode: Mode
    train: Rows
    test: Rows

    @staticmethod
    def out_of_fold(rows: Rows) -> "Split":
        return Split(mode=Mode.OUT_OF_FOLD, train=rows, test=rows)

    @staticmethod
    def train_and_test(train: Rows, test: Rows) -> "Split":
        return Split(mode=Mode.TRAIN_AND_TEST, train=train, test=test)

    @staticmethod
    def fit_only(train: Rows) -> "Split":
        return Split(mode=Mode.FIT_ONLY, train=train, test=train)

    @property
    def first_test_row(self) -> int:
        """Where the rows that need constants start, in an array over all the rows."""
        return 0 if self.mode is Mode.OUT_OF_FOLD else self.train.height

    def keys(self, by: Sequence[Key]) -> Keys:
        """The group of each of all the rows, under these keys."""
        if self.mode is not Mode.FIT_ONLY and self.test.y in map(str, by):
            raise ValueError(
                f"a key must not be the target, {self.test.y!r}: no row would be held out"
            )
        if self.mode is not Mode.TRAIN_AND_TEST:
            return self.train.keys(by)
        columns = []
        for key in by:
            fitted_key = self.train.fitted(key)
            in_train = self.train.coded(fitted_key)
            in_test = self.test.coded(fitted_key)
            columns.append(key_types.stacked(str(key), in_train, in_test))
        return Keys.of(columns, self.train.height + self.test.height)

    def learnable(self, with_test_rows: bool) -> "Learnable":
        """The training rows that count. Going forward in time, earlier test rows count too."""
        if not (with_test_rows and self.mode is Mode.TRAIN_AND_TEST):
            return Learnable(outcomes=self.train.counted, mask=self.train.used)
        outcomes = key_types.stacked_outcomes(self.test.y, self.train.counted, self.test.counted)
        mask = chained(_counted_mask(self.train), _counted_mask(self.test))
        return Learnable(outcomes=outcomes, mask=mask)


@dataclass(frozen=True, kw_only=True)
class Learnable:
    """The rows that a constant may be fitted on: those with a target and a weight above 0.

    Attributes:
        outcomes: Their targets, weights and offsets.
        mask: Which of the first rows of the split they are. None stands for as many first rows as
            there are outcomes.
    """

    outcomes: Outcomes
    mask: ByRow | None

    def select(self, column: ByRow) -> ByRow:
        """From a column over all the rows of the split, the values of these rows."""
        if self.mask is None:
            return column[: len(self.outcomes)]
        [values] = kept(self.mask, column[: len(self.mask)])
        return np.asarray(values)


def _counted_mask(rows: Rows) -> ByRow:
    return np.broadcast_to(True, rows.height) if rows.used is None else rows.used
