"""The learning rate of each XGBoost tree, which a saved model leaves out and a live one may change.

A split's gain is the children's sum of w² (H + λ) less its own. The weight w is stored as it is for
inner nodes, and times the rate for leaves. So splits between inner nodes give λ, which is not saved
either, and each split above a leaf then gives the rate. Constraints and clipping give stray values.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from polars_const.trees.model import Floats

AGREE = 1e-5  # how closely two estimates from float32 statistics match


def rates(
    trees: Sequence[dict[str, Any]], stated: float, penalty: float, limit: float
) -> list[float | None]:
    """Each tree's rate: the stated one if the tree bears it out, or one that most splits give."""
    estimates, settled = implied(trees, penalty)
    usual = consensus(np.concatenate(estimates)) if settled else None
    found = []
    for tree, shown in zip(trees, estimates, strict=True):
        values = np.array(tree["split_conditions"])[np.array(tree["left_children"]) < 0]
        own = consensus(shown) if settled else None
        if limit:  # a clipped step is the limit itself
            shown = np.append(shown, np.abs(values).max() / limit)
        borne = (rate for rate in (stated, usual, own) if rate and near(shown, rate).any())
        found.append(next(borne, None if values.any() else stated))
    # A root that never split and was given a quantile shows nothing, so the other trees decide.
    grown = [len(tree["parents"]) > 1 for tree in trees]
    steady = {rate for rate, split in zip(found, grown, strict=True) if split} == {stated}
    return [rate or stated for rate in found] if steady else found


def near(estimates: Floats, rate: float) -> Any:
    """Which estimates are this rate."""
    return np.abs(estimates - rate) <= AGREE * rate


def consensus(estimates: Floats) -> float | None:
    """The commonest estimate, if it is no accident."""
    ordered = np.sort(estimates[estimates > 0])
    support = np.searchsorted(ordered, ordered * (1 + AGREE)) - np.arange(len(ordered))
    most = support.max(initial=0)
    if most < max(2 if len(estimates) <= 2 else 3, len(estimates) / 4):
        return None
    return float(ordered[support.argmax() + most // 2])


def implied(trees: Sequence[dict[str, Any]], penalty: float) -> tuple[list[Floats], bool]:
    """Each tree's estimates, and whether they hold even if the stated penalty is wrong."""
    keys = ("base_weights", "sum_hessian", "loss_changes", "split_conditions")
    w, h, gain, value = (np.concatenate([tree[key] for tree in trees]) for key in keys)
    sides = "left_children", "right_children"
    below = np.array([np.concatenate([tree[side] for tree in trees]) for side in sides])
    sizes = np.array([len(tree["parents"]) for tree in trees])
    owner, roots = np.repeat(np.arange(len(trees)), sizes), np.cumsum(sizes) - sizes
    nodes = np.flatnonzero(below[0] >= 0)
    children = below[:, nodes] + roots[owner[nodes]]
    scaled = below[0][children] < 0
    lowest = scaled.any(axis=0)

    def unexplained(penalty: float) -> Floats:
        part = w**2 * (h + penalty)
        return np.asarray(gain[nodes] + part[nodes] - (part[children] * ~scaled).sum(axis=0))

    def under(penalty: float) -> Floats:
        part = ((w**2 * (h + penalty))[children] * scaled).sum(axis=0)
        found = np.sqrt(part / unexplained(penalty))
        # The exact tree method leaves w unscaled in leaves too.
        ratio = (value / w)[np.where(scaled[0], *children)]
        return np.asarray(np.where(near(found, 1), ratio, found)[lowest])

    def agreement(estimates: Floats) -> int:
        return int(np.isclose(estimates[1:], estimates[:-1], AGREE / 10, 0).sum())

    with np.errstate(all="ignore"):
        penalties = (unexplained(0) / (unexplained(0) - unexplained(1)))[~lowest]
        penalties = np.sort(penalties[np.isfinite(penalties)])
        best = max(map(under, [penalty, *penalties[len(penalties) // 2 :][:1]]), key=agreement)
        by_tree = np.split(best, np.searchsorted(owner[nodes[lowest]], np.arange(1, len(trees))))
        # A root that never split keeps its weight unscaled.
        lone = (value / w)[roots, None]
    found = [each if len(each) else root for each, root in zip(by_tree, lone, strict=True)]
    return found, len(penalties) > 0 or not len(nodes)
