"""The skill of one prediction over another on the same rows, by segment, with its interval.

There are three steps. `totals` gives each segment's scores. Given those, `moves` gives sums of how
far each unit moves the skill. Both add up over any split of the rows that keeps clusters whole (and
periods, in their order), as on Spark. `with_skill` makes the figures from them.
"""

import math
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
import polars as pl

from polars_const.baselines.scoring import scored_as, scored_targets
from polars_const.catalogue import Loss
from polars_const.groups.codes import pairs
from polars_const.groups.columns import Array, Column, Lazy, looked_up, same
from polars_const.groups.grouped import Grouped
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import Scattered, grouped
from polars_const.judging.interval import CONFIDENCE, Moves, Noise
from polars_const.per_group import numeric
from polars_const.solvers import rules
from polars_const.support.threads import cached_property
from polars_const.tables.rows import Outcomes

MIN_UNITS = 20  # with fewer rows or clusters, the noise is itself too noisy to support a claim
MIN_BEYOND = 3.7  # with fewer rows expected beyond a quantile, over 2.5% of samples have none
MIN_PERIODS = 6


class NoInterval(StrEnum):
    """Why a skill has no interval, in the words of a report's column `no_interval`."""

    NO_SKILL = "the skill is not finite"
    FEW_UNITS = f"a claim takes {MIN_UNITS} rows or clusters"
    FAR_TAIL = "too few rows are expected beyond the quantile"
    SAME_TARGET = "every scored target is the same"
    NO_MEAN = "the score is no mean of rows"
    ONE_UNIT = "one row, cluster or period holds all the loss"


def is_mean(loss: Loss) -> bool:
    """Whether the score is a mean of row losses, or a root of one. Only then is its noise known."""
    definition = numeric.defined(scored_as(loss))
    return definition.power < math.inf and not definition.solver.trims


@dataclass(frozen=True)
class ScoredRows:
    """The rows that are scored, with each one's segment, cluster and period.

    Predictions are floats: see `holdout/scoring.py`. Each result has a row for each segment.
    """

    loss: Loss
    outcomes: Outcomes
    segments: Keys
    clusters: Keys | None
    periods: Keys | None
    _scores: dict[int, tuple[Column, Array]] = field(default_factory=dict)

    @cached_property
    def _groups(self) -> Grouped:
        y = scored_targets(self.loss, self.outcomes)
        groups = grouped(self.segments.codes, self.segments.count, y, self.outcomes.w)
        groups.finite  # noqa: B018  worked out once, for all the predictions
        return groups

    def score(self, c: Column) -> Array:
        """The score of a prediction, which is NaN in a segment with no rows."""
        if id(c) not in self._scores:
            self._scores[id(c)] = c, numeric.score(scored_as(self.loss), self._groups.having(c=c))
        return self._scores[id(c)][1]

    def sum(self, x: Column) -> Array:
        """The plain sum of a column."""
        return self._groups.sum(same, x)

    @cached_property
    def _target_span(self) -> tuple[Array, Array]:
        """The least and greatest of numbers that stand for the targets in any split of the rows."""
        if labels := self.outcomes.labels:
            hashes = labels.values.hash().cast(pl.Float64).to_numpy()
            return self._groups.extent(looked_up(hashes, labels.codes))
        if self.outcomes.timed and (ticks := self.outcomes.numbers) is not None:
            return self._groups.extent(Lazy(np.float64, ticks))
        return self._groups.span

    def totals(self, model: Column, baseline: Column) -> dict[str, Array]:
        """Each segment's `rows`, `weight`, two scores, `infinite_rows` and span of targets."""
        groups, scores = self._groups, (self.score(model), self.score(baseline))
        row_loss, infinite = numeric.defined(scored_as(self.loss)).row, np.zeros(len(groups))

        def is_infinite(y: Array, *predictions: Array) -> Array:
            each = [np.isinf(row_loss(y, c)) & ~np.isnan(c) | np.isinf(c) for c in predictions]
            return np.asarray(np.any(each, axis=0) & np.isfinite(y), float)

        if not np.isfinite(scores)[:, groups.sizes > 0].all():
            infinite = groups.sum(is_infinite, groups.y, model, baseline)
        return {
            "rows": groups.sizes,
            "weight": groups.total,
            "score": scores[0],
            "baseline_score": scores[1],
            "infinite_rows": infinite.astype(np.int64),
            "least_target": self._target_span[0],
            "greatest_target": self._target_span[1],
        }

    def moves(self, model: Column, baseline: Column, totals: pl.DataFrame) -> dict[str, Array]:
        """The fields of `Moves` by cluster, or else by row; and with `period_` before, by period.

        `totals` are those of all the rows, of which these may be a part.
        """
        groups, definition = self._groups.rescaled(), numeric.defined(scored_as(self.loss))
        power = definition.power if is_mean(self.loss) else 1

        def relative(y: Array, c: Array, score: Array) -> Array:
            losses = definition.row(y, c)
            losses /= score  # before taking a power, which could overflow
            return losses if power == 1 else losses**power

        def weighted(c: Column, score: Array) -> Column:
            losses = Lazy(relative, groups.y, c, groups.spread(np.where(score > 0, score, 1)))
            return losses if groups.w is None else Lazy(np.multiply, losses, groups.w)

        score, baseline_score, whole = totals["score", "baseline_score", "weight"].to_numpy().T
        a, b = weighted(model, score), weighted(baseline, baseline_score)
        with np.errstate(all="ignore"):
            ours = self._groups.total
            scale = np.where(ours == whole, 1, ours / whole) / groups.total

        def by(units: Keys | None) -> dict[str, Array]:
            if units is None:
                return Moves.of(self.segments.codes, a, b, scale, in_order=False)._asdict()
            pair, segment, _ = pairs(self.segments.codes, len(scale), units.codes, units.count)
            ours, theirs = (Scattered(pair, len(segment), x).sum(same, x) for x in (a, b))
            return Moves.of(segment, ours, theirs, scale, in_order=units is self.periods)._asdict()

        periods = by(self.periods) if self.periods else {}
        return by(self.clusters) | {f"period_{name}": x for name, x in periods.items()}


def skill_of(sums: pl.DataFrame, model: str, baseline: str) -> pl.Series:
    """1 - model / baseline, of two columns of scores. It is null in a segment with no rows."""
    skill = rules.skill(sums[model].to_numpy(), sums[baseline].to_numpy())
    return skill.scatter(np.flatnonzero(sums["rows"].to_numpy() == 0), None)


@np.errstate(all="ignore")
def with_skill(loss: Loss, sums: pl.DataFrame, clustered: bool) -> pl.DataFrame:
    """The columns of `totals` and `moves`, and those of a report on the skill and its interval.

    With periods enough, they are the units. The noise of `clustered` rows can then only add to it.
    """
    shown, power = skill_of(sums, "score", "baseline_score"), loss.definition.power
    skill, moves = shown.to_numpy(), Moves(*sums[Moves._fields].to_numpy().T)
    clusters, periods, noise = moves.units, np.full(len(sums), np.nan), Noise.of(moves, power)
    if "period_units" in sums:
        in_time = Moves(*sums[[f"period_{name}" for name in Moves._fields]].to_numpy().T)
        periods, theirs = in_time.units, Noise.of_periods(in_time, power)
        enough = (periods >= MIN_PERIODS) & (skill != 1)  # a perfect model has no moves to follow
        noise = Noise(*np.where(enough, theirs.widened(noise) if clustered else theirs, noise))
        moves = Moves(*np.where(enough, in_time, moves))
    error = (1 - skill) * np.sqrt(moves.gaps * moves.units / (moves.units - 1)) / power
    q = dict(loss.items).get("q", 0.5)
    causes = {
        NoInterval.NO_SKILL: ~np.isfinite(skill),
        NoInterval.FEW_UNITS: clusters < MIN_UNITS,
        NoInterval.FAR_TAIL: sums["rows"].to_numpy() * min(q, 1 - q) < MIN_BEYOND,
        NoInterval.SAME_TARGET: (sums["least_target"] == sums["greatest_target"]).to_numpy(),
        NoInterval.NO_MEAN: np.full(len(sums), not is_mean(loss)),
        NoInterval.ONE_UNIT: np.isnan(noise.log_se),
    }
    first_cause = np.argmax([*causes.values(), np.ones(len(sums), bool)], axis=0)
    noise = Noise(*np.where(first_cause == len(causes), noise, np.nan))
    lower, upper = noise.bounds(skill, CONFIDENCE)
    figures = {"skill_lower": lower, "skill_upper": upper, "periods": periods} | noise._asdict()
    figures["skill_se"] = np.where(np.isfinite(error) & is_mean(loss), error, np.nan)
    excess = (pl.col("score") ** power - pl.col("baseline_score") ** power) * pl.col("weight")
    return sums.with_columns(
        *(pl.Series(name, x, nan_to_null=True) for name, x in figures.items()),
        skill=shown,
        clusters=clusters.astype(np.int64),
        excess=pl.when(is_mean(loss), pl.col("rows") > 0).then(excess),
        no_interval=pl.Series([*map(str, causes), None]).gather(first_cause),
    ).cast({"periods": pl.Int64})
