"""A level's estimates are those of a plain loop over its cells, for any sets of folds."""

import numpy as np
import polars as pl
import pytest
from engine_support import each, named

import polars_const as const
from polars_const.baselines.nested.fitters import NumberFitter
from polars_const.baselines.nested.levels import level_of
from polars_const.groups.scattered import Scattered
from polars_const.per_group import in_order
from polars_const.splits.cells import Cells
from polars_const.splits.fold_sets import FoldSets
from polars_const.tables.rows import Outcomes

FOLDS, ROWS = 24, 500


def fold_sets():
    rng, fold = np.random.default_rng(0), np.arange(FOLDS)
    age = fold[:, None] - fold
    window = rng.choice([1, 4, FOLDS], (FOLDS, 1))
    return [
        age > 0,
        (age > 0) & (age <= window),  # a window of its own for each block
        (age > 0) & ((age <= 3) | (fold < 2)),  # training rows that are always kept
        (age > 0) & (fold[:, None] % 9 == 0),  # a few cutoffs
        age != 0,
        np.zeros((FOLDS, FOLDS), bool),
    ]


@each(named("mse", "max_error", "mae", "pinball", "mape", "huber"))
@pytest.mark.parametrize("groups", [3, 40], ids=["dense", "sparse"])
@pytest.mark.parametrize("spoilt", [False, True], ids=["finite", "NaN and 1e300"])
def test_estimates_equal_best_on_the_rows_of_other_folds(loss, groups, spoilt, monkeypatch):
    monkeypatch.setattr(in_order, "SHARING_COST_PER_ROW", 0)
    monkeypatch.setattr(in_order, "SHARING_COST_PER_WINDOW", 0)
    rng = np.random.default_rng(1)
    group, fold = (rng.integers(count, size=ROWS, dtype=np.uint32) for count in (groups, FOLDS))
    y, w = rng.integers(1, 30, ROWS) / 7, rng.integers(1, 4, ROWS) / 10
    if spoilt:
        y[:2] = np.nan, 1e300
    cell, cells = Cells.of(group, groups, fold, FOLDS)
    outcomes = Outcomes(dtype=pl.Float64(), numbers=y, labels=None, w=w, offset=None)
    fitter = NumberFitter(loss, outcomes)
    level = level_of(fitter, cells, Scattered(cell, len(cells), y, w))
    rows = pl.DataFrame({"group": group, "source": fold, "y": y, "w": w})
    by_cell = pl.DataFrame({"group": cells.group, "fold": cells.fold}).with_row_index("cell")
    pairs = by_cell.join(rows, on="group")
    for holds in fold_sets():
        used = pairs.filter(holds[pairs["fold"], pairs["source"]])
        solved = used.group_by("cell").agg(const.best("y", loss, weight="w"), pl.sum("w"))
        want = by_cell.join(solved, on="cell", how="left", maintain_order="left")
        got = level.estimates(FoldSets.of_matrix(holds))
        np.testing.assert_allclose(got.weight, want["w"].fill_null(0), rtol=1e-13)
        filled = got.weight > 0
        np.testing.assert_allclose(got.values[filled], want["y"].drop_nulls(), rtol=1e-9)
