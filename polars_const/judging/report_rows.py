"""The columns of a report, from the sums of the two passes over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_const import catalogue
from polars_const.groups.columns import Array
from polars_const.judging.calibration import quantile_level
from polars_const.judging.contests import Contest
from polars_const.judging.interval import BySegment
from polars_const.judging.scored import Duel, Movement, is_mean
from polars_const.judging.setting import GLOBAL, Setting
from polars_const.judging.skill import Skill, skill_of
from polars_const.judging.sums import Block, Spread, Totals

# The columns of a report, which follow the keys of its segments. A new one goes at the end.
COLUMNS: dict[str, type[pl.DataType]] = {
    "pooled": pl.Boolean,
    "model": pl.String,
    "rows": pl.Int64,
    "weight": pl.Float64,
    "score": pl.Float64,
    "baseline_score": pl.Float64,
    "skill": pl.Float64,
    "skill_se": pl.Float64,
    "global_skill": pl.Float64,
    "oracle_score": pl.Float64,
    "prior": pl.Float64,
    "skipped_rows": pl.Int64,
    "fallback_rows": pl.Int64,
    "infinite_rows": pl.Int64,
    "loss": pl.String,
    "missing_rows": pl.Int64,
    "clusters": pl.Int64,
    "excess": pl.Float64,
    "baseline": pl.String,
    "skill_lower": pl.Float64,
    "skill_upper": pl.Float64,
    "constant_skill": pl.Float64,
    "fitted_rows": pl.Float64,
    "predicted_share": pl.Float64,
    "periods": pl.Int64,
    "constants": pl.String,
    "out_of_fold": pl.Boolean,
    "constant_lower": pl.Float64,
    "hindsight_skill": pl.Float64,
    "stand_in_rows": pl.Int64,
    "no_interval": pl.String,
    "log_se": pl.Float64,
    "degrees": pl.Float64,
    "skew": pl.Float64,
    "actual": pl.Float64,
    "predicted": pl.Float64,
    "coverage": pl.Float64,  # for a set of quantiles, a list of these
    "window": pl.Float64,
    "bias": pl.String,
    "fixed_prediction": pl.Boolean,
    "hurdle": pl.String,
    "hurdle_skill": pl.Float64,
    "hurdle_lower": pl.Float64,
    "hurdle_hindsight": pl.Float64,
    "hurdle_log_se": pl.Float64,
    "hurdle_degrees": pl.Float64,
    "hurdle_skew": pl.Float64,
    "unknown_segments": pl.String,
    "ruled_out": pl.String,
    "coverage_goal": pl.Float64,  # a list where `coverage` is one
    "ignores_exposure": pl.Boolean,
}

# Columns by name. In an array NaN stands for null, while a series keeps both. A single value is
# that of every row, and a column that is left out is null.
Figures: TypeAlias = dict[str, pl.Series | Array | str | float | bool | None]


@dataclass(frozen=True, kw_only=True)
class Heading:
    """What all the rows of a report under one loss have in common."""

    contest: Contest
    setting: Setting
    prior: float
    window: float | None
    target_is_time: bool
    has_weight_or_offset: bool

    @property
    def ignores_exposure(self) -> bool:
        """Whether the loss is one for counts or claims, and yet every row has the same exposure."""
        is_for_counts = self.contest.losses[0].name in ("poisson", "tweedie")
        return is_for_counts and not self.has_weight_or_offset


@np.errstate(all="ignore")
def report_rows(
    heading: Heading, block: Block, *, keys: Sequence[pl.Series], totals: Totals, spread: Spread
) -> pl.DataFrame:
    """A block of a report. `keys` has a column for each key of its segments."""
    skill = _skill(heading, totals, totals.against_baseline(), spread.against_baseline)
    against_constants = skill
    if spread.against_constants:
        duel = totals.against_constants()
        against_constants = _skill(heading, totals, duel, spread.against_constants)

    figures = _names(heading, block)
    figures |= _counts(totals, spread.against_baseline)
    figures |= _scores(heading, totals)
    figures |= _main_skill(skill)
    figures |= _other_skills(heading, block, totals)
    figures |= _calibration(heading, totals, spread)
    if block.match.model:
        figures["constant_lower"] = against_constants.interval.lower
    if block.pooled:
        against_hurdle = against_constants
        if spread.against_global:
            against_hurdle = _skill(heading, totals, totals.against_global(), spread.against_global)
        figures |= _hurdle(heading, block, totals=totals, skill=against_hurdle)
        figures["bias"] = _bias(heading, spread) if skill.no_interval == [None] else None

    height = len(totals.sample.rows)
    columns = [_column(name, figures.get(name), height) for name in COLUMNS]
    table = pl.DataFrame([*keys, *columns])
    if block.pooled:
        return table
    is_history = totals.sample.rows + totals.counts.skipped_rows == 0
    return table.filter(~is_history)


def _column(name: str, figure: object, height: int) -> pl.Series:
    dtype = COLUMNS[name]
    if isinstance(figure, pl.Series):
        return figure.alias(name)
    if isinstance(figure, np.ndarray):
        column = pl.Series(name, figure, nan_to_null=True)
        return column if column.dtype == dtype else column.cast(dtype)
    single = pl.Series(name, [figure], dtype)
    return single if height == 1 else single.new_from_index(0, height)


def _skill(heading: Heading, totals: Totals, duel: Duel, movement: Movement) -> Skill:
    return Skill.of(heading.contest.losses, totals.sample, duel, movement)


def _names(heading: Heading, block: Block) -> Figures:
    """What was judged, against what, and how."""
    setting = heading.setting
    model = block.match.model
    baseline = setting.constants_name if model else GLOBAL
    if block.match.rival:
        baseline = block.match.rival.given.title
    return {
        "pooled": block.pooled,
        "model": model.given.name if model else "baseline",
        "loss": heading.contest.loss_name,
        "baseline": baseline,
        "constants": setting.constants_name,
        "out_of_fold": setting.out_of_fold,
        "prior": None if np.isnan(heading.prior) else heading.prior,
        "window": heading.window,
        "unknown_segments": setting.unknown_segments,
        "ignores_exposure": heading.ignores_exposure,
    }


def _counts(totals: Totals, movement: Movement) -> Figures:
    counts = totals.counts
    return {
        "rows": totals.sample.rows,
        "weight": pl.Series(totals.sample.weight),
        "clusters": movement.clusters.units,
        "periods": movement.periods.units if movement.periods else None,
        "skipped_rows": counts.skipped_rows,
        "fallback_rows": counts.fallback_rows,
        "infinite_rows": counts.infinite_rows,
        "missing_rows": counts.missing_rows,
        "stand_in_rows": counts.stand_in_rows,
        "fitted_rows": counts.fitted_total / totals.sample.rows,
        "predicted_share": counts.predicted_rows / counts.rows_with_target,
    }


def _scores(heading: Heading, totals: Totals) -> Figures:
    loss = heading.contest.losses[0]
    scores = totals.scores
    figures: Figures = {
        "score": _where_scored(totals, catalogue.flipped(loss, scores.score)),
        "baseline_score": _where_scored(totals, catalogue.flipped(loss, scores.baseline_score)),
        "oracle_score": _where_scored(totals, catalogue.flipped(loss, scores.oracle_score)),
    }
    if is_mean(loss):
        power = loss.definition.power
        excess_per_weight = scores.score**power - scores.baseline_score**power
        figures["excess"] = _where_scored(totals, excess_per_weight * totals.sample.weight)
    return figures


def _where_scored(totals: Totals, values: BySegment) -> pl.Series:
    """A column that is null in the segments with no rows, and keeps any NaN in the others."""
    column = pl.Series(values)
    is_empty = totals.sample.rows == 0
    return column.scatter(np.flatnonzero(is_empty), None) if is_empty.any() else column


def _main_skill(skill: Skill) -> Figures:
    return {
        "skill": skill.value,
        "skill_se": skill.standard_error,
        "skill_lower": skill.interval.lower,
        "skill_upper": skill.interval.upper,
        "no_interval": pl.Series(skill.no_interval, dtype=pl.String),
        "log_se": skill.noise.log_se,
        "degrees": skill.noise.degrees,
        "skew": skill.noise.skew,
    }


def _other_skills(heading: Heading, block: Block, totals: Totals) -> Figures:
    """The skills against the constants, whatever the rival."""
    scores = totals.scores
    figures: Figures = {
        "constant_skill": skill_of(totals.sample, scores.plain_score, scores.constant_score),
        "global_skill": skill_of(totals.sample, scores.plain_score, scores.global_score),
    }
    if heading.setting.out_of_fold:
        held_out = scores.constant_score if block.match.model else scores.global_score
        figures["hindsight_skill"] = skill_of(totals.sample, scores.hindsight_score, held_out)
    return figures


def _hurdle(heading: Heading, block: Block, *, totals: Totals, skill: Skill) -> Figures:
    """What the gate needs of a pooled row, given its skill against the better kind of constant."""
    scores = totals.scores
    counts = totals.counts
    is_global = totals.hurdle_is_global(block)
    figures: Figures = {
        "hurdle": GLOBAL if is_global else heading.setting.constants_name,
        "hurdle_skill": skill.value,
        "hurdle_lower": skill.interval.lower,
        "hurdle_log_se": skill.noise.log_se,
        "hurdle_degrees": skill.noise.degrees,
        "hurdle_skew": skill.noise.skew,
        "fixed_prediction": counts.least_prediction == counts.greatest_prediction,
        "ruled_out": totals.ruled_out,
    }
    if heading.setting.out_of_fold:
        held_out = scores.global_score if is_global else scores.constant_score
        figures["hurdle_hindsight"] = skill_of(totals.sample, scores.hindsight_score, held_out)
    return figures


def _calibration(heading: Heading, totals: Totals, spread: Spread) -> Figures:
    """The means of the target and of the model, and the coverage of each quantile."""
    figures: Figures = {}
    if not spread.calibrations:
        return figures
    if not heading.target_is_time:
        middle = spread.calibrations[_middle_level(heading.contest)]
        figures["actual"] = _where_scored(totals, middle.actual)
        figures["predicted"] = _where_scored(totals, middle.predicted)
    losses = heading.contest.losses
    if all(quantile_level(loss) is None for loss in losses):
        return figures
    # Rounding can take a sum of shares just past 1.
    shares = [np.minimum(level.covered, 1) for level in spread.calibrations]
    goals = [np.full(len(shares[0]), loss.params.get("q", 0.5)) for loss in losses]
    figures["coverage"] = _by_level(totals, shares)
    figures["coverage_goal"] = _by_level(totals, goals)
    return figures


def _by_level(totals: Totals, values: Sequence[BySegment]) -> pl.Series:
    """A column of one level's values, or for a set of quantiles a column of lists."""
    columns = [_where_scored(totals, level) for level in values]
    return pl.select(pl.concat_list(columns)).to_series() if len(columns) > 1 else columns[0]


def _bias(heading: Heading, spread: Spread) -> str | None:
    if not spread.calibrations:
        return None
    middle = _middle_level(heading.contest)
    clusters = spread.against_baseline.clusters.units
    bias = spread.calibrations[middle].bias(heading.contest.losses[middle], clusters)
    return bias.value if bias else None


def _middle_level(contest: Contest) -> int:
    """The place of the level that stands for a set of quantiles: the one nearest to the median."""
    distances = [abs(loss.params.get("q", 0.5) - 0.5) for loss in contest.losses]
    return int(np.argmin(distances))


def segments_follow_time(report: pl.DataFrame) -> bool:
    """Whether the segments of a forward report are stretches of its time, one after another."""
    periods = report["periods"]
    is_pooled = report["pooled"]
    if periods.has_nulls() or is_pooled.all():
        return False
    in_all = periods.filter(is_pooled)
    in_segments = periods.filter(~is_pooled)
    boundaries = len(in_segments) - len(in_all)  # at each, two neighbours may share a period
    return bool((in_all > 1).any() and in_segments.sum() <= in_all.sum() + boundaries)
