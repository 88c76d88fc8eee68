"""Whole queries: constants per group, fitted on some rows and judged on others."""

from polars_const.baselines.baseline import Baseline, load
from polars_const.baselines.binning import bins
from polars_const.baselines.fitting import fit, out_of_fold
from polars_const.baselines.folds import forward
from polars_const.baselines.optima import best_by
from polars_const.baselines.ranking import rank_keys
from polars_const.baselines.reporting import report

__all__ = [
    "Baseline",
    "best_by",
    "bins",
    "fit",
    "forward",
    "load",
    "out_of_fold",
    "rank_keys",
    "report",
]
