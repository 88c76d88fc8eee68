"""Write leaf values into a copy of an XGBoost model."""

import copy
import json

import numpy as np

from polars_const.trees.libraries.xgboost import LOG, LOGIT, XGBoost
from polars_const.trees.model import Fitted, Floats, Tree
from polars_const.trees.note import KEY, Note


def place(model: XGBoost, start: Floats, offset: bool) -> tuple[Floats, Floats]:
    """`base_score` holds the start, unless a `base_margin` replaces it or it is one for all."""
    if offset or (model.outputs > 1 and model.document["version"] < [3, 1]):
        return np.zeros_like(start), start
    return model.raw_of(base_score(model, start)), np.zeros_like(start)


def base_score(model: XGBoost, origin: Floats) -> str:
    """The parameter's text, on the scale of y where the objective has a link."""
    if model.name in LOGIT:
        origin = 1 / (1 + np.exp(-origin))
    values = (np.exp(origin) if model.name in LOG else origin).astype(np.float32)
    scores = [f"{value:.8E}" for value in values]  # with more digits, older releases read 0.5
    return scores[0] if model.document["version"] < [3, 1] else f"[{','.join(scores)}]"


def write(model: XGBoost, origin: Floats, trees: list[Tree], note: Note) -> Fitted:
    """The saved model is edited and loaded, and then given its training parameters back."""
    for saved, tree in zip(model.saved["trees"], trees, strict=True):
        values = np.array(saved["split_conditions"])
        values[tree.leaves] = tree.values[tree.leaves, 0]
        saved["split_conditions"] = values.tolist()
    config = json.loads(model.booster.save_config())
    for document in (model.document, config):
        document["learner"]["learner_model_param"]["base_score"] = base_score(model, origin)
    booster = type(model.booster)()
    booster.load_model(bytearray(json.dumps(model.document, ensure_ascii=False).encode()))
    booster.load_config(json.dumps(config))
    booster.feature_names = model.booster.feature_names
    booster.set_attr(**{KEY: str(note)})
    fitted = copy.deepcopy(model.fitted, {id(model.booster): booster})
    if fitted is not booster:
        fitted.base_score = None  # or its `set_params` would put the old start back
    return fitted
