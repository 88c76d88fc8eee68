"""Write leaf values into a copy of a CatBoost model."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from polars_const.trees.libraries.catboost import CatBoost
from polars_const.trees.model import Fitted, Floats, Tree
from polars_const.trees.note import KEY, Note


def place(model: CatBoost, start: Floats, offset: bool) -> tuple[Floats, Floats]:
    """The start is the model's bias."""
    return start, np.zeros_like(start)


def write(model: CatBoost, origin: Floats, trees: list[Tree], note: Note) -> Fitted:
    """Only a model that was read from a file or a stream lets its leaves be set."""
    fitted = model.fitted.copy()
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.cbm")
        fitted.save_model(str(path))
        with path.open("rb") as stream:
            fitted.load_model(stream=stream)
    fitted.set_leaf_values(np.concatenate([tree.values for tree in trees]).ravel())
    fitted.set_scale_and_bias(1.0, origin.tolist())
    fitted.get_metadata()[KEY] = str(note)
    return fitted
