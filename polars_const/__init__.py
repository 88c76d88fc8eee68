"""The best constant per group, for any loss. Importing it registers the `.const` namespace."""

from importlib import import_module
from typing import TYPE_CHECKING

from polars_const import releases as releases  # first: an unsupported Polars fails in the others
from polars_const.namespace import ConstNamespace

if TYPE_CHECKING:
    from polars_const import plot as plot
    from polars_const import spark as spark
    from polars_const.baselines.baseline import Baseline, load
    from polars_const.baselines.best_by import best_by
    from polars_const.baselines.fit import fit, out_of_fold
    from polars_const.baselines.holdout.folds import forward
    from polars_const.baselines.inputs.bins import bins
    from polars_const.baselines.inputs.crossed import crossed
    from polars_const.baselines.rank_keys import rank_keys
    from polars_const.baselines.report import report
    from polars_const.baselines.verdict import Verdict, verdict
    from polars_const.catalogue import Loss, convex, loss, losses
    from polars_const.macros import register
    from polars_const.trees import initial_estimator, leaves, refit
    from polars_const.verbs import best, intercept, interval, score, skill

__all__ = [
    "Baseline",
    "ConstNamespace",
    "Loss",
    "Verdict",
    "best",
    "best_by",
    "bins",
    "convex",
    "crossed",
    "fit",
    "forward",
    "initial_estimator",
    "intercept",
    "interval",
    "leaves",
    "load",
    "loss",
    "losses",
    "out_of_fold",
    "rank_keys",
    "refit",
    "register",
    "report",
    "score",
    "skill",
    "verdict",
]

# NumPy takes about as long to import as Polars, so each module loads when it is first used.
_MODULES = {
    "baselines.baseline": ("Baseline", "load"),
    "baselines.best_by": ("best_by",),
    "baselines.fit": ("fit", "out_of_fold"),
    "baselines.holdout.folds": ("forward",),
    "baselines.inputs.bins": ("bins",),
    "baselines.inputs.crossed": ("crossed",),
    "baselines.rank_keys": ("rank_keys",),
    "baselines.report": ("report",),
    "baselines.verdict": ("Verdict", "verdict"),
    "catalogue": ("Loss", "convex", "loss", "losses"),
    "macros": ("register",),
    "trees": ("initial_estimator", "leaves", "refit"),
    "verbs": ("best", "intercept", "interval", "score", "skill"),
}

if not TYPE_CHECKING:  # or type checkers would accept any name

    def __getattr__(name: str) -> object:
        if name in ("plot", "spark"):
            return import_module(f"{__name__}.{name}")
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "plot", "spark"]
