"""The best constant of each group on its own rows, and its score."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_const.catalogue import Loss
from polars_const.groups.columns import expanded, looked_up, stored
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import grouped, sizes_of
from polars_const.per_group.batch import Verb, result_type, with_nulls
from polars_const.per_group.optima import Optima
from polars_const.tables.rows import Rows, only


def optima_by(
    rows: Rows, keys: Keys, losses: Sequence[Loss]
) -> tuple[pl.DataFrame, list[tuple[pl.Series, pl.Series]]]:
    """By group of `keys`: a table of `rows` and `weight`, and each loss's constants and scores.

    If the rows have offsets, the constants are intercepts. A group with no rows that count gets
    null for both.
    """
    counted, codes = rows.counted, only(rows.used, keys.codes)
    filled = np.full(keys.count, len(codes) > 0)
    may_be_empty = rows.used is not None and keys.count > 1
    if may_be_empty and not (filled := sizes_of(codes, keys.count) > 0).all():
        codes = stored(looked_up(np.cumsum(filled, dtype=np.uint32) - 1, codes))
    y = counted.labels.codes if counted.labels and counted.numbers is None else counted.numbers
    assert y is not None
    groups = grouped(codes, int(filled.sum()), y, counted.w, counted.offset)
    optima = Optima(groups, counted.dtype, counted.labels)
    if filled.any():
        found = optima.of(losses)
    else:
        types = (result_type(Verb.BEST, loss, counted.dtype) for loss in losses)
        found = [(pl.Series(dtype=dtype), np.empty(0)) for dtype in types]
    sizes = {"rows": optima.solved.sizes, "weight": optima.solved.total}
    table = pl.DataFrame({name: expanded(x, filled, 0) for name, x in sizes.items()})
    return table, [(with_nulls(c, filled), with_nulls(pl.Series(x), filled)) for c, x in found]
