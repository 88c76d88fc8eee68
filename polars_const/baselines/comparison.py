"""The rows of a report, for one loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_const.baselines.holdout.fitters import scoring
from polars_const.baselines.holdout.record import Constants
from polars_const.baselines.inputs.predictions import Entry
from polars_const.baselines.inputs.rows import Rows, all_of, only
from polars_const.baselines.skill import Comparison, Scored
from polars_const.catalogue import Loss
from polars_const.groups.columns import Array, Column, Lazy, pieces, stored
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import sizes_of
from polars_const.groups.threads import in_threads
from polars_const.solvers import numeric

GLOBAL = "the global constant"


class Contest(NamedTuple):
    """The models to judge under one loss, and the column that they must beat, if one is named."""

    loss: Loss
    models: Sequence[Entry]
    rival: Entry | None


@dataclass(frozen=True)
class Scope:
    """The rows, those that are not history, and those that are scored. None is all of them."""

    rows: Rows
    recent: Array | None
    scored: Array | None
    segments: Keys
    clusters: Keys


class _Model(NamedTuple):
    name: str
    c: Column
    missing: Array | None  # among all rows, those with a target but no prediction


def lines(contest: Contest, constants: Constants, scope: Scope, described: str) -> pl.DataFrame:
    """For each model, the pooled row and then the segments. `described` names the constants."""
    loss, y = scoring(contest.loss, constants.outcomes)
    grouped, overall, oracle = constants.grouped, constants.overall, constants.oracle()
    baseline, fallback = grouped, constants.fallback
    if contest.rival:
        baseline = _predictions(contest.rival, "baseline", scope, constants, grouped)
        described = f"column {contest.rival.name!r}"
        if contest.models and fallback is not None:  # only where the constant stands in
            present = contest.rival.mask(scope.rows)
            fallback = (
                None if present is None else Lazy(np.greater, fallback, only(scope.scored, present))
            )
    elif not contest.models:
        baseline, described = overall, GLOBAL
    models = [
        _Model(x.name, _predictions(x, "pred", scope, constants, baseline), _missing(x, scope))
        for x in contest.models
    ] or [_Model("baseline", grouped, None)]

    clusters = scope.clusters.only(scope.scored) if scope.clusters.depth else None
    blocks: list[list[pl.DataFrame]] = [[] for _ in models]
    pooled, named = Keys.of([], scope.rows.height), scope.segments.columns()
    flipped = contest.loss.definition.higher_is_better
    for keys in (pooled, scope.segments) if scope.segments.depth else (pooled,):
        among = keys.only(scope.scored)
        comparison = Comparison(loss, y, constants.outcomes.w, among.codes, keys.count, clusters)
        base = comparison.scored(baseline)
        world = base if overall is baseline else comparison.scored(overall)
        best, groups = comparison.scored(oracle), comparison.groups
        in_scope = _count(keys, scope.recent)
        none = np.zeros_like(in_scope)
        fell_back = none if fallback is None else _count(among, fallback)
        shown_keys = [key.clear(1) for key in named] if keys is pooled else named
        for model, block in zip(models, blocks, strict=True):
            own = comparison.scored(model.c)
            columns = {
                "pooled": keys is pooled,
                "model": model.name,
                "rows": groups.sizes,
                "weight": groups.total,
                "score": _shown(comparison, own, flipped),
                "baseline_score": _shown(comparison, base, flipped),
                "skill": comparison.skill(own, base),
                "skill_se": comparison.error(own, base),
                "global_skill": comparison.skill(own, world),
                "oracle_score": _shown(comparison, best, flipped),
                "prior": constants.prior,
                "skipped_rows": in_scope - groups.sizes,
                "fallback_rows": fell_back,
                "infinite_rows": comparison.infinite_rows(own, base),
                "loss": str(contest.loss),
                "missing_rows": none if model.missing is None else _count(keys, model.missing),
                "clusters": comparison.units,
                "excess": comparison.excess(own, base),
                "baseline": described,
            }
            table = pl.DataFrame([*shown_keys, *pl.DataFrame(columns)])
            block.append(table if keys is pooled else table.filter(in_scope > 0))
    return pl.concat(table for block in blocks for table in block)


def _shown(comparison: Comparison, scored: Scored, flipped: bool) -> pl.Series:
    """Accuracy is compared by its complement, and shown as itself."""
    return comparison.if_any(1 - scored.score if flipped else scored.score)


def _predictions(
    entry: Entry, role: str, scope: Scope, constants: Constants, stand_in: Column
) -> Column:
    """Of the scored rows, with those of `stand_in` where there is none."""
    c, rows = only(scope.scored, scope.rows.table.arrays[entry.slot]), constants.outcomes
    if not entry.loss.definition.on_labels:
        numeric.check(entry.loss, role, c)
        c = Lazy(np.subtract, rows.y, c) if rows.timed else c  # times are kept as residuals
    present = entry.mask(scope.rows)
    return c if present is None else Lazy(np.where, only(scope.scored, present), c, stand_in)


def _missing(entry: Entry, scope: Scope) -> Array | None:
    present = entry.mask(scope.rows)
    if present is None:
        return None
    return all_of(stored(Lazy(np.logical_not, present)), scope.rows.used, scope.recent)


def _count(keys: Keys, mask: Column | None) -> Array:
    """How many rows of a mask each group has."""
    if keys.depth:
        return sizes_of(only(mask, keys.codes), keys.count)
    if mask is None:
        return np.array([len(keys.codes)])
    return np.array([sum(in_threads(lambda x: np.count_nonzero(mask[x]), pieces(0, len(mask))))])
