"""CatBoost's export to JSON, which is the only public view of its splits."""

import itertools
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

import numpy as np

from polars_const.trees.aliases import Fitted, Label, Matrix
from polars_const.trees.records import Split, Statistic

Node = dict[str, Any]


class Document(NamedTuple):
    """The description of a model's features, and its trees."""

    features: dict[str, Any]
    trees: list[Node]

    @classmethod
    def of(cls, model: Fitted, pool: Any = None) -> Self:
        """Export a model. Only the rows of a `pool` give the hashes of categories their text."""
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            model.save_model(str(path), format="json", pool=pool)
            saved = json.loads(path.read_bytes())
        trees = saved.get("oblivious_trees") or saved["trees"]
        return cls(features=saved["features_info"], trees=trees)


def labels_in(X: Matrix, column: int) -> set[Label]:
    """The distinct values of a categorical column."""
    values = X.iloc[:, column] if hasattr(X, "iloc") else X[:, column]
    return set(values.tolist())


def _sides(node: Node) -> list[str]:
    """The order in which leaves are numbered: from the left, but each before a sibling split."""
    return sorted(("left", "right"), key=lambda side: "split" in node[side])


def leaf_weights(node: Node) -> list[float]:
    """The weight of each leaf of a tree, by leaf id."""
    if "leaf_weights" in node:
        return list(node["leaf_weights"])
    if "split" not in node:
        return [node["weight"]]
    return [weight for side in _sides(node) for weight in leaf_weights(node[side])]


def all_tests(features: dict[str, Any], X: Matrix) -> list[Split]:
    """Every test that a tree may refer to by its position, as a split with no children."""
    tests = []
    for feature in features.get("float_features", ()):
        tests += [_at_border(feature, border) for border in feature["borders"] or ()]
    text_of_hash = {
        entry["hash"]: entry["value"] for entry in features.get("cat_features_hash") or ()
    }
    for feature in features.get("categorical_features", ()):
        tests += _one_hot_tests(feature, text_of_hash, X)
    for number, ctr in enumerate(features.get("ctrs", ())):
        parts = tuple(_part(features, element) for element in ctr["elements"])
        statistic = Statistic(name=f"ctr{number}", parts=parts)
        tests += [Split(feature=statistic, test=border) for border in ctr["borders"]]
    return tests


def _at_border(feature: dict[str, Any], border: float) -> Split:
    return Split(
        feature=feature["flat_feature_index"],
        test=float(np.float32(border)),
        missing_left=feature["nan_value_treatment"] != "AsTrue",
    )


def _one_hot_tests(feature: dict[str, Any], text_of_hash: dict[int, str], X: Matrix) -> list[Split]:
    """A test for each category of a feature. The rows at hand give each text its type."""
    hashes = feature.get("values", ())
    if not hashes:
        return []
    column = feature["flat_feature_index"]
    label_of_text = {str(label): label for label in labels_in(X, column)}
    tests = []
    for signed_hash in hashes:
        text = text_of_hash.get(signed_hash % 2**32, f"<hash {signed_hash}>")
        label = label_of_text.get(text, text)
        tests.append(Split(feature=column, test=frozenset([label]), negated=True))
    return tests


def _part(features: dict[str, Any], element: dict[str, Any]) -> int | Split:
    """One part of a target statistic: a categorical column, or a split of a numeric one."""
    if "cat_feature_index" in element:
        categorical = features["categorical_features"][element["cat_feature_index"]]
        return int(categorical["flat_feature_index"])
    numeric = features["float_features"][element["float_feature_index"]]
    return _at_border(numeric, element["border"])


def splits_of(tree: Node, tests: list[Split]) -> dict[int, Split]:
    """A tree's inner nodes by id. Leaves count up from 0, and splits take the negative ids."""
    root = tree
    if "leaf_values" in tree:  # a symmetric tree: its last test is a leaf id's highest bit
        root = {}
        for level in tree["splits"] or ():
            root = {"split": level, "left": root, "right": root}
    splits: dict[int, Split] = {}
    leaf_ids = itertools.count()

    def numbered(node: Node) -> int:
        if "split" not in node:
            return next(leaf_ids)
        own_id = ~len(splits)
        test = tests[node["split"]["split_index"]]
        splits[own_id] = test  # so that it comes before its children
        children = {side: numbered(node[side]) for side in _sides(node)}
        splits[own_id] = test._replace(left=children["left"], right=children["right"])
        return own_id

    numbered(root)
    return splits
