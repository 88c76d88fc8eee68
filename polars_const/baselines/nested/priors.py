"""Choose how hard to pull groups toward their parents, by held-out loss.

Each fold gets a prior of its own, from losses that never saw its targets: see `plans.Validation`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from numbers import Real
from typing import Generic, Literal, TypeAlias

import numpy as np

from polars_const import catalogue
from polars_const.baselines.nested.fitters import Values
from polars_const.baselines.nested.hierarchy import Hierarchy
from polars_const.baselines.nested.levels import Estimates
from polars_const.baselines.scoring import scored_as
from polars_const.catalogue import Loss, Target
from polars_const.groups.columns import Array, Column, Lazy, kept, looked_up, stored
from polars_const.groups.scattered import Scattered
from polars_const.per_group import numeric

Prior: TypeAlias = float | Literal["auto"]

# The candidates, as multiples of a row's average weight: 0, the powers of two that `search` can
# reach, and infinity.
EXPONENTS = np.arange(-23, 16)
CANDIDATES = np.array([0, *2.0**EXPONENTS, math.inf])
INDEX_OF_ONE = int(CANDIDATES.searchsorted(1))


def given(prior: Prior, has_keys: bool) -> float | None:
    """The `prior` argument as a number, or None if it has to be chosen."""
    if isinstance(prior, str) and prior == "auto":
        return None if has_keys else 0.0
    if not isinstance(prior, Real) or not prior >= 0:
        raise ValueError(f'prior must be "auto" or a number >= 0, got {prior!r}')
    return float(prior)


def choose(
    hierarchy: Hierarchy[Values], estimates: Sequence[Estimates[Values]], settled: Array | None
) -> Array:
    """Each fold's prior, in the units of the fitter's weights.

    Args:
        estimates: Those of the plan itself, which a validation may share.
        settled: Each fold's prior for all levels but the last, if only that is to be chosen.
    """
    loss, plan, average = hierarchy.fitter.loss, hierarchy.plan, _average_weights(hierarchy)
    rounds = []
    for fitted_on, _, serves in plan.validations:
        own = estimates if fitted_on is plan.fitted_on else hierarchy.estimates(fitted_on)
        rounds.append(_Round(hierarchy, own, serves))
    # A row for each pair of a fold that needs a prior and a scored fold that it is chosen on.
    weight = np.concatenate([each.weight for each in rounds])
    fold, scored = np.nonzero(np.hstack([each.chooses for each in plan.validations]) & (weight > 0))
    evidence = Scattered(fold.astype(np.uint32), plan.count, np.zeros(len(fold)), weight[scored])
    pooled = catalogue.loss("lp", p=loss.definition.power)  # how the scores of folds combine

    @cache
    def losses(candidate: int) -> Array:
        scores = [each.scores(average * CANDIDATES[candidate], settled) for each in rounds]
        return numeric.score(pooled, evidence.having(c=np.concatenate(scores)[scored]))

    chosen = search(losses, allow_zero=not _has_edge(loss))
    return np.asarray(average * CANDIDATES[np.where(evidence.sizes > 0, chosen, INDEX_OF_ONE)])


def _has_edge(loss: Loss) -> bool:
    """Whether an unblended constant can call something impossible, which any prior cures."""
    return loss.definition.target is Target.SHARES or loss.definition.y_domain.has_edge


def _average_weights(hierarchy: Hierarchy[Values]) -> Array:
    """For each fold, the average weight of the rows that it is fitted on; 1 if there are none."""
    plan, cells, fold = hierarchy.plan, hierarchy.rows, hierarchy.levels[-1].cells.fold
    if hierarchy.fitter.w is None:
        return np.ones(plan.count)
    with np.errstate(all="ignore"):
        weight = (plan.fitted_on * np.bincount(fold, cells.total, plan.count)).sum(1)
        rows = (plan.fitted_on * np.bincount(fold, cells.sizes, plan.count)).sum(1)
        return np.where(rows > 0, weight / rows, 1)


class _Round(Generic[Values]):
    """The score of each fold in one `Validation`, whose estimates these are, for any priors.

    Attributes:
        weight: Each fold's weight, or 0 if the validation has no rows to fit it on.
    """

    def __init__(
        self, hierarchy: Hierarchy[Values], estimates: Sequence[Estimates[Values]], serves: Array
    ) -> None:
        self._hierarchy, self._estimates, self._serves = hierarchy, estimates, serves
        last, self._loss = hierarchy.levels[-1], scored_as(hierarchy.fitter.loss)
        self._rows = self._possible(last.rows) if _has_edge(hierarchy.fitter.loss) else last.rows
        fold = stored(looked_up(last.cells.fold, self._rows.codes))
        self._by_fold = Scattered(fold, last.cells.folds, self._targets(self._rows), self._rows.w)
        self.weight = np.where(self._estimates[0].weight > 0, self._by_fold.total, 0)

    def _targets(self, rows: Scattered) -> Column:
        on_labels = self._hierarchy.fitter.loss.definition.on_labels
        return np.broadcast_to(0.0, len(rows.y)) if on_labels else rows.y

    def _possible(self, rows: Scattered) -> Scattered:
        """The rows, less those that even the global constant rules out, such as a class's only one.

        Their loss is infinite under every prior, and must not drown the others'.
        """
        by_fold = replace(rows, codes=looked_up(self._hierarchy.levels[-1].cells.fold, rows.codes))
        c = self._hierarchy.fitter.to_score(self._estimates[0].values, by_fold)
        row_loss = numeric.defined(self._loss).row
        possible = stored(Lazy(lambda y, c: row_loss(y, c) != math.inf, self._targets(rows), c))
        if possible.all():
            return rows
        codes, *columns = kept(possible, rows.codes, rows.y, rows.w, rows.c)
        return Scattered(codes, rows.count, *columns)

    def scores(self, priors: Array, settled: Array | None) -> Array:
        """Each fold's score, blended with the priors of the fold that it serves."""
        settled = None if settled is None else settled[self._serves]
        values = self._hierarchy.blended(self._estimates, priors[self._serves], settled)[-1]
        c = self._hierarchy.fitter.to_score(values, self._rows)
        return numeric.score(self._loss, self._by_fold.having(c=c))


def search(losses: Callable[[int], Array], allow_zero: bool) -> Array:
    """For each fold, the index of its best candidate. A tie goes to the larger prior.

    `losses(index)` gives every fold's loss under one candidate, at the cost of a pass over the
    rows. So a few are tried, and then those 4, 2 and 1 places from the best power of two so far.
    A fold sees only the candidates that its own losses led to, or another fold's would leak.
    """
    one, last = INDEX_OF_ONE, len(CANDIDATES) - 1
    first = [*([0] if allow_zero else [one - 16, one - 8]), one, one + 8, last]
    tried = np.full((len(CANDIDATES), len(losses(one))), np.nan)  # by candidate and fold
    tried[first] = [losses(candidate) for candidate in first]
    # A NaN target spoils the global constant. With a prior of 0 it stays in its own group.
    spoilt = np.isnan(tried[first]).any(axis=0) | np.isinf(tried[first]).all(axis=0)

    def is_least(table: Array) -> Array:
        lowest = np.fmin.reduce(table, axis=0)
        return np.asarray(table <= lowest + 1e-12 * np.abs(lowest))

    for step in (4, 2, 1):
        # A mode's loss is flat toward both ends, so among ties, look beside the one nearest 1.
        distance = np.where(is_least(tried[1:-1]), np.abs(EXPONENTS[:, None]), math.inf)
        centre = 1 + distance.argmin(axis=0)
        for wanted in (centre - step, centre + step):
            for index in np.unique(wanted[~spoilt]).tolist():
                tried[index] = np.where(wanted == index, losses(index), tried[index])
    return np.where(spoilt, 0, last - is_least(tried)[::-1].argmax(axis=0))
