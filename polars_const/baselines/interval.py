"""How far a report's skills could be off, and which of its segments lose by more than that."""

from statistics import NormalDist

import polars as pl

from polars_const import catalogue
from polars_const.frames import pick

# Below this many rows or clusters, a standard error is itself too noisy to support a claim.
MIN_CLUSTERS = 20
CONFIDENCE = 0.95


def student(tail: float, degrees: pl.Expr) -> pl.Expr:
    """The value that Student's t exceeds with probability `tail`, from 19 degrees of freedom up.

    This is the Cornish-Fisher expansion about the normal, to five terms.

    >>> round(pl.select(student(0.025, pl.lit(19))).item(), 4)
    2.093
    """
    z = -NormalDist().inv_cdf(tail)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
        (27 * z**11 + 339 * z**9 + 930 * z**7 - 1782 * z**5 - 765 * z**3 + 17955 * z) / 368640,
    )
    inverse = 1 / degrees.cast(pl.Float64)
    return sum((term * inverse**power for power, term in enumerate(terms, 1)), pl.lit(z))


def margin(confidence: float = CONFIDENCE) -> pl.Expr:
    """Half the width of a report row's interval, or null where there is none to trust."""
    error, clusters = pl.col("skill_se"), pl.col("clusters")
    known = (clusters >= MIN_CLUSTERS) & error.is_finite()
    return pl.when(known).then(student((1 - confidence) / 2, clusters - 1) * error)


def loses(report: pl.DataFrame, confidence: float = CONFIDENCE) -> pl.Series:
    """Whether each row is a segment that loses by more than noise, with all of them in view.

    The chance of error is split among the segments (Bonferroni). That reaches far into the tails,
    where a skewed loss misleads: a segment that happened to miss its rare, large outcomes shows a
    steady loss and almost no noise. So each segment has at least the noise of a typical one, in
    proportion to its score. One that looks very quiet is held to the typical absolute noise too.
    """
    needed = ("pooled", "loss", "model", "skill", "skill_se", "baseline_score", "clusters")
    rows = pick(report, {name: name for name in needed}).collect()
    skill, clusters = pl.col("skill"), pl.col("clusters")
    counts = ~pl.col("pooled") & (clusters >= MIN_CLUSTERS)
    # Accuracy is shown as a share of hits, but its skill is that of the misses.
    shown = pl.col("baseline_score")
    flipped = [str(loss) for loss in catalogue.examples() if loss.definition.higher_is_better]
    scale = pl.when(pl.col("loss").is_in(flipped)).then(1 - shown).otherwise(shown)
    spread = pl.when(counts & skill.is_finite() & (skill < 1)).then(
        pl.col("skill_se").fill_nan(None) * clusters.sqrt()
    )
    rows = rows.with_columns(relative=spread / (1 - skill), absolute=spread * scale)
    relative, same_model = pl.col("relative"), ("loss", "model")
    rows = rows.with_columns(typical=(relative**2).mean().sqrt().over(same_model))
    is_quiet = relative < pl.col("typical") / 2
    loud = pl.when(~is_quiet).then("absolute").median().over(same_model)
    noise = pl.max_horizontal(
        spread, pl.col("typical") * (1 - skill), pl.when(is_quiet).then(loud / scale)
    )
    looked = max(1, rows.select(counts.sum()).item())
    limit = student((1 - confidence) / 2 / looked, clusters - 1) * noise / clusters.sqrt()
    lost = (spread.is_not_null() & (-skill > limit)) | (skill == float("-inf"))
    return rows.select((counts & lost).fill_null(False)).to_series()
