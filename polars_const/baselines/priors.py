"""Choose how hard to pull groups toward their parents, by out-of-fold loss."""

import math
from numbers import Real
from typing import Literal, TypeAlias

import polars as pl

from polars_const.baselines.hierarchy import Hierarchy
from polars_const.baselines.scores import scores
from polars_const.catalogue import loss as make_loss
from polars_const.verbs import row_loss

Prior: TypeAlias = float | Literal["auto"]

# In rows of average weight, so that the unit of the weights does not matter.
GRID = (0.0, *(4.0**k for k in range(-2, 8)), math.inf)


def given(prior: Prior, keys: object) -> float | None:
    """The prior as a number, or None if it has to be chosen."""
    if isinstance(prior, str) and prior == "auto":
        return None if keys else 0.0
    if not isinstance(prior, Real) or not prior >= 0:
        raise ValueError(f'prior must be "auto" or a number >= 0, got {prior!r}')
    return float(prior)


def choose(fitted: Hierarchy) -> float:
    """The prior of the grid with the least out-of-fold loss; the largest, if several tie."""
    loss = make_loss("zero_one") if fitted.loss.name == "accuracy" else fitted.loss
    cells, edge = fitted.level(0).cells, _on_edge(fitted)
    if cells.is_empty():
        return 0.0
    unit = cells.select((pl.col("weight") / pl.col("rows").sum()).sum()).item()
    priors = {f"prior{i}": unit * rows for i, rows in enumerate(GRID) if rows or not edge}

    def with_constants(batch: pl.LazyFrame) -> pl.LazyFrame:
        batch = fitted.attach(batch, priors, held_out=True)
        if not edge:
            return batch
        # A row that even the global constant rules out, such as the only one of its class, is
        # infinite under every prior, and must not drown the other rows.
        return batch.filter(~row_loss("y", loss, [*priors][-1]).is_infinite())

    found = scores(fitted.summary.map(with_constants), loss, [], [*priors]).row(0, named=True)
    losses = {priors[n]: found[n] for n in priors if found[n] is not None and found[n] < math.inf}
    if not losses:
        # A NaN target spoils the global constant. Without blending it stays in its own group.
        return min(priors.values())
    return max(p for p, value in losses.items() if value <= min(losses.values()) * (1 + 1e-12))


def _on_edge(fitted: Hierarchy) -> bool:
    """Whether an unblended constant calls something impossible. Any positive prior cures that."""
    constants, definition = fitted.level(0).cells["constant"], fitted.loss.definition
    if definition.target == "shares":
        labels = fitted.level(fitted.top).cells["constant"].map.len().max()
        return bool((constants.map.len() < labels).any())
    ends = [
        end for end in (definition.c_domain.low, definition.c_domain.high) if math.isfinite(end)
    ]
    return bool(ends) and bool(constants.is_in([float(end) for end in ends]).any())
