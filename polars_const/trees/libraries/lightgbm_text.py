"""LightGBM's model text, which unlike its JSON dump can hold any feature name."""

import re
from typing import NamedTuple, Self

import lightgbm
import numpy as np

from polars_const.trees.aliases import Floats

END_OF_TREES = "\nend of trees"
FIELD = re.compile(r"^(\w+)=(.*)$", re.MULTILINE)
PARAMETER = re.compile(r"^\[(\w+): (.*)\]$", re.MULTILINE)


class Fields(dict[str, str]):
    """Named texts: the head of a model, one of its trees, or its parameters."""

    def number(self, key: str) -> float:
        """A number. Parameters that an older release lacked are off."""
        return float(self.get(key) or 0)

    def numbers(self, key: str) -> Floats:
        """A list of numbers."""
        words = self.get(key, "").replace(",", " ").split()
        return np.array(words, dtype=float)

    def integers(self, key: str) -> list[int]:
        """A list of whole numbers."""
        return [int(number) for number in self.numbers(key)]

    def lines(self) -> list[str]:
        """The fields as LightGBM writes them."""
        return [f"{key}={value}" for key, value in self.items()]


def is_lone_leaf(tree: Fields) -> bool:
    """Whether a tree could not split."""
    return tree["num_leaves"] == "1"


class Text(NamedTuple):
    """The parts of a model's text."""

    head: Fields
    trees: list[Fields]
    params: Fields
    tail: str  # all that follows the trees

    @classmethod
    def of(cls, booster: lightgbm.Booster) -> Self:
        """The text of all a booster's trees."""
        body, _, tail = booster.model_to_string(num_iteration=-1).partition(END_OF_TREES)
        head, *trees = (Fields(FIELD.findall(block)) for block in body.split("\nTree="))
        return cls(head=head, trees=trees, params=Fields(PARAMETER.findall(tail)), tail=tail)

    def __str__(self) -> str:
        """A model again, without the sizes of the trees, which only help to read it in parallel."""
        head = Fields(self.head)
        head.pop("tree_sizes", None)
        lines = ["tree", *head.lines(), ""]
        for number, tree in enumerate(self.trees):
            lines += [f"Tree={number}", *tree.lines(), "", ""]
        return "\n".join(lines) + END_OF_TREES + self.tail
