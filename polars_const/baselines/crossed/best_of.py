"""Under "auto", each fold takes the crossed model or a rival, whichever wins its `Contest`."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl

from polars_const.baselines.baseline import CrossedBaseline
from polars_const.baselines.crossed.additive import AdditiveLearner
from polars_const.baselines.crossed.contest import Contest
from polars_const.baselines.crossed.keys import Places
from polars_const.baselines.crossed.nesting import nested_model, nested_task
from polars_const.baselines.crossed.tables import as_baseline
from polars_const.baselines.crossed.trials import sampled, thinned
from polars_const.baselines.held_out import Constants
from polars_const.baselines.learner import Task
from polars_const.baselines.nested.learner import NestedLearner
from polars_const.groups.columns import ByFold


class BestOf:
    """A `Learner` whose folds each choose between the crossed model and its rivals.

    Args:
        order: The `key_order` of the task's keys.
    """

    def __init__(self, task: Task, order: Places) -> None:
        sample = sampled(task, order)
        if sample is None:
            self.task = thinned(task)
            self._crossed = AdditiveLearner(self.task, order)
            contest = Contest(self._crossed, order, on_sample=False)
        else:
            self.task = task
            self._crossed = AdditiveLearner(task, order)
            contest = Contest(AdditiveLearner(thinned(sample), order), order, on_sample=True)
        predicted_folds = np.flatnonzero(task.plan.predicted).tolist()
        self._winners = {fold: contest.winner(fold) for fold in predicted_folds}

    def validation_losses(self) -> ByFold:
        losses = np.full(self.task.plan.count, np.nan)
        for fold, winner in self._winners.items():
            losses[fold] = winner.loss
        return losses

    def predict(self) -> Constants:
        """The crossed model's record of constants, with a rival's values in the folds it won."""
        constants = self._crossed.predict()
        folds_by_nesting = defaultdict(list)
        for fold, winner in self._winners.items():
            if winner.nesting is not None:
                folds_by_nesting[winner.nesting].append(fold)
        if not folds_by_nesting or not len(constants.cell):
            return constants
        # Each learner numbers the cells in its own way, so one row stands for each cell.
        row_of_cell = np.zeros(len(constants.values), np.intp)
        row_of_cell[constants.cell] = np.arange(len(constants.cell))
        fold_of_test_row = self.task.plan.fold[self.task.split.first_test_row :]
        fold_of_cell = fold_of_test_row[row_of_cell]
        values = constants.values
        for nesting, folds in folds_by_nesting.items():
            nested = NestedLearner(nested_task(self.task, nesting)).predict()
            nested_values = nested.values.gather(nested.cell[row_of_cell])
            is_won = pl.Series(np.isin(fold_of_cell, folds))
            values = nested_values.zip_with(is_won, values)
        return replace(constants, values=values)

    def fit(self) -> CrossedBaseline:
        # In a fit, the last fold stands for the rows that are yet to come.
        nesting = self._winners[self.task.plan.count - 1].nesting
        if nesting is None:
            return self._crossed.fit()
        return as_baseline(self.task, nested_model(self.task, nesting))
