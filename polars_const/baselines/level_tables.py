"""The tables that a `Baseline` holds: one for each nested level, or for each crossed term."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_const.baselines.crossed.terms import Crossing
from polars_const.baselines.nested.fitters import fitter_for
from polars_const.baselines.nested.hierarchy import fitted_on_all
from polars_const.baselines.scoring import scored_as, scored_targets, to_score
from polars_const.baselines.unblended import optima_by
from polars_const.catalogue import Loss, flipped
from polars_const.groups.keys import Keys, key_name
from polars_const.groups.scattered import grouped
from polars_const.per_group import numeric
from polars_const.tables.rows import Key, Rows, only

LevelTables = tuple[pl.DataFrame, ...]  # the first is that of all rows


def level_tables(loss: Loss, rows: Rows, keys: Keys, prior: float) -> LevelTables:
    """For each level d: its d keys, `rows`, `weight`, `constant` and, in the last, `score`."""
    outcomes = rows.counted
    if blends := bool(keys.depth and len(outcomes)):
        fitter = fitter_for(loss, outcomes)
        constants = [*map(fitter.constants, fitted_on_all(fitter, keys, rows.used, prior))]
    if blends and prior:
        table = scores_by(loss, rows, keys, constants[-1])
    else:  # the groups are solved as the verbs solve them, so their scores are true minima
        sizes, [(best, least)] = optima_by(rows, keys, [loss])
        above = constants[:-1] if blends else map(best.clear, map(keys.count_at, range(keys.depth)))
        constants, table = [*above, best], sizes.with_columns(score=least)
    return by_level(keys, table, constants)


def scores_by(loss: Loss, rows: Rows, keys: Keys, constants: pl.Series) -> pl.DataFrame:
    """Each group's `rows` and `weight`, and the `score` of its constant."""
    group, outcomes = only(rows.used, keys.codes), rows.counted
    c = to_score(loss, constants, group, outcomes)
    groups = grouped(group, keys.count, scored_targets(loss, outcomes), outcomes.w, c)
    score = flipped(loss, numeric.score(scored_as(loss), groups))
    return pl.DataFrame({"rows": groups.sizes, "weight": groups.total, "score": score})


def by_level(keys: Keys, table: pl.DataFrame, constants: list[pl.Series]) -> LevelTables:
    """The `level_tables`, from a table like that of `scores_by`, and each level's constants."""
    levels, filled = [], pl.when(pl.col("rows") > 0).then(pl.col("constant", "score"))
    for depth in reversed(range(keys.depth + 1)):
        results = table.with_columns(constant=constants[depth]).select("rows", "weight", filled)
        levels.append(_detached(pl.DataFrame([*keys.columns(depth), *results])))
        if depth:
            parent, count = keys.branchings[depth - 1].parent, keys.count_at(depth - 1)
            sums = {name: np.bincount(parent, table[name], count) for name in ("rows", "weight")}
            table = pl.DataFrame(sums).cast({"rows": pl.Int64, "weight": pl.Float64})
            table = table.with_columns(score=pl.lit(None, pl.Float64))
    return tuple(levels[::-1])


def term_tables(loss: Loss, rows: Rows, by: Sequence[Key], prior: float | None) -> LevelTables:
    """For each term of crossed keys: its keys, `term`, `rows`, `weight`, `effect` and `prior`.

    The intercept is first, and its `constant` is the global one. Then come the keys, in order.
    """
    keys, tables = rows.keys(by), []
    crossing = Crossing(loss, rows.counted, keys, rows.used, by)
    overall, fitted = crossing.fit(None, prior)
    constant = pl.lit(crossing.constants(np.array([overall]))).first()
    sums = [np.bincount(crossing.group, w, keys.count) for w in (None, rows.counted.w)]
    for places, (effects, own_prior) in fitted.items():
        term, name = crossing.terms[places], ":".join(str(by[place]) for place in places)
        size, weight = (np.bincount(term.codes, x, term.count) for x in sums)
        table = pl.DataFrame(height=term.count).with_columns(
            **dict(zip(map(key_name, places), term.columns(), strict=True)),
            term=pl.lit(name or "intercept"),
            rows=size.astype(np.int64),
            weight=weight.astype(float),
            effect=effects,
            prior=float(own_prior if places else 0),
            constant=pl.when(not places).then(constant),
        )
        tables.append(_detached(table.filter((size > 0) | (not places))))
    return tuple(tables)


def _detached(table: pl.DataFrame) -> pl.DataFrame:
    """Written out and read back, long text no longer points into the buffers of its source."""
    return pl.read_ipc(table.write_ipc(None).getvalue())
