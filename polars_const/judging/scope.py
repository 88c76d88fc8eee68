"""Which rows of a table are judged, and the segments, clusters and periods that they fall in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polars_const.baselines.held_out import HeldOut
from polars_const.catalogue import Loss
from polars_const.groups.codes import rank
from polars_const.groups.columns import ByFold, ByRow, Lazy, looked_up, stored
from polars_const.groups.keys import Keys
from polars_const.judging.predictions import Forecast
from polars_const.judging.scored import ScoredRows
from polars_const.splits.scheme import Scheme
from polars_const.support.threads import cached_property
from polars_const.tables.rows import Outcomes, all_of, only, partial_mask

MAX_PERIODS = 60  # more times are merged into longer periods, which depend less on one another


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The rows on which some models are compared with held-out constants.

    Attributes:
        skips_missing: Whether to leave out the rows that any of the models does not predict.
    """

    held: HeldOut
    scheme: Scheme
    models: Sequence[Forecast] = ()
    skips_missing: bool = False

    @cached_property
    def recent(self) -> ByRow | None:
        """The mask of the rows that are not history.

        Going forward, blocks are history if they have no past or come before the first prediction.
        """
        if self.scheme.forward is None:
            return None
        folds = self.held.folds
        is_judged = folds.fitted_rows > 0
        if self.models and all(mask is not None for mask in self._predicted):
            predictions_per_fold = sum(folds.sizes(mask) for mask in self._predicted)
            first_predicted = np.argmax(predictions_per_fold > 0)
            is_judged[:first_predicted] = False
        return partial_mask(stored(looked_up(is_judged, folds.of_row)))

    @cached_property
    def _predicted(self) -> list[ByRow | None]:
        """For each model, the mask of the rows that it predicts."""
        return [model.present(self.held.rows) for model in self.models]

    @cached_property
    def _wanted(self) -> ByRow | None:
        """The mask of the rows that are scored, provided that they count."""
        if self.skips_missing:
            return all_of(self.recent, *self._predicted)
        return self.recent

    @property
    def scores_all_that_count(self) -> bool:
        """Whether every row with a target and a weight is scored."""
        return self._wanted is None

    @cached_property
    def scored(self) -> ByRow | None:
        """The mask of the rows that are scored."""
        return all_of(self.held.rows.used, self._wanted)

    @cached_property
    def outcomes(self) -> Outcomes:
        """The targets, weights and offsets of the scored rows."""
        rows = self.held.rows
        return rows.counted if self.scores_all_that_count else rows.outcomes.only(self.scored)

    @cached_property
    def fold_sizes(self) -> ByFold:
        """How many scored rows each fold has."""
        folds = self.held.folds
        if self.scores_all_that_count and folds.counted_rows is not None:
            return folds.counted_rows
        return folds.sizes(self.scored)

    def require_constants(self) -> None:
        """Refuse if a scored row has no constant, or if the constants know none of their keys."""
        self.held.require_constants(self.scored)
        self.held.require_known_keys(self.scored)

    def scored_rows(self, losses: Sequence[Loss], segments: Keys) -> ScoredRows:
        """The scored rows, given the segment of each of all rows."""
        return ScoredRows(
            losses=losses,
            outcomes=self.outcomes,
            segments=segments.only(self.scored),
            clusters=self._clusters,
            periods=self._periods,
        )

    @cached_property
    def _clusters(self) -> Keys | None:
        """Each scored row's cluster, if one is named."""
        if not self.scheme.clusters:
            return None
        return self.held.rows.keys(self.scheme.clusters).only(self.scored)

    @cached_property
    def _periods(self) -> Keys | None:
        """Each scored row's period, if the folds go forward in time."""
        if self.scheme.forward is None:
            return None
        time_codes = self.held.rows.coded(self.scheme.forward.time).codes
        time_rank, times = rank(only(self.scored, time_codes))
        times_per_period = np.uint32(max(math.ceil(len(times) / MAX_PERIODS), 1))
        period = Lazy(lambda time: time // times_per_period, time_rank)
        return Keys.flat(stored(period), MAX_PERIODS)
