"""Put the rows of a forecast in the order of time.

A step is the unit that windows and gaps count: one distinct time, or one of the blocks that
`forward(blocks=)` asks for. Steps are numbered from 0.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_const.groups.codes import pairs
from polars_const.groups.columns import Array, ByRow, Lazy, chained, looked_up, stored
from polars_const.groups.keys import Coded
from polars_const.groups.scattered import sizes_of
from polars_const.splits.folds import one_fold
from polars_const.splits.forward import MAX_BLOCKS, MAX_CUTOFFS, Forward
from polars_const.splits.split import Mode, Split
from polars_const.tables import key_types
from polars_const.tables.rows import Rows

# A backtest of large tables tries windows on only as many steps as hold this many rows, but on no
# fewer steps than it takes to average out the shocks that the rows of one step share.
ENOUGH_ROWS = 200_000
ENOUGH_STEPS = 40


@dataclass(frozen=True, kw_only=True)
class Steps:
    """Where the rows of a split lie in time.

    Attributes:
        of_row: Each row's step. That of a backtest's forecast is the first step after its cutoff.
        predicted: The steps whose constants are asked for, in rising order.
        gap: How many steps just before a predicted one are left out of its fit.
        leads: For each horizon, how many steps lie between the history and the forecast. A window
            is judged on all of them, in turn. At just one, a window too short for the season could
            happen to hold the right day of it.
        keeps_first: Whether step 0 is a `train` with no times, which no window or gap leaves out.
        most_scored: How many steps of a long history priors and windows are tried on.
    """

    of_row: ByRow
    predicted: Array
    gap: int
    leads: Array
    keeps_first: bool = False
    most_scored: int = MAX_BLOCKS


def forward_steps(folds: Forward, split: Split) -> Steps:
    """The steps of a forecast in which each block of time is predicted from earlier ones."""
    keeps_first = False
    if split.mode is not Mode.TRAIN_AND_TEST:
        step, count = _blocks(folds, _times(split.train, folds.time))
        first_predicted = 0
    elif split.train.has_key(folds.time):
        step, count = _blocks(folds, _history_and_test(split, folds.time))
        first_predicted = int(step[split.first_test_row :].min(initial=count))
    else:
        test_step, test_count = _blocks(folds, _times(split.test, folds.time))
        step = chained(one_fold(split.train.height), Lazy(lambda step: step + 1, test_step))
        count = test_count + 1
        first_predicted = 1
        keeps_first = True
    if count - first_predicted > MAX_BLOCKS:
        cause = f"{folds.time!r} has {count - first_predicted:,} values"
        raise ValueError(f"forward takes up to {MAX_BLOCKS} blocks, but {cause}; set blocks")
    if split.mode is Mode.FIT_ONLY:  # the rows that are yet to come follow the gap
        predicted = np.array([count + folds.gap])
    else:
        predicted = np.arange(first_predicted, count)
    return Steps(
        of_row=step,
        predicted=predicted,
        gap=folds.gap,
        leads=np.array([folds.gap]),
        keeps_first=keeps_first,
    )


def backtest_steps(split: Split, *, time: str, cutoff: str) -> Steps:
    """The steps of a backtest, which are the distinct times of `train`."""
    history = _times(split.train, time)
    forecast = _times(split.test, time)
    origin = _times(split.test, cutoff)
    if len(origin.values) > MAX_CUTOFFS:
        limit = f"a backtest takes up to {MAX_CUTOFFS:,} cutoffs"
        raise ValueError(f"{limit}, got {len(origin.values):,}")
    history_rank, origin_rank, _ = key_types.common_codes(time, history.values, origin.values)
    times_known = history_rank.searchsorted(origin_rank, side="right").astype(np.uint32)
    horizons = _horizons(time, history=history, forecast=forecast, origin=origin)
    _require_history(split.train, history, times_known, origin)
    step = chained(history.codes, looked_up(times_known, origin.codes))
    steps_for_enough_rows = ENOUGH_ROWS * len(history.values) // max(split.train.height, 1)
    return Steps(
        of_row=step,
        predicted=np.unique(times_known),
        gap=0,
        leads=np.unique(horizons) - 1 if len(horizons) else np.array([0]),
        most_scored=min(max(steps_for_enough_rows, ENOUGH_STEPS), MAX_BLOCKS),
    )


def _horizons(name: str, *, history: Coded, forecast: Coded, origin: Coded) -> Array:
    """For each pair of a cutoff and a forecast's time, how many distinct times they are apart."""
    _, forecast_rank, all_times = key_types.common_codes(name, history.values, forecast.values)
    time_rank, origin_rank, _ = key_types.common_codes(name, all_times, origin.values)
    times_known = time_rank.searchsorted(origin_rank, side="right")
    _, cutoff, time = pairs(origin.codes, len(origin.values), forecast.codes, len(forecast.values))
    horizons = forecast_rank[time] + 1 - times_known[cutoff]
    if horizons.min(initial=1) < 1:
        pair = np.argmax(horizons < 1)
        got = f"{forecast.values[int(time[pair])]} for {origin.values[int(cutoff[pair])]}"
        raise ValueError(f"a forecast must be for a time after its cutoff, got {got}")
    return np.asarray(horizons)


def _require_history(train: Rows, history: Coded, times_known: Array, origin: Coded) -> None:
    """Refuse a backtest whose first cutoff comes before every training row that counts."""
    counted_steps = history.codes if train.used is None else history.codes[train.used]
    first_step = counted_steps.min(initial=len(history.values))
    if len(times_known) and times_known[0] <= first_step:
        cause = f"train has no target at or before the cutoff {origin.values[0]}"
        raise ValueError(f"{cause}; give the earlier history too, or leave out those forecasts")


def _history_and_test(split: Split, name: str) -> Coded:
    """The times of the training rows and then of the test rows, which must all come later."""
    times = key_types.stacked(name, _times(split.train, name), _times(split.test, name))
    history = times.codes[: split.first_test_row]
    test = times.codes[split.first_test_row :]
    if len(history) and len(test) and history.max() >= test.min():
        last = times.values[int(history.max())]
        first = times.values[int(test.min())]
        raise ValueError(
            f"train must end before the data starts, but its {name!r} reaches {last} and the "
            f"data's starts at {first}. Leave those rows out of train, or for a backtest name "
            "the column of each forecast's origin as cutoff"
        )
    return times


def _times(rows: Rows, name: str) -> Coded:
    """A column of times as codes. One that cannot be put in the order of time is refused."""
    times = rows.coded(name)
    dtype = times.values.dtype
    if not (dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Enum):
        rule = f"forward needs {name!r} to be numbers, dates, times or an Enum"
        raise ValueError(f"{rule}, got {dtype}: text does not sort in time order")
    has_nan = dtype.is_float() and times.values.is_nan().any()
    if times.values.has_nulls() or has_nan:
        raise ValueError(f"forward needs a time for every row, but {name!r} has a null or NaN")
    return times


def _blocks(folds: Forward, times: Coded) -> tuple[ByRow, int]:
    """Each row's block of time, and the number of blocks."""
    time_count = len(times.values)
    if folds.blocks is None:
        return times.codes, time_count
    if time_count < folds.blocks:
        raise ValueError(
            f"cannot make {folds.blocks} blocks of the {time_count} values of {folds.time!r}"
        )
    first_times = _first_times(sizes_of(times.codes, time_count), folds.blocks)
    times_per_block = np.diff([*first_times, time_count])
    block_of_time = np.arange(folds.blocks, dtype=np.uint32).repeat(times_per_block)
    return stored(looked_up(block_of_time, times.codes)), folds.blocks


def _first_times(rows_per_time: Array, blocks: int) -> list[int]:
    """The time at which each block starts, so that the blocks have about equal rows."""
    rows_before = np.cumsum(rows_per_time) - rows_per_time
    middles = rows_before + rows_per_time / 2
    all_rows = rows_per_time.sum()
    first_times = [0]
    for later_blocks in range(blocks - 1, 0, -1):
        rows_taken = rows_before[first_times[-1]]
        fair_share = (all_rows - rows_taken) / (later_blocks + 1)
        nearest = int(middles.searchsorted(rows_taken + fair_share))
        earliest = first_times[-1] + 1
        latest = len(rows_per_time) - later_blocks
        first_times.append(min(max(nearest, earliest), latest))
    return first_times
