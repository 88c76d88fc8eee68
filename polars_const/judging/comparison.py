"""The rows of a report under one loss: each model against each baseline, pooled and by segment."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_const import catalogue
from polars_const.baselines.nested.fitters import fitter_for
from polars_const.baselines.nested.hierarchy import unblended
from polars_const.baselines.scoring import to_score
from polars_const.catalogue import Loss
from polars_const.groups.codes import encode
from polars_const.groups.columns import Array, Column, Lazy, looked_up, stored
from polars_const.groups.keys import Coded, Keys
from polars_const.groups.scattered import Scattered, sizes_of
from polars_const.judging.interval import Noise
from polars_const.judging.predictions import Forecast
from polars_const.judging.scope import Scope
from polars_const.judging.skill import ScoredRows, skill_of, with_skill
from polars_const.per_group import numeric
from polars_const.support.threads import cached_property
from polars_const.tables.rows import all_of, only

GLOBAL, NESTED, CROSSED = "the global constant", "the constant per", "the crossed constant per"
COLUMNS = (
    *("pooled", "model", "rows", "weight", "score", "baseline_score", "skill", "skill_se"),
    *("global_skill", "oracle_score", "prior", "skipped_rows", "fallback_rows", "infinite_rows"),
    *("loss", "missing_rows", "clusters", "excess", "baseline", "skill_lower", "skill_upper"),
    *("constant_skill", "fitted_rows", "predicted_share", "periods", "constants", "out_of_fold"),
    *("constant_lower", "hindsight_skill", "stand_in_rows", "no_interval", *Noise._fields),
)


class Setting(NamedTuple):
    """What the rows of a report say of how it was made.

    Attributes:
        constants: The name of the held-out constants, such as "the constant per shop".
        out_of_fold: Whether they were fitted on other folds of the same rows, in no order of time.
        clustered: Whether a `cluster` was named.
    """

    constants: str
    out_of_fold: bool
    clustered: bool


class _Pair(NamedTuple):
    """A model and a baseline: their names in the report, and their floats for the scored rows.

    Attributes:
        missing: Whether each of all rows has a target, but no prediction from the model.
        rival: The baseline, if it is a column and not the constants.
    """

    model_name: str
    baseline_name: str
    model: Column
    baseline: Column
    missing: Array | None
    rival: Forecast | None


@dataclass(frozen=True)
class Comparison:
    """Models and rivals under one loss. `totals` and `moves` are those of `skill.py`.

    Attributes:
        segments: The segment of each of all rows.
    """

    scope: Scope
    models: Sequence[Forecast]
    rivals: Sequence[Forecast]
    segments: Keys
    setting: Setting

    def table(self) -> pl.DataFrame:
        """The rows of the report."""
        held, scored = self.scope.held, self.scope.scored
        held.require_constants(scored)
        held.require_known_keys(scored)
        totals = self.totals(self.in_sample(held.groups))
        prior = held.median_prior(self.scope.fold_sizes)
        return report_rows(held.loss, totals.hstack(self.moves(totals)), prior, self.setting)

    def totals(self, oracle: Column) -> pl.DataFrame:
        """For each row of the report: its segment's keys, its names, counts of rows and scores.

        `oracle` holds the scored rows' floats under constants that were fitted on those rows.
        """
        scope, held, tables = self.scope, self.scope.held, []
        unseen = held.constants.is_fallback
        fallback = (
            looked_up(unseen, only(scope.scored, held.constants.cell)) if unseen.any() else None
        )
        out_of_fold = self.setting.out_of_fold
        hindsight = self.in_sample(held.rows.keys([])) if out_of_fold else self._overall
        fitted_rows = looked_up(held.folds.fitted_rows, only(scope.scored, held.folds.of_row))
        for pair, (keys, rows) in product(self._pairs, self._splits):
            pooled, totals = not keys.depth, rows.totals(pair.model, pair.baseline)
            missing = _count(keys, pair.missing, all_rows=False)
            gaps = pair.rival and self._missing(pair.rival, scope.scored)
            fitted = (
                [scope.fold_sizes @ held.folds.fitted_rows] if pooled else rows.sum(fitted_rows)
            )
            columns = totals | {
                "hindsight_score": rows.score(hindsight),
                "constant_score": rows.score(self.constants),
                "global_score": rows.score(self._overall),
                "oracle_score": rows.score(oracle),
                "skipped_rows": _count(keys, scope.recent) - totals["rows"],
                "fallback_rows": _count(rows.segments, fallback, all_rows=False),
                "stand_in_rows": _count(keys, gaps, all_rows=False),
                "missing_rows": missing,
                "predicted_rows": totals["rows"] - (0 if scope.skip else missing),
                "rows_with_target": _count(keys, all_of(scope.recent, held.rows.used)),
                "fitted_total": fitted,
            }
            named = (key.clear(1) if pooled else key for key in self.segments.columns())
            names = {"model": pl.lit(pair.model_name), "baseline": pl.lit(pair.baseline_name)}
            kinds = {"is_rival": pair.rival is not None, "has_model": bool(self.models)}
            table = pl.DataFrame([*named, *pl.DataFrame(columns)])
            tables.append(table.with_columns(pooled=pooled, **names, **kinds))
        return pl.concat(tables)

    def moves(self, totals: pl.DataFrame) -> pl.DataFrame:
        """The sums for each row's interval, given totals with the same rows in the same order."""
        tables: list[pl.DataFrame] = []
        for pair, (keys, rows) in product(self._pairs, self._splits):
            own = totals.slice(sum(map(len, tables)), keys.count)
            tables.append(pl.DataFrame(rows.moves(pair.model, pair.baseline, own)))
        return pl.concat(tables)

    @cached_property
    def _splits(self) -> list[tuple[Keys, ScoredRows]]:
        """For the pooled row and then any segments: each row's segment, and the scored rows."""
        pooled = self.scope.held.rows.keys([])
        each = [pooled, self.segments] if self.segments.depth else [pooled]
        return [(keys, self.scope.split(keys)) for keys in each]

    @cached_property
    def constants(self) -> Column:
        """The scored rows' floats under the held-out constants."""
        return self.scope.held.to_score(self.scope.scored, self.scope.outcomes)

    @cached_property
    def _overall(self) -> Column:
        held, scope = self.scope.held, self.scope
        return to_score(
            held.loss, held.constants.overall, only(scope.scored, held.folds.of_row), scope.outcomes
        )

    def in_sample(self, groups: Keys) -> Column:
        """The scored rows' floats under each group's best constant on those very rows."""
        if not len(outcomes := self.scope.outcomes):
            return np.empty(0)
        held, groups = self.scope.held, groups.only(self.scope.scored)
        if held.constants.in_sample and self.scope.scored is held.rows.used:
            return to_score(
                held.loss, held.constants.in_sample(groups.depth), groups.codes, outcomes
            )
        fitter = fitter_for(held.loss, outcomes)
        constants = fitter.constants(unblended(fitter, groups.codes, groups.count))
        return to_score(held.loss, constants, groups.codes, outcomes)

    @cached_property
    def _pairs(self) -> list[_Pair]:
        """Each model against the constants, and then against each rival.

        With no model, the constants take its place, and the global constant takes theirs.
        """
        constants, pairs, rivals = self.constants, [], []
        for x in self.rivals:
            rivals.append((f"column {x.name!r}", self._floats(x, "baseline", constants), x))
        if not self.models:
            each = [(GLOBAL, self._overall, None), *rivals]
            return [_Pair("baseline", name, constants, c, None, rival) for name, c, rival in each]
        for model in self.models:
            missing = self._missing(model, self.scope.recent)
            for name, c, rival in [(self.setting.constants, constants, None), *rivals]:
                floats = self._floats(model, "pred", c)
                pairs.append(_Pair(model.name, name, floats, c, missing, rival))
        return pairs

    def _floats(self, forecast: Forecast, role: str, stand_in: Column) -> Column:
        """A forecast's floats for the scored rows, with those of `stand_in` where it has none."""
        rows, scored, outcomes = self.scope.held.rows, self.scope.scored, self.scope.outcomes
        c = only(scored, rows.table.arrays[forecast.slot])
        if not forecast.loss.definition.on_labels:
            numeric.check(forecast.loss, role, c)
            if outcomes.timed:  # times were read as the seconds that they miss by
                c = Lazy(np.subtract, outcomes.y, c)
        present = forecast.present(rows)
        return c if present is None else Lazy(np.where, only(scored, present), c, stand_in)

    def _missing(self, forecast: Forecast, mask: Array | None) -> Array | None:
        """The rows of a mask that have a target but no such forecast; None if there are none."""
        if (present := forecast.present(rows := self.scope.held.rows)) is None:
            return None
        return all_of(stored(Lazy(np.logical_not, present)), rows.used, mask)


def _count(keys: Keys, mask: Column | None, all_rows: bool = True) -> Array:
    """How many rows of a mask each group has. None stands for `all_rows`, or else for no rows."""
    if mask is None and not all_rows:
        return np.zeros(keys.count, np.int64)
    if keys.depth:
        return sizes_of(only(mask, keys.codes), keys.count)
    return np.array([len(keys.codes) if mask is None else np.count_nonzero(stored(mask))])


@np.errstate(all="ignore")
def combined(loss: Loss, parts: pl.DataFrame, on: Sequence[str]) -> pl.DataFrame:
    """The sums of all rows, from those of the parts of a split that keeps clusters whole.

    `parts` stacks the parts' tables, such as their `totals` or `moves`. The result has the same
    columns, and a row for each value of the columns `on`, in order. Scores are pooled by the loss's
    norm, of text the least is kept, and all else adds up, but for the span of the targets.
    """
    keys, power = Keys.of([Coded(*encode(parts[x])) for x in on], len(parts)), loss.definition.power
    filled = parts["weight"].to_numpy() > 0
    w = parts["weight"].to_numpy()[filled]
    groups = Scattered(keys.codes[filled], keys.count, np.zeros(len(w)), w)

    def pooled(c: Array) -> Array:  # a norm would drop the sign of a user's own loss
        norm = catalogue.loss("lp", p=power)
        return groups.average(c) if power == 1 else numeric.score(norm, groups.having(c=c))

    def merged(name: str) -> pl.Expr:
        if name == "least_target" or not parts[name].dtype.is_numeric():
            return pl.min(name)
        return pl.max(name) if name == "greatest_target" else pl.sum(name)

    each = (pl.first(x) if x in on else merged(x) for x in parts.columns)
    sums = parts.group_by(group=pl.Series(keys.codes)).agg(each).sort("group").drop("group")
    scores = {x.name: pooled(x.to_numpy()[filled]) for x in parts if x.name.endswith("score")}
    return sums.with_columns(**scores)


def report_rows(loss: Loss, sums: pl.DataFrame, prior: float, setting: Setting) -> pl.DataFrame:
    """The rows of a report, from the columns of `Comparison.totals` and `Comparison.moves`."""
    scored, scores = pl.when(pl.col("rows") > 0), ("score", "baseline_score", "oracle_score")
    hindsight_skill = skill_of(sums, "hindsight_score", "baseline_score")
    table = with_skill(loss, sums, setting.clustered).with_columns(
        **{name: scored.then(catalogue.flipped(loss, pl.col(name))) for name in scores},
        global_skill=skill_of(sums, "score", "global_score"),
        constant_skill=skill_of(sums, "score", "constant_score"),
        constant_lower=pl.when("has_model").then("skill_lower"),
        hindsight_skill=pl.when(setting.out_of_fold).then(hindsight_skill),
        fitted_rows=scored.then(pl.col("fitted_total") / pl.col("rows")),
        predicted_share=(pl.col("predicted_rows") / pl.col("rows_with_target")).fill_nan(None),
        prior=pl.lit(prior).fill_nan(None),
        loss=pl.lit(str(loss)),
        constants=pl.lit(setting.constants),
        out_of_fold=setting.out_of_fold,
    )
    segments = sums.columns[: sums.columns.index("rows")]
    if sums["is_rival"].any():  # a model's rows against the constants only lend their figures
        lent = pl.col("global_skill", "constant_skill", "constant_lower", "hindsight_skill")
        lent = lent.filter(~pl.col("is_rival")).first().over("model", "pooled", *segments)
        table = table.with_columns(lent).filter("is_rival")
    is_history = pl.col("rows") + pl.col("skipped_rows") == 0
    return table.filter(pl.col("pooled") | ~is_history).select(*segments, *COLUMNS)
