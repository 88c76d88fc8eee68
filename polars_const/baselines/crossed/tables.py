"""The tables that a crossed `Baseline` holds: one for each term."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_const.baselines.crossed.terms import Crossing
from polars_const.baselines.nested.tables import LevelTables, detached
from polars_const.catalogue import Loss
from polars_const.groups.keys import key_name
from polars_const.splits.split import Learnable
from polars_const.tables.rows import Key, Rows


def term_tables(loss: Loss, rows: Rows, by: Sequence[Key], prior: float | None) -> LevelTables:
    """For each term of crossed keys: its keys, `term`, `rows`, `weight`, `effect` and `prior`.

    The intercept is first, and its `constant` is the global one. Then come the keys, in order.
    """
    keys, tables = rows.keys(by), []
    crossing = Crossing(loss, Learnable(outcomes=rows.counted, mask=rows.used), keys, by)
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
        tables.append(detached(table.filter((size > 0) | (not places))))
    return tuple(tables)
