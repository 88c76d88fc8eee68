"""Stand-ins: a few rows that have a group's best constant and its weight, as a blend needs.

A table of them starts with the keys, by `key_name`. Each group has one row with its `rows` and
`weight`, and its stand-ins: rows with a target `y`, a weight `w` and, in a fit with offsets, an
`offset`. Where a loss `merges`, the stand-ins of several groups also stand in for their union.
Otherwise a group has just one, whose `y` is its constant or its intercept.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_const.baselines.nested import fitters, levels
from polars_const.baselines.nested.hierarchy import Hierarchy
from polars_const.baselines.nested.tables import by_level, level_tables
from polars_const.catalogue import Loss
from polars_const.groups import temporal
from polars_const.groups.scattered import Scattered
from polars_const.judging.comparison import combined
from polars_const.per_group import labels
from polars_const.solvers.solver import Summarising
from polars_const.splits import plans
from polars_const.splits.split import Learnable
from polars_const.tables.rows import Key, Rows, read


def merges(loss: Loss, rows: Rows) -> bool:
    """Whether the loss needs only sums, extremes or counts of labels, for rows such as these."""
    if isinstance(fitters.fitter_for(loss, rows.counted), fitters.NumberFitter):
        return isinstance(loss.definition.solver, Summarising)
    return loss.definition.on_labels


def of(loss: Loss, by: Sequence[Key], rows: Rows) -> pl.DataFrame:
    """The table of stand-ins for the groups of some rows."""
    keys, outcomes = rows.keys(by).only(rows.used), rows.counted
    fitter = fitters.fitter_for(loss, outcomes)
    groups, offsets = Scattered(keys.codes, keys.count, fitter.y, fitter.w, fitter.c), []
    if merges(loss, rows):
        few = fitter.stand_ins(groups)
        group, y, w = few.codes[:], few.y[:], np.empty(0) if few.w is None else few.w[:]
    else:
        group, w = np.flatnonzero(groups.sizes), groups.in_runs().total
        y, *offsets = fitter.solve(groups.in_runs())
    if outcomes.labels and loss.definition.on_labels:
        target = labels.LabelLoss.of(loss, *outcomes.labels)[0].values.gather(y)
    else:
        target = fitter.constants(y) if outcomes.timed else pl.Series(y)
    found = {"y": target, "w": fitter.user_units(w)} | {x.name: x[group] for x in keys.columns()}
    if outcomes.offset is not None:  # unless the fitter kept the offsets, it took them out of y
        found["offset"] = offsets[0] if offsets else np.zeros(len(y))
    sizes = pl.DataFrame({"rows": groups.sizes, "weight": groups.having(w=outcomes.w).total})
    return pl.concat([pl.DataFrame([*keys.columns(), *sizes]), pl.DataFrame(found)], how="diagonal")


def merged(loss: Loss, parts: pl.DataFrame) -> pl.DataFrame:
    """One table of stand-ins from those of several parts, stacked, where the loss `merges`."""
    fewer = of(loss, _key_names(parts), _read(loss, parts)).filter(pl.col("rows").is_null())
    return pl.concat([sizes_of(loss, parts), fewer], how="diagonal")


def sizes_of(loss: Loss, table: pl.DataFrame) -> pl.DataFrame:
    """The keys, `rows` and `weight` of each group in a table of stand-ins, in key order."""
    on = _key_names(table)
    return combined(loss, table.select(*on, "rows", "weight").drop_nulls("rows"), on)


def blended(loss: Loss, tables: Sequence[pl.DataFrame], prior: float) -> tuple[pl.DataFrame, ...]:
    """The tables of a `Baseline`, with no scores, from the stand-ins of each level.

    Where the loss `merges`, those of the last level are enough.
    """
    last = _read(loss, tables[-1])
    keys, fitter = last.keys(_key_names(tables[-1])), fitters.fitter_for(loss, last.counted)
    if not len(last.counted):
        return level_tables(loss, last, keys, prior)

    def estimates_of(table: pl.DataFrame) -> levels.Estimates[Any]:
        rows = _read(loss, table)
        own, found = rows.keys(_key_names(table)).only(rows.used), rows.counted
        if own.count != keys.count_at(own.depth):
            raise ValueError("the DataFrame gave other rows when it was read again; checkpoint it")
        origin = np.array(found.origin)  # each table counts times from its own earliest
        shift = temporal.seconds(origin, last.counted.origin, found.dtype) if found.timed else 0
        solved = [x[own.codes.argsort()] for x in (found.y + shift, found.offset) if x is not None]
        weight = fitter.own_units(np.bincount(own.codes, found.w, own.count))
        return levels.Estimates(weight, fitter.values(solved, weight > 0))

    hierarchy = Hierarchy(
        fitter,
        keys,
        Learnable(outcomes=last.counted, mask=last.used),
        plan := plans.all_rows(last.height),
    )
    merging = merges(loss, last)
    estimates = hierarchy.estimates(plan.fitted_on) if merging else [*map(estimates_of, tables)]
    values = hierarchy.blended(estimates, fitter.own_units(np.array([prior])), None)
    sizes = sizes_of(loss, tables[-1]).with_columns(score=pl.lit(None, pl.Float64))
    return by_level(keys, sizes, [*map(fitter.constants, values)])


def _key_names(table: pl.DataFrame) -> list[str]:
    return table.columns[: table.columns.index("rows")]


def _read(loss: Loss, table: pl.DataFrame) -> Rows:
    """The stand-ins as the rows that count. An intercept is no target, so any number will do."""
    lenient = loss if loss.definition.on_labels else Loss("mae")
    offset = "offset" if "offset" in table.columns else None
    return read(table, "y", [lenient], "w", offset, _key_names(table))
