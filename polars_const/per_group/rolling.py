"""Answer `rolling_best` for a batch of groups, from columns that hold a list for each group."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from polars_const.catalogue import Loss
from polars_const.groups import temporal
from polars_const.groups.codes import encode, inverse
from polars_const.groups.columns import ByGroup, ByRow, offsets_of
from polars_const.groups.runs import Runs
from polars_const.per_group import batch, numeric
from polars_const.per_group.batch import Verb
from polars_const.per_group.in_order import NumbersInOrder
from polars_const.per_group.labels import LabelLoss
from polars_const.per_group.optima import Optima
from polars_const.per_group.trailing import Trailing
from polars_const.solvers import rules
from polars_const.solvers.ranges.windows import Windows
from polars_const.support import threads

# A target of times is solved as seconds from one origin. Up to this many ticks from the origin,
# a double holds those seconds to a quarter of a tick: 35 years of microseconds, or 13 days of
# nanoseconds. A window with a time beyond that is solved by itself, from an origin of its own.
EXACT_TICKS = 2**50


def run(
    loss: Loss | list[Loss], window: Trailing, roles: list[str], lists: Sequence[pl.Series]
) -> pl.Series:
    """For each group, a list of the best constant of each row's window.

    `lists` has a column for each role: `y`, and maybe `weight` and `by`. For a list of losses, each
    constant is itself a list.
    """
    first_loss = loss[0] if isinstance(loss, list) else loss
    # Series methods read a name such as ^a$ as a pattern, so the user's names stop here.
    by_role = {role: column.alias(role) for role, column in zip(roles, lists, strict=True)}
    columns, sizes = batch.flatten(first_loss, by_role)
    if "by" in columns:
        constants = _by_time(loss, window, columns, sizes)
    else:
        windows = window.of_rows(offsets_of(sizes))
        constants = _constants(loss, windows, columns, window.min_samples)
    return _in_lists(constants, sizes)


def _in_lists(values: pl.Series, sizes: ByGroup) -> pl.Series:
    """A list for each group, of its rows' values. A group with no rows gives null."""
    if len(sizes) == 1:
        return values.implode()
    rows = pl.DataFrame({"group": _group_of_row(sizes), "value": values})
    lists = rows.set_sorted("group").group_by("group", maintain_order=True).agg("value")
    return batch.with_nulls(lists["value"], sizes > 0)


def _group_of_row(sizes: ByGroup) -> pl.Series:
    return pl.Series(np.arange(len(sizes), dtype=np.uint32).repeat(sizes))


def _by_time(
    loss: Loss | list[Loss], window: Trailing, columns: Mapping[str, pl.Series], sizes: ByGroup
) -> pl.Series:
    """The constant of each row, whose times may come in any order. A null time gives null."""
    rows = pl.DataFrame({**columns, "group": _group_of_row(sizes)})
    is_timed = rows["by"].is_not_null()
    rows = rows.filter(is_timed).with_row_index("row")
    falls = (pl.col("by") < pl.col("by").shift()) & (pl.col("group") == pl.col("group").shift())
    if rows.select(falls.any()).item():
        rows = rows.sort("group", "by", maintain_order=True)
    timed_sizes = np.bincount(rows["group"].to_numpy(), minlength=len(sizes))
    windows = window.of_times(offsets_of(timed_sizes), rows["by"])

    # Rows of one time have the same window, which is solved once.
    is_new = _differs_from_last(windows)
    distinct = _constants(loss, windows.only(is_new), rows.to_dict(), window.min_samples)
    distinct_window = np.cumsum(is_new) - 1
    place_in_time = inverse(rows["row"].to_numpy())
    constants = distinct.gather(distinct_window[place_in_time])
    return batch.with_nulls(constants, is_timed.to_numpy())


def _differs_from_last(windows: Windows) -> ByRow:
    """Whether each window has other rows than the window before it."""
    moves = np.diff(windows.starts) | np.diff(windows.stops)
    differs = np.ones(len(windows), bool)
    differs[1:] = moves.any(axis=0)
    return differs


def _constants(
    loss: Loss | list[Loss], windows: Windows, columns: Mapping[str, pl.Series], min_samples: int
) -> pl.Series:
    """The constant of each window of the columns; null where too few of its rows count."""
    losses = loss if isinstance(loss, list) else [loss]
    y = columns["y"]
    weight = columns["weight"].cast(pl.Float64) if "weight" in columns else None
    counted = rules.counted(losses[0].name, [y], weight)
    if counted is not None:
        windows = windows.expanded(offsets_of(counted.to_numpy()))
        y = y.filter(counted)
        weight = None if weight is None else weight.filter(counted)
    enough = windows.sizes >= min_samples
    if not enough.any():
        dtype = batch.result_type(Verb.BEST, loss, y.dtype)
        return pl.Series(dtype=dtype).clear(len(windows))

    windows = windows.only(enough)
    w = None if weight is None else rules.floats(weight)
    by_loss = [_best(one_loss, windows, y, w) for one_loss in losses]
    if isinstance(loss, list):
        constants = pl.select(pl.concat_list(map(pl.lit, by_loss))).to_series()
    else:
        constants = by_loss[0]
    return batch.with_nulls(constants, enough)


def _best(loss: Loss, windows: Windows, y: pl.Series, w: ByRow | None) -> pl.Series:
    """The best constant of each window. All rows count, and no window is empty."""
    if loss.definition.on_labels:
        label_loss, codes = LabelLoss.of(loss, *encode(y))
        with threads.alone():  # labels are looked up by Polars
            return pl.concat(windows.solve_copies(label_loss.best, codes, w))
    if temporal.kind(y.dtype):
        return _best_times(loss, windows, y, w)
    numbers = rules.floats(y)
    numeric.check(loss, "y", numbers)
    return pl.Series(NumbersInOrder(loss, numbers, w).best(windows))


def _best_times(loss: Loss, windows: Windows, y: pl.Series, w: ByRow | None) -> pl.Series:
    """`_best` for a target of times. The constants are times too."""
    ticks = temporal.ticks(y)
    middle = len(ticks) // 2
    origin = int(np.partition(ticks, middle)[middle])
    distance = np.abs(ticks - float(origin))
    is_far = windows.holding(distance > EXACT_TICKS)
    seconds = temporal.seconds(ticks, origin, y.dtype)
    near_seconds = NumbersInOrder(loss, seconds, w).best(windows.only(~is_far))
    near = temporal.restore(near_seconds, origin, y.dtype)
    if not is_far.any():
        return near

    def from_own_origins(groups: Runs) -> pl.Series:
        optima = Optima(groups, y.dtype)
        return optima.constants(numeric.best(loss, optima.numbers))

    with threads.alone():  # times are restored by Polars
        far = windows.only(is_far).solve_copies(from_own_origins, ticks, w)
    near_then_far = np.argsort(is_far, kind="stable")
    return pl.concat([near, *far]).gather(inverse(near_then_far))
