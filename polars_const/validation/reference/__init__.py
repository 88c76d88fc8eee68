"""The five verbs on one group, straight from their definitions: slow, plain and nearly exact.

This package uses the standard library alone and shares no code with either engine. It expects
valid input; refusing bad input is the engines' job.
"""

import decimal
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from polars_const.validation.reference import minimisers as solve
from polars_const.validation.reference.minimisers import TIE, to_decimal
from polars_const.validation.reference.row_losses import INFINITY, ROW_LOSSES

SHARE_LOSSES = ("cross_entropy", "gini")
LABEL_LOSSES = ("zero_one", "accuracy", "cost", *SHARE_LOSSES)
LINKED_LOSSES = ("poisson", "gamma", "tweedie", "log_loss", "exponential")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
CONTEXT = decimal.Context(
    prec=50, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[decimal.InvalidOperation]
)


def evaluate(
    verb: str,
    loss: str,
    params: Mapping[str, Any],
    columns: Mapping[str, Sequence[Any]],
    order: Sequence[Any] | None = None,
) -> Any:
    """One verb's result for one group.

    `loss` is a canonical name. `columns` holds `y` and any of `weight`, `pred`, `baseline` and
    `offset`. `order` lists the labels, where their order is not the natural one.

    >>> evaluate("interval", "mae", {}, {"y": [1, 2, 3, 4]})
    {'lower': 2.0, 'upper': 3.0}
    >>> evaluate("score", "mse", {}, {"y": [1, 4], "weight": [2, 1]})
    2.0
    """
    rows = _present_rows(columns)
    if not rows:
        return None
    if _is_undefined(loss, rows):
        return {"lower": math.nan, "upper": math.nan} if verb == "interval" else math.nan
    with decimal.localcontext(CONTEXT):
        return getattr(_Group(loss, params, rows, order), verb)()


def exact(value: Any) -> Fraction:
    """A number as a fraction, or a time as seconds."""
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime(*value.timetuple()[:3])
        value = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH
    if isinstance(value, timedelta):
        return Fraction(value // MICROSECOND, 10**6)
    return Fraction(value)


class _Row(NamedTuple):
    y: Any
    weight: Any = 1
    pred: Any = None
    baseline: Any = None
    offset: Any = 0


def _present_rows(columns: Mapping[str, Sequence[Any]]) -> list[_Row]:
    """The rows that count. Repeats become one row with their total weight."""
    hashable = (
        [tuple(v.items()) if isinstance(v, dict) else v for v in c] for c in columns.values()
    )
    rows = []
    for values, repeats in Counter(zip(*hashable, strict=True)).items():
        row = _Row(**dict(zip(columns, values, strict=True)))
        if row.weight != 0 and None not in _scalars(values):
            rows.append(row._replace(weight=Fraction(row.weight) * repeats))
    return rows


def _scalars(values: Iterable[Any]) -> list[Any]:
    """The values, with each map replaced by its probabilities."""
    return [x for v in values for x in (dict(v).values() if isinstance(v, tuple) else [v])]


def _is_infinite(value: Any) -> bool:
    return isinstance(value, float) and math.isinf(value)


def _is_undefined(loss: str, rows: list[_Row]) -> bool:
    if any(value != value for row in rows for value in _scalars(row)):
        return True
    return loss not in LABEL_LOSSES and any(
        _is_infinite(r.y) or _is_infinite(r.offset) for r in rows
    )


class _Group:
    def __init__(
        self, loss: str, params: Mapping[str, Any], rows: list[_Row], order: Sequence[Any] | None
    ) -> None:
        self.loss, self.example = loss, rows[0].y
        self.params: dict[str, Any] = {
            name: value if name == "costs" else Decimal(value) for name, value in params.items()
        }
        self.label_key = order.index if order else None
        self.rows = rows
        if loss not in LABEL_LOSSES:
            self.rows = [row._replace(y=exact(row.y)) for row in sorted(rows, key=lambda r: r.y)]
        if "trim" in params:
            self._trim(Fraction(params["trim"]))

    def best(self) -> Any:
        constant = self._constant()
        if self.loss in SHARE_LOSSES:
            return {label: float(share) for label, share in constant.items()}
        return constant if self.loss in LABEL_LOSSES else self._like_y(constant)

    def interval(self) -> dict[str, Any]:
        lower, upper = self._minimisers()
        return {"lower": self._like_y(lower), "upper": self._like_y(upper)}

    def score(self) -> float:
        score = self._loss_of("pred")
        return float(1 - score if self.loss == "accuracy" else score)

    def skill(self) -> float | None:
        baseline = self._loss_of("baseline")
        return None if baseline in (0, INFINITY) else float(1 - self._loss_of("pred") / baseline)

    def intercept(self) -> float | dict[Any, float]:
        if self.loss == "cross_entropy":
            logs = {label: to_decimal(share).ln() for label, share in self._constant().items()}
            centre = sum(logs.values()) / len(logs)
            return {label: float(log - Decimal(centre)) for label, log in logs.items()}
        if self.loss in LINKED_LOSSES:
            rows = [(to_decimal(r.y), to_decimal(r.weight), Decimal(r.offset)) for r in self.rows]
            return float(solve.linked_intercept(self.loss, rows, self.params))
        return float(sum(self._minimisers()) / 2)

    def _trim(self, trim: Fraction) -> None:
        kept = solve.survivors(sorted((r.y, r.weight) for r in self.rows), trim)
        low, high = min(kept), max(kept)
        if self.loss == "trimmed":
            self.rows = [r._replace(weight=r.weight * kept[r.y]) for r in self.rows if r.y in kept]
        else:
            self.rows = [r._replace(y=min(max(r.y, low), high)) for r in self.rows]

    def _minimisers(self) -> tuple[Fraction, Fraction]:
        pairs = []
        for row in self.rows:
            # Rounded to 50 digits: an exact sum of w / |y| would gain digits with every row.
            w = Fraction(to_decimal(row.weight / abs(row.y))) if self.loss == "mape" else row.weight
            pairs.append((row.y - exact(row.offset) if row.offset else row.y, w))
        return solve.minimisers(self.loss, sorted(pairs), self.params)

    def _constant(self) -> Any:
        if self.loss not in LABEL_LOSSES:
            return sum(self._minimisers()) / 2
        shares = solve.shares((row.y, row.weight) for row in self.rows)
        if self.loss in SHARE_LOSSES:
            return {label: shares[label] for label in sorted(shares, key=self.label_key)}
        if self.loss == "cost":
            costs = self.params["costs"]
            risk = {c: sum(s * Fraction(costs[y][c]) for y, s in shares.items()) for c in costs}
            limit = min(risk.values()) * (1 + TIE)
            return min((c for c in costs if risk[c] <= limit), key=self.label_key)
        limit = max(shares.values()) - TIE
        return min((label for label in shares if shares[label] >= limit), key=self.label_key)

    def _loss_of(self, column: str) -> Decimal:
        """The loss of a column of predictions or, if there is none, of the best constant."""
        if getattr(self.rows[0], column) is None:
            preds = [self._operand(self._constant())] * len(self.rows)
        else:
            preds = [self._operand(getattr(row, column)) for row in self.rows]
        if self.loss not in LABEL_LOSSES and any(c.is_infinite() for c in preds):
            return INFINITY
        row_loss: Callable[..., Decimal] = ROW_LOSSES[self.loss]
        targets = (r.y if self.loss in LABEL_LOSSES else to_decimal(r.y) for r in self.rows)
        losses = [row_loss(y, c, **self.params) for y, c in zip(targets, preds, strict=True)]
        p = self.params.get("p", Decimal(1))
        if self.loss == "max_error" or p == INFINITY:
            return max(losses)
        weights = [to_decimal(row.weight) for row in self.rows]
        total = sum((w * loss**p for w, loss in zip(weights, losses, strict=True)), Decimal(0))
        mean = total / sum(weights)
        return mean.sqrt() if self.loss == "rmse" else mean ** (1 / p)

    def _operand(self, pred: Any) -> Any:
        """A prediction as the row losses take it: a label, a map of decimals, or a decimal."""
        if self.loss in SHARE_LOSSES:
            return {label: to_decimal(exact(share)) for label, share in dict(pred).items()}
        if self.loss in LABEL_LOSSES:
            return pred
        return Decimal(pred) if _is_infinite(pred) else to_decimal(exact(pred))

    def _like_y(self, value: Fraction) -> Any:
        """A float, or the nearest microsecond for a temporal target."""
        if not isinstance(self.example, date | timedelta):
            return float(value)
        duration = round(value * 10**6) * MICROSECOND
        if isinstance(self.example, timedelta):
            return duration
        moment = EPOCH + duration
        return moment if getattr(self.example, "tzinfo", None) else moment.replace(tzinfo=None)
