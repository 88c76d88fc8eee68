"""Work out an XGBoost model's learning rate. A reloaded model states the default instead.

A split's gain is its children's sum of w² (H + λ), less its own, where w is a node's step and H is
its Hessian. An inner node stores its w as it is, and a leaf stores w times the rate. So the splits
into two inner nodes give λ, which is not saved either, and then the splits into two leaves give the
rate.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from polars_const.trees.aliases import Floats

AGREE = 1e-5  # how closely estimates from float32 statistics match


class Nodes:
    """The nodes of all trees, numbered together.

    Attributes:
        splits: The numbers of the inner nodes. `left` and `right` are those of their children.
        into_inner: Whether both children of each split are inner nodes.
        into_leaves: Whether both children of each split are leaves.
    """

    def __init__(self, trees: Sequence[dict[str, Any]]) -> None:
        def joined(key: str) -> Any:
            return np.concatenate([tree[key] for tree in trees])

        self.step = joined("base_weights")
        self.hessian = joined("sum_hessian")
        self.gain = joined("loss_changes")
        self.value = joined("split_conditions")  # of a leaf, what it adds to the prediction
        sizes = [len(tree["parents"]) for tree in trees]
        root = np.repeat(np.cumsum(sizes) - sizes, sizes)
        is_inner = joined("left_children") >= 0
        self.splits = np.flatnonzero(is_inner)
        self.left = (root + joined("left_children"))[self.splits]
        self.right = (root + joined("right_children"))[self.splits]
        self.into_inner = is_inner[self.left] & is_inner[self.right]
        self.into_leaves = ~is_inner[self.left] & ~is_inner[self.right]

    def of_children(self, values: Floats) -> Floats:
        """For each split, the sum of a value over its two children."""
        return np.asarray(values[self.left] + values[self.right])

    def median_penalty(self) -> float:
        """The λ that the middle one of the splits into inner nodes implies."""
        squares = self.step**2
        without_penalty = squares * self.hessian
        fixed = self.of_children(without_penalty) - without_penalty[self.splits]
        per_penalty = self.of_children(squares) - squares[self.splits]
        penalties = (self.gain[self.splits] - fixed) / per_penalty
        ordered = np.sort(penalties[self.into_inner])
        return float(ordered[len(ordered) // 2])

    def rates(self, penalty: float, stated: float) -> Floats:
        """The rate that each split into leaves implies, under this λ."""
        own_rate = self.value / self.step
        if not len(self.splits):
            # A root that never split keeps its w unscaled. One that took no step fits any rate.
            return np.where(self.step, own_rate, stated)
        part = self.step**2 * (self.hessian + penalty)
        rates = np.sqrt(self.of_children(part) / (self.gain + part)[self.splits])
        # The exact tree method leaves w unscaled in leaves too.
        rates = np.where(np.isclose(rates, 1), own_rate[self.left], rates)
        return np.asarray(rates[self.into_leaves])


@np.errstate(all="ignore")
def implied_rate(trees: Sequence[dict[str, Any]], stated: float, penalty: float) -> float | None:
    """The rate that most splits bear out, or None. `stated` and `penalty` are tried first."""
    nodes = Nodes(trees)
    # Trees of one split say nothing of λ, so they can only bear out the stated rate.
    shows_penalty = nodes.into_inner.any()
    penalties = [penalty, nodes.median_penalty()] if shows_penalty else [penalty]
    for tried in penalties:
        rates = nodes.rates(tried, stated)
        candidates = [stated, np.nanmedian(rates)] if shows_penalty else [stated]
        for rate in candidates:
            agreeing = np.isclose(rates, rate, rtol=AGREE, atol=0).sum()
            if 2 * agreeing > len(rates):
                return float(rate)
    return None
