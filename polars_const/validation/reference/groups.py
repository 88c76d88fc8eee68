"""The verbs on the rows of one group, for each kind of loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from polars_const.validation.reference.arithmetic import (
    INFINITIES,
    INFINITY,
    WeightedLosses,
    average,
    exact,
    like,
    to_decimal,
)
from polars_const.validation.reference.kinds import OfLabels, OfNumbers, OfShares, Survivor
from polars_const.validation.reference.links import Link, OffsetRow
from polars_const.validation.reference.minimisers import HALF, Ends, shares

# A prediction that has been through a link and back is its target, if it is within this share.
ROUND_TRIP = Fraction(1, 10**40)
NO_LINK = "this loss has no link, so it has no intercept and takes no offset"

# Gives each label's place in the order of its type. None stands for the labels' natural order.
LabelOrder: TypeAlias = Callable[[Any], int] | None


class Row(NamedTuple):
    """One row. A column that the verb was not given is None."""

    y: Any
    weight: Any = 1
    pred: Any = None
    baseline: Any = None
    offset: Any = None


class Group(ABC):
    """The rows that count in one group, with a method for each verb."""

    rows: list[Row]

    @abstractmethod
    def best(self) -> Any:
        """The best constant."""

    @abstractmethod
    def _loss_of(self, predictions: Sequence[Any]) -> Decimal:
        """The loss of a prediction for each row, as the user or `_fitted` gives them."""

    @abstractmethod
    def _fitted(self) -> list[Any]:
        """What the best constant predicts for each row, with all its digits."""

    def interval(self) -> dict[str, Any]:
        """The `lower` and the `upper` end of all the best constants."""
        raise ValueError("this loss has no interval, as its constant is not a number")

    def intercept(self) -> Any:
        """The best term to add to the offsets, on the scale of the link."""
        raise ValueError(NO_LINK)

    def score(self) -> float:
        """The loss of `pred`, or of the best constant if there is no `pred`."""
        return float(self._loss_or_least([row.pred for row in self.rows]))

    def skill(self) -> float | None:
        """1 less the loss of `pred` over that of `baseline`, or of the best constant."""
        baseline_loss = self._loss_or_least([row.baseline for row in self.rows])
        if baseline_loss in (0, INFINITY):
            return None
        model_loss = self._loss_of([row.pred for row in self.rows])
        return float(1 - model_loss / baseline_loss)

    def _loss_or_least(self, predictions: Sequence[Any]) -> Decimal:
        """The loss of the predictions or, if that column was not given, of the best constant."""
        if predictions[0] is None:
            return self._loss_of(self._fitted())
        return self._loss_of(predictions)

    def _with_weights(self, losses: Sequence[Decimal]) -> WeightedLosses:
        weights = [to_decimal(row.weight) for row in self.rows]
        return list(zip(losses, weights, strict=True))


class NumberGroup(Group):
    """A group under a loss of numbers. Its rows hold exact fractions, and are already trimmed."""

    def __init__(self, loss: OfNumbers, rows: list[Row]) -> None:
        self.loss = loss
        self.example = rows[0].y  # shows the type that a constant must have
        self.has_offsets = rows[0].offset is not None
        self.rows = []
        for row in sorted(rows, key=lambda row: row.y):
            offset = exact(row.offset if self.has_offsets else 0)
            self.rows.append(row._replace(y=exact(row.y), offset=offset))
        if loss.trimming:
            pairs = tuple((row.y, row.weight) for row in self.rows)
            self.rows = _trimmed(self.rows, loss.trimming(pairs))

    def best(self) -> Any:
        return like(self.example, self._constant())

    def interval(self) -> dict[str, Any]:
        lower, upper = self._minimisers()
        return {"lower": like(self.example, lower), "upper": like(self.example, upper)}

    def intercept(self) -> Any:
        link = self.loss.link
        if link is None:
            raise ValueError(NO_LINK)
        if link == "identity":
            return float(self._constant())
        return float(self._linked_intercept(link))

    def _minimisers(self) -> Ends:
        """The least and the greatest best constant for y less the offset."""
        pairs = [(row.y - row.offset, self._emphasised_weight(row)) for row in self.rows]
        return self.loss.minimisers(tuple(sorted(pairs)))

    def _emphasised_weight(self, row: Row) -> Any:
        if self.loss.emphasis is None:
            return row.weight
        # Rounded to 50 digits: an exact sum of such weights would gain digits with every row.
        return Fraction(to_decimal(row.weight * self.loss.emphasis(row.y)))

    def _constant(self) -> Fraction:
        lower, upper = self._minimisers()
        return (lower + upper) * HALF

    def _linked_intercept(self, link: Link) -> Decimal:
        rows = []
        for row in self.rows:
            y, weight, offset = map(to_decimal, (row.y, row.weight, row.offset))
            rows.append(OffsetRow(y=y, weight=weight, offset=offset))
        return link.intercept(rows)

    def _fitted(self) -> list[Any]:
        link = self.loss.link
        if not self.has_offsets or link == "identity":
            constant = self._constant()
            return [row.offset + constant for row in self.rows]
        if link is None:
            raise ValueError(NO_LINK)
        intercept = self._linked_intercept(link)
        predictions = []
        for row in self.rows:
            prediction = Fraction(link.inverse(to_decimal(row.offset) + intercept))
            is_perfect = abs(prediction - row.y) <= row.y * ROUND_TRIP
            predictions.append(row.y if is_perfect else prediction)
        return predictions

    def _loss_of(self, predictions: Sequence[Any]) -> Decimal:
        if any(infinity in predictions for infinity in INFINITIES):
            return INFINITY
        losses = []
        for row, prediction in zip(self.rows, predictions, strict=True):
            losses.append(self.loss.row(to_decimal(row.y), to_decimal(exact(prediction))))
        return self.loss.combine(self._with_weights(losses))


def _trimmed(rows: list[Row], survivors: Mapping[Fraction, Survivor]) -> list[Row]:
    """The rows whose y survives, with the value and the weight that they then have."""
    left = []
    for row in rows:
        if survivor := survivors.get(row.y):
            left.append(row._replace(y=survivor.counts_as, weight=row.weight * survivor.part_kept))
    return left


class LabelGroup(Group):
    """A group under a loss whose constant is one label."""

    def __init__(self, loss: OfLabels, rows: list[Row], order: LabelOrder) -> None:
        self.loss = loss
        self.rows = rows
        self.order = order

    def best(self) -> Any:
        label_shares = shares((row.y, row.weight) for row in self.rows)
        return min(self.loss.tied(label_shares), key=self.order)

    def score(self) -> float:
        loss = self._loss_or_least([row.pred for row in self.rows])
        return float(1 - loss if self.loss.higher_is_better else loss)

    def _fitted(self) -> list[Any]:
        return [self.best()] * len(self.rows)

    def _loss_of(self, predictions: Sequence[Any]) -> Decimal:
        pairs = zip(self.rows, predictions, strict=True)
        losses = [self.loss.row(row.y, prediction) for row, prediction in pairs]
        return average(self._with_weights(losses))


class ShareGroup(Group):
    """A group under a loss whose constant is the share of each label."""

    def __init__(self, loss: OfShares, rows: list[Row], order: LabelOrder) -> None:
        self.loss = loss
        self.rows = rows
        unordered = shares((row.y, row.weight) for row in rows)
        labels = sorted(unordered, key=order)
        self.shares = {label: to_decimal(unordered[label]) for label in labels}

    def best(self) -> dict[Any, float]:
        return _floats(self.shares)

    def intercept(self) -> Any:
        if self.loss.link is None:
            raise ValueError(NO_LINK)
        return _floats(self.loss.link(self.shares))

    def _fitted(self) -> list[Any]:
        return [self.shares] * len(self.rows)

    def _loss_of(self, predictions: Sequence[Any]) -> Decimal:
        losses = []
        for row, prediction in zip(self.rows, predictions, strict=True):
            chances = {label: Decimal(chance) for label, chance in dict(prediction).items()}
            losses.append(self.loss.row(row.y, chances))
        return average(self._with_weights(losses))


def _floats(values: Mapping[Any, Decimal]) -> dict[Any, float]:
    return {label: float(value) for label, value in values.items()}
