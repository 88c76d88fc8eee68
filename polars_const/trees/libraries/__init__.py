"""A module for each library, with the subclass of `Model` that reads and writes its models."""

import re
import sys

from polars_const.trees.aliases import Fitted
from polars_const.trees.model import Model

# The oldest release of each that is read.
OLDEST = {"lightgbm": (4, 5), "xgboost": (2, 1), "catboost": (1, 2, 8), "sklearn": (1, 6)}


def read(fitted: Fitted, missing: float | None = None) -> Model:
    """The `Model` for a user's model, in which the number `missing` stands for a missing value."""
    model = reader(fitted)
    if missing is not None:
        if model.missing is None:
            raise ValueError(f"missing is for XGBoost; {model.library} has no such marker")
        model.missing = float(missing)
    return model


def reader(fitted: Fitted) -> Model:
    """Only the model's own library is imported. scikit-learn is last, for the others' wrappers."""
    if comes_from(fitted, "lightgbm", "Booster", "LGBMModel"):
        from polars_const.trees.libraries.lightgbm import LightGBM

        return LightGBM(fitted)
    if comes_from(fitted, "xgboost", "Booster", "XGBModel"):
        from polars_const.trees.libraries.xgboost import XGBoost

        return XGBoost(fitted)
    if comes_from(fitted, "catboost", "CatBoost"):
        from polars_const.trees.libraries.catboost import CatBoost

        return CatBoost(fitted)
    if comes_from(fitted, "sklearn", "BaseEstimator"):
        from polars_const.trees.libraries.sklearn import READERS

        for kinds, subclass in READERS.items():
            if isinstance(fitted, kinds):
                return subclass(fitted)
    searched = "; a search must be fitted, with refit=True" if hasattr(fitted, "cv") else ""
    raise ValueError(
        "expected a tree, forest or gradient boosting model of scikit-learn, LightGBM, XGBoost "
        f"or CatBoost, got {type(fitted).__name__}{searched}"
    )


def comes_from(fitted: Fitted, package: str, *classes: str) -> bool:
    """Whether a model is of one of a package's classes. A release that is too old is refused."""
    bases = (kind for kind in type(fitted).__mro__ if kind.__name__ in classes)
    if not any(kind.__module__.partition(".")[0] == package for kind in bases):
        return False
    release, oldest = sys.modules[package].__version__, OLDEST[package]
    if tuple(map(int, re.findall(r"\d+", release))) < oldest:
        needed = ".".join(map(str, oldest))
        raise ValueError(f"reading trees needs {package} {needed} or later, got {release}")
    return True
