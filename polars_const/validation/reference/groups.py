"""The verbs on the rows of one group, for each kind of loss."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from polars_const.validation.reference.arithmetic import INFINITY, average, exact, like, to_decimal
from polars_const.validation.reference.kinds import OfLabels, OfNumbers, OfShares
from polars_const.validation.reference.links import Link
from polars_const.validation.reference.minimisers import HALF, Ends, shares

# A prediction that has been through a link and back is its target, if it is this near.
ROUND_TRIP = Decimal("1e-40")
LabelOrder = Callable[[Any], int] | None


class Row(NamedTuple):
    y: Any
    weight: Any = 1
    pred: Any = None
    baseline: Any = None
    offset: Any = None


class Group(ABC):
    rows: list[Row]

    @abstractmethod
    def best(self) -> Any: ...

    @abstractmethod
    def _loss_of(self, preds: Sequence[Any]) -> Decimal:
        """The loss of one prediction per row, each as the user or `_fitted` gives it."""

    @abstractmethod
    def _fitted(self) -> list[Any]:
        """What the best constant predicts for each row, with all its digits."""

    def interval(self) -> dict[str, Any]:
        raise ValueError("this loss has no interval")

    def intercept(self) -> Any:
        raise ValueError("this loss has no link, so no intercept or offset")

    def score(self) -> float:
        return float(self._loss_or_least([row.pred for row in self.rows]))

    def skill(self) -> float | None:
        baseline = self._loss_or_least([row.baseline for row in self.rows])
        if baseline in (0, INFINITY):
            return None
        return float(1 - self._loss_of([row.pred for row in self.rows]) / baseline)

    def _loss_or_least(self, preds: Sequence[Any]) -> Decimal:
        return self._loss_of(self._fitted() if preds[0] is None else preds)

    def _weighted(self, losses: Sequence[Decimal]) -> list[tuple[Decimal, Decimal]]:
        return [(loss, to_decimal(r.weight)) for loss, r in zip(losses, self.rows, strict=True)]


class NumberGroup(Group):
    def __init__(self, loss: OfNumbers, rows: list[Row]) -> None:
        self.loss, self.example = loss, rows[0].y
        self.has_offsets = rows[0].offset is not None
        rows = sorted(rows, key=lambda row: row.y)
        self.rows = [row._replace(y=exact(row.y), offset=exact(row.offset or 0)) for row in rows]
        if loss.trimming:
            kept = loss.trimming(tuple((row.y, row.weight) for row in self.rows))
            left = ((row, *kept[row.y]) for row in self.rows if row.y in kept)
            self.rows = [row._replace(y=y, weight=row.weight * part) for row, y, part in left]

    def best(self) -> Any:
        return like(self.example, self._constant())

    def interval(self) -> dict[str, Any]:
        lower, upper = self._minimisers()
        return {"lower": like(self.example, lower), "upper": like(self.example, upper)}

    def intercept(self) -> Any:
        if isinstance(self.loss.link, Link):
            return float(self._linked_intercept(self.loss.link))
        return float(self._constant()) if self.loss.link == "identity" else super().intercept()

    def _minimisers(self) -> Ends:
        def weight(row: Row) -> Any:
            if self.loss.emphasis is None:
                return row.weight
            # Rounded to 50 digits: an exact sum of such weights would gain digits with every row.
            return Fraction(to_decimal(row.weight * self.loss.emphasis(row.y)))

        return self.loss.minimisers(tuple(sorted((r.y - r.offset, weight(r)) for r in self.rows)))

    def _constant(self) -> Fraction:
        return sum(self._minimisers()) * HALF

    def _linked_intercept(self, link: Link) -> Decimal:
        rows = [(to_decimal(r.y), to_decimal(r.weight), to_decimal(r.offset)) for r in self.rows]
        return link.intercept(rows)

    def _fitted(self) -> list[Any]:
        link = self.loss.link
        if not self.has_offsets or link == "identity":
            constant = self._constant()
            return [row.offset + constant for row in self.rows]
        if link is None:
            raise ValueError("this loss has no link, so no intercept or offset")
        intercept = self._linked_intercept(link)
        preds = [Fraction(link.inverse(to_decimal(row.offset) + intercept)) for row in self.rows]
        pairs = zip((row.y for row in self.rows), preds, strict=True)
        return [y if abs(c - y) <= y * Fraction(ROUND_TRIP) else c for y, c in pairs]

    def _loss_of(self, preds: Sequence[Any]) -> Decimal:
        if math.inf in preds or -math.inf in preds:
            return INFINITY
        pairs = zip(self.rows, preds, strict=True)
        losses = [self.loss.row(to_decimal(row.y), to_decimal(exact(c))) for row, c in pairs]
        return self.loss.combine(self._weighted(losses))


class LabelGroup(Group):
    def __init__(self, loss: OfLabels, rows: list[Row], order: LabelOrder) -> None:
        self.loss, self.rows, self.order = loss, rows, order

    def best(self) -> Any:
        return min(self.loss.tied(shares((r.y, r.weight) for r in self.rows)), key=self.order)

    def score(self) -> float:
        loss = self._loss_or_least([row.pred for row in self.rows])
        return float(1 - loss if self.loss.higher_is_better else loss)

    def _fitted(self) -> list[Any]:
        return [self.best()] * len(self.rows)

    def _loss_of(self, preds: Sequence[Any]) -> Decimal:
        losses = [self.loss.row(row.y, c) for row, c in zip(self.rows, preds, strict=True)]
        return average(self._weighted(losses))


class ShareGroup(Group):
    def __init__(self, loss: OfShares, rows: list[Row], order: LabelOrder) -> None:
        self.loss, self.rows = loss, rows
        found = shares((row.y, row.weight) for row in rows)
        self.shares = {label: to_decimal(found[label]) for label in sorted(found, key=order)}

    def best(self) -> dict[Any, float]:
        return _floats(self.shares)

    def intercept(self) -> Any:
        return _floats(self.loss.link(self.shares)) if self.loss.link else super().intercept()

    def _fitted(self) -> list[Any]:
        return [self.shares] * len(self.rows)

    def _loss_of(self, preds: Sequence[Any]) -> Decimal:
        maps = ({label: Decimal(p) for label, p in dict(c).items()} for c in preds)
        losses = [self.loss.row(row.y, c) for row, c in zip(self.rows, maps, strict=True)]
        return average(self._weighted(losses))


def _floats(values: Mapping[Any, Decimal]) -> dict[Any, float]:
    return {label: float(value) for label, value in values.items()}
