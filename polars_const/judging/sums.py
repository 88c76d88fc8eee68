"""What the two passes over the rows find for one model against one baseline, in each segment."""

from collections.abc import Sequence
from dataclasses import dataclass

from polars_const.judging.calibration import Calibration
from polars_const.judging.contests import Match
from polars_const.judging.interval import BySegment
from polars_const.judging.scored import Duel, Movement, Sample


@dataclass(frozen=True, kw_only=True)
class Block:
    """Some rows of a report: those of one match, either pooled or for all the segments."""

    match: Match
    pooled: bool


@dataclass(frozen=True, kw_only=True)
class Scores:
    """Each segment's scores, where lower is always better.

    Attributes:
        score: The model's. Where the model has no prediction, the baseline stands in.
        plain_score: The model's, where the constants stand in. That differs only beside a rival.
        constant_score: That of the held-out constants per `by`.
        global_score: That of the held-out global constant.
        oracle_score: That of the best constants per `by` on the scored rows themselves.
        hindsight_score: Out of fold, that of the one best constant for the scored rows.
    """

    score: BySegment
    baseline_score: BySegment
    plain_score: BySegment
    constant_score: BySegment
    global_score: BySegment
    oracle_score: BySegment
    hindsight_score: BySegment


@dataclass(frozen=True, kw_only=True)
class Counts:
    """Each segment's counts of rows. Those that are not explained here are columns of a report.

    Attributes:
        rows_with_target: The rows that count and are not history.
        predicted_rows: The rows that are scored with the model's own prediction.
        fitted_total: The sum, over the scored rows, of the rows that each one's constant saw.
        least_prediction: In a pooled row, a number that equals `greatest_prediction` only if the
            model predicts one fixed value.
    """

    skipped_rows: BySegment
    fallback_rows: BySegment
    stand_in_rows: BySegment
    missing_rows: BySegment
    infinite_rows: BySegment
    rows_with_target: BySegment
    predicted_rows: BySegment
    fitted_total: BySegment
    least_prediction: BySegment
    greatest_prediction: BySegment


@dataclass(frozen=True, kw_only=True)
class Totals:
    """What the first pass finds for a block.

    Attributes:
        ruled_out: As text, a target on which a baseline's loss is infinite, if there is one.
    """

    sample: Sample
    scores: Scores
    counts: Counts
    ruled_out: str | None

    def against_baseline(self) -> Duel:
        """The model against the baseline of its match."""
        return self._duel(self.scores.score, self.scores.baseline_score)

    def against_constants(self) -> Duel:
        """The model against the constants per `by`, whatever its rival."""
        return self._duel(self.scores.plain_score, self.scores.constant_score)

    def against_global(self) -> Duel:
        """The model against the global constant, whatever its rival."""
        return self._duel(self.scores.plain_score, self.scores.global_score)

    def hurdle_is_global(self, block: Block) -> bool:
        """Whether the constant that a model must beat is the global one, given pooled totals.

        It must beat the better of the two. With no model, the constants per `by` are on trial.
        """
        if block.match.model is None:
            return True
        return bool(self.scores.global_score[0] < self.scores.constant_score[0])

    def _duel(self, score: BySegment, baseline_score: BySegment) -> Duel:
        return Duel(score=score, baseline_score=baseline_score, weight=self.sample.weight)


@dataclass(frozen=True, kw_only=True)
class Spread:
    """What the second pass finds for a block.

    Attributes:
        against_constants: None where the constants are the baseline already, or are the model.
        against_global: None unless a pooled row's hurdle is the global constant, and that is not
            its baseline already.
        calibrations: One for each level; none under a label loss.
    """

    against_baseline: Movement
    against_constants: Movement | None
    against_global: Movement | None
    calibrations: Sequence[Calibration]
