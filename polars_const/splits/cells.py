"""A cell is the rows of one group in one fold. Its constant comes from the group's other cells."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from polars_const.groups.codes import pairs
from polars_const.groups.columns import Array, Lazy, offsets_of, stored
from polars_const.groups.scattered import sizes_of
from polars_const.splits.fold_sets import FoldSets
from polars_const.support.jit import frozen, strict

# For kernels: each cell's group and fold; where each group's cells start; the ranges of folds that
# are fitted on, as rows of (start, stop); and where each fold's ranges start among those.
Sources: TypeAlias = tuple[Array, ...]


@dataclass(frozen=True)
class Cells:
    """Each cell's group and fold, sorted by group and then fold; and how many of each there are."""

    group: Array
    fold: Array
    groups: int
    folds: int

    def __len__(self) -> int:
        return len(self.group)

    @staticmethod
    def of(group: Array, groups: int, fold: Array, folds: int) -> tuple[Array, "Cells"]:
        """From the group and the fold of each row: each row's cell, and the cells."""
        if min(groups, folds) > 1 and 2 * groups * folds >= len(group):
            cell, group, fold = pairs(group, groups, fold, folds)
            return cell, Cells(group, fold, groups, folds)
        # Nearly every pair has rows, so looking for the empty ones is not worth a pass.
        every = Lazy(lambda group, fold: group * np.uint32(folds) + fold, group, fold)
        cell = group if folds == 1 else fold if groups == 1 else stored(every)
        group, fold = np.indices((groups, folds), np.uint32).reshape(2, -1)
        return cell, Cells(group, fold, groups, folds)

    def sources(self, fitted_on: FoldSets) -> Sources:
        """What `source_cells` needs, given the folds that each fold is fitted on."""
        is_filled = fitted_on.start < fitted_on.stop
        ranges = np.column_stack([fitted_on.start[is_filled], fitted_on.stop[is_filled]])
        first_cell = offsets_of(sizes_of(self.group, self.groups))
        first_range = offsets_of(is_filled.sum(axis=1))
        arrays = self.group, self.fold, first_cell, ranges, first_range
        return tuple(map(frozen, arrays))


@strict
def source_ranges(sources: Sources, cell: int) -> tuple[int, int]:
    """The first and the end of the ranges of folds that a cell is fitted on."""
    _, fold, _, _, first_range = sources
    return first_range[fold[cell]], first_range[np.int64(fold[cell]) + 1]


@strict
def source_cells(sources: Sources, cell: int, index: int) -> tuple[int, int]:
    """The first and the end of the cells of this cell's group in one of those ranges of folds."""
    group, fold, first_cell, ranges, first_range = sources
    first, end = first_cell[group[cell]], first_cell[np.int64(group[cell]) + 1]
    folds = len(first_range) - 1
    start = _first_from(fold, first, end, ranges[index, 0], folds)
    return start, _first_from(fold, first, end, ranges[index, 1], folds)


@strict
def _first_from(fold: Array, first: int, end: int, wanted: int, folds: int) -> int:
    """The first of the cells `first` to `end` whose fold is at least `wanted`, by bisection."""
    low, high = max(first, end - (folds - wanted)), min(end, first + wanted)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if fold[np.uint64(middle)] < wanted else (low, middle)
    return low
