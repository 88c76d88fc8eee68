"""What a model must show to pass. Each failure says why, and the way on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real

from polars_const.baselines.comparison import GLOBAL, NESTED
from polars_const.baselines.interval import CONFIDENCE
from polars_const.baselines.skill import NoInterval
from polars_const.baselines.verdict.findings import percent, why_no_skill
from polars_const.baselines.verdict.rows import ROUNDING, Pooled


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
        subject, limit = f"Failed: under {row.loss}, {row.model!r}", percent(self.max_fallback)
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
        if (share := row.stand_in_rows / row.rows) > self.max_fallback:
            yield (
                f"Failed: {row.baseline} is null on {share:.1%} of the rows, and the limit is "
                f"{limit}. Fill it in, or raise max_fallback."
            )
        if (lacking := 1 - (row.predicted_share or 0)) > self.max_fallback + ROUNDING:
            yield (
                f"{subject} is not judged on {lacking:.1%} of the rows, for lack of predictions, "
                f"and the limit is {limit}. Predict more of them, or raise max_fallback."
            )
        if (share := row.fallback_rows / row.rows) > self.max_fallback:
            several = row.constants.startswith(NESTED) and ", " in row.constants
            others = "cross them or use broader ones" if several else "use broader ones"
            yield (
                f"Failed: {share:.1%} of the rows took a parent's constant, and the limit is "
                f"{limit}. Check that the keys match, {others}, or raise max_fallback."
            )

    def _doubt(self, row: Pooled) -> str | None:
        """Why a win may be no better than a constant, as the rest of a sentence; None if it is."""
        has_rival, least = row.baseline not in (row.constants, GLOBAL), min(0, self.min_skill)
        lower = row.constant_lower if has_rival else row.skill_lower
        if self.confidence is None or (row.constant_skill or 0) < least - ROUNDING:
            return None
        if lower is None:  # with no model, the constants are the model, and have a skill of 0
            return f"has no lower bound against {row.constants}" if row.constant_skill else None
        if lower <= least + ROUNDING:
            return (
                f"cannot be told apart from {row.constants}: use that instead, or score more rows"
            )
        # Out of fold, each constant leans away from its own fold, so a fixed one can beat them.
        if lower <= least + (row.hindsight_skill or 0) + ROUNDING:
            return (
                f"may gain no more than one fixed constant does on these folds, which is "
                f"{percent(row.hindsight_skill or 0)}. Give the models' training rows as train"
            )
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
            way_on = (
                "Score more rows" if row.no_interval != NoInterval.NO_MEAN else "Use a mean loss"
            )
            return (
                f"has no lower bound {against}: {row.no_interval}. {way_on}, or gate on the skill "
                "itself with a confidence of None"
            )
        if row.skill_lower <= self.min_skill + ROUNDING:
            return (
                f"may have a skill as low as {percent(row.skill_lower)} {against}, which is not "
                f"above {goal}. More rows, clusters or periods would narrow the interval"
            )
        return None
