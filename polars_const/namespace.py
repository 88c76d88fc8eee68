"""The `.const` namespace of Polars expressions, which forwards to the verbs."""

from typing import Any

import polars as pl

from polars_const import verbs
from polars_const.catalogue import Loss
from polars_const.verbs import Input


@pl.api.register_expr_namespace("const")
class ConstNamespace:
    """The verbs, with this expression as the target.

    >>> pl.DataFrame({"y": [1, 2, 9]}).select(pl.col("y").const.best("mae")).item()
    2.0
    """

    def __init__(self, y: pl.Expr) -> None:
        self._y = y

    def best(self, loss: str | Loss, *, weight: Input | None = None, **params: Any) -> pl.Expr:
        """The constant with the lowest loss: see `const.best`."""
        return verbs.best(self._y, loss, weight=weight, **params)

    def interval(self, loss: str | Loss, *, weight: Input | None = None, **params: Any) -> pl.Expr:
        """All the constants with the lowest loss: see `const.interval`."""
        return verbs.interval(self._y, loss, weight=weight, **params)

    def score(
        self,
        loss: str | Loss,
        pred: Input | None = None,
        *,
        weight: Input | None = None,
        **params: Any,
    ) -> pl.Expr:
        """The loss of `pred`, or of the best constant: see `const.score`."""
        return verbs.score(self._y, loss, pred, weight=weight, **params)

    def skill(
        self,
        loss: str | Loss,
        pred: Input,
        *,
        baseline: Input | None = None,
        weight: Input | None = None,
        **params: Any,
    ) -> pl.Expr:
        """1 - score(pred) / score(baseline): see `const.skill`."""
        return verbs.skill(self._y, loss, pred, baseline=baseline, weight=weight, **params)

    def intercept(
        self,
        loss: str | Loss,
        *,
        offset: Input | None = None,
        weight: Input | None = None,
        **params: Any,
    ) -> pl.Expr:
        """The best term to add to `offset`, on the link scale: see `const.intercept`."""
        return verbs.intercept(self._y, loss, offset=offset, weight=weight, **params)
