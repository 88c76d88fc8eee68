"""Choose how much history each block is fitted on: its window, by the loss on earlier blocks.

A block keeps all history until some window has clearly done better, which shows that the series
drift. It then takes the window with the least loss so far.
"""

from collections.abc import Sequence

import numpy as np

from polars_const.baselines.choosing import least_loss
from polars_const.baselines.nested.fitters import Values
from polars_const.baselines.nested.hierarchy import Hierarchy
from polars_const.baselines.nested.trials import Trial, TrialRows, has_edge
from polars_const.groups.columns import Array, ByFold
from polars_const.splits import plans
from polars_const.splits.plans import Plan

# A whole search for the prior of every window would be slow. So each window is tried with next to
# no blending, which suits distinct series, and with a fair amount, which suits small noisy groups.
# These are multiples of a row's average weight.
ROUGH_PRIORS = (2.0**-16, 16.0)
# The loss of n rows is off by chance by a share of about 1 / sqrt(n). A window must beat all
# history by this many times that, or luck would often shorten the history of a steady series.
LUCK = 2.0
# On a steady series, a window of w values has about 1 + 1 / w times the loss of all history. Luck
# must first make up for that, so this share of 1 / w comes off the margin.
HANDICAP = 0.25


def choose_windows(
    hierarchy: Hierarchy[Values], candidates: Sequence[Plan], prior: float | None
) -> Plan:
    """The plan in which each fold has the window that did best on the blocks before it.

    Args:
        candidates: A plan for each window, from the shortest to all history.
        prior: The prior that the user gave, if any.
    """
    all_history = candidates[-1]
    rows = TrialRows.of(hierarchy, all_history)
    telling = _telling_folds(shortest=candidates[0], all_history=all_history)
    trials = (Trial(hierarchy, plan, rows, telling) for plan in candidates)
    losses = np.array([_least_losses(hierarchy, trial, prior) for trial in trials])
    if has_edge(hierarchy.fitter.loss):
        # A window is out if it calls impossible what all history has seen, such as any claim.
        allowed = np.array([_outcomes_allowed(hierarchy, plan) for plan in candidates])
        losses[allowed < allowed[-1]] = np.nan
    windows = np.array([plan.window for plan in candidates])
    drifts = _drifts(losses, windows, luck=_luck(hierarchy, all_history, telling))
    choice = np.where(drifts, least_loss(losses), len(candidates) - 1)
    return plans.mixed(candidates, choice)


def _drifts(losses: Array, windows: Array, luck: ByFold) -> ByFold:
    """For each fold, whether some window has clearly beaten all history.

    The losses and the windows are by candidate and fold, with all history last.
    """
    margins = np.maximum(luck - HANDICAP / windows[:-1], 0)
    with_margins = losses[:-1] + np.abs(losses[:-1]) * margins
    return np.asarray((with_margins < losses[-1]).any(axis=0))


def _telling_folds(*, shortest: Plan, all_history: Plan) -> ByFold:
    """The mask of the scored folds whose constants depend on the window. The first do not."""
    [with_shortest] = shortest.validations
    [with_all_history] = all_history.validations
    return with_shortest.fitted_on.differs(with_all_history.fitted_on)


def _least_losses(
    hierarchy: Hierarchy[Values], trial: Trial[Values], prior: float | None
) -> ByFold:
    """For each fold, one window's loss on earlier blocks, with the given or the better prior."""
    if prior is not None:
        priors = np.full(len(trial.average_weight), prior)
        return trial.losses(hierarchy.fitter.own_units(priors))
    by_prior = [trial.losses(trial.average_weight * multiple) for multiple in ROUGH_PRIORS]
    return np.asarray(np.fmin.reduce(by_prior))


def _luck(hierarchy: Hierarchy[Values], plan: Plan, telling: ByFold) -> ByFold:
    """For each fold, the share of its loss that a window might gain by chance."""
    [validation] = plan.validations
    rows_per_fold = np.bincount(hierarchy.levels[-1].cells.fold, hierarchy.rows.sizes, plan.count)
    rows = validation.judged_by.sums(rows_per_fold * telling)
    return np.asarray(LUCK / np.sqrt(np.maximum(rows, 1)))


def _outcomes_allowed(hierarchy: Hierarchy[Values], plan: Plan) -> ByFold:
    """How many kinds of outcome each fold's global constant holds to be possible."""
    overall = hierarchy.levels[0].estimates(plan.fitted_on)
    return hierarchy.fitter.outcomes_allowed(overall.values)
