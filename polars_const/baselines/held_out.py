"""What holding rows out gives, whether the constants are fitted now or come from a `Baseline`."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_const.baselines.scoring import predicted, to_score
from polars_const.catalogue import Loss
from polars_const.groups.columns import Array, Column, looked_up, stored
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import sizes_of
from polars_const.tables.rows import Outcomes, Rows, all_of, only

InSample = Callable[[int], pl.Series] | None
# Makes a `HeldOut` from the fields that the fit gives, which are those from `cell` on.
Record = Callable[[Array, pl.Series, Array, pl.Series, Array, InSample], "HeldOut"]


@dataclass(frozen=True)
class HeldOut:
    """A constant for each row of a table, fitted without that row's target.

    A row's constant is `constants[cell[row]]`. With offsets, the constants are intercepts.

    Attributes:
        rows: The table.
        groups: Each row's group.
        fold: Each row's fold.
        fitted_rows: For each fold, how many rows its constants were fitted on. With none, they
            mean nothing; going forward in time, such a fold is history.
        example: Where there are training rows, the broadest key's name, and a value of it.
        cell: Each row's cell. The rows of a cell share a group and a fold.
        constants: Each cell's constant.
        known_keys: For each cell, how many of its keys had rows to be fitted on. With fewer than
            all, its constant is a fallback. Crossed keys count as all known if any one is.
        overall: Each fold's global constant.
        priors: Each fold's prior, as the user would give it; NaN if each term has its own.
        in_sample: Gives the best constant of each group of a level, on all the rows that count,
            where the fit has grouped those rows already.
    """

    loss: Loss
    rows: Rows
    groups: Keys
    fold: Array
    fitted_rows: Array
    example: tuple[str, object] | None
    cell: Array
    constants: pl.Series
    known_keys: Array
    overall: pl.Series
    priors: Array
    in_sample: InSample

    def fold_sizes(self, mask: Array | None) -> Array:
        """How many rows of a mask each fold has."""
        return sizes_of(only(mask, self.fold), len(self.priors))

    def median_prior(self, fold_sizes: Array) -> float:
        """The median prior of the folds that have rows and constants, or else of all."""
        folds = (fold_sizes > 0) & (self.fitted_rows > 0)
        return float(statistics.median(self.priors[folds] if folds.any() else self.priors))

    def require_constants(self, mask: Array | None) -> None:
        """Refuse if a row of the mask has no constant."""
        if not self.fitted_rows.all() and self.fold_sizes(mask)[self.fitted_rows == 0].any():
            way_on = "train must have some, or without it the rows must span two folds"
            raise ValueError(f"{self.loss.name}: no rows to fit a constant on; {way_on}")

    def require_a_known_key(self, mask: Array | None) -> None:
        """Refuse if no row of the mask finds even its broadest key among the training rows.

        Every row would then take the global constant, and any model would look good.
        """
        if self.example is None or self.known_keys.all():
            return
        cell = only(mask, self.cell)
        if len(cell) and not stored(looked_up(self.known_keys, cell)).any():
            key, theirs = self.example
            ours = self.groups.columns()[0][int(self.groups.only(mask).codes[0])]
            shown = f"the data has {ours!r}, and train has {theirs!r}"
            raise ValueError(f"no scored row's {key!r} is in train: {shown}")

    def to_score(self, mask: Array | None, outcomes: Outcomes) -> Column:
        """The constants' floats to score for the rows of a mask, whose outcomes these are."""
        return to_score(self.loss, self.constants, only(mask, self.cell), outcomes)

    def predictions(self, allow_history: bool) -> pl.Series:
        """Each row's prediction, which is null where its offset is.

        A fold with nothing to be fitted on gives nulls if `allow_history`, and otherwise an error.
        """
        if not allow_history:
            self.require_constants(None)
        offsets = self.rows.outcomes.offset
        if self.constants.dtype == pl.Float64:
            numbers = predicted(self.loss, self.constants.to_numpy(), self.cell, offsets)
            found = pl.Series(stored(numbers))
        else:
            found = self.constants.gather(self.cell)
        has_fit = self.fitted_rows > 0
        fitted = None if has_fit.all() else stored(looked_up(has_fit, self.fold))
        known = all_of(fitted, None if offsets is None else np.isfinite(offsets))
        found = found if known is None else found.zip_with(pl.Series(known), found.clear(1))
        return found.alias("constant")
