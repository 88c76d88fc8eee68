"""Score predictions on the same rows, per segment, and say how far a skill could be off by chance.

By the delta method, a row moves the log of mean(a) / mean(b) by its share of the weight times
a / mean(a) - b / mean(b). These moves add up to 0, and the sum of their squares is the variance.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_const import rules
from polars_const.catalogue import Loss
from polars_const.groups.codes import pairs
from polars_const.groups.columns import Array, Column, Lazy
from polars_const.groups.grouped import Grouped
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import Scattered, grouped
from polars_const.solvers import numeric


class Scored(NamedTuple):
    """A prediction for each row, and its score in each segment."""

    c: Column
    score: Array


@dataclass(frozen=True)
class Comparison:
    """The scored rows under a loss of numbers, with their segments and maybe their clusters."""

    loss: Loss
    y: Array
    w: Array | None
    segment: Column
    count: int
    clusters: Keys | None

    @cached_property
    def groups(self) -> Grouped:
        return grouped(self.segment, self.count, self.y, self.w)

    def scored(self, c: Column) -> Scored:
        self.groups.finite  # noqa: B018  worked out once, for all the predictions
        return Scored(c, numeric.score(self.loss, self.groups.having(c=c)))

    def skill(self, model: Scored, baseline: Scored) -> pl.Series:
        return self.if_any(rules.skill(model.score, baseline.score))

    def if_any(self, values: Array | pl.Series) -> pl.Series:
        """Null for a segment with no rows."""
        return pl.Series(values).set(pl.Series(self.groups.sizes == 0), None)

    @property
    def is_mean(self) -> bool:
        """Whether the score is a mean of row losses, or a root of one."""
        definition = numeric.defined(self.loss)
        return definition.power < math.inf and not definition.solver.trims

    @cached_property
    def units(self) -> Array:
        """How many clusters each segment has, or else rows."""
        return (
            self.groups.sizes
            if self._cells is None
            else np.bincount(self._cells[1], minlength=self.count)
        )

    @cached_property
    def _cells(self) -> tuple[Scattered, Array] | None:
        """The rows by segment and cluster, and the segment of each such cell."""
        if self.clusters is None:
            return None
        cell, segment, _ = pairs(self.segment, self.count, self.clusters.codes, self.clusters.count)
        return Scattered(cell, len(segment), self.y), segment

    def error(self, model: Scored, baseline: Scored) -> pl.Series:
        """The standard error of the skill."""
        skill = self.skill(model, baseline).to_numpy()
        known = np.isfinite(skill) & (self.units > 1) & self.is_mean
        if not known.any():
            return pl.Series(dtype=pl.Float64).clear(self.count)
        definition = numeric.defined(self.loss)
        row, p = definition.row, definition.power

        def gap(y: Array, a: Array, b: Array, a_score: Array, b_score: Array) -> Any:
            # Dividing before taking a power avoids overflow.
            ours, theirs = row(y, a), row(y, b)
            ours /= a_score
            theirs /= b_score
            return np.subtract(ours, theirs, out=ours) if p == 1 else ours**p - theirs**p

        with np.errstate(all="ignore"):
            groups = self.groups.rescaled()
            scores = (groups.spread(np.where(x.score > 0, x.score, 1)) for x in (model, baseline))
            moves = Lazy(gap, self.y, model.c, baseline.c, *scores)
            moves = moves if groups.w is None else Lazy(np.multiply, moves, groups.w)
            if self._cells is None:
                squares = groups.sum(np.square, moves)
            else:
                cells, segment = self._cells
                squares = np.bincount(segment, cells.sum(np.asarray, moves) ** 2, self.count)
            error = (
                (1 - skill) * np.sqrt(squares * self.units / (self.units - 1)) / groups.total / p
            )
        return pl.Series(error).set(pl.Series(~known), None)

    def excess(self, model: Scored, baseline: Scored) -> pl.Series:
        """The model's total loss minus the baseline's."""
        if not self.is_mean:
            return pl.Series(dtype=pl.Float64).clear(self.count)
        p = numeric.defined(self.loss).power
        with np.errstate(all="ignore"):
            return self.if_any((model.score**p - baseline.score**p) * self.groups.total)

    def infinite_rows(self, model: Scored, baseline: Scored) -> Array:
        if np.isfinite(model.score + baseline.score)[self.groups.sizes > 0].all():
            return np.zeros(self.count, np.int64)
        row = numeric.defined(self.loss).row

        def infinite(y: Array, *predictions: Array) -> Array:
            each = [np.isinf(row(y, c)) & ~np.isnan(c) | np.isinf(c) for c in predictions]
            return np.asarray(np.any(each, axis=0) & np.isfinite(y), float)

        with np.errstate(all="ignore"):
            return self.groups.sum(infinite, self.y, model.c, baseline.c).astype(np.int64)
