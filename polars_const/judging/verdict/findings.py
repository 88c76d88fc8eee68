"""A report in sentences: who wins, where it loses, and what to know of the rows behind that."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from polars_const.judging.skill import MIN_PERIODS, NoInterval
from polars_const.judging.verdict.rows import ROUNDING, Pooled
from polars_const.judging.verdict.segments import Segments
from polars_const.judging.verdict.words import counted, percent, segment_name, signed, why_no_skill

MAX_NAMED = 10  # losing segments; `Verdict.losers` has them all
FEW_PERIODS = 12  # with fewer, the interval is several times as wide as that of the rows


def findings_of(matches: Sequence[tuple[Pooled, Segments]], confidence: float) -> Iterator[str]:
    """The sentences on each pooled row and its segments. An indented one belongs to the last."""
    for row, segments in matches:
        yield f"Under {row.loss}, {row.model!r} {_comparison(row, confidence)}."
        if row.missing_rows:
            yield f"  Rows without its prediction: {row.missing_rows:,}."
        if row.stand_in_rows:
            yield f"  Rows where the constant stood in for the rival: {row.stand_in_rows:,}."
        yield from _calibration(row)
        yield from _losers(segments)
        for cause, count in segments.unjudged.items():
            yield f"  Segments not judged, as {cause}: {count:,} of {segments.count:,}."
    pooled = [row for row, _ in matches]
    # Most models share their constants, and each sentence on those is said once.
    on_constants: list[str] = []
    for row, segments in matches:
        on_constants += _fitting(row, pooled)
        on_constants += _unknown_keys(row, segments)
    yield from dict.fromkeys(on_constants)
    yield from _rows(pooled)


def _comparison(row: Pooled, confidence: float) -> str:
    """How a model fares against its baseline, as the rest of a sentence."""
    skill = row.skill
    if skill is None or math.isnan(skill):
        cause = why_no_skill(row.rows, row.baseline_score, skill)
        return f"has no skill figure against {row.baseline}: {cause}"
    if math.isinf(skill):
        return f"loses to {row.baseline}: its loss is infinite on {row.infinite_rows:,} of the rows"
    lower = row.skill_lower
    upper = row.skill_upper
    if lower is None or upper is None:
        sentence = f"has a skill of {skill:+.1%} against {row.baseline}, but {row.no_interval}"
        if row.no_interval == NoInterval.FEW_UNITS:
            sentence += f", and it has {row.clusters}"
        return sentence
    verb = "cannot be told apart from"
    if lower > ROUNDING:
        verb = "beats"
    elif upper < -ROUNDING:
        verb = "loses to"
    digits = _digits_to_tell_apart(lower, upper)
    ends = f"{signed(lower, digits)} to {signed(upper, digits)}"
    interval = f"{100 * confidence:g}% interval {ends}"
    return f"{verb} {row.baseline}: skill {signed(skill, digits)} ({interval})"


def _digits_to_tell_apart(lower: float, upper: float) -> int:
    """How many decimals the percentages of a narrow interval need."""
    points = 100 * (upper - lower)
    if not 100 * ROUNDING < points < 1:
        return 1
    return 1 - math.floor(math.log10(points))


def _calibration(row: Pooled) -> Iterator[str]:
    """The coverage of a set of quantiles, and whether the model runs high or low."""
    coverage = dict(zip(row.coverage_goal or [], row.coverage or [], strict=True))
    if len(coverage) > 1:
        shares = ", ".join(f"{share:.1%} at {percent(goal)}" for goal, share in coverage.items())
        yield f"  Coverage, the share of targets at or below each level: {shares}."
    if row.bias is None:
        return
    sentence = f"  It runs {row.bias} by more than noise"
    if coverage:
        goal = min(coverage, key=lambda level: abs(level - 0.5))
        found = f"{coverage[goal]:.1%} of the targets are at or below its predictions"
        sentence += f": {found}, where {percent(goal)} should be"
    elif row.actual is not None and row.predicted is not None:
        sentence += f": {_means(row.predicted, row.actual)}"
    yield f"{sentence}."


def _means(predicted: float, actual: float) -> str:
    words = f"it predicts {predicted:.4g} on average, against an actual {actual:.4g}"
    if predicted > 0 and actual > 0:
        words += f" ({predicted / actual - 1:+.1%})"
    return words


def _losers(segments: Segments) -> Iterator[str]:
    """Name the costliest of the segments that lose."""
    losers = segments.losers
    if losers.is_empty():
        return
    share = f"{len(losers):,} of {counted(segments.count, 'segment')}"
    yield f"  It loses beyond noise in {share}, costliest first:"
    for row in losers.head(MAX_NAMED).to_dicts():
        yield f"    {segment_name(row)}: {_loss_in_segment(row)}"
    if len(losers) > MAX_NAMED:
        yield f"    and {len(losers) - MAX_NAMED:,} more"


def _loss_in_segment(row: dict[str, Any]) -> str:
    words = f"skill {row['skill']:+.1%}"
    excess = row["excess"]
    if excess is not None:
        style = ",.0f" if 100 <= excess < 1e15 else ".3g"
        words += f", excess loss {excess:{style}}"
    return f"{words} on {row['rows']:,} rows"


def _fitting(row: Pooled, pooled: Sequence[Pooled]) -> Iterator[str]:
    """How the constants behind a pooled row were fitted."""
    if row.out_of_fold and row.fitted_rows:
        yield (
            f"The constants were fitted out of fold, on {row.fitted_rows:,.0f} rows. "
            "If the models learnt from more, give those rows as train."
        )
    if row.window is not None and row.rows:
        is_shared = all(other.window == row.window for other in pooled)
        opening = "Going forward in time" if is_shared else f"Under {row.loss}"
        yield f"{opening}, the constants' median window was {_window(row.window)}."


def _unknown_keys(row: Pooled, segments: Segments) -> Iterator[str]:
    """A warning where a model may beat the constants only because they lack a segment's key."""
    beats_constants = (row.constant_skill or 0) > ROUNDING
    if row.unknown_segments and beats_constants and not segments.follow_time:
        yield (
            f"The baseline does not know {row.unknown_segments}, as segments only split the "
            "report. If a constant for each segment is a fair rival, add the key to by."
        )


def _window(blocks: float) -> str:
    if math.isinf(blocks):
        return "all history"
    return "the latest time step" if blocks == 1 else f"the latest {blocks:,.0f} time steps"


def _rows(pooled: Sequence[Pooled]) -> Iterator[str]:
    """What to know of the rows that were scored."""
    periods = pooled[0].periods
    if periods and periods < MIN_PERIODS:
        yield "Only one period was scored, so the result holds for that period only."
    elif periods and periods < FEW_PERIODS:
        yield f"Only {periods} periods were scored, and the interval allows for that."
    if skipped := max(row.skipped_rows for row in pooled):
        yield f"Rows not scored: {skipped:,}."
    most = max(pooled, key=lambda row: row.fallback_rows)
    if fallbacks := most.fallback_rows:
        share = percent(fallbacks / most.rows)
        which = "of an unseen group, which took a parent's constant"
        if most.is_crossed:
            which = "with a value of a key that the constants were not fitted on"
        yield f"Rows {which}: {fallbacks:,} ({share})."
