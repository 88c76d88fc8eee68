"""The skill of one prediction over another on the same rows, by segment, and its noise.

There are three steps. `totals` gives each segment's scores. Given those, `noise` gives sums of how
far each unit (a row, or a cluster) moves the skill. Both add up over any split of the units, so
they can be taken on many machines. `with_skill` then makes the figures from them.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from polars_const import rules
from polars_const.answers import numeric
from polars_const.catalogue import Loss
from polars_const.groups.codes import pairs
from polars_const.groups.columns import Array, Column, Lazy, same
from polars_const.groups.grouped import Grouped
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import Scattered, grouped


def is_mean(loss: Loss) -> bool:
    """Whether the score is a mean of row losses, or a root of one. Only then is its noise known."""
    definition = numeric.defined(loss)
    return definition.power < math.inf and not definition.solver.trims


@dataclass(frozen=True)
class ScoredRows:
    """The targets and weights of the rows that are scored, with their segments and clusters.

    The loss is one of numbers, and predictions are floats: see `holdout/scoring.py`. Each result
    has a row for each segment.
    """

    loss: Loss
    y: Array
    w: Array | None
    segments: Keys
    clusters: Keys
    _scores: dict[int, tuple[Column, Array]] = field(default_factory=dict)

    @cached_property
    def _groups(self) -> Grouped:
        groups = grouped(self.segments.codes, self.segments.count, self.y, self.w)
        groups.finite  # noqa: B018  worked out once, for all the predictions
        return groups

    def score(self, c: Column) -> Array:
        """The score of a prediction, which is NaN in a segment with no rows."""
        if id(c) not in self._scores:
            self._scores[id(c)] = c, numeric.score(self.loss, self._groups.having(c=c))
        return self._scores[id(c)][1]

    def totals(self, model: Column, baseline: Column) -> dict[str, Array]:
        """The columns `rows`, `weight`, `score`, `baseline_score` and `infinite_rows`."""
        groups, scores = self._groups, (self.score(model), self.score(baseline))
        row_loss, infinite = numeric.defined(self.loss).row, np.zeros(len(groups))

        def is_infinite(y: Array, *predictions: Array) -> Array:
            each = [np.isinf(row_loss(y, c)) & ~np.isnan(c) | np.isinf(c) for c in predictions]
            return np.asarray(np.any(each, axis=0) & np.isfinite(y), float)

        if not np.isfinite(scores)[:, groups.sizes > 0].all():
            infinite = groups.sum(is_infinite, self.y, model, baseline)
        return {
            "rows": groups.sizes,
            "weight": groups.total,
            "score": scores[0],
            "baseline_score": scores[1],
            "infinite_rows": infinite.astype(np.int64),
        }

    def noise(self, model: Column, baseline: Column, totals: pl.DataFrame) -> dict[str, Array]:
        """The number of `clusters`, or else of rows, and the sum of the `squares` of their moves.

        By the delta method, a unit moves the log of the ratio of two scores by its share of the
        model's loss less its share of the baseline's. `totals` are those of all the rows, of which
        these may be a part.
        """
        groups, definition = self._groups.rescaled(), numeric.defined(self.loss)
        row_loss, p = definition.row, definition.power if is_mean(self.loss) else 1

        def gap(y: Array, a: Array, b: Array, a_score: Array, b_score: Array) -> Array:
            ours, theirs = row_loss(y, a), row_loss(y, b)
            ours /= a_score  # before taking a power, which could overflow
            theirs /= b_score
            return np.asarray(
                np.subtract(ours, theirs, out=ours) if p == 1 else ours**p - theirs**p
            )

        scores = (totals[name].to_numpy() for name in ("score", "baseline_score"))
        divisors = (groups.spread(np.where(score > 0, score, 1)) for score in scores)
        moves = Lazy(gap, self.y, model, baseline, *divisors)
        moves = moves if groups.w is None else Lazy(np.multiply, moves, groups.w)
        with np.errstate(all="ignore"):
            if self.clusters.depth:
                cells, segment = self._cells
                units = np.bincount(segment, minlength=len(groups))
                squares = np.bincount(segment, cells.sum(same, moves) ** 2, len(groups))
            else:
                units, squares = groups.sizes, groups.sum(np.square, moves)
            ours, whole = self._groups.total, totals["weight"].to_numpy()
            part = np.where(ours == whole, 1, ours / whole)
            return {"clusters": units, "squares": squares * (part / groups.total) ** 2}

    @cached_property
    def _cells(self) -> tuple[Scattered, Array]:
        """The rows by pair of a segment and a cluster, and the segment of each pair."""
        segments, clusters = self.segments, self.clusters
        cell, segment, _ = pairs(segments.codes, segments.count, clusters.codes, clusters.count)
        return Scattered(cell, len(segment), self.y), segment


def skill_of(sums: pl.DataFrame, model: str, baseline: str) -> pl.Series:
    """1 - model / baseline, of two columns of scores. It is null in a segment with no rows."""
    skill = rules.skill(sums[model].to_numpy(), sums[baseline].to_numpy())
    return skill.set(sums["rows"] == 0, None)


def with_skill(loss: Loss, sums: pl.DataFrame) -> pl.DataFrame:
    """The columns of `totals` and `noise`, and from them `skill`, `skill_se` and `excess`."""
    p, skill, units = loss.definition.power, pl.col("skill"), pl.col("clusters")
    error = (1 - skill) * (pl.col("squares") * units / (units - 1)).sqrt() / p
    excess = (pl.col("score") ** p - pl.col("baseline_score") ** p) * pl.col("weight")
    return sums.with_columns(skill=skill_of(sums, "score", "baseline_score")).with_columns(
        skill_se=pl.when(is_mean(loss), skill.is_finite(), units > 1).then(error),
        excess=pl.when(is_mean(loss), pl.col("rows") > 0).then(excess),
    )
