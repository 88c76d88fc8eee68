"""A model's raw predictions, and the constant corrections that are added to sets of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from polars_const.catalogue import Loss
from polars_const.groups.columns import ByRow
from polars_const.groups.runs import one_run
from polars_const.per_group import numeric
from polars_const.segments.factors import Cell

Selection = ByRow | slice  # the numbers of some rows, a mask of them, or all rows
ALL_ROWS = slice(None)

# Rows with no event have an infinite correction. This much stands in for it: under a log or a
# logit, it leaves them no loss to speak of, and later corrections can still be added to it.
ENDLESS_STEP = 30.0
ROUNDING = 1e-12  # a share of the loss that is too small to be told from 0


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """The rows that count, and a raw prediction for each, which `correct` changes in place."""

    loss: Loss
    y: ByRow
    weight: ByRow | None
    raw: ByRow

    def copy(self) -> "Predictions":
        """The same predictions, to be corrected apart from these."""
        return replace(self, raw=self.raw.copy())

    def best_correction(self, rows: Selection) -> float:
        """The best intercept of some rows, on top of their raw predictions."""
        weight = None if self.weight is None else self.weight[rows]
        group = one_run(self.y[rows], weight).having(c=self.raw[rows])
        return float(numeric.intercept(self.loss, group)[0])

    def correct(self, rows: Selection, correction: float) -> None:
        """Add a correction to the raw predictions of some rows."""
        self.raw[rows] += _finite(correction)

    def row_losses(self, rows: Selection, correction: float = 0) -> ByRow:
        """The loss of each of some rows, if a correction were added to them."""
        raw = self.raw[rows] + _finite(correction)
        row_loss = numeric.defined(self.loss).row
        return numeric.link_of(self.loss).losses(row_loss, self.y[rows], raw)

    def total(self, rows: Selection, values: ByRow) -> float:
        """The weighted sum of a value for each of some rows."""
        if self.weight is None:
            return float(values.sum())
        return float((self.weight[rows] * values).sum())


def _finite(correction: float) -> float:
    return float(np.nan_to_num(correction, posinf=ENDLESS_STEP, neginf=-ENDLESS_STEP))


@dataclass(frozen=True, kw_only=True)
class Segment:
    """A cell, with its best correction and the share of the model's score that this removes."""

    cell: Cell
    rows: ByRow
    correction: float
    gain: float


class Ledger:
    """Keeps account of a model's score, as corrections are applied to it one after another.

    A score is a norm of the row losses, so the account is kept in their powers.
    """

    def __init__(self, predictions: Predictions) -> None:
        self._predictions = predictions
        self._power = predictions.loss.definition.power
        self._unit = predictions.row_losses(ALL_ROWS).max()  # so that no power overflows
        self._whole = self._cost(ALL_ROWS, 0)
        self._left = self._whole

    def _cost(self, rows: Selection, correction: float) -> float:
        losses = self._predictions.row_losses(rows, correction) / self._unit
        return self._predictions.total(rows, losses**self._power)

    def _saving(self, rows: ByRow, correction: float) -> float:
        return self._cost(rows, 0) - self._cost(rows, correction)

    def _share_of_score(self, cost: float) -> float:
        return float((max(cost, 0) / self._whole) ** (1 / self._power))

    def valued(self, cell: Cell, rows: ByRow) -> Segment:
        """A cell's best correction and its gain, after the corrections that have been applied."""
        correction = self._predictions.best_correction(rows)
        after = self._left - self._saving(rows, correction)
        gain = self._share_of_score(self._left) - self._share_of_score(after)
        return Segment(cell=cell, rows=rows, correction=correction, gain=gain)

    def apply(self, segment: Segment) -> None:
        """Add a segment's correction to the predictions."""
        self._left -= self._saving(segment.rows, segment.correction)
        self._predictions.correct(segment.rows, segment.correction)


def most_valuable_first(predictions: Predictions, cells: Sequence[Cell]) -> list[Segment]:
    """The cells as segments, each valued on top of the predictions and the segments before it.

    A cell that gains nothing is left out.
    """
    if not cells:
        return []
    ledger = Ledger(predictions.copy())
    waiting = [ledger.valued(cell, cell.rows()) for cell in cells]
    ordered = []
    while waiting:
        waiting.sort(key=lambda segment: -segment.gain)
        best, *others = waiting
        if not best.gain > ROUNDING:
            break
        ordered.append(best)
        ledger.apply(best)
        waiting = [ledger.valued(segment.cell, segment.rows) for segment in others]
    return ordered
