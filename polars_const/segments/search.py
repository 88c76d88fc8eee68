"""Find the cells in which a model is off, one after another, correcting each before the next.

A cell must be off the same way in two senses. It must be off once the bias of all rows is taken
out, or that bias would show in every cell. And it must be off as the model stands, or the rows that
a biased model gets right would be listed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polars_const.groups.columns import ByRow
from polars_const.groups.keys import Keys
from polars_const.segments.corrections import ALL_ROWS, Predictions
from polars_const.segments.evidence import Evidence, Suspects, evidence_of
from polars_const.segments.factors import Cell, Combination
from polars_const.support.progress import track
from polars_const.support.threads import in_threads

FALSE_ALARMS = 0.05  # how often any cell at all may be found, in a model that is right
BATCH = 8  # combinations that the threads screen at once


@dataclass(frozen=True, kw_only=True)
class Lead:
    """The suspects that some evidence shows in one combination."""

    combination: Combination
    evidence: Evidence
    suspects: Suspects

    @property
    def merit(self) -> float:
        """The merit of its best suspect."""
        return float(self.suspects.merit[0])


def find_cells(
    predictions: Predictions,
    combinations: Sequence[Combination],
    *,
    clusters: Keys | None,
    top: int,
) -> list[Cell]:
    """Up to `top` cells in which the predictions are off, in the order in which they were found."""
    if not combinations:
        return []
    bias = predictions.best_correction(ALL_ROWS)
    if not np.isfinite(bias):  # no row has an event, or every row has
        return []
    as_it_stands = predictions.copy()
    unbiased = predictions.copy()
    unbiased.correct(ALL_ROWS, bias)
    search = Search(combinations)
    rows_of_cells: list[ByRow] = []
    for _ in track(range(top), "Searching", top):
        cell = search.next_cell(
            unbiased=evidence_of(unbiased, clusters),
            as_it_stands=evidence_of(as_it_stands, clusters),
        )
        if cell is None:
            break
        rows = cell.rows()
        rows_of_cells.append(rows)
        _correct_newest(unbiased, rows_of_cells)
        as_it_stands.correct(rows, as_it_stands.best_correction(rows))
    return search.found


def _correct_newest(predictions: Predictions, rows_of_cells: Sequence[ByRow]) -> None:
    """Correct the last of some cells, and take back what it had added to the other corrections."""
    *earlier, newest = rows_of_cells
    outside = np.ones(len(predictions.y), bool)
    outside[newest] = False
    predictions.correct(newest, predictions.best_correction(newest))
    for rows in (outside, *earlier):
        correction = predictions.best_correction(rows)
        if np.isfinite(correction):
            predictions.correct(rows, correction)


class Search:
    """Finds the next cell among some combinations, and keeps those that it has `found`.

    A correction seldom makes another cell look worse. So a combination is screened again only if
    its ceiling, when it was last screened, is above the best merit that has been confirmed since.
    Before the search gives up, every combination is screened.
    """

    def __init__(self, combinations: Sequence[Combination]) -> None:
        self.found: list[Cell] = []
        self._ceilings = dict.fromkeys(combinations, np.inf)
        # Bonferroni's correction: the combinations share the chance, and then their cells do.
        self._chance = FALSE_ALARMS / len(combinations)

    def next_cell(
        self, *, unbiased: Sequence[Evidence], as_it_stands: Sequence[Evidence]
    ) -> Cell | None:
        """The new cell with the most merit, among those that pass the tests. None if none does."""
        waiting = sorted(self._ceilings, key=self._ceilings.__getitem__, reverse=True)
        leads: list[Lead] = []
        best = None
        best_merit = -np.inf
        while True:
            ceiling = self._ceilings[waiting[0]] if waiting else -np.inf
            lead_merit = leads[0].merit if leads else -np.inf
            if max(ceiling, lead_merit) <= best_merit:
                break
            if ceiling >= lead_merit:
                leads += self._screen(waiting[:BATCH], unbiased)
                # Of two cells with the same rows, the one with fewer keys wins.
                leads.sort(key=lambda lead: (-lead.merit, len(lead.combination.factors)))
                del waiting[:BATCH]
                continue
            for cell, merit in self._confirmed(leads.pop(0), as_it_stands):
                if merit > best_merit and cell not in self.found:
                    best = cell
                    best_merit = merit
        if best is not None:
            self.found.append(best)
        return best

    def _screen(self, batch: Sequence[Combination], all_evidence: Sequence[Evidence]) -> list[Lead]:
        """The leads of some combinations, whose ceilings this renews."""

        def screen(combination: Combination) -> list[Lead]:
            numbering = combination.numbering()
            found = []
            for evidence in all_evidence:
                suspects = evidence.screen(numbering, self._chance)
                if suspects is not None:
                    found.append(
                        Lead(combination=combination, evidence=evidence, suspects=suspects)
                    )
            return found

        leads = []
        for combination, found in zip(batch, in_threads(screen, batch), strict=True):
            if not found:  # it has no cell of a size to be tested, now or later
                del self._ceilings[combination]
                continue
            self._ceilings[combination] = max(lead.suspects.ceiling for lead in found)
            leads += [lead for lead in found if len(lead.suspects.numbers)]
        return leads

    def _confirmed(self, lead: Lead, as_it_stands: Sequence[Evidence]) -> list[tuple[Cell, float]]:
        """A lead's best cells that pass the tests, with their merits: enough that one is new."""
        members = lead.suspects.members(lead.combination.numbering())
        critical = lead.suspects.critical
        direction = lead.evidence.directions(members, critical)
        if not direction.any():
            return []
        agrees = [evidence.directions(members, critical) == direction for evidence in as_it_stands]
        passes = (direction != 0) & np.any(agrees, axis=0)
        places = np.flatnonzero(passes)[: len(self.found) + 1]
        cells = [lead.combination.cell_of(row) for row in members.some_row()[places]]
        return list(zip(cells, lead.suspects.merit[places], strict=True))
