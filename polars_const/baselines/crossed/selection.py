"""The crossed model meets its alternatives on held-out rows, and each fold gets a winner.

The alternatives are the same keys nested, and the global constant. Each is named by its nesting:
the places of the keys that it nests, broadest first. A fold's winner rests only on validations that
never saw that fold's targets.
"""

from dataclasses import dataclass

import numpy as np

from polars_const.baselines.choosing import least_loss
from polars_const.baselines.crossed.additive import AdditiveLearner
from polars_const.baselines.crossed.keys import Places
from polars_const.baselines.crossed.nesting import nested_task
from polars_const.baselines.nested.learner import NestedLearner
from polars_const.baselines.scorer import Scorer
from polars_const.catalogue.slopes import Kinked
from polars_const.groups.columns import ByFold, ByRow
from polars_const.support.threads import in_threads

GLOBAL: Places = ()  # the alternative that nests no keys
SEARCHED_KEYS = 3  # how many of a nesting's first keys are searched for; later ones matter little

# Nested keys have had their order and their prior chosen on the very rows that score them. So they
# must beat the crossed model by this share.
LEAST_GAIN = 0.01
# In a small table, a few rows that were dealt luckily can make either side win by far. The benefit
# of that doubt is one standard error of the difference, plus the average loss of this many rows.
LUCKY_ROWS = 30


@dataclass(frozen=True, kw_only=True)
class _Record:
    """An alternative's held-out loss for each fold, and its predictions in each validation."""

    losses: ByFold
    predictions: list[ByRow]


class Selection:
    """Tries alternatives on a crossed learner's task, each once and only if a fold needs it.

    Args:
        order: The `key_order` of the task's keys.
        on_sample: Whether the task has only a sample of the rows that the winner is fitted on.
    """

    def __init__(self, crossed: AdditiveLearner, order: Places, *, on_sample: bool) -> None:
        self._crossed = crossed
        self._crossed_losses = crossed.validation_losses()
        self._order = order
        self._on_sample = on_sample
        self._records: dict[Places, _Record] = {}
        self._margins: dict[Places, ByFold] = {}

    def winner(self, fold: int) -> Places | None:
        """The nesting that wins a fold, or None for the crossed model, which also wins a tie."""
        recipe = self._crossed.task.recipe
        assert recipe.crossed is not None
        alternatives = []
        if recipe.crossed.interactions:  # the effects of a nesting are interactions
            alternatives.append(self._best_nesting(fold))
        # A sample may have too few rows to a group to show that the keys matter. There the nested
        # keys stand for the global constant, since their prior is chosen again on all the rows.
        if not (self._on_sample and alternatives):
            alternatives.append(GLOBAL)
        losses = self._losses(alternatives, fold)
        to_beat = self._crossed_losses[fold]
        with_margins = []
        for alternative, loss in zip(alternatives, losses, strict=True):
            needs_margin = loss < to_beat and (alternative != GLOBAL or self._on_sample)
            margin = self._margin(alternative)[fold] if needs_margin else 0.0
            with_margins.append(loss * (1 + margin))
        best = least_loss(np.array([*with_margins, to_beat]))
        return None if best == len(alternatives) else alternatives[best]

    def _best_nesting(self, fold: int) -> Places:
        """The order of the keys that nests best for a fold.

        The search starts from the fewest values to the most. It tries each key in the first place
        and keeps the best, then each of the others in the second place, and so on.
        """
        best = self._order
        for depth in range(min(SEARCHED_KEYS, len(best))):
            settled = best[:depth]
            unsettled = best[depth:]
            nestings = []
            for leader in reversed(unsettled):  # the order so far comes last, and so wins a tie
                followers = [place for place in unsettled if place != leader]
                nestings.append((*settled, leader, *followers))
            best = nestings[least_loss(np.array(self._losses(nestings, fold)))]
        return best

    def _losses(self, alternatives: list[Places], fold: int) -> list[float]:
        """One fold's held-out loss under each of some alternatives."""
        untried = [alternative for alternative in alternatives if alternative not in self._records]
        self._records.update(zip(untried, in_threads(self._tried, untried), strict=True))
        return [self._records[alternative].losses[fold] for alternative in alternatives]

    def _tried(self, alternative: Places) -> _Record:
        learner = NestedLearner(nested_task(self._crossed.task, alternative))
        losses = learner.validation_losses()
        return _Record(losses=losses, predictions=learner.validation_predictions)

    def _margin(self, alternative: Places) -> ByFold:
        """For each fold, the share of its own loss by which an alternative must win."""
        task = self._crossed.task
        # Crossed quantiles are fitted to a smoothed loss, and nested ones are exact. So there the
        # crossed model has no benefit of the doubt, unless a sample has added to the doubt.
        if isinstance(task.loss.definition.slope, Kinked) and not self._on_sample:
            return np.full(task.plan.count, LEAST_GAIN)
        if alternative not in self._margins:
            scorer = Scorer(task)
            predictions = self._records[alternative].predictions
            error = scorer.error_share(predictions, self._crossed.validation_predictions)
            luck = LUCKY_ROWS / np.maximum(scorer.rows(), 1)
            self._margins[alternative] = error + LEAST_GAIN + luck
        return self._margins[alternative]
