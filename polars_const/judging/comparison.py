"""Compare each model with each baseline under one loss, pooled and by segment.

`totals` is the first pass over the rows, and `spread` the second. `table` runs both, and has
`report_rows.py` turn their sums into a report. On Spark, each pass runs on every part of the rows.
"""

import statistics
from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_const.baselines.held_out import HeldOut
from polars_const.groups.columns import ByRow, Column, Lazy, looked_up, stored
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import sizes_of
from polars_const.judging.calibration import Calibration
from polars_const.judging.constants import ConstantPredictions
from polars_const.judging.contests import Contest, Match
from polars_const.judging.interval import BySegment
from polars_const.judging.predictions import Forecast
from polars_const.judging.report_rows import Heading, report_rows
from polars_const.judging.scope import Scope
from polars_const.judging.scored import Prediction, ScoredRows
from polars_const.judging.setting import Setting
from polars_const.judging.sums import Block, Counts, Scores, Spread, Totals
from polars_const.per_group import numeric
from polars_const.support.threads import cached_property
from polars_const.tables.rows import all_of, only

FIRST_ROWS = 1000  # these mostly show that a model's predictions vary, with no look at the others


class Comparison:
    """The matches of one contest, on some rows.

    Args:
        by_level: The held-out constants under each of the contest's losses.
        oracle: Constants that were fitted on all the scored rows, if these are only a part.
    """

    def __init__(
        self,
        contest: Contest,
        by_level: Sequence[HeldOut],
        setting: Setting,
        *,
        oracle: Sequence[HeldOut] | None = None,
    ) -> None:
        self.contest = contest
        self.setting = setting
        self.scope = Scope(
            held=by_level[0],
            scheme=setting.scheme,
            models=setting.models,
            skips_missing=setting.skips_missing,
        )
        self._by_level = by_level
        self._given_oracle = oracle
        self._rows = by_level[0].rows
        self._constants = ConstantPredictions(scope=self.scope, by_level=by_level)

    def table(self) -> pl.DataFrame:
        """The rows of the report."""
        self.scope.require_constants()
        heading = self.heading()
        tables = []
        for block in self.blocks():
            totals = self.totals(block)
            spread = self.spread(block, totals)
            keys = self.segment_keys(block)
            tables.append(report_rows(heading, block, keys=keys, totals=totals, spread=spread))
        return pl.concat(tables)

    def blocks(self) -> list[Block]:
        """For each match in turn, its pooled row and then any segments."""
        kinds = [True, False] if self.setting.segments else [True]
        matches = self.contest.matches
        return [Block(match=match, pooled=pooled) for match in matches for pooled in kinds]

    def heading(self) -> Heading:
        """What all the rows of this comparison have in common."""
        fold_sizes = self.scope.fold_sizes
        priors = [held.median_prior(fold_sizes) for held in self._by_level]
        windows = [held.median_window(fold_sizes) for held in self._by_level]
        known_windows = [window for window in windows if window is not None]
        outcomes = self._rows.outcomes
        return Heading(
            contest=self.contest,
            setting=self.setting,
            prior=statistics.median(priors),
            window=statistics.median_high(known_windows) if known_windows else None,
            target_is_time=outcomes.timed,
            has_weight_or_offset=outcomes.w is not None or outcomes.offset is not None,
        )

    def segment_keys(self, block: Block) -> list[pl.Series]:
        """A column for each key of a block's segments. In a pooled row, they are null."""
        if not self.setting.segments:
            return []
        columns = self._segmented.keys.columns()
        return [column.clear(1) for column in columns] if block.pooled else columns

    def totals(self, block: Block) -> Totals:
        """The first pass: a block's scores, and its counts of rows."""
        segments = self._pooled if block.pooled else self._segmented
        match = block.match
        constant_score = segments.score("constants", self._constants.per_group)
        global_score = segments.score("global", self._constants.overall)
        baseline_score = constant_score if match.model else global_score
        plain_score = constant_score
        if match.model:
            plain_score = segments.score(match.model, self._plain(match))
        score = plain_score
        if match.rival:
            baseline_score = segments.score(match.rival, self._baseline(match))
            if match.model and match.model.present(self._rows) is not None:
                score = segments.rows.score(self._model(match))
        hindsight_score = global_score
        if self.setting.out_of_fold:
            hindsight_score = segments.score("hindsight", self._hindsight)
        scores = Scores(
            score=score,
            baseline_score=baseline_score,
            plain_score=plain_score,
            constant_score=constant_score,
            global_score=global_score,
            oracle_score=segments.score("oracle", self._oracle),
            hindsight_score=hindsight_score,
        )
        return Totals(
            sample=segments.rows.sample,
            scores=scores,
            counts=self._counts(block, segments, scores),
            ruled_out=self._ruled_out(match, scores) if block.pooled else None,
        )

    def spread(self, block: Block, totals: Totals) -> Spread:
        """The second pass, given the `totals` of all the rows, of which these may be a part."""
        rows = (self._pooled if block.pooled else self._segmented).rows
        match = block.match
        model = self._model(match)
        against_baseline = rows.movement(model, self._baseline(match), totals.against_baseline())
        against_constants = None
        if match.model and match.rival:
            duel = totals.against_constants()
            against_constants = rows.movement(self._plain(match), self._constants.per_group, duel)
        against_global = None
        if block.pooled and (match.model or match.rival) and totals.hurdle_is_global(block):
            duel = totals.against_global()
            against_global = rows.movement(self._plain(match), self._constants.overall, duel)
        return Spread(
            against_baseline=against_baseline,
            against_constants=against_constants,
            against_global=against_global,
            calibrations=_calibrations(block, rows, model, totals.sample.weight),
        )

    @cached_property
    def _pooled(self) -> "_Segmentation":
        return self._segmentation(self._rows.keys([]))

    @cached_property
    def _segmented(self) -> "_Segmentation":
        return self._segmentation(self._rows.keys(self.setting.segments))

    def _segmentation(self, keys: Keys) -> "_Segmentation":
        return _Segmentation(keys, self.scope.scored_rows(self.contest.losses, keys))

    @cached_property
    def _oracle(self) -> Prediction:
        if self._given_oracle is None:
            return self._constants.oracle()
        return ConstantPredictions(scope=self.scope, by_level=self._given_oracle).per_group

    @cached_property
    def _hindsight(self) -> Prediction:
        return self._constants.hindsight()

    def _baseline(self, match: Match) -> Prediction:
        if match.rival:
            return self._filled(match.rival, self._constants.per_group)
        return self._constants.per_group if match.model else self._constants.overall

    def _model(self, match: Match) -> Prediction:
        """The model, with its baseline standing in where it has no prediction."""
        if match.model is None:
            return self._constants.per_group
        return self._filled(match.model, self._baseline(match))

    def _plain(self, match: Match) -> Prediction:
        """The model, with the constants standing in where it has no prediction."""
        return self._model(Match(model=match.model, rival=None))

    def _filled(self, forecast: Forecast, stand_in: Prediction) -> Prediction:
        """A forecast of the scored rows, with another prediction in the rows that it lacks."""
        own = self._forecasts[forecast]
        present = forecast.present(self._rows)
        if present is None:
            return own
        present = stored(only(self.scope.scored, present))
        return [Lazy(np.where, present, *both) for both in zip(own, stand_in, strict=True)]

    @cached_property
    def _forecasts(self) -> dict[Forecast, Prediction]:
        """Each model's and rival's own floats for the scored rows, checked once."""
        forecasts: dict[Forecast, Prediction] = {}
        for match in self.contest.matches:
            for forecast in (match.rival, match.model):
                if forecast and forecast not in forecasts:
                    forecasts[forecast] = self._checked(forecast)
        return forecasts

    def _checked(self, forecast: Forecast) -> Prediction:
        outcomes = self.scope.outcomes
        columns = []
        for slot in forecast.slots:
            column = only(self.scope.scored, self._rows.table.arrays[slot.name])
            if not slot.loss.definition.on_labels:
                numeric.check(slot.loss, forecast.given.argument, column)
                if outcomes.timed:  # times were read as the seconds that they miss by
                    column = Lazy(np.subtract, outcomes.y, column)
            columns.append(column)
        return columns

    def _counts(self, block: Block, segments: "_Segmentation", scores: Scores) -> Counts:
        scope = self.scope
        match = block.match
        rows = segments.rows.sample.rows
        none = np.zeros(len(rows), np.int64)
        with_target = all_of(scope.recent, self._rows.used)
        missing = self._lacking(match.model, segments, with_target)
        infinite = none
        is_finite = np.isfinite(scores.score) & np.isfinite(scores.baseline_score)
        if not is_finite[rows > 0].all():
            infinite = segments.rows.infinite_rows(self._model(match), self._baseline(match))
        least, greatest = self._prediction_span(match.model if block.pooled else None)
        return Counts(
            skipped_rows=segments.count(scope.recent) - rows,
            fallback_rows=none if self._fallbacks is None else segments.count(self._fallbacks),
            stand_in_rows=self._lacking(match.rival, segments, scope.scored),
            missing_rows=missing,
            infinite_rows=infinite,
            rows_with_target=segments.count(with_target),
            predicted_rows=rows if scope.skips_missing else rows - missing,
            fitted_total=self._fitted_total(block, segments.rows),
            least_prediction=np.full(len(rows), least),
            greatest_prediction=np.full(len(rows), greatest),
        )

    def _lacking(
        self, forecast: Forecast | None, segments: "_Segmentation", mask: ByRow | None
    ) -> BySegment:
        """How many rows of a mask a forecast has no prediction for."""
        present = forecast.present(self._rows) if forecast else None
        if present is None:
            return np.zeros(segments.keys.count, np.int64)
        absent = stored(Lazy(np.logical_not, present))
        return segments.count(all_of(absent, mask))

    @cached_property
    def _fallbacks(self) -> ByRow | None:
        """The mask of the scored rows whose group was unseen, or None if no group was."""
        constants = self.scope.held.constants
        if not constants.is_fallback.any():
            return None
        is_fallback = stored(looked_up(constants.is_fallback, constants.cell))
        return all_of(is_fallback, self.scope.scored)

    def _fitted_total(self, block: Block, rows: ScoredRows) -> BySegment:
        folds = self.scope.held.folds
        if block.pooled:
            return np.array([self.scope.fold_sizes @ folds.fitted_rows], float)
        fold = only(self.scope.scored, folds.of_row)
        return rows.groups.sum(np.float64, looked_up(folds.fitted_rows, fold))

    def _prediction_span(self, model: Forecast | None) -> tuple[float, float]:
        """Two numbers that are equal only if a model gives every scored row the same prediction."""
        if model is None:
            return -np.inf, np.inf
        mask = all_of(self.scope.scored, model.present(self._rows))
        least = greatest = 0.0
        for numbers in model.as_numbers(self._rows):
            first_rows = numbers[:FIRST_ROWS]
            seen = first_rows if mask is None else first_rows[mask[:FIRST_ROWS]]
            if (seen == seen[:1]).all():
                seen = stored(only(mask, numbers))
            least += float(seen.min(initial=np.inf))
            greatest += float(seen.max(initial=-np.inf))
        return least, greatest

    def _ruled_out(self, match: Match, scores: Scores) -> str | None:
        """As text, a target on which the baseline's loss, or that of a constant, is infinite."""
        rows = self._pooled.rows
        if np.isinf(scores.baseline_score).any():
            return rows.ruled_out(self._baseline(match))
        if np.isinf(scores.constant_score).any():
            return rows.ruled_out(self._constants.per_group)
        if np.isinf(scores.global_score).any():
            return rows.ruled_out(self._constants.overall)
        return None


class _Segmentation:
    """The rows of a table as one pooled segment, or split into several.

    Attributes:
        keys: The segment of each of all rows.
        rows: The scored rows.
    """

    def __init__(self, keys: Keys, rows: ScoredRows) -> None:
        self.keys = keys
        self.rows = rows
        self._scores: dict[str | Forecast, BySegment] = {}

    def score(self, name: str | Forecast, prediction: Prediction) -> BySegment:
        """A prediction's score. Several matches need it, so it is kept under a name."""
        if name not in self._scores:
            self._scores[name] = self.rows.score(prediction)
        return self._scores[name]

    def count(self, mask: Column | None) -> BySegment:
        """How many rows of a mask over all rows each segment has."""
        if self.keys.depth:
            return sizes_of(only(mask, self.keys.codes), self.keys.count)
        if mask is None:
            return np.array([len(self.keys.codes)])
        return np.array([np.count_nonzero(stored(mask))])


def _calibrations(
    block: Block, rows: ScoredRows, model: Prediction, whole_weight: BySegment
) -> list[Calibration]:
    """The model's calibration at each level. Labels have no order, and so no calibration."""
    if rows.losses[0].definition.on_labels:
        return []
    calibrations = []
    for loss, column in zip(rows.losses, model, strict=True):
        calibration = Calibration.of(rows, column, whole_weight)
        if block.pooled:
            calibration = calibration.with_units(
                rows, loss, predicted=column, whole_weight=whole_weight
            )
        calibrations.append(calibration)
    return calibrations
