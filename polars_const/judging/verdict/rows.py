"""Read a report: its intervals at any level, its pooled rows, and the segments that lose."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_const.judging.comparison import COLUMNS
from polars_const.judging.interval import Noise
from polars_const.judging.skill import MIN_UNITS

ROUNDING = 1e-9  # skills that differ by no more than this are equal
_NAMES = "loss", "model", "baseline", "constants"


class Pooled(NamedTuple):
    """The pooled row of one model against one baseline. Its fields are columns `with_interval`."""

    pair: int
    model: str
    loss: str
    baseline: str
    constants: str
    out_of_fold: bool
    rows: int
    clusters: int
    periods: int | None
    baseline_score: float | None
    skill: float | None
    skill_lower: float | None
    skill_upper: float | None
    no_interval: str | None
    constant_skill: float | None
    constant_lower: float | None
    global_skill: float | None
    hindsight_skill: float | None
    fitted_rows: float | None
    predicted_share: float | None
    skipped_rows: int
    fallback_rows: int
    stand_in_rows: int
    infinite_rows: int
    missing_rows: int


def pooled_rows(rows: pl.DataFrame) -> list[Pooled]:
    """Each pooled row of a report `with_interval`."""
    return [Pooled(*row) for row in rows.filter("pooled").select(Pooled._fields).rows()]


def _noise(rows: pl.DataFrame) -> Noise:
    return Noise(*(rows[name].cast(pl.Float64).to_numpy() for name in Noise._fields))


def with_interval(report: pl.DataFrame, confidence: float) -> pl.DataFrame:
    """A report's own columns, without the segments' keys, and with its interval at this level.

    The column `pair` numbers the pooled rows, and gives each segment the number of its own.
    """
    if lacking := [name for name in COLUMNS if name not in report.columns]:
        cause = f"the report has no column {lacking[0]!r}"
        raise ValueError(f"{cause}; make it again with const.report")
    # A report that went through CSV or JSON has lost the types of names, and of empty columns.
    text, rows = [*_NAMES, "no_interval"], pl.DataFrame([report[name] for name in COLUMNS])
    untyped = pl.col(pl.String, pl.Null).exclude(text)
    rows = rows.with_columns(pl.col(text).cast(pl.String), untyped.cast(pl.Float64))
    repeat = pl.col("pooled").cum_sum().over(_NAMES).clip(1)  # where reports were concatenated
    rows = rows.with_columns(pair=pl.struct(*_NAMES, repeat).rank("dense"))
    bounds = _noise(rows).bounds(rows["skill"].to_numpy(), confidence)
    lower, upper = (pl.Series(end, nan_to_null=True) for end in bounds)
    return rows.with_columns(skill_lower=lower, skill_upper=upper)


def losing_segments(rows: pl.DataFrame, confidence: float) -> pl.Series:
    """The places of the segments that lose by more than noise, costliest first.

    The chance of error is split among the segments (Bonferroni). That reaches far into the tails,
    where a skewed loss misleads: a segment that happened to miss its rare, large outcomes shows a
    steady loss and almost no noise. So each has at least the noise per unit of a typical segment.
    """
    judged = ~pl.col("pooled") & (pl.col("clusters") >= MIN_UNITS)
    per_unit = pl.when(judged).then(pl.col("log_se") ** 2 * pl.col("clusters"))
    typical = (per_unit.mean().over("pair") / pl.col("clusters")).sqrt()
    rows = rows.with_columns(judged=judged, log_se=pl.max_horizontal("log_se", typical))
    skill = rows["skill"].to_numpy()
    level = 1 - (1 - confidence) / max(int(rows["judged"].sum()), 1)
    loses = (_noise(rows).bounds(skill, level)[1] < -ROUNDING) | (skill == -np.inf)
    places = (rows["judged"] & pl.Series(loses)).arg_true()
    return places.gather(rows["excess"][places].arg_sort(descending=True, nulls_last=True))
