"""Read the rows to score and the rows to train on, for `report` and `rank_keys`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import polars as pl

from polars_const.catalogue import Loss
from polars_const.groups.columns import spilling
from polars_const.judging.predictions import Predictions
from polars_const.splits.scheme import Backtest, Scheme
from polars_const.splits.split import Mode, Split
from polars_const.tables import frames
from polars_const.tables.frames import Data
from polars_const.tables.rows import Key, Rows, read


@dataclass(frozen=True, kw_only=True)
class Reader:
    """The columns that a query reads, besides the keys of its constants.

    Attributes:
        test_keys: Further keys that only the rows to score must have.
        predictions: The forecasts of the rows to score.
        to_offset: Makes the offsets from the `offset` column, where that holds something else.
    """

    y: str
    losses: Sequence[Loss]
    weight: str | None
    offset: str | None
    test_keys: Sequence[Key] = ()
    predictions: Predictions | None = None
    to_offset: Callable[[pl.Series], pl.Series] | None = None

    @property
    def test_columns(self) -> list[str | None]:
        """The names of the columns that `test_rows` reads, besides its `keys`."""
        forecasts = self.predictions.columns.values() if self.predictions else []
        return [self.y, self.weight, self.offset, *forecasts, *map(str, self.test_keys)]

    def test_rows(self, data: Data, keys: Sequence[Key]) -> Rows:
        """The rows to score."""
        return self._rows(data, [*keys, *self.test_keys], self.predictions)

    def split(
        self, data: Data, train: Data, *, keys: Sequence[Key], scheme: Scheme, chooses_prior: bool
    ) -> Split:
        """The rows to score and those to fit on, which with no `train` are the same."""
        mode = Mode.OUT_OF_FOLD if train is None else Mode.TRAIN_AND_TEST
        fold_columns = scheme.data_columns(mode, chooses_prior=chooses_prior)
        test_rows = self.test_rows(data, [*keys, *fold_columns])
        if train is None:
            return Split.out_of_fold(test_rows)
        available = frames.names(train)
        fold_columns = scheme.train_columns(available, chooses_prior=chooses_prior)
        for name in [self.y, self.weight, self.offset, *map(str, keys), *fold_columns]:
            if name is not None:  # with two tables, an error must say which one lacks a column
                frames.place_of(name, available, where=" in train")
        train_rows = self._rows(train, [*keys, *fold_columns], predictions=None)
        return Split.train_and_test(train_rows, test_rows)

    def _rows(self, table: Data, keys: Sequence[Key], predictions: Predictions | None) -> Rows:
        return read(
            table,
            y=self.y,
            losses=self.losses,
            weight=self.weight,
            offset=self.offset,
            keys=keys,
            predictions=predictions,
            to_offset=self.to_offset,
        )


def refuse_training_on_data(data: Data, train: Data, scheme: Scheme) -> None:
    """Refuse one table as both `data` and `train`, unless cutoffs keep each row from itself."""
    if train is data and not isinstance(scheme, Backtest):
        raise ValueError(
            "train is the data itself, so the constants would be scored on the rows that they "
            "were fitted on. Leave train out to fit them out of fold, or give other rows"
        )


def spilling_scans(*tables: Data) -> AbstractContextManager[None]:
    """A context in which long columns go to disk, if any of these tables is a scan."""
    return spilling(any(isinstance(table, pl.LazyFrame) for table in tables))
