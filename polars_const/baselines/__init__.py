"""Held-out baselines: constants fitted on some rows and judged on others."""

from polars_const.baselines.fitting import Baseline, best_by, fit, out_of_fold
from polars_const.baselines.reporting import report

__all__ = ["Baseline", "best_by", "fit", "out_of_fold", "report"]
