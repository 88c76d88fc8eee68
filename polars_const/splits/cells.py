"""A cell is the rows of one group in one fold. Its constant comes from the group's other cells."""

from dataclasses import dataclass

import numpy as np

from polars_const.groups.codes import pairs
from polars_const.groups.columns import (
    Array,
    ByCell,
    ByFold,
    ByRow,
    Lazy,
    Offsets,
    looked_up,
    offsets_of,
    pieces,
    stored,
)
from polars_const.groups.scattered import sizes_of
from polars_const.solvers.ranges.windows import Windows
from polars_const.splits.fold_sets import FoldSets
from polars_const.support.jit import frozen, kernel, strict
from polars_const.support.threads import cached_property, in_threads

# With this many rows for each pair of a group and a fold, nearly every pair has some. Every pair
# is then made a cell, since looking for the empty ones is not worth a pass over the rows.
DENSE_ROWS_PER_PAIR = 2


@dataclass(frozen=True, kw_only=True)
class Sources:
    """The cells that other cells are fitted on.

    Attributes:
        is_fitted: Whether each cell's fold is fitted on any fold. In a backtest, most are not.
        windows: For each cell where that is true, in turn, the cells that it is fitted on.
    """

    is_fitted: ByCell
    windows: Windows


@dataclass(frozen=True, kw_only=True)
class Cells:
    """Each cell's group and fold, sorted by group and then fold; and how many of each there are."""

    group: ByCell
    fold: ByCell
    groups: int
    folds: int

    def __len__(self) -> int:
        return len(self.group)

    @staticmethod
    def of(group: ByRow, groups: int, fold: ByRow, folds: int) -> tuple[ByRow, "Cells"]:
        """From the group and the fold of each row: each row's cell, and the cells."""
        is_sparse = len(group) <= DENSE_ROWS_PER_PAIR * groups * folds
        if is_sparse and groups > 1 and folds > 1:
            cell, cell_group, cell_fold = pairs(group, groups, fold, folds)
        else:
            cell = _pair_numbers(group, groups, fold, folds)
            cell_group, cell_fold = np.indices((groups, folds), np.uint32).reshape(2, -1)
        return cell, Cells(group=cell_group, fold=cell_fold, groups=groups, folds=folds)

    def sources(self, fitted_on: FoldSets) -> Sources:
        """For each cell, the cells of its group in the folds that its own fold is fitted on."""
        is_filled = fitted_on.start < fitted_on.stop
        fold_is_fitted = np.asarray(is_filled.any(axis=1))
        is_fitted = stored(looked_up(fold_is_fitted, self.fold))
        fitted_cells = np.flatnonzero(is_fitted)
        layout = frozen(self.group), frozen(self.fold), frozen(self._first_cell)
        used_ranges = np.flatnonzero(is_filled.any(axis=0))
        starts, stops = np.empty((2, len(used_ranges), len(fitted_cells)), np.uint32)

        def find(piece: slice) -> None:
            cells = frozen(fitted_cells[piece])
            for part, fold_range in enumerate(used_ranges):
                first_fold = frozen(fitted_on.start[:, fold_range].astype(np.int64))
                end_fold = frozen(fitted_on.stop[:, fold_range].astype(np.int64))
                _find(layout, cells, first_fold, end_fold, starts[part, piece], stops[part, piece])

        in_threads(find, pieces(0, len(fitted_cells)))
        return Sources(is_fitted=is_fitted, windows=Windows(starts=starts, stops=stops))

    @cached_property
    def _first_cell(self) -> Offsets:
        """Where each group's cells start."""
        return offsets_of(sizes_of(self.group, self.groups))


def _pair_numbers(group: ByRow, groups: int, fold: ByRow, folds: int) -> ByRow:
    """Each row's number among all the pairs of a group and a fold."""
    if folds == 1:
        return group
    if groups == 1:
        return fold
    return stored(Lazy(lambda group, fold: group * np.uint32(folds) + fold, group, fold))


@kernel
def _find(  # noqa: PLR0917
    layout: tuple[ByCell, ByCell, Offsets],
    cells: Array,
    first_fold: ByFold,
    end_fold: ByFold,
    starts: Array,
    stops: Array,
) -> None:
    """For each of some cells, write where one range of folds lies among its group's cells."""
    group, fold, first_cell = layout
    folds = len(first_fold)
    for number in range(len(cells)):
        cell = cells[number]
        first = first_cell[group[cell]]
        size = first_cell[np.int64(group[cell]) + 1] - first
        start = first_fold[fold[cell]]
        stop = end_fold[fold[cell]]
        if start == stop:
            start = stop = 0
        elif size < folds:  # otherwise the group has a cell in every fold
            start = _cells_before(fold, first, size, start)
            stop = _cells_before(fold, first, size, stop)
        starts[number] = first + start
        stops[number] = first + stop


@strict
def _cells_before(fold: ByCell, first: int, size: int, wanted_fold: int) -> int:
    """How many of the `size` cells from `first` lie before a fold, by bisection with no branch."""
    low = first
    while size > 1:
        half = size >> 1
        low += half * (fold[np.uint64(low + half - 1)] < wanted_fold)
        size -= half
    return int(low - first + (fold[np.uint64(low)] < wanted_fold))
