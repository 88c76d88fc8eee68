"""What holding rows out gives, whether the constants are fitted now or come from a `Baseline`."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_const.baselines.scoring import predicted, to_score
from polars_const.catalogue import Loss
from polars_const.groups.columns import ByCell, ByFold, ByRow, Column, looked_up, stored
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import sizes_of
from polars_const.tables.rows import Outcomes, Rows, all_of, only


@dataclass(frozen=True, kw_only=True)
class Constants:
    """Constants for the rows of a table. Row i takes `values[cell[i]]`.

    The rows of a cell share a group and a fold. With offsets, the constants are intercepts.

    Attributes:
        is_fallback: For each cell, whether one of its keys had no rows to be fitted on.
        key_is_known: For each of the first keys that must match, whether each cell's value had
            rows to be fitted on. Of nested keys only the broadest must match, and of crossed all.
        overall: Each fold's global constant.
        priors: Each fold's prior, as the user would give it; NaN if each term has its own.
        in_sample: Gives the best constant of each group of a level, on all the rows that count,
            where the fit has grouped the table's rows already.
    """

    cell: ByRow
    values: pl.Series
    is_fallback: ByCell
    key_is_known: Sequence[ByCell]
    overall: pl.Series
    priors: ByFold
    in_sample: Callable[[int], pl.Series] | None = None


@dataclass(frozen=True, kw_only=True)
class Folding:
    """The folds of a table's rows.

    Attributes:
        of_row: Each row's fold.
        fitted_rows: For each fold, how many rows its constants were fitted on. With none, they
            mean nothing; going forward in time, such a fold is history.
        windows: Going forward in time, each fold's window, where infinity is all history.
        counted_rows: How many of the table's rows that count each fold has, if that is known.
    """

    of_row: ByRow
    fitted_rows: ByFold
    windows: ByFold | None = None
    counted_rows: ByFold | None = None

    def sizes(self, mask: ByRow | None) -> ByFold:
        """How many rows of a mask each fold has."""
        return sizes_of(only(mask, self.of_row), len(self.fitted_rows))


@dataclass(frozen=True, kw_only=True)
class KeyExample:
    """The name of a key and one of its values in the training rows, to show in an error."""

    name: str
    value: object


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """A constant for each row of a table, fitted without that row's target.

    Attributes:
        rows: The table.
        groups: Each row's group.
        examples: One for each key, if the constants were fitted on another table.
    """

    loss: Loss
    rows: Rows
    groups: Keys
    folds: Folding
    constants: Constants
    examples: Sequence[KeyExample]

    def median_prior(self, fold_sizes: ByFold) -> float:
        """The median prior of the folds that have rows and constants, or else of all."""
        return float(statistics.median(self._of_scored(self.constants.priors, fold_sizes)))

    def median_window(self, fold_sizes: ByFold) -> float | None:
        """The middle window of those folds, or None unless they go forward in time."""
        if self.folds.windows is None:
            return None
        return float(statistics.median_high(self._of_scored(self.folds.windows, fold_sizes)))

    def _of_scored(self, values: ByFold, fold_sizes: ByFold) -> ByFold:
        is_scored = (fold_sizes > 0) & (self.folds.fitted_rows > 0)
        return values[is_scored] if is_scored.any() else values

    def require_constants(self, mask: ByRow | None) -> None:
        """Refuse if a row of the mask has no constant."""
        is_unfitted = self.folds.fitted_rows == 0
        if is_unfitted.any() and self.folds.sizes(mask)[is_unfitted].any():
            way_on = "train must have some, or without it the rows must span two folds"
            raise ValueError(f"{self.loss.name}: no rows to fit a constant on; {way_on}")

    def require_known_keys(self, mask: ByRow | None) -> None:
        """Refuse if no row of the mask finds its value of a key among the training rows.

        The constants would then know nothing of that key, and any model would look good.
        """
        keys = zip(self.examples, self.constants.key_is_known, strict=False)
        for place, (example, is_known) in enumerate(keys):
            if is_known.all():
                continue
            cell = only(mask, self.constants.cell)
            if len(cell) and not stored(looked_up(is_known, cell)).any():
                first_group = int(self.groups.only(mask).codes[0])
                value = self.groups.columns()[place][first_group]
                shown = f"the data has {value!r}, and train has {example.value!r}"
                raise ValueError(f"no scored row's {example.name!r} is in train: {shown}")

    def to_score(self, mask: ByRow | None, outcomes: Outcomes) -> Column:
        """The constants' floats to score for the rows of a mask, whose outcomes these are."""
        cell = only(mask, self.constants.cell)
        return to_score(self.loss, self.constants.values, cell, outcomes)

    def predictions(self) -> pl.Series:
        """Each row's prediction. It is null where its offset is, and in a block with no past."""
        if self.folds.windows is None:
            self.require_constants(None)
        values = self.constants.values
        offsets = self.rows.outcomes.offset
        if values.dtype == pl.Float64:
            numbers = predicted(self.loss, values.to_numpy(), self.constants.cell, offsets)
            predictions = pl.Series(stored(numbers))
        else:
            predictions = values.gather(self.constants.cell)
        has_offset = None if offsets is None else np.isfinite(offsets)
        is_known = all_of(self._has_fit(), has_offset)
        if is_known is not None:
            predictions = predictions.zip_with(pl.Series(is_known), predictions.clear(1))
        return predictions.alias("constant")

    def _has_fit(self) -> ByRow | None:
        """The mask of the rows whose fold was fitted on any rows."""
        is_fitted = self.folds.fitted_rows > 0
        return None if is_fitted.all() else stored(looked_up(is_fitted, self.folds.of_row))
