"""Write leaf values into a copy of a LightGBM model."""

import copy

import numpy as np

from polars_const.trees.libraries.lightgbm import LightGBM
from polars_const.trees.lightgbm_text import Fields
from polars_const.trees.model import Fitted, Floats, Tree
from polars_const.trees.note import KEY, Note


def place(model: LightGBM, start: Floats, offset: bool) -> tuple[Floats, Floats]:
    """LightGBM has no start value but the one in its first leaves."""
    return np.zeros_like(start), start


def write(model: LightGBM, origin: Floats, trees: list[Tree], note: Note) -> Fitted:
    """The note goes in `valid`, a parameter that only LightGBM's command line uses."""
    written = []
    for fields, tree in zip(model.text.trees, trees, strict=True):
        values = " ".join(map(repr, tree.values[:, 0].tolist()))
        shrinkage = repr(tree.rate) if tree.round else "1"
        written.append(Fields(fields, leaf_value=values, shrinkage=shrinkage))
    tail = model.text.tail.replace(f"[valid: {model.params['valid']}]", f"[valid: {KEY}-{note}]")
    booster = type(model.booster)(model_str=str(model.text._replace(trees=written, tail=tail)))
    for name in ("params", "best_iteration", "best_score"):
        setattr(booster, name, copy.deepcopy(getattr(model.booster, name)))
    return copy.deepcopy(model.fitted, {id(model.booster): booster})
