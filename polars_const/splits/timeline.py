"""Plans that go forward in time: each block is fitted on a window of the blocks before it.

A block is one step of time (see `steps.py`), or several that no window or cutoff parts. Each block
is a fold, except that the first may be split into inner folds: it has no past, so a prior can only
be tried on it by cross-validation within it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from polars_const.groups.columns import Array, ByFold, ByRow, Lazy, looked_up, stored
from polars_const.groups.scattered import sizes_of
from polars_const.splits.fold_sets import FoldSets
from polars_const.splits.forward import Window
from polars_const.splits.plans import INNER_FOLDS, Plan, Validation
from polars_const.splits.split import Learnable
from polars_const.splits.steps import Steps


def candidate_windows(window: Window, steps: Steps) -> list[float]:
    """The windows to choose among, shortest first. Infinity is all history."""
    if window is None:
        return [math.inf]
    if window != "auto":
        return [window]
    longest_past = int(steps.predicted.max(initial=0)) - steps.gap
    doublings = max(longest_past - 1, 0).bit_length()
    return [*(2**power for power in range(doublings)), math.inf]


@dataclass(frozen=True, kw_only=True)
class Blocks:
    """How the steps are gathered into blocks.

    Attributes:
        first_steps: The step at which each block starts.
        scored: The first steps of the blocks whose held-out losses choose priors and windows.
        leads: For each scored block, how many steps just before it are left out of its fit.
    """

    first_steps: Array
    scored: Array
    leads: Array

    @staticmethod
    def between_cutoffs(steps: Steps) -> "Blocks":
        """As few blocks as a backtest on all history needs: one up to each cutoff."""
        first_steps = np.union1d([0], steps.predicted)
        return Blocks(first_steps=first_steps, scored=first_steps, leads=np.zeros_like(first_steps))

    @staticmethod
    def for_windows(steps: Steps, windows: Sequence[float]) -> "Blocks":
        """Each scored step is a block by itself, and every window starts where a block does."""
        scored = _steps_to_score(steps)
        leads = np.resize(steps.leads, len(scored))  # round and round the horizons
        fit_ends = np.union1d(steps.predicted - steps.gap, scored - leads)
        fit_starts = [fit_ends - int(window) for window in windows if window < math.inf]
        bounds = np.concatenate(
            [[0, 1], steps.predicted, scored, scored + 1, fit_ends, *fit_starts]
        )
        last_step = steps.predicted.max(initial=0)
        first_steps = np.unique(bounds.clip(0, last_step))
        return Blocks(first_steps=first_steps, scored=scored, leads=leads)


def _steps_to_score(steps: Steps) -> Array:
    """The steps to try priors and windows on: all of them, unless the history is very long.

    A long history gives its latest steps before the first prediction, and an even spread of those
    between the first prediction and the last.
    """
    if not len(steps.predicted):
        return steps.predicted
    first = int(steps.predicted[0]) - steps.gap
    last = int(steps.predicted[-1])
    before = np.arange(max(first - steps.most_scored, 0), max(first, 0))
    between = np.linspace(max(first, 0), last, 2 * steps.most_scored).round()
    return np.union1d(before, between.astype(np.int64))


class Timeline:
    """The folds of rows in time, from which a plan follows for any window.

    Args:
        inner_folds: Gives an inner fold to each row of a mask. None leaves the first block whole.
    """

    def __init__(
        self,
        steps: Steps,
        blocks: Blocks,
        learnable: Learnable,
        inner_folds: Callable[[ByRow], ByRow] | None,
    ) -> None:
        self._steps = steps
        self._blocks = blocks
        self._first_block_folds = 1 if inner_folds is None else INNER_FOLDS
        extra_folds = self._first_block_folds - 1
        self._first_step: ByFold = np.pad(blocks.first_steps, (extra_folds, 0))
        all_steps = np.arange(int(steps.of_row.max(initial=0)) + 1)
        fold_of_step = self._first_step.searchsorted(all_steps, side="right") - 1
        self._fold = stored(looked_up(fold_of_step.astype(np.uint32), steps.of_row))
        if inner_folds is not None:
            in_first_block = stored(Lazy(lambda fold: fold == extra_folds, self._fold))
            self._fold[in_first_block] = inner_folds(in_first_block)
        rows = sizes_of(learnable.select(self._fold), len(self._first_step))
        self._filled_folds = np.flatnonzero(rows)

    def plan(self, window: float, *, validated: bool) -> Plan:
        """The plan in which every block has this window. If `validated`, blocks are scored too."""
        first_step = self._first_step
        gap = self._steps.gap
        predicted = np.isin(first_step, self._steps.predicted) & (first_step > 0)
        scored = np.isin(first_step, self._blocks.scored) & validated
        lead = np.zeros_like(first_step)
        lead[scored] = self._blocks.leads[self._blocks.scored.searchsorted(first_step[scored])]
        past = self._past(gap)
        validation = Validation(
            fitted_on=self._fitted_on(scored, window=window, gap=lead),
            judged_by=FoldSets.of_first_folds(past),
            serves=np.arange(len(first_step)),
        )
        return Plan(
            fold=self._fold,
            fitted_on=self._fitted_on(predicted | scored, window=window, gap=gap),
            predicted=predicted,
            validations=[validation],
            past=past,
            window=np.full(len(first_step), float(window)),
        )

    def _past(self, gap: int | ByFold) -> ByFold:
        """For each fold, how many of the first folds end before its gap starts."""
        past = self._first_step.searchsorted(self._first_step - gap)
        if self._steps.keeps_first:
            past = np.maximum(past, self._first_block_folds)
        past[: self._first_block_folds] = np.arange(self._first_block_folds)  # inner folds
        return np.asarray(past)

    def _fitted_on(self, wanted: ByFold, *, window: float, gap: int | ByFold) -> FoldSets:
        """For each wanted fold, two ranges: the folds that are always kept, and its window."""
        window_stop = self._past(gap)
        window_start = self._first_step.searchsorted(self._first_step - gap - window)
        # A window with no target in it reaches back to the latest block that has one.
        window_start = np.minimum(window_start, self._latest_filled(window_stop))
        kept_stop = np.full(len(wanted), self._first_block_folds * self._steps.keeps_first)
        # The first block is taken whole or not at all, and then the two ranges are one.
        takes_first_block = window_start <= kept_stop
        takes_first_block |= window_start < self._first_block_folds
        window_start[takes_first_block] = 0
        kept_stop[takes_first_block] = 0
        for inner_fold in range(self._first_block_folds):  # each is fitted on the others
            kept_stop[inner_fold] = inner_fold
            window_start[inner_fold] = inner_fold + 1
            window_stop[inner_fold] = self._first_block_folds
        start = np.column_stack([np.zeros_like(kept_stop), window_start])
        stop = np.column_stack([kept_stop, window_stop])
        is_wanted = wanted[:, None]
        return FoldSets(start=start * is_wanted, stop=stop * is_wanted)

    def _latest_filled(self, stop: ByFold) -> ByFold:
        """For each `stop`, the last fold before it that has rows to fit on; 0 if there is none."""
        filled_before = self._filled_folds.searchsorted(stop)
        return np.asarray(np.append(0, self._filled_folds)[filled_before])
