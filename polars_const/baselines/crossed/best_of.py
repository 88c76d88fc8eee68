"""Under "auto", each fold takes the crossed model or a rival, whichever has less held-out loss.

The rivals are the global constant, and the same keys nested. A fold's choice rests only on
validations that never saw its targets.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl

from polars_const.baselines.baseline import CrossedBaseline
from polars_const.baselines.choosing import least_loss
from polars_const.baselines.crossed.additive import AdditiveLearner
from polars_const.baselines.crossed.keys import Places
from polars_const.baselines.crossed.nesting import NestedRival
from polars_const.baselines.crossed.scores import Scorer
from polars_const.baselines.crossed.trials import sampled, thinned
from polars_const.baselines.held_out import Constants
from polars_const.baselines.learner import Task
from polars_const.groups.columns import ByFold
from polars_const.support.threads import cached_property

GLOBAL: Places = ()  # the rival that nests no keys
SEARCHED_KEYS = 3  # how many of a nesting's first keys are searched for; later ones matter little

# Nested keys have had their order and their prior chosen on the very rows that score them. So they
# must beat the crossed model by one standard error of the difference, and by this share besides.
LEAST_NESTED_GAIN = 0.01
# In a small table, a few rows that were dealt luckily can make either side win by far. So nested
# keys must also gain the average loss of this many rows.
LUCKY_ROWS = 30


class BestOf:
    """A `Learner` that lets each fold choose between the crossed model and its rivals.

    A rival is named by the places of the keys that it nests, broadest first.

    Args:
        order: The `key_order` of the task's keys.
    """

    def __init__(self, task: Task, order: Places) -> None:
        self._order = order
        sample = sampled(task, order)
        if sample is None:
            self.task = thinned(task)
            self._crossed = AdditiveLearner(self.task, order)
            self._tried = self._crossed
        else:
            self.task = task
            self._crossed = AdditiveLearner(task, order)
            self._tried = AdditiveLearner(thinned(sample), order)
        self._losses_of_rivals: dict[Places, ByFold] = {}

    def validation_losses(self) -> ByFold:
        losses = self._losses_of_crossed.copy()
        for rival, folds in self._folds_of_rivals().items():
            losses[folds] = self._losses_of(rival)[folds]
        return losses

    def predict(self) -> Constants:
        """The crossed model's record of constants, with a rival's values in the folds it won."""
        folds_of_rivals = self._folds_of_rivals()
        constants = self._crossed.predict()
        if not folds_of_rivals or not len(constants.cell):
            return constants
        # Each learner numbers the cells in its own way, so one row stands for each cell.
        row_of_cell = np.zeros(len(constants.values), np.intp)
        row_of_cell[constants.cell] = np.arange(len(constants.cell))
        fold_of_test_row = self.task.plan.fold[self.task.split.first_test_row :]
        fold_of_cell = fold_of_test_row[row_of_cell]
        values = constants.values
        for rival, folds in folds_of_rivals.items():
            of_rival = NestedRival(self.task, rival).predict()
            rival_values = of_rival.values.gather(of_rival.cell[row_of_cell])
            is_won = pl.Series(np.isin(fold_of_cell, folds))
            values = rival_values.zip_with(is_won, values)
        return replace(constants, values=values)

    def fit(self) -> CrossedBaseline:
        # In a fit, the last fold stands for the rows that are yet to come.
        rival = self._winning_rival(self.task.plan.count - 1)
        if rival is None:
            return self._crossed.fit()
        return NestedRival(self.task, rival).fit()

    def _folds_of_rivals(self) -> dict[Places, list[int]]:
        """For each rival that wins any predicted folds, those folds."""
        folds_of_rivals = defaultdict(list)
        for fold in np.flatnonzero(self.task.plan.predicted).tolist():
            rival = self._winning_rival(fold)
            if rival is not None:
                folds_of_rivals[rival].append(fold)
        return folds_of_rivals

    def _winning_rival(self, fold: int) -> Places | None:
        """The rival that a fold takes, or None. With a tie or no evidence, it takes none."""
        assert self.task.recipe.crossed is not None
        rivals = [GLOBAL]
        if self.task.recipe.crossed.interactions:  # the effects of a nesting are interactions
            rivals.insert(0, self._best_nesting(fold))
        losses = [self._losses_of(rival)[fold] for rival in rivals]
        losses.append(self._losses_of_crossed[fold])
        best = least_loss(np.array(losses))
        return rivals[best] if best < len(rivals) else None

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
            losses = [self._losses_of(nesting)[fold] for nesting in nestings]
            best = nestings[least_loss(np.array(losses))]
        return best

    @cached_property
    def _losses_of_crossed(self) -> ByFold:
        return self._tried.validation_losses()

    def _losses_of(self, rival: Places) -> ByFold:
        """Each fold's held-out loss under a rival, plus the margin by which that must win."""
        if rival not in self._losses_of_rivals:
            learner = NestedRival(self._tried.task, rival)
            losses = learner.validation_losses()
            if rival != GLOBAL:
                losses = losses * (1 + self._margin(learner))
            self._losses_of_rivals[rival] = losses
        return self._losses_of_rivals[rival]

    def _margin(self, nested: NestedRival) -> ByFold:
        """For each fold, the share of their loss by which nested keys must win."""
        scorer = Scorer(self._tried.task)
        error = scorer.error_share(nested.held_out, self._tried.held_out)
        return np.asarray(error + LEAST_NESTED_GAIN + LUCKY_ROWS / np.maximum(scorer.rows(), 1))
