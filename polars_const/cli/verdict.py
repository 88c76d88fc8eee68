"""What a report or a cross-check shows, in plain words."""

import math
from collections import Counter
from typing import Any

import polars as pl

from polars_const.cli.output import as_text


def brief(report: pl.DataFrame) -> pl.DataFrame:
    """The columns of a report that fit on a screen."""
    keys = report.get_columns()[: report.columns.index("pooled")]
    segments = [
        pl.when("pooled").then(pl.lit("(all)")).otherwise(as_text(k)).alias(k.name) for k in keys
    ]
    return report.select(
        *segments, "model", "rows", "score", "baseline_score", "skill", "skill_se", "global_skill"
    )


def summary(report: pl.DataFrame, by: list[str], has_models: bool) -> list[str]:
    """A sentence per model, then what a reader should know of the rows behind the figures."""
    overall = "the global constant"
    grouped = f"the constant per {', '.join(by)}" if by else overall
    pooled = report.filter("pooled").to_dicts()
    if has_models:
        lines = [sentence(row, f"Model {row['model']!r}", grouped) for row in pooled]
    else:
        lines = [sentence(pooled[0], "T" + grouped[1:], overall)]
    undefined = report.filter(pl.col("skill").is_null(), pooled=False, model=pooled[0]["model"])
    counts = {
        "Rows skipped for a null or a weight of zero": pooled[0]["skipped_rows"],
        "Rows of an unseen group, which took its parent's constant": pooled[0]["fallback_rows"],
        **Counter(f"Segments with no skill, as {why_null(row)}" for row in undefined.to_dicts()),
    }
    return lines + [f"{label}: {count:,}." for label, count in counts.items() if count]


def sentence(row: dict[str, Any], model: str, baseline: str) -> str:
    """Whether `model` beats `baseline` by more than the noise, or why its skill is missing."""
    skill, error = row["skill"], row["skill_se"]
    if skill is None:
        return f"{model} has no skill figure: {why_null(row)}."
    if math.isnan(skill):
        return f"{model} has no skill figure: a target or a prediction is NaN or infinite."
    if math.isinf(skill):
        rows = row["infinite_rows"]
        return f"{model} is worse than {baseline}: its loss is infinite on {rows:,} of the rows."
    if error is None or not math.isfinite(error):
        return (
            f"{model} has a skill of {skill:+.1%} against {baseline}, but the noise is unknown: "
            "that takes a score that is a mean of rows, and two or more rows or clusters."
        )
    margin = 1.96 * error
    digits = min(6, max(1, -math.floor(math.log10(100 * margin)))) if margin else 1
    figures = f"skill {skill:+.{digits}%} +/- {margin:.{digits}%} at 95% confidence"
    if abs(skill) <= margin:
        return f"{model} does not differ from {baseline} by more than the noise: {figures}."
    verb = "beats" if skill > 0 else "is worse than"
    return f"{model} {verb} {baseline} by more than the noise: {figures}."


def why_null(row: dict[str, Any]) -> str:
    """The reason for a null skill."""
    if not row["rows"]:
        return "every row has a null or a weight of zero"
    if math.isinf(row["baseline_score"]):
        return "the baseline's loss is infinite, as it rules out something that happened"
    return "the baseline makes no error"


def below(report: pl.DataFrame, least: float) -> list[str]:
    """The models whose pooled skill is under `least`, or is null or NaN."""
    pooled = report.filter("pooled").select("model", "skill").rows()
    return [repr(model) for model, skill in pooled if skill is None or not skill >= least]


def agreement(checks: pl.DataFrame) -> str:
    """How many checks passed, and how many of them had the reference's answer."""
    passed, kinds = checks["ok"].sum(), Counter(checks["checked"])
    depth = ", ".join(f"{kind}: {count:,}" for kind, count in kinds.items())
    return f"{passed:,} of {len(checks):,} checks agree ({depth or 'the file has no rows'})."
