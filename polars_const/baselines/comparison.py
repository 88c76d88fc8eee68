"""The rows of a report under one loss: each model against its baseline, pooled and by segment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_const.answers import numeric
from polars_const.baselines.holdout.fitters import fitter_for
from polars_const.baselines.holdout.folds import Forward
from polars_const.baselines.holdout.nested import unblended
from polars_const.baselines.holdout.record import HeldOut
from polars_const.baselines.holdout.scheme import Scheme
from polars_const.baselines.holdout.scoring import scored_as, scored_targets, to_score
from polars_const.baselines.inputs.predictions import Forecast
from polars_const.baselines.inputs.rows import Key, Outcomes, all_of, only, partial_mask
from polars_const.baselines.skill import ScoredRows, skill_of, with_skill
from polars_const.catalogue import Loss
from polars_const.groups.columns import Array, Column, Lazy, looked_up, stored
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import sizes_of

GLOBAL = "the global constant"
COLUMNS = (
    *("pooled", "model", "rows", "weight", "score", "baseline_score", "skill", "skill_se"),
    *("global_skill", "oracle_score", "prior", "skipped_rows", "fallback_rows", "infinite_rows"),
    *("loss", "missing_rows", "clusters", "excess", "baseline"),
)


class Contest(NamedTuple):
    """The models to judge under one loss, and the rival that they must beat, if one is named."""

    loss: Loss
    models: Sequence[Forecast]
    rival: Forecast | None


@dataclass(frozen=True)
class Scope:
    """Which rows of a table are judged, and how they are split.

    Attributes:
        recent: The mask of the rows that are not history.
        scored: The mask of the rows that are scored.
        segments: Each row's segment.
        clusters: Each row's cluster. With no keys, each row stands alone.
    """

    recent: Array | None
    scored: Array | None
    segments: Keys
    clusters: Keys

    @staticmethod
    def of(
        held: HeldOut,
        scheme: Scheme,
        segments: Sequence[Key],
        models: Sequence[Forecast],
        skip: bool,
    ) -> "Scope":
        """The scope of these models, which may `skip` the rows that any of them does not predict.

        Going forward, blocks are history if they have no past or come before the first prediction.
        """
        rows, recent, present = held.rows, None, [model.present(held.rows) for model in models]
        if isinstance(scheme.folds, Forward):
            if not (judged := held.fitted_rows > 0).any() and len(rows.counted):
                time = scheme.folds.time
                raise ValueError(f"no block of {time!r} has earlier rows to fit a constant on")
            if present and all(mask is not None for mask in present):
                judged[: np.argmax(np.any([*map(held.fold_sizes, present)], axis=0))] = False
            recent = partial_mask(stored(looked_up(judged, held.fold)))
        scored = all_of(rows.used, recent, *(present if skip else []))
        return Scope(recent, scored, rows.keys(segments), rows.keys(scheme.clusters))

    def scored_rows(self, loss: Loss, outcomes: Outcomes, segments: Keys) -> ScoredRows:
        """The scored rows, whose outcomes these are, split by some segments of all rows."""
        numbers = scored_as(loss), scored_targets(loss, outcomes), outcomes.w
        return ScoredRows(*numbers, segments.only(self.scored), self.clusters.only(self.scored))


class _Pair(NamedTuple):
    """A model and its baseline: their names in the report, and their floats for the scored rows.

    Attributes:
        missing: The mask of the rows that have a target, but no prediction from the model.
        fallback: For each scored row, whether the baseline there is a parent's constant.
    """

    model_name: str
    baseline_name: str
    model: Column
    baseline: Column
    missing: Array | None
    fallback: Column | None


@dataclass(frozen=True)
class Comparison:
    """A contest on one table. `totals` and `noise` are those of `skill.py`, for each report row.

    Attributes:
        by: The keys of the held-out constants.
    """

    contest: Contest
    held: HeldOut
    scope: Scope
    by: Sequence[Key]

    def table(self) -> pl.DataFrame:
        """The rows of the report."""
        self.held.require_constants(self.scope.scored)
        self.held.require_a_known_key(self.scope.scored)
        totals = self.totals(self._oracle())
        prior = self.held.median_prior(self.held.fold_sizes(self.scope.scored))
        return report_rows(self.contest.loss, totals.hstack(self.noise(totals)), prior)

    def totals(self, oracle: Column) -> pl.DataFrame:
        """For each report row, its keys and names, its counts of rows and its scores.

        `oracle` holds the scored rows' floats under constants that were fitted on those rows.
        """
        scope, tables = self.scope, []
        for pair, (keys, rows) in product(self._pairs, self._splits):
            pooled, totals = not keys.depth, rows.totals(pair.model, pair.baseline)
            none = np.zeros(keys.count, np.int64)
            columns = totals | {
                "pooled": pooled,
                "model": pair.model_name,
                "baseline": pair.baseline_name,
                "global_score": rows.score(self._overall),
                "oracle_score": rows.score(oracle),
                "skipped_rows": _count(keys, scope.recent) - totals["rows"],
                "fallback_rows": none
                if pair.fallback is None
                else _count(rows.segments, pair.fallback),
                "missing_rows": none if pair.missing is None else _count(keys, pair.missing),
            }
            named = (key.clear(1) if pooled else key for key in scope.segments.columns())
            tables.append(pl.DataFrame([*named, *pl.DataFrame(columns)]))
        return pl.concat(tables)

    def noise(self, totals: pl.DataFrame) -> pl.DataFrame:
        """The sums for each row's noise, given totals with the same rows in the same order."""
        tables: list[pl.DataFrame] = []
        for pair, (keys, rows) in product(self._pairs, self._splits):
            own = totals.slice(sum(map(len, tables)), keys.count)
            tables.append(pl.DataFrame(rows.noise(pair.model, pair.baseline, own)))
        return pl.concat(tables)

    @cached_property
    def _outcomes(self) -> Outcomes:
        return self.held.rows.outcomes_of(self.scope.scored)

    @cached_property
    def _splits(self) -> list[tuple[Keys, ScoredRows]]:
        """For the pooled row and then any segments: each row's segment, and the scored rows."""
        scope, pooled = self.scope, self.held.rows.keys([])
        each = [pooled, scope.segments] if scope.segments.depth else [pooled]
        return [(x, scope.scored_rows(self.contest.loss, self._outcomes, x)) for x in each]

    @cached_property
    def _overall(self) -> Column:
        fold = only(self.scope.scored, self.held.fold)
        return to_score(self.contest.loss, self.held.overall, fold, self._outcomes)

    def _oracle(self) -> Column:
        if not len(self._outcomes):
            return np.empty(0)
        fitter, groups = fitter_for(self.contest.loss, self._outcomes), self.held.groups
        group = stored(only(self.scope.scored, groups.codes))
        constants = fitter.constants(unblended(fitter, group, groups.count))
        return to_score(self.contest.loss, constants, group, self._outcomes)

    @cached_property
    def _pairs(self) -> list[_Pair]:
        (loss, models, rival), held, scope = self.contest, self.held, self.scope
        cell = only(scope.scored, held.cell)
        constants = to_score(loss, held.constants, cell, self._outcomes)
        unseen = held.known_keys < held.groups.depth
        fallback: Column | None = looked_up(unseen, cell) if unseen.any() else None
        name = f"the constant per {', '.join(map(str, self.by))}" if self.by else GLOBAL
        name, baseline = (name, constants) if models else (GLOBAL, self._overall)
        if rival:
            name, baseline = f"column {rival.name!r}", self._floats(rival, "baseline", constants)
        if not models:
            return [_Pair("baseline", name, constants, baseline, None, fallback)]
        if rival and fallback is not None:  # only where the constant stands in for the rival
            has = rival.present(held.rows)
            fallback = None if has is None else Lazy(np.greater, fallback, only(scope.scored, has))
        each = ((x, self._floats(x, "pred", baseline), self._missing(x)) for x in models)
        return [_Pair(x.name, name, c, baseline, missing, fallback) for x, c, missing in each]

    def _floats(self, forecast: Forecast, role: str, stand_in: Column) -> Column:
        """A forecast's floats for the scored rows, with those of `stand_in` where it has none."""
        rows, scored = self.held.rows, self.scope.scored
        c = only(scored, rows.table.arrays[forecast.slot])
        if not forecast.loss.definition.on_labels:
            numeric.check(forecast.loss, role, c)
            if self._outcomes.timed:  # times were read as the seconds that they miss by
                c = Lazy(np.subtract, self._outcomes.y, c)
        present = forecast.present(rows)
        return c if present is None else Lazy(np.where, only(scored, present), c, stand_in)

    def _missing(self, model: Forecast) -> Array | None:
        if (present := model.present(self.held.rows)) is None:
            return None
        return all_of(stored(Lazy(np.logical_not, present)), self.held.rows.used, self.scope.recent)


def _count(keys: Keys, mask: Column | None) -> Array:
    """How many rows of a mask each group has."""
    if keys.depth:
        return sizes_of(only(mask, keys.codes), keys.count)
    return np.array([len(keys.codes) if mask is None else np.count_nonzero(stored(mask))])


def report_rows(loss: Loss, sums: pl.DataFrame, prior: float) -> pl.DataFrame:
    """The rows of a report, from the columns of `Comparison.totals` and `Comparison.noise`."""
    scores = pl.col("score", "baseline_score", "oracle_score")
    shown = -scores + 1 if loss.definition.higher_is_better else scores
    table = with_skill(scored_as(loss), sums).with_columns(
        pl.when(pl.col("rows") > 0).then(shown),
        global_skill=skill_of(sums, "score", "global_score"),
        prior=prior,
        loss=pl.lit(str(loss)),
    )
    segments = sums.columns[: sums.columns.index("rows")]
    is_history = pl.col("rows") + pl.col("skipped_rows") == 0
    return table.filter(pl.col("pooled") | ~is_history).select(*segments, *COLUMNS)
