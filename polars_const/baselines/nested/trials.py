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
from polars_const.groups.codes import rank
from polars_const.groups.columns import (
    ByFold,
    ByRow,
    Column,
    Lazy,
    expanded,
    kept,
    looked_up,
    stored,
)
from polars_const.groups.scattered import Scattered
from polars_const.per_group import numeric
from polars_const.splits.plans import Plan, Validation


def has_edge(loss: Loss) -> bool:
    """Whether an unblended constant can call something impossible, which any prior cures."""
    return loss.definition.target is Target.SHARES or loss.definition.y_domain.has_edge


@dataclass(frozen=True, kw_only=True)
class TrialRows:
    """The rows that candidates are scored on, or stand-ins that rank any constants as they do.

    Attributes:
        by_cell: The rows by their cell in the last level.
        by_fold: The same rows in a group for each fold that has any, with the targets that
            `scoring.py` compares with.
        has_rows: Which folds those are.
    """

    by_cell: Scattered
    by_fold: Scattered
    has_rows: ByFold

    @staticmethod
    def of(hierarchy: Hierarchy[Values], plan: Plan) -> list["TrialRows"]:
        """For each of a plan's validations, the rows that it has constants for."""
        all_rows = TrialRows.from_cells(hierarchy, hierarchy.levels[-1].rows)
        by_validation = []
        for validation in plan.validations:
            has_constants = validation.fitted_on.sums(all_rows.has_rows.astype(float)) > 0
            rows = all_rows
            if not has_constants[all_rows.has_rows].all():
                is_scored = looked_up(has_constants[all_rows.has_rows], all_rows.by_fold.codes)
                rows = rows.only(hierarchy, stored(is_scored))
            if has_edge(hierarchy.fitter.loss):
                rows = rows.only(hierarchy, _possible(hierarchy, rows, validation))
            by_validation.append(rows)
        return by_validation

    @staticmethod
    def from_cells(hierarchy: Hierarchy[Values], by_cell: Scattered) -> "TrialRows":
        cells = hierarchy.levels[-1].cells
        fold, filled_folds = rank(looked_up(cells.fold, by_cell.codes), (0, cells.folds))
        targets: Column = by_cell.y
        if hierarchy.fitter.loss.definition.on_labels:
            targets = np.broadcast_to(0.0, len(by_cell.y))
        by_fold = Scattered(fold, len(filled_folds), y=targets, w=by_cell.w)
        has_rows = np.isin(np.arange(cells.folds), filled_folds)
        return TrialRows(by_cell=by_cell, by_fold=by_fold, has_rows=has_rows)

    def only(self, hierarchy: Hierarchy[Values], mask: ByRow) -> "TrialRows":
        """The rows of a mask."""
        if mask.all():
            return self
        rows = self.by_cell
        codes, y, w, c = kept(mask, rows.codes, rows.y, rows.w, rows.c)
        return TrialRows.from_cells(hierarchy, Scattered(codes, rows.count, y=y, w=w, c=c))


def _possible(hierarchy: Hierarchy[Values], rows: TrialRows, validation: Validation) -> ByRow:
    """The mask of the rows whose loss is finite under their fold's global constant.

    Any other, such as the only row of a class, has an infinite loss under every prior, which must
    not drown the losses of the rest.
    """
    fitter = hierarchy.fitter
    overall = hierarchy.levels[0].estimates(validation.fitted_on).values
    fold = looked_up(hierarchy.levels[-1].cells.fold, rows.by_cell.codes)
    predictions = fitter.to_score(overall, replace(rows.by_cell, codes=fold))
    row_losses = Lazy(numeric.defined(scored_as(fitter.loss)).row, rows.by_fold.y, predictions)
    return stored(Lazy(lambda row_loss: row_loss != math.inf, row_losses))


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
        weights = [expanded(own.by_fold.total, own.has_rows, 0) * counted for own in rows]
        self.evidence = Evidence(hierarchy.fitter.loss, plan.validations, weights)
        self.average_weight = _average_weight(hierarchy, plan)

    def losses(self, priors: ByFold, upper_priors: ByFold | None = None) -> ByFold:
        """Each fold's held-out loss. The arguments are those of `Hierarchy.blended`."""
        rounds = range(len(self._validations))
        return self.evidence.pooled([self._scores(index, priors, upper_priors) for index in rounds])

    def saw_one_outcome(self) -> ByFold:
        """For each fold, whether all the held-out rows that bear on it have the same target."""
        lowest = []
        highest = []
        for rows in self._rows:
            low, high = rows.by_fold.extent(rows.by_cell.y)
            lowest.append(expanded(low, rows.has_rows))
            highest.append(expanded(high, rows.has_rows))
        return self.evidence.is_uniform(lowest, highest)

    def _scores(self, index: int, priors: ByFold, upper_priors: ByFold | None) -> ByFold:
        """Each fold's score in one validation, under the priors of the fold that it serves."""
        fitter = self._hierarchy.fitter
        serves = self._validations[index].serves
        rows = self._rows[index]
        if upper_priors is not None:
            upper_priors = upper_priors[serves]
        *_, values = self._hierarchy.blended(self._estimates[index], priors[serves], upper_priors)
        predictions = fitter.to_score(values, rows.by_cell)
        scores = numeric.score(scored_as(fitter.loss), rows.by_fold.having(c=predictions))
        return expanded(scores, rows.has_rows)


def _average_weight(hierarchy: Hierarchy[Values], plan: Plan) -> ByFold:
    """For each fold, the average weight of the rows that it is fitted on; 1 if there are none."""
    if hierarchy.fitter.w is None:
        return np.ones(plan.count)
    fold_of_cell = hierarchy.levels[-1].cells.fold
    weight = plan.fitted_on.sums(np.bincount(fold_of_cell, hierarchy.rows.total, plan.count))
    rows = plan.fitted_on.sums(np.bincount(fold_of_cell, hierarchy.rows.sizes, plan.count))
    return np.divide(weight, rows, out=np.ones(plan.count), where=rows > 0)
