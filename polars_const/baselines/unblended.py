"""The best constant of each group on its own rows, and its score."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_const.catalogue import Loss
from polars_const.groups.codes import without_gaps
from polars_const.groups.columns import ByGroup, ByRow, Column, expanded, looked_up, stored
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import grouped, sizes_of
from polars_const.per_group.batch import Verb, result_type, with_nulls
from polars_const.per_group.optima import Optima
from polars_const.tables.rows import Outcomes, Rows, only


def optima_by(
    rows: Rows, keys: Keys, losses: Sequence[Loss]
) -> tuple[pl.DataFrame, list[tuple[pl.Series, pl.Series]]]:
    """Solve each loss on each group of `keys`.

    Gives a table of each group's `rows` and `weight` and then, for each loss, the groups' constants
    and scores. If the rows have offsets, the constants are intercepts. A group with no rows that
    count has a null constant and a null score.
    """
    outcomes = rows.counted
    codes = only(rows.used, keys.codes)
    has_rows = _has_rows(codes, keys.count, some_skipped=rows.used is not None)
    if not has_rows.all():  # the solvers take no empty group
        codes = stored(looked_up(without_gaps(has_rows), codes))
    group_count = int(has_rows.sum())
    groups = grouped(codes, group_count, _targets(outcomes), w=outcomes.w, c=outcomes.offset)

    optima = Optima(groups, outcomes.dtype, outcomes.labels)
    if group_count:
        found = optima.of(losses)
    else:
        types = [result_type(Verb.BEST, loss, outcomes.dtype) for loss in losses]
        found = [(pl.Series(dtype=dtype), np.empty(0)) for dtype in types]

    sizes = expanded(optima.sizes, has_rows, blank=0)
    weights = expanded(optima.total, has_rows, blank=0)
    by_loss = []
    for constants, scores in found:
        by_loss.append((with_nulls(constants, has_rows), with_nulls(pl.Series(scores), has_rows)))
    return pl.DataFrame({"rows": sizes, "weight": weights}), by_loss


def _has_rows(codes: Column, count: int, *, some_skipped: bool) -> ByGroup:
    """Whether each group has rows. Keys make a group only for rows that the table has."""
    if some_skipped:
        return sizes_of(codes, count) > 0
    return np.full(count, len(codes) > 0)


def _targets(outcomes: Outcomes) -> ByRow:
    """The targets as numbers or, if only label losses are asked for, as codes."""
    if outcomes.numbers is not None:
        return outcomes.numbers
    assert outcomes.labels is not None
    return outcomes.labels.codes
