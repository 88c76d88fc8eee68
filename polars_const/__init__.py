"""The best constant per group, for any loss. Importing it registers the `.const` namespace."""

from importlib import import_module
from types import ModuleType

from polars_const import releases as releases  # first: an unsupported Polars fails in the others
from polars_const.baselines import Baseline, fit, out_of_fold, report
from polars_const.catalogue import Loss, convex, loss, losses
from polars_const.macros import register
from polars_const.namespace import ConstNamespace
from polars_const.trees import initial_estimator, leaves
from polars_const.verbs import best, intercept, interval, score, skill

__all__ = [
    "Baseline",
    "ConstNamespace",
    "Loss",
    "best",
    "convex",
    "fit",
    "initial_estimator",
    "intercept",
    "interval",
    "leaves",
    "loss",
    "losses",
    "out_of_fold",
    "register",
    "report",
    "score",
    "skill",
]


def __getattr__(name: str) -> ModuleType:
    """`const.plot` and `const.spark` need extras, so they load on first use."""
    if name in ("plot", "spark"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
