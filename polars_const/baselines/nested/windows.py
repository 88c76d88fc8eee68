"""Choose how much history each block is fitted on: its window, by the loss on earlier blocks."""

import math
from collections.abc import Sequence

import numpy as np

from polars_const.baselines.choosing import least_loss
from polars_const.baselines.nested.fitters import Values
from polars_const.baselines.nested.hierarchy import Hierarchy
from polars_const.baselines.nested.trials import Trial, TrialRows, has_edge
from polars_const.groups.columns import ByFold
from polars_const.splits import plans
from polars_const.splits.plans import Plan

# A whole search for the prior of every window would be slow. So each is tried with just these
# priors, as multiples of a row's average weight, and counts with the best of them.
ROUGH_PRIORS = (2.0**-8, 1.0, math.inf)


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
    losses = np.array([_losses(hierarchy, plan, rows, prior) for plan in candidates])
    if has_edge(hierarchy.fitter.loss):
        # A window is out if it calls impossible what all history has seen, such as any claim.
        allowed = np.array([_outcomes_allowed(hierarchy, plan) for plan in candidates])
        losses[allowed < allowed[-1]] = np.nan
    return plans.mixed(candidates, least_loss(losses))


def _losses(
    hierarchy: Hierarchy[Values], plan: Plan, rows: Sequence[TrialRows], prior: float | None
) -> ByFold:
    """For each fold, the loss of one plan's window on the blocks before that fold."""
    trial = Trial(hierarchy, plan, rows)
    if prior is not None:
        return trial.losses(hierarchy.fitter.own_units(np.full(plan.count, prior)))
    by_prior = [trial.losses(trial.average_weight * multiple) for multiple in ROUGH_PRIORS]
    return np.asarray(np.fmin.reduce(by_prior))


def _outcomes_allowed(hierarchy: Hierarchy[Values], plan: Plan) -> ByFold:
    """How many kinds of outcome each fold's global constant holds to be possible."""
    overall = hierarchy.levels[0].estimates(plan.fitted_on)
    return hierarchy.fitter.outcomes_allowed(overall.values)
