"""The crossed model as a `Learner`: one fit for each set of folds that is asked for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polars_const.baselines.baseline import CrossedBaseline
from polars_const.baselines.crossed.crossing import Crossing
from polars_const.baselines.crossed.keys import KnownValues, Places, key_columns
from polars_const.baselines.crossed.scale import Scale
from polars_const.baselines.crossed.tables import as_baseline, final_sources
from polars_const.baselines.crossed.trials import scored_folds
from polars_const.baselines.held_out import Constants
from polars_const.baselines.learner import Task
from polars_const.baselines.scorer import Scorer, row_predictions
from polars_const.groups.columns import Array, ByCell, ByFold, ByRow
from polars_const.splits.cells import Cells
from polars_const.splits.fold_sets import FoldSets
from polars_const.support.threads import cached_property, in_threads


@dataclass(frozen=True, kw_only=True)
class _Wish:
    """A fold that needs constants, and the folds to fit them on, as the bytes of their mask."""

    fold: int
    sources: bytes

    @staticmethod
    def all_of(fitted_on: FoldSets, is_wanted: ByFold) -> list["_Wish"]:
        folds = np.flatnonzero(is_wanted).tolist()
        return [_Wish(fold=fold, sources=fitted_on.members(fold).tobytes()) for fold in folds]


@dataclass(frozen=True, kw_only=True)
class _Answer:
    """The constants of one fold, as numbers: those of its cells, and its global constant."""

    of_cells: Array
    overall: float


class AdditiveLearner:
    """Fits an effect for each key and, with interactions, for combinations of keys.

    Args:
        order: The `key_order` of the task's keys.
    """

    def __init__(self, task: Task, order: Places) -> None:
        self.task = task
        self._crossing = Crossing(task, order)
        self._scale = Scale(task)
        self._answers: dict[_Wish, _Answer] = {}

    def validation_losses(self) -> ByFold:
        """Each fold's held-out loss, to compare with that of another kind of baseline."""
        return Scorer(self.task).losses(self.validation_predictions)

    @cached_property
    def validation_predictions(self) -> list[ByRow]:
        """The predictions of the learnable rows in each validation."""
        wishes_by_validation = []
        for validation in self.task.plan.validations:
            is_scored = scored_folds(validation)
            wishes_by_validation.append(_Wish.all_of(validation.fitted_on, is_scored))
        self._answer([wish for wishes in wishes_by_validation for wish in wishes])
        predictions = []
        for wishes in wishes_by_validation:
            constants = self._scale.constants(self._of_cells(wishes))
            predictions.append(row_predictions(self.task, constants, self._cell_of_row))
        return predictions

    def predict(self) -> Constants:
        plan = self.task.plan
        wishes = _Wish.all_of(plan.fitted_on, plan.predicted)
        self._answer(wishes)
        overall = np.full(plan.count, np.nan)
        for wish in wishes:
            overall[wish.fold] = self._answers[wish].overall
        key_is_known = self._known_keys()
        prior = self.task.recipe.prior
        return Constants(
            cell=self._cell_of_row[self.task.split.first_test_row :],
            values=self._scale.constants(self._of_cells(wishes)),
            is_fallback=~np.logical_and.reduce(key_is_known),
            key_is_known=key_is_known,
            overall=self._scale.constants(overall),
            priors=np.full(plan.count, np.nan if prior is None else prior),
        )

    def fit(self) -> CrossedBaseline:
        return as_baseline(self.task, self._crossing.fit(final_sources(self.task)))

    @cached_property
    def _layout(self) -> tuple[ByRow, Cells]:
        groups = self.task.groups
        plan = self.task.plan
        return Cells.of(groups.codes, groups.count, plan.fold, plan.count)

    @property
    def _cell_of_row(self) -> ByRow:
        cell_of_row, _ = self._layout
        return cell_of_row

    @property
    def _cells(self) -> Cells:
        _, cells = self._layout
        return cells

    @cached_property
    def _cells_of_fold(self) -> Sequence[Array]:
        """For each fold, the numbers of its cells."""
        fold = self._cells.fold
        ends = np.bincount(fold, minlength=self._cells.folds).cumsum()
        return np.split(np.argsort(fold.astype(np.uint16), kind="stable"), ends[:-1])

    def _answer(self, wishes: Sequence[_Wish]) -> None:
        """Find the constants that are not yet known. Wishes with equal sources share one fit."""
        by_sources: dict[bytes, set[_Wish]] = defaultdict(set)
        for wish in wishes:
            if wish not in self._answers:
                by_sources[wish.sources].add(wish)
        cells_of_fold = self._cells_of_fold

        def fit_on(sources: bytes) -> None:
            is_source = np.frombuffer(sources, bool)
            model = self._crossing.fit(is_source)
            bounds = self._scale.bounds(is_source)
            [overall] = self._scale.numbers(np.array([model.overall]), bounds)
            for wish in by_sources[sources]:
                raw = model.raw(self._cells.group[cells_of_fold[wish.fold]])
                numbers = self._scale.numbers(raw, bounds)
                self._answers[wish] = _Answer(of_cells=numbers, overall=overall)

        in_threads(fit_on, list(by_sources))

    def _of_cells(self, wishes: Sequence[_Wish]) -> ByCell:
        """Each cell's constant as a number, from answered wishes. It is NaN in other folds."""
        numbers = np.full(len(self._cells), np.nan)
        for wish in wishes:
            numbers[self._cells_of_fold[wish.fold]] = self._answers[wish].of_cells
        return numbers

    def _known_keys(self) -> list[ByCell]:
        """For each key, whether the value of each cell is known to the cell's fold."""
        key_is_known = []
        for column in key_columns(self.task.groups):
            known_values = KnownValues(self.task, column)
            is_known = np.zeros(len(self._cells), bool)
            for fold in np.flatnonzero(self.task.plan.predicted).tolist():
                cells = self._cells_of_fold[fold]
                codes = column.codes[self._cells.group[cells]]
                is_known[cells] = known_values.of_fold(fold)[codes]
            key_is_known.append(is_known)
        return key_is_known
