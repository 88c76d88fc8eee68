"""The tables that a nested `Baseline` holds: one for each level of its keys."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_const.baselines.nested.fitters import fitter_for
from polars_const.baselines.nested.hierarchy import fitted_on_all
from polars_const.baselines.scoring import scored_as, scored_targets, to_score
from polars_const.baselines.unblended import optima_by
from polars_const.catalogue import Loss, flipped
from polars_const.groups.columns import ByGroup
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import grouped
from polars_const.per_group import numeric
from polars_const.splits.split import Learnable
from polars_const.tables.rows import Rows, only

LevelTables: TypeAlias = tuple[pl.DataFrame, ...]  # the first is that of all rows


def level_tables(
    loss: Loss, rows: Rows, keys: Keys, prior: float, *, is_seen: ByGroup | None = None
) -> LevelTables:
    """For each level d: its d keys, `rows`, `weight`, `constant` and, in the last, `score`.

    A group with no rows has a null constant, which makes it a fallback. The exception is one that
    `is_seen` marks, which only a window hides: it holds its parent's constant.
    """
    has_parents = keys.depth > 0 and len(rows.counted) > 0
    if has_parents and prior > 0:
        constants = _blended_constants(loss, rows, keys, prior)
        scores = scores_by(loss, rows, keys, constants[-1])
        return by_level(keys, scores, constants, is_seen=is_seen)
    # Unblended groups are solved as the verbs solve them, so their scores are true minima.
    sizes, [(best, least_score)] = optima_by(rows, keys, [loss])
    if has_parents:
        *above, inherited = _blended_constants(loss, rows, keys, prior)
        best = best.zip_with(sizes["rows"] > 0, inherited)
    else:
        above = [best.clear(keys.count_at(depth)) for depth in range(keys.depth)]
    scores = sizes.with_columns(score=least_score)
    return by_level(keys, scores, [*above, best], is_seen=is_seen)


def _blended_constants(loss: Loss, rows: Rows, keys: Keys, prior: float) -> list[pl.Series]:
    """The constant of each group of each level, from the global one down."""
    fitter = fitter_for(loss, rows.counted)
    learnable = Learnable(outcomes=rows.counted, mask=rows.used)
    return [fitter.constants(values) for values in fitted_on_all(fitter, keys, learnable, prior)]


def scores_by(loss: Loss, rows: Rows, keys: Keys, constants: pl.Series) -> pl.DataFrame:
    """Each group's `rows` and `weight`, and the `score` of its constant."""
    group = only(rows.used, keys.codes)
    outcomes = rows.counted
    predictions = to_score(loss, constants, group, outcomes)
    groups = grouped(group, keys.count, scored_targets(loss, outcomes), outcomes.w, predictions)
    score = flipped(loss, numeric.score(scored_as(loss), groups))
    return pl.DataFrame({"rows": groups.sizes, "weight": groups.total, "score": score})


def by_level(
    keys: Keys,
    scores: pl.DataFrame,
    constants: Sequence[pl.Series],
    *,
    is_seen: ByGroup | None = None,
) -> LevelTables:
    """The `level_tables`, from a table like that of `scores_by`, and each level's constants."""
    has_rows = pl.col("rows") > 0
    groups = scores.with_columns(is_seen=has_rows if is_seen is None else is_seen)
    results = [pl.when("is_seen").then("constant"), pl.when(has_rows).then("score")]
    tables = []
    for depth in reversed(range(keys.depth + 1)):
        level = groups.with_columns(constant=constants[depth]).select("rows", "weight", *results)
        tables.append(detached(pl.DataFrame([*keys.columns(depth), *level])))
        if depth > 0:
            groups = _of_parents(groups, keys, depth)
    return tuple(reversed(tables))


def _of_parents(groups: pl.DataFrame, keys: Keys, depth: int) -> pl.DataFrame:
    """The `rows`, `weight` and `is_seen` of the parents of a level's groups, and a null `score`."""

    def added_up(name: str) -> ByGroup:
        parent = keys.branchings[depth - 1].parent
        return np.bincount(parent, groups[name].to_numpy(), keys.count_at(depth - 1))

    rows = added_up("rows").astype(np.int64)
    weight = added_up("weight").astype(float)
    parents = pl.DataFrame({"rows": rows, "weight": weight, "is_seen": added_up("is_seen") > 0})
    return parents.with_columns(score=pl.lit(None, pl.Float64))


def detached(table: pl.DataFrame) -> pl.DataFrame:
    """Written out and read back, long text no longer points into the buffers of its source."""
    return pl.read_ipc(table.write_ipc(None).getvalue())
