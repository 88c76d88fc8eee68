"""Choose how hard to pull groups toward their parents, by out-of-fold loss."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Literal, TypeAlias

import polars as pl

from polars_const.baselines.hierarchy import Hierarchy
from polars_const.baselines.scores import lower_is_better, row_loss, scores

Prior: TypeAlias = float | Literal["auto"]


def given(prior: Prior, keys: Sequence[str]) -> float | None:
    """The prior as a number, or None if it has to be chosen."""
    if isinstance(prior, str) and prior == "auto":
        return None if keys else 0.0
    if not isinstance(prior, Real) or not prior >= 0:
        raise ValueError(f'prior must be "auto" or a number >= 0, got {prior!r}')
    return float(prior)


def choose(fitted: Hierarchy) -> float:
    """The prior with the least out-of-fold loss, on a grid that scales with the weights."""
    loss, cells = lower_is_better(fitted.loss), fitted.level(0).cells
    if cells.is_empty():
        return 0.0
    whole = cells.filter(pl.col("fold") == fitted.folds)
    unit: float = whole.select(pl.col("weight").sum() / pl.col("rows").sum()).item()
    edge = _on_edge(fitted)

    def located(batch: pl.LazyFrame) -> pl.LazyFrame:
        batch = fitted.attach(batch, {"global": math.inf}, held_out=True)
        # A row that even the global constant rules out, such as the only one of its class, is
        # infinite under every prior, and must not drown the other rows.
        return batch.filter(row_loss("y", loss, "global") != math.inf) if edge else batch

    rows = fitted.summary.sliced(fitted.width).map(located)

    def losses(sizes: Sequence[float]) -> Sequence[float | None]:
        priors = {f"prior {size}": unit * size for size in sizes}
        found = scores(
            rows.map(lambda batch: fitted.attach_more(batch, priors)), loss, [], [*priors]
        )
        fitted.forget_blends()
        return found.select(*priors).row(0)

    return unit * search(losses, allow_zero=not edge)


def search(losses: Callable[[Sequence[float]], Sequence[float | None]], allow_zero: bool) -> float:
    """The best of 0, infinity and the powers of two, narrowed down from a coarse grid.

    Each candidate costs a pass over the rows, and a step of 4 could miss the least loss by 2%.
    """
    found: dict[float, float] = {}

    def try_out(*sizes: float) -> None:
        for size, value in zip(sizes, losses(sizes), strict=True):
            found[size] = math.inf if value is None or math.isnan(value) else value

    def least(sizes: Sequence[float]) -> list[float]:
        lowest = min(found[size] for size in sizes)
        return [size for size in sizes if math.isclose(found[size], lowest, rel_tol=1e-12)]

    try_out(*([0] if allow_zero else [2**-16, 2**-8]), 1, 2**8, math.inf)
    if min(found.values()) == math.inf:
        # A NaN target spoils the global constant. Without blending it stays in its own group.
        return 0.0
    for step in (16, 4, 2):
        # A mode's loss is flat toward both ends, so a dip lies on the inner side of a tie.
        finite = [size for size in found if 0 < size < math.inf]
        centre = min(least(finite), key=lambda size: abs(math.log(size)))
        try_out(centre / step, centre * step)
    return max(least([*found]))


def _on_edge(fitted: Hierarchy) -> bool:
    """Whether an unblended constant calls something impossible. Any positive prior cures that."""
    constants, definition = fitted.level(0).cells["constant"], fitted.loss.definition
    if definition.target == "shares":
        return bool((constants.map.len() < fitted.width).any())
    domain = definition.c_domain
    ends = [float(end) for end in (domain.low, domain.high) if math.isfinite(end)]
    return bool(ends) and bool(constants.is_in(ends).any())
