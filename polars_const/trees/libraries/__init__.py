"""A module for each library, with the subclass of `Model` that reads and writes its models.

Each module's `READERS` gives that subclass for each class of the library.
"""

import re
from importlib import import_module
from typing import cast

from polars_const.trees.aliases import Fitted
from polars_const.trees.model import Model

# The oldest release of each that is read. scikit-learn is last, as the others' wrappers extend it.
OLDEST = {"lightgbm": (4, 5), "xgboost": (2, 1), "catboost": (1, 2, 8), "sklearn": (1, 6)}


def read(fitted: Fitted, missing: float | None = None) -> Model:
    """The `Model` for a user's model, in which the number `missing` stands for a missing value."""
    model = _reader(fitted)
    if missing is not None:
        if model.missing is None:
            raise ValueError(f"missing is for XGBoost; {model.library} has no such marker")
        model.missing = float(missing)
    return model


def _reader(fitted: Fitted) -> Model:
    """Read a model as its library left it. No other library is imported."""
    packages = {kind.__module__.partition(".")[0] for kind in type(fitted).__mro__}
    for package in OLDEST:
        if package not in packages:
            continue
        _require_release(package)
        for kinds, subclass in import_module(f"{__name__}.{package}").READERS.items():
            if isinstance(fitted, kinds):
                return cast(Model, subclass(fitted))
    searched = "; a search must be fitted, with refit=True" if hasattr(fitted, "cv") else ""
    raise ValueError(
        "expected a tree, forest or gradient boosting model of scikit-learn, LightGBM, XGBoost "
        f"or CatBoost, got {type(fitted).__name__}{searched}"
    )


def _require_release(package: str) -> None:
    """Refuse a release of a library that is too old."""
    release = import_module(package).__version__
    numbers = tuple(map(int, re.findall(r"\d+", release)))
    if numbers < OLDEST[package]:
        needed = ".".join(map(str, OLDEST[package]))
        raise ValueError(f"reading trees needs {package} {needed} or later, got {release}")
