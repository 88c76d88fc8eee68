"""Under "auto", each fold takes the crossed model or an alternative, whichever wins there."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl

from polars_const.baselines.baseline import CrossedBaseline
from polars_const.baselines.crossed.additive import AdditiveLearner
from polars_const.baselines.crossed.keys import Places
from polars_const.baselines.crossed.nesting import nested_model, nested_task
from polars_const.baselines.crossed.selection import Selection
from polars_const.baselines.crossed.tables import as_baseline
from polars_const.baselines.crossed.trials import sampled, thinned
from polars_const.baselines.held_out import Constants
from polars_const.baselines.learner import Task
from polars_const.baselines.nested.learner import NestedLearner


class BestOf:
    """A `Learner` whose folds each choose between the crossed model and its alternatives.

    Args:
        order: The `key_order` of the task's keys.
    """

    def __init__(self, task: Task, order: Places) -> None:
        self._order = order
        self._sample = sampled(task, order)
        self.task = thinned(task) if self._sample is None else task
        self._crossed = AdditiveLearner(self.task, order)

    def predict(self) -> Constants:
        """The crossed model's constants, with an alternative's values in the folds that it won."""
        winners = self._choose()
        constants = self._crossed.predict()
        folds_by_nesting = defaultdict(list)
        for fold, nesting in winners.items():
            if nesting is not None:
                folds_by_nesting[nesting].append(fold)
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
        nesting = self._choose()[self.task.plan.count - 1]
        if nesting is None:
            return self._crossed.fit()
        return as_baseline(self.task, nested_model(self.task, nesting))

    def _choose(self) -> dict[int, Places | None]:
        """For each predicted fold, the nesting that wins it, or None for the crossed model."""
        if self._sample is None:
            tried = self._crossed
        else:
            tried = AdditiveLearner(thinned(self._sample), self._order)
        selection = Selection(tried, self._order, on_sample=self._sample is not None)
        predicted_folds = np.flatnonzero(self.task.plan.predicted).tolist()
        return {fold: selection.winner(fold) for fold in predicted_folds}
