"""What `refit` records in a model, where its library has no field for it."""

import base64
import hashlib
import json
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from polars_const.catalogue import Loss, loss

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
        named = self.loss and [self.loss.name, self.loss.params]
        text = json.dumps(self._asdict() | {"loss": named})
        return base64.b64encode(f"{text}{' ' * (-len(text) % 3)}".encode()).decode()  # with no "="

    @classmethod
    def parse(cls, text: str | None) -> Self | None:
        """The note that gave this text."""
        if not text:
            return None
        saved = json.loads(base64.b64decode(text))
        named = saved["loss"] and loss(saved["loss"][0], **saved["loss"][1])
        return cls(saved["rates"], saved["folded"], saved["offset"], named)


def digest(values: NDArray[np.float64]) -> str:
    """A name for a tree's leaf values, which the rounding of a saved file does not change."""
    with np.errstate(over="ignore"):
        single = values.astype("<f4") + np.float32(0)  # this makes -0 into 0
    return hashlib.blake2b(single.tobytes(), digest_size=8).hexdigest()
