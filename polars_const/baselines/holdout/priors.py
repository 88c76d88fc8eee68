"""Choose how hard to pull groups toward their parents, by held-out loss."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from numbers import Real
from typing import Generic, Literal, TypeAlias

import numpy as np

from polars_const import catalogue
from polars_const.baselines.holdout.fitters import Estimates, Values
from polars_const.baselines.holdout.folds import Splits, Trial
from polars_const.baselines.holdout.nested import Hierarchy
from polars_const.catalogue import Loss, Target
from polars_const.groups.columns import Array, Lazy, kept, looked_up, stored
from polars_const.groups.scattered import Scattered
from polars_const.solvers import numeric

Prior: TypeAlias = float | Literal["auto"]

# The candidates, in average rows: none, the powers of two that `search` can reach, and infinity.
EXPONENTS = np.arange(-24, 17)
SIZES = np.array([0, *2.0 ** EXPONENTS[1:-1], math.inf])
ONE = 24


def given(prior: Prior, has_keys: bool) -> float | None:
    """The prior as a number, or None if it has to be chosen."""
    if isinstance(prior, str) and prior == "auto":
        return None if has_keys else 0.0
    if not isinstance(prior, Real) or not prior >= 0:
        raise ValueError(f'prior must be "auto" or a number >= 0, got {prior!r}')
    return float(prior)


def choose(
    hierarchy: Hierarchy[Values],
    splits: Splits,
    found: Sequence[Estimates[Values]],
    above: Array | None,
) -> Array:
    """Each part's prior, from the trials that vote for it alone.

    Args:
        found: The estimates under the plan of the splits.
        above: Each part's prior for all levels but the last, if only the last is to be chosen.
    """
    loss, unit = hierarchy.fitter.loss, _average_weights(hierarchy, splits)
    trials = [
        _Losses(hierarchy, trial, found if trial.plan is splits.plan else None)
        for trial in splits.trials
    ]
    weight = np.concatenate([trial.weight for trial in trials])
    chooser, voter = np.nonzero(np.hstack([trial.votes for trial in splits.trials]) & (weight > 0))
    ballots = Scattered(
        chooser.astype(np.uint32), splits.count, np.zeros(len(voter)), weight[voter]
    )
    norm = catalogue.loss("lp", p=loss.definition.power)

    @cache
    def losses(candidate: int) -> Array:
        prior = unit * SIZES[candidate]
        priors = [prior if above is None else above] * (len(hierarchy.parents) - 1) + [prior]
        scores = np.concatenate([trial.scores(priors) for trial in trials])
        return numeric.score(norm, ballots.having(c=scores[voter]))

    chosen = search(losses, allow_zero=not _has_edge(loss))
    return np.asarray(unit * SIZES[np.where(ballots.sizes > 0, chosen, ONE)])


def _has_edge(loss: Loss) -> bool:
    """Whether an unblended constant can call something impossible, which any prior cures."""
    return loss.definition.target is Target.SHARES or loss.definition.y_domain.has_edge


def _average_weights(hierarchy: Hierarchy[Values], splits: Splits) -> Array:
    """Of the rows that each part is fitted on, so that the unit of the weights changes nothing."""
    if hierarchy.fitter.w is None:
        return np.ones(splits.count)
    own, part = hierarchy.own, np.arange(splits.count)[:, None]
    inside = ((splits.plan[:, None, :, 0] <= part) & (part < splits.plan[:, None, :, 1])).any(
        axis=2
    )
    weight, rows = (
        np.bincount(hierarchy.levels[-1].grid.part, x, splits.count) for x in (own.total, own.sizes)
    )
    with np.errstate(all="ignore"):
        average: Array = (inside * weight).sum(axis=1) / (inside * rows).sum(axis=1)
    return np.where(np.isnan(average), 1, average)


class _Losses(Generic[Values]):
    """The score of each part in one trial, for any priors."""

    def __init__(
        self,
        hierarchy: Hierarchy[Values],
        trial: Trial,
        found: Sequence[Estimates[Values]] | None,
    ) -> None:
        self._hierarchy, self._serves = hierarchy, trial.serves
        self._found = found or hierarchy.held_out(trial.plan)
        last, count = hierarchy.levels[-1], len(trial.plan)
        self._rows = self._possible(last.rows) if _has_edge(hierarchy.fitter.loss) else last.rows
        _, y, _ = hierarchy.fitter.trial(self._found[-1].values, self._rows)
        part = stored(looked_up(last.grid.part, self._rows.codes))
        self._by_part = Scattered(part, count, y, self._rows.w)
        self.weight = np.where(self._found[0].weight > 0, self._by_part.total, 0)

    def _possible(self, rows: Scattered) -> Scattered:
        """Without the rows that even the global constant rules out, such as a class's only one.

        They are infinite under every prior, and must not drown the others.
        """
        top = Scattered(
            looked_up(self._hierarchy.levels[-1].grid.part, rows.codes), 0, rows.y, rows.w, rows.c
        )
        loss, y, c = self._hierarchy.fitter.trial(self._found[0].values, top)
        possible = stored(Lazy(lambda y, c: numeric.defined(loss).row(y, c) != math.inf, y, c))
        if possible.all():
            return rows
        codes, *columns = kept(possible, rows.codes, rows.y, rows.w, rows.c)
        return Scattered(codes, rows.count, *columns)

    def scores(self, priors: Sequence[Array]) -> Array:
        values = self._hierarchy.blended(self._found, [prior[self._serves] for prior in priors])
        loss, _, c = self._hierarchy.fitter.trial(values, self._rows)
        return numeric.score(loss, self._by_part.having(c=c))


def search(losses: Callable[[int], Array], allow_zero: bool) -> Array:
    """For each chooser, the best of `SIZES`, narrowed down from a coarse grid.

    `losses` gives every chooser's loss under one candidate. Each costs a pass over the rows, and a
    step of 4 could miss the least loss by 2%. A chooser sees only the candidates that its own
    losses led to.
    """
    first = [*([0] if allow_zero else [ONE - 16, ONE - 8]), ONE, ONE + 8, len(SIZES) - 1]
    found = np.full((len(SIZES), len(losses(ONE))), np.nan)
    found[first] = [losses(candidate) for candidate in first]
    # A NaN target spoils the global constant. Without blending it stays in its own group.
    spoilt = np.isnan(found[first]).any(axis=0) | np.isinf(found[first]).all(axis=0)

    def least(table: Array) -> Array:
        lowest = np.fmin.reduce(table, axis=0)  # of those tried: the others are NaN
        return np.asarray(table <= lowest + 1e-12 * np.abs(lowest))

    for step in (4, 2, 1):
        # A mode's loss is flat toward both ends, so a dip lies on the inner side of a tie.
        centre = 1 + np.where(least(found[1:-1]), np.abs(EXPONENTS[1:-1, None]), 99).argmin(axis=0)
        for candidates in (centre - step, centre + step):
            for candidate in np.unique(candidates[~spoilt]).tolist():
                found[candidate] = np.where(
                    candidates == candidate, losses(candidate), found[candidate]
                )
    return np.where(spoilt, 0, len(SIZES) - 1 - least(found)[::-1].argmax(axis=0))
