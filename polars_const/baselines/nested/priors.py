"""Choose how hard to pull groups toward their parents: each fold's prior, by held-out loss."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from polars_const.baselines.choosing import is_least, least_loss
from polars_const.baselines.nested.fitters import Values
from polars_const.baselines.nested.trials import Trial
from polars_const.groups.columns import Array, ByFold

# The candidates are multiples of a row's average weight: 0, the powers of two that the search can
# reach, and infinity.
EXPONENTS = np.arange(-23, 16)
CANDIDATES = np.array([0, *2.0**EXPONENTS, math.inf])
ZERO = 0  # this and the next two are indexes of CANDIDATES
ONE = int(CANDIDATES.searchsorted(1))
INFINITY = len(CANDIDATES) - 1

# The search starts on a coarse grid, and then looks this many places either side of the best so
# far. Where 0 is no candidate, tiny priors stand in for it.
COARSE_GRID = [ZERO, ONE, ONE + 8, INFINITY]
COARSE_GRID_WITHOUT_ZERO = [ONE - 16, ONE - 8, ONE, ONE + 8, INFINITY]
STEPS = (4, 2, 1)


def choose_priors(trial: Trial[Values], *, has_edge: bool, upper_priors: ByFold | None) -> ByFold:
    """The prior with the least held-out loss for each fold. With no evidence, it is one row.

    Args:
        has_edge: Whether an unblended constant can call an outcome impossible.
        upper_priors: Those of the other levels, if only that of the last is to be chosen.
    """

    @cache
    def losses_of(candidate: int) -> ByFold:
        return trial.losses(trial.average_weight * CANDIDATES[candidate], upper_priors)

    coarse_grid = COARSE_GRID_WITHOUT_ZERO if has_edge else COARSE_GRID
    losses = _searched(losses_of, coarse_grid)
    best = np.where(_is_spoilt(losses[coarse_grid]), ZERO, least_loss(losses))
    if has_edge:
        # With no event among the held-out rows, the boldest claim that none can happen would win.
        best = np.where(trial.saw_one_outcome(), INFINITY, best)
    best = np.where(trial.evidence.exists, best, ONE)
    return np.asarray(trial.average_weight * CANDIDATES[best])


def _searched(losses_of: Callable[[int], ByFold], coarse_grid: list[int]) -> Array:
    """Losses by candidate and fold, with NaN for the candidates that a fold did not try.

    Each candidate costs a pass over the rows, so only a few are tried. A fold sees only those that
    its own losses led to, or another fold's losses would leak into its choice.
    """
    losses = np.full((len(CANDIDATES), len(losses_of(ONE))), np.nan)
    losses[coarse_grid] = [losses_of(candidate) for candidate in coarse_grid]
    is_searching = ~_is_spoilt(losses[coarse_grid])
    for step in STEPS:
        centre = _best_power_of_two(losses)
        for wanted in (centre - step, centre + step):
            for candidate in np.unique(wanted[is_searching]).tolist():
                wants_it = wanted == candidate
                losses[candidate, wants_it] = losses_of(candidate)[wants_it]
    return losses


def _best_power_of_two(losses: Array) -> ByFold:
    """For each fold, the index of its best candidate so far, other than 0 and infinity.

    A mode's loss is flat toward both ends of the grid, so a tie goes to the one nearest 1.
    """
    is_best = is_least(losses[ZERO + 1 : INFINITY])
    distance_from_one = np.where(is_best, np.abs(EXPONENTS[:, None]), math.inf)
    return np.asarray(ZERO + 1 + distance_from_one.argmin(axis=0))


def _is_spoilt(losses: Array) -> ByFold:
    """Whether a NaN or infinite target spoils a fold. A prior of 0 keeps it in its own group."""
    return np.asarray(np.isnan(losses).any(axis=0) | np.isinf(losses).all(axis=0))
