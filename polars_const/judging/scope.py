"""Which rows of a table are judged, and the segments, clusters and periods that they fall in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polars_const.baselines.held_out import HeldOut
from polars_const.groups.codes import rank
from polars_const.groups.columns import Array, Lazy, looked_up, stored
from polars_const.groups.keys import Keys
from polars_const.judging.predictions import Forecast
from polars_const.judging.skill import ScoredRows
from polars_const.splits.scheme import Scheme
from polars_const.support.threads import cached_property
from polars_const.tables.rows import Outcomes, all_of, only, partial_mask

MAX_PERIODS = 60  # more times are merged into longer periods, which depend less on one another


@dataclass(frozen=True)
class Scope:
    """The rows on which `models` are compared with held-out constants.

    Attributes:
        skip: Whether to leave out the rows that any of the models does not predict.
    """

    held: HeldOut
    scheme: Scheme
    models: Sequence[Forecast] = ()
    skip: bool = False

    @cached_property
    def recent(self) -> Array | None:
        """The mask of the rows that are not history.

        Going forward, blocks are history if they have no past or come before the first prediction.
        """
        held = self.held
        if self.scheme.forward is None:
            return None
        judged = held.folds.fitted_rows > 0
        present = [model.present(held.rows) for model in self.models]
        if present and all(mask is not None for mask in present):
            judged[: np.argmax(np.any([*map(held.folds.sizes, present)], axis=0))] = False
        return partial_mask(stored(looked_up(judged, held.folds.of_row)))

    @cached_property
    def scored(self) -> Array | None:
        """The mask of the rows that are scored."""
        present = (model.present(self.held.rows) for model in self.models if self.skip)
        return all_of(self.held.rows.used, self.recent, *present)

    @cached_property
    def outcomes(self) -> Outcomes:
        """Those of the scored rows."""
        rows = self.held.rows
        return rows.counted if self.scored is rows.used else rows.outcomes.only(self.scored)

    @cached_property
    def fold_sizes(self) -> Array:
        """How many scored rows each fold has."""
        return self.held.folds.sizes(self.scored)

    def split(self, segments: Keys) -> ScoredRows:
        """The scored rows, given the segment of each of all rows."""
        return ScoredRows(self.held.loss, self.outcomes, segments.only(self.scored), *self._units)

    @cached_property
    def _units(self) -> tuple[Keys | None, Keys | None]:
        """Each scored row's cluster, if one is named, and its period, if the folds go forward."""
        rows, names, folds = self.held.rows, self.scheme.clusters, self.scheme.forward
        clusters = rows.keys(names).only(self.scored) if names else None
        if folds is None:
            return clusters, None
        time, times = rank(only(self.scored, rows.coded(folds.time).codes))
        length = np.uint32(max(-(-len(times) // MAX_PERIODS), 1))  # times in each period
        return clusters, Keys.flat(stored(Lazy(lambda time: time // length, time)), MAX_PERIODS)
