"""What a model must show to pass. Each failure says why, and the way on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real

from polars_const.judging.comparison import GLOBAL, NESTED
from polars_const.judging.interval import CONFIDENCE
from polars_const.judging.skill import NoInterval
from polars_const.judging.verdict.findings import percent, why_no_skill
from polars_const.judging.verdict.rows import ROUNDING, Pooled


@dataclass(frozen=True)
class Gate:
    """The limits of `verdict`. One that means nothing, such as 5 for 5%, is refused."""

    min_skill: float = 0
    confidence: float | None = CONFIDENCE
    max_fallback: float = 0.5

    def __post_init__(self) -> None:
        least, level, most = self.min_skill, self.confidence, self.max_fallback
        if not (isinstance(least, Real) and least <= 1):
            raise ValueError(f"min_skill must be at most 1, such as 0.05 for 5%, got {least!r}")
        if level is not None and not (isinstance(level, Real) and 0.5 <= level < 1):
            raise ValueError(f"confidence must be in [0.5, 1), such as 0.95, got {level!r}")
        if not (isinstance(most, Real) and 0 <= most <= 1):
            raise ValueError(f"max_fallback must be a share in [0, 1], got {most!r}")

    @property
    def requirement(self) -> str:
        """What passing takes, in words."""
        if self.confidence is None:
            return f"every skill reaches {percent(self.min_skill)}"
        sure = f"at {100 * self.confidence:g}% confidence"
        return f"every skill is above {percent(self.min_skill)} {sure}"

    def failures(self, row: Pooled) -> Iterator[str]:
        """A sentence for each reason why a model does not pass against one baseline."""
        subject = f"Failed: under {row.loss}, {row.model!r}"
        if shortfall := self._shortfall(row):
            yield f"{subject} {shortfall}."
        if row.skill is None or math.isnan(row.skill):
            return
        for name, skill in {GLOBAL: row.global_skill, row.constants: row.constant_skill}.items():
            if name == row.baseline:
                continue
            if skill is None or math.isnan(skill):
                cause = 'its loss is 0 or infinite. Use prior="auto", and keys known in advance'
                yield f"{subject} cannot be compared with {name}, as {cause}."
            elif skill < min(0, self.min_skill) - ROUNDING:
                yield f"{subject} is worse than {name}, at {percent(skill)}: use that instead."
        if not shortfall and (doubt := self._doubt(row)):
            yield f"{subject} {doubt}."
        yield from self._gaps(row, subject)

    def _gaps(self, row: Pooled, subject: str) -> Iterator[str]:
        """A sentence for each forecast that is lacking on more than `max_fallback` of the rows."""
        limit = f"and the limit is {percent(self.max_fallback)}"
        if (share := row.stand_in_rows / row.rows) > self.max_fallback:
            cause = f"{row.baseline} is null on {share:.1%} of the rows"
            yield f"Failed: {cause}, {limit}. Fill it in, or raise max_fallback."
        if (share := 1 - (row.predicted_share or 0)) > self.max_fallback + ROUNDING:
            cause = f"is not judged on {share:.1%} of the rows, for lack of predictions"
            yield f"{subject} {cause}, {limit}. Predict more of them, or raise max_fallback."
        if (share := row.fallback_rows / row.rows) > self.max_fallback:
            cause = f"{share:.1%} of the rows took a parent's constant"
            several = row.constants.startswith(NESTED) and ", " in row.constants
            others = "cross them or use broader ones" if several else "use broader ones"
            way_on = f"Check that the keys match, {others}, or raise max_fallback"
            yield f"Failed: {cause}, {limit}. {way_on}."

    def _doubt(self, row: Pooled) -> str | None:
        """Why a win may be no better than a constant, as the rest of a sentence; None if it is."""
        has_rival, least = row.baseline not in (row.constants, GLOBAL), min(0, self.min_skill)
        lower = row.constant_lower if has_rival else row.skill_lower
        if self.confidence is None or (row.constant_skill or 0) < least - ROUNDING:
            return None
        if lower is None:  # with no model, the constants are the model, and have a skill of 0
            return f"has no lower bound against {row.constants}" if row.constant_skill else None
        if lower <= least + ROUNDING:
            way_on = "use that instead, or score more rows"
            return f"cannot be told apart from {row.constants}: {way_on}"
        # Out of fold, each constant leans away from its own fold, so a fixed one can beat them.
        if lower <= least + (fixed := row.hindsight_skill or 0) + ROUNDING:
            cause = "may gain no more than one fixed constant does on these folds"
            return f"{cause}, which is {percent(fixed)}. Give the models' training rows as train"
        return None

    def _shortfall(self, row: Pooled) -> str | None:
        """How the skill itself falls short, as the rest of a sentence; None if it does not."""
        against, goal = f"against {row.baseline}", percent(self.min_skill)
        if row.skill is None or math.isnan(row.skill):
            cause = why_no_skill(row.rows, row.baseline_score, row.skill)
            return f"has no skill figure {against}: {cause}. Mend those rows, or the baseline"
        if not row.predicted_share:
            return "has no predictions. Check its column"
        if row.skill < self.min_skill - ROUNDING:
            skill = percent(row.skill)
            return f"has a skill of {skill} {against}, short of {goal}. Segments can show where"
        if self.confidence is None:
            return None
        if row.skill_lower is None:
            no_mean = row.no_interval == NoInterval.NO_MEAN
            way_on = "Use a mean loss" if no_mean else "Score more rows"
            other_way = "gate on the skill itself with a confidence of None"
            return f"has no lower bound {against}: {row.no_interval}. {way_on}, or {other_way}"
        if row.skill_lower <= self.min_skill + ROUNDING:
            cause = f"may have a skill as low as {percent(row.skill_lower)} {against}"
            way_on = "More rows, clusters or periods would narrow the interval"
            return f"{cause}, which is not above {goal}. {way_on}"
        return None
