"""The best constant per group, for any loss. Importing it registers the `.const` namespace."""

from importlib import import_module
from typing import TYPE_CHECKING

import polars_const.support.releases  # noqa: F401  it refuses a Polars that the rest would fail on

# isort: split
from polars_const.namespace import ConstNamespace as ConstNamespace

if TYPE_CHECKING:  # for editors and type checkers; a test keeps these in step with _MODULES
    from polars_const import plot as plot
    from polars_const import spark as spark
    from polars_const.baselines.baseline import Baseline as Baseline
    from polars_const.baselines.baseline import load as load
    from polars_const.catalogue import Loss as Loss
    from polars_const.catalogue import convex as convex
    from polars_const.catalogue import loss as loss
    from polars_const.catalogue import losses as losses
    from polars_const.judging.verdict import Verdict as Verdict
    from polars_const.judging.verdict import verdict as verdict
    from polars_const.macros.install import register as register
    from polars_const.queries.best_by import best_by as best_by
    from polars_const.queries.find_segments import find_segments as find_segments
    from polars_const.queries.fit import fit as fit
    from polars_const.queries.fit import out_of_fold as out_of_fold
    from polars_const.queries.rank_keys import rank_keys as rank_keys
    from polars_const.queries.report import report as report
    from polars_const.splits.forward import forward as forward
    from polars_const.tables.bins import bins as bins
    from polars_const.tables.crossed import crossed as crossed
    from polars_const.trees import initial_estimator as initial_estimator
    from polars_const.trees import leaves as leaves
    from polars_const.trees import refit as refit
    from polars_const.verbs import best as best
    from polars_const.verbs import intercept as intercept
    from polars_const.verbs import interval as interval
    from polars_const.verbs import rolling_best as rolling_best
    from polars_const.verbs import score as score
    from polars_const.verbs import skill as skill

# NumPy takes about as long to import as Polars, so each module loads when it is first used.
_MODULES = {
    "baselines.baseline": ("Baseline", "load"),
    "queries.best_by": ("best_by",),
    "queries.find_segments": ("find_segments",),
    "queries.fit": ("fit", "out_of_fold"),
    "splits.forward": ("forward",),
    "tables.bins": ("bins",),
    "tables.crossed": ("crossed",),
    "queries.rank_keys": ("rank_keys",),
    "queries.report": ("report",),
    "judging.verdict": ("Verdict", "verdict"),
    "catalogue": ("Loss", "convex", "loss", "losses"),
    "macros.install": ("register",),
    "trees": ("initial_estimator", "leaves", "refit"),
    "verbs": ("best", "intercept", "interval", "rolling_best", "score", "skill"),
}

if not TYPE_CHECKING:  # or type checkers would accept any name
    __all__ = sorted(["ConstNamespace", *(name for names in _MODULES.values() for name in names)])

    def __getattr__(name: str) -> object:
        if name in ("plot", "spark"):
            return import_module(f"{__name__}.{name}")
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "plot", "spark"]
