"""Stand-ins: a few rows that have a group's best constant and its weight, as a blend needs.

A table of them starts with the keys, by `key_name`. Each group has one row with its `rows` and
`weight`, and its stand-ins: rows with a target `y`, a weight `w` and, in a fit with offsets, an
`offset`. Where a loss `merges`, the stand-ins of several groups also stand in for their union.
Otherwise a group has just one, whose `y` is its constant or its intercept.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_const.baselines.nested import fitters, levels
from polars_const.baselines.nested.fitters import Fitter
from polars_const.baselines.nested.hierarchy import Hierarchy
from polars_const.baselines.nested.tables import by_level, level_tables
from polars_const.catalogue import Loss
from polars_const.groups import temporal
from polars_const.groups.columns import ByRow
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import Scattered
from polars_const.judging.pooling import combined
from polars_const.per_group import labels
from polars_const.solvers.solver import Summarising
from polars_const.splits import plans
from polars_const.splits.split import Learnable
from polars_const.tables.rows import Key, Outcomes, Rows, read


def merges(loss: Loss, rows: Rows) -> bool:
    """Whether the loss needs only sums, extremes or counts of labels, for rows such as these."""
    if isinstance(fitters.fitter_for(loss, rows.counted), fitters.NumberFitter):
        return isinstance(loss.definition.solver, Summarising)
    return loss.definition.on_labels


def of(loss: Loss, by: Sequence[Key], rows: Rows) -> pl.DataFrame:
    """The table of stand-ins for the groups of some rows."""
    outcomes = rows.counted
    keys = rows.keys(by).only(rows.used)
    fitter = fitters.fitter_for(loss, outcomes)
    groups = Scattered(keys.codes, keys.count, y=fitter.y, w=fitter.w, c=fitter.c)
    found = _summaries(fitter, groups) if merges(loss, rows) else _solutions(fitter, groups)

    columns = {key.name: key.gather(found.group) for key in keys.columns()}
    columns["y"] = _targets(fitter, outcomes, found.y)
    columns["w"] = pl.Series(fitter.user_units(found.w))
    if outcomes.offset is not None:
        columns["offset"] = pl.Series(found.offset)
    weight = groups.having(w=outcomes.w).total
    totals = pl.DataFrame({"rows": groups.sizes, "weight": weight})
    sizes = pl.DataFrame([*keys.columns(), *totals])
    return pl.concat([sizes, pl.DataFrame(columns)], how="diagonal")


@dataclass(frozen=True, kw_only=True)
class _StandIns:
    """Each stand-in's group, target and weight, in the fitter's own terms.

    Attributes:
        offset: The mean offset of its rows, or 0 where the fitter took the offsets out of y.
    """

    group: ByRow
    y: ByRow
    w: ByRow
    offset: ByRow


def _summaries(fitter: Fitter[Any], groups: Scattered) -> _StandIns:
    """The stand-ins of a loss that merges."""
    summary = fitter.stand_ins(groups)
    y = summary.y[:]
    w = np.ones(len(y)) if summary.w is None else summary.w[:]
    return _StandIns(group=summary.codes[:], y=y, w=w, offset=np.zeros(len(y)))


def _solutions(fitter: Fitter[Any], groups: Scattered) -> _StandIns:
    """One stand-in for each group that has rows: its constant or its intercept."""
    runs = groups.in_runs()
    y, *mean_offsets = fitter.solve(runs)
    offset = mean_offsets[0] if mean_offsets else np.zeros(len(y))
    return _StandIns(group=np.flatnonzero(groups.sizes), y=y, w=runs.total, offset=offset)


def _targets(fitter: Fitter[Any], outcomes: Outcomes, y: ByRow) -> pl.Series:
    """The fitter's codes of labels, or its seconds, in the type of the user's target."""
    if fitter.loss.definition.on_labels:
        assert outcomes.labels is not None
        label_loss, _ = labels.LabelLoss.of(fitter.loss, *outcomes.labels)
        return label_loss.values.gather(y)
    return fitter.constants(y) if outcomes.timed else pl.Series(y)


def merged(loss: Loss, parts: pl.DataFrame) -> pl.DataFrame:
    """One table of stand-ins from those of several parts, stacked, where the loss `merges`."""
    fewer = of(loss, _key_names(parts), _read(loss, parts))
    without_sizes = fewer.filter(pl.col("rows").is_null())  # those count stand-ins, not real rows
    return pl.concat([sizes_of(loss, parts), without_sizes], how="diagonal")


def sizes_of(loss: Loss, table: pl.DataFrame) -> pl.DataFrame:
    """The keys, `rows` and `weight` of each group in a table of stand-ins, in key order."""
    keys = _key_names(table)
    sizes_of_parts = table.select(*keys, "rows", "weight").drop_nulls("rows")
    return combined(loss, sizes_of_parts, keys)


def blended(loss: Loss, tables: Sequence[pl.DataFrame], prior: float) -> tuple[pl.DataFrame, ...]:
    """The tables of a `Baseline`, with no scores, from the stand-ins of each level.

    Where the loss `merges`, those of the last level are enough.
    """
    finest = _read(loss, tables[-1])
    keys = finest.keys(_key_names(tables[-1]))
    if not len(finest.counted):
        return level_tables(loss, finest, keys, prior)
    fitter = fitters.fitter_for(loss, finest.counted)
    plan = plans.all_rows(finest.height)
    learnable = Learnable(outcomes=finest.counted, mask=finest.used)
    hierarchy = Hierarchy(fitter, keys, learnable, plan)
    if merges(loss, finest):
        estimates = hierarchy.estimates(plan.fitted_on)
    else:
        origin = finest.counted.origin
        estimates = [_estimates(fitter, table, keys, origin) for table in tables]
    priors = fitter.own_units(np.array([prior]))
    values = hierarchy.blended(estimates, priors)
    constants = [fitter.constants(level) for level in values]
    sizes = sizes_of(loss, tables[-1]).with_columns(score=pl.lit(None, pl.Float64))
    return by_level(keys, sizes, constants)


def _estimates(
    fitter: Fitter[Any], table: pl.DataFrame, keys: Keys, origin: int
) -> levels.Estimates[Any]:
    """One level's unblended estimates, from its table of one stand-in for each group.

    `keys` are the groups of the last level, and the fitter counts times from the tick `origin`.
    """
    rows = _read(fitter.loss, table)
    outcomes = rows.counted
    groups = rows.keys(_key_names(table)).only(rows.used)
    if groups.count != keys.count_at(groups.depth):
        raise ValueError("the DataFrame gave other rows when it was read again; checkpoint it")
    y = outcomes.y
    if outcomes.timed:  # this table counts them from its own earliest
        y = y + temporal.seconds(np.array(outcomes.origin), origin, outcomes.dtype)
    in_group_order = groups.codes.argsort()
    solved = [y[in_group_order]]
    if outcomes.offset is not None and isinstance(fitter, fitters.InterceptFitter):
        solved.append(outcomes.offset[in_group_order])
    user_weight = np.bincount(groups.codes, outcomes.w, groups.count)
    weight = fitter.own_units(user_weight)
    return levels.Estimates(weight=weight, values=fitter.values(solved, weight > 0))


def _key_names(table: pl.DataFrame) -> list[str]:
    return table.columns[: table.columns.index("rows")]


def _read(loss: Loss, table: pl.DataFrame) -> Rows:
    """The stand-ins as the rows that count. An intercept is no target, so any number will do."""
    lenient = loss if loss.definition.on_labels else Loss("mae")
    offset = "offset" if "offset" in table.columns else None
    return read(table, "y", [lenient], weight="w", offset=offset, keys=_key_names(table))
