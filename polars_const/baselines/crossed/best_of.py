"""A `Learner` that holds several, and lets each fold take the one with the least held-out loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_const.baselines.baseline import Baseline
from polars_const.baselines.choosing import least_loss
from polars_const.baselines.crossed.keys import Places
from polars_const.baselines.crossed.trials import sampled, thinned
from polars_const.baselines.held_out import Constants
from polars_const.baselines.learner import Learner, Task
from polars_const.groups.columns import Array, ByFold
from polars_const.support.threads import cached_property


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A kind of baseline to choose from.

    Attributes:
        handicap: The share of its held-out loss that is added to it before the choice.
    """

    learner_for: Callable[[Task], Learner]
    handicap: float = 0.0


class BestOf:
    """Chooses among candidates. The last of them wins a tie, and says which rows are fallbacks.

    Args:
        order: The `key_order` of the task's keys.
    """

    def __init__(self, task: Task, order: Places, candidates: Sequence[Candidate]) -> None:
        self._candidates = candidates
        self._sample = sampled(task, order)
        self.task = thinned(task) if self._sample is None else task
        self._learners: dict[int, Learner] = {}

    def validation_losses(self) -> ByFold:
        return np.asarray(self._losses[self._choice, np.arange(self.task.plan.count)])

    def predict(self) -> Constants:
        last = len(self._candidates) - 1
        constants = self._learner(last).predict()
        plan = self.task.plan
        rivals = {*self._choice[plan.predicted].tolist()} - {last}
        if not rivals or not len(constants.cell):
            return constants
        # The candidates number their cells differently, so one row stands for each cell.
        row_of_cell = np.zeros(len(constants.values), np.intp)
        row_of_cell[constants.cell] = np.arange(len(constants.cell))
        fold_of_cell = plan.fold[self.task.split.first_test_row :][row_of_cell]
        values = constants.values
        for index in rivals:
            rival = self._learner(index).predict()
            is_chosen = pl.Series(self._choice[fold_of_cell] == index)
            values = rival.values.gather(rival.cell[row_of_cell]).zip_with(is_chosen, values)
        return replace(constants, values=values)

    def fit(self) -> Baseline:
        # In a fit, the last fold stands for the rows that are yet to come.
        return self._learner(int(self._choice[-1])).fit()

    def _learner(self, index: int) -> Learner:
        """A candidate at work on the whole task."""
        if index not in self._learners:
            self._learners[index] = self._candidates[index].learner_for(self.task)
        return self._learners[index]

    @cached_property
    def _losses(self) -> Array:
        """The held-out losses, by candidate and fold."""
        if self._sample is None:
            learners = [self._learner(index) for index in range(len(self._candidates))]
        else:
            trial = thinned(self._sample)
            learners = [candidate.learner_for(trial) for candidate in self._candidates]
        return np.array([learner.validation_losses() for learner in learners])

    @cached_property
    def _choice(self) -> ByFold:
        """The index of each fold's candidate."""
        handicaps = np.array([candidate.handicap for candidate in self._candidates])
        return least_loss(self._losses * (1 + handicaps[:, None]))
