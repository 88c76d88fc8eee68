"""What `refit` records in a model, where its library has no field for it.

Users' saved models hold these notes, so the names of the fields and the digest must not change.
"""

import base64
import hashlib
import json
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from polars_const import catalogue
from polars_const.catalogue import Loss

KEY = "polars_const"


class Note(NamedTuple):
    """How `refit` wrote a model.

    Trees are known by their values, since a note outlives slicing and further training.
    """

    rates: dict[str, float]  # by `digest`, in the trees' order
    folded: list[float]  # the part of the start value that is in the first round's leaves
    offset: bool  # the leaves add to an offset
    loss: Loss | None  # if not the model's own

    def __str__(self) -> str:
        """Text with no character that a library's file format gives a meaning to."""
        fields = self._asdict()
        if self.loss is not None:
            fields["loss"] = [self.loss.name, self.loss.params]
        text = json.dumps(fields)
        padding = " " * (-len(text) % 3)  # so that the encoding ends in no "="
        return base64.b64encode((text + padding).encode()).decode()

    @classmethod
    def parse(cls, text: str | None) -> Self | None:
        """The note that gave this text, or None for no text."""
        if not text:
            return None
        saved = json.loads(base64.b64decode(text))
        loss = None
        if saved["loss"]:
            name, params = saved["loss"]
            loss = catalogue.loss(name, **params)
        return cls(rates=saved["rates"], folded=saved["folded"], offset=saved["offset"], loss=loss)


def digest(values: NDArray[np.float64]) -> str:
    """A name for a tree's leaf values, which the rounding of a saved file does not change."""
    with np.errstate(over="ignore"):
        single = values.astype("<f4") + np.float32(0)  # this makes -0 into 0
    return hashlib.blake2b(single.tobytes(), digest_size=8).hexdigest()
