"""Where the classes now are that releases 0.2.0 and 0.3.0 named in their pickles.

`pickle` imports a class's module by its old name, and so imports `polars_const.baselines` first.
That package registers a small module under each old name, which loads nothing until it is asked
for a class. Pickles since 0.4.0 hold public names only, so this table need not grow.
"""

import sys
from functools import partial
from pkgutil import resolve_name
from types import ModuleType

_BINS = "polars_const.tables.bins:Bins"
_FITTED_BINS = "polars_const.tables.bins:FittedBins"
_CROSSED = "polars_const.tables.crossed:Crossed"
_FORWARD = "polars_const.splits.forward:Forward"

# For each module that is gone from `polars_const.baselines`: its classes, and where they went.
MOVED: dict[str, dict[str, str]] = {
    "binning": {"Bins": _BINS, "Ranges": _FITTED_BINS},  # 0.2.0
    "folds": {"Forward": _FORWARD},  # 0.2.0
    "holdout.folds": {"Forward": _FORWARD},  # 0.3.0
    "inputs": {},  # 0.3.0
    "inputs.bins": {"Bins": _BINS, "FittedBins": _FITTED_BINS},  # 0.3.0
    "inputs.crossed": {"Crossed": _CROSSED},  # 0.3.0
}


def register() -> None:
    """Make each old module importable."""
    for old_name, classes in MOVED.items():
        module = ModuleType(f"{__package__}.{old_name}")
        vars(module)["__getattr__"] = partial(_moved_class, classes)
        sys.modules[module.__name__] = module


def _moved_class(classes: dict[str, str], name: str) -> object:
    if name not in classes:
        raise AttributeError(name)
    return resolve_name(classes[name])
