"""Which segments of a report lose by more than noise, and which cannot be judged."""

import math
from collections import Counter
from dataclasses import dataclass

import polars as pl

from polars_const.judging.report_rows import segments_follow_time
from polars_const.judging.skill import MIN_PERIODS, MIN_UNITS, NoInterval
from polars_const.judging.verdict.rows import ROUNDING, noise_in
from polars_const.judging.verdict.words import why_no_skill

# Segments differ in their noise, so however many are pooled, they are worth only so many degrees of
# freedom.
MAX_POOLED_DEGREES = MIN_UNITS - 1
ONE_CLUSTER = "each holds a single cluster"


def with_losers(rows: pl.DataFrame, confidence: float) -> pl.DataFrame:
    """A report `with_intervals`, with the Boolean columns `judged` and `loses` for its segments.

    The chance of error is split among the segments (Bonferroni). That reaches far into the tails,
    where a skewed loss misleads: a segment that happened to miss its rare, large outcomes shows a
    steady loss and almost no noise. So each has at least the noise per unit of a typical segment.

    A segment with few clusters or periods says little of its own noise. It rests on that typical
    noise, which is pooled over the segments as in an analysis of variance.
    """
    units = pl.when(pl.col("periods") >= MIN_PERIODS).then("periods").otherwise("clusters")
    rows = rows.with_columns(units=units)
    rows = rows.with_columns(own_se=pl.when(~pl.col("pooled")).then(_own_error()))

    has_noise = pl.col("own_se").is_not_null()
    variance_per_unit = pl.col("own_se") ** 2 * pl.col("units")
    typical_se = (variance_per_unit.mean().over("match") / pl.col("units")).sqrt()
    own_degrees = pl.when(has_noise).then(pl.col("units") - 1)
    pooled_degrees = own_degrees.sum().over("match").clip(upper_bound=MAX_POOLED_DEGREES)
    has_few_units = pl.col("units") < MIN_UNITS
    has_rows = ~pl.col("pooled") & (pl.col("rows") >= MIN_UNITS)
    tested = rows.select(
        is_infinite=has_rows & pl.col("skill").eq_missing(-math.inf),
        log_se=pl.when(has_noise).then(pl.max_horizontal("own_se", typical_se)),
        degrees=pl.when(has_few_units).then(pooled_degrees).otherwise("degrees"),
        skew=pl.when(has_few_units).then(0).otherwise("skew"),
    )
    judged = tested["log_se"].is_not_null() | tested["is_infinite"]
    level = 1 - (1 - confidence) / max(int(judged.sum()), 1)
    upper = noise_in(tested).interval(rows["skill"].to_numpy(), level).upper
    loses = tested["is_infinite"] | pl.Series(upper < -ROUNDING)
    return rows.with_columns(judged=judged, loses=loses)


def _own_error() -> pl.Expr:
    """A row's standard error of log(1 - skill), or null if the row cannot be judged.

    With few units it is the plain one of the delta method. A row that has no interval for want of
    clusters gets one too, if it has rows enough and all segments together have clusters enough.
    """
    has_interval = pl.col("no_interval").is_null()
    wants_units = pl.col("no_interval").eq_missing(NoInterval.FEW_UNITS.value)
    wants_clusters = wants_units & (pl.col("rows") >= MIN_UNITS)
    pooled_has_interval = (pl.col("pooled") & has_interval).any().over("match")
    can_be_judged = has_interval | (wants_clusters & pooled_has_interval)

    for_leverage = (pl.col("units") / (pl.col("units") - 1)).sqrt()  # that of equal units
    plain = pl.col("skill_se") / (1 - pl.col("skill")) * for_leverage
    plain = plain.fill_nan(0)  # a perfect model gives 0 / 0
    error = pl.when(pl.col("units") < MIN_UNITS).then(plain).otherwise("log_se")
    return pl.when(can_be_judged).then(error)


@dataclass(frozen=True, kw_only=True)
class Segments:
    """What the segments of one model against one baseline showed.

    Attributes:
        count: How many segments there are.
        losers: The report's rows for those that lose by more than noise, costliest first.
        doubtful: Those that lose by less, or could not be judged, worst first.
        unjudged: For each reason, how many segments could not be judged.
        follow_time: Whether they are stretches of the time that the folds go forward in.
    """

    count: int
    follow_time: bool
    losers: pl.DataFrame
    doubtful: pl.DataFrame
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
        doubtful = own.filter(~pl.col("loses"), pl.col("skill") < -ROUNDING).sort("skill")
        causes = own.filter(judged=False).select(
            "no_interval", "rows", "clusters", "baseline_score", "skill"
        )
        unjudged = Counter(_why_unjudged(**row) for row in causes.to_dicts())
        return Segments(
            count=len(own),
            follow_time=segments_follow_time(rows.filter(match=match)),
            losers=report[losers["place"]],
            doubtful=report[doubtful["place"]],
            unjudged=unjudged,
        )


def _why_unjudged(
    *, no_interval: str, rows: int, clusters: int, baseline_score: float | None, skill: float | None
) -> str:
    if skill is None or math.isnan(skill):
        return why_no_skill(rows, baseline_score, skill)
    if rows < MIN_UNITS:
        return NoInterval.FEW_UNITS.value
    return ONE_CLUSTER if clusters == 1 else no_interval
