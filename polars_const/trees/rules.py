"""Put the path to each leaf into words, with one condition for each feature on it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from polars_const.trees.model import Split

# The libraries split missing values from all others at the largest float32 or beyond.
HUGE = 3.4e38


class Allowed(NamedTuple):
    """The values of one feature that are still on the path."""

    low: float = -math.inf
    high: float = math.inf
    only: frozenset[Any] | None = None
    never: frozenset[Any] = frozenset()
    missing: bool = True

    def after(self, split: Split, left: bool) -> "Allowed":
        """What remains on one side of a split."""
        low, high, only, never, missing = self
        if not isinstance(split.test, frozenset):
            low, high = (low, min(high, split.test)) if left else (max(low, split.test), high)
        elif left != split.negated:
            only = split.test if only is None else only & split.test
        else:
            never |= split.test
        return Allowed(low, high, only, never, missing and left == split.missing_left)

    def describe(self, name: str, strict: bool, has_missing: bool) -> str:
        """The condition. Missing values are mentioned only if the column has some."""
        below, up_to, above = ("<=", "<", ">=") if strict else ("<", "<=", ">")
        if (
            self.low > HUGE
            or self.high < -HUGE
            or (self.only is not None and self.only <= self.never)
        ):
            return f"{name} is missing" if self.missing else f"{name} in {{}}"
        if self.only is not None:
            text = f"{name} in {listing(self.only - self.never)}"
        elif self.never:
            text = f"{name} not in {listing(self.never)}"
        elif self.low > -HUGE and self.high < HUGE:
            text = f"{number(self.low)} {below} {name} {up_to} {number(self.high)}"
        elif self.low > -HUGE:
            text = f"{name} {above} {number(self.low)}"
        elif self.high < HUGE:
            text = f"{name} {up_to} {number(self.high)}"
        else:
            return f"{name} is not missing"
        return f"({text} or missing)" if self.missing and has_missing else text


def number(value: float) -> str:
    """Seven digits, or all before the point. LightGBM writes a threshold of zero as 1e-35."""
    if 1e7 <= abs(value) < 1e16:
        return f"{value:.0f}"
    return "0" if 0 <= value < 2e-35 else f"{value:.7g}"


def listing(labels: frozenset[Any]) -> str:
    """Labels in order, as a set."""
    return "{" + ", ".join(map(repr, sorted(labels))) + "}"


def rules(
    splits: Mapping[int, Split], names: Sequence[str], has_missing: Sequence[bool]
) -> dict[int, str]:
    """The rule of every leaf, by id."""
    found = {}
    pending: list[tuple[int, dict[Any, Allowed], dict[Any, str]]] = [
        (next(iter(splits), 0), {}, {})
    ]
    while pending:
        node, allowed, texts = pending.pop()
        if node not in splits:
            found[node] = " and ".join(texts.values()) or "all rows"
            continue
        split = splits[node]
        feature = split.feature
        if isinstance(feature, int):
            name, gaps = names[feature], has_missing[feature]
        else:
            name, gaps = f"{feature[0]}({', '.join(names[i] for i in feature[1])})", False
        for child, left in ((split.left, True), (split.right, False)):
            rest = allowed.get(feature, Allowed()).after(split, left)
            text = rest.describe(name, split.strict, gaps)
            pending.append((child, allowed | {feature: rest}, texts | {feature: text}))
    return found
