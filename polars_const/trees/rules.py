"""Put the path to each leaf into words, with one condition for each feature on it."""

import math
from collections.abc import Iterable
from functools import cache, partial
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from polars_const.trees.aliases import Ids, Label
from polars_const.trees.feature_values import FeatureValues, Number
from polars_const.trees.features import Features
from polars_const.trees.model import Model, Split, Statistic

LISTED = 2_000_000  # distinct values of a statistic's columns, times trees, that rules may list


class Allowed(NamedTuple):
    """The values of one feature that are still on the path."""

    low: Number = -math.inf
    high: Number = math.inf
    only: frozenset[Label] | None = None
    never: frozenset[Label] = frozenset()
    missing: bool = True

    def after(self, split: Split, test: Number | frozenset[Label], left: bool) -> "Allowed":
        """What remains on one side of a split, whose threshold is printed as `test`."""
        low, high, only, never, missing = self
        if not isinstance(test, frozenset):
            low, high = (low, min(high, test)) if left else (max(low, test), high)
        elif left != split.negated:
            only = test if only is None else only & test
        else:
            never |= test
        return Allowed(low, high, only, never, missing and left == split.missing_left)

    def holds(self, number: Number, strict: bool) -> bool:
        """Whether the comparison or the set, as printed, is true of a number."""
        within = self.low <= number < self.high if strict else self.low < number <= self.high
        return within and number not in self.never and number in (self.only or [number])


def listing(labels: Iterable[Label]) -> str:
    """Labels in order, written as a set."""
    return "{" + ", ".join(map(repr, sorted(labels, key=lambda x: (isinstance(x, str), x)))) + "}"


def comparison(name: str, low: str | None, high: str | None, strict: bool) -> str:
    """A feature between two bounds, of which one may be absent."""
    below, up_to, above = ("<=", "<", ">=") if strict else ("<", "<=", ">")
    if low and high:
        return f"{low} {below} {name} {up_to} {high}"
    return f"{name} {above} {low}" if low else f"{name} {up_to} {high}"


def condition(column: FeatureValues, allowed: Allowed, markers: list[Number], strict: bool) -> str:
    """The condition on a column. It mentions only the kinds of missing value that X has there."""
    (low, high, only, never, missing), name = allowed, column.name
    labelled = only is not None or bool(never)
    empty = low == math.inf or high == -math.inf or (only is not None and only <= never)
    full = not labelled and (low, high) == (-math.inf, math.inf)
    if markers and not labelled and not empty:  # as in a sparse column of ones
        inside = column.count(low, high)
        empty, full = missing and not inside, not missing and inside == len(column.values)
    equal = [f"{name} == {column.text(marker)}" for marker in markers]
    unequal = [f"{name} != {column.text(marker)}" for marker in markers]
    if empty and not missing:
        return f"{name} in {{}}"
    if empty:
        return either(equal + [f"{name} is missing"] * (column.has_gaps or not markers))
    if full:
        return " and ".join(unequal + [f"{name} is not missing"] * (column.has_gaps or not markers))
    if labelled:
        text = f"{name} in {listing(only - never)}" if only else f"{name} not in {listing(never)}"
    else:
        ends = (None if abs(end) == math.inf else column.text(end) for end in (low, high))
        text = comparison(name, next(ends), next(ends), strict)
    astray = [i for i, marker in enumerate(markers) if allowed.holds(marker, strict) != missing]
    if missing:
        return either([text, *(equal[i] for i in astray)] + ["missing"] * column.has_gaps)
    return " and ".join([text, *(unequal[i] for i in astray)])


def either(parts: list[str]) -> str:
    """One of some conditions."""
    return parts[0] if len(parts) == 1 else f"({' or '.join(parts)})"


class Rules:
    """The rules of a model's trees, which select their leaves' rows of X."""

    def __init__(self, model: Model, X: Features, trees: int) -> None:
        self.model, self.X, self.trees = model, X, trees
        self.reading = model.reading(X.taken)
        given = X.given.tocsc() if hasattr(X.given, "tocsc") else X.given
        self.columns = [FeatureValues(given, *each, self.reading) for each in enumerate(X.names)]
        self.combined = cache(self.combine)

    def of(self, tree: int, ids: Ids) -> dict[int, str]:
        """The rule of every leaf, by id, given each row's leaf."""
        splits, found = self.model.splits(tree, self.X.taken), {}
        listed = cache(partial(self.by_leaf, ids=ids, tree=tree))
        pending: list[tuple[int, dict[int | Statistic, Allowed], dict[int | Statistic, str]]]
        pending = [(next(iter(splits), 0), {}, {})]
        while pending:
            node, allowed, texts = pending.pop()
            if node not in splits:
                for feature in texts:
                    if isinstance(feature, Statistic):
                        texts[feature] = listed(feature.parts).get(node, texts[feature])
                found[node] = " and ".join(dict.fromkeys(texts.values())) or "all rows"
                continue
            split = splits[node]
            for child, left in ((split.left, True), (split.right, False)):
                rest, text = self.narrowed(allowed.get(split.feature, Allowed()), split, left)
                path = allowed | {split.feature: rest}, texts | {split.feature: text}
                pending.append((child, *path))
        return found

    def narrowed(self, allowed: Allowed, split: Split, left: bool) -> tuple[Allowed, str]:
        """What one side of a split leaves of its feature, and the condition for that."""
        feature, test, strict = split.feature, split.test, self.reading.strict
        if isinstance(feature, Statistic):
            rest = allowed.after(split, test, left)
            places = (part if isinstance(part, int) else part.feature for part in feature.parts)
            names = ", ".join(self.X.names[place] for place in places if isinstance(place, int))
            low, high = (None if abs(end) == math.inf else f"{end:.7g}" for end in rest[:2])
            return rest, comparison(f"{feature.name}({names})", low, high, strict)
        column = self.columns[feature]
        if isinstance(test, frozenset):
            rest = allowed.after(split, test, left)
            markers = column.markers if feature in self.reading.coded else []
        else:
            rest, markers = allowed.after(split, column.cut(test), left), column.markers
        return rest, condition(column, rest, markers, strict)

    def by_leaf(self, parts: tuple[int | Split, ...], ids: Ids, tree: int) -> dict[int, str]:
        """A statistic depends on its parts alone, so a leaf can list those that its rows have."""
        name, labels, codes = self.combined(parts)
        if len(labels) * self.trees > LISTED:
            return {}
        present: list[list[Label]] = [[] for _ in self.model.trees[tree].values]
        for leaf, code in pl.DataFrame({"leaf": ids, "code": codes}).unique().iter_rows():
            present[leaf].append(labels[code])
        return {leaf: f"{name} in {listing(found)}" for leaf, found in enumerate(present)}

    def combine(self, parts: tuple[int | Split, ...]) -> tuple[str, list[Label], Ids]:
        """The parts in words, the distinct values that they take together, and each row's."""
        names, columns = zip(*map(self.part, parts), strict=True)
        known: dict[Label, int] = {}
        rows = columns[0] if len(parts) == 1 else zip(*columns, strict=True)
        codes = np.fromiter((known.setdefault(row, len(known)) for row in rows), np.uint32)
        name = names[0] if len(parts) == 1 else f"({', '.join(names)})"
        return name, [*known], codes.astype(np.min_scalar_type(len(known)))

    def part(self, part: int | Split) -> tuple[str, list[Label]]:
        """One part of a statistic in words, and each row's label, or its side of the split."""
        if isinstance(part, int):
            return self.X.names[part], self.columns[part].whole().tolist()
        values = self.columns[cast(int, part.feature)].whole().astype(np.float32)
        right = np.where(np.isnan(values), not part.missing_left, values > cast(float, part.test))
        return self.narrowed(Allowed(), part, left=False)[1], right.tolist()
