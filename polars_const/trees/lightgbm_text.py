"""LightGBM's model text, which unlike its JSON dump can hold any feature name."""

import re
from typing import NamedTuple, Self

import lightgbm
import numpy as np

from polars_const.trees.model import Floats

END = "\nend of trees"


class Fields(dict[str, str]):
    """Named texts: the head of a model, one of its trees, or its parameters."""

    def number(self, key: str) -> float:
        """A number. Parameters that an older release lacked are off."""
        return float(self.get(key) or 0)

    def numbers(self, key: str) -> Floats:
        """A list of numbers."""
        return np.array(self.get(key, "").replace(",", " ").split(), dtype=float)

    def integers(self, key: str) -> list[int]:
        """A list of whole numbers."""
        return [*map(int, self.numbers(key))]


class Text(NamedTuple):
    """The parts of the text."""

    head: Fields
    trees: list[Fields]
    params: Fields
    tail: str  # all that follows the trees

    @classmethod
    def of(cls, booster: lightgbm.Booster) -> Self:
        """The text of all a booster's trees."""
        body, _, tail = booster.model_to_string(num_iteration=-1).partition(END)
        head, *trees = (
            Fields(re.findall(r"^(\w+)=(.*)$", block, re.MULTILINE))
            for block in body.split("\nTree=")
        )
        return cls(head, trees, Fields(re.findall(r"^\[(\w+): (.*)\]$", tail, re.MULTILINE)), tail)

    def __str__(self) -> str:
        """A model again. The sizes of the trees are only a help to reading it in parallel."""
        lines = ["tree", *(f"{k}={v}" for k, v in self.head.items() if k != "tree_sizes"), ""]
        for i, tree in enumerate(self.trees):
            lines += [f"Tree={i}", *(f"{key}={value}" for key, value in tree.items()), "", ""]
        return "\n".join(lines) + END + self.tail
