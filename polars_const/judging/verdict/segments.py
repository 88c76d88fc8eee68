"""Which segments of a report lose by more than noise, and which cannot be judged."""

import math
from collections import Counter
from dataclasses import dataclass

import polars as pl

from polars_const.judging.skill import MIN_PERIODS, MIN_UNITS, NoInterval
from polars_const.judging.verdict.rows import ROUNDING, noise_in
from polars_const.judging.verdict.words import why_no_skill

ONE_CLUSTER = "each holds a single cluster"


def with_losers(rows: pl.DataFrame, confidence: float) -> pl.DataFrame:
    """A report `with_intervals`, with the Boolean columns `judged` and `loses` for its segments.

    The chance of error is split among the segments (Bonferroni). That reaches far into the tails,
    where a skewed loss misleads: a segment that happened to miss its rare, large outcomes shows a
    steady loss and almost no noise. So each has at least the noise per unit of a typical segment.

    A segment with few clusters or periods says little of its own noise. It rests on that typical
    noise, which is pooled over the segments as in an analysis of variance, and has the degrees of
    freedom of them all.
    """
    is_segment = ~pl.col("pooled")
    units = pl.when(pl.col("periods") >= MIN_PERIODS).then("periods").otherwise("clusters")
    has_interval = pl.col("no_interval").is_null()
    pooled_has_interval = (pl.col("pooled") & has_interval).any().over("match")
    has_rows = pl.col("rows") >= MIN_UNITS
    lacks_clusters = has_rows & pl.col("no_interval").eq_missing(NoInterval.FEW_UNITS.value)
    plain_se = (pl.col("skill_se") / (1 - pl.col("skill"))).fill_nan(0)  # 0 / 0 where it is perfect
    own_se = pl.coalesce("log_se", pl.when(lacks_clusters & pooled_has_interval).then(plain_se))
    rows = rows.with_columns(units=units, own_se=pl.when(is_segment).then(own_se))

    has_noise = pl.col("own_se").is_not_null()
    typical_variance = (pl.col("own_se") ** 2 * pl.col("units")).mean().over("match")
    typical_se = (typical_variance / pl.col("units")).sqrt()
    pooled_degrees = pl.when(has_noise).then(pl.col("units") - 1).sum().over("match")
    has_few_units = pl.col("units") < MIN_UNITS
    is_infinite = is_segment & has_rows & pl.col("skill").eq_missing(-math.inf)
    tested = rows.select(
        judged=has_noise | is_infinite,
        is_infinite=is_infinite,
        log_se=pl.when(has_noise).then(pl.max_horizontal("own_se", typical_se)),
        degrees=pl.when(has_few_units).then(pooled_degrees).otherwise("degrees"),
        skew=pl.col("skew").fill_null(0),
    )
    level = 1 - (1 - confidence) / max(int(tested["judged"].sum()), 1)
    upper = noise_in(tested).interval(rows["skill"].to_numpy(), level).upper
    loses = tested["is_infinite"] | pl.Series(upper < -ROUNDING)
    return rows.with_columns(judged=tested["judged"], loses=loses)


@dataclass(frozen=True, kw_only=True)
class Segments:
    """What the segments of one model against one baseline showed.

    Attributes:
        count: How many segments there are.
        losers: The report's rows for those that lose by more than noise, costliest first.
        unjudged: For each reason, how many segments could not be judged.
    """

    count: int
    losers: pl.DataFrame
    unjudged: Counter[str]

    @property
    def judged(self) -> int:
        """How many segments could be judged."""
        return self.count - self.unjudged.total()

    @staticmethod
    def of(report: pl.DataFrame, rows: pl.DataFrame, match: int) -> "Segments":
        """Those of one match, where `rows` is the report `with_losers`."""
        own = rows.filter(match=match, pooled=False)
        losers = own.filter("loses").sort("excess", descending=True, nulls_last=True)
        causes = own.filter(judged=False).select(
            "no_interval", "rows", "clusters", "baseline_score", "skill"
        )
        unjudged = Counter(_why_unjudged(**row) for row in causes.to_dicts())
        return Segments(count=len(own), losers=report[losers["place"]], unjudged=unjudged)


def _why_unjudged(
    *, no_interval: str, rows: int, clusters: int, baseline_score: float | None, skill: float | None
) -> str:
    if skill is None or math.isnan(skill):
        return why_no_skill(rows, baseline_score, skill)
    if rows < MIN_UNITS:
        return NoInterval.FEW_UNITS.value
    return ONE_CLUSTER if clusters == 1 else no_interval
