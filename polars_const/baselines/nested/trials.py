"""Try priors on the held-out rows of a plan's validations, and give each fold's loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from polars_const.baselines.choosing import Evidence
from polars_const.baselines.nested.fitters import Values
from polars_const.baselines.nested.hierarchy import Hierarchy
from polars_const.baselines.scoring import scored_as
from polars_const.catalogue import Loss, Target
from polars_const.groups.columns import ByFold, Column, Lazy, kept, looked_up, stored
from polars_const.groups.scattered import Scattered
from polars_const.per_group import numeric
from polars_const.splits.plans import Plan


def has_edge(loss: Loss) -> bool:
    """Whether an unblended constant can call something impossible, which any prior cures."""
    return loss.definition.target is Target.SHARES or loss.definition.y_domain.has_edge


@dataclass(frozen=True, kw_only=True)
class TrialRows:
    """The rows that candidates are scored on, or stand-ins that rank any constants as they do.

    Attributes:
        by_cell: The rows by their cell in the last level.
        by_fold: The same rows by their fold, with the targets that `scoring.py` compares with.
    """

    by_cell: Scattered
    by_fold: Scattered

    @staticmethod
    def of(hierarchy: Hierarchy[Values], plan: Plan) -> list["TrialRows"]:
        """The rows for each of a plan's validations.

        Rows that even the global constant rules out, such as the only one of a class, are left
        out. Their loss is infinite under every prior, and must not drown the others'.
        """
        all_rows = TrialRows._from_cells(hierarchy, hierarchy.levels[-1].rows)
        if not has_edge(hierarchy.fitter.loss):
            return [all_rows for _ in plan.validations]
        global_level = hierarchy.levels[0]
        overall = [global_level.estimates(validation.fitted_on) for validation in plan.validations]
        return [all_rows.only_possible(hierarchy, estimates.values) for estimates in overall]

    @staticmethod
    def _from_cells(hierarchy: Hierarchy[Values], by_cell: Scattered) -> "TrialRows":
        cells = hierarchy.levels[-1].cells
        fold = stored(looked_up(cells.fold, by_cell.codes))
        targets: Column = by_cell.y
        if hierarchy.fitter.loss.definition.on_labels:
            targets = np.broadcast_to(0.0, len(by_cell.y))
        by_fold = Scattered(fold, cells.folds, y=targets, w=by_cell.w)
        return TrialRows(by_cell=by_cell, by_fold=by_fold)

    def only_possible(self, hierarchy: Hierarchy[Values], overall: Values) -> "TrialRows":
        """Those of these rows whose loss is finite under their fold's global constant."""
        fitter = hierarchy.fitter
        rows = self.by_cell
        predictions = fitter.to_score(overall, replace(rows, codes=self.by_fold.codes))
        row_losses = Lazy(numeric.defined(scored_as(fitter.loss)).row, self.by_fold.y, predictions)
        is_possible = stored(Lazy(lambda row_loss: row_loss != math.inf, row_losses))
        if is_possible.all():
            return self
        codes, y, w, c = kept(is_possible, rows.codes, rows.y, rows.w, rows.c)
        return TrialRows._from_cells(hierarchy, Scattered(codes, rows.count, y=y, w=w, c=c))


class Trial(Generic[Values]):
    """Scores the constants of one plan under any priors.

    Args:
        counted: The mask of the scored folds that count as evidence. By default, all do.

    Attributes:
        evidence: The held-out rows that bear on each fold.
        average_weight: For each fold, the average weight of the rows that it is fitted on.
    """

    def __init__(
        self,
        hierarchy: Hierarchy[Values],
        plan: Plan,
        rows: Sequence[TrialRows],
        counted: ByFold | bool = True,
    ) -> None:
        self._hierarchy = hierarchy
        self._validations = plan.validations
        self._rows = rows
        self._estimates = [hierarchy.estimates(round_.fitted_on) for round_ in plan.validations]
        weights = []
        for estimates, round_rows in zip(self._estimates, rows, strict=True):
            has_constants = estimates[0].weight > 0
            weights.append(np.where(has_constants & counted, round_rows.by_fold.total, 0))
        self.evidence = Evidence(hierarchy.fitter.loss, plan.validations, weights)
        self.average_weight = _average_weight(hierarchy, plan)

    def losses(self, priors: ByFold, upper_priors: ByFold | None = None) -> ByFold:
        """Each fold's held-out loss. The arguments are those of `Hierarchy.blended`."""
        rounds = range(len(self._validations))
        return self.evidence.pooled([self._scores(index, priors, upper_priors) for index in rounds])

    def _scores(self, index: int, priors: ByFold, upper_priors: ByFold | None) -> ByFold:
        """Each fold's score in one validation, under the priors of the fold that it serves."""
        fitter = self._hierarchy.fitter
        serves = self._validations[index].serves
        rows = self._rows[index]
        if upper_priors is not None:
            upper_priors = upper_priors[serves]
        *_, values = self._hierarchy.blended(self._estimates[index], priors[serves], upper_priors)
        predictions = fitter.to_score(values, rows.by_cell)
        return numeric.score(scored_as(fitter.loss), rows.by_fold.having(c=predictions))


def _average_weight(hierarchy: Hierarchy[Values], plan: Plan) -> ByFold:
    """For each fold, the average weight of the rows that it is fitted on; 1 if there are none."""
    if hierarchy.fitter.w is None:
        return np.ones(plan.count)
    fold_of_cell = hierarchy.levels[-1].cells.fold
    weight = plan.fitted_on.sums(np.bincount(fold_of_cell, hierarchy.rows.total, plan.count))
    rows = plan.fitted_on.sums(np.bincount(fold_of_cell, hierarchy.rows.sizes, plan.count))
    return np.divide(weight, rows, out=np.ones(plan.count), where=rows > 0)
