"""The `.const` namespace of Polars expressions, which forwards to the verbs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

import polars as pl

import polars_const as const

if TYPE_CHECKING:
    from polars_const.catalogue import LossLike, Params
    from polars_const.per_group.trailing import Closed, WindowSize
    from polars_const.verbs import Input


@pl.api.register_expr_namespace("const")
class ConstNamespace:
    """The verbs, with this expression as the target.

    >>> pl.DataFrame({"y": [1, 2, 9]}).select(pl.col("y").const.best("mae")).item()
    2.0
    """

    def __init__(self, y: pl.Expr) -> None:
        self._y = y

    def best(
        self, loss: LossLike, *, weight: Input | None = None, **params: Unpack[Params]
    ) -> pl.Expr:
        """The constant with the lowest loss: see `const.best`."""
        return const.best(self._y, loss, weight=weight, **params)

    def rolling_best(
        self,
        loss: LossLike,
        window_size: WindowSize,
        *,
        by: str | pl.Expr | None = None,
        closed: Closed = "right",
        min_samples: int = 1,
        weight: Input | None = None,
        **params: Unpack[Params],
    ) -> pl.Expr:
        """For each row, the best constant of its trailing window: see `const.rolling_best`."""
        return const.rolling_best(
            self._y,
            loss,
            window_size,
            by=by,
            closed=closed,
            min_samples=min_samples,
            weight=weight,
            **params,
        )

    def interval(
        self, loss: LossLike, *, weight: Input | None = None, **params: Unpack[Params]
    ) -> pl.Expr:
        """All the constants with the lowest loss: see `const.interval`."""
        return const.interval(self._y, loss, weight=weight, **params)

    def score(
        self,
        loss: LossLike,
        pred: Input | None = None,
        *,
        offset: Input | None = None,
        weight: Input | None = None,
        **params: Unpack[Params],
    ) -> pl.Expr:
        """The loss of `pred`, or of the best constant: see `const.score`."""
        return const.score(self._y, loss, pred, offset=offset, weight=weight, **params)

    def skill(
        self,
        loss: LossLike,
        pred: Input,
        *,
        baseline: Input | None = None,
        offset: Input | None = None,
        weight: Input | None = None,
        **params: Unpack[Params],
    ) -> pl.Expr:
        """1 - score(pred) / score(baseline): see `const.skill`."""
        return const.skill(
            self._y, loss, pred, baseline=baseline, offset=offset, weight=weight, **params
        )

    def intercept(
        self,
        loss: LossLike,
        *,
        offset: Input | None = None,
        weight: Input | None = None,
        **params: Unpack[Params],
    ) -> pl.Expr:
        """The best term to add to `offset`, on the link scale: see `const.intercept`."""
        return const.intercept(self._y, loss, offset=offset, weight=weight, **params)
