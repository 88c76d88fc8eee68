"""A report in sentences: who wins, where it loses, and what to know of the rows behind that."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl

from polars_const.judging.skill import MIN_PERIODS, NoInterval
from polars_const.judging.verdict.rows import ROUNDING, Pooled, pooled_rows

MAX_NAMED = 5  # losing segments


def percent(share: float) -> str:
    """A share as a percentage with up to three digits, where rounding noise is 0%."""
    return f"{float(f'{100 * round(share, 9) + 0:.3g}'):g}%"


def of(report: pl.DataFrame, rows: pl.DataFrame, lost: pl.Series, level: float) -> Iterator[str]:
    """The sentences, of which an indented one belongs to the one before.

    Args:
        rows: The report `with_interval` at this `level`.
        lost: The places of its losing segments.
    """
    pooled, segments = pooled_rows(rows), []
    for row in pooled:
        yield f"Under {row.loss}, {row.model!r} {_comparison(row, level)}."
        if row.missing_rows:
            yield f"  Rows without its prediction: {row.missing_rows:,}."
        if row.stand_in_rows:
            yield f"  Rows where the constant stood in for the rival: {row.stand_in_rows:,}."
        own = (rows["pair"] == row.pair) & ~rows["pooled"]
        segments.append(rows.filter(own))
        yield from _losers(report[lost.filter(own[lost])], len(segments[-1]))
    yield from _cautions(pooled, segments[0])


def _comparison(row: Pooled, confidence: float) -> str:
    """How a model fares against its baseline, as the rest of a sentence."""
    skill, lower, upper = row.skill, row.skill_lower, row.skill_upper
    if skill is None or math.isnan(skill):
        cause = why_no_skill(row.rows, row.baseline_score, skill)
        return f"has no skill figure against {row.baseline}: {cause}"
    if math.isinf(skill):
        return f"loses to {row.baseline}: its loss is infinite on {row.infinite_rows:,} of the rows"
    if lower is None or upper is None:
        count = f", and it has {row.clusters}" * (row.no_interval == NoInterval.FEW_UNITS)
        return f"has a skill of {skill:+.1%} against {row.baseline}, but {row.no_interval}{count}"
    verb = "beats" if lower > ROUNDING else "cannot be told apart from"
    verb = "loses to" if upper < -ROUNDING else verb
    width = 100 * (upper - lower) if ROUNDING < upper - lower < 0.01 else 1
    digits = 1 - math.floor(math.log10(width))
    shown = [f"{round(x, digits + 2) + 0:+.{digits}%}" for x in (skill, lower, upper)]
    interval = f"{100 * confidence:g}% interval {shown[1]} to {shown[2]}"
    return f"{verb} {row.baseline}: skill {shown[0]} ({interval})"


def why_no_skill(rows: int, baseline_score: float | None, skill: float | None) -> str:
    """Why a skill is null or NaN."""
    if skill is not None:
        return "a target or a prediction is NaN or infinite"
    if not rows or baseline_score is None:
        return "no row is left to score"
    if math.isinf(baseline_score):
        return "the baseline's loss is infinite, as it rules out something that happened"
    return "the baseline makes no error"


def _losers(losers: pl.DataFrame, count: int) -> Iterator[str]:
    """Name the first few of these rows of a report, which are among `count` segments."""
    if losers.is_empty():
        return
    yield f"  It loses beyond noise in {len(losers):,} of {count:,} segments, costliest first:"
    keys = losers.columns[: losers.columns.index("pooled")]
    for row in losers.head(MAX_NAMED).to_dicts():
        name, excess = ", ".join(f"{key} = {_value(row[key])}" for key in keys), row["excess"]
        style = ",.0f" if 100 <= (excess or 0) < 1e15 else ".3g"
        cost = "" if excess is None else f", excess loss {excess:{style}}"
        yield f"    {name}: skill {row['skill']:+.1%}{cost} on {row['rows']:,} rows"
    if len(losers) > MAX_NAMED:
        yield f"    and {len(losers) - MAX_NAMED:,} more"


def _value(key: object) -> str:
    return "null" if key is None else repr(key) if isinstance(key, str) else str(key)


def _cautions(pooled: Sequence[Pooled], segments: pl.DataFrame) -> Iterator[str]:
    """What to know of the rows behind the figures, given the first model's segments."""
    first, most = pooled[0], max(pooled, key=lambda row: row.fallback_rows)
    if first.out_of_fold and first.fitted_rows:
        fact = f"The constants were fitted out of fold, on {first.fitted_rows:,.0f} rows"
        yield f"{fact}. If the models learnt from more, give those rows as train."
    if first.periods and first.periods < MIN_PERIODS:
        limit = f"the result holds for the {first.periods} scored only, and not for others"
        yield f"With fewer than {MIN_PERIODS} periods, {limit}."
    if skipped := max(row.skipped_rows for row in pooled):
        yield f"Rows not scored: {skipped:,}."
    if fallbacks := most.fallback_rows:
        share = percent(fallbacks / most.rows)
        yield f"Rows of an unseen group, which took a parent's constant: {fallbacks:,} ({share})."
    unjudged = pl.col("no_interval").is_not_null() & pl.col("skill").ne_missing(-math.inf)
    figures = segments.filter(unjudged).select("no_interval", "rows", "baseline_score", "skill")
    no_skill = NoInterval.NO_SKILL
    causes = Counter(why_no_skill(*row) if why == no_skill else why for why, *row in figures.rows())
    yield from (f"Segments not judged, as {cause}: {count:,}." for cause, count in causes.items())
