"""The tables that a `Baseline` holds: one for each level, from all rows down to the groups."""

from typing import Any

import numpy as np
import polars as pl

from polars_const.baselines.best_by import Optima
from polars_const.baselines.holdout.fitters import fitter, scoring
from polars_const.baselines.holdout.nested import Hierarchy
from polars_const.baselines.inputs.rows import Rows, only
from polars_const.catalogue import Loss
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import grouped
from polars_const.solvers import numeric


def levels_of(
    loss: Loss, rows: Rows, keys: Keys, prior: float, hierarchy: Hierarchy[Any] | None = None
) -> tuple[pl.DataFrame, ...]:
    """Only the last level has scores. A `hierarchy` of these rows may be given, to be reused."""
    if not keys.depth or not len(rows.counted):
        return _with_sizes(keys, *_unblended(loss, rows, keys, []))
    hierarchy = hierarchy or Hierarchy(fitter(loss, rows.counted), keys, rows.used)
    fitted, values = hierarchy.fitter, hierarchy.fitted(prior, keys.depth + (prior > 0))
    constants = [*map(fitted.constants, values)]
    if not prior:
        return _with_sizes(keys, *_unblended(loss, rows, keys, constants))

    codes, (scored, y) = only(rows.used, keys.codes), scoring(loss, rows.counted)
    c = fitted.predictions(values[-1], codes, rows.counted)
    groups = grouped(codes, keys.count, y, rows.counted.w, c)
    score = numeric.score(scored, groups)
    score = 1 - score if loss.definition.higher_is_better else score
    last = pl.DataFrame({"rows": groups.sizes, "weight": groups.total, "score": score})
    return _with_sizes(keys, constants, last)


def _unblended(
    loss: Loss, rows: Rows, keys: Keys, above: list[pl.Series]
) -> tuple[list[pl.Series], pl.DataFrame]:
    """The groups are solved as the verbs solve them, so their scores are true minima."""
    optima = Optima(rows, keys)
    [(best, score)] = optima.of([loss])
    above = above or [best.clear(keys.count_at(depth)) for depth in range(keys.depth)]
    return [*above, best], pl.DataFrame([*optima.sizes(), score.alias("score")])


def _with_sizes(
    keys: Keys, constants: list[pl.Series], table: pl.DataFrame
) -> tuple[pl.DataFrame, ...]:
    """From the last level's `rows`, `weight` and `score`."""
    levels, filled = [], pl.when(pl.col("rows") > 0).then(pl.col("constant", "score"))
    for depth in reversed(range(keys.depth + 1)):
        results = table.with_columns(constant=constants[depth]).select("rows", "weight", filled)
        # Written out and read back, long text no longer points into the buffers of its source.
        written = pl.DataFrame([*keys.columns(depth), *results]).write_ipc(None).getvalue()
        levels.append(pl.read_ipc(written))
        if depth:
            parent, count = keys.branchings[depth - 1].parent, keys.count_at(depth - 1)
            sums = {name: np.bincount(parent, table[name], count) for name in ("rows", "weight")}
            table = pl.DataFrame(sums).cast({"rows": pl.Int64, "weight": pl.Float64})
            table = table.with_columns(score=pl.lit(None, pl.Float64))
    return tuple(levels[::-1])
