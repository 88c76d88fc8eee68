"""What a model must show to pass. Each failure says why, and the way on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral, Real

from polars_const.judging.interval import CONFIDENCE
from polars_const.judging.setting import GLOBAL
from polars_const.judging.skill import MIN_PERIODS, NoInterval
from polars_const.judging.verdict.rows import ROUNDING, Pooled
from polars_const.judging.verdict.segments import Segments
from polars_const.judging.verdict.words import counted, percent, why_no_skill

FIXED = (
    "predicts one fixed value for every row, so it is a constant itself. "
    "Check its column, or fit the constants on more recent or more plentiful rows"
)


@dataclass(frozen=True, kw_only=True)
class Gate:
    """The limits of `verdict`. One that means nothing, such as 5 for 5%, is refused."""

    min_skill: float = 0
    confidence: float | None = CONFIDENCE
    max_fallback: float = 0.5
    max_losers: int | None = None

    def __post_init__(self) -> None:
        skill = self.min_skill
        if not (isinstance(skill, Real) and skill <= 1):
            raise ValueError(f"min_skill must be at most 1, such as 0.05 for 5%, got {skill!r}")
        level = self.confidence
        if level is not None and not (isinstance(level, Real) and 0.5 <= level < 1):
            raise ValueError(f"confidence must be in [0.5, 1), such as 0.95, got {level!r}")
        share = self.max_fallback
        if not (isinstance(share, Real) and 0 <= share <= 1):
            raise ValueError(f"max_fallback must be a share in [0, 1], got {share!r}")
        losers = self.max_losers
        if losers is not None and not (isinstance(losers, Integral) and losers >= 0):
            raise ValueError(f"max_losers must be a count of segments, or None, got {losers!r}")

    @property
    def requirement(self) -> str:
        """What passing takes, in words."""
        words = f"every skill reaches {percent(self.min_skill)}"
        if self.confidence is not None:
            sure = f"at {100 * self.confidence:g}% confidence"
            words = f"every skill is above {percent(self.min_skill)} {sure}"
        if self.max_losers == 0:
            words += ", and no model clearly loses in any segment"
        elif self.max_losers is not None:
            words += (
                f", and no model clearly loses in more than {counted(self.max_losers, 'segment')}"
            )
        return words

    def failures(self, row: Pooled, segments: Segments) -> Iterator[str]:
        """A sentence for each reason why a model does not pass against one baseline."""
        subject = f"Failed: under {row.loss}, {row.model!r}"
        if _is_missing(row.skill):
            cause = why_no_skill(row.rows, row.baseline_score, row.skill)
            yield f"{subject} has no skill figure against {row.baseline}: {cause}. {_mend(row)}."
            return
        shortfall = self._shortfall(row, segments)
        reasons = [
            shortfall,
            self._against_constants(row, has_failed=shortfall is not None),
            self._too_many_losers(row, segments),
        ]
        yield from (f"{subject} {reason}." for reason in reasons if reason)
        yield from self._gaps(row, subject)

    def _shortfall(self, row: Pooled, segments: Segments) -> str | None:
        """How the skill itself falls short, as the rest of a sentence; None if it does not."""
        assert row.skill is not None
        against = f"against {row.baseline}"
        goal = percent(self.min_skill)
        if not row.predicted_share:
            return "has no predictions. Check its column"
        if math.isinf(row.skill):
            return (
                f"has an infinite loss on {counted(row.infinite_rows, 'row')}. If it gave what "
                "happened a probability or a rate of 0, keep its predictions above 0, or judge "
                "it under a bounded loss such as brier or gini"
            )
        if row.skill < self.min_skill - ROUNDING:
            fact = f"has a skill of {percent(row.skill)} {against}, short of {goal}"
            return f"{fact}. {_what_segments_showed(segments)}"
        if self.confidence is None:
            return None
        if row.skill_lower is None:
            is_no_mean = row.no_interval == NoInterval.NO_MEAN
            way_on = "Use a mean loss" if is_no_mean else "Score more rows"
            other_way = "gate on the skill itself with a confidence of None"
            return f"has no lower bound {against}: {row.no_interval}. {way_on}, or {other_way}"
        if row.skill_lower <= self.min_skill + ROUNDING:
            if row.fixed_prediction:  # more rows would not help it
                return FIXED
            if row.skill_lower == row.skill_upper == 0:
                return f"has the same loss as {row.baseline} throughout, so it adds nothing"
            fact = f"may have a skill as low as {percent(row.skill_lower)} {against}"
            return (
                f"{fact}, which is not above {goal}. More {_units(row)} would narrow the interval"
            )
        return None

    def _against_constants(self, row: Pooled, *, has_failed: bool) -> str | None:
        """Why a model is no better than a constant, as the rest of a sentence; None if it is.

        If it `has_failed` against its baseline, a mere doubt on top of that goes unsaid.
        """
        for name, skill in [(row.constants, row.constant_skill), (GLOBAL, row.global_skill)]:
            if _is_missing(skill):
                return f"cannot be compared with {name}, whose loss is 0 or infinite. {_mend(row)}"
        assert row.hurdle_skill is not None
        goal = min(0, self.min_skill)
        at_best = row.hurdle_upper if self.confidence is not None else None
        is_worse = (row.hurdle_skill if at_best is None else at_best) < goal - ROUNDING
        if is_worse and row.hurdle != row.baseline:
            shown = percent(row.hurdle_skill)
            return f"is worse than {row.hurdle}, with a skill of {shown}: use that constant instead"
        if has_failed:
            return None
        if row.fixed_prediction:
            return FIXED
        if self.confidence is not None:
            return self._doubt(row, goal)
        if abs(row.global_skill or 0) <= ROUNDING:
            return f"scores just as {GLOBAL} does: use that constant instead"
        return None

    def _doubt(self, row: Pooled, goal: float) -> str | None:
        """Why a model does not surely beat the better constant; None if it does."""
        if row.hurdle_lower is None:
            return f"has no lower bound against {row.hurdle}. Score more rows"
        if row.hurdle_lower <= goal + ROUNDING:
            way_on = f"use that constant instead, or score more {_units(row)}"
            doubt = f"against which its skill may be as low as {percent(row.hurdle_lower)}"
            return f"cannot be told apart from {row.hurdle}, {doubt}: {way_on}"
        # If a fold holds many high values, the other folds hold fewer, so their constant is too
        # low for it. One fixed number has no such bias, so the model must gain more than that.
        hindsight = row.hurdle_hindsight or 0
        if row.hurdle_lower <= goal + hindsight + ROUNDING:
            return (
                "may gain no more than one fixed constant does on these folds, which is "
                f"{percent(hindsight)}. Give the models' training rows as train"
            )
        return None

    def _too_many_losers(self, row: Pooled, segments: Segments) -> str | None:
        """How the segments break `max_losers`, as the rest of a sentence; None if they do not."""
        if self.max_losers is None:
            return None
        if not segments.judged:
            return (
                f"has no segment that can be judged against {row.baseline}, so max_losers "
                "cannot be checked. Score more rows and clusters, or use broader segments"
            )
        if len(segments.losers) <= self.max_losers:
            return None
        share = f"{len(segments.losers):,} of {counted(segments.count, 'segment')}"
        return (
            f"loses to {row.baseline} in {share}, and the limit is {self.max_losers:,}. "
            "Mend the model there, or raise max_losers"
        )

    def _gaps(self, row: Pooled, subject: str) -> Iterator[str]:
        """A sentence for each forecast that is lacking on more than `max_fallback` of the rows."""
        limit = f"and the limit is {percent(self.max_fallback)}"
        without_rival = row.stand_in_rows / row.rows
        if without_rival > self.max_fallback:
            cause = f"{row.baseline} is null on {without_rival:.1%} of the rows"
            yield f"Failed: {cause}, {limit}. Fill it in, or raise max_fallback."
        unpredicted = 1 - (row.predicted_share or 0)
        if unpredicted > self.max_fallback + ROUNDING:
            cause = f"is not judged on {unpredicted:.1%} of the rows, for lack of predictions"
            yield f"{subject} {cause}, {limit}. Predict more of them, or raise max_fallback."
        unseen = row.fallback_rows / row.rows
        if unseen > self.max_fallback:
            cause = f"{unseen:.1%} of the rows took a parent's constant"
            if row.is_crossed:
                cause = f"{unseen:.1%} of the rows have a key that the constants were not fitted on"
            could_cross = row.has_several_keys and not row.is_crossed
            other_keys = "cross them or use broader ones" if could_cross else "use broader ones"
            way_on = f"Check that the keys match, {other_keys}, or raise max_fallback"
            yield f"Failed: {cause}, {limit}. {way_on}."


def _is_missing(skill: float | None) -> bool:
    return skill is None or math.isnan(skill)


def _units(row: Pooled) -> str:
    """What the interval rests on, in the plural."""
    if (row.periods or 0) >= MIN_PERIODS:
        return "periods"
    return "clusters" if row.clusters < row.rows else "rows"


def _what_segments_showed(segments: Segments) -> str:
    if not segments.count:
        return "To see where it loses, give segments to the report"
    total = counted(segments.count, "segment")
    if len(segments.losers):
        return f"It loses beyond noise in {len(segments.losers):,} of {total}"
    if not segments.judged:
        return f"None of its {total} could be judged"
    return f"None of its {total} loses beyond noise on its own"


def _mend(row: Pooled) -> str:
    """The way on, where a skill is null or NaN."""
    if not row.rows:
        return "Check the target, the weights and the folds"
    if row.ruled_out:
        return (
            f"The baseline gives no chance to {row.ruled_out}. If that is too rare to be among "
            "the rows that were fitted on, merge it with another class, leave its rows out, or "
            "use a bounded loss such as gini or brier. "
            'Otherwise use prior="auto", or mend the rival'
        )
    if row.skill is not None and math.isnan(row.skill):
        return "Make those values null, or leave their rows out"
    return "Check that no key or rival gives the target away"
