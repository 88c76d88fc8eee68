"""For each fold, a set of folds: those that it is fitted on, or those that choose its prior."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polars_const.groups.columns import Array, ByFold


@dataclass(frozen=True, kw_only=True, eq=False)
class FoldSets:
    """The set of fold f is the folds from `start[f, i]` up to `stop[f, i]`, for each range i.

    A fold's ranges are in rising order and do not overlap. A range is empty where its start equals
    its stop. Ranges keep the sets small: a backtest may have thousands of folds.
    """

    start: Array
    stop: Array

    @staticmethod
    def of_matrix(holds: Array) -> "FoldSets":
        """From a Boolean matrix, where `holds[f, g]` says whether the set of f holds fold g."""
        changes = np.diff(holds, prepend=False, append=False)
        ends_by_fold = [np.flatnonzero(row) for row in changes]
        most_ends = max(2, *map(len, ends_by_fold))
        ends = np.zeros((len(holds), most_ends), np.int64)
        for fold, own_ends in enumerate(ends_by_fold):
            ends[fold, : len(own_ends)] = own_ends
        return FoldSets(start=ends[:, ::2], stop=ends[:, 1::2])

    @staticmethod
    def of_first_folds(count: ByFold) -> "FoldSets":
        """The set of fold f is the first `count[f]` folds."""
        stop = count[:, None]
        return FoldSets(start=np.zeros_like(stop), stop=stop)

    @staticmethod
    def mixed(candidates: Sequence["FoldSets"], choice: ByFold) -> "FoldSets":
        """Fold f takes its set from `candidates[choice[f]]`."""
        folds = np.arange(len(choice))
        starts = np.array([candidate.start for candidate in candidates])
        stops = np.array([candidate.stop for candidate in candidates])
        return FoldSets(start=starts[choice, folds], stop=stops[choice, folds])

    def __len__(self) -> int:
        return len(self.start)

    def equals(self, other: "FoldSets") -> bool:
        return self.start.shape == other.start.shape and not self.differs(other).any()

    def differs(self, other: "FoldSets") -> ByFold:
        """For each fold, whether its ranges differ from those that it has in `other`."""
        return np.asarray(((self.start != other.start) | (self.stop != other.stop)).any(axis=1))

    def members(self, fold: int) -> ByFold:
        """The set of one fold, as a mask over all the folds."""
        mask = np.zeros(len(self), bool)
        for start, stop in zip(self.start[fold], self.stop[fold], strict=True):
            mask[start:stop] = True
        return mask

    def sums(self, values: ByFold) -> ByFold:
        """For each fold, the sum of the values of the folds in its set."""
        return self.reduced(np.add, values, empty=0.0)

    def reduced(self, operation: np.ufunc, values: ByFold, *, empty: float) -> ByFold:
        """For each fold, the values of the folds in its set, combined by an operation.

        Nothing is subtracted from a total, so no value outside a set changes its result, not even
        by rounding. An empty set gives `empty`, which the operation must leave alone.
        """
        by_range = np.full(self.start.shape, empty)
        is_filled = self.start < self.stop
        # A running total serves all the ranges that start at the first fold.
        from_first = is_filled & (self.start == 0)
        running = operation.accumulate(values)
        by_range[from_first] = running[self.stop[from_first] - 1]
        later = is_filled & (self.start > 0)
        ends = np.column_stack([self.start[later], self.stop[later]])
        padded = np.append(values, empty)  # `reduceat` takes no index past the last value
        by_range[later] = operation.reduceat(padded, ends.ravel())[::2]
        return np.asarray(operation.reduce(by_range, axis=1))
